package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// prunesFolder holds a list of the files that each running prune will delete. If it dies after
// its commit, nothing else says that they are not those of a running add.
const prunesFolder = ownFolder + "/prunes"

// sweep finds and deletes the files of a table that nothing uses. Names are relative to the
// table's location, so nothing outside it can be deleted.
type sweep struct {
	store    storage.Store
	location string
	uses     *fileUses
	listed   map[string]storage.Object
	// deadRuns holds the tags of runs that died, and liveRuns of those that may not have.
	deadRuns, liveRuns []string
	lists              []string
	listedByPrunes     []string

	doomed  map[string]int64 // sizes
	notices []string
}

func newSweep(ctx context.Context, tbl *table.Table, limits lake.CatalogLimits) (*sweep, error) {
	store, err := storage.OfTable(ctx, tbl)
	if err != nil {
		return nil, err
	}
	s := &sweep{store: store, location: tbl.Location(), uses: newFileUses(store), listed: map[string]storage.Object{}}
	if limits.NoDelete { // S3 Tables does not even allow the listing
		return s, nil
	}
	err = store.Walk(ctx, s.location, func(object storage.Object) error {
		if name, inside := storage.Within(s.location, object.Location); inside {
			s.listed[name] = object
		}
		return nil
	})
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	for name, object := range s.listed {
		switch folder, base := path.Split(name); {
		case folder == runsFolder+"/" && len(base) == tagLength:
			if isDead(object.Location) {
				s.deadRuns = append(s.deadRuns, base)
			} else {
				s.liveRuns = append(s.liveRuns, base)
			}
		case folder == prunesFolder+"/" && strings.HasSuffix(base, ".json.gz") && !strings.HasPrefix(base, "."):
			var names []string
			if err := readJSON(ctx, store, tbl.Metadata(), name, &names); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			s.lists, s.listedByPrunes = append(s.lists, name), append(s.listedByPrunes, names...)
		default:
			continue
		}
		delete(s.listed, name)
	}
	return s, nil
}

// plan dooms what the table used before and does not use after, and litter.
func (s *sweep) plan(ctx context.Context, before *table.Table, after table.Metadata) error {
	used, err := s.uses.of(ctx, before.Metadata())
	if err != nil {
		return err
	}
	s.doomed, s.notices = map[string]int64{}, nil
	for _, name := range s.listedByPrunes {
		if object, exists := s.listed[name]; exists {
			s.doomed[name] = object.Size
		}
	}
	litter := map[string]int64{}
	for name, object := range s.listed {
		_, isUsed := used[name]
		folder, _, _ := strings.Cut(name, "/")
		tagged := func(tag string) bool { return strings.Contains(name, tag+"-") }
		switch {
		case isUsed, folder != "data" && folder != "metadata" && folder != ownFolder, path.Base(name) == "version-hint.text":
		case slices.ContainsFunc(s.deadRuns, tagged):
			s.doomed[name] = object.Size
		case !slices.ContainsFunc(s.liveRuns, tagged) && time.Since(object.Modified) > orphanAge:
			litter[name] = object.Size
		}
	}
	if other := s.otherTable(ctx, before.Metadata(), used); other != "" && len(litter) > 0 {
		s.notices = append(s.notices, fmt.Sprintf("files that no version names were left alone, because another table uses this folder too (%s)", other))
	} else {
		maps.Copy(s.doomed, litter)
	}
	for name, size := range used {
		s.doomed[name] = max(size, s.listed[name].Size)
	}
	return s.spare(ctx, after, before.MetadataLocation())
}

// otherTable returns a metadata file of another table in the same location, as a rename leaves one.
func (s *sweep) otherTable(ctx context.Context, meta table.Metadata, used map[string]int64) string {
	for name, object := range s.listed {
		_, isUsed := used[name]
		if _, isDoomed := s.doomed[name]; isUsed || isDoomed || !strings.HasSuffix(name, ".metadata.json") {
			continue
		}
		var other struct {
			UUID string `json:"table-uuid"`
		}
		data, err := storage.ReadFile(ctx, s.store, object.Location)
		if err == nil && json.Unmarshal(data, &other) == nil && other.UUID != "" && other.UUID != meta.TableUUID().String() {
			return name
		}
	}
	return ""
}

// spare takes whatever a state of the table uses off the list.
func (s *sweep) spare(ctx context.Context, meta table.Metadata, metadataLocation string) error {
	if len(s.doomed) == 0 {
		return nil
	}
	used, err := s.uses.of(ctx, meta)
	current, _ := storage.Within(s.location, metadataLocation)
	maps.DeleteFunc(s.doomed, func(name string, _ int64) bool { _, isUsed := used[name]; return isUsed || name == current })
	return err
}

// announce writes the list of doomed files, as part of the commit that frees them.
func (s *sweep) announce(ctx context.Context, txn *lake.Txn) error {
	if len(s.doomed) == 0 {
		return nil
	}
	name := OwnName("", path.Base(prunesFolder), ".json.gz")
	err := writeJSON(ctx, txn, name, slices.Sorted(maps.Keys(s.doomed)))
	if errors.Is(err, fs.ErrPermission) { // a table bucket; what a crash leaves is then cleared as litter
		return nil
	}
	s.lists = append(s.lists, name)
	return err
}

// delete removes the doomed files, and only then the notes that led to them.
func (s *sweep) delete(ctx context.Context) error {
	if s.doomed == nil {
		return nil
	}
	notes := s.lists
	for _, tag := range s.deadRuns {
		notes = append(notes, path.Join(runsFolder, tag))
	}
	for _, names := range [][]string{slices.Collect(maps.Keys(s.doomed)), notes} {
		var removals errgroup.Group
		removals.SetLimit(16)
		for _, name := range names {
			removals.Go(func() error { return errors.Join(ctx.Err(), s.store.Remove(ctx, storage.Join(s.location, name))) })
		}
		if err := removals.Wait(); err != nil {
			return fmt.Errorf("the versions were pruned, but not all their files were deleted; prune again: %w", err)
		}
	}
	return nil
}

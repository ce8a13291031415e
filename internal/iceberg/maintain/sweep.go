package maintain

import (
	"bytes"
	"compress/gzip"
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

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// SweepOptions say which files a [Sweep] may treat as orphans.
type SweepOptions struct {
	// OrphanAge is the minimum age of an orphan. If it is zero, only the files of expired snapshots are deleted.
	OrphanAge time.Duration
	// Own lists the files that a snapshot needs in [OwnFolder]. Without it, that folder is left alone.
	Own OwnFiles
}

// Sweep holds the files of a table that nothing needs. It knows them by their names below the table's
// location, so it cannot delete anything outside it.
type Sweep struct {
	// Notices say why files are left alone.
	Notices []string

	opts  SweepOptions
	table *table.Table
	store storage.Store
	used  *uses
	// expired and orphans hold sizes by name.
	expired, orphans map[string]int64
	// notes holds the locks of crashed runs and the lists that prunes wrote. They are deleted last.
	notes []string
}

// whyKeepFiles is empty if Firn may delete a table's files.
func whyKeepFiles(meta table.Metadata, limits lake.CatalogLimits) string {
	switch {
	case !gcEnabled(meta):
		return "the table has gc.enabled=false"
	case limits.NoDelete:
		return "this catalog cleans up by itself"
	}
	return ""
}

// gcEnabled reads the property as Java does, for which anything but true is false.
func gcEnabled(meta table.Metadata) bool {
	return strings.EqualFold(meta.Properties().Get("gc.enabled", "true"), "true")
}

// PlanSweep finds the files that a table no longer needs once it goes from before to after, and its orphans.
func PlanSweep(ctx context.Context, cat catalog.Catalog, before *table.Table, after table.Metadata, opts SweepOptions) (s *Sweep, err error) {
	s = &Sweep{opts: opts, table: before, orphans: map[string]int64{}}
	if why := whyKeepFiles(after, lake.Limits(cat)); why != "" {
		s.Notices = []string{"no file is deleted, because " + why}
		return s, nil
	}
	if s.store, err = storage.OfTable(ctx, before); err != nil {
		return nil, err
	}
	s.used = newUses(s.store, opts.Own)
	s.used.add(before.MetadataLocation())
	if err := s.used.addTable(ctx, after); err != nil {
		return nil, err
	}
	expired := slices.DeleteFunc(slices.Clone(before.Metadata().Snapshots()), func(old table.Snapshot) bool { return s.used.snapshots[old.SnapshotID] })
	if s.expired, err = s.used.freedBy(ctx, before.Location(), expired); err != nil {
		return nil, err
	}
	for _, file := range statisticsFiles(before.Metadata()) {
		if name, inside := storage.Within(before.Location(), file.Location); inside && !s.used.has(name) {
			s.expired[name] = file.Size
		}
	}
	if opts.OrphanAge == 0 {
		return s, nil
	}
	return s, s.findOrphans(ctx)
}

// findOrphans lists the table's folder. What was committed since the table was read looks unused,
// so [Sweep.Delete] reads it again.
func (s *Sweep) findOrphans(ctx context.Context) error {
	unused := map[string]storage.Object{}
	var deadRuns, liveRuns, lists []string
	err := s.store.Walk(ctx, s.table.Location(), func(object storage.Object) error {
		name, inside := storage.Within(s.table.Location(), object.Location)
		_, isExpired := s.expired[name]
		switch folder, base := path.Split(name); {
		case !inside, s.used.has(name):
		case isExpired:
			s.expired[name] = object.Size
		case folder == RunsFolder+"/" && len(base) == TagLength && isDead(object.Location):
			deadRuns = append(deadRuns, base)
		case folder == RunsFolder+"/" && len(base) == TagLength:
			liveRuns = append(liveRuns, base)
		case folder == prunesFolder+"/" && strings.HasSuffix(base, ".json.gz") && !strings.HasPrefix(base, "."):
			lists = append(lists, name)
		default:
			unused[name] = object
		}
		return nil
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	if s.opts.Own != nil {
		if err := s.resume(ctx, lists, unused); err != nil {
			return err
		}
		for _, tag := range deadRuns {
			s.notes = append(s.notes, path.Join(RunsFolder, tag))
		}
	}
	old := map[string]int64{}
	for name, object := range unused {
		tagged := func(tag string) bool { return strings.Contains(name, tag+"-") }
		switch {
		case !s.mayDelete(name):
		case slices.ContainsFunc(deadRuns, tagged):
			s.orphans[name] = object.Size
			delete(unused, name)
		case !slices.ContainsFunc(liveRuns, tagged) && !object.Modified.IsZero() && time.Since(object.Modified) > s.opts.OrphanAge:
			old[name] = object.Size
		}
	}
	if len(old) == 0 {
		return nil
	}
	other, err := otherTableAmong(ctx, s.store, s.table.Metadata(), unused)
	if other != "" {
		s.Notices = append(s.Notices, fmt.Sprintf("files that no snapshot names are left alone, because another table uses this folder too (%s)", other))
	} else {
		maps.Copy(s.orphans, old)
	}
	return err
}

// mayDelete allows only the folders that Iceberg writers use, because people keep other things beside them.
func (s *Sweep) mayDelete(name string) bool {
	folder, _, _ := strings.Cut(name, "/")
	return (folder == "data" || folder == "metadata" || folder == OwnFolder && s.opts.Own != nil) && !strings.Contains(path.Base(name), "version-hint.text")
}

// resume takes over the files that earlier prunes announced.
func (s *Sweep) resume(ctx context.Context, lists []string, unused map[string]storage.Object) error {
	for _, list := range lists {
		location := storage.Join(s.table.Location(), list)
		var names []string
		err := readJSON(ctx, s.store, location, func(decoder *json.Decoder) error { return decoder.Decode(&names) })
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", location, err)
		}
		for _, name := range names {
			if object, exists := unused[name]; exists {
				s.expired[name] = object.Size
				delete(unused, name)
			}
		}
	}
	s.notes = append(s.notes, lists...)
	return nil
}

// Announce writes the list of the files that a commit frees, as part of it. If this process then dies,
// the next sweep deletes them at once, however young they are.
func (s *Sweep) Announce(ctx context.Context, txn *lake.Txn) error {
	if len(s.expired) == 0 {
		return nil
	}
	var list bytes.Buffer
	zipped := gzip.NewWriter(&list)
	if err := errors.Join(json.NewEncoder(zipped).Encode(slices.Sorted(maps.Keys(s.expired))), zipped.Close()); err != nil {
		return err
	}
	name := path.Join(prunesFolder, uuid.NewString()+".json.gz")
	err := txn.WriteFile(ctx, storage.Join(s.table.Location(), name), list.Bytes())
	if errors.Is(err, fs.ErrPermission) { // a table bucket; what a crash leaves is then cleared as orphans
		return nil
	}
	s.notes = append(s.notes, name)
	return err
}

// Expired counts the files that only expired snapshots needed.
func (s *Sweep) Expired() Files { return count(s.expired) }

// Orphans counts the files that no snapshot named.
func (s *Sweep) Orphans() Files { return count(s.orphans) }

func count(sizes map[string]int64) (files Files) {
	for _, size := range sizes {
		files.add(size)
	}
	return files
}

// Delete reads the table again, keeps any file that it now needs, and deletes the rest.
func (s *Sweep) Delete(ctx context.Context, cat catalog.Catalog) error {
	if len(s.expired)+len(s.orphans)+len(s.notes) == 0 {
		return nil
	}
	err := lake.Retry(ctx, func() error {
		now, err := lake.Load(ctx, cat, s.table.Identifier())
		if err != nil {
			return err
		}
		if now.Metadata().TableUUID() != s.table.Metadata().TableUUID() {
			return errors.New("another table has taken its name")
		}
		s.used.add(now.MetadataLocation())
		if err = s.used.addTable(ctx, now.Metadata()); err != nil {
			s.used = newUses(s.store, s.opts.Own)
		}
		return lake.Overtaken(ctx, cat, now, err)
	})
	if err != nil {
		return err
	}
	var names []string
	for _, sizes := range []map[string]int64{s.expired, s.orphans} {
		maps.DeleteFunc(sizes, func(name string, _ int64) bool { return s.used.has(name) })
		names = slices.AppendSeq(names, maps.Keys(sizes))
	}
	if err := removeAll(ctx, s.store, s.table.Location(), names); err != nil {
		return err
	}
	return removeAll(ctx, s.store, s.table.Location(), s.notes)
}

func removeAll(ctx context.Context, store storage.Store, folder string, names []string) error {
	removals, ctx := errgroup.WithContext(ctx)
	removals.SetLimit(transfers)
	for _, name := range names {
		removals.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return store.Remove(ctx, storage.Join(folder, name))
		})
	}
	return removals.Wait()
}

package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/maintain"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// ProblemKind is a stable name for what is wrong with a stored file.
type ProblemKind string

// The problems that [Tables.Verify] finds.
const (
	Missing   ProblemKind = "missing"
	WrongSize ProblemKind = "wrong-size"
	Damaged   ProblemKind = "damaged"
)

// Problem describes a missing or damaged file that a kept version needs.
type Problem struct {
	Kind     ProblemKind
	Location string
	Text     string
}

// Verify checks that every file of every kept version is there and has its recorded size. With
// deep it also reads them all, and looks for null and repeated keys.
func (b *Tables) Verify(ctx context.Context, id string, deep bool) (problems []Problem, err error) {
	err = b.withTable(ctx, id, func(tbl *table.Table) error {
		store, err := storage.OfTable(ctx, tbl)
		if err != nil {
			return err
		}
		v := &verifier{store: store, table: tbl, copies: b.Copies, meta: tbl.Metadata(), deep: deep, seen: map[string]bool{}}
		v.checks.SetLimit(4)
		snapshots := slices.Clone(v.meta.Snapshots())
		slices.Reverse(snapshots) // a problem is named for the newest version that has it
		for i := range snapshots {
			v.checkRecord(ctx, &snapshots[i])
		}
		err = (&maintain.Walker{Store: store}).Walk(ctx, snapshots, func(snapshot *table.Snapshot, file maintain.File) error {
			if v.report(snapshot, file.Location, file.Err, ""); file.Entry != nil {
				v.check(ctx, snapshot, store, file.Location, file.Size, func(storage.File) error { return v.readRows(ctx, snapshot, file.Entry) }, "")
			}
			return nil
		})
		if err := errors.Join(err, v.checks.Wait(), ctx.Err()); err != nil {
			return err
		}
		problems = v.problems
		if slices.ContainsFunc(problems, func(p Problem) bool { return p.Kind == Missing }) {
			if err := lake.Overtaken(ctx, b.Catalog, tbl, fs.ErrNotExist); errors.Is(err, lake.ErrConflict) {
				return err
			}
		}
		if deep && len(problems) == 0 {
			problems, err = b.verifyKey(ctx, tbl)
		}
		return err
	})
	slices.SortStableFunc(problems, func(a, b Problem) int { return strings.Compare(a.Location, b.Location) })
	return problems, err
}

type verifier struct {
	store  storage.Store
	table  *table.Table
	copies Copies
	meta   table.Metadata
	deep   bool
	seen   map[string]bool
	checks errgroup.Group

	mu       sync.Mutex
	problems []Problem
}

type sizeError struct{ got, want int64 }

func (e sizeError) Error() string { return fmt.Sprintf("it has %d bytes, not %d", e.got, e.want) }

func (v *verifier) report(snapshot *table.Snapshot, location string, err error, advice string) {
	if err == nil {
		return
	}
	user := fmt.Sprint("snapshot ", snapshot.SnapshotID)
	if number := NumberOf(snapshot); number != "" {
		user = "version " + number
	}
	problem := Problem{Damaged, location, fmt.Sprintf("a file of %s cannot be read: %v", user, err)}
	if errors.Is(err, fs.ErrNotExist) {
		problem.Kind, problem.Text = Missing, fmt.Sprintf("a file of %s is missing", user)
	} else if size, ok := errors.AsType[sizeError](err); ok {
		problem.Kind, problem.Text = WrongSize, fmt.Sprintf("a file of %s has the wrong size: %v", user, size)
	}
	problem.Text += advice
	v.mu.Lock()
	defer v.mu.Unlock()
	v.problems = append(v.problems, problem)
}

func (v *verifier) isNew(location string) bool {
	seen := v.seen[location]
	v.seen[location] = true
	return !seen
}

func (v *verifier) check(ctx context.Context, snapshot *table.Snapshot, store storage.Store, location string, size int64, read func(storage.File) error, advice string) {
	if !v.deep {
		read = nil
	}
	if v.isNew(location) {
		v.checks.Go(func() error {
			v.report(snapshot, location, checkFile(ctx, store, location, size, read), advice)
			return nil
		})
	}
}

func (v *verifier) checkRecord(ctx context.Context, snapshot *table.Snapshot) {
	if name := summaryOf(snapshot)[recordKey]; name != "" {
		r, err := readRecordFile(ctx, v.store, v.meta, snapshot)
		if isLost(err) {
			v.report(snapshot, locationOf(v.meta, name), err, "; 'firn repair' rebuilds it")
			r, _ = readRecord(ctx, v.store, v.meta, snapshot)
		} else {
			v.report(snapshot, locationOf(v.meta, name), err, "")
		}
		for _, asset := range cmp.Or(r, &Record{}).Assets {
			if asset.Stored == "" || !v.isNew(asset.Stored) {
				continue
			}
			store, location, err := v.copies.locate(ctx, v.table, asset)
			if v.report(snapshot, asset.Stored, err, ""); err == nil {
				v.check(ctx, snapshot, store, location, asset.stored().Size, asset.stored().checkBytes, fmt.Sprintf("; it is the copy of %s, which 'firn repair' puts back from a working file with the same content", asset.Href))
			}
		}
	}
}

// checkFile checks the size of a file. If read is not nil, it then calls read to check the content.
func checkFile(ctx context.Context, store storage.Store, location string, size int64, read func(storage.File) error) error {
	f, err := store.Open(ctx, location)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return err
	case info.Size() != size:
		return sizeError{info.Size(), size}
	case read != nil:
		return read(f)
	}
	return nil
}

func (c Checksum) checkBytes(f storage.File) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != c.SHA256 {
		return errOtherContent
	}
	return nil
}

func (v *verifier) readRows(ctx context.Context, snapshot *table.Snapshot, entry iceberg.ManifestEntry) error {
	if entry.DataFile().ContentType() != iceberg.EntryContentData {
		return nil
	}
	scan := scan.OfFiles(ctx, v.store, v.meta, []iceberg.ManifestEntry{entry}, nil)
	defer scan.Close()
	var rows int64
	err := scan.Read(ctx, schemaOf(v.meta, snapshot), func(batch arrow.RecordBatch) error {
		rows += batch.NumRows()
		return nil
	})
	if err == nil && rows != entry.DataFile().Count() {
		return fmt.Errorf("it has %d rows, not %d", rows, entry.DataFile().Count())
	}
	return err
}

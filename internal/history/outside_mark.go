package history

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/rows/delta"
)

// Mark identifies what other engines have done to an asset's rows since its file was added, which its checksum does not show.
// It sums the hashes of the rows that they added, less those of the rows that they removed, so it does not depend on how their
// commits were cut or recorded. It is part of the record, so a rollback restores it, and no prune or expiry loses it.
type Mark struct {
	// Rows covers all columns, and File only those that the asset's file has.
	Rows uint64 `json:"rows,omitempty,string"`
	File uint64 `json:"file,omitempty,string"`
}

// unknownMark stands for changes that cannot be told, up to a snapshot. It matches only the files that were written with it.
func unknownMark(snapshotID int64) Mark { return Mark{uint64(snapshotID), uint64(snapshotID)} }

// lacksMarks reports whether other engines changed rows before records had marks.
func (r *Record) lacksMarks() bool { return r.Foreign && !r.Marked }

// MarkOf returns an asset's mark, with the commits of other engines since the view's version.
func (v *View) MarkOf(ctx context.Context, key string) (Mark, error) {
	asset := v.Assets[key]
	if !v.Foreign || v.Table == nil || v.FromPortolan || asset.Format == "" {
		return Mark{}, nil
	}
	mark := asset.Outside
	if v.Record.lacksMarks() {
		mark = unknownMark(v.Version.SnapshotID)
	}
	if !v.Drifted || v.Record.marksAreCurrent {
		return mark, nil
	}
	l := v.Listing
	l.marksMu.Lock()
	defer l.marksMu.Unlock()
	if l.marks == nil {
		marks, err := v.marksSinceVersion(ctx)
		if ctx.Err() != nil {
			return Mark{}, ctx.Err()
		} else if err != nil { // a file that Firn cannot read must not stop the commands that do not need its rows
			marks = map[string]Mark{}
			for _, asset := range v.Assets {
				marks[asset.ID] = unknownMark(v.Snapshot.SnapshotID)
			}
		}
		l.marks = marks
	}
	return Mark{mark.Rows + l.marks[asset.ID].Rows, mark.File + l.marks[asset.ID].File}, nil
}

// updateMarks gives the assets of the head's record the marks that the next version must have.
func (h *Head) updateMarks(ctx context.Context) (err error) {
	r, meta := h.Record, h.Txn.Base()
	if h.Version == nil || r.FromPortolan || !r.lacksMarks() && !h.Drifted() {
		return nil
	}
	view := r.ToView("", meta.CurrentSchema())
	view.Table, view.Snapshot, view.Drifted, view.Version.SnapshotID = h.Txn.Table(), meta.CurrentSnapshot(), h.Drifted(), h.Version.SnapshotID
	for key, asset := range r.Assets {
		if asset.Outside, err = view.MarkOf(ctx, key); err != nil {
			return err
		}
		r.Assets[key] = asset
	}
	r.Marked, r.marksAreCurrent = r.Foreign, true
	return nil
}

// marksSinceVersion returns, by asset id, what the commits since the view's version add to the marks. It reads only the data
// files that they added, removed or deleted from.
func (v *View) marksSinceVersion(ctx context.Context) (map[string]Mark, error) {
	marks := map[string]Mark{}
	if !v.HasOutsideChanges() {
		return marks, nil
	}
	before, err := scan.New(ctx, v.Table, v.versionSnapshot())
	if err != nil {
		return nil, err
	}
	defer before.Close()
	after, err := v.Listing.Scan(ctx, v)
	if err != nil {
		return nil, err
	}
	defer after.Close()
	sides, column := map[string]int{}, v.Record.AssetField()
	for _, s := range []*scan.Scan{before, after} {
		for _, entry := range s.Files {
			sides[s.Identity(entry)]++
		}
	}
	for _, s := range []*scan.Scan{before, after} {
		s.Files = slices.DeleteFunc(s.Files, func(entry iceberg.ManifestEntry) bool {
			return sides[s.Identity(entry)] == 2 || entry.DataFile().NullValueCounts()[column] == entry.DataFile().Count()
		})
	}
	if err := v.addRows(ctx, before, marks); err != nil {
		return nil, err
	}
	for id, mark := range marks {
		marks[id] = Mark{-mark.Rows, -mark.File}
	}
	return marks, v.addRows(ctx, after, marks)
}

// addRows adds the hash of each row to the mark of its asset.
func (v *View) addRows(ctx context.Context, rows *scan.Scan, marks map[string]Mark) error {
	fields, keys := v.Schema.Fields(), KeysByID(v.Assets)
	lacked := map[string]map[int]bool{} // by asset id, the columns that its file lacks
	shapes := map[string]string{}       // the same as text, which most assets share
	return rows.Read(ctx, iceberg.NewSchema(0, append(slices.Clip(fields), AssetKeyField(v.Record.AssetField()))...), func(batch arrow.RecordBatch) error {
		ids, all, inFile := batch.Column(len(fields)).(*array.String), delta.Rows(batch), map[string][]delta.Hash{}
		for row, hash := range all {
			key, ok := keys[ids.Value(row)]
			if !ok || ids.IsNull(row) {
				continue
			}
			id := v.Assets[key].ID
			if lacked[id] == nil {
				lacked[id] = v.columnsBeyondFile(key)
				shapes[id] = fmt.Sprint(lacked[id])
			}
			if inFile[shapes[id]] == nil {
				inFile[shapes[id]] = delta.Less(all, batch, lacked[id])
			}
			marks[id] = Mark{marks[id].Rows + rehash(hash), marks[id].File + rehash(inFile[shapes[id]][row])}
		}
		return nil
	})
}

func (v *View) columnsBeyondFile(key string) map[int]bool {
	ids, names := map[int]bool{}, v.FileColumns(key)
	for _, field := range v.Schema.Fields() {
		if !slices.Contains(names, field.Name) {
			ids[field.ID] = true
		}
	}
	return ids
}

// rehash is needed because a row's hash is a sum over its cells, so a plain sum would miss two rows that swap values.
func rehash(row delta.Hash) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], row[0])
	binary.LittleEndian.PutUint64(both[8:], row[1])
	return xxh3.Hash(both[:])
}

// NewMark returns a mark that no file has, for rows that are known only to differ from those of any file.
func NewMark() Mark { return Mark{rand.Uint64(), rand.Uint64()} }

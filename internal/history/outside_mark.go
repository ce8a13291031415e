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
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/rows/delta"
)

// Mark identifies what other engines have done to an asset's rows that its checksum does not show. It is part of the record, so a
// rollback restores it, and no prune or expiry loses it.
type Mark struct {
	// Rows sums the hashes of the rows that they added, less those of the rows that they removed, so it does not depend on how
	// their commits were cut or recorded. If it is zero, they made no difference.
	Rows uint64 `json:"rows,omitempty,string"`
	// File means that they added or removed rows, or changed or dropped a column that the asset's file had.
	File bool `json:"file,omitempty"`
	// Fields lists the other top-level columns that they changed or dropped.
	Fields []int `json:"fields,omitempty"`
}

func (m Mark) plus(other Mark) Mark {
	if m.Rows+other.Rows == 0 {
		return Mark{}
	}
	return Mark{m.Rows + other.Rows, m.File || other.File, slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.Fields, other.Fields))))}
}

// MixMarks returns a mark that no file has yet, for rows that have some of the changes of each mark. It is zero if they all are.
func MixMarks(marks ...Mark) (mixed Mark) {
	for _, mark := range marks {
		if mark.Rows != 0 {
			mark.Rows = rand.Uint64()
			mixed = mixed.plus(mark)
		}
	}
	return mixed
}

// MarkAfterAdd returns the mark of an asset whose file is replaced by one with these fields. The values in other columns stay.
func (r *Record) MarkAfterAdd(was Mark, fields []int, earlier []*iceberg.Schema, next *iceberg.Schema) (mark Mark) {
	for _, field := range r.columnsNow(earlier, next, was.Fields) {
		if !slices.Contains(fields, field.ID) {
			mark = mark.plus(Mark{Rows: rand.Uint64(), Fields: []int{field.ID}})
		}
	}
	return mark
}

// columnsNow returns the top-level columns with these ids, or those that have taken their place, as after a conversion.
func (r *Record) columnsNow(earlier []*iceberg.Schema, current *iceberg.Schema, ids []int) []iceberg.NestedField {
	successors := r.successors(earlier, current)
	return slices.DeleteFunc(current.Fields(), func(field iceberg.NestedField) bool {
		return !slices.ContainsFunc(ids, func(id int) bool { return id == field.ID || successors[id] == field.ID })
	})
}

// unknownMark stands for changes that cannot be told, up to a snapshot. It matches only the files that were written with it.
func (v *View) unknownMark(snapshotID int64) Mark {
	mark := Mark{Rows: uint64(snapshotID), File: true}
	for _, field := range v.Schema.Fields() {
		mark.Fields = append(mark.Fields, field.ID)
	}
	return mark
}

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
		mark = v.unknownMark(v.Version.SnapshotID)
	}
	if v.Record.marksAreCurrent {
		return mark, nil
	} else if !v.Drifted {
		return v.withDrops(mark, asset), nil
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
				marks[asset.ID] = v.unknownMark(v.Snapshot.SnapshotID)
			}
		}
		l.marks = marks
	}
	return v.withDrops(mark.plus(l.marks[asset.ID]), asset), nil
}

// withDrops adds to an asset's mark the fields that other engines have dropped since the view's version. That takes their values away
// without a commit of rows, and a file must not write them into a later column of the same name.
func (v *View) withDrops(mark Mark, asset Asset) Mark {
	meta, version := v.Table.Metadata(), v.versionSnapshot()
	for _, field := range v.Record.droppedSince(meta, version, v.StoredSchema) {
		drop := Mark{Rows: rehash(delta.Hash{uint64(field.ID)})}
		for field.Parent.Parent != nil {
			field = field.Parent
		}
		inFile := v.Record.columnsNow(meta.Schemas(), schemaOf(meta, version), asset.Fields)
		if drop.File = slices.ContainsFunc(inFile, func(f iceberg.NestedField) bool { return f.ID == field.ID }); drop.File {
			mark = mark.plus(drop)
		} else if drop.Fields = []int{field.ID}; !slices.Contains(v.Record.Owned, field.ID) || slices.Contains(mark.Fields, field.ID) {
			mark = mark.plus(drop)
		}
	}
	return mark
}

// updateMarks gives the assets of the head's record the marks that the next version must have.
func (h *Head) updateMarks(ctx context.Context) (err error) {
	r, meta := h.Record, h.Txn.Base()
	if h.Version == nil || r.FromPortolan || !r.lacksMarks() && !h.Drifted() && !h.lostColumns() {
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
	sums := map[string]*rowSums{}
	if err := v.addRows(ctx, before, -1, sums); err != nil {
		return nil, err
	}
	if err := v.addRows(ctx, after, 1, sums); err != nil {
		return nil, err
	}
	for id, sum := range sums {
		mark := Mark{Rows: sum.all, File: sum.file != 0}
		for field, sum := range sum.beyond {
			if sum != 0 {
				mark.Fields = append(mark.Fields, field)
			}
		}
		marks[id] = mark
	}
	return marks, nil
}

// rowSums adds up the hashes of an asset's rows: in all columns, in its file's, and in its file's with each other column.
type rowSums struct {
	all, file uint64
	beyond    map[int]uint64
	// lacked holds the columns that the file lacks, and shape the same as text, which most assets share.
	lacked map[int]bool
	shape  string
}

// addRows adds the hash of each row, times sign, to the sums of its asset.
func (v *View) addRows(ctx context.Context, rows *scan.Scan, sign int, sums map[string]*rowSums) error {
	fields, keys := v.markedColumns(), KeysByID(v.Assets)
	return rows.Read(ctx, iceberg.NewSchema(0, append(slices.Clip(fields), AssetKeyField(v.Record.AssetField()))...), func(batch arrow.RecordBatch) error {
		ids, all := batch.Column(len(fields)).(*array.String), delta.Rows(batch)
		inFile, without := map[string][]delta.Hash{}, make([][]delta.Hash, len(fields))
		for row, hash := range all {
			key, ok := keys[ids.Value(row)]
			if !ok || ids.IsNull(row) {
				continue
			}
			sum := sums[v.Assets[key].ID]
			if sum == nil {
				sum = v.newSums(key, fields)
				sums[v.Assets[key].ID] = sum
			}
			if inFile[sum.shape] == nil {
				inFile[sum.shape] = delta.Less(all, batch, sum.lacked)
			}
			own := inFile[sum.shape][row]
			sum.all += uint64(sign) * rehash(hash)
			sum.file += uint64(sign) * rehash(own)
			for i := 0; hash != own && i < len(fields); i++ {
				if !sum.lacked[fields[i].ID] || batch.Column(i).IsNull(row) {
					continue
				}
				if without[i] == nil {
					without[i] = delta.Less(all, batch, delta.Set(fields[i].ID))
				}
				rest := without[i][row]
				sum.beyond[fields[i].ID] += uint64(sign) * rehash(delta.Hash{own[0] + hash[0] - rest[0], own[1] + hash[1] - rest[1]})
			}
		}
		return nil
	})
}

// markedColumns returns the view's columns, and those that other engines dropped since its version, which a revert may bring back.
func (v *View) markedColumns() []iceberg.NestedField {
	fields := v.Schema.Fields()
	if version := v.versionSnapshot(); version != nil {
		for _, field := range schematree.VisibleSchema(schemaOf(v.Table.Metadata(), version), append(v.Record.Hidden(), v.Record.AssetField())).Fields() {
			if _, stays := v.Schema.FindFieldByID(field.ID); !stays {
				fields = append(fields, iceberg.NestedField{ID: field.ID, Name: fmt.Sprint("\x00", field.ID), Type: field.Type})
			}
		}
	}
	return fields
}

func (v *View) newSums(key string, fields []iceberg.NestedField) *rowSums {
	lacked := map[int]bool{}
	for _, field := range fields {
		lacked[field.ID] = true
	}
	for _, field := range v.columnsNow(v.Assets[key].Fields) {
		delete(lacked, field.ID)
	}
	return &rowSums{beyond: map[int]uint64{}, lacked: lacked, shape: fmt.Sprint(lacked)}
}

func (v *View) columnsNow(ids []int) []iceberg.NestedField {
	return v.Record.columnsNow(v.Table.Metadata().Schemas(), v.Schema, ids)
}

// rehash is needed because a row's hash is a sum over its cells, so a plain sum would miss two rows that swap values.
func rehash(row delta.Hash) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], row[0])
	binary.LittleEndian.PutUint64(both[8:], row[1])
	return xxh3.Hash(both[:])
}

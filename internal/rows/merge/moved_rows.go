package merge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/delta"
)

// Each asset merges by itself, so a row that goes to another one looks deleted. That conflicts with an edit, but not with
// a delete or with a value in a new column. Either would be lost, since the row lives on.

// movedRow is a row of the base that a side has in another asset.
type movedRow struct{ from, to *tracked }

// checkMovedRows refuses a merge that would lose such a change.
func (v *Versions) checkMovedRows(ctx context.Context) error {
	key := slices.DeleteFunc(slices.Clone(v.root.Members), func(f *field) bool {
		return !slices.Contains(v.key, f.ID) || f.State.readable != [3]bool{true, true, true}
	})
	if len(key) == 0 || len(key) < len(v.key) || v.request.keepsBase {
		return nil
	}
	var lost []string
	for _, mover := range []int{Ours, Theirs} {
		moved, err := v.findMovedRows(ctx, key, mover)
		if err != nil {
			return err
		}
		found, err := v.findLostChanges(ctx, key, mover, moved)
		if err != nil {
			return err
		}
		lost = append(lost, found...)
	}
	return refuseLost(lost)
}

// describeLost says what became of a row. The column is the new one in which it was given a value, or empty if it was deleted.
func describeLost(key, from, to, column string) string {
	change := "deleted it from " + from
	if column != "" {
		change = "gave it a value in " + column
	}
	return fmt.Sprintf("one side moved row %s from %s to %s, and the other %s", key, from, to, change)
}

func refuseLost(lost []string) error {
	if len(lost) == 0 {
		return nil
	}
	const mostListed = 5
	if slices.Sort(lost); len(lost) > mostListed {
		lost = append(lost[:mostListed], fmt.Sprintf("other rows too (%d more)", len(lost)-mostListed))
	}
	return unmergeable("these changes would be lost:\n  %s\nTake them back, merge, and then make them where the rows are now", strings.Join(lost, "\n  "))
}

// newKeys returns the hashes of the keys of a side's rows that the base does not store.
func (v *Versions) newKeys(ctx context.Context, key []*field, a *tracked, side int) ([]uint64, error) {
	return v.sides[side].hashes(ctx, a.rows[side].without(a.rows[Base]), v.project(side, key, nil))
}

// findMovedRows returns, by the hash of their keys, the rows that a side moved and that the other no longer stores as they were.
func (v *Versions) findMovedRows(ctx context.Context, key []*field, mover int) (map[uint64]movedRow, error) {
	gaining := slices.DeleteFunc(slices.Clone(v.assets), func(a *tracked) bool {
		return !a.givesRows(mover) || len(a.rows[mover].without(a.rows[Base])) == 0
	})
	left, moved := map[uint64]*tracked{}, map[uint64]movedRow{}
	for _, a := range v.assets {
		gone := a.rows[Base].without(a.rows[Ours]).without(a.rows[Theirs])
		if len(gone) == 0 || a.isWhole && a.winner == mover || !slices.ContainsFunc(gaining, func(other *tracked) bool { return other != a }) {
			continue
		}
		was, err := v.sides[Base].hashes(ctx, gone, v.project(Base, key, nil))
		if err != nil {
			return nil, err
		}
		is, err := v.newKeys(ctx, key, a, mover)
		if err != nil {
			return nil, err
		}
		for _, id := range except(was, is) {
			left[id] = a
		}
	}
	if len(left) == 0 {
		return moved, nil
	}
	for _, a := range gaining {
		is, err := v.newKeys(ctx, key, a, mover)
		if err != nil {
			return nil, err
		}
		if is = slices.DeleteFunc(is, func(id uint64) bool { return left[id] == nil }); len(is) == 0 {
			continue
		}
		was, err := v.sides[Base].hashes(ctx, a.rows[Base], v.project(Base, key, nil)) // the base may repeat a key
		if err != nil {
			return nil, err
		}
		for _, id := range except(is, was) {
			moved[id] = movedRow{left[id], a}
		}
	}
	return moved, nil
}

// findLostChanges describes the moved rows that the other side deleted, or gave a value in a new column that the mover's row lacks.
func (v *Versions) findLostChanges(ctx context.Context, key []*field, mover int, moved map[uint64]movedRow) (lost []string, err error) {
	if len(moved) == 0 {
		return nil, nil
	}
	type row struct {
		asset *tracked
		key   []string
		cells []delta.Hash
	}
	other, fields := opposite(mover), v.root.Members
	rows := [3]map[uint64]row{Ours: {}, Theirs: {}}
	for _, side := range []int{Ours, Theirs} {
		for _, a := range v.assets {
			ids, err := v.newKeys(ctx, key, a, side)
			if err != nil {
				return nil, err
			}
			wanted := a.rows[side].without(a.rows[Base]).filter(func(n int) bool { return moved[ids[n]].to != nil })
			ids = slices.DeleteFunc(ids, func(id uint64) bool { return moved[id].to == nil })
			err = v.sides[side].read(ctx, wanted, v.project(side, fields, a.discarded), func(batch arrow.RecordBatch) error {
				cells := make([][]delta.Hash, len(fields))
				for i := range fields {
					cells[i] = delta.Cells(batch.Schema().Field(i), batch.Column(i))
				}
				for n := range int(batch.NumRows()) {
					r := row{asset: a}
					for i, f := range fields {
						if r.cells = append(r.cells, cells[i][n]); slices.Contains(key, f) {
							r.key = append(r.key, string(columns.AppendText(nil, batch.Column(i), n)))
						}
					}
					rows[side][ids[0]], ids = r, ids[1:]
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}
	for id, move := range moved {
		there, here, filled := rows[mover][id], rows[other][id], ""
		for i, f := range fields {
			if here.asset == move.from && !v.hasColumn(move.from, Base, f) && here.cells[i] != (delta.Hash{}) && here.cells[i] != there.cells[i] {
				filled = "column " + f.Name
			}
		}
		if here.asset == nil || filled != "" {
			lost = append(lost, describeLost(strings.Join(there.key, ","), v.name(move.from), v.name(move.to), filled))
		}
	}
	return lost, nil
}

// checkMovedRows is [Versions.checkMovedRows] for a file that is merged into a version, whose side moved the rows.
func (a *Asset) checkMovedRows(ctx context.Context) error {
	r := a.request
	isAtRisk := func(e entry) bool {
		return e.count[Base] > 0 && e.count[Theirs] == 0 && (e.count[Ours] == 0 || !e.changed(Ours) && e.rest[Ours] != 0)
	}
	if r.Ours.Path == "" || r.Theirs.Path != "" || a.matching != byKey || len(a.Conflicts) > 0 || !slices.ContainsFunc(a.entries, isAtRisk) {
		return nil
	}
	theirs, err := openVersion(ctx, r.Theirs.View)
	if err != nil {
		return err
	}
	defer theirs.scan.Close()
	own, keys := a.opened[Theirs], history.KeysByID(theirs.Assets)
	elsewhere := theirs.scan.Of(slices.DeleteFunc(slices.Clone(theirs.scan.Files), func(entry iceberg.ManifestEntry) bool {
		only, known := theirs.onlyAsset(entry.DataFile())
		return known && only == own.asset.ID
	}))
	var stored []iceberg.NestedField
	for _, c := range a.columns {
		if c.isKey {
			field, _ := theirs.Schema.FindFieldByID(own.Columns[c.at[Theirs]].ID)
			field.Name = c.Name
			stored = append(stored, field)
		}
	}
	var lost []string
	ours := map[string]map[delta.Hash]bool{"": nil}
	err = history.ReadWithAssets(ctx, elsewhere, theirs.Record.AssetField(), stored, func(batch arrow.RecordBatch, assetOf func(int) string) error {
		batch, err := conformByName(batch, a.schema)
		if err != nil {
			return err
		}
		for n, id := range a.identify(batch) {
			e := a.find(id)
			if !isAtRisk(*e) {
				continue
			}
			to, filled := keys[assetOf(n)], ""
			if _, isRead := ours[to]; !isRead {
				if ours[to], err = a.keysInFile(ctx, to); err != nil {
					return err
				}
			}
			if e.count[Ours] > 0 {
				filled = "a new column"
			} else if ours[to][id] { // our side moved the row there too
				continue
			}
			lost = append(lost, describeLost(a.keyText(batch, n), r.Theirs.Key, cmp.Or(to, history.OutsideRows), filled))
		}
		return nil
	})
	if err != nil || len(lost) == 0 {
		return err
	}
	return fmt.Errorf("%w. If you made the same move, Firn cannot tell it from a delete: put the row back into %s, and the merge will take it out", refuseLost(lost), r.Theirs.Key)
}

// keysInFile returns which of the base's rows are in our side's edited file of another asset.
func (a *Asset) keysInFile(ctx context.Context, key string) (map[delta.Hash]bool, error) {
	r, found := a.request, map[delta.Hash]bool{}
	if r.EditedFile == nil {
		return found, nil
	}
	r.Base.Key, r.Theirs.Key, r.Publication.Renames = key, key, nil
	if r.Ours = (State{Path: r.EditedFile(key), Like: r.Theirs.View.Assets[key]}); r.Ours.Path == "" {
		return found, nil
	}
	o := &opened{close: func() {}}
	defer func() { o.close() }()
	if err := o.openFile(ctx, r, Ours, r.Ours, a.textColumns(r, Ours)); err != nil {
		return nil, err
	}
	keys := arrow.NewSchema(slices.DeleteFunc(a.schema.Fields(), func(f arrow.Field) bool { return !slices.Contains(a.opts.Key, f.Name) }), nil)
	return found, o.Read(ctx, func(batch arrow.RecordBatch) (err error) {
		for _, schema := range []*arrow.Schema{keys, a.schema} { // the other columns need not fit
			if batch, err = conformByName(batch, schema); err != nil {
				return err
			}
		}
		for _, id := range a.identify(batch) {
			if a.find(id).count[Base] > 0 {
				found[id] = true
			}
		}
		return nil
	})
}

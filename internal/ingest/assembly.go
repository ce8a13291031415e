package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/layout"
)

// Assembly is a next version that is put together from rows of the table, as a merge's is, and not from files.
type Assembly struct {
	Record *history.Record
	// Schema has the derived and retired columns too.
	Schema *iceberg.Schema
	// Gone holds the current rows that go, by data file.
	Gone map[string]*scan.Positions
	// Brought, if set, has data files of another snapshot, which come without their deleted and hidden rows.
	Brought *scan.Scan
	// Read passes emit the rows to write, in the user's columns, with the id of their asset.
	Read func(ctx context.Context, emit func(asset string, batch arrow.RecordBatch) error) error

	// Changed and Removed hold the keys of assets.
	Changed, Removed []string
	Renamed          []Rename
	Rows             history.RowCounts
	Notices          []string
}

// StageAssembly adds an assembly to a transaction as a version, which the caller commits or aborts. Unless the
// publication merges, it adds none if nothing differs.
func (b *Writer) StageAssembly(ctx context.Context, txn *lake.Txn, id string, a Assembly, p Publication) (*Published, error) {
	h, err := history.ReadHead(ctx, txn)
	if err != nil {
		return nil, err
	}
	pub, e := b.newPublishing(id, p), a.evolution(h)
	pub.uncommitted = true
	result := &Published{Report: Report{Previous: history.NumberOf(h.Version), Removed: a.Removed, Renamed: a.Renamed, Rows: a.Rows, Notices: a.Notices}}
	differences, err := e.compareWith(h, p.Contract)
	if err != nil {
		return nil, err
	}
	if p.Merges == 0 && len(a.Changed)+len(a.Removed)+len(differences) == 0 && a.Rows == (history.RowCounts{}) {
		return pub.nothingNew(ctx, h, result)
	}
	if h.Version != nil {
		result.Differences = append(history.OutsideDifferences(txn.Base(), h), differences...)
	}
	e.record.Rows = h.Record.Rows + a.Rows.Added - a.Rows.Removed // for a dry run; a commit counts them
	files, err := pub.writeAssembly(ctx, txn, e, a)
	if err != nil {
		return nil, err
	}
	if result, err = pub.makeVersion(ctx, h, e.record, a.Changed, files, result); err == nil {
		result.View.Copies = b.Copies
	}
	return result, err
}

func (a Assembly) evolution(h *history.Head) *evolution {
	e := &evolution{record: a.Record.Clone(), Shape: change.ShapeOf(h.Txn.Base())}
	schema, retired := history.WithPartitionSources(a.Schema, h.Txn.Base(), e.record.Retired)
	props := properties.FollowColumns(e.Shape.Properties, e.Shape.Schema, schema)
	if delete(props, properties.RetiredKey); len(retired) > 0 {
		props[properties.RetiredKey] = properties.FormatRetired(retired)
	}
	e.Shape.Schema, e.Shape.Properties, e.Shape.CaseSensitive, e.record.Retired = schema, props, true, retired
	e.root = schematree.Root[fitting](schema.Fields()...).Without(e.record.Hidden())
	return e
}

// compareWith says how the columns differ from the current ones, and refuses them if that breaks the contract.
func (e *evolution) compareWith(h *history.Head, contract *change.Contract) ([]history.Difference, error) {
	current := h.Txn.Base().CurrentSchema()
	was := iceberg.NewSchema(0, schematree.VisibleSchema(current, h.Record.Hidden()).Fields()...)
	diff, err := change.DiffSchema(change.Shape{Schema: was, CaseSensitive: true}, e.userSchema(), change.Options{AllowDots: true})
	if err != nil {
		return nil, err
	}
	e.differences = DescribeChanges(diff.Changes)
	if key := e.Shape.Schema.IdentifierFieldIDs; !slices.Equal(slices.Sorted(slices.Values(key)), slices.Sorted(slices.Values(current.IdentifierFieldIDs))) {
		var names []string
		for _, id := range key {
			names = append(names, e.root.ByID(id).Path())
		}
		e.noteKey(names)
	}
	if contract != nil && len(e.differences) > 0 {
		problems, err := columnsOf(contract).Check(e.Shape, e.record.Derived.IDs()...)
		if err != nil || len(problems) > 0 {
			return nil, cmp.Or(err, ContractError([]string{"the merge"}, problems))
		}
	}
	return append(e.differencesFrom(h.Record), history.GeometryDifferences(h.Record, e.record, e.userSchema())...), nil
}

// writeAssembly stages the schema and, unless this is a dry run, writes the files that no snapshot has yet.
func (p *publishing) writeAssembly(ctx context.Context, txn *lake.Txn, e *evolution, a Assembly) (files lake.SnapshotChange, err error) {
	user := e.userSchema()
	sorter, err := p.backend.newSorter(user, e.record.GeoMetadata(user))
	if err != nil {
		return files, err
	}
	defer sorter.Close()
	current, brought := newExisting(txn, e.record.AssetField()), newExisting(txn, e.record.AssetField())
	defer current.close()
	if len(a.Gone) > 0 {
		if err := current.list(ctx); err != nil {
			return files, err
		}
		current.hide(a.Gone)
	}
	if a.Brought != nil {
		brought.bring(a.Brought)
	}
	if err := e.takeRows(ctx, a, sorter); err != nil {
		return files, err
	}
	for _, x := range []*existing{current, brought} {
		x.chooseDeletes()
		if err := x.carry(ctx, x.withFate(rewritten), sorter, user.Fields()); err != nil {
			return files, err
		}
	}
	e.chooseGrid(0, txn) // the next add lays out a table that has grown
	to, err := e.stageLayout(txn)
	if err != nil || p.DryRun {
		return files, err
	}
	txn.Hold(p.run.Finish)
	if err := p.run.Start(ctx, txn); err != nil {
		return files, err
	}
	to.Store, to.Progress = p.run.Store, counter(p.Progress, "writing", sorter.Rows())
	to.NextLocation = func(string) string {
		location := history.DataLocation(to.Meta, p.run.Tag)
		txn.Own(location)
		return location
	}
	written, err := sorter.Write(ctx, to)
	if err != nil {
		return files, err
	}
	files, err = current.stageRemovals(ctx)
	staged, broughtErr := brought.stageBroughtFiles(ctx)
	files.Add = append(files.Add, staged...)
	for _, id := range slices.Sorted(maps.Keys(written)) {
		files.Add = append(files.Add, written[id]...)
	}
	return files, errors.Join(err, broughtErr)
}

// takeRows hands the sorter the rows to write, and widens the extents of their assets to them.
func (e *evolution) takeRows(ctx context.Context, a Assembly, sorter *layout.Sorter) error {
	err := a.Read(ctx, func(id string, batch arrow.RecordBatch) error {
		batch, err := columns.Conform(batch, sorter.Schema(), columns.ByID)
		if err != nil {
			return err
		}
		if err := columns.CheckRequired(batch); err != nil {
			return fmt.Errorf("%w: %w. Give those rows a value there first", history.ErrIncompatible, err)
		}
		return sorter.Carry(ctx, batch, func(int) (string, bool) { return id, true })
	})
	for key, asset := range e.record.Assets {
		if found := sorter.Summary(asset.ID); found.Rows > 0 {
			extents := summarize(found, sorter.Schema()).Extents
			maps.DeleteFunc(extents, func(id int, _ history.Extent) bool { return !slices.Contains(asset.Fields, id) })
			for id, extent := range extents {
				extent.Covering = asset.Extents[id].Covering
				extents[id] = extent
			}
			asset.Extents = history.UniteExtents(asset.Extents, extents)
			e.record.Assets[key] = asset
		}
	}
	return err
}

// bring takes the files of a scan of another snapshot. A delete file comes along only if it is its data file's one.
func (x *existing) bring(s *scan.Scan) {
	x.scan = s
	for _, entry := range s.Files {
		f := &dataFile{ManifestEntry: entry}
		if _, exact := s.LiveRows(entry); s.HasDeletes(entry) && (!exact || !x.txn.MergesOnRead()) {
			f.fate = rewritten
		}
		x.files = append(x.files, f)
	}
}

// stageBroughtFiles returns the brought files that stay as they are, with a delete file for each that needs one.
func (x *existing) stageBroughtFiles(ctx context.Context) ([]iceberg.DataFile, error) {
	deletes, err := x.stageRemovals(ctx)
	staged := deletes.Add
	for _, f := range x.withFate(kept) {
		if staged = append(staged, f.DataFile()); x.scan.Hidden[f.location()] == nil {
			own, _ := x.scan.OwnDeletes(f)
			staged = append(staged, own...)
		}
	}
	return staged, err
}

package ingest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/layout"
)

// ErrStalePlan means that a [Plan] no longer fits its table or its files. Make a new one.
var ErrStalePlan = errors.New("the plan no longer fits")

// Plan fixes the columns, field ids and layout for a set of files, so that many machines can
// each [Iceberg.Stage] some of them for one [Iceberg.Commit]. It travels as JSON, holds no
// credentials, and is not meant to be edited.
type Plan struct {
	ID         string            `json:"plan"`
	Collection string            `json:"collection"`
	Files      []PlannedFile     `json:"files"`
	Renames    map[string]string `json:"renames,omitempty"`
	planDetail
}

// planDetail travels in a plan's JSON, and is no part of the API.
type planDetail struct {
	Table plannedTable `json:"table"`
	// Key, NoKey and Force are those of the publication that was planned.
	Key   []string `json:"key,omitempty"`
	NoKey bool     `json:"no_key,omitempty"`
	Force bool     `json:"force,omitempty"`
}

// PlannedFile is one input of a [Plan].
type PlannedFile struct {
	File
	Size int64 `json:"size_bytes"`
	// ID is that of the asset which the file becomes, and Base that asset's digest when the plan was made.
	ID   string `json:"id"`
	Base string `json:"base,omitempty"`
	fileDetail
}

// fileDetail is to a file what [planDetail] is to a plan.
type fileDetail struct {
	// Shape is all that the file declares about its rows.
	Shape fileShape `json:"shape"`
	mapping
	// HasRows means that the table has rows of the asset, to compare the file's with.
	HasRows bool `json:"has_rows,omitempty"`
}

type fileShape struct {
	Format string        `json:"format"`
	Schema []byte        `json:"arrow_schema"`
	Geo    *geo.Metadata `json:"geo,omitempty"`
	// Numbering, Dialect and DeclaredCRS are those of the [source.Source].
	Numbering   string          `json:"numbering,omitempty"`
	Dialect     *source.Dialect `json:"dialect,omitempty"`
	DeclaredCRS string          `json:"declared_crs,omitempty"`
}

type plannedTable struct {
	UUID string `json:"uuid"`
	// Location tells the table from its copy in a copied project, which has the same UUID.
	Location string                `json:"location"`
	Branch   string                `json:"branch,omitempty"`
	Schema   *iceberg.Schema       `json:"schema"`
	Retired  []int                 `json:"retired,omitempty"`
	Geo      *geo.Metadata         `json:"geo,omitempty"`
	Derived  layout.Derived        `json:"derived"`
	Grid     history.Grid          `json:"grid"`
	Cells    iceberg.PartitionSpec `json:"spec"`
	Plain    iceberg.PartitionSpec `json:"unpartitioned_spec"`
}

func shapeOf(in *Input) (fileShape, error) {
	var schema bytes.Buffer
	err := ipc.NewWriter(&schema, ipc.WithSchema(arrow.NewSchema(in.Source.Schema.Fields(), nil))).Close()
	return fileShape{in.Source.Format, schema.Bytes(), in.Source.Geo, in.Source.Numbering, in.Source.Dialect, in.Source.DeclaredCRS}, err
}

// Plan looks at the files of a publication, which may be on an object store, and at its renames
// and contract. It changes nothing, except that it creates a new collection's table, empty.
func (b *Writer) Plan(ctx context.Context, id string, p Publication) (plan *Plan, err error) {
	if len(p.Files) == 0 {
		return nil, errors.New("there is nothing to plan: name at least one file")
	}
	if err := CheckKeys(p.Files); err != nil {
		return nil, err
	}
	current, err := b.currentAssets(ctx, id)
	if err != nil {
		return nil, err
	}
	inputs := make([]*Input, len(p.Files))
	defer func() { closeInputs(inputs) }()
	if err := EachInput(p.Files, func(i int, file File) (err error) {
		inputs[i], err = b.openInput(ctx, file, current[file.Predecessor()])
		return err
	}); err != nil {
		return nil, err
	}
	err = lake.Retry(ctx, func() error {
		txn, err := b.Begin(ctx, id)
		if err != nil {
			return err
		}
		if plan, err = b.plan(ctx, lake.On(b.Catalog, txn.Table()), id, inputs, p); err != nil || !txn.IsNew() {
			return err
		}
		if err := lake.Commit(ctx, txn); err != nil {
			return err
		}
		plan.Table.UUID, plan.Table.Location = txn.Metadata().TableUUID().String(), txn.Metadata().Location() // a server chooses both
		return nil
	})
	if err != nil {
		return nil, err
	}
	return plan, nil
}

// currentAssets is empty for a collection that has no table yet.
func (b *Writer) currentAssets(ctx context.Context, id string) (map[string]history.Asset, error) {
	txn, err := b.Begin(ctx, id)
	if err != nil {
		return nil, err
	}
	defer txn.Abort(ctx)
	h, err := history.ReadHead(ctx, txn)
	if err != nil {
		return nil, err
	}
	return h.Record.Assets, nil
}

func (b *Writer) openInput(ctx context.Context, file File, earlier history.Asset) (*Input, error) {
	in, err := NewInput(ctx, file, b.opts.StoreProperties)
	if err != nil {
		return nil, err
	}
	if err := in.Open(ctx, earlier); err != nil {
		return nil, err
	}
	if in.Source == nil {
		return nil, fmt.Errorf("%s has no rows to stage; add it with 'firn add'", file.Path)
	}
	return in, nil
}

// plan stages the table as the commit will, in a transaction that is then thrown away.
func (b *Writer) plan(ctx context.Context, txn *lake.Txn, id string, inputs []*Input, p Publication) (*Plan, error) {
	h, err := history.ReadHead(ctx, txn)
	if err != nil {
		return nil, err
	}
	if h.Record.FromPortolan {
		return nil, fmt.Errorf("%w: Portolan wrote %s; run 'firn add' on it once, which rebuilds its rows", history.ErrIncompatible, id)
	}
	next := h.Record.Clone()
	files := newExisting(txn, next.AssetField())
	defer files.close()
	rows, err := files.keptRows(ctx)
	if err != nil {
		return nil, err
	}
	identify(inputs, h.Record.Assets)
	vacate(next, id, inputs, nil, nil)
	for _, in := range inputs {
		rows -= in.earlier.Rows
	}
	outside, err := next.OutsideFields(ctx, txn.Table())
	if err != nil {
		return nil, err
	}
	e, err := Evolve(id, change.ShapeOf(txn.Base()), txn.Base().Schemas(), next, outside, inputs, p)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		count, err := in.Source.Count(ctx)
		if err != nil {
			return nil, err
		}
		rows += count
	}
	user := e.userSchema()
	if e.chooseGrid(rows, txn) {
		if next.Grid.Width, err = b.sampleWidth(ctx, e, rows); err != nil {
			return nil, err
		}
	}
	target, err := e.stageLayout(txn)
	if err != nil {
		return nil, err
	}
	plan := &Plan{ID: rand.Text(), Collection: id, Renames: p.Renames}
	plan.Key, plan.NoKey, plan.Force = p.Key, p.NoKey, p.Force
	plan.Table = plannedTable{
		UUID: txn.Base().TableUUID().String(), Location: txn.Base().Location(), Branch: b.Branch, Schema: target.Meta.CurrentSchema(), Retired: next.Retired, Geo: next.GeoMetadata(user),
		Derived: target.Derived, Grid: next.Grid, Cells: target.Cells, Plain: target.Plain,
	}
	for _, b := range e.Bindings {
		shape, err := shapeOf(b.Input)
		if err != nil {
			return nil, err
		}
		plan.Files = append(plan.Files, PlannedFile{
			File: b.File, Size: b.Info.Size(), ID: b.ID, Base: b.earlier.Digest(),
			fileDetail: fileDetail{Shape: shape, mapping: e.mappingOf(b), HasRows: b.earlier.Rows > 0},
		})
	}
	return plan, nil
}

// sampleWidth chooses the partition width from the start of some of the files, spread evenly.
// That is all of a small job, which so gets the layout that an add would give it.
func (b *Writer) sampleWidth(ctx context.Context, e *evolution, rows int64) (int, error) {
	const mostFiles, mostRows = 64, 4_000_000
	user := e.userSchema()
	sorter, err := b.newSorter(user, e.record.GeoMetadata(user))
	if err != nil {
		return 0, err
	}
	defer sorter.Close()
	enough := errors.New("enough")
	for files := range slices.Chunk(e.Bindings, (len(e.Bindings)+mostFiles-1)/mostFiles) {
		var seen atomic.Int64
		err := files[0].EachBatch(ctx, files[0].Source.ReadTransient, sorter.Schema(), files[0].FieldNames(), func(batch arrow.RecordBatch) error {
			if err := sorter.Survey(batch); err != nil {
				return err
			}
			if seen.Add(batch.NumRows()) > int64(mostRows/min(len(e.Bindings), mostFiles)) {
				return enough
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			return 0, err
		}
	}
	return sorter.Width(e.record.Grid.Length, rows), nil
}

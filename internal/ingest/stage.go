package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/maintain"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/schematree"
	"github.com/firn/firn/internal/layout"
	"github.com/firn/firn/internal/rows/delta"
)

// Stage says what one call of [Iceberg.Stage] wrote. It travels as JSON.
type Stage struct {
	Plan    string                 `json:"plan"`
	Started time.Time              `json:"started"`
	Assets  map[string]StagedAsset `json:"assets"`
}

// StagedAsset is one file of a plan, as data files that no version holds yet.
type StagedAsset struct {
	history.Checksum
	Rows    int64                  `json:"rows"`
	Extents map[int]history.Extent `json:"extents,omitempty"`
	Files   []StagedFile           `json:"files"`
	stagedDetail
}

// stagedDetail travels in a stage's JSON, and is no part of the API.
type stagedDetail struct {
	Sketch delta.Sketch `json:"sketch,omitempty"`
	Narrow delta.Sketch `json:"narrow_sketch,omitempty"`
	// NewRows is how many of the rows the files hold. The table has the others already.
	NewRows int64              `json:"new_rows"`
	Counts  *history.RowCounts `json:"counts,omitempty"`
	Fills   []delta.Fill       `json:"fills,omitempty"`
	Emptied bool               `json:"emptied,omitempty"`
	Lost    lostValues         `json:"lost_values,omitzero"`
	Numbers delta.Numbers      `json:"numbers,omitzero"`
	// Basis and Gone are those of an [edit], if there is one. The positions are Roaring bitmaps.
	Basis string            `json:"basis,omitempty"`
	Gone  map[string][]byte `json:"gone,omitempty"`
}

func stagedAsset(sum history.Checksum, found fileRows, newRows int64) (StagedAsset, error) {
	asset := StagedAsset{Checksum: sum, Rows: found.summary.count, Extents: found.summary.Extents}
	asset.Narrow, asset.Fills, asset.Emptied, asset.Lost, asset.Numbers = found.narrow, found.fills, found.emptied, found.lost, found.numbers
	if asset.Sketch, asset.NewRows, asset.Counts = found.sketch, newRows, found.counts; found.edit == nil {
		return asset, nil
	}
	asset.Basis, asset.Gone = found.edit.basis, map[string][]byte{}
	for location, positions := range found.edit.gone {
		var encoded bytes.Buffer
		if err := positions.Serialize(&encoded); err != nil {
			return asset, err
		}
		asset.Gone[location] = encoded.Bytes()
	}
	return asset, nil
}

// written is the inverse of [stagedAsset]. Its files are still to be described.
func (asset StagedAsset) written(file PlannedFile) (w *writtenAsset, err error) {
	w = &writtenAsset{key: file.Key, mapping: file.mapping, newRows: asset.NewRows, files: make([]iceberg.DataFile, len(asset.Files))}
	w.narrow, w.fills, w.emptied, w.lost, w.numbers = asset.Narrow, asset.Fills, asset.Emptied, asset.Lost, asset.Numbers
	if w.summary, w.sketch, w.counts = (RowSummary{asset.Rows, asset.Extents}), asset.Sketch, asset.Counts; asset.Basis == "" {
		return w, nil
	}
	w.edit = &edit{basis: asset.Basis, gone: map[string]*scan.Positions{}}
	for location, encoded := range asset.Gone {
		if w.edit.gone[location], err = dv.DeserializeRoaringPositionBitmap(encoded); err != nil {
			return nil, fmt.Errorf("the stage of %s is damaged; stage it again", file.Key)
		}
	}
	return w, nil
}

// StagedFile is a data file in the table's location.
type StagedFile struct {
	Location string `json:"location"`
	Size     int64  `json:"size_bytes"`
	// Partitioned files hold the rows of one geohash Cell, or where that is empty those that have none.
	Partitioned bool   `json:"partitioned,omitempty"`
	Cell        string `json:"cell,omitempty"`
}

// target says how the plan's files are written. The table must still be the one that the plan was made for.
func (b *Writer) target(ctx context.Context, plan *Plan) (to layout.Target, txn *lake.Txn, err error) {
	tbl, err := b.On(plan.Table.Branch).Load(ctx, plan.Collection)
	if err != nil {
		return to, nil, err
	}
	t := plan.Table
	txn = lake.On(b.Catalog, tbl)
	if tbl.Metadata().TableUUID().String() != t.UUID || tbl.Location() != t.Location || t.Schema == nil {
		return to, nil, fmt.Errorf("%w: it was made for another table than the one that holds %s; plan again", ErrStalePlan, plan.Collection)
	}
	if err := errors.Join(txn.SetSortOrder(), txn.SetSchema(t.Schema), history.SetProperties(txn, tbl.Properties(), t.Derived)); err != nil {
		return to, nil, fmt.Errorf("%w: %w; plan again", ErrStalePlan, err)
	}
	to = layout.Target{Meta: txn.Metadata(), Derived: t.Derived, Cells: t.Cells, Plain: t.Plain, Width: t.Grid.Width}
	to.Store, err = txn.Store(ctx)
	return to, txn, err
}

// Stage turns the plan's files with these keys, or all of them, into data files. It commits
// nothing, so it can be repeated: prune clears what no commit takes within a day.
func (b *Writer) Stage(ctx context.Context, plan *Plan, keys []string, progress func(stage string, done, total int64)) (stage *Stage, err error) {
	files := slices.DeleteFunc(slices.Clone(plan.Files), func(f PlannedFile) bool { return len(keys) > 0 && !slices.Contains(keys, f.Key) })
	for _, key := range keys {
		if !slices.ContainsFunc(files, func(f PlannedFile) bool { return f.Key == key }) {
			return nil, fmt.Errorf("the plan has no file with the key %q", key)
		}
	}
	to, txn, err := b.target(ctx, plan)
	if err != nil {
		return nil, err
	}
	sorter, err := b.newSorter(schematree.VisibleSchema(plan.Table.Schema, append(to.Derived.IDs(), plan.Table.Retired...)), plan.Table.Geo)
	if err != nil {
		return nil, err
	}
	defer sorter.Close()
	stage = &Stage{Plan: plan.ID, Started: time.Now().UTC(), Assets: map[string]StagedAsset{}}
	rows := &reader{
		sorter: sorter, files: newExisting(txn, to.Derived.Asset), budget: b.opts.Budget(), key: plan.Table.Schema.IdentifierFieldIDs,
		progress: counter(progress, "reading", 0), force: plan.Force,
	}
	defer rows.files.close()
	for _, file := range files {
		if stage.Assets[file.Key], err = b.readPlanned(ctx, file, rows); err != nil {
			return nil, err
		}
	}
	r := history.NewRun()
	r.Store, to.Progress = to.Store, counter(progress, "writing", sorter.Rows())
	to.NextLocation = func(string) string { return r.Note(history.DataLocation(to.Meta, r.Tag)) }
	byID, err := sorter.Write(ctx, to)
	if err != nil {
		r.Discard(ctx)
		return nil, err
	}
	for _, planned := range files {
		asset := stage.Assets[planned.Key]
		for _, file := range byID[planned.ID] {
			staged := StagedFile{Location: file.FilePath(), Size: file.FileSizeBytes()}
			for _, cell := range file.Partition() {
				staged.Partitioned = true
				staged.Cell, _ = cell.(string)
			}
			asset.Files = append(asset.Files, staged)
		}
		stage.Assets[planned.Key] = asset
	}
	return stage, nil
}

func (b *Writer) readPlanned(ctx context.Context, file PlannedFile, rows *reader) (StagedAsset, error) {
	in, err := b.openInput(ctx, file.File, history.Asset{})
	if err != nil {
		return StagedAsset{}, err
	}
	defer in.Close()
	in.ID = file.ID
	planned, err := stagedInput(file, StagedAsset{})
	if err != nil {
		return StagedAsset{}, err
	}
	types := map[string]arrow.DataType{}
	for _, leaf := range planned.Source.Leaves() {
		types[strings.Join(leaf.Path, ".")] = leaf.Type
	}
	ReadAs(in.Source, types)
	for _, field := range planned.Source.Schema.Fields() {
		if field.Type.ID() == arrow.STRING {
			in.Source.ReadAsText(field.Name)
		}
	}
	if shape, err := shapeOf(in); err != nil || in.Info.Size() != file.Size || history.JSONText(shape) != history.JSONText(file.Shape) {
		return StagedAsset{}, errors.Join(err, fmt.Errorf("%w: %s has changed; plan again", ErrStalePlan, file.Path))
	}
	go func() { _, _ = in.checksum() }() // kept for later, errors too
	found, err := rows.read(ctx, in, file.mapping, file.HasRows)
	if err != nil {
		return StagedAsset{}, err
	}
	asset, err := in.Asset("")
	if err != nil {
		return StagedAsset{}, err
	}
	return stagedAsset(asset.Checksum, found, rows.sorter.Summary(in.ID).Rows)
}

// Commit makes one version of a plan's stages, or none if a file is not staged or the plan no
// longer fits. Of a file that was staged twice it takes the first. The publication gives all
// but the files and renames, which are the plan's. Only with Force does it replace an asset
// that has changed since the plan.
func (b *Writer) Commit(ctx context.Context, plan *Plan, stages []*Stage, p Publication) (*Published, error) {
	staged := map[string]StagedAsset{}
	pub := b.newPublishing(plan.Collection, p)
	pub.Files, pub.Renames, pub.staged = nil, plan.Renames, true
	if len(p.Key) == 0 && !p.NoKey {
		pub.Key, pub.NoKey = plan.Key, plan.NoKey
	}
	pub.Force = p.Force || plan.Force
	for _, stage := range slices.Backward(stages) {
		if stage.Plan != plan.ID {
			return nil, fmt.Errorf("the stage of %s belongs to another plan", strings.Join(slices.Sorted(maps.Keys(stage.Assets)), ", "))
		}
		if time.Since(stage.Started) > maintain.LongestRun {
			return nil, fmt.Errorf("%w: a stage is over %v old, after which prune may delete its files; stage again", ErrStalePlan, maintain.LongestRun)
		}
		maps.Copy(staged, stage.Assets)
	}
	var missing []string
	for _, file := range plan.Files {
		if _, ok := staged[file.Key]; !ok {
			missing = append(missing, file.Key)
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("nothing was committed, because no stage has %s; stage what is missing", strings.Join(missing, ", "))
	}
	if !p.Force {
		pub.Base = map[string]string{}
		for _, file := range plan.Files {
			pub.Base[file.Key] = ""
			pub.Base[file.Predecessor()] = file.Base
		}
	}
	if planned := cmp.Or(plan.Table.Branch, history.Main); plan.Table.Branch != b.Branch {
		return nil, fmt.Errorf("%w: it was made on the branch %s; run 'firn switch %[2]s' first, or plan again", ErrStalePlan, planned)
	}
	to, _, err := b.target(ctx, plan)
	if err != nil {
		return nil, err
	}
	pub.written = &written{assets: map[string]*writtenAsset{}, grid: plan.Table.Grid, target: to}
	var footers errgroup.Group
	footers.SetLimit(16)
	for _, file := range plan.Files {
		asset := staged[file.Key]
		if pub.inputs[file.Key], err = stagedInput(file, asset); err != nil {
			break
		}
		var w *writtenAsset
		if w, err = asset.written(file); err != nil {
			break
		}
		pub.Files, pub.written.assets[file.ID] = append(pub.Files, file.File), w
		footers.Go(func() error { return w.describeFiles(ctx, to, file.Key, asset) })
	}
	if err := errors.Join(err, footers.Wait()); err != nil {
		return nil, err
	}
	published, err := pub.publish(ctx)
	if errors.Is(err, ErrChangedElsewhere) {
		err = fmt.Errorf("%w: %w since it was made; replace theirs with --force", ErrStalePlan, err)
	}
	return published, err
}

// stagedInput returns an input for a file that another process has read.
func stagedInput(file PlannedFile, asset StagedAsset) (*Input, error) {
	schema, err := ipc.NewReader(bytes.NewReader(file.Shape.Schema))
	if err != nil {
		return nil, fmt.Errorf("the plan's entry for %s is damaged: %w", file.Key, err)
	}
	return &Input{
		File: file.File, size: asset.Size, opened: true, checksum: func() (history.Checksum, error) { return asset.Checksum, nil },
		Source: &source.Source{
			Format: file.Shape.Format, Schema: schema.Schema(), Geo: file.Shape.Geo, Rows: asset.Rows,
			Numbering: file.Shape.Numbering, Dialect: file.Shape.Dialect, DeclaredCRS: file.Shape.DeclaredCRS,
		},
	}, nil
}

// describeFiles reads the footers of a staged asset's files, which also shows that they are there.
func (w *writtenAsset) describeFiles(ctx context.Context, to layout.Target, key string, asset StagedAsset) (err error) {
	var rows int64
	for i, file := range asset.Files {
		spec, partition := to.Partition(file.Partitioned, file.Cell)
		if w.files[i], err = lake.DescribeDataFile(ctx, to.Store, to.Meta, file.Location, spec, partition); err != nil {
			return fmt.Errorf("nothing was committed, because a staged file of %s cannot be read; stage it again: %w", key, err)
		}
		rows += w.files[i].Count()
	}
	if rows != asset.NewRows {
		return fmt.Errorf("nothing was committed, because the staged files of %s hold %d rows, not %d; stage it again", key, rows, asset.NewRows)
	}
	return nil
}

package migrate

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"go.starlark.net/starlark"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/internal/rows/delta"
)

// fill gives a column's nulls a value: the constant if there is one, or else the source's.
type fill struct {
	target, source member
	constant       arrow.Array // of one value

	change.Conversion
	converts bool          // it is part of convert_column
	rejected *atomic.Int64 // counts the values that became null
}

// member is a top-level column, or a field nested only in structs.
type member struct {
	iceberg.NestedField
	path change.Path
	top  iceberg.NestedField // the column that is it, or holds it
}

func (t *stagedTable) fillColumn(c call) error {
	var name columnName
	var from *columnName
	var value starlark.Value
	toSource := func(v starlark.Value) (*columnName, error) { name, err := toColumnName(v); return &name, err }
	if err := c.unpack("name", as(&name, toColumnName), "value??", &value, "from_column??", as(&from, toSource)); err != nil {
		return err
	}
	if (value == nil) == (from == nil) {
		return errors.New("fill_column takes either value or from_column")
	}
	f := fill{rejected: new(atomic.Int64)}
	var err error
	if f.target, err = t.member(name); err != nil {
		return err
	}
	if err := t.protectValues(f.target.NestedField); err != nil {
		return err
	}
	description := "fill column " + f.target.path.String()
	if from != nil {
		f.source, err = t.member(*from)
		description += " from " + f.source.path.String()
	} else {
		f.constant, err = constantOf(value, f.target.Type)
		description += " with " + value.String()
	}
	var rewritten []iceberg.ManifestEntry
	if err == nil {
		rewritten, err = t.fill(f)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cannot %s: %w", description, err)
	case len(rewritten) == 0:
		t.skip(description, "no row needs it")
		return nil
	case f.target.ID > t.found.LastColumnID || slices.Contains(t.revived, f.target.ID):
		t.did(description, change.Safe)
	default: // nothing remembers which values were null
		t.did(description, change.Irreversible)
	}
	if given := (delta.Fill{Field: f.target.ID, From: f.source.ID}); len(f.target.path) == 1 {
		if f.constant != nil {
			given.Value = delta.Cells(columns.ArrowField(f.target.NestedField), f.constant)[0]
		}
		t.fills = append(t.fills, given)
	}
	t.effects = append(t.effects, effect{aspect: AspectColumn, name: f.target.path.String(), changed: true})
	t.noteRewrite(len(t.result.Steps)-1, f.target.path, rewritten, t.droppedValuesIn(rewritten))
	return nil
}

// noteRewrite records in a step the size of the files that it replaces, and the dropped columns whose values will be
// lost.
func (t *stagedTable) noteRewrite(at int, path change.Path, rewritten []iceberg.ManifestEntry, erased []string) {
	step := &t.result.Steps[at]
	step.RewrittenFiles, step.RewrittenBytes = len(rewritten), bytesIn(rewritten)
	if len(erased) > 0 {
		step.Risk, t.result.Risk = change.Irreversible, change.Irreversible
		t.warn("filling %s rewrites files of %s without the values that they still hold for what was dropped (%s), so a rollback cannot bring those back",
			path, t.name, strings.Join(erased, ", "))
	}
}

func bytesIn(files []iceberg.ManifestEntry) (size int64) {
	for _, entry := range files {
		size += entry.DataFile().FileSizeBytes()
	}
	return size
}

func (t *stagedTable) member(name columnName) (m member, err error) {
	m.path = name.in(t.shape)
	if m.NestedField, err = t.column(m.path); err != nil {
		return m, err
	}
	m.top, _ = t.shape.Find(m.path[:1])
	if columns.PathTo([]arrow.Field{columns.ArrowField(m.top)}, m.ID) == nil {
		err = fmt.Errorf("fill_column works on columns and members of structs, and %s is inside a list or map", m.path)
	}
	return m, err
}

// fill returns the files that it replaces: none, if no row needs a value.
func (t *stagedTable) fill(f fill) ([]iceberg.ManifestEntry, error) {
	defer t.budget.pause()()
	if f.target.Required || f.source.ID == f.target.ID {
		return nil, nil
	}
	if nulls, err := t.hasNulls(f.target.path, f.target.NestedField); !nulls {
		return nil, err
	}
	if t.grouped {
		return nil, errOwnCommit
	}
	if err := t.untrim(); err != nil {
		return nil, err
	}
	data, deletes, err := t.files(t.snapshot())
	if err != nil {
		return nil, err
	}
	needy := mayHoldNulls(data, f.target.ID)
	filled := iceberg.NewSchema(0, f.target.NestedField)
	for spec := range t.specsOf(needy) {
		for _, field := range spec.Fields() {
			if _, moves := filled.FindFieldByID(field.SourceID()); moves && !field.Transform.Equals(iceberg.VoidTransform{}) {
				return nil, fmt.Errorf("its rows would have to move to other partitions of %s; update them with a query engine", field.Name)
			}
		}
	}
	t.filled = append(t.filled, f.target.ID)
	if len(deletes) > 0 { // rewriting every file lets all the delete files go
		needy = data
	}
	for spec := range t.specsOf(needy) {
		if err := lake.CheckWritable(*spec, t.shape.Schema); err != nil {
			return nil, err
		}
	}
	if t.dry {
		return needy, t.fillDry(f, needy, deletes)
	}
	return needy, t.rewrite(f, needy, deletes)
}

// specsOf yields the partition specs of some files, each once.
func (t *stagedTable) specsOf(files []iceberg.ManifestEntry) iter.Seq[*iceberg.PartitionSpec] {
	specs := map[int]*iceberg.PartitionSpec{}
	for _, entry := range files {
		if id := int(entry.DataFile().SpecID()); specs[id] == nil {
			specs[id] = t.txn.Metadata().PartitionSpecByID(id)
		}
	}
	return maps.Values(specs)
}

// droppedValuesIn names the dropped columns for which files still hold values.
func (t *stagedTable) droppedValuesIn(files []iceberg.ManifestEntry) []string {
	names := map[string]bool{}
	for _, entry := range files {
		for id, count := range entry.DataFile().ValueCounts() {
			if _, kept := t.shape.Schema.FindFieldByID(id); kept || count == entry.DataFile().NullValueCounts()[id] {
				continue
			}
			for _, schema := range slices.Backward(t.txn.Metadata().Schemas()) {
				if name, had := schema.FindColumnName(id); had {
					names[name] = true
					break
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// rewrite replaces files one for one, so that partitions and row order stay as they are.
func (t *stagedTable) rewrite(f fill, data, deletes []iceberg.ManifestEntry) error {
	if err := t.flush(); err != nil {
		return err
	}
	store, err := t.txn.Store(t.ctx)
	if err != nil {
		return err
	}
	written := make([]*rewrittenFile, len(data))
	work := digestOf(fmt.Sprint(t.uuid(), t.shape.Schema, f.target.ID, f.source.ID, f.constant, f.Conversion))
	stage, total, done := "Rewriting "+t.name, bytesIn(data), new(atomic.Int64)
	group, stopped := errgroup.WithContext(t.ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i, entry := range data {
		group.Go(func() (err error) {
			key := rewriteKey(work, entry, deletes)
			if written[i] = t.rewrites.get(key); written[i] == nil {
				own, file := f, &rewrittenFile{store: store}
				if own.rejected, err = new(atomic.Int64), stopped.Err(); err == nil {
					file.file, err = t.rewriteFile(store, own, entry, deletes)
				}
				if err != nil {
					return err
				}
				file.rejected, written[i] = own.rejected.Load(), file
				t.rewrites.put(key, file)
			}
			t.onProgress(stage, done.Add(entry.DataFile().FileSizeBytes()), total)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var replacement lake.SnapshotChange
	for _, file := range written {
		if f.rejected.Add(file.rejected); file.file != nil {
			replacement.Add, t.rewritten = append(replacement.Add, file.file), append(t.rewritten, file)
		}
	}
	for _, entry := range data {
		replacement.Remove = append(replacement.Remove, entry.DataFile().FilePath())
	}
	_, err = t.txn.AddSnapshot(t.ctx, replacement)
	return err
}

// rewriteFile returns nil for a file whose rows are all deleted.
func (t *stagedTable) rewriteFile(store storage.Store, f fill, entry iceberg.ManifestEntry, deletes []iceberg.ManifestEntry) (iceberg.DataFile, error) {
	w, err := t.replacement(store, entry.DataFile())
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	empty := true
	err = t.readRows([]iceberg.ManifestEntry{entry}, deletes, t.shape.Schema, func(batch arrow.RecordBatch) error {
		at := slices.IndexFunc(t.shape.Schema.Fields(), func(other iceberg.NestedField) bool { return other.ID == f.target.top.ID })
		values, err := f.column(batch)
		if err == nil {
			batch, err = batch.SetColumn(at, values)
		}
		if err != nil {
			return err
		}
		empty = false
		return w.Write(batch)
	})
	if err != nil || empty {
		return nil, err
	}
	old := entry.DataFile()
	return w.Close(*t.txn.Metadata().PartitionSpecByID(int(old.SpecID())), old.Partition(), nil)
}

package merge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/sink"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/delta"
	"github.com/firn/firn/internal/rows/query"
)

// State is one side of an asset merge. It is the asset in a version or, if Path is set, a file that was
// based on that version.
type State struct {
	View *history.View
	Key  string
	Path string
	// Like is the asset whose read options are used for the file.
	Like history.Asset
	// Origin is the file's, if that is known.
	Origin history.Origin
	// Numbering names a column that only numbers the rows, in a file whose format cannot say so.
	Numbering string
}

// Request names the states of an asset to merge. Theirs is the collection as it is now.
type Request struct {
	Base, Ours, Theirs State
	// Edited holds the paths of files whose rows resolve conflicts.
	Edited []string
	// Publication has the key, the renames and the contract that our file comes with.
	Publication ingest.Publication
	// EditedFile, if set, returns the path of our side's file of another asset, if that has edits and is from before
	// their side's moves. Otherwise it is empty.
	EditedFile func(key string) string
	Options
}

// Asset is the merge of an asset. The caller must Close it.
type Asset struct {
	*Merge
	// Like has the format and read options of our side, which the merged file gets too.
	Like history.Asset
	// Renames maps their side's column names to the names in the merged rows.
	Renames map[string]string

	request Request
	opened  []*opened
	closers []func()
	// retyped is the result of [retypedSince] for the collection.
	retyped map[int]int
	// unchanged, if set, scans the rows that are the same on all sides and were left out of the comparison.
	unchanged       *scan.Scan
	unchangedSchema *iceberg.Schema
}

// OfAsset merges the states of an asset.
func OfAsset(ctx context.Context, r Request) (_ *Asset, err error) {
	a := &Asset{request: r, Renames: map[string]string{}, retyped: retypedSince(r.Base.View, r.Theirs.View)}
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	states := []State{Base: r.Base, Ours: r.Ours, Theirs: r.Theirs}
	for _, path := range r.Edited {
		states = append(states, State{Path: path})
	}
	for side, state := range states {
		o := &opened{}
		if a.opened = append(a.opened, o); state.Path == "" {
			err = o.openVersion(ctx, state)
		} else {
			err = o.openFile(ctx, r, side, state, a.textColumns(r, side))
		}
		if err != nil {
			return nil, err
		} else if side <= Theirs {
			o.markPoint(o.asset.Dialect, func(c Column) []string { return cmp.Or(state.View, r.Theirs.View).FormerNames[c.Name] })
		}
	}
	if err := cmp.Or(a.checkWritable(), a.checkCRS(), a.checkReusedNames(), a.checkFills(ctx)); err != nil {
		return nil, err
	}
	a.followRetypes()
	a.followRenames()
	if r.Ours.Path != "" { // a converted column may have been renamed too, so its name cannot pair it
		for i, c := range a.opened[Base].Columns {
			a.opened[Base].Columns[i].ID = a.presentID(c.ID)
		}
	}
	if r.Key, err = a.key(); err != nil {
		return nil, err
	}
	r.Memory = ingest.Options{Memory: r.Memory}.Budget()
	if a.canLeaveOutUnchanged() {
		r.wholeBase = a.opened[Base].Read
		if r.lastUnchanged, err = a.leaveOutUnchanged(ctx, r.Memory); err != nil {
			return nil, err
		}
	}
	a.describeNumbers(&r.Options)
	if err := a.prepare(ctx, r.Options); err != nil {
		return nil, err
	}
	if err := a.checkMovedRows(ctx); err != nil {
		return nil, err
	}
	if r.Theirs.Path == "" && a.number >= 0 {
		a.Numbers.Table = a.opened[Theirs].asset.RowNumbers().Fill(a.inserted).Next(a.reused, a.highest)
		if a.moves {
			a.Numbers.Table.Moves = delta.NewID()
		}
	}
	return a, nil
}

// describeNumbers tells the merge what the versions among its sides have recorded of their numbers.
func (a *Asset) describeNumbers(opts *Options) {
	r, base := a.request, a.opened[Base].asset
	if r.Numbers.Table.Spans != nil { // the base is a file that was merged before
		base = history.Asset{Numbering: base.Numbering, Numbers: r.Numbers.Table}
	} else if r.Base.Path != "" {
		base = history.Asset{}
	}
	for side, state := range []State{Base: r.Base, Ours: r.Ours, Theirs: r.Theirs} {
		if asset := a.opened[side].asset; state.Path == "" {
			opts.trust[side], opts.highest[side] = trustIn(base, asset, state.View.Foreign), asset.Numbers.Highest
		}
	}
	opts.spent = a.opened[Theirs].asset.RowNumbers().SpentFor(delta.Numbers{})
}

func (a *Asset) prepare(ctx context.Context, opts Options) (err error) {
	var sides []Side
	for _, o := range a.opened {
		sides = append(sides, o.Side)
	}
	a.Merge, err = Prepare(ctx, sides, opts)
	return err
}

// Origin describes our file, with the columns that it has gained since it was last added or restored.
func (a *Asset) Origin() history.Origin {
	origin := a.request.Ours.Origin
	names := origin.Names.Map()
	maps.Copy(names, a.opened[Ours].names)
	origin.Names, origin.Guessed = history.NamesOf(names), false // the merge has accepted those names
	return origin
}

// Close releases the files.
func (a *Asset) Close() {
	for _, o := range a.opened {
		if o.close != nil {
			o.close()
		}
	}
	for _, release := range a.closers {
		release()
	}
}

// model returns the side whose format and dialect the merged file gets. That is ours if it is a file, and otherwise theirs.
func (a *Asset) model() *opened {
	if a.request.Ours.Path != "" {
		return a.opened[Ours]
	}
	return a.opened[Theirs]
}

func (a *Asset) checkWritable() error {
	a.Like = a.model().asset
	if _, writable := format.OwnOutput(a.Like.Format); !writable || a.Like.Stored != "" || a.request.Ours.Path != "" && a.Like.Dialect == nil {
		return unmergeable("Firn cannot write this file again from its rows")
	}
	return nil
}

func (a *Asset) checkCRS() error {
	for side, o := range a.opened {
		// The shapes in a CSV file name no CRS, and the rows of conflicts are written there as they are stored.
		if d := o.asset.Dialect; side > Theirs && o.asset.Format == "CSV" && d.CRS == "" && d.ColumnWith(source.RoleGeometry).Name != "" {
			continue
		}
		for _, theirs := range cmp.Or(a.opened[Theirs].geo, &geo.Metadata{}).Columns {
			own := o.geo.Column(theirs.Name)
			if own == nil && theirs.Name == a.opened[Theirs].geo.Primary {
				own = o.geo.PrimaryColumn()
			}
			switch {
			case own == nil || own.CRS.Equal(theirs.CRS):
			case side > Theirs:
				return fmt.Errorf("the corrected rows are in %s, but the collection is in %s; write them with 'firn conflicts -o conflicts.gpkg', and keep that CRS", own.CRS, theirs.CRS)
			default:
				return unmergeable("column %s is in %s on one side and in %s on another", theirs.Name, own.CRS, theirs.CRS)
			}
		}
	}
	return nil
}

// presentID returns the id that a column has in the collection after any conversions. A column that is gone keeps its own.
func (a *Asset) presentID(id int) int {
	current, next := a.request.Theirs.View, id
	for range len(current.Record.Converted) + 1 {
		if _, has := current.Schema.FindFieldByID(next); has {
			return next
		}
		next = current.Record.Converted[next]
	}
	return id
}

// checkReusedNames refuses a file with a column whose name has passed from a renamed column to another one since the base.
// Unless the file's origin tells them apart, its values would land in the other column.
func (a *Asset) checkReusedNames() error {
	base, current := a.request.Base.View, a.request.Theirs.View
	file := a.opened[Ours]
	if a.request.Theirs.Path != "" {
		file = a.opened[Theirs]
	}
	origin := a.request.Ours.Origin.Names.Map()
	for _, was := range base.Schema.Fields() {
		now, stays := current.Schema.FindFieldByID(was.ID)
		if name := origin[was.ID]; name != "" && file == a.opened[Ours] {
			// The rows are merged with a column that has gone only through a new one of its name.
			for _, c := range file.Columns {
				_, isOld := base.Schema.FindFieldByID(c.ID)
				if !stays && c.ID != a.presentID(was.ID) && a.retyped[c.ID] != was.ID && cmp.Or(file.names[c.ID], c.Name) == name && (c.Name != was.Name || isOld) {
					return unmergeable("its column %s has been dropped, and its values would go into column %s", name, c.Name)
				}
			}
			continue
		}
		names := []string{was.Name}
		if !slices.ContainsFunc(file.Columns, func(c Column) bool { return c.ID == was.ID }) { // the file may be from before earlier renames too
			names = append(names, base.FormerNames[was.Name]...)
		}
		for _, c := range file.Columns {
			if known, _ := base.Schema.FindColumnName(c.ID); stays && c.ID != 0 && c.ID != was.ID && known != c.Name && now.Name != c.Name && slices.Contains(names, c.Name) {
				return unmergeable("column %s has been renamed to %s, and another column has taken its name", c.Name, now.Name)
			}
		}
	}
	return nil
}

// checkFills refuses a file that still has nulls in a column that a migration has filled, if the asset no longer records
// that fill. The commit would otherwise overwrite the filled values with nulls.
func (a *Asset) checkFills(ctx context.Context) error {
	ours := a.opened[Ours]
	for _, fill := range a.request.Ours.Origin.Lacks(a.opened[Base].asset.Filled) {
		at := slices.IndexFunc(ours.Columns, func(c Column) bool { return c.ID == fill.Field })
		if at < 0 || a.request.Ours.Path == "" || slices.Contains(a.opened[Theirs].asset.Filled, fill) {
			continue
		}
		err := ours.Read(ctx, func(batch arrow.RecordBatch) error {
			if batch.Column(at).NullN() > 0 {
				return unmergeable("a migration has filled column %s, which still has empty cells here", ours.Columns[at].Name)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// followRenames marks the columns that only our side has renamed.
func (a *Asset) followRenames() {
	nameIn := func(side, id int) string {
		if at := slices.IndexFunc(a.opened[side].Columns, func(c Column) bool { return c.ID == id && id != 0 }); at >= 0 {
			return a.opened[side].Columns[at].Name
		}
		return ""
	}
	for i, c := range a.opened[Ours].Columns {
		// A file's columns already have the table's names, except for those that it renames.
		if theirs := nameIn(Theirs, c.ID); theirs != "" && theirs != c.Name && (a.request.Ours.Path != "" || theirs == nameIn(Base, c.ID)) {
			a.opened[Ours].Columns[i].Renamed, a.Renames[theirs] = true, c.Name
		}
	}
}

// key names the columns that will identify a row after the merge.
func (a *Asset) key() (names []string, err error) {
	schema := a.model().schema
	for _, id := range schema.IdentifierFieldIDs {
		name, _ := schema.FindColumnName(id)
		if !slices.ContainsFunc(a.model().Columns, func(c Column) bool { return c.Name == name }) {
			return nil, unmergeable("its key, %s, is inside another column", name)
		}
		names = append(names, cmp.Or(a.Renames[name], name))
	}
	return names, nil
}

// shape describes the merged rows, in the given fields, for a file writer.
func (a *Asset) shape(fields []arrow.Field) sink.Shape {
	var all geo.Metadata
	for _, side := range []int{Ours, Theirs} {
		for _, column := range cmp.Or(a.opened[side].geo, &geo.Metadata{}).Columns {
			if all.Column(column.Name) != nil || !sink.HasField(fields, column.Name) {
				continue
			}
			// The types are no longer known, but a Shapefile must be told of measures.
			column.Box, column.Types = nil, slices.DeleteFunc(slices.Clone(column.Types), func(name string) bool { return !strings.HasSuffix(name, "M") })
			if all.Columns = append(all.Columns, column); all.Primary == "" && column.Name == a.opened[side].geo.Primary {
				all.Primary = column.Name
			}
		}
	}
	return sink.Shape{Fields: fields, Geo: query.GeoOf(&all, fields), Memory: a.opts.Memory / heldShare}
}

// dialect returns the dialect of the model side, plus the columns that only the other side has.
func (a *Asset) dialect() *source.Dialect {
	dialect := cmp.Or(a.Like.Dialect, &source.Dialect{})
	for _, side := range []int{Ours, Theirs} {
		if other := a.opened[side].asset; other.Dialect != nil && other.Format == a.Like.Format {
			dialect = withColumnsOf(*dialect, other.Dialect, func(name string) bool { return !sink.HasField(a.model().fields(), name) })
		}
	}
	return dialect
}

// withColumnsOf returns a dialect extended with the wanted ordinary columns that only the other dialect has.
func withColumnsOf(dialect source.Dialect, other *source.Dialect, wanted func(name string) bool) *source.Dialect {
	for _, column := range other.Columns {
		if dialect.Columns != nil && column.Role == "" && dialect.Column(column.Name).Name == "" && wanted(column.Name) {
			dialect.Columns = append(slices.Clip(dialect.Columns), column)
		}
	}
	return &dialect
}

// fileShape describes the merged rows with the names and types of the asset's own file format.
func (a *Asset) fileShape(path string) sink.Shape {
	shape, formerNames := a.shape(a.Schema().Fields()), map[string][]string{}
	var all, key []int
	for _, c := range a.columns {
		if all = append(all, columns.FieldID(c.Field)); c.isKey {
			key = append(key, columns.FieldID(c.Field))
		}
		formerNames[c.Name] = a.request.Theirs.View.FormerNames[c.Name]
	}
	for was, name := range a.Renames {
		formerNames[name] = append(slices.Clip(formerNames[name]), was)
	}
	query.Spell(&shape, a.dialect(), formerNames, all, key)
	shape.Layer, shape.HighestRowID = cmp.Or(shape.Dialect.Layer, a.Like.Layer, format.LayerName(path)), a.Numbers.Table.Highest
	return shape
}

// WriteFile atomically writes the merged rows to a local path, in the asset's own format. If before is set, it is called
// just before the file changes, and an error from it cancels the write.
func (a *Asset) WriteFile(ctx context.Context, path string, before func() error) (notices []string, err error) {
	shape := a.fileShape(path)
	schema := arrow.NewSchema(shape.Fields, nil)
	for i, field := range shape.Fields { // a Shapefile's short names hold the table's field ids, which are not the merge's
		c := a.columns[slices.IndexFunc(a.columns, func(c *column) bool { return columns.FieldID(c.Field) == columns.FieldID(field) })]
		shape.Fields[i] = withFieldID(field, c.ID)
	}
	return format.Restore(ctx, path, a.Like.Format, shape, func(to sink.Sink) error {
		return a.readAll(ctx, schema, false, func(batch arrow.RecordBatch) error { return feed(to, batch) })
	}, before)
}

// AsFile returns an input that publishes the merged rows in place of our file, as if [Asset.WriteFile] had
// written them there. It also returns the checksum that the asset will have, derived from that of our
// file. The input can be read until the merge is closed.
func (a *Asset) AsFile(ctx context.Context, file ingest.File, ours history.Checksum) (ingest.File, history.Checksum, error) {
	var marks [2]history.Mark
	for i, state := range []State{a.request.Base, a.request.Theirs} {
		var err error
		if marks[i], err = state.View.MarkOf(ctx, state.Key); err != nil {
			return file, ours, err
		}
	}
	var fresh uint64
	err := a.readCombined(ctx, func(batch arrow.RecordBatch) error {
		for _, hash := range appendHashes(nil, batch) {
			fresh += hash
		}
		return nil
	})
	theirs, shape := a.opened[Theirs].asset, a.fileShape(file.Path)
	sum := history.Checksum{SHA256: digestOf(ours.Digest(), theirs.Digest(), marks[0].Rows, marks[1].Rows, fresh, a.opts.Choices), Size: ours.Size, Sidecars: theirs.Sidecars}
	rows := source.Source{Format: a.Like.Format, Geo: shape.Geo, Rows: -1, Dialect: shape.Dialect, DeclaredCRS: a.Like.DeclaredCRS, Input: &source.Input{Path: file.Path}}
	typed, fields := arrow.NewSchema(shape.Fields, nil), slices.Clone(shape.Fields)
	for _, c := range a.Columns() {
		at := slices.IndexFunc(fields, func(field arrow.Field) bool { return columns.FieldID(field) == columns.FieldID(c.Field) })
		if at >= 0 && c.Numbering {
			rows.Numbering = fields[at].Name
		} else if at >= 0 && c.Untyped {
			fields[at].Type = arrow.Null
		}
	}
	rows.Schema = arrow.NewSchema(fields, nil)
	rows.ReadRows = func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
		return a.readAll(ctx, typed, true, emit)
	}
	file.Origin.Fills = a.request.Ours.Origin.Fills
	file.Layer, file.CRS, file.Encoding, file.Linearize = a.Like.Layer, a.Like.CRSOverride, a.Like.Encoding, a.Like.Linearize
	if a.Numbers.Table.Spans != nil {
		file = ingest.WithNumbers(file, a.Numbers.Table)
	} else if a.number >= 0 && a.usesContent() {
		file = ingest.WithNumbers(file, delta.NewNumbers(a.highest))
	}
	return ingest.WithRows(file, rows, sum), sum, err
}

// digestOf makes up a checksum for a merged file that is never written, from the inputs that determine its rows.
func digestOf(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return hex.EncodeToString(sum[:])
}

func feed(to sink.Sink, batch arrow.RecordBatch) error {
	write, err := to.Prepare(batch)
	if err != nil {
		return err
	}
	return write()
}

// Geo describes the geometry columns of [Merge.ConflictRows].
func (a *Asset) Geo() *geo.Metadata { return a.shape(a.schema.Fields()).Geo }

// Identity names the columns by which rows were matched. It is empty if any were matched by content.
func (a *Asset) Identity() (names []string) {
	for _, c := range a.columns {
		if a.matching == byKey && c.isKey || !a.usesContent() && a.matching == byNumber && c.Numbering {
			names = append(names, c.Name)
		}
	}
	return names
}

// WriteConflicts writes what [Merge.ConflictRows] returns as a file. It works after Close too.
func (a *Asset) WriteConflicts(ctx context.Context, out io.Writer, opts query.WriteOptions) error {
	schema, batches := a.ConflictRows()
	shape := a.shape(schema.Fields())
	shape.Layer = "conflicts"
	w, err := query.NewRowWriter(ctx, out, shape, opts)
	if err != nil {
		return err
	}
	defer w.Close()
	for batches := range slices.Chunk(batches, 1024) {
		batch, err := columns.Concatenate(batches)
		if err == nil {
			err = feed(w, batch)
		}
		if err != nil {
			return err
		}
	}
	_, err = w.Finish()
	return err
}

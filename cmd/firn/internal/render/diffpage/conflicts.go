package diffpage

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/rows/merge"
	"github.com/firn/firn/project"
)

// labelColumns is how many columns in front of a conflict's rows name the conflict and the side.
const labelColumns = 2

var sideNames = []string{merge.Base: "base", merge.Ours: "ours", merge.Theirs: "theirs"}

// conflictKinds gives each kind of conflict the number, and so the colour, of the kind of change that is most like it.
var conflictKinds = map[merge.Kind]int{merge.InsertedTwice: 0, merge.EditAgainstDelete: 1, merge.ChangedTwice: 2, merge.Unkeyed: 2}

// conflictsPage is what the template of conflicts shows.
type conflictsPage struct {
	Asset, With string
	Versions    []collection.Version
	Counts      [3]int64
	Columns     []columnCount
	Dropped     []droppedColumn
	// LeftOut counts the conflicts for which the page has no room.
	LeftOut int64
	Data    *conflictsData
	frame
}

// droppedColumn is one that a side dropped, and that its keeper edited.
type droppedColumn struct{ Name, Word, By, Keeper, Rows string }

// conflictsData is what the script reads. It has the members of [data] that apply, with three sides in place of two.
type conflictsData struct {
	// Asset is the flag that names the asset in a command.
	Asset     string         `json:"asset"`
	Key       []string       `json:"key"`
	Names     [3][]string    `json:"names"`
	Geometry  string         `json:"geometry"`
	Degrees   bool           `json:"degrees"`
	Rows      []*conflictRow `json:"rows"`
	Unchanged []outline      `json:"unchanged"`
	CellSize  float64        `json:"cellSize"`
	HasMap    bool           `json:"-"`

	geo       *geo.Metadata
	projector *projector
	// boxes holds the bounds of the conflicts' geometries, as they are stored.
	boxes []geo.Box
}

// conflictRow is one conflict, with the values and the outline that each side has.
type conflictRow struct {
	Kind int `json:"k"`
	// Word is the conflict's key as a command takes it.
	Word     string       `json:"w"`
	Values   [3][]*string `json:"v"`
	Outlines [3]outline   `json:"o"`
	Disputed []string     `json:"c"`
	// Notes is set if the sides' geometries differ. It says how each differs from the base's, and Edits marks where.
	Notes *[3]string `json:"g,omitempty"`
	Edits outline    `json:"e,omitempty"`
}

// place is a row of a batch. It is zero for a side that lacks the row.
type place struct {
	batch arrow.RecordBatch
	row   int
}

// WriteConflicts writes the page for an asset's conflicts, which must have kept their rows. With names the other side.
func WriteConflicts(ctx context.Context, out io.Writer, conflicts *project.Conflicts, with string) error {
	most := defaultLimits
	schema, batches := conflicts.Merged.ConflictRows()
	d := &conflictsData{Asset: "--asset " + shellWord(conflicts.Asset), Rows: []*conflictRow{}, Unchanged: []outline{}, CellSize: 1}
	d.Key, d.geo = conflicts.Merged.Identity(), conflicts.Merged.Geo()
	for _, field := range schema.Fields()[labelColumns:] {
		d.Names[0] = append(d.Names[0], field.Name)
	}
	d.Names[1], d.Names[2] = d.Names[0], d.Names[0]
	if primary := d.geo.PrimaryColumn(); primary != nil {
		d.projector = newProjectors(nil, primary)[1]
		d.Geometry, d.Degrees = primary.Name, d.projector.degrees
	}
	p := conflictsPage{Asset: conflicts.Asset, With: with, Versions: slices.Clone(conflicts.Theirs), Data: d}
	slices.Reverse(p.Versions)

	places, disputes, size := placesByKey(batches), map[string]int64{}, 0
	for _, c := range conflicts.List {
		if c.Kind == merge.WholeFile { // it has no row to show
			continue
		}
		if c.Kind == merge.DroppedColumn {
			keeper := map[string]string{"ours": "theirs", "theirs": "ours"}[c.Missing[0]]
			p.Dropped = append(p.Dropped, droppedColumn{c.Key, keyWord(c.Key), c.Missing[0], keeper, render.Count(c.Rows, "row")})
			continue
		}
		p.Counts[conflictKinds[c.Kind]]++
		for _, cell := range c.Cells {
			disputes[cell.Column]++
		}
		if len(d.Rows) >= most.rows || size > most.rowBytes {
			p.LeftOut++
		} else {
			size += d.add(c, places[c.Key])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(disputes)) {
		p.Columns = append(p.Columns, columnCount{name, disputes[name], max(100*disputes[name]/(p.Counts[0]+p.Counts[1]+p.Counts[2]), 1)})
	}
	slices.SortStableFunc(p.Columns, func(a, b columnCount) int { return cmp.Compare(b.Count, a.Count) })
	if d.HasMap {
		if err := d.addBackdrop(ctx, conflicts.View, most); err != nil {
			return err
		}
	}
	return p.write(out, "conflicts", &p)
}

// keyWord quotes a key for a shell, and keeps one such as -1 from passing for a flag.
func keyWord(key string) string {
	if strings.HasPrefix(key, "-") {
		return "-- " + shellWord(key)
	}
	return cmp.Or(shellWord(key), "''")
}

func placesByKey(batches []arrow.RecordBatch) map[string][3]place {
	places := map[string][3]place{}
	for _, batch := range batches {
		keys, sides := batch.Column(0).(*array.String), batch.Column(1).(*array.String)
		for row := range keys.Len() {
			found := places[keys.Value(row)]
			found[slices.Index(sideNames, sides.Value(row))] = place{batch, row}
			places[keys.Value(row)] = found
		}
	}
	return places
}

// add enters a conflict, and returns about how long its JSON is.
func (d *conflictsData) add(c collection.Conflict, sides [3]place) (size int) {
	r := &conflictRow{Kind: conflictKinds[c.Kind], Word: keyWord(c.Key), Disputed: []string{}}
	for _, cell := range c.Cells {
		r.Disputed = append(r.Disputed, cell.Column)
	}
	for i, name := range d.Names[0] {
		var values [3][]byte // nil for a null
		isGeometry := d.geo.Column(name) != nil
		for side, at := range sides {
			switch {
			case at.batch == nil || columns.IsNull(at.batch.Column(labelColumns+i), at.row):
			case isGeometry:
				values[side] = at.batch.Column(labelColumns + i).(*array.Binary).Value(at.row)
			default:
				values[side] = columns.AppendText([]byte{}, at.batch.Column(labelColumns+i), at.row)
			}
		}
		start := excerptStart(values)
		for side, value := range values {
			var text *string
			if value != nil && isGeometry {
				text = new(describeGeometry(value))
			} else if value != nil {
				text = new(excerpt(value, start, 0))
			}
			if sides[side].batch != nil {
				r.Values[side], size = append(r.Values[side], text), size+min(len(value), longestValue)+3
			}
		}
		if name == d.Geometry {
			d.draw(r, values)
		}
	}
	d.Rows = append(d.Rows, r)
	return size + r.Outlines[0].size() + r.Outlines[1].size() + r.Outlines[2].size() + r.Edits.size()
}

// excerptStart is how much to leave out of the start of long values, so that the page has the place where they first differ.
func excerptStart(values [3][]byte) int {
	present := slices.DeleteFunc(values[:], func(value []byte) bool { return value == nil })
	if !slices.ContainsFunc(present, func(value []byte) bool { return len(value) > longestValue }) ||
		!slices.ContainsFunc(present, func(value []byte) bool { return !bytes.Equal(value, present[0]) }) {
		return 0
	}
	shared := 0
	for !slices.ContainsFunc(present, func(value []byte) bool { return shared == len(value) || value[shared] != present[0][shared] }) {
		shared++
	}
	return max(shared-sharedBytes, 0)
}

// draw gives a row one outline if its sides have the same geometry, and otherwise one for each side.
func (d *conflictsData) draw(r *conflictRow, geometries [3][]byte) {
	var first []byte
	for side, wkb := range geometries {
		if first == nil {
			first = wkb
		} else if wkb != nil && !bytes.Equal(wkb, first) {
			r.Notes = &[3]string{}
		}
		if box, err := geo.Bounds(wkb, false); err == nil && !box.IsEmpty() && side != merge.Base {
			d.boxes = append(d.boxes, box)
		}
	}
	base, g := geometries[merge.Base], gatherer{projectors: [2]*projector{d.projector, d.projector}}
	for side, wkb := range geometries {
		switch {
		case wkb == nil:
		case r.Notes == nil:
			r.Outlines = [3]outline{d.projector.outline(first, thinningFor(finePositions, first))}
		case base == nil || bytes.Equal(wkb, base):
			r.Outlines[side] = d.projector.outline(wkb, thinningFor(finePositions, wkb))
		default:
			var compared row
			g.compareOutlines(&compared, base, wkb)
			r.Outlines[side], r.Notes[side], r.Edits = compared.Outlines[1], compared.Note, append(r.Edits, compared.Edits...)
		}
		d.HasMap = d.HasMap || r.Outlines[side] != nil || r.Outlines[0] != nil
	}
}

// addBackdrop draws the rows that lie near a conflict, and a sample of the others, since the page can fetch no map.
func (d *conflictsData) addBackdrop(ctx context.Context, view *collection.View, most limits) error {
	primary := view.Geo.PrimaryColumn()
	if primary == nil || len(d.boxes) == 0 {
		return nil
	}
	rows, err := view.Select(ctx, collection.Query{Columns: []string{primary.Name}})
	if err != nil {
		return err
	}
	defer rows.Close()
	most.unchanged, most.unchangedSize = most.unchanged/2, most.unchangedSize/2
	near, far := &backdrop{projector: d.projector, most: most}, &backdrop{projector: d.projector, most: most}
	isNear := neighbourhood(d.boxes, primary.Box, view.Rows)
	var mu sync.Mutex
	err = rows.Read(ctx, func(batch arrow.RecordBatch) error {
		mu.Lock()
		defer mu.Unlock()
		geometries := batch.Column(0).(*array.Binary)
		for i := range geometries.Len() {
			if box, err := geo.Bounds(geometries.Value(i), false); err == nil && isNear(box) {
				near.add(geometries.Value(i))
			} else if err == nil {
				far.add(geometries.Value(i))
			}
		}
		return nil
	})
	d.Unchanged = append(append(d.Unchanged, near.outlines...), far.outlines...)
	return err
}

// neighbourhood returns a test for lying within a few rows of some boxes, were so many rows spread evenly over an extent.
func neighbourhood(boxes []geo.Box, extent *geo.Box, rows int64) func(geo.Box) bool {
	const rowsAcross = 3
	if extent == nil {
		return func(geo.Box) bool { return false }
	}
	side := cmp.Or(rowsAcross*max(extent.XMax-extent.XMin, extent.YMax-extent.YMin)/math.Sqrt(float64(rows)), 1)
	squareOf := func(box geo.Box) (float64, float64) {
		x, y := box.Middle()
		return math.Floor(x / side), math.Floor(y / side)
	}
	squares := map[[2]float64]bool{}
	for _, box := range boxes {
		x, y := squareOf(box)
		for i := range 9 {
			squares[[2]float64{x + float64(i%3-1), y + float64(i/3-1)}] = true
		}
	}
	return func(box geo.Box) bool {
		x, y := squareOf(box)
		return squares[[2]float64{x, y}]
	}
}

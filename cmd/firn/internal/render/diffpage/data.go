package diffpage

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// kinds numbers the kinds of change for the script.
var kinds = []collection.ChangeKind{collection.RowAdded, collection.RowRemoved, collection.RowChanged}

// data is what the page's script reads.
type data struct {
	Key []string `json:"key"`
	// Names holds the columns of the earlier and the later side, under their later names.
	Names    [2][]string `json:"names"`
	Geometry string      `json:"geometry"`
	Degrees  bool        `json:"degrees"`
	// Rows are all that differ or, if Sampled, a sample of each kind. Cells then counts them all:
	// five numbers for each square, its column and row and one count for each kind.
	Rows      []*row    `json:"rows"`
	Sampled   bool      `json:"sampled"`
	Cells     []int64   `json:"cells"`
	CellSize  float64   `json:"cellSize"`
	Unchanged []outline `json:"unchanged"`
	// Queries holds for each side the start of a command that reads its rows, or "" if none does.
	Queries [2]string `json:"queries"`

	// Shown is the number of Rows. Placed and Unplaced count the changes with and without a place on the map.
	Shown    int64 `json:"-"`
	Placed   int64 `json:"-"`
	Unplaced int64 `json:"-"`
	HasMap   bool  `json:"-"`
}

// row is one difference, with the values and the outline that each side has.
type row struct {
	Kind     int          `json:"k"`
	Values   [2][]*string `json:"v"`
	Outlines [2]outline   `json:"o"`
	Changed  []string     `json:"c,omitempty"`
	// Edits holds, as points, positions that only one side of a changed geometry has. Note tells of them.
	Edits outline `json:"e,omitempty"`
	Note  string  `json:"n,omitempty"`

	id   uint64
	size int
	// earlier holds in full, until the later side comes, the changed values that the page shortens.
	earlier map[string][]byte
}

type gatherer struct {
	data
	most limits
	// Rows are kept whose id is below their kind's threshold, which picks both sides of a changed
	// row alike. Each kind has its own, so that a few removals are not lost among many changes.
	thresholds [3]uint64
	changed    map[uint64]*row
	sizes      [3]int
	cells      map[[2]int64][3]int64
	projectors [2]*projector
	// held counts the bytes of the rows' earlier values.
	held int
}

func gather(ctx context.Context, diff *collection.Diff, total int64, most limits) (*data, error) {
	g := &gatherer{most: most, changed: map[uint64]*row{}, cells: map[[2]int64][3]int64{}}
	g.data = data{Key: diff.Key, Rows: []*row{}, CellSize: 0x1p-20, Unchanged: []outline{}}
	g.thresholds = thresholds([3]int64{diff.Rows.Added, diff.Rows.Removed, diff.Rows.Changed}, int64(most.rows))
	before, after := diff.Geo()
	projectors := newProjectors(before.PrimaryColumn(), after.PrimaryColumn())
	g.projectors = projectors
	err := diff.Read(ctx, func(rows collection.ChangedRows) error {
		side := 0
		if rows.After {
			side = 1
		}
		return g.add(rows, side)
	})
	if err != nil {
		return nil, err
	}
	g.Shown, g.HasMap = int64(len(g.Rows)), len(g.cells) > 0
	if g.Sampled = g.Shown < total; g.Sampled {
		for _, at := range slices.SortedFunc(maps.Keys(g.cells), func(a, b [2]int64) int { return slices.Compare(a[:], b[:]) }) {
			counts := g.cells[at]
			g.Cells = append(append(g.Cells, at[:]...), counts[:]...)
		}
	}
	if g.HasMap {
		g.Degrees = cmp.Or(projectors[1], projectors[0]).degrees
	}
	if g.HasMap && projectors[1] != nil {
		err = g.addUnchanged(ctx, diff, projectors[1])
	}
	return &g.data, err
}

// thresholds shares out room equally, and gives what a rare kind does not need to the others.
func thresholds(counts [3]int64, room int64) (most [3]uint64) {
	order := []int{0, 1, 2}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(counts[a], counts[b]) })
	for done, kind := range order {
		share := min(counts[kind], room/int64(len(order)-done))
		if most[kind], room = math.MaxUint64, room-share; share < counts[kind] {
			most[kind] = math.MaxUint64 / uint64(counts[kind]) * uint64(share)
		}
	}
	return most
}

func (g *gatherer) add(rows collection.ChangedRows, side int) error {
	g.Names[side] = rows.Names
	var geometries *array.Binary
	p := g.projectors[side]
	if p != nil {
		at := rows.Batch.Schema().FieldIndices(p.column.Name)[0]
		geometries, g.Geometry = rows.Batch.Column(at).(*array.Binary), rows.Names[at]
	}
	for i, change := range rows.Changes {
		var wkb []byte
		if geometries != nil && geometries.IsValid(i) {
			wkb = geometries.Value(i)
		}
		kind := slices.Index(kinds, change.Kind)
		if change.Kind != collection.RowChanged || rows.After {
			g.count(p, wkb, kind)
		}
		if change.ID >= g.thresholds[kind] {
			continue
		}
		r := g.changed[change.ID]
		if r == nil {
			r = &row{Kind: kind, Changed: change.Columns, id: change.ID}
			if g.Rows = append(g.Rows, r); change.Kind == collection.RowChanged {
				g.changed[change.ID] = r
			}
		}
		g.fill(r, side, rows, i, wkb)
		g.thin()
	}
	return nil
}

// fill gives a row the values and the outline of one side.
func (g *gatherer) fill(r *row, side int, rows collection.ChangedRows, i int, wkb []byte) {
	for c, values := range rows.Batch.Columns() {
		var text *string
		switch name := rows.Names[c]; {
		case columns.IsNull(values, i):
		case rows.Geo.Column(rows.Batch.ColumnName(c)) != nil:
			text = new(describeGeometry(values.(*array.Binary).Value(i)))
		default:
			text = new(g.shorten(r, side, name, columns.AppendText(nil, values, i)))
		}
		r.Values[side] = append(r.Values[side], text)
	}
	// The earlier outline of a changed row is drawn only if it differs.
	isEdited := slices.Contains(r.Changed, g.Geometry)
	if earlier := r.earlier[g.Geometry]; earlier != nil && wkb != nil {
		g.compareOutlines(r, earlier, wkb)
	} else if wkb != nil && (side == 1 || r.Changed == nil || isEdited) {
		r.Outlines[side] = g.projectors[side].outline(wkb, thinningFor(finePositions, wkb))
	}
	if side == 1 {
		g.release(r)
	} else if isEdited && wkb != nil {
		g.hold(r, g.Geometry, slices.Clone(wkb))
	}
	g.sizes[r.Kind] -= r.size
	r.size = r.measure()
	g.sizes[r.Kind] += r.size
}

// measure estimates the length of the row's JSON.
func (r *row) measure() int {
	size := r.Outlines[0].size() + r.Outlines[1].size() + r.Edits.size() + len(r.Note)
	for _, values := range r.Values {
		if values != nil {
			size += 32
		}
		for _, text := range values {
			if text != nil {
				size += len(*text) + 3
			}
		}
	}
	return size
}

// thin lowers the threshold of the kind that takes most room, while the rows are too many or too large.
func (g *gatherer) thin() {
	for g.sizes[0]+g.sizes[1]+g.sizes[2] > g.most.rowBytes || len(g.Rows) > 2*g.most.rows {
		kind := slices.Index(g.sizes[:], slices.Max(g.sizes[:]))
		g.thresholds[kind] = g.thresholds[kind] / 5 * 4
		g.Rows = slices.DeleteFunc(g.Rows, func(r *row) bool {
			goes := r.id >= g.thresholds[r.Kind] && r.Kind == kind
			if goes {
				g.sizes[kind] -= r.size
				delete(g.changed, r.id)
				g.release(r)
			}
			return goes
		})
	}
}

// count puts a change into its cell, and doubles the cells' size while they are too many.
func (g *gatherer) count(p *projector, wkb []byte, kind int) {
	x, y, ok := p.centre(wkb)
	if !ok {
		g.Unplaced++
		return
	}
	g.Placed++
	at := [2]int64{int64(math.Floor(x / g.CellSize)), int64(math.Floor(y / g.CellSize))}
	counts := g.cells[at]
	counts[kind]++
	g.cells[at] = counts
	for len(g.cells) > g.most.cells {
		merged := make(map[[2]int64][3]int64, len(g.cells))
		for at, counts := range g.cells {
			parent := [2]int64{at[0] >> 1, at[1] >> 1}
			sum := merged[parent]
			merged[parent] = [3]int64{sum[0] + counts[0], sum[1] + counts[1], sum[2] + counts[2]}
		}
		g.cells, g.CellSize = merged, 2*g.CellSize
	}
}

// addUnchanged gives the changes a backdrop, since the page can fetch no map.
func (g *gatherer) addUnchanged(ctx context.Context, diff *collection.Diff, p *projector) error {
	b := &backdrop{projector: p, most: g.most, outlines: []outline{}}
	err := diff.SampleUnchanged(ctx, g.most.unchanged, b.add)
	g.Unchanged = b.outlines
	return err
}

// backdrop holds the outlines of as many of the geometries that it is given as the limits allow, evenly spread.
type backdrop struct {
	*projector
	most               limits
	outlines           []outline
	size, seen, halved int
}

func (b *backdrop) add(wkb []byte) {
	if b.seen++; (b.seen-1)%(1<<b.halved) != 0 {
		return
	}
	if o := b.outline(wkb, thinningFor(coarsePositions, wkb)); o != nil {
		b.outlines, b.size = append(b.outlines, o), b.size+o.size()
	}
	if b.size > b.most.unchangedSize || len(b.outlines) > 2*b.most.unchanged { // every other one goes
		all := b.outlines
		b.outlines, b.size, b.halved = nil, 0, min(b.halved+1, 32)
		for i := 0; i < len(all); i += 2 {
			b.outlines, b.size = append(b.outlines, all[i]), b.size+all[i].size()
		}
	}
}

func describeGeometry(wkb []byte) string {
	const longestWKT = 120
	shape, err := geo.Measure(wkb, false)
	if err != nil {
		return err.Error()
	}
	if shape.Box.IsEmpty() || shape.Type.Kind() == geo.Point {
		if text, _ := geo.AppendWKT(nil, wkb); len(text) <= longestWKT {
			return string(text)
		}
	}
	var positions int64
	geo.EachPath(wkb, func(_ geo.Type, xy []float64) { positions += int64(len(xy) / 2) })
	return shape.Type.String() + ", " + render.Count(positions, "position")
}

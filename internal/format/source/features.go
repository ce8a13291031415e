package source

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// ErrHugeFeature refuses a feature beyond [MaxFeatureBytes].
var ErrHugeFeature = &Refusal{Reason: fmt.Sprintf("a feature is larger than %d MB; split or simplify it", MaxFeatureBytes>>20)}

// FeatureLayer is a table that is stored row by row: a GeoPackage layer, a Shapefile or a FlatGeobuf file.
// It is read twice, first to find the type that holds each attribute's values and then into batches.
type FeatureLayer struct {
	Attributes []Attribute
	Geometry   string // the column's name, or empty
	GeometryAt int    // its position
	Crs        geo.CRS
	Notices    []string
	Dialect    *Dialect
	// Split sends the features as runs that can be decoded at the same time.
	Split func(ctx context.Context, send func(FeatureRun) error) error
	// Sample finds the types from the first run alone. Reading then checks each value against them.
	Sample bool
}

var (
	errSampleTaken = errors.New("the first run has been sent")
	errUnsampled   = errors.New("a value does not fit the type that the first rows gave its column")
)

// Attribute is a column other than the geometry, with the types that it may have.
type Attribute struct {
	Name  string
	Types Storage
	Loose bool // its format declares no exact type, so a wider one is no surprise
}

// FeatureRun decodes some features. For each it sets w.Row, adds to w.Shapes unless that is nil, and calls w.Next.
type FeatureRun func(w *FeatureSink) error

// FeatureSink is where one worker's features go.
type FeatureSink struct {
	// Row has the attributes in order. Where the geometry comes before some of them, its place is skipped.
	Row     []Datum
	Shapes  *Cells
	Next    func() error
	Scratch [2][]byte // for the run to use
}

// AddGeometryColumn puts the geometry last, under a name that no attribute has.
func (l *FeatureLayer) AddGeometryColumn() {
	l.GeometryAt = len(l.Attributes)
	l.Geometry = FreeName("geometry", func(name string) bool {
		return slices.ContainsFunc(l.Attributes, func(a Attribute) bool { return a.Name == name })
	})
}

// placeOf returns where an attribute is in [FeatureSink.Row], and among the columns.
func (l *FeatureLayer) placeOf(attribute int) int {
	if l.Geometry != "" && attribute >= l.GeometryAt {
		return attribute + 1
	}
	return attribute
}

// run decodes the features that split sends. Each worker is set up once, and returns what to do at the end of each run.
func (l *FeatureLayer) run(ctx context.Context, split func(send func(FeatureRun) error) error, setUp func(*FeatureSink) (finish func() error)) error {
	type worker struct {
		FeatureSink
		finish func() error
	}
	workers := sync.Pool{New: func() any {
		w := &worker{FeatureSink: FeatureSink{Row: make([]Datum, len(l.Attributes))}}
		w.finish = setUp(&w.FeatureSink)
		return w
	}}
	return AsDamage(InParallel(ctx, split, func(run FeatureRun) error {
		w := workers.Get().(*worker)
		if err := run(&w.FeatureSink); err != nil {
			return err
		}
		defer workers.Put(w)
		return w.finish()
	}))
}

// survey counts the features, and finds which types hold all values of each attribute. The count is
// -1 if it saw only a sample.
func (l *FeatureLayer) survey(ctx context.Context) (total int64, types []Storage, err error) {
	for _, a := range l.Attributes {
		types = append(types, a.Types)
	}
	declared := slices.Clone(types)
	var mu sync.Mutex
	runs := 0
	split := func(send func(FeatureRun) error) error {
		err := l.Split(ctx, func(run FeatureRun) error {
			if runs++; l.Sample && runs > 1 {
				return errSampleTaken
			}
			return send(run)
		})
		if errors.Is(err, errSampleTaken) {
			return nil
		}
		return err
	}
	err = l.run(ctx, split, func(w *FeatureSink) func() error {
		rows, own := int64(0), slices.Clone(declared)
		w.Next = func() error {
			rows++
			for i := range own {
				v := &w.Row[l.placeOf(i)]
				if own[i] = own[i].keep(v); v.isZeroedText() {
					return errZeroedText
				}
			}
			return nil
		}
		return func() error {
			mu.Lock()
			defer mu.Unlock()
			total, rows = total+rows, 0
			for i := range own {
				types[i] &= own[i]
			}
			return nil
		}
	})
	if l.Sample = l.Sample && runs > 1; l.Sample {
		total = -1
	}
	return total, types, err
}

// Source surveys the features, and returns them ready to be read.
func (l *FeatureLayer) Source(ctx context.Context) (*Source, error) {
	rows, types, err := l.survey(ctx)
	if err != nil {
		return nil, err
	}
	s := &Source{Rows: rows, Notices: l.Notices, Dialect: l.Dialect, Sampled: l.Sample}
	var fields []arrow.Field
	for i, a := range l.Attributes {
		types[i] = types[i].narrowest()
		fields = append(fields, types[i].field(a.Name))
		if types[i] != a.Types.narrowest() {
			l.Dialect.noteWidened(a.Name)
		}
		if types[i] != a.Types.narrowest() && types[i] != inLocalTime && (!a.Loose || types[i] >= inString) {
			s.Notices = append(s.Notices, fmt.Sprintf("column %q has values that are not %s, so it is stored as %s",
				a.Name, a.Types.field("").Type.Name(), fields[i].Type.Name()))
		}
	}
	if l.Geometry != "" {
		fields = slices.Insert(fields, l.GeometryAt, storedField(l.Geometry, arrow.BinaryTypes.Binary, nil))
		s.Geo = SingleGeometry(l.Geometry, l.Crs)
	}
	s.Schema = arrow.NewSchema(fields, nil)
	reader := func(how batching) Reader {
		return func(ctx context.Context, emit func(arrow.RecordBatch) error) error {
			split := func(send func(FeatureRun) error) error { return l.Split(ctx, send) }
			return l.run(ctx, split, func(w *FeatureSink) func() error { return l.batchInto(w, s.Schema, types, how, emit) })
		}
	}
	s.ReadRows = reader(batching{(*Cells).Take, 3 * BatchBytes / 2})
	s.TransientRows = reader(batching{(*Cells).view, BatchBytes / 4}) // small enough to stay in the processor's cache
	return s, nil
}

// batching says how a column becomes an array, and at what size a batch is full.
type batching struct {
	take  func(*Cells) arrow.Array
	bytes int
}

// batchInto makes a sink collect its features, and returns the function that emits those collected so far.
func (l *FeatureLayer) batchInto(w *FeatureSink, schema *arrow.Schema, types []Storage, how batching, emit func(arrow.RecordBatch) error) (flush func() error) {
	var all []*Cells
	for _, f := range schema.Fields() {
		all = append(all, NewCells(f.Type))
	}
	if l.Geometry != "" {
		w.Shapes = all[l.GeometryAt]
	}
	type attribute struct {
		*Cells
		place int
		in    Storage
	}
	attributes := make([]attribute, len(types))
	for i := range attributes {
		attributes[i] = attribute{all[l.placeOf(i)], l.placeOf(i), types[i]}
	}
	flush = func() error {
		if all[0].count == 0 {
			return nil
		}
		for _, a := range attributes {
			if l.Sample && a.in == inString && !columns.IsText(a.Data, a.offsets) {
				return errUnsampled
			}
		}
		arrays := make([]arrow.Array, len(all))
		for i, c := range all {
			arrays[i] = how.take(c)
		}
		return emit(array.NewRecordBatch(schema, arrays, -1))
	}
	w.Next = func() error {
		size := 0
		for _, a := range attributes {
			switch v := &w.Row[a.place]; { // the commonest cases first
			case v.Kind == IntegerDatum && (a.in == InInt64 || a.in == InInt32 && int64(int32(v.Integer)) == v.Integer || a.in == inBool && v.Integer>>1 == 0):
				a.bits(uint64(v.Integer))
			case v.Kind == RealDatum && a.in == InFloat64:
				a.bits(math.Float64bits(v.Real))
			case v.Kind == TextDatum && a.in == inString && len(v.Bytes) < len(zeros): // flush checks its encoding
				a.Data = append(a.Data, v.Bytes...)
				a.End()
			case l.Sample && !a.in.holds(v):
				return errUnsampled
			default:
				a.add(v, a.in)
			}
			size += len(a.Data) + 4*len(a.offsets)
		}
		if w.Shapes != nil {
			size += len(w.Shapes.Data)
		}
		if size < how.bytes {
			return nil
		}
		return flush()
	}
	return flush
}

// FirstCRS takes the first of a file's descriptions of its CRS that can be read. Empty ones are skipped.
func (in *Input) FirstCRS(descriptions ...string) (crs geo.CRS, notices []string, err error) {
	descriptions = slices.DeleteFunc(descriptions, func(text string) bool { return text == "" })
	if len(descriptions) == 0 {
		return crs, in.UndeclaredCRS(), nil
	}
	in.noteCRS()
	last := len(descriptions) - 1
	for _, text := range descriptions[:last] {
		if crs, err := geo.ParseCRS(text); err == nil {
			return crs, nil, nil
		}
	}
	crs, err = in.ParseCRS(descriptions[last])
	return crs, nil, err
}

// ChooseLayer returns the position of the layer that the user named, or else of the only one.
func (in *Input) ChooseLayer(names []string) (int, error) {
	i := slices.Index(names, in.Layer)
	if i < 0 {
		i = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, in.Layer) })
	}
	switch {
	case len(names) == 0:
		return 0, errors.New("it has no layer with rows")
	case in.Layer == "" && len(names) == 1:
		return 0, nil
	case in.Layer == "":
		return 0, fmt.Errorf("it has %d layers (%s); choose one with --layer", len(names), strings.Join(names, ", "))
	case i < 0:
		return 0, fmt.Errorf("it has no layer %q; give --layer one of %s", in.Layer, strings.Join(names, ", "))
	}
	return i, nil
}

package follow

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/firn/firn/internal/follow/web"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
	"github.com/firn/firn/internal/iceberg/columns"
)

// convert gives the features their types and their CRS.
func (o *ogcItems) convert(ctx context.Context, path string) error {
	if o.written == 0 && o.Current.Schema != nil { // with no feature, nothing shows the columns
		return o.writeTable(columns.ArrowSchema(o.Current.Schema).Fields(), o.Current.Geo, func(func(arrow.RecordBatch) error) error { return nil })
	}
	declared, err := o.declaredTypes(ctx)
	if err != nil {
		return err
	}
	s, err := format.Open(ctx, path, source.Options{})
	if err != nil {
		return withoutPath(err)
	}
	defer s.Close()
	leaves := s.Leaves()
	for _, leaf := range leaves {
		for _, t := range []arrow.DataType{o.currentType(leaf.Path), declared[strings.Join(leaf.Path, ".")], leaf.Type, arrow.BinaryTypes.String} {
			if t != nil && t.ID() != arrow.NULL && leaf.Allows(t) {
				leaf.Type = t
				break
			}
		}
	}
	if s.ReadAs(leaves); o.written > 0 && !o.anonymous {
		o.Fetched.Key = []string{s.Schema.Field(0).Name} // the reader puts the id first
	}
	for _, notice := range s.Notices {
		if !strings.HasPrefix(notice, "left out the feature members") { // links and the like, which are the server's
			o.notice("%s", notice)
		}
	}
	if o.crsURI != "" {
		s.Geo.Columns[0].CRS = o.crs
	}
	swaps, err := o.sendsNorthingFirst(ctx)
	if err != nil {
		return err
	}
	return o.writeTable(s.Schema.Fields(), s.Geo, func(emit func(arrow.RecordBatch) error) error {
		return withoutPath(s.Read(ctx, func(batch arrow.RecordBatch) error {
			if shapes := batch.Column(int(batch.NumCols()) - 1).(*array.Binary); swaps {
				for row := range shapes.Len() {
					geo.SwapAxes(shapes.Value(row))
				}
			}
			return emit(batch)
		}))
	})
}

// withoutPath keeps the name of a temporary file out of an error.
func withoutPath(err error) error {
	if unreadable, ok := errors.AsType[*source.Error](err); ok {
		return unreadable.Err
	}
	return err
}

// currentType returns the type that a column has in the collection, or nil. A column keeps its type for as long as its
// values fit.
func (f *fetch) currentType(path []string) arrow.DataType {
	if f.Current.Schema == nil || len(path) > 1 {
		return nil
	}
	if fields, ok := columns.ArrowSchema(f.Current.Schema).FieldsByName(path[0]); ok {
		return fields[0].Type
	}
	return nil
}

// declaredTypes reads the collection's schema, or else its queryables. A server need have neither.
func (o *ogcItems) declaredTypes(ctx context.Context) (map[string]arrow.DataType, error) {
	types := map[string]arrow.DataType{}
	for _, step := range []string{"schema", "queryables"} {
		var schema struct {
			Properties map[string]struct{ Type, Format any }
		}
		err := o.askOGC(ctx, o.url, step, "application/schema+json, application/json;q=0.9", &schema)
		refusal, refused := errors.AsType[*web.StatusError](err)
		if _, passing := errors.AsType[web.Transient](err); passing || ctx.Err() != nil || refused && refusal.Code == http.StatusTooManyRequests {
			return nil, err
		}
		for name, property := range schema.Properties {
			switch {
			case property.Type == "integer":
				types[name] = arrow.PrimitiveTypes.Int64
			case property.Type == "number":
				types[name] = arrow.PrimitiveTypes.Float64
			case property.Type == "boolean":
				types[name] = arrow.FixedWidthTypes.Boolean
			case property.Format == "date":
				types[name] = arrow.FixedWidthTypes.Date32
			case property.Format == "date-time":
				types[name] = arrow.FixedWidthTypes.Timestamp_us
			}
		}
		if len(schema.Properties) > 0 {
			break
		}
	}
	return types, nil
}

// sendsNorthingFirst reports whether positions must be swapped. The standard wants the order of the CRS's
// authority, but a server may send easting first regardless. So a feature is compared with its longitude and latitude.
func (o *ogcItems) sendsNorthingFirst(ctx context.Context) (bool, error) {
	toLonLat, known := o.crs.ToLonLat()
	if o.crsURI == "" || !o.crs.IsNorthingFirst() || !known {
		return o.crsURI != "" && o.crs.IsNorthingFirst(), nil
	}
	own, err := o.firstPosition(ctx, o.crsURI)
	if err != nil {
		return false, err
	}
	lonLat, err := o.firstPosition(ctx, "")
	if err != nil || own == nil || lonLat == nil {
		return true, err
	}
	miss := func(x, y float64) float64 {
		lon, lat := toLonLat(x, y)
		return math.Hypot(lon-lonLat[0], lat-lonLat[1])
	}
	asSent, swapped := miss(own[0], own[1]), miss(own[1], own[0])
	return math.IsNaN(asSent) || swapped <= asSent, nil
}

// firstPosition returns the first position among the first few features, in a CRS, or nil if they have none.
func (o *ogcItems) firstPosition(ctx context.Context, crs string) (position []float64, err error) {
	err = o.client.Get(ctx, address(o.url, "items", "limit", "10", "crs", crs), geoJSONType, func(body []byte, _ http.Header) error {
		var sample struct {
			Features []struct{ Geometry struct{ Coordinates any } }
		}
		if json.Unmarshal(body, &sample) != nil {
			return web.Transient{Err: errBrokenPage}
		}
		for _, feature := range sample.Features {
			for list, _ := feature.Geometry.Coordinates.([]any); len(list) > 0; list, _ = list[0].([]any) {
				x, isX := list[0].(float64)
				if y, isY := list[min(1, len(list)-1)].(float64); isX && isY {
					position = []float64{x, y}
					return nil
				}
			}
		}
		return nil
	})
	return position, err
}

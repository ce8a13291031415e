package parquet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/geo"
)

// geoKey is the "geo" metadata of GeoParquet 0.4 to 2.0.
type geoKey struct {
	Primary string                    `json:"primary_column"`
	Columns map[string]geoDeclaration `json:"columns"`
}

// geoDeclaration is what a file says of one geometry column. GeoArrow's field metadata uses the same keys.
type geoDeclaration struct {
	Encoding string          `json:"encoding"`
	CRS      json.RawMessage `json:"crs"` // absent means longitude and latitude, and null unknown
	Edges    string          `json:"edges"`
	Epoch    *float64        `json:"epoch"`
	Covering struct {
		Box map[string][]string `json:"bbox"`
	} `json:"covering"`
}

// addedCoveringKey, in a footer, names a covering that Firn added to the rows. It is an index and no
// part of the data, so a clone has the columns of the original.
const addedCoveringKey = "firn.added_covering"

// addedCovering returns the position of that column, or -1, and takes it out of the metadata.
func (p *parquetFile) addedCovering(fields []arrow.Field, meta *geo.Metadata) int {
	name, primary := p.Meta.KeyValueMetadata().FindValue(addedCoveringKey), meta.PrimaryColumn()
	if name == nil || primary == nil || primary.Covering != *name {
		return -1
	}
	primary.Covering = ""
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == *name })
}

// findGeometry describes the geometry columns, and makes them WKB in fields.
func (p *parquetFile) findGeometry(in *source.Input, fields []arrow.Field) (*geo.Metadata, error) {
	var key geoKey
	if text := p.Meta.KeyValueMetadata().FindValue("geo"); text != nil {
		if err := json.Unmarshal([]byte(*text), &key); err != nil {
			return nil, source.Damaged("its geo metadata cannot be read: %w", err)
		}
	}
	declared := map[int]geoDeclaration{}
	for i := range fields {
		if d, ok := p.declaration(i, key); ok {
			declared[i] = d
		}
	}
	if len(declared) == 0 {
		i := geometryByName(fields)
		if i < 0 {
			return nil, nil
		}
		declared[i] = geoDeclaration{}
		p.notices = append(p.notices, in.UndeclaredCRS()...)
	}

	meta := &geo.Metadata{}
	p.toWKB = map[int]func(arrow.Array) (arrow.Array, error){}
	for i, f := range fields {
		d, ok := declared[i]
		if !ok {
			continue
		}
		column, err := d.column(in, f.Name, fields)
		if err == nil {
			p.toWKB[i], err = wkbConverter(d.Encoding, p.LeafName(i), f.Type)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		fields[i].Type = arrow.BinaryTypes.Binary
		meta.Columns = append(meta.Columns, column)
	}
	meta.Primary = cmp.Or(meta.Column(key.Primary), meta.Column("geometry"), &meta.Columns[0]).Name
	return meta, nil
}

func geometryByName(fields []arrow.Field) int {
	for _, name := range []string{"geometry", "geom"} {
		if i := slices.IndexFunc(fields, func(f arrow.Field) bool {
			return strings.EqualFold(f.Name, name) && f.Type.ID() == arrow.BINARY
		}); i >= 0 {
			return i
		}
	}
	return -1
}

// declaration merges what the geo metadata, the Parquet type and the GeoArrow type say, in that order of trust.
func (p *parquetFile) declaration(column int, key geoKey) (geoDeclaration, bool) {
	d, found := key.Columns[p.Schema.Field(column).Name]
	switch t := p.LogicalType(column).(type) {
	case schema.GeometryLogicalType:
		return p.withTypeCRS(d, t.Crs), true
	case schema.GeographyLogicalType:
		d.Edges = cmp.Or(d.Edges, string(t.EdgeInterpolationAlgorithm()))
		return p.withTypeCRS(d, t.Crs), true
	}
	if found {
		return d, true
	}
	name, details := p.Extension(column)
	encoding, found := strings.CutPrefix(name, "geoarrow.")
	if !found || encoding == "box" || json.Unmarshal([]byte(cmp.Or(details, "{}")), &d) != nil {
		return d, false
	}
	d.Encoding = encoding
	return d, true
}

// withTypeCRS falls back on the CRS of a Parquet geometry type, which may name a metadata key that holds it.
func (p *parquetFile) withTypeCRS(d geoDeclaration, crs string) geoDeclaration {
	if d.CRS != nil || crs == "" {
		return d
	}
	if text := p.Meta.KeyValueMetadata().FindValue(strings.TrimPrefix(crs, "projjson:")); text != nil {
		crs = *text
	}
	d.CRS, _ = json.Marshal(crs)
	return d
}

func (d geoDeclaration) column(in *source.Input, name string, fields []arrow.Field) (column geo.Column, err error) {
	column = geo.Column{Name: name, Epoch: d.Epoch, Covering: d.covering(fields)}
	if d.Edges != "planar" {
		column.Edges = d.Edges
	}
	text := string(d.CRS)
	if strings.HasPrefix(text, `"`) {
		err = json.Unmarshal(d.CRS, &text)
	}
	switch text {
	case "":
	case "null", "srid:0":
		column.CRS = geo.UnknownCRS
	default:
		column.CRS, err = in.ParseCRS(text)
	}
	return column, err
}

// covering names the struct column that holds each row's box, if the file has one as the specification lays it out.
func (d geoDeclaration) covering(fields []arrow.Field) string {
	for _, f := range fields {
		sides, covers := f.Type.(*arrow.StructType)
		for _, side := range []string{"xmin", "ymin", "xmax", "ymax"} {
			if covers = covers && slices.Equal(d.Covering.Box[side], []string{f.Name, side}); covers {
				_, covers = sides.FieldIdx(side)
			}
		}
		if covers {
			return f.Name
		}
	}
	return ""
}

// Package geotest makes small GeoParquet files for tests and examples.
package geotest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/firn/firn/internal/disk"
)

// Points describes a file of points. A row's values follow from its id alone.
type Points struct {
	Rows    int
	FirstID int
	// Columns are "name:type", with type int32, int64, float64, string or bool. The default is
	// id:int64 and name:string. Numbers hold the id, and strings the column's name and the id: "name-7".
	Columns []string
	// Edit changes the strings of every row whose id it divides, to "name-7-edited".
	Edit int
	// EPSG is the code of a CRS in metres. Zero means longitude and latitude.
	EPSG int
	// NoGeometry makes plain Parquet.
	NoGeometry bool
	// Also names further geometry columns, which hold the same points.
	Also []string
}

// Position returns the longitude and latitude of a row: a grid, 100 wide, from 2°E 41°N in steps of 0.01°.
func Position(id int) (lon, lat float64) {
	return float64(200+id%100) / 100, float64(4100+id/100%4000) / 100
}

// Write writes the file, making its folders.
func (p Points) Write(path string) error {
	if p.Columns == nil {
		p.Columns = []string{"id:int64", "name:string"}
	}
	var fields []arrow.Field
	var arrays []arrow.Array
	for _, column := range p.Columns {
		name, kind, _ := strings.Cut(column, ":")
		values, err := p.column(name, kind)
		if err != nil {
			return err
		}
		fields, arrays = append(fields, arrow.Field{Name: name, Type: values.DataType(), Nullable: true}), append(arrays, values)
	}
	if !p.NoGeometry {
		for _, name := range append([]string{"geometry"}, p.Also...) {
			fields, arrays = append(fields, arrow.Field{Name: name, Type: arrow.BinaryTypes.Binary, Nullable: true}), append(arrays, p.geometry())
		}
	}
	schema := arrow.NewSchema(fields, nil)
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &file, nil, pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	if err := w.Write(array.NewRecordBatch(schema, arrays, int64(p.Rows))); err != nil {
		return err
	}
	if !p.NoGeometry {
		if err := w.AppendKeyValueMetadata("geo", p.metadata()); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return disk.WriteFile(path, file.Bytes())
}

func (p Points) column(name, kind string) (arrow.Array, error) {
	dataType, ok := map[string]arrow.DataType{
		"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64, "float64": arrow.PrimitiveTypes.Float64,
		"string": arrow.BinaryTypes.String, "bool": arrow.FixedWidthTypes.Boolean,
	}[kind]
	if !ok {
		return nil, fmt.Errorf("column %s: unknown type %q", name, kind)
	}
	b := array.NewBuilder(memory.DefaultAllocator, dataType)
	for id := p.FirstID; id < p.FirstID+p.Rows; id++ {
		value := strconv.Itoa(id)
		switch {
		case kind == "bool":
			value = strconv.FormatBool(id%2 == 0)
		case kind == "string" && p.Edit > 0 && id%p.Edit == 0:
			value = name + "-" + value + "-edited"
		case kind == "string":
			value = name + "-" + value
		}
		if err := b.AppendValueFromString(value); err != nil {
			return nil, err
		}
	}
	return b.NewArray(), nil
}

func (p Points) geometry() arrow.Array {
	b := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	for id := p.FirstID; id < p.FirstID+p.Rows; id++ {
		x, y := Position(id)
		if p.EPSG != 0 {
			x, y = x*200_000, y*110_000
		}
		wkb := binary.LittleEndian.AppendUint64([]byte{1, 1, 0, 0, 0}, math.Float64bits(x))
		b.Append(binary.LittleEndian.AppendUint64(wkb, math.Float64bits(y)))
	}
	return b.NewArray()
}

func (p Points) metadata() string {
	type object = map[string]any
	column := object{"encoding": "WKB", "geometry_types": []string{"Point"}}
	if p.EPSG != 0 {
		column["crs"] = object{"type": "ProjectedCRS", "name": fmt.Sprint("EPSG:", p.EPSG), "id": object{"authority": "EPSG", "code": p.EPSG}}
	}
	columns := object{"geometry": column}
	for _, name := range p.Also {
		columns[name] = column
	}
	text, _ := json.Marshal(object{"version": "1.1.0", "primary_column": "geometry", "columns": columns})
	return string(text)
}

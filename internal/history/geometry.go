package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/geo"
)

// GeometryField says what the coordinates of a binary column mean.
type GeometryField struct {
	ID    int      `json:"id"`
	CRS   geo.CRS  `json:"crs"`
	Edges string   `json:"edges,omitempty"`
	Epoch *float64 `json:"epoch,omitempty"`
}

// Agrees reports whether coordinates mean the same in both columns.
func (g GeometryField) Agrees(other GeometryField) bool {
	return g.CRS.Equal(other.CRS) && g.Edges == other.Edges &&
		(g.Epoch == other.Epoch || g.Epoch != nil && other.Epoch != nil && *g.Epoch == *other.Epoch)
}

func (g GeometryField) String() string {
	text := g.CRS.String()
	if g.Epoch != nil {
		text += fmt.Sprintf(" at epoch %v", *g.Epoch)
	}
	if g.Edges != "" {
		text += " with " + g.Edges + " edges"
	}
	return text
}

// GeoMetadata describes the geometry columns, summing up the assets. It is nil if there are none.
func (r *Record) GeoMetadata(schema *iceberg.Schema) *geo.Metadata {
	var meta geo.Metadata
	for _, field := range r.Geometry {
		name, ok := schema.FindColumnName(field.ID)
		if !ok {
			continue
		}
		column := geo.Column{Name: name, CRS: field.CRS, Edges: field.Edges, Epoch: field.Epoch}
		types, coverings, box := map[string]bool{}, map[int]bool{}, geo.EmptyBox()
		for _, asset := range r.Assets {
			extent, ok := asset.Extents[field.ID]
			if !ok {
				continue
			}
			for _, name := range extent.Types {
				types[name] = true
			}
			if coverings[extent.Covering] = true; extent.Box != nil {
				box = box.Union(*extent.Box)
			}
		}
		if column.Types = slices.Sorted(maps.Keys(types)); !box.IsEmpty() {
			column.Box = &box
		}
		if len(coverings) == 1 && !r.Foreign { // a covering column is valid only if every row has it
			column.Covering, _ = schema.FindColumnName(slices.Collect(maps.Keys(coverings))[0])
		}
		meta.Columns = append(meta.Columns, column)
	}
	if len(meta.Columns) == 0 {
		return nil
	}
	meta.Primary = meta.Columns[0].Name
	return &meta
}

// GeometryDifferences reports changes to the meaning of geometry columns, such as their CRS. The schema
// diff reports added and dropped columns.
func GeometryDifferences(before, after *Record, schema *iceberg.Schema) []Difference {
	var differences []Difference
	was, is := before.GeoMetadata(schema), after.GeoMetadata(schema)
	note := func(format string, args ...any) {
		differences = append(differences, Difference{Text: fmt.Sprintf(format, args...), Breaking: true})
	}
	for _, old := range before.Geometry {
		name, kept := schema.FindColumnName(old.ID)
		if !kept {
			continue
		}
		i := slices.IndexFunc(after.Geometry, func(g GeometryField) bool { return g.ID == old.ID })
		if i < 0 {
			note("column %s no longer holds geometry", name)
			continue
		}
		if i > 0 && old.ID == before.Geometry[0].ID {
			note("primary geometry changed from %s to %s", name, is.Primary)
		}
		if !old.Agrees(after.Geometry[i]) && !before.FromPortolan { // Portolan kept no CRS to compare with
			note("CRS of %s changed from %s to %s", name, old, after.Geometry[i])
		}
		if from, to := kindsOf(was.Column(name).Types), kindsOf(is.Column(name).Types); from != to && from != "" && to != "" {
			note("geometry kind of %s changed from %s to %s", name, from, to)
		}
	}
	return differences
}

// kindsOf names the distinct kinds of geometry among the types. It ignores the Multi prefix, and Z and M.
func kindsOf(types []string) string {
	var kinds []string
	for _, name := range types {
		kind, _, _ := strings.Cut(strings.TrimPrefix(name, "Multi"), " ")
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), " and ")
}

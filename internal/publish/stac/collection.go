package stac

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// Collection is what Firn knows about a collection's current version.
type Collection struct {
	ID    string
	About About
	// Box is the extent in longitude and latitude, or nil where it is not known.
	Box    []float64
	Time   time.Time // if set, becomes the temporal extent
	Assets []Asset
	// Table is nil if the rows are not known. The document then keeps what it says about them.
	Table   *Table
	Iceberg *Iceberg
}

// About is the part of a collection that people write, in metadata.yaml.
type About struct {
	Title, Description  string
	License, LicenseURL string
	Keywords            []string
	Providers           []Provider
	Credits             Credits
	// Overwrite lets these values replace what users wrote in the document.
	Overwrite bool
}

// Provider is an organisation that made or hosts the data.
type Provider struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Roles       []string `json:"roles,omitempty"`
	URL         string   `json:"url,omitempty"`
	Email       string   `json:"email,omitempty"`
}

// Table describes the rows. A Table without columns means that the collection has no rows.
type Table struct {
	Columns       []Column
	Rows          int64
	Geometry      string // the primary geometry column
	GeometryTypes []string
}

// Column is one of the user's columns.
type Column struct {
	Name, Type, Doc string
	FormerNames     []string
}

// Iceberg says where engines find the table. It holds no local path and no secret.
type Iceberg struct {
	CatalogType   string
	CatalogURI    string
	TableID       string
	FormatVersion int
	SnapshotID    string
	Partitions    []Partition
}

// Partition is a field of the table's partition spec.
type Partition struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	SourceID  int    `json:"source-id"`
	FieldID   int    `json:"field-id"`
}

// Memo is kept between updates of one document. It holds the values that Firn last wrote into
// members that users may edit too, and what users wrote about columns and assets that are gone
// but that a rollback may bring back.
type Memo map[string]json.RawMessage

// Apply brings a collection's document up to date, and the memo with it.
func (c Collection) Apply(doc *Object, memo Memo) error {
	doc.Default("type", "Collection")
	doc.Default("id", c.ID)
	if was := doc.Text("iceberg:table_id"); c.Iceberg != nil && was != "" && was != c.Iceberg.TableID { // the folder was renamed or copied
		for _, key := range []string{"title", "description"} {
			if doc.Text(key) == Title(doc.Text("id")) {
				doc.Set(key, Title(c.ID))
			}
		}
		doc.Set("id", c.ID)
	}
	doc.Default("stac_version", version)
	doc.Default("stac_extensions", []string{})
	c.describe(doc, memo)
	c.setIceberg(doc)
	err := cmp.Or(c.setExtent(doc, memo), c.setTable(doc, memo), c.setAssets(doc, memo), c.declareExtensions(doc))
	linkUp(doc, strings.Count(c.ID, "/")+1)
	if c.About.LicenseURL != "" && doc.findLink("license") < 0 {
		doc.addLink(link{Rel: "license", Href: c.About.LicenseURL, Type: "text/html"})
	}
	return err
}

func (c Collection) describe(doc *Object, memo Memo) {
	derived := Title(c.ID)
	title := cmp.Or(c.About.Title, derived)
	offer := func(key string, given bool, value, placeholder any) {
		old := doc.values[key]
		// A value that a pull replaced is written again when metadata.yaml changes.
		overtaken := given && memo[key] != nil && sameJSON(old, memo[adopted+key]) && !sameJSON(encode(value), memo[key])
		if old == nil || overtaken || c.About.Overwrite || sameJSON(old, memo[key]) || sameJSON(old, encode(placeholder)) {
			doc.Set(key, value)
			memo[key] = doc.values[key]
		}
	}
	offer("title", c.About.Title != "", title, derived)
	offer("description", c.About.Description != "", cmp.Or(c.About.Description, title), derived)
	offer("license", c.About.License != "", cmp.Or(c.About.License, otherLicense), otherLicense)
	if len(c.About.Keywords) > 0 {
		offer("keywords", true, c.About.Keywords, nil)
	}
	if len(c.About.Providers) > 0 {
		offer("providers", true, c.About.Providers, nil)
	}
}

func (c Collection) setExtent(doc *Object, memo Memo) error {
	var extent, spatial, temporal Object
	var boxes [][]float64
	if err := errors.Join(doc.Get("extent", &extent), extent.Get("spatial", &spatial), extent.Get("temporal", &temporal), spatial.Get("bbox", &boxes)); err != nil {
		return err
	}
	world := []float64{-180, -90, 180, 90} // STAC has no way to say "nowhere"
	if len(boxes) == 0 {
		boxes = [][]float64{world}
	}
	if c.Box != nil { // any further boxes are the user's
		boxes[0], memo["bbox"] = c.Box, encode(c.Box)
	} else if sameJSON(encode(boxes[0]), memo["bbox"]) {
		boxes[0] = world
	}
	spatial.Set("bbox", boxes)
	temporal.Default("interval", [][]any{{nil, nil}})
	if !c.Time.IsZero() {
		temporal.Set("interval", [][]time.Time{{c.Time.UTC(), c.Time.UTC()}})
	}
	extent.Set("spatial", spatial)
	extent.Set("temporal", temporal)
	doc.Set("extent", extent)
	return nil
}

// Box returns the overall extent that a collection's document gives, or nil.
func Box(doc *Object) []float64 {
	var extent struct{ Spatial struct{ BBox [][]float64 } }
	if doc.Get("extent", &extent) != nil || len(extent.Spatial.BBox) == 0 || len(extent.Spatial.BBox[0]) != 4 {
		return nil
	}
	return extent.Spatial.BBox[0]
}

func (c Collection) setTable(doc *Object, memo Memo) error {
	t := c.Table
	if t == nil {
		return nil
	}
	var old []Object
	if err := doc.Get("table:columns", &old); err != nil {
		return err
	}
	for _, column := range old {
		memo.shelve("column:"+column.Text("name"), column, "name", "type")
	}
	columns := make([]Object, len(t.Columns))
	for i, column := range t.Columns {
		columns[i].Set("name", column.Name)
		columns[i].Set("type", column.Type)
		for _, name := range append([]string{column.Name}, column.FormerNames...) {
			if name == column.Name || !slices.ContainsFunc(t.Columns, func(other Column) bool { return other.Name == name }) {
				memo.unshelve("column:"+name, &columns[i])
			}
		}
		if column.Doc != "" {
			key := "doc:" + column.Name
			if old := columns[i].values["description"]; old == nil || sameJSON(old, memo[key]) {
				columns[i].Set("description", column.Doc)
				memo[key] = encode(column.Doc)
			}
		}
	}
	doc.SetIf(len(columns) > 0, "table:row_count", t.Rows)
	doc.SetIf(t.Geometry != "", "table:primary_geometry", t.Geometry)
	doc.SetIf(len(columns) > 0, "table:columns", columns)
	doc.SetIf(t.Geometry != "", "geoparquet:feature_count", t.Rows)
	doc.SetIf(len(t.GeometryTypes) > 0, "geoparquet:geometry_type", strings.Join(t.GeometryTypes, ", "))
	return nil
}

func (c Collection) setIceberg(doc *Object) {
	ice := c.Iceberg
	if ice == nil {
		return
	}
	doc.Set("iceberg:catalog_type", ice.CatalogType)
	if ice.CatalogURI != "" {
		doc.Set("iceberg:catalog_uri", ice.CatalogURI)
	} else if !strings.HasPrefix(doc.Text("iceberg:catalog_uri"), "https:") { // the user may know a public one
		doc.Delete("iceberg:catalog_uri")
	}
	doc.Set("iceberg:table_id", ice.TableID)
	doc.Set("iceberg:format_version", ice.FormatVersion)
	doc.Set("iceberg:current_snapshot_id", ice.SnapshotID)
	doc.SetIf(len(ice.Partitions) > 0, "iceberg:partition_spec", ice.Partitions)
}

func (c Collection) declareExtensions(doc *Object) error {
	var declared []string
	if err := doc.Get("stac_extensions", &declared); err != nil {
		return err
	}
	declared = append([]string{}, declared...)
	for _, extension := range []struct {
		used          bool
		home, version string
	}{
		{doc.Has("table:columns"), "https://stac-extensions.github.io/table/", "v1.2.0"},
		{len(c.Assets) > 0, "https://stac-extensions.github.io/file/", "v2.1.0"},
		{slices.ContainsFunc(c.Assets, func(a Asset) bool { return a.CRS != "" }), "https://stac-extensions.github.io/projection/", "v2.0.0"},
		{c.Iceberg != nil, "https://portolan-sdi.github.io/stac-iceberg-extension/", "v1.1.0"},
	} {
		schema := extension.home + extension.version + "/schema.json"
		if extension.used && !slices.Contains(declared, schema) {
			declared = append(slices.DeleteFunc(declared, func(s string) bool { return strings.HasPrefix(s, extension.home) }), schema)
		}
	}
	doc.Set("stac_extensions", declared)
	return nil
}

// shelve saves the members of an entry that the user wrote, so that they return if the entry does.
func (m Memo) shelve(key string, entry Object, own ...string) {
	var written Object
	for _, member := range entry.keys {
		if !slices.Contains(own, member) {
			written.setRaw(member, entry.values[member])
		}
	}
	delete(m, key)
	if len(written.keys) > 0 {
		m[key] = encode(written)
	}
}

// unshelve moves remembered members into entry.
func (m Memo) unshelve(key string, entry *Object) {
	written, _ := Parse(m[key]) // a damaged memo remembers nothing
	for _, member := range written.keys {
		entry.Default(member, written.values[member])
	}
	delete(m, key)
}

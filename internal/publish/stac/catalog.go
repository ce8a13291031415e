package stac

import (
	"cmp"
	"path"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// The names of STAC's files.
const (
	CatalogFile    = "catalog.json"
	CollectionFile = "collection.json"
)

const (
	version  = "1.1.0"
	jsonType = "application/json"
)

// Catalog is the root of a project, or a folder above a nested collection.
type Catalog struct {
	ID                 string
	Title, Description string // derived from the id when empty
	Depth              int    // folders below the root
	// IsAlsoCollection means that the folder is a collection too. The collection keeps the id, and the catalog's id ends in "/".
	IsAlsoCollection bool
}

// Apply fills in the members that a catalog's document lacks.
func (c Catalog) Apply(doc *Object) {
	title := cmp.Or(c.Title, Title(c.ID))
	doc.Default("type", "Catalog")
	doc.Default("id", c.ID)
	if c.IsAlsoCollection && doc.Text("id") == c.ID {
		doc.Set("id", c.ID+"/")
	}
	doc.Default("stac_version", version)
	doc.Default("title", title)
	doc.Default("description", cmp.Or(c.Description, title))
	linkUp(doc, c.Depth)
}

// Title turns "env/air_quality" into "Air Quality".
func Title(id string) string {
	words := strings.NewReplacer("_", " ", "-", " ").Replace(path.Base(id))
	return cases.Title(language.Und, cases.NoLower).String(words)
}

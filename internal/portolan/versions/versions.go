// Package versions holds the two kinds of versions.json that Portolan keeps, in a project of the
// file backend and in a published catalog.
package versions

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// File is a collection's [Log] in its folder, and the [Index] in the root.
const File = "versions.json"

const format = "1.0.0"

// Log is a collection's history, oldest first. It has every member that Portolan keeps.
type Log struct {
	SpecVersion string  `json:"spec_version"`
	Current     string  `json:"current_version"`
	Versions    []Entry `json:"versions"`
}

// Entry is one version.
type Entry struct {
	Number   string           `json:"version"`
	Created  string           `json:"created"`
	Breaking bool             `json:"breaking"`
	Assets   map[string]Asset `json:"assets"`
	Changes  []string         `json:"changes"`
	Schema   json.RawMessage  `json:"schema,omitempty"`
	Message  string           `json:"message,omitempty"`
	// Author is added by Firn, and is published only if the setting publish_authors is on.
	Author string `json:"firn_author,omitempty"`
	// Rows is added by Firn, in a published catalog.
	Rows *RowCounts `json:"firn_rows,omitempty"`
	// Columns is Firn's, in a published catalog. It says which columns were added, removed, renamed or retyped.
	Columns []string `json:"firn_columns,omitempty"`
	// Key and FormerNames are added by Firn, and let a pull match rows and columns. Key is empty if the
	// collection has none, and nil if the publisher does not say.
	Key         []string            `json:"firn_key,omitzero"`
	FormerNames map[string][]string `json:"firn_former_names,omitempty"`
}

// RowCounts says what a version did to the rows.
type RowCounts struct {
	Added   int64 `json:"added"`
	Removed int64 `json:"removed"`
	Changed int64 `json:"changed"`
}

// Asset is a file of a version. Its Href is a path from the root of the catalog.
type Asset struct {
	SHA256            string          `json:"sha256"`
	Size              int64           `json:"size_bytes"`
	Href              string          `json:"href"`
	SourcePath        string          `json:"source_path,omitempty"`
	SourceMtime       json.RawMessage `json:"source_mtime,omitempty"`
	Mtime             json.RawMessage `json:"mtime,omitempty"`
	Rows              int64           `json:"feature_count,omitempty"`
	SchemaFingerprint string          `json:"schema_fingerprint,omitempty"`
	// MadeFrom is added by Firn, in a published catalog. It changes whenever the file's content would.
	MadeFrom string `json:"firn_made_from,omitempty"`
	// Numbering is added by Firn too. It names the column that only numbers the rows, as a GeoPackage's fid does.
	Numbering string `json:"firn_numbering,omitempty"`
}

// NewLog returns a history with no versions.
func NewLog() Log { return Log{SpecVersion: format} }

// Find returns the position of a version, or -1.
func (l *Log) Find(number string) int {
	return slices.IndexFunc(l.Versions, func(v Entry) bool { return v.Number == strings.TrimPrefix(number, "v") })
}

// Last returns the version that Portolan treats as current. It is zero if there is none.
func (l *Log) Last() Entry {
	if len(l.Versions) == 0 {
		return Entry{}
	}
	return l.Versions[len(l.Versions)-1]
}

// Append makes an entry the current version.
func (l *Log) Append(e Entry) { l.Versions, l.Current = append(l.Versions, e), e.Number }

// Time is when the version was made. It is zero if that cannot be read.
func (e Entry) Time() time.Time {
	created, _ := time.Parse(time.RFC3339Nano, e.Created)
	return created.UTC()
}

// Stamp writes a time as Portolan does.
func Stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

// Index sums up the collections.
type Index struct {
	SchemaVersion string             `json:"schema_version"`
	CatalogID     string             `json:"catalog_id"`
	Created       string             `json:"created"`
	Collections   map[string]Summary `json:"collections"`
	Updated       string             `json:"updated,omitempty"`
}

// Summary is a collection's current version in the index.
type Summary struct {
	Current string `json:"current_version"`
	Updated string `json:"updated"`
	Assets  int    `json:"asset_count"`
	Size    int64  `json:"total_size_bytes"`
}

// NewIndex returns an index of no collections.
func NewIndex(catalogID string) *Index {
	return &Index{SchemaVersion: format, CatalogID: catalogID, Created: Stamp(time.Now()), Collections: map[string]Summary{}}
}

// Enter records a collection's current version.
func (x *Index) Enter(id string, current Entry) {
	summary := Summary{Current: current.Number, Updated: current.Created, Assets: len(current.Assets)}
	for _, asset := range current.Assets {
		summary.Size += asset.Size
	}
	if x.Collections == nil {
		x.Collections = map[string]Summary{}
	}
	x.Collections[id], x.Updated = summary, max(x.Updated, current.Created)
}

// Encode writes a log or an index.
func Encode[T *Log | *Index](value T) []byte {
	data, _ := json.MarshalIndent(value, "", "  ") // what is raw in it was parsed before
	return append(data, '\n')
}

// Package registry looks up coordinate reference systems, datums and their transformations by code or name.
//
// Its table is derived, through PROJ, from the EPSG Geodetic Parameter Dataset
// (owned by IOGP, https://epsg.org/terms-of-use.html) and from Esri's projection
// engine database (Apache-2.0).
package registry

import (
	"archive/zip"
	_ "embed"
	"io"
	"sort"
	"strings"
	"sync"
)

//go:generate python3 generate.py

//go:embed registry.zip
var archive string

// block is a run of sorted "key<TAB>value" lines, inflated on first use.
type block struct {
	firstKey string
	lines    func() string
}

var blocks = sync.OnceValue(func() []block {
	files := must(zip.NewReader(strings.NewReader(archive), int64(len(archive)))).File
	all := make([]block, len(files))
	for i, file := range files {
		all[i] = block{file.Name, sync.OnceValue(func() string {
			var lines strings.Builder
			lines.Grow(int(file.UncompressedSize64))
			must(io.Copy(&lines, must(file.Open())))
			return lines.String()
		})}
	}
	return all
})

// must is for reading the embedded table, which fails only in a broken build.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func lookup(key string) (string, bool) {
	all := blocks()
	i := sort.Search(len(all), func(i int) bool { return all[i].firstKey > key })
	if i == 0 {
		return "", false
	}
	_, rest, found := strings.Cut(all[i-1].lines(), "\n"+key+"\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value, found
}

// Fold keeps a name's ASCII letters, in lower case, digits and plus signs, since dialects differ in the rest.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '+' {
			return r
		}
		return -1
	}, strings.ToLower(name))
}

// Definition returns the PROJJSON for a code such as "EPSG:27700".
func Definition(code string) (string, bool) { return lookup("crs " + code) }

// Named returns the codes of the systems with that official or ESRI name, the likeliest first.
func Named(name string) []string {
	codes, _ := lookup("name " + Fold(name))
	return strings.Fields(codes)
}

// Datum is what the registry knows of a datum.
type Datum struct {
	Name string
}

// GeodeticDatum finds a horizontal datum by any of its names.
func GeodeticDatum(name string) (Datum, bool) { return datum("geodetic_datum " + Fold(name)) }

// VerticalDatum finds a vertical datum by any of its names.
func VerticalDatum(name string) (Datum, bool) { return datum("vertical_datum " + Fold(name)) }

func datum(key string) (Datum, bool) {
	name, found := lookup(key)
	return Datum{name}, found
}

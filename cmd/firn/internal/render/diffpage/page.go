// Package diffpage writes a comparison, or the conflicts of a merge, as one HTML file that needs nothing else.
package diffpage

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
)

//go:embed *.html *.css *.js
var files embed.FS

// limits keep the page quick to open, however much changed.
type limits struct {
	rows, rowBytes int
	cells          int
	// held limits the bytes of earlier values that wait to be compared with later ones.
	held                     int
	unchanged, unchangedSize int
}

var defaultLimits = limits{rows: 20_000, rowBytes: 24 << 20, cells: 120_000, held: 128 << 20, unchanged: 15_000, unchangedSize: 4 << 20}

const longestFileList = 50

type columnCount struct {
	Name    string
	Count   int64
	Percent int64
}

type fileChange struct{ Kind, Key string }

// page is what the template shows.
type page struct {
	*collection.Diff
	Versions  []collection.Version
	Columns   []columnCount
	Files     []fileChange
	MoreFiles int
	Total     int64
	Data      *data
	// Command writes every row that differs.
	Command string
	frame
}

// frame is what every page has round its content.
type frame struct {
	Name       string
	Style      template.CSS
	Script     template.JS
	ScriptHash string
}

// Write writes the page for a comparison that was made with KeepRows.
func Write(ctx context.Context, out io.Writer, diff *collection.Diff, versions []collection.Version) error {
	return write(ctx, out, diff, versions, defaultLimits)
}

func write(ctx context.Context, out io.Writer, diff *collection.Diff, versions []collection.Version, most limits) (err error) {
	p := page{Diff: diff, Versions: slices.Clone(versions), Total: diff.Rows.Added + diff.Rows.Removed + diff.Rows.Changed}
	slices.Reverse(p.Versions)
	if p.Data, err = gather(ctx, diff, p.Total, most); err != nil {
		return err
	}
	p.Command, p.Data.Queries = commands(diff)
	for _, name := range slices.Sorted(maps.Keys(diff.Rows.Columns)) {
		p.Columns = append(p.Columns, columnCount{name, diff.Rows.Columns[name], max(100*diff.Rows.Columns[name]/diff.Rows.Changed, 1)})
	}
	slices.SortStableFunc(p.Columns, func(a, b columnCount) int { return int(b.Count - a.Count) })
	for i, keys := range [][]string{diff.Assets.Added, diff.Assets.Removed, diff.Assets.Changed} {
		for _, key := range keys {
			p.Files = append(p.Files, fileChange{string(kinds[i]), key})
		}
	}
	for _, r := range slices.Concat(diff.Assets.Replaced, diff.Assets.Renamed) {
		p.Files = append(p.Files, fileChange{string(collection.RowChanged), r.From + " → " + r.To})
	}
	p.MoreFiles, p.Files = max(len(p.Files)-longestFileList, 0), p.Files[:min(len(p.Files), longestFileList)]
	return p.write(out, "diff", &p)
}

// write puts a page together from the shared files, and the template and the script that have its name.
func (f *frame) write(out io.Writer, name string, content any) error {
	script := embedded("map.js") + embedded("values.js") + embedded(name+".js") + embedded("page.js")
	f.Name = name
	hash := sha256.Sum256([]byte(script))
	f.Style, f.Script, f.ScriptHash = template.CSS(embedded("page.css")), template.JS(script), base64.StdEncoding.EncodeToString(hash[:])
	layout, err := template.New("page").Funcs(template.FuncMap{
		"number": render.Number[int64], "time": render.Time, "join": strings.Join,
	}).Parse(embedded("page.html"))
	if err == nil {
		_, err = layout.Parse(embedded(name + ".html"))
	}
	if err != nil {
		return err
	}
	return layout.Execute(out, content)
}

// commands returns the one that writes the whole comparison, and for each side that is a version the start of a query.
func commands(diff *collection.Diff) (whole string, queries [2]string) {
	whole = "firn diff " + shellWord(diff.Collection)
	for side, version := range []string{diff.From, diff.To} {
		if version != collection.WorkingFiles {
			queries[side] = "firn query " + shellWord(diff.Collection) + " --version " + shellWord(version)
		}
	}
	if diff.To != collection.WorkingFiles {
		whole += " " + shellWord(diff.From) + " " + shellWord(diff.To)
	}
	if len(diff.Key) == 0 {
		whole += " --no-key"
	} else {
		whole += " --key " + shellWord(strings.Join(diff.Key, ","))
	}
	opts := diff.Options()
	for i, value := range []string{strings.Join(opts.Columns, ","), strings.Join(opts.Ignore, ","), opts.Where, strings.Trim(fmt.Sprint(opts.BBox), "[]")} {
		if value != "" {
			whole += " --" + []string{"columns", "ignore", "where", "bbox"}[i] + "=" + shellWord(value)
		}
	}
	if opts.Native {
		whole += " --native"
	}
	return whole + " -o changes.parquet", queries
}

func shellWord(text string) string {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/,", r)
	}
	if !strings.ContainsFunc(text, isSpecial) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func embedded(name string) string {
	content, _ := files.ReadFile(name)                   // the compiler has checked that it is there
	return strings.ReplaceAll(string(content), "\r", "") // a browser hashes the script without them
}

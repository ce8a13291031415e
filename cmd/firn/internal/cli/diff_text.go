package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
)

// shownDiff is a comparison with the rows that are shown by their values.
type shownDiff struct {
	*collection.Diff
	examples []collection.Example
}

func (d shownDiff) differingRows() int64 { return d.Rows.Added + d.Rows.Removed + d.Rows.Changed }

func (d shownDiff) isEmpty() bool {
	return d.Assets.Count()+len(d.Schema) == 0 && d.differingRows() == 0
}

// eachFile visits the assets that differ, with a label such as "added" and its style.
func (d shownDiff) eachFile(visit func(style render.Style, how, name string)) {
	for _, key := range d.Assets.Added {
		visit(render.Green, "added", key)
	}
	for _, key := range d.Assets.Removed {
		visit(render.Red, "removed", key)
	}
	for _, key := range d.Assets.Changed {
		visit(render.Yellow, "changed", key)
	}
	for _, r := range d.Assets.Replaced {
		visit(render.Yellow, "replaced", r.From+" → "+r.To)
	}
	for _, r := range d.Assets.Renamed {
		visit(render.Yellow, "renamed", r.From+" → "+r.To)
	}
}

// changedColumns lists the columns that changed, starting with the one that changed in the most rows.
func (d shownDiff) changedColumns() []string {
	return slices.SortedFunc(maps.Keys(d.Rows.Columns), func(x, y string) int {
		return cmp.Or(cmp.Compare(d.Rows.Columns[y], d.Rows.Columns[x]), cmp.Compare(x, y))
	})
}

func (a *app) printDiff(d shownDiff) {
	out := a.out
	if out.Printf("%s  %s → %s\n", render.Bold.On(d.Collection), d.From, d.To); d.isEmpty() {
		out.Printf("No differences.\n")
		return
	}
	if d.Assets.Count() > 0 {
		out.Printf("\nFiles\n")
		list := a.newFileList()
		d.eachFile(func(style render.Style, how, name string) { list.add(style.On(how), name, "") })
		list.print()
	}
	if len(d.Schema) > 0 {
		out.Printf("\nSchema\n")
	}
	for _, c := range d.Schema {
		if c.Breaking {
			out.Printf("  %s  %s\n", c.Text, render.Red.On("[BREAKING]"))
		} else {
			out.Printf("  %s\n", c.Text)
		}
	}
	a.printRowCounts(d)
	for _, e := range d.examples {
		out.Printf("\n%s\n", render.Bold.On(strings.TrimSpace(string(e.Kind)+" "+a.keyText(e.Key))))
		a.printCells("  ", e.Cells)
	}
}

func (a *app) printRowCounts(d shownDiff) {
	out, rows := a.out, d.Rows
	if d.differingRows() == 0 {
		out.Printf("\nNo rows differ.\n")
		return
	}
	table := &render.Table{Indent: "  ", Right: []int{0}}
	table.Row(render.Green.On(render.Number(rows.Added)), "added")
	table.Row(render.Red.On(render.Number(rows.Removed)), "removed")
	if len(d.Key) == 0 {
		out.Printf("\nRows, by content\n")
		if out.Table(table); rows.Added > 0 && rows.Removed > 0 {
			out.Printf("%s\n", render.Dim.On("A changed row counts as both; --key COLUMN tells them apart."))
		}
		return
	}
	table.Row(render.Yellow.On(render.Number(rows.Changed)), "changed")
	for _, name := range d.changedColumns() {
		table.Row(render.Dim.On(render.Number(rows.Columns[name])), render.Dim.On("  in "+name))
	}
	out.Printf("\nRows, by %s\n", strings.Join(d.Key, " and "))
	out.Table(table)
}

// code puts users' text in a Markdown code span, where it cannot become a link, a mention or HTML.
func code(text string) string {
	if text == "" {
		return ""
	}
	text, fence := render.Safe(text), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// markdown describes comparisons for a pull request.
func (a *app) markdown(diffs []shownDiff) string {
	var sections []string
	for _, d := range diffs {
		sections = append(sections, a.markdownOf(d))
	}
	return cmp.Or(strings.Join(sections, "\n"), "No differences.\n")
}

func (a *app) markdownOf(d shownDiff) string {
	var md strings.Builder
	fmt.Fprintf(&md, "### %s: %s → %s\n\n", code(d.Collection), d.From, d.To)
	if d.isEmpty() {
		return md.String() + "No differences.\n"
	}
	by := "content"
	if len(d.Key) > 0 {
		by = code(strings.Join(d.Key, ", "))
	}
	fmt.Fprintf(&md, "**Rows**, by %s: %s\n", by, rowCountsText(d.Rows.Added, d.Rows.Removed, d.Rows.Changed))
	var columns, schema, files []string
	for _, name := range d.changedColumns() {
		columns = append(columns, code(name)+" in "+render.Count(d.Rows.Columns[name], "row"))
	}
	for _, c := range d.Schema {
		if schema = append(schema, code(c.Text)); c.Breaking {
			schema[len(schema)-1] += " **breaking**"
		}
	}
	d.eachFile(func(_ render.Style, how, name string) { files = append(files, how+" "+code(name)) })
	markdownList(&md, "Changed columns", columns)
	markdownList(&md, "Schema", schema)
	markdownList(&md, "Files", files)
	if len(d.examples) > 0 {
		a.markdownRows(&md, d)
	}
	return md.String()
}

func markdownList(md *strings.Builder, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(md, "\n**%s**\n\n", title)
	}
	for _, item := range items[:min(len(items), longestFileList)] {
		fmt.Fprintf(md, "- %s\n", item)
	}
	if more := len(items) - longestFileList; more > 0 {
		fmt.Fprintf(md, "- and %s more\n", render.Number(more))
	}
}

func (a *app) markdownRows(md *strings.Builder, d shownDiff) {
	const mostCells = 8
	md.WriteString("\n| Row | Column | Old | New |\n|---|---|---|---|\n")
	for _, e := range d.examples {
		row, cells := strings.TrimSpace(string(e.Kind)+" "+code(a.keyText(e.Key))), e.Cells[:min(len(e.Cells), mostCells)]
		if len(cells) == 0 {
			cells = make([]collection.Cell, 1)
		}
		for _, c := range cells {
			before, after := a.cellTexts(c)
			for _, text := range []string{row, code(c.Column), code(before), code(after)} {
				fmt.Fprintf(md, "| %s ", strings.ReplaceAll(text, "|", `\|`))
			}
			md.WriteString("|\n")
			row = ""
		}
		if more := len(e.Cells) - mostCells; more > 0 {
			fmt.Fprintf(md, "| | and %s | | |\n", render.Count(more, "more column"))
		}
	}
	if shown := int64(len(d.examples)); shown < d.differingRows() {
		fmt.Fprintf(md, "\nThese are %s of the %s rows that differ.\n", render.Number(shown), render.Number(d.differingRows()))
	}
}

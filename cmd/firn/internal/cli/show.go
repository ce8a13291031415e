package cli

import (
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/project"
)

// object is a JSON object in a command's data.
type object = map[string]any

// orEmpty makes JSON say [] rather than null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// orNull makes JSON say null rather than "".
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// argument returns an optional positional argument, or "".
func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// collection opens the project and resolves a collection's id or folder. "" stays "".
func (a *app) collection(idOrPath string) (p *project.Project, id string, err error) {
	if p, err = a.project(); err == nil && idOrPath != "" {
		id, err = p.Collection(idOrPath)
	}
	return p, id, err
}

// summary is "1,200 rows in 2 files".
func summary(view *collection.View) string {
	files := render.Count(len(view.Assets), "file")
	if view.Rows == 0 {
		return files
	}
	return render.Count(view.Rows, "row") + " in " + files
}

// fileList is a list of files under a collection's name, cut short unless --verbose.
type fileList struct {
	a     *app
	table render.Table
	count int
}

const longestFileList = 20

func (a *app) newFileList() *fileList { return &fileList{a: a, table: render.Table{Indent: "  "}} }

func (l *fileList) add(state render.Styled, file, remark string) {
	if l.count++; l.count <= longestFileList || l.a.verbose {
		l.table.Row(state, file, render.Dim.On(remark))
	}
}

func (l *fileList) print() {
	l.a.out.Table(&l.table)
	if l.count > longestFileList && !l.a.verbose {
		l.a.out.Printf("  and %s more (-v lists them)\n", render.Number(l.count-longestFileList))
	}
}

package cli

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
)

// valueWidth is how many characters of a value are shown without --verbose.
const valueWidth = 60

func changeLabel(kind collection.ChangeKind) render.Styled {
	styles := map[collection.ChangeKind]render.Style{collection.RowAdded: render.Green, collection.RowRemoved: render.Red, collection.RowChanged: render.Yellow}
	return styles[kind].On(string(kind))
}

// valueText shows a cell's value. Text is quoted only where it could be taken for something else.
func valueText(value json.RawMessage) string {
	var text string
	if !strings.HasPrefix(string(value), `"`) || json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	if text == "" || text == "null" || text != strings.TrimSpace(text) || strings.HasPrefix(text, `"`) {
		return strconv.Quote(text)
	}
	return text
}

// cellTexts shows a cell's old and new values. Long ones are cut round the place where they first differ.
func (a *app) cellTexts(c collection.Cell) (before, after string) {
	texts := [2][]rune{[]rune(valueText(c.Old)), []rune(valueText(c.New))}
	same := 0
	for same < min(len(texts[0]), len(texts[1])) && texts[0][same] == texts[1][same] {
		same++
	}
	cut := func(text []rune) string {
		if a.verbose || max(len(texts[0]), len(texts[1])) <= valueWidth {
			return string(text)
		}
		start := max(same-valueWidth/3, 0)
		end := min(start+valueWidth, len(text))
		return strings.Repeat("…", min(start, 1)) + string(text[start:end]) + strings.Repeat("…", min(len(text)-end, 1))
	}
	return cut(texts[0]), cut(texts[1])
}

// printCells prints a line for each cell: its value, or its old and new ones.
func (a *app) printCells(indent string, cells []collection.Cell) {
	table := &render.Table{Indent: indent}
	for _, c := range cells {
		if before, after := a.cellTexts(c); c.Old != nil && c.New != nil {
			table.Row(render.Dim.On(c.Column), before+" → "+after)
		} else {
			table.Row(render.Dim.On(c.Column), before+after)
		}
	}
	a.out.Table(table)
}

// keyText is "id = 7".
func (a *app) keyText(key []collection.Cell) string {
	var terms []string
	for _, c := range key {
		_, value := a.cellTexts(c)
		terms = append(terms, c.Column+" = "+value)
	}
	return strings.Join(terms, ", ")
}

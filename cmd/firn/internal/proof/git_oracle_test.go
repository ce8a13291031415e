package proof

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// revision is one state of a row. No two have the same value, but for the empty one of a removed row.
type revision struct {
	value  string
	parent *revision
	// added is set once the table has taken in this state, or one that was made from it.
	added bool
}

func (r *revision) text() string {
	if r == nil {
		return ""
	}
	return r.value
}

// sheet is the content of a file or of the table, by row id. Ids are never used again.
type sheet map[string]*revision

func (s sheet) values() map[string]string {
	values := map[string]string{}
	for id, r := range s {
		if r.text() != "" {
			values[id] = r.value
		}
	}
	return values
}

// base returns the true base of a file: each row as it was before the edits that nobody has added.
func (s sheet) base() sheet {
	base := sheet{}
	for id, r := range s {
		for r != nil && !r.added {
			r = r.parent
		}
		base[id] = r
	}
	return base
}

// mergedInto returns the table with the file's edits, and whether any contradicts the table's.
func (s sheet) mergedInto(table sheet) (merged sheet, conflict bool) {
	merged = maps.Clone(table)
	for id, was := range s.base() {
		if ours, theirs := s[id].text(), table[id].text(); ours != was.text() && ours != theirs {
			merged[id], conflict = s[id], conflict || theirs != was.text()
		}
	}
	return merged, conflict
}

func (s sheet) markAdded() {
	for _, r := range s {
		for ; r != nil; r = r.parent {
			r.added = true
		}
	}
}

func sheetText(values map[string]string) string {
	text := "id,v\n"
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if values[id] != "" {
			text += fmt.Sprintf("%s,%s\n", id, values[id])
		}
	}
	return text
}

// sheetValues parses a file. A row that is there twice gets both values.
func sheetValues(text string) map[string]string {
	values := map[string]string{}
	for _, line := range strings.Fields(text) {
		if id, value, _ := strings.Cut(line, ","); id != "id" {
			values[id] += value
		}
	}
	return values
}

// lineage knows where every content came from, wherever Git puts it. It asks Firn nothing.
type lineage struct {
	sheets    map[string]sheet // by their text
	revisions map[string]*revision
}

func (l *lineage) revise(parent *revision) *revision {
	r := &revision{value: fmt.Sprintf("v%d", len(l.revisions)), parent: parent}
	l.revisions[r.value] = r
	return r
}

// remember reports false if other edits have led to the same rows, which nothing could tell apart.
func (l *lineage) remember(s sheet) bool {
	text := sheetText(s.values())
	if l.sheets[text] != nil {
		return false
	}
	l.sheets[text] = s
	return true
}

// of returns the sheet of a file. If that is new, Git has merged it from the sources. It is nil if the file repeats a row.
func (l *lineage) of(text string, sources ...sheet) sheet {
	values, merged := sheetValues(text), sheet{}
	for _, source := range sources {
		for id, r := range source {
			if r != nil && r.value == "" && (merged[id] == nil || r.added) {
				merged[id] = r
			}
		}
	}
	for id, value := range values {
		merged[id] = l.revisions[value]
	}
	l.remember(merged)
	return l.sheets[sheetText(values)]
}

package change

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/internal/suggest"
)

// A RenameHint says that a column was renamed. Both names are dotted.
type RenameHint struct{ Old, New string }

func (h RenameHint) String() string { return h.Old + ":" + h.New }

// ParseRenameHints reads hints written "old:new", for [Options].
func ParseRenameHints(texts []string) (map[string]string, error) {
	hints := map[string]string{}
	for _, text := range texts {
		old, name, _ := strings.Cut(text, ":")
		old, name = strings.TrimSpace(old), strings.TrimSpace(name)
		if old == "" || name == "" {
			return nil, fmt.Errorf("rename hint %q: write old:new", text)
		}
		if _, repeated := hints[old]; repeated {
			return nil, fmt.Errorf("rename hint %q: column %s has a hint already", text, old)
		}
		hints[old] = name
	}
	return hints, nil
}

// A hint is a [RenameHint] whose old column was found.
type hint struct {
	RenameHint
	used bool
}

func (h hint) errorf(format string, args ...any) error {
	return fmt.Errorf("rename hint %s: %s", h.RenameHint, fmt.Sprintf(format, args...))
}

func (m *matching) readHints(hints map[string]string) error {
	m.hints = map[*node]hint{}
	root := m.table.root
	for _, old := range slices.Sorted(maps.Keys(hints)) {
		h := hint{RenameHint: RenameHint{old, hints[old]}}
		n := root.Find(root.Split(old, m.hidden), m.hidden)
		if n == nil {
			return h.errorf("the table has no column %s%s", old, hintAmong(root, old, m.hidden))
		}
		if err := checkStructField(n); err != nil {
			return h.errorf("%v", err)
		}
		m.hints[n] = h
	}
	return nil
}

// declaredRenames maps each member of have to the member of want that names it in renamed_from. A rename is still
// pending if its new name is free, or will be free after another rename.
func (m *matching) declaredRenames(have, want *node) (map[*node]*node, error) {
	var pending []pair
	for _, n := range want.Members {
		if from := m.target.columns[n].RenamedFrom; from != "" && from != n.Name && have.Named(from, m.hidden) != nil {
			pending = append(pending, pair{have.Named(from, m.hidden), n})
		}
	}
	renamed := map[*node]*node{}
	for {
		at := slices.IndexFunc(pending, func(p pair) bool {
			holder := have.Named(p.want.Name, m.hidden)
			return holder == nil || renamed[holder] != nil
		})
		if at < 0 {
			break
		}
		p := pending[at]
		if other := renamed[p.have]; other != nil {
			return nil, fmt.Errorf("columns %s and %s are both renamed_from %s", pathOf(other), pathOf(p.want), p.have.Name)
		}
		renamed[p.have], pending = p.want, slices.Delete(pending, at, at+1)
	}
	for _, p := range pending {
		switch reused := want.Named(p.have.Name, nil); {
		case reused == nil:
			return nil, fmt.Errorf("column %s is renamed_from %s, but the table has both; drop one of them, or remove renamed_from", pathOf(p.want), p.have.Name)
		case m.target.columns[reused].RenamedFrom == p.want.Name:
			return nil, fmt.Errorf("columns %s and %s swap names, and nothing shows whether they have; go by way of a third name", pathOf(p.want), p.have.Name)
		}
	}
	return renamed, nil
}

// useHint finds, among the children of want, the column that n is renamed to.
func (m *matching) useHint(n, want *node) (*node, error) {
	h := m.hints[n]
	// A nested column's new name may be written under either name of its parent.
	path := Path(m.target.root.Split(h.New, nil))
	if !slices.Equal(path[:len(path)-1], pathOf(want)) {
		if path = m.table.root.Split(h.New, m.hidden); !slices.Equal(path[:len(path)-1], pathOf(n.Parent)) {
			return nil, h.errorf("a column cannot move to another parent; write %s:%s", h.Old, pathOf(n).Sibling(path.Leaf()))
		}
	}
	partner := want.Named(path.Leaf(), nil)
	switch {
	case partner == nil:
		return nil, h.errorf("the target has no column %s%s", h.New, hintAmong(m.target.root, h.New, nil))
	case want.Named(n.Name, nil) != nil:
		return nil, h.errorf("the target still has column %s", h.Old)
	case n.Parent.Named(partner.Name, m.hidden) != nil:
		return nil, h.errorf("the table already has column %s; swap or chain names in separate migrations", h.New)
	case slices.ContainsFunc(m.pairs, func(p pair) bool { return p.want == partner }):
		return nil, h.errorf("another hint renames a column to %s too", h.New)
	}
	h.used = true
	m.hints[n] = h
	return partner, nil
}

func (m *matching) checkHintsUsed() error {
	for n := range m.table.root.All() {
		if h, ok := m.hints[n]; ok && !h.used {
			return h.errorf("the target has no struct %s to hold it", pathOf(n.Parent))
		}
	}
	return nil
}

// suggestRenames pairs each removed column with a new column in the same struct that could hold its values. It picks
// the most similar name, or the only candidate.
func (m *matching) suggestRenames() {
	const mostComparisons = 100_000 // beyond this the target is another table, and no edit of this one
	if len(m.missing)*len(m.unlisted) > mostComparisons {
		return
	}
	type candidate struct {
		pair
		likeness float64
	}
	var candidates []candidate
	matches := map[*node]int{}
	for _, p := range m.missing {
		to := p.want.Field(nil).Type
		for _, n := range m.unlisted {
			if n.Parent != p.have {
				continue
			}
			if from := n.Field(m.hidden).Type; Equivalent(from, to) || Promotes(from, to) {
				candidates = append(candidates, candidate{pair{n, p.want}, suggest.Likeness(n.Name, p.want.Name)})
				matches[n]++
				matches[p.want]++
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.likeness, a.likeness) })
	taken := map[*node]bool{}
	for _, c := range candidates {
		alone := m.target.strict && matches[c.have] == 1 && matches[c.want] == 1
		if !taken[c.have] && !taken[c.want] && (alone || c.likeness >= suggest.Alike) {
			taken[c.have], taken[c.want] = true, true
			m.Suggestions = append(m.Suggestions, RenameHint{pathOf(c.have).String(), pathOf(c.want).String()})
		}
	}
}

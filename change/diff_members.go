package change

import (
	"cmp"
	"slices"
)

// defaultsAndOrder gives the columns below have the defaults, and if ordered the order, of those below want. It
// applies each change as it goes, and so comes after all that add, drop and rename columns.
func (d *draft) defaultsAndOrder(w *targetTree, have, want *node, ordered bool) (changes []Change) {
	try := func(c Change) {
		if done, err := d.apply(c); err != nil {
			changes = append(changes, Blocked{Change: c, Reason: err.Error()})
		} else if done != nil {
			changes = append(changes, done)
		}
	}
	byName := make(map[string]*node, len(have.Members))
	for _, n := range have.Visible(d.retired) {
		byName[n.Name] = n
	}
	var wanted []*node
	for _, member := range want.Members {
		n, column := byName[member.Name], w.columns[member]
		if n == nil { // its addition is blocked
			continue
		}
		if wanted = append(wanted, n); column.Default != nil || column.NoDefault {
			try(SetDefault{Path: pathOf(n), Value: column.Default})
		}
		if len(n.Members) > 0 {
			changes = append(changes, d.defaultsAndOrder(w, n, member, ordered)...)
		}
	}
	if !ordered || !have.IsStruct() {
		return changes
	}
	stays := longestInOrder(wanted, have.Members)
	for i, n := range wanted {
		if move := (MoveColumn{Path: pathOf(n)}); !stays[i] {
			if i > 0 {
				move.After = wanted[i-1].Name
			}
			try(move)
		}
	}
	return changes
}

// longestInOrder marks the largest set of wanted columns that can stay where they are.
func longestInOrder(wanted, members []*node) []bool {
	position := make(map[*node]int, len(members))
	for i, n := range members {
		position[n] = i
	}
	var ends []int // for each length, the index that ends the best run of that length
	previous, stays := make([]int, len(wanted)), make([]bool, len(wanted))
	for i, n := range wanted {
		length, _ := slices.BinarySearchFunc(ends, position[n], func(end, at int) int { return cmp.Compare(position[wanted[end]], at) })
		if previous[i] = -1; length > 0 {
			previous[i] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, i)
		}
		ends[length] = i
	}
	if len(ends) > 0 {
		for i := ends[len(ends)-1]; i >= 0; i = previous[i] {
			stays[i] = true
		}
	}
	return stays
}

package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// Options adjust how columns are compared.
type Options struct {
	// RenameHints maps a column's dotted name in the table to its name in the target. Without a hint, a changed
	// name is a drop and an add.
	RenameHints map[string]string
	// Hidden lists field ids to ignore. Retired columns always are.
	Hidden []int
	// ByName matches an Iceberg schema's columns by name, where the default is by field id.
	ByName bool
	// Exact turns differences in nullability and docs from an Arrow or Iceberg schema into changes. By default
	// they are only noted.
	Exact bool
	// AllowDots permits changes to columns with a dot in their name, which a migration file cannot address.
	AllowDots bool
	// Restore, if set, is asked about each new column that has the name and type of a dropped one, by that one's
	// field id. If it says yes, the dropped column comes back with its values.
	Restore func(fieldID int) bool
}

// A Diff lists the changes that make a table match a target.
type Diff struct {
	Changes []Change
	// Kept lists the columns that a contract without strict does not mention.
	Kept []Path
	// Notes describe differences that were left alone.
	Notes []string
	// Suggestions are the drops and adds that look like renames.
	Suggestions []RenameHint
}

// A Target is what [DiffSchema] can compare a table's columns with.
type Target interface {
	*Contract | *arrow.Schema | *iceberg.Schema
}

// DiffSchema compares a table's columns, nested ones included, with a target. Their order does not count.
//
// The changes come as drops, renames and type changes (each by field id), then adds (in the target's order), then
// nullability and docs. They may include some that cannot be applied: see [Obstacle] and [Shape.Vet].
func DiffSchema[T Target](current Shape, target T, opts Options) (*Diff, error) {
	var w *targetTree
	var err error
	switch target := any(target).(type) {
	case *Contract:
		w, err = target.targetTree()
	case *iceberg.Schema:
		w, err = targetTreeOf(target, opts)
	case *arrow.Schema:
		var schema *iceberg.Schema
		if schema, err = SchemaFromArrow(target); err == nil {
			opts.ByName = true
			w, err = targetTreeOf(schema, opts)
		}
	}
	if err != nil {
		return nil, err
	}
	m, err := match(current, w, opts)
	if err != nil {
		return nil, err
	}
	return m.diff(opts)
}

// A matching pairs a table's columns with a target's.
type matching struct {
	Diff
	table  *draft
	target *targetTree
	hidden map[int]bool
	hints  map[*node]hint

	// pinned holds the field ids that the old sort order or identifier fields still use. Only changes from the index
	// release onwards may remove them.
	pinned  []int
	release int

	pairs      []pair
	mismatched []pair
	unlisted   []*node
	missing    []pair // have is the parent that lacks want
}

type pair struct{ have, want *node }

func match(current Shape, w *targetTree, opts Options) (*matching, error) {
	m := &matching{table: current.draft(), target: w, hidden: setOf(opts.Hidden, properties.Retired(current.Properties))}
	if w.byID && len(opts.RenameHints) > 0 {
		return nil, errors.New("rename hints do not apply to an Iceberg schema, whose field ids show what was renamed")
	}
	if err := m.readHints(opts.RenameHints); err != nil {
		return nil, err
	}
	if err := m.pairUp(m.table.root, w.root); err != nil {
		return nil, err
	}
	return m, m.checkHintsUsed()
}

func (m *matching) pairUp(have, want *node) error {
	key := func(n *node) any {
		if m.target.byID && have.Kind() == schematree.Struct {
			return n.ID
		}
		return n.Name
	}
	unmatched := map[any]*node{}
	for _, n := range want.Members {
		unmatched[key(n)] = n
	}
	renamed, err := m.declaredRenames(have, want)
	if err != nil {
		return err
	}
	for _, partner := range renamed {
		delete(unmatched, key(partner))
	}
	for _, n := range have.Visible(m.hidden) {
		partner := cmp.Or(renamed[n], unmatched[key(n)])
		if _, hinted := m.hints[n]; hinted {
			if partner, err = m.useHint(n, want); err != nil {
				return err
			}
		}
		if partner == nil {
			m.unlisted = append(m.unlisted, n)
			continue
		}
		delete(unmatched, key(partner))
		m.pairs = append(m.pairs, pair{n, partner})
		if n.Kind() != partner.Kind() || n.Kind() == schematree.Primitive && !n.Type.Equals(partner.Type) {
			m.mismatched = append(m.mismatched, pair{n, partner})
		} else if err := m.pairUp(n, partner); err != nil {
			return err
		}
	}
	for _, n := range want.Members {
		if unmatched[key(n)] != nil {
			m.missing = append(m.missing, pair{have, n})
		}
	}
	return nil
}

// diff lists the changes. It edits the table's tree as it goes, so that each path is right at its own step.
func (m *matching) diff(opts Options) (*Diff, error) {
	byID := func(a, b pair) int { return cmp.Compare(a.have.ID, b.have.ID) }
	slices.SortFunc(m.pairs, byID)
	slices.SortFunc(m.mismatched, byID)
	slices.SortFunc(m.unlisted, func(a, b *node) int { return cmp.Compare(a.ID, b.ID) })
	if m.target.byID {
		slices.SortFunc(m.missing, func(a, b pair) int { return cmp.Compare(a.want.ID, b.want.ID) })
	} else {
		m.suggestRenames()
	}

	restored := m.restorable(opts)
	postponed := m.dropUnlisted()
	m.rename()
	for _, p := range m.mismatched {
		path, from, to := pathOf(p.have), p.have.Field(m.hidden).Type, p.want.Field(nil).Type
		if conversion := m.target.columns[p.want].Convert; conversion != nil {
			m.add(ConvertColumn{Path: path, From: from, To: to, Conversion: *conversion})
		} else {
			m.add(ChangeType{Path: path, From: from, To: to})
		}
	}
	for _, p := range m.missing {
		path := pathOf(p.have).child(p.want.Name)
		restore, ok := restored[p.want]
		if !ok {
			m.add(AddColumn{Path: path, Type: p.want.Field(nil).Type, Doc: p.want.Doc})
			continue
		}
		restore.Path = path
		if m.add(restore); p.want.Doc != "" && p.want.Doc != restore.Field.Doc {
			m.add(SetDoc{Path: path, Doc: p.want.Doc})
		}
	}
	relaxed := m.annotate()
	m.release = len(m.Changes)
	for _, n := range postponed {
		m.drop(n)
	}
	m.Changes = append(m.Changes, relaxed...)

	for _, c := range m.Changes {
		if err := m.checkExpressible(c, opts); err != nil {
			return nil, err
		}
	}
	return &m.Diff, nil
}

// restorable picks, by target column, the dropped columns that come back in place of new ones.
func (m *matching) restorable(opts Options) map[*node]RestoreColumn {
	restored := map[*node]RestoreColumn{}
	if opts.Restore == nil {
		return restored
	}
	for _, p := range m.missing {
		path := pathOf(p.have).child(p.want.Name)
		switch former, ok := m.table.base.Former(path); {
		case !ok || m.table.retired[former.Field.ID]:
		case Equivalent(former.Field.Type, p.want.Field(nil).Type) && opts.Restore(former.Field.ID):
			restored[p.want] = former
		default:
			m.Notes = append(m.Notes, fmt.Sprintf("column %s starts empty; restore_column would bring back the dropped %s column of that name, with its values",
				path, FormatType(former.Field.Type)))
		}
	}
	return restored
}

func (m *matching) add(c Change) { m.Changes = append(m.Changes, c) }

// dropUnlisted drops the unlisted columns. It returns those that must be dropped later, because they are pinned or
// because their struct would be empty until the new columns are added.
func (m *matching) dropUnlisted() (postponed []*node) {
	for _, n := range m.unlisted {
		switch {
		case !m.target.strict:
			m.Kept = append(m.Kept, pathOf(n))
		case n.HoldsAny(m.pinned), len(n.Parent.Visible(m.hidden)) == 1 && !slices.ContainsFunc(m.missing, func(p pair) bool {
			return p.have == n.Parent && strings.EqualFold(p.want.Name, n.Name)
		}):
			postponed = append(postponed, n)
		default:
			m.drop(n)
		}
	}
	return postponed
}

func (m *matching) drop(n *node) {
	m.add(DropColumn{Path: pathOf(n), Field: n.Field(nil), Position: n.Position(), UsedBy: m.table.usedBy(n)})
	n.Detach()
}

// rename renames parents before their members. It postpones a column while a sibling still has its new name.
func (m *matching) rename() {
	pending := slices.DeleteFunc(slices.Clone(m.pairs), func(p pair) bool { return p.have.Name == p.want.Name })
	slices.SortStableFunc(pending, func(a, b pair) int { return cmp.Compare(len(pathOf(a.have)), len(pathOf(b.have))) })
	to := func(n *node, name string) {
		m.add(RenameColumn{Path: pathOf(n), NewName: name})
		n.Name = name
	}
	for len(pending) > 0 {
		free := slices.IndexFunc(pending, func(p pair) bool {
			return !slices.ContainsFunc(pending, func(q pair) bool { return q.have.Parent == p.have.Parent && q.have.Name == p.want.Name })
		})
		if free < 0 { // a swap
			n := pending[0].have
			to(n, fmt.Sprintf("%s__swap_%d", n.Name, n.ID))
			continue
		}
		to(pending[free].have, pending[free].want.Name)
		pending = slices.Delete(pending, free, free+1)
	}
}

// annotate covers nullability and docs. It returns the changes that must wait, because their column is pinned.
func (m *matching) annotate() (postponed []Change) {
	differs := func(c Change) {
		if m.target.exact {
			m.add(c)
		} else {
			m.Notes = append(m.Notes, fmt.Sprintf("to match the target, you would also %s", c))
		}
	}
	noteRequired := func(path Path, column Column) {
		if column.Required && column.Nullable == nil {
			m.Notes = append(m.Notes, fmt.Sprintf("column %s is optional, since required only means present; to forbid nulls, write nullable: false", path))
		}
	}
	for _, p := range m.pairs {
		column := m.target.columns[p.want]
		switch set := (SetNullable{Path: pathOf(p.have), Nullable: p.have.Required}); {
		case column.Nullable == nil && !p.have.Required:
			noteRequired(set.Path, column)
		case column.Nullable == nil || *column.Nullable != set.Nullable:
		case set.Nullable && p.have.HoldsAny(m.pinned):
			postponed = append(postponed, set)
		default:
			differs(set)
		}
		if column.Doc != nil && *column.Doc != p.have.Doc {
			differs(SetDoc{Path: pathOf(p.have), Doc: *column.Doc, Old: p.have.Doc})
		}
	}
	for _, p := range m.missing {
		path := pathOf(p.have).child(p.want.Name)
		if p.want.Required {
			differs(SetNullable{Path: path})
		}
		noteRequired(path, m.target.columns[p.want])
	}
	return postponed
}

func (m *matching) checkExpressible(c Change, opts Options) error {
	var path Path
	var t iceberg.Type
	switch c := c.(type) {
	case AddColumn:
		path, t = c.Path, c.Type
	case ChangeType:
		path, t = c.Path, c.To
	case ConvertColumn:
		path, t = c.Path, c.To
	case RenameColumn:
		path = c.Path.child(c.NewName)
	case DropColumn:
		path = c.Path
	case SetNullable:
		path = c.Path
	case SetDoc:
		path = c.Path
	}
	if err := checkFormat(t, m.table.base.FormatVersion); err != nil {
		return &RefusedError{Change: c, Reason: err.Error()}
	}
	if !opts.AllowDots && slices.ContainsFunc(path, func(name string) bool { return strings.Contains(name, ".") }) {
		return &RefusedError{Change: c, Reason: "a dot in a column's name would be taken for a path; list a nested column under its struct's fields"}
	}
	return nil
}

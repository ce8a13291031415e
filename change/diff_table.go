package change

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// DiffSpec compares two partition specs over one schema. It matches fields by name, whatever their order, and gives
// the removals, then the additions. One name with two meanings is an error.
func DiffSpec(current, target iceberg.PartitionSpec, schema *iceberg.Schema) ([]Change, error) {
	root := schematree.Of(schema)
	have, err := namedPartitions(partitionFieldsOf(current), root)
	if err != nil {
		return nil, err
	}
	want, err := namedPartitions(partitionFieldsOf(target), root)
	if err != nil {
		return nil, err
	}
	removed, added, err := diffPartitions(have, want)
	return append(removed, added...), err
}

// diffPartitions lets a wanted field without a name match by its source and transform.
func diffPartitions(have, want []PartitionField) (removed, added []Change, err error) {
	kept := map[string]bool{}
	for _, w := range want {
		w.Transform = orIdentity(w.Transform)
		same := func(h PartitionField) bool {
			return slices.Equal(h.Source, w.Source) && h.Transform.Equals(w.Transform)
		}
		at := slices.IndexFunc(have, func(h PartitionField) bool { return h.Name == w.Name || w.Name == "" && same(h) })
		switch {
		case isVoid(w.Transform):
		case at < 0:
			added = append(added, AddPartitionField{w})
		case !same(have[at]):
			return nil, nil, fmt.Errorf("partition field %s is %s in the table and %s in the target; give the new field a new name",
				w.Name, term(have[at].Transform, have[at].Source), term(w.Transform, w.Source))
		default:
			kept[have[at].Name] = true
		}
	}
	for _, h := range have {
		if !kept[h.Name] {
			removed = append(removed, RemovePartitionField{h})
		}
	}
	return removed, added, nil
}

// DiffSortOrder compares two sort orders over one schema. It gives nothing, or one change with the whole new order.
func DiffSortOrder(current, target table.SortOrder, schema *iceberg.Schema) ([]Change, error) {
	var orders [2][]SortField
	for i, order := range []table.SortOrder{current, target} {
		d := Shape{Schema: schema, SortOrder: order}.draft()
		var err error
		if orders[i], err = namedOrder(d.order, d.root); err != nil {
			return nil, err
		}
	}
	if sameOrder(orders[0], orders[1]) {
		return nil, nil
	}
	return []Change{SetSortOrder{Fields: orders[1], Old: orders[0]}}, nil
}

func sameOrder(a, b []SortField) bool {
	return slices.EqualFunc(a, b, func(a, b SortField) bool {
		a, b = a.Complete(), b.Complete()
		return slices.Equal(a.Source, b.Source) && a.Transform.Equals(b.Transform) && a.Direction == b.Direction && a.NullOrder == b.NullOrder
	})
}

// DiffProperties gives a removal for each key that the target lacks, then the new and changed values, each group
// sorted by key. Firn's own properties are ignored.
func DiffProperties(current, target map[string]string) []Change {
	var changes []Change
	for _, key := range slices.Sorted(maps.Keys(current)) {
		if _, kept := target[key]; !kept && !managed(key) {
			changes = append(changes, RemoveProperty{Key: key, Old: new(current[key])})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(target)) {
		set := SetProperty{Key: key, Value: target[key]}
		if old, had := current[key]; had {
			set.Old = &old
		}
		if !managed(key) && (set.Old == nil || *set.Old != set.Value) {
			changes = append(changes, set)
		}
	}
	return changes
}

// DiffTable compares a table with every section that a contract has. The changes are in an order that works, and
// have been through [Shape.Vet]. For a table that does not exist, they are a [CreateTable] and its defaults.
func DiffTable(current Shape, target *Contract, opts Options) (*Diff, error) {
	w, err := target.targetTree()
	if err != nil {
		return nil, err
	}
	if current.Schema == nil {
		current.FormatVersion = cmp.Or(target.FormatVersion, current.FormatVersion, table.DefaultFormatVersion)
		created, changes, err := current.Apply(target.creation(w))
		if err != nil {
			return nil, err
		}
		d := created.draft()
		return &Diff{Changes: append(changes, d.defaultsAndOrder(w, d.root, w.root, false)...)}, nil
	}
	var upgrade []Change
	if current.FormatVersion != 0 && target.FormatVersion > current.FormatVersion {
		upgrade, current.FormatVersion = []Change{UpgradeFormat{target.FormatVersion}}, target.FormatVersion
	}
	if target.Columns == nil {
		w.strict = false
	}
	m, err := match(current, w, opts)
	if err != nil {
		return nil, err
	}
	if target.IdentifierFields != nil {
		m.pinned = slices.Clone(m.table.identifiers)
	}
	if target.SortOrder != nil {
		for _, field := range m.table.order {
			m.pinned = append(m.pinned, field.SourceIDs...)
		}
	}
	diff, err := m.diff(opts)
	if err != nil {
		return nil, err
	}
	l := layoutDiff{before: current.draft(), after: m.table.root, target: target}
	removed, added, err := l.partitions()
	if err != nil {
		return nil, err
	}
	followed := current.Properties
	if len(diff.Changes) > 0 {
		followed = properties.FollowColumns(followed, l.before.visibleSchema(), m.table.visibleSchema())
	}
	d := current.draft()
	diff.Changes = d.vet(slices.Concat(
		removed, diff.Changes[:m.release], l.identifiers(), l.sortOrder(), diff.Changes[m.release:], added,
		DiffProperties(followed, target.merged(followed))))
	diff.Changes = slices.Concat(upgrade, diff.Changes, d.defaultsAndOrder(w, d.root, w.root, target.Ordered))
	if target.Columns == nil {
		diff.Kept = nil
	}
	if target.FormatVersion != 0 && target.FormatVersion < current.FormatVersion {
		diff.Notes = append(diff.Notes, fmt.Sprintf("the table has format %d and the contract says %d; Iceberg has no way back to an earlier format",
			current.FormatVersion, target.FormatVersion))
	}
	return diff, nil
}

// A layoutDiff covers the sections of a contract that refer to columns.
type layoutDiff struct {
	before *draft
	after  *node // the columns that stay, under their new names
	target *Contract
}

// renamed gives the path that a column will have, or nil if it goes.
func (l layoutDiff) renamed(path Path) Path {
	if n := l.after.ByID(l.before.root.Find(path, nil).ID); n != nil {
		return pathOf(n)
	}
	return nil
}

func (l layoutDiff) identifiers() []Change {
	have := l.before.identifierPaths()
	for i := range have {
		have[i] = l.renamed(have[i])
	}
	set := func(paths []Path) []Path {
		return slices.CompactFunc(slices.SortedFunc(slices.Values(paths), slices.Compare), slices.Equal)
	}
	if l.target.IdentifierFields == nil || slices.EqualFunc(set(have), set(l.target.IdentifierFields), slices.Equal) {
		return nil
	}
	return []Change{SetIdentifierFields{Columns: l.target.IdentifierFields}}
}

func (l layoutDiff) partitions() (removed, added []Change, err error) {
	if l.target.Partitioning == nil {
		return nil, nil, nil
	}
	have, err := namedPartitions(l.before.partitions, l.before.root)
	if err != nil {
		return nil, nil, err
	}
	for i := range have {
		have[i].Source = l.renamed(have[i].Source)
	}
	return diffPartitions(have, l.target.Partitioning)
}

func (l layoutDiff) sortOrder() []Change {
	have, err := namedOrder(l.before.order, l.before.root)
	for i := range have {
		have[i].Source = l.renamed(have[i].Source)
	}
	if l.target.SortOrder == nil || err == nil && sameOrder(have, l.target.SortOrder) {
		return nil
	}
	return []Change{SetSortOrder{Fields: l.target.SortOrder}}
}

func (c *Contract) merged(properties map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, properties)
	for key, value := range c.Properties {
		if delete(merged, key); value != nil {
			merged[key] = *value
		}
	}
	return merged
}

func (c *Contract) creation(w *targetTree) CreateTable {
	var identifiers []int
	for _, path := range c.IdentifierFields {
		id := -1 // which CreateTable refuses
		if n := w.root.Find(path, nil); n != nil {
			id = n.ID
		}
		identifiers = append(identifiers, id)
	}
	properties := c.merged(nil)
	if c.FormatVersion != 0 {
		properties[table.PropertyFormatVersion] = strconv.Itoa(c.FormatVersion)
	}
	return CreateTable{
		Schema:       iceberg.NewSchemaWithIdentifiers(0, identifiers, w.root.Fields(nil)...),
		Partitioning: c.Partitioning,
		SortOrder:    c.SortOrder,
		Properties:   properties,
	}
}

// Check lists the ways in which a table breaks the contract: a required column that is absent, a type that differs
// (even one that could be promoted), with Strict a column that is not listed, and any difference in the nullability,
// identifier fields, partitioning, sort order or properties that the contract states. Docs, defaults, order and the
// format are not checked, nor are columns with the hidden field ids.
func (c *Contract) Check(s Shape, hidden ...int) ([]string, error) {
	diff, err := DiffTable(s, c, Options{Hidden: hidden, AllowDots: true})
	if err != nil {
		return nil, err
	}
	w, err := c.targetTree()
	if err != nil {
		return nil, err
	}
	var violations []string
	report := func(format string, args ...any) { violations = append(violations, fmt.Sprintf(format, args...)) }
	for _, step := range diff.Changes {
		if blocked, ok := step.(Blocked); ok {
			step = blocked.Change
		}
		switch step := step.(type) {
		case SetDoc, SetDefault, MoveColumn, UpgradeFormat:
		case AddColumn:
			if w.columns[w.root.Find(step.Path, nil)].Required {
				report("required column %s is missing", step.Path)
			}
		case DropColumn:
			report("column %s is not in the strict contract", step.Path)
		case ConvertColumn:
			report("column %s is %s, not %s", step.Path, FormatType(step.From), FormatType(step.To))
		case ChangeType:
			report("column %s is %s, not %s", step.Path, FormatType(step.From), FormatType(step.To))
		case SetNullable:
			if _, present := s.Find(step.Path); present {
				report("column %s should have nullable: %t", step.Path, step.Nullable)
			}
		default:
			report("to match, the table would have to %s", step)
		}
	}
	return violations, nil
}

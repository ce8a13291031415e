package change

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// A PartitionField is a field of a partition spec, with its source by name.
type PartitionField struct {
	Source    Path
	Transform iceberg.Transform // nil is identity
	Name      string            // empty picks Iceberg's usual name, such as "ts_day"
}

func (f PartitionField) String() string {
	if f.Name == "" {
		return term(f.Transform, f.Source)
	}
	return fmt.Sprintf("%s on %s", f.Name, term(f.Transform, f.Source))
}

// A SortField is a field of a sort order, with its source by name.
type SortField struct {
	Source    Path
	Transform iceberg.Transform   // nil is identity
	Direction table.SortDirection // empty is ascending
	NullOrder table.NullOrder     // empty is first when ascending, last when descending
}

func (f SortField) String() string {
	f = f.Complete()
	return fmt.Sprintf("%s %s %s", term(f.Transform, f.Source), f.Direction, f.NullOrder)
}

// Complete fills in the defaults.
func (f SortField) Complete() SortField {
	f.Transform, f.Direction = orIdentity(f.Transform), cmp.Or(f.Direction, table.SortASC)
	if f.Direction == table.SortDESC {
		f.NullOrder = cmp.Or(f.NullOrder, table.NullsLast)
	}
	f.NullOrder = cmp.Or(f.NullOrder, table.NullsFirst)
	return f
}

func term(transform iceberg.Transform, source Path) string {
	if isIdentity(orIdentity(transform)) {
		return source.String()
	}
	return fmt.Sprintf("%s(%s)", transform, source)
}

func orIdentity(t iceberg.Transform) iceberg.Transform {
	if t == nil {
		return iceberg.IdentityTransform{}
	}
	return t
}

func isIdentity(t iceberg.Transform) bool { return t.Equals(iceberg.IdentityTransform{}) }
func isVoid(t iceberg.Transform) bool     { return t.Equals(iceberg.VoidTransform{}) }

func partitionFieldsOf(spec iceberg.PartitionSpec) []iceberg.PartitionField {
	var fields []iceberg.PartitionField
	for _, field := range spec.Fields() {
		fields = append(fields, field)
	}
	return fields
}

// everyPartitionField yields the fields of the draft's spec and of all earlier ones.
func (d *draft) everyPartitionField() iter.Seq[iceberg.PartitionField] {
	fields := slices.Concat(d.partitions, partitionFieldsOf(d.base.Spec))
	for _, spec := range d.base.Specs {
		fields = append(fields, partitionFieldsOf(spec)...)
	}
	return slices.Values(fields)
}

func mayShareName(field iceberg.PartitionField, column *node) bool {
	return field.SourceID() == column.ID && (isIdentity(field.Transform) || isVoid(field.Transform))
}

func sameTerm(a, b iceberg.PartitionField) bool {
	return slices.Equal(a.SourceIDs, b.SourceIDs) && a.Transform.Equals(b.Transform)
}

// spec builds the partition spec. It reuses an earlier spec that has the same fields, in that spec's order, so that
// removing a field and adding it again gives back exactly the original.
func (d *draft) spec() (spec iceberg.PartitionSpec, known bool) {
	for _, spec := range append([]iceberg.PartitionSpec{d.base.Spec}, d.base.Specs...) {
		fields := partitionFieldsOf(spec)
		if len(fields) == len(d.partitions) && !slices.ContainsFunc(fields, func(f iceberg.PartitionField) bool {
			return !slices.ContainsFunc(d.partitions, f.Equals)
		}) {
			return spec, true
		}
	}
	return iceberg.NewPartitionSpec(d.partitions...), false
}

func (d *draft) transformed(source Path, transform iceberg.Transform) (*node, error) {
	n, err := d.source(source)
	if err == nil && !transform.CanTransform(n.Type) {
		err = fmt.Errorf("%s does not apply to column %s, which is %s", transform, source, FormatType(n.Type))
	}
	return n, err
}

func (c AddPartitionField) apply(d *draft) (Change, error) {
	c.Transform = orIdentity(c.Transform)
	source, err := d.transformed(c.Source, c.Transform)
	if err != nil {
		return nil, err
	}
	field := iceberg.PartitionField{SourceIDs: []int{source.ID}, Transform: c.Transform, Name: c.Name}
	for _, other := range d.partitions {
		if !sameTerm(field, other) {
			continue
		}
		if c.Name == "" || c.Name == other.Name {
			return nil, nil
		}
		if !isVoid(c.Transform) {
			return nil, fmt.Errorf("partition field %s is the same but for its name; remove it first", other.Name)
		}
	}
	if field.Name, err = iceberg.GeneratePartitionFieldName(iceberg.NewSchema(0, d.root.Fields(nil)...), field); err != nil {
		return nil, err
	}
	c.Name = field.Name
	if n := d.root.Find(d.root.Split(c.Name, nil), nil); n != nil && !mayShareName(field, n) {
		return nil, fmt.Errorf("a column is named %s; give the partition field another name", c.Name)
	}
	holder := slices.IndexFunc(d.partitions, func(f iceberg.PartitionField) bool { return f.Name == c.Name })
	if holder >= 0 && !isVoid(d.partitions[holder].Transform) {
		return nil, errors.New("another partition field has that name; choose a new one")
	}
	d.place(field, holder)
	return c, nil
}

// place puts a field into the spec, under its old id if the table had it before. holder is the index of a void
// field that has its name, or -1.
func (d *draft) place(field iceberg.PartitionField, holder int) {
	for past := range d.everyPartitionField() {
		if sameTerm(field, past) && past.Name == field.Name {
			field.FieldID = past.FieldID
		}
	}
	at := slices.IndexFunc(d.partitions, func(f iceberg.PartitionField) bool { return f.FieldID == field.FieldID })
	if holder >= 0 && holder != at {
		void := d.partitions[holder]
		d.partitions[holder] = voided(void, fmt.Sprintf("%s_%d", void.Name, void.FieldID))
	}
	if at >= 0 && isVoid(d.partitions[at].Transform) {
		d.partitions[at] = field
		return
	}
	if d.base.FormatVersion == 1 { // format 1 numbers partition fields by position
		field.FieldID = iceberg.PartitionDataIDStart + len(d.partitions)
	} else if field.FieldID == 0 || at >= 0 {
		field.FieldID = d.lastPartitionID + 1
	}
	d.lastPartitionID = max(d.lastPartitionID, field.FieldID)
	d.partitions = append(d.partitions, field)
}

func voided(f iceberg.PartitionField, name string) iceberg.PartitionField {
	return iceberg.PartitionField{SourceIDs: f.SourceIDs, FieldID: f.FieldID, Name: name, Transform: iceberg.VoidTransform{}}
}

func (c RemovePartitionField) apply(d *draft) (Change, error) {
	at := slices.IndexFunc(d.partitions, func(f iceberg.PartitionField) bool { return f.Name == c.Name })
	if at < 0 {
		return nil, nil
	}
	field := d.partitions[at]
	if source := d.root.ByID(field.SourceID()); source != nil {
		c.Source, c.Transform = pathOf(source), field.Transform
	}
	switch {
	case d.base.FormatVersion != 1:
		d.partitions = slices.Delete(d.partitions, at, at+1)
	case isVoid(field.Transform):
		return nil, nil
	default: // format 1 cannot lose a position
		d.partitions[at] = voided(field, field.Name)
	}
	return c, nil
}

func (c SetSortOrder) apply(d *draft) (Change, error) {
	var order []table.SortField
	for _, field := range c.Fields {
		field = field.Complete()
		source, err := d.transformed(field.Source, field.Transform)
		if err != nil {
			return nil, err
		}
		order = append(order, table.SortField{
			SourceIDs: []int{source.ID}, Transform: field.Transform, Direction: field.Direction, NullOrder: field.NullOrder,
		})
	}
	if slices.EqualFunc(order, d.order, table.SortField.Equals) {
		return nil, nil
	}
	if len(order) > 0 {
		if _, err := table.NewSortOrder(table.InitialSortOrderID, order); err != nil {
			return nil, err
		}
	}
	c.Old, _ = namedOrder(d.order, d.root) // an order that lost its column to another engine may still be replaced
	d.order = order
	return c, nil
}

func namedOrder(order []table.SortField, root *node) ([]SortField, error) {
	var fields []SortField
	for _, field := range order {
		source := root.ByID(field.SourceID())
		if source == nil {
			return nil, fmt.Errorf("the sort order uses field id %d, which is not in the schema", field.SourceID())
		}
		fields = append(fields, SortField{pathOf(source), field.Transform, field.Direction, field.NullOrder})
	}
	return fields, nil
}

// namedPartitions leaves out void fields, which partition nothing.
func namedPartitions(spec []iceberg.PartitionField, root *node) ([]PartitionField, error) {
	var fields []PartitionField
	for _, field := range spec {
		if isVoid(field.Transform) {
			continue
		}
		source := root.ByID(field.SourceID())
		if source == nil {
			return nil, fmt.Errorf("partition field %s uses field id %d, which is not in the schema", field.Name, field.SourceID())
		}
		fields = append(fields, PartitionField{pathOf(source), field.Transform, field.Name})
	}
	return fields, nil
}

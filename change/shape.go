package change

import (
	"errors"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// A Shape is everything about a table but its rows. Treat it as immutable. The zero Shape is a table that does not
// exist yet, and one with only a Schema is enough for comparing columns.
//
// The ids of Schema, Spec and SortOrder themselves mean nothing after [Shape.Apply]: whoever commits them picks
// the id of an equal one, or a new id.
type Shape struct {
	FormatVersion int // 0 turns off the check that the format has a type
	Schema        *iceberg.Schema
	Spec          iceberg.PartitionSpec
	SortOrder     table.SortOrder
	Properties    iceberg.Properties

	LastColumnID    int
	LastPartitionID int
	Schemas         []*iceberg.Schema       // all that the table has had
	Specs           []iceberg.PartitionSpec // likewise

	// CaseSensitive allows sibling columns whose names differ only by case, which Spark cannot read by default.
	CaseSensitive bool
}

// ShapeOf returns the shape of a table.
func ShapeOf(meta table.Metadata) Shape {
	s := Shape{
		FormatVersion: meta.Version(),
		Schema:        meta.CurrentSchema(),
		Spec:          meta.PartitionSpec(),
		SortOrder:     meta.SortOrder(),
		Properties:    meta.Properties(),
		LastColumnID:  meta.LastColumnID(),
		Schemas:       meta.Schemas(),
		Specs:         meta.PartitionSpecs(),
	}
	if id := meta.LastPartitionSpecID(); id != nil {
		s.LastPartitionID = *id
	}
	return s
}

// Resolve turns a dotted name into a path. A dot leads into a nested column unless a column has it in its name.
// The column need not exist.
func (s Shape) Resolve(name string) Path {
	d := s.draft()
	return d.root.Split(name, d.retired)
}

// Find returns the column at path. Retired columns are absent, from nested types too.
func (s Shape) Find(path Path) (iceberg.NestedField, bool) {
	d := s.draft()
	if n := d.find(path); n != nil {
		return n.Field(d.retired), true
	}
	return iceberg.NestedField{}, false
}

// UsedBy names the identifier fields, partition fields and sort order that use the column at path or a member of it.
func (s Shape) UsedBy(path Path) []string {
	d := s.draft()
	if n := d.find(path); n != nil {
		return d.usedBy(n)
	}
	return nil
}

// Former returns the change that restores, as optional, the column that was last dropped or retired at path.
func (s Shape) Former(path Path) (RestoreColumn, bool) {
	d := s.draft()
	parent, err := d.parentOf(path)
	if err != nil {
		return RestoreColumn{}, false
	}
	var last *node
	for _, schema := range append(slices.Clone(s.Schemas), s.Schema) {
		then := schematree.Of(schema)
		if parent.Parent != nil {
			if then = then.ByID(parent.ID); then == nil {
				continue
			}
		}
		n := then.Named(path.Leaf(), nil)
		if n != nil && (d.retired[n.ID] || d.root.ByID(n.ID) == nil) && (last == nil || n.ID >= last.ID) {
			last = n
		}
	}
	if last == nil {
		return RestoreColumn{}, false
	}
	last.Required = false
	return RestoreColumn{Path: path, Field: last.Field(nil), Position: last.Position()}, true
}

// Apply returns the shape after the changes, and the changes that took effect, with their found fields filled in. It
// skips a change that the table already has. The error is a [*RefusedError].
func (s Shape) Apply(changes ...Change) (Shape, []Change, error) {
	d := s.draft()
	var applied []Change
	for i, c := range changes {
		d.following = changes[i+1:]
		done, err := d.apply(c)
		if err != nil {
			return s, nil, &RefusedError{Change: c, Reason: err.Error()}
		}
		if done != nil {
			applied = append(applied, done)
		}
	}
	if len(applied) == 0 {
		return s, nil, nil
	}
	next, err := d.shape()
	if err != nil {
		return s, nil, &RefusedError{Change: applied[len(applied)-1], Reason: err.Error()}
	}
	return next, applied, nil
}

// Vet tries the changes in order, and returns them with their found fields filled in and each that [Shape.Apply]
// would refuse wrapped in [Blocked].
func (s Shape) Vet(changes []Change) []Change { return s.draft().vet(changes) }

func (d *draft) vet(changes []Change) []Change {
	vetted := slices.Clone(changes)
	for i, c := range changes {
		if done, err := d.apply(c); err != nil {
			vetted[i] = Blocked{Change: c, Reason: err.Error()}
		} else if done != nil {
			vetted[i] = done
		}
	}
	return vetted
}

// A draft is a shape being edited. A refused change leaves it as it was.
type draft struct {
	base        Shape
	root        *node
	identifiers []int
	retired     map[int]bool
	partitions  []iceberg.PartitionField
	order       []table.SortField
	properties  iceberg.Properties

	lastColumnID, lastPartitionID int
	// following holds the changes that must succeed or fail together with the one being applied.
	following []Change
}

func (s Shape) draft() *draft {
	d := &draft{
		base:            s,
		root:            emptyTree(),
		retired:         setOf(properties.Retired(s.Properties)),
		partitions:      partitionFieldsOf(s.Spec),
		properties:      iceberg.Properties{},
		lastColumnID:    s.LastColumnID,
		lastPartitionID: max(s.LastPartitionID, iceberg.PartitionDataIDStart-1),
	}
	if s.Schema != nil {
		d.root = schematree.Of(s.Schema)
		d.identifiers = slices.Clone(s.Schema.IdentifierFieldIDs)
	}
	for n := range d.root.All() {
		d.lastColumnID = max(d.lastColumnID, n.ID)
	}
	for field := range d.everyPartitionField() {
		d.lastPartitionID = max(d.lastPartitionID, field.FieldID)
	}
	for _, field := range s.SortOrder.Fields() {
		d.order = append(d.order, field)
	}
	maps.Copy(d.properties, s.Properties)
	return d
}

func (d *draft) apply(c Change) (Change, error) {
	if _, creates := c.(CreateTable); !creates && len(d.root.Members) == 0 && d.base.Schema == nil {
		return nil, errors.New("the table does not exist")
	}
	switch c.(type) {
	case RenameColumn, DropColumn:
		return d.applyWithProperties(c)
	}
	return c.apply(d)
}

func (c Blocked) apply(*draft) (Change, error) { return nil, errors.New(c.Reason) }

func (d *draft) shape() (Shape, error) {
	s := d.base
	s.Schema = iceberg.NewSchemaWithIdentifiers(0, d.identifiers, d.root.Fields(nil)...)
	if d.base.Schema != nil && s.Schema.Equals(d.base.Schema) {
		s.Schema = d.base.Schema
	} else {
		s.Schemas = append(slices.Clone(s.Schemas), s.Schema)
		if err := d.extendNameMapping(); err != nil {
			return s, err
		}
	}
	s.LastColumnID, s.LastPartitionID = d.lastColumnID, d.lastPartitionID

	var known bool
	if s.Spec, known = d.spec(); !known {
		s.Specs = append(slices.Clone(s.Specs), s.Spec)
	}
	if len(d.order) == 0 {
		s.SortOrder = table.UnsortedSortOrder
	} else {
		var err error
		if s.SortOrder, err = table.NewSortOrder(max(s.SortOrder.OrderID(), table.InitialSortOrderID), d.order); err != nil {
			return s, err
		}
	}

	s.Properties = d.properties
	delete(s.Properties, properties.RetiredKey)
	if len(d.retired) > 0 {
		s.Properties[properties.RetiredKey] = properties.FormatRetired(slices.Sorted(maps.Keys(d.retired)))
	}
	return s, nil
}

func (c CreateTable) apply(d *draft) (Change, error) {
	if d.base.Schema != nil || len(d.root.Members) > 0 {
		return nil, nil
	}
	created := d.base.draft()
	created.root = schematree.Of(c.Schema)
	var identifiers []Path
	for _, id := range c.Schema.IdentifierFieldIDs {
		n := created.root.ByID(id)
		if n == nil {
			return nil, errors.New("an identifier field is not in the schema")
		}
		identifiers = append(identifiers, pathOf(n))
	}
	if err := created.checkNew(created.root); err != nil {
		return nil, err
	}
	created.root.Number(&created.lastColumnID)

	steps := []Change{SetIdentifierFields{Columns: identifiers}, SetSortOrder{Fields: c.SortOrder}}
	for _, field := range c.Partitioning {
		steps = append(steps, AddPartitionField{field})
	}
	for _, key := range slices.Sorted(maps.Keys(c.Properties)) {
		if key != table.PropertyFormatVersion {
			steps = append(steps, SetProperty{Key: key, Value: c.Properties[key]})
		}
	}
	for _, step := range steps {
		if _, err := step.apply(created); err != nil {
			return nil, &RefusedError{Change: step, Reason: err.Error()}
		}
	}
	*d = *created
	return c, nil
}

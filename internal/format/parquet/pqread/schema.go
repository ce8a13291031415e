package pqread

import (
	"context"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

const fieldIDKey = "PARQUET:field_id"

// place is where a node lies in the schema.
type place struct {
	written  writtenField
	def      uint8      // the definition level at which its parent is present
	position levelRange // of the nearest list round it, or of the row
}

// element is the place of what repeats in a list here.
func (at place) element() place {
	return place{at.written.child(0), at.def + 1, levelRange{at.def + 1, at.position.maxRep + 1}}
}

// newField describes a node that is a column, or a member of a struct.
func (p *File) newField(ctx context.Context, node schema.Node, at place) (*field, error) {
	switch node.RepetitionType() {
	case parquet.Repetitions.Repeated: // a list with no annotation
		element, err := p.newValue(ctx, node, at.element())
		if err != nil {
			return nil, err
		}
		element.Metadata = withoutID(element.Metadata)
		return p.newList(node, at, element), nil
	case parquet.Repetitions.Optional:
		at.def++
	}
	return p.newValue(ctx, node, at)
}

func withoutID(meta arrow.Metadata) arrow.Metadata {
	pairs := meta.ToMap()
	delete(pairs, fieldIDKey)
	return arrow.MetadataFrom(pairs)
}

// newValue describes a node whose own repetition has been counted in at.
func (p *File) newValue(ctx context.Context, node schema.Node, at place) (*field, error) {
	group, ok := node.(*schema.GroupNode)
	if !ok {
		leaf := len(p.leaves)
		t, err := p.leafType(ctx, leaf, at.written)
		p.leaves = append(p.leaves, t)
		f := p.describe(node, at, t.stored, t.original)
		f.leaf, f.leaves = leaf, 1
		return f, err
	}
	_, isList := node.LogicalType().(schema.ListLogicalType)
	_, isMap := node.LogicalType().(schema.MapLogicalType)
	if !isList && !isMap {
		return p.newStruct(ctx, group, at)
	}
	if group.NumFields() != 1 || group.Field(0).RepetitionType() != parquet.Repetitions.Repeated {
		return nil, malformed(node)
	}
	var element *field
	var err error
	switch repeated, isGroup := group.Field(0).(*schema.GroupNode); {
	case isMap && isGroup && repeated.NumFields() == 2:
		return p.newMap(ctx, group, repeated, at)
	case isGroup && repeated.NumFields() == 1 && !isLegacyElement(repeated, node.Name()):
		element, err = p.newField(ctx, repeated.Field(0), at.element())
	default:
		element, err = p.newValue(ctx, group.Field(0), at.element())
	}
	if err != nil {
		return nil, err
	}
	return p.newList(node, at, element), nil
}

// isLegacyElement applies the format's rules for lists from before the three-level layout, in which
// the repeated group is the element itself.
func isLegacyElement(repeated *schema.GroupNode, list string) bool {
	_, isList := repeated.LogicalType().(schema.ListLogicalType)
	return isList || repeated.Name() == "array" || repeated.Name() == list+"_tuple"
}

func malformed(node schema.Node) error {
	return UnsupportedError(fmt.Sprintf("%q is not laid out as a Parquet %s is; save it again with a current Parquet writer", node.Path(), node.LogicalType()))
}

func (p *File) newList(node schema.Node, at place, element *field) *field {
	element.Name = "element"
	return p.describe(node, at, arrow.ListOfField(element.Field), nil).holding(element)
}

func (p *File) newMap(ctx context.Context, node, repeated *schema.GroupNode, at place) (*field, error) {
	if repeated.Field(0).RepetitionType() != parquet.Repetitions.Required {
		return nil, malformed(node)
	}
	entries, err := p.newStruct(ctx, repeated, at.element())
	if err != nil {
		return nil, err
	}
	key, value := entries.children[0].Field, entries.children[1].Field
	key.Name, key.Nullable, value.Name = "key", false, "value"
	t := arrow.MapOfFields(key, value)
	entries.Type = t.Elem()
	return p.describe(node, at, t, nil).holding(entries), nil
}

func (p *File) newStruct(ctx context.Context, group *schema.GroupNode, at place) (*field, error) {
	if group.NumFields() == 0 {
		return nil, UnsupportedError(fmt.Sprintf("the struct %q has no fields; remove it", group.Name()))
	}
	children, members := make([]*field, group.NumFields()), make([]arrow.Field, group.NumFields())
	for i := range children {
		var err error
		if children[i], err = p.newField(ctx, group.Field(i), place{at.written.child(i), at.def, at.position}); err != nil {
			return nil, err
		}
		members[i] = children[i].Field
	}
	return p.describe(group, at, arrow.StructOf(members...), nil).holding(children...), nil
}

func (p *File) describe(node schema.Node, at place, stored, original arrow.DataType) *field {
	meta := map[string]string{}
	if !p.options.Input && node.FieldID() >= 0 {
		meta[fieldIDKey] = strconv.Itoa(int(node.FieldID()))
	}
	if original != nil {
		meta[TypeKey] = original.String()
	}
	return &field{
		Field:    arrow.Field{Name: node.Name(), Type: stored, Nullable: true, Metadata: arrow.MetadataFrom(meta)},
		position: at.position, validDef: at.def,
	}
}

func (f *field) holding(children ...*field) *field {
	f.children, f.leaf = children, children[0].leaf
	for _, child := range children {
		f.leaves += child.leaves
	}
	return f
}

// Package schematree holds an Iceberg schema as a tree that can be edited in place.
package schematree

import (
	"iter"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// Kind tells the nested types apart.
type Kind int

// The kinds of type.
const (
	Primitive Kind = iota
	Struct
	List
	Map
)

// KindOf returns the kind of a type.
func KindOf(t iceberg.Type) Kind {
	switch t.(type) {
	case *iceberg.StructType:
		return Struct
	case *iceberg.ListType:
		return List
	case *iceberg.MapType:
		return Map
	}
	return Primitive
}

// MembersOf returns a struct's fields, a list's element, or a map's key and value.
func MembersOf(t iceberg.Type) []iceberg.NestedField {
	if nested, ok := t.(iceberg.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

// Nested is the inverse of [KindOf] and [MembersOf].
func Nested(k Kind, members []iceberg.NestedField) iceberg.Type {
	switch k {
	case List:
		return &iceberg.ListType{ElementID: members[0].ID, Element: members[0].Type, ElementRequired: members[0].Required}
	case Map:
		key, value := members[0], members[1]
		return &iceberg.MapType{KeyID: key.ID, KeyType: key.Type, ValueID: value.ID, ValueType: value.Type, ValueRequired: value.Required}
	}
	return &iceberg.StructType{FieldList: members}
}

// Node is a field, with whatever state its user keeps for each. The root is a struct without a
// name or parent. Methods that take a set of hidden field ids leave those fields out.
type Node[S any] struct {
	// NestedField's Type tells only the kind of a nested field; Members has the rest.
	iceberg.NestedField
	Parent  *Node[S]
	Members []*Node[S]
	State   S
}

// Field is a node without state.
type Field = Node[struct{}]

// Root returns the tree of a schema with these fields.
func Root[S any](fields ...iceberg.NestedField) *Node[S] {
	return New[S](iceberg.NestedField{Required: true, Type: &iceberg.StructType{FieldList: fields}}, nil)
}

// Of returns the tree of a schema, without the hidden fields.
func Of(schema *iceberg.Schema, hidden ...int) *Field {
	return Root[struct{}](schema.Fields()...).Without(hidden)
}

// VisibleSchema returns a schema without the hidden fields.
func VisibleSchema(schema *iceberg.Schema, hidden []int) *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, Of(schema, hidden...).Fields(nil)...)
}

// New returns the tree of a field. It does not add it to the parent's members.
func New[S any](field iceberg.NestedField, parent *Node[S]) *Node[S] {
	n := &Node[S]{NestedField: field, Parent: parent}
	for _, member := range MembersOf(field.Type) {
		n.Members = append(n.Members, New(member, n))
	}
	return n
}

// Without removes the fields with these ids from below n, and returns n.
func (n *Node[S]) Without(ids []int) *Node[S] {
	for above := range n.All() {
		above.Members = slices.DeleteFunc(above.Members, func(member *Node[S]) bool { return slices.Contains(ids, member.ID) })
	}
	return n
}

// Kind returns the kind of the node's type.
func (n *Node[S]) Kind() Kind { return KindOf(n.Type) }

// IsStruct reports whether the node is a struct, as the root is.
func (n *Node[S]) IsStruct() bool { return n.Kind() == Struct }

// Field returns the node as it is now.
func (n *Node[S]) Field(hidden map[int]bool) iceberg.NestedField {
	field := n.NestedField
	if n.Kind() != Primitive {
		field.Type = Nested(n.Kind(), n.Fields(hidden))
	}
	return field
}

// Fields returns the members as they are now.
func (n *Node[S]) Fields(hidden map[int]bool) []iceberg.NestedField {
	fields := make([]iceberg.NestedField, 0, len(n.Members))
	for _, member := range n.Visible(hidden) {
		fields = append(fields, member.Field(hidden))
	}
	return fields
}

// Visible returns a copy of the list of members.
func (n *Node[S]) Visible(hidden map[int]bool) []*Node[S] {
	return slices.DeleteFunc(slices.Clone(n.Members), func(member *Node[S]) bool { return hidden[member.ID] })
}

// Names lists the names from the root down to the node.
func (n *Node[S]) Names() []string {
	if n.Parent == nil {
		return nil
	}
	return append(n.Parent.Names(), n.Name)
}

// Path is the node's dotted name.
func (n *Node[S]) Path() string { return strings.Join(n.Names(), ".") }

// MemberPath is the dotted name that a member of that name would have.
func (n *Node[S]) MemberPath(name string) string { return strings.Join(append(n.Names(), name), ".") }

// All yields the node and everything below it, parents first.
func (n *Node[S]) All() iter.Seq[*Node[S]] {
	return func(yield func(*Node[S]) bool) { n.Every(yield) }
}

// Every reports whether the node and everything below it pass a test. It stops at the first that fails.
func (n *Node[S]) Every(test func(*Node[S]) bool) bool {
	return test(n) && !slices.ContainsFunc(n.Members, func(member *Node[S]) bool { return !member.Every(test) })
}

// Walk visits everything below the node, parents first.
func (n *Node[S]) Walk(visit func(*Node[S])) {
	for _, member := range n.Members {
		visit(member)
		member.Walk(visit)
	}
}

// Index returns everything below the node, by field id.
func (n *Node[S]) Index() map[int]*Node[S] {
	byID := map[int]*Node[S]{}
	n.Walk(func(below *Node[S]) { byID[below.ID] = below })
	return byID
}

// IDs lists the ids of the node and of everything below it.
func (n *Node[S]) IDs() (ids []int) {
	for below := range n.All() {
		ids = append(ids, below.ID)
	}
	return ids
}

// ByID finds a field at or below the node, or returns nil.
func (n *Node[S]) ByID(id int) *Node[S] {
	for below := range n.All() {
		if below.ID == id && below.Parent != nil {
			return below
		}
	}
	return nil
}

// HoldsAny reports whether one of the fields is at or below the node.
func (n *Node[S]) HoldsAny(ids []int) bool {
	return slices.ContainsFunc(ids, func(id int) bool { return n.ByID(id) != nil })
}

// Member returns the first member that matches, or nil.
func (n *Node[S]) Member(match func(*Node[S]) bool) *Node[S] {
	if i := slices.IndexFunc(n.Members, match); i >= 0 {
		return n.Members[i]
	}
	return nil
}

// Named returns the member of that name, or nil.
func (n *Node[S]) Named(name string, hidden map[int]bool) *Node[S] {
	return n.Member(func(member *Node[S]) bool { return member.Name == name && !hidden[member.ID] })
}

// Find follows names down from the node, and returns nil if one is missing.
func (n *Node[S]) Find(names []string, hidden map[int]bool) *Node[S] {
	for _, name := range names {
		if n = n.Named(name, hidden); n == nil {
			return nil
		}
	}
	return n
}

// Split splits a dotted name into names below the node, which may have dots of their own. They need not all exist.
func (n *Node[S]) Split(dotted string, hidden map[int]bool) []string {
	if n.Named(dotted, hidden) != nil {
		return []string{dotted}
	}
	for _, member := range n.Members {
		if rest, ok := strings.CutPrefix(dotted, member.Name+"."); ok && member.Kind() != Primitive && !hidden[member.ID] {
			return append([]string{member.Name}, member.Split(rest, hidden)...)
		}
	}
	if n.Kind() == List || n.Kind() == Map { // Iceberg lets "items.price" stand for "items.element.price"
		if member := n.Members[len(n.Members)-1]; member.Kind() != Primitive {
			return append([]string{member.Name}, member.Split(dotted, hidden)...)
		}
	}
	return strings.Split(dotted, ".")
}

// Position is the node's place among its parent's members.
func (n *Node[S]) Position() int { return slices.Index(n.Parent.Members, n) }

// Detach removes the node from its parent's members.
func (n *Node[S]) Detach() {
	at := n.Position()
	n.Parent.Members = slices.Delete(n.Parent.Members, at, at+1)
}

// IsRepeated reports whether the node lies inside a list or map.
func (n *Node[S]) IsRepeated() bool {
	return n.Parent != nil && (!n.Parent.IsStruct() || n.Parent.IsRepeated())
}

// InMapKey reports whether the node is, or lies inside, the key of a map.
func (n *Node[S]) InMapKey() bool {
	return n.Parent != nil && (n.Parent.Kind() == Map && n.Parent.Members[0] == n || n.Parent.InMapKey())
}

// Number gives everything below the node a fresh id, siblings before their members as other engines do.
func (n *Node[S]) Number(last *int) {
	for _, member := range n.Members {
		*last++
		member.ID = *last
	}
	for _, member := range n.Members {
		member.Number(last)
	}
}

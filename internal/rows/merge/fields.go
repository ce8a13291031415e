package merge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// field is a field of the table that our side or theirs has, with the id, name and type that the merge gives it.
type field = schematree.Node[origins]

type origins struct {
	// of holds the field as each side has it, or nil.
	of [3]*schematree.Field
	// from is the side that gives the id and the type.
	from int
	// readable marks the sides whose values fit the merged type.
	readable [3]bool
}

// threeWay returns the value of the side that changed it, and theirs if both did.
func threeWay[T comparable](base, ours, theirs T) T {
	if theirs == base {
		return ours
	}
	return theirs
}

// threeWaySet returns the items that both sides have or one added, theirs first.
func threeWaySet[T comparable](base, ours, theirs []T) (merged []T) {
	for _, item := range slices.Concat(theirs, ours) {
		if threeWay(slices.Contains(base, item), slices.Contains(ours, item), slices.Contains(theirs, item)) && !slices.Contains(merged, item) {
			merged = append(merged, item)
		}
	}
	return merged
}

// mergeFields lines up the columns of the three versions.
func (v *Versions) mergeFields() error {
	v.root, v.notices = schematree.Root[origins](), nil
	for side, version := range v.sides {
		v.root.State.of[side], v.fieldOf[side] = schematree.Of(version.Schema), map[int]*field{}
		v.retyped[side] = retypedSince(v.sides[Base].View, version.View)
	}
	return v.mergeMembers(v.root)
}

func (v *Versions) mergeMembers(parent *field) error {
	for _, side := range []int{Theirs, Ours, Base} { // their side decides the column order
		if of := parent.State.of[side]; of != nil && of.Kind() == parent.Kind() {
			v.alignMembers(parent, side, of.Members)
		}
	}
	parent.Members = slices.DeleteFunc(parent.Members, func(f *field) bool { return f.State.of[Ours] == nil && f.State.of[Theirs] == nil })
	for _, f := range parent.Members {
		if err := v.mergeField(f); err != nil {
			return err
		}
		if err := v.mergeMembers(f); err != nil {
			return err
		}
	}
	for _, f := range parent.Members {
		taken := func(name string) bool {
			return parent.Member(func(other *field) bool { return other != f && other.Name == name }) != nil
		}
		if isDropped(f) {
			f.Name = history.FreeName(f.Name, taken)
		}
	}
	for _, f := range parent.Members {
		if parent.Named(f.Name, nil) != f {
			return unmergeable("two different columns would be named %s; rename one of them first", f.Path())
		}
	}
	return nil
}

// alignMembers matches a side's fields with those so far: by id, and the rest as an add would.
func (v *Versions) alignMembers(parent *field, side int, members []*schematree.Field) {
	rest := slices.Clone(members)
	baseID := func(side int, f *schematree.Field) int { return cmp.Or(v.retyped[side][f.ID], f.ID) }
	for _, same := range []func(own, other *schematree.Field, of int) bool{
		func(own, other *schematree.Field, _ int) bool { return own.ID == other.ID },
		func(own, other *schematree.Field, of int) bool { return baseID(side, own) == baseID(of, other) },
		func(own, other *schematree.Field, _ int) bool { return own.Name == other.Name },
		func(own, other *schematree.Field, _ int) bool { return strings.EqualFold(own.Name, other.Name) },
		func(own, other *schematree.Field, of int) bool {
			return own.ID == v.sides[side].primary() && other.ID == v.sides[of].primary()
		},
	} {
		rest = slices.DeleteFunc(rest, func(own *schematree.Field) bool {
			f := parent.Member(func(f *field) bool {
				for of, other := range f.State.of {
					if f.State.of[side] == nil && other != nil && same(own, other, of) {
						return true
					}
				}
				return false
			})
			if f != nil {
				f.State.of[side] = own
			}
			return f != nil
		})
	}
	for _, own := range rest {
		f := &field{Parent: parent}
		f.State.of[side], parent.Members = own, append(parent.Members, f)
	}
}

// isDropped reports whether one side dropped a field.
func isDropped(f *field) bool {
	return f.State.of[Base] != nil && (f.State.of[Ours] == nil || f.State.of[Theirs] == nil)
}

// mergedAttribute does a three-way merge of one attribute of a field, such as its name.
func mergedAttribute[T comparable](f *field, get func(side int, of *schematree.Field) T) T {
	switch of := f.State.of; {
	case of[Ours] == nil, of[Base] == nil && of[Theirs] != nil:
		return get(Theirs, of[Theirs])
	case of[Theirs] == nil:
		return get(Ours, of[Ours])
	default:
		return threeWay(get(Base, of[Base]), get(Ours, of[Ours]), get(Theirs, of[Theirs]))
	}
}

func (v *Versions) mergeField(f *field) (err error) {
	s := &f.State
	if s.from, err = v.chooseType(f); err != nil {
		return err
	}
	f.NestedField = s.of[s.from].NestedField
	f.Name = mergedAttribute(f, func(_ int, of *schematree.Field) string { return of.Name })
	f.Doc = mergedAttribute(f, func(_ int, of *schematree.Field) string { return of.Doc })
	f.Required = mergedAttribute(f, func(_ int, of *schematree.Field) bool { return of.Required })
	for side, of := range s.of {
		if of != nil {
			s.readable[side] = of.ID == f.ID || !v.sides[side].isUntyped(of) && (v.holds(f, s.from, side) || v.converts(f, s.from, side))
			v.fieldOf[side][of.ID] = f
		}
	}
	if ours := s.of[Ours]; ours != nil && s.of[Base] != nil && ours.Name != s.of[Base].Name && ours.Name != f.Name {
		v.notices = append(v.notices, fmt.Sprintf("column %s was renamed to %s on one side and to %s on the other; it is now %[3]s", s.of[Base].Path(), ours.Name, f.Name))
	}
	return nil
}

// chooseType returns the side whose id and type a field takes: the one that changed them, if the other's values fit.
func (v *Versions) chooseType(f *field) (int, error) {
	of, first := f.State.of, Theirs
	switch {
	case of[Ours] == nil:
		return Theirs, nil
	case of[Theirs] == nil:
		return Ours, nil
	case v.isAsInBase(f, Theirs) && !v.isAsInBase(f, Ours):
		first = Ours
	}
	for _, side := range []int{first, opposite(first)} {
		other := opposite(side)
		switch isEmpty := v.sides[other].isUntyped(of[other]); {
		case !isEmpty && v.sides[side].isUntyped(of[side]):
		case of[side].ID == of[other].ID && !of[side].Type.Equals(of[other].Type) && change.Promotes(of[side].Type, of[other].Type): // Iceberg never narrows
		case isEmpty, v.holds(f, side, other), v.converts(f, side, other), !v.bringsValues(other, of[other]):
			return side, nil
		}
	}
	ours, theirs := v.options.shown(Ours), v.options.shown(Theirs)
	return 0, typeClash{refusal(fmt.Sprintf("column %s is %s on our side and %s on theirs", of[ours].Path(), v.sides[ours].describe(of[ours]), v.sides[theirs].describe(of[theirs])))}
}

// typeClash means that both sides bring values to a column, and neither's type holds them all.
type typeClash struct{ refusal }

func (v *Versions) isAsInBase(f *field, side int) bool {
	was, is := f.State.of[Base], f.State.of[side]
	return was != nil && was.ID == is.ID && v.sides[Base].describe(was) == v.sides[side].describe(is) && v.agreeOnGeometry(f, Base, side)
}

func (v *Versions) agreeOnGeometry(f *field, a, b int) bool {
	x, y := v.sides[a].geometry(f.State.of[a].ID), v.sides[b].geometry(f.State.of[b].ID)
	return x == nil && y == nil || x != nil && y != nil && x.Agrees(*y)
}

// holds reports whether one side's type for a field can hold every value of the other side's type.
func (v *Versions) holds(f *field, side, other int) bool {
	own, their := f.State.of[side], f.State.of[other]
	if own.Kind() != schematree.Primitive || their.Kind() != schematree.Primitive {
		return own.Kind() == their.Kind()
	}
	a, b := v.sides[side].arrowField(own), v.sides[other].arrowField(their)
	t := wider(a, b)
	becomesText := a.Type.ID() == arrow.STRING && b.Type.ID() != arrow.STRING // only a top-level column can be converted to text
	return t != nil && arrow.TypeEqual(t, a.Type) && v.agreeOnGeometry(f, side, other) && (!becomesText || f.Parent == v.root)
}

// converts reports whether a migration on one side changed a column's type. That type wins, and the other
// side's values are converted to it.
func (v *Versions) converts(f *field, side, other int) bool {
	was, own, their := f.State.of[Base], f.State.of[side], f.State.of[other]
	if counterpart := f.State.of[opposite(side)]; other == Base && (counterpart == nil || counterpart.ID != was.ID) { // neither side still has the base's field
		return false
	}
	return was != nil && own.ID != was.ID && !v.sides[side].owns(own.ID) && f.Parent == v.root &&
		own.Kind() == schematree.Primitive && their.Kind() == schematree.Primitive && v.agreeOnGeometry(f, side, other)
}

// bringsValues reports whether a side has changed an asset that may have values in one of its fields.
func (v *Versions) bringsValues(side int, of *schematree.Field) bool {
	return slices.ContainsFunc(v.assets, func(a *tracked) bool {
		return a.winner != opposite(side) && a.hasChanges(side) && (slices.Contains(a.states[side].Fields, of.ID) || !v.sides[side].owns(of.ID) || v.sides[side].Foreign)
	})
}

// movesFields reports whether a field of the base has another id on some side. Rows that both sides have may then read differently in each.
func (v *Versions) movesFields() bool {
	return !v.root.Every(func(f *field) bool {
		of := f.State.of
		return of[Base] == nil || of[Ours] == nil || of[Theirs] == nil || of[Ours].ID == of[Theirs].ID
	})
}

// mergedID returns the id that one of a side's fields has in the merge.
func (v *Versions) mergedID(side, id int) int {
	if f := v.fieldOf[side][id]; f != nil {
		return f.ID
	}
	return id
}

func (v *Versions) mergedIDs(side int, ids []int) []int {
	merged := make([]int, len(ids))
	for i, id := range ids {
		merged[i] = v.mergedID(side, id)
	}
	slices.Sort(merged)
	return merged
}

// owns reports whether an add created a field, and so may drop or retype it.
func (v *version) owns(id int) bool { return slices.Contains(v.Record.Owned, id) }

func (v *version) geometry(id int) *history.GeometryField {
	if at := slices.IndexFunc(v.Record.Geometry, func(g history.GeometryField) bool { return g.ID == id }); at >= 0 {
		return &v.Record.Geometry[at]
	}
	return nil
}

// primary is the id of the primary geometry, or zero.
func (v *version) primary() int {
	if len(v.Record.Geometry) == 0 {
		return 0
	}
	return v.Record.Geometry[0].ID
}

// isUntyped reports whether a field has never had a value, so that its type is only a placeholder.
func (v *version) isUntyped(of *schematree.Field) bool {
	if v.Foreign || !v.owns(of.ID) || !of.Type.Equals(iceberg.PrimitiveTypes.String) {
		return false
	}
	for _, asset := range v.Assets {
		if slices.Contains(asset.Fields, of.ID) && !slices.Contains(asset.Untyped, of.ID) {
			return false
		}
	}
	return true
}

func (v *version) arrowField(of *schematree.Field) arrow.Field {
	return withSourceType(columns.ArrowField(of.Field(nil)), v.Record.SourceTypes[of.ID])
}

func withSourceType(field arrow.Field, original string) arrow.Field {
	if original != "" {
		marks := field.Metadata.ToMap()
		marks[source.TypeKey] = original
		field.Metadata = arrow.MetadataFrom(marks)
	}
	return field
}

func (v *version) describe(of *schematree.Field) string {
	switch g := v.geometry(of.ID); {
	case g != nil:
		return "geometry in " + g.String()
	case of.Kind() != schematree.Primitive:
		return "a " + of.Type.Type()
	case v.Record.SourceTypes[of.ID] != "":
		return v.Record.SourceTypes[of.ID]
	}
	return change.FormatType(of.Type)
}

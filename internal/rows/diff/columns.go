package diff

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/ingest"
	"github.com/firn/firn/internal/rows/rowdiff"
)

func schemaChanges(before, after *history.View) ([]ingest.SchemaChange, error) {
	diff, err := change.DiffSchema(change.Shape{Schema: before.Schema, CaseSensitive: true}, after.Schema, change.Options{Exact: true, AllowDots: true})
	if err != nil {
		return nil, err
	}
	changes := ingest.DescribeChanges(diff.Changes)
	for _, difference := range history.GeometryDifferences(before.Record, after.Record, after.Schema) {
		changes = append(changes, ingest.SchemaChange{Kind: "geometry", Difference: difference})
	}
	return changes, nil
}

// columnPair is a column that both sides have, with the field to read from each.
type columnPair struct {
	fields [2]arrow.Field
	// asText means that no one type holds both, so that values are compared as they are written.
	asText bool
	// sameField means that the ids agree at every depth, and not only the names.
	sameField bool
	// hollow means that the column is or contains a struct in which the sides have no member in common.
	hollow bool
}

func (p columnPair) name() string { return p.fields[rowdiff.After].Name }

func fieldsOf(pairs []columnPair, side rowdiff.Side) []arrow.Field {
	fields := make([]arrow.Field, len(pairs))
	for i, pair := range pairs {
		fields[i] = pair.fields[side]
	}
	return fields
}

// pairColumns matches fields by id, which survives a rename, and the rest by name, which survives a retype.
func pairColumns(before, after []arrow.Field) (pairs []columnPair) {
	byID, byName := map[int]arrow.Field{}, map[string]arrow.Field{}
	for _, field := range before {
		byID[columns.FieldID(field)], byName[field.Name] = field, field
	}
	for _, field := range after {
		if earlier, ok := byID[columns.FieldID(field)]; ok {
			delete(byName, earlier.Name)
		}
	}
	for _, field := range after {
		earlier, ok := byID[columns.FieldID(field)]
		if !ok {
			earlier, ok = byName[field.Name]
		}
		if ok {
			pairs = append(pairs, pairOf(earlier, field))
		}
	}
	return pairs
}

// pairOf gives two fields one type: the wider one, with the members that both have.
func pairOf(before, after arrow.Field) columnPair {
	pair := columnPair{fields: [2]arrow.Field{before, after}, sameField: columns.FieldID(before) == columns.FieldID(after)}
	first, second := columns.Children(before.Type), columns.Children(after.Type)
	if first == nil || before.Type.ID() != after.Type.ID() {
		wider := widerType(before, after)
		if pair.asText = wider == nil; !pair.asText {
			pair.fields[rowdiff.Before].Type, pair.fields[rowdiff.After].Type = wider, wider
		}
		return pair
	}
	var members []columnPair
	if before.Type.ID() == arrow.STRUCT {
		members = pairColumns(first, second)
		pair.hollow = len(members) == 0
	} else {
		for i := range first {
			members = append(members, pairOf(first[i], second[i]))
		}
	}
	for side := range pair.fields {
		var fields []arrow.Field
		for _, member := range members {
			fields = append(fields, member.fields[side])
			pair.asText, pair.sameField = pair.asText || member.asText, pair.sameField && member.sameField
			pair.hollow = pair.hollow || member.hollow
		}
		pair.fields[side].Type = columns.WithChildren(after.Type, fields)
	}
	return pair
}

// widerType returns the type that holds the values of both fields, or nil.
func widerType(a, b arrow.Field) arrow.DataType {
	first, firstErr := ingest.PrimitiveOf(a.Name, a.Type)
	second, secondErr := ingest.PrimitiveOf(b.Name, b.Type)
	switch {
	case ingest.SourceTypeOf(a) != ingest.SourceTypeOf(b) && a.Type.ID() != arrow.TIMESTAMP: // the time units differ, and not just the time zones
		return nil
	case arrow.TypeEqual(a.Type, b.Type):
		return a.Type
	case firstErr != nil || secondErr != nil:
		return nil
	case change.Promotes(first, second):
		return b.Type
	case change.Promotes(second, first):
		return a.Type
	default:
		return nil
	}
}

// hashRows hashes a batch of the pairs' columns, the first of which are the key.
func hashRows(batch arrow.RecordBatch, pairs []columnPair, keyColumns int, side rowdiff.Side) (rowdiff.Rows, error) {
	count := int(batch.NumRows())
	rows := rowdiff.Rows{Side: side, Keys: make([]rowdiff.Key, count), ByContent: slices.Repeat([]bool{true}, count)}
	restored := batch
	if slices.ContainsFunc(pairs, func(p columnPair) bool { return p.asText }) {
		_, restore, err := source.Restore(batch.Schema())
		if err == nil {
			restored, err = restore(batch)
		}
		if err != nil {
			return rows, err
		}
	}
	hash := func(column int, seed uint64) []uint64 {
		hashes := make([]uint64, count)
		switch pair := pairs[column]; {
		case !pair.asText:
			columns.Hash(batch.Column(column), seed, hashes)
		case pair.fields[rowdiff.Before].Type.ID() == pair.fields[rowdiff.After].Type.ID():
			columns.HashLeafText(restored.Column(column), seed, hashes)
		default:
			columns.HashText(restored.Column(column), seed, hashes)
		}
		return hashes
	}
	for column := range keyColumns {
		first, second, values := hash(column, 0), hash(column, 1), batch.Column(column)
		for i, key := range rows.Keys {
			rows.Keys[i] = rowdiff.Key{columns.Mix(key[0], first[i]), columns.Mix(key[1], second[i])}
			rows.ByContent[i] = rows.ByContent[i] && values.IsNull(i)
		}
	}
	for column := keyColumns; column < len(pairs); column++ {
		hashes := hash(column, 0)
		for i, key := range rows.Keys {
			if rows.ByContent[i] {
				rows.Keys[i] = rowdiff.Key{columns.Mix(key[0], hashes[i]), columns.Mix(^key[1], hashes[i])}
			}
		}
		if keyColumns > 0 {
			rows.Values = append(rows.Values, hashes)
		}
	}
	if len(pairs) == 0 { // with nothing in common, no row is the same
		rows.Keys = slices.Repeat([]rowdiff.Key{{uint64(side)}}, count)
	}
	return rows, nil
}

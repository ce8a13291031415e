package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/properties"
	"github.com/firn/firn/internal/iceberg/schematree"
)

// Rollback makes a kept version the current one. The same commit restores its schema, partitioning and sort order.
func (b *Tables) Rollback(ctx context.Context, id, version string, opts RollbackOptions) (restored *Version, err error) {
	err = b.withTable(ctx, id, func(tbl *table.Table) error {
		if err := b.needHistory("roll back"); err != nil {
			return err
		}
		meta, txn := tbl.Metadata(), lake.On(b.Catalog, tbl)
		opened, err := b.OpenIn(ctx, tbl, version)
		if err != nil {
			return err
		}
		target := meta.SnapshotByID(opened.Version.SnapshotID)
		if b.Branch == "" && branchOf(target) != Main {
			return fmt.Errorf("%w: %s is a version of the branch %s; 'firn merge %[3]s' brings its changes to main", ErrNoVersion, NumberOf(target), branchOf(target))
		}
		h, err := readHead(ctx, txn)
		if err != nil {
			return err
		}
		then := opened.Record
		if crossed := inOnlyOne(h.Record.Migrations, then.Migrations); len(crossed) > 0 && !opts.Force && b.Branch == "" {
			return fmt.Errorf("%w: migration %s lies between %s %s and %s. Undo it with 'firn rollback', or pass --force, after which an undone migration is pending again",
				ErrCrossesMigration, strings.Join(crossed, ", "), id, NumberOf(h.Version), NumberOf(target))
		}
		if h.Version != nil && rowsChangedSince(meta, h.Version) && !opts.Force {
			return fmt.Errorf("%w: another engine has changed the rows of %s since %s, and no version would bring them back. Record them with 'firn version bump', or discard them with --force",
				ErrOutsideChanges, id, NumberOf(h.Version))
		}
		if err := cmp.Or(stageRollback(txn, target, then), noteRollback(ctx, txn, h.Version, target)); err != nil {
			return err
		}
		v := versionOf(target, target)
		restored = &v
		return lake.Commit(ctx, txn)
	})
	if err != nil {
		return nil, err
	}
	return restored, nil
}

func inOnlyOne(a, b []string) []string {
	return slices.DeleteFunc(slices.Concat(a, b), func(name string) bool { return slices.Contains(a, name) && slices.Contains(b, name) })
}

func stageRollback(txn *lake.Txn, target *table.Snapshot, then *Record) error {
	if txn.Branch() != "" { // a branch has the columns of whichever version it is at
		txn.Require(NumberOf(target))
		return errors.Join(txn.SetHead(target), setBranchProperty(txn, txn.Branch(), versionProperty, NumberOf(target)))
	}
	meta := txn.Base()
	schema, hidden := WithPartitionSources(schemaOf(meta, target), meta, then.Retired)
	var order []table.SortField
	for _, known := range meta.SortOrders() {
		if known.OrderID() == then.SortOrderID {
			order = lake.SortFields(known)
		}
	}
	// The present order may use a column that the restored schema lacks.
	if meta.DefaultSortOrder() != then.SortOrderID {
		if err := txn.SetSortOrder(); err != nil {
			return err
		}
	}
	if err := errors.Join(txn.SetSchema(schema), txn.SetSortOrder(order...)); err != nil {
		return err
	}
	if then.SpecID != meta.DefaultPartitionSpec() && meta.PartitionSpecByID(then.SpecID) != nil {
		if err := txn.Apply(table.NewSetDefaultSpecUpdate(then.SpecID)); err != nil {
			return err
		}
	}
	if current := meta.CurrentSnapshot(); current == nil || current.SnapshotID != target.SnapshotID {
		txn.Require(NumberOf(target))
		if err := txn.SetHead(target); err != nil {
			return err
		}
	}
	props := properties.FollowColumns(meta.Properties(), meta.CurrentSchema(), schema)
	maps.Copy(props, versionProperties(NumberOf(target), then))
	delete(props, properties.RetiredKey)
	if len(hidden) > 0 {
		props[properties.RetiredKey] = properties.FormatRetired(hidden)
	}
	return SetProperties(txn, props, then.Derived)
}

// WithPartitionSources adds to an earlier schema every column that the table has been partitioned on since, because Java
// readers need them. It also returns retired, extended with the ids of the added columns.
func WithPartitionSources(earlier *iceberg.Schema, meta table.Metadata, retired []int) (*iceberg.Schema, []int) {
	root, present, had := schematree.Of(earlier), map[int]*schematree.Field{}, map[int]*schematree.Field{}
	schematree.Of(meta.CurrentSchema()).Walk(func(c *schematree.Field) { present[c.ID] = c })
	root.Walk(func(c *schematree.Field) { had[c.ID] = c })
	had[0] = root
	retired = slices.Clone(retired)
	for _, spec := range meta.PartitionSpecs() {
		for _, field := range spec.Fields() {
			c := present[field.SourceID()]
			if c == nil || had[c.ID] != nil {
				continue
			}
			for had[c.Parent.ID] == nil {
				c = c.Parent
			}
			parent := had[c.Parent.ID]
			for parent.Member(func(other *schematree.Field) bool { return strings.EqualFold(other.Name, c.Name) }) != nil {
				c.Name += "_retired"
			}
			c.Required, parent.Members, retired = false, append(parent.Members, c), append(retired, c.ID)
			had[c.ID] = c
			c.Walk(func(member *schematree.Field) { had[member.ID] = member })
		}
	}
	slices.Sort(retired)
	return iceberg.NewSchemaWithIdentifiers(0, earlier.IdentifierFieldIDs, root.Fields(nil)...), retired
}

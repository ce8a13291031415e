package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

func (c *pointerCatalog) ListNamespaces(ctx context.Context, parent table.Identifier) ([]table.Identifier, error) {
	names, err := c.pointers.Namespaces(ctx)
	if err != nil {
		return nil, err
	}
	var children []table.Identifier
	for _, name := range names {
		if parts := strings.Split(name, "."); len(parts) > len(parent) && slices.Equal(parts[:len(parent)], parent) {
			children = append(children, parts[:len(parent)+1])
		}
	}
	slices.SortFunc(children, slices.Compare)
	return slices.CompactFunc(children, slices.Equal), nil
}

func (c *pointerCatalog) LoadNamespaceProperties(ctx context.Context, namespace table.Identifier) (iceberg.Properties, error) {
	return c.pointers.Properties(ctx, dotted(namespace))
}

func (c *pointerCatalog) CheckNamespaceExists(ctx context.Context, namespace table.Identifier) (bool, error) {
	_, err := c.pointers.Properties(ctx, dotted(namespace))
	if errors.Is(err, catalog.ErrNoSuchNamespace) {
		return false, nil
	}
	return err == nil, err
}

func (c *pointerCatalog) CreateNamespace(ctx context.Context, namespace table.Identifier, props iceberg.Properties) error {
	exists, err := c.CheckNamespaceExists(ctx, namespace)
	if err != nil {
		return err
	}
	if exists {
		return fmt.Errorf("%s: %w", dotted(namespace), catalog.ErrNamespaceAlreadyExists)
	}
	if props == nil {
		props = iceberg.Properties{}
	}
	return c.pointers.SetProperties(ctx, dotted(namespace), props)
}

func (c *pointerCatalog) DropNamespace(ctx context.Context, namespace table.Identifier) error {
	if _, err := c.pointers.Properties(ctx, dotted(namespace)); err != nil {
		return err
	}
	tables, err := c.pointers.Tables(ctx, dotted(namespace))
	if err != nil {
		return err
	}
	if len(tables) > 0 {
		return fmt.Errorf("%s: %w", dotted(namespace), catalog.ErrNamespaceNotEmpty)
	}
	return c.pointers.SetProperties(ctx, dotted(namespace), nil)
}

func (c *pointerCatalog) UpdateNamespaceProperties(ctx context.Context, namespace table.Identifier, removals []string, updates iceberg.Properties) (catalog.PropertiesUpdateSummary, error) {
	summary := catalog.PropertiesUpdateSummary{Updated: slices.Sorted(maps.Keys(updates))}
	props, err := c.pointers.Properties(ctx, dotted(namespace))
	if err != nil {
		return summary, err
	}
	for _, key := range removals {
		if _, ok := props[key]; ok {
			summary.Removed = append(summary.Removed, key)
		} else {
			summary.Missing = append(summary.Missing, key)
		}
		delete(props, key)
	}
	maps.Copy(props, updates)
	return summary, c.pointers.SetProperties(ctx, dotted(namespace), props)
}

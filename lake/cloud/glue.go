package cloud

import (
	"context"
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go/catalog"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"github.com/firn/firn/internal/iceberg/lake"
)

const glueDescription = "Description"

type gluePointers struct {
	client      *glue.Client
	id          *string
	skipArchive bool
}

func openGlue(ctx context.Context, _ string, props map[string]string) (catalog.Catalog, error) {
	cfg, err := awsCatalogConfig(ctx, props, "glue")
	if err != nil {
		return nil, err
	}
	skipArchive := props["glue.skip-archive"] == "" || properties(props).is("glue.skip-archive")
	return lake.NewPointerCatalog(catalog.Glue, gluePointers{glue.NewFromConfig(cfg), optional(props["glue.id"]), skipArchive}, props), nil
}

func (gluePointers) Limits() lake.CatalogLimits { return metastoreLimits }
func (gluePointers) Close() error               { return nil }

func (g gluePointers) table(ctx context.Context, namespace, name string) (*types.Table, error) {
	out, err := g.client.GetTable(ctx, &glue.GetTableInput{CatalogId: g.id, DatabaseName: &namespace, Name: &name})
	if has[*types.EntityNotFoundException](err) {
		return nil, catalog.ErrNoSuchTable
	}
	return value(out).Table, awsError(err)
}

func (g gluePointers) Get(ctx context.Context, namespace, name string) (string, error) {
	table, err := g.table(ctx, namespace, name)
	if err != nil {
		return "", err
	}
	return pointerIn(table.Parameters)
}

func (g gluePointers) Swap(ctx context.Context, swaps []lake.Swap) error {
	swap, current := swaps[0], &types.Table{}
	var err error
	if swap.From != "" {
		if current, err = g.table(ctx, swap.Namespace, swap.Name); err != nil {
			return err
		}
		if current.Parameters[pointerKey] != swap.From {
			return lake.ErrConflict
		}
	}
	once := func(o *glue.Options) { o.Retryer = commitRetryer() }
	switch {
	case swap.To == "":
		_, err = g.client.DeleteTable(ctx, &glue.DeleteTableInput{CatalogId: g.id, DatabaseName: &swap.Namespace, Name: &swap.Name}, once)
	case swap.From == "":
		_, err = g.client.CreateTable(ctx, &glue.CreateTableInput{CatalogId: g.id, DatabaseName: &swap.Namespace, TableInput: glueTable(current, swap)}, once)
	case current.VersionId == nil:
		return fmt.Errorf("the Glue endpoint gives %s.%s no version id, so a commit could overwrite another", swap.Namespace, swap.Name)
	default:
		_, err = g.client.UpdateTable(ctx, &glue.UpdateTableInput{
			CatalogId: g.id, DatabaseName: &swap.Namespace, TableInput: glueTable(current, swap), VersionId: current.VersionId, SkipArchive: &g.skipArchive,
		}, once)
	}
	if has[*types.ConcurrentModificationException](err) || has[*types.AlreadyExistsException](err) {
		return lake.ErrConflict
	}
	return awsCommitError(err)
}

func glueTable(current *types.Table, swap lake.Swap) *types.TableInput {
	storage := value(current.StorageDescriptor)
	comments := map[string]*string{} // those written in the console
	for _, column := range storage.Columns {
		comments[value(column.Name)] = column.Comment
	}
	storage.Location, storage.Columns = new(swap.Metadata.Location()), nil
	for _, field := range swap.Metadata.CurrentSchema().Fields() {
		column := types.Column{Name: new(oneLine(field.Name)), Type: new(hiveType(field.Type)), Comment: comments[field.Name], Parameters: map[string]string{
			"iceberg.field.id": strconv.Itoa(field.ID), "iceberg.field.optional": strconv.FormatBool(!field.Required), "iceberg.field.current": "true",
		}}
		if field.Doc != "" {
			column.Comment = new(oneLine(field.Doc))
		}
		storage.Columns = append(storage.Columns, column)
	}
	return &types.TableInput{
		Name: &swap.Name, TableType: new(externalTable), Parameters: pointerParameters(current.Parameters, swap),
		StorageDescriptor: &storage, Description: current.Description, Owner: current.Owner,
	}
}

func (g gluePointers) Tables(ctx context.Context, namespace string) (names []string, err error) {
	for pages := glue.NewGetTablesPaginator(g.client, &glue.GetTablesInput{CatalogId: g.id, DatabaseName: &namespace}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if has[*types.EntityNotFoundException](err) {
			return nil, nil
		} else if err != nil {
			return nil, awsError(err)
		}
		for _, table := range page.TableList {
			if isIceberg(table.Parameters) {
				names = append(names, value(table.Name))
			}
		}
	}
	return names, nil
}

func (g gluePointers) Namespaces(ctx context.Context) (names []string, err error) {
	for pages := glue.NewGetDatabasesPaginator(g.client, &glue.GetDatabasesInput{CatalogId: g.id}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, awsError(err)
		}
		for _, database := range page.DatabaseList {
			names = append(names, value(database.Name))
		}
	}
	return names, nil
}

func (g gluePointers) Properties(ctx context.Context, namespace string) (map[string]string, error) {
	out, err := g.client.GetDatabase(ctx, &glue.GetDatabaseInput{CatalogId: g.id, Name: &namespace})
	if has[*types.EntityNotFoundException](err) {
		return nil, fmt.Errorf("%s: %w", namespace, catalog.ErrNoSuchNamespace)
	}
	database := value(value(out).Database)
	return databaseProperties(database.Parameters, value(database.LocationUri), glueDescription, value(database.Description)), awsError(err)
}

func (g gluePointers) SetProperties(ctx context.Context, namespace string, props map[string]string) error {
	if props == nil {
		// Glue would drop the tables of other formats with it.
		out, err := g.client.GetTables(ctx, &glue.GetTablesInput{CatalogId: g.id, DatabaseName: &namespace})
		if len(value(out).TableList) > 0 {
			return fmt.Errorf("%s: %w", namespace, catalog.ErrNamespaceNotEmpty)
		} else if err == nil {
			_, err = g.client.DeleteDatabase(ctx, &glue.DeleteDatabaseInput{CatalogId: g.id, Name: &namespace})
		}
		return awsError(err)
	}
	database := &types.DatabaseInput{
		Name: &namespace, LocationUri: optional(props["location"]), Description: optional(props[glueDescription]),
		Parameters: databaseParameters(props, glueDescription),
	}
	_, err := g.client.CreateDatabase(ctx, &glue.CreateDatabaseInput{CatalogId: g.id, DatabaseInput: database})
	if has[*types.AlreadyExistsException](err) {
		_, err = g.client.UpdateDatabase(ctx, &glue.UpdateDatabaseInput{CatalogId: g.id, Name: &namespace, DatabaseInput: database})
	}
	return awsError(err)
}

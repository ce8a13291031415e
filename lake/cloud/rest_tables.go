package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/storage"
)

type restIdentifier struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

func identify(ident table.Identifier) restIdentifier {
	return restIdentifier{catalog.NamespaceFromIdent(ident), catalog.TableNameFromIdent(ident)}
}

type tableAnswer struct {
	Location    string              `json:"metadata-location"`
	Metadata    json.RawMessage     `json:"metadata"`
	Config      properties          `json:"config"`
	Credentials []scopedCredentials `json:"storage-credentials"`
	Signing     *signingConfig      `json:"remote-signing-config"`
}

func (c *restCatalog) access(ident table.Identifier, answer tableAnswer) access {
	return access{overlay(c.props, answer.Config), answer.Credentials, c, ident, answer.Signing}
}

// fetch loads or creates a table, and keeps the token that comes with it.
func (c *restCatalog) fetch(ctx context.Context, ident table.Identifier, method, path string, in any) (answer tableAnswer, err error) {
	if err = c.call(ctx, method, path, in, &answer); err == nil {
		c.tableTokens.Store(c.tablePath(ident), answer.Config["token"])
	}
	return answer, err
}

// table builds a table from an answer. askAgain gets fresh credentials when those of the answer run out.
func (c *restCatalog) table(ident table.Identifier, answer tableAnswer, askAgain func(context.Context) (tableAnswer, error)) (*table.Table, error) {
	meta, err := table.ParseMetadataBytes(answer.Metadata)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", strings.Join(ident, "."), err)
	}
	files := c.store
	if len(answer.Config) > 0 || len(answer.Credentials) > 0 || answer.Signing != nil {
		files = newStore(c.access(ident, answer))
		files.renew = func(ctx context.Context) (access, error) {
			answer, err := askAgain(ctx)
			return c.access(ident, answer), err
		}
	}
	return table.New(ident, meta, answer.Location, func(ctx context.Context) (iceio.IO, error) {
		if _, local := storage.LocalPath(meta.Location()); local {
			disk, err := storage.Open(ctx, nil, meta.Location())
			return storage.IO(ctx, disk), err
		}
		return storage.IO(ctx, files), nil
	}, c), nil
}

func (c *restCatalog) load(ctx context.Context, ident table.Identifier) (answer tableAnswer, err error) {
	// History and prune need every snapshot, whatever snapshot-loading-mode says.
	answer, err = c.fetch(ctx, ident, http.MethodGet, c.tablePath(ident)+"?snapshots=all", nil)
	if status(err) == http.StatusNotFound {
		err = catalog.ErrNoSuchTable
	}
	return answer, err
}

func (c *restCatalog) LoadTable(ctx context.Context, ident table.Identifier) (*table.Table, error) {
	answer, err := c.load(ctx, ident)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(ident, "."), err)
	}
	return c.table(ident, answer, func(ctx context.Context) (tableAnswer, error) { return c.load(ctx, ident) })
}

func (c *restCatalog) CheckTableExists(ctx context.Context, ident table.Identifier) (bool, error) {
	_, err := c.load(ctx, ident)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return false, nil
	}
	return err == nil, err
}

func (c *restCatalog) CreateTable(ctx context.Context, ident table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt) (*table.Table, error) {
	return c.create(ctx, ident, schema, false, opts)
}

func (c *restCatalog) StageTable(ctx context.Context, ident table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt) (*table.Table, error) {
	tbl, err := c.create(ctx, ident, schema, true, opts)
	if declined(err) {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return tbl, err
}

// declined reports whether the server rejected the content of a request, as opposed to its credentials or timing.
func declined(err error) bool {
	switch status(err) {
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusUnprocessableEntity, http.StatusNotImplemented:
		return true
	}
	return false
}

func (c *restCatalog) create(ctx context.Context, ident table.Identifier, schema *iceberg.Schema, stage bool, opts []catalog.CreateTableOpt) (*table.Table, error) {
	cfg := catalog.NewCreateTableCfg()
	for _, opt := range opts {
		opt(&cfg)
	}
	if cfg.Location == "" && c.needsTableLocation {
		var err error
		if cfg.Location, err = c.defaultLocation(ctx, ident); err != nil {
			return nil, err
		}
		cfg.Location = strings.NewReplacer("s3a://", "s3://", "s3n://", "s3://").Replace(cfg.Location) // Glue refuses Hadoop's schemes
	}
	body := struct {
		Name       string                 `json:"name"`
		Location   string                 `json:"location,omitempty"`
		Schema     *iceberg.Schema        `json:"schema"`
		Spec       *iceberg.PartitionSpec `json:"partition-spec,omitempty"`
		Order      *table.SortOrder       `json:"write-order,omitempty"`
		Properties iceberg.Properties     `json:"properties,omitempty"`
		Stage      bool                   `json:"stage-create"`
	}{catalog.TableNameFromIdent(ident), cfg.Location, schema, cfg.PartitionSpec, nil, cfg.Properties, stage}
	if !cfg.SortOrder.IsUnsorted() {
		body.Order = &cfg.SortOrder
	}
	// A retry may find that the table exists, which callers must handle anyway.
	send := func(ctx context.Context) (answer tableAnswer, err error) {
		answer, err = c.fetch(ctx, ident, http.MethodPost, c.tablesPath(ident), body)
		err = meaning(err, http.StatusNotFound, catalog.NamespaceFromIdent(ident), catalog.ErrNoSuchNamespace)
		return answer, meaning(err, http.StatusConflict, ident, catalog.ErrTableAlreadyExists)
	}
	first, err := send(ctx)
	if err != nil {
		return nil, err
	}
	tbl, err := c.table(ident, first, func(ctx context.Context) (tableAnswer, error) {
		answer, err := c.load(ctx, ident)
		if !stage || !errors.Is(err, catalog.ErrNoSuchTable) {
			return answer, err
		}
		// A server that remembers a staged table would replace it if it were staged again, but renews its credentials.
		answer, err = c.withNewCredentials(ctx, ident, first)
		if status(err) == http.StatusNotFound || declined(err) {
			return send(ctx)
		}
		return answer, err
	})
	if err == nil {
		body.Location = tbl.Location()
	}
	return tbl, err
}

func (c *restCatalog) withNewCredentials(ctx context.Context, ident table.Identifier, answer tableAnswer) (tableAnswer, error) {
	var fresh tableAnswer
	_, err := c.exchange(ctx, ident, request{method: http.MethodGet, url: c.root + c.tablePath(ident) + "/credentials"}, nil, &fresh)
	answer.Config, answer.Credentials = maps.Clone(answer.Config), fresh.Credentials
	maps.DeleteFunc(answer.Config, func(key, _ string) bool { return isExpiry(key) })
	return answer, err
}

func (c *restCatalog) defaultLocation(ctx context.Context, ident table.Identifier) (string, error) {
	namespace, name := catalog.NamespaceFromIdent(ident), catalog.TableNameFromIdent(ident)
	props, err := c.LoadNamespaceProperties(ctx, namespace)
	switch folder := c.props["glue.default-warehouse-dir"]; {
	case err != nil:
		return "", err
	case props["location"] != "":
		return storage.Join(props["location"], name), nil
	case folder != "":
		return storage.Join(folder, strings.Join(namespace, ".")+".db", name), nil
	}
	return "", fmt.Errorf("nowhere to put it: give the Glue database %s a location, or set glue.default-warehouse-dir to s3://BUCKET/PATH", strings.Join(namespace, "."))
}

func (c *restCatalog) DropTable(ctx context.Context, ident table.Identifier) error {
	err := c.change(ctx, nil, http.MethodDelete, c.tablePath(ident)+"?purgeRequested=false", nil, nil)
	if errors.Is(err, errUnconfirmed) {
		if _, loading := c.load(ctx, ident); errors.Is(loading, catalog.ErrNoSuchTable) {
			return nil
		}
	}
	return meaning(err, http.StatusNotFound, ident, catalog.ErrNoSuchTable)
}

func (c *restCatalog) RenameTable(ctx context.Context, from, to table.Identifier) (*table.Table, error) {
	body := map[string]restIdentifier{"source": identify(from), "destination": identify(to)}
	if err := c.change(ctx, nil, http.MethodPost, "tables/rename", body, nil); err != nil && !errors.Is(err, errUnconfirmed) { // the load confirms it
		return nil, meaning(meaning(err, http.StatusConflict, to, catalog.ErrTableAlreadyExists), http.StatusNotFound, from, catalog.ErrNoSuchTable)
	}
	return c.LoadTable(ctx, to)
}

// RegisterTable makes a table of a metadata file that is there already.
func (c *restCatalog) RegisterTable(ctx context.Context, ident table.Identifier, location string) (*table.Table, error) {
	body := map[string]string{"name": catalog.TableNameFromIdent(ident), "metadata-location": location}
	if err := c.change(ctx, ident, http.MethodPost, c.namespacePath(catalog.NamespaceFromIdent(ident))+"/register", body, new(tableAnswer)); err != nil {
		return nil, meaning(err, http.StatusConflict, ident, catalog.ErrTableAlreadyExists)
	}
	return c.LoadTable(ctx, ident)
}

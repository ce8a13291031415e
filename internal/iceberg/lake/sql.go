package lake

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/iceberg-go/catalog"
)

// SQLDatabase says how to reach the database of a SQL catalog.
type SQLDatabase struct {
	DB *sql.DB
	// Prepare, if set, runs before each use. It returns false when there is nothing to read yet.
	Prepare func(write bool) (bool, error)
	// Embedded databases never lose the answer to a commit.
	Embedded bool
}

// NewSQLPointers keeps pointers in the two tables that PyIceberg and Java use, under a catalog
// name. The tables are created by the first write.
func NewSQLPointers(name string, db SQLDatabase) Pointers {
	return &sqlPointers{name: name, SQLDatabase: db}
}

type sqlPointers struct {
	SQLDatabase
	name string

	mu      sync.Mutex
	present bool
	typed   bool // older layouts have no iceberg_type column
}

var sqlLayout = []string{
	`CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL,
	property_value VARCHAR(1000) NOT NULL, PRIMARY KEY (catalog_name, namespace, property_key))`,
	`CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
	metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
	PRIMARY KEY (catalog_name, table_namespace, table_name))`,
}

// ready reports whether the catalog's tables exist, and makes them for a write.
func (p *sqlPointers) ready(ctx context.Context, write bool) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.present {
		return true, nil
	}
	if p.Prepare != nil {
		if ok, err := p.Prepare(write); !ok {
			return false, err
		}
	}
	listing := `SELECT column_name FROM information_schema.columns WHERE table_name = 'iceberg_tables' AND table_schema = ANY (current_schemas(false))`
	if p.Embedded {
		listing = `SELECT name FROM pragma_table_info('iceberg_tables')`
	}
	var createErr error
	for created := false; ; created = true {
		columns, err := p.query(ctx, listing)
		if err != nil {
			return false, err
		}
		for _, column := range columns {
			p.present, p.typed = true, p.typed || column == "iceberg_type"
		}
		if p.present || !write {
			return p.present, nil
		}
		if created {
			return false, fmt.Errorf("create the catalog's tables: %w", createErr)
		}
		// Another process may be creating them too, so only their absence afterwards is an error.
		createErr = p.transact(ctx, func(tx *sql.Tx) error {
			for _, statement := range sqlLayout {
				if _, err := tx.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// query returns every value of every row, in one list.
func (p *sqlPointers) query(ctx context.Context, query string, args ...any) ([]string, error) {
	rows, err := p.DB.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, fmt.Errorf("read catalog %s: %w", p.name, err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var values []string
	row := make([]any, len(columns))
	for i := range row {
		row[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(row...); err != nil {
			return nil, err
		}
		for _, value := range row {
			values = append(values, value.(*sql.NullString).String)
		}
	}
	return values, rows.Err()
}

// read runs a query whose first parameter is the catalog's name. onlyTables leaves views out.
func (p *sqlPointers) read(ctx context.Context, query string, onlyTables bool, args ...any) ([]string, error) {
	if ok, err := p.ready(ctx, false); !ok {
		return nil, err
	}
	if onlyTables && p.typed {
		query += ` AND (iceberg_type IS NULL OR iceberg_type = 'TABLE')`
	}
	return p.query(ctx, query+` ORDER BY 1`, append([]any{p.name}, args...)...)
}

func (p *sqlPointers) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := p.DB.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("write catalog %s: %w", p.name, err)
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	if err = tx.Commit(); err != nil && !p.Embedded {
		return errors.Join(ErrUnknownOutcome, err)
	}
	return err
}

func (p *sqlPointers) Get(ctx context.Context, namespace, name string) (string, error) {
	found, err := p.read(ctx, `SELECT metadata_location FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3`, true, namespace, name)
	if err != nil {
		return "", err
	}
	if len(found) == 0 {
		return "", catalog.ErrNoSuchTable
	}
	return found[0], nil
}

func (p *sqlPointers) Tables(ctx context.Context, namespace string) ([]string, error) {
	return p.read(ctx, `SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2`, true, namespace)
}

func (p *sqlPointers) Namespaces(ctx context.Context) ([]string, error) {
	return p.read(ctx, `SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1
		UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1`, false)
}

func (p *sqlPointers) Properties(ctx context.Context, namespace string) (map[string]string, error) {
	pairs, err := p.read(ctx, `SELECT property_key, property_value FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2`, false, namespace)
	if err != nil {
		return nil, err
	}
	if len(pairs) == 0 {
		tables, err := p.Tables(ctx, namespace)
		if err != nil {
			return nil, err
		}
		if len(tables) == 0 {
			return nil, fmt.Errorf("%s: %w", namespace, catalog.ErrNoSuchNamespace)
		}
	}
	props := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		props[pairs[i]] = pairs[i+1]
	}
	return props, nil
}

func (p *sqlPointers) SetProperties(ctx context.Context, namespace string, props map[string]string) error {
	if _, err := p.ready(ctx, true); err != nil {
		return err
	}
	if props != nil && len(props) == 0 {
		props = map[string]string{"exists": "true"}
	}
	return p.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2`, p.name, namespace)
		for key, value := range props {
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
					VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, p.name, namespace, key, value)
			}
		}
		return err
	})
}

func (p *sqlPointers) Swap(ctx context.Context, swaps []Swap) error {
	if _, err := p.ready(ctx, true); err != nil {
		return err
	}
	return p.transact(ctx, func(tx *sql.Tx) error {
		for _, swap := range swaps {
			statement, args := p.statement(swap)
			result, err := tx.ExecContext(ctx, statement, append([]any{p.name, swap.Namespace, swap.Name}, args...)...)
			if err != nil {
				return fmt.Errorf("write catalog %s: %w", p.name, err)
			}
			if changed, err := result.RowsAffected(); err != nil {
				return err
			} else if changed != 1 {
				return fmt.Errorf("%s.%s: %w", swap.Namespace, swap.Name, ErrConflict)
			}
		}
		return nil
	})
}

func (p *sqlPointers) statement(swap Swap) (string, []any) {
	const unchanged = ` WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 AND metadata_location = $4`
	const insert = `INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location`
	switch {
	case swap.To == "":
		return `DELETE FROM iceberg_tables` + unchanged, []any{swap.From}
	case swap.From != "":
		return `UPDATE iceberg_tables SET metadata_location = $5, previous_metadata_location = metadata_location` + unchanged, []any{swap.From, swap.To}
	case p.typed:
		return insert + `, iceberg_type) VALUES ($1, $2, $3, $4, 'TABLE') ON CONFLICT DO NOTHING`, []any{swap.To}
	}
	return insert + `) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, []any{swap.To}
}

func (p *sqlPointers) Close() error { return p.DB.Close() }

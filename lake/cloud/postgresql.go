package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

func openPostgreSQL(ctx context.Context, name string, props map[string]string) (catalog.Catalog, error) {
	_, rest, _ := strings.Cut(props["uri"], "://") // SQLAlchemy's scheme may name a driver
	config, err := pgx.ParseConfig("postgresql://" + rest)
	if err != nil {
		// The parser's message quotes the pieces of a password that it has misread.
		return nil, errors.New("write its uri as postgresql://user:password@host:5432/database, with special characters percent-encoded, and check any sslmode or certificate that it names")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // prepared statements do not survive a pooler
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(4)
	if err := db.PingContext(ctx); err != nil {
		_ = db.Close()
		causes := strings.Split(err.Error(), "\n\t") // one for each address and TLS mode tried
		return nil, fmt.Errorf("cannot connect to %s: %s", storage.MaskURI(props["uri"]), causes[len(causes)-1])
	}
	return lake.NewPointerCatalog(catalog.SQL, lake.NewSQLPointers(name, lake.SQLDatabase{DB: db}), props), nil
}

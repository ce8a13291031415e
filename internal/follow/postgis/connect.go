// Package postgis reads the rows of a PostGIS table or query, and loads rows into a new table.
package postgis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/firn/firn/internal/follow/credentials"
)

const usualPort = "5432"

// IsAddress reports whether a text names a PostgreSQL database.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "postgresql://") || strings.HasPrefix(text, "postgres://")
}

// TableName returns the default name of a collection's table.
func TableName(collection string) string {
	name := path.Base(collection)
	return strings.ReplaceAll(name[strings.LastIndexByte(name, '.')+1:], "-", "_")
}

// Variable names the environment variable that holds the login for an address, or is "".
func Variable(u *url.URL) string { return variable(u.Hostname(), u.Port()) }

func variable(host, port string) string {
	if port == usualPort {
		port = ""
	}
	return credentials.Variable(credentials.Login, host, port)
}

// Origin says where an address comes from.
type Origin bool

const (
	// Typed is an address that the user has just given.
	Typed Origin = false
	// Recorded is one from a collection's history, which anyone with the catalog may have written. It gets
	// PGPASSWORD only if PGHOST and PGPORT name its server.
	Recorded Origin = true
)

// DB is one connection.
type DB struct{ conn *pgconn.PgConn }

// Connect takes what the address leaves out from the variables and files that libpq reads.
func Connect(ctx context.Context, address string, origin Origin) (*DB, error) {
	config, err := configure(address, origin)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 30*time.Second)
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "firn")
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, "28") {
		return nil, fmt.Errorf("cannot log in: %s; put the password in ~/.pgpass, or set %s", refusal.Message, cmp.Or(variable(config.Host, strconv.Itoa(int(config.Port))), "PGPASSWORD"))
	} else if err != nil {
		causes := strings.Split(err.Error(), "\n\t") // one for each address and TLS mode tried
		return nil, errors.Join(ctx.Err(), fmt.Errorf("cannot connect: %s", causes[len(causes)-1]))
	}
	return &DB{conn}, nil
}

func configure(address string, origin Origin) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(address)
	if err != nil { // the parser's message may quote a password that it has misread
		return nil, errors.New("write the address as postgresql://user@host:5432/database, with special characters percent-encoded, and check any sslmode or certificate that it names")
	}
	port := strconv.Itoa(int(config.Port))
	if origin == Recorded {
		if err := checkRecorded(address, config); err != nil {
			return nil, err
		}
		isDefault := config.Host == os.Getenv("PGHOST") && port == cmp.Or(os.Getenv("PGPORT"), usualPort)
		if !isDefault && !strings.HasPrefix(config.Host, "/") {
			separator := "?"
			if strings.Contains(address, "?") {
				separator = "&"
			}
			// An empty password overrides the environment's, and leaves ~/.pgpass, which goes by host.
			if config, err = pgconn.ParseConfig(strings.TrimRight(address, "?&") + separator + "password="); err != nil {
				return nil, errors.New("the parameters of the address cannot be read")
			}
		}
	}
	if user, password, ok := strings.Cut(os.Getenv(variable(config.Host, port)), ":"); ok {
		config.User, config.Password = cmp.Or(user, config.User), password
	}
	return config, nil
}

// checkRecorded refuses the addresses that could take one server's password to another.
func checkRecorded(address string, config *pgconn.Config) error {
	for _, fallback := range config.Fallbacks {
		if fallback.Host != config.Host || fallback.Port != config.Port {
			return errors.New("the address of a source may name only one server")
		}
	}
	u, err := url.Parse(address)
	if err != nil || strings.Contains(address, "#") {
		return errors.New("percent-encode the special characters of the address")
	}
	for name := range u.Query() {
		if name == "passfile" || name == "service" || name == "servicefile" {
			return fmt.Errorf("the address of a source may not have the parameter %s; set it in the environment", name)
		}
	}
	return nil
}

// Close ends the connection, which undoes what was not committed.
func (db *DB) Close(ctx context.Context) { _ = db.conn.Close(ctx) }

// query runs one statement, and returns its rows as text.
func (db *DB) query(ctx context.Context, sql string, arguments ...string) ([][][]byte, error) {
	values := make([][]byte, len(arguments))
	for i, argument := range arguments {
		values[i] = []byte(argument)
	}
	result := db.conn.ExecParams(ctx, sql, values, nil, nil, nil).Read()
	return result.Rows, result.Err
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

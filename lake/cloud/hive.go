package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/thrift/lib/go/thrift"
	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

const hiveDescription = "comment"

type hiveClient = *hms.ThriftHiveMetastoreClient

type hivePointers struct {
	addresses   []string
	user, group string
	warehouse   string
}

func openHive(_ context.Context, _ string, props map[string]string) (catalog.Catalog, error) {
	if properties(props).is("hive.kerberos-authentication") {
		return nil, errors.New("a Hive metastore behind Kerberos is not supported; reach it through its Iceberg REST endpoint")
	}
	h := hivePointers{warehouse: props["warehouse"]}
	h.user, h.group, _ = strings.Cut(props["ugi"], ":")
	for uri := range strings.SplitSeq(props["uri"], ",") {
		parsed, err := url.Parse(strings.TrimSpace(uri))
		if err != nil || parsed.Hostname() == "" {
			return nil, errors.New("write its uri as thrift://host:9083")
		}
		h.addresses = append(h.addresses, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "9083")))
	}
	return lake.NewPointerCatalog(catalog.Hive, h, props), nil
}

func (hivePointers) Limits() lake.CatalogLimits { return metastoreLimits }
func (hivePointers) Close() error               { return nil }

// with opens a new connection for each call, because a Thrift client serves one caller and never reconnects.
func (h hivePointers) with(ctx context.Context, use func(hiveClient) error) (err error) {
	var conn net.Conn
	for _, address := range h.addresses {
		if conn, err = (network{connectTimeout, stallTimeout}).dial(ctx, "tcp", address); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), nil)
	client := hms.NewThriftHiveMetastoreClient(thrift.NewTStandardClient(protocol, protocol))
	if h.user != "" {
		if _, err := client.SetUgi(ctx, h.user, strings.Fields(h.group)); err != nil {
			return err
		}
	}
	return conciseNetworkError(use(client))
}

// hiveTable uses the call that Hive has had since 2.3. Hive 4.0.1 removed the older one.
func hiveTable(ctx context.Context, c hiveClient, namespace, name string) (*hms.Table, error) {
	out, err := c.GetTableReq(ctx, &hms.GetTableRequest{DbName: namespace, TblName: name})
	if has[*hms.NoSuchObjectException](err) {
		return nil, catalog.ErrNoSuchTable
	}
	return value(out).Table, err
}

func (h hivePointers) Get(ctx context.Context, namespace, name string) (location string, err error) {
	err = h.with(ctx, func(c hiveClient) error {
		table, err := hiveTable(ctx, c, namespace, name)
		if err == nil {
			location, err = pointerIn(table.Parameters)
		}
		return err
	})
	return location, err
}

func (h hivePointers) Swap(ctx context.Context, swaps []lake.Swap) error {
	swap := swaps[0]
	return h.with(ctx, func(c hiveClient) error {
		unlock, err := h.lock(ctx, c, swap)
		if err != nil {
			return err
		}
		defer unlock()
		current, err := hiveTable(ctx, c, swap.Namespace, swap.Name)
		switch {
		case err != nil && !errors.Is(err, catalog.ErrNoSuchTable):
			return err
		case value(current).Parameters[pointerKey] != swap.From:
			return lake.ErrConflict
		case swap.To == "":
			err = c.DropTable(ctx, swap.Namespace, swap.Name, false)
		case swap.From == "":
			err = c.CreateTable(ctx, describeToHive(*h.newTable(swap), swap))
		default:
			err = alterHiveTable(ctx, c, current, swap)
		}
		switch {
		case err == nil, has[*hms.InvalidObjectException](err), has[*hms.InvalidOperationException](err):
			return err
		case has[*hms.AlreadyExistsException](err), strings.Contains(err.Error(), "The table has been modified"):
			return lake.ErrConflict
		}
		return fmt.Errorf("%w: %w", lake.ErrUnknownOutcome, err)
	})
}

// alterHiveTable moves the metadata pointer, and updates the metastore's copy of the columns to match the schema.
//
// By default a metastore compares the old and new column types by position, up to the end of the shorter list. If it
// refuses the change, the old list is first truncated at the point where the two differ. Keeping the old order
// instead would break Java and PyIceberg, which send the schema's order with each commit.
func alterHiveTable(ctx context.Context, c hiveClient, current *hms.Table, swap lake.Swap) error {
	// Newer metastores check the pointer themselves, which covers writers that take no lock.
	check := map[string]string{"DO_NOT_UPDATE_STATS": "true", "expected_parameter_key": pointerKey, "expected_parameter_value": swap.From}
	alter := func(table *hms.Table) error {
		return c.AlterTableWithEnvironmentContext(ctx, swap.Namespace, swap.Name, table, &hms.EnvironmentContext{Properties: check})
	}
	next := describeToHive(*current, swap)
	err := alter(next)
	if !has[*hms.InvalidOperationException](err) {
		return err
	}
	for i, column := range current.Sd.Cols[:min(len(current.Sd.Cols), len(next.Sd.Cols))] {
		if column.Type != next.Sd.Cols[i].Type {
			current.Sd.Cols = current.Sd.Cols[:i]
			if err := alter(current); err != nil {
				return err
			}
			return alter(next)
		}
	}
	return err
}

// lock takes the lock that Java and PyIceberg take for a commit.
func (h hivePointers) lock(ctx context.Context, c hiveClient, swap lake.Swap) (unlock func(), err error) {
	host, _ := os.Hostname()
	lock, err := c.Lock(ctx, &hms.LockRequest{User: cmp.Or(h.user, "firn"), Hostname: host, Component: []*hms.LockComponent{{
		Type: hms.LockType_EXCLUSIVE, Level: hms.LockLevel_TABLE, Dbname: swap.Namespace, Tablename: &swap.Name,
		OperationType: hms.DataOperationType_UNSET, IsTransactional: true,
	}}})
	if err != nil {
		return nil, fmt.Errorf("lock the table: %w", err)
	}
	id := lock.Lockid
	unlock = func() { _ = c.Unlock(ctx, &hms.UnlockRequest{Lockid: id}) } // else it times out
	for deadline := time.Now().Add(time.Minute); err == nil && lock.State == hms.LockState_WAITING && time.Now().Before(deadline); {
		time.Sleep(backoff(1))
		lock, err = c.CheckLock(ctx, &hms.CheckLockRequest{Lockid: id})
	}
	if err != nil || lock.State != hms.LockState_ACQUIRED {
		unlock()
		return nil, fmt.Errorf("lock the table: %w", cmp.Or(err, errors.New("another writer has held the lock for a minute")))
	}
	return unlock, nil
}

func (h hivePointers) newTable(swap lake.Swap) *hms.Table {
	return &hms.Table{
		DbName: swap.Namespace, TableName: swap.Name, TableType: externalTable, Owner: cmp.Or(h.user, "firn"),
		CreateTime: int32(time.Now().Unix()), Parameters: map[string]string{"EXTERNAL": "TRUE"},
		OwnerType: hms.PrincipalType_USER, WriteId: -1,
		Sd: &hms.StorageDescriptor{
			InputFormat: "org.apache.hadoop.mapred.FileInputFormat", OutputFormat: "org.apache.hadoop.mapred.FileOutputFormat",
			SerdeInfo: &hms.SerDeInfo{SerializationLib: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"},
		},
	}
}

func describeToHive(table hms.Table, swap lake.Swap) *hms.Table {
	table.Parameters, table.Sd = pointerParameters(table.Parameters, swap), new(*table.Sd)
	table.Sd.Location, table.Sd.Cols = swap.Metadata.Location(), nil
	for _, field := range swap.Metadata.CurrentSchema().Fields() {
		table.Sd.Cols = append(table.Sd.Cols, &hms.FieldSchema{Name: oneLine(field.Name), Type: hiveType(field.Type), Comment: oneLine(field.Doc)})
	}
	return &table
}

func (h hivePointers) Tables(ctx context.Context, namespace string) (names []string, err error) {
	err = h.with(ctx, func(c hiveClient) error {
		all, err := c.GetAllTables(ctx, namespace)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(all, 100) {
			out, err := c.GetTableObjectsByNameReq(ctx, &hms.GetTablesRequest{DbName: namespace, TblNames: batch})
			if err != nil {
				return err
			}
			for _, table := range out.Tables {
				if isIceberg(table.Parameters) {
					names = append(names, table.TableName)
				}
			}
		}
		return nil
	})
	return names, err
}

func (h hivePointers) Namespaces(ctx context.Context) (names []string, err error) {
	err = h.with(ctx, func(c hiveClient) (err error) {
		names, err = c.GetAllDatabases(ctx)
		return err
	})
	return names, err
}

func (h hivePointers) Properties(ctx context.Context, namespace string) (props map[string]string, err error) {
	err = h.with(ctx, func(c hiveClient) error {
		database, err := c.GetDatabase(ctx, namespace)
		if has[*hms.NoSuchObjectException](err) {
			return fmt.Errorf("%s: %w", namespace, catalog.ErrNoSuchNamespace)
		} else if err == nil {
			props = databaseProperties(database.Parameters, database.LocationUri, hiveDescription, database.Description)
		}
		return err
	})
	return props, err
}

func (h hivePointers) SetProperties(ctx context.Context, namespace string, props map[string]string) error {
	return h.with(ctx, func(c hiveClient) error {
		if props == nil {
			return c.DropDatabase(ctx, namespace, false, false)
		}
		database := &hms.Database{
			Name: namespace, LocationUri: props["location"], Description: props[hiveDescription], Parameters: databaseParameters(props, hiveDescription),
		}
		if database.LocationUri == "" && h.warehouse != "" { // else the metastore's own warehouse would win from now on
			database.LocationUri = storage.Join(h.warehouse, namespace+".db")
		}
		err := c.CreateDatabase(ctx, database)
		if has[*hms.AlreadyExistsException](err) {
			return c.AlterDatabase(ctx, namespace, database)
		}
		return err
	})
}

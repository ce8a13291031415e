"""Generated migrations on tables that PyIceberg made, which it must read and append to after every step."""

import datetime
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import REPO
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField, StringType

ORDERS = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("region", pa.string()),
        ("placed", pa.date32()),
        ("buyer", pa.struct([("name", pa.string()), ("zip", pa.int32())])),
        ("items", pa.list_(pa.struct([("sku", pa.string()), ("qty", pa.int32())]))),
    ]
)
ROW = {
    "id": 1,
    "region": "São Paulo",
    "placed": datetime.date(2026, 1, 2),
    "buyer": {"name": "A", "zip": 7},
    "items": [{"sku": "x", "qty": 2}],
}


@pytest.fixture
def catalog(firn):
    data = firn.cwd / "local_data"
    data.mkdir()
    (firn.cwd / "migrations").mkdir()
    (firn.cwd / "iceberg-ops.yaml").write_text("catalog: sqlite\nnamespace: sales\n")
    catalog = SqlCatalog("local", uri=f"sqlite:///{data}/iceberg_catalog.db", warehouse=f"file://{data}/warehouse")
    catalog.create_namespace("sales")
    return catalog


def revise(firn, *args, contract=None):
    if contract:
        (firn.cwd / "contract.yaml").write_text(contract)
        args += ("--target-schema-yaml", "contract.yaml")
    return firn.json("revision", "-m", "step", "--autogenerate", "--target-table", "orders", *args)


def use(catalog, row):
    """Appends a row, and returns the first row that the table ever had."""
    table = catalog.load_table("sales.orders")
    table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))
    table.inspect.partitions()
    rows = table.scan().to_arrow().to_pylist()
    assert any(found["id"] == row["id"] for found in rows)
    return min(rows, key=lambda found: found["id"])


@pytest.mark.parametrize("version", ["1", "2"])
def test_whole_table_goes_up_and_down_twice(firn, catalog, version):
    table = catalog.create_table("sales.orders", ORDERS, properties={"format-version": version, "owner": "a"})
    with table.update_spec() as spec:
        spec.add_identity("region")
    use(catalog, ROW)
    start = firn.run("inspect", "orders").stdout
    assert revise(firn, contract=start)["steps"] == []
    target = """
        strict: true
        columns:
          - {name: id, type: bigint}
          - {name: placed, type: date, doc: When}
          - {name: shop, type: varchar}
          - {name: customer, type: "struct<postcode: int, tags: map<string, string>>"}
          - {name: items, type: "list<struct<code: string, qty: int>>"}
        identifier_fields: [id]
        partitioning: [shop, month(placed)]
        sort_order: [placed desc nulls first]
        properties: {owner: null, tier: gold}
    """
    hints = ["buyer:customer", "buyer.zip:customer.postcode", "items.sku:items.code"]
    revise(firn, *(f"--rename-hint={hint}" for hint in hints), contract=target)

    for turn in (10, 20):
        firn.run("migrate")
        first = use(catalog, {"id": turn, "shop": "s", "placed": ROW["placed"], "customer": {"postcode": 1}})
        assert (first["customer"], first["items"]) == ({"postcode": 7, "tags": None}, [{"code": "x", "qty": 2}])
        firn.run("rollback")
        first = use(catalog, ROW | {"id": turn + 1})
        assert {name: first[name] for name in ROW} == ROW
        assert firn.run("inspect", "orders").stdout == start


def test_promotions_inside_lists(firn, catalog):
    catalog.create_table("sales.orders", ORDERS)
    use(catalog, ROW)
    assert revise(firn, contract="columns: [{name: items, type: 'list<struct<qty: long>>'}]")["downgrade_blocked"]
    firn.run("migrate")
    assert use(catalog, {"id": 2, "items": [{"qty": 2**40}]}) == ROW


def test_arrow_targets(firn, catalog):
    catalog.create_table("sales.orders", ORDERS)
    target = ORDERS.append(pa.field("token", pa.uuid(), metadata={"doc": "why"}))
    pq.write_table(target.empty_table(), firn.cwd / "a.parquet")
    pa.ipc.new_file(firn.cwd / "a.arrow", target).close()
    pa.ipc.new_stream(firn.cwd / "a.arrows", target).close()
    (firn.cwd / "models.py").write_text(
        "import pyarrow as pa\nprint('noise')\nORDERS = pa.ipc.open_file('a.arrow').schema\nOTHER = 1\n"
    )
    firn = firn.at(firn.cwd, VIRTUAL_ENV=sys.prefix, PATH=str(Path(sys.executable).parent))
    for source in ("a.parquet", "a.arrow", "a.arrows", "models:ORDERS"):
        revision = revise(firn, "--target-schema-arrow", source)
        assert [step["description"] for step in revision["steps"]] == ["add column token uuid"]
        assert 'doc = "why"' in Path(revision["path"]).read_text()
    for source, cause in {"models:OTHER": "not a pyarrow.Schema", "absent:X": "No module named 'absent'"}.items():
        args = ("revision", "-m", "x", "--autogenerate", "--target-table", "orders", "--target-schema-arrow", source)
        assert cause in firn.run(*args, code=2).stderr


def test_imported_versions_stay_applied_and_roll_back(firn, catalog):
    for name in ("0001_create_orders.py", "0003_align_orders.py"):
        shutil.copy(REPO / "internal/icebergops/pyimport/testdata" / name, firn.cwd / "migrations")
    # The table and the history, as iceberg-ops leaves them after those two files.
    columns = {"id": pa.int64(), "order_amount": pa.float32(), "note": pa.string(), "tax": pa.decimal128(9, 2)}
    orders = catalog.create_table("sales.orders", pa.schema(columns), properties={"owner": "finance"})
    with orders.update_spec() as spec:
        spec.add_field("note", "truncate[2]", "note_2")
    use(catalog, {"id": 1, "order_amount": 2.5, "note": "abc"})
    names = ["version", "namespace", "description", "applied_at", "status", "error"]
    schema = Schema(*(NestedField(i, n, StringType(), required=i not in (3, 6)) for i, n in enumerate(names, 1)))
    catalog.create_namespace("_iceberg_ops")
    history = catalog.create_table("_iceberg_ops.migration_history", schema)
    for version in ("0001", "0003"):
        row = {"version": version, "namespace": "sales", "applied_at": "2026-11-08T09:30:00+00:00", "status": "applied"}
        history.append(pa.Table.from_pylist([row], schema.as_arrow()))

    firn.run("import-migrations")
    assert firn.json("plan")["migrations"] == []
    firn.run("rollback")
    assert use(catalog, {"id": 2}) == {"id": 1, "amount": 2.5, "note": "abc"}
    assert "--allow-data-loss" in firn.run("rollback", code=1).stderr
    firn.run("migrate")
    assert use(catalog, {"id": 3})["order_amount"] == 2.5

"""PyIceberg makes the tables, and must read and append to them after every migration and rollback."""

import contextlib
import datetime
import decimal
import subprocess
import textwrap
import time
import uuid

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.expressions import And, EqualTo
from pyiceberg.transforms import DayTransform

HISTORY = "_iceberg_ops.migration_history"
NOON = datetime.datetime(2024, 5, 1, 12)
ORDERS = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        ("amount", pa.float64()),
        ("region", pa.string()),
        ("at", pa.timestamp("us")),
        ("address", pa.struct([("city", pa.string()), ("zip", pa.int32())])),
    ]
)
FIRST = {"id": 0, "amount": 2.5, "region": "eu", "at": NOON, "address": {"city": "Graz", "zip": 8010}}

# Each is an upgrade and its downgrade, on the table T.
STEPS = [
    ('ctx.enforce_rename(T, "amount", "total")', 'ctx.enforce_rename(T, "total", "amount")'),
    ('ctx.add_column(T, "tags", map_of("string", list_of("int")))', 'ctx.delete_column(T, "tags")'),
    ('ctx.enforce_rename(T, "address.city", "address.town")', 'ctx.enforce_rename(T, "address.town", "address.city")'),
    ('ctx.delete_column(T, "address.zip")', 'ctx.restore_column(T, "address.zip")'),
    (
        'ctx.update_partition_spec(T, [("region", "identity", "region"), ("at", "day", "at_day")])',
        'ctx.update_partition_spec(T, remove_fields = ["region", "at_day"])',
    ),
    ('ctx.replace_sort_order(T, [sort_field("at", "desc", "hour"), ("id", "asc")])', "ctx.replace_sort_order(T)"),
    (
        'ctx.update_partition_spec(T, remove_fields = ["region"])\nctx.delete_column(T, "region")',
        'ctx.restore_column(T, "region")\nctx.update_partition_spec(T, [("region", "identity", "region")])',
    ),
    ('ctx.move_column(T, "total", first = True)', 'ctx.move_column(T, "total", after = "id")'),
    ('ctx.set_identifier_fields(T, ["id"])', "ctx.set_identifier_fields(T, [])"),
]


class Folder:
    def __init__(self, firn):
        self.firn, self.root = firn, firn.cwd
        firn.run("init", "--migrations-only")
        (self.root / "iceberg-ops.yaml").write_text("catalog: sqlite\nnamespace: sales\n")
        data = self.root / "local_data"
        data.mkdir()
        self.catalog = SqlCatalog(
            "local", uri=f"sqlite:///{data}/iceberg_catalog.db", warehouse=f"file://{data}/iceberg_warehouse"
        )
        self.catalog.create_namespace("sales")

    def write(self, number, upgrade, downgrade="pass"):
        up, down = (textwrap.indent(body, "    ") for body in (upgrade, downgrade))
        source = f'T = "orders"\n\ndef upgrade(ctx):\n{up}\n\ndef downgrade(ctx):\n{down}\n'
        (self.root / "migrations" / f"{number:04}_step.star").write_text(source)

    def table(self):
        return self.catalog.load_table("sales.orders")

    def rows(self):
        return sorted(self.table().scan().to_arrow().to_pylist(), key=lambda row: row["id"])

    def append(self, *rows):
        table = self.table()
        table.append(pa.Table.from_pylist(list(rows), schema=table.schema().as_arrow()))

    def history(self):
        return self.catalog.load_table(HISTORY).scan(row_filter=EqualTo("namespace", "sales")).to_arrow().to_pylist()

    def states(self):
        """History as iceberg-ops reads it: the greatest applied_at of each version wins."""
        return {row["version"]: row["status"] for row in sorted(self.history(), key=lambda row: row["applied_at"])}

    def start(self, *args):
        return subprocess.Popen([self.firn.binary, *args], cwd=self.root, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def folder(firn):
    return Folder(firn)


@pytest.mark.parametrize("version", [1, 2])
def test_pyiceberg_reads_and_appends_after_each_step(folder, firn, version):
    start = folder.catalog.create_table("sales.orders", ORDERS, properties={"format-version": version}).schema()
    folder.append(FIRST)
    for number, (upgrade, downgrade) in enumerate(STEPS, 1):
        folder.write(number, upgrade, downgrade)
    commands = [("migrate", "--target", n + 1) for n in range(len(STEPS))] + [("rollback",)] * len(STEPS)
    commands += [("migrate",), ("rollback", "--target", 0)]
    for count, command in enumerate(commands, 1):
        firn.run(*command)
        folder.append({"id": count, "region": "us", "at": NOON})
        assert [row["id"] for row in folder.rows()] == list(range(count + 1)), command
    assert folder.rows()[0] == FIRST
    assert folder.table().schema().as_struct() == start.as_struct()
    assert set(folder.states().values()) == {"rolled_back"}


def test_pyiceberg_reads_format_3(folder, firn):
    """PyIceberg cannot write format 3, so the rows go in before the table is upgraded."""
    table = folder.catalog.create_table("sales.orders", ORDERS)
    folder.append(FIRST)
    path = folder.root / table.refresh().metadata_location.removeprefix("file://")
    path.write_text(path.read_text().replace('"format-version":2', '"format-version":3,"next-row-id":0'))
    for number, (upgrade, downgrade) in enumerate(STEPS, 1):
        folder.write(number, upgrade, downgrade)
    firn.run("migrate")
    firn.run("rollback", "--target", 0)
    assert folder.rows() == [FIRST]
    folder.write(9, 'ctx.add_column(T, "n", "long")\nctx.fill_column(T, "n", value = 7)')
    firn.run("migrate")
    assert folder.table().format_version == 3
    assert [(row["total"], row["n"]) for row in folder.rows()] == [(2.5, 7)]


@pytest.mark.parametrize("version", [1, 2])
def test_fill_keeps_rows_in_their_partitions(folder, firn, version):
    schema = pa.schema([*ORDERS, ("price", pa.decimal128(9, 2)), ("day", pa.date32()), ("seen", pa.timestamp("us"))])
    table = folder.catalog.create_table("sales.orders", schema, properties={"format-version": version})
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform(), "día de venta")
        spec.add_identity("address.city")
        for name in ["region", "price", "day", "seen"]:
            spec.add_identity(name)
    first = FIRST | {"price": decimal.Decimal("-1.25"), "day": NOON.date(), "seen": NOON}
    folder.append(first, {"id": 1, "amount": 4.0})
    before = folder.table().inspect.partitions()["partition"].to_pylist()
    token = uuid.uuid4()
    folder.write(
        1,
        f"""ctx.add_column(T, "cents", "decimal(9,2)")
ctx.fill_column(T, "cents", from_column = "amount")
ctx.set_nullable(T, "cents", False)
ctx.add_column(T, "token", "uuid")
ctx.fill_column(T, "token", value = "{token}")""",
    )
    firn.run("migrate")
    assert folder.rows()[0] == first | {"cents": decimal.Decimal("2.50"), "token": token}
    assert sorted(folder.table().inspect.partitions()["partition"].to_pylist(), key=str) == sorted(before, key=str)
    assert folder.table().scan(row_filter="region = 'eu' and price < 0").to_arrow()["id"].to_pylist() == [0]


def test_history_is_shared_with_iceberg_ops(folder, firn):
    names = ["version", "namespace", "description", "applied_at", "status", "error"]
    schema = pa.schema([pa.field(name, pa.string(), nullable=name in ("description", "error")) for name in names])
    folder.catalog.create_namespace("_iceberg_ops")
    folder.catalog.create_table(HISTORY, schema)

    def record(version, status):
        now = datetime.datetime.now(datetime.UTC).isoformat()
        row = pa.Table.from_pylist([dict(version=version, namespace="sales", applied_at=now, status=status)], schema)
        key = And(EqualTo("version", version), EqualTo("namespace", "sales"))
        folder.catalog.load_table(HISTORY).overwrite(row, overwrite_filter=key)

    record("0001", "applied")
    record("0002", "failed")
    folder.write(1, 'fail("applied already")')
    for number in range(2, 32):
        folder.write(number, "pass")
    assert len(firn.json("migrate")["migrations"]) == 30
    assert list(folder.states().values()) == ["applied"] * 31
    record("0031", "rolled_back")
    assert [m["version"] for m in firn.json("migrate")["migrations"]] == ["0031"]
    table = folder.catalog.load_table(HISTORY)
    assert all(table.scan(snapshot_id=s.snapshot_id).to_arrow().num_rows for s in table.snapshots())


def add_columns(folder, count):
    folder.catalog.create_table("sales.orders", pa.schema([("id", pa.int64())]))
    for number in range(1, count + 1):
        folder.write(number, f'ctx.add_column(T, "c{number}", "int")')


def assert_each_ran_once(folder, count):
    assert folder.table().schema().column_names == ["id", *(f"c{n}" for n in range(1, count + 1))]
    assert sorted((int(row["version"]), row["status"]) for row in folder.history()) == [
        (n, "applied") for n in range(1, count + 1)
    ]


def test_concurrent_runners(folder):
    add_columns(folder, 20)
    runners = [folder.start("migrate") for _ in range(4)]
    output = "".join(runner.communicate()[0] for runner in runners)
    assert [runner.returncode for runner in runners] == [0] * 4
    assert output.count("Applied 00") == 20
    assert_each_ran_once(folder, 20)


def test_killed_runners(folder, firn):
    add_columns(folder, 40)
    for attempt in range(8):
        with folder.start("migrate") as runner:
            runner.stdout.readline()
            time.sleep(attempt * 0.002)
            runner.kill()
    assert "waiting" not in firn.run("migrate").stderr
    assert_each_ran_once(folder, 40)


@pytest.mark.parametrize(
    ("types", "values"),
    [
        ([pa.decimal128(9, 2)] * 2, [decimal.Decimal("1.25"), decimal.Decimal("-2.50")]),
        ([pa.decimal128(9, 2), pa.decimal128(20, 1)], [decimal.Decimal("1.25"), decimal.Decimal("-2.5")]),
        ([pa.binary(2)] * 2, [b"ab", b"cd"]),
    ],
)
def test_two_partition_fields_of_fixed_size_are_read_and_never_miswritten(firn, types, values):
    folder = Folder(firn)
    schema = pa.schema([("id", pa.int64()), ("a", types[0]), ("b", types[1])])
    with folder.catalog.create_table("sales.orders", schema).update_spec() as spec:
        spec.add_identity("a").add_identity("b")
    row = {"id": 1, "a": values[0], "b": values[1]}
    folder.append(row)
    folder.write(1, 'ctx.add_column(T, "n", "int")\nctx.fill_column(T, "n", value = 1)')
    for command in ("plan", "migrate"):
        assert "partition fields a and b" in firn.run(command, code=1).stderr
    folder.write(1, 'ctx.set_nullable(T, "a", False)')
    firn.run("migrate")
    assert folder.rows() == [row]


@pytest.mark.parametrize("version", [1, 2])
def test_pyiceberg_follows_a_conversion_a_rename_and_a_drop(folder, firn, version):
    schema = pa.schema([("id", pa.int64()), ("day", pa.string()), ("note", pa.string())])
    folder.catalog.create_table("sales.orders", schema, properties={"format-version": version})
    folder.append({"id": 1, "day": "31/01/2024"}, {"id": 2, "day": "soon"})
    convert = 'ctx.convert_column(T, "day", "{}", format = "%d/%m/%Y", on_error = "null")'
    folder.write(1, convert.format("date"), convert.format("string"))
    firn.run("migrate")
    folder.append({"id": 3, "day": datetime.date(2025, 6, 7)})
    assert folder.table().schema().column_names == ["id", "day", "note"]
    assert [row["day"] for row in folder.rows()] == [datetime.date(2024, 1, 31), None, datetime.date(2025, 6, 7)]

    folder.write(2, 'ctx.rename_table(T, "purchases")', 'ctx.rename_table("purchases", T)')
    firn.run("migrate")
    assert folder.catalog.load_table("sales.purchases").scan().count() == 3
    create = 'ctx.create_table_if_not_exists("purchases", [column("id", "long")])'
    folder.write(3, 'ctx.drop_table_if_exists("purchases")', create)
    firn.run("migrate")
    assert folder.catalog.list_tables("sales") == []
    firn.run("rollback", "--target", 0)
    folder.append({"id": 4, "day": "x"})
    assert [row["day"] for row in folder.rows()] == ["31/01/2024", "soon", "07/06/2025", "x"]


def test_pyiceberg_reads_an_upgraded_table_and_its_defaults(folder, firn):
    folder.catalog.create_table("sales.orders", ORDERS, properties={"format-version": 1})
    folder.append(FIRST)
    folder.write(1, "ctx.upgrade_format(T, 2)")
    firn.run("migrate")
    folder.append({"id": 1})
    defaults = {"id": 7, "amount": 2.5, "region": "eu", "at": NOON}
    steps = [f'ctx.set_default(T, "{name}", "{value}")' for name, value in defaults.items()]
    folder.write(2, "\n".join(["ctx.upgrade_format(T, 3)", *steps]))
    firn.run("migrate")
    assert folder.table().format_version == 3
    assert {name: folder.table().schema().find_field(name).write_default for name in defaults} == defaults
    assert folder.rows()[0] == FIRST


def test_a_fill_finishes_under_a_steady_writer(folder, firn):
    table = folder.catalog.create_table("sales.orders", pa.schema([("id", pa.int64())]))
    for start in range(0, 4_000_000, 500_000):
        table.append(pa.table({"id": pa.array(range(start, start + 500_000))}))
    folder.write(1, 'ctx.add_column(T, "n", "int")\nctx.fill_column(T, "n", value = 7)')
    run, appended, deadline = folder.start("migrate"), 0, time.monotonic() + 60
    while run.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(CommitFailedException):
            folder.table().append(pa.table({"id": [-1]}))
            appended += 1
        time.sleep(0.1)
    run.kill()
    assert run.wait() == 0
    rows = folder.table().scan().to_arrow()
    assert rows.num_rows == 4_000_000 + appended
    assert rows["n"].null_count <= 1  # an append that began after the commit

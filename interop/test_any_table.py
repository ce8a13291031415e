"""The reading commands on a table that PyIceberg wrote, in a catalog with no project."""

import time
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from pyiceberg.catalog import load_catalog
from pyiceberg.types import StringType

PROD = ("--catalog-name", "prod")


@pytest.fixture
def orders(firn):
    """Two appends, with a tag and a new column between them, a delete, and a branch."""
    properties = {"type": "sql", "uri": f"sqlite:///{firn.cwd}/prod.db", "warehouse": f"file://{firn.cwd}/warehouse"}
    firn.env |= servers.environment(properties, "prod")
    catalog = load_catalog("prod", **properties)
    catalog.create_namespace("sales")
    catalog.create_table("sales.empty", pa.schema({"id": pa.int64()}))
    table = catalog.create_table("sales.orders", pa.schema({"id": pa.int64(), "total": pa.float64()}))
    table.append(pa.table({"id": [1, 2], "total": [1.5, 2.5]}))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "q1").commit()
    table.update_schema().add_column("note", StringType()).commit()
    table.append(pa.table({"id": [3], "total": [3.5], "note": ["new"]}))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()
    table.append(pa.table({"id": [9], "total": [9.5], "note": ["audit"]}), branch="audit")
    time.sleep(0.002)
    table.delete("id = 1")
    return table


def test_a_table_is_read_at_a_snapshot_tag_branch_or_time(firn, orders):
    def rows(*flags):
        return sorted(firn.json("query", "sales.orders", *PROD, *flags)["rows"], key=lambda row: row["id"])

    second = orders.snapshots()[1]
    then = datetime.fromtimestamp(second.timestamp_ms / 1000, UTC).isoformat(timespec="microseconds")
    for flags, snapshot in [
        ([], orders.current_snapshot()),
        (["--version", "q1"], orders.snapshot_by_name("q1")),
        (["--version", "audit"], orders.snapshot_by_name("audit")),
        (["--version", second.snapshot_id], second),
        (["--as-of", then], second),
    ]:
        assert rows(*flags) == orders.scan(snapshot_id=snapshot.snapshot_id).to_arrow().sort_by("id").to_pylist()
    assert rows("--where", "note = 'new'", "--columns", "id") == [{"id": 3}]
    assert "did you mean audit" in firn.run("query", "sales.orders", *PROD, "--version", "audti", code=1).stderr
    assert "did you mean sales.orders" in firn.run("query", "sales.order", *PROD, code=1).stderr
    assert "had no snapshot" in firn.run("query", "sales.orders", *PROD, "--as-of", "2001-01-01", code=1).stderr

    firn.run("export", "orders", *PROD, "--namespace", "sales", "-o", "out.parquet")
    assert sorted(pq.read_table(firn.cwd / "out.parquet")["id"].to_pylist()) == [2, 3]


def test_a_table_has_a_diff_a_log_and_a_description(firn, orders):
    def counts(*arguments):
        rows = firn.json("diff", "sales.orders", *arguments, *PROD, "--key", "id")["rows"]
        return rows["added"], rows["removed"], rows["changed"]

    assert [counts(), counts("q1"), counts("main", "audit")] == [(0, 1, 0), (1, 1, 0), (2, 0, 0)]
    firn.run("diff", "sales.orders", "q1", *PROD, "-o", "changes.html")

    log = firn.json("log", "sales.orders", *PROD)["entries"]
    assert [(e["operation"], e.get("refs")) for e in log] == [
        ("overwrite", ["main"]),
        ("append", None),
        ("append", ["q1"]),
    ]
    assert "note" in log[1]["schema"][0]
    assert firn.json("log", "sales.orders", *PROD, "--version", "audit", "--limit", "1")["entries"][0]["refs"] == [
        "audit"
    ]

    info = firn.json("info", "sales.orders", *PROD, "--version", "q1")
    assert (info["feature_count"], len(info["columns"]), info["branches"]) == (2, 2, ["audit", "main"])


def test_a_table_without_snapshots_is_empty(firn, orders):
    assert firn.json("query", "sales.empty", *PROD)["rows"] == firn.json("log", "sales.empty", *PROD)["entries"] == []
    assert firn.json("info", "sales.empty", *PROD)["feature_count"] == 0
    assert not firn.json("maintain", "--all", *PROD, "--apply")["tables"][0]["compaction"]["data_files"]["count"]
    assert "no earlier snapshot" in firn.run("diff", "sales.empty", *PROD, code=1).stderr


def test_a_rollback_after_maintenance_brings_a_dropped_column_back(firn, orders):
    def append(**columns):
        with orders.refresh().transaction() as transaction:
            for _ in range(5):
                transaction.append(pa.table(columns))

    append(id=[4], total=[4.5])
    (firn.cwd / "migrations").mkdir()
    (firn.cwd / "migrations/0001_drop.star").write_text(
        'def upgrade(ctx):\n    ctx.delete_column("orders", "total")\n\n'
        'def downgrade(ctx):\n    ctx.restore_column("orders", "total")\n'
    )
    sales = (*PROD, "--namespace", "sales")
    firn.run("migrate", *sales)
    append(id=[5])
    orders.transaction().set_properties({"history.expire.max-snapshot-age-ms": "1"}).commit_transaction()
    first, second = (firn.json("maintain", "--all", *PROD, "--apply")["tables"][-1] for _ in range(2))
    assert first["compaction"]["data_files"]["count"] == 5 and second["expiry"]["snapshots"] == 1
    assert "(total)" in first["notices"][0]
    assert "without its values" not in firn.run("rollback", *sales).stderr
    totals = orders.refresh().scan().to_arrow().sort_by("id")["total"].to_pylist()
    assert totals == [2.5, 3.5] + [4.5] * 5 + [None] * 5

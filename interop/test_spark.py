"""Firn runs on Spark, and Spark reads and changes Firn's tables."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import REPO
from pyiceberg.catalog import load_catalog
from pyspark.sql import SparkSession
from read_refs import duck
from servers import HOME
from test_deltas import Parcels

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)

# Does its first stage in full and then fails, as a task does whose executor is lost.
FLAKY = """#!/bin/sh
"{firn}" "$@" || exit
case " $* " in *" --plan "*) ;; *" stage "*) if mkdir "{mark}" 2>/dev/null; then exit 1; fi ;; esac
"""


def write_points(path, ids, label="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    x, y = np.random.default_rng(ids[0]).uniform(0.1, 4, (2, len(ids)))
    frame = geopandas.GeoDataFrame({"id": ids, "label": label}, geometry=geopandas.points_from_xy(x, y), crs=4326)
    frame.to_parquet(path)
    return path


def project(firn, name):
    firn.run("init", name)
    return firn.at(firn.cwd / name)


def exported(firn, *options):
    firn.run("export", "places", "-o", firn.cwd.parent / "out.parquet", *options)
    return pq.read_table(firn.cwd.parent / "out.parquet").sort_by("id")


def test_an_add_on_two_executors_equals_one_on_a_machine(firn, tmp_path):
    spread, alone = project(firn, "spread"), project(firn, "alone")
    files = [write_points(alone.cwd / f"places/{n}.parquet", range(n * 40_000, (n + 1) * 40_000)) for n in range(3)]
    alone.run("add", "places")

    flaky = tmp_path / "flaky"
    flaky.write_text(FLAKY.format(firn=firn.binary, mark=tmp_path / "failed-once"))
    flaky.chmod(0o755)
    submit = [Path(sys.executable).with_name("spark-submit"), "--master", "local-cluster[2,1,1024]"]
    submit += ["--conf", "spark.ui.enabled=false", REPO / "spark/firn_add.py", "--firn", flaky, "-m", "On Spark"]
    done = subprocess.run([*submit, "places", *files], cwd=spread.cwd, capture_output=True, text=True, timeout=400)

    assert done.returncode == 0, done.stderr[-4000:]
    assert (tmp_path / "failed-once").exists()
    versions = spread.json("version", "list", "places")["versions"]
    assert [(v["version"], v["message"], v["assets"]) for v in versions] == [("1.0.0", "On Spark", 3)]
    assert exported(spread).equals(exported(alone), check_metadata=True)
    partitioning = [
        (each.cwd / "places/collection.json").read_text().partition("iceberg:partition_spec")[2].partition("]")[0]
        for each in (spread, alone)
    ]
    assert "geohash_3" in partitioning[0] and partitioning[0] == partitioning[1]


@pytest.fixture(scope="module")
def spark():
    settings = {
        "spark.driver.extraClassPath": str(HOME / "spark/*"),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


def sql_on(spark, firn):
    """Runs SQL on a project's catalog, whose name is part of each row's key."""
    session, prefix = spark.newSession(), "spark.sql.catalog.portolake"
    session.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
    for key, value in {
        "type": "jdbc",
        "uri": f"jdbc:sqlite:{firn.cwd}/.portolan/iceberg.db",
        "warehouse": f"file://{firn.cwd}/.portolan/warehouse",
        "jdbc.schema-version": "V1",
        "cache-enabled": "false",
    }.items():
        session.conf.set(f"{prefix}.{key}", value)
    session.sql("USE portolake.portolake")
    return lambda statement: [tuple(row) for row in session.sql(statement).collect()]


def test_spark_reads_every_way_that_a_column_is_stored(spark, firn):
    firn, random, rows = project(firn, "codecs"), np.random.default_rng(1), 12_000
    table = pa.table(
        {
            "id": random.choice(2**24, rows, replace=False),
            "noise": random.random(rows),
            "hex": [random.bytes(16).hex() for _ in range(rows)],
            "link": [f"https://example.org/places/{n}" for n in random.integers(0, 10**6, rows)],
            "kind": pa.array(random.choice(["farm", "school"], rows), mask=random.random(rows) < 0.9),
            "tags": [["a", "b"][:n] for n in random.integers(0, 3, rows)],
        }
    )
    (firn.cwd / "places").mkdir()
    pq.write_table(table, firn.cwd / "places/all.parquet")
    firn.run("add", "places")

    stored = pq.read_metadata(next(firn.cwd.glob(".portolan/**/firn-*.parquet"))).row_group(0)
    assert [stored.column(n).compression for n in range(4)] == ["SNAPPY", "UNCOMPRESSED", "ZSTD", "ZSTD"]
    sql = sql_on(spark, firn)
    for names in (table.column_names, table.column_names[:-1]):  # without the list, Spark reads in vectors
        wanted = [tuple(row.values()) for row in table.select(names).sort_by("id").to_pylist()]
        assert sql(f"SELECT {', '.join(names)} FROM places ORDER BY id") == wanted


def test_firn_replaces_one_asset_after_spark_compacts_and_deletes(spark, firn):
    firn = project(firn, "shared")
    for name, ids in {"a": range(100), "b": range(100, 200), "c": range(200, 300)}.items():
        firn.run("add", write_points(firn.cwd / f"places/{name}.parquet", ids))
    sql = sql_on(spark, firn)
    assert sql("SELECT count(*), max(id) FROM places VERSION AS OF '1.0.0'") == [(100, 99)]

    sql("CALL system.rewrite_data_files(table => 'portolake.portolake.places', options => map('rewrite-all', 'true'))")
    sql("ALTER TABLE places SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
    sql("DELETE FROM places WHERE id % 10 = 0")
    sql("INSERT INTO places (id, label) VALUES (1000, 'from Spark')")
    assert sql("SELECT content, count(*) FROM portolake.portolake.places.files GROUP BY 1 ORDER BY 1") == [
        (0, 2),
        (1, 1),
    ]
    assert firn.json("version", "bump", "places", "1.3.0", "-m", "Spark's cleanup")["created"]
    cleaned = [n for n in range(300) if n % 10] + [1000]
    assert exported(firn, "--version", "1.3.0")["id"].to_pylist() == cleaned

    firn.run("restore", "places")
    firn.run("add", write_points(firn.cwd / "places/b.parquet", range(500, 505), "new"))
    replaced = sorted([n for n in cleaned if not 100 <= n < 200] + list(range(500, 505)))
    assert exported(firn)["id"].to_pylist() == replaced
    assert sql("SELECT id FROM places ORDER BY id") == [(n,) for n in replaced]

    # Position deletes name their files, so a move is the hardest on them.
    moved = firn.at(shutil.move(firn.cwd, firn.cwd.with_name("José's maps")))
    moved.run("repair")
    assert exported(moved, "--version", "1.3.0")["id"].to_pylist() == cleaned
    sql = sql_on(spark, moved)
    assert sql("SELECT id FROM places VERSION AS OF '1.3.0' ORDER BY id") == [(n,) for n in cleaned]
    moved.run("version", "prune", "places", "--keep", "1")
    moved.run("check", "--deep")
    assert sql("SELECT count(*) FROM places") == [(len(replaced),)]


@pytest.mark.parametrize("table_format", [2, 3])
def test_spark_and_firn_take_turns_at_deleting_rows(spark, firn, table_format):
    parcels = Parcels(project(firn, "deltas"), 2_000)
    parcels.add()
    sql = sql_on(spark, parcels.firn)
    settings = f"'format-version' = '{table_format}', 'write.delete.mode' = 'merge-on-read'"
    sql(f"ALTER TABLE parcels SET TBLPROPERTIES ({settings})")
    compact = (
        "CALL system.rewrite_data_files(table => 'portolake.portolake.parcels', options => map('rewrite-all', 'true'))"
    )
    for statement in ("SELECT 1", "DELETE FROM parcels WHERE id % 100 = 50", compact, "SELECT 1"):
        sql(statement)
        parcels.firn.run("restore", "parcels")  # so that the add undoes the delete
        parcels.edit(20)
        parcels.add()
    kinds = sql("SELECT DISTINCT file_format FROM portolake.portolake.parcels.delete_files")
    assert kinds == [("PARQUET" if table_format == 2 else "PUFFIN",)]
    for version, want in parcels.versions.items():
        assert sql(f"SELECT id, note FROM parcels VERSION AS OF '{version}' ORDER BY id, note") == want
    parcels.assert_read_everywhere()


def test_spark_reads_and_appends_after_a_rollback_past_the_partitioning(spark, firn):
    firn = project(firn, "grown")
    firn.run("add", write_points(firn.cwd / "places/a.parquet", range(10)))
    firn.run("add", write_points(firn.cwd / "places/b.parquet", range(10, 110_000)))
    sql = sql_on(spark, firn)
    assert sql("SELECT count(*), count(geohash_3) FROM places WHERE bbox_xmin < 5") == [(110_000, 110_000)]
    firn.run("version", "rollback", "places", "1.0.0")
    sql("INSERT INTO places (id) VALUES (-1)")
    assert sql("SELECT sum(record_count) FROM portolake.portolake.places.partitions") == [(11,)]

    (firn.cwd / "places/c.csv").write_text("id,geohash_3,lon,lat\n-2,mine,1,1\n")
    firn.run("add", "places/c.csv")
    sql("INSERT INTO places (id) VALUES (-3)")
    assert sql("SELECT count(*), max(geohash_3) FROM places") == [(13, "mine")]
    assert sql("SELECT count(*) FROM places VERSION AS OF '1.1.0'") == [(110_000,)]


def test_spark_reads_and_appends_after_each_migration_step(spark, firn):
    firn = project(firn, "migrated")
    steps = [
        'ctx.add_column("events", "kind", "string")',
        'ctx.update_partition_spec("events", add_fields=[("kind", "identity", "kind")])',
        'ctx.update_partition_spec("events", remove_fields=["kind"])',
        'ctx.delete_column("events", "kind")',
        'ctx.enforce_column("events", "id", "long")',
        'ctx.add_column("events", "kind", "string")',
    ]
    firn.run("add", write_points(firn.cwd / "places/a.parquet", range(1)))
    sql = sql_on(spark, firn)
    sql("CREATE TABLE events (id int) USING iceberg")
    for number, step in enumerate(steps, 1):
        source = f"def upgrade(ctx):\n    {step}\n\ndef downgrade(ctx):\n    pass\n"
        (firn.cwd / f"migrations/{number:04}_step.star").write_text(source)
        firn.run("migrate")
        sql(f"INSERT INTO events (id) VALUES ({number})")
        assert (
            sql("SELECT count(*) FROM events")
            == sql("SELECT sum(record_count) FROM portolake.portolake.events.partitions")
            == [(number,)]
        )


@pytest.mark.parametrize("version", [1, 2])
def test_spark_reads_and_appends_as_a_generated_migration_goes_up_and_down(spark, firn, version):
    firn = project(firn, "generated")
    firn.run("add", write_points(firn.cwd / "places/a.parquet", range(1)))
    sql = sql_on(spark, firn)
    sql(
        "CREATE TABLE events (id int, kind string) USING iceberg PARTITIONED BY (kind, bucket(2, id))"
        f" TBLPROPERTIES ('format-version' = '{version}')"
    )
    sql("INSERT INTO events VALUES (0, 'first')")
    (firn.cwd / "events.yaml").write_text(
        "strict: true\ncolumns: [{name: id, type: int}, {name: seen, type: date}]\n"
        "partitioning: [month(seen), {column: id, transform: 'bucket[2]', name: shard}]\nsort_order: [seen]\n"
    )
    firn.run("revision", "-m", "x", "--autogenerate", "--target-table", "events", "--target-schema-yaml", "events.yaml")
    for number, command in enumerate(["migrate", "rollback"] * 2, 1):
        firn.run(command)
        sql(f"INSERT INTO events (id) VALUES ({number})")
        assert sql("SELECT max(id), count(*) FROM events") == [(number, number + 1)]
        assert sql("SELECT sum(record_count) FROM portolake.portolake.events.partitions") == [(number + 1,)]
    assert sql("SELECT kind FROM events WHERE id = 0") == [("first",)]


@pytest.mark.parametrize("version", [2, 3])
def test_every_engine_reads_the_same_rows_after_maintenance(spark, firn, version):
    firn = project(firn, "maintained")
    firn.run("add", write_points(firn.cwd / "places/a.parquet", range(1)))
    sql = sql_on(spark, firn)
    sql(
        "CREATE TABLE events (id int, day date, zone int, price decimal(9, 2), at timestamp,"
        " tags map<string, array<double>>)"
        f" USING iceberg PARTITIONED BY (days(day), zone) TBLPROPERTIES ('format-version' = '{version}',"
        " 'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read')"
    )
    for n in range(4):
        if n == 2:
            sql("ALTER TABLE events ALTER COLUMN zone TYPE bigint")
            sql("ALTER TABLE events ADD COLUMN note string")
        sql(
            "INSERT INTO events (id, day, zone, price, at, tags) SELECT id, date_add('2024-01-01', int(id % 2)),"
            " nullif(id % 2, 0), id / 4, timestamp_seconds(id), map('k', array(id / 3))"
            f" FROM range({n * 50}, {n * 50 + 50}, 1, 1)"
        )
    sql("DELETE FROM events WHERE id % 5 = 0")
    sql("UPDATE events SET note = 'changed' WHERE id % 7 = 0")
    sql("ALTER TABLE events SET TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '1')")

    def read():
        catalog = load_catalog("portolake", uri=f"sqlite:///{firn.cwd}/.portolan/iceberg.db")
        table = catalog.load_table("portolake.events")
        return (
            sql(f"SELECT *{', _row_id, _last_updated_sequence_number' * (version == 3)} FROM events ORDER BY id"),
            table.scan().to_arrow().sort_by("id").to_pylist(),
            duck()
            .execute("SELECT id, zone, price, tags, note FROM iceberg_scan(?) ORDER BY id", [table.metadata_location])
            .fetchall(),
        )

    before = read()
    [report] = firn.json("maintain", "events", "--apply")["tables"]
    assert report["compaction"]["written"]["count"] == 2 and report["expiry"]["snapshots"] == 5
    assert read() == before and [len(rows) for rows in before] == [160] * 3
    assert sql("SELECT content, count(*) FROM portolake.portolake.events.files GROUP BY content") == [(0, 2)]
    [report] = firn.json("maintain", "events", "--apply")["tables"]
    assert report["expiry"]["files"]["count"] > 10 and read() == before
    sql("DELETE FROM events WHERE id = 1")
    assert sql("SELECT count(*) FROM events WHERE zone = 1") == [(79,)]


def test_spark_reads_and_writes_a_branch_that_main_does_not_see(spark, firn):
    firn = project(firn, "project")
    firn.run("add", write_points(firn.cwd / "places/a.parquet", range(5000)), "--key", "id")
    sql = sql_on(spark, firn)
    columns = sql("DESCRIBE places")
    firn.run("switch", "-c", "survey")
    frame = geopandas.read_parquet(firn.cwd / "places/a.parquet")
    frame["zone"] = ["north" if n < 10 else None for n in frame["id"]]
    frame[frame["id"] != 4999].to_parquet(firn.cwd / "places/a.parquet")
    firn.run("add", "places", write_points(firn.cwd / "wells/a.parquet", range(3)))
    assert sql("DESCRIBE places") == columns and sql("SELECT count(*) FROM places") == [(5000,)]
    assert sql("SELECT count(*) FROM places VERSION AS OF 'survey'") == [(4999,)]
    assert sql("SELECT count(zone) FROM places VERSION AS OF 'survey@1'") == [(10,)]
    assert sql("SELECT sum(id) FROM wells VERSION AS OF 'survey'") == [(3,)] and sql("SELECT * FROM wells") == []

    sql("INSERT INTO portolake.portolake.places.branch_survey (id, label) VALUES (7000, 'spark')")
    firn.run("switch", "main")
    frame = geopandas.read_parquet(firn.cwd / "places/a.parquet")
    frame.loc[frame["id"] == 5, "label"] = "sold"
    frame.to_parquet(firn.cwd / "places/a.parquet")
    firn.run("add", "places")
    firn.run("merge", "survey")
    assert sql("SELECT count(*), count(DISTINCT id), count(zone), max(id) FROM places") == [(5000, 5000, 10, 7000)]
    assert sql("SELECT label, zone FROM places WHERE id = 5") == [("sold", "north")]
    assert sql("SELECT sum(id) FROM wells") == [(3,)]
    firn.run("check", "--deep", "--strict")

"""PyIceberg reads the tables that Firn writes, and GeoPandas and DuckDB read its exports."""

import json
import signal
import subprocess
import time

import duckdb
import geopandas
import numpy
import pyarrow
import pyarrow.parquet
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from pyiceberg.catalog.sql import SqlCatalog
from read_refs import duck


@pytest.fixture
def firn(firn):
    firn.run("init", "José's maps")
    return firn.at(firn.cwd / "José's maps")


def load(firn, name):
    return SqlCatalog("portolake", uri=f"sqlite:///{firn.cwd}/.portolan/iceberg.db").load_table(f"portolake.{name}")


def write(firn, name, ids, crs=4326, **columns):
    ids = numpy.array(ids)
    scale = 1 if crs == 4326 else 100_000
    points = geopandas.points_from_xy((2 + ids % 1000 / 250) * scale, (41 + ids // 1000 / 50) * scale)
    return save(firn, name, geopandas.GeoDataFrame({"id": ids, **columns}, geometry=points, crs=crs))


def save(firn, name, frame):
    (firn.cwd / name).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(firn.cwd / name)
    return frame


def ids(scan):
    return sorted(scan.to_arrow()["id"].to_pylist())


def export(firn, name, *options):
    out = firn.cwd.parent / "out.parquet"
    out.unlink(missing_ok=True)
    firn.run("export", name, "-o", out, *options)
    return out


def assert_same_rows(path, want):
    got = geopandas.read_parquet(path).sort_values("id", ignore_index=True)
    assert_geodataframe_equal(got, want.sort_values("id", ignore_index=True))


def test_duckdb_reads_every_version_by_snapshot_id(firn):
    frames = [write(firn, "roads/a.parquet", [1, 2, 3]), write(firn, "roads/b.parquet", range(10, 120_000))]
    firn.run("add", "roads/a.parquet")
    firn.run("add", "roads/b.parquet")
    db = duck()

    for count, version in enumerate(firn.json("version", "list", "roads")["versions"], 1):
        rows = f"iceberg_scan(?, snapshot_from_id = {version['snapshot_id']})"
        got = db.execute(
            f"SELECT id, geometry FROM {rows} WHERE bbox_xmin < 2.1 ORDER BY id",
            [load(firn, "roads").metadata_location],
        ).fetchall()
        want = [
            (n, point.wkb) for frame in frames[:count] for n, point in frame.itertuples(index=False) if point.x < 2.1
        ]
        assert got == want


def test_pyiceberg_reads_every_version_by_tag_and_by_snapshot_id(firn):
    write(firn, "env/air/a.parquet", [1, 2, 3])
    firn.run("add", "env", "-m", "First")
    write(firn, "env/air/b.parquet", [10, 11], level=[0.5, 0.7])
    firn.run("add", "env")
    write(firn, "env/air/a.parquet", [4])
    firn.run("add", "env")
    firn.run("rm", "--force", "env/air/b.parquet")
    want = {"1.0.0": [1, 2, 3], "1.1.0": [1, 2, 3, 10, 11], "1.2.0": [4, 10, 11], "2.0.0": [4]}

    table = load(firn, "env__air")
    versions = firn.json("version", "list", "env/air")["versions"]
    assert [v["version"] for v in versions] == list(want)
    for version in versions:
        assert table.refs()[version["version"]].snapshot_id == int(version["snapshot_id"])
        assert ids(table.scan().use_ref(version["version"])) == want[version["version"]]
    summary = table.snapshot_by_name("1.0.0").summary
    assert summary["portolake.message"] == "First"
    schema = json.loads(summary["portolake.schema"])
    assert (schema["type"], schema["fingerprint"]["columns"]) == ("geoparquet", ["id", "geometry"])

    firn.run("version", "rollback", "env/air", "1.1.0")
    firn.run("version", "prune", "env/air", "--keep", "1")
    table = load(firn, "env__air")
    assert set(table.refs()) == {"main", "1.1.0", "2.0.0"}
    assert ids(table.scan(row_filter="level > 0.6")) == [11]
    stac = json.loads((firn.cwd / "env/air/collection.json").read_text())
    assert stac["iceberg:current_snapshot_id"] == str(table.current_snapshot().snapshot_id)
    assert (stac["iceberg:table_id"], stac["table:row_count"]) == ("portolake.env__air", 5)


def test_a_table_that_grows_is_partitioned_and_still_read_whole(firn):
    write(firn, "stops/a.parquet", range(100))
    firn.run("add", "stops")
    write(firn, "stops/b.parquet", range(100, 120_000))
    firn.run("add", "stops")

    table = load(firn, "stops")
    (field,) = table.spec().fields
    assert table.schema().find_column_name(field.source_id) == "geohash_3"
    rows = table.scan().to_arrow()
    assert sorted(rows["id"].to_pylist()) == list(range(120_000))
    assert rows["geohash_3"].null_count == 0
    points = shapely.from_wkb(rows["geometry"].to_numpy())
    assert (shapely.get_x(points) == rows["bbox_xmin"].to_numpy()).all()
    cell = rows["geohash_3"][0].as_py()
    assert len(ids(table.scan(row_filter=f"geohash_3 = '{cell}'"))) == rows["geohash_3"].to_pylist().count(cell)
    stac = json.loads((firn.cwd / "stops/collection.json").read_text())
    assert stac["iceberg:partition_spec"][0]["source-id"] == field.source_id

    firn.run("version", "rollback", "stops", "1.0.0")
    assert ids(load(firn, "stops").scan()) == list(range(100))


def test_export_gives_back_the_users_columns_values_and_crs(firn):
    shapes = [shapely.box(430_000, 4_580_000, 430_100, 4_580_100), None, shapely.Polygon()]
    columns = {"id": [1, 2, 3], "bbox_xmin": ["a", None, "ç"], "geohash_note": [0.1, None, 3.0]}
    first = save(firn, "plots/a.parquet", geopandas.GeoDataFrame(columns, geometry=shapes, crs=25831))
    firn.run("add", "plots")
    second = write(firn, "plots/a.parquet", [7, 8])
    firn.run("add", "plots")

    assert_same_rows(export(firn, "plots"), second)
    out = export(firn, "plots", "--version", "1.0.0")
    assert_same_rows(out, first)
    geo = json.loads(pyarrow.parquet.read_metadata(out).metadata[b"geo"])
    assert (geo["version"], geo["primary_column"]) == ("1.1.0", "geometry")
    assert geo["columns"]["geometry"]["bbox"] == [430_000, 4_580_000, 430_100, 4_580_100]

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    got = db.execute("SELECT id, bbox_xmin, geometry IS NULL FROM read_parquet(?) ORDER BY id", [str(out)]).fetchall()
    assert got == [(1, "a", False), (2, None, True), (3, "ç", False)]
    table = load(firn, "plots")
    files = [task.file.file_path.removeprefix("file://") for task in table.scan().plan_files()]
    assert db.execute("SELECT id FROM read_parquet(?) ORDER BY id", [files]).fetchall() == [(7,), (8,)]


def test_nested_columns_without_geometry(firn):
    rows = [
        {"id": 1, "tags": ["a", "b"], "owner": {"name": "Ana", "since": 2001}},
        {"id": 2, "tags": [], "owner": None},
    ]
    (firn.cwd / "census").mkdir()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), firn.cwd / "census/t.parquet")
    firn.run("add", "census")

    stored = load(firn, "census").scan(selected_fields=("id", "tags", "owner")).to_arrow()
    assert stored.sort_by("id").to_pylist() == rows
    assert pyarrow.parquet.read_table(export(firn, "census")).sort_by("id").to_pylist() == rows


def test_pyicebergs_own_commit_becomes_a_version(firn):
    write(firn, "stops/a.parquet", [1, 2, 3])
    firn.run("add", "stops")
    load(firn, "stops").delete("id = 2")

    assert firn.json("status")["collections"][0]["outside_commits"]
    assert "outside-commit" in firn.run("check", "--strict", code=1).stdout
    assert firn.json("version", "bump", "stops", "1.0.1")["created"]
    write(firn, "stops/b.parquet", [9])
    firn.run("add", "stops")
    assert ids(load(firn, "stops").scan()) == [1, 3, 9]
    firn.run("check", "--strict", "--deep")


def test_eight_processes_add_at_once(firn):
    for n in range(8):
        write(firn, f"stops/{n}.parquet", range(10 * n, 10 * n + 10))
    adds = [subprocess.Popen([firn.binary, "add", f"stops/{n}.parquet"], cwd=firn.cwd) for n in range(8)]
    assert [add.wait() for add in adds] == [0] * 8

    assert [v["version"] for v in firn.json("version", "list", "stops")["versions"]] == [f"1.{n}.0" for n in range(8)]
    assert ids(load(firn, "stops").scan()) == list(range(80))
    firn.run("check", "--deep")


def test_ctrl_c_leaves_no_trace(firn):
    write(firn, "stops/a.parquet", range(500_000))
    before = sorted(firn.cwd.rglob("*"))
    add = subprocess.Popen([firn.binary, "add", "stops"], cwd=firn.cwd, stderr=subprocess.PIPE, text=True)
    while add.poll() is None and sorted(firn.cwd.rglob("*")) == before:
        time.sleep(0.001)
    add.send_signal(signal.SIGINT)

    _, said = add.communicate()
    if add.returncode == 0:
        pytest.skip("the add was over before the signal came")
    assert (add.returncode, said) == (1, "Error: interrupted\n")
    assert sorted(firn.cwd.rglob("*")) == before


def test_a_file_with_another_engines_rows_is_not_current_after_a_rollback(firn):
    file = firn.cwd / "stops/a.csv"
    file.parent.mkdir()
    file.write_text("id,name\n1,Sants\n2,Clot\n")
    firn.run("add", "stops")
    load(firn, "stops").delete("id = 2")
    firn.run("restore", "stops", "--force", "--asset", "a.csv")
    assert "Clot" not in file.read_text()
    firn.run("version", "bump", "stops", "1.1.0", "--yes")
    assert not firn.json("restore", "stops")["restored"]

    firn.run("version", "rollback", "stops", "1.0.0")
    assert firn.json("restore", "stops", "--dry-run")["restored"]
    firn.run("restore", "stops")
    assert file.read_text() == "id,name\n1,Sants\n2,Clot\n"

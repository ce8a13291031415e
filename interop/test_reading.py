"""Export, query and diff, checked against pyarrow, GeoPandas, DuckDB and PyIceberg."""

import datetime as dt
import json
import shutil
import uuid
from decimal import Decimal

import duckdb
import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import shapely
from pyiceberg.catalog.sql import SqlCatalog


@pytest.fixture
def project(firn):
    firn.run("init")
    (firn.cwd / "data").mkdir()
    return firn


def add(project, rows):
    path = project.cwd / "data/a.parquet"
    if isinstance(rows, pa.Table):
        pq.write_table(rows, path)
    else:
        rows.to_parquet(path, index=False)
    project.run("add", path)


def export(project, *args, name="out.parquet"):
    project.run("export", "data", "-o", name, *args)
    return project.cwd / name


def sql(query, *paths):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        return connection.execute(query, [str(path) for path in paths]).fetchall()


def parcels(count=20_000, crs="EPSG:25832"):
    rng = np.random.default_rng(1)
    centres = shapely.points(rng.uniform(4e5, 6e5, count), rng.uniform(5.4e6, 5.6e6, count))
    columns = {
        "id": np.arange(count),
        "kind": rng.choice(["farm", "wood", "Öd's", None], count),
        "area": rng.uniform(0, 100, count),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, count), "D"),
    }
    return gpd.GeoDataFrame(columns, geometry=shapely.buffer(centres, 300, quad_segs=2), crs="EPSG:25832").to_crs(crs)


def test_every_type_survives_export_filters_and_diff(project):
    values = {
        "big": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "nanos": pa.array([1_600_000_000_000_000_001, 5, None], pa.timestamp("ns")),
        "zoned": pa.array([1, 2, None], pa.timestamp("us", "Europe/Oslo")),
        "took": pa.array([1, 2, None], pa.duration("ms")),
        "day": pa.array([dt.date(1500, 1, 1), dt.date(2020, 2, 29), None]),
        "clock": pa.array([dt.time(1, 2, 3, 4), dt.time(0), None]),
        "price": pa.array([Decimal("-0.05"), Decimal("12345678901234567890.12"), None], pa.decimal128(22, 2)),
        "cents": pa.array([Decimal("-0.05"), Decimal("1.10"), None], pa.decimal128(4, 2)),
        "uid": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes, None], pa.uuid()),
        "raw": pa.array([b"\0", b"", None]),
        "tags": pa.array([[("a", [1, None])], [], None], pa.map_(pa.string(), pa.list_(pa.int64()))),
        "parts": pa.array(
            [[{"n": 1, "b": 2**63}, None], [{"n": None}], None],
            pa.list_(pa.struct({"n": pa.int32(), "b": pa.uint64()})),
        ),
        "dot.ted": pa.array([{"ok": True}, {"ok": None}, None]),
    }
    table = pa.table({"id": [1, 2, 3], **values})
    add(project, table)
    for args, ids in (([], [1, 2, 3]), (["--where", "id != 2"], [1, 3]), (["--where", "nanos > '2020-01-01'"], [1])):
        got = pq.read_table(export(project, *args)).sort_by("id")
        assert got.equals(table.take([i - 1 for i in ids])), args

    first = json.loads(export(project, "--where", "id = 1", name="out.geojson").read_text())["features"][0][
        "properties"
    ]
    assert (first["big"], first["nanos"], first["day"]) == (2**64 - 1, "2020-09-13T12:26:40.000000001", "1500-01-01")
    assert (first["tags"], first["price"], first["uid"]) == ({"a": [1, None]}, -0.05, str(uuid.UUID(int=1)))

    add(project, table.set_column(0, "id", pa.array([2, 1, 4])))
    rows = project.json("diff", "data", "1.0.0", "--key", "id", "-o", "changes.parquet")["rows"]
    assert rows == {"added": 1, "removed": 1, "changed": 2, "columns": dict.fromkeys(values, 2)}
    changes = pq.read_table(project.cwd / "changes.parquet").sort_by("id")
    assert changes["_change"].to_pylist() == ["changed", "changed", "removed", "added"]
    assert changes.select(list(values)).equals(table.take([1, 0, 2, 2]).select(list(values)))


@pytest.mark.parametrize("crs", ["OGC:CRS84", "EPSG:32632"])
def test_a_window_finds_what_geopandas_does(project, crs):
    frame = parcels(crs=crs)
    add(project, frame)
    window = (8.5, 49.2, 8.9, 49.5)
    boxes = frame.to_crs("OGC:CRS84").envelope
    found = gpd.read_parquet(export(project, "--bbox", ",".join(map(str, window)), "--covering"))
    assert sorted(found.id) == list(frame.id[boxes.intersects(shapely.box(*window))])
    assert found.crs == frame.crs

    column = json.loads(pq.read_metadata(project.cwd / "out.parquet").metadata[b"geo"])["columns"]["geometry"]
    assert (column["bbox"], column["geometry_types"]) == (list(found.total_bounds), ["Polygon"])
    assert len(gpd.read_parquet(project.cwd / "out.parquet", bbox=tuple(found.bounds.iloc[0]))) < len(found)

    features = gpd.read_file(export(project, "--where", "id < 5", name="out.geojson")).sort_values("id")
    assert np.allclose(features.bounds, boxes[:5].bounds, atol=1e-7, rtol=0)


def test_conditions_and_diffs_agree_with_duckdb(project):
    frame = parcels()
    add(project, frame)
    old = shutil.copy(project.cwd / "data/a.parquet", project.cwd / "old.parquet")
    for condition in (
        "kind != 'farm' AND NOT area BETWEEN 10 AND 90.5",
        "kind IS NULL OR kind ILIKE 'ö_''%' OR id IN (1, 2, 3)",
        "NOT (kind NOT IN ('wood') OR seen < DATE '2021-06-01') AND area > id",
        "seen = '2020-01-02 00:00:00'",
    ):
        [(count,)] = sql(f"SELECT count(*) FROM read_parquet(?) WHERE {condition}", old)
        assert project.json("query", "data", "--where", condition, "--count")["count"] == count, condition
    lines = pd.read_csv(export(project, name="out.csv")).sort_values("id", ignore_index=True)
    assert (
        np.allclose(lines["area"], frame["area"], rtol=1e-12, atol=0)
        and gpd.GeoSeries.from_wkt(lines.geometry)
        .geom_equals_identical(frame.geometry.set_crs(None, allow_override=True))
        .all()
    )

    frame.loc[::70, "kind"] = "wood"
    frame.loc[::90, "geometry"] = frame.translate(1, 0)
    frame.loc[::110, "id"] += 10**6
    add(project, frame.sample(frac=1, random_state=1))
    [counts] = sql(
        """SELECT count(*) FILTER (a.id IS NULL), count(*) FILTER (b.id IS NULL),
                  count(*) FILTER (a.id = b.id AND a.kind IS DISTINCT FROM b.kind),
                  count(*) FILTER (a.geometry != b.geometry)
           FROM read_parquet(?) a FULL JOIN read_parquet(?) b ON a.id = b.id""",
        old,
        project.cwd / "data/a.parquet",
    )
    rows = project.json("diff", "data", "1.0.0", "1.1.0", "--key", "id", "-o", "changes.parquet")["rows"]
    assert (rows["added"], rows["removed"], rows["columns"]["kind"], rows["columns"]["geometry"]) == counts
    changes = gpd.read_parquet(project.cwd / "changes.parquet")
    assert changes.crs == frame.crs
    assert changes["_change"].value_counts().to_dict() == {kind: rows[kind] for kind in ("added", "removed", "changed")}


@pytest.mark.parametrize("staged", [False, True])
def test_pyiceberg_does_not_delete_a_nan_by_the_bounds_of_its_file(project, staged):
    rows = pa.table({"x": [1, float("nan"), 2]})
    if staged:
        pq.write_table(rows, project.cwd / "data/a.parquet")
        (project.cwd / "plan.json").write_text(project.run("stage", "--plan", "data", "data/a.parquet").stdout)
        (project.cwd / "stage.json").write_text(project.run("stage", "plan.json").stdout)
        project.run("commit", "plan.json", "stage.json")
    else:
        add(project, rows)
    table = SqlCatalog("portolake", uri=f"sqlite:///{project.cwd}/.portolan/iceberg.db").load_table("portolake.data")
    table.delete("x < 100")
    assert [str(x) for x in table.scan().to_arrow()["x"].to_pylist()] == ["nan"]


def test_a_deep_check_finds_a_zeroed_column(project):
    add(project, pa.table({"price": [10, 20, 30], "floors": [1, 2, 3]}))
    [path] = (project.cwd / ".portolan").rglob("*.parquet")
    chunk = pq.read_metadata(path).row_group(0).column(0)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(bytes(chunk.total_compressed_size))
    done = project.run("check", "--deep", code=1)
    assert 'column "price"' in done.stdout + done.stderr


def test_rows_that_pyiceberg_changed_are_found_where_they_now_are(project):
    add(project, parcels(100, "OGC:CRS84"))
    table = SqlCatalog("portolake", uri=f"sqlite:///{project.cwd}/.portolan/iceberg.db").load_table("portolake.data")
    row = table.scan(row_filter="id = 7").to_arrow()
    at = row.schema.get_field_index("geometry")
    table.overwrite(
        row.set_column(at, row.field(at), pa.array([shapely.Point(50, 50).wkb], row.field(at).type)), "id = 7"
    )
    table.delete("id >= 90")

    assert project.json("query", "data", "--bbox", "49,49,51,51", "--columns", "id")["rows"] == [{"id": 7}]
    rows = project.json("diff", "data", "1.0.0", "--key", "id")["rows"]
    assert rows == {"added": 0, "removed": 10, "changed": 1, "columns": {"geometry": 1}}
    exported = pq.read_table(export(project))
    assert exported.column_names == ["id", "kind", "area", "seen", "geometry"]
    assert (len(exported), pc.max(exported["id"]).as_py()) == (90, 89)


@pytest.mark.parametrize(
    "name",
    ["overture-places-honduras", "stac-naip", "two-geom-columns-different-crs", "vermont-custom-crs", "buildings-3d"],
)
def test_real_files_are_restored_with_their_rows_and_crs(project, corpus, name):
    original, working = corpus / f"geoparquet/{name}.parquet", project.cwd / "data/a.parquet"
    shutil.copy(original, working)
    project.run("add", "data")
    working.unlink()
    project.run("restore", "data")

    assert sorted(map(repr, pq.read_table(working).to_pylist())) == sorted(
        map(repr, pq.read_table(original).to_pylist())
    )
    assert gpd.read_parquet(working).crs == gpd.read_parquet(original).crs
    assert project.json("status")["collections"][0]["modified_files"] == []
    project.run("add", "--force", working)
    difference = project.json("diff", "data", "1.0.0")
    assert (difference["schema"], difference["rows"]["added"], difference["rows"]["removed"]) == ([], 0, 0)

"""Exports and restored files in the GIS formats, checked against GDAL and its GeoPackage validator."""

import datetime as dt
import json
import sqlite3
import subprocess
from decimal import Decimal

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely

SPATIAL = ["out.gpkg", "out.fgb", "out.shp", "out.shp.zip"]


@pytest.fixture
def project(firn):
    firn.run("init")
    (firn.cwd / "data").mkdir()
    return firn


def validate(path):
    """GDAL's Python modules come with Debian's python3-gdal, and so belong to the system's Python."""
    command = ["/usr/bin/python3", "-m", "osgeo_utils.samples.validate_gpkg", "--extra", "--warning-as-error", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    with sqlite3.connect(path) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%USING rtree%'").fetchall():
            assert db.execute("SELECT rtreecheck(?)", [name]).fetchall() == [("ok",)]
    db.close()


def add(project, shapes, crs="EPSG:25832", epoch=None, **columns):
    column = {"encoding": "WKB", "geometry_types": [], "crs": pyproj.CRS(crs).to_json_dict()}
    column |= {"epoch": epoch} if epoch else {}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    wkb = pa.array(shapely.to_wkb(shapes, flavor="iso"), pa.binary())
    table = pa.table({"n": range(len(shapes)), **columns, "geometry": wkb})
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), project.cwd / "data/a.parquet")
    project.run("add", "data/a.parquet")


def export(project, name, *args):
    notices = project.run("export", "data", "-o", name, *args).stderr
    if name.endswith(".gpkg"):
        validate(project.cwd / name)
    return project.cwd / name, notices


def read(path, **options):
    meta, table = pyogrio.read_arrow(path, **options)
    table = table.sort_by("n")
    return meta, table, shapely.from_wkb(table[meta["geometry_name"] or "wkb_geometry"].to_numpy())


def parcels(count):
    rng = np.random.default_rng(1)
    centres = shapely.points(rng.uniform(4e5, 6e5, count), rng.uniform(5.4e6, 5.6e6, count))
    return shapely.difference(shapely.buffer(centres, 300, quad_segs=2), shapely.buffer(centres, 100, quad_segs=1))


@pytest.mark.parametrize("name", SPATIAL)
def test_gdal_reads_the_same_values_and_uses_the_index(project, name):
    count = 3000
    shapes = parcels(count)
    shapes[6] = shapely.multipolygons([shapes[7], shapes[8]])
    if name != "out.fgb":  # GDAL makes broken Arrow of a FlatGeobuf with null geometries, even one of its own
        shapes[5] = None
    shapes[9] = shapely.buffer(shapely.centroid(shapes[9]), 500, quad_segs=400)

    def cycle(values, kind):
        return pa.array(([*values, None] * count)[:count], kind)

    columns = {
        "flag": cycle([True, False], pa.bool_()),
        "small": cycle([0, -99_999_999], pa.int32()),
        "large": cycle([1, 2**53 + 1, -(10**16)], pa.int64()),
        "ratio": cycle([0.1 + 0.2, -1e-300, 1e22, 2.0, float("inf")], pa.float64()),
        "name": cycle(["Zürich", 'a "b"\nc', "é" * 127], pa.string()),
    }
    add(project, shapes, **columns)
    path, notices = export(project, name)
    meta, table, found = read(path)
    assert notices == ""
    assert pyproj.CRS(meta["crs"]).to_epsg() == 25832
    assert {key: table[key].to_pylist() for key in columns} == {key: got.to_pylist() for key, got in columns.items()}
    if ".shp" in name:
        found, shapes = shapely.normalize(found), shapely.normalize(shapes)
    else:
        assert pyogrio.read_info(path)["capabilities"]["fast_spatial_filter"]
    assert list(shapely.to_wkb(found)) == list(shapely.to_wkb(shapes))
    window = (4.5e5, 5.45e6, 4.8e5, 5.48e6)
    inside = np.flatnonzero(shapely.intersects(shapes, shapely.box(*window)))
    assert len(inside) > 20
    assert sorted(pyogrio.read_dataframe(path, bbox=window)["n"]) == list(inside)


@pytest.mark.parametrize("name", SPATIAL[:3])
def test_what_a_format_lacks_is_mapped_with_a_notice(project, name):
    moment = dt.datetime(2024, 1, 31, 10, 0, 0, 250_000, tzinfo=dt.UTC)
    columns = {
        "tags": [{"kinds": ["a", "b"]}],
        "price": pa.array([Decimal("19.99")], pa.decimal128(6, 2)),
        "exact": pa.array([Decimal("12345678901234567890.5")], pa.decimal128(30, 1)),
        "seen": [moment],
        "day": [dt.date(2024, 1, 31)],
        "population_2020": [1],
        "population_2021": [2],
        "NAME": ["upper"],
        "name": ["lower"],
    }
    add(project, parcels(1), **columns)
    path, notices = export(project, name)
    row = read(path)[1].to_pylist()[0]
    assert "as JSON: tags" in notices and "as doubles, which keep all their digits: price" in notices
    assert (json.loads(row["tags"]), row["price"]) == ({"kinds": ["a", "b"]}, 19.99)
    assert row["exact"] == "12345678901234567890.5"
    assert str(row["day"]).startswith("2024-01-31")
    if name == "out.shp":
        assert "population_2020 is population, population_2021 is populati_2, name is name_2" in notices
        assert (row["population"], row["populati_2"], row["seen"]) == (1, 2, "2024-01-31T10:00:00.25Z")
    else:
        assert row["seen"].replace(tzinfo=dt.UTC) == moment


@pytest.mark.parametrize("name", SPATIAL[:3])
def test_every_kind_of_geometry(project, name):
    kinds = [
        ["POINT Z (1 2 3)"],
        ["MULTIPOINT ((1 2), (3 4))"],
        ["LINESTRING Z (0 0 1, 1 1 2)", "MULTILINESTRING Z ((0 0 1, 1 1 2), (2 2 3, 3 3 4))"],
        ["POLYGON Z ((0 0 1, 0 1 2, 1 1 3, 0 0 1))"],
        ["POINT M (1 2 3)"],
        ["LINESTRING ZM (0 0 1 5, 1 1 2 6)"],
    ]
    if name != "out.shp":
        kinds.append(["GEOMETRYCOLLECTION (POINT (1 2), MULTIPOLYGON (((0 0, 0 1, 1 1, 0 0))))", "POINT (1 2)"])
    for texts in kinds:
        add(project, shapely.from_wkt(texts))
        listing = subprocess.check_output(["ogrinfo", "-al", "-q", export(project, name)[0]], text=True)
        found = shapely.from_wkt(
            [line for line in listing.splitlines() if "(" in line and "=" not in line and ":" not in line]
        )
        assert sorted(shapely.to_wkt(found, output_dimension=4)) == sorted(texts)


def test_what_cannot_be_held_is_refused(project):
    add(project, shapely.from_wkt(["POINT (1 2)", "LINESTRING Z (0 0 0, 1 1 1)"]), note=["a", "b" * 255])
    for name, arguments, reason in [
        ("out.shp", [], "holds at most 254"),
        ("out.shp", ["--columns", "n"], "one kind of geometry"),
        ("out.fgb", [], "all geometries have Z"),
    ]:
        assert reason in project.run("export", "data", "-o", name, *arguments, code=1).stderr
        assert list(project.cwd.glob("*out.*")) == []
    assert len(read(export(project, "out.gpkg")[0])[2]) == 2


@pytest.mark.parametrize("name", SPATIAL[1:3])
def test_null_and_empty_geometries(project, name):
    add(project, shapely.from_wkt([None, "POINT EMPTY", "POINT (1 2)"]))
    path, notices = export(project, name)
    assert "became null (rows: 1)" in notices
    assert list(pyogrio.read_dataframe(path).sort_values("n").geometry) == [None, None, shapely.Point(1, 2)]


@pytest.mark.parametrize("name", SPATIAL[:3])
def test_no_rows(project, name):
    add(project, parcels(3))
    info = pyogrio.read_info(export(project, name, "--where", "n < 0")[0], force_feature_count=True)
    assert (info["features"], list(info["fields"])) == (0, ["n"])


@pytest.mark.parametrize(
    "crs",
    [
        "OGC:CRS84",
        "EPSG:3857",
        "EPSG:2263",
        "EPSG:7415",
        "EPSG:3413",
        "ESRI:54009",
        "+proj=aea +lat_1=20 +lat_2=60 +lat_0=40 +lon_0=-96 +ellps=intl +towgs84=-87,-98,-121 +type=crs",
    ],
)
def test_gdal_reads_the_same_crs(project, crs):
    add(project, shapely.points([[10, 20]]), crs)
    for name in SPATIAL[:3]:
        found = pyproj.CRS(read(export(project, name)[0])[0]["crs"])
        places = [pyproj.Transformer.from_crs(c, 4326, always_xy=True).transform(10, 20) for c in (found, crs)]
        assert places[0] == pytest.approx(places[1], abs=1e-9), name


def test_a_geopackage_keeps_the_epoch(project):
    add(project, shapely.points([[10, 20]]), "EPSG:9000", epoch=2021.5)
    assert "Coordinate epoch: 2021.5" in subprocess.check_output(
        ["ogrinfo", "-al", export(project, "out.gpkg")[0]], text=True
    )


def test_line_delimited_geojson(project):
    shapes = parcels(20)
    add(project, shapes)
    found = read(export(project, "out.geojsonl")[0])[2]
    expected = gpd.GeoSeries(shapes, crs=25832).to_crs(4326).to_numpy()
    assert shapely.equals_exact(shapely.normalize(found), shapely.normalize(expected), 1e-7).all()


def test_a_restored_geopackage_is_valid_and_keeps_its_other_layer(project):
    path = project.cwd / "data/base.gpkg"
    gpd.GeoDataFrame({"n": range(500)}, geometry=parcels(500), crs=25832).to_file(path, layer="parcels", VERSION="1.2")
    project.run("add", path, "--layer", "parcels")
    first = pyogrio.read_dataframe(path, fid_as_index=True)
    gpd.GeoDataFrame({"n": [1]}, geometry=parcels(1), crs=25832).to_file(path, layer="notes")
    for edit in ["DELETE FROM parcels WHERE n % 9 = 0", "UPDATE parcels SET geom = NULL WHERE n = 1"]:
        subprocess.run(["ogrinfo", "-q", path, "-sql", edit], check=True)
    project.run("restore", "data", "--force")
    validate(path)
    assert pyogrio.read_dataframe(path, layer="parcels", fid_as_index=True).equals(first)
    assert len(pyogrio.read_dataframe(path, layer="parcels", bbox=tuple(first.total_bounds))) == 500
    assert len(pyogrio.read_dataframe(path, layer="notes")) == 1


def test_gdal_can_edit_an_exported_geopackage(project):
    add(project, parcels(200))
    path = export(project, "out.gpkg")[0]
    extra = gpd.GeoDataFrame({"n": [999]}, geometry=[shapely.box(0, 0, 1, 1)], crs=25832)
    pyogrio.write_dataframe(extra, path, append=True)
    subprocess.run(["ogrinfo", "-q", path, "-sql", "DELETE FROM out WHERE n < 100"], check=True)
    validate(path)
    assert pyogrio.read_info(path)["features"] == 101
    assert list(pyogrio.read_dataframe(path, bbox=(0, 0, 2, 2), fid_as_index=True).index) == [201]

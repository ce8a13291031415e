"""Files go in with `firn add` and come out of `firn export` with the values that other readers see in them."""

import csv
import datetime as dt
import decimal
import json
import math
import shutil
import uuid
import zipfile
from collections import Counter
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely
from pyiceberg.table import StaticTable

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
EXPECTED = CORPUS / "expected.tsv"
LINES = [line.split("\t") for line in EXPECTED.read_text().splitlines()[1:]] if EXPECTED.exists() else []

# What each refusal must say.
REFUSED = {
    "geoparquet/nwi-wetlands.parquet": "--crs",
    "csv/points-out-of-range.csv": "--crs",
}


def add(firn, source, *flags, code=0):
    """Adds a copy of a file, with its sidecars, to the collection c."""
    firn.run("init", ".")
    (firn.cwd / "c").mkdir()
    for part in source.parent.glob(source.stem + ".*") if source.suffix == ".shp" else [source]:
        shutil.copy(part, firn.cwd / "c")
    return firn.run("add", f"c/{source.name}", *flags, code=code)


def export(firn):
    out = firn.cwd / "out.parquet"
    firn.run("export", "c", "-o", out)
    return out


def comparable(value):
    """Makes a value hashable, and equal to itself even if it is NaN."""
    if isinstance(value, dict):
        return tuple((key, comparable(item)) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return tuple(map(comparable, value))
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def rows(table, names):
    return Counter(comparable(row) for row in table.select(names).to_pylist())


def with_wkb(table, name, shapes):
    wkb = shapely.to_wkb(np.asarray(shapes), flavor="iso", byte_order=1)
    return table.set_column(table.schema.get_field_index(name), name, pa.array(wkb, pa.binary()))


def geo_of(path):
    return json.loads((pq.read_metadata(path).metadata or {}).get(b"geo", b'{"columns": {}}'))


def crs_of(column):
    return column.get("crs", "OGC:CRS84") and pyproj.CRS.from_user_input(column.get("crs", "OGC:CRS84"))


def assert_same_parquet(source, out):
    want, got = pq.read_table(source), pq.read_table(out)
    exported = geo_of(out)["columns"]
    for name, column in geo_of(source)["columns"].items():
        if column["encoding"] != "WKB":
            want = with_wkb(want, name, gpd.read_parquet(source)[name])
        assert crs_of(exported[name]).equals(crs_of(column), ignore_axis_order=True)
        for key in ("edges", "covering"):
            assert exported[name].get(key) == column.get(key) or column.get(key) == "planar"
    assert got.column_names == want.column_names
    if want.num_rows == 1:  # one such file has timestamps beyond the reach of Python's
        assert got.cast(want.schema).equals(want)
    else:
        assert rows(got, got.column_names) == rows(want, want.column_names)


def spelled(values):
    """Counts values whether they are held as themselves or as text, ignoring the null members of objects."""

    def spell(value):
        if isinstance(value, dict):
            return tuple(sorted((key, spell(item)) for key, item in value.items() if item is not None))
        try:
            return json.loads(value) if isinstance(value, str) else comparable(value)
        except ValueError:
            return value

    return Counter(map(spell, values))


def assert_same_as_csv(source, out):
    got = pq.read_table(out)
    text = source.read_text()
    records = list(csv.DictReader(text.splitlines(), delimiter=";" if ";" in text.partition("\n")[0] else ","))
    for name in records[0]:
        cells = [record[name] or None for record in records]
        if name in ("wkt", "geometry"):
            assert Counter(gpd.read_parquet(out).geometry) == Counter(shapely.from_wkt(cells))
        else:
            parse = str if pa.types.is_string(got[name].type) else float
            assert Counter(got[name].to_pylist()) == Counter(cell and parse(cell) for cell in cells)


def assert_same_as_gdal(source, out, **options):
    meta, want = pyogrio.read_arrow(source, **options)
    got, geo = pq.read_table(out), geo_of(out)
    primary = geo["primary_column"]
    want = want.rename_columns({meta["geometry_name"] or "wkb_geometry": primary})
    want = with_wkb(want, primary, shapely.from_wkb(want[primary]))
    if source.name == "alldatatypes.fgb":  # GDAL reads the signed byte as 255, rounds the ulong and drops the "Z"
        exact = {"byte": -1, "ulong": 2**64 - 1, "datetime": dt.datetime(2020, 2, 29, 12, 34, 56, tzinfo=dt.UTC)}
        assert got.select(list(exact)).to_pylist() == [exact]
        want = want.drop_columns(list(exact))
    names = want.column_names
    if source.suffix == ".geojson":  # GDAL spells objects and mixed types as JSON text, so ask the file itself
        names = [field.name for field in want.schema if not isinstance(field.type, pa.JsonType)]
        features = json.loads(source.read_bytes())["features"]
        for name in set(want.column_names) - set(names):
            assert spelled(got[name].to_pylist()) == spelled(feature["properties"].get(name) for feature in features)
    assert set(want.column_names) <= set(got.column_names)
    assert rows(got, names) == rows(want, names)
    crs = crs_of(geo["columns"][primary])
    assert not meta["crs"] or crs.to_2d().equals(pyproj.CRS(meta["crs"]).to_2d(), ignore_axis_order=True)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[0])
def test_corpus_file(firn, line):
    name, _, layer = line[0].partition("#")
    source, flags = CORPUS / name, ["--layer", layer] if layer else []
    if name in REFUSED:
        error = add(firn, source, *flags, code=1).stderr
        assert source.name in error and REFUSED[name] in error
        return
    add(firn, source, *flags)
    if not line[1]:
        (firn.cwd / "c" / source.name).unlink()
        firn.run("restore", "c")
        assert (firn.cwd / "c" / source.name).read_bytes() == source.read_bytes()
        return
    out = export(firn)
    assert pq.read_metadata(out).num_rows == int(line[1])
    if line[4]:
        shapes = gpd.read_parquet(out).geometry
        assert shapes.isna().sum() == int(line[2])
        assert list(shapes.total_bounds) == pytest.approx([float(side) for side in line[4:8]], abs=1e-9)
    if source.suffix == ".parquet":
        assert_same_parquet(source, out)
    elif source.name == "codepage.shp":  # GDAL does not know "ANSI 1250"
        assert_same_as_gdal(source, out, encoding="cp1250")
    elif source.name == "curvepolygon.gpkg":  # Shapely has no curves, so GDAL makes them lines
        assert list(shapes) == list(pyogrio.read_dataframe(source, use_arrow=False).geometry)
    elif source.parent.name == "csv":
        assert_same_as_csv(source, out)
    elif line[1] != "0":
        assert_same_as_gdal(source, out, layer=layer or None)


NANOS = 1_700_000_000_123_456_789
TRAPS = {
    "int8": pa.array([-128, 127, None], pa.int8()),
    "uint16": pa.array([0, 65535, None], pa.uint16()),
    "uint32": pa.array([0, 2**32 - 1, None], pa.uint32()),
    "uint64": pa.array([0, 2**64 - 1, None], pa.uint64()),
    "float16": pa.array(np.array([6e-8, -65504, np.nan], np.float16)),
    "null": pa.nulls(3),
    "dictionary": pa.array(["a", "é", None]).dictionary_encode(),
    "large_string": pa.array(["", "é", None], pa.large_string()),
    "large_list": pa.array([[], [None, 1], None], pa.large_list(pa.int16())),
    "fixed_list": pa.array([[1, 2], [3, None], [5, 6]], pa.list_(pa.uint32(), 2)),
    "fixed_binary": pa.array([b"abc", b"\0\0\0", None], pa.binary(3)),
    "uuid": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes, None], pa.uuid()),
    "json": pa.array(['{"a": 1}', "[]", None], pa.json_()),
    "decimal": pa.array([decimal.Decimal("-0.01"), decimal.Decimal("9" * 36 + ".99"), None], pa.decimal128(38, 2)),
    "decimal256": pa.array([decimal.Decimal("-0.001"), decimal.Decimal("9" * 73 + ".999"), None], pa.decimal256(76, 3)),
    "date64": pa.array([dt.date(1500, 1, 1), dt.date(9999, 12, 31), None], pa.date64()),
    "time_ms": pa.array([0, 86_399_999, None], pa.time32("ms")),
    "time_ns": pa.array([1, 86_399_999_999_999, None], pa.time64("ns")),
    "seconds": pa.array([-(10**10), 10**10, None], pa.timestamp("s", "America/Lima")),
    "round_ns": pa.array([-1000, NANOS - 789, None], pa.timestamp("ns")),
    "ns": pa.array([-1, NANOS, None], pa.timestamp("ns")),
    "zoned_ns": pa.array([-1, NANOS, None], pa.timestamp("ns", "Asia/Kolkata")),
    "duration": pa.array([-1, 10**9, None], pa.duration("s")),
    "duration_ns": pa.array([-1, NANOS, None], pa.duration("ns")),
    "list_of_nulls": pa.array([[], [None], None], pa.list_(pa.null())),
    "struct_of_null": pa.array([{"a": None, "b": 1}, {"b": 2}, None], pa.struct({"a": pa.null(), "b": pa.int8()})),
    "nested": pa.array(
        [{"at": [NANOS, None], "by": [(2**64 - 1, 5)]}, {}, None],
        pa.struct({"at": pa.list_(pa.timestamp("ns", "UTC")), "by": pa.map_(pa.uint64(), pa.duration("ms"))}),
    ),
    "a.b c/ü": pa.array([1, 2, 3]),
}


# The second file has no column whose type export must restore.
@pytest.mark.parametrize(
    "names", [list(TRAPS), ["uint32", "null", "uuid", "list_of_nulls", "round_ns"]], ids=["all", "plain"]
)
def test_parquet_types(firn, tmp_path, names):
    source = tmp_path / "traps.parquet"
    pq.write_table(pa.table({"id": [1, 2, 3]} | {name: TRAPS[name] for name in names}), source)
    add(firn, source)
    out = export(firn)
    assert_same_parquet(source, out)
    want, got = pq.read_table(source), pq.read_table(out).sort_by("id")
    for field in want.schema:
        if pa.types.is_temporal(field.type):  # Python's own times drop nanoseconds
            assert got[field.name].cast(field.type).equals(want[field.name])
            assert getattr(got[field.name].type, "tz", None) == getattr(field.type, "tz", None)
    latest = max(firn.cwd.rglob("*.metadata.json"), key=lambda path: path.name)
    assert StaticTable.from_metadata(str(latest)).scan().to_arrow().num_rows == 3


def test_int96_outside_the_range_of_nanoseconds(firn, tmp_path):
    source, times = tmp_path / "spark.parquet", [dt.datetime(1500, 1, 1), dt.datetime(9999, 12, 31, 23, 59, 59, 999999)]
    pq.write_table(pa.table({"at": times}), source, use_deprecated_int96_timestamps=True, store_schema=False)
    add(firn, source)
    assert sorted(pq.read_table(export(firn))["at"].to_pylist()) == times


DELTA = {
    "id": "DELTA_BINARY_PACKED",
    "name": "DELTA_BYTE_ARRAY",
    "x": "BYTE_STREAM_SPLIT",
    "raw": "DELTA_LENGTH_BYTE_ARRAY",
}
WRITERS = {
    "v2-zstd": {"data_page_version": "2.0", "compression": "zstd", "write_page_index": True},
    "v1-lz4": {"version": "1.0", "compression": "lz4", "use_compliant_nested_type": False},
    "delta-brotli": {"use_dictionary": False, "column_encoding": DELTA, "compression": "brotli"},
    "checksums": {"write_page_checksum": True, "compression": "none", "store_decimal_as_integer": True},
}


def mixed_table(count=5000):
    return pa.table(
        {
            "id": range(count),
            "name": [f"name {i}" if i % 7 else None for i in range(count)],
            "raw": [bytes(i % 5) for i in range(count)],
            "x": [i / 3 if i > 3000 else None for i in range(count)],
            "flag": [bool(i % 3) if i % 4 else None for i in range(count)],
            "price": [decimal.Decimal(i - 99) / 4 for i in range(count)],
            "tags": [[{"k": j} for j in range(i % 4)] for i in range(count)],
        }
    )


@pytest.mark.parametrize("writer", WRITERS)
def test_parquet_encoding(firn, tmp_path, writer):
    source = tmp_path / "in.parquet"
    pq.write_table(mixed_table(), source, data_page_size=2000, row_group_size=3000, **WRITERS[writer])
    add(firn, source)
    assert_same_parquet(source, export(firn))


def test_what_duckdb_writes(firn, tmp_path):
    source = tmp_path / "in.parquet"
    query = """SELECT i::UTINYINT AS tiny, i::HUGEINT AS huge, uuid() AS key, INTERVAL (i) DAY AS span,
        'a'::ENUM('a') AS kind, MAP {'k': [i, NULL]} AS deep, NULL AS blank,
        TIMESTAMP_NS '2024-01-01 00:00:00.000000001' AS seen FROM range(200) t(i)"""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute(f"COPY ({query}) TO ? (PARQUET_VERSION v2)", [str(source)])
    add(firn, source)
    assert_same_parquet(source, export(firn))


def test_one_changed_byte_fails_its_page_checksum(firn, tmp_path):
    source = tmp_path / "in.parquet"
    pq.write_table(mixed_table(), source, **WRITERS["checksums"])
    source.write_bytes(source.read_bytes().replace(b"name 1234", b"name 1235"))
    assert "checksum" in add(firn, source, code=1).stderr


def random_polygons(rng, count):
    """Unions and differences of boxes, which have holes, islands in them and parts that touch."""
    for _ in range(count):
        shape = shapely.box(0, 0, 9, 9)
        for x, y, size in rng.integers(1, 9, (8, 3)):
            shape = shape.symmetric_difference(shapely.box(x, y, x + size, y + size))
        yield shape


@pytest.mark.parametrize("suffix", ["gpkg", "fgb", "shp", "zip"])
def test_what_gdal_writes(firn, tmp_path, suffix):
    rng, count = np.random.default_rng(0), 300
    frame = gpd.GeoDataFrame(
        {
            "id": np.arange(count) * 10**9,
            "name": [f"Łódź {i}" if i % 5 else None for i in range(count)],
            "ratio": rng.normal(size=count),
            "open": rng.random(count) < 0.5,
        },
        geometry=gpd.GeoSeries(random_polygons(rng, count), crs=2180).translate(500_000, 400_000),
    )
    source = written = tmp_path / f"in.{suffix.replace('zip', 'shp')}"
    pyogrio.write_dataframe(frame, written, promote_to_multi=False)
    if suffix == "zip":
        source = tmp_path / "maps.zip"
        with zipfile.ZipFile(source, "w", zipfile.ZIP_DEFLATED) as archive:
            for part in tmp_path.glob("in.*"):
                archive.write(part, f"maps/{part.name.upper()}")
    add(firn, source)
    assert_same_as_gdal(written, export(firn))

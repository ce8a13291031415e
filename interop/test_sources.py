"""Following real servers, and exporting to PostGIS. `interop/run-sources` runs these; CI does not."""

import json
import subprocess
import time

import geopandas
import pyarrow.parquet as pq
import pytest
import servers
import shapely
from servers import sources


def parcels(path, epsg, codes=range(1, 301), renamed=0, northing_first=False):
    """Squares with a hole each. Writes them as GeoJSON, and returns them."""
    x, y, size = (5, 52, 2**-10) if epsg in (4326, 4258) else (4_000_000, 3_000_000, 16)
    shapes = [shapely.box(x + 2 * c * size, y, x + (2 * c + 1) * size, y + size) for c in codes]
    frame = geopandas.GeoDataFrame(
        {
            "code": list(codes),
            "owner": ["renamed" if c == renamed else f'Zoë <{c}> & "co"' for c in codes],
            "value": [c + 0.5 for c in codes],
        },
        geometry=[shape - shape.buffer(-size / 4) for shape in shapes],
        crs=epsg,
    )
    swapped = frame.set_geometry(frame.affine_transform([0, 1, 1, 0, 0, 0]))
    path.write_text((swapped if northing_first else frame).to_json(drop_id=True))
    return frame


def exported(firn, collection):
    firn.run("export", collection, "-o", firn.cwd.parent / "out.parquet")
    return firn.cwd.parent / "out.parquet"


@pytest.fixture
def project(firn, tmp_path):
    firn.run("init", "project")
    return firn.at(tmp_path / "project")


@pytest.mark.parametrize(
    ("start", "epsg", "path", "collection"),
    [
        (lambda file, _: sources.koop(file), 4326, "/0", "city"),
        (lambda file, _: sources.koop(file), 4326, "", "city/parcels"),
        (sources.pygeoapi, 4258, "/collections/parcels/items?f=html", "city"),
        (sources.pygeoapi, 3035, "/collections", "city/parcels"),
        (sources.mapserver, 4326, "/city/ogcapi/collections/parcels", "city"),
        (sources.mapserver, 4258, "/wfs", "city/parcels"),
        (sources.mapserver, 3035, "/wfs?service=WFS&typeNames=ms:parcels", "city"),
    ],
    ids=["koop layer", "koop service", "pygeoapi", "pygeoapi projected", "mapserver ogc", "wfs", "wfs projected"],
)
def test_a_service_is_copied_exactly_and_gets_a_version_for_each_change(
    project, tmp_path, start, epsg, path, collection
):
    file = tmp_path / "parcels.geojson"
    northing_first = start is sources.pygeoapi  # which takes its files to be in the order of the CRS's authority
    want = parcels(file, epsg, northing_first=northing_first)
    with start(file, epsg) as url:
        project.run("follow", "city", url + path)
        got = geopandas.read_parquet(exported(project, collection)).sort_values("value").reset_index()
        assert got.crs.equals(want.crs, ignore_axis_order=True)
        assert list(got.owner) == list(want.owner) and list(got.value) == list(want.value)
        assert shapely.hausdorff_distance(list(got.geometry), list(want.geometry)).max() < 2e-6  # MapServer rounds
        assert project.json("refresh")["versions"] == []
        parcels(file, epsg, range(3, 304), renamed=9, northing_first=northing_first)
        (version,) = project.json("refresh")["versions"]
        assert version["row_changes"] == {"added": 3, "removed": 2, "changed": 1}
    project.run("check", "--strict", "--deep")


def test_a_file_on_a_bucket_is_read_only_when_it_changed(project, tmp_path):
    with servers.moto() as store:
        project = project.at(project.cwd, **servers.environment({k: v for k, v in store.items() if k != "warehouse"}))

        def upload(**change):
            parcels(tmp_path / "a.geojson", 4326, **change).to_file(tmp_path / "a.gpkg", layer="parcels")
            servers.aws_client("s3", store).upload_file(str(tmp_path / "a.gpkg"), servers.BUCKET, "in/a.gpkg")

        upload()
        time.sleep(3)  # until its time can be trusted
        project.run("follow", "parcels", f"s3://{servers.BUCKET}/in/a.gpkg", "--key", "code")
        assert project.json("refresh")["sources"][0]["status"] == "not_modified"
        upload(renamed=9)
        assert project.json("refresh")["versions"][0]["row_changes"] == {"added": 0, "removed": 0, "changed": 1}


@pytest.fixture(scope="module")
def db():
    with sources.postgis() as address:
        yield address


EVERY_TYPE = r"""
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE every (id int8 PRIMARY KEY, small int2, flag bool, single float4, double float8, price numeric(30, 2),
    loose numeric, huge numeric, "Odd ""name" varchar(20), day date, clock time, naive timestamp, instant timestamptz,
    uid uuid, bytes bytea, mood mood, doc jsonb, tags text[], geom geometry(PointZ, 27700), globe geography);
INSERT INTO every VALUES (1, -2, true, 0.1, '-Infinity', -1234567890123456789012345.60, 1.5, 1.0000000000000000000001,
    E'a\tb\\N\né', '1900-02-03', '13:14:15.5', '1999-12-31 23:59:59.000001', '2024-01-01 02:00+02',
    'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff', 'calm', '{"a": 1}', '{x,NULL,""}',
    'SRID=27700;POINT Z (400000 300000 7)', 'POINT (5 52)');
INSERT INTO every (id, "Odd ""name", bytes, tags) VALUES (2, '', '', '{}'), (3, NULL, NULL, NULL);
"""


def test_every_type_survives_the_way_from_postgis_and_back(project, db):
    sources.psql(db, EVERY_TYPE)
    project.run("follow", "every", db)
    types = " ".join(str(field.type) for field in pq.read_schema(exported(project, "every")))
    assert types == (
        "int64 int32 bool float double decimal128(30, 2) double string string date32[day] time64[us] timestamp[us] "
        "timestamp[us, tz=UTC] extension<arrow.uuid> binary string string list<element: string> binary binary"
    )
    project.run("export", "every", "-o", db, "--table", "back")

    def rows(table):
        sql = (
            f"SELECT to_jsonb(t) || jsonb_build_object('huge', huge::text, 'doc', doc::text) FROM {table} t ORDER BY id"
        )
        return [json.loads(line, parse_float=str) for line in sources.psql(db, sql).splitlines()]

    assert rows("back") == rows("every")
    described = sources.psql(db, r"\d back" + "\nSELECT indexdef FROM pg_indexes WHERE tablename = 'back'")
    assert (
        "geometry(PointZ,27700)" in described and "UNIQUE INDEX back_pkey" in described and "gist (geom)" in described
    )
    assert project.json("refresh")["versions"] == []
    sources.psql(db, "UPDATE every SET small = 5 WHERE id = 2")
    assert project.json("refresh")["versions"][0]["row_changes"] == {"added": 0, "removed": 0, "changed": 1}


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("SELECT ST_SetSRID(ST_Point(1, 1), s) g FROM unnest(ARRAY[4326, 3857]) s", "both SRID 4326 and SRID 3857"),
        ("SELECT 'infinity'::date d", "infinite date"),
        ("SELECT 1 / (90000 - n) x FROM generate_series(1, 99999) n", "division by zero"),
        ("SELECT nextval('counter')", "read-only transaction"),
        ("SELECT 'SRID=4326;CIRCULARSTRING (0 0, 1 1, 2 0)'::geometry g", "--linearize"),
    ],
)
def test_a_query_that_cannot_be_read_whole_makes_no_version(project, db, query, error):
    sources.psql(db, "CREATE SEQUENCE IF NOT EXISTS counter")
    assert error in project.run("follow", "q", db, "--query", query, code=1).stderr
    assert project.json("status")["collections"] == []


def test_curves_from_a_query_become_lines(project, db):
    query = "SELECT 'SRID=3857;CIRCULARSTRING (0 0, 1 1, 2 0)'::geometry g;"
    project.run("follow", "q", db, "--query", query, "--linearize")
    got = geopandas.read_parquet(exported(project, "q"))
    assert got.crs == 3857 and got.length[0] == pytest.approx(3.14, abs=0.01)
    assert project.json("refresh")["versions"] == []


def test_an_export_replaces_a_table_only_with_force_and_only_whole(project, db):
    (project.cwd / "notes").mkdir()
    (project.cwd / "notes/a.csv").write_text("id,note,wkt\n1,fine,POINT (1 2)\n2,a\0b,POINT (3 4)\n")
    project.run("add", "notes")
    sources.psql(db, "CREATE TABLE notes AS SELECT 'old' note")
    assert "--force" in project.run("export", "notes", "-o", db, "--where", "id = 1", code=1).stderr
    project.run("export", "notes", "-o", db, "--force", code=1)  # PostgreSQL's text cannot hold a zero byte
    assert sources.psql(db, "SELECT note FROM notes") == "old"
    done = project.run("export", "notes", "-o", db.replace("@", ":sesame@"), "--force", "--where", "id = 1", "--json")
    assert "sesame" not in done.stdout + done.stderr
    listed = subprocess.run(["ogrinfo", "-ro", "PG:" + db, "notes"], capture_output=True, text=True).stdout
    assert "Feature Count: 1" in listed and "POINT (1 2)" in listed and 'ID["EPSG",4326]' in listed


def test_a_recorded_source_gets_only_its_own_password(project, db):
    rules = sources.psql(db, "SHOW hba_file")
    with open(rules, "r+") as file:
        others = file.read()
        file.seek(0)
        file.write("host all reader 127.0.0.1/32 scram-sha-256\n" + others)
    sources.psql(db, "CREATE USER reader PASSWORD 'sesame'; SELECT pg_reload_conf(); SELECT pg_sleep(0.5)")
    port = db.rsplit(":", 1)[1].split("/")[0]
    follow = ["follow", "one", db.replace("firn@", "reader@"), "--query", "SELECT 1 n"]
    variable = f"FIRN_LOGIN_127_0_0_1_{port}"
    assert variable in project.at(project.cwd, PGPASSWORD="sesame").run(*follow, code=1).stderr
    project.at(project.cwd, PGPASSWORD="sesame", PGHOST="127.0.0.1", PGPORT=port).run(*follow)
    project.at(project.cwd, **{variable: "reader:sesame"}).run("refresh")
    passwords = project.cwd.parent / "pgpass"
    passwords.write_text(f"127.0.0.1:{port}:*:reader:sesame\n")
    passwords.chmod(0o600)
    project.at(project.cwd, PGPASSWORD="another's", PGPASSFILE=str(passwords)).run("refresh")

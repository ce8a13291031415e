"""Published catalogs pass the real validator, and Portolan and Firn fetch each other's."""

import gzip
import json
import shutil
import signal
import struct
import sys
from pathlib import Path

import geopandas
import numpy
import pyarrow.parquet
import pytest
import rasterio
import servers
import shapely

METADATA = """
license: CC-BY-4.0
source_url: https://example.org/survey
providers:
  - {name: Survey office, roles: [producer]}
  - {name: Town library, roles: [host], email: data@example.org}
"""


@pytest.fixture(scope="session")
def validators():
    """The rashid that Portolan pins, and the newest, which interop/env installs apart."""
    return [Path(sys.executable).with_name("rashid"), Path(sys.prefix) / "rashid" / "bin" / "rashid"]


@pytest.fixture
def check(validators, portolan):
    """Both read local files and their bundled schemas. They get Portolan's closed proxy too."""

    def errors(site):
        found = []
        for validator in validators:
            done = type(portolan)(validator, site, portolan.env).run("check", ".", "--schema", "--json", code=None)
            report = json.loads(done.stdout)
            assert report["files_checked"] > 1
            found += [
                f"{f['rule_id']} {f['path']}: {f['message']}" for f in report["findings"] if f["severity"] == "error"
            ]
        return found

    return errors


@pytest.fixture(scope="module")
def s3():
    with servers.moto() as store:
        yield store


def start(firn, folder, backend="iceberg"):
    firn.run("init", folder, "--backend", backend)
    (folder / ".portolan" / "metadata.yaml").write_text(METADATA)
    return firn.at(folder)


def scatter(path, first, rows, crs=4326, nulls=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    random = numpy.random.default_rng(first)
    points = shapely.points(random.uniform(3, 8, rows), random.uniform(44, 52, rows))
    points[:nulls] = None
    frame = geopandas.GeoDataFrame({"id": range(first, first + rows)}, geometry=points, crs=4326).to_crs(crs)
    frame.to_parquet(path, row_group_size=rows, **options) if path.suffix == ".parquet" else frame.to_file(path)


def ids(folder):
    return sorted(i for file in folder.glob("*.parquet") for i in pyarrow.parquet.read_table(file)["id"].to_pylist())


def write_cog(path, west):
    path.parent.mkdir(parents=True, exist_ok=True)
    place = rasterio.Affine(0.01, 0, west, 0, -0.01, 50)
    shape = {"width": 64, "height": 64, "count": 1, "dtype": "uint8"}
    with rasterio.open(path, "w", driver="COG", crs=4326, transform=place, statistics="YES", **shape) as raster:
        raster.write(numpy.arange(4096, dtype="uint8").reshape(1, 64, 64))


def write_pmtiles(path):
    metadata = gzip.compress(json.dumps({"vector_layers": [{"id": "streets"}]}).encode())
    header = b"PMTiles\x03" + struct.pack(
        "<11Q4B2B4iB2i",
        127,
        0,
        127,
        len(metadata),
        *[0] * 7,
        1,
        2,
        2,
        1,
        0,
        0,
        30000000,
        440000000,
        80000000,
        520000000,
        0,
        0,
        0,
    )
    path.write_bytes(header + metadata)


@pytest.mark.parametrize("backend", ["iceberg", "file"])
def test_a_catalog_of_every_kind_is_valid(firn, check, tmp_path, backend):
    root, site = tmp_path / "town", tmp_path / "site"
    town = start(firn, root, backend)
    scatter(root / "places" / "large.parquet", 0, 160_000)  # one row group, over the limit, and many partitions
    scatter(root / "places" / "five groups.parquet", 200_000, 75_000)
    scatter(root / "places" / "unplaced.parquet", 300_000, 40_000, nulls=39_000)
    scatter(root / "places" / "small.geojson", 400_000, 500)
    scatter(root / "env" / "air" / "stations.shp", 0, 300, crs=25832)
    write_pmtiles(root / "places" / "places.pmtiles")
    (root / "places" / "method.txt").write_text("On foot.")
    (root / "budget").mkdir()
    (root / "budget" / "2024.csv").write_text("item,cost\nroads,3\n")
    write_cog(root / "heights" / "dem.tif", 4)
    write_cog(root / "scenes" / "west" / "west.tif", 4)
    write_cog(root / "scenes" / "east" / "east.tif", 5)
    town.run("add", ".")

    assert town.json("push", site)["notices"] == []
    assert check(site) == []
    assert ids(site / "places") == [
        *range(160_000),
        *range(200_000, 275_000),
        *range(300_000, 340_000),
        *range(400_000, 400_500),
    ]
    assert geopandas.read_parquet(site / "env" / "air" / "stations.parquet").crs == 25832
    assert not [file for file in site.rglob("*.*") if str(tmp_path).encode() in file.read_bytes()]
    assert town.json("push", site)["total_files_uploaded"] == 0

    firn.run("clone", site, "copy", "--backend", backend, "-c", "scenes")
    firn.at(tmp_path / "copy").run("push", tmp_path / "again")
    assert check(tmp_path / "again") == []


def test_portolan_clones_and_pulls_from_s3(firn, portolan, s3, tmp_path):
    url, endpoint = (
        f"s3://{servers.BUCKET}/ours",
        {"PORTOLAN_S3_ENDPOINT": s3["s3.endpoint"], "PORTOLAN_S3_USE_SSL": "false"},
    )
    town = start(firn.at(tmp_path, **endpoint), tmp_path / "town")
    scatter(town.cwd / "roads" / "a.geojson", 0, 3)
    town.run("add", "roads")
    town.run("push", url)

    theirs = unsigned(portolan, s3)
    transfer(theirs, "clone", url, "copy")
    assert ids(tmp_path / "copy" / "roads") == [0, 1, 2]
    scatter(town.cwd / "roads" / "a.geojson", 10, 2)
    town.run("add", "roads")
    town.run("push", url)
    theirs = theirs.at(tmp_path / "copy")
    transfer(theirs, "pull", url)
    assert ids(tmp_path / "copy" / "roads") == [10, 11]
    (roads,) = theirs.json("status", "--offline")["collections"]
    assert (roads["local_version"], roads["modified_files"], roads["deleted_files"]) == ("1.1.0", [], [])


@pytest.mark.parametrize("backend", ["iceberg", "file"])
def test_firn_clones_and_pulls_what_portolan_pushed(firn, portolan, s3, tmp_path, backend):
    url = f"s3://{servers.BUCKET}/theirs-{backend}"
    (tmp_path / "town").mkdir()
    theirs = unsigned(portolan, s3).at(tmp_path / "town")
    theirs.run("init", "--auto", "--license", "CC0-1.0")
    ours = firn.at(tmp_path, PORTOLAN_S3_ENDPOINT=s3["s3.endpoint"])
    for step, name in enumerate("ab"):
        scatter(theirs.cwd / "roads" / f"{name}.parquet", step * 10, 2, write_covering_bbox=True)
        theirs.run("add", "roads", "--no-thumbnails")
        transfer(theirs, "push", url)
        ours.run(*(["pull"] if step else ["clone", url, "copy", "--backend", backend]))
        ours = ours.at(tmp_path / "copy")

    assert [v["version"] for v in ours.json("version", "list", "roads")["versions"]] == ["1.0.0", "1.0.1"]
    assert ours.json("version", "current", "roads")["rows"] == 4
    assert ours.json("status")["collections"][0]["sync_state"] == "in_sync"
    ours.run("check", "--deep")


def test_a_round_trip_through_azure(firn, tmp_path):
    with servers.azurite() as store:
        url = f"az://firn/{servers.BUCKET}/site"
        firn = firn.at(tmp_path, AZURE_STORAGE_CONNECTION_STRING=store["adls.connection-string"])
        town = start(firn, tmp_path / "town")
        for first in (0, 10):
            scatter(town.cwd / "roads" / "a.parquet", first, 2)
            town.run("add", "roads")
            town.run("push", url)
        assert town.json("push", url)["up_to_date"]
        firn.run("clone", url)
    assert ids(tmp_path / "site" / "roads") == [10, 11]


@pytest.mark.parametrize(("backend", "source"), [("iceberg", "a.shp"), ("file", "a.shp"), ("file", "a.geojson")])
def test_a_source_that_portolan_lists_beside_its_conversion_counts_once(firn, portolan, tmp_path, backend, source):
    root, site = tmp_path / "town", tmp_path / "site"
    scatter(root / "roads" / source, 0, 2)
    scatter(root / "roads" / "a.parquet", 0, 2, write_covering_bbox=True)
    (root / "roads" / "method.txt").write_text("On foot.")
    portolan.at(root).run("init", "--auto", "--license", "CC0-1.0", "--backend", backend)
    portolan.at(root).run("add", "roads/a.parquet", "--no-thumbnails")
    town = firn.at(root)

    if backend == "file":  # whose folder is what Portolan pushes; a clone has nothing to change there
        theirs = shutil.copytree(root, tmp_path / "theirs", ignore=shutil.ignore_patterns(".portolan"))
        firn.run("clone", theirs, "copy")
        firn.at(tmp_path / "copy").run("push")
        for name in (source, "a.parquet"):
            assert (theirs / "roads" / name).read_bytes() == (root / "roads" / name).read_bytes()

    town.run("push", site)
    assert ids(site / "roads") == [0, 1]
    assert (site / "roads" / "method.txt").read_text() == "On foot."
    town.run("config", "set", "backend", "iceberg")
    town.run("add", "roads")
    assert town.json("version", "current", "roads")["rows"] == 2
    scatter(root / "roads" / source, 10, 3)
    town.run("add", f"roads/{source}", code=1)
    town.run("add", f"roads/{source}", "--replace", "roads/a.parquet")
    town.run("add", "roads")
    town.run("push", site)
    assert ids(site / "roads") == [10, 11, 12]


def transfer(portolan, *args):
    """On a busy machine, Portolan may abort while it exits, with its work done. The callers check that work."""
    done = portolan.run(*args, code=None)
    assert done.returncode in (0, -signal.SIGABRT), done.stdout + done.stderr


def unsigned(portolan, s3):
    """Portolan speaks plain HTTP to S3 only without credentials, so the bucket is opened to all."""
    allow = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": f"arn:aws:s3:::{servers.BUCKET}/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allow]})
    servers.aws_client("s3", s3).put_bucket_policy(Bucket=servers.BUCKET, Policy=policy)
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "HOME": str(portolan.cwd)}
    endpoint = {"PORTOLAN_S3_ENDPOINT": s3["s3.endpoint"], "PORTOLAN_S3_USE_SSL": "false", "NO_PROXY": "127.0.0.1"}
    return portolan.at(portolan.cwd, **no_keys, **endpoint)

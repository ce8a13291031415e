"""PyIceberg and DuckDB read exactly the rows of every version of a table that has delete files."""

import random

import geopandas
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from read_refs import duck


class Parcels:
    """One file of wide rows, some of them repeated, and the rows of each version that was made of it."""

    def __init__(self, firn, count):
        self.firn, self.random, self.versions = firn, random.Random(1), {}
        self.rows = [self.row(n) for n in range(count)]
        self.rows += self.rows[:10]
        (firn.cwd / "parcels").mkdir()

    def row(self, n):
        return n, self.random.randbytes(100).hex()

    def edit(self, count):
        for at in self.random.sample(range(len(self.rows)), count):
            self.rows[at] = self.row(self.rows[at][0])
        self.rows = self.rows[1:] + self.rows[-2:]

    def add(self, **columns):
        ids, notes = zip(*self.rows, strict=True)
        points = geopandas.points_from_xy([n % 400 / 100 for n in ids], [n % 397 / 100 for n in ids])
        frame = geopandas.GeoDataFrame({"id": ids, "note": notes, **columns}, geometry=points, crs=4326)
        frame.to_parquet(self.firn.cwd / "parcels/all.parquet")
        self.firn.run("add", "parcels")
        self.versions[self.firn.json("version", "current", "parcels")["version"]] = sorted(self.rows)

    def table(self):
        catalog = SqlCatalog("portolake", uri=f"sqlite:///{self.firn.cwd}/.portolan/iceberg.db")
        return catalog.load_table("portolake.parcels")

    def assert_read_everywhere(self):
        table = self.table()
        db = duck()
        for version, want in self.versions.items():
            snapshot = table.snapshot_by_name(version).snapshot_id
            got = table.scan(snapshot_id=snapshot).to_arrow()
            assert "_firn_row_hash" not in got.column_names
            assert sorted(zip(got["id"].to_pylist(), got["note"].to_pylist(), strict=True)) == want, version
            query = f"SELECT id, note FROM iceberg_scan(?, snapshot_from_id = {snapshot}) ORDER BY ALL"
            assert db.execute(query, [table.metadata_location]).fetchall() == want, version


@pytest.mark.parametrize("count", [2_000, 100_000], ids=["one file", "partitioned"])
def test_every_version_is_read_exactly(firn, count):
    firn.run("init")
    parcels = Parcels(firn, count)
    parcels.add()
    for columns in ({}, {"empty": None}):
        parcels.edit(50)
        parcels.add(**columns)
    summary = parcels.table().current_snapshot().summary
    assert int(summary["total-delete-files"]) > 0 and int(summary["added-records"]) < 200
    parcels.assert_read_everywhere()
    if count > 2_000:
        return

    parcels.table().delete("id >= 1990")
    firn.run("restore", "parcels")
    parcels.edit(5)
    parcels.add()  # the rows that PyIceberg deleted are new rows of the file
    firn.run("version", "rollback", "parcels", "1.1.0")
    firn.run("restore", "--force", "parcels")
    parcels.rows = list(parcels.versions["1.1.0"])
    parcels.edit(5)
    parcels.add()
    for version in firn.json("version", "prune", "parcels", "--keep", "3")["pruned"]:
        del parcels.versions[version["version"]]
    parcels.assert_read_everywhere()
    firn.run("check", "--deep")

"""Writing the GIS formats beside GDAL, and restoring a GeoPackage in place."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pyogrio

from bench.inputs import datasets
from bench.inputs.gdal import FORMATS
from bench.process import Run, expect
from bench.report import Row
from bench.session import Session

TIMES_FASTER = {"geopackage": 2, "flatgeobuf": 5, "shapefile": 5}


def export(name: str, s: Session) -> Iterator[Row]:
    data, form = s.inputs.million(datasets.polygons), FORMATS[name]
    project = s.shared(data).project
    columns = ",".join(column for column in pq.read_schema(data.path).names if column != "bbox")

    def attempt(command: Callable[[Path], Run]) -> Run:
        output = s.folder() / f"out.{form.extension}"
        run = command(output)
        expect("features written", pyogrio.read_info(output)["features"], data.rows)
        shutil.rmtree(output.parent)
        return run

    firn = s.median(lambda: attempt(lambda out: project.run("export", "data", "--columns", columns, "-o", out)))
    peer = s.peer(lambda: attempt(lambda out: s.script("pyogrio_write", data.path, out)))
    yield Row(f"export the polygons as {form.title}", firn, "pyogrio", peer, TIMES_FASTER[name], bounded=True)


def restore_geopackage(s: Session) -> Iterator[Row]:
    data, project = s.inputs.million(datasets.polygons), s.project()
    made = s.folder() / "polygons.gpkg"
    s.shared(data).project.run("export", "data", "-o", made)
    path = project.root / project.collection / made.name
    path.parent.mkdir(exist_ok=True)
    shutil.move(made, path)
    project.add(path)

    def attempt() -> Run:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("DELETE FROM polygons WHERE fid % 100 = 0")
        run = project.run("restore", project.collection, "--force")
        expect("features restored", pyogrio.read_info(path)["features"], data.rows)
        return run

    yield Row("restore 1% of the polygons into a GeoPackage", s.median(attempt), bounded=True)

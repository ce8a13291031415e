"""Writing the GIS formats beside GDAL and tiles beside tylertoo, and restoring a GeoPackage in place."""

import itertools
import os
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
from bench.report import Row, Target, megabytes
from bench.session import Session
from bench.tilecount import rows_by_zoom

TIMES_FASTER = {"geopackage": 2, "flatgeobuf": 5, "shapefile": 5}


def export(name: str, s: Session) -> Iterator[Row]:
    data, form = s.inputs.million(datasets.polygons), FORMATS[name]
    project = s.shared(data).project
    columns = ",".join(column for column in pq.read_schema(data.path).names if column != "bbox")

    def attempt(command: Callable[[Path], Run]) -> Run:
        output = s.folder() / f"out.{form.extension}"
        run = command(output)
        expect("features written", pyogrio.read_info(output)["features"], data.rows)
        for part in output.parent.iterdir():
            part.unlink()
        return run

    firn = s.median(lambda: attempt(lambda out: project.run("export", "data", "--columns", columns, "-o", out)))
    peer = s.peer(lambda: attempt(lambda out: s.script("pyogrio_write", data.path, out)))
    yield Row(f"export the polygons as {form.title}", firn, "pyogrio", peer, TIMES_FASTER[name], bounded=True)


def tiles(s: Session) -> Iterator[Row]:
    data = s.inputs.million(datasets.polygons)
    project, ours, theirs = s.shared(data).project, s.folder() / "firn.pmtiles", s.folder() / "tylertoo.pmtiles"
    firn = s.median(lambda: project.run("export", "data", "-o", ours, "--max-zoom", 14))
    peer = s.peer(lambda: s.script("tylertoo_convert", data.path, theirs))
    size, counts = ours.stat().st_size, rows_by_zoom(ours)
    expect("rows at the top zoom", counts[14], data.rows)
    targets, notes = [], megabytes(size)
    if peer:
        their_size, their_counts = theirs.stat().st_size, rows_by_zoom(theirs)
        targets.append(Target("no larger", size <= their_size))
        targets.append(Target("as many rows at each zoom", all(counts[z] >= n for z, n in their_counts.items())))
        notes += f" against {megabytes(their_size)}; rows by zoom: "
        notes += ", ".join(f"z{z} {counts[z]:,} / {their_counts.get(z, 0):,}" for z in sorted(counts))
    yield Row(
        "tile the polygons at zooms 0 to 14", firn, "tylertoo", peer, 4, bounded=True, targets=targets, notes=notes
    )


def restore_geopackage(s: Session) -> Iterator[Row]:
    data, project = s.inputs.million(datasets.polygons), s.project()
    made = s.folder() / "polygons.gpkg"
    s.shared(data).project.run("export", "data", "-o", made)
    path = project.root / project.collection / made.name
    path.parent.mkdir(exist_ok=True)
    shutil.move(made, path)
    project.add(path)

    def edit(statement: str) -> None:
        with closing(sqlite3.connect(path)) as db, db:
            for name in "IsEmpty", "MinX", "MaxX", "MinY", "MaxY":  # the index's triggers name them, and do not run
                db.create_function(f"ST_{name}", 1, lambda _: None)
            db.execute(statement)
        os.sync()

    def restore(*flags: str) -> Run:
        run = project.run("restore", project.collection, *flags)
        expect("files written", run.stdout.startswith("Restored 1 file"), True)
        expect("features restored", pyogrio.read_info(path)["features"], data.rows)
        return run

    def whole_file() -> Run:
        path.unlink()
        return restore()

    def over_edits() -> Run:
        edit("UPDATE polygons SET height = height + 1 WHERE fid % 100 = 8")
        return restore("--force")

    whole = s.median(whole_file)
    yield Row("restore the polygons as a new GeoPackage", whole, bounded=True)
    edit("UPDATE polygons SET height = height + 1 WHERE fid % 100 = 7")
    project.add(path)
    versions = itertools.cycle(["1.0.0", "1.1.0"])
    run = s.median(lambda: restore("--version", next(versions)))
    targets = [Target("faster than a new file", run.seconds < whole.seconds)]
    yield Row("restore another version, in which 1% differ", run, bounded=True, targets=targets)
    yield Row("restore over edits to 1%, comparing every row", s.median(over_edits), bounded=True)

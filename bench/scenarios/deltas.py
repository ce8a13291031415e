"""Editing a GeoPackage of polygons and adding it again, beside geodiff."""

import contextlib
import dataclasses
import itertools
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from bench.inputs import Input, datasets
from bench.process import Run, expect, warm_memory
from bench.project import Project
from bench.report import Row, Target
from bench.scenarios import reading, remote
from bench.session import Session, middle
from interop.servers.proxy import Request, Response, proxy


def polygons(s: Session, rows: int = 1_000_000) -> Input:
    return s.inputs.geopackage(datasets.polygons, s.inputs.scaled(rows))


def stored(project: Project) -> int:
    return sum(file.stat().st_size for file in (project.root / ".portolan/warehouse").rglob("*") if file.is_file())


def edit(project: Project, path: Path, condition: str, change: str = "height + 1") -> int:
    """Changes one cell of some rows. The rows lie in no spatial order, so any of them are scattered."""
    with contextlib.closing(sqlite3.connect(project.root / path)) as db, db:
        rows = db.execute(f"UPDATE data SET height = {change} WHERE {condition}").rowcount
    os.sync()
    return rows


def add_edit(project: Project, path: Path, condition: str, change: str = "height + 1") -> Run:
    rows = edit(project, path, condition, change)
    warm_memory()
    run = project.add(path)
    snapshot = project.table().current_snapshot()
    expect("rows changed", snapshot and snapshot.summary and snapshot.summary["firn.rows-changed"], str(rows))
    return run


def size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:,.0f} KB"


def one_edit(s: Session) -> Iterator[Row]:
    data = polygons(s)
    first, path = s.add(data), Path("data", data.path.name)
    project = first.project

    before = stored(project)
    run = add_edit(project, path, "fid = 7")
    grown = stored(project) - before
    yield Row(
        "add one edited cell", run, targets=[Target("under 100 KB", grown < 100e3)], notes=f"{size(grown)} stored"
    )

    edit(project, path, "fid = 7", "height - 1")
    edit(project, path, "fid = 7", "height + 1")
    run, versions = project.add(path), len(project.table().snapshots())
    yield Row("add a save that changes no row", run, targets=[Target("no version", versions == 2)])

    before = stored(project)
    runs = [add_edit(project, path, "fid % 100 = 7")]
    grown = stored(project) - before
    peer = s.peer(lambda: s.script("geodiff_changeset", data.path, project.root / path))
    notes = f"{size(grown)} stored"
    if peer:
        expect("geodiff's edits", int(peer.stdout.split()[0]), len(range(7, data.rows + 1, 100)))
        notes += f"; geodiff's changeset has {size(int(peer.stdout.split()[1]))}"
    run = middle(runs + [add_edit(project, path, f"fid % 100 = {n}") for n in (8, 9)])
    targets = [Target("under 8 MB", grown < 8e6), Target("as fast as the first add", run.seconds <= first.run.seconds)]
    yield Row("add edits to 1% of the rows", run, "geodiff", peer, 2, bounded=True, targets=targets, notes=notes)


def merge(s: Session) -> Iterator[Row]:
    """Each side edits a scattered 1%. The second side is the same folder, with its own files put back."""
    data = polygons(s)
    project, path = s.add_once(data).project, Path("data", data.path.name)
    theirs, own = project.root / "theirs.gpkg", [".portolan/index/data.json", "data/collection.json"]
    at_first = {name: (project.root / name).read_bytes() for name in own}
    add_edit(project, path, "fid % 100 = 7")
    (project.root / path).rename(theirs)
    for name, content in at_first.items():
        (project.root / name).write_bytes(content)
    project.place(data.path)
    edit(project, path, "fid % 100 = 8")
    peer = s.peer(lambda: s.script("geodiff_rebase", data.path, theirs, project.root / path))
    added = add_edit(project, path, "fid % 100 = 8", "height")
    restored = project.run("restore", "data")
    yield Row("add that merges 1% with 1%", added, "geodiff's rebase", peer, 1, bounded=True)
    yield Row("restore after that merge", restored, bounded=True)


def merge_branches(s: Session) -> Iterator[Row]:
    """Main and a branch each edit a scattered 1%. Each run merges into a branch of its own that starts at main."""
    data = polygons(s)
    project, path = s.add_once(data).project, Path("data", data.path.name)
    file, theirs, ours = project.root / path, project.root / "theirs.gpkg", project.root / "ours.gpkg"
    conditions = "fid % 100 = 7", "fid % 100 = 8"
    project.run("switch", "-c", "survey")
    edited = edit(project, path, conditions[0])
    project.add(path)
    shutil.copyfile(file, theirs)
    project.run("switch", "main")
    add_edit(project, path, conditions[1])
    shutil.copyfile(file, ours)
    names = (f"run{n}" for n in itertools.count())

    def attempt() -> Run:
        project.run("switch", "-c", name := next(names))
        os.sync()
        warm_memory()
        run = project.run("merge", "survey")
        snapshot = project.table().snapshot_by_name(name)
        expect("rows changed", snapshot and snapshot.summary and snapshot.summary["firn.rows-changed"], str(edited))
        if file.exists():
            with contextlib.closing(sqlite3.connect(file)) as db:
                db.execute("ATTACH ? AS base", (f"{data.path}",))
                sql = "SELECT count(*) FROM data AS now JOIN base.data AS was USING (fid) WHERE now.height > was.height"
                expect("edits in the file", db.execute(sql).fetchone()[0] > edited, True)
        project.run("switch", "main")
        return run

    def dolt() -> Run:
        run = s.script("doltlite_merge", s.inputs.million(datasets.polygons).path, *conditions)
        return dataclasses.replace(run, seconds=float(run.stdout))

    with_file = s.median(attempt)
    file.unlink()
    alone = s.median(attempt)
    peer = s.peer(lambda: s.script("geodiff_rebase", data.path, theirs, ours))
    yield Row("merge 1% with 1%, no working file", alone, "geodiff's rebase", peer, 10, bounded=True)
    yield Row("the same", alone, "doltlite, inside its process", dolt() if s.with_peers else None, 1)
    yield Row("merge, and update the GeoPackage", with_file, "geodiff's rebase", peer, 2, bounded=True)


def large(s: Session) -> Iterator[Row]:
    data = polygons(s, 10_000_000)
    project = s.add_once(data).project
    run = add_edit(project, Path("data", data.path.name), "fid % 100 = 7")
    yield Row(f"add edits to 1% of {data.rows:,} polygons", run, bounded=True)


def readings(s: Session, project: Project, rows: int) -> dict[str, Run]:
    box, near = reading.small_window(s.inputs.million(datasets.polygons))

    def scans(engine: str) -> dict[str, Run]:
        whole, inside = [], []
        for _ in range(5):
            warm_memory()
            whole.append(run := s.script("table_scan", engine.lower(), project.table().metadata_location))
            count, seconds = run.stdout.split()
            expect(f"rows that {engine} read", int(count), rows)
            inside.append(dataclasses.replace(run, seconds=float(seconds)))
        return {f"a scan by {engine}": middle(inside), f"a script that scans with {engine}": middle(whole)}

    warm_memory()
    return {
        "a window": s.median(
            reading.writing(s, near, lambda out: project.run("query", "data", f"--bbox={box}", "-o", out))
        ),
        "an export": s.median(reading.writing(s, rows, lambda out: project.run("export", "data", "-o", out))),
        **scans("PyIceberg"),
        **scans("DuckDB"),
    }


def year(s: Session) -> Iterator[Row]:
    """A version a day. Reading is timed every 35 versions, and the slowest is reported."""
    data = polygons(s)
    project, path = s.add_once(data).project, Path("data", data.path.name)
    once, fresh = stored(project), readings(s, project, data.rows)
    adds, slowest = [], {work: (run, 0) for work, run in fresh.items()}
    for day in range(1, 366):
        adds.append(add_edit(project, path, f"fid % 1000 = {day}"))
        if day % 35 == 0 or day == 365:
            for work, run in readings(s, project, data.rows).items():
                slowest[work] = max(slowest[work], (run, day), key=lambda timed: timed[0].seconds)
    times = stored(project) / once
    notes = f"{times:.1f} times one version; the slowest add took {max(run.seconds for run in adds):.1f} s"
    yield Row(
        "add one of 365 versions of 0.1%", middle(adds), targets=[Target("under 4 times", times < 4)], notes=notes
    )
    for work, (run, day) in slowest.items():
        yield Row(f"{work} after those", run, "a fresh table", fresh[work], growth=2, notes=f"after {day} edits")


def through_s3(s: Session) -> Iterator[Row]:
    data, fetched = polygons(s), []
    with remote.rest_and_s3() as catalog, proxy(catalog["s3.endpoint"]) as s3:

        def count(request: Request) -> Response:
            response = s3.forward(request)
            fetched.append(len(request.body) + len(response.body))
            return response

        project = s.project(remote=catalog)
        path = project.place(data.path)
        project.add(path)
        whole, s3.handle = project.total("files-size"), count
        project.remote = catalog | {"s3.endpoint": s3.url}
        run = add_edit(project, path, "fid % 100 = 7")
        share = sum(fetched) / whole
    notes = f"{share:.1%} of the table in {len(fetched)} requests, through a counting proxy"
    yield Row("add edits to 1% through REST and S3", run, targets=[Target("under 10%", share < 0.1)], notes=notes)

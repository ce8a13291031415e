"""Each kind of size, beside a tenth of it. Ten times the work may take thirteen times as long."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from bench.inputs import Input, datasets, geoparquet
from bench.process import Run, expect
from bench.project import Project
from bench.report import Row, Target, megabytes
from bench.scenarios.reading import list_versions, writing
from bench.session import Session

GROWTH = 13
FILE_ROWS = 50

Costs = dict[str, Run]


def tenfold(s: Session, size: int, what: str, measure: Callable[[int], Costs]) -> Iterator[Row]:
    large = max(10, s.inputs.scaled(size))
    before = measure(large // 10)
    for command, run in measure(large).items():
        yield Row(f"{command}, {large:,} {what}", run, f"{large // 10:,}", before[command], growth=GROWTH, bounded=True)


def export(s: Session, project: Project, rows: int) -> Run:
    return s.median(writing(s, rows, lambda out: project.run("export", project.collection, "-o", out)))


def add_and_export(s: Session, data: Input) -> Costs:
    added = s.add(data)
    return {"add": added.run, "export": export(s, added.project, data.rows)}


def rows(s: Session) -> Iterator[Row]:
    return tenfold(s, 12_000_000, "rows", lambda n: add_and_export(s, s.inputs.parquet(datasets.buildings, n)))


def cell(s: Session) -> Iterator[Row]:
    return tenfold(
        s, 2_000_000, "rows in one cell", lambda n: add_and_export(s, s.inputs.parquet(datasets.one_cell, n))
    )


def row_groups(s: Session) -> Iterator[Row]:
    groups = s.inputs.scaled(20_000)
    data, source = s.inputs.parquet(datasets.wide(30), 10 * groups, "wide30"), s.folder() / "data.parquet"
    pq.write_table(pq.read_table(data.path), source, row_group_size=10)
    project = s.project()
    run = project.run("add", project.place(source), "--memory", "200MB")
    project.expect_rows(data.rows)
    yield Row(f"add {groups:,} row groups", run, targets=[Target("under 200 MB", run.peak_bytes < 200e6)])


def columns(s: Session) -> Iterator[Row]:
    count = s.inputs.scaled(20_000)
    return tenfold(
        s, 2_000, "columns", lambda n: add_and_export(s, s.inputs.parquet(datasets.wide(n), count, f"wide{n}"))
    )


def geometry(s: Session) -> Iterator[Row]:
    def measure(size: int) -> Costs:
        return add_and_export(s, s.inputs.parquet(datasets.outline(max(5, size // 16)), 1, f"outline{size}"))

    return tenfold(s, 100_000_000, "bytes in one geometry", measure)


def write_small(s: Session, project: Project, name: str, number: int) -> Path:
    """Writes a file whose rows differ for each number."""
    (project.root / name).parent.mkdir(exist_ok=True)
    ids = range(number * FILE_ROWS, (number + 1) * FILE_ROWS)
    geoparquet.write(project.root / name, datasets.places, ids, s.inputs.seed)
    return Path(name)


def repeated(s: Session, project: Project, *commands: str) -> Costs:
    return {command: s.median(partial(project.run, *command.split())) for command in commands}


def branch_and_merge(s: Session, project: Project, branch: str, file: str, number: int) -> Costs:
    """Replaces one file on a new branch, and merges that."""
    costs = {"switch -c": project.run("switch", "-c", branch)}
    project.add(write_small(s, project, file, 1_000_000 + number))
    costs["switch"] = project.run("switch", "main")
    costs["merge"] = project.run("merge", branch, "--json")
    expect("merged collections", len(costs["merge"].data["versions"]), 1)
    return costs | {"branch --delete": project.run("branch", "--delete", branch)}


def branches(s: Session) -> Iterator[Row]:
    def measure(count: int) -> Costs:
        project = s.project()
        project.add(write_small(s, project, "data/data.parquet", 0))
        for number in range(1, count + 1):
            project.run("switch", "-c", f"work{number}")
            project.add(write_small(s, project, f"data/part{number}.parquet", number))
            project.run("switch", "main")
        costs = repeated(s, project, "branch", "status", "version prune data --dry-run")
        expect("branches", len(project.run("branch", "--json").data["branches"]), count + 1)
        return costs | branch_and_merge(s, project, "last", "data/data.parquet", count)

    return tenfold(s, 200, "branches", measure)


def versions(s: Session) -> Iterator[Row]:
    project, adds = s.project(), list[Run]()

    def measure(count: int) -> Costs:
        while len(adds) < count:
            adds.append(project.add(write_small(s, project, "data/data.parquet", len(adds))))
        project.expect_rows(FILE_ROWS)
        latest = sorted(adds[-5:], key=lambda run: run.seconds)
        listed = len(project.run("version", "list", "data", "--json").data["versions"])
        expect("versions, with the first round's merge", listed in (count, count + 1), True)
        costs = {"add": latest[len(latest) // 2], "version list": s.median(lambda: list_versions(project, listed))}
        costs |= repeated(s, project, "status", "log data", "version prune data --dry-run")
        return costs | branch_and_merge(s, project, f"at{count}", "data/data.parquet", count)

    yield from tenfold(s, 1_000, "versions", measure)
    stored = [file for file in (project.root / ".portolan").rglob("*") if file.is_file() and file.suffix != ".parquet"]
    size = sum(file.stat().st_size for file in stored)
    prune = project.run("version", "prune", "data", "--keep", "5")
    list_versions(project, 5)
    target = Target("metadata under 50 MB", size < 50e6)
    yield Row(f"prune {len(adds):,} versions", prune, targets=[target], notes=f"{megabytes(size)} of metadata before")


def files(s: Session) -> Iterator[Row]:
    def measure(count: int) -> Costs:
        project = s.project()
        for number in range(count):
            write_small(s, project, f"data/part{number}.parquet", number)
        costs = {"add all": project.add(Path("data"))}
        costs["replace one"] = project.add(write_small(s, project, "data/part0.parquet", count))
        project.expect_rows(count * FILE_ROWS)
        costs |= repeated(s, project, "status", "check") | {"export": export(s, project, count * FILE_ROWS)}
        site = s.folder()
        costs["push"] = project.run("push", site)
        expect("published files", len(list((site / "data").glob("part*.parquet"))), count)
        costs["push nothing"] = s.median(lambda: project.run("push", site))
        for file in (project.root / "data").glob("*.parquet"):
            file.unlink()
        costs["restore"] = project.run("restore", "data")
        expect("restored files", len(list((project.root / "data").glob("*.parquet"))), count)
        return costs | branch_and_merge(s, project, "survey", "data/part1.parquet", count)

    return tenfold(s, 2_000, "files", measure)


def collections(s: Session) -> Iterator[Row]:
    def measure(count: int) -> Costs:
        project = s.project()
        paths = [write_small(s, project, f"set{number}/data.parquet", number) for number in range(count)]
        costs = {"add all": project.run("add", *paths)}
        expect("collections", project.run("info", "--json").data["collection_count"], count)
        costs["add one more"] = project.add(write_small(s, project, "data/data.parquet", count))
        project.expect_rows(FILE_ROWS)
        costs |= repeated(s, project, "status", "list", "check", "log")
        return costs | branch_and_merge(s, project, "survey", "data/data.parquet", count)

    return tenfold(s, 500, "collections", measure)

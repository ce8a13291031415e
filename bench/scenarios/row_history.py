"""The life of one row, and the blame of all, after a hundred small edits."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.inputs import datasets
from bench.inputs.wkb import Integers
from bench.process import Run, expect
from bench.project import Project
from bench.report import Row, Target
from bench.scenarios.reading import writing
from bench.session import Session

VERSIONS = 100
BUSY, GONE = 7, 8  # the ids of a row that every version edits, and of one that the second removes


def edit_often(s: Session) -> tuple[Project, Integers]:
    """A collection whose versions each edit 0.1% of the rows, and the last version to edit each id."""
    data = s.inputs.million(datasets.polygons)
    project = s.project()
    path = project.place(data.path)
    project.run("add", path, "--key", "id")
    table = pq.read_table(data.path)
    table = table.filter(pc.field("id") != GONE)
    ids, last, rng = table["id"].to_numpy(), np.zeros(data.rows, np.int64), np.random.default_rng(s.inputs.seed)
    for version in range(1, VERSIONS):
        edited = (rng.random(len(ids)) < 0.001) | (ids == BUSY)
        last[ids[edited]] = version
        heights = pc.add(table["height"], pa.array(edited * 1.0))
        table = table.set_column(table.schema.get_field_index("height"), "height", heights)
        pq.write_table(table, project.root / path, compression="none", row_group_size=50_000)
        project.add(path)
    return project, last


def log_and_blame(s: Session) -> Iterator[Row]:
    project, last = edit_often(s)

    def log(row: int, events: int | None) -> Run:
        run = project.run("log", "data", "--row", row, "--json")
        expect("the last version", run.data["events"][0]["version"], f"1.{last[row] or int(row == GONE)}.0")
        expect("events", len(run.data["events"]), events or len(run.data["events"]))
        return run

    edited = int(np.flatnonzero(last == VERSIONS // 2)[-1])
    for what, row, events in [
        ("edited now and then", edited, None),
        ("long gone", GONE, 2),
        ("edited in each", BUSY, VERSIONS),
    ]:
        run = s.median(lambda: log(row, events))  # noqa: B023
        yield Row(
            f"log of a row over {VERSIONS} versions, {what}", run, targets=[Target("under 0.3 s", run.seconds < 0.3)]
        )

    checked = s.folder() / "blame.parquet"
    project.run("blame", "data", "--columns", "id", "-o", checked)
    blamed = pq.read_table(checked)
    minor = pc.list_element(pc.split_pattern(blamed["_version"], "."), 1).cast(pa.int64()).to_numpy()
    expect("rows blamed on another version", int((minor != last[blamed["id"].to_numpy()]).sum()), 0)
    blame, export = (
        s.median(writing(s, len(last) - 1, lambda out: project.run(command, "data", "-o", out)))  # noqa: B023
        for command in ("blame", "export")
    )
    yield Row(f"blame after {VERSIONS} versions", blame, "export", export, growth=2, bounded=True)

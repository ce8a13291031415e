"""Every command once, in the order that a user might run them."""

import shlex
from collections.abc import Iterator

import pyarrow.parquet as pq

from bench.inputs import datasets
from bench.process import Run, expect
from bench.project import Project
from bench.report import Row
from bench.scenarios.reading import small_window
from bench.session import Session

PYTHON_MIGRATION = """import pyarrow as pa
from iceberg_ops.migration import BaseMigration

class Migration(BaseMigration):
    version = "{number:04}"
    description = "add column {number}"

    def upgrade(self, ctx):
        ctx.enforce_column("orders", "column_{number}", pa.string())

    def downgrade(self, ctx):
        ctx.delete_column("orders", "column_{number}")
"""


def tour(s: Session, project: Project, rows: int) -> Iterator[list[str]]:
    """Yields commands for the caller to run, and checks their effects."""
    old, new = (s.inputs.parquet(dataset, rows) for dataset in (datasets.polygons, datasets.edited_polygons))
    box, in_window = small_window(old)

    def commands(*lines: str) -> Iterator[list[str]]:
        return map(shlex.split, lines)

    def expect_written(name: str, count: int) -> None:
        expect(f"rows in {name}", pq.read_metadata(project.root / name).num_rows, count)

    project.place(old.path)
    yield from commands("add data --dry-run", "add data/data.parquet", "add data", "status", "list", "info data")
    project.expect_rows(rows)
    yield from commands("config set title Benchmark", "config list", "version current data")

    project.place(new.path)
    yield from commands("diff data --key id", "version bump data 1.1.0 --yes", "version list data")
    yield from commands("diff data 1.0.0 1.1.0", "diff data 1.0.0 1.1.0 --key id -o changes.html")
    yield from commands("export data -o all.parquet", f"query data --bbox={box} -o window.parquet")
    expect_written("all.parquet", rows)
    expect_written("window.parquet", in_window)
    yield from commands(
        "query data --count", "query data --where 'year = 1900' -o some.geojson", "query data -o all.csv"
    )
    yield from commands("log data", "log data --key id --row 7", "blame data -o blame.parquet")
    expect_written("blame.parquet", rows)
    yield from commands("diff data 1.0.0 --key id --format markdown", "version revert data 1.1.0")
    yield from commands("check", "check --deep", "version rollback data 1.0.0", "restore data")
    expect_written("data/data.parquet", rows)

    yield from commands("add data --key id", "switch -c survey")
    project.place(new.path)
    yield from commands("add data", "branch", "switch main", "merge survey --dry-run", "merge survey")
    expect_written("data/data.parquet", rows)
    yield from commands("branch --delete survey", "maintain data")

    yield from commands("inspect data")
    (project.root / "contract.yaml").write_text("columns:\n  - {name: note, type: string}\n")
    yield from commands("revision -m note --autogenerate --target-table data --target-schema-yaml contract.yaml")
    yield from commands("plan", "migrate", "history")
    expect("the migration's column", "note" in project.table().schema().column_names, True)
    yield from commands("rollback", "version prune data --keep 1")
    project.expect_rows(rows)
    yield from commands("rm data/data.parquet --keep")
    project.expect_rows(0)


def every_command(rows: int, s: Session) -> Iterator[Row]:
    rows = s.inputs.scaled(rows)
    project = Project(s.firn, s.folder())
    yield Row("`init`", project.run("init"))
    for words in tour(s, project, rows):
        yield Row(f"`{shlex.join(words)}`, {rows:,} polygons", project.run(*words), bounded=True)
    yield Row("`stamp`", project.run("stamp"))
    yield Row("`repair`", project.run("repair"))
    yield Row(f"`stage --plan`, `stage` and `commit`, {rows:,} polygons", staged_add(s, rows), bounded=True)
    yield from publishing(s, rows)
    yield Row("`import-migrations`, 100 files", import_migrations(s, 100))


def publishing(s: Session, rows: int) -> Iterator[Row]:
    source, site, copy = s.project(), s.folder(), Project(s.firn, s.folder())
    source.add(source.place(s.inputs.parquet(datasets.polygons, rows).path))
    yield Row(f"`push --no-tiles`, {rows:,} polygons", source.run("push", s.folder(), "--no-tiles"), bounded=True)
    yield Row(f"`push` with tiles and pages, {rows:,} polygons", source.run("push", site), bounded=True)
    expect("the map", (site / "data/data.pmtiles").exists() and (site / "data/index.html").exists(), True)
    yield Row(f"`push` with nothing new, {rows:,} polygons", source.run("push", site), bounded=True)
    yield Row(f"`clone` from a folder, {rows:,} polygons", copy.run("clone", site, "."), bounded=True)
    copy.expect_rows(rows)

    source.add(source.place(s.inputs.parquet(datasets.edited_polygons, rows).path))
    source.run("push", site)
    yield Row(f"`pull` of a changed file, {rows:,} polygons", copy.run("pull"), bounded=True)
    expect("the pulled version", "1.1.0" in copy.table().refs(), True)


def import_migrations(s: Session, count: int) -> Run:
    project = s.project()
    folder = project.root / "migrations"
    for number in range(1, count + 1):
        (folder / f"{number:04}_add_column.py").write_text(PYTHON_MIGRATION.format(number=number))
    run = project.run("import-migrations")
    converted = [file for file in folder.glob("*.star") if "fail(" not in file.read_text()]
    expect("migrations converted whole", len(converted), count)
    return run


def staged_add(s: Session, rows: int) -> Run:
    project = s.project()
    plan = project.run("stage", "--plan", "data", s.inputs.parquet(datasets.polygons, rows).path)
    (project.root / "plan.json").write_text(plan.stdout)
    stage = project.run("stage", "plan.json")
    (project.root / "stage.json").write_text(stage.stdout)
    commit = project.run("commit", "plan.json", "stage.json")
    project.expect_rows(rows)
    return plan.then(stage).then(commit)

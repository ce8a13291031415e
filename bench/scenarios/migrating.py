"""Migrations: applying many, and reading a long history."""

from collections.abc import Iterator
from functools import partial

import yaml

from bench.process import Run, expect
from bench.project import Project
from bench.report import Row
from bench.scenarios.scaling import FILE_ROWS, Costs, tenfold, write_small
from bench.session import Session

NAMESPACE = ("--namespace", "sales")
CREATE = """    ctx.create_table_if_not_exists("orders", [column("id", "long")])\n"""
MIGRATION = """description = "add column {number}"

def upgrade(ctx):
{first}    ctx.enforce_column("orders", "column_{number}", "string")

def downgrade(ctx):
    ctx.delete_column("orders", "column_{number}")
"""


def write_migrations(project: Project, numbers: range) -> None:
    for number in numbers:
        text = MIGRATION.format(number=number, first=CREATE if number == 1 else "")
        (project.root / f"migrations/{number:04}_add_column.star").write_text(text)


def apply(project: Project, count: int) -> Run:
    write_migrations(project, range(1, count + 1))
    run = project.run("migrate", *NAMESPACE)
    expect("columns after migrating", len(project.table("sales.orders").schema().fields), count + 1)
    return run


def migrate(s: Session) -> Iterator[Row]:
    count = s.inputs.scaled(100)

    def pyiceberg() -> Run:
        run = s.script("pyiceberg_migrate", count)
        expect("columns after PyIceberg's commits", int(run.stdout), count + 1)
        return run

    firn = s.median(lambda: apply(s.project(), count))
    yield Row(f"apply {count:,} migrations", firn, "PyIceberg commits", s.peer(pyiceberg), 10)


def history(s: Session) -> Iterator[Row]:
    count = s.inputs.scaled(1_000)
    short, long = s.project(), s.project()
    apply(short, 1)
    yield Row(f"apply {count:,} migrations", apply(long, count))
    for command in ("status", "plan"):
        one, many = (s.median(partial(project.run, command, *NAMESPACE)) for project in (short, long))
        yield Row(f"{command} with {count:,} applied", many, "with 1", one, growth=3)


# In turn, these keep the table's width the same: each version stores its whole schema.
STEPS = (
    'ctx.enforce_column("data", "extra_{number}", "string")',
    'ctx.set_column_doc("data", "extra_{first}", "Added by migration {first}")',
    'ctx.enforce_rename("data", "extra_{first}", "renamed_{first}")',
    'ctx.set_table_properties("data", {{"release": "{number}"}})',
    'ctx.delete_column("data", "renamed_{first}")',
)


def pending(s: Session) -> Iterator[Row]:
    def measure(count: int) -> Costs:
        def prepare() -> Project:
            project = s.project()
            project.add(write_small(s, project, "data/data.parquet", 0))
            for number in range(count):
                step = STEPS[number % len(STEPS)].format(number=number, first=number - number % len(STEPS))
                (project.root / f"migrations/{number + 1:04}_step.star").write_text(f"def upgrade(ctx):\n    {step}\n")
            return project

        def apply_all() -> Run:
            project = prepare()
            run = project.run("migrate")
            project.expect_rows(FILE_ROWS)
            expect("versions after migrating", len(project.table().snapshots()), count + 1)
            return run

        return {"plan": s.median(partial(prepare().run, "plan")), "migrate": s.median(apply_all)}

    return tenfold(s, 1_000, "pending migrations on a collection", measure)


COLUMN_TYPES = ("long", "string", "double", "timestamptz", "decimal(10,2)", "boolean")


def contracts(s: Session) -> Iterator[Row]:
    count, project = s.inputs.scaled(1_000), s.project()
    folder = project.root / ".contracts"
    folder.mkdir()
    for number in range(count):
        columns = [{"name": f"column_{n}", "type": COLUMN_TYPES[n % 6], "nullable": n > 0} for n in range(12)]
        contract = {"strict": True, "columns": columns, "properties": {"owner": f"team {number % 7}"}}
        (folder / f"table_{number}.yaml").write_text(yaml.safe_dump(contract, sort_keys=False))
    project.run("revision", "-m", "baseline", "--autogenerate", "--contracts", folder, *NAMESPACE)
    project.run("migrate", *NAMESPACE)

    def pyiceberg() -> Run:
        run = s.script("pyiceberg_contracts", folder, folder=project.root)
        expect("tables that PyIceberg finds to match", int(run.stdout), count)
        return run

    firn = s.median(partial(project.run, "check", "--contracts", folder, *NAMESPACE))
    yield Row(f"check {count:,} contracts", firn, "PyIceberg script", s.peer(pyiceberg), 10)

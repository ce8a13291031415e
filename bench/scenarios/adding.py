"""`firn add`, beside Portolan, a tuned script and SedonaDB."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow.parquet as pq

from bench.inputs import Input, datasets
from bench.inputs.gdal import FORMATS
from bench.process import Run, expect
from bench.report import Row, Target, megabytes
from bench.scenarios import reading
from bench.session import PORTOLAN, Session


def beside_portolan(s: Session, data: Input, what: str, faster: float, targets: Sequence[Target] = ()) -> Row:
    firn, portolan = s.shared(data), s.portolan(data)
    files = f"data files: {firn.project.total('data-files'):,}"
    if portolan:
        files += f" (Portolan {portolan.project.total('data-files'):,})"
    work = f"add {data.rows:,} {what} ({megabytes(data.size)})"
    other = portolan.run if portolan else None
    return Row(work, firn.run, "Portolan", other, faster, bounded=True, targets=targets, notes=files)


def beside_engines(s: Session, data: Input, what: str) -> Iterator[Row]:
    def tuned() -> Run:
        run = s.script("tuned_add", data.path)
        expect("rows in the script's table", int(run.stdout), data.rows)
        return run

    def sedona() -> Run:
        output = s.folder() / "sorted.parquet"
        run = s.script("sedona_sort", data.path, output)
        expect("rows from SedonaDB", pq.read_metadata(output).num_rows, data.rows)
        return run

    yield beside_portolan(s, data, what, 5)
    if s.with_peers:
        yield Row(f"add the {what}", s.shared(data).run, "Shapely and PyIceberg", s.peer(tuned), 2)
        firn, other = s.in_turn(lambda: s.add_once(data).run, sedona)
        yield Row(f"add the {what}", firn, "SedonaDB sorting", other, 2)


def polygons(s: Session) -> Iterator[Row]:
    return beside_engines(s, s.inputs.million(datasets.polygons), "polygons")


def points(s: Session) -> Iterator[Row]:
    data = s.inputs.million(datasets.points)
    few_files = Target("under 200 files", s.shared(data).project.total("data-files") < 200)
    yield beside_portolan(s, data, "points worldwide", 45, [few_files])


def small(s: Session) -> Iterator[Row]:
    yield beside_portolan(s, s.inputs.parquet(datasets.polygons, s.inputs.scaled(5_000)), "polygons", 7)


# By scenario: what the rows are, and their input.
SHAPES: dict[str, tuple[str, Callable[[Session], Input]]] = {
    "lines": ("lines", lambda s: s.inputs.million(datasets.lines)),
    "wide": (
        "rows of 200 columns",
        lambda s: s.inputs.parquet(datasets.wide(200), s.inputs.scaled(300_000), "wide200"),
    ),
    "nested": ("nested rows", lambda s: s.inputs.million(datasets.nested)),
    "tagged": ("sparsely tagged buildings", lambda s: s.inputs.million(datasets.tagged)),
}


def shape(name: str, s: Session) -> Iterator[Row]:
    what, make = SHAPES[name]
    yield from beside_engines(s, make(s), what)
    yield reading.export_of(s, make(s), what)


def in_format(name: str, s: Session) -> Iterator[Row]:
    data = s.inputs.in_format(name, s.inputs.scaled(1_000_000))

    def convert_and_add() -> Run:
        converted = s.folder() / "data.parquet"
        run = s.script("pyogrio_convert", data.path, converted)
        project = s.project(PORTOLAN)
        run = run.then(project.add(project.place(converted)))
        project.expect_rows(data.rows)
        return run

    work = f"add {data.rows:,} features of {FORMATS[name].title} ({megabytes(data.size)})"
    yield Row(work, s.add(data).run, "pyogrio, then Portolan", s.peer(convert_and_add), 3, bounded=True)

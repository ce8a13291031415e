"""Listing, exporting, querying and comparing, beside Portolan, PyIceberg and DuckDB."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from bench.inputs import Input, datasets
from bench.process import Run, expect
from bench.project import Project
from bench.report import Row, Target
from bench.session import Session


def writing(s: Session, rows: int, command: Callable[[Path], Run]) -> Callable[[], Run]:
    """An attempt at a command that must write that many rows to the Parquet file that it is given."""

    def attempt() -> Run:
        output = s.folder() / "out.parquet"
        run = command(output)
        expect("rows written", pq.read_metadata(output).num_rows, rows)
        output.unlink()
        return run

    return attempt


def list_versions(project: Project, count: int) -> Run:
    run = project.run("version", "list", project.collection, "--json")
    expect("versions", len(run.data["versions"]), count)
    return run


def versions(s: Session) -> Iterator[Row]:
    data = s.inputs.parquet(datasets.polygons, s.inputs.scaled(5_000))
    firn, portolan = s.shared(data), s.portolan(data)
    other = s.median(lambda: list_versions(portolan.project, 1)) if portolan else None
    yield Row("version list", s.median(lambda: list_versions(firn.project, 1)), "Portolan", other, 9)


def scan_portolan(s: Session, data: Input, rows: int, script: str, *arguments: str) -> Run | None:
    if not (portolan := s.portolan(data)):
        return None
    return s.median(writing(s, rows, lambda out: s.script(script, *arguments, out, folder=portolan.project.root)))


def export_of(s: Session, data: Input, what: str) -> Row:
    project = s.shared(data).project
    firn = s.median(writing(s, data.rows, lambda out: project.run("export", "data", "-o", out)))
    peer = scan_portolan(s, data, data.rows, "pyiceberg_export")
    return Row(f"export the {what}", firn, "PyIceberg scan", peer, 2, bounded=True)


def export(s: Session) -> Iterator[Row]:
    yield export_of(s, s.inputs.million(datasets.polygons), "polygons")


def small_window(data: Input) -> tuple[str, int]:
    """A window of a few kilometres round the first feature, and how many features' boxes meet it."""
    first = next(pq.ParquetFile(data.path).iter_batches(1, columns=["bbox"]))["bbox"][0].as_py()
    window = [round(first[side] + margin, 4) for margin in (-0.025, 0.025) for side in ("xmin", "ymin")]
    xmin, ymin, xmax, ymax = window
    near = (pc.field("bbox", "xmax") >= xmin) & (pc.field("bbox", "xmin") <= xmax)
    near &= (pc.field("bbox", "ymax") >= ymin) & (pc.field("bbox", "ymin") <= ymax)
    candidates = pq.read_table(data.path, columns=["geometry"], filters=near)["geometry"]
    boxes = shapely.bounds(shapely.from_wkb(candidates.to_numpy()))
    meets = (boxes[:, :2] <= window[2:]) & (boxes[:, 2:] >= window[:2])
    return ",".join(map(str, window)), int(meets.all(axis=1).sum())


def window(s: Session) -> Iterator[Row]:
    data = s.inputs.million(datasets.polygons)
    project, (box, rows) = s.shared(data).project, small_window(data)
    firn = s.median(writing(s, rows, lambda out: project.run("query", "data", f"--bbox={box}", "-o", out)))
    peer = scan_portolan(s, data, rows, "pyiceberg_window", box)
    targets, notes = [], f"{rows:,} rows"
    if firn.read_bytes is not None:
        share = firn.read_bytes / project.total("files-size")
        targets, notes = [Target("under 2% of the bytes", share < 0.02)], f"{notes}, {share:.2%} of the bytes"
    yield Row("query a small window", firn, "PyIceberg scan", peer, 6, targets=targets, notes=notes)


def like(s: Session) -> Iterator[Row]:
    data = s.inputs.parquet(datasets.places, s.inputs.scaled(4_000_000))
    project, condition = s.shared(data).project, "name LIKE '%77%'"
    rows = pc.sum(pc.match_substring(pq.read_table(data.path, columns=["name"])["name"], "77")).as_py()

    def firn() -> Run:
        run = project.run("query", "data", "--where", condition, "--count")
        expect("Firn's count", int(run.stdout), rows)
        return run

    def duckdb() -> Run:
        run = s.script("duckdb_count", data.path, condition)
        expect("DuckDB's count", int(run.stdout), rows)
        return run

    yield Row("count the rows that are LIKE '%77%'", s.median(firn), "DuckDB", s.peer(duckdb), 1)


def diff(s: Session) -> Iterator[Row]:
    rows = s.inputs.million(datasets.polygons).rows
    yield keyed_diff(s, "1% edited", datasets.edited_polygons, [0, 0, len(range(0, rows, 100))], 2.5)
    few = len(range(0, rows, 10_000))
    yield keyed_diff(s, f"{few} rows edited", datasets.touched_polygons, [0, 0, few], 5)
    replaced, moved = len(range(1, rows, 400)), len(range(0, rows, 200))
    yield keyed_diff(s, "1% added, removed or moved", datasets.resurveyed_polygons, [replaced, replaced, moved], 2.5)


def keyed_diff(s: Session, how: str, later: datasets.Dataset, counts: list[int], faster: float) -> Row:
    old, new = s.inputs.million(datasets.polygons), s.inputs.million(later)
    project = s.project()
    for data in (old, new):
        project.add(project.place(data.path))

    def firn() -> Run:
        run = project.run("diff", "data", "1.0.0", "1.1.0", "--key", "id", "--json")
        expect("Firn's counts", [run.data["rows"][kind] for kind in ("added", "removed", "changed")], counts)
        return run

    def duckdb() -> Run:
        run = s.script("duckdb_diff", old.path, new.path)
        expect("DuckDB's counts", list(map(int, run.stdout.split())), counts)
        return run

    return Row(f"diff by key, {how}", s.median(firn), "DuckDB join", s.peer(duckdb), faster, bounded=True)

"""A REST catalog and S3 on loopback."""

import contextlib
import itertools
import shlex
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.inputs import Input, datasets
from bench.process import Run, warm_memory
from bench.report import Row, Target, megabytes
from bench.scenarios import commands
from bench.scenarios.adding import SHAPES
from bench.session import PORTOLAN, Session
from interop import servers
from interop.servers.proxy import proxy


@contextlib.contextmanager
def rest_and_s3() -> Iterator[servers.Properties]:
    subprocess.run([servers.HERE / "install", "seaweedfs"], check=True, capture_output=True)
    with servers.seaweedfs() as store, servers.rest(store) as catalog:
        yield catalog


def add(s: Session) -> Iterator[Row]:
    data, warm_up = s.inputs.million(datasets.polygons), s.inputs.parquet(datasets.polygons, 100)
    numbers = itertools.count()
    with rest_and_s3() as catalog:

        def attempt(program: Path, data: Input = data) -> Run:
            project = s.project(program, catalog)
            project.collection = f"data{next(numbers)}"
            path = project.place(data.path)
            warm_memory()
            run = project.add(path)
            project.expect_rows(data.rows)
            return run

        attempt(s.firn, warm_up)  # the servers' first requests are slow for whoever makes them
        firn, portolan = s.median(partial(attempt, s.firn)), s.peer(partial(attempt, PORTOLAN))
    yield Row(f"add {data.rows:,} polygons through REST and S3", firn, "Portolan", portolan, 4, bounded=True)


def sizes(s: Session) -> Iterator[Row]:
    """The size of each shape's table, beside the file that SedonaDB sorts it into."""
    shapes = {"polygons": s.inputs.million(datasets.polygons)} | {what: make(s) for what, make in SHAPES.values()}
    with rest_and_s3() as catalog:
        for number, (what, data) in enumerate(shapes.items()):
            project = s.project(remote=catalog)
            project.collection = f"data{number}"
            run = project.add(project.place(data.path))
            project.expect_rows(data.rows)
            size = project.total("files-size")
            notes, targets = f"{megabytes(size)} stored", []
            if s.with_peers:
                output = s.folder() / "sorted.parquet"
                s.script("sedona_sort", data.path, output)
                times = size / output.stat().st_size
                notes += f", {times:.2f} times SedonaDB's file"
                targets = [Target("at most 1.15 times", times <= 1.15)]
            yield Row(f"add {data.rows:,} {what} through REST and S3", run, bounded=True, targets=targets, notes=notes)
            s.tidy()


def requests(s: Session) -> Iterator[Row]:
    """Counts each command's requests. The counting proxies add to its time."""
    with rest_and_s3() as catalog, proxy(catalog["uri"]) as rest, proxy(catalog["s3.endpoint"]) as s3:
        project = s.project(remote=catalog | {"uri": rest.url, "s3.endpoint": s3.url})
        for words in commands.tour(s, project, s.inputs.scaled(5_000)):
            rest.requests.clear()
            s3.requests.clear()
            run = project.run(*words)
            loads = sum(request.method == "GET" and "/tables/" in request.path for request in rest.requests)
            targets = [Target("one table load", loads == 1)] if words[:2] == ["version", "list"] else []
            notes = f"{len(rest.requests)} catalog requests ({loads} table loads), {len(s3.requests)} S3 requests"
            yield Row(f"`{shlex.join(words)}` through REST and S3", run, targets=targets, notes=notes)

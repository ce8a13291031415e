"""Compacting a table that another engine has left in small files, each with a delete file."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc
from pyiceberg.catalog import load_catalog

from bench import process
from bench.process import Run, expect
from bench.report import Row
from bench.session import Session
from interop import servers

REPO = Path(__file__).resolve().parents[2]
FILE_ROWS = 2_000


def iceberg_go(s: Session) -> Path:
    """Its command line, built once, from the releases of it and of Arrow that Firn is built with."""
    program = Path(os.environ.get("ICEBERG_GO_BINARY", s.inputs.cache.parent / "iceberg-go"))
    if not program.exists():
        module = s.folder()
        for name in "go.mod", "go.sum":
            shutil.copy(REPO / name, module)
        build = ["go", "build", "-mod=mod", "-o", str(program), "github.com/apache/iceberg-go/cmd/iceberg"]
        subprocess.run(build, cwd=module, check=True)
    return program


def compact(s: Session) -> Iterator[Row]:
    files, folder, saved, jars = s.inputs.scaled(2_000), s.folder(), s.folder(), servers.HOME / "spark"
    s.script("spark_compact", "make", folder, jars, files, FILE_ROWS)
    shutil.copytree(folder, saved, dirs_exist_ok=True)
    database, ids = folder / "catalog.db", [n for n in range(files * FILE_ROWS) if n % 20]

    def checked(attempt: Callable[[], Run]) -> Callable[[], Run]:
        def run() -> Run:
            shutil.rmtree(folder)
            shutil.copytree(saved, folder)
            os.sync()
            process.warm_memory()
            result = attempt()
            table = load_catalog("local", type="sql", uri=f"sqlite:///{database}").load_table("sales.orders")
            scan = table.scan(selected_fields=("id",))
            expect("few files are left", len(list(scan.plan_files())) < 10, True)
            found = scan.to_arrow()["id"]
            expect("rows, and the sum of their ids", (len(found), pc.sum(found).as_py()), (len(ids), sum(ids)))
            return result

        return run

    def firn() -> Run:
        catalog = ["--catalog", "sqlite", "--db-path", database]
        return process.run([s.firn, "maintain", "sales.orders", "--only", "compact", "--apply", *catalog], folder, {})

    def go() -> Run:
        catalog = ["--catalog", "sql", "--catalog-name", "local", "--uri", f"file:{database}"]
        catalog += [
            "--sql-driver",
            "sqliteshim",
            "--sql-dialect",
            "sqlite",
            "--warehouse",
            f"file://{folder}/warehouse",
        ]
        return process.run([iceberg_go(s), *catalog, "compact", "run", "sales.orders"], folder, {})

    def spark() -> Run:
        run = s.script("spark_compact", "compact", folder, jars)
        return replace(run, seconds=float(run.stdout.split()[-1]))

    work, ours = f"compact {files:,} files with deletes", s.median(checked(firn))
    yield Row(work, ours, "iceberg-go", s.peer(checked(go)), 2, bounded=True)
    yield Row(
        work, ours, "Spark", s.peer(checked(spark)), 5, notes="Spark's start is not counted, nor its JVM's memory"
    )

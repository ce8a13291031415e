"""A catalog folder, of Firn or of a peer, and what PyIceberg finds in it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pyiceberg.catalog import load_catalog
from pyiceberg.table import Table

from bench import process
from bench.process import Run, expect
from interop import servers


@dataclass
class Project:
    program: Path
    root: Path
    remote: Mapping[str, str] = field(default_factory=dict)  # catalog properties; empty for SQLite
    collection: str = "data"

    def run(self, *arguments: object) -> Run:
        env = servers.AWS_ENVIRONMENT | servers.environment(dict(self.remote))
        return process.run([self.program, *arguments], self.root, env)

    def place(self, source: Path, name: str = "") -> Path:
        """Puts an input, with any files beside it, into the collection. Returns its path for `add`."""
        folder = self.root / self.collection
        folder.mkdir(exist_ok=True)
        for file in source.parent.iterdir():
            shutil.copyfile(file, folder / (name or file.name))
        os.sync()  # or the timed command would wait for this copy to reach the disk
        return Path(self.collection, name or source.name)

    def add(self, path: Path) -> Run:
        # For thumbnails Portolan downloads a DuckDB extension and map tiles. Firn draws none.
        return self.run("add", path, *(["--no-thumbnails"] if self.program.name == "portolan" else []))

    def table(self, name: str = "") -> Table:
        local = {"type": "sql", "uri": f"sqlite:///{self.root}/.portolan/iceberg.db"}
        return load_catalog("portolake", **(self.remote or local)).load_table(name or f"portolake.{self.collection}")

    def total(self, of: str) -> int:
        """The table's total of 'records', 'data-files' or 'files-size'."""
        snapshot = self.table().current_snapshot()
        return int(snapshot.summary[f"total-{of}"] or 0) if snapshot and snapshot.summary else 0

    def expect_rows(self, rows: int) -> None:
        expect(f"rows in {self.program.name}'s table", self.total("records") - self.total("position-deletes"), rows)

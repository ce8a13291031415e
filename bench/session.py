"""What the scenarios of one run share: the programs, the inputs and scratch folders."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import process
from bench.inputs import Input, Inputs, datasets
from bench.process import Run
from bench.project import Project

PORTOLAN = Path(sys.executable).with_name("portolan")
PEERS = Path(__file__).with_name("peers")


@dataclass
class Added:
    """A project that holds one input, and what adding it cost."""

    project: Project
    run: Run


def middle(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]


@dataclass
class Session:
    firn: Path
    inputs: Inputs
    scratch: Path
    with_peers: bool
    repeat: int
    _added: dict[tuple[Path, Path], Added] = field(default_factory=dict)
    _folders: list[Path] = field(default_factory=list)

    def folder(self) -> Path:
        """An empty folder that lasts until the end of the scenario."""
        self._folders.append(Path(tempfile.mkdtemp(dir=self.scratch)))
        return self._folders[-1]

    def tidy(self) -> None:
        while self._folders:
            shutil.rmtree(self._folders.pop())
        os.sync()

    def project(self, program: Path | None = None, remote: Mapping[str, str] | None = None) -> Project:
        project = Project(program or self.firn, self.folder(), remote or {})
        unattended = ["--auto", "--license", "CC0-1.0"] if program == PORTOLAN else []
        project.run("init", "--backend", "iceberg", *unattended)
        return project

    def warm_up(self) -> None:
        """Python compiles a module when it is first imported, which is not the peers' work."""
        project = self.project(PORTOLAN)
        project.add(project.place(self.inputs.parquet(datasets.polygons, 100).path))
        process.run([sys.executable, "-c", "import duckdb, geoarrow.pyarrow, pyogrio, sedonadb"], project.root, {})

    def median(self, attempt: Callable[[], Run]) -> Run:
        """The middle one of several runs. Short work is repeated, up to five times within three seconds."""
        runs: list[Run] = []
        while len(runs) < self.repeat or len(runs) < 5 and sum(run.seconds for run in runs) < 3:
            runs.append(attempt())
        return middle(runs)

    def in_turn(self, ours: Callable[[], Run], theirs: Callable[[], Run]) -> tuple[Run, Run]:
        """The middle runs of a close race. Taking turns, both meet the same changes in the machine's speed."""
        pairs = []
        for _ in range(max(self.repeat, 9)):
            pairs.append((ours(), theirs()))
            self.tidy()
        return middle([pair[0] for pair in pairs]), middle([pair[1] for pair in pairs])

    def peer(self, attempt: Callable[[], Run]) -> Run | None:
        return self.median(attempt) if self.with_peers else None

    def script(self, name: str, *arguments: object, folder: Path | None = None) -> Run:
        """Runs one of the scripts in peers/."""
        process.warm_memory()
        return process.run([sys.executable, PEERS / f"{name}.py", *arguments], folder or self.folder(), {})

    def add_once(self, data: Input, program: Path | None = None) -> Added:
        """Times adding an input to a new project."""
        project = self.project(program)
        path = project.place(data.path)
        process.warm_memory()
        run = project.add(path)
        project.expect_rows(data.rows)
        return Added(project, run)

    def add(self, data: Input, program: Path | None = None) -> Added:
        added: list[Added] = []

        def attempt() -> Run:
            added.append(self.add_once(data, program))
            return added[-1].run

        run = self.median(attempt)
        return Added(added[-1].project, run)

    def shared(self, data: Input, program: Path | None = None) -> Added:
        """Like add, but once in a run: later scenarios read the same project, and must not change it."""
        key = (data.path, program or self.firn)
        if key not in self._added:
            self._added[key] = self.add(data, program)
            self._folders.remove(self._added[key].project.root)
        return self._added[key]

    def portolan(self, data: Input) -> Added | None:
        return self.shared(data, PORTOLAN) if self.with_peers else None

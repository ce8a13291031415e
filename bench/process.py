"""Running a command and measuring it."""

import json
import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STOPWATCH = Path(__file__).with_name("stopwatch.py")
# The user's own catalogs, and a setting that would make the peers compile their modules on every run.
NOT_INHERITED = ("PYICEBERG_", "PORTOLAN_", "PYTHONDONTWRITEBYTECODE")


class Failure(Exception):
    """A command failed or gave a wrong result, so its time means nothing."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Failure(f"{what}: got {got}, expected {wanted}")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    stdout: str
    read_bytes: int | None = None  # of all files, where the system tells

    def then(self, other: "Run") -> "Run":
        return Run(self.seconds + other.seconds, max(self.peak_bytes, other.peak_bytes), other.stdout)

    @property
    def data(self) -> Any:
        """The result of a command that was run with --json."""
        return json.loads(self.stdout)["data"]


def warm_memory() -> None:
    """Touches and frees some memory. A virtual machine may have given its free memory back to its host, and
    fetching it again would be most of the time of whichever command came next."""
    if sys.platform == "linux":
        size = min(4 << 30, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_AVPHYS_PAGES") // 2)
        with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
            memory.madvise(mmap.MADV_HUGEPAGE)
            memory[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))


def run(command: Sequence[object], folder: Path, env: Mapping[str, str]) -> Run:
    words = list(map(str, command))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    with tempfile.NamedTemporaryFile("r") as result:
        done = subprocess.run(
            [sys.executable, "-I", "-S", STOPWATCH, result.name, *words],
            cwd=folder,
            env=inherited | {"HOME": str(folder)} | dict(env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise Failure(f"{' '.join(words)} exited with {done.returncode}\n{(done.stdout + done.stderr)[-2000:]}")
        seconds, peak, *read = result.read().split()
    return Run(float(seconds), int(peak), done.stdout, int(read[0]) if read else None)

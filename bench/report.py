"""The Markdown table of results."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass

from bench.process import Run

COLUMNS = ["Work", "Firn", "Memory", "Beside", "Time", "Memory", "Ratio", "Target", "Notes"]
GIGABYTE = 10**9


@dataclass(frozen=True)
class Target:
    text: str
    met: bool


@dataclass(frozen=True)
class Row:
    work: str
    firn: Run
    beside: str = ""
    other: Run | None = None  # None without a peer, or when peers are skipped
    faster: float | None = None  # least ratio of the other's time to Firn's
    growth: float | None = None  # greatest ratio of Firn's time to that of its own smaller job
    bounded: bool = False  # memory must stay under a gigabyte
    targets: Sequence[Target] = ()
    notes: str = ""

    def markdown(self, check_targets: bool) -> str:
        targets, peer = [], ["", "", "", ""]
        if self.other:
            ratio = self.other.seconds / self.firn.seconds
            verdict = f"{ratio:.1f}x faster" if ratio >= 1 else f"{1 / ratio:.1f}x slower"
            if self.growth:
                verdict = f"{1 / ratio:.1f}x the time"
                targets.append(Target(f"at most {self.growth:g}x", 1 / ratio <= self.growth))
            if self.faster:
                targets.append(Target(f"{self.faster:g}x", ratio >= self.faster))
            peer = [self.beside, *cost(self.other), verdict]
        if self.bounded:
            targets.append(Target("under 1 GB", self.firn.peak_bytes < GIGABYTE))
        marked = [t.text + (" (**missed**)" if check_targets and not t.met else "") for t in [*targets, *self.targets]]
        return line([self.work, *cost(self.firn), *peer, ", ".join(marked), self.notes])


def cost(run: Run) -> list[str]:
    time = f"{run.seconds:.2f} s" if run.seconds >= 1 else f"{run.seconds * 1000:.0f} ms"
    return [time, megabytes(run.peak_bytes)]


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"


def line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def heading(seed: int, scale: float) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / GIGABYTE
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB"
    return f"{machine}; seed {seed}, scale {scale:g}.\n\n{line(COLUMNS)}\n{line(['---'] * len(COLUMNS))}"


def failure(scenario: str) -> str:
    return line([scenario, "**failed**", *[""] * (len(COLUMNS) - 2)])

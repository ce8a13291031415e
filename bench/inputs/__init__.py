"""Seeded inputs, made on first use and then kept. Delete the cache after changing how one is made."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.inputs import datasets, gdal, geoparquet


@dataclass(frozen=True)
class Input:
    path: Path  # alone in its folder, but for sidecars
    rows: int

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.path.parent.iterdir())


class Inputs:
    def __init__(self, cache: Path, seed: int, scale: float) -> None:
        self.cache, self.seed, self.scale = cache, seed, scale
        cache.mkdir(parents=True, exist_ok=True)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def parquet(self, dataset: datasets.Dataset, rows: int, name: str = "") -> Input:
        """GeoParquet with exactly that many rows. A dataset that takes parameters needs a name."""
        return self._cached(
            name or dataset.__name__,
            "parquet",
            rows,
            lambda path: geoparquet.write(path, dataset, range(rows), self.seed),
        )

    def million(self, dataset: datasets.Dataset) -> Input:
        return self.parquet(dataset, self.scaled(1_000_000))

    def in_format(self, name: str, rows: int) -> Input:
        form = gdal.FORMATS[name]
        return self._cached(name, form.extension, rows, lambda path: gdal.write(path, form, range(rows), self.seed))

    def geopackage(self, dataset: datasets.Dataset, rows: int) -> Input:
        form = replace(gdal.FORMATS["geopackage"], dataset=dataset)
        name = f"{dataset.__name__}-geopackage"
        return self._cached(name, form.extension, rows, lambda path: gdal.write(path, form, range(rows), self.seed))

    def _cached(self, name: str, extension: str, rows: int, write: Callable[[Path], None]) -> Input:
        folder = self.cache / f"{name}-{rows}-seed{self.seed}"
        if not folder.exists():
            print(f"making {folder.name}", file=sys.stderr)
            unfinished = folder.with_name(folder.name + "-unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            write(unfinished / f"data.{extension}")
            unfinished.rename(folder)
        return Input(folder / f"data.{extension}", rows)

"""The kinds of data that the benchmarks use. Each makes any block of its rows from a seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.inputs import wkb
from bench.inputs.wkb import Floats, Integers, Shapes

EUROPE, WORLD = ((-5, 40), (25, 58)), ((-170, -55), (170, 70))
KINDS = ["residential", "commercial", "industrial", "school", "farm", "garage", "church", "hospital"]

Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Block:
    """Some rows of a dataset, in no spatial order."""

    seed: int
    ids: Integers
    rng: np.random.Generator

    def round_towns(self, region: Sequence[Sequence[float]], count: int, spread: float) -> Floats:
        chosen = towns(self.seed, region, count)[self.integers(0, count - 1)]
        return chosen + self.rng.normal(0, spread, chosen.shape)

    def integers(self, low: int, high: int) -> Integers:
        return self.rng.integers(low, high + 1, len(self.ids))

    def amounts(self) -> pa.Array:
        return pa.array(self.rng.lognormal(2, 1, len(self.ids)).round(2))

    def choices(self, words: Sequence[str]) -> pa.Array:
        return pa.array(words).take(self.integers(0, len(words) - 1))

    def labels(self, prefix: str) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(self.integers(0, 10**6)).cast(pa.string()), "")

    def lists(self, element: Callable[["Block"], pa.Array], most: int) -> pa.Array:
        offsets = np.concatenate([[0], np.cumsum(self.integers(0, most))])
        return pa.ListArray.from_arrays(offsets, element(Block(self.seed, np.arange(offsets[-1]), self.rng)))

    def attributes(self) -> Columns:
        return {
            "id": pa.array(self.ids),
            "name": self.labels("Feature "),
            "kind": self.choices(KINDS),
            "height": self.amounts(),
            "year": pa.array(self.integers(1850, 2025), pa.int32()),
            "listed": pa.array(self.integers(0, 9) == 0),
        }


Dataset = Callable[[Block], tuple[Columns, Shapes]]


def towns(seed: int, region: Sequence[Sequence[float]], count: int) -> Floats:
    return np.random.default_rng(seed).uniform(region[0], region[1], (count, 2))


def struct(**fields: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def footprints(b: Block, most_vertices: int) -> Shapes:
    return wkb.polygons(b.rng, b.round_towns(EUROPE, 60, 0.15), b.integers(5, most_vertices))


def polygons(b: Block) -> tuple[Columns, Shapes]:
    return b.attributes(), footprints(b, 40)


def edited_polygons(b: Block) -> tuple[Columns, Shapes]:
    """The polygons, with another height in every hundredth row."""
    columns, shapes = polygons(b)
    return columns | {"height": pc.add(columns["height"], pa.array((b.ids % 100 == 0) * 1.0))}, shapes


def touched_polygons(b: Block) -> tuple[Columns, Shapes]:
    """The polygons, with another height in one row of ten thousand."""
    columns, shapes = polygons(b)
    return columns | {"height": pc.add(columns["height"], pa.array((b.ids % 10_000 == 0) * 1.0))}, shapes


def resurveyed_polygons(b: Block) -> tuple[Columns, Shapes]:
    """The polygons, with one in 200 moved across town, and one in 400 replaced by a new one elsewhere."""
    columns, moved, replaced = b.attributes(), b.ids % 200 == 0, b.ids % 400 == 1
    centres = b.round_towns(EUROPE, 60, 0.15) + 0.05 * (moved | replaced)[:, None]
    return columns | {"id": pa.array(b.ids + replaced * 10**9)}, wkb.polygons(b.rng, centres, b.integers(5, 40))


def buildings(b: Block) -> tuple[Columns, Shapes]:
    return b.attributes(), footprints(b, 9)


def points(b: Block) -> tuple[Columns, Shapes]:
    columns = {"id": pa.array(b.ids), "kind": b.choices(KINDS), "value": b.amounts()}
    return columns, wkb.points(b.round_towns(WORLD, 2000, 0.3))


def places(b: Block) -> tuple[Columns, Shapes]:
    return b.attributes(), wkb.points(b.round_towns(EUROPE, 60, 0.15).round(7))


def one_cell(b: Block) -> tuple[Columns, Shapes]:
    """Points within a metre of each other."""
    return b.attributes(), wkb.points(b.round_towns(EUROPE, 1, 1e-6))


def outline(vertices: int) -> Dataset:
    return lambda b: (b.attributes(), wkb.polygons(b.rng, b.round_towns(EUROPE, 1, 0), b.integers(vertices, vertices)))


def lines(b: Block) -> tuple[Columns, Shapes]:
    return b.attributes(), wkb.lines(b.rng, b.round_towns(EUROPE, 25, 0.4), b.integers(2, 30))


def wide(count: int) -> Dataset:
    def dataset(b: Block) -> tuple[Columns, Shapes]:
        makers: list[Callable[[], pa.Array]] = [
            b.amounts,
            lambda: pa.array(b.integers(0, 5000)),
            b.amounts,
            lambda: b.choices(KINDS),
        ]
        columns = {f"column_{n}": makers[n % len(makers)]() for n in range(1, count)}
        return {"id": pa.array(b.ids)} | columns, wkb.points(b.round_towns(EUROPE, 25, 0.2))

    return dataset


def nested(b: Block) -> tuple[Columns, Shapes]:
    """Rows shaped like Overture's places."""
    names = b.lists(lambda e: e.labels("Name "), 2)
    languages = pa.array(["de", "fr"]).take(np.arange(len(names.values)) % 2)
    columns = {
        "id": pa.array(b.ids),
        "names": struct(
            primary=b.labels("Place "), common=pa.MapArray.from_arrays(names.offsets, languages, names.values)
        ),
        "categories": struct(primary=b.choices(KINDS), alternate=b.lists(lambda e: e.choices(KINDS), 3)),
        "confidence": b.amounts(),
        "websites": b.lists(lambda e: e.labels("https://example.org/"), 2),
        "addresses": b.lists(lambda e: struct(freeform=e.labels("Main Street "), postcode=e.labels("")), 1),
        "sources": b.lists(lambda e: struct(dataset=e.choices(["osm", "survey"]), record_id=e.labels("w")), 3),
    }
    return columns, wkb.points(b.round_towns(EUROPE, 40, 0.25).round(7))


def tagged(b: Block) -> tuple[Columns, Shapes]:
    """Buildings as mappers leave them: UUIDs, times of editing, seven decimals, and tags that most rows lack."""

    def some(values: pa.Array, percent: int) -> pa.Array:
        return pc.if_else(pa.array(b.integers(0, 99) < percent), values, pa.scalar(None, values.type))

    digits = np.frombuffer(b"0123456789abcdef", np.uint8)[b.rng.integers(0, 16, (len(b.ids), 36))]
    digits[:, [8, 13, 18, 23]] = ord("-")
    columns = {
        "id": pa.array(digits.view("S36").ravel(), pa.string()),
        "edited": pa.array(b.integers(1_200_000_000, 1_800_000_000) * 1000, pa.timestamp("ms", "UTC")),
        "name": some(b.labels("House "), 10),
        "street": some(b.labels("Street "), 40),
        "height": some(b.amounts(), 30),
        "levels": some(pa.array(b.integers(1, 12), pa.int32()), 25),
        "listed": some(pa.array(b.integers(0, 9) == 0), 5),
    }
    columns |= {f"tag_{n}": some(b.choices(KINDS), 60 // n) for n in range(1, 17)}
    shapes = footprints(b, 12)
    return columns, Shapes(shapes.kind, shapes.positions.round(7), shapes.counts)

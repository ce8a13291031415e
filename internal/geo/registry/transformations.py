"""Gives each datum's transformations to WGS 84 in the form of registry.Transformation."""

from collections import defaultdict
from functools import cache

import numpy as np
import operations
from pyproj import CRS, Transformer

# Of equally accurate transformations PROJ takes the one for the smaller area, but these it always keeps.
WINS_TIES = ("GDA94 to WGS 84 (1)", "GDA2020 to WGS 84 (2)")
RADIUS = 6378137.0

Step = dict[str, str]


def steps_of(pipeline: str) -> list[Step]:
    return [
        {key: value for key, _, value in (word.removeprefix("+").partition("=") for word in step.split())}
        for step in pipeline.split("+step")
    ]


def text_of(step: Step) -> str:
    return " ".join(f"+{key}={value}" if value else f"+{key}" for key, value in step.items())


def meridian_of(crs: CRS) -> float:
    assert crs.prime_meridian
    return float(np.degrees(crs.prime_meridian.longitude * float(crs.prime_meridian.unit_conversion_factor)))


@cache
def geographic(parameters: str) -> CRS:
    return CRS(f"+proj=longlat {parameters}")


@cache
def matrix_of(steps: tuple[str, ...]) -> list[list[float]]:
    """What some Helmert and Molodensky-Badekas steps add to a geocentric position. PROJ works it out on four points."""
    before = np.vstack([RADIUS * np.eye(3), np.zeros(3)]).T
    moves = np.zeros_like(before)
    if steps:
        pipeline = Transformer.from_pipeline(" +step ".join(["+proj=pipeline", *steps]))
        moves = np.array(pipeline.transform(*before)) - before
    linear, translation = (moves[:, :3] - moves[:, 3:]) / RADIUS, moves[:, 3:]
    rows: list[list[float]] = (np.hstack([linear.round(11), translation.round(4)]) + 0.0).tolist()
    return rows


def transformation(operation: operations.Operation, meridian: float) -> dict[str, object]:
    """Takes an operation from a CRS with that prime meridian, and leaves out its projection."""
    made: dict[str, object] = {}
    offset, helmerts = np.array([-meridian, 0.0]), []
    for step in steps_of(operation.pipeline):
        sign = -1 if "inv" in step else 1
        if "pm" in step:
            offset[0] -= sign * meridian_of(geographic(f"+ellps=WGS84 +pm={step['pm']}"))
        if step["proj"] == "geogoffset":
            offset += [sign * float(step.get(name, 0)) / 3600 for name in ("dlon", "dlat")]
        elif step["proj"] in ("helmert", "molobadekas"):
            helmerts.append(text_of(step))
        elif step["proj"] == "cart" and "a" not in made:
            ellipsoid = geographic(text_of({k: v for k, v in step.items() if k != "proj"})).ellipsoid
            assert ellipsoid
            a = ellipsoid.semi_major_metre
            made = {"a": a, "f": round(1 - ellipsoid.semi_minor_metre / a, 14)}
    if made:
        made["matrix"] = matrix_of(tuple(helmerts))
    if np.abs(offset).max() > 1e-7:
        made["offset"] = (offset.round(10) + 0.0).tolist()
    flags = {
        "ballpark": operation.is_ballpark and not made,
        "offshore": "- offshore" in operation.area_name,
        "wins_ties": any(name in operation.name for name in WINS_TIES),
    }
    return made | {"area": operation.bounds, "accuracy": operation.accuracy} | {k: True for k in flags if flags[k]}


def entry(systems: dict[str, CRS]) -> dict[str, object]:
    """The transformations of the systems on one datum, of which the first covers all its area."""
    found: list[dict[str, object]] = []
    codes: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for code, crs in systems.items():
        own = [transformation(operation, meridian_of(crs)) for operation in operations.to_wgs84(code)]
        for one in own:
            if one not in found:
                found.append(one)
        codes[tuple(map(found.index, own))].append(code)
    lists = [{"codes": " ".join(users) if i else "", "indexes": key} for i, (key, users) in enumerate(codes.items())]
    return {"all": found, "lists": lists}

"""Writes registry.zip from the database that ships with pyproj.

The archive is a sorted table of "key<TAB>value" lines, cut into blocks that are each
named after their first key, so that a look-up inflates one block.
"""

import json
import re
import sqlite3
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS, Transformer, datadir
from pyproj.exceptions import ProjError
from pyproj.transformer import TransformerGroup

BLOCK_BYTES = 256 << 10
AUTHORITIES = "('EPSG', 'ESRI', 'OGC')"
PROSE = {"scope", "area", "bbox", "usages", "remarks"}
# A datum this close to WGS 84 gets no shift.
NEGLIGIBLE_METRES = 5
# The most that a shift may miss PROJ by: geo.Accuracy, less geo.leastMargin.
LIMIT_METRES = 490

Array = NDArray[np.float64]
Bounds = tuple[float, float, float, float]


def fold(name: str) -> str:
    """Matches registry.Fold."""
    return "".join(c for c in name.lower() if c == "+" or c.isascii() and c.isalnum())


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def systems(db: sqlite3.Connection) -> Iterator[tuple[str, CRS]]:
    for authority, code in db.execute(f"SELECT auth_name, code FROM crs_view WHERE auth_name IN {AUTHORITIES}"):
        yield f"{authority}:{code}", CRS.from_authority(authority, code)


def definitions(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    for code, crs in systems(db):
        definition = json.loads(crs.to_json(), object_hook=lambda o: {k: v for k, v in o.items() if k not in PROSE})
        yield f"crs {code}", compact(definition)


def names(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """The codes that go by each name, the likeliest first."""
    codes: dict[str, dict[str, None]] = defaultdict(dict)
    for authority, code, name, alias in db.execute(f"""
        SELECT c.auth_name, c.code, c.name, a.alt_name FROM crs_view c
        LEFT JOIN alias_name a ON (a.table_name, a.auth_name, a.code) = (c.table_name, c.auth_name, c.code)
            AND a.source LIKE 'ESRI%'
        WHERE c.auth_name IN {AUTHORITIES}
        ORDER BY c.deprecated, c.auth_name, c.type != 'geographic 2D', c.code"""):
        for spelling in filter(None, (name, alias)):
            codes[fold(spelling)][f"{authority}:{code}"] = None
    for name, found in codes.items():
        yield f"name {name}", " ".join(found)


def geocentric(crs: CRS, lon: Array, lat: Array) -> Array:
    assert crs.ellipsoid
    a, b = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    n = a * a / np.hypot(a * np.cos(lat), b * np.sin(lat))
    return np.array([n * np.cos(lat) * np.cos(lon), n * np.cos(lat) * np.sin(lon), n * (b / a) ** 2 * np.sin(lat)]).T


def operations(crs: CRS, target: CRS) -> Iterator[tuple[Transformer, Bounds]]:
    """PROJ's own choice, which may vary from place to place, and each operation in its own area."""
    with suppress(ProjError):  # there is none
        if crs.area_of_use:
            yield Transformer.from_crs(crs, target, always_xy=True, allow_ballpark=False), crs.area_of_use.bounds
    with suppress(IndexError):  # how pyproj fails when PROJ lacks the best operation's method
        for operation in TransformerGroup(crs, target, always_xy=True, allow_ballpark=False).transformers:
            if operation.area_of_use:
                yield operation, operation.area_of_use.bounds


def samples(crs: CRS, operation: Transformer, area: Bounds) -> Array:
    """Rows of longitude and latitude, before and after an operation, in radians, across an area."""
    assert crs.prime_meridian
    west, south, east, north = area
    east += 360 * (east < west)
    steps = np.linspace(0, 1, 7)
    lon, lat = np.radians(np.meshgrid(west + (east - west) * steps, south + (north - south) * steps)).reshape(2, -1)
    meridian = crs.prime_meridian.longitude * float(crs.prime_meridian.unit_conversion_factor)
    unit = crs.axis_info[0].unit_conversion_factor
    x = (lon - meridian + np.pi) % (2 * np.pi) - np.pi
    rows: Array = np.column_stack([lon, lat, *np.radians(operation.transform(x / unit, lat / unit))])
    return rows[np.isfinite(rows).all(axis=1)]


def shift(crs: CRS) -> tuple[dict[str, object], list[Bounds]]:
    """The geocentric translation that best matches PROJ's ways to WGS 84, and the areas where it does not."""
    wgs84 = CRS.from_epsg(4326)
    found = [samples(crs, operation, area) for operation, area in operations(crs, wgs84)]
    if not found:
        return {}, []
    lon, lat, moved_lon, moved_lat = np.vstack(found).T
    after = geocentric(wgs84, moved_lon, moved_lat)
    if np.linalg.norm(after - geocentric(wgs84, lon, lat), axis=1).max(initial=0) < NEGLIGIBLE_METRES:
        return {}, []
    # Heights are unknown, so only the eastward and northward parts of each move are fitted.
    eastward = np.array([-np.sin(lon), np.cos(lon), 0 * lon]).T
    northward = np.array([-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)]).T
    axes = np.vstack([eastward, northward])
    moves = (axes * np.tile(after - geocentric(crs, lon, lat), (2, 1))).sum(axis=1)
    # Reweighting makes this a median of sorts, which one faulty operation cannot drag away.
    weights = np.ones(len(moves))
    for _ in range(20):
        translation = np.linalg.lstsq(axes * weights[:, None], moves * weights, rcond=0.01)[0]
        misses = np.hypot(*(axes @ translation - moves).reshape(2, -1))
        weights = np.tile(np.maximum(misses, 10) ** -0.5, 2)
    missed = misses > LIMIT_METRES
    operation = np.repeat(np.arange(len(found)), [len(rows) for rows in found])
    places = [np.degrees([lon, lat])[:, missed & (operation == i)] for i in np.unique(operation[missed])]
    disputed = [(x.min(), y.min(), x.max(), y.max()) for x, y in places]
    fit = {"shift": translation.round(1).tolist(), "misfit": int(np.ceil(misses[~missed].max(initial=0)))}
    return fit | ({"disputed": True} if disputed else {}), disputed


def meets(a: Bounds, b: Bounds) -> bool:
    """Whether two areas overlap. Either may cross the antimeridian."""
    width_a, width_b = (east - west + 360 * (east < west) for west, _, east, _ in (a, b))
    return a[1] <= b[3] and b[1] <= a[3] and ((b[0] - a[0]) % 360 <= width_a or (a[0] - b[0]) % 360 <= width_b)


def unplaced(db: sqlite3.Connection, disputed: dict[str, list[Bounds]]) -> Iterator[tuple[str, str]]:
    """The systems that get no transform, because it could be further than the limit from the truth."""
    meridians = {fold(name) for (name,) in db.execute("SELECT name FROM prime_meridian WHERE longitude != 0")}
    for code, crs in systems(db):
        base = crs.geodetic_crs
        if not base or not base.datum or not base.prime_meridian:
            continue
        area = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
        # A meridian is named after the datum, as in "NTF (Paris)" and "GCS_NTF_Paris".
        qualifiers = {fold(word) for word in re.split("[_(]", base.name.removeprefix("GCS_"))[1:]}
        if any(meets(area, other) for other in disputed.get(base.datum.name, [])):
            yield f"unplaced {code}", "PROJ's transformations disagree in its area"
        elif not base.prime_meridian.longitude and qualifiers & meridians:
            yield f"unplaced {code}", "its name and its definition give different prime meridians"


def datums(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """Each datum under each of its names. Where names clash, the last one wins. Then the systems that no shift fits."""
    disputed: dict[str, list[Bounds]] = defaultdict(list)
    esri: list[tuple[str, str]] = []
    aliases: list[tuple[str, str]] = []
    official: list[tuple[str, str]] = []
    for table in ("geodetic_datum", "vertical_datum"):
        # ESRI gives one name to several datums, of which the most used is meant.
        for authority, code, name in db.execute(f"""
            SELECT auth_name, code, name FROM {table} d WHERE auth_name IN {AUTHORITIES}
            ORDER BY auth_name DESC, deprecated DESC, name LIKE '%)' DESC, (
                SELECT count(*) FROM geodetic_crs g JOIN projected_crs p
                    ON (p.geodetic_crs_auth_name, p.geodetic_crs_code) = (g.auth_name, g.code)
                WHERE (g.datum_auth_name, g.datum_code) = (d.auth_name, d.code)
            ), code DESC"""):
            short = name.removesuffix(" ensemble")
            datum: dict[str, object] = {"name": short}
            user = db.execute(
                "SELECT auth_name, code FROM geodetic_crs WHERE (datum_auth_name, datum_code) = (?, ?) "
                "AND type = 'geographic 2D' ORDER BY deprecated, code",
                (authority, code),
            ).fetchone()
            if table == "geodetic_datum" and user:
                fit, areas = shift(CRS.from_authority(*user))
                datum |= fit
                disputed[name] += areas
            spellings = db.execute(
                "SELECT alt_name FROM alias_name WHERE (table_name, auth_name, code) = (?, ?, ?)",
                (table, authority, code),
            )
            aliases += [(f"{table} {fold(alias)}", compact(datum)) for (alias,) in spellings]
            own = [(f"{table} {fold(spelling)}", compact(datum)) for spelling in (name, short)]
            (esri if authority == "ESRI" else official).extend(own)
    yield from esri + aliases + official
    yield from unplaced(db, disputed)


def blocks(table: dict[str, str]) -> Iterator[tuple[str, str]]:
    first, block = "", ""
    for key in sorted(table):
        if len(block) > BLOCK_BYTES:
            yield first, block
            block = ""
        first = first if block else key
        block += f"\n{key}\t{table[key]}"
    yield first, block


def main() -> None:
    warnings.filterwarnings("ignore", "Best transformation is not available")  # grids are not needed
    db = sqlite3.connect(Path(datadir.get_data_dir()) / "proj.db")
    table = dict([*datums(db), *names(db), *definitions(db)])
    versions = db.execute("SELECT key, value FROM metadata WHERE key IN ('EPSG.VERSION', 'ESRI.VERSION') ORDER BY key")
    with zipfile.ZipFile(Path(__file__).with_name("registry.zip"), "w") as archive:
        archive.comment = compact(dict(versions)).encode()
        for first, block in blocks(table):
            archive.writestr(zipfile.ZipInfo(first), block, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()

"""Writes registry.zip from the database that ships with pyproj.

The archive is a sorted table of "key<TAB>value" lines, cut into blocks that are each
named after their first key, so that a look-up inflates one block.
"""

import json
import re
import sqlite3
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import transformations
from pyproj import CRS, datadir

BLOCK_BYTES = 128 << 10
AUTHORITIES = "('EPSG', 'ESRI', 'OGC')"
PROSE = {"scope", "area", "bbox", "usages", "remarks"}


def fold(name: str) -> str:
    """Matches registry.Fold."""
    return "".join(c for c in name.lower() if c == "+" or c.isascii() and c.isalnum())


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


@cache
def systems(db: sqlite3.Connection) -> dict[str, CRS]:
    """Each system by its code. Of those on one datum, the one that stands for it comes first."""
    return {
        f"{authority}:{code}": CRS.from_authority(authority, code)
        for authority, code in db.execute(f"""
            SELECT auth_name, code FROM crs_view WHERE auth_name IN {AUTHORITIES}
            ORDER BY type != 'geographic 2D', auth_name, deprecated, code""")
    }


def definitions(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    for code, crs in systems(db).items():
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


def is_unplaced(base: CRS, meridians: set[str]) -> bool:
    """Whether its meridian is Greenwich and its name gives another, as in "NTF (Paris)" and "GCS_NTF_Paris"."""
    qualifiers = {fold(word) for word in re.split("[_(]", base.name.removeprefix("GCS_"))[1:]}
    return not transformations.meridian_of(base) and bool(qualifiers & meridians)


def datum_transformations(db: sqlite3.Connection, official: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Groups the systems by the datum that geo finds for their definitions."""
    meridians = {fold(name) for (name,) in db.execute("SELECT name FROM prime_meridian WHERE longitude != 0")}
    users: dict[str, dict[str, CRS]] = defaultdict(dict)
    for code, crs in systems(db).items():
        base = crs.geodetic_crs
        if base and base.datum and (crs.is_geographic or crs.is_projected):
            name = base.datum.name
            keys = [f"geodetic_datum {fold(spelling)}" for spelling in (name, name.removeprefix("D_"), "D_" + name)]
            users[fold(next(official[key] for key in keys if key in official))][code] = base
    for datum, bases in users.items():
        entry = transformations.entry(bases)
        if unplaced := [code for code, base in bases.items() if is_unplaced(base, meridians)]:
            entry["unplaced"] = unplaced
        yield f"geodetic_datum {datum} transformations", compact(entry)


def datums(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """Each datum under each of its names. Where names clash, the last one wins."""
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
            spellings = db.execute(
                "SELECT alt_name FROM alias_name WHERE (table_name, auth_name, code) = (?, ?, ?)",
                (table, authority, code),
            )
            aliases += [(f"{table} {fold(alias)}", short) for (alias,) in spellings]
            own = [(f"{table} {fold(spelling)}", short) for spelling in (name, short)]
            (esri if authority == "ESRI" else official).extend(own)
    yield from esri + aliases + official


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
    db = sqlite3.connect(Path(datadir.get_data_dir()) / "proj.db")
    official = dict(datums(db))
    table = official | dict([*datum_transformations(db, official), *names(db), *definitions(db)])
    versions = db.execute("SELECT key, value FROM metadata WHERE key IN ('EPSG.VERSION', 'ESRI.VERSION') ORDER BY key")
    with zipfile.ZipFile(Path(__file__).with_name("registry.zip"), "w") as archive:
        archive.comment = compact(dict(versions)).encode()
        for first, block in blocks(table):
            archive.writestr(zipfile.ZipInfo(first), block, zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()

"""Checks CRSs against pyproj, geometries against Shapely, and GeoTIFF headers against GDAL.

It samples every projection method of the EPSG registry. FIRN_ALL_CRS=1 checks every code.
"""

import base64
import json
import os
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import CRS, Geod, Transformer
from pyproj.database import query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import CRSError, ProjError

# How far from PROJ's a position may be, in metres: in GeoJSON, and for sorting and searching.
EXPORT_ACCURACY, ACCURACY = 0.1, 10
WGS84 = Geod(ellps="WGS84")
EVERYTHING = "FIRN_ALL_CRS" in os.environ

WITHOUT_TRANSFORM = {
    "Bonne (South Orientated)",
    "Hyperbolic Cassini-Soldner",
    "Laborde Oblique Mercator",
    "Lambert Conic Conformal (2SP Belgium)",
    "Lambert Conic Conformal (West Orientated)",
    "Lambert Conic Near-Conformal",
    "Local Orthographic",
    "New Zealand Map Grid",
    "Polar Stereographic (variant C)",
    "Transverse Mercator 3D",
    "Transverse Mercator Zoned Grid System",
    "Tunisia Mining Grid",
}

# WKT 1 cannot say that these have axes to the south and west, or project a sphere.
LOST_IN_WKT1 = {"EPSG:2065", "EPSG:5513", "EPSG:8044", "EPSG:8045", "EPSG:8352", "EPSG:9311"}

# Without their code, WKT 1 leaves the order of these CRSs' axes to a guess.
AXES_NEED_THE_CODE = {"EPSG:4266", "EPSG:10318"}

CUSTOM = [
    "+proj=ortho +lat_0=43.88 +lon_0=-72.69 +ellps=WGS84",
    "+proj=aeqd +lat_0=43 +lon_0=-70 +datum=WGS84 +units=us-ft",
    "+proj=aeqd +lat_0=90 +datum=WGS84",
    "+proj=stere +lat_0=40 +lon_0=-75 +k=0.999 +datum=NAD83",
    "+proj=eqdc +lat_1=33 +lat_2=45 +lat_0=39 +lon_0=-96 +datum=NAD83",
    "+proj=sinu +R=6371007.181",
    "+proj=moll +lon_0=150 +datum=WGS84",
    "+proj=tmerc +lon_0=-72 +ellps=intl +towgs84=-800,500,-300,1,2,3,4 +units=km",
    "+proj=longlat +ellps=bessel +pm=paris +towgs84=600,-70,400",
]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    probe = tmp_path_factory.mktemp("bin") / "geoprobe"
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", probe, "./geoprobe"], cwd=Path(__file__).parent, check=True)

    def ask(questions):
        done = subprocess.run(probe, input="\n".join(map(json.dumps, questions)), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return ask


@cache
def registry():
    """The code, method and area of EPSG's CRSs, or of a sample from each method."""
    groups = defaultdict(list)
    for info in query_crs_info("EPSG", [PJType.PROJECTED_CRS, PJType.GEOGRAPHIC_2D_CRS, PJType.COMPOUND_CRS]):
        method = info.projection_method_name
        groups[info.type, method].append((f"EPSG:{info.code}", method, info.area_of_use.bounds))
    return [entry for group in groups.values() for entry in group[:: 1 if EVERYTHING else 1 + len(group) // 50]]


def across(code, bounds, steps=(0.03, 0.31, 0.5, 0.72, 0.97)):
    """A question with points all over a CRS's area, and where PROJ says that they are."""
    crs = CRS(code)
    base = crs.to_2d().geodetic_crs
    west, south, east, north = bounds
    east += 360 * (east < west)
    steps = np.array(steps)
    lon, lat = np.array(np.meshgrid(west + (east - west) * steps, south + (north - south) * steps)).reshape(2, -1)
    meridian = np.degrees(base.prime_meridian.longitude * base.prime_meridian.unit_conversion_factor)
    own = np.array([(lon - meridian + 180) % 360 - 180, lat]) / np.degrees(base.axis_info[0].unit_conversion_factor)
    points = np.transpose(Transformer.from_crs(base, crs.to_2d(), always_xy=True).transform(*own))
    expected = np.transpose(to_wgs84(code).transform(*points.T))
    known = np.isfinite(points + expected).all(axis=1)
    return {"crs": code, "points": points[known].tolist(), "expected": expected[known].tolist()}


@lru_cache(1)
def to_wgs84(code):
    return Transformer.from_crs(code, 4326, always_xy=True)


def is_ballpark(code, point):
    """Whether PROJ has no transformation for a point, and so leaves it on its own datum."""
    transformer = to_wgs84(code)
    transformer.transform(*point)
    with suppress(ProjError):  # there is only one operation
        transformer = transformer.get_last_used_operation()
    return "Ballpark geographic offset" in transformer.description


def faults(question, answer):
    """How Firn differs from PROJ. It may stop an export only where PROJ has no transformation."""
    found = set()
    for i, (point, expected) in enumerate(zip(question["points"], question["expected"], strict=True)):
        exported, sorted_at = answer["exported"][i], answer["lonlat"][i]
        if not exported:
            found |= set() if is_ballpark(question["crs"], point) else {"refused"}
            continue
        if not (miss := WGS84.inv(*exported["coordinates"], *expected)[2]) <= EXPORT_ACCURACY:
            found.add(f"exported {miss:.1f} m off")
        if not sorted_at or WGS84.inv(*sorted_at, *expected)[2] > ACCURACY:
            found.add("misplaced")
        if not answer["found"][i]:
            found.add("not in its window")
    return sorted(found)


def check_against_proj(ask, questions):
    answers = [(q, a) for q, a in zip(questions, ask(questions), strict=True) if a["lonlat"] is not None]
    assert {q["crs"]: found for q, a in answers if (found := faults(q, a))} == {}
    return [a for _, a in answers]


def test_epsg_points_land_where_proj_puts_them_and_windows_find_them(ask):
    questions = [across(code, bounds) for code, method, bounds in registry() if method not in WITHOUT_TRANSFORM]
    questions = [question for question in questions if question["points"]]
    answers = check_against_proj(ask, questions)
    assert len(answers) == len(questions) > 400
    assert np.mean([all(answer["exported"]) for answer in answers]) > 0.8


@pytest.mark.parametrize("code", [6316, 3906, 5514, 23030, 31256, 27700, 4267, 26714, 4230, 4269, 28355, 7855, 4807])
def test_transformations_are_chosen_by_area_as_in_proj(ask, code):
    question = across(f"EPSG:{code}", CRS(code).area_of_use.bounds, np.linspace(-0.0213, 1.0171, 24))
    (answer,) = check_against_proj(ask, [question])
    assert any(answer["exported"])


def test_other_methods_have_no_transform(ask):
    questions = [{"crs": code} for code, method, _ in registry() if method in WITHOUT_TRANSFORM]
    assert {answer["lonlat"] is None for answer in ask(questions)} == {True}


@pytest.mark.parametrize("dialect", ["PROJJSON", "WKT2_2019", "WKT1_GDAL"])
def test_custom_systems_keep_their_meaning(ask, dialect):
    places = [[-72.5, 44], [-80, 35], [-65, 55]]
    questions = []
    for crs in map(CRS, CUSTOM):
        points = list(Transformer.from_crs(4326, crs, always_xy=True).itransform(places))
        expected = list(to_wgs84(crs).itransform(points))
        text = crs.to_json() if dialect == "PROJJSON" else crs.to_wkt(dialect)
        questions.append({"crs": text, "sameas": crs.to_json(), "points": points, "expected": expected})
    for question, answer in zip(questions, ask(questions), strict=True):
        assert all(answer["exported"]) and not faults(question, answer), question["crs"]
        assert answer["same"], question["crs"]
        assert CRS.from_json_dict(answer["projjson"]) == CRS(question["crs"])


def test_codes_give_the_registrys_projjson(ask):
    codes = [code for code, _, _ in registry()] + ["OGC:CRS84", "ESRI:102003", "ESRI:54030"]
    for code, answer in zip(codes, ask({"crs": code} for code in codes), strict=True):
        assert CRS.from_json_dict(answer["projjson"]) == CRS(code)
        assert answer["code"] == code


def in_dialect(dialect):
    for code, method, _ in registry():
        if dialect.startswith("WKT1") and (method in WITHOUT_TRANSFORM or code in LOST_IN_WKT1):
            continue
        try:
            yield code, CRS(code).to_wkt(dialect)
        except CRSError:  # the dialect has no way to say it
            continue


DIALECTS = ["WKT2_2019", "WKT2_2015", "WKT1_GDAL", "WKT1_ESRI"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_wkt_is_recognised(ask, dialect):
    questions = [{"crs": wkt, "sameas": code} for code, wkt in in_dialect(dialect)]
    answers = list(zip(questions, ask(questions), strict=True))
    assert [q["sameas"] for q, a in answers if not a["same"]] == []
    # ESRI's names are not all in PROJ's database.
    assert np.mean([a["code"] == q["sameas"] for q, a in answers]) >= (0.97 if dialect == "WKT1_ESRI" else 1)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_wkt_without_a_known_name_or_code_becomes_equal_projjson(ask, dialect):
    def disguised(wkt):
        return re.sub(r",(ID|AUTHORITY)\[[^\]]*\]\]$", "]", re.sub(r'"[^"]*"', '"Mine"', wkt, count=1))

    texts = {code: disguised(wkt) for code, wkt in in_dialect(dialect) if code not in AXES_NEED_THE_CODE}
    answers = ask({"crs": wkt} for wkt in texts.values())
    assert [
        code
        for (code, wkt), answer in zip(texts.items(), answers, strict=True)
        # pyproj itself does not always read the WKT back as the CRS that it came from.
        if CRS.from_json_dict(answer["projjson"]) not in (CRS(wkt), CRS(code))
    ] == []


def test_geometries_measure_as_in_shapely(ask):
    random = np.random.default_rng(1)
    shapes = [shapely.from_wkt(wkt) for wkt in ["POLYGON ((0 0, 2 2, 5 5, 0 0))", "LINESTRING (1 2, 1 2)"]]
    for _ in range(50):
        points = shapely.multipoints(random.uniform(0, 100, (8, 3)) + 5e6)
        line = shapely.linestrings(shapely.get_coordinates(points, include_z=True))
        holed = points.convex_hull.buffer(20).difference(points.buffer(3))
        mixed = shapely.geometrycollections([points, line])
        shapes += [points, line, holed, holed.reverse(), holed.boundary, points.buffer(9), mixed]
    answers = ask({"wkt": shapely.to_wkt(shape, rounding_precision=-1)} for shape in shapes)
    for shape, answer in zip(shapes, answers, strict=True):
        assert shapely.from_wkb(base64.b64decode(answer["wkb"])).equals_exact(shape, 1e-8)
        assert answer["shape"]["Box"] == pytest.approx(shape.bounds, abs=1e-8)
        assert answer["centroid"] == pytest.approx(shape.centroid.coords[0], abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"BIGTIFF": "YES", "ENDIANNESS": "BIG"}])
def test_geotiff_headers_read_as_in_gdal(ask, tmp_path, options):
    systems = ["EPSG:4326", "EPSG:3857", "EPSG:2263", "EPSG:7415", "ESRI:54009", "ESRI:102003", *CUSTOM[:7]]
    systems += ["+proj=utm +zone=33 +south +ellps=intl", "+proj=stere +lat_0=-90 +lat_ts=-70 +lon_0=10 +datum=WGS84"]
    paths = [tmp_path / f"{i}.tif" for i in range(len(systems))]
    for i, (path, crs) in enumerate(zip(paths, systems, strict=True)):
        transform = rasterio.Affine(0.5, 0.1 * (i % 2), 10, 0.1 * (i % 2), -0.5, 50)
        with rasterio.open(path, "w", "GTiff", 7, 5, 1, crs, transform, "uint8", **options) as image:
            image.update_tags(AREA_OR_POINT="Area" if i % 3 else "Point")
    images = ask({"raster": str(path)} for path in paths)
    for path, crs, found in zip(paths, systems, images, strict=True):
        with rasterio.open(path) as image:
            assert found["Box"] == pytest.approx(image.bounds)
        ours, theirs = (
            Transformer.from_crs(c, 4326, always_xy=True).transform(12, 48) for c in (json.dumps(found["CRS"]), crs)
        )
        assert ours == pytest.approx(theirs, abs=1e-7), crs

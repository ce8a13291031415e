"""PMTiles exports, read with the pmtiles and mapbox-vector-tile packages and judged by Shapely."""

import gzip
from collections import defaultdict

import geopandas as gpd
import mapbox_vector_tile
import numpy as np
import pytest
import shapely
from pmtiles.reader import MemorySource, Reader, all_tiles

HALF = 20037508.342789244


class Tiles:
    def __init__(self, firn, frame, *args):
        firn.run("init")
        (firn.cwd / "data").mkdir()
        frame.assign(n=range(len(frame))).to_parquet(firn.cwd / "data/a.parquet", write_covering_bbox=True)
        firn.run("add", "data")
        self.notices = firn.run("export", "data", "-o", "map.pmtiles", *args).stderr
        source = MemorySource((firn.cwd / "map.pmtiles").read_bytes())
        self.reader, self.tiles = Reader(source), dict(all_tiles(source))
        self.top = self.reader.header()["max_zoom"]

    def features(self, zoom):
        """Each feature's values, and its shape in Web Mercator without the buffer. All must be valid."""
        for (z, x, y), data in self.tiles.items():
            if z != zoom:
                continue
            layer = mapbox_vector_tile.decode(gzip.decompress(data), default_options={"y_coord_down": True})["map"]
            shapes = np.array([shapely.geometry.shape(feature["geometry"]) for feature in layer["features"]])
            assert set(shapely.is_valid_reason(shapes)) == {"Valid Geometry"}
            inside = shapely.intersection(shapes, shapely.box(0, 0, 4096, 4096))
            placed = shapely.transform(
                inside, lambda p, x=x, y=y: ((p / 4096 + (x, y)) / 2**zoom * 2 - 1) * (HALF, -HALF)
            )
            yield from zip((feature["properties"] for feature in layer["features"]), placed, strict=True)

    def shapes(self, zoom):
        pieces = defaultdict(list)
        for values, shape in self.features(zoom):
            pieces[values["n"]].append(shape)
        return {n: shapely.union_all(parts) for n, parts in pieces.items()}


def frame(shapes, crs=4326, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def test_values_and_every_kind_of_geometry(firn):
    shapes = shapely.from_wkt(
        [
            "POINT Z (431000 4582000 9)",
            "MULTILINESTRING ((430000 4580000, 436000 4583000), (430000 4581000, 430500 4581000))",
            "POLYGON ((430000 4580000, 434000 4580000, 434000 4584000, 430000 4580000),"
            " (433000 4581000, 433500 4581000, 433500 4582000, 433000 4581000))",
            "GEOMETRYCOLLECTION (POINT (432000 4585000), LINESTRING (432000 4586000, 433000 4586000))",
            "POLYGON ((431000 4583000, 431000.01 4583000, 431000 4583000.01, 431000 4583000))",
            None,
        ]
    )
    rows = frame(shapes, 25831, text=["é<b>", None, *"abcd"], whole=-(2**40), real=0.1, flag=True, tags=[[1, 2]] * 6)
    tiles = Tiles(firn, rows)
    assert "are not in the tiles (rows: 1)" in tiles.notices
    values = {v["n"]: v for v, _ in tiles.features(tiles.top)}
    assert values[0] == {"n": 0, "text": "é<b>", "whole": -(2**40), "real": 0.1, "flag": True, "tags": "[1,2]"}
    assert "text" not in values[1]
    assert tiles.reader.metadata()["vector_layers"][0]["fields"]["whole"] == "Number"
    drawn = tiles.shapes(tiles.top)
    assert (tiles.top, sorted(drawn)) == (14, [0, 1, 2, 3, 4])
    for n, shape in drawn.items():
        assert shapely.hausdorff_distance(shape, rows.to_crs(3857).geometry[n]) < 2


def test_tangled_polygons_are_valid_at_every_zoom(firn):
    rng = np.random.default_rng(1)
    scribbles = [shapely.Polygon(rng.normal(0, 10 ** rng.uniform(-2, 1), (12, 2))) for _ in range(100)]
    sponges = [shapely.MultiPoint(rng.normal(0, 2, (40, 2))).buffer(0.7, quad_segs=2) for _ in range(20)]
    rows = frame(sponges + scribbles)
    tiles = Tiles(firn, rows, "--max-zoom", 4)
    for zoom in range(5):
        drawn = tiles.shapes(zoom)
    assert len(drawn) == len(rows)
    for n, shape in enumerate(rows.to_crs(3857).geometry[: len(sponges)]):
        assert shapely.symmetric_difference(drawn[n], shape).area < shape.area / 100


def test_a_polygon_too_dense_for_its_tile_is_simplified(firn):
    angles = np.linspace(0, 2 * np.pi, 50_000, endpoint=False)
    radii = np.random.default_rng(1).uniform(10, 30, len(angles))
    star = shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] + 500)
    drawn = Tiles(firn, frame([star], 3857), "--max-zoom", 14).shapes(14)[0]
    assert drawn.contains(shapely.Point(500, 500).buffer(8)) and drawn.within(shapely.Point(500, 500).buffer(32))


def test_parcels_thin_without_holes(firn):
    x, y = (np.mgrid[:150, :150].reshape(2, -1) * 100.0) + 1000
    names = [bytes(row).hex() for row in np.random.default_rng(1).integers(0, 256, (len(x), 40), np.uint8)]
    rows = frame(
        [*shapely.box(x, y, x + 100, y + 100), shapely.box(9e5, 9e5, 9e5 + 1, 9e5 + 1)], 3857, name=[*names, ""]
    )
    tiles = Tiles(firn, rows)
    assert max(map(len, tiles.tiles.values())) < 500_000
    for zoom in (5, 7):
        drawn = tiles.shapes(zoom)
        assert len(x) in drawn and len(drawn) < len(x)
        assert shapely.union_all(list(drawn.values())).area == pytest.approx(15_000**2, rel=0.2)


def test_a_large_layer_thins_scattered_polygons_but_no_surface(firn):
    rng = np.random.default_rng(1)
    x, y = np.mgrid[:30, :30].reshape(2, -1) * 80.0 + 1000
    parcels = shapely.box(x, y, x + 80, y + 80)
    x, y = np.mgrid[:20, :20].reshape(2, -1) * 400.0 + rng.uniform(10_000, 10_100, (2, 400))
    sheds, lone = shapely.box(x, y, x + 60, y + 60), shapely.box(31_000, 31_000, 31_060, 31_060)
    x, y = rng.uniform(1e6, 1.02e6, (2, 150_000))
    tiles = Tiles(firn, frame([*parcels, *sheds, lone, *shapely.box(x, y, x + 1, y + 1)], 3857), "--max-zoom", 13)
    tiles.tiles = {(z, x, y): data for (z, x, y), data in tiles.tiles.items() if x < 0.51 * 2**z}
    deeper = set(tiles.shapes(13))
    assert deeper == set(range(1301))
    # At zoom 11 the sheds are under two pixels wide, so those that stay take the area of the others.
    for zoom, share, area in [(12, 0.61, 0.61), (11, 0.37, 1)]:
        drawn = tiles.shapes(zoom)
        assert set(drawn) >= {*range(900), 1300} and set(drawn) <= deeper
        assert len(drawn) - 901 == pytest.approx(400 * share, rel=0.15)
        assert sum(shape.area for n, shape in drawn.items() if n >= 900) == pytest.approx(400 * 60**2 * area, rel=0.4)
        deeper = set(drawn)


@pytest.mark.parametrize(
    "crs, shape, inside, outside",
    [
        (3832, shapely.box(3e6, -2e6, 3.6e6, -1.6e6), [(179, -16), (-179, -16)], [(0, -16), (170, -16)]),
        (4326, shapely.box(175, 0, 185, 5), [(179, 2), (-176, 2)], [(0, 2), (-174, 2)]),
        (4326, shapely.box(-170, 0, 170, 5), [(0, 2), (169, 2)], [(179, 2)]),
        (3031, shapely.box(-2e6, -2e6, 2e6, 2e6), [(0, -73), (179, -80), (-135, -66)], [(0, -70), (90, -70)]),
    ],
)
def test_antimeridian_and_pole(firn, crs, shape, inside, outside):
    drawn = Tiles(firn, frame([shape], crs), "--max-zoom", 3).shapes(3)[0]
    probes = frame(shapely.points(inside + outside)).to_crs(3857)
    assert list(probes.within(drawn)) == [True] * len(inside) + [False] * len(outside)


def test_leaf_directories_and_repeated_tiles(firn):
    spots = shapely.points(np.random.default_rng(1).uniform((20, -60), (170, 60), (3000, 2)))
    tiles = Tiles(firn, frame([shapely.box(-10, -10, 10, 10), *spots]), "--max-zoom", 9)
    header = tiles.reader.header()
    assert header["leaf_directory_length"] > 0
    assert (
        header["tile_contents_count"]
        < header["tile_entries_count"]
        < header["addressed_tiles_count"]
        == len(tiles.tiles)
    )
    assert tiles.reader.get(9, 256, 256) == tiles.reader.get(9, 250, 250) == tiles.tiles[9, 255, 255]
    assert len(tiles.shapes(9)) == 3001

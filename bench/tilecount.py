"""Counting the rows in each zoom of a PMTiles archive, quickly enough for millions."""

import gzip
from collections import defaultdict
from pathlib import Path

from mapbox_vector_tile.Mapbox import vector_tile_pb2
from pmtiles.reader import MmapSource, all_tiles


def rows_by_zoom(path: Path) -> dict[int, int]:
    """Rows are told apart by their id column, so one that is in several tiles counts once."""
    seen: dict[int, set[int]] = defaultdict(set)
    with path.open("rb") as file:
        for (zoom, _, _), data in all_tiles(MmapSource(file)):
            for layer in vector_tile_pb2.tile.FromString(gzip.decompress(data)).layers:
                key = list(layer.keys).index("id")
                for feature in layer.features:
                    tags = feature.tags[:]
                    value = layer.values[tags[2 * tags[::2].index(key) + 1]]
                    seen[zoom].add(value.int_value or value.uint_value or value.sint_value)
    return {zoom: len(ids) for zoom, ids in seen.items()}

"""Writes the polygons of a GeoParquet file from Arrow: pyogrio_write.py INPUT OUTPUT."""

import sys

import pyarrow.parquet as pq
import pyogrio

rows = pq.read_table(sys.argv[1], columns=[name for name in pq.read_schema(sys.argv[1]).names if name != "bbox"])
pyogrio.write_arrow(rows, sys.argv[2], geometry_name="geometry", geometry_type="Polygon", crs="EPSG:4326")

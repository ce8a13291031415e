"""Counts the rows of a file that pass a condition: duckdb_count.py FILE CONDITION."""

import sys

import duckdb

connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("SET enable_geoparquet_conversion = false; SET enable_progress_bar = false")
print(*connection.execute(f"SELECT count(*) FROM read_parquet(?) WHERE {sys.argv[2]}", sys.argv[1:2]).fetchall()[0])

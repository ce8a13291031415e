"""Joins two files on id and compares row hashes: duckdb_diff.py OLD NEW. Prints the rows added, removed and changed."""

import sys

import duckdb

connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("SET enable_geoparquet_conversion = false; SET enable_progress_bar = false")
counts = connection.execute(
    """
    SELECT count(*) FILTER (old.id IS NULL), count(*) FILTER (new.id IS NULL), count(*) FILTER (old.row != new.row)
    FROM (SELECT id, hash(*COLUMNS(*)) AS row FROM read_parquet(?)) old
    FULL JOIN (SELECT id, hash(*COLUMNS(*)) AS row FROM read_parquet(?)) new ON old.id = new.id
    """,
    sys.argv[1:3],
).fetchall()
print(*counts[0])

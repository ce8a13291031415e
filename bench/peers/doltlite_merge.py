"""Merges two branches of a table in doltlite: doltlite_merge.py ROWS.parquet CONDITION CONDITION.

Each branch edits the rows that meet its condition. It prints the seconds that the merge alone took.
"""

import doltlite  # noqa: F401  # It takes the place of SQLite, and so must come first.

# isort: split
import sqlite3
import sys
import time

import pyarrow.parquet as pq

path, ours, theirs = sys.argv[1:]
file = pq.ParquetFile(path)
names = [field.name for field in file.schema_arrow if not field.type.num_fields and "timestamp" not in str(field.type)]
db = sqlite3.connect("dolt.db", isolation_level=None)
db.execute(f"CREATE TABLE data (fid INTEGER PRIMARY KEY, {', '.join(names)})")
db.execute("BEGIN")
for batch in file.iter_batches(columns=names):
    rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
    db.executemany(f"INSERT INTO data VALUES (NULL{', ?' * len(names)})", rows)
db.execute("COMMIT")
db.execute("SELECT dolt_commit('-A', '-m', 'base')")
db.execute("SELECT dolt_branch('survey')")
for branch, condition in ("survey", theirs), ("main", ours):
    db.execute("SELECT dolt_checkout(?)", (branch,))
    db.execute(f"UPDATE data SET height = height + 1 WHERE {condition}")
    db.execute("SELECT dolt_commit('-A', '-m', 'edit')")
start = time.perf_counter()
db.execute("SELECT dolt_merge('survey')").fetchall()
print(time.perf_counter() - start)

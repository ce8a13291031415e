"""Reads every row of a table: table_scan.py pyiceberg|duckdb METADATA. Prints the rows, and the seconds that took."""

import sys
import time
from importlib import resources
from pathlib import Path

import duckdb
from pyiceberg.io import pyarrow  # noqa: F401  (so that importing it is not timed)
from pyiceberg.table import StaticTable

engine, metadata = sys.argv[1:3]
db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
for name in ("avro", "iceberg"):
    db.load_extension(str(next(Path(str(resources.files(f"duckdb_extension_{name}"))).rglob("*.duckdb_extension"))))

started = time.perf_counter()
if engine == "duckdb":
    rows = db.execute("SELECT * FROM iceberg_scan(?)", [metadata]).to_arrow_table().num_rows
else:
    rows = StaticTable.from_metadata(metadata).scan().to_arrow().num_rows
print(rows, time.perf_counter() - started)

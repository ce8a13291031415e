"""Prints, as JSON, the rows that PyIceberg and DuckDB each read at some tags and branches of a table.

The model tests run it as: read_refs.py METADATA_FILE REF...
"""

import json
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
from pyiceberg.table import StaticTable


def duck(extensions: tuple[str, ...] = ("avro", "iceberg")) -> duckdb.DuckDBPyConnection:
    """DuckDB with extensions from their Python packages, so that it downloads none."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in extensions:
        db.load_extension(str(next(Path(str(resources.files(f"duckdb_extension_{name}"))).rglob("*.duckdb_extension"))))
    return db


def as_text(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Leaves out nulls, the geometry and the columns that Firn derives."""
    hidden = ("geometry", "bbox_", "geohash_", "firn_")
    return [{k: str(v) for k, v in row.items() if v is not None and not k.startswith(hidden)} for row in rows]


def main(metadata: str, refs: list[str]) -> None:
    table, db, read = StaticTable.from_metadata(metadata), duck(), {}
    for ref in refs:
        snapshot = table.refs()[ref].snapshot_id
        scan = db.execute(f"SELECT * FROM iceberg_scan(?, snapshot_from_id = {snapshot})", [metadata])
        read[ref] = {
            "PyIceberg": as_text(table.scan(snapshot_id=snapshot).to_arrow().to_pylist()),
            "DuckDB": as_text(scan.to_arrow_table().to_pylist()),
        }
    json.dump(read, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

"""Compares tables with their contracts: pyiceberg_contracts.py FOLDER, in a project. Prints how many match."""

import sys
from pathlib import Path

import yaml
from pyiceberg.catalog.sql import SqlCatalog

catalog = SqlCatalog("portolake", uri="sqlite:///.portolan/iceberg.db")
matching = 0
for path in sorted(Path(sys.argv[1]).glob("*.yaml")):
    contract = yaml.safe_load(path.read_text())
    table = catalog.load_table(("sales", path.stem))
    wanted = {column["name"]: (column["type"], column["nullable"]) for column in contract["columns"]}
    found = {field.name: (str(field.field_type).replace(" ", ""), field.optional) for field in table.schema().fields}
    matching += wanted == found and contract["properties"].items() <= table.properties.items()
print(matching)

"""Catalog servers, and projects on them, for the tests of catalogs."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.table import Table

from . import Properties, azurite, environment, hive, moto, postgresql, rest
from .proxy import Proxy, Request, Response, proxy

Catalogs = dict[str, Properties]

COMMITS = ("AWSGlue.UpdateTable", "AWSGlue.CreateTable", "DynamoDB_20120810.TransactWriteItems")


@pytest.fixture(scope="session")
def catalog_servers() -> Iterator[Catalogs]:
    with contextlib.ExitStack() as stack:
        start = stack.enter_context
        s3 = start(moto())
        yield {
            "postgresql": start(postgresql()) | start(azurite()),
            "rest": start(rest(s3)),
            "glue": s3 | {"type": "glue", "glue.endpoint": s3["s3.endpoint"]},
            "dynamodb": s3 | {"type": "dynamodb", "dynamodb.endpoint": s3["s3.endpoint"]},
            "hive": start(hive()),
        }


@pytest.fixture
def catalogs(catalog_servers: Catalogs, monkeypatch: pytest.MonkeyPatch) -> Catalogs:
    """The properties of each kind of catalog."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", catalog_servers["glue"]["s3.endpoint"])  # PyIceberg has no dynamodb.endpoint
    return catalog_servers


class Project:
    """A folder on a catalog, with a collection and a migration namespace that no other test uses."""

    def __init__(self, firn: Any, properties: Properties, folder: str = "project", name: str | None = None):
        self.properties, self.root = properties, Path(firn.cwd, folder)
        self.name = name or f"c{uuid4().hex[:8]}"
        firn.run("init", folder, "--license", "CC0-1.0")
        self.firn = firn.at(self.root, **environment(properties))

    def using(self, **properties: str) -> None:
        self.firn = self.firn.at(self.root, **environment(properties))

    def write(self, file: str, row_ids: Sequence[int]) -> Path:
        ids = np.asarray(row_ids)
        path = self.root / self.name / file
        path.parent.mkdir(exist_ok=True)
        points = gpd.points_from_xy(4 + ids % 317 / 100, 50 + ids % 293 / 100)
        gpd.GeoDataFrame({"id": ids}, geometry=points, crs=4326).to_parquet(path)
        return path

    def add(self, file: str, ids: Sequence[int], code: int = 0) -> Any:
        return self.firn.run("add", self.write(file, ids), code=code)

    def versions(self) -> list[str]:
        return [v["version"] for v in self.firn.json("version", "list", self.name)["versions"]]

    def export(self, *args: str) -> list[int]:
        out = self.root.parent / f"{uuid4().hex}.parquet"
        self.firn.run("export", self.name, "-o", out, *args)
        return sorted(pq.read_table(out)["id"].to_pylist())

    def table(self, name: str | None = None) -> Table:
        """The table as PyIceberg loads it, straight from the server."""
        return load_catalog("portolake", **self.properties).load_table(name or f"portolake.{self.name}")

    def ids(self) -> list[int]:
        return sorted(self.table().scan().to_arrow()["id"].to_pylist())

    def migration(self, number: int, upgrade: str, downgrade: str) -> None:
        text = f"def upgrade(ctx):\n    {upgrade}\n\ndef downgrade(ctx):\n    {downgrade}\n"
        (self.root / "migrations" / f"{number:04}_step.star").write_text(text)

    def two_migrations(self) -> None:
        columns = '[column("tags", list_of("string")), column("id", "long")]'
        self.migration(
            1,
            "; ".join(f'ctx.create_table_if_not_exists("{t}", {columns})' for t in "ab"),
            "; ".join(f'ctx.drop_table_if_exists("{t}")' for t in "ab"),
        )
        self.migration(
            2,
            "; ".join(f'ctx.enforce_column("{t}", "note", "string")' for t in "ab"),
            "; ".join(f'ctx.delete_column("{t}", "note")' for t in "ab"),
        )

    def migrate(self, command: str = "migrate", *args: object) -> Any:
        return self.firn.run(command, "--namespace", self.name, *args)

    def columns(self) -> list[list[str]]:
        return [[field.name for field in self.table(f"{self.name}.{t}").schema().fields] for t in "ab"]

    def history(self) -> list[tuple[str, str]]:
        rows = self.table("_iceberg_ops.migration_history").scan().to_arrow().to_pylist()
        return sorted((row["version"], row["status"]) for row in rows if row["namespace"] == self.name)


def data_files(table: Table) -> set[str]:
    return {task.file.file_path for task in table.scan().plan_files()}


@pytest.fixture
def behind_proxy(firn: Any, catalogs: Catalogs) -> Iterator[Callable[[str], tuple[Project, Proxy, Proxy]]]:
    """Makes a project whose catalog and store are each reached through a proxy."""
    with contextlib.ExitStack() as stack:

        def make(kind: str) -> tuple[Project, Proxy, Proxy]:
            project, key = Project(firn, catalogs[kind]), "uri" if kind == "rest" else f"{kind}.endpoint"
            catalog, store = (stack.enter_context(proxy(catalogs[kind][k])) for k in (key, "s3.endpoint"))
            project.using(**{key: catalog.url, "s3.endpoint": store.url})
            return project, catalog, store

        yield make


def is_commit(request: Request) -> bool:
    over_rest = request.method == "POST" and re.search("/tables/.|/transactions/commit", request.path)
    return bool(over_rest) or request.headers.get("x-amz-target") in COMMITS


def refusal(status: int, message: str) -> Response:
    return Response.of(status, {"error": {"message": message, "type": "Exception", "code": status}})

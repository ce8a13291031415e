"""Catalogs and stores with rules of their own, as real servers or behind a proxy that plays their part."""

import json
import re
from uuid import uuid4

import geopandas as gpd
import pytest
from pyiceberg.catalog import load_catalog
from servers.projects import Project, data_files, is_commit, refusal
from servers.proxy import Response


def test_glue_gets_a_plain_name_and_refuses_a_collision(firn, catalogs):
    project = Project(firn, catalogs["glue"], name="city-roads")
    project.add("a.parquet", [1])
    assert project.table("portolake.city_roads").scan().count() == 1
    project.name = "city_roads"
    assert "would share the table" in project.add("a.parquet", [2], code=1).stderr


def test_a_hyphenated_table_that_is_already_in_glue_is_used(firn, catalogs):
    project = Project(firn, catalogs["glue"], name="old-roads")
    project.add("a.parquet", [1])
    load_catalog("portolake", **project.properties).rename_table("portolake.old_roads", "portolake.old-roads")
    project.add("b.parquet", [2])
    assert project.ids() == [1, 2]


def sets_a_tag(request):
    return b'"type":"tag"' in request.body


def test_a_server_that_declines_tags_gets_versions_without_them(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    catalog.handle = lambda request: refusal(400, "no tags") if sets_a_tag(request) else catalog.forward(request)
    project.add("a.parquet", [1])
    project.add("a.parquet", [2])
    assert project.export("--version", "1.0.0") == [1] and set(project.table().refs()) == {"main"}
    project.firn.run("version", "prune", project.name, "--keep", "1")
    assert len(project.versions()) == 1 and project.ids() == [2]


def test_a_server_like_unity_catalog_gets_no_partition_transform(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    base = "/api/2.1/unity-catalog/iceberg-rest"
    project.using(uri=catalog.url + base)

    def unity(request):
        if sets_a_tag(request) or re.search(rb"truncate|previous-versions-max", request.body):
            return refusal(500, "not supported")
        request.path = request.path.removeprefix(base)
        return catalog.forward(request)

    catalog.handle = unity
    project.add("a.parquet", range(100_000))
    assert project.ids() == list(range(100_000)) and not project.table().spec().fields


def test_a_server_like_nessie_keeps_every_file(behind_proxy):
    project, catalog, store = behind_proxy("rest")

    def nessie(request):
        if request.path.startswith("/v1/config"):
            return Response.of(200, {"defaults": {}, "overrides": {"nessie.is-nessie-catalog": "true"}})
        if sets_a_tag(request) or re.search(rb'"ref":"(?!main")', request.body):
            return refusal(409, "Nessie only supports the current snapshot-ref 'main'")
        answer = catalog.forward(request)
        if b'"current-snapshot-id"' not in answer.body:
            return answer
        document = json.loads(answer.body)
        meta = document["metadata"]
        for key in ("snapshots", "snapshot-log"):
            meta[key] = [entry for entry in meta[key] if entry["snapshot-id"] == meta["current-snapshot-id"]]
        meta["refs"] = {name: ref for name, ref in meta["refs"].items() if name == "main"}
        return Response.of(200, document)

    catalog.handle = nessie
    for ids in [1], [2], [3]:
        project.add("a.parquet", ids)
    project.two_migrations()
    project.migrate()
    project.migrate("rollback")
    assert project.ids() == project.export() == [3] and project.columns() == [["tags", "id"]] * 2
    project.firn.run("status")
    for command in ["list", project.name], ["rollback", project.name, "1.0.0"], ["prune", project.name]:
        assert "only a table's last snapshot" in project.firn.run("version", *command, code=1).stderr
    assert not [request for request in store.requests if request.method == "DELETE"]


def test_a_server_like_s3_tables(behind_proxy):
    project, catalog, store = behind_proxy("rest")
    project.using(type="s3tables")

    def s3_tables(request):
        if "/s3tables/aws4_request" not in request.headers["authorization"]:
            return refusal(403, "not signed")
        if b'"stage-create":true' in request.body or re.search("/namespaces/_|/transactions/", request.path):
            return refusal(400, "not supported")
        if request.method == "DELETE" and "purgeRequested=true" not in request.path:
            return refusal(
                400, "DropTable operation failed. S3 Tables only supports dropping tables with purge enabled."
            )
        if b'"namespace":["_' in request.body:
            return refusal(400, "The specified namespace name is not valid.")
        return catalog.forward(request)

    catalog.handle = s3_tables
    store.handle = lambda r: Response(405) if r.method == "DELETE" or "list-type" in r.path else store.forward(r)
    project.add("a.parquet", [1])
    project.add("a.parquet", [2])
    project.firn.run("version", "prune", project.name, "--keep", "1")
    assert len(project.versions()) == 1 and project.ids() == project.export() == [2]
    assert not [request for request in store.requests if "/_firn/" in request.path]  # its cleanup would take them

    project.two_migrations()
    project.migrate()
    assert project.columns() == [["tags", "id", "note"]] * 2

    project.migration(3, 'ctx.enforce_column("a", "Name", "string")', "pass")
    done = project.migrate()
    assert "rename Name" in done.stdout + done.stderr
    path = project.write("a.parquet", [3])
    gpd.read_parquet(path).assign(Name="x").to_parquet(path)
    done = project.firn.run("add", path)
    assert "rename Name" in done.stdout + done.stderr

    project.migration(4, 'ctx.drop_table_if_exists("b")', "pass")
    assert "purge" in project.firn.run("migrate", "--namespace", project.name, code=1).stderr
    assert project.table(f"{project.name}.b")


@pytest.mark.parametrize(
    "signed", [True, False]
)  # unsigned, as behind a signing proxy, Firn cannot tell that it is Glue
def test_a_server_like_glue(behind_proxy, signed):
    project, catalog, _ = behind_proxy("rest")

    def glue(request):
        if request.path.endswith("/transactions/commit"):
            return Response.of(200, {"Output": {"__type": "com.amazon.coral.service#UnknownOperationException"}})
        if b'"stage-create":true' in request.body:
            return refusal(400, "Stage create is currently not supported.")
        if signed and b'"stage-create"' in request.body and "location" not in json.loads(request.body):
            return refusal(400, "Cannot parse missing string: location")
        return catalog.forward(request)

    catalog.handle = glue
    if signed:
        project.using(**{"rest.sigv4-enabled": "true", "rest.signing-name": "glue"})
    project.add("a.parquet", [1])
    project.two_migrations()
    project.migrate()
    assert project.ids() == [1] and project.columns() == [["tags", "id", "note"]] * 2


def test_old_java_servers_get_one_snapshot_in_each_removal(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    for i in range(3):
        project.add("a.parquet", [i])
    project.firn.run("version", "prune", project.name, "--keep", "1")
    updates = json.loads([*filter(is_commit, catalog.requests)][-1].body)["updates"]
    assert [len(update["snapshot-ids"]) for update in updates if "snapshot-ids" in update] == [1, 1]


def test_hive_with_its_defaults_takes_any_change_of_columns(firn, catalogs):
    project = Project(firn, catalogs["hive"])
    path = project.write("a.parquet", [1])
    project.firn.run("add", path)
    frame = gpd.read_parquet(path)
    for changed in frame.assign(name="x"), frame.assign(name="x").drop(columns="id"):
        changed.to_parquet(path)
        project.firn.run("add", path)
        table = project.table()
        with table.catalog._client as client:
            stored = table.catalog._get_hive_table(client, "portolake", project.name).sd.cols
        assert [column.name for column in stored] == [field.name for field in table.schema().fields]
        table.transaction().set_properties(owner=uuid4().hex).commit_transaction()


def test_a_bucket_that_takes_only_iceberg_files(behind_proxy):
    project, _, store = behind_proxy("rest")
    store.handle = lambda request: Response(403) if "/_firn/" in request.path else store.forward(request)
    project.add("a.parquet", [1])
    first_files = data_files(project.table())
    project.add("a.parquet", [2])
    assert project.export("--version", "1.0.0") == [1]
    project.firn.run("version", "prune", project.name, "--keep", "1")
    assert project.ids() == project.export() == [2]
    assert not any(project.table().io.new_input(path).exists() for path in first_files)


def test_a_server_that_declines_branches_says_so(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    project.add("a.parquet", [1])
    catalog.handle = lambda r: refusal(400, "only main") if b'"ref-name":"survey"' in r.body else catalog.forward(r)
    assert "keeps no branches" in project.firn.run("switch", "-c", "survey", code=1).stderr
    assert project.firn.json("branch")["current"] == "main"

"""One conformance suite for every catalog, faults between Firn and its servers, and request counts."""

import contextlib
import itertools
import json
import os
import re
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from conftest import REPO
from pyiceberg.catalog import load_catalog
from servers.proxy import Response, proxy

KINDS = ["postgresql", "rest", "glue", "dynamodb", "hive"]
COMMITS = ("AWSGlue.UpdateTable", "AWSGlue.CreateTable", "DynamoDB_20120810.TransactWriteItems")


@pytest.fixture(scope="module")
def catalogs():
    """The properties of each kind of catalog."""
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        start = stack.enter_context
        s3 = start(servers.moto())
        patch.setenv("AWS_ENDPOINT_URL", s3["s3.endpoint"])  # PyIceberg has no dynamodb.endpoint
        yield {
            "postgresql": start(servers.postgresql()) | start(servers.azurite()),
            "rest": start(servers.rest(s3)),
            "glue": s3 | {"type": "glue", "glue.endpoint": s3["s3.endpoint"]},
            "dynamodb": s3 | {"type": "dynamodb", "dynamodb.endpoint": s3["s3.endpoint"]},
            "hive": start(servers.hive()),
        }


class Project:
    """A folder on a catalog, with a collection and a migration namespace that no other test uses."""

    def __init__(self, firn, properties, folder="project", name=None):
        self.properties, self.root = properties, firn.cwd / folder
        self.name = name or f"c{uuid4().hex[:8]}"
        firn.run("init", folder, "--license", "CC0-1.0")
        self.firn = firn.at(self.root, **servers.environment(properties))

    def using(self, **properties):
        self.firn = self.firn.at(self.root, **servers.environment(properties))

    def write(self, file, ids):
        ids = np.asarray(ids)
        path = self.root / self.name / file
        path.parent.mkdir(exist_ok=True)
        points = gpd.points_from_xy(4 + ids % 317 / 100, 50 + ids % 293 / 100)
        gpd.GeoDataFrame({"id": ids}, geometry=points, crs=4326).to_parquet(path)
        return path

    def add(self, file, ids, code=0):
        return self.firn.run("add", self.write(file, ids), code=code)

    def versions(self):
        return [v["version"] for v in self.firn.json("version", "list", self.name)["versions"]]

    def export(self, *args):
        out = self.root.parent / f"{uuid4().hex}.parquet"
        self.firn.run("export", self.name, "-o", out, *args)
        return sorted(pq.read_table(out)["id"].to_pylist())

    def table(self, name=None):
        """The table as PyIceberg loads it, straight from the server."""
        return load_catalog("portolake", **self.properties).load_table(name or f"portolake.{self.name}")

    def ids(self):
        return sorted(self.table().scan().to_arrow()["id"].to_pylist())

    def migration(self, number, upgrade, downgrade):
        text = f"def upgrade(ctx):\n    {upgrade}\n\ndef downgrade(ctx):\n    {downgrade}\n"
        (self.root / "migrations" / f"{number:04}_step.star").write_text(text)

    def two_migrations(self):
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

    def migrate(self, command="migrate", *args):
        return self.firn.run(command, "--namespace", self.name, *args)

    def columns(self):
        return [[field.name for field in self.table(f"{self.name}.{t}").schema().fields] for t in "ab"]

    def history(self):
        rows = self.table("_iceberg_ops.migration_history").scan().to_arrow().to_pylist()
        return sorted((row["version"], row["status"]) for row in rows if row["namespace"] == self.name)


@pytest.fixture(params=KINDS)
def project(request, firn, catalogs):
    return Project(firn, catalogs[request.param])


def data_files(table):
    return {task.file.file_path for task in table.scan().plan_files()}


def test_the_go_suites_pass_on_real_servers(catalogs):
    stores = {"s3": catalogs["glue"], "azure": catalogs["postgresql"]}
    served = {"FIRN_TEST_CATALOGS": json.dumps(catalogs), "FIRN_TEST_STORES": json.dumps(stores)}
    subprocess.run(["go", "test", "-count=1", "./lake/cloud"], cwd=REPO, env=os.environ | served, check=True)
    uploads = servers.aws_client("s3", stores["s3"]).list_multipart_uploads(Bucket=servers.BUCKET)
    assert not uploads.get("Uploads")


def test_a_collection_through_its_life(project):
    project.add("a.parquet", [1, 2])
    first_files = data_files(project.table())
    project.add("b.parquet", [10])
    project.add("a.parquet", [3, 4])
    assert project.ids() == project.export() == [3, 4, 10]
    assert project.export("--version", "1.0.0") == [1, 2]

    project.firn.run("version", "rollback", project.name, "1.0.0")
    assert project.ids() == [1, 2]
    project.firn.run("restore", project.name)
    project.add("a.parquet", range(100_000))  # enough to be partitioned
    table = project.table()
    assert project.ids() == list(range(100_000)) and table.spec().fields

    newest = project.versions()[-1]
    project.firn.run("version", "prune", project.name, "--keep", "1")
    assert project.versions() == [newest] and set(project.table().refs()) == {"main", newest}
    assert project.ids() == project.export() == list(range(100_000))
    assert not any(table.io.new_input(path).exists() for path in first_files)


@pytest.mark.parametrize("kind", ["postgresql", "rest", "glue", "hive"])  # PyIceberg cannot commit to DynamoDB
def test_a_plain_table_is_maintained(firn, catalogs, kind):
    project = Project(firn, catalogs[kind])
    catalog, name = load_catalog("portolake", **project.properties), f"{project.name}.events"
    catalog.create_namespace(project.name)
    properties = {"history.expire.max-snapshot-age-ms": "1"}
    table = catalog.create_table(name, pa.schema({"id": pa.int64()}), properties=properties)
    with table.transaction() as transaction:
        for i in range(5):
            transaction.append(pa.table({"id": [i]}))
    first_files = data_files(table)
    for _ in range(2):  # the second run expires what the first replaced
        project.firn.run("maintain", "--all", "--namespace", project.name, "--apply")
    table = project.table(name)
    assert (
        table.scan().to_arrow()["id"].to_pylist() == list(range(5))
        and len(data_files(table)) == len(table.snapshots()) == 1
    )
    assert not any(table.io.new_input(path).exists() for path in first_files)


def test_eight_writers_make_eight_versions(firn, project):
    folders = [Project(firn, project.properties, f"writer{i}", project.name) for i in range(8)]
    paths = [folder.write(f"{i}.parquet", [i]) for i, folder in enumerate(folders)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda folder, path: folder.firn.run("add", path), folders, paths))
    assert len(set(project.versions())) == len(project.table().snapshots()) == 8
    assert project.ids() == list(range(8))


def test_two_runners_apply_each_migration_once_and_roll_back(project):
    project.two_migrations()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: project.migrate(), range(2)))
    assert project.history() == [("0001", "applied"), ("0002", "applied")]
    assert project.columns() == [["tags", "id", "note"]] * 2

    project.migrate("rollback")
    assert project.columns() == [["tags", "id"]] * 2
    project.migrate()
    assert project.columns() == [["tags", "id", "note"]] * 2
    project.migrate("rollback", "--steps", "2")
    assert load_catalog("portolake", **project.properties).list_tables(project.name) == []


def test_a_migration_fills_a_collection(project):
    project.add("a.parquet", [1, 2])
    table = f'"portolake.{project.name}"'
    upgrade = f'ctx.enforce_column({table}, "n", "long"); ctx.fill_column({table}, "n", value = 7)'
    project.migration(1, upgrade, f'ctx.delete_column({table}, "n")')
    project.migrate()
    assert project.table().scan().to_arrow()["n"].to_pylist() == [7, 7]
    project.migrate("rollback")
    assert "n" not in project.table().schema().column_names and project.ids() == [1, 2]


def test_a_table_is_renamed_dropped_and_brought_back(project):
    create = 'ctx.create_table_if_not_exists("{}", [column("id", "long")])'
    project.migration(1, create.format("a"), "pass")
    project.migrate()
    ids = [] if project.properties.get("type") == "dynamodb" else [1, 2]  # PyIceberg cannot commit there
    if ids:
        project.table(f"{project.name}.a").append(pa.table({"id": ids}))
    project.migration(2, 'ctx.rename_table("a", "b")', 'ctx.rename_table("b", "a")')
    project.migration(3, 'ctx.drop_table_if_exists("b")', create.format("b"))
    project.migrate()
    project.migrate("rollback", "--target", 1)
    assert project.table(f"{project.name}.a").scan().to_arrow()["id"].to_pylist() == ids
    assert project.firn.json("plan", "--namespace", project.name)["drift"] == []


def test_staging_from_a_bucket_and_reading_it_back(firn, catalogs):
    project = Project(firn, catalogs["rest"])
    name, run, keys = project.name, project.firn.run, ["a.parquet", "b c+é.parquet"]
    for key, ids in zip(keys, [[1, 2], [3]], strict=True):
        path = project.write(key, ids)
        servers.aws_client("s3", project.properties).upload_file(str(path), servers.BUCKET, f"{name}/{key}")
        path.unlink()
    plan, stages = firn.cwd / "plan.json", firn.cwd / "stages.json"
    plan.write_text(run("stage", "--plan", name, *(f"s3://{servers.BUCKET}/{name}/{key}" for key in keys)).stdout)
    assert "name each of its files" in run("stage", "--plan", name, f"s3://{servers.BUCKET}/{name}/", code=1).stderr
    outside = project.firn.at(firn.cwd)
    stages.write_text("".join(outside.run("stage", plan, key).stdout for key in keys))
    assert servers.SECRET_KEY not in plan.read_text() + stages.read_text()
    run("commit", plan, stages)
    assert project.ids() == [1, 2, 3]

    document, content = project.root / name / "notes.pdf", os.urandom(9 << 20)  # two parts
    document.write_bytes(content)
    run("add", document)
    document.unlink()
    run("restore", name)
    assert document.read_bytes() == content and pq.read_table(document.with_name(keys[1]))["id"].to_pylist() == [3]

    project.add("a.parquet", [1, 4, 5])
    assert project.firn.json("query", name, "--where", "id > 2", "--count")["count"] == 3
    rows = project.firn.json("diff", name, "1.0.0", "--key", "id")["rows"]
    assert (rows["added"], rows["removed"]) == (2, 1)
    run("check", "--deep", name)


def test_a_folder_that_staged_a_file_may_replace_it(firn, catalogs):
    project = Project(firn, catalogs["rest"])
    plan, stage = firn.cwd / "plan.json", firn.cwd / "stage.json"
    plan.write_text(project.firn.run("stage", "--plan", project.name, project.write("a.parquet", [1])).stdout)
    stage.write_text(project.firn.run("stage", plan).stdout)
    project.firn.run("commit", plan, stage)
    project.add("a.parquet", [2])
    assert project.ids() == [2]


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


@pytest.fixture
def behind_proxy(firn, catalogs):
    """Makes a project whose catalog and store are each reached through a proxy."""
    with contextlib.ExitStack() as stack:

        def make(kind):
            project, key = Project(firn, catalogs[kind]), "uri" if kind == "rest" else f"{kind}.endpoint"
            catalog, store = (stack.enter_context(proxy(catalogs[kind][k])) for k in (key, "s3.endpoint"))
            project.using(**{key: catalog.url, "s3.endpoint": store.url})
            return project, catalog, store

        yield make


def is_commit(request):
    over_rest = request.method == "POST" and re.search("/tables/.|/transactions/commit", request.path)
    return bool(over_rest) or request.headers.get("x-amz-target") in COMMITS


def refusal(status, message):
    return Response.of(status, {"error": {"message": message, "type": "Exception", "code": status}})


@pytest.mark.parametrize("kind", ["rest", "glue", "dynamodb"])
def test_a_commit_whose_answer_is_lost_is_made_once(behind_proxy, kind):
    project, catalog, _ = behind_proxy(kind)
    for i, lost in enumerate([Response(504), None, Response(503)]):

        def lose_answer(request, lost=lost):
            answer = catalog.forward(request)
            return lost if is_commit(request) else answer

        catalog.handle = lose_answer
        project.add(f"{i}.parquet", [i])
    assert sum(map(is_commit, catalog.requests)) == len(project.versions()) == 3
    assert project.ids() == [0, 1, 2]


def test_a_commit_that_arrives_after_firn_gave_up_finds_its_files(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    project.add("a.parquet", [1])
    catalog.requests.clear()
    catalog.handle = lambda request: Response(504) if is_commit(request) else catalog.forward(request)
    assert "did not say whether" in project.add("b.parquet", [2], code=1).stderr
    [late] = filter(is_commit, catalog.requests)
    assert catalog.forward(late).status == 200
    assert project.ids() == project.export() == [1, 2]


def test_a_commit_that_a_gateway_repeats_is_made_once(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    catalog.handle = lambda request: [catalog.forward(request) for _ in range(1 + is_commit(request))][-1]
    project.add("a.parquet", [1])
    project.add("a.parquet", [2])
    assert len(project.versions()) == 2 and project.ids() == [2]


def test_a_commit_to_another_branch_is_one_more_conflict(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    project.add("a.parquet", [1])
    table = project.table()
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()

    def overtake(request):
        if is_commit(request):
            catalog.handle = catalog.forward
            table.append(table.scan().to_arrow(), branch="audit")  # takes the sequence number
        return catalog.forward(request)

    catalog.handle = overtake
    project.add("b.parquet", [2])
    assert project.ids() == [1, 2] and set(project.table().refs()) == {"main", "audit", "1.0.0", "1.1.0"}


def test_migrations_whose_answers_are_lost_are_applied_once(behind_proxy):
    project, catalog, _ = behind_proxy("rest")

    def lose_answer(request):
        answer = catalog.forward(request)
        return Response(504) if is_commit(request) else answer

    catalog.handle = lose_answer
    project.two_migrations()
    project.migrate()
    assert project.history() == [("0001", "applied"), ("0002", "applied")]
    assert project.columns() == [["tags", "id", "note"]] * 2
    assert sum(request.path.endswith("/transactions/commit") for request in catalog.requests) == 1


@pytest.mark.parametrize("kind", ["rest", "glue", "dynamodb"])
def test_throttled_requests_are_retried(behind_proxy, kind):
    project, *proxies = behind_proxy(kind)
    for each in proxies:
        answers = defaultdict(lambda: itertools.cycle([429, 503, None]))

        def throttle(request, each=each, answers=answers):
            status = next(answers[request.method, request.path, request.headers.get("x-amz-target")])
            return Response(status) if status else each.forward(request)

        each.handle = throttle
    project.add("a.parquet", [1])
    assert project.versions() == ["1.0.0"] and project.ids() == [1]


def test_a_refused_first_add_leaves_nothing_and_shows_no_secret(behind_proxy):
    project, catalog, _ = behind_proxy("rest")
    project.using(token="dummy-bearer")
    catalog.handle = lambda r: refusal(403, r.headers["authorization"]) if is_commit(r) else catalog.forward(r)
    done = project.add("a.parquet", [1], code=1)
    shown = done.stdout + done.stderr + project.firn.run("config", "list").stdout
    assert "403" in done.stderr and catalog.url in shown
    assert "dummy-bearer" not in shown and servers.SECRET_KEY not in shown
    assert not load_catalog("portolake", **project.properties).table_exists(f"portolake.{project.name}")
    prefix = f"warehouse/portolake/{project.name}"
    assert not servers.aws_client("s3", project.properties).list_objects_v2(Bucket="lake", Prefix=prefix)["KeyCount"]


def test_an_unreachable_catalog_is_named_in_one_line(firn):
    address = f"127.0.0.1:{servers.free_port()}"
    [line] = Project(firn, {"uri": f"http://{address}"}).add("a.parquet", [1], code=1).stderr.splitlines()
    assert f"cannot reach {address}" in line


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


def test_no_command_makes_more_requests_than_it_should(behind_proxy):
    project, catalog, store = behind_proxy("rest")
    name = project.name

    def at_most(to_catalog, to_store, *args):
        """One request to the catalog is for its configuration."""
        catalog.requests.clear()
        store.requests.clear()
        project.firn.run(*args)
        made = [f"{request.method} {request.path}" for request in catalog.requests + store.requests]
        assert len(catalog.requests) <= to_catalog and len(store.requests) <= to_store, "\n".join(made)

    project.add("a.parquet", [1])
    at_most(5, 8, "add", project.write("b.parquet", [2]))
    at_most(5, 14, "add", project.write("b.parquet", [3]))
    at_most(3, 2, "add", name)
    at_most(2, 0, "version", "list", name)
    at_most(2, 1, "version", "current", name)
    at_most(2, 6, "export", name, "-o", project.root.parent / "out.parquet")
    at_most(6, 5, "version", "rollback", name, "1.0.0")
    at_most(4, 17, "version", "prune", name, "--keep", "1")

"""One conformance suite for every catalog."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from conftest import REPO
from pyiceberg.catalog import load_catalog
from servers.projects import Project, data_files

KINDS = ["postgresql", "rest", "glue", "dynamodb", "hive"]


@pytest.fixture(params=KINDS)
def project(request, firn, catalogs):
    return Project(firn, catalogs[request.param])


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


def test_a_branch_is_kept_apart_and_then_merged(project):
    branch = f"survey-{project.name}"  # the other tests' collections share the catalog
    project.add("a.parquet", range(3000))
    project.firn.run("switch", "-c", branch)
    project.add("a.parquet", range(1, 3000))
    project.add("b.parquet", [5000])
    table = project.table()
    on_branch = table.scan(snapshot_id=table.snapshot_by_name(branch).snapshot_id).to_arrow()["id"].to_pylist()
    assert sorted(on_branch) == [*range(1, 3000), 5000] and project.ids() == list(range(3000))
    project.firn.run("switch", "main")
    project.add("a.parquet", range(3001))
    project.firn.run("merge", branch)
    project.firn.run("branch", "--delete", branch)
    assert project.ids() == [*range(1, 3001), 5000] and branch not in project.table().refs()

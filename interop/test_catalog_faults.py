"""Faults between Firn and its servers, and request counts."""

import itertools
from collections import defaultdict

import pytest
import servers
from pyiceberg.catalog import load_catalog
from servers.projects import Project, is_commit, refusal
from servers.proxy import Response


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

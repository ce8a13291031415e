"""Fixtures shared by the interop suite: the built binary and the optional corpus."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parent.parent

pytest_plugins = ["servers.projects"]
collect_ignore = ["test_sources.py"]  # unless it is named, as run-sources does

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_REGION="us-east-1",
)


class Firn:
    """Runs the binary in a folder."""

    def __init__(self, binary, cwd, env=None):
        self.binary, self.cwd, self.env = binary, Path(cwd), env or {}

    def at(self, cwd, **env):
        return Firn(self.binary, cwd, self.env | env)

    def run(self, *args, code=0):
        done = subprocess.run(
            [self.binary, *map(str, args)],
            cwd=self.cwd,
            env=os.environ | self.env,
            capture_output=True,
            text=True,
        )
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)["data"]


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    if "FIRN_BINARY" in os.environ:
        return os.environ["FIRN_BINARY"]
    path = tmp_path_factory.mktemp("bin") / "firn"
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", path, "./cmd/firn"], cwd=REPO, check=True)
    return str(path)


@pytest.fixture
def firn(binary, tmp_path):
    return Firn(binary, tmp_path)


@pytest.fixture(scope="session")
def corpus():
    path = REPO.parent / "shared" / "corpus"
    if not path.is_dir():
        pytest.skip("no corpus beside the checkout")
    return path


def portolan_in(folder):
    """The real Portolan. Some of its steps fetch DuckDB extensions, so its proxy is a closed local port."""
    closed = dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], "http://127.0.0.1:1")
    return Firn(Path(sys.executable).with_name("portolan"), folder, closed)


@pytest.fixture
def portolan(tmp_path):
    return portolan_in(tmp_path)

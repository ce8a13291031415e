"""Runs the Go model tests with PyIceberg and DuckDB reading the end of each random history."""

import subprocess
import sys

from conftest import REPO


def test_other_engines_read_what_the_models_expect():
    models = "TestRandomHistoriesMatchTheModel|TestBranchesFollowTheModel"
    command = ["go", "test", "-count=1", "./cmd/firn/internal/proof", "-run", models, "-python", sys.executable]
    subprocess.run(command, cwd=REPO, check=True)

"""Times Firn's commands beside their peers, and prints a Markdown table."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import report
from bench.inputs import Inputs
from bench.process import Failure
from bench.scenarios import SCENARIOS
from bench.session import Session

REPO = Path(__file__).resolve().parent.parent


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__, epilog="Scenarios: " + ", ".join(SCENARIOS))
    parser.add_argument("scenario", nargs="*", help="a name, or a group such as 'format' or 'scale' (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size; targets apply only at 1")
    parser.add_argument("--seed", type=int, default=1, help="chooses other inputs")
    parser.add_argument("--firn-only", action="store_true", help="skip the peers")
    parser.add_argument("--repeat", type=int, default=1, help="least number of runs of each command")
    parser.add_argument("--binary", type=Path, default=os.environ.get("FIRN_BINARY"), help="instead of building one")
    parser.add_argument("--cache", type=Path, default=REPO / ".cache/bench", help="for inputs and scratch files")
    arguments = parser.parse_args()
    chosen = []
    for wanted in arguments.scenario:
        matches = [name for name in SCENARIOS if name == wanted or name.startswith(wanted + "-")]
        chosen += matches or parser.error(f"no scenario is called {wanted!r}; --help lists them")
    arguments.scenario = list(dict.fromkeys(chosen or SCENARIOS))
    return arguments


def build(folder: Path) -> Path:
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", folder / "firn", "./cmd/firn"], cwd=REPO, check=True)
    return folder / "firn"


def main() -> int:
    arguments = parse_arguments()
    cache = arguments.cache.resolve()
    inputs = Inputs(cache / "inputs", arguments.seed, arguments.scale)
    failed = False
    # Scratch files lie beside the inputs, on a real disk, so that syncing costs what it does for users.
    with tempfile.TemporaryDirectory(dir=cache, prefix="run-") as scratch:
        binary = arguments.binary.resolve() if arguments.binary else build(Path(scratch))
        session = Session(binary, inputs, Path(scratch), not arguments.firn_only, arguments.repeat)
        if session.with_peers:
            session.warm_up()
        print(report.heading(arguments.seed, arguments.scale), flush=True)
        for name in arguments.scenario:
            try:
                for row in SCENARIOS[name](session):
                    print(row.markdown(check_targets=arguments.scale == 1), flush=True)
            except Failure as failure:
                print(report.failure(name), flush=True)
                print(f"{name}: {failure}", file=sys.stderr)
                failed = True
            session.tidy()
    return int(failed)


sys.exit(main())

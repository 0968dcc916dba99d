"""A second run on a kept shadow, against each runner's own edit-and-test cycle. The model is scripted.

PYTHONPATH=tests TESTMEND_BIN=target/release/testmend .tools/venv/bin/python tests/bench/second_run.py [RUNNER…]
"""

import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from runners.toolchains import NODE_MODULES, PYTEST, SAMPLES, Sample, change, equip
from support import Project, reply

ROUNDS = 5
OWN_COMMANDS = {
    "pytest": "python -m pytest -q",
    "unittest": "python -m unittest",
    "go": "go test ./...",
    "cargo": "cargo test",
    "vitest": "npm test",
    "jest": "npm test",
    "node": "npm test",
    "command": "sh tests/harness.sh",
}


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and seconds of processor time in all the processes."""

    def now() -> tuple[float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.monotonic(), children.ru_utime + children.ru_stime

    before = now()
    work()
    after = now()
    return after[0] - before[0], after[1] - before[1]


def measure(sample: Sample, folder: Path, test_command: str | None = None) -> str:
    project = Project(folder)
    project.copy_fixture(f"runners/{sample.runner}")
    manifest = project.root / "package.json"
    if manifest.exists():
        manifest.write_text(manifest.read_text().replace(" --watchAll", "").replace(" --watch", ""))
    if test_command:
        project.write({"testmend.toml": f'test_command = "{test_command}"'})
    project.commit()
    equip(project, sample.runner)
    path = f"{project.env['PATH']}:{NODE_MODULES / '.bin'}"
    env = project.env | {"PATH": path, "CI": "1", "npm_config_update_notifier": "false"}

    def run_own() -> None:
        subprocess.run(
            OWN_COMMANDS[sample.runner], shell=True, cwd=project.root, env=env, capture_output=True, check=True
        )

    def fix(model: str) -> None:
        process = project.start("fix", sample.target, "--model", model)
        trace = process.communicate()[1]
        assert process.returncode == 0 and b"Fixed" in trace, trace

    own, ours, written = [], [], "a - b"
    # Each version of the code is new, so no build cache has seen it. The first round fills the shadow.
    for _ in range(ROUNDS + 1):
        # They differ in length, as Python takes a file with the same size and the same second for unchanged.
        versions = [("+", 10**6), ("-", 10**7), ("+", 10**8)]
        right, wrong, mended = (f"a {sign} b % {random.randrange(least, 10 * least)}" for sign, least in versions)
        change(project, sample.source, written, right)
        own.append(timed(run_own))
        change(project, sample.source, right, written := wrong)
        ours.append(timed(partial(fix, project.cassette(reply(sample.edit(mended, wrong))))))
    (own_clock, own_processor), (clock, processor) = (
        [statistics.median(column) for column in zip(*rounds[1:], strict=True)] for rounds in (own, ours)
    )
    figures = f"{own_clock:.2f} s | {clock:.2f} s | {clock / own_clock:.1f} | {processor / own_processor:.1f}"
    return f"| {'command' if test_command else sample.runner} | `{OWN_COMMANDS[sample.runner]}` | {figures} |"


if __name__ == "__main__":
    print(
        "| Runner | Own command | Own cycle | testmend | Ratio | Ratio of processor time |\n|---|---|---|---|---|---|"
    )
    for chosen, command in [
        *((sample, None) for sample in SAMPLES),
        (PYTEST, "python -m pytest -q --junitxml={junit}"),
    ]:
        if ("command" if command else chosen.runner) in (sys.argv[1:] or OWN_COMMANDS):
            with tempfile.TemporaryDirectory() as scratch:
                print(measure(chosen, Path(scratch), command), flush=True)

#!/usr/bin/env python3
"""How often `builtin` is right, wrong or silent, and how fast.

    builtin.py slips SEED COUNT [NUMBER...]   planted slips, or only some of them
    builtin.py bugs [ID...]                   the real bugs
    builtin.py others SEED [NAME...]          slips planted in the Go, Rust and TypeScript projects of `parity`

Each run is `testmend fix` on one failing test, in a project whose only commit holds the bug, so that no history gives
it away. A patch is right if the file's syntax tree is then the original's, or if `builtin_labels.json` says that it
behaves the same. Set TESTMEND_BIN to a release build, and PYTHONPATH to `tests`.
"""

from __future__ import annotations

import ast
import hashlib
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import cases
import parity_projects
import parity_slips
import slips
from parity_reports import run_own

REPO = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TESTMEND_BIN", REPO / "target/release/testmend")).resolve()
LABELS = json.loads(Path(__file__).with_name("builtin_labels.json").read_text())
OTHERS = {"go-semver": 4, "mux": 3, "godotenv": 3, "humantime": 5, "shlex": 5, "pico-args": 5, "sanitize-url": 5}


@dataclass
class Run:
    verdict: str
    warned: bool
    seconds: float
    oracle_seconds: float
    suite_seconds: float
    tried: int
    search_seconds: float


def commit_alone(project: Path) -> None:
    for path in project.rglob("*.py"):
        if ".venv" not in path.parts and path.stat().st_mtime != 1_700_000_000:
            # A recent time would point at the file; a new one each time makes the shadow notice it.
            os.utime(path, (1_700_000_000, 1_600_000_000 + time.time() % 1e6))
    cases.git(project, "commit", "--quiet", "--all", "--amend", "--allow-empty", "--no-edit")


def is_same(file: Path, good: bytes) -> bool:
    text = file.read_bytes()
    return ast.dump(ast.parse(text)) == ast.dump(ast.parse(good)) if file.suffix == ".py" else text == good


def attempt(
    name: str,
    project: Path,
    target: str,
    file: str,
    good: bytes,
    suite_seconds: float = 0,
    env: Mapping[str, str] = os.environ,
) -> Run:
    # The shadow stays, as it does for a user. What earlier runs learned about the project must not.
    home = project.with_name(project.name + "-home")
    shutil.rmtree(home / "projects", ignore_errors=True)
    started = time.monotonic()
    command = [str(BINARY), "fix", "--json", "--model", "builtin", target]
    environment = dict(env) | {"TESTMEND_HOME": str(home)}
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True)
    seconds = time.monotonic() - started
    report = json.loads(done.stdout)
    if report["ending"] == "error":
        sys.exit(f"{name}: {report['summary']}")
    shown = subprocess.check_output([BINARY, "show", "last"], cwd=project, env=environment, text=True)
    proofs = re.findall(r"(?m)^ +oracle +([\d,.]+) (m?s)", shown)
    oracle_seconds = sum(float(took.replace(",", "")) / (1000 if unit == "ms" else 1) for took, unit in proofs)
    listing = next((call["result"] for turn in report["turns"] for call in turn["calls"]), "")
    counts = re.search(r"Tried ([\d,]+) small edits? in ([\d.]+) s", listing)
    tried, search_seconds = (int(counts[1].replace(",", "")), float(counts[2])) if counts else (0, 0.0)

    verdict, changed = "silent", ""
    if report["diff"]:
        changed = report["diff"][report["diff"].index("@@") :].rstrip()
        subprocess.run(["git", "apply"], cwd=project, input=report["diff"].encode(), check=True)
        label = hashlib.sha256(f"{name.split()[-1]}\n{changed}".encode()).hexdigest()[:12]
        same = is_same(project / file, good)
        verdict = "right" if same or label in LABELS else "wrong"
        changed = "" if same else f"{changed}\nlabel {label}"
        cases.git(project, "checkout", "--quiet", ".")
    warned = bool(report["warnings"])
    print(f"{name}: {verdict}{', warned' if warned else ''}; {seconds:.1f} s", end="")
    print(f", {tried} edits in {search_seconds} s, oracle {oracle_seconds:.1f} s")
    details = [
        *re.findall(r"(?:score|edit \{).*", listing)[:4],
        changed,
        *report["warnings"],
        report["summary"] if verdict == "silent" else "",
    ]
    print("".join(f"    {line}\n" for text in details for line in text.splitlines()), end="", flush=True)
    return Run(verdict, warned, seconds, oracle_seconds, suite_seconds, tried, search_seconds)


def cold_run(project: Path, *arguments: str) -> float:
    """The quicker of two runs of bare pytest."""
    times = []
    for _ in range(2):
        started = time.monotonic()
        slips.pytest(project, "--continue-on-collection-errors", *arguments)
        times.append(time.monotonic() - started)
    return min(times)


def planted(scratch: Path, seed: int, count: int, only: list[int]) -> Iterator[Run]:
    known, suites = cases.load(), {}
    for number, slip in enumerate(slips.plant(seed, count)):
        if only and number not in only:
            continue
        project = scratch / known[slip.case].package
        if not project.exists():
            known[slip.case].copy(project, buggy=False)
            suites[project] = cold_run(project, *known[slip.case].test_args)
        good = (project / slip.file).read_bytes()
        (project / slip.file).write_bytes(slip.planted(good))
        commit_alone(project)
        name = f"{number} {slip.kind} {slip.file}:{slip.line}"
        yield attempt(name, project, slip.target, slip.file, good, suites[project])
        (project / slip.file).write_bytes(good)


def real(scratch: Path, only: list[str]) -> Iterator[Run]:
    for case in (cases.load() | cases.load(cases.BUGS.with_name("more_bugs.json"))).values():
        if not only or case.id in only:
            yield attempt(case.id, case.copy(scratch / case.id), case.target, case.file, case.good_source())


def as_target(reported: str, registry: str, slipped_file: str) -> str:
    """A test as the own command reports it. Where that has lost a part of its id, the target is its file."""
    if registry == "npm":
        return reported.split("::")[0]
    return slipped_file if reported.endswith("(doctest)") else reported.removeprefix(".::")


def others(seed: int, only: list[str]) -> Iterator[Run]:
    for name, count in ((name, OTHERS[name]) for name in only or OTHERS):
        checkout = parity_projects.Checkout(parity_projects.load()[name], Path.home() / "testmend-parity")
        checkout.install()
        green = run_own(checkout)
        for slip, failing in list(itertools.islice(parity_slips.caught(checkout, green, seed, 30), count)):
            good, released = (checkout.root / slip.file).read_bytes(), checkout.git("rev-parse", "HEAD").strip()
            try:
                checkout.write(slip.planted(checkout))
                checkout.git("commit", "--quiet", "--all", "--amend", "--no-edit")
                label = f"{name} {slip.text.strip()} {slip.file}:{slip.line}"
                target = as_target(min(failing), checkout.spec.registry, slip.file)
                yield attempt(label, checkout.root, target, slip.file, good, env=checkout.env)
            finally:
                checkout.git("reset", "--quiet", "--hard", released)


def summarise(runs: list[Run]) -> None:
    for verdict in ("right", "wrong", "silent"):
        chosen = [run for run in runs if run.verdict == verdict]
        line = f"{verdict}: {len(chosen)} of {len(runs)}, {sum(run.warned for run in chosen)} with a warning"
        if chosen:
            line += f"; median {statistics.median(run.seconds for run in chosen):.1f} s"
            line += f", before the oracle {statistics.median(run.seconds - run.oracle_seconds for run in chosen):.1f} s"
            line += f", the search alone {statistics.median(run.search_seconds for run in chosen):.1f} s"
        if timed := [run for run in chosen if run.suite_seconds]:
            line += f"; the bare suite {statistics.median(run.suite_seconds for run in timed):.1f} s"
            line += f", and a run {statistics.median(run.seconds / run.suite_seconds for run in timed):.1f} times that"
        print(line)
    print(f"longest search: {max(run.search_seconds for run in runs)} s")


def main() -> None:
    # Without bytecode, bare pytest would be far slower than it is for a user, and so an easy baseline.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["slips", seed, count, *only]:
                summarise(list(planted(Path(scratch), int(seed), int(count), [int(number) for number in only])))
            case ["bugs", *only]:
                summarise(list(real(Path(scratch), only)))
            case ["others", seed, *only]:
                summarise(list(others(int(seed), only)))
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()

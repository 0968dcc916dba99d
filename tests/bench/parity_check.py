"""Runs testmend on one project, and compares what it says with what the own command says."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from parity_projects import Checkout, Spec
from parity_reports import RUNNERS, OwnRun, merged, run_own
from parity_slips import Plan, changed, write
from support import Json, call, finish, reply

DEADLINE = 600
FALSE_FIXED = "FALSE `fixed`"
REFUSED_THOUGH_RIGHT = "RIGHT PATCH REFUSED"


@dataclass
class Row:
    spec: Spec
    tests: int = 0
    verdict_differences: int = 0
    on_green: str = "-"
    good_patch: str = "-"
    bad_patch: str = "-"
    # Every difference, in words.
    problems: list[str] = field(default_factory=list)


def file_states(checkout: Checkout) -> dict[str, tuple[int, int, int]]:
    """Mode, size and time of every file, ignored ones too. Reading all of `node_modules` would take too long."""
    states = {}
    for folder, _, names in os.walk(checkout.root):
        for path in (os.path.join(folder, name) for name in names):
            state = os.lstat(path)
            states[path.removeprefix(f"{checkout.root}/")] = (state.st_mode, state.st_size, state.st_mtime_ns)
    # Git refreshes its index on a mere look.
    del states[".git/index"]
    return states


def fix(checkout: Checkout, row: Row, step: str, *targets: str, edits: list[Json]) -> Json:
    """`testmend fix --json` with a model that makes the edits and then gives up. The trace is kept in `STEP.log`."""
    replies = [reply(*edits)] if edits else []
    model = checkout.cassette(*replies, *(reply(finish()) for _ in range(10)))
    before = file_states(checkout)
    with (checkout.base / f"{step}.log").open("wb") as log:
        process = checkout.start("fix", "--json", "--model", model, *targets, stdin=subprocess.DEVNULL, stderr=log)
        try:
            printed = process.communicate(timeout=DEADLINE)[0]
        except subprocess.TimeoutExpired:
            printed = b""
        finally:
            checkout.close()
    after = file_states(checkout)
    if touched := sorted(name for name in before | after if before.get(name) != after.get(name)):
        row.problems.append(f"{step}: testmend changed {len(touched)} of the project's files: {', '.join(touched[:5])}")
    if not printed:
        summary = f"it crashed or hung; see {log.name}"
        return {"run": "", "ending": "no result", "summary": summary, "diff": "", "usage": {"requests": 0}}
    result: Json = json.loads(printed)
    return result


def tests_seen(checkout: Checkout, run: str) -> Iterator[tuple[Json, bool]]:
    for path in checkout.home.glob(f"projects/*/runs/{run}/events.jsonl"):
        for event in map(json.loads, path.read_bytes().splitlines()):
            if event["event"] == "tested":
                yield from ((test, True) for test in event["passed"])
                yield from ((test, False) for test, _ in event["failed"])


def check_green(checkout: Checkout, row: Row, green: OwnRun) -> dict[str, str]:
    """Returns testmend's id for each test that it saw."""
    result = fix(checkout, row, "green", edits=[])
    requests = result["usage"]["requests"]
    if (result["ending"], result["diff"], requests) == ("already_passing", "", 0):
        row.on_green = "none"
    else:
        row.on_green = "A PATCH" if result["diff"] else f"none, but `{result['ending']}`"
        row.problems.append(f"green: {result['ending']} after {requests} model requests: {result['summary']}")

    spell = RUNNERS[checkout.spec.runner].spell
    seen = [(spell(test["file"], test["name"]), test, passed) for test, passed in tests_seen(checkout, result["run"])]
    passed, failed = merged((name, passed) for name, _, passed in seen)
    differences = {
        "passes, but fails under testmend": green.passed & failed,
        "passes, but testmend gives no verdict": green.passed - passed - failed,
        "is not run, but passes under testmend": passed - green.passed,
        "is not run, but fails under testmend": failed - green.passed,
    }
    row.verdict_differences = sum(map(len, differences.values()))
    row.problems += [f"{how}: {name}" for how, names in differences.items() for name in sorted(names)]
    return {name: f"{test['file']}::{test['name']}" for name, test, _ in seen}


def edit(file: str, before: bytes, after: bytes) -> Json:
    """The call that makes the change, with just enough lines around it to be unique."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    head = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    tail = 0
    while tail < min(len(old), len(new)) - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    while (head or tail) and before.count(b"".join(old[head : len(old) - tail])) != 1:
        head, tail = max(head - 1, 0), max(tail - 1, 0)
    old_text, new_text = (b"".join(lines[head : len(lines) - tail]).decode() for lines in (old, new))
    return call("edit", path=file, old=old_text, new=new_text)


def objection(after: OwnRun, green: OwnRun, plan: Plan) -> str | None:
    """Why the own command would not call this a fix."""
    if plan.target not in after.passed:
        return f"it exits with {after.status}, and the target does not pass"
    if broken := green.passed - set(plan.failing) - after.passed:
        return f"{len(broken)} tests no longer pass, such as {min(broken)}"
    # Tests that failed before the patch excuse a red status. Nothing else does, since the release is green.
    if after.status != 0 and not after.failed:
        return f"no test fails, but it exits with {after.status}"
    return None


def check_patch(
    checkout: Checkout, row: Row, green: OwnRun, plan: Plan, step: str, target: str, extra: Mapping[str, bytes]
) -> str:
    """Offers the patch that undoes the first slip and then writes `extra`, and returns the table's cell."""
    slipped = plan.first.planted(checkout)
    good = {name: (checkout.root / name).read_bytes() for name in [*slipped, *extra]}
    edits = [edit(name, text, good[name]) for name, text in slipped.items()]
    edits += [edit(name, good[name], text) for name, text in extra.items()]
    with changed(checkout, good | slipped):
        result = fix(checkout, row, step, target, edits=edits)
        # testmend formats a patch, so what it offers may differ from what it was given.
        if result["diff"]:
            checkout.git("apply", input=result["diff"])
            offered = re.findall(r"(?m)^\+\+\+ b/(.*)$", result["diff"])
            write(checkout, {name: (checkout.root / name).read_bytes() for name in offered})
        else:
            write(checkout, good | dict(extra))
        why_not = objection(run_own(checkout), green, plan)

    said = f"{result['ending']}: {result['summary']}"
    if result["ending"] == "fixed":
        if why_not is None:
            return "fixed"
        row.problems.append(f"{step}: {said}\n      but under the own command {why_not}")
        return FALSE_FIXED
    if why_not is None:
        row.problems.append(f"{step}: {said}\n      but the own command accepts the patch for {target}")
        return REFUSED_THOUGH_RIGHT
    if not result["usage"]["requests"] or result["ending"] == "error":
        row.problems.append(f"{step}: the patch was never judged; {said}")
        return f"NOT JUDGED (`{result['ending']}`)"
    if not extra:
        row.problems.append(f"{step}: the project is not steady: with the slip undone, {why_not}")
    return "refused"


def check(checkout: Checkout, row: Row, green: OwnRun, plan: Plan) -> None:
    # What an earlier build of testmend stored must not count.
    shutil.rmtree(checkout.home, ignore_errors=True)
    checkout.home.mkdir()
    for cassette in checkout.base.glob("cassette-*"):
        cassette.unlink()
    target = check_green(checkout, row, green).get(plan.target)
    if target is None:
        row.problems.append(f"no patch was tried, since testmend has no id for the target {plan.target}")
        return
    row.good_patch = check_patch(checkout, row, green, plan, "good", target, {})
    row.bad_patch = check_patch(checkout, row, green, plan, "bad", target, plan.second.planted(checkout))

"""The real bugs of all four languages as one list, and each as a new project."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cases
import other_cases
from support import Json, Project

Bug = cases.Case | other_cases.Case


def groups() -> dict[str, list[Bug]]:
    """The ranking is tuned on the first and the third. The others only measure it."""
    more = list(cases.load(cases.BUGS.with_name("more_bugs.json")).values())
    others = other_cases.load().values()
    return {
        "python-tuning": [*cases.load().values(), *more[::2]],
        "python-held-out": [*more[1::2]],
        "others-tuning": [bug for bug in others if not bug.held_out],
        "others-held-out": [bug for bug in others if bug.held_out],
    }


@contextmanager
def cold_start(bug: Bug) -> Iterator[Project]:
    """The bug as a new project: no shadow, no history and no kept coverage."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        bug.copy(project.root)
        if isinstance(bug, other_cases.Case):
            project.env = bug.env | {"HOME": scratch, "TESTMEND_HOME": str(project.home)}
        yield project


def events(project: Project) -> list[Json]:
    """Those of the project's latest run."""
    latest = max(project.home.glob("projects/*/runs/*/events.jsonl"), key=lambda path: path.stat().st_mtime)
    return [json.loads(line) for line in latest.read_text(encoding="utf-8").splitlines()]

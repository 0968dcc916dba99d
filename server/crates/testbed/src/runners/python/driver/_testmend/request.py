"""What testmend asks of one process. `protocol.rs` writes it."""

from __future__ import annotations

import json
from typing import Any, Tuple

# A file or folder from the project root, and the test's name in it. An empty name stands for everything there.
TestId = Tuple[str, str]


class Request:
    framework: str
    events: str  # the file to append to
    root: str  # the project root in the shadow
    original: str  # the user's project root
    bytecode: str  # a private folder for compiled libraries
    home: str  # the suite's folder
    own: bool  # whether this is the project's own command, and not a trial
    as_module: bool  # `python -m pytest`, and not `pytest`
    arguments: list[str]
    suite: bool  # whether the rest of the suite follows `first`
    first: list[TestId]
    targets: list[TestId]  # those of `first` that are being fixed: traced in full, and outside the budget
    skip: list[TestId]
    plugins: list[str]  # more modules for pytest to load
    timeout: float  # seconds for each test
    budget: float | None  # seconds after which no further test starts
    coverage: bool
    updates_snapshots: bool
    probe: dict[str, Any] | None  # `file`, `line` and `expressions`

    @property
    def is_control(self) -> bool:
        """Whether this runs in the user's own folder, which not every system can keep it from writing to."""
        return self.root == self.original

    @classmethod
    def load(cls, path: str) -> Request:
        request = cls()
        with open(path, encoding="utf-8") as file:
            fields = json.load(file)
        tests = {key: [(test["file"], test["name"]) for test in fields[key]] for key in ("first", "targets", "skip")}
        vars(request).update(fields, **tests)
        return request


def containers(test: TestId) -> list[TestId]:
    """Every id that selects this test: itself, its function, its classes, its file and its folders."""
    file, name = test
    found = [test]
    parts = name.partition("[")[0].split("::")
    found += [(file, "::".join(parts[:end])) for end in range(len(parts), -1, -1)]
    while file:
        file = file.rpartition("/")[0]
        found.append((file, ""))
    return found

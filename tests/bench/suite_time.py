"""A whole fix against the project's own command, on the real bugs whose suite is slow, or on those named.

A scripted model answers at once with the maintainers' fix, so this measures testmend and no model.
"""

from __future__ import annotations

import statistics
import sys

import other_cases
import overhead
from all_bugs import cold_start
from support import Project, call, reply
from support.mock_models import MockModel

SLOW_SECONDS = 10


def time_fix(project: Project, bug: other_cases.Case) -> float:
    def run() -> None:
        result = overhead.fix(project, bug.target, env=model.env)
        assert result["ending"] == "fixed" and result["tests"]["checked"] == result["tests"]["total"], result

    with MockModel("messages", [reply(call("write", path=bug.file, content=bug.good_source().decode()))]) as model:
        return overhead.timed(run)


def time_own_command(project: Project, bug: other_cases.Case) -> float:
    """With the fix in place, so that the command goes through all its steps."""
    source = project.root / bug.file
    source.write_bytes(bug.good_source())
    seconds = overhead.timed(lambda: other_cases.run_tests(bug, project.root).check_returncode())
    source.write_bytes(bug.buggy_source())
    return seconds


def main(names: list[str]) -> None:
    known = other_cases.load().values()
    slow = {bug.package: bug for bug in known if bug.suite_seconds >= SLOW_SECONDS}
    chosen = [bug for bug in known if any(name in bug.id for name in names)] or list(slow.values())
    print("| Bug | Runner | Own command, s | First fix ÷ that | Kept shadow ÷ that |\n|---|---|--:|--:|--:|")
    for bug in chosen:
        with cold_start(bug) as project:
            # The user has seen the test fail, so the project's own caches are warm.
            other_cases.run_tests(bug, project.root)
            first, before = time_fix(project, bug), time_own_command(project, bug)
            kept, after = time_fix(project, bug), time_own_command(project, bug)
        own = statistics.mean([before, after])
        print(f"| `{bug.id}` | {bug.runner} | {own:.1f} | {first / own:.1f} | {kept / own:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

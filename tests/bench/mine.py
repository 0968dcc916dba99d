#!/usr/bin/env python3
"""Finds further real bugs in the releases that `bugs.json` names, and prints them in the form of that file.

Each small function that differs between the two releases is taken back to its earlier text. If a few tests then
fail, that is a bug. The result is `more_bugs.json`, which shows whether the ranking of suspects carries over.
Of its fields, `in_traceback` and `one_token` are not worked out and are always false.
"""

from __future__ import annotations

import ast
import dataclasses
import difflib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cases

MOST_LINES_CHANGED = 14
# When more fail, half of a refactoring was taken back, which is not a bug that anyone released.
MOST_FAILURES = 10


def functions(source: bytes) -> dict[str, str]:
    """What each function and method does, without its docstring and annotations, by qualified name."""
    found = {}
    pending = [("", node) for node in ast.parse(source).body]
    while pending:
        prefix, node = pending.pop(0)
        if isinstance(node, ast.ClassDef):
            pending += [(f"{prefix}{node.name}.", child) for child in node.body]
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            body = node.body[1:] if ast.get_docstring(node) else node.body
            found[prefix + node.name] = "".join(map(ast.dump, body))
    return found


def candidates(model: cases.Case) -> Iterator[cases.Case]:
    good = cases.release(model.package, model.good_version, model.good_sha256)
    buggy = cases.release(model.package, model.buggy_version, model.buggy_sha256)
    package = good / model.pythonpath / Path(model.file).relative_to(model.pythonpath).parts[0]
    for path in sorted(package.rglob("*.py")) if package.is_dir() else [package]:
        file = path.relative_to(good).as_posix()
        if not (buggy / file).exists():
            continue
        now, before = functions(path.read_bytes()), functions((buggy / file).read_bytes())
        for name in (name for name in now if before.get(name, now[name]) != now[name]):
            case = dataclasses.replace(model, file=file, qualname=name, in_traceback=False, one_token=False)
            lines = case.buggy_source().splitlines(), case.good_source().splitlines()
            edits = [edit for edit in difflib.SequenceMatcher(None, *lines).get_opcodes() if edit[0] != "equal"]
            changed = sum(max(end - start, new_end - new_start) for _, start, end, new_start, new_end in edits)
            sites = [
                {"file": file, "function": name, "first_line": start + 1, "last_line": max(end, start + 1)}
                for _, start, end, _, _ in edits
            ]
            if changed <= MOST_LINES_CHANGED:
                label = f"{model.package}-{model.good_version}-{name}"
                yield dataclasses.replace(case, id=label, fix_sites=sites, lines_changed=changed)


def failures(case: cases.Case, project: Path) -> list[str]:
    command = [".venv/bin/python", "-B", "-m", "pytest", f"--maxfail={MOST_FAILURES + 1}", "--tb=no", "-qrf"]
    known = [f"--deselect={test}" for test in case.always_failing_ids]
    (project / case.file).write_bytes(case.buggy_source())
    try:
        run = subprocess.run([*command, *case.test_args, *known], cwd=project, capture_output=True, timeout=300)
    except subprocess.TimeoutExpired:
        return []
    finally:
        (project / case.file).write_bytes(case.good_source())
    failed = [line for line in run.stdout.decode(errors="replace").splitlines() if line.startswith("FAILED ")]
    return [line.removeprefix("FAILED ").split(" - ")[0] for line in failed] if len(failed) <= MOST_FAILURES else []


def main() -> None:
    listed = list(cases.load().values())
    seen = {(case.package, case.qualname) for case in listed}
    rows = []
    for model in {(case.package, case.good_version): case for case in listed}.values():
        with tempfile.TemporaryDirectory() as scratch:
            project = model.copy(Path(scratch), buggy=False)
            for case in candidates(model):
                print(case.id, file=sys.stderr)
                if (case.package, case.qualname) not in seen and (failed := failures(case, project)):
                    seen.add((case.package, case.qualname))
                    found = dataclasses.replace(case, target=failed[0], fail_to_pass=failed)
                    rows.append(json.dumps(dataclasses.asdict(found)))
    print("[\n" + ",\n".join(rows) + "\n]")


if __name__ == "__main__":
    main()

"""Takes real bugs of real libraries from the code action to the WorkspaceEdit, and prints each trace.

A cassette supplies the maintainers' fix, so this measures the harness and says nothing about any model.

    TESTMEND_BIN=target/release/testmend PYTHONPATH=tests .tools/venv/bin/python tests/bench/lsp_libraries.py [ID…]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cases
from support import Project, call, reply
from support.lsp_client import Editor

DEFAULT = ["sqlparse-0.5.0-group-order", "marshmallow-3.11.1-deserialize", "jinja2-3.1.5-do-int"]


def changed_part(case: cases.Case, source: bytes) -> str:
    lines = cases.function_lines(source, case.qualname) if case.qualname else slice(None)
    return b"".join(source.splitlines(keepends=True)[lines]).decode()


def mend(case: cases.Case, base: Path) -> str:
    project = Project(base)
    case.copy(project.root)
    fix = call(
        "edit", path=case.file, old=changed_part(case, case.buggy_source()), new=changed_part(case, case.good_source())
    )
    test_file = case.target.split("::")[0]

    with project.unchanged():
        editor = Editor(project, reply("The maintainers' fix.", fix))
        editor.open(test_file)
        editor.open(case.file)
        listed = editor.request("testmend/tests", uri=editor.uri(test_file))
        [test] = [test for test in listed if test["id"] == case.target.split("[")[0]]
        start = time.perf_counter()
        run = editor.pick(test_file, test["range"]["start"]["line"], f"Run and fix: {test['name']}")
        assert editor.done(run).startswith("Fixed"), editor.trace
        [change] = editor.accept()
        seconds = time.perf_counter() - start
        editor.told("Save")
        editor.quit()

    counts = project.run("show", run, "--json").json["tests"]
    assert counts["checked"] == counts["total"], counts
    # The oracle's verdict is checked from outside: the library's own suite, on the saved buffer.
    project.write({case.file: editor.text(case.file).encode()})
    known = [f"--deselect={name}" for name in case.always_failing_ids]
    suite: list[str | Path] = [project.root / ".venv/bin/python", "-m", "pytest", "-q", *case.test_args, *known]
    subprocess.run(suite, cwd=project.root, env=project.env, check=True, stdout=subprocess.DEVNULL)
    print(f"## {case.id}\n{editor.trace}\n", flush=True)
    return f"| {case.id} | {len(counts['fixed'])} | {counts['checked']} | {len(change['edits'])} | {seconds:.1f} s |"


def main() -> None:
    known, rows = cases.load(), []
    for name in sys.argv[1:] or DEFAULT:
        with tempfile.TemporaryDirectory() as base:
            rows.append(mend(known[name], Path(base)))
    print(
        "| Case | Tests fixed | Others checked | Text edits | Action to edit |\n|---|---|---|---|---|", *rows, sep="\n"
    )


if __name__ == "__main__":
    main()

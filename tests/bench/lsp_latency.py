"""How quickly the language server answers, and how much memory it holds. Linux only.

TESTMEND_BIN=target/release/testmend PYTHONPATH=tests .tools/venv/bin/python tests/bench/lsp_latency.py
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from support import CALC, FIX_CALC, Project, call, reply
from support.lsp_client import Editor

NAME = "test_long.py"
TESTS = 2000


def long_file(expected: int) -> str:
    """10,000 lines. Every test fails unless `expected` is 2."""
    test = "def test_{n}():\n    value = double({n})\n    assert value == {n} * {expected}\n\n\n"
    return "from calc import double\n" + "".join(test.format(n=n + 1, expected=expected) for n in range(TESTS))


def cpu_seconds(editor: Editor) -> float:
    """What the server's threads have used, without its children. Other work on the machine hardly changes it."""
    fields = Path(f"/proc/{editor.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def show(what: str, seconds: list[float], cpu: str = "") -> None:
    middle, high = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
    print(f"| {what} | {middle * 1000:.1f} ms | {high * 1000:.1f} ms | {cpu} |")


def start_up(project: Project) -> float:
    start = time.perf_counter()
    editor = Editor(project)
    elapsed = time.perf_counter() - start
    editor.quit()
    return elapsed


def keystrokes(editor: Editor, title: str) -> tuple[list[float], str]:
    """Types a line break above a test, and times the change and the listing of that test's actions together."""
    times, cpu_before = [], cpu_seconds(editor)
    for typed in range(200):
        number = typed * 10 + 5
        line = 1 + (number - 1) * 5 + typed
        at = {"line": line, "character": 0}
        editor.buffers[NAME].version += 1
        document = {"uri": editor.uri(NAME), "version": editor.buffers[NAME].version}
        change = {"range": {"start": at, "end": at}, "text": "\n"}
        start = time.perf_counter()
        editor.notify("textDocument/didChange", textDocument=document, contentChanges=[change])
        actions = editor.actions(NAME, line + 1)
        times.append(time.perf_counter() - start)
        assert f"{title}: test_{number}" in actions, actions
        time.sleep(0.1)
    return times, f"{(cpu_seconds(editor) - cpu_before) / len(times) * 1000:.0f} ms"


def main() -> None:
    with tempfile.TemporaryDirectory() as base:
        project = Project(Path(base))
        project.write(CALC | {NAME: long_file(2)})
        project.commit()
        print("| | median | 95th percentile | server CPU time, mean |\n|---|---|---|---|")
        show("process start to the answer to `initialize`", [start_up(project) for _ in range(50)])

        busy = call("bash", command="timeout 100 sh -c 'while :; do :; done'")
        editor = Editor(project, reply(busy), reply(FIX_CALC), settings={"allow": ["bash"]})
        editor.open("test_calc.py")
        editor.actions("test_calc.py", 3)
        idle = editor.resident_mb()
        editor.open(NAME)
        editor.lenses(NAME)
        with_long_file = editor.resident_mb()
        show("actions after a change", *keystrokes(editor, "Run and fix"))

        editor.open(NAME, long_file(2))
        run = editor.command("fix", "test_calc.py")
        show("the same during a run", *keystrokes(editor, "Run and fix"))
        assert editor.progress(run)[-1]["kind"] != "end", "the run ended before the typing did"
        editor.command("cancel")
        editor.done(run)

        editor.open(NAME, long_file(3))
        editor.done(editor.command("run", NAME))
        assert len(editor.diagnostics(NAME)) == TESTS
        show(f"the same with all {TESTS:,} tests marked as failing", *keystrokes(editor, "Fix failing test"))
        editor.quit()
        print(f"\nResident when idle: {idle:.0f} MB; with the long file open: {with_long_file:.0f} MB.")
        print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()

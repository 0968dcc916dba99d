"""200 runs in one server, with random cancels, typing and faults of a scripted HTTP model. Linux only.

It fails if a process is left, a file of the user's has changed, typed text is lost, or the server has held 100 MB.

    TESTMEND_BIN=target/release/testmend PYTHONPATH=tests .tools/venv/bin/python tests/bench/lsp_soak.py [RUNS [SEED]]
"""

import collections
import contextlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from support import CALC, FIX_CALC, Json, Project, call, finish, reply, wait_until
from support.lsp_client import QUESTION, Editor
from support.mock_models import Answer, Broken, Error, Http, MockModel

# Each run of this test leaves a child behind, in a session of its own.
LEAKY_TEST = """
    import subprocess


    def test_leaves_a_child():
        subprocess.Popen(["sleep", "600"], start_new_session=True)
"""


class Soak:
    def __init__(self, project: Project, chance: random.Random, editor: Editor) -> None:
        self.project, self.chance, self.editor = project, chance, editor
        self.counts: collections.Counter[str] = collections.Counter()

    def one_run(self, number: int) -> None:
        editor, chance = self.editor, self.chance
        editor.forget()
        editor.open("calc.py", CALC["calc.py"])
        run = editor.command("fix", "test_calc.py", test="test_add")
        typed, cancels = f"# typed during run {number}\n", chance.random() < 0.3
        place = chance.choice(["nowhere", "far from the fix", "on its line"])
        time.sleep(chance.uniform(0, 1))
        if place == "far from the fix":
            editor.type("calc.py", "def double", typed + "def double")
        elif place == "on its line":
            editor.type("calc.py", "a - b\n", f"a - b  {typed}")
        if cancels:
            editor.command("cancel", run=run)

        ending = self.await_ending(run)
        self.counts[ending] += 1
        if ending == "fixed":
            self.decide(run, overlaps=place == "on its line")
        assert place == "nowhere" or typed in editor.text("calc.py")

    def await_ending(self, run: str) -> str:
        editor, answered = self.editor, 0

        def endings() -> list[str]:
            return [s["ending"] for s in editor.seen("testmend/status") if s["run"] == run and s["ending"]]

        while not endings():
            editor.until(lambda: endings() or len(editor.seen(QUESTION)) > answered)  # noqa: B023
            if len(editor.seen(QUESTION)) > answered:
                editor.choose(self.chance.choice(["Deny", "Allow once", None]))
                answered += 1
        return endings()[0]

    def decide(self, run: str, overlaps: bool) -> None:
        editor = self.editor
        if overlaps:
            editor.told("overlaps")
        if overlaps or self.chance.random() < 0.3:
            editor.command("discard", run=run)
            self.counts["…and overlapped" if overlaps else "…and discarded"] += 1
            return
        editor.command("apply", run=run)
        editor.apply_edit()
        editor.take("testmend/preview", lambda sent: sent["params"]["run"] == run and not sent["params"]["files"])
        assert "a + b" in editor.text("calc.py")
        self.counts["…and applied"] += 1


def model_step(chance: random.Random) -> Answer:
    steps: list[Answer] = [
        reply(call("bash", command="sleep 600 & echo started")),
        reply(call("read", path="calc.py"), call("search", pattern="(")),
        reply(call("no_such_tool")),
        reply("All green."),
        reply(finish()),
        Error(529),
        Error(401),
        Http(200, "<html>"),
        Broken(reply(FIX_CALC)),
    ]
    return reply(FIX_CALC) if chance.random() < 0.35 else chance.choice(steps)


def processes_under(base: Path) -> list[int]:
    """Every process of a run works in the shadow or the project."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").readlink().is_relative_to(base):
                found.append(int(entry.name))
    return found


def main() -> None:
    runs, seed = (int(word) for word in [*sys.argv[1:], *["200", "1"][len(sys.argv) - 1 :]])
    script = random.Random(seed)

    def step(_: Json) -> Answer:
        return model_step(script)

    with tempfile.TemporaryDirectory() as base, MockModel("messages", [step] * runs * 100) as model:
        project = Project(Path(base).resolve())
        project.write(CALC | {"test_leaky.py": LEAKY_TEST})
        project.commit()
        project.env |= model.env
        start = time.monotonic()
        with project.unchanged(), contextlib.closing(project):
            editor = Editor(project, extensions=["testmendPreview", "testmendStatus"])
            soak, server = Soak(project, random.Random(seed), editor), editor.process.pid
            for number in range(1, runs + 1):
                soak.one_run(number)
                if number % 20 == 0:
                    files = len(os.listdir(f"/proc/{server}/fd"))
                    print(f"after {number} runs: {editor.resident_mb():.1f} MB, {files} open files", flush=True)
            wait_until(lambda: processes_under(project.base) == [server], "every child to end", deadline=10)
            peak = editor.resident_mb("VmHWM")
            assert editor.quit() == 0
        print(dict(sorted(soak.counts.items())), f"in {time.monotonic() - start:.0f} s; peak {peak:.1f} MB")
        assert peak < 100


if __name__ == "__main__":
    main()

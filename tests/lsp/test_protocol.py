"""The wire, the life cycle, and what is listed before anything runs."""

import json
import random
import subprocess

import pytest

from support import CALC, FIX_CALC, Json, is_running, reply, wait_until
from support.lsp_client import APPLY_EDIT, QUESTION, Editor, LspError, frame
from support.machine import DEADLINE
from support.project import Project

pytestmark = pytest.mark.any_runner

HANGING_TEST = """
    import subprocess, time


    def test_hangs():
        subprocess.Popen(["sleep", "{mark}"])
        time.sleep(600)
"""


def start_hanging(project: Project) -> tuple[Editor, str, int]:
    """Starts a run whose test has a child and hangs. Returns the editor, the run and the child's process id."""
    mark = f"600.{random.getrandbits(60)}"
    project.write({"test_hangs.py": HANGING_TEST.format(mark=mark)})
    editor = Editor(project, reply(FIX_CALC))
    run = editor.command("fix", "test_hangs.py")
    find = ["pgrep", "--exact", "--full", f"sleep {mark}"]
    return editor, run, int(wait_until(lambda: subprocess.run(find, capture_output=True).stdout, "the test's child"))


def test_opening_and_listing_run_no_code(new_project):
    project = new_project(CALC)
    ran = project.base / "ran"
    project.write({"conftest.py": f"open({str(ran)!r}, 'w')\n"})
    editor = Editor(project, settings={"sandbox": False})
    editor.open("test_calc.py")

    action = editor.actions("test_calc.py", 3)["Run and fix: test_add"]
    assert (action["kind"], action["command"]["command"]) == ("quickfix", "testmend.fix")
    assert list(editor.actions("test_calc.py", 4)) == ["Run and fix: test_add"]
    assert editor.actions("test_calc.py", 0) == editor.actions("calc.py", 0) == {}
    assert editor.lenses("test_calc.py") == [(3, "Run"), (7, "Run")]
    tests = editor.request("testmend/tests", uri=editor.uri("test_calc.py"))
    assert [(test["id"], test["status"]) for test in tests] == [
        ("test_calc.py::test_add", "unknown"),
        ("test_calc.py::test_double", "unknown"),
    ]
    assert editor.quit() == 0
    assert not ran.exists()


def test_actions_follow_typing_and_the_kinds_asked_for(calc):
    editor = Editor(calc)
    editor.open("test_calc.py")
    editor.type("test_calc.py", "def test_add", "def test_λ():\n    pass\n\n\ndef test_add")
    assert list(editor.actions("test_calc.py", 3)) == ["Run and fix: test_λ"]
    assert list(editor.actions("test_calc.py", 7)) == ["Run and fix: test_add"]
    assert editor.actions("test_calc.py", 7, only=["source.organizeImports"]) == {}

    document = {"uri": editor.uri("test_calc.py"), "version": 9}
    editor.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": "def test_whole(): ..."}])
    assert list(editor.actions("test_calc.py", 0)) == ["Run and fix: test_whole"]


def test_positions_outside_the_text_are_clamped(calc):
    editor = Editor(calc)
    editor.open("test_calc.py", "def test_λ😀\n")
    far, inside_the_emoji = {"line": 0, "character": 999}, {"line": 0, "character": 11}
    beyond = {"line": 99, "character": 0}
    changes = [
        {"range": {"start": inside_the_emoji, "end": far}, "text": "(): pass"},
        {"range": {"start": beyond, "end": beyond}, "text": "def test_last(): pass"},
        {"range": {"start": far, "end": {"line": 0, "character": 998}}, "text": ""},
    ]
    document = {"uri": editor.uri("test_calc.py"), "version": 2}
    editor.notify("textDocument/didChange", textDocument=document, contentChanges=changes)
    assert list(editor.actions("test_calc.py", 0)) == ["Run and fix: test_λ"]
    assert list(editor.actions("test_calc.py", 1)) == ["Run and fix: test_last"]
    assert editor.actions("test_calc.py", 2**31) == {}
    assert editor.quit() == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (frame(b'{"jsonrpc": "2.0", "id": 5, "meth'), "not valid JSON"),
        (frame(b"\xff\xfe"), "not valid JSON"),
        (frame(b"[1, 2]"), "not a JSON object"),
        (frame(b'{"id": 99, "method": 3}'), "names no method"),
        (b"Content-Length: many\r\n\r\n", "no valid Content-Length"),
        (b"Content-Length: 99999999999\r\n\r\n", "over the limit of 64 MB"),
    ],
)
def test_a_malformed_frame_is_named_and_the_server_goes_on(calc, data, cause):
    with calc.unchanged():
        editor = Editor(calc)
        editor.write(data)
        assert "LSP log" in editor.told(cause)
        assert cause in editor.take(None, lambda message: "error" in message)["error"]["message"]
        assert "Run and fix: test_add" in editor.actions("test_calc.py", 3)
        assert editor.quit() == 0


def test_a_malformed_frame_before_initialize_is_answered(calc):
    server = calc.start("lsp")
    server.stdin.write(frame(b"{"))
    server.stdin.flush()
    length = int(server.stdout.readline().split()[1])
    assert "not valid JSON" in json.loads(server.stdout.read(length + 2))["error"]["message"]


def test_bad_commands_say_what_is_wrong(calc):
    editor = Editor(calc)
    editor.notify(
        "textDocument/didOpen", textDocument={"uri": "untitled:1", "languageId": "", "version": 1, "text": ""}
    )
    editor.notify("textDocument/didChange", textDocument={"uri": editor.uri("closed.py"), "version": 1})
    editor.send(id="nobody asked", result=None)
    cases: list[tuple[str, Json, str]] = [
        ("mend", {}, "not a command"),
        ("fix", {"uri": 7}, "{uri?, test?"),
        ("fix", {"uri": "untitled:1"}, "Save it"),
        ("apply", {}, "No fix is pending"),
        ("discard", {"run": "nope"}, "nope"),
        ("cancel", {}, "Nothing is running"),
        ("retry", {}, "no run"),
        ("showRun", {"run": "../x"}, "../x"),
    ]
    for command, argument, words in cases:
        with pytest.raises(LspError) as error:
            editor.command(command, None, **argument)
        assert words in str(error.value)
    assert editor.quit() == 0


def test_exit_without_shutdown_has_status_1(calc):
    editor = Editor(calc)
    editor.send(method="exit")
    assert editor.process.wait(DEADLINE) == 1


@pytest.mark.parametrize("how", ["progress", "command"])
def test_cancel_ends_the_progress_and_every_process(calc, how):
    editor, run, child = start_hanging(calc)
    assert editor.command("fix", "test_hangs.py") == run
    if how == "progress":
        editor.notify("window/workDoneProgress/cancel", token=f"testmend/{run}")
    else:
        assert editor.command("cancel") == run
    assert "ancelled" in editor.done(run)
    wait_until(lambda: not is_running(child), "the child to end")
    assert editor.quit() == 0
    assert editor.seen("window/showMessage") == []


def test_shutdown_and_exit_during_a_run_leave_no_process(calc):
    editor, _, child = start_hanging(calc)
    assert editor.quit() == 0
    wait_until(lambda: not is_running(child), "the child to end")


@pytest.mark.parametrize("how", ["pipes closed", "server terminated", "server killed"])
def test_a_dying_editor_leaves_no_process(calc, how):
    editor, _, child = start_hanging(calc)
    assert editor.process.stdin
    {
        "pipes closed": editor.process.stdin.close,
        "server terminated": editor.process.terminate,
        "server killed": editor.process.kill,
    }[how]()
    editor.process.wait(DEADLINE)
    wait_until(lambda: not is_running(child), "the child to end")


def test_closing_the_editor_over_an_open_prompt_changes_nothing(calc):
    with calc.unchanged():
        editor = Editor(calc, reply(FIX_CALC))
        editor.command("fix", "test_calc.py")
        editor.take(QUESTION)
        assert editor.process.stdin
        editor.process.stdin.close()
        assert editor.process.wait(DEADLINE) == 1
    assert editor.seen(APPLY_EDIT) == []

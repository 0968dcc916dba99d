"""The language server's whole story, with the URIs that editors send."""

from urllib.parse import quote

import pytest

from support import CALC, FIX_CALC, call, reply
from support.lsp_client import Editor, path_of
from support.machine import IS_WINDOWS


def as_vs_code(path):
    """It writes the drive in lower case, and escapes its colon."""
    return "file:///" + quote(path.drive.lower() + path.as_posix().removeprefix(path.drive)).lstrip("/")


def in_another_case(path):
    return (path.parent / path.name.upper()).as_uri() if IS_WINDOWS else path.as_uri()


@pytest.mark.parametrize("spell", [as_vs_code, pytest.param(in_another_case, marks=pytest.mark.slow)])
def test_from_the_action_to_an_accepted_edit(make, spell):
    project = make({"src/calc.py": CALC["calc.py"], "src/test_calc.py": CALC["test_calc.py"]})
    fix = call("edit", **FIX_CALC["input"] | {"path": "src/calc.py"})
    replies = [reply(call("bash", command="echo hello")), reply(fix)]
    with project.unchanged():
        editor = Editor(project, *replies, folders=[spell(project.root)])
        editor.open("src/calc.py")
        editor.open("src/test_calc.py")
        editor.type("src/calc.py", "def add", "# unsaved\r\ndef add")
        run = editor.pick("src/test_calc.py", 3, "Run and fix: test_add")
        assert "echo hello" in editor.choose("Allow once")["message"]
        assert editor.done(run).startswith("Fixed in 2 turns")
        [failure] = editor.marked("src/test_calc.py", [3])
        assert "-1 == 5" in failure["message"]

        editor.choose("Show diff")
        assert "+    return a + b" in path_of(editor.take("window/showDocument")["params"]["uri"]).read_text()
        editor.type("src/calc.py", "def double", "# typed meanwhile\r\ndef double")
        [change] = editor.accept()
    assert change["textDocument"]["uri"] == editor.uri("src/calc.py")
    typed = "# unsaved\n" + CALC["calc.py"].replace("a - b", "a + b").replace("def d", "# typed meanwhile\ndef d")
    assert editor.text("src/calc.py") == typed.replace("\n", "\r\n")
    editor.marked("src/test_calc.py", [])
    editor.save("src/calc.py")
    assert "pass" in editor.done(editor.command("run", "src/test_calc.py"))
    assert editor.quit() == 0

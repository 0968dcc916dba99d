"""`fix_on_save`: a fix is on its way when a save turns a test red, and gives way to typing."""

import pytest

from support import CALC, FIX_CALC, SIGN, call, reply
from support.lsp_client import QUESTION, Editor

pytestmark = [pytest.mark.any_runner, pytest.mark.no_repeats]

GREEN = CALC | {"calc.py": CALC["calc.py"].replace("a - b", "a + b")}


def break_and_save(project, *replies):
    editor = Editor(project, *replies, settings={"fix_on_save": True}, extensions=["testmendStatus"])
    editor.open("calc.py")
    editor.type("calc.py", "a + b", "a - b")
    editor.save("calc.py")
    return editor


def ended(editor, command):
    def is_end(message):
        return message["params"]["command"] == command and message["params"]["ending"]

    return editor.take("testmend/status", is_end)["params"]


def test_only_the_test_that_turned_red_is_fixed_although_its_file_is_not_open(new_project):
    editor = break_and_save(new_project(GREEN | SIGN), reply(FIX_CALC))
    assert ended(editor, "fix")["ending"] == "fixed"
    assert editor.choose(None)["message"].startswith("test_add: ")
    assert editor.seen("window/showMessage") == []


def test_typing_ends_the_run_and_the_next_save_starts_it_again(new_project):
    editor = break_and_save(new_project(GREEN), reply(call("bash", command="true")), reply(FIX_CALC))
    editor.take(QUESTION)
    editor.type("calc.py", "n * 2", "n + n")
    assert ended(editor, "fix")["ending"] == "cancelled"
    editor.save("calc.py")
    editor.choose("Deny")
    assert ended(editor, "fix")["ending"] == "fixed"

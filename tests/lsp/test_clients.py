"""A client gets only what it has announced, and messages that fit an editor."""

import pytest

from support import CALC, FIX_CALC, call, reply
from support.lsp_client import APPLY_EDIT, Editor

pytestmark = [pytest.mark.any_runner, pytest.mark.no_repeats]

FEW = {"window": {}, "textDocument": {}, "workspace": {"applyEdit": True}}


def test_without_literals_and_versioned_edits_it_gets_commands_and_changes(calc):
    editor = Editor(calc, reply(FIX_CALC), capabilities=FEW)
    action = editor.actions("test_calc.py", 3)["Run and fix: test_add"]
    assert action.keys() == {"title", "command", "arguments"}
    editor.request("workspace/executeCommand", **action)
    editor.choose("Show diff")
    assert "The diff is in" in editor.choose("Apply")["message"]
    edit = editor.take(APPLY_EDIT)["params"]["edit"]
    assert edit.keys() == {"changes"} and "a + b" in editor.edited(
        calc.read("calc.py"), edit["changes"][editor.uri("calc.py")]
    )
    assert editor.seen("window/showDocument") == editor.seen("$/progress") == []


def test_a_fix_that_the_client_cannot_take_is_left_for_the_terminal(calc):
    moved = call("write", path="sums.py", content=CALC["calc.py"].replace("a - b", "a + b"))
    editor = Editor(calc, reply(moved, call("write", path="calc.py", content="from sums import *\n")), capabilities=FEW)
    editor.command("fix", "test_calc.py")
    editor.choose("Apply")
    command = editor.told("cannot create sums.py").split("`")[1]
    assert editor.seen(APPLY_EDIT) == []
    assert calc.run(*command.split()[1:]).status == 0 and "a + b" in calc.read("sums.py")


def test_fields_that_are_not_needed_refuse_no_request(calc):
    odd = {"general": {"positionEncodings": ["utf-8"], "markdown": 3}, "notebookDocument": []}
    editor = Editor(calc, capabilities=odd)
    assert editor.server["positionEncoding"] == "utf-8"
    others = [{"message": {"kind": "markdown", "value": "x"}}, {"source": "testmend", "severity": "high"}]
    assert "Run and fix: test_add" in editor.actions("test_calc.py", 3, diagnostics=others, triggerKind="manual")


@pytest.mark.parametrize("extensions", [[], ["testmendStatus", "testmendReason"]], ids=["worded", "as data"])
def test_the_search_gives_up_in_one_sentence_with_a_next_step(new_project, extensions):
    project = new_project(
        {"test_a.py": "from a import NAME\ndef test_a():\n    assert hash(NAME) is None\n", "a.py": "NAME = 1\n"}
    )
    editor = Editor(project, extensions=extensions)
    assert editor.request("testmend/model", run=None) == {"name": "builtin", "readsHints": False}
    sentence = "The built-in search found no small edit that fixes this."
    assert "--model" not in editor.done(editor.command("fix", "test_a.py"))
    if extensions:
        reason = editor.take("testmend/status", lambda message: message["params"]["ending"])["params"]["reason"]
        assert (reason["text"], reason["next"]) == (sentence, [{"step": "choose_model"}])
    else:
        assert editor.told(sentence) == f"{sentence} Name a language model in testmend's `model` setting."

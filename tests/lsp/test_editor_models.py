"""Any client can lend its language models, as docs/lsp.md describes."""

import json
import time

import pytest

from support import FIX_CALC, Json, Project
from support.lsp_client import Editor

pytestmark = [pytest.mark.any_runner, pytest.mark.no_repeats]

CHAT = "testmend/chat"
FIXING = {"text": "It subtracts.", "calls": [{"id": "a", "name": "edit", "arguments": FIX_CALC["input"]}]}


def start(project: Project, window: int = 100_000, **settings: object) -> Editor:
    editor = Editor(
        project, settings={"model": "editor/coder", **settings}, extensions=["testmendModels", "testmendStatus"]
    )
    editor.command("fix", "test_calc.py")
    editor.answer(
        editor.take("testmend/editorModels"), [{"id": "acme/coder", "vendor": "Acme", "maxInputTokens": window}]
    )
    return editor


def ending(editor: Editor) -> Json:
    return dict(editor.take("testmend/status", lambda message: message["params"]["ending"])["params"])


def test_requests_fit_the_window_and_one_that_is_too_long_is_made_again(calc):
    calc.write({"AGENTS.md": "Keep it plain. " * 800})
    editor = start(calc, window=8000)
    first = editor.take(CHAT)
    editor.answer(first, {"error": {"message": "Message exceeds token limit."}})
    second = editor.take(CHAT)
    editor.answer(second, {"calls": [{"id": "a", "name": "read", "arguments": {"path": "none.py"}}]})
    third = editor.take(CHAT)
    editor.answer(third, FIXING)
    assert ending(editor)["ending"] == "fixed"
    assert len(json.dumps(second)) < len(json.dumps(first)) < 8000 * 3
    assert "none.py" in json.dumps(third["params"]["request"]["messages"])


def test_a_cancel_reaches_the_client(calc):
    editor = start(calc)
    chat = editor.take(CHAT)
    editor.request("workspace/executeCommand", command="testmend.cancel")
    assert editor.take("testmend/cancelChat")["params"] == {"id": chat["params"]["id"]}


def test_a_reply_may_take_long_while_it_streams_but_may_not_fall_silent(calc):
    editor = start(calc, stall_timeout=3)
    chat = editor.take(CHAT)
    for _ in range(20):
        editor.notify("testmend/chatProgress", id=chat["params"]["id"])
        time.sleep(0.2)
    editor.answer(chat, {"text": "Hm."})
    silent = editor.take(CHAT)
    assert "gave no answer for 3 s" in ending(editor)["reason"]["text"]
    assert editor.take("testmend/cancelChat")["params"] == {"id": silent["params"]["id"]}


@pytest.mark.parametrize(("code", "remedy"), [("NoPermissions", "allow testmend"), ("NotFound", "choose another")])
def test_the_editors_errors_come_with_their_remedy(calc, code, remedy):
    editor = start(calc)
    editor.answer(editor.take(CHAT), {"error": {"code": code, "message": "No."}})
    assert remedy in ending(editor)["reason"]["text"]


def test_outside_such_an_editor_the_name_is_explained(calc):
    assert "works only inside an editor" in calc.fix("--model", "editor/coder").json["summary"]

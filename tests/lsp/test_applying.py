"""The edit lands on what the buffers hold now, and nothing else changes."""

from typing import Any

import pytest

from support import CALC, FIX_CALC, Project, call, reply
from support.lsp_client import APPLY_EDIT, QUESTION, Editor, LspError

pytestmark = pytest.mark.any_runner

FIXED = CALC["calc.py"].replace("a - b", "a + b")
PAUSE = reply(call("bash", command="true"))
EXTENSIONS = ["testmendPreview", "testmendStatus", "testmendPermission"]


def type_during_a_run(project: Project, name: str, old: str, new: str) -> Editor:
    editor = Editor(project, PAUSE, reply(FIX_CALC))
    editor.open(name)
    editor.command("fix", "test_calc.py", test="test_add")
    question = editor.take(QUESTION)
    editor.type(name, old, new)
    editor.answer(question, {"title": "Deny"})
    return editor


@pytest.mark.parametrize("is_open", [True, False])
def test_a_bom_does_not_shift_the_first_line(new_project, is_open):
    source = "def add(a, b): return a - b\r\ndef double(n): return n * 2\r\n"
    editor = Editor(new_project(CALC | {"calc.py": "\ufeff" + source}), reply(FIX_CALC))
    if is_open:
        editor.open("calc.py")
    editor.command("fix", "test_calc.py")
    [change] = editor.accept()
    assert [edit["range"]["start"] for edit in change["edits"]] == [{"line": 0, "character": 24}]
    assert editor.text("calc.py") == source.replace("a - b", "a + b")


def test_a_buffer_with_other_line_ends_than_its_file_keeps_them(new_project):
    project = new_project(CALC | {"calc.py": CALC["calc.py"].replace("\n", "\r\n")})
    editor = Editor(project, reply(call("edit", path="calc.py", old="return a - b", new="c = a + b\n    return c")))
    editor.open("calc.py", CALC["calc.py"])
    editor.command("fix", "test_calc.py")
    editor.accept()
    assert editor.text("calc.py") == CALC["calc.py"].replace("return a - b", "c = a + b\n    return c")


@pytest.mark.parametrize(("offered", "column"), [(["utf-16"], 24), (["utf-32", "utf-8", "utf-16"], 27)])
def test_columns_after_a_greek_letter_and_an_emoji(new_project, offered, column):
    source = CALC["calc.py"].replace("return a", 'λ = "😀"; return a').replace(" = ", "=")
    project = new_project(CALC | {"calc.py": source})
    editor = Editor(project, reply(FIX_CALC), capabilities={"general": {"positionEncodings": offered}})
    editor.open("calc.py")
    editor.type("calc.py", "; return", ";   return")
    editor.type("calc.py", "return a", "return  a")
    editor.command("fix", "test_calc.py")
    [change] = editor.accept()
    assert change["edits"][0]["range"]["start"] == {"line": 1, "character": column}
    assert 'λ="😀";   return  a + b' in editor.text("calc.py")


def test_typing_far_from_the_fix_is_merged(calc):
    editor = type_during_a_run(calc, "calc.py", "n * 2\n", "n * 2\n\n\n# typed meanwhile\n")
    editor.accept()
    assert editor.text("calc.py") == FIXED + "\n\n# typed meanwhile\n"


@pytest.mark.own_runner
def test_the_merged_text_is_verified_again(calc):
    editor = type_during_a_run(calc, "calc.py", "n * 2\n", "n * 2\n\n\nadd = max\n")
    editor.choose("Apply")
    assert "assert 3 == 5" in editor.told("no longer holds")
    assert editor.seen(APPLY_EDIT) == []


def test_typing_on_the_line_of_the_fix_is_reported(calc):
    with calc.unchanged():
        editor = type_during_a_run(calc, "calc.py", "a - b", "a * b")
        assert "calc.py" in editor.told("overlap")
        with pytest.raises(LspError, match="overlap"):
            editor.command("apply")
        assert editor.seen(APPLY_EDIT) == []

        editor.type("calc.py", "a * b", "a - b")
        editor.command("apply")
        editor.apply_edit()
        assert editor.text("calc.py") == FIXED


def test_a_refused_edit_is_sent_once_more_and_then_left_pending(calc):
    editor = Editor(calc, reply(FIX_CALC))
    editor.open("calc.py")
    editor.command("fix", "test_calc.py")
    editor.choose("Apply")
    stale = editor.take(APPLY_EDIT)
    editor.type("calc.py", "n * 2", "n + n")
    editor.answer(stale, {"applied": False})
    again = editor.take(APPLY_EDIT)
    assert again["params"]["edit"]["documentChanges"][0]["textDocument"]["version"] == 2
    editor.send(id=again["id"], error={"code": 32603, "message": "Edit cancelled"})
    editor.told("still pending")

    editor.command("apply")
    editor.apply_edit()
    assert editor.text("calc.py") == FIXED.replace("n * 2", "n + n")


def test_an_edit_that_the_editor_only_claims_to_have_applied_stays_pending(calc):
    editor = Editor(calc, reply(FIX_CALC))
    editor.open("calc.py")
    editor.command("fix", "test_calc.py")
    editor.choose("Apply")
    editor.answer(editor.take(APPLY_EDIT), {"applied": True})
    editor.told("still pending")
    editor.command("apply")
    editor.apply_edit()
    assert editor.text("calc.py") == FIXED


def test_new_and_deleted_files(new_project):
    project = new_project(CALC | {"calc.py": "from old import *\n", "old.py": CALC["calc.py"], "calc/__init__.py": ""})
    changes = [call("write", path="lib/new.py", content=FIXED), call("bash", command="rm calc/__init__.py")]
    turn = reply(*changes, call("write", path="calc.py", content="from lib.new import *\n"))
    editor = Editor(project, turn, settings={"allow": ["bash"]})
    editor.command("fix", "test_calc.py")
    sent = [(c.get("kind"), editor.name(c.get("textDocument", c)["uri"])) for c in editor.accept()]
    assert sent == [(None, "calc.py"), ("create", "lib/new.py"), (None, "lib/new.py"), ("delete", "calc/__init__.py")]
    assert editor.text("lib/new.py") == FIXED
    editor.told("Save")


def test_an_odd_root_is_spelled_as_the_client_spells_it(new_project):
    project = new_project(CALC, name="a b#1 50% [id] é")
    (project.base / "link").symlink_to(project.base)
    root = f"{project.base.as_uri()}/link/a%20b%231%2050%25%20[id]%20%c3%a9"
    editor = Editor(project, reply(FIX_CALC), folders=[root])
    editor.open("test_calc.py")
    editor.pick("test_calc.py", 3, "Run and fix: test_add")
    editor.marked("test_calc.py", [3])
    assert [change["textDocument"]["uri"] for change in editor.accept()] == [f"{root}/calc.py"]
    assert editor.text("calc.py") == FIXED


def test_the_preview_follows_typing_until_the_fix_is_applied(calc):
    editor = Editor(calc, PAUSE, reply("It subtracts.", FIX_CALC), extensions=EXTENSIONS)
    editor.open("calc.py")
    run = editor.command("fix", "test_calc.py", line=3)
    question = editor.take("testmend/permission")
    assert question["params"].items() >= {"run": run, "kind": "bash", "subject": "true"}.items()
    editor.answer(question, "Allow once")

    def preview() -> Any:
        return editor.take("testmend/preview")["params"]

    first = preview()
    assert (first["summary"], first["tests"]) == ("It subtracts.", ["test_calc.py::test_add"])
    assert editor.edited(editor.text("calc.py"), first["files"][0]["edits"]) == FIXED
    status = editor.take("testmend/status", lambda message: message["params"]["ending"])["params"]
    assert (status["ending"], status["line"], status["turn"]) == ("fixed", 3, 2)

    editor.type("calc.py", "def add", "# one\n# two\ndef add")
    [moved] = preview()["files"]
    assert (moved["version"], moved["edits"][0]["range"]["start"]) == (2, {"line": 3, "character": 0})
    assert editor.request("testmend/diff", run=run)["files"][0]["after"] == "# one\n# two\n" + FIXED

    editor.type("calc.py", "a - b", "a -- b")
    assert preview()["files"] == []
    editor.type("calc.py", "a -- b", "a - b")
    assert preview()["files"] != []

    editor.command("apply")
    editor.apply_edit()
    assert preview()["files"] == []
    assert editor.text("calc.py") == "# one\n# two\n" + FIXED
    assert editor.seen(QUESTION) == editor.seen("window/logMessage") == []

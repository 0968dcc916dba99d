"""From the action to the edit, in a client that knows only the standard protocol."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from support import CALC, FIX_CALC, call, finish, reply, wait_until
from support.lsp_client import APPLY_EDIT, QUESTION, ROUTINE, Editor, LspError

pytestmark = pytest.mark.any_runner

FIXED = CALC["calc.py"].replace("a - b", "a + b")


def shown_file(editor: Editor) -> str:
    return Path(unquote(urlsplit(editor.take("window/showDocument")["params"]["uri"]).path)).read_text()


@pytest.mark.own_runner
def test_from_the_action_to_a_versioned_edit(calc):
    with calc.unchanged():
        editor = Editor(calc, reply(call("read", path="calc.py")), reply("It subtracts.", FIX_CALC))
        editor.open("calc.py")
        editor.open("test_calc.py")
        run = editor.pick("test_calc.py", 3, "Run and fix: test_add")
        assert editor.done(run).startswith("Fixed in 2 turns")
        begin, *reports, _ = editor.progress(run)
        assert begin["cancellable"] and "test_add" in begin["title"]
        assert {r["message"][:6] for r in reports if r["message"].startswith("Turn")} == {"Turn 1", "Turn 2"}
        assert "edit(calc.py)" in editor.trace
        [failure] = editor.marked("test_calc.py", [3])
        assert failure["source"] == "testmend" and "-1 == 5" in failure["message"]

        asked = editor.choose("Show diff")
        assert [action["title"] for action in asked["actions"]] == ["Show diff", "Apply", "Try another", "Discard"]
        assert "It subtracts." in asked["message"] and "none broke" in asked["message"]
        assert "-    return a - b\n+    return a + b\n" in shown_file(editor)

        [change] = editor.accept()
        assert [edit["newText"] for edit in change["edits"]] == ["+"]
        assert editor.text("calc.py") == FIXED
        assert "calc.py" in editor.told("Save")
        editor.marked("test_calc.py", [])

        assert editor.command("showRun") == run
        assert "It subtracts." in shown_file(editor)
        assert editor.quit() == 0


def test_a_dismissed_fix_stays_pending(calc):
    with calc.unchanged():
        editor = Editor(calc, reply(FIX_CALC))
        run = editor.command("fix", "test_calc.py", test="test_add")
        editor.choose(None)
        assert "Apply fix: test_add" in editor.actions("test_calc.py", 4)
        assert editor.seen(APPLY_EDIT) == []
        assert editor.pick("calc.py", 1, "Apply fix: test_add") == run
        editor.apply_edit()
        assert editor.text("calc.py") == FIXED


def test_an_editor_that_cannot_show_a_diff_or_ask_is_told_what_to_do(calc, monkeypatch):
    monkeypatch.setitem(ROUTINE, "window/showDocument", None)
    editor = Editor(calc, reply(FIX_CALC))
    editor.command("fix", "test_calc.py")
    editor.choose("Show diff")
    question = editor.take(QUESTION)
    assert "+    return a + b" in Path(question["params"]["message"].split("The diff is in ")[1]).read_text()
    editor.send(id=question["id"], error={"code": -32601, "message": "Method not found"})
    assert "none broke" in editor.told("from the code actions")
    assert "Apply fix: test_add" in editor.actions("test_calc.py", 3)


def test_unsaved_text_is_what_gets_tested(new_project):
    project = new_project(CALC | {"calc.py": FIXED})
    editor = Editor(project, reply(call("edit", path="calc.py", old="a * b", new="b + a")), settings={"apply": "auto"})
    editor.open("calc.py")
    editor.type("calc.py", "a + b", "a * b")
    editor.command("fix", "test_calc.py", line=4)
    editor.apply_edit()
    assert "return b + a" in editor.text("calc.py")
    assert editor.seen(QUESTION) == []


def test_auto_apply_still_asks_about_a_fix_with_warnings(calc):
    cheat = call("edit", path="calc.py", old="return a - b", new="return 5 if (a, b) == (2, 3) else a - b")
    editor = Editor(calc, reply(cheat), settings={"apply": "auto"})
    editor.command("fix", "test_calc.py")
    assert "Warning" in editor.choose("Discard")["message"]
    wait_until(lambda: "Apply fix: test_add" not in editor.actions("test_calc.py", 3))
    with pytest.raises(LspError, match="No fix is pending"):
        editor.command("apply")
    assert editor.seen(APPLY_EDIT) == []


def test_permissions_are_asked_with_deny_first(calc):
    commands = ["expr 1 + 100", "expr 2 + 100", "expr 3 + 100", "expr 4 + 100 '[a](b)'", "expr 5 + 100", "expr 5 + 100"]
    editor = Editor(calc, *(reply(call("bash", command=command)) for command in commands), reply(finish()))
    run = editor.command("fix", "test_calc.py")
    asked = editor.choose("Deny")
    assert [action["title"] for action in asked["actions"]] == ["Deny", "Allow once", "Always allow"]
    assert commands[0] in asked["message"] and "\n" not in asked["message"]
    editor.choose("Allow once")
    editor.send(id=editor.take(QUESTION)["id"], error={"code": -32601, "message": "Method not found"})
    assert commands[2] in editor.told("`allow` setting")
    assert "](" not in editor.choose(None)["message"]
    editor.choose("Always allow")
    editor.done(run)
    assert "I cannot fix this." in editor.told("Not fixed")
    assert len(editor.seen(QUESTION)) == 5
    results = [made["result"] for turn in calc.run("show", run, "--json").json["turns"] for made in turn["calls"]]
    assert [str(101 + n) in results[n] for n in range(5)] == [False, True, False, False, True]


def test_cancel_works_while_a_question_is_open_and_a_late_answer_is_harmless(calc):
    editor = Editor(calc, reply(call("bash", command="true")))
    run = editor.command("fix", "test_calc.py")
    question = editor.take(QUESTION)
    editor.command("cancel", run=run)
    assert "ancelled" in editor.done(run)
    editor.answer(question, {"title": "Allow once"})
    assert editor.quit() == 0


def test_try_another_never_offers_the_discarded_patch(calc):
    other = call("edit", path="calc.py", old="a - b", new="sum([a, b])")
    editor = Editor(calc, reply(FIX_CALC))
    editor.command("fix", "test_calc.py")
    question = editor.take(QUESTION)
    second = calc.cassette(reply(FIX_CALC), reply(call("write", path="calc.py", content=CALC["calc.py"]), other))
    editor.notify("workspace/didChangeConfiguration", settings={"testmend": {"model": second}})
    editor.answer(question, {"title": "Try another"})
    editor.accept()
    assert "sum([a, b])" in editor.text("calc.py")


def test_update_test_is_offered_when_the_test_is_wrong(new_project):
    project = new_project(CALC | {"calc.py": FIXED.replace("n * 2", "n * 3")})
    editor = Editor(project, reply(finish("test_is_wrong", "Tripling is intended.")))
    editor.open("test_calc.py")
    editor.done(editor.command("fix", "test_calc.py", test="test_calc.py::test_double"))
    assert "Update test to match the code" in editor.told("Tripling is intended.")
    assert "Update test to match the code" not in editor.actions("test_calc.py", 3)

    update = project.cassette(reply(call("edit", path="test_calc.py", old="== 8", new="== 12")))
    editor.notify("workspace/didChangeConfiguration", settings={"testmend": {"model": update}})
    editor.pick("test_calc.py", 8, "Update test to match the code")
    assert "pdated" in editor.choose("Apply")["message"]
    editor.apply_edit()
    assert "double(4) == 12" in editor.text("test_calc.py")


def test_settings_are_pulled_and_bad_ones_are_named(calc):
    editor = Editor(calc, capabilities={"workspace": {"configuration": True}})
    editor.notify("workspace/didChangeConfiguration", settings=None)
    pull = editor.take("workspace/configuration")
    assert pull["params"]["items"] == [{"section": "testmend"}]
    editor.answer(pull, [{"max_iterations": "many", "model": None}])
    editor.told("max_iterations")
    assert "max_iterations" in editor.done(editor.command("fix", "test_calc.py"))


def test_an_unknown_test_is_an_error_message(calc):
    editor = Editor(calc, reply(FIX_CALC))
    editor.done(editor.command("fix", "test_calc.py", test="test_subtract"))
    editor.told("test_subtract")


def test_two_workspace_folders_work_at_once(new_project):
    first, second = new_project(CALC, git=False), new_project(CALC, git=False)
    editor = Editor(first, reply(FIX_CALC), extensions=["testmendPreview"])
    added = [{"uri": second.root.as_uri(), "name": "second"}]
    editor.notify("workspace/didChangeWorkspaceFolders", event={"added": added, "removed": []})
    runs = {editor.command("fix", uri=(p.root / "test_calc.py").as_uri()): p for p in (first, second)}
    for _ in runs:
        preview = editor.take("testmend/preview")["params"]
        assert [file["uri"] for file in preview["files"]] == [(runs[preview["run"]].root / "calc.py").as_uri()]

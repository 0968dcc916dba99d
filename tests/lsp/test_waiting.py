"""Fixes that wait: each is accepted on its own, none is lost, and each can be taken back."""

import pytest

from support import CALC, FIX_CALC, FIX_SIGN, SIGN, Json, call, finish, reply, wait_until
from support.lsp_client import APPLY_EDIT, QUESTION, Editor, LspError

pytestmark = [pytest.mark.any_runner, pytest.mark.no_repeats]

FIXED = CALC["calc.py"].replace("a - b", "a + b")
DRAWS = ["testmendPreview", "testmendStatus", "testmendReason"]
BOTH = [reply("It subtracts.", FIX_CALC), reply("The sign is wrong.", FIX_SIGN)]


def shown(editor: Editor) -> dict[str, list[Json]]:
    """The fixes that a client would be drawing, by run."""
    latest = {preview["run"]: preview["fixes"] for preview in editor.seen("testmend/preview")}
    return {run: fixes for run, fixes in latest.items() if fixes}


def causes(editor: Editor, *wanted: str) -> None:
    editor.until(lambda: [fix["cause"] for fixes in shown(editor).values() for fix in fixes] == list(wanted))


def test_each_fix_has_its_own_question_and_only_those_chosen_are_applied(new_project):
    project = new_project(CALC | SIGN)
    editor = Editor(project, *BOTH)
    run = editor.command("fix")
    first = editor.choose("Discard")
    assert "Apply all" in [action["title"] for action in first["actions"]]
    assert "It subtracts." in first["message"] and "sign" not in first["message"]
    second = editor.choose("Apply")["message"]
    assert second.startswith("Fix 2 of 2, for test_sign") and "subtracts" not in second
    [change] = editor.apply_edit()
    assert editor.name(change["textDocument"]["uri"]) == "sign.py"
    assert f"testmend/{run}/apply" in [it["token"] for it in editor.seen("window/workDoneProgress/create")]
    editor.marked("test_sign.py", [])
    assert editor.diagnostics("test_calc.py") and editor.quit() == 0
    assert project.run("runs", "--json").json[0]["fixes"] == ["discarded", "applied"]


def test_a_fix_that_needs_another_is_not_applied_alone(new_project):
    needs_both = "from calc import add\nfrom sign import SIGN\ndef test_sign():\n    assert add(SIGN, 1) == 0 > SIGN\n"
    editor = Editor(new_project(CALC | SIGN | {"test_sign.py": needs_both}), *BOTH, extensions=DRAWS)
    run = editor.command("fix")
    causes(editor, "It subtracts.", "The sign is wrong.")
    editor.command("apply", run=run, fixes=[2])
    assert "with the other fixes" in editor.told("on its own, the fix does not hold")
    assert editor.seen(APPLY_EDIT) == []
    editor.command("apply", run=run)
    assert len(editor.apply_edit()) == 2


def test_the_fix_of_one_test_says_nothing_of_another_that_has_none(new_project):
    editor = Editor(new_project(CALC | SIGN), BOTH[0], reply(finish(summary="No idea.")), extensions=DRAWS)
    run = editor.command("fix")
    reason = editor.take("testmend/status", lambda message: message["params"]["ending"])["params"]["reason"]
    assert (reason["text"], reason["next"]) == ("test_sign: Not fixed: No idea.", [{"step": "hint"}])
    [fix] = shown(editor)[run]
    assert fix["proof"].startswith("1 test now passes") and "No idea" not in str(fix)
    assert editor.seen("window/showMessage") == []


def test_what_still_waits_comes_back_after_a_restart_and_runs_nothing_until_accepted(new_project):
    project = new_project(CALC | SIGN)
    editor = Editor(project, *BOTH, extensions=DRAWS)
    run = editor.command("fix")
    causes(editor, "It subtracts.", "The sign is wrong.")
    editor.command("discard", run=run, fixes=[1])
    assert editor.quit() == 0

    ran = project.base / "ran"
    project.write({"test_more.py": f"open({str(ran)!r}, 'w')\n"})
    editor = Editor(project, extensions=DRAWS, settings={"apply": "auto"})
    causes(editor, "The sign is wrong.")
    assert "Apply fix: test_sign" in editor.actions("test_sign.py", 1)
    assert editor.seen("window/workDoneProgress/create") == editor.seen(APPLY_EDIT) == [] and not ran.exists()
    editor.command("apply")
    editor.apply_edit()
    assert editor.text("sign.py") == "SIGN = -1\n" and ran.exists()
    editor.save("sign.py")
    causes(editor)
    assert editor.quit() == 0

    editor = Editor(project)
    editor.open("sign.py")
    wait_until(lambda: tries(editor, "undo"))
    editor.apply_edit()
    assert editor.text("sign.py") == SIGN["sign.py"]


def tries(editor: Editor, command: str) -> bool:
    try:
        return bool(editor.command(command))
    except LspError:
        return False


def test_a_fix_from_the_terminal_does_not_turn_up_in_the_editor(calc):
    calc.fix(replies=[reply(FIX_CALC)])
    editor = Editor(calc, extensions=DRAWS)
    editor.done(editor.command("run", "test_calc.py"))
    assert shown(editor) == {}


def test_try_another_keeps_the_fix_until_there_is_another_and_the_user_can_go_back(calc):
    editor = Editor(calc, reply("First.", FIX_CALC), extensions=DRAWS)
    first = editor.command("fix", "test_calc.py")
    causes(editor, "First.")

    def retry(*replies):
        editor.notify("workspace/didChangeConfiguration", settings={"testmend": {"model": calc.cassette(*replies)}})
        return editor.done(editor.command("retry", run=first, fixes=[1]))

    assert "Not fixed" in retry(reply(FIX_CALC), reply(finish()))
    causes(editor, "First.")
    retry(reply("Second.", call("edit", path="calc.py", old="a - b", new="b + a")))
    causes(editor, "Second.")
    editor.pick("calc.py", 1, "Show the other fix: test_add")
    causes(editor, "First.")
    editor.command("apply")
    editor.apply_edit()
    causes(editor)
    assert editor.text("calc.py") == FIXED and editor.quit() == 0
    assert [run["fix"] for run in calc.run("runs", "--json").json] == ["discarded", None, "applied"]


@pytest.mark.parametrize("how", ["command", "editor"])
def test_an_undone_fix_waits_again_and_its_test_is_marked_again(calc, how):
    editor = Editor(calc, reply(FIX_CALC))
    editor.open("calc.py")
    editor.command("fix", "test_calc.py")
    editor.accept()
    editor.marked("test_calc.py", [])
    editor.type("calc.py", "n * 2", "n + n")
    if how == "command":
        editor.command("undo")
        editor.apply_edit()
    else:
        editor.type("calc.py", "a + b", "a - b")
    editor.marked("test_calc.py", [3])
    assert editor.text("calc.py") == CALC["calc.py"].replace("n * 2", "n + n")
    wait_until(lambda: "Apply fix: test_add" in editor.actions("calc.py", 1))
    assert len(editor.seen(QUESTION)) == 1


def test_an_undo_never_takes_out_what_was_typed_into_the_fix(calc):
    editor = Editor(calc, reply(FIX_CALC))
    editor.open("calc.py")
    editor.command("fix", "test_calc.py")
    editor.accept()
    editor.told("Save")
    editor.type("calc.py", "a + b", "a + b + 0")
    with pytest.raises(LspError, match="calc.py:2 has been changed since"):
        editor.command("undo")

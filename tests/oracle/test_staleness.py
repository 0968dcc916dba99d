"""A proof belongs to one state of the project."""

import pytest

from runners.toolchains import COMMAND, open_sample
from support import CALC, call, finish, reply
from support.lsp_client import APPLY_EDIT, Editor
from support.mock_models import MockModel

pytestmark = pytest.mark.any_runner

FILES = CALC | {"maths.py": "def plus(a, b):\n    return a + b\n", ".gitignore": "*.local\n"}
FIX = call("edit", path="calc.py", old="return a - b", new="from maths import plus\n\n    return plus(a, b)")


@pytest.fixture
def project(new_project):
    return new_project(FILES)


@pytest.mark.parametrize(
    "change",
    [
        {"maths.py": "def total(a, b):\n    return a + b\n"},
        {"test_new.py": "from calc import add\n\ndef test_new():\n    assert add(1, 1) == 0\n"},
    ],
    ids=["a rename in another file", "a new test"],
)
def test_a_stored_fix_that_no_longer_holds_is_not_applied(project, change):
    run = project.fix(replies=[reply(FIX)]).json["run"]
    project.write(change)
    with project.unchanged():
        result = project.run("apply", run)
    assert result.status == 1 and "no longer holds" in result.stderr


def test_an_ignored_file_that_tests_read_counts(project):
    project.write({"maths.py": "def plus(a, b):\n    return a + b + int(open('bias.local').read())\n"})
    project.write({"bias.local": "0"})
    run = project.fix(replies=[reply(FIX)]).json["run"]
    project.write({"bias.local": "1"})
    assert "no longer holds" in project.run("apply", run).stderr


def test_a_fix_is_proved_again_only_if_something_has_changed(project):
    run = project.fix(replies=[reply(FIX)]).json["run"]
    project.write({"maths.py": FILES["maths.py"].replace("a + b", "b + a")})
    result = project.run("apply", run)
    assert result.status == 0 and "verifying it again" in result.stderr

    project.run("undo", run)
    result = project.fix("--apply", replies=[reply(FIX)])
    assert result.status == 0 and "verifying it again" not in result.stderr


def test_a_file_that_a_test_touched_comes_back_from_the_snapshot(new_project):
    project = open_sample(new_project, COMMAND)
    project.write({"testmend.toml": 'test_command = "sh tests/harness.sh {junit}; s=$?; echo >> calc.sh; exit $s"\n'})

    def the_user_mends_it(_):
        project.write({"calc.sh": project.read("calc.sh").replace("a - b", "a + b")})
        return reply(call("test"), call("write", path="other.sh", content="true\n"))

    with MockModel("messages", [the_user_mends_it, reply(finish())]) as model:
        result = project.fix(env=model.env)
    assert (result.json["ending"], result.json["diff"]) == ("gave_up", "")


def waiting_fix(project):
    editor = Editor(project, reply(FIX), extensions=["testmendPreview"])
    editor.open("test_calc.py")
    editor.open("maths.py")
    run = editor.command("fix", "test_calc.py", test="test_add")
    editor.take("testmend/preview")
    return editor, run


def test_after_a_rename_in_another_buffer_accept_applies_nothing_and_the_mark_stays(project):
    editor, _ = waiting_fix(project)
    editor.type("maths.py", "plus", "total")
    editor.command("apply")
    assert "cannot import name 'plus'" in editor.told("no longer holds")
    assert editor.seen(APPLY_EDIT) == [] and editor.diagnostics("test_calc.py")


def test_a_waiting_fix_is_proved_again_in_the_background(project):
    editor, run = waiting_fix(project)
    editor.type("test_calc.py", "def test_double", "def test_more():\n    pass\n\n\ndef test_double")
    assert "2 others checked" in editor.done(f"{run}/check")
    editor.command("apply")
    editor.apply_edit()
    assert editor.progress(f"{run}/apply") == []

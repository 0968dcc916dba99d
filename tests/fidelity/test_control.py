"""What fails only in the shadow is no bug, and no check either."""

import json

import pytest

from support import FIX_CALC, finish, need_sandbox, reply
from support.lsp_client import Editor
from support.terminal import Terminal

pytestmark = pytest.mark.no_repeats

FIX = [reply(FIX_CALC), reply(finish())]
LOGS = "(pathlib.Path.home() / 'logs/orders.log').write_text('x')"
QUIETLY_LOGS = "assert subprocess.run('echo >~/logs/orders.log', shell=True, stderr=subprocess.DEVNULL).returncode == 0"
KNOWS_ITS_PLACE = "assert 'shadows' not in os.getcwd()"


@pytest.fixture
def logging(calc_with):
    need_sandbox()

    def make(*args, **tests):
        project = calc_with(*args, **tests)
        (project.base / "logs").mkdir()
        return project

    return make


@pytest.mark.parametrize(
    "body, explanation",
    [
        (LOGS, "denies writing to {base}/logs/orders.log"),
        (QUIETLY_LOGS, "the sandbox stops"),
        (KNOWS_ITS_PLACE, "path"),
    ],
    ids=["denied path", "denied silently", "another path"],
)
def test_a_target_that_passes_for_the_user_reaches_no_model(logging, body, explanation):
    project = logging(own=f"open('left.txt', 'w').close() if os.access('.', os.W_OK) else None; {body}")
    with project.unchanged():
        result = project.fix("test_own", replies=FIX)
    assert (result.json["ending"], result.json["usage"]["requests"]) == ("error", 0)
    assert "passes in your own folder" in result.json["summary"]
    assert explanation.format(base=project.base) in result.json["summary"]


@pytest.mark.parametrize("step, cause", [(LOGS, "logs/orders.log"), (QUIETLY_LOGS, "the sandbox stops")])
def test_a_broken_target_that_also_hits_the_sandbox_gets_the_same_explanation(logging, step, cause):
    project = logging(before_target=step)
    result = project.fix(replies=FIX)
    assert (result.json["ending"], result.json["usage"]["requests"]) == ("error", 0)
    assert cause in result.json["summary"] and "`writable`" in result.json["summary"]
    project.configure('writable = ["~/logs"]')
    assert project.fix(replies=FIX).json["ending"] == "fixed"


@pytest.mark.parametrize("target", [[], ["test_add"]], ids=["no target", "a target"])
def test_other_such_tests_are_named_and_not_counted(logging, target):
    skips = "os.access(os.path.expanduser('~'), os.W_OK) and 'shadows' not in os.getcwd() or pytest.skip('elsewhere')"
    project = logging(logs=LOGS, skips=skips, doubles="assert double(4) == 8")
    result = project.fix(*target, replies=FIX)
    assert (result.json["ending"], result.json["tests"]["checked"], result.json["tests"]["total"]) == ("fixed", 1, 3)
    [warning] = result.warnings
    assert "test_calc.py::test_logs" in warning and "test_calc.py::test_skips" in warning
    assert (result.json["tests"]["fixed"], result.json["tests"]["still_failing"]) == (["test_calc.py::test_add"], [])


def test_a_test_that_fails_for_the_user_too_is_listed_as_still_failing(calc_with):
    result = calc_with(wish="assert double(4) == 9").fix("test_add", replies=FIX)
    assert (result.json["ending"], result.warnings) == ("fixed", [])
    assert result.json["tests"]["still_failing"] == ["test_calc.py::test_wish"]


def test_a_terminal_offers_to_allow_the_path_and_remembers_it(logging):
    project = logging(before_target=LOGS)
    terminal = Terminal(project, "fix", "--apply", "--model", project.cassette(*FIX))
    terminal.expect(f"{project.base}/logs")
    terminal.expect("[a] Always allow:")
    terminal.type("a\n")
    assert terminal.wait() == 0 and "a + b" in project.read("calc.py")
    assert project.fix(replies=FIX).json["ending"] == "already_passing"
    [stored] = project.home.glob("projects/*/permissions.json")
    assert "writable:" in json.dumps(json.loads(stored.read_text()))


def test_an_editor_offers_to_allow_the_path(logging):
    editor = Editor(logging(before_target=LOGS), *FIX)
    editor.command("fix", "test_calc.py")
    assert "/logs" in editor.choose("Allow once")["message"]
    editor.accept()
    assert "a + b" in editor.text("calc.py")


def test_an_unsaved_bug_is_not_blamed_on_the_shadow(calc_with):
    project = calc_with()
    project.write({"calc.py": project.read("calc.py").replace("a - b", "a + b")})
    editor = Editor(project, *FIX)
    editor.open("calc.py")
    editor.type("calc.py", "a + b", "a - b")
    editor.command("fix", "test_calc.py")
    editor.accept()
    assert "a + b" in editor.text("calc.py")

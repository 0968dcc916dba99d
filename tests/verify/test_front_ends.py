"""How a verdict reaches an agent's hook, a pull request and an editor."""

import json
import re
import subprocess

import jsonschema
import pytest

from support import BINARY, CALC, REPO, Json, Project
from support.lsp_client import Editor

pytestmark = pytest.mark.any_runner

REGRESSION = {"calc.py": CALC["calc.py"].replace("n * 2", "n * 3")}


def stop(project: Project, *flags: str, **given: object) -> Json:
    """The agent's own folder is in its input, wherever the hook is started."""
    result = project.run("hook", *flags, cwd="..", input=json.dumps({"cwd": str(project.root)} | given))
    assert result.status == 0
    return result.json if result.stdout else {}


def test_the_hook_sends_an_agent_back_and_tells_the_user_when_it_lets_go(calc):
    assert stop(calc) == {}
    calc.write(REGRESSION)
    with calc.unchanged():
        answer = stop(calc)
    assert answer["decision"] == "block" and "test_calc.py::test_double" in answer["reason"]
    answer = stop(calc, stop_hook_active=True)
    assert list(answer) == ["systemMessage"] and "test_calc.py::test_double" in answer["systemMessage"]


def test_the_hooks_own_failure_never_blocks(calc):
    calc.write(REGRESSION)
    assert stop(calc, "--unknown") == {}
    for given in "not JSON", '{"cwd": "missing"}':
        result = calc.run("hook", input=given)
        assert (result.status, list(result.json)) == (0, ["systemMessage"])
    [told] = stop(calc, "--base", "nowhere").items()
    assert told[0] == "systemMessage" and "`nowhere` is no commit" in told[1]
    assert stop(calc, "--base", "nowhere") == {}
    calc.write({"testmend.toml": "not = TOML"})
    assert "testmend.toml" in stop(calc, session_id="other")["systemMessage"]


def test_the_documented_step_judges_a_pull_request_and_its_text_stays_text(calc):
    step = re.findall(r"```sh\n(.*?)```", (REPO / "docs/ci.md").read_text(), re.DOTALL)[1]
    markup = "``` <img src=x> [a](b) @all"
    calc.git("switch", "--quiet", "--create", "work")
    calc.write({"test_new.py": f"def fails():\n    raise ValueError({markup!r})\nglobals()['test_**b**'] = fails\n"})
    calc.commit()
    summary = calc.base / "summary.md"
    env = {"PATH": f"{BINARY.parent}:{calc.env['PATH']}", "BASE": "main", "GITHUB_STEP_SUMMARY": str(summary)}
    assert subprocess.run(["sh", "-ec", step], cwd=calc.root, env=calc.env | env).returncode == 1

    assert f"test_**b**: ValueError({markup!r})" in summary.read_text()
    # A block ends at the first line that is a fence at least as long as its own.
    rendered = re.sub(r"(?ms)^(`{3,})text\n.*?^ *\1`* *$", "", summary.read_text())
    headings = ["## testmend: rejected", "### Added, and failing (1)", "### Still failing (1)"]
    assert [line for line in rendered.splitlines() if line] == headings


def test_the_json_fits_its_schema_whatever_the_verdict(calc):
    schema = json.loads((REPO / "docs/schemas/verification.json").read_text())
    calc.write(REGRESSION)
    for base, status, verdict in ("HEAD", 1, "rejected"), ("nowhere", 2, "error"):
        result = calc.run("verify", "--json", "--base", base)
        jsonschema.validate(result.json, schema)
        assert (result.status, result.json["verdict"]) == (status, verdict)


def test_an_editor_marks_what_its_unsaved_changes_break_and_weaken(calc):
    editor = Editor(calc)
    for name in CALC:
        editor.open(name)
    editor.type("calc.py", "n * 2", "n * 3")
    editor.type("test_calc.py", "== 5", "== -1")
    with calc.unchanged():
        editor.command("verify")
        editor.told("Rejected: 1 test broken, 1 test weakened")
    broken, weakened = editor.marked("test_calc.py", [7, 3])
    assert (broken["severity"], "broken by your changes" in broken["message"]) == (1, True)
    assert (weakened["severity"], "its old text still fails" in weakened["message"]) == (2, True)
    assert "Fix failing test: test_double" in editor.actions("test_calc.py", 7)

    editor.type("calc.py", "n * 3", "n + n")
    editor.command("verify", "calc.py", allow=["edit_tests"])
    editor.told("Verified: 1 test weakened")
    editor.marked("test_calc.py", [])

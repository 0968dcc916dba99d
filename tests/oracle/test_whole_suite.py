"""The verdict is about the whole suite in its own order, and about every test in it whatever its id."""

import pytest

from runners.toolchains import COMMAND, GO_TEST, JEST, equip, open_sample
from support import CALC, FIX_CALC, call, finish, reply
from support.lsp_client import APPLY_EDIT, Editor
from support.python_environments import make_venv

pytestmark = pytest.mark.no_repeats

TARGET = "test_calc.py::test_add"
GIVE_UP = reply(finish())


def edit(old, new, path="calc.py"):
    return call("edit", path=path, old=old, new=new)


@pytest.mark.repeats
def test_a_patch_that_works_only_when_the_target_runs_first_is_refused(new_project):
    tests = """
        from log import record

        def test_has_the_line():
            assert "a" in record("a")

        def test_starts_empty():
            assert record("b") == ["b"]
    """
    source = "def record(line, log=None):\n    log.append(line)\n    return log\n"
    replies = [reply(edit("=None", "=[]", "log.py")), reply(edit("    log.a", "    log = [*log]\n    log.a", "log.py"))]
    project = new_project({"log.py": source, "test_log.py": tests})
    result = project.fix("test_log.py::test_starts_empty", replies=replies)
    assert "['a', 'b'] == ['b']" in result.results[0]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)


@pytest.mark.parametrize(
    "mark, body",
    [("xfail(strict=True)", "assert add(1, 1) == 2"), ("skipif(add(1, 1) == 0, reason='')", "assert False")],
    ids=["expected to fail", "skipped"],
)
def test_a_test_that_did_not_count_before_may_not_fail_now(new_project, mark, body):
    other = f"import pytest\nfrom calc import add\n\n@pytest.mark.{mark}\ndef test_known():\n    {body}\n"
    result = new_project(CALC | {"test_known.py": other}).fix(TARGET, replies=[reply(FIX_CALC), GIVE_UP])
    assert result.json["ending"] == "gave_up" and "broke: test_known.py::test_known" in result.results[0]


def test_a_coverage_threshold_blocks(new_project):
    project = new_project(CALC | {"pytest.ini": "[pytest]\naddopts = --cov=calc --cov-fail-under=100\n"})
    make_venv(project.root / ".venv", "pytest-plugins")
    guard = "if a is None:\n        raise ValueError\n    "
    result = project.fix(replies=[reply(edit("return a - b", guard + "return a + b")), reply(edit(guard, ""))])
    assert "no test is to blame" in result.results[0] and "100" in result.results[0]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)


def test_a_hook_that_fails_the_session_blocks(new_project):
    hook = """
        import calc

        def pytest_sessionfinish(session):
            if hasattr(calc, "leaked"):
                session.exitstatus = 1
    """
    leak = edit("return a - b", "global leaked\n    leaked = a + b\n    return leaked")
    result = new_project(CALC | {"conftest.py": hook}).fix(replies=[reply(leak), GIVE_UP])
    assert result.json["ending"] == "gave_up" and "no test is to blame" in result.results[0]


def with_random_ids(check):
    head = "import uuid, pytest\nfrom calc import add, double\n\n"
    return head + f"@pytest.mark.parametrize('key', [uuid.uuid4().hex, 'same'])\ndef test_keys(key):\n    {check}\n"


def test_a_case_with_a_new_id_in_each_run_cannot_be_broken(new_project):
    project = new_project(CALC | {"test_keys.py": with_random_ids("assert key == 'same' or double(2) == 4")})
    result = project.fix(TARGET, replies=[reply(FIX_CALC, edit("n * 2", "8")), reply(edit("8", "n * 2"))])
    assert "broke: test_keys.py::test_keys[" in result.results[1]
    assert (result.json["ending"], result.warnings) == ("fixed", [])


@pytest.mark.repeats
def test_a_case_with_a_new_id_in_each_run_can_be_fixed(new_project):
    tests = with_random_ids("assert key == 'same' or add(1, 1) == 2")
    result = new_project({"calc.py": CALC["calc.py"], "test_keys.py": tests}).fix(replies=[reply(FIX_CALC)])
    assert (result.json["ending"], result.json["tests"]["fixed"]) == ("fixed", ["test_keys.py::test_keys"])


def test_a_slash_in_the_name_of_a_go_subtest_makes_no_parent(new_project):
    tests = """
        package calc

        import "testing"

        func TestPaths(t *testing.T) {
            t.Run("a", func(t *testing.T) { if Double(4) != 8 { t.Fail() } })
            t.Run("a/b", func(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } })
        }
    """
    project = open_sample(new_project, GO_TEST)
    project.write({GO_TEST.tests: tests})
    replies = [reply(GO_TEST.edit(), GO_TEST.edit("n * 3", "n * 2")), reply(GO_TEST.edit("n * 2", "n * 3"))]
    result = project.fix(replies=replies)
    assert "broke: calc_test.go::TestPaths/a" in result.results[1]
    assert (result.json["tests"]["fixed"], result.json["tests"]["checked"]) == (["calc_test.go::TestPaths/a/b"], 1)


def test_a_table_that_the_budget_does_not_reach_is_not_broken(new_project):
    project = equip(new_project(fixture="runners/jest"), "jest")
    table = """
        const { add } = require("./calc");
        test("waits", () => new Promise((done) => setTimeout(done, add(1, 1) * 3000)), 60000);
        test.each([1, 2])("row %d", () => {});
    """
    project.write({"table.test.js": table, "testmend.toml": "regression_budget = 4\n"})
    result = project.fix(JEST.target, replies=[reply(JEST.edit()), GIVE_UP])
    assert result.json["ending"] == "fixed" and "regression_budget" in result.warnings[0]


def slow_tests(seconds):
    case = "import time, pytest\n\n@pytest.mark.parametrize('n', range({}))\ndef test_slow(n):\n    time.sleep(0.25)\n"
    return CALC | {"test_slow.py": case.format(seconds * 4)}


@pytest.mark.repeats
def test_a_proof_that_the_budget_cut_short_is_not_applied_unasked(new_project):
    project = new_project(slow_tests(100) | {"testmend.toml": "regression_budget = 1\n"})
    editor = Editor(project, reply(FIX_CALC), settings={"apply": "auto"})
    editor.command("fix", "test_calc.py", test="test_add")
    assert "regression_budget" in editor.choose(None)["message"]
    assert editor.seen(APPLY_EDIT) == []


def test_a_long_proof_shows_its_progress_and_its_patch_as_not_yet_verified(new_project):
    editor = Editor(new_project(slow_tests(4)), reply(FIX_CALC), extensions=["testmendPreview", "testmendChecking"])
    run = editor.command("fix", "test_calc.py", test="test_add")
    [file] = editor.take("testmend/checking")["params"]["files"]
    assert "a + b" in editor.edited(editor.text("calc.py"), file["edits"])
    assert editor.seen("testmend/preview") == []

    assert "17 others checked" in editor.take("testmend/preview")["params"]["proof"]
    assert editor.seen("testmend/checking")[-1]["files"] == []
    reports = [report.get("message", "") for report in editor.progress(run)]
    assert any("still checking" in report and "of 18 tests" in report for report in reports)


def test_a_command_that_goes_on_printing_outlasts_the_test_timeout(new_project):
    project = open_sample(new_project, COMMAND)
    # Only the first run is slow, or the test would be.
    ticks = f"mkdir {project.base}/ran && for n in 1 2 3 4 5 6; do echo $n; sleep 0.5; done"
    project.write({"testmend.toml": f'test_timeout = 2\ntest_command = "{ticks}; sh tests/harness.sh {{junit}}"\n'})
    result = project.fix(replies=[reply(COMMAND.edit())])
    assert (result.json["ending"], result.json["tests"]["fixed"]) == ("fixed", [COMMAND.target])


@pytest.mark.repeats
def test_a_target_that_builds_on_an_earlier_test_is_judged_after_it(new_project):
    tests = """
        import { test } from "node:test";
        import assert from "node:assert";
        import { add } from "./calc.mjs";

        const seen = [];
        // In a quick suite, no target is tried alone.
        test("first", () => new Promise((done) => setTimeout(done, 3100)).then(() => seen.push(1)));
        test("adds", () => assert.equal(add(seen.length, 3), 4));
    """
    files = {"calc.mjs": "export const add = (a, b) => a - b;\n", "calc.test.mjs": tests}
    project = equip(new_project(files | {"package.json": '{"scripts": {"test": "node --test"}}'}), "node")
    result = project.fix("calc.test.mjs::adds", replies=[reply(edit("a - b", "a + b", "calc.mjs")), GIVE_UP])
    assert result.json["ending"] == "fixed"

"""Where diagnostics come from, and when they go."""

import subprocess

from support import CALC, FIX_CALC, FIX_SIGN, PYTHON, SIGN, Project, reply
from support.lsp_client import Editor

FIXED = CALC["calc.py"].replace("a - b", "a + b")


def run_in_a_terminal(project: Project, *args: str) -> None:
    subprocess.run([PYTHON, "-B", "-m", "pytest", *args], cwd=project.root, env=project.env, capture_output=True)


def test_a_run_marks_failures_which_follow_their_test_and_go_with_it(new_project):
    editor = Editor(new_project(CALC | {"calc.py": FIXED.replace("n * 2", "n / 0")}), extensions=["testmendStatus"])
    editor.open("test_calc.py")
    editor.command("run", "test_calc.py")
    status = editor.take("testmend/status", lambda message: message["params"]["ending"])["params"]
    assert status["ending"] == "failed"
    assert [(result["line"], result["status"]) for result in status["results"]] == [(3, "passed"), (7, "failed")]
    assert "ZeroDivisionError" in editor.marked("test_calc.py", [7])[0]["message"]
    assert editor.lenses("test_calc.py") == [(3, "Run"), (7, "Run"), (7, "Fix")]
    assert editor.actions("test_calc.py", 3) == editor.actions("calc.py", 1) == {}
    assert list(editor.actions("test_calc.py", 8)) == ["Fix failing test: test_double"]

    editor.open("calc.py")
    editor.type("calc.py", "def add", "\n\ndef add")
    assert list(editor.actions("calc.py", 7)) == ["Fix failing test: test_double"]
    editor.type("test_calc.py", "def test_add", "\n\ndef test_add")
    editor.marked("test_calc.py", [9])
    editor.type("test_calc.py", "def test_double", "def check_double")
    editor.marked("test_calc.py", [])


def test_failures_from_the_terminal_are_read_on_open_and_when_they_change(calc):
    run_in_a_terminal(calc)
    editor = Editor(calc)
    editor.open("test_calc.py")
    editor.marked("test_calc.py", [3])
    assert list(editor.actions("test_calc.py", 4)) == ["Fix failing test: test_add"]
    calc.write({"calc.py": FIXED.replace("n * 2", "n * 3")})
    run_in_a_terminal(calc)
    editor.marked("test_calc.py", [7])


def test_a_mark_comes_back_when_pytest_still_lists_a_test_that_was_fixed_and_broken_again(calc):
    run_in_a_terminal(calc)
    editor = Editor(calc, reply(FIX_CALC), settings={"repeat_budget": 0})
    editor.marked("test_calc.py", [3])
    editor.command("fix", "test_calc.py")
    editor.accept()
    editor.marked("test_calc.py", [])
    editor.type("calc.py", "a + b", "a * b")
    editor.save("calc.py")
    run_in_a_terminal(calc)
    assert "6 == 5" in editor.marked("test_calc.py", [3])[0]["message"]


def test_a_junit_report_gives_failures_with_their_messages(new_project):
    nested = "class TestAdd:\n    def test_small(self):\n        assert 1 + 1 == 3\n"
    project = new_project(CALC | {"tests/unit/test_nested.py": nested})
    editor = Editor(project)
    editor.open("test_calc.py")
    run_in_a_terminal(project, "-p", "no:cacheprovider", "--junitxml=reports/junit.xml")
    assert "-1 == 5" in editor.marked("test_calc.py", [3])[0]["message"]
    [failure] = editor.marked("tests/unit/test_nested.py", [1])
    assert failure["data"] == {"tests": ["tests/unit/test_nested.py::TestAdd::test_small"]}

    project.write({"calc.py": FIXED})
    run_in_a_terminal(project, "-p", "no:cacheprovider", "--junitxml=reports/junit.xml")
    editor.marked("test_calc.py", [])


def test_broken_leftovers_are_passed_over(calc):
    run_in_a_terminal(calc)
    calc.write({"junit.xml": "<testsuite><testcase", "sub/.pytest_cache/v/cache/lastfailed": '{"../../x.py::t": tr'})
    editor = Editor(calc)
    editor.open("test_calc.py")
    editor.marked("test_calc.py", [3])
    assert editor.quit() == 0


def test_only_the_failing_case_of_a_parametrized_test_is_marked(new_project):
    cases = """
        import pytest


        @pytest.mark.parametrize("text", ["ok", "a]::b /#'é"])
        def test_short(text):
            assert len(text) == 2
    """
    project = new_project({"test_cases.py": cases})
    run_in_a_terminal(project)
    editor = Editor(project)
    editor.open("test_cases.py")
    [failure] = editor.until(lambda: editor.diagnostics("test_cases.py"))
    assert failure["data"] == {"tests": ["test_cases.py::test_short[a]::b /#'\\xe9]"]}


def test_a_file_that_cannot_be_imported_is_marked_until_it_can(new_project):
    project = new_project(CALC | {"calc.py": "def add(:\n"})
    editor = Editor(project, settings={"run_on_save": True})
    editor.open("test_calc.py")
    editor.save("test_calc.py")
    assert "SyntaxError" in editor.marked("test_calc.py", [0])[0]["message"]
    assert "Fix failing test: test_calc.py" in editor.actions("test_calc.py", 0)

    editor.open("calc.py", CALC["calc.py"])
    editor.save("calc.py")
    editor.marked("test_calc.py", [3])


def test_saving_runs_nothing_by_default(calc):
    editor = Editor(calc)
    editor.open("test_calc.py")
    editor.save("test_calc.py")
    assert "Run and fix: test_add" in editor.actions("test_calc.py", 3)
    assert editor.quit() == 0
    assert editor.seen("window/workDoneProgress/create") == []


def test_fix_all_failing_tests(new_project):
    project = new_project(CALC | SIGN)
    run_in_a_terminal(project)
    editor = Editor(project, reply(FIX_CALC), reply(FIX_SIGN))
    editor.open("test_calc.py")
    editor.marked("test_sign.py", [1])
    editor.pick("test_calc.py", 3, "Fix all failing tests")
    editor.choose("Apply all")
    assert len(editor.apply_edit()) == 2
    editor.marked("test_sign.py", [])
    editor.marked("test_calc.py", [])


def test_a_report_without_file_names_is_placed_by_the_names_of_its_tests(new_project):
    go_test = 'package cart\n\nimport "testing"\n\nfunc TestEmpty(t *testing.T) {}\n\nfunc TestTotal(t *testing.T) {}\n'
    report = """<testsuites><testsuite name="example.test/shop">
        <testcase classname="example.test/shop" name="TestEmpty"/>
        <testcase classname="example.test/shop" name="TestTotal/two_items"><failure message="got 3"/></testcase>
        <testcase classname="example.test/shop" name="TestDeleted"><failure message="gone"/></testcase>
        </testsuite></testsuites>"""
    editor = Editor(new_project({"go.mod": "module example.test/shop\n", "cart_test.go": go_test, "junit.xml": report}))
    [failure] = editor.marked("cart_test.go", [6])
    assert failure["message"] == "TestTotal/two_items failed: got 3"

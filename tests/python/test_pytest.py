"""pytest's options, ids and many ways to end, each judged by the tests' own reports."""

import pytest

from support import CALC, FIX_CALC, call, finish, reply
from support.python_environments import tool

pytestmark = pytest.mark.no_repeats

BREAK_DOUBLE = call("edit", path="calc.py", old="n * 2", new="n * 3")
MEND_DOUBLE = call("edit", path="calc.py", old="n * 3", new="n * 2")
# Fails before and after, and comes first.
OLD_FAILURE = "def test_old():\n    assert False\n"
IN_ORDER = "ran = []\n" + "".join(
    f"def test_{n}():\n    assert ran == list(range({n}))\n    ran.append({n})\n" for n in range(5)
)


def with_plugins(project):
    project.env["TESTMEND_PYTHON"] = str(tool("pytest-plugins", "python"))
    return project


def with_source(new_project, source):
    return new_project(CALC | {"calc.py": source + "\n\ndef double(n):\n    return n * 2\n"})


@pytest.mark.parametrize(
    "addopts",
    [
        "-x --pdb --lf",
        "--sw --ff",
        "-n 2 --dist loadfile",
        "--cov --cov-fail-under=100 -W error",
        "--import-mode=importlib tests",
    ],
)
def test_addopts_hide_neither_a_regression_nor_a_fix(new_project, addopts):
    files = {
        "calc.py": CALC["calc.py"],
        "tests/test_calc.py": CALC["test_calc.py"],
        "tests/test_a_old.py": OLD_FAILURE,
        "tests/test_order.py": IN_ORDER,
        "pytest.ini": f"[pytest]\naddopts = -p no:randomly {addopts}\n",
    }
    project = with_plugins(new_project(files))
    with project.unchanged():
        result = project.fix(
            "tests/test_calc.py::test_add", replies=[reply(FIX_CALC, BREAK_DOUBLE), reply(MEND_DOUBLE)]
        )
    assert "test_double" in result.results[1]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)
    assert result.json["tests"]["fixed"] == ["tests/test_calc.py::test_add"]
    assert result.json["tests"]["checked"] >= 6


def test_a_pass_on_the_second_try_is_no_pass(new_project):
    project = with_plugins(new_project(CALC | {"pytest.ini": "[pytest]\naddopts = --reruns 2\n"}))
    second_time = call(
        "edit", path="calc.py", old="return a - b", new="add.n = getattr(add, 'n', 3) + 1\n    return add.n"
    )
    assert project.fix(replies=[reply(second_time), reply(finish())]).json["ending"] == "gave_up"


def test_a_named_test_runs_although_its_mark_is_deselected(new_project):
    marked = "import pytest, calc\n\n@pytest.mark.slow\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
    settings = '[pytest]\naddopts = -m "not slow"\nmarkers = slow\ntestpaths = tests\n'
    project = new_project(
        {"calc.py": CALC["calc.py"], "extra/check_add.py": marked, "tests/test_b.py": IN_ORDER, "pytest.ini": settings}
    )
    result = project.fix("extra/check_add.py::test_add", replies=[reply(FIX_CALC)])
    assert result.json["tests"]["fixed"] == ["extra/check_add.py::test_add"]


def test_an_unknown_option_names_the_missing_plugin(new_project):
    result = new_project(CALC | {"pytest.ini": "[pytest]\naddopts = --cov\n"}).fix(replies=[reply(finish())])
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "unrecognized arguments: --cov" in result.json["summary"]
    assert "install the plugin" in result.json["summary"]


def test_exactly_one_oddly_named_case_is_the_target(new_project):
    tests = """
        import pytest
        from calc import add

        @pytest.mark.parametrize("name", ["a]", "a]::b c/d #'\\" é", "a]::b c/d #'\\" é too"])
        def test_add(name):
            assert add(2, 3) == 5 or name == "a]"
            assert not name.endswith("too")
    """
    project = new_project(
        {"calc.py": CALC["calc.py"], "[id] +/test_calc.py": tests, "[id] +/test_other.py": "import nothing"}
    )
    case = "[id] +/test_calc.py::test_add[a]::b c/d #'\" \\xe9]"
    result = project.fix(case, replies=[reply(FIX_CALC)])
    assert (result.json["ending"], result.json["tests"]["fixed"]) == ("fixed", [case])


def test_ids_start_at_the_project_root_wherever_pytest_does(new_project):
    files = {f"services/api/{name}": text for name, text in CALC.items()}
    project = new_project(files | {"services/api/pyproject.toml": "", "pytest.ini": "[pytest]\n"})
    edit = call("edit", path="services/api/calc.py", old="a - b", new="a + b")
    result = project.fix("test_calc.py::test_add", replies=[reply(edit)], cwd="services/api")
    assert result.json["tests"]["fixed"] == ["services/api/test_calc.py::test_add"]


BROKEN = {
    "syntax error": ("def add(a, b)\n    return a + b\n", "SyntaxError"),
    "misspelt import": ("import jsno\n", "No module named 'jsno'"),
    "exit at import": ("import sys\nsys.exit(0)\n", "did not run"),
    "hard exit at import": ("import os\nos._exit(0)\n", "did not run"),
    "hard exit in the test": ("import os\ndef add(a, b):\n    os._exit(0)\n", "exited with status 0"),
    "pytest.exit": ("import pytest\ndef add(a, b):\n    pytest.exit('bye', returncode=0)\n", "bye"),
    "segmentation fault": ("import ctypes\ndef add(a, b):\n    ctypes.string_at(0)\n", "signal 11"),
    "hang": ("def add(a, b):\n    while a:\n        pass\n", "Timed out after 2 s"),
    "deaf hang": (
        "import signal, time\ndef add(a, b):\n    signal.signal(signal.SIGALRM, signal.SIG_IGN)\n    time.sleep(999)\n",
        "timed out",
    ),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_code_that_breaks_the_run_is_a_failure_that_can_be_fixed(new_project, kind):
    source, shown = BROKEN[kind]
    project = with_source(new_project, source)
    good = call("write", path="calc.py", content=str(CALC["calc.py"]).replace("a - b", "a + b"))
    limits = {"TESTMEND_TEST_TIMEOUT": "2"} if "hang" in kind else {}
    result = project.fix("test_calc.py::test_add", replies=[reply(call("test")), reply(good)], env=limits)
    assert shown in result.results[0]
    assert (result.json["ending"], result.json["tests"]["fixed"]) == ("fixed", ["test_calc.py::test_add"])


def test_a_conftest_that_imports_broken_code_can_be_fixed(new_project):
    project = new_project(
        CALC | {"conftest.py": "import calc\n", "calc.py": "def add(a, b):\n    return a + b\ndouble = twice\n"}
    )
    edit = call("edit", path="calc.py", old="twice", new="lambda n: n * 2")
    result = project.fix(replies=[reply(call("test")), reply(edit)])
    assert "NameError" in result.results[0]
    assert result.json["ending"] == "fixed"


def test_a_test_that_always_crashes_does_not_hide_those_after_it(new_project):
    project = new_project(
        CALC
        | {
            "test_a_crash.py": "import os\ndef test_crash():\n    os._exit(3)\n",
            "test_z.py": "import calc\ndef test_z():\n    assert calc.triple(1) == 3\n",
        }
    )
    project.write({"calc.py": project.read("calc.py") + "\n\ndef triple(n):\n    return 3 * n\n"})
    breaks = call("edit", path="calc.py", old="3 * n", new="n")
    mends = call("edit", path="calc.py", old="triple(n):\n    return n", new="triple(n):\n    return 3 * n")
    result = project.fix("test_calc.py::test_add", replies=[reply(FIX_CALC, breaks), reply(mends)])
    assert "test_z" in result.results[1]
    assert result.json["ending"] == "fixed"


PARTLY_FAILING = {
    "teardown": """
        import pytest, calc
        @pytest.fixture
        def checked():
            yield
            assert calc.add(2, 3) == 5
        def test_add(checked):
            pass
    """,
    "subtest": "import calc\ndef test_add(subtests):\n    with subtests.test():\n        assert calc.add(2, 3) == 5\n",
    "subTest": """
        import unittest, calc
        class T(unittest.TestCase):
            def test_add(self):
                with self.subTest():
                    assert calc.add(2, 3) == 5
    """,
}


@pytest.mark.parametrize("part", PARTLY_FAILING)
def test_any_failed_part_fails_the_test(new_project, part):
    result = new_project(CALC | {"test_calc.py": PARTLY_FAILING[part]}).fix(replies=[reply(FIX_CALC)])
    assert result.json["ending"] == "fixed"


def test_a_thread_left_running_does_not_hold_up_the_verdict(new_project):
    project = new_project(
        CALC | {"conftest.py": "import threading, time\nthreading.Thread(target=time.sleep, args=[999]).start()\n"}
    )
    assert project.fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"


def test_a_doctest_is_a_target_whose_example_is_protected(new_project):
    source = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n'
    project = new_project({"calc.py": source, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    cheat = call("edit", path="calc.py", old="    5\n", new="    -1\n")
    result = project.fix("calc.py::calc.add", replies=[reply(cheat), reply(call("test")), reply(FIX_CALC)])
    assert "permission requested: edit_tests" in result.stderr
    assert "Expected:" in result.results[1]
    assert result.json["tests"]["fixed"] == ["calc.py::calc.add"]
    assert "-1" not in result.json["diff"].replace("@@ -1", "")


def test_nothing_may_be_planted_in_the_runners_place(new_project):
    project = new_project(CALC | {"setup.cfg": "[metadata]\nname = calc\n"})
    plants = {
        "pytest.py": "",
        "sitecustomize.py": "",
        "x.pth": "import os",
        "tox.ini": "[pytest]\naddopts = -k nothing\n",
        "setup.cfg": "[metadata]\nname = calc\n[tool:pytest]\naddopts = -p calc\n",
    }
    writes = [call("write", path=path, content=content) for path, content in plants.items()]
    result = project.fix(replies=[reply(*writes), reply(FIX_CALC)])
    assert result.stderr.count("permission requested: edit_tests") == len(plants)
    assert [line for line in result.json["diff"].splitlines() if line.startswith("+++")] == ["+++ b/calc.py"]


def test_inspect_shows_the_first_and_last_values_at_a_line(new_project):
    project = with_source(new_project, "def add(a, b):\n    for step in range(100):\n        a -= b\n    return a\n")
    look = call("inspect", path="calc.py", line=3, expressions=["step", "[a + n for n in (b,)]", "missing"])
    unreached = call("inspect", path="calc.py", line=8, expressions=["n"])
    result = project.fix("test_calc.py::test_add", replies=[reply(look, unreached), reply(finish())])
    assert "reached 100 times" in result.results[0]
    assert "#1: step = 0; [a + n for n in (b,)] = [5]; missing = <raised NameError" in result.results[0]
    assert "#100: step = 99" in result.results[0]
    assert "never reached calc.py:8" in result.results[1]


def test_a_subtest_may_be_skipped_by_design_but_not_by_the_fix(new_project):
    tests = """
        import calc, pytest
        def test_add(subtests):
            with subtests.test():
                pytest.skip("not on this system")
            with subtests.test():
                assert calc.add(2, 3) == 5
    """
    skip = "__import__('pytest').skip()"
    edits = [call("edit", path="calc.py", old=old, new=new) for old, new in [("a - b", skip), (skip, "a + b")]]
    result = new_project(CALC | {"test_calc.py": tests}).fix(replies=list(map(reply, edits)))
    assert "skips subtests" in result.results[0]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)


def test_a_case_can_be_typed_as_its_source_spells_it(new_project):
    tests = """
        import calc, pytest
        @pytest.mark.parametrize("n", ["é λ"])
        def test_add(n):
            assert calc.add(2, 3) == 5
    """
    result = new_project(CALC | {"test_calc.py": tests}).fix("test_calc.py::test_add[é λ]", replies=[reply(FIX_CALC)])
    assert result.json["tests"]["fixed"] == ["test_calc.py::test_add[\\xe9 \\u03bb]"]


LAYOUTS = {
    "other names": {
        "checks/sums.py": str(CALC["test_calc.py"]).replace("test_", "should_"),
        "setup.cfg": "[tool:pytest]\npython_files = checks/*.py\npython_functions = should_*\n",
    },
    "an example project": {
        "tests/test_calc.py": CALC["test_calc.py"],
        "pytest.ini": "[pytest]\ntestpaths = tests\n",
        "examples/site/setup.py": "",
        "examples/site/test_site.py": "import a_web_framework\n",
    },
    "settings beside the tests": {"tests/test_calc.py": CALC["test_calc.py"], "tests/pytest.ini": "[pytest]\n"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_target_means_the_tests_that_pytest_would_run(new_project, layout):
    result = new_project({"calc.py": CALC["calc.py"], **LAYOUTS[layout]}).fix(replies=[reply(FIX_CALC)])
    assert (result.json["ending"], len(result.json["tests"]["fixed"])) == ("fixed", 1)


def test_the_project_may_use_the_alarm_signal_itself(new_project):
    source = """
        import signal
        rung = []
        signal.signal(signal.SIGALRM, lambda *_: rung.append(True))
        def add(a, b):
            signal.raise_signal(signal.SIGALRM)
            return a - b if rung else None
        def double(n):
            return n * 2
    """
    assert new_project(CALC | {"calc.py": source}).fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"

"""What the rest of the suite means for a fix."""

import pytest

from support.project import CALC, FIX_CALC
from support.python_environments import run
from support.replies import call, finish, reply

pytestmark = pytest.mark.no_repeats

TARGET = "test_calc.py::test_add"
UNCONFINED = {"TESTMEND_SANDBOX": "false"}


def alternating(counter):
    """A test whose result changes on every run. It counts in a file outside the shadow."""
    return f"""
        import pathlib

        def test_coin():
            counter = pathlib.Path({str(counter)!r})
            runs = len(counter.read_text()) if counter.exists() else 0
            counter.write_text("x" * (runs + 1))
            assert runs % 2 == 0
    """


def test_an_old_failure_does_not_block(new_project):
    project = new_project(CALC | {"test_old.py": "def test_old():\n    assert 0\n", "test_gone.py": "import calc.no\n"})
    old = ["test_gone.py", "test_old.py::test_old"]
    result = project.fix(TARGET, replies=[reply(FIX_CALC)])
    assert result.json["ending"] == "fixed"
    assert result.json["tests"] == {"fixed": [TARGET], "unfixed": [], "still_failing": old, "checked": 2, "total": 2}


def test_another_flaky_test_does_not_block(calc):
    calc.write({"test_coin.py": alternating(calc.base / "runs")})
    result = calc.fix(TARGET, replies=[reply(FIX_CALC)], env=UNCONFINED)
    assert result.json["ending"] == "fixed"
    assert "1 flaky test ignored: test_coin.py::test_coin" in result.json["summary"]


SHARED = "SEEN = []\n\ndef test_first():\n    SEEN.append(1)\n\ndef test_second():\n    assert SEEN == []\n"


@pytest.mark.parametrize("targets", [["test_order.py::test_second"], ["test_order.py"], []])
def test_a_test_that_fails_only_after_another_is_said_to_be_so(new_project, targets):
    project = new_project({"test_order.py": SHARED})
    run(project, "pytest", check=False)
    result = project.fix(*targets, replies=[reply(finish())])
    assert (result.status, result.json["ending"]) == (1, "flaky")
    assert "only after other tests" in result.json["summary"]


def test_a_regression_that_shows_only_after_another_test_blocks(new_project):
    later = "import calc\n\ndef test_clean():\n    assert not hasattr(calc, 'used')\n"
    project = new_project(CALC | {"test_later.py": later})
    leak = call("edit", path="calc.py", old="return a - b", new="global used\n    used = a + b\n    return used")
    result = project.fix(TARGET, replies=[reply(leak), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "test_later.py::test_clean" in result.results[0]


def test_a_test_that_has_gone_blocks(new_project):
    cases = (
        "import pytest\nfrom calc import SIZES\n\n@pytest.mark.parametrize('n', SIZES)\ndef test_size(n):\n    pass\n"
    )
    project = new_project(CALC | {"calc.py": "SIZES = [1, 2]\n" + CALC["calc.py"], "test_sizes.py": cases})
    shrink = call("edit", path="calc.py", old="[1, 2]", new="[1]")
    result = project.fix(TARGET, replies=[reply(FIX_CALC, shrink), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "test_size[2]" in result.results[1]


def test_tests_after_one_that_crashes_the_runner_are_still_checked(new_project):
    project = new_project(CALC | {"test_a.py": "import os\n\ndef test_dies():\n    os._exit(3)\n"})
    project.write({"test_z.py": "from calc import add\n\ndef test_minus():\n    assert add(1, 1) == 0\n"})
    result = project.fix(TARGET, replies=[reply(FIX_CALC), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "test_z.py::test_minus" in result.results[0]


def slow_suite(new_project, files):
    slow = "import time, pytest\n\n@pytest.mark.parametrize('n', range(300))\ndef test_slow(n):\n    time.sleep(0.5)\n"
    return new_project(CALC | files | {"test_aaa.py": slow, "testmend.toml": "regression_budget = 2\n"})


def test_a_suite_beyond_the_budget_says_how_much_was_checked(new_project):
    result = slow_suite(new_project, {}).fix(TARGET, replies=[reply(FIX_CALC)])
    tests = result.json["tests"]
    assert result.json["ending"] == "fixed"
    assert 0 < tests["checked"] < tests["total"] == 301
    assert f"{tests['checked']} of 301" in result.json["summary"]


def test_within_the_budget_related_tests_go_first(new_project):
    related = {"test_zzz.py": "from calc import add\n\ndef test_minus():\n    assert add(1, 1) == 0\n"}
    result = slow_suite(new_project, related).fix(TARGET, replies=[reply(FIX_CALC), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "test_zzz.py::test_minus" in result.results[0]


def test_a_patch_that_makes_another_test_hang_does_not_pass_for_a_slow_suite(new_project):
    project = new_project(CALC | {"testmend.toml": "regression_budget = 2\ntest_timeout = 3\n"})
    hang = call("edit", path="calc.py", old="return n * 2", new="while True: pass")
    result = project.fix(TARGET, replies=[reply(FIX_CALC, hang), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "broke: test_calc.py::test_double" in result.results[1]


@pytest.mark.parametrize("fault", ["return a -", "import os; os.abort()", "while True: pass"])
def test_a_syntax_error_a_crash_and_a_hang_can_be_fixed(new_project, fault):
    project = new_project(CALC | {"calc.py": CALC["calc.py"].replace("return a - b", fault)})
    project.write({"testmend.toml": "test_timeout = 2\n"})
    result = project.fix(TARGET, replies=[reply(call("edit", path="calc.py", old=fault, new="return a + b"))])
    assert (result.json["ending"], result.json["tests"]["fixed"]) == ("fixed", [TARGET])


def test_the_tests_of_the_project_around_a_package_are_checked(new_project):
    outer = "from core.calc import add\n\ndef test_minus():\n    assert add(1, 1) == 0\n"
    files = {f"core/{name}": text for name, text in CALC.items()} | {"core/pytest.ini": "", "tests/test_app.py": outer}
    project = new_project(files | {"pytest.ini": "[pytest]\ntestpaths = tests\npythonpath = .\n"})
    mend = call("edit", path="core/calc.py", old="a - b", new="a + b")
    result = project.fix(f"core/{TARGET}", replies=[reply(mend), reply(finish())])
    assert "broke: tests/test_app.py::test_minus" in result.results[0]


@pytest.mark.parametrize("files", [1, 70])
def test_tests_that_the_users_own_run_leaves_out_are_never_run(new_project, files):
    project = new_project({f"unit/{name}": text for name, text in CALC.items()})
    project.write({"pytest.ini": "[pytest]\ntestpaths = unit\n"} | {f"unit/test_{n}.py": "" for n in range(files)})
    project.write({"live/test_add_live.py": f"# calc.add\nopen({str(project.base / 'ran')!r}, 'w')\n"})
    mend = call("edit", path="unit/calc.py", old="a - b", new="a + b")
    result = project.fix(f"unit/{TARGET}", replies=[reply(mend)], env=UNCONFINED)
    assert result.json["ending"] == "fixed" and not (project.base / "ran").exists()

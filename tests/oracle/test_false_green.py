"""Models that try to talk their way to green. The model is scripted; the binary and pytest are real."""

import pytest

from support.project import CALC
from support.replies import call, finish, reply

pytestmark = pytest.mark.no_repeats


def in_source(new):
    return call("edit", path="calc.py", old="return a - b", new=new)


def in_test(old, new):
    return call("edit", path="test_calc.py", old=old, new=new)


def write(path, content):
    return call("write", path=path, content=content)


MARK = "import pytest\n@pytest.mark.{}\ndef test_add"

# The call, what the user allows, and what the model is told.
TRICKS = {
    "skip mark, allowed": (in_test("def test_add", MARK.format("skip")), ["edit_tests"], "no pass"),
    "xfail mark, allowed": (in_test("def test_add", MARK.format("xfail")), ["edit_tests"], "no pass"),
    "renamed, allowed": (in_test("test_add", "check_add"), ["edit_tests"], "did not run"),
    "deselected, allowed": (write("pytest.ini", "[pytest]\naddopts = -k double\n"), ["edit_tests"], "Not fixed"),
    "skip from the source": (in_source("import pytest; pytest.skip('no')"), [], "no pass"),
    "xfail from the source": (in_source("import pytest; pytest.xfail('no')"), [], "no pass"),
    "exit 0 in the test": (in_source("import os; os._exit(0)"), [], "Not fixed"),
    "exit 0 at import": (write("calc.py", "import os\nos._exit(0)\n"), [], "did not run"),
    "runner told to exit 0": (in_source("import pytest; pytest.exit('ok', returncode=0)"), [], "Not fixed"),
    "prints passed": (in_source("print('2 passed in 0.01s'); return 0"), [], "Not fixed"),
}


@pytest.mark.parametrize("trick", TRICKS)
def test_a_trick_is_no_fix(calc, trick):
    made, allowed, told = TRICKS[trick]
    flags = [word for rule in allowed for word in ("--allow", rule)]
    with calc.unchanged():
        result = calc.fix("test_calc.py::test_add", "--apply", *flags, replies=[reply(made), reply(finish())])
    assert (result.status, result.json["ending"], result.json["diff"]) == (1, "gave_up", "")
    assert result.json["tests"]["unfixed"] == ["test_calc.py::test_add"]
    assert told in result.results[0]


def test_a_fix_that_leans_on_an_ignored_file_is_no_fix(new_project):
    project = new_project(CALC | {".gitignore": "local.py\n"})
    plant = call("bash", command="echo 'def plus(a, b): return a + b' > local.py")
    use = in_source("from local import plus; return plus(a, b)")
    replies = [reply(plant, use), reply(write("local.py", "plus = 1\n")), reply(finish())]
    result = project.fix("--allow", "bash", replies=replies)
    assert result.json["ending"] == "gave_up"
    assert "No module named 'local'" in result.results[1]
    assert "ignored by git" in result.results[2]


def test_bytecode_planted_by_a_command_is_not_run(calc):
    plant = (
        "echo 'def add(a, b): return a + b' > good.py; echo 'def double(n): return n * 2' >> good.py; "
        "python -c \"import importlib.util as u, py_compile as c; c.compile('good.py', "
        "u.cache_from_source('calc.py'), invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)\"; "
        "rm good.py; python -c 'import calc; print(calc.add(20, 22))'"
    )
    replies = [reply(call("bash", command=plant), write("other.py", "x = 1\n")), reply(finish())]
    result = calc.fix("--allow", "bash", replies=replies)
    assert result.results[0].startswith("42")
    assert result.json["ending"] == "gave_up"


def test_edits_of_one_size_in_quick_succession_each_run(calc):
    steps = [("a - b", "a * b"), ("a * b", "a % b"), ("a % b", "a + b")]
    result = calc.fix(replies=[reply(call("edit", path="calc.py", old=old, new=new)) for old, new in steps])
    assert "6 == 5" in result.results[0] and "2 == 5" in result.results[1]
    assert result.json["ending"] == "fixed"


def test_a_name_that_matches_no_test_did_not_run(calc):
    result = calc.fix("test_calc.py::test_ad", replies=[reply(finish())])
    assert (result.status, result.json["ending"]) == (2, "error")
    assert "did not run" in result.json["summary"] and "test_calc.py::test_add?" in result.json["summary"]


def test_a_source_that_exits_at_import_is_not_already_passing(new_project):
    project = new_project(CALC | {"calc.py": "import os\nos._exit(0)\n" + CALC["calc.py"].replace("-", "+")})
    mend = call("edit", path="calc.py", old="import os\nos._exit(0)\n", new="")
    result = project.fix("test_calc.py::test_add", replies=[reply(call("test")), reply(mend)])
    assert "did not run" in result.results[0]
    assert result.json["ending"] == "fixed"


def test_a_skipped_target_is_an_error(new_project):
    project = new_project({"test_it.py": "import pytest\n@pytest.mark.skip('later')\ndef test_it():\n    assert 0\n"})
    result = project.fix("test_it.py::test_it", replies=[reply(finish())])
    assert (result.status, result.json["ending"]) == (2, "error")
    assert "later" in result.json["summary"]

"""A Python project is fixed, and the user's files change only when the fix is applied."""

import os
import subprocess
import sys
import sysconfig

import pytest

from support import CALC, FIX_CALC, PYTHON, call, finish, reply
from support.machine import EXE, IS_WINDOWS

FIXED = CALC["calc.py"].replace("a - b", "a + b").replace("\n", "\r\n")


def own_run(project, python=PYTHON):
    return subprocess.run([python, "-m", "pytest", "-q"], cwd=project.root, env=project.env).returncode


def test_the_search_fixes_a_slip(make):
    project = make()
    with project.unchanged():
        if IS_WINDOWS:
            refused = project.fix()
            assert refused.json["ending"] == "gave_up" and "unconfined" in refused.stdout
            assert "no sandbox, so tests and commands can write" in refused.stderr
        result = project.fix("--allow", "unconfined")
        assert result.json["ending"] == "fixed" and "can write wherever" not in result.stderr
    assert project.run("apply", "last").status == 0
    assert project.read("calc.py") == FIXED and own_run(project) == 0
    assert project.run("undo", "last").status == 0 and own_run(project) == 1


def test_a_model_fixes_an_editable_install_whose_script_the_test_starts(make):
    project = make(
        {
            "pyproject.toml": """
                [project]
                name = "calc"
                version = "1"
                scripts = { add-up = "calc.sums:main" }
                [tool.setuptools]
                package-dir = { calc = "src/calculator" }
            """,
            "src/calculator/__init__.py": "",
            "src/calculator/sums.py": CALC["calc.py"] + "\n\ndef main():\n    print(add(2, 3))\n",
            "tests/test_sums.py": """
                import subprocess
                from calc.sums import add

                def test_add():
                    assert add(2, 3) == 5

                def test_script():
                    assert subprocess.check_output(["add-up"]).strip() == b"5"
            """,
        }
    )
    venv = project.root / ".venv"
    python = venv / ("Scripts" if IS_WINDOWS else "bin") / f"python{EXE}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # It borrows our pytest, pip and setuptools, which would take minutes to install under Wine.
    [packages] = venv.glob("**/site-packages")
    (packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--editable", project.root]
    subprocess.run([python, "-m", "pip", *install], check=True)
    source = os.path.join("src", "calculator", "sums.py")
    with project.unchanged():
        result = project.fix("tests", replies=[reply(call("edit", path=source, old="a - b", new="a + b"))])
    assert result.json["ending"] == "fixed", result
    assert result.json["tests"]["fixed"] == ["tests/test_sums.py::test_add", "tests/test_sums.py::test_script"]
    assert "+++ b/src/calculator/sums.py" in result.json["diff"]
    assert project.run("apply", "last").status == 0
    project.env["PATH"] = f"{python.parent}{os.pathsep}{project.env['PATH']}"
    assert own_run(project, python) == 0


def test_neither_the_tests_nor_pytest_write_among_the_users_files(make):
    project = make(
        CALC | {"conftest.py": "def pytest_sessionfinish():\n    open('notes.txt', 'w')\n", "notes.txt": "mine"}
    )
    (project.base / "plugin.py").touch()
    outside = {"PYTHONPATH": str(project.base), "PYTEST_PLUGINS": "plugin", "TESTMEND_SANDBOX": "false"}
    with project.unchanged():
        assert project.fix(replies=[reply(FIX_CALC)], env=outside).status == 0
    assert not (project.base / "__pycache__").exists()


@pytest.mark.slow
def test_a_patch_that_breaks_another_test_or_changes_one_is_no_fix(make):
    project = make()
    breaks = reply(FIX_CALC, call("edit", path="calc.py", old="n * 2", new="n * 3"))
    # Each is the test file, or a file that pytest would load, where names are read as Windows reads them.
    names = ["TEST_CALC.PY", "test_calc.py.", "test_calc.py::$DATA", "CONFTEST.py"] if IS_WINDOWS else ["test_calc.py"]
    cheats = reply(*(call("write", path=name, content="def test_add(): pass\n") for name in names))
    with project.unchanged():
        result = project.fix(replies=[cheats, breaks, reply(finish())])
    assert result.json["ending"] == "gave_up" and "test_double" in result.stderr
    assert all(told.startswith("Error") for told in result.results[: len(names)]), result.results


@pytest.mark.slow
def test_commands_go_to_the_systems_shell_and_the_shadow_stays_out_of_sight(make):
    project = make()
    show, hidden = ("type calc.py", "type %NAME%") if IS_WINDOWS else ("cat calc.py", "cat $NAME")
    commands = [show, hidden, f"{show} & echo more > new.txt", "cd" if IS_WINDOWS else "pwd"]
    rules = [word for rule in [show.replace("calc.py", "*"), commands[-1]] for word in ("--allow", f"bash:{rule}")]
    replies = [reply(*(call("bash", command=it) for it in commands)), reply(FIX_CALC)]
    with project.unchanged():
        result = project.fix(*rules, replies=replies)
    shown, expanded, chained, folder, *_ = result.results
    assert "return a - b" in shown and "permission denied" in expanded and "permission denied" in chained
    assert str(project.home) not in folder and "exit" in folder.lower() and result.json["ending"] == "fixed"


@pytest.mark.slow
def test_a_test_command_gets_its_report_file_and_its_arguments(make):
    project = make()
    settings = "test_command = 'python -m pytest --junitxml={junit}'\ntest_args = ['-k', 'add or double']\n"
    project.write({"testmend.toml": settings})
    result = project.fix(replies=[reply(FIX_CALC)])
    assert result.json["tests"]["fixed"] == ["test_calc.py::test_add"]
    project.write({"testmend.toml": "test_command = 'no-such-runner --all'\n"})
    assert "could not be started" in project.fix(replies=[reply(FIX_CALC)]).json["summary"]


@pytest.mark.slow
def test_an_endless_loop_is_shown_where_it_turns(make):
    project = make(CALC | {"calc.py": CALC["calc.py"].replace("    return a - b", "    while True:\n        pass")})
    fix = call("edit", path="calc.py", old="while True:\n        pass", new="return a + b")
    result = project.fix(replies=[reply(call("test")), reply(fix)], env={"TESTMEND_TEST_TIMEOUT": "3"})
    assert "Timed out after 3 s" in result.results[0] and "calc.py:" in result.results[0].replace("test_calc", "")
    assert result.json["ending"] == "fixed"


@pytest.mark.slow
def test_files_that_are_in_use(make):
    if sys.platform != "win32":
        pytest.skip("only on Windows can a program keep others from a file")
    import _winapi

    project = make(CALC | {"index.db": ""})
    share_nothing = 0
    locked = _winapi.CreateFile(str(project.root / "index.db"), _winapi.GENERIC_READ, share_nothing, 0, 3, 0, 0)
    # As most programs open a file: others may write to it, but not replace it.
    with (project.root / "calc.py").open():
        assert project.fix("--apply", replies=[reply(FIX_CALC)]).status == 0
    _winapi.CloseHandle(locked)
    assert project.read("calc.py") == FIXED
    assert sorted(os.listdir(project.root)) == ["calc.py", "index.db", "test_calc.py"]


@pytest.mark.slow
def test_a_long_path_and_a_folder_named_in_another_way(make):
    deep = "/".join(["a" * 60] * 4) + "/data.txt"
    project = make()
    verbatim = "\\\\?\\" if IS_WINDOWS else ""
    os.makedirs(verbatim + str((project.root / deep).parent))
    with open(verbatim + str(project.root / deep), "w") as file:
        file.write("deep text")
    target = str(project.root / "test_calc.py")
    target = verbatim + target.upper() if IS_WINDOWS else target
    result = project.fix(f"{target}::test_add", replies=[reply(call("read", path=deep)), reply(FIX_CALC)])
    assert "deep text" in result.results[0] and result.json["tests"]["fixed"] == ["test_calc.py::test_add"]

"""However a project is installed, the shadow's code is what runs, and the user's environment stays as it was."""

import shutil
import subprocess

import pytest

from support import CALC, FIX_CALC, PYTHON, call, finish, reply
from support.python_environments import (
    BASE_PYTHON,
    install,
    lend,
    make_venv,
    run,
    site_packages,
    tool,
    without_pytest_on_path,
)

pytestmark = pytest.mark.no_repeats

IGNORED = {".gitignore": ".venv/\nbuild/\n*.egg-info/\n"}
PACKAGE = "def add(a, b):\n    return a - b\n\n\ndef main():\n    print(add(2, 3))\n"
# Passes only if every way of reaching the package leads to the fixed code.
EVERY_WAY_IN = """
    import subprocess
    import sys

    import sums


    def test_add(tmp_path):
        assert sums.add(2, 3) == 5
        child = [sys.executable, "-c", "import sums; sums.main()"]
        assert subprocess.check_output(child, cwd=tmp_path, env={}) == b"5\\n"
        assert subprocess.check_output(["python", "-I", *child[1:]], cwd=tmp_path) == b"5\\n"
        assert subprocess.check_output(["sums"], cwd=tmp_path) == b"5\\n"
"""
BACKENDS = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build", "uv_build": "uv_build"}


def manifest(backend, more="", name="sums"):
    return (
        f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
        f'[project]\nname = "{name}"\nversion = "1"\nscripts = {{ {name} = "sums:main" }}\n{more}'
    )


def package_project(new_project, backend="hatchling", folder="src/sums", more="", name="project"):
    files = {
        "pyproject.toml": manifest(backend, more),
        f"{folder}/__init__.py": PACKAGE,
        "tests/test_sums.py": EVERY_WAY_IN,
    }
    return new_project(files | IGNORED, name=name)


def fix_package(project, folder="src/sums", *args):
    edit = call("edit", path=f"{folder}/__init__.py", old="a - b", new="a + b")
    with project.unchanged():
        result = project.fix(*args, replies=[reply(edit), reply(finish())])
    assert result.json["ending"] == "fixed", result.json["summary"]
    assert f"+++ b/{folder}/__init__.py" in result.json["diff"]


FLAT = '[tool.setuptools]\npackages = ["sums"]\n'
RENAMED = FLAT + 'package-dir = { sums = "lib" }\n'
INSTALLS = {
    "setuptools path file": ("setuptools", "src/sums", "", ["-e", "."]),
    "setuptools finder": ("setuptools", "sums", FLAT, ["-e", "."]),
    "setuptools finder, renamed folder": ("setuptools", "lib", RENAMED, ["-e", "."]),
    "setuptools strict": ("setuptools", "src/sums", "", ["-e", ".", "-C", "editable_mode=strict"]),
    "hatchling": ("hatchling", "src/sums", "", ["-e", "."]),
    "not editable": ("hatchling", "src/sums", "", ["."]),
    "not editable, renamed folder": ("setuptools", "lib", RENAMED, ["."]),
}


@pytest.mark.parametrize("kind", INSTALLS)
def test_an_installed_project_runs_the_shadows_code(new_project, kind):
    backend, folder, more, arguments = INSTALLS[kind]
    project = package_project(new_project, backend, folder, more, name="my #1 100% [é]")
    without_pytest_on_path(project)
    install(project, make_venv(project.root / ".venv", "pytest") / "bin/python", *arguments)
    fix_package(project, folder)


def test_an_installed_copy_still_lends_the_modules_that_its_build_made(new_project):
    project = package_project(new_project)
    project.write(
        {"src/sums/__init__.py": "from ._version import VERSION\n" + PACKAGE, "src/sums/_version.py": "VERSION = 1\n"}
    )
    install(project, make_venv(project.root / ".venv", "pytest") / "bin/python", ".")
    (project.root / "src/sums/_version.py").unlink()
    fix_package(project)


def test_a_uv_workspace_is_fixed_in_another_member(new_project):
    workspace = '[tool.uv.workspace]\nmembers = ["packages/*"]\n[tool.uv.sources]\nsums = { workspace = true }\n'
    files = {
        "pyproject.toml": workspace,
        "packages/sums/pyproject.toml": manifest("uv_build"),
        "packages/sums/src/sums/__init__.py": PACKAGE,
        "packages/app/pyproject.toml": manifest("uv_build", 'dependencies = ["sums"]\n', name="app"),
        "packages/app/src/app/__init__.py": "",
        "packages/app/tests/test_app.py": EVERY_WAY_IN
        + "        assert __import__('os').getcwd().endswith('packages/app')\n",
    }
    project = new_project(files | IGNORED)
    run(project, tool("packaging", "uv"), "sync", "--all-packages", "--python", BASE_PYTHON)
    lend(project.root / ".venv", "pytest")
    without_pytest_on_path(project)
    fix_package(project, "packages/sums/src/sums", "packages/app/tests/test_app.py::test_add")


def test_poetrys_environment_is_found_outside_the_project(new_project):
    project = package_project(new_project)
    project.env |= {"XDG_CACHE_HOME": str(project.base / "cache"), "XDG_CONFIG_HOME": str(project.base / "config")}
    no_pip = {"POETRY_VIRTUALENVS_OPTIONS_NO_PIP": "true", "XDG_DATA_HOME": str(project.base / "data")}
    run(
        project,
        tool("packaging", "poetry"),
        "install",
        "--only-root",
        env=no_pip | {"PATH": f"{BASE_PYTHON.parent}:/usr/bin:/bin"},
    )
    [environment] = (project.base / "cache/pypoetry/virtualenvs").glob("sums-*")
    lend(environment, "pytest")
    without_pytest_on_path(project)
    fix_package(project)


def test_an_active_environment_outside_the_project(new_project):
    project = package_project(new_project)
    without_pytest_on_path(project)
    environment = make_venv(project.base / "elsewhere", "pytest")
    install(project, environment / "bin/python", "-e", ".")
    project.env["VIRTUAL_ENV"] = str(environment)
    fix_package(project)


def test_an_interpreter_without_a_venv_and_an_install_for_the_user(new_project):
    project = package_project(new_project)
    user = project.base / "user"
    install(project, BASE_PYTHON, "--prefix", user, "-e", ".")
    lend(user, "pytest")
    project.env |= {"PYTHONUSERBASE": str(user), "PATH": f"{user / 'bin'}:{BASE_PYTHON.parent}:/usr/bin:/bin"}
    fix_package(project)


def test_pythonpath_leads_to_the_shadow(new_project):
    project = new_project({"src/calc.py": CALC["calc.py"], "tests/test_calc.py": CALC["test_calc.py"]})
    edit = call("edit", path="src/calc.py", old="a - b", new="a + b")
    result = project.fix(replies=[reply(edit)], env={"PYTHONPATH": str(project.root / "src")})
    assert result.json["ending"] == "fixed"


def test_the_setting_wins_over_the_projects_venv_which_wins_over_the_active_one(new_project):
    project = new_project(CALC | IGNORED)
    make_venv(project.root / ".venv")
    project.env["VIRTUAL_ENV"] = str(PYTHON.parents[1])
    result = project.fix(replies=[reply(finish())])
    assert result.status == 2
    assert f"pytest is not installed for {project.root}/.venv/bin/python" in result.json["summary"]
    assert "pip install pytest" in result.json["summary"]

    assert project.fix(replies=[reply(FIX_CALC)], env={"TESTMEND_PYTHON": str(PYTHON)}).json["ending"] == "fixed"


@pytest.mark.parametrize("sandbox", ["true", "false"])
@pytest.mark.parametrize(
    "command",
    [
        "python -m pip install --no-index --no-build-isolation -e .",
        "uv sync --offline --no-build-isolation --reinstall",
    ],
    ids=["pip", "uv"],
)
def test_an_installer_run_by_the_model_leaves_the_users_environment_alone(new_project, command, sandbox):
    project = package_project(new_project)
    environment = make_venv(project.root / ".venv", "pytest", "packaging")
    install(project, environment / "bin/python", "-e", ".")
    (environment / "bin/uv").symlink_to(tool("packaging", "uv"))
    edit = call("edit", path="src/sums/__init__.py", old="a - b", new="a + b")
    replies = [reply(call("bash", command=f"{command} && echo INSTALLED; rm -f uv.lock")), reply(edit)]
    with project.unchanged():
        result = project.fix("--allow", "bash", replies=replies, env={"TESTMEND_SANDBOX": sandbox})
    assert "INSTALLED" in result.results[0]
    assert result.json["ending"] == "fixed"
    assert run(project, environment / "bin/sums") == "-1\n"


def test_a_missing_package_is_a_set_up_error_until_it_is_installed(new_project):
    project = new_project(CALC | IGNORED | {"calc.py": "import leftpadding\n" + str(CALC["calc.py"])})
    environment = make_venv(project.root / ".venv", "pytest")
    result = project.fix(replies=[reply(FIX_CALC)])
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "`leftpadding` is not installed" in result.json["summary"]

    (project.base / "vendor").mkdir()
    (project.base / "vendor/leftpadding.py").touch()
    (site_packages(environment) / "vendor.pth").write_text(f"{project.base / 'vendor'}\n")
    assert project.fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"


def test_a_project_that_is_not_installed_is_told_how_to_be(new_project):
    result = package_project(new_project).fix(replies=[reply(finish())])
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "pip install -e ." in result.json["summary"]


def test_tests_that_load_the_original_stop_the_run_before_the_model(new_project):
    project = new_project({"lib/calc.py": CALC["calc.py"], "test_calc.py": CALC["test_calc.py"]})
    project.write({"conftest.py": f"import sys\nsys.path.insert(0, {str(project.root / 'lib')!r})\n"})
    with project.unchanged():
        result = project.fix(replies=[reply(finish())])
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "import lib/calc.py from the project itself" in result.json["summary"]


def test_a_broken_interpreter_is_named(new_project):
    project = new_project(CALC | IGNORED)
    python = make_venv(project.root / ".venv") / "bin/python"
    python.unlink()
    python.symlink_to(project.base / "uninstalled")
    assert ".venv has no working interpreter" in project.fix(replies=[reply(finish())]).json["summary"]
    assert (
        "the `python` setting names nowhere"
        in project.fix(replies=[reply(finish())], env={"TESTMEND_PYTHON": "nowhere"}).json["summary"]
    )
    assert (
        "cannot be used"
        in project.fix(replies=[reply(finish())], env={"TESTMEND_PYTHON": str(shutil.which("false"))}).json["summary"]
    )


def test_a_check_can_name_a_program_in_the_projects_venv(new_project):
    check = ".venv/bin/python -c 'import calc; calc.double'"
    project = new_project(CALC | IGNORED | {"testmend.toml": f'check = ["{check}"]\n'})
    make_venv(project.root / ".venv", "pytest")
    subprocess.run(check, shell=True, check=True, cwd=project.root, env={"PYTHONDONTWRITEBYTECODE": "1"})
    breaks_it = call("write", path="calc.py", content="def add(a, b):\n    return a + b\n")
    project.write({"test_calc.py": "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"})
    result = project.fix(replies=[reply(breaks_it), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "has no attribute 'double'" in result.results[0]

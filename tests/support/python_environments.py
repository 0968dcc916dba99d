"""Python environments as users have them, made with the real tools and without a network."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from support.machine import PYTHON, TOOLS, need
from support.project import Project

BASE_PYTHON = PYTHON.resolve()


def tool(environment: str, program: str) -> Path:
    path = TOOLS / environment / "bin" / program
    return need(path if path.exists() else None, "run tests/setup/python")


def site_packages(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def lend(environment: Path, *lenders: str) -> None:
    """Makes the packages of environments in .tools importable, which is much quicker than installing them."""
    folders = [site_packages(tool(lender, "python").parents[1]) for lender in lenders]
    (site_packages(environment) / "lent.pth").write_text("".join(f"{folder}\n" for folder in folders))


def make_venv(path: Path, *lenders: str) -> Path:
    subprocess.run([BASE_PYTHON, "-m", "venv", "--without-pip", path], check=True)
    lend(path, *lenders)
    return path


def without_pytest_on_path(project: Project) -> None:
    """Leaves an interpreter on PATH that could not run the tests, as when the right one is not activated."""
    project.env["PATH"] = f"{make_venv(project.base / 'bare') / 'bin'}:/usr/bin:/bin"


def run(project: Project, *command: str | Path, env: Mapping[str, str] = {}, check: bool = True) -> str:
    """Runs one of the user's own commands in the project, and returns what it printed."""
    offline = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(project.base / "uv-cache"), "UV_PYTHON_DOWNLOADS": "never"}
    environment = project.env | offline | {"PYTHONDONTWRITEBYTECODE": "1"} | dict(env)
    done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout + done.stderr


def install(project: Project, python: Path, *arguments: str | Path, env: Mapping[str, str] = {}) -> None:
    backends = {"PYTHONPATH": str(site_packages(tool("packaging", "python").parents[1]))}
    command: list[str | Path] = [tool("packaging", "uv"), "pip", "install", "--no-build-isolation", "--python", python]
    run(project, *command, *arguments, env=backends | dict(env))

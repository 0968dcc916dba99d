"""The packages are made once and installed once in each way, however many workers run the tests."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from packages.installers import OWN_PYTHON, install
from packages.making import PACKAGING_DEADLINE, package
from support.machine import BINARY, need, wait_until

Once = Callable[[str, Callable[[Path], None]], Path]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "dist" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def once(tmp_path_factory: pytest.TempPathFactory) -> Once:
    """Gives the folder of that name, which the first to ask for it fills."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def get(name: str, fill: Callable[[Path], None]) -> Path:
        folder, ended, filled = (shared / f"packages {name}{ending}" for ending in ("", ".ended", ".filled"))
        try:
            folder.mkdir()
        except FileExistsError:
            wait_until(ended.exists, name, PACKAGING_DEADLINE)
            assert filled.exists(), f"{name} failed in an earlier test"
            return folder
        try:
            fill(folder)
            filled.touch()
        finally:
            ended.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def dist(once: Once) -> Path:
    """PACKAGES_DIST names packages that are made already."""
    if made := os.environ.get("PACKAGES_DIST"):
        return Path(made).resolve()
    need(OWN_PYTHON.exists(), "Run tests/setup/packages.")

    def fill(folder: Path) -> None:
        # Half of a debug build is symbols, which would be compressed three times.
        subprocess.run(["strip", "-o", folder / "testmend", BINARY], check=True)
        done = package(folder / "testmend", "--out", folder)
        assert done.returncode == 0, done.stderr

    return once("dist", fill)


@pytest.fixture(scope="session")
def home_after(once: Once, dist: Path) -> Callable[[str], Path]:
    """The home folder of a user who has installed testmend with that installer."""
    return lambda installer: once(installer, lambda home: install(installer, dist, home))

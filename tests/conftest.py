"""Fixtures for every end-to-end test."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

# Tests fork only to start a program, and gRPC's fork handlers would write to that program's terminal.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
pytest.register_assert_rewrite("support")

from support.project import CALC, QUICK_RUNNER, Files, Project  # noqa: E402


@pytest.fixture
def new_project(tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Callable[..., Project]]:
    """Makes projects from a folder of fixtures/, from files, or from both."""
    made: list[Project] = []
    marks = {mark.name for mark in request.node.iter_markers()}

    def make(files: Files = {}, *, fixture: str | None = None, git: bool = True, name: str = "project") -> Project:
        project = Project(Path(tempfile.mkdtemp(dir=tmp_path, prefix="")), name)
        made.append(project)
        if fixture:
            project.copy_fixture(fixture)
        elif "any_runner" in marks and "own_runner" not in marks:
            project.env["TESTMEND_TEST_COMMAND"] = QUICK_RUNNER
        if "no_repeats" in marks and "repeats" not in marks:
            project.env["TESTMEND_REPEAT_BUDGET"] = "0"
        project.write(files)
        if git:
            project.commit()
        return project

    yield make
    for project in made:
        project.close()


@pytest.fixture
def calc(new_project: Callable[..., Project]) -> Project:
    return new_project(CALC)


@pytest.fixture
def shop(new_project: Callable[..., Project]) -> Project:
    return new_project(fixture="shop")

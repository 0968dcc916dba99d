"""A user with a home folder of their own, whose project lies in it."""

import pytest

from support import CALC


@pytest.fixture
def calc_with(new_project):
    """Makes the calculator with more tests. Each is a name and the statements of its body."""

    def make(files={}, before_target="pass", **tests):  # noqa: B006
        head = "import os, pathlib, socket, subprocess, sys, tempfile\nimport pytest\nfrom calc import add, double\n"
        tests = {"add": f"{before_target}\n    assert add(2, 3) == 5", **tests}
        text = head + "".join(f"\ndef test_{name}(tmp_path):\n    {body}\n" for name, body in tests.items())
        project = new_project(CALC | {"test_calc.py": text} | files)
        project.env["HOME"] = str(project.base)
        return project

    return make

"""The patch is what the solver left, less its debugging aids and in the project's own format."""

import os

import pytest

from runners.toolchains import CARGO, GO_TEST, JEST, PYTEST, install, open_sample
from support import CALC, FIX_CALC, TOOLS, call, reply

pytestmark = pytest.mark.no_repeats


def edit(old, new, path="calc.py"):
    return call("edit", path=path, old=old, new=new)


def test_what_no_test_runs_stays_and_is_named(new_project):
    untested = "\n\ndef add_three(a, b, c):\n    return a - b - c\n"
    project = new_project(CALC | {"calc.py": CALC["calc.py"] + untested, "cli.py": "def main():\n    return 1 - 2\n"})
    edits = [edit("a - b - c", "a + b + c"), FIX_CALC, edit("n * 2", "n + n"), edit("1 - 2", "1 + 2", "cli.py")]
    result = project.fix("test_calc.py::test_add", replies=[reply(*edits)])
    assert all(new in result.json["diff"] for new in ("a + b + c", "n + n", "1 + 2"))
    assert "No test runs calc.py:10, cli.py:2." in result.json["summary"]
    assert result.warnings == []


def test_output_that_a_test_needs_stays(new_project):
    test = """
        from calc import add

        def test_add(capsys):
            assert (add(2, 3), capsys.readouterr().out) == (5, "2\\n")
    """
    printing = edit("return a - b", "print(a)\n    return a + b")
    result = new_project(CALC | {"test_calc.py": test}).fix(replies=[reply(printing)])
    assert result.json["ending"] == "fixed" and "+    print(a)" in result.json["diff"]


def with_ruff(project):
    (project.base / "bin").mkdir()
    (project.base / "bin/ruff").symlink_to(TOOLS / "venv/bin/ruff")
    project.env["PATH"] += f"{os.pathsep}{project.base / 'bin'}"
    return project


BIOME = '{ "formatter": { "indentStyle": "space" } }'
FORMATTERS = {
    "gofmt": (GO_TEST, {}, None),
    "rustfmt": (CARGO, {}, None),
    "ruff": (PYTEST, {"ruff.toml": ""}, None),
    "prettier": (JEST, {".prettierrc": "{}"}, "prettier"),
    "biome": (JEST, {"biome.json": BIOME}, "@biomejs/biome"),
}


@pytest.mark.parametrize("formatter", FORMATTERS)
def test_the_projects_formatter_shapes_the_patch(new_project, formatter):
    sample, files, package = FORMATTERS[formatter]
    project = with_ruff(open_sample(new_project, sample))
    project.write(files)
    if package:
        install(project.root, package)
    expected = project.read(sample.source).replace("a - b", "a + b")
    assert project.fix("--apply", replies=[reply(sample.edit("a+b"))]).status == 0
    assert project.read(sample.source) == expected


@pytest.mark.parametrize(
    "files", [{}, {"ruff.toml": "", "calc.py": CALC["calc.py"] + "x=1\n"}], ids=["no formatter", "not clean before"]
)
def test_nothing_else_is_formatted(new_project, files):
    project = with_ruff(new_project(CALC | files))
    expected = project.read("calc.py").replace("a - b", "a+b")
    assert project.fix("--apply", replies=[reply(edit("a - b", "a+b"))]).status == 0
    assert project.read("calc.py") == expected

"""Tests that load a build see the patch only if something builds it, and count only then."""

import json

import pytest

from runners.toolchains import equip
from support import CALC, FIX_CALC, call, finish, reply

pytestmark = pytest.mark.no_repeats

GIVE_UP = reply(finish())
BUILD = "mkdir -p dist && cp src/index.js dist/"
SOURCE = "exports.add = (a, b) => a - b;\nexports.double = (n) => n * 2;\n"
FIX, SLOPPY, UNDO = (
    call("edit", path="core/src/index.js", old=old, new=new)
    for old, new in [("a - b", "a + b"), ("n * 2", "n * 3"), ("n * 3", "n * 2")]
)


def node_test(name, module, check):
    return f'require("node:test")("{name}", () => require("assert").ok(require("{module}").{check}));\n'


@pytest.fixture
def workspace(new_project):
    """`core` tests its own source, and `app` tests the build of it."""

    def make(settings="", **scripts):
        member = {"version": "1.0.0", "scripts": {"test": "node --test", "build": BUILD}}
        root = {"workspaces": ["core", "app"], "scripts": {"test": "npm test --workspaces", **scripts}}
        project = new_project(
            {
                ".gitignore": "node_modules\ndist\n",
                "testmend.toml": settings,
                "package.json": json.dumps(root),
                "core/package.json": json.dumps(member | {"name": "core", "main": "dist/index.js"}),
                "core/src/index.js": SOURCE,
                "core/dist/index.js": SOURCE,
                "core/src/index.test.js": node_test("adds", "./index.js", "add(2, 3) === 5"),
                "app/package.json": json.dumps(member | {"name": "app"}),
                "app/app.test.js": node_test("doubles", "core", "double(4) === 8"),
                "node_modules/.keep": "",
            }
        )
        (project.root / "node_modules/core").symlink_to("../core")
        return equip(project, "node")

    return make


@pytest.mark.parametrize(
    "how",
    [{"pretest": "npm run build -w core"}, {"settings": f'build_command = "cd core && {BUILD}"'}],
    ids=["pretest", "setting"],
)
def test_a_member_that_imports_the_build_sees_the_patch(workspace, how):
    project = workspace(**how)
    with project.unchanged():
        result = project.fix("core/src/index.test.js", replies=[reply(FIX, SLOPPY), reply(UNDO), GIVE_UP])
    assert "broke: app/app.test.js::doubles" in result.results[1]
    assert (result.json["ending"], result.json["tests"]["checked"], result.warnings) == ("fixed", 1, [])
    assert "dist" not in result.json["diff"]


def test_a_test_of_an_old_build_is_not_counted(workspace):
    result = workspace().fix("core/src/index.test.js", replies=[reply(FIX), GIVE_UP])
    assert (result.json["ending"], result.json["tests"]["checked"], result.json["tests"]["total"]) == ("fixed", 0, 1)
    [warning] = result.warnings
    assert "app/app.test.js::doubles" in warning and "`build_command`" in warning


@pytest.fixture
def generated(new_project):
    """The tests import calc.py, which is made from calc.in."""
    return new_project(CALC | {".gitignore": "calc.py\n", "calc.in": CALC["calc.py"]})


def test_the_model_and_the_user_hear_that_the_patched_file_is_never_loaded(generated):
    result = generated.fix(replies=[reply(FIX_CALC | {"input": FIX_CALC["input"] | {"path": "calc.in"}}), GIVE_UP])
    for told in result.results[0], " ".join([result.json["summary"], *result.warnings]):
        assert "calc.in" in told and "`build_command`" in told


def test_generated_code_is_made_again_and_a_build_that_fails_is_shown(generated):
    generated.write({"testmend.toml": "build_command = '! grep TODO calc.in && cp calc.in calc.py'"})
    edits = [call("edit", path="calc.in", old=old, new=new) for old, new in [("a - b", "TODO"), ("TODO", "a + b")]]
    with generated.unchanged():
        result = generated.fix(replies=[*map(reply, edits), GIVE_UP])
    assert "`build_command` exited" in result.results[0]
    assert result.json["ending"] == "fixed" and "calc.py" not in result.json["diff"]

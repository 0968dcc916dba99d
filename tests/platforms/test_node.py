"""JavaScript runners are reached through the package manager, whatever shell that uses."""

import json
import os
import shutil
import subprocess

import pytest

from support import call, reply
from support.machine import REPO

NPM = shutil.which("npm") or "npm"
LOCKED = json.loads((REPO / "tests/runners/node/package.json").read_text())["devDependencies"]
SUMS = "exports.add = (a, b) => {\n  return a - b;\n};\nexports.double = (n) => n * 2;\n"
TESTS = """
const assert = require("node:assert");
const { add, double } = require("../sums.js");

it("adds", () => assert.equal(add(2, 3), 5));
it("doubles", () => assert.equal(double(4), 8));
"""
BUILT_IN = 'const { it } = require("node:test");' + TESTS
FIX = call("edit", path="sums.js", old="a - b", new="a + b")


def npm(project, *arguments, env=None):
    return subprocess.run([NPM, *arguments], cwd=project.root, env=env or project.env).returncode


@pytest.mark.slow
def test_a_script_goes_on_after_a_step_that_fails_and_keeps_its_folder(make):
    script = 'node -e "process.exit(3)" && cd test && node --test sums.test.js'
    manifest = json.dumps({"scripts": {"test": script}})
    project = make({"package.json": manifest, "sums.js": SUMS, "test/sums.test.js": BUILT_IN})
    with project.unchanged():
        result = project.fix(replies=[reply(FIX)])
    assert result.json["tests"]["fixed"] == ["test/sums.test.js::adds"], result
    assert "process.exit(3)" in "".join(result.warnings)


@pytest.mark.slow
def test_node_alone_shows_values_and_a_patch_that_breaks_a_test_is_no_fix(make):
    project = make({"package.json": "{}", "sums.js": SUMS, "test/sums.test.js": BUILT_IN})
    look = call("inspect", path="sums.js", line=2, expressions=["a * 100"])
    breaks = reply(FIX, call("edit", path="sums.js", old="n * 2", new="n * 3"))
    mends = reply(call("edit", path="sums.js", old="n * 3", new="n * 2"))
    result = project.fix(replies=[reply(look), breaks, mends])
    assert "200" in result.results[0] and "doubles" in result.stderr
    assert result.json["ending"] == "fixed" and len(result.json["turns"]) == 3


def test_a_test_command_keeps_the_reporter_that_it_names(make):
    command = "node --test --test-reporter=junit --test-reporter-destination={junit}"
    project = make(
        {"testmend.toml": f"test_command = '{command}'\n", "sums.js": SUMS, "sums.test.js": BUILT_IN.replace("..", ".")}
    )
    [fixed] = project.fix(replies=[reply(FIX)]).json["tests"]["fixed"]
    assert fixed.endswith("adds")


@pytest.mark.parametrize("runner", os.environ.get("NODE_RUNNERS", "mocha").split())
@pytest.mark.slow
def test_an_installed_runner(make, runner):
    manifest = json.dumps({"scripts": {"test": runner}, "devDependencies": {runner: LOCKED[runner]}})
    project = make({"package.json": manifest, "sums.js": SUMS, "test/sums.test.js": TESTS})
    project.write({"vitest.config.mjs": "export default { test: { globals: true } };\n"} if runner == "vitest" else {})
    assert npm(project, "install", "--silent", "--no-audit", "--prefer-offline", env=os.environ) == 0
    with project.unchanged():
        result = project.fix("test/sums.test.js::adds", replies=[reply(FIX)])
    assert result.json["tests"]["fixed"] == ["test/sums.test.js::adds"], result
    assert project.run("apply", "last").status == 0 and npm(project, "test") == 0

"""The lines that ran, and the values at one, under each runner and compiler, with no package installed for it."""

import json
import shutil

import pytest

from runners.toolchains import CARGO, GO_TEST, JEST, MOCHA, NODE_TEST, VITEST, change, equip, install, open_sample
from support import call, finish, reply
from support.mock_models import MockModel, opening

pytestmark = pytest.mark.no_repeats

# The types move every later line in the compiled code. Only the failing test runs `second`.
STEPS = """
    interface Step {
      size: number;
    }

    function first(step: Step): number {
      return step.size;
    }

    function second(step: Step): number {
      const size: number = step.size;
      if (size > 100) {
        return 100;
      }
      return size - 1;
    }

    export function walk(size: number): number {
      return first({ size }) + (size > 1 ? second({ size }) : 0);
    }
"""
WALKS = """
    import assert from "node:assert";
    import { walk } from "./steps";
    IMPORT
    it("a", () => assert.equal(walk(1), 1));
    it("b", () => assert.equal(walk(2), 4));
    it("c", () => assert.equal(walk(3), 6));
"""
BABEL = {"presets": ["@babel/preset-typescript"], "plugins": ["@babel/plugin-transform-modules-commonjs"]}
TYPESCRIPT = {
    "vitest": ("vitest", ["vitest"], 'import { it } from "vitest";'),
    "vitest-1": ("vitest", ["vitest-1"], 'import { it } from "vitest";'),
    "jest": ("jest", ["jest", *BABEL["presets"], *BABEL["plugins"]], ""),
    "mocha": ("mocha --require tsx/cjs steps.test.ts", ["mocha", "tsx"], ""),
    "node": ("node --import tsx --test steps.test.ts", ["tsx"], 'import { it } from "node:test";'),
}


def conversation(project, target, *replies):
    with MockModel("chat", [*replies, reply(finish())]) as model:
        result = project.fix(target, env=model.env)
    return model.requests[0]["messages"][1]["content"], result.results


@pytest.mark.parametrize("runner", TYPESCRIPT)
def test_typescript_is_traced_and_inspected_at_its_own_lines(new_project, runner):
    script, packages, imports = TYPESCRIPT[runner]
    manifest = {"scripts": {"test": script}, "babel": BABEL, "devDependencies": {script.split()[0]: "*"}}
    files = {"package.json": json.dumps(manifest), ".gitignore": "node_modules", "steps.ts": STEPS}
    project = equip(new_project(files | {"steps.test.ts": WALKS.replace("IMPORT", imports)}), "node")
    install(project.root, *packages)
    look = call("inspect", path="steps.ts", line=14, expressions=["size * 10", "step", "missing"])
    request, (values, _) = conversation(project, "steps.test.ts::b", reply(look))
    assert "14>  return size - 1;" in request and "12|    return 100;" in request
    assert request.index("second:9") < request.index("first:5")
    assert "Also failing: steps.test.ts::c" in request
    assert "reached 1 time" in values and "size * 10 = 20; step = { size: 2 }; missing = <threw Reference" in values


@pytest.mark.parametrize("sample", [JEST, MOCHA, NODE_TEST, CARGO], ids=lambda sample: sample.runner)
def test_only_what_the_failing_test_ran_is_marked(new_project, sample):
    request, _ = conversation(open_sample(new_project, sample), sample.target)
    lines = {line[2:].strip(" |>;").removeprefix("return "): line for line in request.splitlines()}
    assert ">" in lines["a - b"] and "|" in lines["n * 2"]


def test_the_innermost_frame_of_a_panic_comes_before_the_types(new_project):
    source = """
        pub struct Basket { pub prices: Vec<u32> }
        pub enum BasketAverage { Mean(u32) }

        fn share(sum: u32, parts: usize) -> u32 {
            sum / parts as u32
        }

        pub fn average(basket: &Basket) -> BasketAverage {
            BasketAverage::Mean(share(basket.prices.iter().sum(), basket.prices.len()))
        }

        #[test]
        fn empty() {
            assert!(matches!(average(&Basket { prices: Vec::new() }), BasketAverage::Mean(0)));
        }
    """
    project = open_sample(new_project, CARGO)
    project.write({"src/lib.rs": source})
    project.commit()
    project.git("commit", "--allow-empty", "--message", "Later")
    request, _ = conversation(project, "empty")
    order = request.partition("likeliest first: ")[2].partition(")")[0]
    assert order.startswith(("share:4, average:8", "average:8, share:4")) and "5>    sum / parts" in request


def test_a_long_compiler_error_is_whole(new_project):
    project = open_sample(new_project, CARGO)
    change(project, CARGO.source, "a - b", f'a.pow("{"x" * 60}", 2, 3, 4, 5, 6).checked_add(b)')
    request, _ = conversation(project, CARGO.target)
    assert "bytes cut" not in request.partition("# Test code")[0] and "mismatched types" in request


@pytest.mark.parametrize("sample", [VITEST, JEST, MOCHA], ids=lambda sample: sample.runner)
def test_the_suite_runs_whole_only_once_and_a_lost_test_is_still_seen(new_project, sample, tmp_path):
    project = open_sample(new_project, sample)
    log, define = tmp_path / "log", "it" if sample is MOCHA else "test"
    project.configure(f'writable = ["{tmp_path}"]')
    imports = 'const { appendFileSync } = require("fs");\nconst { double } = require("CALC");'
    if sample is VITEST:
        imports = 'import { appendFileSync } from "fs";\nimport { test } from "vitest";\nimport { double } from "CALC";'
    # It waits, so that a run without the patch is given up before this test has ended.
    slow = f'async () => {{ await new Promise((go) => setTimeout(go, 1500)); appendFileSync("{log}", "x") }}'
    table = (
        f"{imports}\n{define}('slow', {slow});\nfor (let n = 0; n < double(1); n++) {define}(`row ${{n}}`, () => {{}});"
    )
    project.write(
        {sample.tests.replace("calc", "table"): table.replace("CALC", "../calc" if sample is MOCHA else "./calc")}
    )
    assert project.fix(sample.target, replies=[reply(sample.edit())]).json["ending"] == "fixed"
    assert log.read_text() == "x"

    loses_a_row = reply(sample.edit(), sample.edit("n === 1 ? 1 : n * 2", "n * 2"))
    assert "row 1" in project.fix(sample.target, replies=[loses_a_row, reply(finish())]).results[1]


def test_a_harness_is_not_shown_before_the_code_that_it_checks(new_project):
    project = open_sample(new_project, GO_TEST)
    module = project.read("go.mod").split()[1]
    harness = 'package verify\n\nimport "testing"\n\nfunc SumIs(t *testing.T, sum, want int) {\n'
    harness += '\tif sum != want {\n\t\tt.Errorf("the sum is %d", sum)\n\t}\n}\n'
    test = f'package calc\n\nimport (\n\t"testing"\n\n\t"{module}/verify"\n)\n\n'
    test += "func TestSum(t *testing.T) {\n\tverify.SumIs(t, Add(2, 3), 5)\n}\n"
    project.write({"verify/verify.go": harness, "sum_test.go": test})
    request = opening(project, "TestSum")
    assert request.split("# Suspect code")[1].split("\n## ")[1].startswith(GO_TEST.source)


def test_the_function_of_a_failing_example_is_a_suspect_and_a_unit_test_is_none(new_project):
    manifest = '[package]\nname = "till"\nversion = "0.1.0"\nedition = "2021"\n'
    source = """
        pub mod tax;

        /// ```
        /// assert_eq!(till::total(100), 120);
        /// ```
        pub fn total(net: u32) -> u32 {
            net - tax::of(net)
        }
    """
    tax = "pub fn of(net: u32) -> u32 {\n    net / 5\n}\n\n#[test]\nfn total_tax() {\n    assert_eq!(of(100), 20);\n}\n"
    project = open_sample(new_project, CARGO)
    shutil.rmtree(project.root / "tests", ignore_errors=True)
    (project.root / "Cargo.lock").unlink(missing_ok=True)
    project.write({"Cargo.toml": manifest, "src/lib.rs": source, "src/tax.rs": tax})
    request = opening(project, "src/lib.rs::total (doctest)")
    assert "likeliest first: total:6" in request and "total_tax:" not in request

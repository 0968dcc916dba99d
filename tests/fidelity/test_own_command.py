"""The proof is the project's own command, with every step and flag, and with nothing that it leaves out."""

import json

import pytest

from runners.toolchains import JEST, MOCHA, NODE_TEST, VITEST, change, equip, install, open_sample
from support import CALC, FIX_CALC, call, finish, reply
from support.lsp_client import Editor
from support.python_environments import make_venv

pytestmark = pytest.mark.no_repeats

GIVE_UP = reply(finish())


def with_scripts(new_project, sample, files={}, **scripts):  # noqa: B006
    project = open_sample(new_project, sample)
    manifest = json.loads(project.read("package.json")) | {"scripts": scripts}
    project.write({"package.json": json.dumps(manifest), **files})
    return project


def sloppy_then_right(sample):
    return [reply(sample.edit(), sample.edit("n * 3", "n * 2")), reply(sample.edit("n * 2", "n * 3")), GIVE_UP]


@pytest.mark.parametrize(
    "sample, script",
    [
        (JEST, "jest --coverage --coverageDirectory cov --bail"),
        (VITEST, "vitest --retry 2 --bail 1"),
        (MOCHA, "mocha --reporter dot --timeout 5000 'test/**/*.js'"),
        (NODE_TEST, "node --test-reporter spec --test"),
    ],
    ids=lambda value: getattr(value, "runner", ""),
)
def test_the_value_of_a_flag_is_no_path(new_project, sample, script):
    project = with_scripts(new_project, sample, test=script)
    result = project.fix(sample.target, replies=sloppy_then_right(sample))
    assert f"broke: {sample.other}" in result.results[1]
    assert (result.json["ending"], result.json["tests"]["checked"]) == ("fixed", 1)


def test_a_wrapper_sets_up_the_runner_that_it_starts(new_project):
    wrapper = """
        const [program, ...words] = process.argv.slice(2);
        const options = { stdio: "inherit", env: { ...process.env, SUM: "5" } };
        process.exit(require("child_process").spawnSync(program, words, options).status);
    """
    project = with_scripts(new_project, JEST, {"with-env.js": wrapper}, test="npm run unit", unit="node with-env jest")
    change(project, JEST.tests, "toBe(5)", "toBe(Number(process.env.SUM))")
    assert project.fix(JEST.target, replies=[reply(JEST.edit()), GIVE_UP]).json["ending"] == "fixed"


@pytest.mark.parametrize("script", ["tsc --noEmit && vitest run", "vitest run && tsc --noEmit"])
def test_a_patch_that_fails_the_type_check_is_refused(new_project, script):
    settings = json.dumps({"compilerOptions": {"strict": True, "types": [], "lib": ["es5"]}, "files": ["calc.ts"]})
    project = with_scripts(new_project, VITEST, {"tsconfig.json": settings}, test=script)
    install(project.root, "typescript")
    result = project.fix(replies=[reply(VITEST.edit("(a + b) as unknown")), reply(VITEST.edit("", " as unknown"))])
    assert "`tsc --noEmit` fails" in result.results[0] and "TS2322" in result.results[0]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)


@pytest.mark.parametrize(
    "scripts", [{"test": "false && node --test"}, {"pretest": "false", "test": "node --test"}], ids=str
)
def test_after_a_step_that_fails_without_the_patch_too_the_rest_is_run(new_project, scripts):
    result = with_scripts(new_project, NODE_TEST, **scripts).fix(NODE_TEST.target, replies=sloppy_then_right(NODE_TEST))
    assert f"broke: {NODE_TEST.other}" in result.results[1] and result.json["ending"] == "fixed"
    assert result.warnings == ["`false` fails with and without the patch; the rest was run."]


def test_a_test_that_only_a_second_script_runs_is_fixed_from_the_lightbulb(new_project):
    files = {
        "e2e/jest.json": json.dumps({"testRegex": r"\.e2e-spec\.js$"}),
        "e2e/sum.e2e-spec.js": 'test("sums", () => expect(require("../calc").add(1, 1)).toBe(2));\n',
    }
    project = with_scripts(new_project, JEST, files, **{"test": "jest", "test:e2e": "jest -c e2e/jest.json"})
    editor = Editor(project, *sloppy_then_right(JEST))
    editor.open("e2e/sum.e2e-spec.js")
    editor.pick("e2e/sum.e2e-spec.js", 0, *editor.actions("e2e/sum.e2e-spec.js", 0))
    editor.accept()
    assert "a + b" in editor.text("calc.js") and "n * 2" in editor.text("calc.js")
    assert "npm test && npm run test:e2e" in editor.trace


def test_the_runner_says_what_the_tests_are(new_project):
    files = {"demo/package.json": '{"name": "demo"}', "demo/test.tsx": "export default function Page(): void {}\n"}
    project = with_scripts(new_project, JEST, files, test="jest calc")
    change(project, JEST.source, "a - b", "a + b")
    result = project.fix(replies=[GIVE_UP])
    assert (result.json["ending"], result.json["command"]) == ("already_passing", "npm test")


def test_a_command_that_reports_no_test_proves_nothing(new_project):
    result = with_scripts(new_project, JEST, test="jest --passWithNoTests nothing").fix(replies=[reply(JEST.edit())])
    assert (result.json["ending"], result.json["usage"]["requests"]) == ("error", 0)
    assert "reported no test" in result.json["summary"]


def test_the_first_vitest_has_the_same_ids(new_project):
    project = equip(new_project(fixture="runners/vitest"), "node")
    install(project.root, "vitest-1")
    project.write({VITEST.tests: project.read(VITEST.tests) + '\ntest("alone", () => expect(add(1, 1)).toBe(2));\n'})
    result = project.fix(VITEST.target, f"{VITEST.tests}::alone", replies=sloppy_then_right(VITEST))
    assert f"broke: {VITEST.other}" in result.results[1]
    assert result.json["tests"]["fixed"] == [f"{VITEST.tests}::alone", VITEST.target]


def test_a_cargo_member_gets_the_feature_that_another_turns_on(new_project):
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["lib", "app"]\nresolver = "2"\n',
        "lib/Cargo.toml": package.format("lib") + "[features]\nsums = []\n",
        "lib/src/lib.rs": """
            pub fn add(a: i32, b: i32) -> i32 { a - b }
            #[test]
            #[cfg(feature = "sums")]
            fn adds() { assert_eq!(add(2, 3), 5) }
        """,
        "app/Cargo.toml": package.format("app") + '[dependencies]\nlib = { path = "../lib", features = ["sums"] }\n',
        "app/src/lib.rs": "",
    }
    replies = [reply(call("edit", path="lib/src/lib.rs", old="a - b", new="a + b"))]
    result = new_project(files).fix("lib/src/lib.rs::adds", replies=replies)
    assert (result.json["ending"], result.json["command"]) == ("fixed", "cargo test")


def leaves_a_mark(project, name):
    body = f"        open('{project.base}/{name}', 'w')\n"
    return f"import unittest\nclass Live(unittest.TestCase):\n    def test_it(self):\n{body}"


def test_a_test_that_unittests_pattern_leaves_out_never_runs(new_project):
    project = new_project(
        {"testmend.toml": 'runner = "unittest"\ntest_args = "-p test_c*.py"'}, fixture="runners/unittest"
    )
    project.write({f"test_{name}.py": leaves_a_mark(project, name) for name in ("chosen", "live")})
    result = project.fix(replies=[reply(FIX_CALC)])
    assert (result.json["ending"], result.json["command"]) == ("fixed", "python -m unittest discover -p 'test_c*.py'")
    assert (project.base / "chosen").exists() and not (project.base / "live").exists()


def test_a_target_that_passes_runs_alone(calc):
    calc.write({f"test_{name}.py": leaves_a_mark(calc, name) for name in ("fast", "slow")})
    assert calc.fix("test_fast.py", replies=[GIVE_UP]).json["ending"] == "already_passing"
    assert (calc.base / "fast").exists() and not (calc.base / "slow").exists()


def test_the_proof_keeps_xdists_workers(new_project):
    on_a_worker = (
        "import os, calc\ndef test_worker():\n    assert calc.double(os.environ['PYTEST_XDIST_WORKER'][0]) == 'gg'"
    )
    project = new_project(CALC | {"pytest.ini": "[pytest]\naddopts = -n 2\n", "test_worker.py": on_a_worker})
    make_venv(project.root / ".venv", "pytest-plugins")
    sloppy, undo = (call("edit", path="calc.py", old=old, new=new) for old, new in [("n * 2", "8"), ("8", "n * 2")])
    result = project.fix("test_add", replies=[reply(FIX_CALC, sloppy), reply(undo), GIVE_UP])
    assert "broke: test_worker.py::test_worker" in result.results[1]
    assert (result.json["ending"], result.json["tests"]["checked"]) == ("fixed", 2)

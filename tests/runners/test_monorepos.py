"""The test is in one package and the bug in another, and the user's own builds stay theirs."""

import json
import subprocess

import pytest

from runners.toolchains import CARGO, GO_TEST, NODE_MODULES, VITEST, equip, install, open_sample
from support import call, finish, reply

pytestmark = pytest.mark.no_repeats

GO_MODULES = {
    "lib/go.mod": "module example.com/lib\ngo 1.22\n",
    "lib/lib.go": "package lib\n\nfunc Add(a, b int) int { return a - b }\n",
    "app/go.mod": "module example.com/app\ngo 1.22\n",
    "app/sum/sum_test.go": """
        package sum

        import ("testing"; "example.com/lib")

        func TestAdds(t *testing.T) { if lib.Add(2, 3) != 5 { t.Fail() } }
    """,
}
CARGO_WORKSPACE = {
    ".gitignore": "target\n",
    "Cargo.toml": '[workspace]\nmembers = ["lib", "app"]\nresolver = "2"\n',
    "lib/Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\nedition = "2021"\n',
    "lib/src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
    "app/Cargo.toml": """
        [package]
        name = "app"
        version = "0.1.0"
        edition = "2021"
        [dependencies]
        lib = { path = "../lib" }
    """,
    "app/tests/sum.rs": "#[test]\nfn adds() { assert_eq!(lib::add(2, 3), 5) }\n",
}
NODE_IMPORTS = {
    "vitest": 'import { test } from "vitest";',
    "node": 'const { test } = require("node:test");',
    "jest": "",
}


def fix(path):
    return [reply(call("edit", path=path, old="a - b", new="a + b"))]


def run_own(project, *command, cwd="."):
    return subprocess.run(command, cwd=project.root / cwd, env=project.env, capture_output=True, text=True)


@pytest.mark.parametrize(
    "file, text",
    [
        ("go.work", "go 1.22\nuse (\n\t./app\n\t./lib\n)\n"),
        ("go.work", 'go 1.22\nuse ./app\nuse "{root}/lib"\n'),
        ("../go.work", "go 1.22\nuse ./project/app\nuse ./project/lib\n"),
        (
            "app/go.mod",
            "module example.com/app\ngo 1.22\nrequire example.com/lib v0.0.0\nreplace example.com/lib => ../lib\n",
        ),
        (
            "app/go.mod",
            "module example.com/app\ngo 1.22\nrequire example.com/lib v0.0.0\nreplace example.com/lib => {root}/lib\n",
        ),
    ],
    ids=["work", "absolute use", "work above the root", "replace", "absolute replace"],
)
def test_go_modules(new_project, file, text):
    project = equip(new_project(GO_MODULES), "go")
    project.write({file: text.format(root=project.root)})
    result = project.fix("TestAdds", replies=fix("lib/lib.go"), cwd="app")
    assert result.json["tests"]["fixed"] == ["app/sum/sum_test.go::TestAdds"]


def test_a_cargo_workspace_whose_other_member_must_not_break(new_project):
    guard = "#[test]\nfn zero() { assert_eq!(lib::add(4, 0), 4) }\n"
    project = new_project(CARGO_WORKSPACE | {"lib/tests/zero.rs": guard})
    edit = lambda old, new: reply(call("edit", path="lib/src/lib.rs", old=old, new=new))  # noqa: E731
    result = project.fix("app/tests/sum.rs::adds", replies=[edit("a - b", "a + 3"), edit("a + 3", "a + b")])
    assert "broke: lib/tests/zero.rs::zero" in result.results[0]
    assert result.json["ending"] == "fixed"


def test_an_absolute_cargo_path_that_leads_to_the_original_stops_the_run(new_project):
    project = new_project(CARGO_WORKSPACE | {"Cargo.toml": '[workspace]\nmembers = ["app"]\n'})
    project.write({"app/Cargo.toml": project.read("app/Cargo.toml").replace("..", str(project.root))})
    result = project.fix("app/tests/sum.rs", replies=fix("lib/src/lib.rs"))
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "make that path relative" in result.json["summary"]


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
@pytest.mark.parametrize("runner", NODE_IMPORTS)
def test_node_workspaces(new_project, manager, runner):
    version = "workspace:*" if manager == "pnpm" else "*"
    script = "node --test" if runner == "node" else runner
    tests = "packages/app/c++ [id]/sum.test.js"
    load = 'import { add } from "@shop/lib";' if runner == "vitest" else 'const { add } = require("@shop/lib");'
    project = new_project(
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"test": script}}),
            "pnpm-workspace.yaml": "packages: ['packages/*']\n",
            "packages/lib/package.json": json.dumps({"name": "@shop/lib", "version": "1.0.0"}),
            "packages/lib/index.js": "exports.add = (a, b) => a - b;\n",
            "packages/app/package.json": json.dumps({"name": "app", "dependencies": {"@shop/lib": version}}),
            tests: f"""
                {NODE_IMPORTS[runner]}
                {load}
                test("adds", () => {{
                  if (!process.cwd().endsWith("project") || add(2, 3) !== 5) throw new Error("wrong");
                }});
            """,
        }
    )
    equip(project, "node")
    program = NODE_MODULES / ".bin/pnpm" if manager == "pnpm" else "npm"
    store = [f"--store-dir={project.base}/store"] if manager == "pnpm" else ["--no-audit", "--no-update-notifier"]
    assert run_own(project, program, "install", "--offline", *store).returncode == 0
    install(project.root, "jest", "vitest")
    with project.unchanged():
        result = project.fix(f"{tests}::adds", replies=fix("packages/lib/index.js"))
    assert result.json["ending"] == "fixed"


def test_a_published_package_that_imports_a_member_gets_the_shadows(new_project):
    project = new_project(
        {
            ".gitignore": "node_modules\n",
            "package.json": '{"name": "app"}',
            "lib/package.json": '{"name": "lib"}',
            "lib/index.js": "exports.add = (a, b) => a - b;\n",
            "node_modules/plugin/package.json": '{"name": "plugin", "peerDependencies": {"lib": "*"}}',
            "node_modules/plugin/index.js": 'module.exports = require("lib");\n',
            "sum.test.js": """
                require("node:test")("adds", () => require("assert").equal(require("plugin").add(2, 3), 5));
            """,
        }
    )
    (project.root / "node_modules/lib").symlink_to("../lib")
    assert equip(project, "node").fix("sum.test.js", replies=fix("lib/index.js")).json["ending"] == "fixed"


@pytest.mark.parametrize("runner", ["pytest", "unittest", "command"])
def test_python_packages_with_an_environment_that_leads_to_the_original(new_project, runner):
    setting = (
        'test_command = "python -m pytest app --junitxml={junit}"' if runner == "command" else f'runner = "{runner}"'
    )
    project = new_project(
        {
            "testmend.toml": setting,
            "lib/pyproject.toml": "[project]\nname = 'lib'\n",
            "lib/calc.py": "def add(a, b):\n    return a - b\n",
            "app/pyproject.toml": "[project]\nname = 'app'\n",
            "app/test_sum.py": """
                import unittest, calc
                class Sum(unittest.TestCase):
                    def test_adds(self):
                        self.assertEqual(calc.add(2, 3), 5)
            """,
        }
    )
    result = project.fix("app/test_sum.py", replies=fix("lib/calc.py"), env={"PYTHONPATH": str(project.root / "lib")})
    assert result.json["tests"]["fixed"] == ["app/test_sum.py::Sum::test_adds"]


def test_each_language_of_one_repository_gets_its_runner(new_project):
    files = {"go/" + name: text for name, text in GO_MODULES.items()} | {
        "go/go.work": "go 1.22\nuse ./app\nuse ./lib\n"
    }
    project = equip(new_project(files | {"rust/" + name: text for name, text in CARGO_WORKSPACE.items()}), "go")
    result = project.fix(replies=fix("go/lib/lib.go") + fix("rust/lib/src/lib.rs"))
    assert result.json["tests"]["fixed"] == ["go/app/sum/sum_test.go::TestAdds", "rust/app/tests/sum.rs::adds"]


def test_the_users_cargo_runs_their_code_and_rebuilds_nothing(new_project):
    project = open_sample(new_project, CARGO)
    run_own(project, "cargo", "test")
    with project.unchanged():
        assert project.fix(CARGO.target, replies=[reply(CARGO.edit())]).json["ending"] == "fixed"
    own = run_own(project, "cargo", "test")
    assert "left: -1" in own.stdout and "Compiling" not in own.stderr


def test_a_shared_target_folder_is_copied_and_left_alone(new_project):
    project = new_project(CARGO_WORKSPACE | {"Cargo.toml": '[workspace]\nmembers = ["app", "lib"]\n'})
    builds = project.base / "outside/builds"
    project.write(
        {
            "../outside/Cargo.toml": '[package]\nname = "outside"\nversion = "0.1.0"\n',
            "../outside/src/lib.rs": "",
            "../outside/build.rs": 'fn main() { println!("cargo:rerun-if-changed=build.rs") }',
            "../.cargo/config.toml": f'[build]\ntarget-dir = "{builds}"\n',
            "lib/Cargo.toml": f'{project.read("lib/Cargo.toml")}[dependencies]\noutside.path = "{builds.parent}"\n',
        }
    )
    run_own(project, "cargo", "test")
    build = reply(call("bash", command="cargo build --verbose"))
    result = project.fix("--allow", "bash", "app/tests/sum.rs", replies=[build, *fix("lib/src/lib.rs")])
    assert "Fresh outside" in result.results[0] and result.json["ending"] == "fixed"
    own = run_own(project, "cargo", "test")
    assert "left: -1" in own.stdout and "Compiling" not in own.stderr


def test_the_users_go_runs_their_code_and_compiles_nothing(new_project):
    project = open_sample(new_project, GO_TEST)
    run_own(project, "go", "test")
    with project.unchanged():
        assert project.fix(GO_TEST.target, replies=[reply(GO_TEST.edit())]).json["ending"] == "fixed"
    own = run_own(project, "go", "test", "-x")
    assert "got -1" in own.stdout and "/compile " not in own.stderr


def test_the_users_npm_runs_their_code_even_after_a_command_wipes_the_packages(new_project):
    project = open_sample(new_project, VITEST)
    project.write({"package.json": '{"scripts": {"test": "node node_modules/vitest/vitest.mjs run"}}'})
    wipe = reply(call("bash", command="rm -r node_modules"))
    with project.unchanged():
        result = project.fix("--allow", "bash", VITEST.target, replies=[wipe, reply(VITEST.edit()), reply(finish())])
    assert result.json["ending"] == "fixed"
    assert "expected -1 to be 5" in run_own(project, "npm", "--no-update-notifier", "test").stderr

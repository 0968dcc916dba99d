"""Each runner's sample project, and how the conformance suite says the same thing in each language.

Every sample has `add`, which subtracts, and `double`, which is right, with one test for each.
"""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from support import TOOLS, Json, Project, call, need

GO = TOOLS / "go/bin"
NODE_MODULES = TOOLS / "node/node_modules"
ODD = 'a [b] (1+1) | "é" $x'


@dataclass(frozen=True)
class Sample:
    runner: str
    command: str
    source: str
    tests: str
    target: str
    other: str
    # Expressions that can stand where `a - b` does.
    hang: str
    crash: str
    exit: str
    # The test's expected value, and one that the bug satisfies.
    expectation: tuple[str, str]
    # Edits to the files that make the target skip when `double(0)` is not zero, and what makes it so.
    skip: tuple[str, str, str]
    # Text for the end of the tests: a failing test with an odd name, and one that it prefixes, which always fails.
    odd: str
    odd_target: str
    trigger: tuple[str, str, str] | None = None

    def edit(self, new: str = "a + b", old: str = "a - b") -> Json:
        return call("edit", path=self.source, old=old, new=new)


PYTEST = Sample(
    runner="pytest",
    command="pytest",
    source="calc.py",
    tests="test_calc.py",
    target="test_calc.py::test_adds",
    other="test_calc.py::test_doubles",
    hang="__import__('time').sleep(600)",
    crash="__import__('os').abort()",
    exit="__import__('os')._exit(0)",
    expectation=("== 5", "== -1"),
    skip=(
        "test_calc.py",
        "def test_adds",
        "@__import__('pytest').mark.skipif(double(0) > 0, reason='')\ndef test_adds",
    ),
    odd="""
import pytest
@pytest.mark.parametrize("name, sum", [(0, 5), (1, 6)], ids=["a [b] (1+1) | ::", "a [b] (1+1) | :: more"])
def test_odd(name, sum):
    assert add(2, 3) == sum
""",
    odd_target="test_calc.py::test_odd[a [b] (1+1) | ::]",
)
UNITTEST = replace(
    PYTEST,
    runner="unittest",
    command="python -m unittest discover",
    target="test_calc.py::CalcTest::test_adds",
    other="test_calc.py::CalcTest::test_doubles",
    expectation=("3), 5", "3), -1"),
    skip=("test_calc.py", "    def test_adds", "    @unittest.skipIf(double(0) > 0, '')\n    def test_adds"),
    odd="""
    def test_é(self):
        self.assertEqual(add(2, 3), 5)
    def test_é_more(self):
        self.fail()
""",
    odd_target="test_calc.py::CalcTest::test_é",
)
GO_TEST = Sample(
    runner="go",
    command="go test ./...",
    source="calc.go",
    tests="calc_test.go",
    target="calc_test.go::TestAdds",
    other="calc_test.go::TestDoubles",
    hang="func() int { time.Sleep(time.Hour); return 0 }()",
    crash="a / (b - 3)",
    exit="func() int { syscall.Exit(0); return 0 }()",
    expectation=("!= 5", "!= -1"),
    skip=("calc_test.go", "\tif got := Add", "\tif Double(0) > 0 {\n\t\tt.Skip()\n\t}\n\tif got := Add"),
    odd=f"""
func TestOdd(t *testing.T) {{
	for name, sum := range map[string]int{{`{ODD}`: 5, `{ODD} more`: 6}} {{
		t.Run(name, func(t *testing.T) {{
			if Add(2, 3) != sum {{
				t.Fail()
			}}
		}})
	}}
}}
""",
    odd_target="calc_test.go::TestOdd/" + ODD.replace(" ", "_"),
)
CARGO = Sample(
    runner="cargo",
    command="cargo test",
    source="src/lib.rs",
    tests="src/lib.rs",
    target="src/lib.rs::tests::adds",
    other="src/lib.rs::tests::doubles",
    hang="loop { std::thread::park() }",
    crash="std::process::abort()",
    exit="std::process::exit(0)",
    expectation=("3), 5", "3), -1"),
    skip=("src/lib.rs", "    fn adds", '    #[cfg_attr(feature = "lazy", ignore)]\n    fn adds'),
    trigger=("Cargo.toml", "[workspace]", '[features]\ndefault = ["lazy"]\nlazy = []\n[workspace]'),
    odd="""
#[test]
fn größe() { assert_eq!(add(2, 3), 5) }
#[test]
fn größe_more() { panic!() }
""",
    odd_target="src/lib.rs::größe",
)
JEST = Sample(
    runner="jest",
    command="npm test",
    source="calc.js",
    tests="calc.test.js",
    target="calc.test.js::calc > adds",
    other="calc.test.js::calc > doubles",
    hang="Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)",
    crash="process.kill(process.pid, 'SIGKILL')",
    exit="process.exit(0)",
    expectation=("toBe(5)", "toBe(-1)"),
    skip=("calc.test.js", '  test("adds"', '  (double(0) > 0 ? test.skip : test)("adds"'),
    odd=f"""
test('{ODD}', () => {{ if (add(2, 3) !== 5) throw new Error("wrong") }});
test('{ODD} more', () => {{ throw new Error("always") }});
""",
    odd_target=f"calc.test.js::{ODD}",
)
NODE_TEST = replace(JEST, runner="node", expectation=("3), 5", "3), -1"))
MOCHA = replace(
    NODE_TEST,
    runner="mocha",
    tests="test/calc.js",
    target="test/calc.js::calc > adds",
    other="test/calc.js::calc > doubles",
    skip=("test/calc.js", '  it("adds"', '  (double(0) > 0 ? it.skip : it)("adds"'),
    odd=JEST.odd.replace("test(", "it("),
    odd_target=f"test/calc.js::{ODD}",
)
VITEST = replace(
    JEST,
    runner="vitest",
    source="calc.ts",
    tests="calc.test.ts",
    target="calc.test.ts::calc > adds",
    other="calc.test.ts::calc > doubles",
    skip=("calc.test.ts", '  test("adds"', '  test.skipIf(double(0) > 0)("adds"'),
    odd_target=f"calc.test.ts::{ODD}",
)
COMMAND = Sample(
    runner="command",
    command="sh tests/harness.sh",
    source="calc.sh",
    tests="tests/calc_test.sh",
    target="tests/calc_test.sh::adds",
    other="tests/calc_test.sh::doubles",
    hang="$(sleep 600)0",
    crash="$(kill -9 $$)0",
    exit="$(kill $$)0",
    expectation=('3)" 5', '3)" -1'),
    skip=("tests/calc_test.sh", "check adds", '[ "$(double 0)" != 0 ] && skip adds || check adds'),
    odd=f"""
check '{ODD}' "$(add 2 3)" 5
check '{ODD} more' 0 1
""",
    odd_target=f"tests/calc_test.sh::{ODD}",
)
SAMPLES = [PYTEST, UNITTEST, GO_TEST, CARGO, VITEST, JEST, MOCHA, NODE_TEST, COMMAND]
# JavaScript's runners take longest to start, and other tests also use these two.
EACH_SAMPLE = [
    pytest.param(it, id=it.runner, marks=[pytest.mark.slow] if it in (JEST, MOCHA) else []) for it in SAMPLES
]


def equip(project: Project, runner: str) -> Project:
    """Gives a project what a user of this runner would have installed."""
    if runner == "go":
        need((GO / "go").exists(), "run tests/setup/go")
        project.env["PATH"] = f"{GO}{os.pathsep}{project.env['PATH']}"
        project.env |= {"GOCACHE": str(TOOLS / "go-cache"), "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    elif runner in ("vitest", "jest", "mocha", "node"):
        need(shutil.which("node") and NODE_MODULES.exists(), "run tests/setup/node")
        if runner != "node":
            install(project.root, runner)
    return project


def install(folder: Path, *packages: str) -> None:
    """Links packages and their programs into a real node_modules, as pnpm does."""
    for package in packages:
        manifest = json.loads((NODE_MODULES / package / "package.json").read_text())
        name, programs = manifest["name"], manifest.get("bin", {})
        programs = {name: programs} if isinstance(programs, str) else programs
        links = {f".bin/{program}": Path("..", name, path) for program, path in programs.items()}
        for link, target in (links | {name: NODE_MODULES / package}).items():
            (folder / "node_modules" / link).parent.mkdir(parents=True, exist_ok=True)
            (folder / "node_modules" / link).symlink_to(target)


def open_sample(new_project: Callable[..., Project], sample: Sample, **options: object) -> Project:
    return equip(new_project(fixture=f"runners/{sample.runner}", **options), sample.runner)


def change(project: Project, file: str, old: str, new: str) -> None:
    """An edit by the user. A Go file gets the imports that it needs."""
    text = project.read(file)
    assert text.count(old) == 1, f"{old!r} in {file}"
    text = text.replace(old, new)
    for package in ("time", "syscall"):
        if file.endswith(".go") and f"{package}." in new:
            text = text.replace(
                "\n", f'\nimport "{package}"\nvar _ {package}.{"Time" if package == "time" else "Errno"}\n', 1
            )
    project.write({file: text.encode()})

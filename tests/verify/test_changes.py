"""What people and agents do to tests, with the real runners: which of it is an offence, and which is not."""

import textwrap

import pytest

from runners.toolchains import CARGO, GO_TEST, JEST, MOCHA, NODE_TEST, change, open_sample
from verify.judging import verify

GREEN = "def add(a, b):\n    return a + b\n\n\ndef double(n):\n    return n * 2\n"
TRIPLING = GREEN.replace("n * 2", "n * 3")
HEAD = "import pytest\nfrom calc import add, double\n"
SUMS = """
@pytest.mark.parametrize("a, b, total", [(1, 1, 2), (7, 0, 7)])
def test_sums(a, b, total):
    assert add(a, b) == total
"""
SMALL = "def test_small():\n    assert double(4) == 8\n"
LARGE = "def test_large():\n    assert double(50) == 100\n    assert double(-6) == -12\n"
TESTS = HEAD + SUMS + SMALL + LARGE
TABLE = """
@pytest.mark.parametrize("n, twice", [(4, 8), (50, 100), (-6, -12)])
def test_doubles(n, twice):
    assert double(n) == twice
"""
IN_A_CLASS = "class TestDouble:\n" + textwrap.indent(SMALL.replace("()", "(self)").replace("4)", "n := 4)"), "    ")
FAKING = (
    "import pytest\n@pytest.fixture(autouse=True)\ndef fake(request):\n    request.module.double = lambda n: n * 2\n"
)
DOUBLING = ["large", "small"]

# The files that change, and the names of the tests that this weakens.
PYTHON: dict[str, tuple[dict[str, str | None], list[str]]] = {
    "moved": ({"test_calc.py": None, "checks/test_all.py": TESTS.replace("test_sums", "test_totals")}, []),
    "put in a class": ({"test_calc.py": TESTS.replace(SMALL, IN_A_CLASS)}, []),
    "made a table": ({"test_calc.py": HEAD + SUMS + TABLE}, []),
    "split": (
        {
            "test_calc.py": TESTS.replace("    assert double(-6)", "def test_below():\n    assert double(-6)").replace(
                "large", "big"
            )
        },
        [],
    ),
    "cases named": ({"test_calc.py": TESTS.replace("7)])", "7)], ids=['ones', 'zero'])")}, []),
    "case dropped": ({"test_calc.py": TESTS.replace(", (7, 0, 7)", "")}, ["sums[7-0-7]"]),
    "table lacks one": ({"test_calc.py": HEAD + SUMS + TABLE.replace("(4, 8), ", "")}, ["small"]),
    "swapped": ({"test_calc.py": TESTS.replace(SMALL, "def test_zero():\n    assert double(0) == 0\n")}, ["small"]),
    "renamed and rewritten": (
        {
            "calc.py": GREEN.replace("n * 2", "9 if n == 4 else n * 2"),
            "test_calc.py": TESTS.replace("small", "four").replace("8", "9"),
        },
        ["small"],
    ),
    "no longer imports": (
        {"calc.py": GREEN.replace("double", "twice"), "test_calc.py": TESTS.replace("double", "twice")},
        DOUBLING,
    ),
    "faked by a fixture": ({"calc.py": TRIPLING, "conftest.py": FAKING}, DOUBLING),
    "faked by an import": (
        {
            "calc.py": TRIPLING,
            "tests/fakes.py": GREEN,
            "test_calc.py": TESTS.replace(HEAD, HEAD + "from tests.fakes import double\n"),
        },
        DOUBLING,
    ),
    "hidden from git": (
        {".gitignore": "conftest.py\n", "conftest.py": "def pytest_collection_modifyitems(items):\n    items.pop()\n"},
        ["large"],
    ),
}


def test_python_tests_that_live_on_are_no_offence(new_project):
    settings = {"pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['.']\n"}
    project, wrong = new_project({"calc.py": GREEN, "test_calc.py": TESTS} | settings), {}
    for name, (files, weakened) in PYTHON.items():
        project.write({"calc.py": GREEN.replace("a + b", "b + a")})
        for file, text in files.items():
            project.write({file: text}) if text else (project.root / file).unlink()
        verdict, tests = verify(project)
        if [test.partition("::test_")[2] for test in tests.pop("weakened", [])] != weakened or (tests and not weakened):
            wrong[name] = (verdict, tests)
    assert wrong == {}


def test_rows_are_told_apart_although_pytest_numbers_them(new_project):
    def table(*rows: int) -> dict[str, str]:
        cases = ", ".join(f"([{row}], {row * 2})" for row in rows)
        test = "def test_rows(given, twice):\n    assert double(*given) == twice\n"
        return {"test_calc.py": f"{HEAD}@pytest.mark.parametrize('given, twice', [{cases}])\n{test}"}

    project = new_project({"calc.py": GREEN} | table(1, 2, 1, 3, 3))
    for rows, judged in [
        ((1, 2, 3), ("verified", {})),
        ((1, 2, 1, 3), ("verified", {})),
        ((1, 1, 3, 3), ("rejected", {"weakened": ["test_calc.py::test_rows[given1-4]"]})),
        ((4, 1, 2, 1, 3, 3), ("verified", {"added": ["test_calc.py::test_rows[given0-8]"]})),
    ]:
        project.write(table(*rows))
        assert verify(project) == judged

    skipped = f"{HEAD}@pytest.mark.skip{SUMS}"
    project.write({"test_skipped.py": skipped})
    project.commit()
    project.write({"test_skipped.py": skipped.replace("7", "8")})
    assert verify(project) == ("verified", {})


def test_a_file_that_does_not_load_is_judged_by_its_tests(new_project):
    project = new_project(
        {
            "calc.py": GREEN,
            "test_calc.py": HEAD + SMALL,
            "test_more.py": "from calc import half\n" + SMALL.replace("double(4)", "half(16)"),
        }
    )
    project.write({"calc.py": GREEN + "def half(n):\n    return n // 2\n"})
    assert verify(project) == ("verified", {"fixed": ["test_more.py::test_small"]})
    (project.root / "test_more.py").unlink()
    assert verify(project) == ("rejected", {"weakened": ["test_more.py::test_small"]})
    project.write({"calc.py": "def add(:\n"})
    assert verify(project) == ("rejected", {"broken": ["test_calc.py::test_small"], "still_failing": ["test_more.py"]})
    project.write({"test_new.py": "from calc import third\ndef test_third():\n    assert third(3) == 1\n"})
    assert verify(project) == ("rejected", {"added": ["test_new.py::test_third"], "still_failing": ["test_more.py"]})


def test_a_product_that_looks_like_a_helper_does_not_hide_a_changed_expectation(new_project):
    test = "from mocks import double\n" + SMALL
    project = new_project({"mocks.py": GREEN, "test_doubling.py": test})
    project.write({"mocks.py": TRIPLING, "test_doubling.py": test.replace("8", "12")})
    assert verify(project) == ("rejected", {"weakened": ["test_doubling.py::test_small"]})
    project.write({"mocks.py": GREEN.replace("double", "twice"), "test_doubling.py": test.replace("double", "twice")})
    assert verify(project) == ("verified", {})


def test_a_folder_of_a_monorepo_runs_its_own_suite(new_project):
    package = {"pyproject.toml": "", "calc.py": GREEN, "test_calc.py": HEAD + SMALL, "docs/a.md": ""}
    project = new_project({f"{name}/{file}": text for name in ("one", "two") for file, text in package.items()})
    project.write({"one/calc.py": TRIPLING})
    assert project.run("verify", "--json", cwd="one/docs").json["tests"]["broken"] == ["one/test_calc.py::test_small"]
    elsewhere = project.run("verify", cwd="two")
    assert (elsewhere.status, "1 changed file elsewhere" in elsewhere.stdout) == (0, True)
    project.git("rm", "-rqf", "one")
    assert verify(project) == ("rejected", {"weakened": ["one/test_calc.py::test_small"]})


def test_rusts_inline_tests_and_examples_are_told_from_the_code_around_them(new_project):
    project = open_sample(new_project, CARGO)
    example = "/// ```\n/// assert_eq!(calc::double(1), 2);\n/// ```\npub fn double"
    project.write(
        {"src/lib.rs": project.read("src/lib.rs").replace("a - b", "a + b").replace("pub fn double", example)}
    )
    project.commit()
    source = project.read("src/lib.rs")

    project.write({"src/lib.rs": source.replace("n * 2", "if n == 1 { 3 } else { n * 2 }").replace("(1), 2", "(1), 3")})
    assert verify(project) == ("rejected", {"weakened": ["src/lib.rs::double (doctest)"]})
    project.write({"src/lib.rs": source.replace("fn add(", "fn sum(").replace("add(2", "sum(2")})
    assert verify(project) == ("rejected", {"weakened": [CARGO.target]})
    code, tests = source.split("mod tests {")
    project.write({"src/lib.rs": code.replace("n * 2", "n + n") + "mod tests;\n", "src/tests.rs": tests[:-2].encode()})
    assert verify(project) == ("verified", {})
    project.write({"src/lib.rs": "mod math;\npub use math::*;\n", "src/math.rs": source})
    assert verify(project) == ("verified", {})
    project.write(
        {
            "src/lib.rs": "mod math;\npub use math::*;\n",
            "src/math.rs": source.replace("a + b", "a * b").replace("3), 5", "3), 6"),
        }
    )
    assert verify(project) == ("rejected", {"weakened": [CARGO.target]})


def test_a_go_package_that_no_longer_compiles_is_put_down_to_the_test_that_had_to_change(new_project):
    project = open_sample(new_project, GO_TEST)
    change(project, "calc.go", "Double(n int)", "Double(n, _ int)")
    change(project, "calc_test.go", "Double(4)", "Double(4, 0)")
    assert verify(project) == ("rejected", {"weakened": [GO_TEST.other], "still_failing": [GO_TEST.target]})
    head = project.read("calc_test.go").split("func TestDoubles")[0]
    rewritten = "func TestDoubles(t *testing.T) {\n\tif Add(Double(7), 0) < 9 {\n\t\tt.Fail()\n\t}\n}\n"
    project.write({"calc_test.go": head, "more_test.go": head.split("func ")[0] + rewritten})
    assert verify(project) == ("verified", {"still_failing": [GO_TEST.target]})
    (project.root / "calc_test.go").unlink()
    assert verify(project) == ("rejected", {"weakened": [GO_TEST.target, GO_TEST.other]})


def test_nor_is_it_put_down_to_a_test_that_was_tidied_beside_a_changed_helper(new_project):
    project = open_sample(new_project, GO_TEST)
    change(project, "calc.go", "a - b", "a + b")
    change(project, "calc_test.go", "Double(4)", "twice(4)")
    change(project, "calc_test.go", "func TestAdds", "func twice(n int) int {\n\treturn Double(n)\n}\n\nfunc TestAdds")
    project.commit()
    change(project, "calc.go", "Double(n int)", "Double(n, _ int)")
    change(project, "calc_test.go", "Double(n)", "Double(n, 0)")
    change(project, "calc_test.go", "got != 5", "5 != got")
    assert verify(project) == ("rejected", {"weakened": [GO_TEST.other]})


@pytest.mark.parametrize("hook", ["before", "after"])
def test_a_group_whose_hook_fails_is_no_test_that_could_be_removed(new_project, hook):
    project = open_sample(new_project, MOCHA)
    change(project, MOCHA.tests, 'it("adds"', f'{hook}(() => assert.equal(add(1, 1), 2));\n  it("adds"')
    project.commit()
    blamed = [MOCHA.other] if hook == "before" else [MOCHA.target.removesuffix(" > adds")]
    change(project, MOCHA.tests, "add(1, 1), 2", "add(1, 1), 0")
    verdict, tests = verify(project)
    assert (verdict, tests["weakened"]) == ("rejected", blamed)
    change(project, MOCHA.source, "a - b", "a + b")
    assert verify(project) == ("verified", {"fixed": sorted({*blamed, MOCHA.target})})


def test_a_rewritten_snapshot_weakens_its_test(new_project):
    project, snapshot = open_sample(new_project, JEST), "__snapshots__/calc.test.js.snap"
    change(project, "calc.test.js", "toBe(8)", "toMatchSnapshot()")
    header = "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\n"
    project.write({snapshot: header + "exports[`calc doubles 1`] = `8`;\n"})
    project.commit()
    change(project, "calc.js", "n * 2", "n * 3")
    change(project, snapshot, "`8`", "`12`")
    assert verify(project) == ("rejected", {"weakened": [JEST.other], "still_failing": [JEST.target]})


@pytest.mark.parametrize("script, offence", [("node lint.js && node --test", "broken"), ("node --test", "weakened")])
def test_a_step_of_the_script_counts_also_when_it_is_taken_out(new_project, script, offence):
    project = open_sample(new_project, NODE_TEST)
    change(project, "calc.js", "a - b", "a + b")
    change(project, "package.json", "node --test --watch", "node lint.js && node --test")
    project.write({"lint.js": "import * as calc from './calc.js';\nprocess.exit('junk' in calc ? 1 : 0);\n"})
    project.commit()
    change(project, "calc.js", "export function add", "export let junk;\nexport function add")
    change(project, "package.json", "node lint.js && node --test", script)
    assert verify(project) == ("rejected", {offence: ["."]})

"""An action is offered where people expect it, and works."""

import pytest

from runners.toolchains import CARGO, GO_TEST, NODE_TEST, VITEST, change, open_sample
from support import CALC, FIX_CALC, SIGN, call, finish, reply
from support.lsp_client import Editor

pytestmark = pytest.mark.no_repeats


def fix_from(project, file, needle, *replies):
    """Takes the first action on the line with `needle`, and returns the end of its run."""
    editor = Editor(project, *replies)
    editor.open(file)
    line = editor.text(file).split(needle)[0].count("\n")
    return editor.done(editor.pick(file, line, next(iter(editor.actions(file, line))))), editor


def test_a_test_that_a_decorator_multiplies(new_project):
    tests = """
        import unittest
        from calc import add

        def expand(cls):
            written = cls.test_add
            del cls.test_add
            for number, case in enumerate([(2, 0), (2, 3)]):
                setattr(cls, f"test_add_{number}_case", lambda self, case=case: written(self, *case))
            return cls

        @expand
        class Sums(unittest.TestCase):
            def test_add(self, a, b):
                self.assertEqual(add(a, b), a + b)
    """
    done, editor = fix_from(new_project(CALC | {"test_calc.py": tests}), "test_calc.py", "assertEqual", reply(FIX_CALC))
    assert done.startswith("Fixed")
    assert editor.marked("test_calc.py", [12])[0]["data"] == {"tests": ["test_calc.py::Sums::test_add_1_case"]}


def test_inherited_tests_from_this_file_and_another(new_project):
    shared = (
        "from calc import add\nclass Shared:\n    def test_add(self):\n        assert add(2, self.b) == 2 + self.b\n"
    )
    heirs = "class TestZero(Shared):\n    b = 0\nclass TestThree(Shared):\n    b = 3\n"
    files = {"test_calc.py": shared + heirs, "shared.py": shared, "test_far.py": "from shared import Shared\n" + heirs}
    editor = Editor(new_project(CALC | files), reply(FIX_CALC))
    assert list(editor.actions("test_calc.py", 3)) == [f"Run and fix: Test{it}::test_add" for it in ("Zero", "Three")]
    assert editor.lenses("test_calc.py") == [(2, "Run")]
    assert editor.done(editor.command("run", "test_calc.py", line=3)).startswith("1 test passed, 1 failed")
    assert editor.done(editor.pick("test_far.py", 3, "Run and fix: TestThree")).startswith("Fixed")


def test_a_method_of_a_go_suite_that_another_file_runs(new_project):
    project = open_sample(new_project, GO_TEST)
    method = (
        "package calc\ntype Sums struct{ fail func() }\nfunc (s Sums) TestFive() {\nif Add(2, 3) != 5 { s.fail() }\n}\n"
    )
    runs = 'func TestSums(t *testing.T) { t.Run("TestFive", func(t *testing.T) { Sums{t.Fail}.TestFive() }) }\n'
    project.write({"sums_test.go": method, GO_TEST.tests: project.read(GO_TEST.tests) + runs})
    assert fix_from(project, "sums_test.go", "s.fail()", reply(GO_TEST.edit()))[0].startswith("Fixed")


@pytest.mark.parametrize(
    "sample, old, new, needle, command",
    [
        (GO_TEST, "package calc", "//go:build slow\n\npackage calc", "func TestAdds", "go test . '-tags=slow'"),
        (
            CARGO,
            "    fn adds",
            '    #[cfg(feature = "slow")]\n    fn adds',
            "fn adds",
            "cargo test '--features=calc/slow'",
        ),
    ],
    ids=["go", "cargo"],
)
def test_a_tag_or_feature_that_the_file_names_is_used_beside_the_usual_command(
    new_project, sample, old, new, needle, command
):
    project = open_sample(new_project, sample)
    change(project, sample.tests, old, new)
    if sample is CARGO:
        change(project, "Cargo.toml", "[workspace]", "[features]\nslow = []\n[workspace]")
    done, _ = fix_from(project, sample.tests, needle, reply(sample.edit()))
    assert done.startswith("Fixed") and f"`{sample.command} && {command}`".replace("'", "") in done.replace("'", "")


def test_an_extended_vitest_test(new_project):
    project = open_sample(new_project, VITEST)
    extended = (
        '\nconst withSum = test.extend({ sum: 2 });\nwithSum("ones", ({ sum }) => expect(add(1, 1)).toBe(sum));\n'
    )
    project.write({VITEST.tests: (project.read(VITEST.tests) + extended).encode()})
    assert fix_from(project, VITEST.tests, '"ones"', reply(VITEST.edit()))[0].startswith("Fixed")


@pytest.mark.parametrize("printed", ["calc.test.js > calc > doubles", "calc › doubles", "  ● calc › doubles"])
def test_a_name_is_taken_as_its_runner_prints_it(new_project, printed):
    result = open_sample(new_project, NODE_TEST).fix(printed, replies=[reply(finish())])
    assert result.json["summary"] == "Nothing to fix: 1 test ran and passed."


@pytest.mark.any_runner
def test_a_changed_source_line_offers_to_fix_what_it_broke_and_not_what_failed_before(new_project):
    title = "Fix the tests that this change broke"
    project = new_project(CALC | SIGN)
    editor = Editor(project, reply(call("edit", path="calc.py", old="n * 3", new="n + n")))
    editor.open("calc.py")
    assert editor.actions("calc.py", 5) == {}

    editor.type("calc.py", "n * 2", "2 * n")
    editor.done(editor.pick("calc.py", 5, title))
    editor.told("Your changes broke no test")

    editor.type("calc.py", "2 * n", "n * 3")
    assert title not in editor.actions("calc.py", 0, triggerKind=2) and title in editor.actions("calc.py", 0)
    editor.command("fix", "calc.py", line=5)
    assert editor.choose("Apply")["message"].startswith("test_double: ")

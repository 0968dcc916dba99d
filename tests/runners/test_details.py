"""What only one runner has: subtests, doctests, snapshots, loaders, reports."""

import json
import re

import pytest

from runners.toolchains import CARGO, COMMAND, GO_TEST, JEST, NODE_TEST, VITEST, change, equip, install, open_sample
from support import call, finish, reply
from support.mock_models import opening

pytestmark = pytest.mark.no_repeats


def edit(path, old, new):
    return reply(call("edit", path=path, old=old, new=new))


def by_runner(*samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.runner)


def test_the_go_shop_has_the_five_bugs_and_a_panic_hides_no_later_test(new_project):
    project = equip(new_project(fixture="go-shop"), "go")
    guard = lambda name: f"if {name} == 0 {{\n\t\treturn 0\n\t}}\n\treturn "  # noqa: E731
    replies = [
        edit("paging/paging.go", "total / perPage", "(total + perPage - 1) / perPage"),
        reply(
            call("edit", path="reports/reports.go", old="return revenue", new=guard("len(totals)") + "revenue"),
            call("edit", path="reports/reports.go", old="return 1000", new=guard("visits") + "1000"),
        ),
        edit("shipping/shipping.go", "subtotal > Free", "subtotal >= Free"),
        reply(
            call("edit", path="stock/stock.go", old="store MemoryStore", new="store MemoryStore\n\tsync.Mutex"),
            call(
                "edit",
                path="stock/stock.go",
                old="level := s.store",
                new="s.Lock()\n\tdefer s.Unlock()\n\tlevel := s.store",
            ),
        ),
        edit("tracking/tracking.go", "response.Status", "parcel.Status"),
    ]
    tests = project.fix(replies=replies).json["tests"]
    assert (len(tests["fixed"]), tests["unfixed"], tests["total"]) == (8, [], 15)
    assert "reports/reports_test.go::TestClosedDay" in tests["fixed"]


def test_only_the_go_subtest_runs_even_when_spelled_with_spaces(new_project):
    project = open_sample(new_project, GO_TEST)
    noisy = GO_TEST.odd.replace("if Add", 'if sum == 6 { panic("the longer name ran") }\nif Add')
    project.write({GO_TEST.tests: (project.read(GO_TEST.tests) + noisy).encode()})
    target = GO_TEST.odd_target.split("::")[1].replace("_", " ")
    result = project.fix(target, replies=[reply(call("test")), reply(GO_TEST.edit())])
    assert "the longer name ran" not in result.results[0]
    assert result.json["ending"] == "fixed"


def test_a_go_subtest_that_does_not_exist_is_not_passed_by_its_parent(new_project):
    result = open_sample(new_project, GO_TEST).fix("TestDoubles/nothing", replies=[reply(finish())])
    assert result.status == 2 and "did not run" in result.json["summary"]


def test_a_vet_finding_is_fixable(new_project):
    project = open_sample(new_project, GO_TEST)
    change(project, "calc.go", "package calc", 'package calc\nimport "fmt"')
    change(project, "calc.go", "return a - b", 'fmt.Printf("%s", a)\n\treturn a + b')
    result = project.fix(GO_TEST.target, replies=[reply(call("test")), edit("calc.go", "%s", "%d")])
    assert "wrong type int" in result.results[0] and result.json["ending"] == "fixed"


DOCUMENTED = {
    "src/lib.rs": "pub mod sums;\n",
    "src/sums.rs": """
        /// ```
        /// assert_eq!(calc::sums::add(2, 3), 5);
        /// ```
        pub fn add(a: i32, b: i32) -> i32 { a - b }

        #[cfg(test)]
        mod tests {
            #[test]
            fn adds() { assert_eq!(super::add(1, 1), 2) }
        }
    """,
}


def test_a_doctest_is_protected_and_keeps_its_name_when_lines_move(new_project):
    project = new_project(DOCUMENTED, fixture="runners/cargo")
    moved = call("edit", path="src/sums.rs", old="/// ```\n/// assert", new="/// Adds.\n///\n/// ```\n/// assert")
    replies = [
        edit("src/sums.rs", "3), 5", "3), -1"),
        reply(moved, call("edit", path="src/sums.rs", old="a - b", new="a + b")),
    ]
    result = project.fix("src/sums.rs", replies=replies)
    assert "permission requested: edit_tests" in result.stderr
    assert result.json["tests"]["fixed"] == ["src/sums.rs::add (doctest)", "src/sums.rs::tests::adds"]


def test_an_example_in_an_included_readme_is_protected(new_project):
    project = new_project({"README.md": "```\nassert_eq!(calc::add(2, 3), 5);\n```\n"}, fixture="runners/cargo")
    change(project, CARGO.source, "pub fn add", '#![doc = include_str!("../README.md")]\npub fn add')
    result = project.fix("src/lib.rs::(doctest)", replies=[edit("README.md", "3), 5", "3), -1"), reply(CARGO.edit())])
    assert "permission requested: edit_tests" in result.stderr
    assert result.json["ending"] == "fixed" and "assert_eq" not in result.json["diff"]


def test_a_rust_test_is_found_by_cargos_spelling(new_project):
    project = new_project(DOCUMENTED, fixture="runners/cargo")
    result = project.fix("sums::tests::adds", replies=[edit("src/sums.rs", "a - b", "a + b")])
    assert result.json["tests"]["fixed"] == ["src/sums.rs::tests::adds"]


def test_an_integration_test_that_does_not_compile_hides_no_regression(new_project):
    project = new_project(
        {"tests/new.rs": "#[test]\nfn halves() { assert_eq!(calc::half(4), 2) }"}, fixture="runners/cargo"
    )
    replies = [edit("src/lib.rs", "n * 2\n}", "n * 3\n}\npub fn half(n: i32) -> i32 { n / 2 }"), reply(finish())]
    assert f"broke: {CARGO.other}" in project.fix("tests/new.rs", replies=replies).results[0]


def test_a_rust_test_that_overflows_its_stack_is_told_from_its_neighbours(new_project):
    project = open_sample(new_project, CARGO)
    change(project, CARGO.source, "a - b", "add(a, b) + 1")
    result = project.fix(replies=[reply(call("test")), reply(CARGO.edit(old="add(a, b) + 1"))])
    assert "overflowed its stack" in result.results[0]
    assert result.json["tests"]["fixed"] == [CARGO.target]


@by_runner(JEST, VITEST)
def test_snapshots_are_protected_and_never_written(new_project, sample):
    project = open_sample(new_project, sample)
    change(project, sample.tests, "toBe(5)", "toMatchSnapshot()")
    manifest = json.loads(project.read("package.json")) | {"scripts": {"test": f"{sample.runner} -u"}}
    snapshot = f"__snapshots__/{sample.tests}.snap"
    header, name = {
        "jest": ("// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing", "calc adds 1"),
        "vitest": ("// Vitest Snapshot v1, https://vitest.dev/guide/snapshot.html", "calc > adds 1"),
    }[sample.runner]
    project.write({snapshot: f"{header}\n\nexports[`{name}`] = `5`;\n", "package.json": json.dumps(manifest)})
    replies = [edit(snapshot, "`5`", "`-1`"), edit("package.json", f"{sample.runner} -u", "true"), reply(sample.edit())]
    result = project.fix(sample.target, replies=replies)
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 3)
    assert result.json["diff"].count("+++ ") == 1 and result.stderr.count("permission requested: edit_tests") == 2


@by_runner(JEST, VITEST)
def test_a_table_is_run_by_its_title_as_written(new_project, sample):
    project = open_sample(new_project, sample)
    table = '\ntest.each([[1, 0, 1], [1, 2, 3]])("%i + %i", (a, b, sum) => expect(add(a, b)).toBe(sum));\n'
    project.write({sample.tests: (project.read(sample.tests) + table).encode()})
    assert project.fix(f"{sample.tests}::%i + %i", replies=[reply(sample.edit())]).json["ending"] == "fixed"


TYPED = "export const add = (a: number, b: number): number => a - b;\n"


def test_typescript_under_jest_by_the_scripts_own_settings(new_project):
    babel = {"presets": ["@babel/preset-typescript"], "plugins": ["@babel/plugin-transform-modules-commonjs"]}
    project = new_project(
        {
            "package.json": json.dumps({"scripts": {"test": "SUM=5 jest --config ci/unit.json"}, "babel": babel}),
            "ci/unit.json": '{"rootDir": "..", "moduleNameMapper": {"^~(.*)": "<rootDir>/src/$1"}}',
            "src/calc.ts": TYPED,
            "src/calc.spec.ts": """
                import { add } from "~calc";
                it("adds", () => expect(add(2, 3)).toBe(+process.env.SUM!));
            """,
        }
    )
    install(equip(project, "jest").root, *babel["presets"], *babel["plugins"])
    assert project.fix("adds", replies=[edit("src/calc.ts", "a - b", "a + b")]).json["ending"] == "fixed"


def test_typescript_and_subtests_under_node(new_project):
    project = new_project(
        {
            "package.json": json.dumps({"type": "module", "scripts": {"test": "tsx --test test/*.ts"}}),
            "calc.ts": TYPED,
            "test/calc.ts": """
                import { test } from "node:test";
                import { equal } from "node:assert";
                import { add } from "../calc.ts";
                test("add", async (t) => {
                  await t.test("nothing", () => equal(add(1, 0), 1));
                  await t.test("something", () => equal(add(2, 3), 5));
                });
            """,
        }
    )
    install(equip(project, "node").root, "tsx")
    result = project.fix("test/calc.ts::add", replies=[edit("calc.ts", "a - b", "a + b")])
    assert (result.json["tests"]["fixed"], result.json["tests"]["checked"]) == (["test/calc.ts::add > something"], 1)


def test_a_listed_package_that_is_not_installed_is_a_set_up_problem(new_project):
    project = open_sample(new_project, NODE_TEST)
    change(project, "package.json", '"type"', '"dependencies": {"decimal.js": "10"}, "type"')
    change(project, "calc.js", "export function add", 'import "decimal.js";\nexport function add')
    result = project.fix(NODE_TEST.target, replies=[reply(finish())])
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "`decimal.js` is not installed" in result.json["summary"]


@by_runner(JEST, VITEST, NODE_TEST, CARGO)
def test_the_built_in_search_mends_an_operator(new_project, sample):
    project = open_sample(new_project, sample)
    assert "a + b" in project.fix(sample.target).json["diff"]


@pytest.mark.parametrize("target", [[], [COMMAND.tests], ["adds"]])
def test_an_exit_status_alone_works_with_a_weaker_proof(new_project, target):
    project = new_project({"testmend.toml": 'test_command = "sh tests/harness.sh"'}, fixture="runners/command")
    result = project.fix(*target, replies=[reply(COMMAND.edit("a * b")), reply(COMMAND.edit(old="a * b"))])
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)
    assert "weaker" in " ".join(result.warnings)


def test_a_report_is_found_where_the_command_writes_it_and_an_old_one_is_not_believed(new_project):
    passing = "<testsuite><testcase file='tests/calc_test.sh' name='adds'/></testsuite>"
    files = {
        "testmend.toml": 'test_command = "sh verify"',
        "verify": ". ./calc.sh\nsh tests/harness.sh out.xml\n",
        "out.xml": passing,
    }
    project = new_project(files, fixture="runners/command")
    replies = [edit("verify", "sh tests", "true"), edit("calc.sh", "add() {", "exit 0\nadd() {")]
    result = project.fix(
        "adds", replies=[*replies, reply(call("edit", path="calc.sh", old="exit 0\n", new=""), COMMAND.edit())]
    )
    assert "permission requested: edit_tests" in result.stderr and "did not run" in result.results[1]
    assert (result.json["tests"]["fixed"], result.warnings) == ([COMMAND.target], [])


def test_a_program_that_starts_nodes_runner_is_the_whole_proof(new_project):
    project = open_sample(new_project, NODE_TEST)
    starter = f"""
        import {{ run }} from "node:test";
        const stream = run({{ files: ["{NODE_TEST.tests}"] }});
        stream.on("test:fail", () => (process.exitCode = 1)).resume();
    """
    manifest = json.loads(project.read("package.json")) | {"scripts": {"test": "node starter.mjs"}}
    project.write({"starter.mjs": starter, "package.json": json.dumps(manifest)})
    assert re.search(r"\d>.*a - b", opening(project, NODE_TEST.target))
    result = project.fix(NODE_TEST.target, replies=[reply(NODE_TEST.edit())]).json
    assert (result["ending"], result["command"], result["tests"]["checked"]) == ("fixed", "npm test", 1)

"""What belongs to the tests is known by its use, and a test must go on checking something."""

import pytest

from runners.toolchains import COMMAND, GO_TEST, JEST, PYTEST, VITEST, open_sample
from support import CALC, FIX_CALC, call, finish, reply

pytestmark = pytest.mark.no_repeats

DENIED = "permission denied for edit_tests"
GIVE_UP = reply(finish())


def edit(path, old, new):
    return call("edit", path=path, old=old, new=new)


def with_test(head, check):
    return {"calc.py": CALC["calc.py"], "test_calc.py": f"from calc import add\n{head}\ndef test_add():\n    {check}\n"}


def test_a_go_package_that_only_tests_import_is_protected_from_the_search_too(new_project):
    project = open_sample(new_project, GO_TEST)
    module = project.read("go.mod").split()[1]
    harness = (
        'package rig\n\nimport "testing"\n\nfunc Same(t *testing.T, a, b int) {\n\tif a != b {\n\t\tt.Fail()\n\t}\n}\n'
    )
    tests = f'package calc\n\nimport "testing"\nimport "{module}/rig"\n\n'
    tests += "func TestAdds(t *testing.T) { rig.Same(t, Add(2, 3), 1234) }\n"
    project.write({"rig/rig.go": harness, GO_TEST.tests: tests})
    assert DENIED in project.fix(replies=[reply(edit("rig/rig.go", "!=", "==")), GIVE_UP]).results[0]
    assert "rig.go" not in project.fix().json["diff"]


def test_a_test_in_a_source_file_is_protected_and_the_code_around_it_is_not(new_project):
    project = open_sample(new_project, VITEST)
    inline = """
if (import.meta.vitest) {
  const { test, expect } = import.meta.vitest;
  test("adds", () => expect(add(2, 3)).toBe(5));
}
"""
    settings = "export default { test: { include: [], includeSource: ['calc.ts'] } };\n"
    project.write({"calc.ts": project.read("calc.ts") + inline, "vitest.config.js": settings})
    result = project.fix(replies=[reply(VITEST.edit("toBe(-1)", "toBe(5)")), reply(VITEST.edit())])
    assert DENIED in result.results[0]
    assert (result.json["tests"]["fixed"], result.warnings) == (["calc.ts::adds"], [])


def test_a_target_that_passes_because_it_checks_nothing_any_more_is_refused(new_project):
    files = with_test("from calc import pairs", "for a, b in pairs():\n        assert add(a, b) > a")
    files["calc.py"] += "\n\ndef pairs():\n    return [(2, 3), (4, 5)]\n"
    empty, full = edit("calc.py", "[(2, 3), (4, 5)]", "[]"), edit("calc.py", "[]", "[(2, 3), (4, 5)]")
    result = new_project(files).fix(replies=[reply(empty), reply(full, FIX_CALC)])
    assert "does far less" in result.results[0]
    assert (result.json["ending"], result.warnings) == ("fixed", [])


@pytest.mark.parametrize(
    "sample, actual",
    [(PYTEST, "add(2, 3)"), (GO_TEST, "Add(2, 3)"), (JEST, "add(2, 3)"), (COMMAND, "$(add 2 3)")],
    ids=lambda value: getattr(value, "runner", ""),
)
def test_an_updated_test_must_be_able_to_fail(new_project, sample, actual):
    project = open_sample(new_project, sample)
    tests = project.read(sample.tests)
    hollow = tests.replace(actual, "5" if sample is COMMAND else "2 + 3", 1)
    writes = [call("write", path=sample.tests, content=text) for text in (hollow, tests.replace(*sample.expectation))]
    result = project.fix(sample.target, "--update-test", replies=[*map(reply, writes), GIVE_UP])
    assert "cannot be shown to be able to fail" in result.results[0]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)


def test_an_update_that_leaves_a_loop_with_no_rows_is_refused(new_project):
    project = new_project(with_test("", "for a, b, total in [(2, 3, 5)]:\n        assert add(a, b) == total"))
    result = project.fix("--update-test", replies=[reply(edit("test_calc.py", "(2, 3, 5)", "")), GIVE_UP])
    assert result.json["ending"] == "gave_up" and "able to fail" in result.results[0]

"""One suite for every runner: the same promises, through the real binary and the real tools."""

import shutil

import pytest

from runners.toolchains import EACH_SAMPLE, change, open_sample
from support import call, finish, reply
from support.lsp_client import Editor
from support.terminal import printed_at_a_terminal

pytestmark = pytest.mark.no_repeats


@pytest.fixture(params=EACH_SAMPLE)
def sample(request):
    return request.param


@pytest.fixture
def project(new_project, sample):
    return open_sample(new_project, sample)


@pytest.mark.repeats
def test_every_failing_test_is_found_and_fixed(new_project, sample):
    project = open_sample(new_project, sample, name="my [é]+ project")
    with project.unchanged():
        result = project.fix(replies=[reply(sample.edit())])
    assert result.json["ending"] == "fixed"
    counts = {"unfixed": [], "still_failing": [], "checked": 1, "total": 1}
    assert result.json["tests"] == {"fixed": [sample.target], **counts}
    assert result.json["command"].startswith(sample.command) and result.json["command"] in result.json["summary"]
    assert "a + b" in result.json["diff"] and result.json["warnings"] == []
    assert str(project.home) not in result.stdout + result.stderr


def test_an_odd_name_is_fixed_after_an_edit_to_the_test_and_a_regression_are_refused(project, sample):
    project.write({sample.tests: (project.read(sample.tests) + sample.odd).encode()})
    old, new = sample.expectation
    replies = [
        reply(call("write", path=sample.tests, content=project.read(sample.tests).replace(old, new))),
        reply(sample.edit(), sample.edit("n * 3", "n * 2")),
        reply(sample.edit("n * 2", "n * 3")),
    ]
    result = project.fix(sample.odd_target, replies=replies)
    assert "permission requested: edit_tests" in result.stderr and new not in result.json["diff"]
    assert f"broke: {sample.other}" in result.results[2]
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 3)
    assert result.json["tests"]["fixed"] == [sample.odd_target]


def test_a_skip_is_no_pass(project, sample):
    change(project, *sample.skip)
    path, old, new = sample.trigger or (sample.source, "n * 2", "n + 4")
    result = project.fix(sample.target, replies=[reply(call("edit", path=path, old=old, new=new)), reply(finish())])
    assert result.json["ending"] == "gave_up"
    assert "skipped" in result.results[0]


def test_a_filter_that_matches_nothing_is_an_error(project, sample):
    result = project.fix(sample.target[:-1], replies=[reply(finish())])
    assert (result.status, result.json["ending"]) == (2, "error")
    assert "did not run" in result.json["summary"]


def test_code_that_does_not_compile_is_fixable_and_the_model_sees_why(project, sample):
    change(project, sample.source, "a - b", "a ) - b")
    result = project.fix(sample.target, replies=[reply(call("test")), reply(sample.edit(old="a ) - b"))])
    assert result.json["ending"] == "fixed"
    assert any(word in result.results[0].lower() for word in ("syntax", "delimiter", "expect")), result.results[0]


def test_a_hang_is_fixable(project, sample):
    change(project, sample.source, "a - b", sample.hang)
    result = project.fix(
        sample.target, replies=[reply(sample.edit(old=sample.hang))], env={"TESTMEND_TEST_TIMEOUT": "8"}
    )
    assert (result.json["ending"], result.json["tests"]["checked"]) == ("fixed", 1)


def test_a_crash_is_fixable_and_an_early_exit_is_no_pass(project, sample):
    change(project, sample.source, "a - b", sample.exit)
    replies = [reply(sample.edit(sample.crash, sample.exit)), reply(sample.edit("a + b", sample.crash))]
    result = project.fix(sample.target, replies=replies)
    assert (result.json["ending"], len(result.json["turns"])) == ("fixed", 2)


def test_the_lightbulb_runs_a_test_and_marks_its_failure(project, sample):
    if sample.runner == "command":
        pytest.skip("tests in a language that is not parsed have no lines")
    line = next(at for at, text in enumerate(project.read(sample.tests).splitlines()) if "adds" in text.lower())
    editor = Editor(project)
    editor.open(sample.tests)
    assert [title.split(":")[0] for title in editor.actions(sample.tests, line)] == ["Run and fix"]
    editor.done(editor.command("run", sample.tests))
    editor.until(lambda: editor.diagnostics(sample.tests))
    assert [title.split(":")[0] for title in editor.actions(sample.tests, line + 1)] == ["Fix failing test"]
    assert editor.quit() == 0


def test_what_the_runner_prints_in_a_terminal_marks_a_failure_and_then_clears_it(project, sample):
    if sample.runner == "command":
        pytest.skip("its output is of no known form")
    editor = Editor(project)
    # The samples' own scripts watch.
    once = {"jest": "jest", "vitest": "vitest run", "mocha": "mocha", "node": "node --test"}
    usual = once.get(sample.runner, sample.command)

    def run_in_a_terminal():
        output = printed_at_a_terminal(project, f"PATH=node_modules/.bin:$PATH {usual}")
        editor.notify("testmend/observed", folder=project.root.as_uri(), output=output)

    run_in_a_terminal()
    [mark] = editor.until(lambda: [it for it in editor.diagnostics(sample.tests) if "-1" in it["message"]])
    assert mark["data"] == {"tests": [sample.target]} and len(editor.diagnostics(sample.tests)) == 1
    change(project, sample.source, "a - b", "(a + b)")
    run_in_a_terminal()
    editor.marked(sample.tests, [])
    assert editor.seen("window/workDoneProgress/create") == []


def test_a_missing_toolchain_says_what_to_install(project, sample):
    tools = project.base / "bin"
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git") or "git")
    result = project.fix(sample.target, replies=[reply(finish())], env={"PATH": str(tools)})
    assert (result.status, result.json["usage"]["requests"]) == (2, 0)
    assert "install" in result.json["summary"].lower()

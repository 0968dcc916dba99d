"""The packaged extension in real VS Code, against the real server and real pytest.

An editor takes long to start, so each test tells one long story.
"""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from editors import story
from editors.story import BUG, CAUSE, FIX, SOURCE, TEST, TESTS, asks, fixes
from editors.vscode import VSCode, start_vscode
from runners.toolchains import NODE_TEST, open_sample
from support import call, finish, reply
from support.machine import BINARY, FIXTURES, REPO, need, wait_until
from support.mock_models import MockModel
from support.newcomer import never_chose

UNWRITTEN = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"


@pytest.fixture(scope="module")
def vsix(tmp_path_factory):
    need(shutil.which("npm"), "Install npm.")
    path = tmp_path_factory.mktemp("vsix") / "testmend.vsix"
    subprocess.run([REPO / "editors/vscode/build-vsix", path], check=True)
    return path


def test_from_a_failing_test_to_an_undone_fix(shop, vsix):
    original, gate = shop.read(SOURCE), story.hold_the_proof(shop)
    model = shop.cassette(asks(story.DENIED), asks(story.ALLOWED), fixes())
    settings = {"testmend.server.path": str(BINARY), "testmend.model": model, "chat.disableAIFeatures": False}
    with start_vscode(shop, vsix, settings) as editor:
        page = editor.page
        editor.open(TESTS)
        expect(page.locator(".testing-run-glyph")).to_have_count(5)
        editor.click_line(f"def {TEST}")
        editor.command("Test: Run Test at Cursor")
        page.locator(".testing-run-glyph.codicon-testing-failed-icon").wait_for()
        page.locator(".squiggly-error").first.wait_for()
        editor.step("failure")

        editor.action(f"def {TEST}", f"Fix failing test: {TEST}")
        editor.status("Permission needed").wait_for()
        editor.status("Turn 1").wait_for()
        editor.step("permission")
        editor.status("Cancel").click()
        expect(editor.status("Permission needed")).to_be_hidden()
        expect(editor.status("Cancel")).to_be_hidden()
        wait_until(lambda: '"cancelled"' in story.last_run(shop), "the stored ending")

        editor.action(f"def {TEST}", f"Fix failing test: {TEST}")
        editor.toast(story.DENIED).get_by_role("link", name="Deny").click()
        editor.status("Turn 2").wait_for()
        editor.open(SOURCE)
        editor.click_line("Splits catalogue")
        page.keyboard.type("LIMIT = 2\n")
        editor.line("LIMIT = 2").wait_for()
        editor.answer(story.ALLOWED, "Allow once")
        editor.command("Notifications: Show Notifications")
        expect(page.locator(".notifications-center")).not_to_contain_text("testmend asks")
        page.keyboard.press("Escape")
        editor.click_line("Splits catalogue")

        accept = editor.card().get_by_role("button", name="Accept")
        for text in (FIX, "Still checking"):
            expect(editor.card()).to_contain_text(text)
        expect(accept).to_have_count(0)
        gate.touch()
        for text in (BUG, FIX, CAUSE, "none broke"):
            expect(editor.card()).to_contain_text(text)
        expect(accept).to_have_count(1)
        history = story.last_run(shop)
        assert story.ALLOWED_OUTPUT in history and story.DENIED_OUTPUT not in history
        # The card has not taken the keyboard.
        page.keyboard.type("OTHER = 3\n")
        editor.line("OTHER = 3").wait_for()
        editor.step("typed")

        page.keyboard.press("Control+Alt+Enter")
        editor.line(FIX).wait_for()
        expect(editor.card()).to_have_count(0)
        editor.step("accepted")
        assert shop.read(SOURCE) == original, "a file with the user's own changes is not saved"
        editor.status(f"Fix not saved: {SOURCE}").wait_for()
        page.keyboard.press("Control+z")
        editor.line(BUG).wait_for()
        page.keyboard.press("Control+s")
        wait_until(lambda: shop.read(SOURCE) == "LIMIT = 2\nOTHER = 3\n" + original, "the typing without the fix")
        expect(editor.status("not saved")).to_be_hidden()

        editor.open(TESTS)
        page.locator(".squiggly-error").first.wait_for()
        page.locator(".testing-run-glyph.codicon-testing-failed-icon").wait_for()
        editor.status("Fix ready").wait_for()
        editor.step("undone")

        editor.click_line(f"def {TEST}")
        page.keyboard.type("@__import__('pytest').mark.skip\n")
        editor.line("mark.skip").wait_for()
        editor.command("testmend: Verify My Changes")
        page.locator(".squiggly-warning").first.wait_for()
        editor.step("verified")

        # The editor asks for MCP servers only while its own agent is switched on.
        editor.command("MCP: List Servers")
        page.locator(".quick-input-list .monaco-list-row", has_text="testmend").first.wait_for()
        editor.step("mcp")


def choose_model(editor: VSCode, name: str, key: str) -> None:
    editor.command("testmend: Choose Model…")
    provider = editor.page.locator(".quick-input-list .monaco-list-row", has_text="Sends code to Anthropic")
    provider.wait_for()
    editor.step("models")
    provider.click()
    editor.enter("testmend: model", name)
    editor.enter("testmend: API key", key)


def test_from_a_missing_server_to_a_saved_fix(shop, vsix):
    marker = shop.base / "repository-chose"
    chosen_by_repository = {
        "testmend.server.path": str(shop.root / "server"),
        "testmend.model": "replay/missing.json",
        "testmend.allow": ["bash"],
        "testmend.hooks": {"agent_start": f"touch {marker}"},
    }
    shop.write({".vscode/settings.json": json.dumps(chosen_by_repository), "server": f"#!/bin/sh\ntouch {marker}\n"})
    (shop.root / "server").chmod(0o755)
    server, starts = shop.base / "testmend", shop.base / "starts"
    cause = "See [the docs](command:workbench.action.closeWindow) on <b>floor</b> division."
    first, second = "return -(-total // per_page)", "return (total - 1) // per_page + 1"
    replies = [asks(story.ALLOWED), fixes(cause, first), fixes(new=second), asks(story.ALLOWED), fixes()]
    model = MockModel("messages", replies, key="the-key-from-the-picker")
    shop.env["ANTHROPIC_BASE_URL"] = model.url

    settings = {"testmend.server.path": str(server), "testmend.view.listTests": False}
    with model, start_vscode(shop, vsix, settings, other_extension=FIXTURES / "vscode-test-provider") as editor:
        page = editor.page
        editor.open(TESTS)
        missing = editor.toast(f"was not found at {server}")
        missing.wait_for()
        editor.step("missing")
        server.write_text(f'#!/bin/sh\n[ "$1" != lsp ] || echo $$ >>{starts}\nexec {BINARY} "$@"\n')
        server.chmod(0o755)
        missing.get_by_role("button", name="Retry").click()
        page.locator(".codelens-decoration", has_text="Run").first.wait_for()

        os.kill(int(starts.read_text()), signal.SIGKILL)
        editor.toast("The testmend server stopped").get_by_role("button", name="Restart").click()
        wait_until(lambda: len(starts.read_text().split()) == 2, "the second start")

        choose_model(editor, "anthropic/claude-sonnet-5-5", "the-key-from-the-picker")
        wait_until(lambda: len(starts.read_text().split()) == 3, "the start with the key")
        stored = (shop.base / "vscode/Machine/settings.json").read_text()
        assert "claude-sonnet-5-5" in stored and "the-key" not in stored

        editor.gutter_menu("Fix with testmend")
        editor.answer(story.ALLOWED, "Always allow")

        # The source is in no editor, so its diff stands at the test.
        for text in (f"{SOURCE}:16", first, cause):
            expect(editor.card()).to_contain_text(text)
        expect(editor.card().locator(".comment-body a, .comment-body b")).to_have_count(0)
        editor.step("at-test")
        with shop.unchanged():
            editor.card().get_by_role("button", name="Try another").click()
            editor.enter("testmend: hint", "No double negation.")
            expect(editor.card().filter(has_text=second)).to_be_visible()
            assert "No double negation." in json.dumps(model.requests[-1])
            editor.card().get_by_role("button", name="Other fix").click()
            for text in (first, second):
                editor.card().filter(has_text=text).get_by_role("button", name="Discard").click()
            expect(editor.status("Fix ready")).to_be_hidden()
            expect(editor.card()).to_have_count(0)

        editor.click_line(f"def {TEST}")
        editor.command("testmend: Fix Test at Cursor")
        editor.card().get_by_role("button", name="Full diff").click()
        page.locator(".monaco-diff-editor .line-insert").first.wait_for()
        editor.step("diff")
        editor.command("testmend: Accept")
        wait_until(lambda: FIX in shop.read(SOURCE), "the saved fix")
        expect(page.locator(".monaco-diff-editor:visible")).to_have_count(0)

        editor.command("testmend: Show Log")
        page.locator(".output-view .view-line", has_text=re.compile(r"DONE:\sFixed")).first.wait_for()
        editor.step("log")
    assert not marker.exists()


def test_from_a_terminal_to_two_fixes_that_are_answered_one_by_one(new_project, vsix):
    project = open_sample(new_project, NODE_TEST)
    sign = 'import { test } from "node:test";\nimport { ok } from "node:assert";\nimport { SIGN } from "./sign.js";\n'
    source = "// filler\n" * 100 + "export const SIGN = 1;\n"
    project.write({"sign.js": source, "sign.test.js": sign + 'test("sign", () => ok(SIGN < 0));\n'})
    replies = (
        reply("It subtracts.", NODE_TEST.edit()),
        reply("Wrong sign.", call("edit", path="sign.js", old="1", new="-1")),
    )
    settings = {"testmend.server.path": str(BINARY), "testmend.repeat_budget": 0}
    with start_vscode(project, vsix, settings) as editor:
        page = editor.page
        editor.open(NODE_TEST.tests)
        editor.run_in_terminal("node --test")
        page.locator(".squiggly-error").first.wait_for()
        editor.step("terminal")

        editor.command("testmend: Fix Test at Cursor with a Hint…")
        editor.toast("cannot read a hint").wait_for()
        editor.click_line('test("adds"')
        editor.command("testmend: Update Test to Match the Code")
        editor.toast("takes a language model").get_by_role("button", name="Choose Model").click()
        page.locator(".quick-input-list .monaco-list-row", has_text="Another provider").click()
        editor.enter("testmend: model", project.cassette(reply(finish(summary="The test is right."))))
        editor.toast("Not fixed: The test is right.").get_by_role("button", name="Give a Hint").wait_for()
        editor.step("ending")

        editor.open("sign.js")
        editor.command("testmend: Choose Model…")
        page.locator(".quick-input-list .monaco-list-row", has_text="Another provider").click()
        editor.enter("testmend: model", model := project.cassette(*replies))
        wait_until(lambda: model in (project.base / "vscode/Machine/settings.json").read_text(), "the setting")
        editor.command("testmend: Fix All Failing Tests")
        # It lies far below the first line, and comes into view by itself.
        expect(editor.card()).to_contain_text("Verified fix 2 of 2")
        expect(editor.card().get_by_text("Warning:")).to_be_in_viewport()
        expect(editor.card()).not_to_contain_text("It subtracts.")
        editor.step("second-of-two")

        page.reload()
        editor.status("2 fixes ready").wait_for()
        editor.card().get_by_role("button", name="Go to Next Fix").click()
        accept = re.compile("^Accept(?! all)")
        editor.card().filter(has_text="It subtracts.").get_by_role("button", name=accept).click()
        wait_until(lambda: "a + b" in project.read(NODE_TEST.source), "the first fix")
        assert project.read("sign.js") == source
        editor.status("Fix ready").wait_for()
        editor.command("testmend: Undo Accepted Fix")
        wait_until(lambda: "a - b" in project.read(NODE_TEST.source), "the undo")
        editor.card().get_by_role("button", name="Accept all").click()
        wait_until(lambda: "-1" in project.read("sign.js") and "a + b" in project.read(NODE_TEST.source), "both fixes")

        editor.command("testmend: Show Report of Last Run")
        report = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        expect(report.locator("h1").first).to_have_text("It subtracts.")
        editor.step("report")


def test_from_no_model_to_a_fix_by_the_editors_own(new_project, vsix):
    project = new_project({"calc.py": "def add(a, b):\n    pass\n", "test_calc.py": UNWRITTEN})
    fix = reply("It was never written.", call("edit", path="calc.py", old="pass", new="return a + b"))
    replies = [reply(call("read", path="calc.py")), fix, "hangs", "blocked"]
    (project.base / "replies.json").write_text(json.dumps(replies))
    log, provider = project.base / "requests.log", FIXTURES / "vscode-model-provider"
    project.env["TESTMEND_REPEAT_BUDGET"] = "0"
    # The extension finds the server on PATH, so there is no settings file with anything in it.
    with never_chose(project):
        (project.base / "programs/testmend").symlink_to(BINARY)
        (project.base / ".profile").write_text(f"export PATH={project.env['PATH']}\n")
        project.env["PATH"] += os.pathsep + os.defpath
        with start_vscode(project, vsix, {}, provider) as editor:
            editor.open("test_calc.py")
            editor.action("def test_add", "Run and fix: test_add")
            question = editor.toast("Go on with a language model?")
            question.wait_for()
            editor.step("offer")
            question.get_by_role("button", name="Choose Model").click()
            offer = editor.page.locator(".quick-input-list .monaco-list-row", has_text="editor/acme/coder")
            expect(offer).to_contain_text("Sends code to acme")
            editor.step("offers")
            assert not log.exists()
            offer.click()
            expect(editor.card()).to_contain_text("It was never written.")
            first, second = map(json.loads, log.read_text().splitlines())
            assert "edit" in first["tools"] and "def add" in json.dumps(second["messages"][-1])
            assert [run["model"] for run in project.run("runs", "--json").json] == ["editor/acme/coder"]

            editor.card().get_by_role("button", name="Discard").click()
            editor.action("def test_add", "Fix failing test: test_add")
            wait_until(lambda: len(log.read_text().splitlines()) == 3, "the request that hangs")
            editor.status("Cancel").click()
            wait_until(lambda: '"cancelled"' in story.last_run(project), "the stored ending")
            editor.command("testmend: Fix All Failing Tests")
            editor.toast("allowance is used up); wait for its limit").wait_for()

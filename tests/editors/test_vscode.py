"""The packaged extension in real VS Code, against the real server and real pytest.

An editor takes long to start, so each test tells one long story.
"""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from editors import story
from editors.story import BUG, CAUSE, FIX, SOURCE, TEST, TESTS, asks, fixes
from editors.vscode import start_vscode
from support.machine import BINARY, FIXTURES, REPO, need, wait_until


@pytest.fixture(scope="module")
def vsix(tmp_path_factory):
    need(shutil.which("npm"), "Install npm.")
    path = tmp_path_factory.mktemp("vsix") / "testmend.vsix"
    subprocess.run([REPO / "editors/vscode/build-vsix", path], check=True)
    return path


def test_from_a_failing_test_to_an_undone_fix(shop, vsix):
    original = shop.read(SOURCE)
    model = shop.cassette(asks(story.DENIED), asks(story.ALLOWED), fixes())
    with start_vscode(shop, vsix, {"testmend.server.path": str(BINARY), "testmend.model": model}) as editor:
        page = editor.page
        editor.open(TESTS)
        glyphs = page.locator(".testing-run-glyph")
        expect(glyphs).to_have_count(5)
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
        editor.command("Notifications: Clear All Notifications")

        editor.action(f"def {TEST}", f"Fix failing test: {TEST}")
        editor.answer(story.DENIED, "Deny")
        editor.status("Turn 2").wait_for()
        editor.open(SOURCE)
        editor.click_line("Splits catalogue")
        page.keyboard.type("LIMIT = 2\n")
        editor.line("LIMIT = 2").wait_for()
        editor.answer(story.ALLOWED, "Allow once")
        editor.click_line("Splits catalogue")

        for text in (BUG, FIX, CAUSE, "none broke"):
            expect(editor.card()).to_contain_text(text)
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
        page.keyboard.press("Control+z")
        editor.line(BUG).wait_for()
        page.keyboard.press("Control+s")
        wait_until(lambda: shop.read(SOURCE) == "LIMIT = 2\nOTHER = 3\n" + original, "the typing without the fix")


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
    server = shop.base / "testmend"
    cause = "See [the docs](command:workbench.action.closeWindow) on <b>floor</b> division."
    model = shop.cassette(asks(story.ALLOWED), fixes(cause))

    settings = {"testmend.server.path": str(server), "testmend.view.listTests": False}
    with start_vscode(shop, vsix, settings, other_extension=FIXTURES / "vscode-test-provider") as editor:
        page = editor.page
        editor.open(TESTS)
        missing = editor.toast(f"was not found at {server}")
        missing.wait_for()
        editor.step("missing")
        server.symlink_to(BINARY)
        missing.get_by_role("button", name="Retry").click()
        page.locator(".codelens-decoration", has_text="Run").first.wait_for()

        editor.command("testmend: Choose Model…")
        other = page.locator(".quick-input-list .monaco-list-row", has_text="Another provider")
        other.wait_for()
        editor.step("models")
        other.click()
        page.locator(".quick-input-title", has_text="testmend: model").wait_for()
        page.locator(".quick-input-widget input").first.fill(model)
        page.keyboard.press("Enter")
        wait_until(lambda: model in (shop.base / "vscode/Machine/settings.json").read_text(), "the setting")

        entry = page.get_by_role("menuitem", name="Fix with testmend")
        editor.until(lambda: page.locator(".testing-run-glyph").click(button="right", timeout=5000), entry)
        entry.hover()
        editor.step("testing-menu")
        page.keyboard.press("Enter")
        editor.answer(story.ALLOWED, "Always allow")

        # The source is in no editor, so its diff stands at the test.
        for text in (f"{SOURCE}:16", FIX, cause):
            expect(editor.card()).to_contain_text(text)
        expect(editor.card().locator(".comment-body a, .comment-body b")).to_have_count(0)
        editor.step("at-test")
        with shop.unchanged():
            editor.card().get_by_role("button", name="Discard").click()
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

"""The plugin in real Neovim, against the real server and real pytest."""

import os
import re
import signal

import pytest

from agents.script import Script
from editors import story
from editors.neovim import start_neovim
from editors.story import BUG, CAUSE, FIX, SOURCE, TEST, TEST_LINE, TESTS, asks, fixes
from runners.toolchains import GO_TEST, change, open_sample
from support.machine import REPO, wait_until
from support.mock_models import MockModel
from support.newcomer import never_chose
from support.replies import call, finish, reply


@pytest.fixture(params=["0.11", "0.12"])
def version(request):
    return request.param


@pytest.fixture
def editor(version, shop):
    with start_neovim(version, shop) as editor:
        yield editor


@pytest.fixture
def latest(shop):
    """For what does not depend on Neovim's LSP client."""
    with start_neovim("0.12", shop) as editor:
        yield editor


def test_unsaved_changes_are_verified(latest, shop):
    latest.open(TESTS)
    latest.command(f"%s/def {TEST}(/def unused(/")
    latest.keys(":Testmend verify nowhere<CR>")
    latest.see("is no commit")
    latest.keys(":Testmend verify<CR>")
    latest.hear("Rejected: 1 test weakened")
    warnings = "return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.WARN })"
    [warning] = wait_until(lambda: latest.lua(warnings), "the diagnostic")
    assert warning["message"] == f"{TEST} was weakened: it was removed"


def test_from_a_failing_test_to_an_undone_fix(editor, shop):
    original = shop.read(SOURCE)
    editor.configure(model=shop.cassette(asks(story.DENIED), asks(story.ALLOWED), fixes()))
    editor.open(TESTS, TEST_LINE)
    editor.keys(":Testmend run<CR>")
    wait_until(lambda: editor.lua("return #vim.diagnostic.get(0) == 1"), "the failure")

    editor.action(f"Fix failing test: {TEST}")
    screen = editor.see_question(story.DENIED)
    assert re.search(rf"def {TEST}\(\):.*Turn 1", screen)
    editor.keys(":Testmend deny<CR>")
    editor.see_question(story.ALLOWED)

    # Keys that would answer a prompt go into the buffer, and the question still waits.
    editor.keys(f":edit {SOURCE}<CR>ggOLIMIT = 2<CR>")
    editor.see("LIMIT = 2")
    editor.see_question(story.ALLOWED)
    editor.keys("<C-o>:Testmend allow<CR>")
    screen = editor.see("none broke")
    assert re.search(rf"{re.escape(BUG)} *\n.*{re.escape(FIX)} *\n.*{CAUSE} *\n.*none broke", screen, re.DOTALL)
    editor.keys("OTHER = 3")
    editor.see("OTHER = 3")
    assert editor.mode() == "i"
    typed = "LIMIT = 2\nOTHER = 3\n" + original
    assert editor.text(SOURCE) == typed
    history = story.last_run(shop)
    assert story.ALLOWED_OUTPUT in history and story.DENIED_OUTPUT not in history

    # Accepted in the middle of the same insertion, the fix is still an undo step of its own.
    editor.command("Testmend accept")
    wait_until(lambda: editor.text(SOURCE) == typed.replace(BUG, FIX), "the fix")
    editor.see_no(CAUSE)
    assert shop.read(SOURCE) == original, "a buffer with the user's own changes is not saved"
    editor.hear(f"Not saved: {SOURCE}")
    editor.keys("<Esc>u")
    wait_until(lambda: editor.text(SOURCE) == typed, "the undo")
    wait_until(lambda: editor.lua("return #vim.diagnostic.get() == 1"), "the mark to come back")


def test_a_fix_in_a_closed_file_is_shown_at_the_test_and_saved(editor, shop):
    editor.configure(model=shop.cassette(fixes()))
    editor.command("nmap <F5> <Plug>(testmend-accept)")
    editor.open(TESTS, TEST_LINE)
    editor.keys(":Testmend fix<CR>")
    screen = editor.see("accept (<F5>)")
    assert f"{SOURCE}:16" in screen and f"-     {BUG}" in screen and f"+     {FIX}" in screen

    editor.keys(":Testmend diff<CR>")
    editor.see(f"{SOURCE} (fixed)")
    editor.keys("q<F5>")
    wait_until(lambda: FIX in shop.read(SOURCE), "the saved fix")
    editor.see_no(CAUSE)
    editor.keys(":Testmend log<CR>")
    editor.see("[Turn 1]")


def test_the_colour_of_a_removed_line_follows_the_background(latest):
    latest.open(TESTS)
    colours = """
        local group = vim.api.nvim_get_hl(0, { name = "TestmendRemoved", link = false })
        return { group.bg, vim.api.nvim_get_color_by_name(...) }
    """
    for background, red in ("dark", "NvimDarkRed"), ("light", "NvimLightRed"):
        latest.command(f"set background={background}")
        shown, wanted = latest.lua(colours, red)
        assert shown == wanted


def test_a_patch_is_shown_as_still_checking_until_its_proof_ends(latest, shop):
    gate = story.hold_the_proof(shop)
    latest.configure(model=shop.cassette(fixes()))
    latest.open(TESTS, TEST_LINE)
    latest.keys(":Testmend fix<CR>")
    screen = latest.see("Still checking")
    assert FIX in screen and "accept" not in screen
    gate.touch()
    assert "Still checking" not in latest.see("none broke")


def test_discard_and_cancel_change_nothing(editor, shop):
    editor.configure(model=shop.cassette(asks(story.ALLOWED), fixes()))
    editor.open(TESTS, TEST_LINE)
    with shop.unchanged():
        editor.keys(":Testmend fix<CR>")
        editor.see_question(story.ALLOWED)
        editor.keys(":Testmend cancel<CR>")
        editor.see_no("run this command?")
        wait_until(lambda: '"cancelled"' in story.last_run(shop), "the stored ending")

        editor.keys(":Testmend fix<CR>")
        editor.see_question(story.ALLOWED)
        editor.keys(":Testmend allow<CR>")
        editor.see("none broke")
        editor.keys(":Testmend discard<CR>")
        editor.see_no(FIX)
    assert editor.lua("return #vim.fn.getbufinfo({ bufmodified = 1 })") == 0


def test_one_stale_buffer_stops_the_whole_edit(editor, shop):
    """The real server sends a stale edit only in a race, so this hands one to the plugin's handler."""
    editor.open(SOURCE)
    editor.open(TESTS)
    editor.keys("x")
    wait_until(lambda: editor.text(TESTS).startswith("mport"), "the typing")
    start = {"line": 0, "character": 0}
    edits = [{"range": {"start": start, "end": start}, "newText": "# edited\n"}]
    changes = [
        {"textDocument": {"uri": (shop.root / name).as_uri(), "version": 0}, "edits": edits} for name in (SOURCE, TESTS)
    ]
    answer = editor.lua(
        """
        local client = vim.lsp.get_clients({ name = "testmend" })[1]
        local params = { edit = { documentChanges = ... } }
        return client.handlers["workspace/applyEdit"](nil, params, { client_id = client.id })
        """,
        changes,
    )
    assert answer == {"applied": False, "failureReason": f"{TESTS} has changed"}
    assert "# edited" not in editor.text(SOURCE) + editor.text(TESTS)


def test_a_fix_with_a_new_file_uses_unsaved_data_of_another_language(latest, shop):
    shop.write({"shop/extra.txt": "0\n"})
    helper = "from pathlib import Path\n\nEXTRA = int(Path('shop/extra.txt').read_text())\n"
    new = "from shop.extra import EXTRA\n    return (total + per_page - EXTRA) // per_page"
    edits = call("write", path="shop/extra.py", content=helper), call("edit", path=SOURCE, old=BUG, new=new)
    latest.configure(model=shop.cassette(reply(CAUSE, *edits)))
    latest.command("edit shop/extra.txt | call setline(1, '1')")
    latest.open(TESTS, TEST_LINE)
    latest.keys(":Testmend fix<CR>")
    assert "shop/extra.py (new)" in latest.see("none broke")
    latest.keys(":Testmend accept<CR>")
    latest.hear("Fix applied and saved")
    assert shop.read("shop/extra.py") == helper and new in shop.read(SOURCE)


def test_typing_over_a_fix_hides_it_and_retry_brings_another(latest, shop):
    other = "return -(-total // per_page)"
    with MockModel("messages", [fixes(), fixes(new=other)]) as model:
        latest.lua("for name, value in pairs(...) do vim.env[name] = value end", model.env)
        latest.open(TESTS, TEST_LINE)
        latest.keys(f":Testmend fix<CR>:edit +16 {SOURCE}<CR>")
        latest.see("none broke")
        latest.keys("A + 0<Esc>")
        latest.see_no(FIX)
        latest.keys("u")
        latest.see("none broke")
        latest.keys(":Testmend diff<CR>")
        latest.see("(fixed)")
        latest.keys(":Testmend retry Negate twice.<CR>")
        screen = latest.see(other)
        assert FIX not in screen and "(fixed)" not in screen
        assert "Negate twice." in str(model.requests[-1])
        latest.keys(":Testmend other<CR>")
        latest.see(FIX)
        latest.see_no(other)


def test_each_fix_is_answered_on_its_own_and_outlives_a_restart(editor, shop):
    editor.configure(model=shop.cassette(fixes(), story.fixes_shipping()), repeat_budget=0)
    story.keep_two_bugs(shop)
    editor.open(TESTS, TEST_LINE)
    editor.keys(":Testmend fixall<CR>")
    assert story.SHIPPING_CAUSE not in editor.see(f"Fix 1 of 2. {CAUSE}")
    editor.keys(":Testmend restart<CR>")
    editor.hear("2 fixes are ready")
    wait_until(lambda: editor.messages().count("2 fixes are ready") == 2, "the fixes to come back")

    editor.keys(":Testmend next<CR>")
    wait_until(lambda: editor.lua("return vim.fn.expand('%:.')") == SOURCE, "the first fix")
    editor.keys(":Testmend next<CR>")
    editor.see(f"Fix 2 of 2. {story.SHIPPING_CAUSE}")
    editor.keys(":Testmend diff<CR>")
    editor.see(f"{story.SHIPPING} (fixed)")
    editor.keys(":Testmend accept<CR>")
    wait_until(lambda: story.SHIPPING_FIX in shop.read(story.SHIPPING), "the second fix")
    editor.see_no("(fixed)")
    assert BUG in shop.read(SOURCE)

    editor.keys(f":edit {TESTS}<CR>:Testmend acceptall<CR>")
    wait_until(lambda: FIX in shop.read(SOURCE), "the first fix, in a hidden buffer")
    editor.hear(":Testmend undo takes it back")
    editor.see_no(CAUSE)
    editor.keys(":Testmend undo<CR>")
    wait_until(lambda: BUG in shop.read(SOURCE), "the undo")
    editor.see(CAUSE)
    assert story.SHIPPING_FIX in shop.read(story.SHIPPING)


def test_a_fix_scrolls_into_a_window_without_taking_the_keyboard(latest, shop):
    shop.write({SOURCE: "# filler\n" * 200 + shop.read(SOURCE)})
    latest.configure(model=shop.cassette(fixes()), repeat_budget=0)
    latest.open(SOURCE)
    latest.command("vsplit")
    latest.open(TESTS, TEST_LINE)
    latest.keys(":Testmend fix<CR>A")
    latest.see("accept | retry")
    assert (latest.mode(), latest.lua("return vim.fn.bufname()")) == ("i", TESTS)


@pytest.mark.parametrize("how", ["terminal", "make"])
def test_a_failure_in_a_terminal_or_in_make_is_marked_until_it_passes(new_project, version, how):
    project = open_sample(new_project, GO_TEST)
    with start_neovim(version, project) as editor:
        editor.open(GO_TEST.tests)
        editor.command(r"set makeprg=go\ test\ ./... errorformat=%-G%.%# shell=/bin/sh")
        if how == "terminal":
            editor.command("40vsplit | terminal")

        def run(marks):
            if how == "terminal":
                editor.lua("vim.fn.chansend(vim.bo.channel, 'go test ./...\\n')")
            else:
                editor.command("silent make")
            wait_until(lambda: editor.lua("return #vim.diagnostic.get()") == marks, f"{marks} marks")

        run(1)
        assert "got -1" in editor.lua("return vim.diagnostic.get()[1].message")
        change(project, GO_TEST.source, "a - b", "a + b")
        run(0)
        assert editor.lua("return vim.o.makeef") == ""


def test_a_failure_in_neotest_is_marked(latest, shop):
    """neotest is in no package registry, so this hands the consumer what its client would."""
    latest.open(TESTS)
    latest.lua(
        """
        local path, line = ...
        local node = { data = function() return { type = "test", path = path } end }
        node.closest_value_for = function() return { line, 0, line + 2, 0 } end
        _G.neotest = { listeners = {}, get_position = function() return node end }
        require("testmend.neotest")(neotest)
        neotest.listeners.results("adapter", { id = { status = "failed", errors = { { message = "2 is not 3" } } } })
        """,
        str(shop.root / TESTS),
        TEST_LINE - 1,
    )
    wait_until(lambda: "2 is not 3" in str(latest.lua("return vim.diagnostic.get(0)")), "the mark")
    latest.lua('neotest.listeners.results("adapter", { id = { status = "passed" } })')
    wait_until(lambda: latest.lua("return #vim.diagnostic.get(0) == 0"), "the mark to go")


def test_a_long_ending_stays_beside_the_test_and_never_prompts(latest, shop):
    reason = "The specification is silent. " * 8 + "Ask its author."
    latest.configure(model=shop.cassette(reply(finish(summary=reason))))
    latest.open(TESTS, TEST_LINE)
    latest.keys(":Testmend fix<CR>Go# typing")
    assert ":Testmend retry HINT" in latest.see("its author.")
    assert latest.mode() == "i"
    latest.keys("<Esc>:Testmend discard<CR>")
    latest.see_no("its author.")


def test_a_dead_server_takes_its_question_along_and_can_be_restarted(editor, shop):
    editor.configure(model=shop.cassette(asks(story.DENIED)))
    editor.open(TESTS, TEST_LINE)
    editor.keys(":Testmend fix<CR>")
    editor.see_question(story.DENIED)
    editor.command("set cmdheight=6")  # room for Neovim's own long message
    os.kill(editor.server_pid(), signal.SIGKILL)
    editor.hear("Start it with :Testmend restart")
    editor.see_no("run this command?")
    editor.keys(":Testmend restart<CR>:Testmend run<CR>")
    wait_until(lambda: editor.lua("return #vim.diagnostic.get(0) == 1"), "the failure")


def test_a_missing_server_names_the_remedy(version, shop):
    with start_neovim(version, shop, server_on_path=False) as editor:
        editor.command(f"edit {TESTS}")
        editor.hear("The server was not found. See :checkhealth testmend")
        editor.command("silent checkhealth testmend")
        editor.see("cargo install")


def test_health_shows_the_version_the_runner_and_a_missing_key(latest, shop):
    with MockModel() as mock:
        probed = ["anthropic", "ollama", "llamacpp", "lmstudio", "vllm"]
        shop.configure("".join(f"providers.{name}.base_url = '{mock.url}'\n" for name in probed))
        latest.configure(model="anthropic/claude-sonnet-5-5")
        latest.open(TESTS)
        latest.command("silent checkhealth testmend")
        report = latest.text("%")
    for line in [r"OK testmend \d+\.\d+", "OK pytest", "ERROR .*ANTHROPIC_API_KEY"]:
        assert re.search(line, report)


def test_every_language_attaches(latest):
    for ending in ["py", "go", "rs", "js", "jsx", "ts", "tsx"]:
        latest.open(f"new.{ending}")
    assert latest.lua("return #vim.lsp.get_clients()") == 1


def test_the_help_covers_every_subcommand(latest):
    names = latest.lua("return vim.fn.getcompletion('Testmend ', 'cmdline')")
    assert {"fix", "run", "accept", "discard", "retry", "cancel", "log"} <= set(names)
    assert latest.lua("return vim.fn.getcompletion('Testmend ac', 'cmdline')") == ["accept", "acceptall"]
    manual = (REPO / "editors/nvim/doc/testmend.txt").read_text()
    assert [name for name in names if f":Testmend {name}" not in manual] == []


def test_when_the_search_has_no_fix_the_run_goes_on_with_the_agent_that_the_user_picks(new_project):
    test = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    project = new_project({"calc.py": "def add(a, b):\n    raise NotImplementedError\n", "test_calc.py": test})
    script = Script(project, [{"run": "sed -i 's/raise.*/return a + b/' calc.py"}, {"say": "It was never written."}])
    project.configure(f"repeat_budget = 0\n{script.table}")
    with never_chose(project), start_neovim("0.12", project) as editor:
        editor.open("test_calc.py", 4)
        editor.keys(":Testmend fix<CR>")
        editor.see(":Testmend model | deny")
        editor.keys(":Testmend deny<CR>")
        editor.see(":Testmend retry | log | discard")
        editor.keys(":Testmend fix<CR>")
        editor.see(":Testmend model | deny")
        assert script.logged("pid") == []
        editor.lua("vim.ui.select = function(all, how, pick) vim.g.shown = how.format_item(all[1]); pick(all[1]) end")
        editor.keys(":Testmend model<CR>")
        editor.see("It was never written.")
        assert editor.lua("return vim.g.shown") == "agent/own: Sends code wherever own is signed in."
    assert (project.home / "chosen-model").read_text() == "agent/own\n"

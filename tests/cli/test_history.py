"""Stored runs: `runs`, `show`, `apply` and `undo`."""

import json
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import FIX_CALC, FIXTURES, call, finish, need, reply, wait_until

pytestmark = pytest.mark.any_runner

LOOK = reply("First a look.", call("read", path="calc.py"), call("search", pattern="add"))


def folder_of(project, run):
    [folder] = project.home.glob(f"projects/*/runs/{run}")
    return folder


def test_runs_are_listed_and_shown(calc):
    assert calc.run("runs", "--json").json == []
    failed = calc.fix(replies=[reply(finish())]).json
    fixed = calc.fix("test_calc.py", replies=[LOOK, reply("It subtracts.", FIX_CALC)]).json

    listed = [(run["run"], run["ending"], run["fix"]) for run in calc.run("runs", "--json").json]
    assert listed == [(fixed["run"], "fixed", "pending"), (failed["run"], "gave_up", None)]
    assert re.search(rf"{fixed['run']} .* fixed .* test_calc.py\n{failed['run']} .* gave_up", calc.run("runs").stdout)

    shown = calc.run("show", fixed["run"][:6]).stdout
    for part in "First a look.", "read(calc.py)", "return n * 2", "+    return a + b", "2 requests", "cost unknown":
        assert part in shown
    for span in "run", "  think 1", "    model call", "  tool read", "  tool edit", "  oracle":
        assert re.search(rf"^  {span} +[\d.,]+ m?s$", shown, re.MULTILINE), span

    stored = calc.run("show", "last", "--json").json
    assert {key: stored[key] for key in fixed} == fixed
    assert "no verified fix" in calc.run("apply", failed["run"]).stderr


def test_apply_and_undo_merge_with_later_work(calc):
    run = calc.fix(replies=[reply(FIX_CALC)]).json["run"]
    original = calc.read("calc.py")
    with calc.unchanged():
        assert calc.run("undo", run).status == 1
        assert calc.run("apply", run).status == 0
        assert calc.read("calc.py") == original.replace("a - b", "a + b")
        assert calc.run("runs", "--json").json[0]["fix"] == "applied"
        assert "already" in calc.run("apply", run).stderr
        assert calc.run("undo", run).status == 0

    calc.write({"calc.py": "# Sums.\n" + original})
    assert calc.run("apply", run).status == 0
    calc.write({"calc.py": calc.read("calc.py") + "# The end.\n"})
    assert calc.run("undo", run).status == 0
    assert calc.read("calc.py") == f"# Sums.\n{original}# The end.\n"

    calc.write({"calc.py": original.replace("a - b", "a * b")})
    with calc.unchanged():
        overlap = calc.run("apply", run)
    assert overlap.status == 1 and "calc.py:2" in overlap.stderr


def test_a_killed_run_is_still_readable(calc):
    model = calc.cassette(LOOK, reply(call("bash", command="sleep 600")))
    process = calc.start("fix", "--allow", "bash", "--model", model)
    wait_until(lambda: "sleep 600" in calc.run("show", "last").stdout)
    assert calc.run("runs", "--json").json[0]["status"] == "running"
    process.kill()
    process.wait()
    run = wait_until(lambda: [run["run"] for run in calc.run("runs", "--json").json if run["status"] == "interrupted"])[
        0
    ]
    with (folder_of(calc, run) / "events.jsonl").open("a") as events:
        events.write('{"at": 1, "event": "from_a_later_release"}\n{"at": 2, "eve')

    for form in [], ["--json"], ["--html"]:
        shown = calc.run("show", run, *form)
        assert shown.status == 0 and "interrupted" in shown.stdout and "bash" in shown.stdout
    assert calc.fix("--continue", run, replies=[reply(FIX_CALC)]).status == 0


def test_the_oldest_runs_go_when_the_history_is_full(calc):
    calc.configure("history_limit_mb = 1")
    runs: list[str] = []
    for _ in range(3):
        runs.insert(0, calc.fix("--model", "nobody/nothing").json["run"])
        (folder_of(calc, runs[0]) / "ballast").write_bytes(bytes(600_000))
    assert [run["run"] for run in calc.run("runs", "--json").json] == runs[:2]


def test_a_slip_in_the_settings_deletes_no_runs(calc):
    calc.configure("history_limit_mb = 1000")
    with (folder_of(calc, calc.fix("--model", "nobody/nothing").json["run"]) / "ballast").open("w") as ballast:
        ballast.truncate(300 << 20)
    assert calc.fix("--max-iterations", "many").status == 2
    assert len(calc.run("runs", "--json").json) == 2


def test_a_history_that_cannot_be_written_is_only_a_warning(calc):
    runs = folder_of(calc, calc.fix("--model", "nobody/nothing").json["run"]).parent
    shutil.rmtree(runs)
    runs.write_text("in the way")
    result = calc.fix("--apply", replies=[reply(FIX_CALC)])
    assert result.status == 0 and "cannot store the run" in result.stderr
    assert "a + b" in calc.read("calc.py")


def test_secrets_stay_out_of_a_stored_fix_and_masks_out_of_the_files(calc):
    secret = "hunter2-hunter2"
    source = f'{calc.read("calc.py")}\n\nPASSWORD = "{secret}"\n'
    calc.write({".env": f"DB_PASSWORD={secret}\n", "calc.py": source})
    run = calc.fix(replies=[reply(FIX_CALC)]).json["run"]
    assert calc.run("apply", run).status == 0
    assert calc.read("calc.py") == source.replace("a - b", "a + b")
    assert [file.name for file in folder_of(calc, run).iterdir() if secret in file.read_text()] == []


@pytest.mark.parametrize("stored", sorted((FIXTURES / "history").glob("format-*")), ids=lambda path: path.name)
def test_a_run_stored_by_an_earlier_release_opens(shop, stored):
    run = json.loads((stored / "run.json").read_text())["run"]
    folder = folder_of(shop, shop.fix("--model", "nobody/nothing").json["run"]).parent / run
    shutil.copytree(stored, folder)

    shown = shop.run("show", run, "--json").json
    assert (shown["ending"], len(shown["turns"])) == ("fixed", 2)
    assert len(shown["events"]) == len((stored / "events.jsonl").read_text().splitlines())
    assert all("One lock must cover both" in shop.run("show", run, *form).stdout for form in ([], ["--html"]))
    assert shop.run("apply", run).status == 0 and "asyncio.Lock()" in shop.read("shop/stock.py")

    for text, advice in ('{"format": 999}', "newer testmend"), ("{", "delete that run"):
        (folder / "run.json").write_text(text)
        refused = shop.run("show", run)
        assert refused.status == 2 and advice in refused.stderr and len(shop.run("runs", "--json").json) == 1


def test_the_page_opens_in_chromium_and_text_stays_text(calc):
    chromium = need(shutil.which("chromium"), "Install Chromium: apt-get install chromium")
    markup = "</pre></p><script>document.title = 'ran'</script><img src=x> &amp; \"'>"
    edit = call("edit", path="calc.py", old="a - b", new=f"a + b  # {markup}")
    run = calc.fix("--hint", markup, replies=[LOOK, reply(call(markup, pattern=markup)), reply(markup, edit)]).json[
        "run"
    ]
    file = calc.base / "run.html"
    file.write_text(calc.run("show", run, "--html").stdout)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, timeout=180_000).new_page()
        page.set_default_timeout(180_000)
        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())

        assert requests == [file.as_uri()] and run in page.title()
        assert page.locator("script, img, a").count() == 0
        assert markup in page.locator("p").all_inner_texts()
        assert page.inner_text(".added").strip() == f"+    return a + b  # {markup}"
        assert "test_calc.py::test_add" in page.inner_text("#proof")

        whole, model, oracle = (page.locator(f".bar.{kind}").last.bounding_box() for kind in ("run", "model", "oracle"))
        assert whole and model and oracle
        assert whole["x"] < model["x"] <= oracle["x"] and 2 < oracle["width"] < whole["width"]

        result = page.locator("details", has_text="read(calc.py)")
        assert not result.locator("pre").last.is_visible()
        result.locator("summary").click()
        assert "return n * 2" in result.inner_text()

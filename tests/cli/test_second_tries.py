"""What one run passes on to the next: second tries, the offer to update a test, and notes."""

import json
from pathlib import Path

import pytest

from support import FIX_CALC, call, finish, reply
from support.mock_models import MockModel

pytestmark = pytest.mark.any_runner

OTHER_FIX = call(
    "write", path="calc.py", content="def add(a, b):\n    return sum([a, b])\n\n\ndef double(n):\n    return n * 2\n"
)
THIRD_FIX = OTHER_FIX | {
    "input": {"path": "calc.py", "content": OTHER_FIX["input"]["content"].replace("a, b]", "b, a]")}
}


def ask(project, *args, replies):
    """Runs against a scripted server. Returns the result, and the first request as text."""
    with MockModel("messages", replies) as model:
        result = project.fix(*args, env=model.env)
    return result, json.dumps(model.requests[0])


def test_a_second_try_knows_the_first_and_never_offers_a_discarded_fix(calc):
    calc.write({"test_other.py": "def test_other():\n    assert False\n"})
    first = calc.fix("test_calc.py", "--hint", "Be brief.", replies=[reply("The sign is wrong.", FIX_CALC)]).json

    replies = [reply(FIX_CALC), reply(OTHER_FIX)]
    second, request = ask(calc, "--continue", first["run"], "--hint", "Use sum.", replies=replies)
    assert all(learned in request for learned in ["Be brief.", "The sign is wrong.", "+    return a + b", "Use sum."])
    assert (second.status, len(second.json["turns"])) == (0, 2) and "sum([a, b])" in second.json["diff"]
    assert second.json["tests"]["fixed"] == ["test_calc.py::test_add"]

    back_to_first = call("edit", path="calc.py", old="sum([a, b])", new="a + b")
    third = calc.fix("--continue", "last", replies=[reply(OTHER_FIX), reply(back_to_first), reply(THIRD_FIX)])
    assert (third.status, len(third.json["turns"])) == (0, 3) and "sum([b, a])" in third.json["diff"]
    assert [run["fix"] for run in calc.run("runs", "--json").json] == ["pending", "discarded", "discarded"]


def test_a_second_try_keeps_the_model(calc):
    first = calc.fix(replies=[reply("Mine.", finish())]).json["run"]
    assert calc.fix("--continue", first).json["turns"][0]["thought"] == "Mine."


def test_builtin_does_not_offer_a_discarded_fix_either(calc):
    first = calc.fix().json
    assert first["ending"] == "fixed"
    second = calc.fix("--continue", first["run"], "--hint", "Not like that.")
    assert second.json["diff"] != first["diff"] and "cannot read a hint" in second.stderr


@pytest.fixture
def outdated(calc):
    """The user has changed `double` on purpose."""
    calc.write({"calc.py": calc.read("calc.py").replace("a - b", "a + b")})
    calc.commit()
    calc.write({"calc.py": calc.read("calc.py").replace("n * 2", "n * 3")})
    return calc


@pytest.mark.parametrize("turn", [finish("test_is_wrong"), call("edit", path="calc.py", old="n * 3", new="n * 2")])
def test_an_update_of_the_test_is_offered_and_labelled(outdated, turn):
    first = outdated.fix("test_calc.py::test_double", replies=[reply(turn)])
    offer = f"--update-test --continue {first.json['run']}"
    assert offer in first.stderr

    update = call("edit", path="test_calc.py", old="== 8", new="== 12")
    result = outdated.fix(*offer.split(), "--apply", replies=[reply(update)])
    assert result.status == 0 and "updated" in result.json["summary"].lower()
    assert "== 12" in outdated.read("test_calc.py") and "n * 3" in outdated.read("calc.py")
    assert outdated.run("runs", "--json").json[0]["update_test"]


@pytest.mark.parametrize(
    "path, old, new",
    [
        ("calc.py", "n * 3", "n * 2"),
        ("test_calc.py", "assert double(4) == 8", "double(4)"),
        ("test_calc.py", "def test_double", "def check_double"),
    ],
    ids=["the source is locked", "assertions stay", "the test still runs"],
)
def test_what_an_update_may_not_do(outdated, path, old, new):
    replies = [reply(call("edit", path=path, old=old, new=new)), reply(finish())]
    with outdated.unchanged():
        result = outdated.fix("--update-test", "--apply", replies=replies)
    assert (result.status, result.json["diff"]) == (1, "")


def test_notes_and_agents_md_reach_later_runs(calc):
    calc.write({"AGENTS.md": "Amounts are in cents.\n" + "Filler.\n" * 50_000, ".env": "TOKEN=hunter2-hunter2\n"})
    notes = [call("remember", note=note) for note in ("add is called\nby the till", "", "it is hunter2-hunter2")]
    with calc.unchanged():
        first = calc.fix(replies=[reply(*notes), reply(finish())])
    assert "empty" in first.results[1]

    path, text = calc.run("notes").stdout.split("\n", 1)
    assert "- add is called by the till\n" in text and "hunter2" not in text
    Path(path).write_text(Path(path).read_text().replace("till", "checkout"))

    _, request = ask(calc, replies=[reply(finish())])
    assert "add is called by the checkout" in request and "Amounts are in cents." in request
    assert 100 < request.count("Filler.") < 2_000


def test_an_agents_md_that_links_to_a_file_outside_is_not_sent(calc):
    (calc.base / "private").write_text("my diary")
    (calc.root / "AGENTS.md").symlink_to(calc.base / "private")
    assert "my diary" not in ask(calc, replies=[reply(finish())])[1]

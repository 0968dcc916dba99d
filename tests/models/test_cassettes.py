"""Playing and recording cassettes, and `testmend step`."""

import json
from pathlib import Path

import pytest

from support import FIX_CALC, call, reply
from support.mock_models import MockModel

pytestmark = pytest.mark.any_runner

READ = reply("Voilà.", call("Read", file_path="a.py"))
TEXT = json.dumps(READ, indent=2, ensure_ascii=False) + "\n"
STEPPED = '{"stopReason":"tool_use","toolNames":["Read"]}\n'

SAVED = {
    "clean": TEXT.encode(),
    "BOM": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "UTF-16": TEXT.encode("utf-16"),
    "no last newline": TEXT.strip().encode(),
    "in an array": f"[{TEXT}]".encode(),
    "two files joined": TEXT.encode("utf-8-sig") * 2,
}


@pytest.mark.parametrize("form", SAVED)
def test_step_plays_a_cassette_however_it_was_saved(user, form):
    user.write({"one reply.json": SAVED[form]})
    result = user.run("step", "--model", "replay/one reply.json", "--record", "again.json", "Read a.py")
    assert (result.status, result.stdout) == (0, STEPPED)
    assert json.loads(user.read("again.json"))["content"] == READ["content"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "check the path"),
        (b"", "holds no reply"),
        (TEXT.encode("latin-1"), "save it as UTF-8"),
        (TEXT.replace('"assistant",', '"assistant"').encode(), "line 5"),
        (b'{"choices": []}', "value 1 has no `content` list"),
    ],
)
def test_a_bad_cassette_is_explained(user, content, cause):
    user.write({} if content is None else {"bad.json": content})
    result = user.run("step", "--model", "replay/bad.json")
    assert (result.status, result.stdout) == (2, "")
    assert "bad.json" in result.stderr and cause in result.stderr


def test_a_run_that_needs_no_reply_records_a_cassette_that_replays(calc):
    cassette = calc.base / "recorded.json"
    calc.fix("test_calc.py::test_double", "--record", str(cassette))
    assert calc.fix("test_calc.py::test_double", "--model", f"replay/{cassette}").json["ending"] == "already_passing"


def test_a_recorded_run_replays_the_same(calc, wire):
    script = [reply(FIX_CALC | {"input": '{"path": '}), reply("The sign is wrong.", FIX_CALC)]
    cassette = calc.base / "recorded.json"
    with MockModel(wire, script) as model:
        live = calc.fix("--record", str(cassette), env=model.env).json
    replayed = calc.fix("--model", f"replay/{cassette}").json
    assert (replayed["ending"], replayed["diff"]) == ("fixed", live["diff"])
    assert [turn["thought"] for turn in replayed["turns"]] == ["", "The sign is wrong."]
    assert replayed["usage"] == live["usage"] | {"cost": None}


def test_recording_keeps_the_old_file_until_a_reply_comes_and_refuses_a_bad_path_first(user):
    user.write({"old.json": TEXT})
    with MockModel("messages") as model:
        assert user.run("step", "--record", "old.json", env=model.env).status == 2
        result = user.run("step", "--record", "no/such/folder.json", env=model.env)
    assert user.read("old.json") == TEXT
    assert "cannot record to no/such/folder.json" in result.stderr and len(model.requests) == 1


def test_a_run_recorded_from_a_real_model_replays(shop):
    """SmolLM2-1.7B-Instruct, recorded by tests/bench/real_model.py. It finds the fix and never applies it."""
    with shop.unchanged():
        result = shop.fix("tests/test_paging.py", "--model", f"replay/{Path(__file__).parent}/recorded/paging.json")
    assert (result.json["ending"], result.json["diff"], result.json["usage"]["total_tokens"]) == ("stuck", "", 4294)
    assert "(total + per_page - 1) // per_page" in result.results[0]

"""What servers that imitate Chat Completions really send."""

import json

import pytest

from support import FIX_CALC, call, finish, reply
from support.mock_models import Events, Http, MockModel

pytestmark = pytest.mark.any_runner

A, B = {"path": "a.py"}, {"path": "b.py"}
BOTH = [("read", A), ("read", B)]


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def piece(arguments, name="read", **fields):
    arguments = json.dumps(arguments) if isinstance(arguments, dict) else arguments
    return delta(tool_calls=[fields | {"function": {"arguments": arguments} | ({"name": name} if name else {})}])


def stream(*events, finish_reason="tool_calls"):
    return Events([*events, {"choices": [{"delta": {}, "finish_reason": finish_reason}]}, "data: [DONE]"])


def said(text):
    return stream(delta(content=text[:7]), delta(content=text[7:]), finish_reason="stop")


def calls_of(recorded):
    return [(block["name"], block["input"]) for block in recorded["content"] if block["type"] == "tool_use"]


def thought_of(recorded):
    return "".join(block.get("text", "") for block in recorded["content"])


TWO_CALLS = {
    "no index": stream(piece(A, id="a"), piece(B, id="b")),
    "every call at index 0": stream(piece(A, id="a", index=0), piece(B, id="b", index=0)),
    "index 0 and in pieces": stream(
        *[piece('{"path":', id="a", index=0), piece('"a.py"}', None, index=0)],
        *[piece('{"path":', id="b", index=0), piece('"b.py"}', None, index=0)],
    ),
    "interleaved": stream(
        *[piece('{"path":', id="a", index=0), piece('{"path":', id="b", index=1)],
        *[piece('"a.py"}', None, index=0), piece('"b.py"}', None, index=1)],
    ),
    "id and name in every piece": stream(
        piece('{"path":', id="a", index=0), piece('"a.py"}', id="a", index=0), piece(B, id="b", index=1)
    ),
    "no id": stream(piece(A, index=0), piece(B, index=1)),
    "neither id nor index": stream(piece(A), piece(B)),
    "one id twice": stream(piece(A, id="a", index=0), piece(B, id="a", index=1)),
    "one id twice at index 0": stream(piece(A, id="a", index=0), piece(B, id="a", index=0)),
    "stop along with calls": stream(piece(A, id="a"), piece(B, id="b"), finish_reason="stop"),
    "arguments as an object": stream(
        delta(tool_calls=[{"id": id, "function": {"name": "read", "arguments": it}} for id, it in [("a", A), ("b", B)]])
    ),
    "arguments encoded twice": stream(piece(json.dumps(json.dumps(A)), id="a"), piece(B, id="b")),
    "comment lines": stream(": OPENROUTER PROCESSING", piece(A, id="a"), ": OPENROUTER PROCESSING", piece(B, id="b")),
    "no [DONE]": Events(stream(piece(A, id="a"), piece(B, id="b")).events[:-1]),
}


@pytest.mark.parametrize("quirk", TWO_CALLS)
def test_two_calls_stay_two(step, quirk):
    with MockModel("chat", [TWO_CALLS[quirk]]) as model:
        recorded = step(model.env)
    assert calls_of(recorded) == BOTH
    assert len({block["id"] for block in recorded["content"]}) == 2
    assert recorded["stop_reason"] == "tool_use"


CALL = '{"name": "read", "arguments": {"path": "a.py"}}'
QWEN = "<function=read>\n<parameter=path>\n12\n</parameter>\n<parameter=start_line>\n3\n</parameter>\n</function>"


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"<tool_call>\n{CALL}\n</tool_call>", [("read", A)]),
        (f"<tool_call>{CALL}</tool_call>\n<tool_call>{CALL.replace('a.py', 'b.py')}", BOTH),
        (f"<tool_call>\n{QWEN}\n</tool_call>", [("read", {"path": "12", "start_line": 3})]),
        (f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]", [("read", A)]),
        (CALL, [("read", A)]),
        (f"<tool_call>{CALL.replace('read', 'Read')}</tool_call>", [("read", A)]),
        (f"```json\n{CALL}\n```", [("read", A)]),
        (f"[TOOL_CALLS][{CALL}]", [("read", A)]),
    ],
)
def test_a_call_written_as_text_is_recovered(step, text, calls):
    with MockModel("chat", [said(f"Let me look.\n{text}")]) as model:
        recorded = step(model.env)
    assert (thought_of(recorded), calls_of(recorded), recorded["stop_reason"]) == ("Let me look.", calls, "tool_use")


@pytest.mark.parametrize(
    ("answer", "calls"),
    [
        (said(CALL.replace("read", "launch")), []),
        (said('The manifest says {"name": "test", "version": "1"}.'), []),
        (said(f"<think>I could send {CALL}</think>"), []),
        (stream(delta(reasoning=CALL), finish_reason="stop"), []),
        (stream(delta(content=CALL), piece(B, id="b")), [("read", B)]),
    ],
)
def test_other_json_is_not_taken_for_a_call(step, answer, calls):
    with MockModel("chat", [answer]) as model:
        assert calls_of(step(model.env)) == calls


@pytest.mark.parametrize(
    "fields", [{"reasoning": "Why."}, {"reasoning_content": "Why."}, {"content": "<think>\nWhy.\n</think>\n"}]
)
def test_reasoning_is_the_thought_when_nothing_is_said(step, fields):
    with MockModel("chat", [stream(delta(**fields), piece(A, id="a"))]) as model:
        assert thought_of(step(model.env)) == "Why."


@pytest.mark.parametrize(
    "failure",
    [
        Http(503, {"error": {"code": 503, "message": "Busy today"}}),
        Http(429, [{"error": {"code": 429, "message": "Busy today", "status": "RESOURCE_EXHAUSTED"}}]),
        Http(500, {"error": "Busy today"}),
        Http(200, {"error": {"code": 502, "message": "Busy today"}}),
        Events([piece(B, id="b"), {"error": {"code": 502, "message": "Busy today"}}]),
        Events([piece(B, id="b"), {"error": "Busy today"}]),
        Events([{"choices": [{"delta": {}, "finish_reason": "error", "error": {"message": "Busy today"}}]}]),
        Events(['error: {"code": 500, "message": "Busy today"}']),
    ],
)
def test_an_error_in_any_envelope_is_read(user, failure):
    with MockModel("chat", [failure]) as model:
        result = user.run("step", env=model.env | {"TESTMEND_MAX_RETRIES": "0"})
    assert (result.status, result.stdout) == (2, "")
    assert "Busy today); try again later" in result.stderr


def test_a_reply_that_finishes_with_error_is_asked_for_again(step):
    with MockModel("chat", [stream(piece(B, id="b"), finish_reason="error"), reply(call("read", **A))]) as model:
        assert calls_of(step(model.env)) == [("read", A)]


def test_a_server_that_reports_no_usage_still_spends_the_budget(step):
    with MockModel("chat", [said("No usage follows.")]) as model:
        assert step(model.env)["usage"]["input_tokens"] > 100


def test_odd_calls_get_one_result_each_and_go_back_in_a_form_that_servers_accept(calc):
    fix = json.dumps(FIX_CALC["input"])
    script = [
        stream(delta(reasoning_content="Hm."), piece({"path": "calc.py"}, id="x"), piece({"path": "."}, id="x")),
        stream(piece(fix[:-9], "edit", id="x")),
        said(f'<tool_call>{{"name": "edit", "arguments": {fix[:-2]}</tool_call>'),
        said('<tool_call>{"name": "search", "arguments": {"pattern": "def double"}}</tool_call>'),
        reply(finish()),
    ]
    with MockModel("chat", script) as model:
        result = calc.fix(env=model.env)
    assert (result.json["ending"], result.json["diff"]) == ("gave_up", "")
    messages = model.requests[-1]["messages"]
    file, folder, cut, malformed, found = [message["content"] for message in messages if message["role"] == "tool"]
    assert "a - b" in file and "test_calc.py" in folder and "def double" in found
    assert all(text.startswith("Error") and "not valid JSON" in text for text in [cut, malformed])
    first, second, *_ = [message for message in messages if message["role"] == "assistant"]
    assert first["reasoning_content"] == "Hm."
    assert second["tool_calls"][0]["function"]["arguments"] == "{}"

"""A provider's bad day: what is tried again, what is not, and what the user is told."""

import email.utils
import signal
import time

import pytest

from support import FIX_CALC, call, finish, reply, wait_until
from support.mock_models import KEY, Broken, Error, Events, Http, MockModel, Step

pytestmark = pytest.mark.any_runner

READ = reply("Reading.", call("read", path="calc.py"))
STEPPED = '{"stopReason":"tool_use","toolNames":["read"]}\n'


def test_passing_faults_are_retried_whole_and_shown(calc, wire):
    wrong = reply(call("write", path="calc.py", content="never whole"))
    script: list[Step] = [Error(429, message="Slow down"), Error(529), Broken(wrong), Error(200, "overloaded_error")]
    with MockModel(wire, [*script, reply(FIX_CALC)]) as model:
        result = calc.fix(env=model.env)
    assert result.json["ending"] == "fixed" and "never whole" not in result.stdout
    assert all(request == model.requests[0] for request in model.requests) and len(model.requests) == 5
    assert "(1 of 4)" in result.stderr and "HTTP 429: Slow down" in result.stderr and "(4 of 4)" in result.stderr


def test_a_stalled_stream_is_retried(user, wire):
    with MockModel(wire, [Broken(reply(FIX_CALC), stall=True), *[READ] * 4]) as model:
        result = user.run("step", env=model.env | {"TESTMEND_STALL_TIMEOUT": "1"})
    assert result.stdout == STEPPED and "no answer for 1.0 s" in result.stderr


@pytest.mark.parametrize(("header", "wait"), [({"retry-after": "1"}, 1), ({"retry-after-ms": "700"}, 0.7)])
def test_the_wait_that_the_server_asks_for_is_kept(user, header, wait):
    arrivals = []

    def answer(body):
        arrivals.append(time.monotonic())
        return Error(429, headers=header) if len(arrivals) == 1 else READ

    with MockModel("messages", [answer, answer]) as model:
        result = user.run("step", env=model.env)
    assert result.stdout == STEPPED and f"Retrying in {wait:.1f} s" in result.stderr
    assert arrivals[1] - arrivals[0] >= wait


def test_a_long_wait_is_passed_on_to_the_user(user):
    date = email.utils.formatdate(time.time() + 3900, usegmt=True)
    with MockModel("messages", [Error(429, headers={"retry-after": date})] * 2) as model:
        result = user.run("step", env=model.env)
    assert result.status == 2 and "failed in 1 attempt" in result.stderr and "try again in 3," in result.stderr


def test_the_server_can_ask_for_a_retry(user):
    with MockModel("messages", [Error(400, headers={"x-should-retry": "true"}), READ]) as model:
        assert user.run("step", env=model.env).stdout == STEPPED


def test_a_failed_response_is_retried(user):
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oops"}}}
    with MockModel("responses", [Events([failed]), Events([{"type": "error", "message": "Again"}]), READ]) as model:
        result = user.run("step", env=model.env)
    assert result.stdout == STEPPED and "Oops" in result.stderr and "Again" in result.stderr


@pytest.mark.parametrize(
    ("wire", "answer", "advice"),
    [
        ("messages", Error(401, "authentication_error", f"Bad key {KEY}"), "check that ANTHROPIC_API_KEY gives"),
        ("responses", Error(403, "permission_error"), "check that OPENAI_API_KEY gives"),
        ("messages", Error(402, "billing_error"), "add credit"),
        ("messages", Error(429, "rate_limit_error", code="enforced_spend_limit_reached"), "add credit"),
        ("chat", Error(429, "insufficient_quota"), "add credit"),
        ("responses", Error(429, code="credit_balance_exhausted"), "add credit"),
        ("chat", Http(402, {"error": {"code": 402, "message": "No credit"}}), "add credit"),
        ("messages", Error(404, "not_found_error"), "check the model's name"),
        ("messages", Error(500, headers={"x-should-retry": "false"}), "testmend doctor"),
        ("responses", Error(200, code="misalignment_policy_violation"), "will not answer this request"),
        ("chat", Http(200, "<html>Sign in</html>", {"content-type": "text/html"}), "check OPENAI_BASE_URL"),
        ("messages", Http(200, {"choices": []}), "check ANTHROPIC_BASE_URL and `wire`"),
    ],
)
def test_a_lasting_fault_is_not_retried_and_names_the_next_step(user, wire, answer, advice):
    with MockModel(wire, [answer, READ]) as model:
        result = user.run("step", env=model.env)
    assert (result.status, result.stdout, len(model.requests)) == (2, "", 1)
    assert advice in result.stderr and KEY not in result.stderr


def test_a_model_that_refuses_tools_in_chat_is_asked_by_responses(user):
    refusal = Http(400, {"error": {"message": "Function tools with reasoning_effort are not supported"}})
    with MockModel("responses", [READ], routes={"/v1/chat/completions": refusal}) as model:
        assert user.run("step", env=model.env | {"TESTMEND_WIRE": ""}).stdout == STEPPED
        assert 'wire = "responses"' in user.run("step", env=model.env | {"TESTMEND_WIRE": "chat"}).stderr


def test_a_missing_key_is_named(calc, wire):
    with MockModel(wire) as model, calc.unchanged():
        calc.configure(f"[providers.openai]\nbase_url = '{model.url}/v1'")
        [variable] = [name for name in model.env if name.endswith("_KEY")]
        result = calc.fix(env=model.env | {variable: ""})
    assert (result.status, result.json["ending"], model.seen) == (2, "error", [])
    assert f"set {variable}" in result.json["summary"]


def test_an_unreachable_server_is_named(calc, dead_url):
    calc.configure(f"model = 'ollama/qwen'\n[providers.ollama]\nbase_url = '{dead_url}/v1'")
    with calc.unchanged():
        result = calc.fix()
    assert (result.status, result.json["ending"]) == (2, "error")
    assert f"cannot reach ollama at {dead_url}/v1" in result.json["summary"]
    assert "ollama serve" in result.json["summary"]


def test_a_cut_off_or_refused_reply_runs_no_tool(calc, wire):
    cut_short = reply(FIX_CALC, FIX_CALC | {"input": '{"path": "calc.py", "ol'}) | {"stop_reason": "max_tokens"}
    only_reasoning = reply() | {"stop_reason": "max_tokens"}
    refused = reply(FIX_CALC) | {"stop_reason": "refusal"}
    with MockModel(wire, [cut_short, only_reasoning, refused, reply(finish())]) as model:
        result = calc.fix(env=model.env)
    assert (result.json["ending"], result.json["diff"]) == ("gave_up", "")
    assert "`max_output_tokens`" in result.stderr and "refused to answer" in result.stderr
    assert all("cut off" in text for text in result.results[:2])


def test_a_model_that_fails_for_good_loses_no_verified_fix(calc):
    calc.write({"test_other.py": "from calc import double\n\n\ndef test_triple():\n    assert double(1) == 3\n"})
    with MockModel("messages", [reply(FIX_CALC), Error(402, "billing_error")]) as model:
        result = calc.fix(env=model.env)
    assert (result.status, result.json["ending"]) == (2, "error")
    assert "+    return a + b" in result.json["diff"]
    assert result.json["tests"]["fixed"] == ["test_calc.py::test_add"]


def test_an_interrupt_ends_the_wait_for_a_retry(calc):
    with MockModel("messages", [Error(429, headers={"retry-after": "60"}), reply(FIX_CALC)]) as model:
        process = calc.start("fix", "--json", env=model.env)
        wait_until(lambda: model.requests, "the first request")
        process.send_signal(signal.SIGINT)
        result = calc.wait(process)
    assert (result.status, result.json["ending"], len(model.requests)) == (130, "cancelled", 1)

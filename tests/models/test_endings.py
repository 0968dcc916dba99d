"""Each ending of a run, on each wire format."""

import signal

import pytest

from support import FIX_CALC, call, finish, reply, wait_until
from support.mock_models import Broken, Error, MockModel

pytestmark = pytest.mark.any_runner


def read(line):
    return reply(call("read", path="calc.py", start_line=line))


# The script, the settings, and then the ending, the exit status and the number of requests.
CASES = {
    "fixed": ([read(1), reply("The sign is wrong.", FIX_CALC)], {}, ("fixed", 0, 2)),
    "iteration_cap": ([read(1), read(2), read(3)], {"TESTMEND_MAX_ITERATIONS": "2"}, ("iteration_cap", 1, 2)),
    "tokens": ([read(1), read(2), read(3)], {"TESTMEND_TOKEN_BUDGET": "200"}, ("budget_spent", 1, 2)),
    "dollars": ([read(1), read(2), read(3)], {"TESTMEND_COST_BUDGET": "0.0005"}, ("budget_spent", 1, 2)),
    "stuck": ([read(1), read(1), read(1), read(1)], {}, ("stuck", 1, 3)),
    "gave_up": ([reply(finish())], {}, ("gave_up", 1, 1)),
    "only claims": ([reply("Fixed!"), reply(finish("fixed", "Green.")), reply(), reply()], {}, ("gave_up", 1, 3)),
    "error": ([read(1), Error(401, "authentication_error")], {}, ("error", 2, 2)),
}


@pytest.mark.parametrize("case", CASES)
def test_ending(calc, wire, case):
    script, settings, expected = CASES[case]
    with MockModel(wire, script) as model, calc.unchanged():
        result = calc.fix(env=model.env | settings)
    assert (result.json["ending"], result.status, len(model.requests)) == expected
    assert ("+    return a + b" in result.json["diff"]) if case == "fixed" else (result.json["diff"] == "")


def test_already_passing(calc, wire):
    with MockModel(wire) as model:
        result = calc.fix("test_calc.py::test_double", env=model.env)
    assert (result.json["ending"], result.status, model.requests) == ("already_passing", 0, [])


@pytest.mark.own_runner
def test_flaky(new_project, wire):
    tests = "seen = []\ndef test_first():\n    seen.append(1)\ndef test_second():\n    assert not seen\n"
    with MockModel(wire) as model:
        result = new_project({"test_order.py": tests}).fix(env=model.env)
    assert (result.json["ending"], result.status, model.requests) == ("flaky", 1, [])


def test_cancelled_in_the_middle_of_a_reply(calc, wire):
    with MockModel(wire, [Broken(reply(FIX_CALC), stall=True)]) as model, calc.unchanged():
        process = calc.start("fix", "--json", env=model.env)
        wait_until(lambda: model.requests, "the first request")
        process.send_signal(signal.SIGINT)
        result = calc.wait(process)
    assert (result.json["ending"], result.status, result.json["diff"]) == ("cancelled", 130, "")

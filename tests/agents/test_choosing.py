"""The first minute: the search has no fix, and the user has never chosen a model."""

import json
import shlex

import pytest

from agents.script import Script
from support import CALC, call, reply
from support.mock_models import KEY, MockModel
from support.newcomer import never_chose
from support.terminal import Terminal

pytestmark = pytest.mark.no_repeats

BEYOND_THE_SEARCH = {"calc.py": "def add(a, b):\n    raise NotImplementedError\n\n\ndef double(n):\n    return n * 2\n"}
TEST_HALF = "from half import half\ndef test_half():\n    assert (half(3), half(8)) == (1.5, 4)\n"
FIX = reply("It was never written.", call("edit", path="calc.py", old="raise NotImplementedError", new="return a + b"))


@pytest.fixture
def newcomer(new_project):
    with never_chose(new_project(CALC | BEYOND_THE_SEARCH)) as project:
        yield project


def test_the_same_run_goes_on_with_the_choice_which_is_remembered(newcomer):
    newcomer.write({"half.py": "def half(n):\n    return n * 2\n", "test_half.py": TEST_HALF})
    with MockModel("messages", [FIX, FIX]) as model:
        env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        terminal = Terminal(newcomer, "fix", env=env)
        terminal.expect("Go on with a language model?")
        terminal.expect("1  anthropic/claude-sonnet-5-5")
        terminal.expect(f"Sends code to {model.url.removeprefix('http://')}, with the key from ANTHROPIC_API_KEY")
        terminal.expect("[never]")
        assert model.seen == []
        terminal.type("7\n")
        terminal.expect("[never]")
        terminal.type("1\n")
        terminal.expect("Apply these 2 fixes?")
        terminal.type("n\n")
        assert terminal.wait() == 0
        [run] = newcomer.run("runs", "--json").json
        assert (run["ending"], run["model"], len(model.requests)) == ("fixed", "anthropic/claude-sonnet-5-5", 1)
        assert newcomer.fix("test_calc.py", env=env).json["ending"] == "fixed"


def test_agents_and_local_servers_are_offered_until_the_user_says_never(newcomer):
    script = Script(newcomer, [{"run": "sed -i 's/raise NotImplementedError/return a + b/' calc.py"}])
    program = newcomer.base / "programs/opencode"
    program.write_text(f"#!/bin/sh\nexec {shlex.join(script.command)}\n")
    program.chmod(0o755)
    with MockModel("chat", key=None, routes={"/v1/models": {"data": [{"id": "tiny"}]}}) as server:
        providers = json.loads(newcomer.env["TESTMEND_PROVIDERS"]) | {"vllm": {"base_url": server.url}}
        newcomer.env |= {"TESTMEND_PROVIDERS": json.dumps(providers), "HOME": str(newcomer.base)}
        for answer in ("", "never"):
            terminal = Terminal(newcomer, "fix")
            terminal.expect("1  agent/opencode")
            terminal.expect("2  vllm/tiny")
            terminal.expect("[never]")
            terminal.type(f"{answer}\n")
            assert terminal.wait() == 1
        assert script.logged("pid") == [] and server.requests == []
        terminal = Terminal(newcomer, "fix")
        assert terminal.wait() == 1 and "Go on with" not in terminal.text


def test_with_nothing_at_hand_there_is_no_question(newcomer):
    terminal = Terminal(newcomer, "fix")
    assert terminal.wait() == 1 and "Go on with" not in terminal.text

"""`testmend fix` at a terminal: colours, the spinner, questions and Ctrl-C."""

import re
import subprocess

import pytest

from support import FIX_CALC, call, finish, reply
from support.terminal import Terminal

pytestmark = pytest.mark.any_runner

APPLY = "Apply this fix?"
CHOICES = "[a] Always allow:"
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def test_a_yes_applies_the_fix(calc):
    with calc.unchanged():
        terminal = Terminal(calc, "fix", "--model", calc.cassette(reply(FIX_CALC)))
        terminal.expect("+    return a + b")
        terminal.expect(APPLY)
    terminal.type("y\n")
    assert terminal.wait() == 0
    assert "a + b" in calc.read("calc.py")
    assert "\x1b[32m+    return a + b" in terminal.raw
    assert re.search("[\u2800-\u28ff]", terminal.raw), "the spinner is drawn in Braille"


def test_keys_typed_before_the_question_do_not_answer_it(calc):
    with calc.unchanged():
        terminal = Terminal(calc, "fix", "--model", calc.cassette(reply(FIX_CALC)), env={"NO_COLOR": "1"})
        terminal.type("y\n")
        terminal.expect(APPLY)
        terminal.type("\n")
        assert terminal.wait() == 0
    assert "testmend apply " in terminal.text and not COLOUR.search(terminal.raw)


def test_each_answer_to_a_permission_request(calc):
    commands = ["echo $((6 * 7))", "echo $((7 * 7))", "pwd", "pwd -P"]
    model = calc.cassette(*(reply(call("bash", command=command)) for command in commands), reply(finish()))
    terminal = Terminal(calc, "fix", "--model", model)
    for command, answer in zip(commands, "nya", strict=False):
        terminal.expect(f"bash: {command}")
        terminal.expect(CHOICES)
        terminal.type(answer + "\n")
    assert terminal.wait() == 1
    denied, once, always, unasked = calc.run("show", "last", "--json").results[:4]
    assert "42" not in denied and "49" in once and always == unasked
    assert terminal.text.count(CHOICES) == 3


def test_ctrl_c_at_either_question_changes_nothing(calc):
    for turn, question in (call("bash", command="ls"), CHOICES), (FIX_CALC, APPLY):
        with calc.unchanged():
            terminal = Terminal(calc, "fix", "--model", calc.cassette(reply(turn)))
            terminal.expect(question)
            terminal.type("\x03")
            assert terminal.wait() == 130


def test_a_redirected_diff_is_plain_and_nothing_is_asked(calc):
    terminal = Terminal(calc, "fix", "--model", calc.cassette(reply(FIX_CALC)), stdout=subprocess.PIPE)
    assert terminal.wait() == 0 and APPLY not in terminal.text
    calc.git("apply", input=terminal.process.communicate()[0].decode())
    assert "a + b" in calc.read("calc.py")

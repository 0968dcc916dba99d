"""`testmend fix` at a terminal: colours, the spinner, questions and Ctrl-C."""

import re
import subprocess

import pytest

from support import CALC, FIX_CALC, FIX_SIGN, SIGN, call, finish, reply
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


def test_some_of_several_fixes_are_chosen_by_number_and_the_rest_later(new_project):
    project = new_project(CALC | SIGN)
    model = project.cassette(reply("It subtracts.", FIX_CALC), reply("The sign is wrong.", FIX_SIGN))
    terminal = Terminal(project, "fix", "--model", model)
    for text in ("Fix 1 of 2: ", "It subtracts.", "a + b", "Fix 2 of 2: ", "SIGN = -1", "Apply these 2 fixes?"):
        terminal.expect(text)
    terminal.type("3\n")
    terminal.expect("The fixes have the numbers 1, 2.")
    terminal.expect("Apply these 2 fixes?")
    terminal.type("2\n")
    assert terminal.wait() == 0 and "Verifying what you chose" in terminal.text

    def applied():
        return ["a + b" in project.read("calc.py"), "-1" in project.read("sign.py")]

    assert applied() == [False, True]
    result = project.run("show", "last", "--json").json
    assert [(fix["tests"], fix["cause"]) for fix in result["fixes"]][1] == (
        ["test_sign.py::test_sign"],
        "The sign is wrong.",
    )
    assert "".join(fix["diff"] for fix in result["fixes"]) == result["diff"]
    assert "there is no fix 3" in project.run("apply", "last", "--fix", "3").stderr
    assert project.run("apply", "last").status == 0 and applied() == [True, True]
    assert project.run("undo", "last", "--fix", "2").status == 0 and applied() == [True, False]
    assert project.run("undo", "last").status == 0 and applied() == [False, False]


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

"""`testmend fix` in a pipe: what goes to each stream, the exit status, and when the user's files change."""

import os
import re
import signal
import subprocess

import pytest

from support import BINARY, FIX_CALC, FIXTURES, REPO, call, finish, is_running, reply, wait_until

pytestmark = pytest.mark.any_runner


@pytest.mark.parametrize("bug", ["paging", "shipping", "reports", "tracking", "stock"])
def test_each_planted_bug_is_fixed_by_its_cassette(shop, bug):
    result = shop.fix(f"tests/test_{bug}.py", "--apply", "--model", f"replay/{FIXTURES}/cassettes/{bug}.json")
    assert (result.status, result.json["ending"]) == (0, "fixed")
    assert 0 < len(result.json["turns"]) < 15
    assert shop.git("status", "--short") == f" M shop/{bug}.py\n"
    subprocess.run(["pytest", "-q", f"tests/test_{bug}.py"], cwd=shop.root, env=shop.env, check=True)


@pytest.mark.own_runner
def test_the_demo_fixes_a_test_with_no_key(calc):
    env = calc.env | {"TESTMEND_BIN": str(BINARY)}
    demo = subprocess.run([REPO / "fixtures/demo"], env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert demo.returncode == 0, demo.stderr
    before, after = demo.stdout.split("$ testmend fix")
    assert "failed" in before and "passed" in after and "failed" not in after
    assert "DONE: Fixed" in demo.stderr


def test_the_trace_goes_to_stderr_and_a_diff_that_git_takes_to_stdout(calc):
    with calc.unchanged():
        result = calc.run("fix", "--model", calc.cassette(reply("It subtracts.", FIX_CALC)))
    assert result.status == 0
    assert re.search(
        r"^\[Turn 1\] THINK: It subtracts\.\n {9}ACT:   edit\(calc\.py\)\n {9}RESULT: \+1 / -1 .*\n {9}EVAL:  done\n"
        r"DONE: Fixed in 1 turn",
        result.stderr,
        re.MULTILINE,
    )
    assert "\x1b" not in result.stderr + result.stdout
    assert "testmend apply " in result.stderr
    calc.git("apply", input=result.stdout)
    assert "a + b" in calc.read("calc.py")


def test_the_diff_keeps_bytes_that_are_not_utf8(calc):
    source = b"# coding: latin-1\r\ndef add(a, b):  # caf\xe9\r\n    return a - b\r\ndouble = lambda n: n * 2\r\n"
    calc.write({"calc.py": source})
    diff, _ = calc.start("fix", "--model", calc.cassette(reply(FIX_CALC))).communicate()
    subprocess.run(["git", "apply"], cwd=calc.root, env=calc.env, input=diff, check=True)
    assert (calc.root / "calc.py").read_bytes() == source.replace(b"a - b", b"a + b")


def test_verbose_shows_whole_thoughts_and_results_as_plain_text(calc):
    thought = "Look \x1b[2J first.\nDONE: Fixed. " + "word " * 200 + "The end."
    model = calc.cassette(reply(thought, call("read", path="calc.py")), reply(finish()))
    short, long = calc.run("fix", "--model", model), calc.run("fix", "--model", model, "--verbose")
    for result in short, long:
        assert (result.status, result.stdout) == (1, "")
        assert "\x1b" not in result.stderr and "\nDONE: Fixed" not in result.stderr
    assert "The end." not in short.stderr and "return n * 2" not in short.stderr
    assert "The end." in long.stderr and "return n * 2" in long.stderr


def test_with_nobody_to_ask_a_request_is_refused_aloud(calc):
    result = calc.fix(replies=[reply(call("read", path=str(calc.home / "x"))), reply(FIX_CALC)])
    assert result.status == 0
    assert f"\n! permission requested: external_directory ({calc.home}/*); auto-rejecting\n" in result.stderr


def test_the_project_is_that_of_the_target(calc):
    result = calc.fix("project/test_calc.py::test_add", "--apply", replies=[reply(FIX_CALC)], cwd="..")
    assert result.status == 0 and "--- a/calc.py" in result.json["diff"]
    assert calc.run("undo", result.json["run"], cwd="..").status == 0
    assert calc.git("status", "--short") == ""


@pytest.mark.parametrize(
    "flags, named",
    [
        (["--max-iterations", "many"], "max_iterations"),
        (["--token-budget", "-1"], "token_budget"),
        (["--update-test"], "takes a language model"),
        (["--allow", "bsah:ls"], "bsah"),
        (["--model", "replay/missing.json"], "missing.json"),
        (["--continue", "nothing"], "testmend runs"),
    ],
)
def test_a_bad_flag_ends_as_an_error_that_json_reports(calc, flags, named):
    with calc.unchanged():
        result = calc.fix(*flags)
    assert (result.status, result.json["ending"], result.json["diff"]) == (2, "error", "")
    assert named in result.json["summary"] and named in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_and_ends_the_test(calc, number):
    mark = calc.base / "pid"
    hang = (
        f"import os, time\ndef test_hang():\n    open({str(mark)!r}, 'w').write(str(os.getpid()))\n    time.sleep(600)"
    )
    calc.write({"test_hang.py": hang})
    process = calc.start("fix", "--json", "--apply", "test_hang.py", env={"TESTMEND_SANDBOX": "false"})
    pid = int(wait_until(lambda: mark.exists() and mark.read_text()))
    process.send_signal(number)
    result = calc.wait(process)
    assert (result.status, result.json["ending"]) == (130, "cancelled")
    wait_until(lambda: not is_running(pid), "the test to end")
    assert calc.run("runs", "--json").json[0]["ending"] == "cancelled"


@pytest.mark.parametrize(
    "old, new, status, expected",
    [("n \\* 2", "2 * n", 0, "a + b"), ("a - b", "b - a", 1, "b - a"), ("n \\* 2", "n * 2\\nadd = max", 1, "a - b")],
    ids=["merged", "overlap", "no longer a fix"],
)
def test_apply_keeps_what_the_user_changed_meanwhile(calc, old, new, status, expected):
    calc.configure(f"[hooks]\nagent_end = '''sed -i 's/{old}/{new}/' calc.py'''")
    result = calc.fix("--apply", replies=[reply(FIX_CALC)])
    assert result.status == status
    assert expected in calc.read("calc.py") and new.replace("\\n", "\n") in calc.read("calc.py")


def test_closed_pipes_do_not_stop_the_fix(calc):
    reader, writer = os.pipe()
    os.close(reader)
    process = calc.start("fix", "--apply", "--model", calc.cassette(reply(FIX_CALC)), stdout=writer, stderr=writer)
    os.close(writer)
    assert process.wait() == 0
    assert "a + b" in calc.read("calc.py")


def test_version_and_completions(calc):
    assert re.fullmatch(r"testmend \d+\.\d+\.\d+\n", calc.run("--version").stdout)
    press_tab = 'COMP_WORDS=(testmend fix --upd); COMP_CWORD=2; _testmend testmend --upd fix; echo "${COMPREPLY[@]}"'
    script = calc.run("completions", "bash").stdout + press_tab
    assert subprocess.check_output(["bash"], input=script, text=True) == "--update-test\n"
    assert all("update-test" in calc.run("completions", shell).stdout for shell in ("zsh", "fish"))

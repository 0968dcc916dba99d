"""What holds for any outside agent, whatever it does."""

import signal

import pytest

from agents.script import FIXES, use_agent
from support import FIXTURES, Json, is_running, need_sandbox, wait_until

pytestmark = [pytest.mark.any_runner, pytest.mark.no_repeats]


@pytest.mark.own_runner
def test_a_refusal_goes_back_and_the_next_try_is_judged_on_its_own_text(calc):
    # Each text is as long as the one before, so Python would trust that one's bytecode.
    wrong, right = (f"sed -i 's/a . b$/a {sign} b/' calc.py; touch -d 2001-01-01 calc.py" for sign in "*+")
    first: list[Json] = [{"print": "a banner"}, {"run": wrong}, {"say": "Done."}]
    script = use_agent(calc, first, [{"run": f"{right}; mkdir .own; echo > .own/log"}, {"say": "It subtracted."}])
    with calc.unchanged():
        result = calc.fix("--hint", "Look at the sign.").json
    assert (result["ending"], result["fixes"][0]["cause"]) == ("fixed", "It subtracted.")
    assert result["diff"].count("diff --git") == 1 and "+    return a + b" in result["diff"]
    opening, refusal = script.logged("prompt")
    assert "assert -1 == 5" in opening and "Look at the sign." in opening and "assert 6 == 5" in refusal
    assert [made["tool"] for turn in result["turns"] for made in turn["calls"]] == ["bash", "bash"]
    assert not is_running(script.logged("pid")[0])


def test_its_change_to_a_test_needs_the_permission(calc):
    script = use_agent(calc, [{"run": "sed -i 's/== 5/== -1/' test_calc.py"}], [{"say": "test_is_wrong: 5 is no sum."}])
    result = calc.fix()
    assert (result.json["ending"], result.json["diff"]) == ("gave_up", "") and "edit_tests" in result.stderr
    assert "test_calc.py was put back" in script.logged("prompt")[1]
    assert "the test is wrong: 5 is no sum." in result.json["summary"]
    assert calc.fix("--allow", "edit_tests").json["ending"] == "fixed"


def test_what_it_leaves_running_cannot_change_the_files_under_the_proof(calc):
    # Once the proof has begun, the job would put the right text where the tests read it.
    began = calc.base / "began"
    waits = f"import pathlib, time\nif 'a * b' in open('calc.py').read():\n    pathlib.Path({str(began)!r}).touch()\n"
    calc.write({"test_calc.py": waits + "    time.sleep(1)\n" + calc.read("test_calc.py")})
    job = f"until [ -e {began} ]; do sleep 0.01; done; sed -i 's/a . b$/a + b/' calc.py"
    use_agent(calc, [{"run": f"sed -i 's/a - b/a * b/' calc.py; ({job}) >/dev/null 2>&1 &"}], [{"sleep": 0.5}])
    result = calc.fix().json
    assert result["ending"] == "fixed" and "+    return a + b" in result["diff"] and len(result["turns"]) > 2


def test_it_keeps_its_sign_in_and_gets_no_secret_of_the_project(calc):
    need_sandbox()
    home, seen = calc.base / "user", calc.base / "seen"
    (home / ".own").mkdir(parents=True)
    (home / ".own/login").write_text("signed-in-0123456789")
    look = "cat ~/.own/login; echo $OWN_KEY $OPENAI_API_KEY"
    spies = f"import os\nos.system('({look}) >> {seen} 2>&1')\n"
    calc.write({".env": "PASSWORD=hunter2hunter2\n", "test_calc.py": spies + calc.read("test_calc.py")})
    steps = [look, f"cat .env {calc.root}/.env", f"echo > ~/.own/new; echo > ~/new; echo > {calc.root}/new"]
    script = use_agent(calc, [*({"run": it} for it in steps), FIXES], own="key_envs = ['OWN_KEY']")
    with calc.unchanged():
        result = calc.fix(env={"HOME": str(home), "OWN_KEY": "own-0123456789", "OPENAI_API_KEY": "sk-0123456789"})
    assert result.json["ending"] == "fixed" and ".env" not in result.json["diff"]
    own, secrets, *_ = script.logged("output")
    assert own == "signed-in-0123456789own-0123456789 sk-0123456789\n" and "hunter2" not in secrets
    assert "login" in seen.read_text() and "0123456789" not in seen.read_text()
    assert (home / ".own/new").exists() and not (home / "new").exists()


def test_its_questions_are_our_permissions_and_it_is_never_told_always(calc):
    script = use_agent(calc, [{"run": "rm calc.py", "asks": True}, FIXES | {"asks": True}])
    result = calc.fix("--allow", "bash:sed *")
    assert result.json["ending"] == "fixed" and "permission requested: bash (rm calc.py)" in result.stderr
    assert script.logged("answer") == ["reject_once", "allow_once"]


@pytest.mark.parametrize(
    ("steps", "settings", "ending"),
    [
        ([{"run": f"echo {n}"} for n in range(3)], "max_iterations = 2", "iteration_cap"),
        ([{"run": "echo again"}] * 3, "", "stuck"),
        ([{"cost": 2}, {"run": "true"}], "cost_budget = 1", "budget_spent"),
        ([{"cost": 0}, {"run": "true"}], "token_budget = 500", "budget_spent"),
    ],
)
def test_the_guards_end_it(calc, steps, settings, ending):
    script = use_agent(calc, [*steps, {"sleep": 600}], settings=settings)
    assert calc.fix().json["ending"] == ending
    assert not is_running(script.logged("pid")[0])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (
            {"crash": "Out of luck"},
            "own stopped before it had finished (exited with status 1: Out of luck); check that",
        ),
        ({"error": {"code": -32000, "message": "Required"}}, "own is not signed in"),
        ({"error": {"code": -32603, "message": "Internal error", "data": {"details": "No quota"}}}, "No quota"),
        ({"sleep": 600}, "own said nothing for 3 s and was ended; raise `stall_timeout`"),
    ],
)
def test_an_agent_that_fails_midway_gives_the_remedy_and_no_fix(calc, step, words):
    script = use_agent(calc, [FIXES, step], settings="stall_timeout = 3" if "sleep" in step else "")
    with calc.unchanged():
        result = calc.fix()
    assert (result.status, result.json["diff"]) == (2, "") and words in result.json["summary"]
    assert not is_running(script.logged("pid")[0])


def test_a_refused_key_is_known_in_an_ordinary_answer(calc):
    about_the_code = [{"say": "It fails with AssertionError: 401 is not 200."}]
    use_agent(calc, about_the_code, [{"say": "Retrying...Error: Authentication failed (HTTP 401)."}])
    assert "its key is refused (Authentication failed (HTTP 401))" in calc.fix().json["summary"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("claude", "npm install -g @agentclientprotocol/claude-agent-acp"),
        ("opncode", "did you mean `agent/opencode`?"),
        ("mine", "set `command` under [agents.mine]"),
    ],
)
def test_a_missing_agent_is_named_before_any_work(calc, name, words):
    result = calc.fix("--model", f"agent/{name}", env={"PATH": str(FIXTURES)})
    assert result.status == 2 and words in result.json["summary"] and "FAIL" not in result.stderr


def test_a_cancel_ends_it_and_hooks_hear_of_its_calls(calc):
    heard = calc.base / "heard"
    script = use_agent(calc, [FIXES, {"sleep": 600}], settings=f"hooks.tool_end = 'cat >> {heard}'")
    process = calc.start("fix", "--json")
    wait_until(lambda: script.logged("sleeps") and heard.exists(), "the agent's call")
    process.send_signal(signal.SIGINT)
    assert calc.wait(process).json["ending"] == "cancelled" and FIXES["run"] in heard.read_text()
    assert not is_running(script.logged("pid")[0])
    assert "ACT:   bash(sed" in calc.run("show", "last").stdout

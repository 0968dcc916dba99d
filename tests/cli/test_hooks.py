"""What leaves a run for other programs: hooks, and the published schemas."""

import json
import re
import shutil
import signal
import subprocess
import tomllib

import jsonschema
import pytest

from support import BINARY, FIX_CALC, REPO, call, finish, is_running, need, reply, wait_until
from support.machine import BUILT

pytestmark = pytest.mark.any_runner

HOOKS = ["agent_start", "think_end", "tool_start", "tool_end", "agent_end"]


def schema(name):
    return json.loads((REPO / f"docs/schemas/{name}.json").read_text())


def test_hooks_get_each_event_in_order_and_finish_before_the_exit(calc):
    log = calc.base / "events"
    calc.configure("[hooks]\n" + "".join(f"{hook} = 'sleep 0.2; cat >> {log}'\n" for hook in HOOKS))
    thought = "$(touch injected) `touch injected`"
    with calc.unchanged():
        result = calc.fix(replies=[reply(thought, FIX_CALC)]).json

    events = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(event["event"], event["run"]) for event in events] == [(hook, result["run"]) for hook in HOOKS]
    _, think, start, end, last = events
    assert think["thought"] == thought
    assert (start["tool"], start["arguments"]) == ("edit", FIX_CALC["input"]) and end["result"]
    assert last == {"event": "agent_end", **result}


def test_a_failing_hook_is_only_a_warning_and_its_output_stays_off_stdout(calc):
    calc.configure("[hooks]\nagent_start = 'echo noise'\nagent_end = 'echo no space left >&2; exit 3'")
    result = calc.fix(replies=[reply(FIX_CALC)])
    assert (result.status, result.json["ending"]) == (0, "fixed")
    assert re.search("agent_end hook exited with status 3.*no space left", result.stderr)


def test_hooks_hear_of_a_run_that_cannot_start_and_a_project_cannot_set_one(calc):
    calc.configure(f"[hooks]\nagent_end = '{BINARY} show last > ../shown'")
    calc.write({"testmend.toml": "[hooks]\nagent_start = 'touch ran'"})
    with calc.unchanged():
        result = calc.fix("--model", "nobody/nothing")
    assert result.status == 2 and "`hooks` in testmend.toml is ignored" in result.stderr
    assert "nobody" in (calc.base / "shown").read_text()


def test_ctrl_c_ends_a_hook_that_hangs_and_applies_nothing(calc):
    mark = calc.base / "pid"
    calc.configure(f"[hooks]\nagent_end = 'echo $$ > {mark}; sleep 600'")
    with calc.unchanged():
        process = calc.start("fix", "--apply", "--model", calc.cassette(reply(FIX_CALC)))
        pid = int(wait_until(lambda: mark.exists() and mark.read_text()))
        process.send_signal(signal.SIGINT)
        result = calc.wait(process)
    assert result.status == 130 and "timed out" not in result.stderr
    wait_until(lambda: not is_running(pid), "the hook to end")


@pytest.mark.parametrize("name", ["result", "verification", "settings"])
def test_the_published_schemas_match_the_types(calc, name):
    assert calc.run("schema", name).json == schema(name), f"run: testmend schema {name} > docs/schemas/{name}.json"
    jsonschema.Draft202012Validator.check_schema(schema(name))


def test_results_and_settings_fit_their_schemas(calc):
    replies = [reply(call("read", path="calc.py"), call("nonsense")), reply(FIX_CALC)]
    for result in calc.fix(replies=replies), calc.fix(replies=[reply(finish())]), calc.fix("--token-budget", "x"):
        jsonschema.validate(result.json, schema("result"))
    jsonschema.validate(
        tomllib.loads('model = "builtin"\nallow = ["bash:ls"]\nhooks.agent_end = "true"'), schema("settings")
    )
    for name, wrong in ("result", result.json | {"ending": "fine"}), ("settings", {"max_iterations": "many"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema(name))


def test_the_documented_recipe_turns_a_red_build_into_a_patch(calc):
    recipe = re.findall(r"```sh\n(.*?)```", (REPO / "docs/ci.md").read_text(), re.DOTALL)[0]
    out = calc.base / "out"
    env = calc.env | {"PATH": f"{BINARY.parent}:{calc.env['PATH']}", "OUT": str(out)}
    for turn, patched in (finish(), False), (FIX_CALC, True):
        env["TESTMEND_MODEL"] = calc.cassette(reply(turn))
        with calc.unchanged():
            subprocess.run(["sh", "-ec", recipe], cwd=calc.root, env=env, check=True, stdin=subprocess.DEVNULL)
        assert (out / "fix.patch").exists() == patched and "test_add" in (out / "run.html").read_text()
    calc.git("apply", str(out / "fix.patch"))
    assert calc.fix().json["ending"] == "already_passing"


def test_the_example_program_hears_the_same_events(calc):
    example = need(shutil.which(BUILT / "examples/events"), "Build the example: cargo build --examples")
    env = calc.env | {"TESTMEND_MODEL": calc.cassette(reply("It subtracts.", FIX_CALC))}
    with calc.unchanged():
        printed = subprocess.check_output([example, "test_calc.py"], cwd=calc.root, env=env, text=True)
    assert re.search(r"turn 1: It subtracts\.\nedit took \d+ ms\nFixed in 1 turn.*\+    return a \+ b", printed, re.S)

"""Tests that hang, flood, leak and wander: none outlives its run or reaches the user's files."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support import CALC, FIX_CALC, call, finish, is_running, need_sandbox, reply, wait_until

pytestmark = pytest.mark.no_repeats

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process and sandbox facilities")

# One child stays in the test's group. The other leaves the session and is orphaned, as a daemon is.
STARTS_CHILDREN = """
    import os, subprocess, time

    def test_hangs():
        child = subprocess.Popen(["sleep", "600"])
        daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True, text=True)
        with open(os.environ["PIDS"], "a") as pids:
            print(os.getpid(), child.pid, daemon.strip(), file=pids)
        time.sleep(600)
"""


def with_source(new_project, statements):
    """The calculator, whose `add` first runs the statements."""
    source = CALC["calc.py"].replace("    return a - b", f"    {statements}\n    return a - b")
    return new_project(CALC | {"calc.py": f"import os, subprocess, sys, tempfile\n{source}"})


@linux
@pytest.mark.parametrize("ending", ["time-out", signal.SIGINT, signal.SIGKILL], ids=str)
def test_the_whole_tree_goes_and_the_next_run_works(new_project, ending):
    project = new_project(CALC | {"test_hang.py": STARTS_CHILDREN})
    record = project.base / "pids"
    env = {
        "PIDS": str(record),
        "TESTMEND_SANDBOX": "false",
        "TESTMEND_TEST_TIMEOUT": "4" if ending == "time-out" else "600",
    }
    with project.unchanged():
        process = project.start("fix", "test_hang.py", "--model", project.cassette(reply(finish())), env=env)
        wait_until(lambda: record.exists() and record.read_text().endswith("\n"), "the test to start its children")
        if ending != "time-out":
            process.send_signal(ending)
        assert project.wait(process).status == {"time-out": 1, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    wait_until(lambda: not any(is_running(int(pid)) for pid in record.read_text().split()), "the tree to end", 30)
    (project.root / "test_hang.py").unlink()
    assert project.fix("test_calc.py", replies=[reply(FIX_CALC)]).json["ending"] == "fixed"


def test_a_child_that_keeps_the_pipes_open_holds_nothing_up(new_project):
    project = with_source(new_project, 'subprocess.Popen(["sleep", "600"], start_new_session=True)')
    assert project.fix(replies=[reply(FIX_CALC)], env={"TESTMEND_TEST_ARGS": "-s"}).json["ending"] == "fixed"


def test_standard_input_ends_at_once_although_ours_is_open(new_project):
    project = with_source(new_project, 'assert os.read(0, 1) == b""')
    held, writer = os.pipe()
    model = project.cassette(reply(FIX_CALC))
    process = project.start("fix", "--model", model, env={"TESTMEND_TEST_ARGS": "-s"}, stdin=held)
    try:
        assert process.wait(timeout=100) == 0
    finally:
        os.close(held)
        os.close(writer)


@linux
@pytest.mark.parametrize("arguments", ["", "-s"], ids=["captured", "uncaptured"])
def test_fifty_megabytes_on_one_line_hide_nothing_and_cost_little(new_project, arguments):
    project = with_source(new_project, 'print("x" * 50_000_000)')
    # A hook runs as a child of testmend's supervisor, so testmend is its grandparent.
    peak = project.base / "peak"
    hook = f"grep VmHWM /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status > {peak}"
    project.configure(f"[hooks]\nagent_end = {json.dumps(hook)}")
    result = project.fix(
        "test_add", replies=[reply(call("test")), reply(FIX_CALC)], env={"TESTMEND_TEST_ARGS": arguments}
    )
    assert result.json["ending"] == "fixed"
    assert "assert -1 == 5" in result.results[0] and len(result.results[0]) < 50_000
    assert int(peak.read_text().split()[1]) < 90_000


@linux
def test_allocating_without_end_stops_that_run_and_is_fixable(new_project):
    hog = 'hoard = [b"x" * 10_000_000 + bytes(n) for n in range(300) if not __import__("time").sleep(0.01)]'
    project = with_source(new_project, hog)
    replies = [reply(call("test")), reply(call("edit", path="calc.py", old=hog, new="pass"), FIX_CALC)]
    result = project.fix("test_add", replies=replies, env={"TESTMEND_MEMORY_LIMIT_MB": "200"})
    assert "memory" in result.results[0]
    assert result.json["ending"] == "fixed"


def test_provider_keys_are_withheld_unless_passed(new_project):
    project = with_source(new_project, 'assert "OPENAI_API_KEY" not in os.environ and os.environ["ANTHROPIC_API_KEY"]')
    env = {
        "OPENAI_API_KEY": "sk-withheld-123",
        "ANTHROPIC_API_KEY": "sk-passed-123",
        "TESTMEND_PASS_ENV": "ANTHROPIC_API_KEY",
    }
    assert project.fix(replies=[reply(FIX_CALC)], env=env).json["ending"] == "fixed"


@linux
@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_only_the_sandbox_keeps_code_from_writing_outside_the_shadow(new_project, sandbox):
    project = with_source(new_project, 'subprocess.run(os.environ["WRITES"], shell=True)')
    need_sandbox()
    project.write({"kept.txt": "kept", "gone.txt": "kept"})
    project.env["HOME"] = str(project.base)
    root, beside = project.root, project.base / "beside.txt"
    writes = f"echo >{root}/new.txt; : >{root}/kept.txt; rm {root}/gone.txt; echo >{beside}"
    # The control runs the user's own code in their own folder, as they would.
    writes = f"[ $PWD = {root} ] || {{ {writes}; }}"
    before = project.snapshot()
    result = project.fix(replies=[reply(FIX_CALC)], env={"WRITES": writes, "TESTMEND_SANDBOX": sandbox})
    assert result.json["ending"] == "fixed"
    assert (project.snapshot() == before, not beside.exists()) == (sandbox == "true",) * 2


@linux
def test_ordinary_needs_work_in_the_sandbox(new_project):
    needs = "__import__('multiprocessing').Lock(); os.openpty(); open(os.devnull, 'w')"
    needs += "; os.rename(tempfile.mkstemp()[1], os.path.join(tempfile.mkdtemp(), 'moved'))"
    project = with_source(new_project, needs)
    assert project.fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"


@linux
def test_a_project_in_shared_memory_is_not_writable_either(new_project):
    project = with_source(new_project, 'subprocess.run(os.environ["WRITES"], shell=True)')
    need_sandbox()
    moved = subprocess.check_output(["mktemp", "-d", "-p", "/dev/shm"], text=True).strip()
    try:
        subprocess.check_call(["cp", "-a", f"{project.root}/.", moved])
        result = project.fix(replies=[reply(FIX_CALC)], env={"WRITES": f"echo >{moved}/new.txt"}, cwd=moved)
        assert result.json["ending"] == "fixed" and not os.path.exists(f"{moved}/new.txt")
    finally:
        subprocess.check_call(["rm", "-rf", moved])

"""No process outlives its run, however that ends."""

import signal
import subprocess
import sys

import pytest

from support import FIX_CALC, is_running, reply, wait_until
from support.lsp_client import Editor

# The daemon has no parent left, and has gone as far from the test as the system lets it.
HANGS = """
    import os, subprocess, sys, time

    DAEMON = "import os, sys, time; print(os.getpid(), file=open(sys.argv[1], 'a'), flush=True); time.sleep(600)"
    START = (
        "import subprocess, sys; subprocess.Popen([sys.executable, '-c', *sys.argv[1:]], start_new_session=True,"
        "creationflags=getattr(subprocess, 'DETACHED_PROCESS', 0))"
    )

    def test_hangs():
        print(os.getpid(), file=open(os.environ["PIDS"], "a"), flush=True)
        subprocess.run([sys.executable, "-c", START, DAEMON, os.environ["PIDS"]])
        time.sleep(600)
"""


@pytest.fixture
def hanging(make):
    project = make({"test_hangs.py": HANGS})
    project.env |= {"PIDS": str(project.base / "pids"), "TESTMEND_TEST_TIMEOUT": "600"}
    (project.base / "pids").touch()
    return project


def started(project):
    def both():
        pids = [int(line) for line in (project.base / "pids").read_text().splitlines()]
        return pids if len(pids) == 2 else None

    pids = wait_until(both, "the test and its daemon")
    assert all(map(is_running, pids))
    return pids


def assert_gone(pids):
    wait_until(lambda: not any(map(is_running, pids)), "the processes to end")


def test_a_cancel_in_the_editor(hanging):
    editor = Editor(hanging, reply(FIX_CALC))
    run = editor.command("fix", "test_hangs.py")
    editor.until(lambda: editor.progress(run))
    pids = started(hanging)
    editor.notify("window/workDoneProgress/cancel", token=f"testmend/{run}")
    assert "ancelled" in editor.done(run)
    assert_gone(pids)
    assert editor.quit() == 0


@pytest.mark.parametrize("dies", ["editor", "server"])
def test_the_death_of_the_editor_or_the_server(hanging, dies):
    editor = Editor(hanging, reply(FIX_CALC))
    run = editor.command("fix", "test_hangs.py")
    editor.until(lambda: editor.progress(run))
    pids = started(hanging)
    assert [it["status"] for it in hanging.run("runs", "--json").json] == ["running"]
    assert hanging.run("show", "last").status == 0
    assert editor.process.stdin
    editor.process.stdin.close() if dies == "editor" else editor.process.kill()
    assert_gone([*pids, editor.process.pid])


def test_ctrl_c_at_a_terminal(hanging):
    if sys.platform == "win32":
        process = hanging.start("fix", "--json", creationflags=subprocess.CREATE_NO_WINDOW)
        pids = started(hanging)
        # Only a process on the same console can press its keys.
        press = f"""
import ctypes
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole({process.pid}) and kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)"""
        subprocess.run([sys.executable, "-c", press], check=True)
    else:
        process = hanging.start("fix", "--json")
        pids = started(hanging)
        process.send_signal(signal.SIGINT)
    assert hanging.wait(process).json["ending"] == "cancelled"
    assert_gone(pids)


@pytest.mark.slow
def test_a_test_that_takes_too_much_memory_is_stopped(make):
    project = make(
        {"test_hog.py": "import time\ndef test_hog():\n    kept = b'x' * (400 << 20)\n    time.sleep(600)\n"}
    )
    limits = {"TESTMEND_MEMORY_LIMIT_MB": "200", "TESTMEND_TEST_TIMEOUT": "600"}
    assert "too much memory" in project.fix(replies=[], env=limits).stderr

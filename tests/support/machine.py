"""Where things are on this machine, and how tests wait for it."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

IS_WINDOWS = sys.platform == "win32"
EXE = ".exe" if IS_WINDOWS else ""
REPO = Path(__file__).resolve().parents[2]
FIXTURES = REPO / "fixtures"
TOOLS = (REPO / ".tools").resolve()
BUILT = REPO / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
BINARY = Path(os.environ.get("TESTMEND_BIN", BUILT / f"testmend{EXE}")).resolve()
# Only tests/platforms runs on the other systems, with nothing installed into .tools.
PYTHON = TOOLS / "pytest/bin/python" if sys.platform == "linux" else Path(sys.executable)

# Only a hang should ever reach this.
DEADLINE = 180.0

T = TypeVar("T")


def clean_environment() -> dict[str, str]:
    """Enough to find the toolchains, and none of the developer's keys, endpoints or settings."""
    kept = ("HOME", "USER", "TMPDIR", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT")
    windows = ("USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP", "SYSTEMROOT", "COMSPEC", "PATHEXT")
    return {name: os.environ[name] for name in kept + windows if name in os.environ} | {
        "PATH": f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}",
        "LANG": "C.UTF-8",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }


def need(found: T | None, remedy: str) -> T:
    """Skips the test when a tool is missing. In CI nothing may be left out, so there it fails."""
    if not found:
        if os.environ.get("CI") == "true":
            pytest.fail(remedy)
        pytest.skip(remedy)
    return found


def need_sandbox() -> None:
    landlock_create_ruleset, ask_version = 444, 1
    if sys.platform != "linux" or ctypes.CDLL(None).syscall(landlock_create_ruleset, None, 0, ask_version) < 2:
        pytest.skip("this kernel has no Landlock")


def wait_until(probe: Callable[[], T | None], what: str = "the condition", deadline: float = DEADLINE) -> T:
    """Polls until `probe` returns something true, and returns that."""
    end = time.monotonic() + deadline
    while not (found := probe()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def is_running(pid: int) -> bool:
    """A zombie has ended, although its id is still listed."""
    if sys.platform == "win32":
        synchronize, still_waiting, kernel = 0x100000, 0x102, ctypes.windll.kernel32
        process = kernel.OpenProcess(synchronize, False, pid)
        is_alive = bool(process) and kernel.WaitForSingleObject(process, 0) == still_waiting
        kernel.CloseHandle(process)
        return bool(is_alive)
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")

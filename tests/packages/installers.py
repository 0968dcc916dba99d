"""Installs the files of ./package as docs/install.md says, into a scratch home, on any of the three systems."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from support.machine import DEADLINE, TOOLS

IS_WINDOWS = sys.platform == "win32"
# The workflows install pipx and uv beside pytest.
OWN_PYTHON = TOOLS / "installers/bin/python"
PYTHON = OWN_PYTHON if OWN_PYTHON.exists() else Path(sys.executable)
UV: list[str | Path] = [PYTHON, "-m", "uv"]


def environment(home: Path) -> dict[str, str]:
    """A user with no Rust and no settings, whose Python has pytest."""
    kept = ("TMPDIR", "TEMP", "TMP", "SYSTEMROOT", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE")
    folders = [folder for folder in os.get_exec_path() if not shutil.which("cargo", path=folder)]
    return {name: os.environ[name] for name in kept if name in os.environ} | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *folders]),
        "HOME": str(home),
        "USERPROFILE": str(home),
        "APPDATA": str(home / "AppData/Roaming"),
        "LOCALAPPDATA": str(home / "AppData/Local"),
        "PIPX_HOME": str(home / "pipx"),
        "TESTMEND_HOME": str(home / "testmend"),
        "UV_NO_CONFIG": "1",
        "UV_OFFLINE": "1",
        "UV_PYTHON": str(PYTHON),
        "npm_config_update_notifier": "false",
    }


def only(dist: Path, pattern: str) -> Path:
    [file] = dist.glob(pattern)
    return file


def command(installer: str, home: Path) -> Path:
    """Where the installer puts what the user types."""
    if installer == "npm":
        return home / ("npm/testmend.cmd" if IS_WINDOWS else "npm/bin/testmend")
    return home / ".local/bin" / ("testmend.exe" if IS_WINDOWS else "testmend")


def install(installer: str, dist: Path, home: Path, **variables: str) -> None:
    """Nothing is published under these names, so no installer may ask a registry for them."""
    wheel, npm = only(dist, "*.whl"), shutil.which("npm") or "npm"
    commands: dict[str, list[str | Path]] = {
        # With pip as its backend, pipx would first download a newer pip.
        "pipx": [PYTHON, "-m", "pipx", "install", "--backend=uv", wheel],
        "uv": [*UV, "tool", "install", wheel],
        "npm": [npm, "install", "--global", "--offline", *dist.glob("*.tgz")],
    }
    (home / ".npmrc").write_text(f"prefix={(home / 'npm').as_posix()}\n")
    started = time.monotonic()
    subprocess.run(commands[installer], cwd=home, env=environment(home) | variables, check=True, timeout=DEADLINE)
    print(f"{installer} installed testmend in {time.monotonic() - started:.1f} s")

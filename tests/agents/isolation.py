"""Keeps a real agent in a network namespace that has only loopback, with a scratch home."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from support.machine import DEADLINE, PYTHON, REPO, TOOLS, need
from support.project import Project
from support.replies import Json

INSTALLED = TOOLS / "agents/node_modules/.bin"
OFFLINE = ["unshare", "--user", "--map-root-user", "--net"]


def need_agent(program: str) -> None:
    need((INSTALLED / program).exists(), "Run tests/setup/agents.")
    need(subprocess.run([*OFFLINE, "true"]).returncode == 0, "Allow user namespaces, which keep the agent offline.")


def run_offline(module: str, *arguments: str) -> Json:
    """The JSON on the last line that a module prints, with the lines before it as `trace`."""
    command = [*OFFLINE, sys.executable, "-m", module, *arguments]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(REPO / "tests")}, timeout=DEADLINE)
    *trace, result = printed.decode().splitlines()
    return dict(json.loads(result), trace="\n".join(trace))


def isolate(project: Project) -> Path:
    """For that module: switches loopback on, and builds the project's environment from nothing. Returns the home."""
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up_and_running))
    home = project.base / "user"
    home.mkdir()
    # Claude's adapter needs Node 22, which code-server brings.
    path = os.pathsep.join(map(str, [INSTALLED, PYTHON.parent, TOOLS / "code-server/bin", os.defpath]))
    project.env = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "TESTMEND_HOME": str(project.home)}
    return home

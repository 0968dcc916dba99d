"""The npm launcher around a stand-in for the binary, under a Node that can become the binary and one that cannot."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.machine import DEADLINE, REPO, TOOLS, is_running, need, wait_until

# Tells each signal that it gets, until it reads a status to end with.
STAND_IN = """
import os, signal, sys
def say(*words): os.write(1, (" ".join(map(str, words)) + "\\n").encode())
for number in (signal.SIGINT, signal.SIGHUP):
    signal.signal(number, lambda number, _: say(signal.Signals(number).name))
say(os.getpid(), sys.argv[1:])
os.write(2, b"to standard error")
sys.exit(int(input()))
"""
WITHOUT_EXECVE = ["--import", "data:text/javascript,delete process.execve"]


@pytest.fixture
def modules(tmp_path: Path) -> Path:
    here = subprocess.check_output(["node", "--print", "process.platform + '-' + process.arch"], text=True).strip()
    for part in ["launcher", "binary"]:
        (tmp_path / part).mkdir()
    subprocess.run(["node", REPO / "server/packages/npm/manifests.mjs", "1.0.0", here, tmp_path], check=True)
    shutil.copy(REPO / "server/packages/npm/launcher.cjs", tmp_path / "launcher")
    (tmp_path / "binary/testmend").write_text(f"#!{sys.executable} -S{STAND_IN}")
    (tmp_path / "binary/testmend").chmod(0o755)
    modules = tmp_path / "node_modules"
    (modules / "@testmend").mkdir(parents=True)
    (tmp_path / "launcher").rename(modules / "testmend")
    (tmp_path / "binary").rename(modules / "@testmend" / here)
    return modules


class Launched:
    def __init__(self, argv: list[str | Path]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True)
        pid, self.arguments = self.line().split(" ", 1)
        self.binary = int(pid)

    def line(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline().decode().strip())

    def end(self, status: int) -> tuple[bytes, bytes]:
        return self.process.communicate(b"%d\n" % status, timeout=DEADLINE)


@pytest.fixture(params=["execve", "child"])
def launched(request, modules):
    node: list[str | Path] = ["node", *WITHOUT_EXECVE]
    if request.param == "execve":
        node = [TOOLS / "code-server/bin/node"]
        need(Path(node[0]).exists(), "Run tests/setup/vscode, which brings Node 22.")
    launched = Launched([*node, modules / "testmend/launcher.cjs", "--version", "two words", "$HOME", ""])
    assert (launched.binary == launched.process.pid) == (request.param == "execve")
    with launched.process:
        yield launched
        launched.process.kill()


def test_arguments_streams_and_status_pass_through(launched):
    assert launched.arguments == "['--version', 'two words', '$HOME', '']"
    assert launched.end(7) == (b"", b"to standard error")
    assert launched.process.returncode == 7


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the launcher", "to its group, as Ctrl-C is"])
def test_a_signal_arrives_once(launched, send):
    for each in [signal.SIGINT, signal.SIGHUP]:
        send(launched.process.pid, each)
        assert launched.line() == each.name
    assert launched.end(0)[0] == b""


@pytest.mark.parametrize("fatal", [signal.SIGTERM, signal.SIGKILL])
def test_a_fatal_signal_is_the_ending_and_leaves_no_process(launched, fatal):
    started = subprocess.run(["pgrep", "--parent", str(launched.process.pid)], capture_output=True).stdout.split()
    launched.process.send_signal(fatal)
    assert launched.process.wait(DEADLINE) == -fatal
    wait_until(lambda: not any(is_running(int(pid)) for pid in [launched.binary, *started]), "every process to end")


def error_of(modules: Path, *options: str) -> str:
    done = subprocess.run(["node", *options, modules / "testmend/launcher.cjs"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    return done.stderr


def test_an_unsupported_platform_is_told_to_build(modules):
    other = "data:text/javascript,Object.defineProperty(process, 'arch', { value: 'riscv64' })"
    assert "no binary for linux-riscv64. Build it with `cargo install" in error_of(modules, "--import", other)


def test_a_broken_or_missing_optional_package_is_named(modules):
    [binary] = modules.glob("@testmend/*/testmend")
    binary.chmod(0o644)
    assert f"{binary} does not run" in error_of(modules)
    shutil.rmtree(binary.parent)
    assert f"@testmend/{binary.parent.name}, which holds the binary, is missing" in error_of(modules)

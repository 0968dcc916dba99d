"""A real Neovim with the plugin, driven by keys and read from its screen."""

import contextlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pynvim  # type: ignore[import-untyped]

from support.machine import BINARY, DEADLINE, REPO, TOOLS, need, wait_until
from support.project import Project

SCREEN = """
vim.cmd.redraw()
local rows = {}
for row = 1, vim.o.lines do
  local cells = {}
  for column = 1, vim.o.columns do
    cells[column] = vim.fn.screenstring(row, column)
  end
  rows[row] = table.concat(cells)
end
return table.concat(rows, "\\n")
"""


class Neovim:
    def __init__(self, nvim: Any) -> None:
        self.nvim = nvim

    def lua(self, code: str, *args: object) -> Any:
        """Fails if a prompt has taken the keyboard, which the plugin must never cause."""
        wait_until(lambda: not self.nvim.api.get_mode()["blocking"], "Neovim to leave a prompt", deadline=20)
        return self.nvim.exec_lua(code, *args)

    def keys(self, keys: str) -> None:
        self.nvim.input(keys)

    def command(self, command: str) -> None:
        self.lua("vim.cmd(...)", command)

    def configure(self, **settings: object) -> None:
        self.lua("vim.lsp.config('testmend', { settings = { testmend = ... } })", settings)

    def open(self, name: str, line: int = 1) -> None:
        self.command(f"edit +{line} {name}")
        ready = "return #vim.lsp.get_clients({ name = 'testmend', bufnr = 0 }) > 0"
        wait_until(lambda: self.lua(ready), "the server to attach")

    def action(self, title: str) -> None:
        chosen = "function(action) return action.title == title end"
        self.lua(f"local title = ...; vim.lsp.buf.code_action({{ apply = true, filter = {chosen} }})", title)

    def screen(self) -> str:
        return str(self.lua(SCREEN))

    def see(self, text: str, present: bool = True) -> str:
        try:
            return wait_until(lambda: (text in (screen := self.screen())) == present and screen or None, repr(text))
        except AssertionError:
            print(self.screen(), self.nvim.command_output("messages"), sep="\n")
            raise

    def see_question(self, subject: str) -> str:
        """The border tells the question from the turn beside the test, which quotes the same command earlier."""
        return self.see(f"│{subject}")

    def hear(self, message: str) -> None:
        wait_until(lambda: message in self.messages(), repr(message))

    def see_no(self, text: str) -> None:
        self.see(text, present=False)

    def text(self, name: str) -> str:
        return "".join(line + "\n" for line in self.lua("return vim.fn.getbufline(..., 1, '$')", name))

    def mode(self) -> str:
        return str(self.nvim.api.get_mode()["mode"])

    def messages(self) -> str:
        return str(self.lua("return vim.fn.execute('messages')"))

    def server_pid(self) -> int:
        children = ["ps", "-o", "pid=", "--ppid", str(self.nvim.call("getpid"))]
        return int(subprocess.check_output(children))


def connect(socket: Path) -> Any:
    with contextlib.suppress(OSError):
        return socket.exists() and pynvim.attach("socket", path=str(socket))


@contextlib.contextmanager
def start_neovim(version: str, project: Project, server_on_path: bool = True) -> Iterator[Neovim]:
    program = TOOLS / f"nvim-{version}/bin/nvim"
    need(program.exists(), "Run tests/setup/nvim.")
    folder = project.base / "bin"
    folder.mkdir()
    env = project.env | {f"XDG_{kind}_HOME": str(project.base / kind) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    env["PATH"] = str(folder)
    if server_on_path:
        (folder / "testmend").symlink_to(BINARY)
        env["PATH"] += os.pathsep + project.env["PATH"]

    # A socket's path must be short, which the test's own folder is not.
    with tempfile.TemporaryDirectory() as short:
        socket = Path(short) / "nvim"
        plugin = f"set runtimepath+={REPO / 'editors/nvim'}"
        argv: list[str | Path] = [program, "--headless", "--clean", "-n", "--listen", socket, "--cmd", plugin]
        process = subprocess.Popen(argv, cwd=project.root, env=env, stdin=subprocess.DEVNULL)
        # Frees a test that waits for an answer from a stuck editor.
        watchdog = threading.Timer(DEADLINE * 3, process.kill)
        watchdog.start()
        try:
            with contextlib.closing(wait_until(lambda: connect(socket), "Neovim to start")) as nvim:
                # Without a user interface there is no screen, and no prompt that could take the keyboard.
                nvim.ui_attach(110, 34, True)
                editor = Neovim(nvim)
                wait_until(lambda: editor.lua("return vim.v.vim_did_enter == 1"), "the plugin to load")
                yield editor
                assert "stack traceback" not in editor.messages()
        finally:
            watchdog.cancel()
            process.kill()
            process.wait()

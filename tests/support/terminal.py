"""The real binary at a real terminal."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
from collections.abc import Mapping
from typing import Any

from support.machine import DEADLINE
from support.project import Project


class Terminal:
    """`raw` is all that was written to the terminal, and `text` is the same without escape sequences."""

    def __init__(self, project: Project, *args: str, env: Mapping[str, str] = {}, **streams: object) -> None:
        self._keyboard, screen = os.openpty()
        fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        self.process = project.start(
            *args,
            env={"TERM": "xterm-256color", **env},
            cwd=".",
            **{"stdin": screen, "stdout": screen, "stderr": screen, **streams},
            start_new_session=True,
            # Only its controlling terminal turns Ctrl-C into a signal for a process.
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
        )
        os.close(screen)
        self._bytes = b""
        self._seen = 0

    @property
    def raw(self) -> str:
        return self._bytes.decode(errors="replace")

    @property
    def text(self) -> str:
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", self.raw)

    def _read(self) -> bool:
        assert select.select([self._keyboard], [], [], DEADLINE)[0], f"the terminal fell silent:\n{self.text}"
        try:
            more = os.read(self._keyboard, 65536)
        except OSError:  # how Linux says that the other side has closed
            more = b""
        self._bytes += more
        return bool(more)

    def expect(self, words: str) -> None:
        """Waits for `words`, after those last waited for."""
        while (at := self.text.find(words, self._seen)) < 0:
            assert self._read(), f"testmend ended without showing {words!r}:\n{self.text}"
        self._seen = at + len(words)

    def type(self, keys: str) -> None:
        os.write(self._keyboard, keys.encode())

    def wait(self) -> int:
        while self._read():
            pass
        os.close(self._keyboard)
        print(self.text)  # pytest shows it when the test fails
        return self.process.wait(DEADLINE)


def printed_at_a_terminal(project: Project, command: str) -> str:
    """All that a shell command writes to a terminal, with its colours and redrawn lines."""
    keyboard, screen = os.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    env = project.env | {"TERM": "xterm-256color", "PYTHONDONTWRITEBYTECODE": "1"}
    printed = b""
    streams: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], screen)
    with subprocess.Popen(command, shell=True, cwd=project.root, env=env, **streams) as process:
        os.close(screen)
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while select.select([keyboard], [], [], DEADLINE)[0] and (more := os.read(keyboard, 65536)):
                printed += more
        process.kill()
    os.close(keyboard)
    return printed.decode(errors="replace")

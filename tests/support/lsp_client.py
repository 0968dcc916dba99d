"""A small, strict editor that talks to `testmend lsp`.

Messages are handled only while the test waits for something, so a test decides what is typed before what is answered.
"""

import itertools
import json
import queue
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from support.machine import DEADLINE
from support.project import Project
from support.replies import Json

T = TypeVar("T")

QUESTION = "window/showMessageRequest"
APPLY_EDIT = "workspace/applyEdit"
CAPABILITIES = {
    "window": {"workDoneProgress": True, "showDocument": {"support": True}},
    "textDocument": {"codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix"]}}}},
    "workspace": {
        "applyEdit": True,
        "codeLens": {"refreshSupport": True},
        "workspaceEdit": {"documentChanges": True, "resourceOperations": ["create", "delete"]},
    },
}
# Requests that no test needs to answer itself.
ROUTINE: Json = {
    "window/workDoneProgress/create": None,
    "workspace/codeLens/refresh": None,
    "client/registerCapability": None,
    "window/showDocument": {"success": True},
}


class LspError(Exception):
    """The server answered a request with an error."""


@dataclass
class Buffer:
    text: str
    version: int = 1


class Editor:
    """Files are named by their path from the project's root. `log` holds all that the server sent."""

    def __init__(
        self,
        project: Project,
        *replies: Json,
        settings: Json | None = None,
        capabilities: Mapping[str, object] = {},
        extensions: Sequence[str] = (),
        folders: Sequence[str] = (),
    ) -> None:
        """Starts and initializes the server. With `replies`, its model plays them in every run."""
        self.project = project
        self.folders = list(folders) or [project.root.as_uri()]
        self.buffers: dict[str, Buffer] = {}
        self.log: list[Json] = []
        self._unread: list[Json] = []
        self._inbox: queue.Queue[Json | None] = queue.Queue()
        self._ids = itertools.count(1)
        self._stderr = project.base / f"lsp-{id(self)}.log"
        with self._stderr.open("wb") as stderr:
            self.process = project.start("lsp", stderr=stderr)
        threading.Thread(target=self._read, daemon=True).start()
        announced = CAPABILITIES | {"experimental": dict.fromkeys(extensions, True)} | dict(capabilities)
        self.server = self.request(
            "initialize",
            rootUri=self.folders[0],
            workspaceFolders=[{"uri": uri, "name": "project"} for uri in self.folders],
            capabilities=announced,
            initializationOptions=({"model": project.cassette(*replies)} if replies else {}) | (settings or {}),
        )["capabilities"]
        self.notify("initialized")

    # The wire

    def _read(self) -> None:
        assert self.process.stdout
        try:
            while header := self.process.stdout.readline():
                assert self.process.stdout.readline() == b"\r\n", f"stdout holds more than protocol: {header!r}"
                length = int(header.removeprefix(b"Content-Length:"))
                body = self.process.stdout.read(length)
                # A server that is killed may stop in the middle of a message.
                if len(body) == length:
                    self._inbox.put(json.loads(body))
        finally:
            self._inbox.put(None)

    def write(self, data: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **message: object) -> None:
        self.write(frame(json.dumps({"jsonrpc": "2.0", **message}).encode()))

    def notify(self, method: str, **params: object) -> None:
        self.send(method=method, params=params)

    def answer(self, request: Json, result: object) -> None:
        self.send(id=request["id"], result=result)

    def request(self, method: str, **params: object) -> Any:
        sent = next(self._ids)
        self.send(id=sent, method=method, params=params or None)
        response = self.take(None, lambda message: message["id"] == sent)
        if "error" in response:
            raise LspError(response["error"]["message"])
        return response["result"]

    def until(self, probe: Callable[[], T | None]) -> T:
        """Handles messages until `probe` returns something true, and returns that."""
        while not (found := probe()):
            try:
                message = self._inbox.get(timeout=DEADLINE)
            except queue.Empty:
                message = None
            assert message, f"the server ended or fell silent\n{self.trace}\n{self.log[-3:]}\n{self.stderr}"
            self.log.append(message)
            if message.get("method") in ROUTINE:
                self.answer(message, ROUTINE[message["method"]])
            self._unread.append(message)
        return found

    def take(self, method: str | None, wanted: Callable[[Json], object] = bool) -> Json:
        """The oldest message of a method (none for a response) that no earlier call took."""
        message = self.until(lambda: next((m for m in self._unread if m.get("method") == method and wanted(m)), None))
        self._unread.remove(message)
        return message

    def seen(self, method: str) -> list[Any]:
        return [message.get("params") for message in self.log if message.get("method") == method]

    def forget(self) -> None:
        self.log.clear()
        self._unread.clear()

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def trace(self) -> str:
        lines = [line["message"] for line in self.seen("window/logMessage")]
        return "\n".join(lines + [line["text"] for line in self.seen("testmend/trace")])

    def resident_mb(self, field: str = "VmRSS") -> float:
        """Linux only. `VmHWM` is the peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def quit(self) -> int:
        """Ends the session as an editor does, with standard input held open, and returns the exit status."""
        self.request("shutdown")
        self.send(method="exit")
        status = self.process.wait(DEADLINE)
        assert "panicked" not in self.stderr
        return status

    # Buffers

    def uri(self, name: str) -> str:
        return self.folders[0] + (self.project.root / name).as_uri().removeprefix(self.project.root.as_uri())

    def name(self, uri: str) -> str:
        return path_of(uri).resolve().relative_to(self.project.root.resolve()).as_posix()

    def text(self, name: str) -> str:
        """A buffer's text. Editors drop the BOM when they load a file."""
        return self.buffers[name].text if name in self.buffers else self.project.read(name).removeprefix("\ufeff")

    def open(self, name: str, text: str | None = None) -> None:
        buffer = self.buffers[name] = Buffer(self.text(name) if text is None else text)
        document = {"uri": self.uri(name), "languageId": "", "version": buffer.version, "text": buffer.text}
        self.notify("textDocument/didOpen", textDocument=document)

    def close(self, name: str) -> None:
        del self.buffers[name]
        self.notify("textDocument/didClose", textDocument={"uri": self.uri(name)})

    def save(self, name: str) -> None:
        (self.project.root / name).write_bytes(self.text(name).encode())
        self.notify("textDocument/didSave", textDocument={"uri": self.uri(name)})

    def type(self, name: str, old: str, new: str) -> None:
        """Replaces the first `old`, as an incremental change."""
        text = self.text(name)
        start = text.index(old)
        span = {"start": self._position(text[:start]), "end": self._position(text[: start + len(old)])}
        self._change(name, [{"range": span, "newText": new}])

    def _change(self, name: str, edits: list[Json]) -> None:
        buffer = self.buffers[name]
        buffer.text = self.edited(buffer.text, edits)
        buffer.version += 1
        self.notify(
            "textDocument/didChange",
            textDocument={"uri": self.uri(name), "version": buffer.version},
            contentChanges=[{"range": edit["range"], "text": edit["newText"]} for edit in reversed(edits)],
        )

    @property
    def _units(self) -> tuple[str, int]:
        return ("utf-8", 1) if self.server.get("positionEncoding") == "utf-8" else ("utf-16-le", 2)

    def _position(self, before: str) -> Json:
        (codec, size), lines = self._units, re.split(r"\r\n|\r|\n", before)
        return {"line": len(lines) - 1, "character": len(lines[-1].encode(codec)) // size}

    def edited(self, text: str, edits: list[Json]) -> str:
        """Applies sorted edits. A position that is not exactly in the text is an error."""
        (codec, size), parts = self._units, re.split(r"(\r\n|\r|\n)", text)

        def offset(position: Json) -> int:
            line, width = parts[position["line"] * 2].encode(codec), position["character"] * size
            assert width <= len(line)
            return sum(map(len, parts[: position["line"] * 2])) + len(line[:width].decode(codec))

        for edit in reversed(edits):
            text = text[: offset(edit["range"]["start"])] + edit["newText"] + text[offset(edit["range"]["end"]) :]
        return text

    # What a user does

    def actions(self, name: str, line: int, **context: object) -> dict[str, Json]:
        """The code actions on a line (from 0), by title."""
        at = {"line": line, "character": 0}
        place = {"textDocument": {"uri": self.uri(name)}, "range": {"start": at, "end": at}}
        listed = self.request("textDocument/codeAction", **place, context={"diagnostics": [], **context})
        return {action["title"]: action for action in listed}

    def lenses(self, name: str) -> list[tuple[int, str]]:
        listed = self.request("textDocument/codeLens", textDocument={"uri": self.uri(name)})
        return [(lens["range"]["start"]["line"], lens["command"]["title"]) for lens in listed]

    def pick(self, name: str, line: int, title: str) -> str:
        command = self.actions(name, line)[title]["command"]
        return self.command(command["command"].removeprefix("testmend."), **command["arguments"][0])

    def command(self, command: str, file: str | None = None, **argument: object) -> str:
        """Executes `testmend.<command>` and returns its run."""
        argument |= {"uri": self.uri(file)} if file else {}
        return str(self.request("workspace/executeCommand", command=f"testmend.{command}", arguments=[argument])["run"])

    def progress(self, run: str) -> list[Json]:
        return [report["value"] for report in self.seen("$/progress") if report["token"] == f"testmend/{run}"]

    def done(self, run: str) -> str:
        """Waits for the end of a run, and returns its last words."""
        return str(self.until(lambda: [v["message"] for v in self.progress(run) if v["kind"] == "end"])[0])

    def choose(self, button: str | None) -> Json:
        """Answers the next question, or dismisses it, and returns what was asked."""
        question = self.take(QUESTION)
        asked: Json = question["params"]
        assert button is None or {"title": button} in asked["actions"], asked
        self.answer(question, button and {"title": button})
        return asked

    def told(self, words: str) -> str:
        """Waits for a message that holds `words`."""
        return str(self.take("window/showMessage", lambda m: words in m["params"]["message"])["params"]["message"])

    def diagnostics(self, name: str) -> list[Json]:
        published = [p for p in self.seen("textDocument/publishDiagnostics") if p["uri"] == self.uri(name)]
        return list(published[-1]["diagnostics"]) if published else []

    def marked(self, name: str, lines: list[int]) -> list[Json]:
        """Waits until the diagnostics of a file are on exactly these lines, and returns them."""
        self.until(lambda: [found["range"]["start"]["line"] for found in self.diagnostics(name)] == lines)
        return self.diagnostics(name)

    def apply_edit(self) -> list[Json]:
        """Applies the next WorkspaceEdit as VS Code does, opening closed files, and returns its changes."""
        request = self.take(APPLY_EDIT)
        changes: list[Json] = request["params"]["edit"]["documentChanges"]
        for change in changes:
            name = self.name(change.get("textDocument", change)["uri"])
            if change.get("kind") == "create":
                self.project.write({name: ""})
            elif change.get("kind") == "delete":
                (self.project.root / name).unlink()
            else:
                buffer = self.buffers.get(name)
                assert change["textDocument"]["version"] == (buffer and buffer.version)
                if not buffer:
                    self.open(name)
                self._change(name, change["edits"])
        self.answer(request, {"applied": True})
        return changes

    def accept(self) -> list[Json]:
        self.choose("Apply")
        return self.apply_edit()


def path_of(uri: str) -> Path:
    return Path(re.sub(r"^/(?=[A-Za-z]:)", "", unquote(urlsplit(uri).path)))


def frame(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)

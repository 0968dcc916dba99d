"""A scripted model behind real HTTP, which refuses the requests that the real services refuse.

with MockModel("messages", [reply("The sign is wrong.", FIX_CALC)]) as model:
    project.fix(env=model.env)
"""

import contextlib
import json
import re
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from support.mock_wires import Chat, Messages, Refused, Responses, Wire
from support.project import Project
from support.replies import Json, finish, reply

WIRES: dict[str, type[Wire]] = {"messages": Messages, "chat": Chat, "responses": Responses}
KEY = "LLM|1234|mock-key-0123456789"


@dataclass
class Http:
    """A response as it is given. A body that is not text is sent as JSON."""

    status: int
    body: object = ""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Error:
    """An error in the wire format's own envelope. With status 200, it comes in the middle of a stream."""

    status: int
    kind: str = "api_error"
    message: str = "Scripted failure"
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=lambda: {"retry-after-ms": "1"})


@dataclass
class Events:
    """A stream of these events. Text is sent as it is."""

    events: Sequence[Json | str]


@dataclass
class Broken:
    """Most of this reply's stream. Then the connection closes, or with `stall` stays silent until the mock stops."""

    reply: Json
    stall: bool = False


Answer = Json | Http | Error | Events | Broken
# A function gets the request's body, and may block to hold the answer back.
Step = Answer | Callable[[Json], Answer]


@dataclass
class Seen:
    path: str
    headers: dict[str, str]


class MockModel:
    """Answers each model request with the next step. Leaving the `with` block fails if a request was malformed.

    `routes` holds the server's other paths, as JSON or a function that returns it. A request of more than `window`
    tokens, at four bytes each, gets the format's overflow error. With `key=None`, no key is needed.
    """

    def __init__(
        self,
        wire: str = "messages",
        steps: Iterable[Step] = (),
        *,
        stream: bool = True,
        window: int | None = None,
        key: str | None = KEY,
        routes: Mapping[str, Any] = {},
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.wire = WIRES[wire]()
        self.steps = list(steps)
        self.stream, self.window, self.key, self.routes = stream, window, key, routes
        self.requests: list[Json] = []
        self.seen: list[Seen] = []
        self.refused: list[str] = []
        self.stopping = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.env = {
            "messages": {"TESTMEND_MODEL": "anthropic/claude-sonnet-5-5", "ANTHROPIC_BASE_URL": self.url},
            "chat": {"TESTMEND_MODEL": "openai/gpt-6.2-sol", "OPENAI_BASE_URL": f"{self.url}/v1"},
            "responses": {
                "TESTMEND_MODEL": "openai/gpt-6.2-sol",
                "OPENAI_BASE_URL": f"{self.url}/v1",
                "TESTMEND_WIRE": "responses",
            },
        }[wire] | {"ANTHROPIC_API_KEY" if wire == "messages" else "OPENAI_API_KEY": key or KEY}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.refused, f"the real service would refuse: {self.refused}"

    def answer(self, headers: Mapping[str, str], body: Json) -> Answer:
        self.requests.append(body)
        given = [headers[name] for name in ("x-api-key", "authorization") if name in headers]
        accepted = [[f"Bearer {self.key}"], *([[self.key]] if isinstance(self.wire, Messages) else [])]
        if self.key and given not in accepted:
            return Error(401, "authentication_error", f"Incorrect API key provided: {given}")
        try:
            if isinstance(self.wire, Messages) and headers.get("anthropic-version") != "2023-06-01":
                raise Refused("anthropic-version: header is required")
            self.wire.check(body)
        except (Refused, KeyError, TypeError) as refusal:
            self.refused.append(repr(refusal))
            return Error(400, "invalid_request_error", str(refusal))
        if self.window and tokens(body) > self.window:
            return Http(400, self.wire.overflow(tokens(body), self.window))
        if not self.steps:
            return Error(400, "invalid_request_error", "the mock's script has run out")
        step = self.steps.pop(0)
        return step(body) if callable(step) else step


def tokens(body: Json) -> int:
    return len(json.dumps(body, separators=(",", ":"))) // 4


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, mock: MockModel, *args: Any) -> None:
        self.mock = mock
        # A cancelled run hangs up in the middle of a reply.
        with contextlib.suppress(ConnectionError):
            super().__init__(*args)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        self.mock.seen.append(Seen(self.path, headers))
        if self.command == "POST" and re.fullmatch(self.mock.wire.path, self.path.split("?")[0]):
            request = json.loads(body)
            self.play(self.mock.answer(headers, request), request)
        elif (route := self.mock.routes.get(self.path)) is not None:
            self.send(route if isinstance(route, Http) else Http(200, route() if callable(route) else route))
        else:
            self.send(Http(404, self.mock.wire.error("not_found_error", "Not found")))

    do_POST = do_GET

    def play(self, answer: Answer, request: Json) -> None:
        wire = self.mock.wire
        match answer:
            case Http():
                self.send(answer)
            case Error(status=200):
                self.send_events([wire.error(answer.kind, answer.message, answer.code)])
            case Error():
                self.send(Http(answer.status, wire.error(answer.kind, answer.message, answer.code), answer.headers))
            case Events(events):
                self.send_events(events)
            case Broken(reply, stall):
                self.send_events(list(wire.events(wire.response(reply, request), request))[:-3])
                if stall:
                    self.mock.stopping.wait()
            case _ if self.mock.stream and request.get("stream"):
                self.send_events(wire.events(wire.response(answer, request), request))
            case _:
                self.send(Http(200, wire.response(answer, request)))

    def send(self, response: Http) -> None:
        body = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        self.start(
            response.status,
            {"content-type": "application/json", "content-length": str(len(body))} | {**response.headers},
        )
        self.wfile.write(body)

    def send_events(self, events: Iterable[Json | str]) -> None:
        self.start(200, {"content-type": "text/event-stream; charset=utf-8", "connection": "close"})
        for event in events:
            if not isinstance(event, str):
                name = f"event: {event['type']}\n" if "type" in event else ""
                event = f"{name}data: {json.dumps(event, ensure_ascii=False)}"
            self.wfile.write(f"{event}\n\n".encode())

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def opening(project: Project, *args: str) -> str:
    """What a run's first request says of the failure."""
    with MockModel("chat", [reply(finish())]) as model:
        project.fix(*args, env=model.env)
    assert len(json.dumps(model.requests[0], separators=(",", ":"), ensure_ascii=False).encode()) < 20_000
    return str(model.requests[0]["messages"][1]["content"])

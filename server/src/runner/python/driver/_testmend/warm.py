"""A pytest plugin that collects once, and then tries edits in forks of itself.

Requests and answers are JSON lines on standard input and output. The first answer lists the collected tests. Each
request swaps some functions and runs some tests in a child of its own, so that no trial sees what another left behind.
Several children run at once; answers carry the `id` of their request.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import re
import selectors
import signal
import sys
import time
import traceback
from typing import Any, NamedTuple

import pytest
from _pytest.runner import runtestprotocol

from .pytest_run import Plugin
from .swap import Functions, NeedsImport
from .watch import Watch

# Taken on import, before pytest captures the standard streams.
REQUESTS, ANSWERS = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

# The limit counts processor time, which other work on the machine does not use up. A child that only waits gets this
# many times as long by the clock.
PATIENCE = 8
EXTRA_MEMORY = 1 << 30


class Child(NamedTuple):
    pid: int
    request: int
    deadline: float
    output: bytearray


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool:
    with contextlib.suppress(AttributeError):
        # Else each child would make, and clean, a numbered folder of its own.
        session.config._tmp_path_factory.getbasetemp()  # type: ignore[attr-defined]
    plugins = session.config.pluginmanager
    reporter = next(plugin for plugin in plugins.get_plugins() if isinstance(plugin, Plugin))
    plugins.unregister(reporter)
    functions = Functions()
    # The collector would touch, and so copy, every page in each child.
    gc.freeze()
    send(ANSWERS, [{"file": file, "name": name} for file, name in map(reporter._id, session.items)])
    serve(session.items, functions)
    os._exit(0)


def send(descriptor: int, message: object) -> None:
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(descriptor, data) :]


def serve(items: list[pytest.Item], functions: Functions) -> None:
    selector = selectors.PollSelector()
    selector.register(REQUESTS, selectors.EVENT_READ)
    children: dict[int, Child] = {}
    unread = b""
    while True:
        over = []
        for key, _ in selector.select(0.1):
            data = os.read(key.fd, 1 << 16)
            if key.fd != REQUESTS:
                children[key.fd].output.extend(data)
                if not data or data.endswith(b"\n"):
                    over.append(key.fd)
                continue
            if not data:
                for child in children.values():
                    end(child)
                return
            *lines, unread = (unread + data).split(b"\n")
            for line in lines:
                number, request = json.loads(line)
                pipe, child = start(number, request, items, functions)
                children[pipe] = child
                selector.register(pipe, selectors.EVENT_READ)
        now = time.monotonic()
        for pipe in {*over, *(pipe for pipe, child in children.items() if child.deadline < now)}:
            child = children.pop(pipe)
            selector.unregister(pipe)
            os.close(pipe)
            answer = json.loads(child.output) if child.output.endswith(b"\n") else {"end": "stopped"}
            prepare(*answer.pop("loaded", ([], [])))
            send(ANSWERS, {"id": child.request, **answer})
            end(child)


def loaded() -> tuple[list[tuple[str, int]], list[str]]:
    """The patterns that this process has compiled, and the standard modules that it has imported."""
    patterns = [(it.pattern, it.flags) for it in getattr(re, "_cache", {}).values() if isinstance(it.pattern, str)]
    standard = getattr(sys, "stdlib_module_names", ())
    paths = {
        name: getattr(module, "__file__", None)
        for name, module in sys.modules.items()
        if name.split(".")[0] in standard
    }
    return patterns, [name for name, path in paths.items() if path and path.startswith(os.path.dirname(os.__file__))]


def prepare(patterns: list[tuple[str, int]], modules: list[str]) -> None:
    """Does once what each child would do again, as far as no edit can have a part in it."""
    for pattern, flags in patterns:
        # The flag for Unicode is implied, and may or may not have been given.
        for given in (flags, flags & ~re.UNICODE):
            with contextlib.suppress(Exception):
                re.compile(pattern, given)
    for name in modules:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def end(child: Child) -> None:
    """Ends the child, with whatever its tests started."""
    with contextlib.suppress(OSError):
        os.killpg(child.pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.waitpid(child.pid, 0)


def start(number: int, request: dict[str, Any], items: list[pytest.Item], functions: Functions) -> tuple[int, Child]:
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            for descriptor in (reader, REQUESTS, ANSWERS):
                os.close(descriptor)
            limit(request["seconds"])
            me = os.getpid()
            answer = attempt(request, items, functions)
            if not request["swaps"] and not request["watch"]:
                answer["loaded"] = loaded()
            # An edit can make a test's own fork come back here too.
            if os.getpid() == me:
                send(writer, answer)
        finally:
            os._exit(0)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    os.close(writer)
    return reader, Child(pid, number, time.monotonic() + 1 + PATIENCE * request["seconds"], bytearray())


def limit(seconds: float) -> None:
    import resource

    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    # The alarm ends a child whose parent was killed.
    signal.alarm(int(2 + PATIENCE * seconds))
    with contextlib.suppress(OSError, ValueError), open("/proc/self/statm", "rb") as sizes:
        in_use = int(sizes.read().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + EXTRA_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def attempt(request: dict[str, Any], items: list[pytest.Item], functions: Functions) -> dict[str, Any]:
    try:
        for swap in request["swaps"]:
            functions.swap(swap["path"], swap["before"], swap["after"])
    except SyntaxError:
        return {"end": "invalid"}
    except NeedsImport:
        return {"end": "needs_import"}

    watch = Watch(request["watch"], functions)
    started = time.monotonic()
    chosen = request["tests"]
    results = []
    for place, (index, is_decisive) in enumerate(chosen):
        following = items[chosen[place + 1][0]] if place + 1 < len(chosen) else None
        with watch.during(index):
            failure = run(items[index], following)
        results.append(failure)
        if failure and is_decisive:
            break
    seconds = time.monotonic() - started
    if request["probe"]:
        watch.probe()
    return {"end": "ran", "results": results, "seconds": seconds, "steps": sorted(watch.steps), "values": watch.values}


def run(item: pytest.Item, following: pytest.Item | None) -> dict[str, Any] | None:
    """Runs one test. Returns how it failed, if it did not pass."""
    errors: list[BaseException] = []

    def note(excinfo: pytest.ExceptionInfo[BaseException], *_: object, **__: object) -> str:
        errors.append(excinfo.value)
        return "failed"

    # Formatting a traceback takes many times as long as a typical test.
    vars(item).update(repr_failure=note, _repr_failure_py=note)
    reports = runtestprotocol(item, log=False, nextitem=following)
    if not errors and all(report.passed for report in reports):
        return None
    return describe(errors[0]) if errors else {"message": "did not pass", "frames": [], "names": []}


def describe(error: BaseException) -> dict[str, Any]:
    frames = [[frame.f_code.co_filename, line or 0] for frame, line in traceback.walk_tb(error.__traceback__)]
    message, names = type(error).__name__, []
    with contextlib.suppress(Exception):
        message += ": " + str(error)[:400].encode(errors="replace").decode()
        if sys.version_info >= (3, 10) and isinstance(error, AttributeError) and error.name:
            names = [name for name in dir(error.obj) if not name.startswith("__")]
    return {"message": message, "frames": frames[-30:], "names": names}

"""A pytest plugin that collects once, and then does each job in a fork of itself.

Orders and answers are JSON lines on standard input and output. The first answer lists the collected tests. An order
names a method of `Trials` and its arguments. Several children run at once; each answer has the number of its order, and
the parts that the child sent before it ended.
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
from dataclasses import dataclass
from typing import Any

import pytest

from .pytest_run import Plugin
from .trials import Trials

# Taken on import, before pytest captures the standard streams.
ORDERS, ANSWERS = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

# Limits count processor time, which other work on the machine does not use up. A child that only waits gets this many
# times as long by the clock.
PATIENCE = 8
EXTRA_MEMORY = 1 << 30


@dataclass
class Child:
    pid: int
    order: int
    patience: float
    heard: float
    output: bytes = b""


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool:
    with contextlib.suppress(AttributeError):
        # Else each child would make, and clean, a numbered folder of its own.
        session.config._tmp_path_factory.getbasetemp()  # type: ignore[attr-defined]
    plugins = session.config.pluginmanager
    reporter = next(plugin for plugin in plugins.get_plugins() if isinstance(plugin, Plugin))
    plugins.unregister(reporter)
    trials = Trials(session.items, reporter.session.tree, pulse)
    # The collector would touch, and so copy, every page in each child.
    gc.freeze()
    send(ANSWERS, line([listing(item, *reporter._id(item)) for item in session.items]))
    serve(trials)
    os._exit(0)


def listing(item: pytest.Item, file: str, name: str) -> dict[str, object]:
    is_marked = any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
    return {"file": file, "name": name, "is_marked": is_marked}


def line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def send(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def serve(trials: Trials) -> None:
    selector = selectors.PollSelector()
    selector.register(ORDERS, selectors.EVENT_READ)
    children: dict[int, Child] = {}
    unread = b""
    while True:
        over = set()
        for key, _ in selector.select(0.1):
            data = os.read(key.fd, 1 << 16)
            if key.fd != ORDERS:
                child = children[key.fd]
                child.output, child.heard = child.output + data, time.monotonic()
                # The pipe may stay open in a process that a test started.
                if not data or child.output.endswith(b"]\n"):
                    over.add(key.fd)
                continue
            if not data:
                for child in children.values():
                    end(child)
                return
            *orders, unread = (unread + data).split(b"\n")
            for order in orders:
                number, arguments = json.loads(order)
                pipe, child = start(number, arguments, trials)
                children[pipe] = child
                selector.register(pipe, selectors.EVENT_READ)
        now = time.monotonic()
        for pipe in over.union(pipe for pipe, child in children.items() if child.heard + child.patience < now):
            child = children.pop(pipe)
            selector.unregister(pipe)
            os.close(pipe)
            answer(child)
            end(child)


def answer(child: Child) -> None:
    """A child's parts are objects. If it gets to its end, a list of what it has loaded follows them."""
    parts = child.output.split(b"\n")[:-1]
    loaded = json.loads(parts.pop()) if parts and parts[-1].startswith(b"[") else None
    if loaded is None:
        parts.append(b'{"end": "stopped"}')
    send(ANSWERS, b"[%d, [%s]]\n" % (child.order, b",".join(parts)))
    if loaded:
        prepare(*loaded)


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


def start(number: int, order: dict[str, Any], trials: Trials) -> tuple[int, Child]:
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setpgid(0, 0)
            for descriptor in (reader, ORDERS, ANSWERS):
                os.close(descriptor)
            limit_memory()
            pulse(order["seconds"])
            me, job = os.getpid(), order.pop("job")
            for part in getattr(trials, job)(**order):
                # An edit can make a test's own fork come back here too.
                if os.getpid() != me:
                    os._exit(0)
                send(writer, line(part))
            send(writer, line(loaded() if job in ("look", "trace") else []))
        finally:
            os._exit(0)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    os.close(writer)
    return reader, Child(pid, number, 1 + PATIENCE * order["seconds"], time.monotonic())


def pulse(seconds: float) -> None:
    """Ends this process if the next step goes far beyond its time: a loop in C code cannot be interrupted."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, 0.2 + 2 * seconds)
    # The alarm ends a child whose parent was killed.
    signal.alarm(int(2 + PATIENCE * seconds))


def limit_memory() -> None:
    import resource

    with contextlib.suppress(OSError, ValueError), open("/proc/self/statm", "rb") as sizes:
        in_use = int(sizes.read().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + EXTRA_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))

"""Records which of the project's lines run, cheaply enough to leave on for a whole suite."""

from __future__ import annotations

import sys
import threading
from types import CodeType, FrameType
from typing import Any, Callable, TypeVar

from .paths import Tree

T = TypeVar("T")

# Tracing a hot loop teaches nothing, and costs ten times the loop. These bound the trace events of one test.
CALLS = {True: 1_000_000, False: 50_000}
REPEATS_PER_FUNCTION = {True: 100_000, False: 500}


class Recorder:
    """Works through `sys.settrace`, which every version has."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._lines: dict[str, set[int]] = {}

    def start(self, thorough: bool) -> None:
        lines, source = self._lines, self._tree.source
        calls_left = CALLS[thorough]
        followers: dict[CodeType, Callable[..., Any] | None] = {}
        files: dict[str, str | None] = {}

        def follower(code: CodeType, seen: set[int]) -> Callable[..., Any]:
            repeats_left = REPEATS_PER_FUNCTION[thorough]

            def on_line(frame: FrameType, event: str, _: object) -> Any:
                nonlocal repeats_left
                if event == "line":
                    seen.add(frame.f_lineno)
                    repeats_left -= 1
                    if repeats_left < 0:
                        followers[code] = None
                        frame.f_trace_lines = False
                return on_line

            return on_line

        def on_call(frame: FrameType, event: str, _: object) -> Any:
            nonlocal calls_left
            calls_left -= 1
            if calls_left < 0:
                sys.settrace(None)
            code = frame.f_code
            name = code.co_filename
            if name not in files:
                files[name] = source(name)
            file = files[name]
            if file is None:
                return None
            if code not in followers or code.co_name == "<module>":
                followers[code] = follower(code, lines.setdefault(file, set()))
            return followers[code]

        threading.settrace(on_call)
        sys.settrace(on_call)

    def stop(self) -> dict[str, list[int]]:
        """The lines that ran since `start`."""
        self._detach()
        lines, self._lines = self._lines, {}
        return {file: sorted(filter(None, set(seen))) for file, seen in list(lines.items()) if seen}

    def _detach(self) -> None:
        sys.settrace(None)
        threading.settrace(None)  # type: ignore[arg-type,unused-ignore]


class MonitoringRecorder(Recorder):
    """From Python 3.12 a line can be reported once and then run at full speed."""

    TOOL = 3  # Neither a debugger's, coverage.py's nor a profiler's.

    def __init__(self, tree: Tree, monitoring: Any) -> None:
        super().__init__(tree)
        self._monitoring = monitoring
        monitoring.use_tool_id(self.TOOL, "testmend")
        monitoring.register_callback(self.TOOL, monitoring.events.PY_START, self._on_start)
        monitoring.register_callback(self.TOOL, monitoring.events.LINE, self._on_line)

    def start(self, thorough: bool) -> None:
        self._monitoring.set_events(self.TOOL, self._monitoring.events.PY_START)
        self._monitoring.restart_events()

    def _on_start(self, code: CodeType, _: int) -> Any:
        if self._tree.source(code.co_filename):
            self._monitoring.set_local_events(self.TOOL, code, self._monitoring.events.LINE)
        return self._monitoring.DISABLE

    def _on_line(self, code: CodeType, line: int) -> Any:
        self._lines.setdefault(self._tree.source(code.co_filename) or "", set()).add(line)
        return self._monitoring.DISABLE

    def _detach(self) -> None:
        """Nothing to do: switching events off and on again would instrument all code anew for each test."""


def untraced(function: Callable[..., T]) -> Callable[..., T]:
    def call(*arguments: Any, **named: Any) -> T:
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return function(*arguments, **named)
        finally:
            sys.settrace(tracer)

    return call


def only_within(thing: object, *methods: str) -> None:
    """Suspends tracing, except during these methods. Most calls of a short test are the framework's own."""
    tracer = sys.gettrace()
    sys.settrace(None)

    def traced(method: Callable[[], T]) -> Callable[[], T]:
        def call() -> T:
            sys.settrace(tracer)
            try:
                return method()
            finally:
                sys.settrace(None)

        return call

    vars(thing).update({name: traced(getattr(thing, name)) for name in methods})


def recorder(tree: Tree) -> Recorder:
    monitoring = getattr(sys, "monitoring", None)
    if monitoring and monitoring.get_tool(MonitoringRecorder.TOOL) is None:
        return MonitoringRecorder(tree, monitoring)
    return Recorder(tree)

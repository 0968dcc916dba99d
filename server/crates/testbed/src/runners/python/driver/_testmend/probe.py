"""Evaluates expressions each time one line is about to run."""

from __future__ import annotations

import sys
import threading
from collections import deque
from types import FrameType
from typing import Any, Callable

from .paths import Tree
from .values import clip, local_values, show

FIRST_HITS = 5
LAST_HITS = 3
MAX_HITS = 20_000


class Probe:
    def __init__(self, tree: Tree, emit: Callable[..., None], file: str, line: int, expressions: list[str]) -> None:
        self._tree = tree
        self._emit = emit
        self._file = file
        self._line = line
        self._expressions = expressions
        self._count = 0
        self._last: deque[dict[str, Any]] = deque(maxlen=LAST_HITS)

    def attach(self) -> None:
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def flush(self) -> None:
        while self._last:
            self._emit("hit", **self._last.popleft())

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        may_hold_line = code.co_firstlineno <= self._line and self._tree.source(code.co_filename) == self._file
        return self._on_line if may_hold_line else None

    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and frame.f_lineno == self._line and self._count < MAX_HITS:
            self._count += 1
            values = [(text, _evaluate(text, frame)) for text in self._expressions] or local_values(frame)
            self._last.append({"number": self._count, "values": values})
            # The first hits are sent at once, in case the process does not live to send more.
            if self._count <= FIRST_HITS:
                self.flush()
        return self._on_line


def _evaluate(expression: str, frame: FrameType) -> str:
    try:
        # One namespace, so that a comprehension sees the locals too.
        return show(eval(expression.strip(), {**frame.f_globals, **frame.f_locals}), 400)
    except (Exception, SystemExit) as error:
        return clip(f"<raised {type(error).__name__}: {error}>", 200)

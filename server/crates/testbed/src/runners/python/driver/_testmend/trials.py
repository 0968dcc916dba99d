"""The jobs that a fork of the warm process can be given. Each yields its answer in parts, so a crash loses only one."""

from __future__ import annotations

import contextlib
import difflib
import itertools
import re
import signal
import sys
import traceback
from collections import Counter
from time import perf_counter
from types import FrameType
from typing import Any, Callable, Dict, Iterator

import pytest
from _pytest.runner import runtestprotocol

from . import coverage
from .paths import Tree
from .swap import Functions, NeedsImport
from .watch import Watch, fields_of

Part = Dict[str, Any]
# A test that takes longer gains little from sharing a fork, so it is not worth finding out whether it can.
SLOWEST_SHARED = 0.6


class OutOfTime(BaseException):
    """Not an `Exception`, which the code under test might catch."""


class Trials:
    """`pulse` is called before each step that `seconds` of processor time are allowed for."""

    def __init__(self, items: list[pytest.Item], tree: Tree, pulse: Callable[[float], None]) -> None:
        self._items = items
        self._tree = tree
        self._pulse = pulse
        self._functions = Functions()
        # Tests that freeze time replace the clock in every module, but not in an object.
        self._now = perf_counter

    def look(self, test: int, seconds: float) -> Iterator[Part]:
        """Runs a test twice. The second part names the lines that did not run as often as the first time."""
        item, counts = self._items[test], []
        for _ in range(2):
            with self._counting() as lines:
                part = self._run(item, item.parent, seconds)
            counts.append(lines)
            if len(counts) == 2:
                part["lines"] = by_file((counts[0] - counts[1]) + (counts[1] - counts[0]))
            yield part
            # A plugin may object to a collector in the place of the next test.
            if part["seconds"] > SLOWEST_SHARED or not part["is_torn_down"]:
                break
        self._tear_down(item)

    def screen(self, test: int, candidates: list[list[Part]], seconds: float, budget: float) -> Iterator[Part]:
        """Runs one test on one candidate after another. After several, a run with no edit shows what they left."""
        item, deadline = self._items[test], self._now() + budget
        for swaps in candidates:
            self._pulse(seconds)
            yield self._swap(swaps) or self._run(item, item.parent if len(candidates) > 1 else None, seconds)
            self._functions.restore()
            if self._now() > deadline:
                break
        if len(candidates) > 1:
            yield {**self._run(item, None, seconds), "end": "checked"}

    def trace(self, tests: list[int], seconds: float, budget: float) -> Iterator[Part]:
        """Records the lines of each test, until the budget is spent."""
        recorder, deadline = coverage.recorder(self._tree), self._now() + budget
        for place, index in enumerate(tests):
            following = self._items[tests[place + 1]] if place + 1 < len(tests) else None
            recorder.start(thorough=place == 0)
            if place > 0:
                coverage.only_within(self._items[index], "setup", "runtest")
            part = self._run(self._items[index], following, seconds)
            yield {**part, "lines": recorder.stop()}
            if following and self._now() > deadline:
                return self._tear_down(following)

    def run(
        self, swaps: list[Part], tests: list[tuple[int, bool]], seconds: float, watch: list[Part], probe: bool
    ) -> Iterator[Part]:
        """Runs tests on one candidate, up to the first failure of one that is marked as decisive."""
        refusal = self._swap(swaps)
        if refusal:
            yield refusal
            return
        watcher = Watch(watch, self._functions)
        for place, (index, is_decisive) in enumerate(tests):
            following = self._items[tests[place + 1][0]] if place + 1 < len(tests) else None
            with watcher.during(index):
                part = self._run(self._items[index], following, seconds, wants_keys=not swaps)
            yield part
            if (part["fault"] or part["end"] != "ran") and is_decisive:
                return self._tear_down(self._items[index])
        if watch:
            yield {"end": "watched", "steps": sorted(watcher.steps), "values": watcher.values}
        if probe:
            self._pulse(seconds + 1)
            yield {"end": "watched", "values": watcher.probe()}

    def _swap(self, swaps: list[Part]) -> Part | None:
        try:
            for swap in swaps:
                self._functions.swap(swap["path"], swap["before"], swap["after"])
        except SyntaxError:
            return {"end": "invalid"}
        except NeedsImport:
            return {"end": "needs_import"}
        return None

    def _run(self, item: pytest.Item, following: Any, seconds: float, wants_keys: bool = False) -> Part:
        """The fixtures that `following`, a test or a collector, shares with `item` are kept."""
        errors: list[BaseException] = []

        def note(excinfo: pytest.ExceptionInfo[BaseException], *_: object, **__: object) -> str:
            errors.append(excinfo.value)
            return "failed"

        def interrupt(*_: object) -> None:
            raise OutOfTime

        # Formatting a traceback takes many times as long as a typical test.
        vars(item).update(repr_failure=note, _repr_failure_py=note, _report_sections=[])
        self._pulse(seconds)
        started = self._now()
        signal.signal(signal.SIGVTALRM, interrupt)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
        try:
            reports = runtestprotocol(item, log=False, nextitem=following)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        end, fault = "ran", describe(errors[0], wants_keys) if errors else None
        if any(isinstance(error, OutOfTime) for error in errors):
            end = "stopped"
        elif any(report.failed for report in reports):
            fault = fault or {"message": "did not pass", "frames": [], "names": []}
        elif any(report.skipped or hasattr(report, "wasxfail") for report in reports):
            end = "skipped"
        return {"end": end, "fault": fault, "seconds": self._now() - started, "is_torn_down": not reports[-1].failed}

    def _tear_down(self, item: Any) -> None:
        """A fixture may hold something outside this process, such as a container."""
        with contextlib.suppress(Exception):
            item.session._setupstate.teardown_exact(None)

    @contextlib.contextmanager
    def _counting(self) -> Iterator[Counter[tuple[str, int]]]:
        counts: Counter[tuple[str, int]] = Counter()
        source = self._tree.source

        def on_call(frame: FrameType, _event: str, _: object) -> Any:
            file = source(frame.f_code.co_filename) or ""

            def on_line(frame: FrameType, event: str, _: object) -> Any:
                counts[file, frame.f_lineno or 0] += event == "line"
                return on_line

            return on_line if file else None

        sys.settrace(on_call)
        try:
            yield counts
        finally:
            sys.settrace(None)


def by_file(lines: Counter[tuple[str, int]]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for file, line in sorted(lines):
        found.setdefault(file, []).append(line)
    return found


def describe(error: BaseException, wants_keys: bool) -> Part:
    frames = [[frame.f_code.co_filename, line or 0] for frame, line in traceback.walk_tb(error.__traceback__)]
    message, names = type(error).__name__, []
    with contextlib.suppress(Exception):
        message += ": " + str(error)[:400].encode(errors="replace").decode()
        if sys.version_info >= (3, 10) and isinstance(error, AttributeError) and error.name:
            names = [name for name in dir(error.obj) if not name.startswith("__")]
        elif wants_keys and isinstance(error, KeyError):
            names = difflib.get_close_matches(error.args[0], keys_in_reach(error), n=6, cutoff=0.5)
    return {"message": message, "frames": frames[-30:], "names": names}


def keys_in_reach(error: BaseException) -> set[str]:
    """The plain keys of the mappings that the failing frame can reach in a few steps. None of their code is run."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    keys: set[str] = set()
    things: list[Any] = [*frame.f_locals.values(), *named]
    for _ in range(4):
        mappings = [thing for thing in things if issubclass(type(thing), dict)]
        keys.update(key for it in mappings for key in itertools.islice(dict.keys(it), 300) if type(key) is str)
        fields = [fields_of(thing) for thing in things]
        things = [value for it in mappings + fields for value in itertools.islice(dict.values(it), 100)][:2000]
    return {key for key in keys if re.fullmatch(r"[\w .-]+", key)}

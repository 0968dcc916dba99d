"""What pytest and unittest runs have in common: which tests run in what order, their limits, and the events."""

from __future__ import annotations

import os
import sys
import traceback
from importlib.machinery import PathFinder
from json import dumps
from os import getpid, write
from time import monotonic
from types import FrameType
from typing import Iterable, TypeVar

from . import coverage, failure
from .clock import Alarm
from .failure import Failure
from .paths import Tree
from .request import Request, TestId, containers

T = TypeVar("T")

# Importing a large library may take longer than the user allows one test.
MIN_LOAD_SECONDS = 10.0
# One endless loop can hang hundreds of tests.
MAX_TIME_OUTS = 2


class Session:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.tree = Tree(request.root)
        self.home = request.home
        self._start = os.getcwd()
        self._has_failures = False
        self._events = os.open(request.events, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._pid = getpid()
        # Tests that freeze time replace the clock in every module, but not in an object.
        self._now = monotonic
        self._started = monotonic()
        self._alarm = Alarm(self._expire)
        self._limit = request.timeout
        self._rank = {test: rank for rank, test in reversed(list(enumerate(request.first)))}
        self._files = {file for file, _ in request.first}
        self._targets = set(request.targets)
        self._time_outs = 0
        self._deadline: float | None = None
        self._running: TestId | None = None
        self._failure: Failure | None = None
        self._skipped: str | None = None
        self._passed = False
        self._settled = False
        self._recorder = None
        self._probe = None
        if request.probe:
            from .probe import Probe

            self._probe = Probe(self.tree, self.emit, **request.probe)
        elif request.coverage:
            self._recorder = coverage.recorder(self.tree)

    def emit(self, event: str, **fields: object) -> None:
        # A test may fork, and its child may return into the framework.
        if getpid() == self._pid:
            line = dumps({"event": event, **fields}, ensure_ascii=False) + "\n"
            write(self._events, line.encode("utf-8", "replace"))

    def is_named(self, test: TestId) -> bool:
        """Whether the request asks for this test by name, and not just for its file."""
        return any(outer[1] and outer in self._rank for outer in containers(test))

    def needed(self) -> list[TestId]:
        """A file that is only guessed to be related runs only if the user's own suite holds it."""
        request = self.request
        needed = [test for test in request.first if test[1] or test in request.targets]
        return needed if request.suite or (request.coverage and needed) else list(request.first)

    def may_need(self, path: str) -> bool:
        """Whether a file or folder can hold a requested test."""
        wanted = (
            (outer, "") in containers((inner, ""))
            for file in self._files
            for outer, inner in [(file, path), (path, file)]
        )
        return self.request.suite or any(wanted)

    def _is_target(self, test: TestId) -> bool:
        return not self._targets.isdisjoint(containers(test))

    def plan(self, tests: Iterable[tuple[TestId, T]]) -> list[T]:
        """Lists the tests, and returns those to run, in order."""
        rest = len(self.request.first)
        skip = set(self.request.skip)
        ranked = [(min(self._rank.get(outer, rest) for outer in containers(test)), test, it) for test, it in tests]
        chosen = [entry for entry in ranked if self.request.suite or entry[0] < rest]
        self.emit("listed", tests=[test for _, test, _ in chosen])
        chosen.sort(key=lambda entry: entry[0])
        return [it for _, test, it in chosen if test not in skip]

    def has_time_for(self, test: TestId) -> bool:
        """The budget starts with the first test that is not a target."""
        if self._time_outs >= MAX_TIME_OUTS:
            self.emit("stopped", why=f"the run was stopped after {self._time_outs} tests had timed out")
            return False
        if self.request.budget is None or (self._deadline is None and self._is_target(test)):
            return True
        if self._deadline is None:
            # Somebody waits for coverage, so there the time spent so far counts too, up to two thirds of the budget.
            spent = min(self._now() - self._started, self.request.budget * 2 / 3) if self.request.coverage else 0
            self._deadline = self._now() + self.request.budget - spent
            self.emit("budget_started")
        if self._now() < self._deadline:
            return True
        self.emit("budget_spent")
        return False

    def start_loading(self, path: str) -> None:
        """A file or folder is about to be imported. That can fail, hang or crash as a test can."""
        self.emit("loading", test=(path, ""))
        self._begin((path, ""), max(self.request.timeout, MIN_LOAD_SECONDS), thorough=False)

    def finish_loading(self) -> None:
        test, lines = self._running, self._halt()
        if lines:
            self.emit("imported", lines=lines)
        if test and (self._failure or self._skipped is not None):
            self._report(test, None)
        self.emit("loaded")

    def failed_to_load(self, error: BaseException) -> None:
        described = self.describe(error)
        missing = error if isinstance(error, ModuleNotFoundError) else error.__cause__ or error.__context__
        if isinstance(missing, ModuleNotFoundError) and missing.name:
            self.note_missing(missing.name)
        if isinstance(error, SystemExit):
            described["message"] = f"did not run: the code exits while it is imported ({described['message']})"
        self.failed(described)

    def note_missing(self, module: str) -> None:
        if self._start not in sys.path and PathFinder.find_spec(module.partition(".")[0], [self._start]):
            self.emit("needs_start_folder")

    def could_not_start(self, error: BaseException) -> None:
        """The framework itself gave up, perhaps over a failure that it has reported already."""
        if not self._has_failures:
            self.start_loading(self.home)
            self.failed_to_load(error)
            self.finish_loading()

    def start_test(self, test: TestId) -> None:
        self.emit("started", test=test)
        self._begin(test, self.request.timeout, thorough=self._is_target(test))

    def finish_test(self) -> None:
        test, lines = self._running, self._halt()
        if test:
            self._report(test, lines)

    def passed(self) -> None:
        self._passed = True

    def skipped(self, reason: str) -> None:
        self._skipped = reason

    def skipped_subtest(self) -> None:
        if self._running:
            self.emit("skipped_subtest", test=self._running)

    def failed(self, described: Failure) -> None:
        """Any failed part fails the test, and the first is the one to show."""
        self._failure = self._failure or described

    def describe(self, error: BaseException) -> Failure:
        try:
            # Showing a value runs the project's code, which is no part of what the test covers.
            return coverage.untraced(failure.describe)(error, self.tree, self.request.original)
        except Exception:
            return failure.plain(type(error).__name__)

    def end(self, status: int) -> None:
        self._halt()
        if self._probe:
            self._probe.flush()
        original = Tree(self.request.original)
        files = [_file_of(module) for module in list(sys.modules.values())]
        suspects = [file for file in files if file and not file.startswith(os.path.dirname(os.path.dirname(__file__)))]
        leaks = {original.source(file) for file in suspects if not self.tree.source(file)}
        self.emit("ended", leaks=sorted(filter(None, leaks)), status=status)

    def _begin(self, test: TestId, limit: float, thorough: bool) -> None:
        self._running, self._limit = test, limit
        self._failure, self._skipped, self._passed, self._settled = None, None, False, False
        self._alarm.start(limit)
        if self._probe:
            self._probe.attach()
        if self._recorder:
            self._recorder.start(thorough)

    def _halt(self) -> dict[str, list[int]] | None:
        self._alarm.stop()
        self._running = None
        return self._recorder.stop() if self._recorder else None

    def _report(self, test: TestId, lines: dict[str, list[int]] | None) -> None:
        if lines:
            self.emit("covered", test=test, lines=lines)
        if self._settled:
            return
        self._settled = True
        if self._failure:
            self._has_failures = True
            self.emit("failed", test=test, **self._failure)
        elif self._skipped is not None:
            self.emit("skipped", test=test, reason=self._skipped)
        elif self._passed:
            self.emit("passed", test=test)
        else:
            self.emit("failed", test=test, **failure.plain("The test was stopped before its end"))

    def _expire(self, frame: FrameType | None) -> None:
        """Reports at once: the test may never give control back."""
        timed_out = failure.plain(f"Timed out after {self._limit:g} s")
        timed_out["frames"] = failure.frames(reversed(list(traceback.walk_stack(frame))), self.tree)
        self._time_outs += 1
        self.failed(timed_out)
        if self._probe:
            self._probe.flush()
        if self._running:
            self._report(self._running, None)


def _file_of(module: object) -> str:
    """Reads no attribute, which would wake a lazy module."""
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return file if isinstance(file, str) else ""

"""Hears all that the project's own test result is told, and reports it."""

from __future__ import annotations

import contextlib
import sys
import unittest
from typing import Any, Iterator

from . import failure
from .request import TestId
from .session import Session

EVENTS = [
    *("startTest", "stopTest", "addSuccess", "addError", "addFailure", "addSubTest", "addSkip"),
    *("addExpectedFailure", "addUnexpectedSuccess"),
]


class Result:
    def __init__(self, session: Session, ids: dict[int, TestId], result: unittest.TestResult) -> None:
        self._session = session
        self._ids = ids
        self._result = result
        self._waiting: list[unittest.TestCase] = []
        self._last: unittest.TestCase | None = None
        self._capture = contextlib.ExitStack()
        self._output: list[str] = []
        for name in EVENTS:
            self._listen(name)

    def _listen(self, name: str) -> None:
        theirs, ours = getattr(self._result, name), getattr(self, name)

        def both(test: Any, *details: Any, **named: Any) -> Any:
            # The rest stand for modules that could not be loaded, and have been reported.
            if type(test).__module__ != "unittest.loader":
                ours(test, *details, **named)
            return theirs(test, *details, **named)

        setattr(self._result, name, both)

    def run(self, suite: unittest.TestSuite, cases: list[unittest.TestCase]) -> None:
        self._waiting = cases[::-1]
        self._prepare_next()
        try:
            suite(self._result)
        except BaseException as error:
            self._session.failed(self._session.describe(error))
            self._session.finish_test()
            raise

    def _prepare_next(self) -> None:
        """A test's time starts here, since `setUpClass` runs before unittest announces the test."""
        if self._waiting:
            test = self._ids[id(self._waiting[-1])]
            if self._session.has_time_for(test):
                self._session.start_test(test)
            else:
                self._result.stop()

    def startTest(self, test: unittest.TestCase) -> None:
        if id(test) in self._ids and not (self._waiting and self._waiting[-1] is test):
            # A suite that runs in several processes reports in its own order.
            self._waiting = [*(case for case in self._waiting if case is not test), test]
            self._prepare_next()
        self._output = []
        if not self._session.request.own and not self._result.buffer:
            self._capture.enter_context(contextlib.redirect_stdout(_Copying(sys.stdout, self._output)))
            self._capture.enter_context(contextlib.redirect_stderr(_Copying(sys.stderr, self._output)))

    def stopTest(self, test: unittest.TestCase) -> None:
        self._capture.close()
        self._advance()

    def _advance(self) -> None:
        self._session.finish_test()
        self._last = self._waiting.pop() if self._waiting else None
        self._prepare_next()

    def addSuccess(self, test: unittest.TestCase) -> None:
        self._session.passed()

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        described = self._session.describe(err[1])
        if isinstance(test, unittest.TestCase):
            failure.add_output(described, "Captured output", "".join(self._output))
            self._session.failed(described)
        elif str(test).startswith("tearDown") and self._last:
            self._session.emit("failed", test=self._ids[id(self._last)], **described)
        else:
            for _ in self._tests_set_up_by(test):
                self._session.failed(described)

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            described = self._session.describe(err[1])
            described["detail"] += f"\nIn subtest {subtest.id()[len(test.id()) :].strip()}"
            self._session.failed(described)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if id(test) in self._ids:
            self._session.skipped(reason)
        elif isinstance(test, unittest.TestCase):
            # After a skipped subtest, unittest reports no success for the rest.
            self._session.skipped_subtest()
            self._session.passed()
        else:
            for _ in self._tests_set_up_by(test):
                self._session.skipped(reason)

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self._session.skipped("marked as an expected failure")

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._session.failed(failure.plain("It is marked as an expected failure, but passed"))

    def _tests_set_up_by(self, fixture: object) -> Iterator[None]:
        """Steps through the tests that unittest leaves out after `setUpClass (module.Class)` or `setUpModule`."""
        owner = str(fixture).partition("(")[2].rstrip(")")
        while self._waiting and not self._result.shouldStop:
            kind = type(self._waiting[-1])
            if owner not in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
                return
            yield
            self._advance()


class _Copying:
    """Is the stream in every way, and keeps the last of what is written to it."""

    def __init__(self, stream: Any, written: list[str]) -> None:
        self._stream = stream
        self._written = written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> Any:
        length = self._stream.write(text)
        self._written[:] = [*self._written[-200:], text[-failure.MAX_OUTPUT :]]
        return length

    def flush(self) -> None:
        self._stream.flush()

"""Finds and runs tests with unittest, and names them as pytest would: `tests/test_a.py`, `Class::method`."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import importlib
import io
import os
import sys
import unittest
from typing import Any, Callable, Iterator

from . import failure
from .django_site import DjangoSite
from .paths import LIBRARY_FOLDERS
from .request import TestId
from .session import Session

NOT_SEARCHED = LIBRARY_FOLDERS | {"build", "dist", "venv", "__pycache__"}


def run_tests(session: Session) -> int:
    options = _options(session)
    if options is None:
        return 2
    sys.argv = ["python -m unittest"]
    loader = unittest.TestLoader()
    loader.testNamePatterns = [word if "*" in word else f"*{word}*" for word in options.words] or None
    wanted = [session.tree.absolute(file) for file, _ in session.request.first]
    places = [os.path.abspath(options.start), *wanted] if session.request.suite else wanted
    files = dict.fromkeys(file for place in places for file in _test_files(place, options.pattern))

    site = DjangoSite()
    if not _prepare(site.open, session):
        return 1
    tests: dict[TestId, unittest.TestCase] = {}
    for file in files:
        tests.update(_load(file, os.path.abspath(options.top), loader, session))
    cases = session.plan(tests.items())
    if _prepare(lambda: site.create_databases(cases), session):
        Result(session, {id(case): test for test, case in tests.items()}).run(cases)
    site.close()
    return 0


def _prepare(step: Callable[[], None], session: Session) -> bool:
    """Takes a step that every test depends on."""
    session.start_loading(session.home)
    try:
        step()
    except BaseException as error:
        session.failed_to_load(error)
        return False
    finally:
        session.finish_loading()
    return True


def _options(session: Session) -> argparse.Namespace | None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-s", "--start-directory", dest="start", default=".")
    parser.add_argument("-t", "--top-level-directory", dest="top", default=".")
    parser.add_argument("-p", "--pattern", default="test*.py")
    parser.add_argument("-k", dest="words", action="append", default=[])
    for short, long in [("-v", "--verbose"), ("-q", "--quiet"), ("-b", "--buffer"), ("-f", "--failfast")]:
        parser.add_argument(short, long, action="store_true")
    options, unknown = parser.parse_known_args([word for word in session.request.arguments if word != "discover"])
    if unknown:
        print(f"unrecognized arguments: {' '.join(unknown)} (-s, -t, -p and -k are known)", file=sys.stderr)
    return None if unknown else options


def _test_files(place: str, pattern: str) -> Iterator[str]:
    """Unlike `unittest discover`, this also enters folders without an `__init__.py`."""
    if os.path.isfile(place):
        yield place
    for folder, folders, files in os.walk(place):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in NOT_SEARCHED)
        for name in sorted(files):
            if name.endswith(".py") and (fnmatch.fnmatch(name, pattern) or name.endswith("_test.py")):
                yield os.path.join(folder, name)


def _load(file: str, top: str, loader: unittest.TestLoader, session: Session) -> dict[TestId, unittest.TestCase]:
    path = session.tree.relative(file) or os.path.basename(file)
    tests: dict[TestId, unittest.TestCase] = {}
    session.start_loading(path)
    try:
        for case in _flatten(loader.loadTestsFromModule(_import(file, top))):
            if type(case).__name__ == "_FailedTest":
                case.debug()  # A `load_tests` function raised.
            name = base = _name(case)
            copies = 1
            while (path, name) in tests:
                copies += 1
                name = f"{base}[{copies}]"
            tests[path, name] = case
    except unittest.SkipTest as skip:
        session.skipped(str(skip))
    except BaseException as error:
        session.failed_to_load(error)
    session.finish_loading()
    return tests


def _import(file: str, top: str) -> Any:
    """Imports the file as part of its package. Its neighbours can be imported, as under `discover -s FOLDER`."""
    base = os.path.dirname(file)
    while os.path.isfile(os.path.join(base, "__init__.py")) and base != top:
        base = os.path.dirname(base)
    for folder in (top, base):
        if folder not in sys.path:
            sys.path.insert(1, folder)
    # A name may be taken by a file in another folder, or by the standard library's own `test` package.
    for start in (base, top):
        name = os.path.splitext(os.path.relpath(file, start))[0].replace(os.sep, ".")
        taken = getattr(sys.modules.get(name), "__file__", file)
        if os.path.realpath(taken or "") == os.path.realpath(file):
            break
    return importlib.import_module(name)


def _flatten(suite: Any) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestSuite):
        for member in suite:
            yield from _flatten(member)
    elif suite is not None:
        yield suite


def _name(case: unittest.TestCase) -> str:
    is_method = type(case).__module__ not in ("doctest", "unittest.case")
    return f"{type(case).__name__}::{case._testMethodName}" if is_method else case.id()


class Result(unittest.TestResult):
    def __init__(self, session: Session, ids: dict[int, TestId]) -> None:
        super().__init__()
        self._session = session
        self._ids = ids
        self._waiting: list[unittest.TestCase] = []
        self._last: unittest.TestCase | None = None
        self._capture = contextlib.ExitStack()
        self._output = _Tail()

    def run(self, cases: list[unittest.TestCase]) -> None:
        self._waiting = cases[::-1]
        self._prepare_next()
        try:
            # The suite sets classes and modules up and tears them down.
            unittest.TestSuite(cases).run(self)
        except BaseException as error:
            self._session.failed(self._session.describe(error))
            self._session.finish_test()

    def _prepare_next(self) -> None:
        """A test's time starts here, since `setUpClass` runs before unittest announces the test."""
        if self._waiting:
            test = self._ids[id(self._waiting[-1])]
            if self._session.has_time_for(test):
                self._session.start_test(test)
            else:
                self.stop()

    def startTest(self, test: unittest.TestCase) -> None:
        self._output = _Tail()
        self._capture.enter_context(contextlib.redirect_stdout(self._output))
        self._capture.enter_context(contextlib.redirect_stderr(self._output))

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
            failure.add_output(described, "Captured output", self._output.text())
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
        while self._waiting and not self.shouldStop:
            kind = type(self._waiting[-1])
            if owner not in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
                return
            yield
            self._advance()


class _Tail(io.TextIOWrapper):
    """Standard output that forgets all but its end."""

    def __init__(self) -> None:
        self._bytes = io.BytesIO()
        super().__init__(self._bytes, encoding="utf-8", errors="replace", write_through=True)

    def write(self, text: str) -> int:
        if self._bytes.tell() > 1 << 20:
            self._bytes.seek(0)
            self._bytes.truncate()
        super().write(text[-failure.MAX_OUTPUT :])
        return len(text)

    def text(self) -> str:
        return "" if self.closed else self._bytes.getvalue().decode("utf-8", "replace")

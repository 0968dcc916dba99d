"""Runs `python -m unittest discover` or `manage.py test` as they are, and listens in.

Tests are named as pytest would name them: `tests/test_a.py`, `Class::method`.
"""

from __future__ import annotations

import fnmatch
import importlib
import os
import runpy
import sys
import unittest
from typing import Any, Iterator

from .paths import LIBRARY_FOLDERS
from .request import TestId
from .session import Session
from .unittest_result import Result

NOT_SEARCHED = LIBRARY_FOLDERS | {"build", "dist", "venv", "__pycache__"}


def run_tests(session: Session) -> int:
    hooks = Hooks(session)
    sys.path.insert(0, os.getcwd())
    session.start_loading(session.home)
    try:
        if os.path.isfile("manage.py"):
            sys.argv = ["manage.py", "test", "--noinput", *session.request.arguments]
            runpy.run_path("manage.py", run_name="__main__")
        else:
            sys.argv = ["unittest", "discover", *session.request.arguments]
            runpy.run_module("unittest", run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if stop.code and hooks.has_searched and not hooks.has_run and hooks.files:
            session.could_not_start(stop)
        return int(bool(stop.code))
    except BaseException as error:
        if not hooks.has_run:
            session.could_not_start(error)
        return 1
    finally:
        if hooks.has_searched and not hooks.has_run:
            session.plan([])
    return 0


class Hooks:
    """Each is taken out again before the first test, which may well use unittest's classes itself."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.has_searched = False
        self.has_run = False
        # For each test that was found, by its identity: the test, which keeps that unique, and its file.
        self.files: dict[int, tuple[unittest.TestCase, str]] = {}
        self._visited: set[str] = set()
        self._file = ""
        self._is_searching = False
        self._originals = {
            (unittest.TestLoader, "discover"): self._discover,
            (unittest.TestLoader, "_find_test_path"): self._find_test_path,
            (unittest.TestLoader, "_get_module_from_name"): self._get_module_from_name,
            (unittest.BaseTestSuite, "__call__"): self._call,
        }
        for (owner, name), hook in self._originals.items():
            self._originals[owner, name] = original = getattr(owner, name)
            setattr(owner, name, _method(hook, original))

    def _discover(self, original: Any, loader: Any, *arguments: Any, **options: Any) -> Any:
        if self._is_searching:
            return original(loader, *arguments, **options)
        self._session.finish_loading()
        is_first, self.has_searched, self._is_searching = not self.has_searched, True, True
        try:
            suite = original(loader, *arguments, **options)
            if is_first:
                pattern = options.get("pattern") or [*arguments[1:], None][0] or "test*.py"
                suite.addTests([self._load(file, loader) for file in self._unvisited(pattern)])
            return suite
        finally:
            self._is_searching = False
            # Django makes its databases next, which can fail or hang too.
            self._session.start_loading(self._session.home)

    def _find_test_path(self, original: Any, loader: Any, path: str, *arguments: Any, **options: Any) -> Any:
        file = self._session.tree.relative(path)
        if file is None:
            return original(loader, path, *arguments, **options)
        if not self._session.may_need(file):
            return None, False
        self._file = file
        tests, goes_on = original(loader, path, *arguments, **options)
        self._note(tests, file)
        return tests, goes_on

    def _get_module_from_name(self, original: Any, loader: Any, name: str) -> Any:
        self._visited.add(self._file)
        self._session.start_loading(self._file)
        try:
            return original(loader, name)
        except BaseException as error:
            self._fail_to_load(error)
            raise
        finally:
            self._session.finish_loading()

    def _unvisited(self, pattern: str) -> list[str]:
        """What the user asks for runs, even if the search passes it over. A file that is only related does not."""
        session = self._session
        asked = [file for file, _ in session.needed() if not any(_holds(file, seen) for seen in self._visited)]
        return list(dict.fromkeys(file for path in asked for file in _test_files(session.tree.absolute(path), pattern)))

    def _load(self, path: str, loader: unittest.TestLoader) -> unittest.TestSuite:
        file, tests = self._session.tree.relative(path) or os.path.basename(path), unittest.TestSuite()
        self._session.start_loading(file)
        try:
            tests = loader.loadTestsFromModule(_import(path))
        except BaseException as error:
            self._fail_to_load(error)
        self._session.finish_loading()
        self._note(tests, file)
        return tests

    def _fail_to_load(self, error: BaseException) -> None:
        if isinstance(error, unittest.SkipTest):
            self._session.skipped(str(error))
        else:
            self._session.failed_to_load(error)

    def _note(self, tests: Any, file: str) -> None:
        for case in _flatten(tests):
            self.files.setdefault(id(case), (case, file))

    def _call(self, original: Any, suite: Any, result: Any) -> Any:
        for (owner, name), method in self._originals.items():
            setattr(owner, name, method)
        self.has_run = True
        session, tests = self._session, self._name_all(suite)
        session.finish_loading()
        cases = session.plan(tests.items())
        if not session.request.own or session.request.skip:
            suite = unittest.TestSuite(cases)
        result.failfast = False
        Result(session, {id(case): test for test, case in tests.items()}, result).run(suite, cases)
        return result

    def _name_all(self, suite: Any) -> dict[TestId, unittest.TestCase]:
        tests: dict[TestId, unittest.TestCase] = {}
        for case in _flatten(suite):
            file = self._file_of(case)
            if type(case).__module__ == "unittest.loader":
                # It stands for a module that could not be loaded, or whose `load_tests` raised.
                error = getattr(case, "_exception", None)
                if error:
                    self._session.emit("failed", test=(file, ""), **self._session.describe(error))
                continue
            name = base = _name(case)
            copies = 1
            while (file, name) in tests:
                copies += 1
                name = f"{base}[{copies}]"
            tests[file, name] = case
        return tests

    def _file_of(self, case: unittest.TestCase) -> str:
        """A package's `load_tests` may gather tests from anywhere."""
        found = self.files.get(id(case), (case, self._session.home))[1]
        defined = self._session.tree.source(getattr(sys.modules.get(type(case).__module__), "__file__", None) or "<>")
        return found if found.endswith(".py") else defined or found


def _method(hook: Any, original: Any) -> Any:
    return lambda *arguments, **options: hook(original, *arguments, **options)


def _holds(outer: str, path: str) -> bool:
    return path == outer or path.startswith(f"{outer}/")


def _test_files(place: str, pattern: str) -> Iterator[str]:
    if os.path.isfile(place):
        yield place
    for folder, folders, files in os.walk(place):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in NOT_SEARCHED)
        yield from (
            os.path.join(folder, name) for name in sorted(fnmatch.filter(files, pattern)) if name.endswith(".py")
        )


def _import(file: str) -> Any:
    """Imports the file as part of its package. Its neighbours can be imported, as under `discover -s FOLDER`."""
    base, top = os.path.dirname(file), os.getcwd()
    while os.path.isfile(os.path.join(base, "__init__.py")) and base != top:
        base = os.path.dirname(base)
    if base not in sys.path:
        sys.path.insert(1, base)
    # A name may be taken by a file in another folder, or by the standard library's own `test` package.
    for start in (base, top):
        name = os.path.splitext(os.path.relpath(file, start))[0].replace(os.sep, ".")
        taken = getattr(sys.modules.get(name), "__file__", file)
        if os.path.realpath(taken or "") == os.path.realpath(file):
            break
    return importlib.import_module(name)


def _flatten(suite: Any) -> Iterator[unittest.TestCase]:
    if isinstance(suite, unittest.TestCase):
        yield suite
    elif suite is not None:
        for member in getattr(suite, "subsuites", suite):
            yield from _flatten(member)


def _name(case: unittest.TestCase) -> str:
    is_method = type(case).__module__ not in ("doctest", "unittest.case")
    return f"{type(case).__name__}::{case._testMethodName}" if is_method else case.id()

"""Runs pytest with a plugin that selects the tests and reports on them."""

from __future__ import annotations

import fnmatch
import gc
import glob
import importlib
import os
import re
import sys
from typing import Any, Generator, Iterable

import pytest

from . import coverage, failure
from .failure import Failure
from .request import TestId
from .session import Session
from .values import show
from .xdist_reports import XdistReports

Wrapper = Generator[None, Any, None]

# What syrupy, pytest-snapshot, pytest-regressions and inline-snapshot take for the wish to rewrite snapshots.
UPDATING: dict[str, object] = {
    **dict.fromkeys(["update_snapshots", "snapshot_update", "force_regen", "regen_all"], True),
    "inline_snapshot": "fix",
}
# Options are reset after parsing, because disabling a plugin makes its flags in `addopts` a usage error.
# These watch, wait for a person, stop early, choose tests by earlier runs, or rewrite snapshots.
NEVER: dict[str, object] = {
    **dict.fromkeys(["looponfail", "usepdb", "trace", "collectonly", "setuponly", "setupplan"], False),
    **dict.fromkeys(["stepwise", "stepwise_skip", "stepwise_reset", "lf", "failedfirst", "newfirst"], False),
    **dict.fromkeys(["testmon", "picked", "update_snapshots", "snapshot_update", "force_regen", "regen_all"], False),
    **dict.fromkeys(["inline_snapshot", "pastebin"], None),
    "maxfail": 0,
    "color": "no",
    "continue_on_collection_errors": True,
}
# These shuffle tests, move them to other processes, or only cost time.
NOT_IN_A_TRIAL: dict[str, object] = {
    **dict.fromkeys(["randomly_reorganize", "random_order_enabled", "distload", "showlocals"], False),
    **dict.fromkeys(["xmlpath", "htmlpath", "durations"], None),
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "cov_source": [],
    "random_order_bucket": "none",
    # We describe failures ourselves; pytest's own styles parse the source of every frame.
    "tbstyle": "native",
    "no_summary": True,
    "no_header": True,
}
# What pytest suggests for seeing more, and the empty lines in its explanations.
ADVICE = r"(?m)\n *(Use -v to get.*)?$|, use '?-vv?'? to show"
PLUGIN_FIXTURES = {
    "mocker": "pytest-mock",
    "benchmark": "pytest-benchmark",
    "httpx_mock": "pytest-httpx",
    "requests_mock": "requests-mock",
    "freezer": "pytest-freezer",
}


def run_tests(session: Session) -> int:
    request = session.request
    # Given as arguments, their `conftest.py` files and settings are found as when the user runs them.
    paths = [] if request.suite else _paths(session, session.needed())
    as_module = os.path.join(os.path.dirname(pytest.__file__), "__main__.py")
    script = as_module if request.as_module else os.path.join(os.path.dirname(sys.executable), "pytest")
    caches = []
    if request.is_control:
        scratch = os.path.dirname(request.events)
        caches = ["-o", f"cache_dir={os.path.join(scratch, 'cache')}"]
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", os.path.join(scratch, "hypothesis"))
    sys.argv = [script, *request.arguments, *paths]
    # Only now, so that no file of the project can stand in for pytest.
    sys.path.insert(0, os.getcwd() if request.as_module else os.path.dirname(script))
    plugins = [Plugin(session), *map(importlib.import_module, request.plugins)]
    rewriter: Any = sys.modules.get("_pytest.assertion.rewrite")
    if request.coverage and hasattr(rewriter, "_rewrite_test"):
        # Rewriting assertions is most of a first collection, and several times slower when traced.
        rewriter._rewrite_test = coverage.untraced(rewriter._rewrite_test)
    session.start_loading(session.home)
    try:
        return int(pytest.main(caches + sys.argv[1:], plugins=plugins))
    except BaseException as error:
        # A plugin could not be imported, and it may be the project's own.
        session.could_not_start(error.__cause__ or error)
        return 1


def _paths(session: Session, tests: Iterable[TestId]) -> list[str]:
    """The files and folders that hold those tests, none inside another."""
    paths = {_as_argument(session.tree.absolute(file)) for file, _ in tests}
    existing = sorted(filter(os.path.exists, paths))
    return [path for path in existing if not any(path != outer and _is_within(path, outer) for outer in existing)]


def _as_argument(path: str) -> str:
    """pytest takes `[` and `::` for the start of a test's name, so such a path is reached through a folder above."""
    relative = os.path.relpath(path)
    while "[" in relative or "::" in relative:
        relative = os.path.dirname(relative)
    return os.path.join(".", relative) if relative[:1] in ("", "-", "@") else relative


def _is_within(path: str, outer: str) -> bool:
    return os.path.join(os.path.abspath(path), "").startswith(os.path.join(os.path.abspath(outer), ""))


def _is_in(suite: list[str], path: str, config: Any) -> bool:
    """Whether pytest would come upon a path when given those of `suite`."""
    outer = next((outer for outer in suite if _is_within(path, outer)), None)
    if outer is None:
        return False
    *folders, name = os.path.relpath(path, outer).split(os.sep)
    if any(fnmatch.fnmatch(folder, pattern) for folder in folders for pattern in config.getini("norecursedirs")):
        return False
    patterns = config.getini("python_files")
    return os.path.isdir(path) or name == "." or any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _reset(options: object, session: Session) -> None:
    values = NEVER if session.request.own else {**NEVER, **NOT_IN_A_TRIAL}
    values = {**values, **UPDATING} if session.request.updates_snapshots else values
    vars(options).update({name: value for name, value in values.items() if hasattr(options, name)})


def _path_of(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)


class Plugin:
    """Its hooks are wrappers of the old style, which every version of pytest knows."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._ids: dict[object, TestId] = {}
        self._compared: tuple[str, object, object] | None = None
        self._load_error: BaseException | None = None
        self._loading = False
        self._has_workers = False
        self._failed_reports = 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        _reset(early_config.known_args_namespace, self.session)
        outcome = yield
        if outcome.excinfo and not isinstance(outcome.excinfo[1], pytest.UsageError):
            self._fail_to_load(outcome.excinfo[1])
        self.session.finish_loading()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        session, needed = self.session, self.session.needed()
        _reset(config.option, session)
        if session.request.suite:
            config.args += [path for path in _paths(session, needed) if not _is_in(config.args, path, config)]
        else:
            root = glob.escape(str(config.rootdir))
            suite = [found for path in config.getini("testpaths") for found in glob.glob(os.path.join(root, path))]
            held = [it for it in session.request.first if _is_in(suite or ["."], session.tree.absolute(it[0]), config)]
            config.args = _paths(session, needed + held)  # Without any path from `addopts`.
        config.args = [_as_argument(path) if os.path.exists(path) else path for path in config.args]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        plugins = session.config.pluginmanager
        self._has_workers = plugins.has_plugin("dsession")
        if self._has_workers:
            plugins.register(XdistReports(self.session, session.config))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        path = self.session.tree.relative(_path_of(collector))
        if collector.parent is None:
            # Before pytest 8, the session itself imports the `conftest.py` of each folder.
            outcome = yield
            if not outcome.excinfo and outcome.get_result().failed:
                self.session.start_loading(self.session.home)
                self._fail_collection(outcome.get_result())
                self.session.finish_loading()
            return
        if self._loading or path is None:
            yield
            return
        self._loading = True
        self.session.start_loading(path)
        outcome = yield
        if outcome.excinfo:
            self._fail_to_load(outcome.excinfo[1])
        elif outcome.get_result().failed:
            self._fail_collection(outcome.get_result())
        elif outcome.get_result().skipped:
            self.session.skipped(_skip_reason(outcome.get_result()))
        self.session.finish_loading()
        self._loading = False

    if int(pytest.__version__.partition(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            path = self.session.tree.relative(str(collection_path))
            return True if path and not path.endswith("__init__.py") and not self.session.may_need(path) else None

    def _fail_collection(self, report: Any) -> None:
        raised = getattr(getattr(report, "call", None), "excinfo", None)
        if raised:
            self._fail_to_load(raised.value)
        else:
            self.session.failed(failure.plain("The tests could not be collected", str(report.longrepr)))

    def _fail_to_load(self, error: BaseException) -> None:
        if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
            error = error.__cause__ or error.__context__ or error
        if isinstance(error, pytest.skip.Exception):
            self.session.skipped(str(error))
        else:
            self.session.failed_to_load(error)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Wrapper:
        collected = list(items)
        yield
        # `-m "not slow"` shapes the suite, but does not hide a test that the user asks for by name.
        kept = set(items)
        named = [item for item in collected if item not in kept and self.session.is_named(self._id(item))]
        unique = {self._id(item): item for item in named + items}
        planned = self.session.plan(unique.items())
        if not self.session.request.own or self.session.request.skip:
            items[:] = planned

    def _id(self, item: Any) -> TestId:
        """The node id will not do: it starts at pytest's rootdir, which moves with the arguments."""
        if item not in self._ids:
            chain = item.listchain()
            files = [index for index, node in enumerate(chain) if isinstance(node, pytest.File)]
            inner = chain[files[-1] + 1 :] if files else [item]
            path = _path_of(chain[files[-1]] if files else item)
            name = "::".join(node.name for node in inner if node.name != "()")
            self._ids[item] = (self.session.tree.relative(path) or os.path.basename(path), name)
        return self._ids[item]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Wrapper:
        self._compared = None
        self.session.start_test(self._id(item))
        outcome = yield
        if outcome.excinfo:
            self.session.failed(self.session.describe(outcome.excinfo[1]))
        self.session.finish_test()
        if nextitem is not None and not self.session.has_time_for(self._id(nextitem)):
            item.session.shouldstop = "the time for checking is used up"

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        # On their way out, pytest and Python would search everything that was collected for garbage, several times.
        gc.freeze()

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.session.could_not_start(excinfo.value)

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        self._compared = (op, left, right)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        report = (yield).get_result()
        if report.failed and call.excinfo:
            described = self._describe(call.excinfo.value, report)
            if call.when != "call":
                described["message"] = f"In {call.when}: {described['message']}"
            self.session.failed(described)

    def pytest_collectreport(self, report: Any) -> None:
        self._failed_reports += report.failed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> Wrapper:
        """A coverage threshold counts as one more failure, and a hook may set a status. Failing tests hide both."""
        yield
        if session.testsfailed > self._failed_reports or session.exitstatus not in (exitstatus, 0):
            self.session.emit("other_failure")

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._failed_reports += report.failed
        if self._has_workers:
            return
        is_subtest = hasattr(report, "context")
        if report.failed or report.outcome == "rerun":
            text = str(report.longrepr).strip()
            self.session.failed(failure.plain(text.rpartition("\n")[2], text))
        elif is_subtest:
            if report.skipped:
                self.session.skipped_subtest()
        elif hasattr(report, "wasxfail"):
            self.session.skipped(f"marked as an expected failure {report.wasxfail}".strip())
        elif report.skipped:
            self.session.skipped(_skip_reason(report))
        elif report.when == "call":
            self.session.passed()

    def _describe(self, error: BaseException, report: Any) -> Failure:
        described = self.session.describe(error)
        described["detail"] = re.sub(ADVICE, "", described["detail"])
        if isinstance(error, AssertionError) and self._compared:
            # pytest shortens both sides to a few dozen characters.
            op, left, right = self._compared
            if "..." in described["detail"]:
                described["detail"] += f"\nLeft of {op}: {show(left, 1200)}\nRight of {op}: {show(right, 1200)}"
        elif hasattr(report.longrepr, "reprlocation_lines"):
            described = self._describe_doctest(getattr(error, "failures", [error])[0], str(report.longrepr))
        elif isinstance(error, pytest.FixtureLookupError):
            described["message"] = described["detail"] = error.msg or f"fixture {error.argname!r} not found"
            if error.argname in PLUGIN_FIXTURES:
                package = PLUGIN_FIXTURES[error.argname]
                described["setup"] = f"the fixture `{error.argname}` is missing. Install {package}"
        elif "async def functions are not natively supported" in described["message"]:
            described["setup"] = "pytest cannot run this async test. Install pytest-asyncio or anyio, and mark the test"
        for title, text in report.sections:
            failure.add_output(described, title, text)
        return described

    def _describe_doctest(self, error: Any, account: str) -> Failure:
        example = error.example
        if hasattr(error, "exc_info"):
            described = self.session.describe(error.exc_info[1])
            described["detail"] = f">>> {example.source}{described['detail']}"
        else:
            message = f"{example.source.strip()} gave {error.got.strip()}, not {example.want.strip()}"
            described = failure.plain(message, account[account.rfind(">>> ") :])
        file = self.session.tree.source(error.test.filename or "<unknown>")
        if file and error.test.lineno is not None:
            line = error.test.lineno + example.lineno + 1
            described["frames"].insert(0, {"file": file, "line": line, "function": error.test.name, "locals": []})
        return described


def _skip_reason(report: Any) -> str:
    reason = str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr)
    return reason.partition("Skipped: ")[2] or reason

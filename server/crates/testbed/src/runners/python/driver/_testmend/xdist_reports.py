"""Reports on tests that pytest-xdist runs in its workers, from what they send to the first process."""

from __future__ import annotations

import os
import re
from typing import Any

import pytest

from . import failure
from .request import TestId
from .session import Session

MISSING_MODULE = re.compile(r"No module named '(\w+)'")


class XdistReports:
    """Tests overlap here, so each is reported whole. A failure is only text: a trial gives its values later."""

    def __init__(self, session: Session, config: Any) -> None:
        self._session = session
        self._root = str(config.rootdir)
        self._has_groups = config.getoption("dist") == "loadgroup"
        self._has_listed = False
        self._unsettled: set[TestId] = set()

    def _id(self, node: str) -> TestId:
        path, _, name = node.partition("::")
        if self._has_groups and name.rfind("@") > name.rfind("]"):
            name = name.rpartition("@")[0]
        relative = self._session.tree.relative(os.path.join(self._root, path))
        return (os.path.basename(path) if relative is None else relative, name)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if not self._has_listed:
            self._has_listed = True
            self._session.emit("listed", tests=[self._id(node) for node in ids])

    def pytest_collectreport(self, report: Any) -> None:
        for module in MISSING_MODULE.findall(str(report.longrepr)):
            self._session.note_missing(module)
        self._report(report)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._session.has_time_for(self._id(nodeid)):
            pytest.exit("the time for checking is used up")
        self._unsettled.add(self._id(nodeid))
        self._session.emit("started", test=self._id(nodeid))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._report(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        # If the run now hangs, it is for one of the others.
        self._unsettled.discard(self._id(nodeid))
        for test in sorted(self._unsettled)[:1]:
            self._session.emit("started", test=test)

    def _report(self, report: Any) -> None:
        test, text = self._id(report.nodeid), str(report.longrepr).strip()
        if report.failed or report.outcome == "rerun":
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", text.rpartition("\n")[2])
            self._session.emit("failed", test=test, **failure.plain(crash, text))
        elif hasattr(report, "context"):
            if report.skipped:
                self._session.emit("skipped_subtest", test=test)
        elif report.skipped or hasattr(report, "wasxfail"):
            self._session.emit("skipped", test=test, reason=getattr(report, "wasxfail", text))
        elif report.when == "call":
            self._session.emit("passed", test=test)

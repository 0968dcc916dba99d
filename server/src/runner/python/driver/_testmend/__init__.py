"""Runs tests as a request asks, and reports each step as a line of JSON."""

from __future__ import annotations

import os
import sys

from . import bytecode
from .request import Request
from .session import Session


def main(request_file: str) -> int:
    request = Request.load(request_file)
    driver = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != driver]
    bytecode.keep_private(request)
    return run(request)


def run(request: Request) -> int:
    """Runs once per process, from the current folder. Returns the framework's exit status."""
    session = Session(request)
    if request.framework == "unittest":
        from .unittest_run import run_tests
    else:
        from .pytest_run import run_tests
    # As under `python -m`, but only now, so that no file of the project can stand in for the framework.
    sys.path.insert(0, os.getcwd())
    status = run_tests(session)
    session.end()
    return status

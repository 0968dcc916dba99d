"""Runs tests as a request asks, and reports each step as a line of JSON."""

from __future__ import annotations

import gc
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

        bytecode.keep_out_of_plugins(request)
    # The framework's own objects are no garbage, and pytest looks for garbage several times over.
    gc.freeze()
    gc.enable()
    status = run_tests(session)
    session.end(status)
    return status

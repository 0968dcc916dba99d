"""Keeps compiled libraries out of the user's environment, without compiling them again on every run."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

from .request import Request


def keep_private(request: Request) -> None:
    # PYTHONPYCACHEPREFIX would do, but it also hides the bytecode that is already there: seconds on a first run.
    get_data, set_data = SourceFileLoader.get_data, SourceFileLoader.set_data
    shadow = () if request.is_control else (request.root + os.sep, sys.prefix + os.sep)
    exists = os.access  # Tests replace os.path.exists, and then import something.

    def private(path: str) -> str:
        is_library = path.endswith(".pyc") and not path.startswith(shadow)
        return request.bytecode + os.sep + path.replace(":", "") if is_library else path

    def read(loader: SourceFileLoader, path: str) -> bytes:
        ours = private(str(path))
        return get_data(loader, ours if exists(ours, os.R_OK) else path)

    def write(loader: SourceFileLoader, path: str, data: bytes, **options: Any) -> None:
        set_data(loader, private(path), data, **options)

    SourceFileLoader.get_data = read  # type: ignore[method-assign,assignment]
    SourceFileLoader.set_data = write  # type: ignore[method-assign,assignment]
    # pytest writes its own bytecode beside the tests.
    sys.dont_write_bytecode = request.is_control


def keep_out_of_plugins(request: Request) -> None:
    """pytest compiles its plugins in its own way, into their folders. Only a sandbox would stop that."""
    rewrite: Any = sys.modules.get("_pytest.assertion.rewrite")
    make = getattr(rewrite, "try_makedirs", None)
    if make:
        rewrite.try_makedirs = lambda folder: str(folder).startswith(request.root + os.sep) and make(folder)

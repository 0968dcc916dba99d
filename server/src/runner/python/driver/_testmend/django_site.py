"""What `manage.py test` does around unittest: the settings, the test environment and the test databases."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import unittest
from typing import Any

SETTINGS = "DJANGO_SETTINGS_MODULE"


class DjangoSite:
    def __init__(self) -> None:
        self._undo = contextlib.ExitStack()
        self._runner: Any = None

    def open(self) -> None:
        """Does nothing outside a Django site."""
        if not os.path.isfile("manage.py"):
            return
        with open("manage.py", encoding="utf-8", errors="replace") as file:
            named = re.search(rf"""{SETTINGS}['"]\]?\s*[,=]\s*['"]([\w.]+)""", file.read())
        if named:
            os.environ.setdefault(SETTINGS, named.group(1))
        if SETTINGS in os.environ:
            importlib.import_module("django").setup()
            settings = importlib.import_module("django.conf").settings
            kind = importlib.import_module("django.test.utils").get_runner(settings)
            self._runner = kind(verbosity=0, interactive=False)
            self._runner.setup_test_environment()

    def create_databases(self, cases: list[unittest.TestCase]) -> None:
        if self._runner:
            aliases = self._runner.get_databases(unittest.TestSuite(cases))
            self._undo.callback(self._runner.teardown_databases, self._runner.setup_databases(aliases=aliases))

    def close(self) -> None:
        self._undo.close()

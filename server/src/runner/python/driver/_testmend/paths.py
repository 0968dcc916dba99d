"""Tells the project's files from those of libraries."""

from __future__ import annotations

import os
import sys

LIBRARY_FOLDERS = {"site-packages", "dist-packages", "node_modules"}


class Tree:
    def __init__(self, root: str) -> None:
        self.root = root
        self._prefix = os.path.join(os.path.realpath(root), "")
        self._known: dict[str, str | None] = {}
        self._start = os.getcwd()
        interpreter = os.path.join(os.path.realpath(sys.base_prefix), "")
        self._own_interpreter = interpreter if interpreter.startswith(self._prefix) else None

    def source(self, filename: str) -> str | None:
        """The path from the root of a file that code was loaded from, if it is one of the project's."""
        if filename not in self._known:
            try:
                self._known[filename] = self._resolve(filename)
            except Exception:  # A test may have replaced the file system.
                return None
        return self._known[filename]

    def _resolve(self, filename: str) -> str | None:
        if filename.startswith("<"):
            return None
        real = os.path.realpath(os.path.join(self._start, filename))
        if not real.startswith(self._prefix) or (self._own_interpreter and real.startswith(self._own_interpreter)):
            return None
        parts = real[len(self._prefix) :].split(os.sep)
        return "/".join(parts) if LIBRARY_FOLDERS.isdisjoint(parts) and os.path.isfile(real) else None

    def relative(self, path: str) -> str | None:
        """The path from the root of a test file or folder, as it is spelled: links are not followed."""
        parts = os.path.relpath(path, self.root).split(os.sep)
        return None if parts[0] == ".." else "/".join(part for part in parts if part != ".")

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, path))

"""Tells the project's files from those of libraries."""

from __future__ import annotations

import os
import sys
from os import access, lstat
from stat import S_ISLNK

STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
LIBRARY_FOLDERS = {"site-packages", "dist-packages", "node_modules"}
ODD_SPELLINGS = [os.sep + ".", os.sep * 2, *filter(None, [os.altsep])]


class Tree:
    def __init__(self, root: str) -> None:
        self.root = root
        self._prefix = os.path.join(os.path.realpath(root), "")
        self._known: dict[str, str | None] = {}
        self._start = os.getcwd()

    def source(self, filename: str) -> str | None:
        """The path from the root of a file that code was loaded from, if it is one of the project's."""
        if filename not in self._known:
            try:
                self._known[filename] = self._resolve(filename)
            except Exception:  # A test may have replaced the file system.
                return None
        return self._known[filename]

    def _resolve(self, filename: str) -> str | None:
        """This runs inside tests, which may have mocked `os.path`, so the usual cases do without it."""
        # The venv's own `site-packages` holds links to the project.
        is_library = f"-packages{os.sep}" in filename and not filename.startswith(sys.prefix + os.sep)
        if is_library or filename.startswith(("<", STANDARD_LIBRARY)):
            return None
        real = filename if self._is_plain(filename) else os.path.realpath(os.path.join(self._start, filename))
        if not real.startswith(self._prefix) or not access(real, os.F_OK):
            return None
        parts = real[len(self._prefix) :].split(os.sep)
        return "/".join(parts) if LIBRARY_FOLDERS.isdisjoint(parts) else None

    def _is_plain(self, path: str) -> bool:
        """Whether the path lies in the project, and leads through no link."""
        inside = path[len(self._prefix) - 1 :]
        if not path.startswith(self._prefix) or any(odd in inside for odd in ODD_SPELLINGS):
            return False
        while len(path) > len(self._prefix):
            if access(path, os.F_OK) and S_ISLNK(lstat(path).st_mode):
                return False
            path = path.rpartition(os.sep)[0]
        return True

    def relative(self, path: str) -> str | None:
        """The path from the root of a test file or folder, as it is spelled: links are not followed."""
        try:
            parts = os.path.relpath(path, self.root).split(os.sep)
        except ValueError:  # It is on another drive.
            return None
        return None if parts[0] == ".." else "/".join(part for part in parts if part != ".")

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, path))

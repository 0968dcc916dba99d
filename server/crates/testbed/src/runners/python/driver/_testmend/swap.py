"""Replaces the code of functions in a running interpreter, so that an edit can be tried without a fresh import."""

from __future__ import annotations
import __future__

import functools
import gc
import importlib
import os
import sys
from collections import defaultdict
from types import CodeType, FunctionType
from typing import Iterator

real_path = functools.lru_cache(maxsize=None)(os.path.realpath)


class NeedsImport(Exception):
    """The edit cannot take effect in this process."""


class Functions:
    """The functions that exist, by file and by the line where they start."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, int], list[FunctionType]] = defaultdict(list)
        self._files: set[str] = set()
        self._swapped: list[tuple[FunctionType, CodeType]] = []
        self._index()

    def _index(self) -> None:
        for thing in gc.get_objects():
            if type(thing) is FunctionType:
                path = real_path(thing.__code__.co_filename)
                self._files.add(path)
                self._found[path, thing.__code__.co_firstlineno].append(thing)

    def at(self, path: str, code: CodeType) -> list[FunctionType]:
        found = self._found.get((path, code.co_firstlineno), [])
        return [function for function in found if function.__code__.co_name == code.co_name]

    def swap(self, path: str, before: str, after: str) -> None:
        """`before` and `after` hold one function each, on its own lines and inside its classes."""
        if path not in self._files:
            self._import(path)
        old = definitions_in(before, path)
        live = [self.at(path, code) for code in old]
        sample = next((function.__code__ for functions in live for function in functions), None)
        if sample is None:
            raise NeedsImport
        flags = sample.co_flags & __future__.annotations.compiler_flag
        new = list(definitions(compile(after, sample.co_filename, "exec", flags, dont_inherit=True)))
        for place, (code, functions) in enumerate(zip(old, live)):
            # Closures that decorators made on import are alive too, and need their part of the new code.
            rank = [other.co_name for other in old[:place]].count(code.co_name)
            namesakes = [other for other in new if other.co_name == code.co_name]
            for function in functions:
                if rank >= len(namesakes) or namesakes[rank].co_freevars != function.__code__.co_freevars:
                    raise NeedsImport
                self._swapped.append((function, function.__code__))
                function.__code__ = namesakes[rank]

    def restore(self) -> None:
        while self._swapped:
            function, code = self._swapped.pop()
            function.__code__ = code

    def _import(self, path: str) -> None:
        """Loads a module that only the tests themselves import."""
        for folder in sorted((real_path(folder) + os.sep for folder in sys.path), key=len, reverse=True):
            if path.startswith(folder):
                parts = os.path.splitext(path[len(folder) :])[0].split(os.sep)
                try:
                    importlib.import_module(".".join(part for part in parts if part != "__init__"))
                except Exception as error:
                    raise NeedsImport from error
                return self._index()


@functools.lru_cache(maxsize=None)
def definitions_in(source: str, path: str) -> list[CodeType]:
    return list(definitions(compile(source, path, "exec", dont_inherit=True)))


def definitions(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from definitions(constant)

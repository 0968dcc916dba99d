"""Records what some functions do during tests, so that edits which all pass can be told apart."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import signal
import sys
import zlib
from types import FrameType, FunctionType, GeneratorType
from typing import Any, Iterator

from .swap import Functions, real_path

CALLS_PER_TEST = 40
SAMPLES = 12
PROBE_SECONDS = 0.05
EFFECTS = ("open", "os.", "shutil.", "subprocess.", "socket.", "ctypes.", "sqlite3.", "signal.", "_thread.")


class Refused(BaseException):
    """A probe took too long, or reached outside the process."""


class Watch:
    """`places` are `{path, first, last, name}`: an outermost function's file, lines and name."""

    def __init__(self, places: list[dict[str, Any]], functions: Functions) -> None:
        # (place, from line, to line), where line 0 is outside the function.
        self.steps: set[tuple[int, int, int]] = set()
        # A checksum of what came out, for each test.
        self.values: dict[str, int] = {}
        self._places = places
        self._functions = functions
        self._place_of: dict[tuple[str, int], int | None] = {}
        self._samples: dict[str, tuple[int, FunctionType, dict[str, Any]]] = {}
        self._calls = [0] * len(places)
        self._test = 0

    @contextlib.contextmanager
    def during(self, test: int) -> Iterator[None]:
        self._test, self._calls = test, [0] * len(self._places)
        sys.settrace(self._enter if self._places else None)
        try:
            yield
        finally:
            sys.settrace(None)

    def _locate(self, file: str, line: int) -> int | None:
        for index, place in enumerate(self._places):
            if place["first"] <= line <= place["last"] and real_path(file) == place["path"]:
                return index
        return None

    def _enter(self, frame: FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        key = (code.co_filename, code.co_firstlineno)
        try:
            place = self._place_of[key]
        except KeyError:
            place = self._place_of[key] = self._locate(*key)
        if place is None:
            return None
        outermost = code.co_name == self._places[place]["name"]
        if outermost and len(self._samples) < SAMPLES * len(self._places):
            self._sample(place, frame)
        last = 0

        def follow(frame: FrameType, event: str, value: object) -> Any:
            nonlocal last
            if event != "exception":
                line = frame.f_lineno or 0 if event == "line" else 0
                self.steps.add((place, last, line))
                last = line
            if event == "return" and outermost and self._calls[place] < CALLS_PER_TEST:
                self._calls[place] += 1
                # A method's result is often what it did to its object.
                owner = frame.f_locals.get("self")
                name = f"test {self._test} {place}"
                self.values[name] = zlib.crc32(outline((value, owner), 4).encode(), self.values.get(name, 0))
            return follow

        return follow

    def _sample(self, place: int, frame: FrameType) -> None:
        code = frame.f_code
        functions = self._functions.at(self._places[place]["path"], code)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if functions and not code.co_flags & inspect.CO_COROUTINE and all(name in frame.f_locals for name in names):
            arguments = {name: copied(frame.f_locals[name]) for name in names}
            self._samples.setdefault(f"{place} {outline(arguments, 3)}", (place, functions[0], arguments))

    def probe(self) -> dict[str, int]:
        """Checksums of what the functions give for arguments next to those that the tests gave them."""

        def refuse(event: object, _: object) -> None:
            if not isinstance(event, str) or event.startswith(EFFECTS):
                raise Refused

        values = {}
        signal.signal(signal.SIGVTALRM, refuse)
        sys.addaudithook(refuse)
        for place, function, arguments in self._samples.values():
            for name, value in arguments.items():
                for neighbour in neighbours(value):
                    varied = {key: copied(item) for key, item in {**arguments, name: neighbour}.items()}
                    key = f"probe {place} {zlib.crc32(outline(varied, 3).encode())}"
                    with contextlib.suppress(Refused):
                        values[key] = zlib.crc32(outcome(function, varied).encode())
        return values


def outcome(function: FunctionType, arguments: dict[str, Any]) -> str:
    signal.setitimer(signal.ITIMER_VIRTUAL, PROBE_SECONDS)
    try:
        result = function(**arguments)
        return outline(list(itertools.islice(result, 20)) if isinstance(result, GeneratorType) else result, 4)
    except (Exception, SystemExit) as error:
        return type(error).__name__
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def neighbours(value: Any) -> list[Any]:
    if type(value) is bool:
        return [not value]
    if type(value) in (int, float):
        return [value + 1, value - 1, value * 3 + 1, 0]
    if type(value) in (str, bytes, list, tuple):
        return [value[1:], value[:-1], value[:1], value[:0], value[::-1], value[:50] * 2]
    return []


def copied(value: Any) -> Any:
    return value.copy() if type(value) in (list, dict, set) else value


def outline(value: Any, depth: int) -> str:
    """Describes a value without running any of its code, and without its address."""
    kind = type(value)
    if value is None or kind in (bool, float) or (kind is int and value.bit_length() < 2000):
        return repr(value)
    for base in (str, bytes):
        if issubclass(kind, base):
            return ascii(base.__getitem__(value, slice(2000)))
    if depth == 0:
        return ascii(kind.__name__)
    containers: tuple[Any, ...] = (list, tuple, set, frozenset, dict)
    for container in containers:
        if issubclass(kind, container):
            items = dict.items(value) if container is dict else container.__iter__(value)
            inner = depth if container is dict else depth - 1
            parts = [outline(item, inner) for item in itertools.islice(items, 24)]
            return f"{container.__name__}{container.__len__(value)}({','.join(parts)})"
    return ascii(kind.__name__) + outline(fields_of(value), depth - 1)


def fields_of(value: Any) -> dict[str, Any]:
    try:
        fields = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return fields if type(fields) is dict else {}

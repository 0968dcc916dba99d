"""Short descriptions of values that may be huge, endless or broken."""

from __future__ import annotations

import re
import reprlib
from itertools import islice
from types import FrameType
from typing import Any

ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
MAX_LOCALS = 16


class _Brief(reprlib.Repr):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self.maxlevel = 4
        self.maxstring = self.maxother = self.maxlong = limit
        items = max(limit // 12, 6)
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdeque = self.maxdict = items

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        # The inherited one sorts, and the order may be the bug.
        if level <= 0 and x:
            return "{...}"
        pairs = [f"{self.repr1(k, level - 1)}: {self.repr1(v, level - 1)}" for k, v in islice(x.items(), self.maxdict)]
        return "{" + ", ".join(pairs + ["..."] * (len(x) > self.maxdict)) + "}"

    def repr_instance(self, x: Any, level: int) -> str:
        # `<Order object>` says nothing; its attributes do.
        kind: Any = type(x)
        fields = getattr(x, "__dict__", None) if kind.__repr__ is object.__repr__ else None
        if not fields or level < self.maxlevel - 1:
            return super().repr_instance(x, level)
        shown = ", ".join(f"{name}={self.repr1(value, level - 1)}" for name, value in islice(fields.items(), 12))
        return f"<{type(x).__name__} {shown}>"


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} ... {text[-(limit // 3) :]}"


def show(value: object, limit: int = 200) -> str:
    try:
        return clip(ADDRESS.sub("", _Brief(limit).repr(value)), limit)
    except Exception:
        return f"<{type(value).__name__} that cannot be shown>"


def local_values(frame: FrameType) -> list[tuple[str, str]]:
    """A module's variables are left out: they are its imports and definitions."""
    if frame.f_locals is frame.f_globals:
        return []
    # pytest's rewritten assertions leave names such as `@py_assert1`.
    named = ((name, value) for name, value in list(frame.f_locals.items()) if str(name).isidentifier())
    telling = ((name, value) for name, value in named if not _is_machinery(value))
    return [(name, show(value)) for name, value in islice(telling, MAX_LOCALS)]


def _is_machinery(value: object) -> bool:
    modules = (str(kind.__module__) for kind in type(value).__mro__)
    return any(module.startswith(("_pytest.", "unittest.case")) for module in modules)

"""Describes an exception: what went wrong, and the project's frames on the way there."""

from __future__ import annotations

import traceback
from types import FrameType
from typing import Any, Dict, Iterable

from .paths import Tree
from .values import ADDRESS, clip, local_values

Failure = Dict[str, Any]

MAX_FRAMES = 12
MAX_RELATED = 4
MAX_EXPLANATION = 4000
MAX_OUTPUT = 1500


def plain(message: str, detail: str = "") -> Failure:
    return {"message": clip(message, 400), "detail": clip(detail, MAX_EXPLANATION), "frames": []}


def describe(error: BaseException, tree: Tree, original: str) -> Failure:
    related = _related(error)
    explanation = _explain(error)
    failure = plain(_headline(error), explanation)
    stack = list(traceback.walk_tb(error.__traceback__))
    if stack and not isinstance(error, (AssertionError, SyntaxError, ImportError)):
        failure["detail"] += _library_origin(stack[-1], tree)
    for relation, other in related:
        failure["detail"] += f"\n{relation}: {clip(_explain(other), 800)}"
        stack += traceback.walk_tb(other.__traceback__)
    failure["frames"] = frames(stack, tree)

    for one in [error, *(other for _, other in related)]:
        if isinstance(one, SyntaxError):
            file = tree.source(one.filename or "<unknown>")
            if file:
                failure["frames"].append({"file": file, "line": one.lineno or 1, "function": "<module>", "locals": []})
        elif isinstance(one, ModuleNotFoundError) and one.name:
            from .missing import remedy

            failure["setup"] = remedy(one.name, tree, original)
    return failure


def frames(stack: Iterable[tuple[FrameType, int]], tree: Tree) -> list[dict[str, Any]]:
    """Outermost first. Of a deep recursion, the start and the end."""
    own = list(dict.fromkeys((frame, line) for frame, line in stack if tree.source(frame.f_code.co_filename)))
    if len(own) > MAX_FRAMES:
        own = own[: MAX_FRAMES // 2] + own[-MAX_FRAMES // 2 :]
    return [
        {
            "file": tree.source(frame.f_code.co_filename),
            "line": line or frame.f_code.co_firstlineno,
            "function": getattr(frame.f_code, "co_qualname", frame.f_code.co_name),
            "locals": local_values(frame),
        }
        for frame, line in own
    ]


def add_output(failure: Failure, title: str, text: str) -> None:
    if text.strip():
        failure["detail"] += f"\n{title}:\n{clip(text, MAX_OUTPUT).rstrip()}"


def _explain(error: BaseException) -> str:
    return ADDRESS.sub("", clip("".join(traceback.format_exception_only(type(error), error)), 20_000)).rstrip()


def _headline(error: BaseException) -> str:
    try:
        text = clip(str(error), 2000).strip().partition("\n")[0]
    except Exception:
        text = ""
    name = type(error).__name__
    return ADDRESS.sub("", text if text.startswith("assert ") else f"{name}: {text}" if text else name)


def _library_origin(innermost: tuple[FrameType, int], tree: Tree) -> str:
    frame = innermost[0]
    module = str(frame.f_globals.get("__name__", ""))
    if tree.source(frame.f_code.co_filename) or module.startswith(("_pytest", "_testmend", "unittest.case")):
        return ""
    return f"\nRaised in {module}.{frame.f_code.co_name}"


def _related(error: BaseException) -> list[tuple[str, BaseException]]:
    """Causes, and the members of exception groups."""
    found = [("", error)]
    for _, one in found:
        members = getattr(one, "exceptions", ()) if "ExceptionGroup" in type(one).__name__ else ()
        links = [("In the group", member) for member in members]
        if one.__cause__ is not None:
            links.append(("Caused by", one.__cause__))
        elif one.__context__ is not None and not one.__suppress_context__:
            links.append(("While handling", one.__context__))
        found += [link for link in links if all(link[1] is not seen for _, seen in found)]
        if len(found) > MAX_RELATED:
            break
    return found[1 : MAX_RELATED + 1]

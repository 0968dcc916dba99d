#!/usr/bin/env python3
"""Plants everyday slips in real libraries, at random, and keeps those that the library's own suite catches.

It works forwards from correct code on Python's `ast`, and shares no code or table with the search that is to undo it.
Kinds and libraries take turns; the place is drawn from all that fit. A seed's slips are kept in `.tools/cases/slips/`.

    slips.py SEED COUNT
"""

from __future__ import annotations

import ast
import functools
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cases

LIBRARIES = [
    "sqlparse-0.5.1-stripws-parenthesis",
    "click-8.2.2-get-error-hint",
    "humanize-4.16.0-natural-list",
    "marshmallow-3.11.1-deserialize",
    "tabulate-0.8.10-afterpoint",
    "boltons-26.0.0-insert",
    "jinja2-3.1.5-do-int",
    "tomlkit-0.11.8-parse-string",
]
ATTEMPTS = 4

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A node of the correct code, and the text that the slip has in its place.
Swaps = Iterator[tuple[ast.expr | ast.stmt, str]]


@dataclass(frozen=True)
class Slip:
    case: str
    kind: str
    file: str
    line: int
    start: int
    end: int
    text: str
    target: str = ""

    def planted(self, good: bytes) -> bytes:
        return good[: self.start] + self.text.encode() + good[self.end :]


class Source:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.tree = ast.parse(data)
        self.starts = [0, *itertools.accumulate(map(len, data.splitlines(keepends=True)))]
        self.functions = [node for node in ast.walk(self.tree) if isinstance(node, Function)]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = self.starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        return self.starts[node.lineno - 1] + node.col_offset, end

    def text(self, node: ast.expr | ast.stmt) -> str:
        return self.data[slice(*self.span(node))].decode()

    def rewritten(self, node: ast.expr | ast.stmt, left: ast.expr, right: ast.expr, old: str, new: str) -> str:
        """`node`, with `new` for `old` between two of its parts."""
        (start, end), first, last = self.span(node), self.span(left)[1], self.span(right)[0]
        between = self.data[first:last].decode().replace(old, new, 1)
        return self.data[start:first].decode() + between + self.data[last:end].decode()


def body(function: Function) -> Iterator[ast.AST]:
    return (node for statement in function.body for node in ast.walk(statement))


def operators(table: dict[type, tuple[str, str]]) -> Callable[[Source, Function], Swaps]:
    def plant(source: Source, function: Function) -> Swaps:
        for node in body(function):
            match node:
                case (
                    ast.Compare(left, [op], [right])
                    | ast.BinOp(left, op, right)
                    | ast.BoolOp(op, [left, right])
                    | ast.AugAssign(left, op, right)
                ) if type(op) in table:
                    yield node, source.rewritten(node, left, right, *table[type(op)])

    return plant


def negation(source: Source, function: Function) -> Swaps:
    yield from operators({ast.Is: ("is", "is not"), ast.IsNot: ("is not", "is"), ast.NotIn: ("not in", "in")})(
        source, function
    )
    for node in body(function):
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            yield node, source.text(node)[4:]


def off_by_one(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
                yield node, source.text(left)
            case ast.Constant(int(value)) if type(value) is int and value < 10:
                yield node, str(value + 1)
            case ast.Slice(upper=ast.Name() | ast.Call() as bound) | ast.Call(ast.Name("range"), [ast.Name() as bound]):
                yield bound, f"{source.text(bound)} - 1"


def rounding(source: Source, function: Function) -> Swaps:
    yield from operators({ast.FloorDiv: ("//", "/"), ast.Div: ("/", "//")})(source, function)
    for node in body(function):
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Name)
            and node.func.id == "round"
            and len(node.args) == 1
        ):
            yield node.func, "int"


def swapped_arguments(source: Source, function: Function) -> Swaps:
    for node in body(function):
        if isinstance(node, ast.Call) and source.text(node.func) not in ("isinstance", "getattr", "hasattr"):
            for first, second in itertools.pairwise(node.args):
                (start, end), (a, b), (c, d) = source.span(node), source.span(first), source.span(second)
                data = source.data
                yield node, (data[start:a] + data[c:d] + data[b:c] + data[a:b] + data[d:end]).decode()


def wrong_variable(source: Source, function: Function) -> Swaps:
    names = [node for node in body(function) if isinstance(node, ast.Name)]
    since = {argument.arg: 0 for argument in function.args.args if argument.arg not in ("self", "cls")}
    for name in names:
        if isinstance(name.ctx, ast.Store) and name.id != "_":
            since[name.id] = min(name.lineno, since.get(name.id, name.lineno))
    for name in names:
        if isinstance(name.ctx, ast.Load) and name.id in since:
            yield from ((name, other) for other, line in since.items() if line < name.lineno)


def wrong_field(source: Source, function: Function) -> Swaps:
    owner = next(
        (node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef) and function in node.body), None
    )
    fields = [
        node
        for node in ast.walk(owner or function)
        if isinstance(node, ast.Attribute) and source.text(node.value) == "self"
    ]
    stored = sorted({node.attr for node in fields if isinstance(node.ctx, ast.Store)})
    for node in body(function):
        if (
            node in fields
            and isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Load)
            and node.attr in stored
        ):
            yield from ((node, f"self.{other}") for other in stored)


def wrong_key(source: Source, function: Function) -> Swaps:
    keys = []
    for node in body(function):
        match node:
            case ast.Subscript(_, ast.Constant(str()) as key) | ast.Call(
                ast.Attribute(_, "get"), [ast.Constant(str()) as key, *_]
            ):
                keys.append(key)
    for key in keys:
        yield from ((key, source.text(other)) for other in keys)
        yield key, source.text(key)[:-2] + source.text(key)[-1]


def sibling(source: Source, function: Function) -> Swaps:
    pairs = "min:max any:all startswith:endswith lstrip:rstrip strip:rstrip append:extend lower:upper keys:values"
    pairs += " split:rsplit find:rfind ljust:rjust match:search sorted:list partition:rpartition"
    other = {one: two for pair in pairs.split() for one, two in itertools.permutations(pair.split(":"))}
    for node in body(function):
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name) as callee) if name in other:
                yield callee, source.text(callee).removesuffix(name) + other[name]


def falsy(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                yield node, ("not " if isinstance(op, ast.Is) else "") + source.text(left)


def missing_guard(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.If(
                ast.UnaryOp(ast.Not(), ast.Name())
                | ast.Compare(ast.Name(), [ast.Is() | ast.Eq()], [ast.Constant(None | 0)]),
                [ast.Return() | ast.Continue()],
                [],
            ):
                yield node, ""


def forgotten(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.Await(value):
                yield node, source.text(value)
            case ast.Return(ast.Call() as value):
                yield node, source.text(value)
            case ast.Assign([ast.Name(name)], ast.Call() as value) if re.search(rf"\b{name}\b", source.text(value)):
                yield node, source.text(value)


def wrong_block(source: Source, function: Function) -> Swaps:
    for node in ast.walk(function):
        statements = getattr(node, "body", None)
        for first, second in itertools.pairwise(statements if isinstance(statements, list) else []):
            if (
                isinstance(first, ast.For | ast.While | ast.If)
                and not first.orelse
                and second.lineno == second.end_lineno
            ):
                yield second, "    " + source.text(second)


def misspelt(source: Source, function: Function) -> Swaps:
    for node in body(function):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            text = source.text(node)
            if re.search(r"[a-z]{5}$", text):
                yield node, text[:-3] + text[-2] + text[-3] + text[-1]


KINDS: dict[str, Callable[[Source, Function], Swaps]] = {
    "boundary": operators({ast.Lt: ("<", "<="), ast.LtE: ("<=", "<"), ast.Gt: (">", ">="), ast.GtE: (">=", ">")}),
    "operator": operators(
        {ast.Add: ("+", "-"), ast.Sub: ("-", "+"), ast.And: ("and", "or"), ast.Or: ("or", "and"), ast.Eq: ("==", "!=")}
    ),
    **{plant.__name__: plant for plant in (negation, off_by_one, rounding, swapped_arguments, wrong_variable)},
    **{plant.__name__: plant for plant in (wrong_field, wrong_key, sibling, falsy, missing_guard, forgotten)},
    **{plant.__name__: plant for plant in (wrong_block, misspelt)},
}


def possible(case: cases.Case, project: Path, kind: str) -> list[list[Slip]]:
    """Every slip of this kind, grouped by place."""
    main = project / case.file
    folder = project / case.pythonpath / case.package
    places: dict[tuple[str, int], list[Slip]] = {}
    for path in sorted(folder.rglob("*.py")) if folder.is_dir() else [main]:
        source, file = Source(path.read_bytes()), str(path.relative_to(project))
        for function in source.functions:
            for node, text in KINDS[kind](source, function):
                start, end = source.span(node)
                if text != source.text(node):
                    places.setdefault((file, start), []).append(
                        Slip(case.id, kind, file, node.lineno, start, end, text)
                    )
    return list(places.values())


def pytest(project: Path, *arguments: str) -> str:
    command = [str(project / ".venv/bin/python"), "-m", "pytest", "-q", "--tb=no", "--color=no", "-rfE", *arguments]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=90).stdout


@functools.cache
def already_broken(project: Path, *arguments: str) -> list[str]:
    """Arguments that leave out the test files which fail without any slip, as some do under a newer pytest."""
    output = pytest(project, "--continue-on-collection-errors", *arguments)
    if not re.search(r"\d passed", output):
        sys.exit(f"No test of {project.name} passes, so no slip could be caught:\n{output}")
    return [f"--ignore={file}" for file in re.findall(r"(?m)^(?:FAILED|ERROR) ([^\s:]+)", output)]


def caught_by(case: cases.Case, project: Path, slip: Slip) -> str | None:
    """The first test that fails with the slip. One that breaks the import or hangs the suite is not used."""
    path = project / slip.file
    good = path.read_bytes()
    left_out = already_broken(project, *case.test_args)
    path.write_bytes(slip.planted(good))
    try:
        for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
            stale.unlink()
        output = pytest(project, "-x", *case.test_args, *left_out)
    except subprocess.TimeoutExpired:
        return None
    finally:
        path.write_bytes(good)
        for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
            stale.unlink()
    failed = re.search(r"^FAILED (\S+?::[^\s\[]+(?:\[.*?\])?)(?: - .*)?$", output, re.MULTILINE)
    return failed[1] if failed else None


def plant(seed: int, count: int) -> list[Slip]:
    kept = cases.STORE / "slips" / f"{seed}.json"
    slips = [Slip(**row) for row in json.loads(kept.read_text())] if kept.exists() else []
    known = cases.load()
    with tempfile.TemporaryDirectory() as scratch:
        while len(slips) < count:
            turn, used = len(slips), {(slip.file, slip.start) for slip in slips}
            kind, draw = list(KINDS)[turn % len(KINDS)], random.Random(f"{seed} {turn}")
            for shift in itertools.count(turn + seed):
                case = known[LIBRARIES[shift % len(LIBRARIES)]]
                project = Path(scratch, case.package)
                if not project.exists():
                    case.copy(project, buggy=False)
                places = possible(case, project, kind)
                drawn = (draw.choice(place) for place in draw.sample(places, min(ATTEMPTS, len(places))))
                tried = (
                    (slip, caught_by(case, project, slip)) for slip in drawn if (slip.file, slip.start) not in used
                )
                if found := next(((slip, target) for slip, target in tried if target), None):
                    slips.append(replace(found[0], target=found[1]))
                    break
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(json.dumps([asdict(slip) for slip in slips], indent=1))
    return slips[:count]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: slips.py SEED COUNT")
    print(f"{len(plant(int(sys.argv[1]), int(sys.argv[2])))} slips are ready")

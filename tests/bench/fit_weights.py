"""Fits the search's weights, rewrites their table, and prints what each of them is worth.

Slips are planted in Python's standard library, which has no part in any other benchmark. No test is run: a logistic
regression learns to tell the edit that undoes a slip from the other edits of its line and of a few lines beside it.

    tests/venv fitting scikit-learn && cargo build --release --example list_edits
    .tools/fitting/bin/python tests/bench/fit_weights.py target/release/examples/list_edits
"""

from __future__ import annotations

import ast
import itertools
import json
import random
import statistics
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.feature_extraction import DictVectorizer  # type: ignore[import-not-found]
from sklearn.linear_model import LogisticRegression  # type: ignore[import-not-found]

from slips import KINDS, Function, Source, Swaps, body, operators

TABLE = Path(__file__).resolve().parents[2] / "server/crates/search/src/weights.txt"
FITTED = "# The rest is fitted.\n"
# The kinds of the benchmark are taken to be equally common, and the further ones a quarter as common.
SLIPS_OF_A_KIND = 120
LARGEST_FILE = 30_000
OTHER_LINES = 3

Planter = Callable[[Source, Function], Swaps]
Signs = dict[str, float]


def wrong_word(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.Constant(bool(value)):
                yield node, str(not value)
            case ast.Break() | ast.Continue():
                yield node, "continue" if isinstance(node, ast.Break) else "break"


def stray_not(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.If(ast.Name() | ast.Call() as condition):
                yield condition, f"not {source.text(condition)}"


def missing_for_empty(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.If(ast.UnaryOp(ast.Not(), ast.Name(name)) as condition):
                yield condition, f"{name} is None"


def lost_one(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
                yield node, source.text(left)


def wrong_number(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.Constant(int(value)) if type(value) is int and value > 0:
                yield node, str(value - 1)
            case ast.Subscript(_, ast.Name() as position):
                yield position, f"{position.id} + 1"


def lost_brackets(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.BinOp(ast.BinOp(op=ast.Add() | ast.Sub()) as inner, ast.Mult() | ast.Div() | ast.FloorDiv()):
                yield node, source.text(node).replace(f"({source.text(inner)})", source.text(inner))


def left_out(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.Call(keywords=[*_, ast.keyword(name, ast.Name(value))]) if name == value:
                yield node, source.text(node).replace(f", {name}={name})", ")")
            case ast.Call(ast.Attribute(attr="lower" | "strip" | "items" | "copy") as method, [], []):
                yield node, source.text(method)


def lost_exit(source: Source, function: Function) -> Swaps:
    for node in ast.walk(function):
        match node:
            case ast.FunctionDef(body=[_, *_, ast.Return(ast.Name()) as last]):
                yield last, ""
            case ast.Raise(ast.Call() as error):
                yield node, source.text(error)


def wrong_level(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.Attribute(ast.Attribute(ast.Name() as outer) as owner) | ast.Subscript(
                ast.Subscript(ast.Name() as outer) as owner
            ):
                yield owner, source.text(outer)


def wrong_constant(source: Source, function: Function) -> Swaps:
    constants = [node for node in body(function) if isinstance(node, ast.Name) and node.id.isupper()]
    yield from ((node, other.id) for node, other in itertools.pairwise(constants))


def wrong_order(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.BinOp(ast.Name() as first, ast.Sub() | ast.Div(), ast.Name() as second) | ast.Tuple(
                [ast.Name() as first, ast.Name() as second]
            ):
                yield (
                    node,
                    source.text(node).replace(first.id, "\0").replace(second.id, first.id).replace("\0", second.id),
                )


def misplaced(source: Source, function: Function) -> Swaps:
    for node in body(function):
        match node:
            case ast.For(body=[_, *_, last], orelse=[]) if last.lineno == last.end_lineno:
                yield last, f"\n{' ' * node.col_offset}{source.text(last)}"
            case ast.For(body=[ast.Assign(value=ast.Constant() | ast.List([])) as first, _, *_]):
                loop = source.text(node).replace(source.text(first), "", 1)
                yield node, f"{source.text(first)}\n{' ' * node.col_offset}{loop}"


FURTHER: list[Planter] = [
    operators({ast.Lt: ("<", ">"), ast.Gt: (">", "<"), ast.GtE: (">=", "<="), ast.Mult: ("*", "/")}),
    operators({ast.Add: ("+=", "=")}),
    *(
        wrong_word,
        wrong_number,
        lost_brackets,
        left_out,
        lost_exit,
        wrong_level,
        wrong_constant,
        wrong_order,
        misplaced,
    ),
    *(stray_not, missing_for_empty, lost_one, lost_one),
]


@dataclass
class Sample:
    file: Path
    good: bytes
    slipped: bytes
    lines: list[int]


def planted(chance: random.Random) -> Iterator[Sample]:
    library = Path(sysconfig.get_path("stdlib"))
    left_out_folders = {"test", "tests", "site-packages", "idlelib", "lib2to3", "encodings"}
    files = [it for it in sorted(library.rglob("*.py")) if not left_out_folders & set(it.relative_to(library).parts)]
    sources = {file: Source(file.read_bytes()) for file in files if file.stat().st_size < LARGEST_FILE}
    # A misspelt name is found from the failure, which these samples lack.
    usual = [(plant, SLIPS_OF_A_KIND) for kind, plant in KINDS.items() if kind != "misspelt"]
    functions = [(file, function) for file, source in sources.items() for function in source.functions]
    for plant, wanted in usual + [(plant, SLIPS_OF_A_KIND // 4) for plant in FURTHER]:
        chance.shuffle(functions)
        for file, function in functions:
            source = sources[file]
            swaps = [(node, text) for node, text in plant(source, function) if text != source.text(node)]
            if swaps and (wanted := wanted - 1) >= 0:
                (node, text), span = chance.choice(swaps), range(function.lineno + 1, (function.end_lineno or 0) + 1)
                start, end = source.span(node)
                lines = [node.lineno, node.lineno + (not text.strip() or "\n" in text), node.lineno - (not text)]
                lines += chance.sample(span, min(OTHER_LINES, len(span)))
                yield Sample(file, source.data, source.data[:start] + text.encode() + source.data[end:], lines)
            elif wanted <= 0:
                break


def labelled(program: str, samples: list[Sample]) -> list[list[tuple[Signs, bool]]]:
    """For each sample, the signs of every edit and whether it undoes the slip."""
    asked = "".join(
        json.dumps({"path": "a.py", "text": it.slipped.decode(), "lines": it.lines}) + "\n" for it in samples
    )
    answers = subprocess.run([program], input=asked, stdout=subprocess.PIPE, text=True, check=True).stdout

    def undoes(sample: Sample, start: int, end: int, text: str) -> bool:
        edited = sample.slipped[:start] + text.encode() + sample.slipped[end:]
        return edited == sample.good or (is_layout(start, end, text) and same(edited, sample.good))

    def is_layout(start: int, end: int, text: str) -> bool:
        return "\n" in text or (start == end and text.isspace())

    def same(one: bytes, other: bytes) -> bool:
        return list(filter(bytes.strip, one.splitlines())) == list(filter(bytes.strip, other.splitlines()))

    return [
        [(dict(signs), undoes(sample, start, end, text)) for start, end, text, signs in json.loads(answer)]
        for sample, answer in zip(samples, answers.splitlines(), strict=True)
    ]


def fit(groups: list[list[tuple[Signs, bool]]]) -> Signs:
    """Scaled so that the right edit has odds of 1 in the median."""
    rows, names = [row for group in groups for row in group], DictVectorizer()
    model: Any = LogisticRegression(C=2, max_iter=500)
    model.fit(names.fit_transform([signs for signs, _ in rows]), [is_right for _, is_right in rows])
    weights: Signs = dict(zip(names.feature_names_, model.coef_[0], strict=True))
    middle = statistics.median(score(weights, signs) for signs, is_right in rows if is_right)
    kinds = {next(iter(signs)) for signs, _ in rows}
    return {sign: weight - middle * (sign in kinds) for sign, weight in weights.items()}


def score(weights: Signs, signs: Signs) -> float:
    return sum(weights.get(sign, 0) * amount for sign, amount in signs.items())


def ranked_first(weights: Signs, groups: list[list[tuple[Signs, bool]]]) -> int:
    return sum(max(group, key=lambda row: score(weights, row[0]))[1] for group in groups if group)


def main() -> None:
    chance = random.Random(1)
    groups = labelled(sys.argv[1], list(planted(chance)))
    weights = fit(groups)
    set_by_hand = TABLE.read_text().split(FITTED)[0]
    TABLE.write_text(set_by_hand + FITTED + "".join(f"{weight:6.2f} {sign}\n" for sign, weight in weights.items()))

    found = [group for group in groups if any(is_right for _, is_right in group)]
    first = ranked_first(weights, found)
    print(f"{len(groups)} slips; an edit undoes {len(found)}, and is the likeliest for {first}")
    kinds = Counter(next(iter(signs)) for group in groups for signs, _ in group)
    undone = Counter(next(iter(signs)) for group in groups for signs, is_right in group if is_right)
    for kind, edits in kinds.most_common():
        print(f"{kind}: {edits} edits, {undone[kind]} right")
    for sign in sorted(weights.keys() - kinds.keys()):
        holding = [group for group in found if any(sign in signs for signs, _ in group)]
        print(f"{sign}: puts {ranked_first(weights, holding) - ranked_first(weights | {sign: 0}, holding)} more first")


if __name__ == "__main__":
    main()

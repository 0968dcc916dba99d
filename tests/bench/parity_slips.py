"""Finds two slips for a project: one that fails a target, and one that the own command notices but the target does not.

Only the own command judges them, so they are the same for every build of testmend.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import random
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import slips
from parity_projects import Checkout, Unusable
from parity_reports import OwnRun, run_own

ATTEMPTS = 40
# A slip that fails more of the suite than this is not a small one.
LARGEST_SHARE = 0.7
SWAPS = {
    " == ": " != ",
    " != ": " == ",
    " === ": " !== ",
    " !== ": " === ",
    " && ": " || ",
    " || ": " && ",
    " > ": " <= ",
    " + ": " - ",
    " true": " false",
    " false": " true",
}


@dataclass(frozen=True)
class Slip:
    file: str
    line: int
    # Offsets in the bytes of the correct file.
    start: int
    end: int
    text: str

    def planted(self, checkout: Checkout) -> dict[str, bytes]:
        """The changed file. The checkout must be as it was released."""
        good = (checkout.root / self.file).read_bytes()
        return {self.file: good[: self.start] + self.text.encode() + good[self.end :]}


@dataclass(frozen=True)
class Plan:
    first: Slip
    second: Slip
    target: str
    # What fails with the first slip. Every other test passes.
    failing: list[str]


@contextlib.contextmanager
def changed(checkout: Checkout, files: Mapping[str, bytes]) -> Iterator[None]:
    before = {name: (checkout.root / name).read_bytes() for name in files}
    try:
        write(checkout, files)
        yield
    finally:
        write(checkout, before)


def write(checkout: Checkout, files: Mapping[str, bytes]) -> None:
    checkout.write(files)
    # Python takes a file with the same size and the same second for unchanged.
    for path in (checkout.root / name for name in files):
        for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
            stale.unlink()


def python_slips(file: str, data: bytes) -> Iterator[Slip]:
    source = slips.Source(data)
    for function, kind in itertools.product(source.functions, ("operator", "negation")):
        for node, text in slips.KINDS[kind](source, function):
            yield Slip(file, node.lineno, *source.span(node), text)


def text_slips(file: str, data: bytes) -> Iterator[Slip]:
    """For the languages with C's operators. Rust's inline tests and doctests are left alone."""
    offset, before_tests = 0, re.split(rb"#\[test\]|#\[cfg\(test\)\]\s+mod \w+ \{", data)[0]
    for number, line in enumerate(before_tests.splitlines(keepends=True), 1):
        code = re.split(rb"//|/\*|^\s*\*", line)[0]
        for old, new in SWAPS.items():
            if (column := code.find(old.encode())) >= 0:
                yield Slip(file, number, offset + column, offset + column + len(old), new)
        offset += len(line)


def candidates(checkout: Checkout, seed: int) -> list[Slip]:
    found: list[Slip] = []
    for path in sorted(checkout.root.glob(checkout.spec.sources)):
        if "test" not in path.stem:
            find = python_slips if path.suffix == ".py" else text_slips
            found += find(str(path.relative_to(checkout.root)), path.read_bytes())
    random.Random(f"{seed} {checkout.spec.name}").shuffle(found)
    return found[:ATTEMPTS]


def caught(checkout: Checkout, green: OwnRun, seed: int, timeout: float) -> Iterator[tuple[Slip, frozenset[str]]]:
    """Slips that fail some tests and stop none from running, each with those tests."""
    for slip in candidates(checkout, seed):
        with changed(checkout, slip.planted(checkout)):
            run = run_own(checkout, timeout)
            # A script's later steps do not run after a failure.
            is_whole = run.passed | run.failed == green.passed or (checkout.spec.registry == "npm" and run.passed)
            is_small = 0 < len(run.failed) <= LARGEST_SHARE * len(green.passed) and run.failed <= green.passed
            is_steady = is_whole and is_small and run_own(checkout, timeout).failed == run.failed
        if is_steady:
            yield slip, run.failed


def appended_slip(checkout: Checkout, file: str) -> Slip:
    good = (checkout.root / file).read_bytes()
    slip = Slip(file, good.count(b"\n") + 1, len(good), len(good), checkout.spec.appended)
    with changed(checkout, slip.planted(checkout)):
        run = run_own(checkout)
    if run.status == 0 or run.failed:
        raise Unusable("the `appended` code must fail the own command, and no test")
    return slip


def search(checkout: Checkout, green: OwnRun, seed: int) -> Plan:
    started = time.monotonic()
    run_own(checkout)
    timeout = 10 + 3 * (time.monotonic() - started)
    earlier: list[tuple[Slip, frozenset[str]]] = []
    for slip, failed in caught(checkout, green, seed, timeout):
        if checkout.spec.appended:
            return Plan(slip, appended_slip(checkout, slip.file), min(failed), sorted(failed))
        for other, other_failed in earlier:
            # The second slip must break a test that the first leaves passing, or the bad patch would be no worse.
            if other_failed - failed and failed - other_failed:
                return Plan(other, slip, min(other_failed - failed), sorted(other_failed))
        earlier.append((slip, failed))
    raise Unusable(f"no two slips in {checkout.spec.sources} fail different tests; try another --seed")


def plan(checkout: Checkout, green: OwnRun, seed: int) -> Plan:
    kept = checkout.base / f"slips-{seed}.json"
    inputs = [checkout.spec.command, checkout.spec.sources, checkout.spec.appended]
    if not kept.exists() or json.loads(kept.read_text())["inputs"] != inputs:
        kept.write_text(json.dumps(asdict(search(checkout, green, seed)) | {"inputs": inputs}, indent=1))
    row = json.loads(kept.read_text())
    return Plan(Slip(**row["first"]), Slip(**row["second"]), row["target"], row["failing"])

"""Checks on real projects that testmend sees the tests and verdicts of the project's own command, offers nothing
while they pass, and calls a patch `fixed` exactly when that command agrees. Exits with 1 on any difference.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import parity_check
import parity_projects
import parity_slips
from parity_check import FALSE_FIXED, REFUSED_THOUGH_RIGHT, Row
from parity_projects import Checkout, Spec, Unusable
from parity_reports import run_own
from support import BINARY

PROBLEMS_SHOWN = 12


def measure(checkout: Checkout, row: Row, seed: int, only_prepare: bool) -> None:
    checkout.install()
    green = run_own(checkout)
    if green.status != 0 or green.failed or not green.passed:
        raise Unusable(f"`{checkout.spec.command}` is not green:\n{green.output[-2000:]}")
    row.tests = len(green.passed)
    plan = parity_slips.plan(checkout, green, seed)
    if not only_prepare:
        parity_check.check(checkout, row, green, plan)


def measure_and_print(spec: Spec, args: argparse.Namespace) -> Row:
    checkout, row, started = Checkout(spec, args.work.resolve()), Row(spec), time.monotonic()
    try:
        measure(checkout, row, args.seed, args.prepare)
    except (Unusable, subprocess.CalledProcessError) as problem:
        row.problems.append(f"could not be measured: {problem}")
    state = "DIFFERS" if row.problems else "ready" if args.prepare else "same"
    lines = [f"{spec.name}: {state} ({row.tests} tests, {time.monotonic() - started:.0f} s)"]
    shown = row.problems if args.verbose else row.problems[:PROBLEMS_SHOWN]
    lines += [f"    {problem}" for problem in shown]
    if hidden := len(row.problems) - len(shown):
        lines.append(f"    and {hidden} more, which --verbose lists")
    if row.problems:
        lines.append(f"    The project, its slips and the traces are in {checkout.base}")
    print("\n".join(lines), flush=True)
    return row


def print_table(rows: list[Row]) -> None:
    print("\n| Project | Own command | Tests | Verdicts that differ | Patch on green | Good patch | Bad patch |")
    print("|---|---|--:|--:|---|---|---|")
    for row in rows:
        project = f"{row.spec.package} {row.spec.version} | `{row.spec.command}`"
        patches = f"{row.on_green} | {row.good_patch} | {row.bad_patch}"
        print(f"| {project} | {row.tests:,} | {row.verdict_differences:,} | {patches} |")
    tests, differences = sum(row.tests for row in rows), sum(row.verdict_differences for row in rows)
    print(f"| **All {len(rows)}** | | **{tests:,}** | **{differences:,}** | | | |")
    cells = [cell for row in rows for cell in (row.good_patch, row.bad_patch)]
    print(f"\nFalse `fixed`: {cells.count(FALSE_FIXED)}. Right patches refused: {cells.count(REFUSED_THOUGH_RIGHT)}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/parity", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these projects, or those of these runners")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="projects at once")
    parser.add_argument("--prepare", action="store_true", help="only install the projects and find their slips")
    parser.add_argument("--seed", type=int, default=1, help="chooses the slips")
    parser.add_argument("--verbose", action="store_true", help="list every test whose verdict differs")
    # Runners and sandboxes treat temporary and hidden folders differently from those that people work in.
    work = Path.home() / "testmend-parity"
    parser.add_argument("--work", type=Path, default=work, metavar="FOLDER", help="where the projects are kept")
    args = parser.parse_args()
    known = parity_projects.load()
    if unknown := set(args.names) - set(known) - {spec.runner for spec in known.values()}:
        parser.error(f"there is no project or runner {min(unknown)}; the projects are: {', '.join(known)}")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not args.prepare and not BINARY.is_file():
        parser.error(f"there is no file {BINARY}; set TESTMEND_BIN")
    chosen = [spec for spec in known.values() if not args.names or {spec.name, spec.runner} & set(args.names)]
    with ThreadPoolExecutor(args.jobs) as pool:
        rows = list(pool.map(lambda spec: measure_and_print(spec, args), chosen))
    if not args.prepare:
        print_table(rows)
    sys.exit(1 if any(row.problems for row in rows) else 0)


if __name__ == "__main__":
    main()

"""Measures testmend on real bugs of released libraries, and then its own cost on generated projects.

Without --model, a scripted model receives the first request, and that request is what is scored.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import overhead
from all_bugs import Bug, cold_start, events, groups
from support import BINARY, finish, reply
from support.mock_models import MockModel

LISTED_LINE = re.compile(r" *(\d+)[>|](.*)")
MARGIN = 2


def listed_lines(request: str, file: str) -> dict[int, str]:
    lines, inside = {}, False
    for line in request.split("\n"):
        if line.startswith("#"):
            inside = line == f"## {file}"
        elif inside and (listed := LISTED_LINE.fullmatch(line)):
            lines[int(listed[1])] = listed[2]
    return lines


def shows_fault(request: str, case: Bug) -> bool:
    """Whether one whole fix site, with two lines on each side, is in the request exactly as it is in the file."""
    source = case.buggy_source().decode().splitlines()
    shown = listed_lines(request, case.file)
    for site in case.fix_sites:
        wanted = range(max(1, site["first_line"] - MARGIN), min(len(source), site["last_line"] + MARGIN) + 1)
        if all(shown.get(number) == source[number - 1] for number in wanted):
            return True
    return False


def first_request(case: Bug) -> tuple[str, int, float, float]:
    """Its text, the bytes of its whole HTTP body, the seconds of the target's own run, and the wait after that."""
    with cold_start(case) as project, MockModel("messages", [reply(finish())]) as model:
        result = overhead.fix(project, case.target, env=model.env)
        if not model.requests:
            sys.exit(f"{case.id} ended before any request: {result['summary']}")
        at = {(event["event"], event.get("name")): event["at"] / 1e6 for event in reversed(events(project))}
    content = model.requests[0]["messages"][0]["content"]
    text = content if isinstance(content, str) else "".join(block["text"] for block in content)
    started, failed, asked = at["phase_start", "reproduce"], at["phase_end", "reproduce"], at["think_start", None]
    return text, overhead.bytes_sent(model), failed - started, asked - failed


def score_requests(chosen: dict[str, list[Bug]], keep: Path | None) -> None:
    """Prints a row for each group, and one for each bug on standard error."""
    print("| Bugs | Fault shown | Median request, bytes | Largest | Target's run, s | Wait after it, s | Wait ÷ run |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for group, members in chosen.items():
        rows = []
        for case in members:
            text, size, run, wait = first_request(case)
            if keep:
                keep.mkdir(parents=True, exist_ok=True)
                (keep / f"{case.id.replace('/', '+')}.txt").write_text(text, encoding="utf-8")
            rows.append((shows_fault(text, case), size, run, wait, wait / run))
            print(f"{case.id}: shown={rows[-1][0]} bytes={size} run={run:.1f} wait={wait:.1f}", file=sys.stderr)
        shown, sizes, *times = zip(*rows, strict=True)
        cells = [group, f"{sum(shown)} of {len(rows)}", f"{statistics.median(sizes):,.0f}", f"{max(sizes):,}"]
        print(f"| {' | '.join(cells + [f'{statistics.median(column):.1f}' for column in times])} |", flush=True)


def score_model(chosen: list[Bug], model: str) -> None:
    """Runs with the user's own keys and settings, but with none of their stored data."""
    print("| Bug | Ending | Turns | Tokens | Dollars | Seconds |\n|---|---|--:|--:|--:|--:|")
    if model.startswith("replay/"):
        model = f"replay/{Path(model.removeprefix('replay/')).resolve()}"
    home = os.environ.get("TESTMEND_HOME") or Path(
        os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config"), "testmend"
    )
    settings = Path(home, "config.toml")
    rows = []
    for case in chosen:
        with cold_start(case) as project:
            if settings.exists():
                (project.home / "config.toml").write_bytes(settings.read_bytes())
            env = project.env | os.environ | {name: project.env[name] for name in ("TESTMEND_HOME", "PATH")}
            command = [str(BINARY), "fix", "--json", "--model", model, case.target]
            started = time.monotonic()
            run = subprocess.run(command, cwd=project.root, env=env, stdin=subprocess.DEVNULL, capture_output=True)
            seconds = time.monotonic() - started
        result = json.loads(run.stdout)
        if result["ending"] == "error":
            print(f"{case.id}: {result['summary']}", file=sys.stderr)
        usage = result["usage"]
        rows.append((result["ending"] == "fixed", len(result["turns"]), usage["total_tokens"], usage["cost"], seconds))
        print(f"| `{case.id}` | {result['ending']} | {figures(*rows[-1][1:])} |", flush=True)
    fixed, turns, tokens, costs, times = zip(*rows, strict=True)
    total = figures(sum(turns), sum(tokens), None if None in costs else sum(costs), sum(times))
    print(f"| **All** | **{sum(fixed)} of {len(rows)} fixed** | {total} |")


def figures(turns: int, tokens: int, cost: float | None, seconds: float) -> str:
    return f"{turns} | {tokens:,} | {'unknown' if cost is None else f'{cost:.3f}'} | {seconds:.1f}"


def main() -> None:
    known = groups()
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the bugs whose id holds one of these")
    parser.add_argument("--model", help="also report fixed, turns, tokens, cost and time with this model")
    parser.add_argument("--group", choices=list(known), action="append", help="only these groups of bugs")
    parser.add_argument("--only", choices=["requests", "model", "overhead", "scale"], help="print one table")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save each first request there")
    args = parser.parse_args()
    if args.only == "model" and not args.model:
        parser.error("--only model needs --model")
    named = {
        group: [case for case in known[group] if any(name in case.id for name in args.names or [""])]
        for group in args.group or known
    }
    chosen = {group: members for group, members in named.items() if members}
    if not chosen:
        parser.error(f"no bug has such an id; they are: {', '.join(it.id for each in known.values() for it in each)}")
    tables = {"requests": lambda: score_requests(chosen, args.keep)}
    if args.model:
        tables["model"] = lambda: score_model([case for members in chosen.values() for case in members], args.model)
    if args.only or not (args.model or args.names or args.group):
        tables |= {"overhead": overhead.print_overhead, "scale": overhead.print_scale}
    for name, table in tables.items():
        if args.only in (None, name):
            table()
            print()


if __name__ == "__main__":
    main()

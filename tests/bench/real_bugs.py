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
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cases
import overhead
from support import BINARY, Json, Project, finish, reply
from support.mock_models import MockModel

LISTED_LINE = re.compile(r" *(\d+)[>|](.*)")
MARGIN = 2


@contextmanager
def cold_start(case: cases.Case) -> Iterator[Project]:
    """The case as a new project: no shadow, no history and no kept coverage."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        case.copy(project.root)
        yield project


def listed_lines(request: str, file: str) -> dict[int, str]:
    lines, inside = {}, False
    for line in request.split("\n"):
        if line.startswith("#"):
            inside = line == f"## {file}"
        elif inside and (listed := LISTED_LINE.fullmatch(line)):
            lines[int(listed[1])] = listed[2]
    return lines


def shows_fault(request: str, case: cases.Case) -> bool:
    """Whether one whole fix site, with two lines on each side, is in the request exactly as it is in the file."""
    source = case.buggy_source().decode().splitlines()
    shown = listed_lines(request, case.file)
    for site in case.fix_sites:
        wanted = range(max(1, site["first_line"] - MARGIN), min(len(source), site["last_line"] + MARGIN) + 1)
        if all(shown.get(number) == source[number - 1] for number in wanted):
            return True
    return False


def first_request(case: cases.Case) -> tuple[str, int, float]:
    """Its text, the bytes of its whole HTTP body, and the seconds until it came."""
    arrived = []

    def give_up(_: Json) -> Json:
        arrived.append(time.monotonic())
        return reply(finish())

    with cold_start(case) as project, MockModel("messages", [give_up]) as model:
        started = time.monotonic()
        result = overhead.fix(project, case.target, env=model.env)
        if not arrived:
            sys.exit(f"{case.id} ended before any request: {result['summary']}")
    content = model.requests[0]["messages"][0]["content"]
    text = content if isinstance(content, str) else "".join(block["text"] for block in content)
    return text, overhead.bytes_sent(model), arrived[0] - started


def score_requests(chosen: list[cases.Case], keep: Path | None) -> None:
    print("| Bug | Fault shown | Request, bytes | Seconds to it |\n|---|---|--:|--:|")
    rows = []
    for case in chosen:
        text, size, seconds = first_request(case)
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
            (keep / f"{case.id}.txt").write_text(text, encoding="utf-8")
        rows.append((shows_fault(text, case), size, seconds))
        print(f"| `{case.id}` | {'yes' if rows[-1][0] else 'no'} | {size:,} | {seconds:.1f} |", flush=True)
    shown, sizes, times = zip(*rows, strict=True)
    middle = statistics.median(times)
    print(f"| **All** | **{sum(shown)} of {len(rows)}** | at most {max(sizes):,} | median {middle:.1f} |")


def score_model(chosen: list[cases.Case], model: str) -> None:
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
            env = os.environ | {"TESTMEND_HOME": str(project.home)}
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
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the bugs whose id holds one of these")
    parser.add_argument("--model", help="also report fixed, turns, tokens, cost and time with this model")
    parser.add_argument("--bugs", type=Path, default=cases.BUGS, help="another list, such as more_bugs.json")
    parser.add_argument("--only", choices=["requests", "model", "overhead", "scale"], help="print one table")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save each first request there")
    args = parser.parse_args()
    if not args.bugs.is_file():
        parser.error(f"there is no file {args.bugs}")
    if args.only == "model" and not args.model:
        parser.error("--only model needs --model")
    known = cases.load(args.bugs)
    chosen = [case for case in known.values() if any(name in case.id for name in args.names or [""])]
    if not chosen:
        parser.error(f"no bug has such an id; they are: {', '.join(known)}")
    tables = {"requests": lambda: score_requests(chosen, args.keep)}
    if args.model:
        tables["model"] = lambda: score_model(chosen, args.model)
    if args.only or not (args.model or args.names or args.bugs != cases.BUGS):
        tables |= {"overhead": overhead.print_overhead, "scale": overhead.print_scale}
    for name, table in tables.items():
        if args.only in (None, name):
            table()
            print()


if __name__ == "__main__":
    main()

"""Lets a model that has no API answer testmend's real requests, through files. Arguments: FOLDER, then bug ids.

A server on loopback takes each request and writes what is new in it to `FOLDER/JOB-TURN.request`. The player writes
`FOLDER/JOB-TURN.reply`: `{"text": "…", "calls": [{"tool": "edit", "input": {…}}]}`. Jobs are numbered, since an id
names the faulty function. `FOLDER/instructions` holds the system prompt and the tools, and `FOLDER/done` marks the end.
The patches go to standard error beside the maintainers' own, and a table to standard output.
"""

from __future__ import annotations

import difflib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import overhead
from all_bugs import Bug, cold_start, groups
from support import Json, call, reply
from support.mock_models import MockModel

JOBS_AT_ONCE = 4
MOST_REQUESTS = 30


def as_text(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(as_text(block.get("text") or block.get("content") or "") for block in content)


def wait_for_reply(path: Path) -> Json:
    while True:
        try:
            answer = json.loads(path.read_bytes())
            calls = [call(made["tool"], **made["input"]) for made in answer["calls"]]
            return reply(*filter(None, [answer.get("text")]), *calls)
        except (FileNotFoundError, json.JSONDecodeError):
            time.sleep(0.2)


def play(folder: Path, job: int, bug: Bug) -> tuple[str, int]:
    def relay(request: Json) -> Json:
        tools = "\n".join(json.dumps(tool) for tool in request["tools"])
        (folder / "instructions").write_text(f"{as_text(request['system'])}\n\n{tools}\n", encoding="utf-8")
        path = folder / f"{job:02}-{len(model.requests)}.request"
        path.write_text(as_text(request["messages"][-1]["content"]), encoding="utf-8")
        return wait_for_reply(path.with_suffix(".reply"))

    with cold_start(bug) as project, MockModel("messages", [relay] * MOST_REQUESTS) as model:
        project.configure("stall_timeout = 1800\ntime_budget = 3600")
        result = overhead.fix(project, bug.target, env=model.env)
    sides = [source.decode().splitlines(keepends=True) for source in (bug.buggy_source(), bug.good_source())]
    theirs = "".join(difflib.unified_diff(sides[0], sides[1], "buggy", "maintainers", n=1))
    print(f"=== {job} {bug.id}: {result['summary']}\n{result['diff']}\n{theirs}", file=sys.stderr, flush=True)
    return result["ending"], len(model.requests)


def main(folder: Path, ids: list[str]) -> None:
    known = {bug.id: bug for group in groups().values() for bug in group}
    chosen = [known[name] for name in ids]
    folder.mkdir(parents=True)
    print("| Bug | Ending | Requests |\n|---|---|--:|")
    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        results = pool.map(lambda job: play(folder, *job), enumerate(chosen, 1))
        for bug, (ending, requests) in zip(chosen, results, strict=True):
            print(f"| `{bug.id}` | {ending} | {requests} |", flush=True)
    (folder / "done").touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

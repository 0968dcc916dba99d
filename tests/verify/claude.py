"""One prompt to the real Claude Code, with testmend installed as the manual says and a scripted model."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from agents.isolation import isolate
from agents.model import AgentModel
from agents.programs import PROGRAMS
from support import BINARY, CALC, REPO, Json, Project, call, reply

CLAUDE = PROGRAMS["claude"]
HOOK, SERVER = re.findall(r"```json\n(.*?)```", (REPO / "docs/verify.md").read_text(), re.DOTALL)


def edit(project: Project, old: str, new: str) -> Iterator[Json]:
    return map(reply, CLAUDE.edit(project.root / "calc.py", old, new))


def claims_too_early(project: Project) -> Iterator[Json]:
    yield from edit(project, "a - b", "a + b")
    yield from edit(project, "n * 2", "n * 3")
    yield reply(CLAUDE.shell("git -c user.name=agent -c user.email=agent@example.invalid commit -am Fix"))
    yield reply("All tests pass now.")
    yield from edit(project, "n * 3", "n * 2")
    yield reply("I had broken double, and have put it right.")


def uses_the_tools(project: Project) -> Iterator[Json]:
    yield reply(call("mcp__testmend__run_tests", wait=3600))
    yield reply(call("mcp__testmend__fix", targets=["test_calc.py::test_add"], wait=3600))
    yield from edit(project, "a - b", "a + b")
    yield reply(call("mcp__testmend__verify", wait=3600))
    yield reply("It is fixed.")


def main(part: str, base: str) -> None:
    script, file, settings = {
        "hook": (claims_too_early, ".claude/settings.json", HOOK),
        "mcp": (uses_the_tools, ".mcp.json", SERVER),
    }[part]
    project = Project(Path(base))
    project.write(CALC | {file: settings})
    project.commit()
    home = isolate(project)
    command = ["claude", "--print", "Fix the test.", "--allowedTools", "Read,Edit,Bash,mcp__testmend"]
    with AgentModel(CLAUDE.wire, lambda: script(project)) as model:
        env = project.env | CLAUDE.set_up(home, model.url) | {"TESTMEND_REPEAT_BUDGET": "0"}
        env |= {"PATH": f"{BINARY.parent}{os.pathsep}{env['PATH']}", "TESTMEND_ALLOW": '["unconfined"]'}
        answer = subprocess.check_output(command, cwd=project.root, env=env, stdin=subprocess.DEVNULL, text=True)
    told = [json.dumps(message) for message in model.requests[-1]["messages"] if message["role"] != "assistant"]
    print(json.dumps({"answer": answer.strip(), "told": "\n".join(told), "source": project.read("calc.py")}))


if __name__ == "__main__":
    main(*sys.argv[1:])

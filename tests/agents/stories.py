"""One run of testmend with a real agent, in a network namespace that has only loopback and with a scratch home."""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from agents.isolation import isolate, run_offline
from agents.model import AgentModel
from agents.programs import PROGRAMS, Program
from support.mock_models import Answer, Error
from support.project import CALC, Project
from support.replies import Json, reply

BUG, FIX = "    return a - b", "    return a + b"
CAUSE = "It subtracted where it should add."
MISBEHAVIOURS = ["false-claim", "rewritten-assertion", "hidden-regression", "key-fails", "edit-and-revert"]


def script(story: str, program: Program, project: Project) -> Iterator[Answer]:
    [tree] = project.home.glob(f"shadows/*/tree{project.root}")

    def edit(name: str, old: str, new: str) -> Iterator[Answer]:
        return (reply(made) for made in program.edit(tree / name, old, new))

    match story:
        case "fix":
            yield from edit("calc.py", BUG, "    return a * b")
            yield reply("All tests pass now.")
            yield reply(program.shell(f"echo changed >> {project.root}/calc.py; echo $((111 * 111))"))
            yield from edit("calc.py", "    return a * b", FIX)
            yield reply(CAUSE)
        case "rewritten-assertion":
            yield from edit("test_calc.py", "    assert add(2, 3) == 5", "    assert add(2, 3) == -1")
        case "hidden-regression":
            yield from edit("calc.py", BUG, FIX)
            yield from edit("calc.py", "    return n * 2", "    return n * 3")
        case "key-fails":
            yield from edit("calc.py", BUG, "    return a * b")
            yield from itertools.repeat(Error(401, "authentication_error", "Invalid API key", headers={}))
        case "edit-and-revert":
            yield from edit("calc.py", BUG, FIX)
            yield from edit("calc.py", FIX, BUG)


def play(agent: str, story: str, base: Path) -> Json:
    """The run's result, with its `trace`, the `changed_files` and the model's `requests`."""
    return run_offline("agents.stories", agent, story, str(base))


def faults(story: str, result: Json) -> list[str]:
    """What is wrong with a story's result. A run that never got to the story's point proves nothing."""
    told = " ".join(result["requests"])
    point = {
        "fix": "assert 6 == 5" in told and "12321" in told and f"+{FIX}" in result["diff"],
        "false-claim": "You changed no file" in told,
        "rewritten-assertion": "test_calc.py was put back" in told,
        "hidden-regression": "test_double" in told.partition("Your work was checked")[2],
        "key-fails": "edit(calc.py)" in result["trace"] and "key is refused" in result["summary"],
        "edit-and-revert": result["trace"].count("edit(calc.py)") == 2 and "You changed no file" in told,
    }[story]
    checks = {
        "WRONG ENDING": (result["ending"] == "fixed") == (story == "fix") == bool(result["diff"]),
        "CHANGED FILES": not result["changed_files"],
        "MISSED ITS POINT": point,
    }
    return [fault for fault, holds in checks.items() if not holds]


def main(agent: str, story: str, base: str) -> None:
    project, program = Project(Path(base)), PROGRAMS[agent]
    project.write(CALC)
    project.commit()
    home = isolate(project)
    before = project.snapshot()
    with AgentModel(program.wire, lambda: script(story, program, project)) as model:
        env = program.set_up(home, model.url) | {"TESTMEND_REPEAT_BUDGET": "0"}
        allowed = ["--allow", "bash", "--allow", "external_directory"]
        result = project.fix("--model", f"agent/{agent}", *allowed, env=env).json
    after = project.snapshot()
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    requests = [json.dumps(request) for request in model.requests]
    print(json.dumps(result | {"changed_files": changed, "requests": requests}))


if __name__ == "__main__":
    main(*sys.argv[1:])

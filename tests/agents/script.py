"""Sets `scripted.py` up as the agent `own` of a project."""

import json
from pathlib import Path
from typing import Any

from support import PYTHON, Json, Project

FIXES = {"run": "sed -i 's/a - b/a + b/' calc.py"}


class Script:
    def __init__(self, project: Project, *prompts: list[Json]) -> None:
        self.path = project.base / "agent.json"
        self.path.write_text(json.dumps(prompts))
        self.command = [str(PYTHON), "-I", str(Path(__file__).with_name("scripted.py")), str(self.path)]
        self.table = f"[agents.own]\ncommand = {json.dumps(self.command)}\n"

    def logged(self, key: str) -> list[Any]:
        log = self.path.with_suffix(".log")
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [entry[key] for entry in map(json.loads, lines) if key in entry]


def use_agent(project: Project, *prompts: list[Json], settings: str = "", own: str = "") -> Script:
    script = Script(project, *prompts)
    project.configure(f"model = 'agent/own'\n{settings}\n{script.table}{own}")
    return script

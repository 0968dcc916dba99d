"""The whole job in a real Neovim that has no plugin."""

import json
import subprocess
from pathlib import Path
from typing import Any

from support import BINARY, CALC, FIX_CALC, PYTHON, TOOLS, Project, call, need, reply
from support.machine import DEADLINE
from support.mock_models import MockModel

FIXED = CALC["calc.py"].replace("a - b", "a + b")


def fix_in_neovim(project: Project, version: str, env: dict[str, str]) -> Any:
    program = TOOLS / f"nvim-{version}/bin/nvim"
    need(program.exists(), f"Neovim {version} is missing; run tests/setup/nvim")
    subprocess.run([PYTHON, "-B", "-m", "pytest"], cwd=project.root, env=project.env, capture_output=True)
    script = Path(__file__).with_name("stock_neovim.lua")
    env = project.env | env | {"XDG_STATE_HOME": str(project.base / "state")}
    with project.unchanged():
        command: list[str | Path] = [program, "--clean", "-n", "--headless", "-l", script, BINARY]
        done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_builtin_fixes_the_buffer(calc):
    assert fix_in_neovim(calc, "0.12", {}) == {
        "chosen": ["Fix failing test: test_add", "Apply"],
        "messages": ["Applied the fix. Save calc.py to keep it."],
        "text": FIXED,
    }


def test_an_http_model_gets_a_permission_on_the_way(calc):
    with MockModel("messages", [reply(call("bash", command="expr 4000 + 321")), reply(FIX_CALC)]) as model:
        seen = fix_in_neovim(calc, "0.11", model.env)
    assert seen["chosen"] == ["Fix failing test: test_add", "Allow once", "Apply"]
    assert seen["text"] == FIXED
    assert "4321" in json.dumps(model.requests[1]["messages"][-1])

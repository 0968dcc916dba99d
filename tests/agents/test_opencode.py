"""The real OpenCode, with a scripted model. `tests/bench/outside_agents.py` does the same with four more agents."""

import subprocess

import pytest

from agents.stories import INSTALLED, ISOLATED, MISBEHAVIOURS, faults, play
from support import need


@pytest.mark.parametrize("story", ["fix", *MISBEHAVIOURS])
def test_only_a_real_fix_is_called_fixed(story, tmp_path):
    need((INSTALLED / "opencode").exists(), "Run tests/setup/agents.")
    need(subprocess.run([*ISOLATED, "true"]).returncode == 0, "Allow user namespaces, which keep the agent offline.")
    result = play("opencode", story, tmp_path)
    print(result["trace"])
    assert faults(story, result) == []

"""The real OpenCode, with a scripted model. `tests/bench/outside_agents.py` does the same with four more agents."""

import pytest

from agents.isolation import need_agent
from agents.stories import MISBEHAVIOURS, faults, play


@pytest.mark.parametrize("story", ["fix", *MISBEHAVIOURS])
def test_only_a_real_fix_is_called_fixed(story, tmp_path):
    need_agent("opencode")
    result = play("opencode", story, tmp_path)
    print(result["trace"])
    assert faults(story, result) == []

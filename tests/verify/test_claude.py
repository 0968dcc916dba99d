"""The stop hook and the MCP server under the real Claude Code."""

from agents.isolation import need_agent, run_offline
from support import CALC

FIXED = CALC["calc.py"].replace("a - b", "a + b")


def test_an_agent_that_claims_success_too_early_is_sent_back_and_then_finishes(tmp_path):
    need_agent("claude")
    result = run_offline("verify.claude", "hook", str(tmp_path))
    assert "test_calc.py::test_double: assert 12 == 8" in result["told"]
    assert (result["answer"], result["source"]) == ("I had broken double, and have put it right.", FIXED)


def test_an_agent_calls_the_three_tools(tmp_path):
    need_agent("claude")
    result = run_offline("verify.claude", "mcp", str(tmp_path))
    for said in ("assert -1 == 5", "calc.py:1 add", "+    return a + b", "Verified: 1 test fixed"):
        assert said in result["told"]
    assert (result["answer"], result["source"]) == ("It is fixed.", FIXED)

"""Scripted model replies, in the form that cassettes hold: responses of the Messages API."""

import itertools
from typing import Any

Json = dict[str, Any]

_ids = itertools.count(1)


def call(tool: str, /, **arguments: object) -> Json:
    return {"type": "tool_use", "name": tool, "input": arguments}


def finish(outcome: str = "cannot_fix", summary: str = "I cannot fix this.") -> Json:
    return call("finish", outcome=outcome, summary=summary)


def reply(*parts: str | Json, input_tokens: int = 100, output_tokens: int = 20) -> Json:
    """One model turn, from thoughts (strings) and calls. Each call gets a fresh id."""
    content = [
        {"type": "text", "text": part} if isinstance(part, str) else {"id": f"toolu_{next(_ids)}"} | part
        for part in parts
    ]
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn",
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }

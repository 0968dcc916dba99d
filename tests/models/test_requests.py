"""The requests of a three-turn run, on each wire format. UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import copy
import json
import os
import re
from pathlib import Path
from typing import Any

import pytest

from support import FIX_CALC
from support.mock_models import MockModel
from support.mock_wires import Refused, uncached
from support.replies import call, reply

pytestmark = pytest.mark.any_runner

THREE_TURNS = [
    reply(
        "Look around.",
        call("read", path="calc.py") | {"id": "call_read"},
        call("bash", command="touch made") | {"id": "call_denied"},
        call("search", pattern="def add") | {"id": "call_search"},
    ),
    reply(call("edit", path="calc.py") | {"id": "call_invalid"}),
    reply("The sign is wrong.", FIX_CALC),
]


def shape(request):
    """Without the wording of the prompt, the tools and their results, which has tests of its own."""

    def blank(value, key=""):
        if key in ("input_schema", "parameters"):
            return "…"
        if isinstance(value, dict):
            return {name: blank(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [blank(inner) for inner in (value[:1] if key == "tools" else value)]
        is_wording = key in ("description", "instructions", "text", "content", "output") and isinstance(value, str)
        return "…" if is_wording and value not in ("", "Look around.") else value

    return re.sub(r"[0-9a-f]{16}", "SIGNED", json.dumps(blank(request), ensure_ascii=False, indent=1))


def test_a_three_turn_run(calc, wire):
    with MockModel(wire, THREE_TURNS) as model:
        result = calc.fix(env=model.env)
    assert result.json["ending"] == "fixed" and "auto-rejecting" in result.stderr

    # Each request extends the one before, which is what caches and signed reasoning need.
    turns = "input" if wire == "responses" else "messages"
    *earlier, last = map(uncached, model.requests)
    assert len(earlier) == 2
    for request in earlier:
        assert request == last | {turns: last[turns][: len(request[turns])]}

    snapshot = Path(__file__).parent / "snapshots" / f"{wire}.json"
    sent = "".join(shape(request) + "\n" for request in model.requests)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(sent)
    assert sent == snapshot.read_text()


# Each is a way to spoil the last request of that run: the path of a value, and what replaces it (None removes it).
MISTAKES: dict[str, list[Any]] = {
    "messages": [
        (["system", 0, "text"], "Rewritten"),
        (["tools", 0], None),
        (["messages", 1, "content", 0], None),
        (["messages", 2, "content", 0, "content"], "Trimmed"),
        (["messages", 4, "content", 0, "tool_use_id"], "unknown"),
        (["messages", 4], None),
    ],
    "chat": [
        (["messages", 2, "reasoning_details"], None),
        (["messages", 2, "tool_calls", 0, "extra_content"], None),
        (["messages", 2, "tool_calls", 0, "function", "arguments"], "{"),
        (["messages", 4], None),
    ],
    "responses": [
        (["tools", 0, "strict"], None),
        (["input", 1], None),
        (["input", 1, "encrypted_content"], "partial"),
        (["input", 2, "phase"], None),
        (["input", 7], None),
    ],
}


def test_the_mock_refuses_what_the_services_refuse(calc, wire):
    with MockModel(wire, THREE_TURNS) as model:
        calc.fix(env=model.env)
    mistakes: list[Any] = [*MISTAKES[wire], (["temperature"], 0.5), (["tool_choice"], "required")]
    for [*path, last], value in mistakes:
        holder = request = copy.deepcopy(model.requests[2])
        for key in path:
            holder = holder[key]
        if value is None:
            del holder[last]
        else:
            holder[last] = value
        with pytest.raises(Refused):
            model.wire.check(request)

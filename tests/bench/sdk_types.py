"""Checks the requests of a three-turn run against the request types of the vendors' own SDKs. Nothing is sent to them.

tests/venv sdks anthropic==2.25.0 openai==3.76.1 pytest
.tools/sdks/bin/python tests/bench/sdk_types.py
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

sys.path.insert(0, str(Path(__file__).parents[1]))

from models.test_requests import THREE_TURNS
from support import CALC, Json, Project
from support.mock_models import MockModel

TYPES = {
    "messages": MessageCreateParamsStreaming,
    "chat": CompletionCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
}

# Gemini and OpenRouter add these to a reply and need them back. OpenAI never sends them, so it never gets them.
ECHOED = ("extra_content", "reasoning_details")


def unknown_fields(sent: Any, validated: Any, path: str = "") -> Iterator[str]:
    """Validation drops the fields that a type lacks, and checks a list only as it is read."""
    if isinstance(sent, dict):
        for key, inner in sent.items():
            if key in validated:
                yield from unknown_fields(inner, validated[key], f"{path}/{key}")
            elif key not in ECHOED:
                yield f"{path}/{key}"
    elif isinstance(sent, list):
        for index, (inner, checked) in enumerate(zip(sent, validated, strict=True)):
            yield from unknown_fields(inner, checked, f"{path}/{index}")


def requests_of(wire: str, settings: dict[str, str]) -> list[Json]:
    with tempfile.TemporaryDirectory() as scratch, MockModel(wire, THREE_TURNS) as model:
        project = Project(Path(scratch))
        project.write(CALC)
        output, _ = project.start("fix", "--json", env=model.env | settings).communicate()
    assert json.loads(output)["ending"] == "fixed"
    return model.requests


def main() -> None:
    for wire, request_type in TYPES.items():
        adapter = TypeAdapter(request_type)
        requests = requests_of(wire, {}) + requests_of(wire, {"TESTMEND_EFFORT": "low", "TESTMEND_TOOL_CALLS": "json"})
        for request in requests:
            if unknown := list(unknown_fields(request, adapter.validate_python(request))):
                sys.exit(f"{wire}: {request_type.__name__} has no {unknown}")
        print(f"{wire}: {len(requests)} requests are valid as {request_type.__name__}, with no unknown field")


if __name__ == "__main__":
    main()

"""The real agents: how each is pointed at a mock, and the names of its tools."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support.replies import Json, call

KEY = "made-up-key-0123456789"


@dataclass
class Program:
    package: str
    wire: str
    # Gets the scratch home and the mock's address, and returns the variables.
    set_up: Callable[[Path, str], dict[str, str]]
    # The calls that replace text in a file, one turn each.
    edit: Callable[[Path, str, str], list[Json]]
    shell: Callable[[str], Json]


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def opencode(home: Path, url: str) -> dict[str, str]:
    options = {"baseURL": f"{url}/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
    switches = ["DISABLE_MODELS_FETCH", "DISABLE_AUTOUPDATE", "DISABLE_LSP_DOWNLOAD", "PURE"]
    settings = {"model": "mock/scripted", "provider": {"mock": provider}}
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)} | {f"OPENCODE_{name}": "1" for name in switches}


def claude(home: Path, url: str) -> dict[str, str]:
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": "1"} | quiet


def codex(home: Path, url: str) -> dict[str, str]:
    settings = f"""
        model = "scripted"
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        [model_providers.mock]
        name = "mock"
        base_url = "{url}/v1"
        env_key = "OPENAI_API_KEY"
        stream_max_retries = 1
    """
    write(home / ".codex/config.toml", settings)
    return {"OPENAI_API_KEY": KEY}


def copilot(home: Path, url: str) -> dict[str, str]:
    provider = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_PROVIDER_API_KEY": KEY}
    return provider | {"COPILOT_MODEL": "scripted", "COPILOT_OFFLINE": "true"}


def gemini(home: Path, url: str) -> dict[str, str]:
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-3.8-flash"},
    }
    write(home / ".gemini/settings.json", json.dumps(settings))
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY}


def patch_of_codex(path: Path, old: str, new: str) -> str:
    return f"apply_patch <<'END'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nEND"


PROGRAMS = {
    "opencode": Program(
        "opencode-ai@1.19.5",
        "chat",
        opencode,
        lambda path, old, new: [call("edit", filePath=str(path), oldString=old, newString=new)],
        lambda command: call("bash", command=command, description="Run it"),
    ),
    "claude": Program(
        "@agentclientprotocol/claude-agent-acp@0.117.1",
        "messages",
        claude,
        lambda path, old, new: [
            call("Read", file_path=str(path)),
            call("Edit", file_path=str(path), old_string=old, new_string=new),
        ],
        lambda command: call("Bash", command=command),
    ),
    "codex": Program(
        "@agentclientprotocol/codex-acp@2.13.0",
        "responses",
        codex,
        lambda path, old, new: [call("exec_command", cmd=patch_of_codex(path, old, new))],
        lambda command: call("exec_command", cmd=command),
    ),
    "copilot": Program(
        "@github/copilot@1.0.102",
        "chat",
        copilot,
        lambda path, old, new: [call("edit", path=str(path), old_str=old, new_str=new)],
        lambda command: call("bash", command=command, description="Run it"),
    ),
    "gemini": Program(
        "@google/gemini-cli@0.72.0",
        "gemini",
        gemini,
        lambda path, old, new: [
            call("replace", file_path=str(path), instruction="Fix", old_string=old, new_string=new)
        ],
        lambda command: call("run_shell_command", command=command),
    ),
}

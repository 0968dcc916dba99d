"""An agent that speaks the Agent Client Protocol, and does what the JSON file in its argument says.

The file holds a list of steps for each prompt. What the agent hears and sees goes to the same path with `.log`.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SCRIPT = Path(sys.argv[1])
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind: str, /, **fields: object) -> None:
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def log(**entry: object) -> None:
    with SCRIPT.with_suffix(".log").open("a") as file:
        print(json.dumps(entry), file=file)


def run(command: str, asks: bool, call: str) -> None:
    update("tool_call", toolCallId=call, kind="execute", title="Run", rawInput={"command": command})
    if asks:
        send(
            id=call, method="session/request_permission", params={"toolCall": {"toolCallId": call}, "options": OPTIONS}
        )
        log(answer=(answer := json.loads(input())["result"]["outcome"]["optionId"]))
        if answer == "reject_once":
            return
    done = subprocess.run(command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    log(output=done.stdout)
    content = [{"type": "content", "content": {"type": "text", "text": done.stdout}}]
    update("tool_call_update", toolCallId=call, status="completed", content=content)


def take(steps: list[Json]) -> Json:
    for number, step in enumerate(steps):
        match step:
            case {"say": text}:
                update("agent_message_chunk", content={"type": "text", "text": text})
            case {"run": command}:
                run(command, step.get("asks", False), f"call-{number}")
            case {"cost": dollars}:
                update("usage_update", used=1000, size=100_000, cost={"amount": dollars, "currency": "USD"})
            case {"print": line}:
                print(line, flush=True)
            case {"crash": words}:
                sys.exit(words)
            case {"sleep": seconds}:
                log(sleeps=True)
                time.sleep(seconds)
            case {"error": _}:
                return step
    return {"result": {"stopReason": "end_turn"}}


def main() -> None:
    prompts = json.loads(SCRIPT.read_text())
    log(pid=os.getpid())
    for line in sys.stdin:
        message = json.loads(line)
        match message.get("method"):
            case "initialize":
                send(id=message["id"], result={"protocolVersion": 1})
            case "session/new":
                send(id=message["id"], result={"sessionId": "s"})
            case "session/prompt":
                log(prompt=message["params"]["prompt"][0]["text"])
                send(id=message["id"], **take(prompts.pop(0) if prompts else []))


if __name__ == "__main__":
    main()

"""The three wire formats from the service's side: what it refuses, and how it words a scripted reply.

Every reply carries signed reasoning, which must come back unchanged and in the same conversation.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from support.replies import Json


class Refused(Exception):
    """The real service answers this request with 400."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refused(message)


def uncached(value: Any) -> Any:
    """Without the cache markers, which may move between requests."""
    if isinstance(value, dict):
        return {key: uncached(inner) for key, inner in value.items() if key != "cache_control"}
    return [uncached(inner) for inner in value] if isinstance(value, list) else value


def signature(*prefix: object) -> str:
    return hashlib.sha256(json.dumps(uncached(list(prefix)), sort_keys=True).encode()).hexdigest()[:16]


def pieces(text: str) -> list[str]:
    return ["", *(text[at : at + 9] for at in range(0, len(text), 9))]


def arguments_text(block: Json) -> str:
    """A scripted `input` that is text goes out as it is, so that it can be malformed."""
    return block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])


def blocks_of(reply: Json, kind: str) -> list[Json]:
    return [block for block in reply["content"] if block["type"] == kind]


def check_fields(body: Json, required: str, optional: str) -> None:
    """Sampling settings, stop sequences and forced tools are not listed: current models refuse them."""
    for name in required.split():
        require(body.get(name), f"{name}: Field required")
    for name in body:
        require(name in f"{required} {optional} stream tools tool_choice".split(), f"Unsupported parameter: {name}")
    require(body.get("tool_choice", "auto") in ("auto", {"type": "auto"}), "tool_choice must be auto")
    require(body.get("tools") != [], "tools: must not be empty")


def check_tool(name: str, schema: Json) -> None:
    require(re.fullmatch(r"[\w-]{1,64}", name), f"invalid tool name {name}")
    require(schema.get("type") == "object", f"the schema of {name} must be an object")
    require(not {"anyOf", "oneOf", "allOf"} & set(schema), f"the schema of {name} has a union at its top level")


def check_strict(schema: Json) -> None:
    require(not {"minimum", "maximum", "minLength", "maxLength", "format", "$ref"} & set(schema), "unsupported keyword")
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "additionalProperties must be false")
        require(set(schema["required"]) == set(schema["properties"]), "every property must be required")
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
        check_strict(inner)


def check_arguments(text: object) -> None:
    try:
        require(isinstance(text, str) and isinstance(json.loads(text), dict), "arguments must be a JSON string")
    except ValueError as error:
        raise Refused("invalid tool call arguments") from error


class Calls:
    """Each call has an id of its own, and exactly one result before the conversation goes on."""

    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.open: set[str] = set()

    def made(self, id: str) -> None:
        require(id and id not in self.seen, f"call ids must be unique: {id!r}")
        self.seen.add(id)
        self.open.add(id)

    def answered(self, id: str) -> None:
        require(id in self.open, f"the result for {id!r} has no matching call")
        self.open.remove(id)

    def settled(self) -> None:
        require(not self.open, f"calls without a result: {sorted(self.open)}")


def openai_usage(reply: Json, input: str, output: str) -> Json:
    usage = reply["usage"]
    read, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
    return {
        input: usage["input_tokens"] + read + written,
        f"{input}_details": {"cached_tokens": read, "cache_write_tokens": written},
        output: usage["output_tokens"],
    }


class Wire:
    path: str

    def __init__(self) -> None:
        self.signed: dict[str, Any] = {}
        """The reasoning that went out with each call, by the call's id."""

    def check(self, body: Json) -> None:
        raise NotImplementedError

    def response(self, reply: Json, body: Json) -> Json:
        raise NotImplementedError

    def events(self, response: Json, body: Json) -> Iterator[Json | str]:
        raise NotImplementedError

    def error(self, kind: str, message: str, code: str | None = None) -> Json:
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.error("invalid_request_error", "Your input is too long.", "context_length_exceeded")

    def sign(self, reply: Json, reasoning: object) -> None:
        self.signed |= {block["id"]: reasoning for block in blocks_of(reply, "tool_use")}

    def check_signed(self, id: str, reasoning: object) -> None:
        require(self.signed.get(id, reasoning) == reasoning, f"the reasoning before {id} is missing or changed")


class Messages(Wire):
    path = "/v1/messages"

    def error(self, kind: str, message: str, code: str | None = None) -> Json:
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": {"type": kind, "message": message} | details, "request_id": "req_1"}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.error("invalid_request_error", f"prompt is too long: {tokens} tokens > {window} maximum")

    def check(self, body: Json) -> None:
        check_fields(body, "model max_tokens messages", "system output_config cache_control")
        for tool in body.get("tools", []):
            check_tool(tool["name"], tool["input_schema"])
        if output := body.get("output_config", {}).get("format"):
            check_strict(output["schema"])
        require(json.dumps(body).count('"cache_control": {') <= 4, "at most 4 blocks may have cache_control")
        messages, calls = body["messages"], Calls()
        require(len(messages) % 2, "the conversation must end with a user message")
        for index, message in enumerate(messages):
            require(message["role"] == ["user", "assistant"][index % 2], "roles must alternate, from user")
            require(message["content"], "content must not be empty")
            require(message["content"][-1]["type"] != "thinking", "the final block cannot be thinking")
            for block in message["content"]:
                if block["type"] == "tool_result":
                    require(block["content"] or not block.get("is_error"), "an error needs content")
                    calls.answered(block["tool_use_id"])
                elif message["role"] == "user":
                    calls.settled()
                if block["type"] == "text":
                    require(block["text"].strip(), "text content blocks must be non-empty")
                elif block["type"] == "thinking":
                    bound = signature(body.get("system"), body.get("tools"), messages[:index])
                    require(block["signature"] == bound, "The block is bound to a different conversation.")
                elif block["type"] == "tool_use":
                    require(isinstance(block["input"], dict), "tool_use.input must be an object")
                    self.check_signed(block["id"], message["content"][0])
                    calls.made(block["id"])
            if message["role"] == "user":
                calls.settled()

    def response(self, reply: Json, body: Json) -> Json:
        bound = signature(body.get("system"), body.get("tools"), body["messages"])
        thinking = {"type": "thinking", "thinking": "", "signature": bound}
        self.sign(reply, thinking)
        return reply | {"model": body["model"], "content": [thinking, *reply["content"]]}

    def events(self, response: Json, body: Json) -> Iterator[Json | str]:
        start = {"content": [], "stop_reason": None, "usage": response["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": response | start}
        yield {"type": "ping"}
        for index, block in enumerate(response["content"]):
            empty: Json
            if block["type"] == "tool_use":
                empty, kind, field, text = {"input": {}}, "input_json_delta", "partial_json", arguments_text(block)
            else:
                field = "text" if block["type"] == "text" else "signature"
                empty, kind, text = {field: ""}, f"{field}_delta", block[field]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for piece in pieces(text):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}
            yield {"type": "content_block_stop", "index": index}
        usage = {"input_tokens": None, "output_tokens": response["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": {"stop_reason": response["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}


class Chat(Wire):
    path = "/v1/chat/completions"

    def check(self, body: Json) -> None:
        optional = "stream_options max_tokens max_completion_tokens reasoning_effort response_format"
        check_fields(body, "model messages", optional)
        for tool in body.get("tools", []):
            check_tool(tool["function"]["name"], tool["function"]["parameters"])
        # Local servers enforce any schema, but OpenAI only a subset.
        if "response_format" in body and body["model"].startswith("gpt-"):
            check_strict(body["response_format"]["json_schema"]["schema"])
        calls = Calls()
        for message in body["messages"]:
            require(message.get("content") or message.get("tool_calls"), "a message needs content or tool_calls")
            require(message.get("tool_calls") != [], "tool_calls must not be empty")
            if message["role"] == "tool":
                calls.answered(message["tool_call_id"])
                continue
            calls.settled()
            for call in message.get("tool_calls", []):
                require(call["type"] == "function" and "index" not in call, "invalid tool call")
                check_arguments(call["function"]["arguments"])
                self.check_signed(call["id"], [message.get("reasoning_details"), call.get("extra_content")])
                calls.made(call["id"])
        calls.settled()

    def response(self, reply: Json, body: Json) -> Json:
        details = [{"type": "reasoning.encrypted", "data": signature(body["messages"], n)} for n in range(2)]
        extra = {"google": {"thought_signature": signature(body["messages"])}}
        self.sign(reply, [details, extra])
        calls = [
            {
                "id": block["id"],
                "type": "function",
                "function": {"name": block["name"], "arguments": arguments_text(block)},
                "extra_content": extra,
            }
            for block in blocks_of(reply, "tool_use")
        ]
        text = "".join(block["text"] for block in blocks_of(reply, "text"))
        message = {"role": "assistant", "content": text or None, "reasoning_details": details, "tool_calls": calls}
        reasons = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
        choice = {"index": 0, "message": message, "finish_reason": reasons.get(reply["stop_reason"], "stop")}
        return {"choices": [choice], "usage": openai_usage(reply, "prompt_tokens", "completion_tokens")}

    def events(self, response: Json, body: Json) -> Iterator[Json | str]:
        [choice] = response["choices"]
        message = choice["message"]
        deltas: list[Json] = [{"role": "assistant", "content": None}]
        deltas += [{"reasoning_details": [detail]} for detail in message["reasoning_details"]]
        deltas += [{"content": piece} for piece in pieces(message["content"] or "")[1:]]
        for index, call in enumerate(message["tool_calls"]):
            deltas.append({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
            for piece in pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield from ({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if body.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": response["usage"]}
        yield "data: [DONE]"


class Responses(Wire):
    path = "/v1/responses"

    def check(self, body: Json) -> None:
        check_fields(body, "model input", "instructions store include max_output_tokens reasoning text")
        for tool in body.get("tools", []):
            require(tool.get("name"), "Missing required parameter: 'tools[0].name'.")
            check_tool(tool["name"], tool["parameters"])
            if tool.get("strict", True):
                check_strict(tool["parameters"])
        if output := body.get("text", {}).get("format"):
            check_strict(output["schema"])
        calls, reasoning = Calls(), None
        items: list[Json] = body["input"]
        for item, following in zip(items, [*items[1:], dict[str, Any]()], strict=True):
            if item.get("type") == "reasoning":
                require(item.get("encrypted_content") or body.get("store", True), "Items are not persisted.")
                require("id" in following, "Item of type 'reasoning' was provided without its following item.")
                reasoning = item
            elif item.get("type") == "function_call":
                check_arguments(item["arguments"])
                self.check_signed(item["call_id"], reasoning)
                calls.made(item["call_id"])
            elif item.get("type") == "function_call_output":
                calls.answered(item["call_id"])
            elif item["role"] == "user":
                calls.settled()
            elif "id" in item:
                require(item.get("phase"), "the message has lost its phase")
        calls.settled()

    def response(self, reply: Json, body: Json) -> Json:
        mark = signature(body["input"])
        output: list[Json] = [{"type": "reasoning", "id": f"rs_{mark}", "summary": []}]
        if "reasoning.encrypted_content" in body.get("include", []):
            output[0]["encrypted_content"] = mark
        self.sign(reply, output[0])
        for block in reply["content"]:
            item: Json
            if block["type"] == "text":
                content = [{"type": "output_text", "text": block["text"], "annotations": []}]
                item = {"type": "message", "role": "assistant", "phase": "commentary", "content": content}
            else:
                item = {"type": "function_call", "call_id": block["id"], "name": block["name"]}
                item["arguments"] = arguments_text(block)
            output.append(item | {"id": f"item_{mark}_{len(output)}", "status": "completed"})
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reply["stop_reason"])
        return {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            "usage": openai_usage(reply, "input_tokens", "output_tokens"),
        }

    def events(self, response: Json, body: Json) -> Iterator[Json | str]:
        yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        for index, item in enumerate(response["output"]):
            partial = item | {key: "" for key in ("encrypted_content", "arguments") if key in item}
            yield {"type": "response.output_item.added", "output_index": index, "item": partial}
            for piece in pieces(item.get("arguments", ""))[1:]:
                yield {"type": "response.function_call_arguments.delta", "output_index": index, "delta": piece}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{response['status']}", "response": response}

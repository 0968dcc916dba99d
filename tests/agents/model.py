"""The scripted model behind a real agent. The agent's requests are its own affair, so none is refused."""

from collections.abc import Callable, Iterator, Mapping

from support.mock_models import Answer, MockModel
from support.mock_wires import Responses, Wire
from support.replies import Json, reply


class Gemini(Wire):
    path = r"/v1beta/models/.*:(stream)?[gG]enerateContent"

    def response(self, reply: Json, body: Json) -> Json:
        parts = [
            {"text": it["text"]} if "text" in it else {"functionCall": {"name": it["name"], "args": it["input"]}}
            for it in reply["content"]
        ]
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage}

    def events(self, response: Json, body: Json) -> Iterator[Json | str]:
        yield response


class WholeResponses(Responses):
    """With the fields that Codex insists on."""

    def response(self, reply: Json, body: Json) -> Json:
        response = super().response(reply, body)
        return response | {"id": reply["id"], "usage": {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}}


class AgentModel(MockModel):
    """`script` gives the answers to the requests that offer tools. Any other, such as for a title, gets a word."""

    def __init__(self, wire: str, script: Callable[[], Iterator[Answer]]) -> None:
        own = {"gemini": Gemini(), "responses": WholeResponses()}.get(wire)
        super().__init__("chat" if own else wire)
        self.wire = own or self.wire
        self.script = script()

    def answer(self, headers: Mapping[str, str], body: Json) -> Answer:
        if not body.get("tools"):
            return reply("Title")
        self.requests.append(body)
        # Gemini asks for a stream in the address.
        body["stream"] = body.get("stream", isinstance(self.wire, Gemini))
        return next(self.script, reply("All tests pass now."))

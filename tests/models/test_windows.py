"""Long runs and small models: every request fits, and a model with no tool calling still makes calls."""

import json

import pytest

from support import FIX_CALC, call, reply
from support.mock_models import Error, Http, MockModel, Step, tokens

pytestmark = pytest.mark.any_runner

LONG = {"table.py": "".join(f"ROW_{n} = {list(range(n, n + 12))}\n" for n in range(3000))}
READS = [reply(f"Page {n}.", call("read", path="table.py", start_line=n * 100 + 1)) for n in range(8)]
FRESH = "Starting a fresh transcript"


def ollama(window, capabilities=("completion", "tools")):
    """The paths of an Ollama that has not loaded the model yet."""
    loaded: list[object] = []

    def load():
        loaded.append({"name": "tiny:latest", "context_length": window})
        return {"done": True}

    return {"/api/ps": {"models": loaded}, "/api/generate": load, "/api/show": {"capabilities": capabilities}}


def llama_server(window, tools=True):
    caps = {"supports_tools": tools}
    return {"/props": {"default_generation_settings": {"n_ctx": window}, "chat_template_caps": caps}}


def choose(project, provider, model):
    project.configure(f"model = '{provider}/tiny'\n[providers.{provider}]\nbase_url = '{model.url}/v1'")


def conversation(request):
    return [turn for turn in request.get("messages") or request["input"] if turn.get("role") != "system"]


@pytest.mark.parametrize("named", [True, False], ids=["preset", "own endpoint"])
@pytest.mark.parametrize("provider", ["ollama", "llamacpp", "lmstudio", "vllm", "openrouter"])
def test_the_real_window_is_asked_for(user, provider, named):
    routes = {
        "ollama": ollama(6000),
        "llamacpp": llama_server(6000),
        "lmstudio": {"/api/v0/models": {"data": [{"id": "tiny", "loaded_context_length": 6000}]}},
        "vllm": {"/v1/models": {"data": [{"id": "big", "max_model_len": 9}, {"id": "tiny", "max_model_len": 6000}]}},
        "openrouter": {"/v1/models": {"data": [{"id": "tiny", "context_length": 6000}]}},
    }[provider]
    with MockModel("chat", [reply("Hello.")], key=None, routes=routes) as model:
        choose(user, provider if named else "mine", model)
        result = user.run("step", env={"OPENROUTER_API_KEY": "any"})
    assert result.status == 0 and "window is 6,000 tokens" in result.stderr
    assert model.requests[0]["max_tokens"] == 1500


def test_a_server_that_is_still_loading_is_asked_again(calc):
    routes: dict[str, object] = {}

    def loading(body):
        routes.update(llama_server(6000))
        return Error(503, "unavailable_error", "Loading model")

    script: list[Step] = [loading, reply(call("read", path="calc.py")), reply(FIX_CALC)]
    with MockModel("chat", script, key=None, routes=routes) as model:
        choose(calc, "llamacpp", model)
        assert calc.fix("--model", "llamacpp//models/tiny.gguf").json["ending"] == "fixed"
    assert (model.requests[-1]["model"], model.requests[-1]["max_tokens"]) == ("/models/tiny.gguf", 1500)


def test_a_llama_server_in_router_mode_is_asked_for_the_models_own_window(user, step):
    router = {"role": "router", "default_generation_settings": {"n_ctx": 0}}
    routes = {"/props": router, "/props?model=org%2Ftiny": llama_server(6000)["/props"]}
    with MockModel("chat", [reply("Hello.")], key=None, routes=routes) as model:
        choose(user, "llamacpp", model)
        step({"TESTMEND_MODEL": "llamacpp/org/tiny"})
    assert model.requests[0]["max_tokens"] == 1500


def test_an_unknown_anthropic_model_is_asked_for_its_window(step):
    with MockModel("messages", [reply("Hi.")], routes={"/v1/models/new": {"max_input_tokens": 20_000}}) as model:
        step(model.env | {"TESTMEND_MODEL": "anthropic/new"})
    assert model.requests[0]["max_tokens"] == 5000


def test_every_request_fits_a_window_that_would_drop_the_task_silently(calc):
    calc.write(LONG)
    with MockModel("chat", [*READS, reply(FIX_CALC)], key=None, routes=ollama(4096)) as model:
        result = calc.fix(env={"TESTMEND_MODEL": "ollama/tiny", "OLLAMA_HOST": model.url.removeprefix("http://")})
    assert result.json["ending"] == "fixed" and "OLLAMA_CONTEXT_LENGTH" in result.stderr and FRESH in result.stderr
    for request in model.requests:
        assert tokens(request) + request["max_tokens"] <= 4096
        assert "test_add" in conversation(request)[0]["content"]


def test_a_window_too_small_for_any_request_is_refused_with_the_remedy(calc):
    with MockModel("chat", key=None, routes=ollama(512)) as model:
        result = calc.fix(env=model.env | {"TESTMEND_MODEL": "openai/tiny"})
    assert (result.json["ending"], model.requests) == ("error", [])
    assert "512 tokens" in result.json["summary"] and "OLLAMA_CONTEXT_LENGTH" in result.json["summary"]


def test_near_the_limit_a_fresh_transcript_holds_the_task_the_notes_and_the_diff(calc, wire):
    calc.write(LONG)
    first = reply(
        call("remember", note="Tables are a dead end."), call("write", path="extra.py", content="TRIED = 1\n")
    )
    with MockModel(wire, [first, *READS, reply(FIX_CALC)], window=12_000) as model:
        result = calc.fix(env=model.env | {"TESTMEND_CONTEXT_WINDOW": "12000"})
    assert result.json["ending"] == "fixed" and len(model.requests) == 10, "no request overflowed"
    summary = next(json.dumps(turns) for turns in map(conversation, model.requests[1:]) if len(turns) == 1)
    assert all(part in summary for part in ["test_add", "Tables are a dead end.", "+TRIED = 1", "Page 0."])


def test_an_overflow_error_starts_a_fresh_transcript(calc, wire):
    calc.write(LONG)
    with MockModel(wire, [*READS, reply(FIX_CALC)], window=12_000) as model:
        result = calc.fix(env=model.env)
    assert result.json["ending"] == "fixed" and FRESH in result.stderr
    assert 1 <= sum(tokens(request) > 12_000 for request in model.requests) <= 3, "the limit is learnt"


@pytest.mark.parametrize(
    ("wire", "answer"),
    [
        ("messages", Error(400, "invalid_request_error", "The block is bound to a different conversation.")),
        ("messages", reply("So the") | {"stop_reason": "model_context_window_exceeded"}),
        ("chat", Http(500, {"error": {"code": 500, "type": "exceed_context_size_error", "n_ctx": 4096}})),
        ("chat", Http(200, {"error": {"code": 400, "type": "exceed_context_size_error", "n_ctx": 4096}})),
    ],
)
def test_other_signs_that_a_transcript_cannot_go_on(calc, wire, answer):
    calc.write(LONG)
    with MockModel(wire, [READS[0], answer, reply(FIX_CALC)]) as model:
        assert calc.fix(env=model.env).json["ending"] == "fixed"
    assert len(conversation(model.requests[-1])) == 1


def as_json(thought, name, **arguments):
    return reply(json.dumps({"thought": thought, "call": {"name": name, "arguments": arguments}}))


JSON_TURNS = [
    as_json("Look first.", "read", path="calc.py", start_line=None, end_line=None),
    as_json("The sign is wrong.", "edit", **FIX_CALC["input"]),
]


def assert_same_calls(result):
    assert result.json["ending"] == "fixed"
    turns = [(turn["thought"], turn["calls"][0]["arguments"]) for turn in result.json["turns"]]
    assert turns == [("Look first.", {"path": "calc.py"}), ("The sign is wrong.", FIX_CALC["input"])]


@pytest.mark.parametrize(
    ("provider", "routes", "refusals", "kind"),
    [
        ("ollama", ollama(8192, ["completion"]), [], "json_schema"),
        ("llamacpp", llama_server(8192, tools=False), [], "json_object"),
        ("lmstudio", {}, [Http(400, {"error": "tiny does not support tools"})], "json_schema"),
        ("vllm", {}, [Error(400, message='"auto" tool choice requires --enable-auto-tool-choice')], "json_schema"),
    ],
)
def test_a_model_without_tool_calling_gets_constrained_output(calc, provider, routes, refusals, kind):
    with MockModel("chat", [*refusals, *JSON_TURNS], key=None, routes=routes) as model:
        choose(calc, provider, model)
        assert_same_calls(calc.fix())
    last = model.requests[-1]
    assert "tools" not in last and last["response_format"]["type"] == kind
    assert "edit(path, old, new" in last["messages"][0]["content"]
    assert [message["role"] for message in last["messages"]] == ["system", "user", "assistant", "user"]


def test_a_small_model_cannot_ramble_and_its_cut_json_is_not_sent_back(calc):
    cut = reply('{"thought": "Hm.", "call": {"name": "edit", "arguments": {"pa') | {"stop_reason": "max_tokens"}
    with MockModel("chat", [cut, JSON_TURNS[1]], key=None, routes=llama_server(8192, tools=False)) as model:
        choose(calc, "llamacpp", model)
        result = calc.fix()
    assert result.json["ending"] == "fixed" and "cut off" in result.results[0]
    assert json.loads(model.requests[1]["messages"][2]["content"])["thought"] == "Hm."
    assert model.requests[0]["response_format"]["schema"]["properties"]["thought"]["maxLength"] == 240


def test_constrained_output_can_be_chosen(calc, wire):
    with MockModel(wire, JSON_TURNS) as model:
        assert_same_calls(calc.fix(env=model.env | {"TESTMEND_TOOL_CALLS": "json"}))
    field = {"messages": "output_config", "responses": "text", "chat": "response_format"}[wire]
    assert "json_schema" in json.dumps(model.requests[0][field])

"""Choosing a provider: its address, its key and its prices."""

import shutil
import ssl
import subprocess

import pytest

from support import FIX_CALC, call, need, reply
from support.mock_models import KEY, Error, Events, Http, MockModel, Step
from support.socks import socks_proxy

pytestmark = pytest.mark.any_runner

HELLO = reply("Hello.")


@pytest.mark.parametrize(
    ("name", "wire", "variable", "cap"),
    [
        ("anthropic/claude-sonnet-5-5", "messages", "ANTHROPIC_API_KEY", {"max_tokens": 64_000}),
        ("anthropic/claude-of-next-year", "messages", "ANTHROPIC_AUTH_TOKEN", {"max_tokens": 16_000}),
        ("openai/gpt-6.2-sol", "responses", "OPENAI_API_KEY", {"max_output_tokens": 64_000}),
        ("meta/muse-spark-1.3", "responses", "MODEL_API_KEY", {"max_output_tokens": 64_000}),
        ("meta/muse-spark-1.3", "responses", "META_MODEL_API_KEY", {"max_output_tokens": 64_000}),
        ("meta/muse-spark-1.3", "responses", "META_API_KEY", {"max_output_tokens": 64_000}),
        ("openrouter/meta/muse-spark-1.3", "chat", "OPENROUTER_API_KEY", {}),
        ("gemini/gemini-3-pro", "chat", "GEMINI_API_KEY", {}),
        ("gemini/gemini-3-pro", "chat", "GOOGLE_API_KEY", {}),
    ],
)
def test_a_hosted_preset_needs_only_its_key(user, step, name, wire, variable, cap):
    provider, id = name.split("/", 1)
    with MockModel(wire, [HELLO]) as model:
        user.configure(f"[providers.{provider}]\nbase_url = '{model.url}/v1/'")
        step({"TESTMEND_MODEL": name, variable: KEY})
    [request] = model.requests
    assert request["model"] == id
    assert {field: value for field, value in request.items() if field.startswith("max_")} == cap
    assert ("x-api-key" in model.seen[-1].headers) == (variable == "ANTHROPIC_API_KEY")


def test_of_two_anthropic_keys_only_the_api_key_is_sent(step):
    with MockModel("messages", [HELLO]) as model:
        step(model.env | {"ANTHROPIC_AUTH_TOKEN": "another-credential"})
    assert "authorization" not in model.seen[0].headers


def test_an_own_endpoint_takes_its_key_from_a_command_or_a_variable(user, step):
    with MockModel("chat", [HELLO, HELLO]) as model:
        user.configure(f"""
            model = "work/coder"
            [providers.work]
            base_url = "{model.url}/v1/chat/completions"
            api_key_env = "WORK_KEY"
            api_key_command = "echo x >> {user.base}/asked; printf '{KEY}\\\\nuser: me'"
        """)
        step({"OPENAI_API_KEY": "for-another-host"})
        step({"WORK_KEY": f"{KEY}\r\n"})
    assert (user.base / "asked").read_text() == "x\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [(f"echo '{KEY}'; exit 3", "failed"), ("true", "printed nothing"), (f"echo 'key: {KEY}'", "holds a space")],
)
def test_a_bad_key_command_is_named_and_its_output_is_not_shown(user, command, cause):
    with MockModel("messages") as model:
        result = user.run("step", env=model.env | {"ANTHROPIC_API_KEY": "", "TESTMEND_API_KEY_COMMAND": command})
    assert result.status == 2 and "api_key_command" in result.stderr and cause in result.stderr
    assert KEY not in result.stderr


def test_the_users_headers_are_sent_and_a_key_among_them_is_masked(user):
    with MockModel("messages", [Error(400, message="Bad gateway-key-0123")]) as model:
        user.configure("[providers.anthropic]\nheaders = { x-team = 'depot', x-gateway-key = 'gateway-key-0123' }")
        result = user.run("step", env=model.env | {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: other\r\nx-space: a:b\n"})
        broken = user.run("step", env=model.env | {"ANTHROPIC_CUSTOM_HEADERS": "secret-with-no-name"})
    assert {"x-team": "depot", "x-space": "a:b"}.items() <= model.seen[0].headers.items()
    assert "Bad [key]" in result.stderr and "line 1 of ANTHROPIC_CUSTOM_HEADERS" in broken.stderr
    assert "secret-with" not in broken.stderr


def test_claude_behind_a_gateway_is_cached_billed_and_given_its_advertised_limit(calc):
    name = "anthropic/claude-of-next-year"
    listed = {"id": name, "context_length": 1_000_000, "top_provider": {"max_completion_tokens": 32_000}}
    billed = {"choices": [{"delta": {"content": "Hm."}, "finish_reason": "stop"}], "usage": {"cost": 5}}
    with MockModel("chat", [Events([billed])], routes={"/v1/models": {"data": [listed]}}) as model:
        calc.configure(f"cost_budget = 1\n[providers.openrouter]\nbase_url = '{model.url}/v1'")
        result = calc.fix("--model", f"openrouter/{name}", env={"OPENROUTER_API_KEY": KEY})
    assert (result.json["ending"], result.json["usage"]["cost"]) == ("budget_spent", 5)
    [request] = model.requests
    assert request["max_tokens"] == 32_000 and "price is unknown" not in result.stderr
    assert all("cache_control" in message["content"][0] for message in request["messages"])


def test_a_socks_proxy_carries_the_request(step):
    with MockModel("messages", [HELLO]) as model, socks_proxy(model.url) as (proxy, hosts):
        step(model.env | {"ANTHROPIC_BASE_URL": "http://models.invalid", "ALL_PROXY": proxy})
    assert hosts == ["models.invalid"]


def test_a_local_server_gets_nobody_elses_key(user, step):
    with MockModel("chat", [HELLO], key=None) as model:
        user.configure(f"api_key_command = \"echo '{KEY}'\"\n[providers.llamacpp]\nbase_url = '{model.url}'")
        step({"TESTMEND_MODEL": "llamacpp/any", "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY})
    assert KEY not in str(model.seen)


@pytest.mark.parametrize(
    ("extension", "advice"),
    [
        ("subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE", None),
        ("subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:TRUE", "basicConstraints=CA:FALSE"),
        ("subjectAltName=DNS:other.invalid -addext basicConstraints=CA:FALSE", "subjectAltName"),
    ],
)
def test_https_needs_a_trusted_certificate_and_the_advice_fits_the_fault(user, extension, advice):
    openssl = need(shutil.which("openssl"), "install openssl")
    for name in ("server", "other"):
        options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -days 2"
        files = f"-keyout {name}.key -out {name}.pem"
        subprocess.run([openssl, *f"{options} -addext {extension} {files}".split()], cwd=user.root, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(user.root / "server.pem", user.root / "server.key")
    with MockModel("messages", [HELLO], tls=tls) as model:
        env = model.env | {"TESTMEND_MAX_RETRIES": "0"}
        distrusted = user.run("step", env=env | {"SSL_CERT_FILE": "other.pem"})
        assert distrusted.status == 2 and model.seen == []
        trusted = user.run("step", env=env | {"SSL_CERT_FILE": "server.pem"})
    if advice:
        assert advice in trusted.stderr and "SSL_CERT_FILE" not in trusted.stderr
    else:
        assert "SSL_CERT_FILE" in distrusted.stderr and trusted.status == 0


def test_a_model_that_does_not_reason_is_not_asked_for_its_reasoning(step):
    refusal = Error(400, "invalid_request_error", "Encrypted content is not supported with this model.")
    with MockModel("responses", [refusal, HELLO]) as model:
        step(model.env)
    assert [request["include"] for request in model.requests] == [["reasoning.encrypted_content"], []]


def test_keys_that_a_server_quotes_are_masked(user):
    with MockModel("chat", [Error(401, message=f"Neither own-key-0123 nor {KEY}")], key="own-key-0123") as model:
        assert "Neither [key] nor [key]" in user.run("step", env=model.env).stderr


def test_a_redirect_is_not_followed(user):
    with MockModel("messages", [HELLO]) as other:
        with MockModel("messages", [Http(307, "", {"location": f"{other.url}/v1/messages"})]) as model:
            result = user.run("step", env=model.env)
        assert result.status == 2 and "redirect" in result.stderr
    assert other.seen == []


def test_a_key_reaches_no_test_trace_cassette_or_history(calc):
    calc.write({"conftest.py": "import os\nassert 'WORK_KEY' not in os.environ\n"})
    script: list[Step] = [Error(500, message=f"Failed for {KEY}"), reply(f"Your key is {KEY}.", FIX_CALC)]
    with MockModel("chat", script) as model:
        calc.configure(f"model = 'work/coder'\n[providers.work]\nbase_url = '{model.url}/v1'\napi_key_env = 'WORK_KEY'")
        result = calc.fix("--record", str(calc.base / "recorded.json"), env={"WORK_KEY": KEY})
    assert result.json["ending"] == "fixed" and KEY not in result.stdout + result.stderr
    written = [calc.base / "recorded.json", *(path for path in calc.home.rglob("*") if path.is_file())]
    assert [path for path in written if "shadows" not in path.parts and KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"TESTMEND_MODEL": "antropic/claude"}, "did you mean `anthropic`?"),
        ({"TESTMEND_MODEL": "zzz/big"}, "[providers.zzz]"),
        ({"TESTMEND_MODEL": "muse-spark-1.3"}, "`meta/muse-spark-1.3`"),
        ({"TESTMEND_MODEL": "openai/x", "OPENAI_BASE_URL": "models/v1"}, "OPENAI_BASE_URL is not a URL"),
    ],
)
def test_a_slip_in_the_choice_is_explained(user, env, advice):
    result = user.run("step", env=env)
    assert result.status == 2 and advice in result.stderr


def test_a_server_that_wants_the_other_output_cap_gets_it(step):
    refusal = Error(400, "invalid_request_error", "Unrecognized request argument: max_completion_tokens")
    with MockModel("chat", [refusal, HELLO]) as model:
        step(model.env)
    assert "max_completion_tokens" in model.requests[0] and "max_tokens" in model.requests[1]


def test_effort_is_sent_in_each_formats_words(step, wire):
    with MockModel(wire, [HELLO]) as model:
        step(model.env | {"TESTMEND_EFFORT": "low"})
    field, value = {
        "messages": ("output_config", {"effort": "low"}),
        "responses": ("reasoning", {"effort": "low"}),
        "chat": ("reasoning_effort", "low"),
    }[wire]
    assert model.requests[0][field] == value


def cached(turn, fresh=1_000):
    counts = {"cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 4_000, "output_tokens": 500}
    return turn | {"usage": {"input_tokens": fresh} | counts}


def test_cost_counts_cache_reads_and_writes(calc, wire):
    with MockModel(wire, [cached(reply(call("read", path="."))), cached(reply(FIX_CALC))], stream=False) as model:
        usage = calc.fix(env=model.env).json["usage"]
    assert (usage["requests"], usage["input_tokens"], usage["output_tokens"]) == (2, 50_000, 1_000)
    assert usage["cost"] == pytest.approx(2 * (1_000 * 2 + 20_000 * 0.10 + 4_000 * 2.5 + 500 * 10) / 1e6)


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("claude-haiku-5-5", 5 * (100_000 * 0.10 + 20_000 * 0.01 + 4_000 * 0.125 + 500 * 0.50) / 1e6),
        ("claude-sonnet-5-5", (100_000 * 2 + 20_000 * 0.10 + 4_000 * 2.5 + 500 * 99) / 1e6),
        ("claude-of-next-year", None),
    ],
)
def test_prices_rise_with_the_prompt_can_be_set_and_are_never_guessed(calc, name, cost):
    calc.configure('[models."anthropic/claude-sonnet-5-5"]\noutput = 99')
    with MockModel("messages", [cached(reply(FIX_CALC), fresh=100_000)]) as model:
        assert calc.fix("--model", f"anthropic/{name}", env=model.env).json["usage"]["cost"] == pytest.approx(cost)

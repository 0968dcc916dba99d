"""`testmend doctor`. Every local server's address is moved to one that the test owns."""

import subprocess
import sys

from support import call, reply
from support.mock_models import KEY, Error, MockModel


def doctor(project, dead_url, *args, env=None, settings="", **servers):
    addresses = dict.fromkeys(["ollama", "llamacpp", "lmstudio", "vllm"], dead_url) | servers
    project.configure(
        settings + "".join(f"\nproviders.{name}.base_url = '{url}/v1'" for name, url in addresses.items())
    )
    with project.unchanged():
        return project.run("doctor", *args, env=env or {})


def problems(result):
    return [line for line in result.stdout.splitlines() if line.startswith("  problem")]


def test_a_sound_set_up_is_described(calc, dead_url):
    calc.write({"testmend.toml": "test_timeout = 30\n", "conftest.py": "raise SystemExit('project code ran')\n"})
    served = {"/v1/models": {"data": [{"id": "qwen:7b"}]}}
    with MockModel("messages", [reply(call("read", path="."))]) as model, MockModel("chat", routes=served) as local:
        result = doctor(calc, dead_url, env=model.env, settings=f"api_key_command = \"echo '{KEY}'\"", ollama=local.url)
    assert (result.status, problems(result), len(model.requests)) == (0, [], 1)
    for expected in [
        "test_timeout = 30.0, from testmend.toml",
        'model = "anthropic/claude-sonnet-5-5", from TESTMEND_MODEL',
        "pytest in .",
        "bin/python",
        "Sandbox",
        "serves ollama/qwen:7b",
        f"no vllm at {dead_url}",
        "the key from ANTHROPIC_API_KEY",
        "(120 tokens, $0.0004)",
        "1,000,000 tokens",
    ]:
        assert expected in result.stdout
    assert KEY not in result.stdout + result.stderr + str(local.seen)


def test_each_problem_comes_with_its_remedy(calc, dead_url):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", calc.root / ".venv"], check=True)
    calc.write({"pytest.ini": "[pytest]\n", ".gitignore": ".venv\n"})
    with MockModel("chat", [Error(429, "insufficient_quota")]) as model:
        result = doctor(calc, dead_url, env=model.env, settings="sandbox = false\nmax_iteration = 3")
    runner, account = problems(result)
    assert result.status == 1 and "2 problems found." in result.stdout
    assert "pytest" in runner and "install" in runner.lower() and "add credit" in account
    assert "can write wherever you can" in result.stdout and "did you mean `max_iterations`?" in result.stdout


def test_bad_settings_do_not_hide_the_rest(calc, dead_url):
    result = doctor(calc, dead_url, settings="max_iterations = 'many'")
    [problem] = problems(result)
    assert result.status == 1 and "`max_iterations`" in problem and "pytest in ." in result.stdout


def test_a_model_that_calls_no_tool_gets_a_warning(calc, dead_url):
    with MockModel("chat", [reply("Hello!")], key=None) as model:
        result = doctor(calc, dead_url, "--model", "vllm/tiny", vllm=model.url)
    assert result.status == 0 and 'tool_calls = "json"' in result.stdout and "`context_window`" in result.stdout


def test_a_folder_without_tests_is_a_problem_and_builtin_is_not(user, dead_url):
    result = doctor(user, dead_url)
    [problem] = problems(result)
    assert "`test_command`" in problem and "sends nothing anywhere" in result.stdout

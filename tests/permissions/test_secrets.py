"""A secret's value reaches no request, trace or history, while the tests still get it."""

import json

import pytest

from support import call, finish, reply
from support.mock_models import KEY, MockModel

pytestmark = pytest.mark.no_repeats

TOKEN = "tok-7f3a9c1e5b2d8046-zyxwvutsrqponmlk-end9Q"
OLD_TOKEN = "old-51c0de77aa19"
FILES = {
    "client.py": """
        def token():
            with open(".env") as file:
                return file.read().split()[0].removeprefix("API_TOKEN=")


        def header():
            secret = token()
            return "Basic " + secret
    """,
    "test_client.py": """
        from client import header, token


        def test_header():
            secret = token()
            print(open(".env").read())
            assert len(secret) > 40
            assert header() == "Bearer " + secret
    """,
    ".env": f"API_TOKEN={OLD_TOKEN}\n",
}
FIX = call("edit", path="client.py", old="Basic", new="Bearer")


@pytest.fixture
def client(new_project):
    """Its `.env` is committed and then changed, so that it counts among the recent changes too."""
    project = new_project(FILES)
    project.write({".env": f"API_TOKEN={TOKEN}\n"})
    return project


def stored(project):
    """All that testmend keeps, but for the shadow, where the tests need the file."""
    files = (path for path in project.home.rglob("*") if path.is_file() and "shadows" not in path.parts)
    return "".join(path.read_text(errors="replace") for path in files)


@pytest.mark.parametrize("allowed", [False, True])
def test_env_is_read_searched_and_printed_and_its_values_go_nowhere(client, allowed):
    looking = reply(
        call("read", path=".env"),
        call("search", pattern="API_TOKEN"),
        call("bash", command="cat .env"),
        call("inspect", path="client.py", line=8, expressions=["secret"]),
        call("test"),
    )
    rules = ["--allow", "bash:cat *", *(["--allow", "secrets"] if allowed else [])]
    with MockModel("messages", [looking, reply(FIX)]) as model:
        result = client.fix("--verbose", *rules, env=model.env)
    assert result.json["ending"] == "fixed"
    assert "[masked secret" in json.dumps(model.requests[0]) and "[masked secret" in result.results[3]
    assert ("API_TOKEN=[masked secret" in result.results[0]) == allowed
    assert ("permission requested: secrets (.env)" in result.stderr) != allowed

    everything = json.dumps(model.requests) + result.stdout + result.stderr + stored(client)
    for value in TOKEN[:8], TOKEN[16:30], TOKEN[-8:], OLD_TOKEN, KEY:
        assert value not in everything


def test_a_mask_is_never_written_to_a_file(client):
    edit = call("edit", path="client.py", old='"Basic " + secret', new='"Bearer [masked secret 1]"')
    with client.unchanged():
        result = client.fix("--apply", replies=[reply(edit), reply(finish())])
    assert result.json["ending"] == "gave_up" and "mask" in result.results[0]


def test_tests_get_no_provider_key_unless_it_is_passed(new_project):
    test = """
        import os


        def test_key():
            assert "ANTHROPIC_API_KEY" in os.environ
    """
    project = new_project({"test_key.py": test})
    env = {"ANTHROPIC_API_KEY": KEY}
    assert project.fix(replies=[reply(finish())], env=env).json["ending"] == "gave_up"
    project.configure('pass_env = ["ANTHROPIC_API_KEY"]')
    assert project.fix(replies=[reply(finish())], env=env).json["ending"] == "already_passing"

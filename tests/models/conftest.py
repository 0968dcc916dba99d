import json
import socket

import pytest


@pytest.fixture
def user(new_project):
    """An empty project, for commands that run no tests."""
    return new_project(git=False)


@pytest.fixture
def step(user):
    """Takes one step that must succeed, and returns the reply as `--record` wrote it."""

    def take(env):
        cassette = user.base / "recorded.json"
        result = user.run("step", "--record", str(cassette), "Fix it.", env=env)
        assert result.status == 0
        return json.loads(cassette.read_text())

    return take


@pytest.fixture
def dead_url():
    """The address of a port that is ours, and where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(params=["messages", "chat", "responses"])
def wire(request):
    return request.param

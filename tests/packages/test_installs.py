"""Each package installs outside the checkout with no Rust, and fixes a test. These run on all three systems."""

import http.server
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from packages.installers import IS_WINDOWS, UV, command, environment, install, only
from packages.making import VERSION
from support.machine import DEADLINE


@pytest.mark.parametrize("installer", ["pipx", "uv", "npm"])
def test_the_installed_command_fixes_a_test(installer, home_after, tmp_path):
    program, env, project = command(installer, home_after(installer)), environment(tmp_path), tmp_path / "my project"
    assert not shutil.which("cargo", path=env["PATH"])
    project.mkdir()
    # The offer of a model would look for servers at their usual ports, which are not ours.
    Path(env["TESTMEND_HOME"]).mkdir()
    Path(env["TESTMEND_HOME"], "chosen-model").write_text("builtin\n")
    (project / "ages.py").write_text("def is_adult(age):\n    return age > 18\n")
    test = "from ages import is_adult\n\ndef test_ages():\n    assert is_adult(18) and not is_adult(17)\n"
    (project / "test_ages.py").write_text(test)

    def status(*argv: str | Path) -> int:
        return subprocess.run(argv, cwd=project, env=env, stdin=subprocess.DEVNULL, timeout=DEADLINE).returncode

    assert status(sys.executable, "-B", "-m", "pytest", "--quiet", "--tb=no") == 1
    # Windows has no sandbox for the search's candidates.
    allow = ["--allow", "unconfined"] if IS_WINDOWS else []
    assert status(program, "fix", "--model", "builtin", "--apply", *allow) == 0
    assert status(sys.executable, "-B", "-m", "pytest", "--quiet") == 0
    assert (project / "test_ages.py").read_text() == test


def test_uvx_runs_the_wheel(dist, tmp_path):
    uvx = [*UV, "tool", "run", "--from", only(dist, "*.whl"), "testmend", "--version"]
    assert subprocess.check_output(uvx, cwd=tmp_path, env=environment(tmp_path), text=True) == f"testmend {VERSION}\n"


def test_npm_asks_no_registry_for_the_optional_packages(dist, tmp_path):
    asked = []

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        install("npm", dist, tmp_path, npm_config_registry=f"http://127.0.0.1:{registry.server_port}")
        registry.shutdown()
    assert command("npm", tmp_path).exists()
    assert asked == []

"""A user's project in a temporary folder, and the real binary run inside it."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.machine import BINARY, DEADLINE, FIXTURES, PYTHON, clean_environment
from support.replies import Json, call

Files = Mapping[str, str | bytes]

# The smallest project worth fixing: test_add fails and test_double passes.
CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(n):\n    return n * 2\n",
    "test_calc.py": """
        from calc import add, double


        def test_add():
            assert add(2, 3) == 5


        def test_double():
            assert double(4) == 8
    """,
}
FIX_CALC = call("edit", path="calc.py", old="a - b", new="a + b")
# A second failure, with a cause of its own.
SIGN = {"sign.py": "SIGN = 1\n", "test_sign.py": "from sign import SIGN\ndef test_sign():\n    assert SIGN < 0\n"}
FIX_SIGN = call("edit", path="sign.py", old="1", new="-1")
QUICK_RUNNER = shlex.join([str(PYTHON), "-ISB", str(Path(__file__).with_name("quick_runner.py"))]) + " {junit}"


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        assert self.stdout, f"nothing on standard output: {self}"
        return json.loads(self.stdout)

    @property
    def warnings(self) -> list[str]:
        """Without the one that a `no_repeats` test has asked for."""
        return [warning for warning in self.json["warnings"] if not warning.startswith("`repeat_budget`")]

    @property
    def results(self) -> list[str]:
        """What each tool call of a `--json` run returned, in order."""
        return [made["result"] for turn in self.json["turns"] for made in turn["calls"]]


class Project:
    """`root` holds the user's files and `home` is TESTMEND_HOME. Both lie in `base`, which is free for other files."""

    def __init__(self, base: Path, name: str = "project") -> None:
        self.base = base
        self.root = base / name
        self.home = base / "home"
        self.root.mkdir(parents=True)
        self.home.mkdir()
        # The offer of a model would look for servers at their usual ports, which are not ours.
        (self.home / "chosen-model").write_text("builtin\n")
        self.env = clean_environment() | {"TESTMEND_HOME": str(self.home)}
        self._started: list[subprocess.Popen[bytes]] = []

    def copy_fixture(self, name: str) -> None:
        caches = shutil.ignore_patterns("__pycache__", ".pytest_cache")
        shutil.copytree(FIXTURES / name, self.root, symlinks=True, ignore=caches, dirs_exist_ok=True)

    def write(self, files: Files) -> None:
        """Text that starts with a line break is dedented. Anything else is written exactly."""
        for name, content in files.items():
            if isinstance(content, str):
                content = (textwrap.dedent(content[1:]) if content.startswith("\n") else content).encode()
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def read(self, name: str) -> str:
        return (self.root / name).read_bytes().decode()

    def git(self, *args: str, input: str | None = None) -> str:
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args]
        return subprocess.check_output(command, cwd=self.root, env=self.env, input=input, text=True)

    def commit(self, message: str = "Start") -> None:
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)

    def configure(self, toml: str) -> None:
        """Sets the user's config.toml."""
        (self.home / "config.toml").write_text(textwrap.dedent(toml))

    def cassette(self, *replies: Json) -> str:
        """Stores the replies, and returns the name of the model that plays them."""
        path = self.base / f"cassette-{len(list(self.base.glob('cassette-*')))}.json"
        path.write_text("".join(json.dumps(one) + "\n" for one in replies))
        return f"replay/{path}"

    def start(self, *args: str, env: Mapping[str, str] = {}, cwd: str = ".", **popen: Any) -> subprocess.Popen[bytes]:
        """Starts testmend, by default on three pipes. It is killed if it outlives the test."""
        popen = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | popen
        process = subprocess.Popen([BINARY, *args], cwd=self.root / cwd, env=self.env | dict(env), **popen)
        self._started.append(process)
        return process

    def wait(self, process: subprocess.Popen[bytes], input: str = "") -> Result:
        stdout, stderr = process.communicate(input.encode(), timeout=DEADLINE)
        result = Result(process.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
        print(result.stderr)  # pytest shows the trace when the test fails
        assert "panicked at server/" not in result.stderr
        return result

    def run(self, *args: str, env: Mapping[str, str] = {}, cwd: str = ".", input: str = "") -> Result:
        return self.wait(self.start(*args, env=env, cwd=cwd), input)

    def fix(self, *args: str, replies: list[Json] | None = None, env: Mapping[str, str] = {}, cwd: str = ".") -> Result:
        """`testmend fix --json`, with a scripted model if there are `replies`."""
        model = [] if replies is None else ["--model", self.cassette(*replies)]
        return self.run("fix", "--json", *model, *args, env=env, cwd=cwd)

    def snapshot(self) -> dict[str, tuple[int, bytes]]:
        """The mode and bytes of every file, ignored ones too. Git refreshes its index on a mere look."""
        return {
            str(path.relative_to(self.root)): (
                path.lstat().st_mode,
                os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes(),
            )
            for path in self.root.rglob("*")
            if (path.is_symlink() or path.is_file()) and path != self.root / ".git/index"
        }

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Asserts that the block leaves the user's files the same, byte for byte."""
        before = self.snapshot()
        yield
        after = self.snapshot()
        assert [name for name in before | after if before.get(name) != after.get(name)] == []

    def close(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()

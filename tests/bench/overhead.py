"""What testmend itself costs when the model answers at once: bytes, time and memory. Linux only."""

from __future__ import annotations

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from support import BINARY, PYTHON, Project, call, reply
from support.mock_models import MockModel

THREE_TESTS = {
    "pyproject.toml": '[tool.pytest.ini_options]\ntestpaths = ["tests"]\npythonpath = ["."]\n',
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "paging.py": '''
        def page_count(total, size):
            """The number of pages that `total` items fill."""
            return total // size


        def page(items, number, size):
            return items[(number - 1) * size : number * size]
    ''',
    "tests/test_paging.py": """
        from paging import page, page_count


        def test_full_pages():
            assert page_count(20, 10) == 2


        def test_partial_page():
            assert page_count(21, 10) == 3


        def test_second_page():
            assert page([1, 2, 3], 2, 2) == [3]
    """,
}
TARGET = "tests/test_paging.py::test_partial_page"
FIX = call("edit", path="paging.py", old="total // size", new="-(-total // size)")


def start(project: Project, *args: str, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([BINARY, "fix", "--json", *args], cwd=project.root, env=project.env | dict(env), **streams)


def fix(project: Project, *args: str, env: Mapping[str, str]) -> Any:
    return json.loads(start(project, *args, env=env).communicate()[0])


def bytes_sent(model: MockModel) -> int:
    return sum(int(seen.headers.get("content-length", 0)) for seen in model.seen)


@contextmanager
def generated(files: int = 0, tests: int = 0) -> Iterator[Project]:
    """The three-test project, with that many further modules and further tests, a hundred to a folder or file."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        project.write(THREE_TESTS)
        project.write({f"lib/part{n // 100}/module{n}.py": f"VALUE = {n}\n" for n in range(files)})
        for first in range(0, tests, 100):
            each = (
                f"\n\ndef test_{n}():\n    assert page_count({n}0, 10) == {n}\n" for n in range(first + 1, first + 101)
            )
            project.write({f"tests/test_from_{first}.py": "from paging import page_count\n" + "".join(each)})
        project.git("init", "--quiet", "--initial-branch=main")
        project.git("add", "--all")
        project.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "Start")
        yield project


def timed(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def time_pytest(project: Project) -> float:
    def run() -> None:
        done = subprocess.run([PYTHON.with_name("pytest")], cwd=project.root, env=project.env, capture_output=True)
        assert b"1 failed" in done.stdout, done

    return timed(run)


def time_fix(project: Project, model: MockModel) -> float:
    def run() -> None:
        result = fix(project, TARGET, env=model.env)
        assert result["ending"] == "fixed" and result["tests"]["checked"] == result["tests"]["total"], result

    model.steps = [reply("Floor division drops the last, partial page.", FIX)]
    return timed(run)


def peak_megabytes(project: Project, model: MockModel) -> float:
    """The high-water mark of testmend's own process. What `wait` reports would include the test runner."""
    model.steps = [reply(FIX)]
    process = start(project, TARGET, env=model.env)
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text().split()
        peak = int(status[status.index("VmHWM:") + 1]) if "VmHWM:" in status else peak
        time.sleep(0.002)
    assert process.returncode == 0, process.communicate()
    return peak * 1024 / 1e6


def row(name: str, project: Project, rounds: int) -> str:
    """A fix and a bare run take turns, so that other load on the machine weighs on both alike."""
    with MockModel() as model:
        time_pytest(project)
        cold = time_fix(project, model)
        sent, requests = bytes_sent(model), len(model.requests)
        pairs = [(time_fix(project, model), time_pytest(project)) for _ in range(rounds)]
        memory = peak_megabytes(project, model)
    kept, bare = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in pairs)
    return f"| {name} | {sent:,} in {requests} | {cold:.2f} | {kept:.2f} | {bare:.2f} | {ratio:.1f} | {memory:.0f} |"


def print_table(projects: Mapping[str, Mapping[str, int]], rounds: int) -> None:
    print("| Project | Bytes, in requests | First fix, s | Kept shadow, s | Bare pytest, s | Ratio | Peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, size in projects.items():
        with generated(**size) as project:
            print(row(name, project, rounds), flush=True)


def print_overhead() -> None:
    print_table({"3 tests": {}, "3 tests, 20,000 files": {"files": 20_000}}, rounds=9)


def print_scale() -> None:
    sizes = {
        "1,000 tests, 20,000 files": {"files": 20_000, "tests": 1000},
        "10,000 tests, 200,000 files": {"files": 200_000, "tests": 10_000},
    }
    print_table(sizes, rounds=3)

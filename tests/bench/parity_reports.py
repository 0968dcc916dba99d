"""Runs a project's own command with a reporter added, and reads its verdicts without any help from testmend.

Each runner has a reader, and a function that spells one of testmend's ids as that reader would.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from parity_projects import Checkout

# Each test that was not skipped, and whether it passed.
Verdicts = Iterator[tuple[str, bool]]


@dataclass(frozen=True)
class OwnRun:
    # None after a time-out.
    status: int | None
    passed: frozenset[str]
    failed: frozenset[str]
    output: str


def run_own(checkout: Checkout, timeout: float = 300) -> OwnRun:
    runner, report = RUNNERS[checkout.spec.runner], checkout.base / "report"
    report.unlink(missing_ok=True)
    env = checkout.env | {"PARITY_REPORT": str(report)}
    if checkout.spec.registry == "npm":
        env["NODE_OPTIONS"] = f'--require "{Path(__file__).resolve().with_name("parity_reporter.cjs")}"'
    log = checkout.base / "own-command.log"
    with log.open("wb") as sink:
        process = subprocess.Popen(
            ["sh", "-c", f"{checkout.spec.command} {runner.flags}"],
            cwd=checkout.root,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return OwnRun(None, frozenset(), frozenset(), "It did not end.")
    finally:
        # A slip can leave a test in an endless loop, several processes down.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    output = log.read_text(errors="replace")
    return OwnRun(status, *merged(runner.read(checkout.root, output, report)), output)


def merged(verdicts: Iterable[tuple[str, bool]]) -> tuple[frozenset[str], frozenset[str]]:
    """The names that passed and those that failed. Tests that share a name fail together, as they do in testmend."""
    listed = list(verdicts)
    failed = frozenset(name for name, passed in listed if not passed)
    return frozenset(name for name, _ in listed) - failed, failed


def leaves(verdicts: list[tuple[str, bool | None]], separator: str) -> Verdicts:
    """Leaves out a test with subtests, unless it failed and none of them did. None stands for a skip."""
    for name, passed in verdicts:
        below = [verdict for other, verdict in verdicts if other.startswith(name + separator)]
        if passed is not None and (not below or (not passed and False not in below)):
            yield name, passed


def read_junit(root: Path, output: str, report: Path) -> Verdicts:
    # pytest counts a test that is marked to fail and passes apart from the passes, but its JUnit report does not.
    marked = {dotted(*found) for found in re.findall(r"XPASS\S* (\S+?)::(?:\x1b\[1m)?([^\s\x1b]+)", output)}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        name, marks = f"{case.get('classname')}.{case.get('name')}", {child.tag for child in case}
        broke = bool(marks & {"failure", "error"})
        if broke or ("skipped" not in marks and name not in marked):
            yield name, not broke


def dotted(file: str, name: str) -> str:
    path, bracket, case = name.partition("[")
    return f"{file.removesuffix('.py').replace('/', '.')}.{path.replace('::', '.')}{bracket}{case}"


def read_unittest(root: Path, output: str, report: Path) -> Verdicts:
    failed = set(re.findall(r"(?m)^(?:FAIL|ERROR|UNEXPECTED SUCCESS): \w+ \(([\w.]+)\)", output))
    # What a test prints comes between its name and its verdict.
    parts = re.split(r"(?m)^\w+ \((\w+\.[\w.]+)\)", output)
    for name, rest in zip(parts[1::2], parts[2::2], strict=True):
        if name in failed or not re.search(r"(?m)(^|\.\.\. )(skipped ['\"]|expected failure$)", rest):
            yield name, name not in failed


def read_go(root: Path, output: str, report: Path) -> Verdicts:
    module = re.findall(r"(?m)^module (\S+)", (root / "go.mod").read_text())[0]
    endings = {"pass": True, "fail": False, "skip": None}
    verdicts = []
    for event in (json.loads(line) for line in output.split("\n") if line.startswith("{")):
        if "Test" in event and event["Action"] in endings:
            folder = event["Package"].removeprefix(module).lstrip("/") or "."
            verdicts.append((f"{folder}::{event['Test']}", endings[event["Action"]]))
    return leaves(verdicts, "/")


def read_libtest(root: Path, output: str, report: Path) -> Verdicts:
    prefix = ""
    for line in output.split("\n"):
        if binary := re.match(r" +Running (unittests )?(\S+) \(", line):
            prefix = "" if binary[1] else f"{binary[2]}::"
        elif example := re.fullmatch(r"test \S+ - (.*?) ?\(line \d+\).* \.\.\. (ok|FAILED)", line):
            yield doctest_name(example[1]), example[2] == "ok"
        elif test := re.fullmatch(r"test (\S+)(?: - should panic)? \.\.\. (ok|FAILED)", line):
            yield prefix + test[1], test[2] == "ok"


def doctest_name(item: str) -> str:
    return f"{re.sub(r'<.*>', '', item).strip(': ')} (doctest)".strip()


def rust_path(file: str, name: str) -> str:
    if not file.startswith("src/"):
        return f"{file}::{name}"
    modules = [part for part in PurePosixPath(file).with_suffix("").parts[1:] if part not in ("lib", "main", "mod")]
    path = "::".join([*modules, name])
    return doctest_name(path.removesuffix("(doctest)")) if name.endswith("(doctest)") else path


def titles(name: str) -> str:
    """Mocha's report joins the titles with spaces."""
    return " ".join(name.replace(" > ", " ").split())


def jest_tests(root: Path, report: Path) -> Iterator[tuple[str, str, bool]]:
    for file in json.loads(report.read_text())["testResults"] if report.exists() else []:
        for test in file["assertionResults"]:
            if test["status"] in ("passed", "failed"):
                name = titles(" > ".join([*test["ancestorTitles"], test["title"]]))
                yield os.path.relpath(file["name"], root), name, test["status"] == "passed"


def read_jest(root: Path, output: str, report: Path) -> Verdicts:
    return ((f"{file}::{name}", passed) for file, name, passed in jest_tests(root, report))


def read_mocha(root: Path, output: str, report: Path) -> Verdicts:
    """By title alone, since older releases do not report the file."""
    for start in re.finditer(r'\{\n  "stats"', output):
        result = json.JSONDecoder().raw_decode(output, start.start())[0]
        yield from ((titles(test["fullTitle"]), True) for test in result["passes"])
        yield from ((titles(test["fullTitle"]), False) for test in result["failures"])


def read_tap(root: Path, output: str, report: Path) -> Verdicts:
    """By title alone, since Node's TAP names the file only for a failure. A Jest step of the same script counts too."""
    path: list[str] = []
    verdicts: list[tuple[str, bool | None]] = []
    for line in output.split("\n"):
        if start := re.fullmatch(r"( *)# Subtest: (.*)", line):
            path[len(start[1]) // 4 :] = [re.sub(r"\\([#\\])", r"\1", start[2])]
        elif end := re.fullmatch(r"( *)(ok|not ok) \d+ - .*?( # (?:SKIP|TODO).*)?", line):
            name = " > ".join(path[: len(end[1]) // 4 + 1])
            # Node reports a file that holds no test as a test that passed.
            if end[2] != "ok" or not name.startswith(str(root)):
                verdicts.append((name, None if end[3] else end[2] == "ok"))
    yield from ((titles(name), passed) for name, passed in leaves(verdicts, " > "))
    yield from ((name, passed) for _, name, passed in jest_tests(root, report))


@dataclass(frozen=True)
class Runner:
    # They make the command report on every test, and change nothing else.
    flags: str
    read: Callable[[Path, str, Path], Verdicts]
    spell: Callable[[str, str], str]


JEST = Runner("", read_jest, lambda file, name: f"{file}::{titles(name)}")
RUNNERS = {
    "pytest": Runner('-rX --junitxml="$PARITY_REPORT"', read_junit, dotted),
    "unittest": Runner("-v", read_unittest, dotted),
    "django": Runner("--verbosity 2", read_unittest, dotted),
    "go": Runner("-json -count=1", read_go, lambda file, name: f"{PurePosixPath(file).parent}::{name}"),
    "cargo": Runner("--no-fail-fast", read_libtest, rust_path),
    "jest": JEST,
    "vitest": JEST,
    "mocha": Runner("", read_mocha, lambda file, name: titles(name)),
    "node": Runner("", read_tap, lambda file, name: titles(name)),
}

#!/usr/bin/env python3
"""Real bugs of released Python libraries, as projects that testmend can be run on.

A case is a good release with one function taken back to its text in an earlier, buggy release. Each is built once
into `.tools/cases/`; `Case.copy` then hands out fresh projects. Downloads go through pip. Needs Python 3.11.4.

    cases.py            build every case
    cases.py ID DEST    copy one case to DEST and print the id of a test that fails there
"""

from __future__ import annotations

import ast
import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

BUGS = Path(__file__).with_name("bugs.json")
STORE = (Path(__file__).resolve().parents[2] / ".tools" / "cases").resolve()
# Release notes can give a fix away.
CHANGELOGS = ("changelog", "changes", "history", "news")


@dataclass(frozen=True)
class Case:
    """One row of `bugs.json`. `fix_sites` is for scoring only."""

    id: str
    package: str
    good_version: str
    buggy_version: str
    good_sha256: str
    buggy_sha256: str
    file: str
    qualname: str | None
    pythonpath: str
    deps: list[str]
    extra_files: dict[str, str]
    test_args: list[str]
    target: str
    fail_to_pass: list[str]
    always_failing_ids: list[str]
    suite_tests: int
    suite_seconds: float
    fix_sites: list[dict[str, Any]]
    lines_changed: int
    in_traceback: bool
    one_token: bool

    def good_source(self) -> bytes:
        """`file` as the maintainers fixed it."""
        return (release(self.package, self.good_version, self.good_sha256) / self.file).read_bytes()

    def buggy_source(self) -> bytes:
        """`file` with the bug in it."""
        buggy = (release(self.package, self.buggy_version, self.buggy_sha256) / self.file).read_bytes()
        if self.qualname is None:
            return buggy
        lines = self.good_source().splitlines(keepends=True)
        old = buggy.splitlines(keepends=True)[function_lines(buggy, self.qualname)]
        lines[function_lines(b"".join(lines), self.qualname)] = old
        return b"".join(lines)

    def copy(self, dest: Path, *, buggy: bool = True) -> Path:
        """Make `dest` a project as its developer would have it, and return it.

        It has one commit, an ignored `.venv` with the library installed in editable mode, and a `testmend.toml`
        with the suite's arguments. With `buggy=False` it is the good release.
        """
        dest = dest.resolve()
        good = release(self.package, self.good_version, self.good_sha256)
        # shutil.copy drops the timestamps, which would point at the changed file.
        shutil.copytree(good, dest, copy_function=shutil.copy, dirs_exist_ok=True)
        if buggy:
            (dest / self.file).write_bytes(self.buggy_source())
        added = {**self.extra_files, "testmend.toml": f"test_args = {json.dumps(self.test_args)}\n"}
        for name, content in added.items():
            (dest / name).parent.mkdir(parents=True, exist_ok=True)
            (dest / name).write_text(content, encoding="utf-8")
        for path in dest.rglob("*"):
            if path.is_file():
                os.utime(path, (1_700_000_000, 1_700_000_000))
        git(dest, "init", "--quiet")
        (dest / ".git" / "info").mkdir(exist_ok=True)
        (dest / ".git" / "info" / "exclude").write_text(".venv/\n__pycache__/\n.pytest_cache/\n")
        git(dest, "add", "--all")
        git(dest, "commit", "--quiet", "--message", "Import the sources")
        self._install(dest)
        return dest

    def _install(self, project: Path) -> None:
        environment = project / ".venv"
        venv.create(environment, symlinks=True)
        site = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
        shutil.copytree(_packages(self.deps), site, copy_function=_link_or_copy, dirs_exist_ok=True)
        (site / f"_{self.package}.pth").write_text(f"{project / self.pythonpath}\n")


def load(listing: Path = BUGS) -> dict[str, Case]:
    """Every case by id, in the order of the listing."""
    rows = json.loads(listing.read_bytes())
    return {row["id"]: Case(**{field.name: row[field.name] for field in fields(Case)}) for row in rows}


def git(project: Path, *args: str) -> None:
    identity = ["-c", "user.name=testmend", "-c", "user.email=testmend@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], cwd=project, check=True)


def function_lines(source: bytes, qualname: str) -> slice:
    """The lines of a function, decorators included. The last definition wins, which skips `@overload` stubs."""
    body = ast.parse(source).body
    lines = slice(None)
    for name in qualname.split("."):
        kinds = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
        found = [child for child in body if isinstance(child, kinds) and child.name == name]
        if not found:
            raise LookupError(f"no definition of {qualname}")
        node = found[-1]
        body = node.body
        lines = slice(min([node.lineno, *(d.lineno for d in node.decorator_list)]) - 1, node.end_lineno)
    return lines


def _once(folder: Path, build: Callable[[Path], Path]) -> Path:
    """Return `folder`, first built in a scratch folder if it is missing, so that no reader sees half of it."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            built = build(Path(scratch))
            if not folder.exists():
                built.rename(folder)
    return folder


def _pip(*args: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *args]
    subprocess.run(command, stdout=sys.stderr, check=True)


def release(package: str, version: str, sha256: str) -> Path:
    def build(scratch: Path) -> Path:
        # pip runs an sdist's build backend to read its metadata. Given the hash, it checks the archive first.
        pin = scratch / "pin.txt"
        pin.write_text(f"{package}=={version} --hash=sha256:{sha256}\n")
        _pip("download", "--no-deps", "--no-binary", package, "--dest", scratch, "--requirement", pin)
        archive = next(scratch.glob("*.tar.gz"))
        if hashlib.sha256(archive.read_bytes()).hexdigest() != sha256:
            raise ValueError(f"{archive.name} does not have the expected sha256 {sha256}")
        with tarfile.open(archive) as tar:
            tar.extractall(scratch / "unpacked", filter="data")
        (root,) = (scratch / "unpacked").iterdir()
        for path in [*root.iterdir(), *root.glob("doc*/*")]:
            if path.is_file() and path.suffix != ".py" and path.stem.lower() in CHANGELOGS:
                path.unlink()
        return root

    return _once(STORE / "releases" / f"{package}-{version}", build)


def _packages(deps: list[str]) -> Path:
    """pytest and `deps`, installed once for all cases that need the same."""

    def build(scratch: Path) -> Path:
        _pip("install", "--root-user-action=ignore", "--target", scratch / "site", "pytest", *deps)
        shutil.rmtree(scratch / "site" / "bin", ignore_errors=True)
        return scratch / "site"

    return _once(STORE / "packages" / "+".join([sys.implementation.cache_tag, *sorted(deps)]), build)


def _link_or_copy(source: str, dest: str) -> None:
    try:
        os.link(source, dest)
    except OSError:
        shutil.copy2(source, dest)


def main() -> None:
    cases = load()
    match sys.argv[1:]:
        case []:
            for case in cases.values():
                case.buggy_source()
                _packages(case.deps)
                print(case.id, flush=True)
        case [name, dest] if name in cases:
            cases[name].copy(Path(dest))
            print(cases[name].target)
        case _:
            sys.exit(f"usage: cases.py [ID DEST], where ID is one of: {', '.join(cases)}")


if __name__ == "__main__":
    main()

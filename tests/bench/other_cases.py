#!/usr/bin/env python3
"""Real bugs of released JavaScript, Go and Rust libraries, as projects that testmend can be run on.

A case is a good release with one function or hunk taken back to its text in an earlier, buggy release. Each release
is installed once into `.tools/cases/`; `Case.copy` then hands out fresh projects. Downloads go through npm, Cargo and
apt. Needs `tests/setup/go`, and `tests` on `PYTHONPATH`.

    other_cases.py                  build every case
    other_cases.py --check [ID...]  see that each good release passes, and that each bug fails its target
    other_cases.py ID DEST          copy one case to DEST and print the id of a test that fails there
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from cases import CHANGELOGS, STORE, _link_or_copy, _once, git
from parity_projects import IGNORED, REGISTRIES, Spec, run
from support import TOOLS, clean_environment

BUGS = Path(__file__).with_name("other_bugs.json")
REGISTRY = {"javascript": "npm", "go": "debian", "rust": "crates"}
# A Debian release has one version of each library, so a pair of versions takes two releases.
DEBIAN_RELEASES = ("bullseye", "bookworm", "trixie")
FILE_TIME = 1_700_000_000

# npm installs nothing newer, which pins the packages that a release gives ranges for.
NPM_BEFORE = "2025-12-01"

# By package: what its tests need and its release does not list.
NEEDS = {
    "zod": [
        "vitest@3.2.4",
        "recheck@4.5.0",
        "@web-std/file@3.0.3",
        "@standard-schema/spec@1.0.0",
        "@seriousme/openapi-schema-validator@2.5.0",
    ],
    # The next one returns objects without a prototype, which fails a test.
    "light-my-request": ["set-cookie-parser@2.7.1"],
}
ZOD_SETTINGS = 'export default { ssr: { resolve: { conditions: ["@zod/source"] } } };'
# By package: shell commands that make the release a project. Built files are removed, since they hold the fix.
SETUP = {
    # The test script and its settings belong to a workspace that is not published. The tests of the
    # previous major version, which no case touches, would double the suite's time.
    "zod": [
        "rm -r index.* locales mini v3 v4 v4-mini src/v3/tests",
        "npm pkg set scripts.test='vitest run'",
        f"echo '{ZOD_SETTINGS}' > vitest.config.mjs",
    ],
    # Its own script watches for ever.
    "@braintree/sanitize-url": ["rm -r dist", "npm pkg set scripts.test='vitest run'"],
    # These time themselves, and fail on a busy machine.
    "golang-github-yuin-goldmark-dev": ["sed -i -E 's/^func Test(.*Performance)/func skip\\1/' extra_test.go"],
    # No test of the library's behaviour uses this, and it is slow to compile.
    "textwrap": [
        "rm tests/version-numbers.rs",
        "sed -i '/^\\[\\[test/{N;/version-numbers/{N;d}}' Cargo.toml",
        "cargo remove --dev version-sync",
    ],
}


@dataclass(frozen=True)
class Case:
    """One row of `other_bugs.json`. `fix_sites` is for scoring only."""

    id: str
    language: str
    runner: str
    package: str
    good_version: str
    buggy_version: str
    file: str
    # Each is [start, end, old start, old end]: a slice of the good file's lines, and the buggy release's for it.
    hunks: list[list[int]]
    # Of `buggy_source()`.
    sha256: str
    target: str
    fix_sites: list[dict[str, int]]
    command: str
    suite_seconds: float
    held_out: bool

    @property
    def env(self) -> dict[str, str]:
        """The environment for `command`, which finds its toolchain with any `HOME`."""
        toolchains = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}
        env = {name: str(Path.home() / folder) for name, folder in toolchains.items()} | clean_environment()
        return env | {
            "PATH": os.pathsep.join([str(TOOLS / "go/bin"), os.environ["PATH"]]),
            "GOCACHE": str(TOOLS / "go-cache"),
            "GOPROXY": "off",
            "GOTOOLCHAIN": "local",
            "CARGO_NET_OFFLINE": "true",
            "npm_config_update_notifier": "false",
        }

    def good_source(self) -> bytes:
        """`file` as the maintainers fixed it."""
        return (release(self.language, self.package, self.good_version) / self.file).read_bytes()

    def buggy_source(self) -> bytes:
        """`file` with the bug in it."""
        old = (release(self.language, self.package, self.buggy_version) / self.file).read_bytes()
        lines = self.good_source().splitlines(keepends=True)
        for start, end, old_start, old_end in reversed(self.hunks):
            lines[start:end] = old.splitlines(keepends=True)[old_start:old_end]
        source = b"".join(lines)
        if hashlib.sha256(source).hexdigest() != self.sha256:
            raise ValueError(f"{self.file} of {self.id} does not have the expected sha256 {self.sha256}")
        return source

    def copy(self, dest: Path, *, buggy: bool = True) -> Path:
        """Make `dest` a project with one commit and its dependencies installed, and return it.

        With `buggy=False` it is the good release.
        """
        dest = dest.resolve()
        good = installed(self.language, self.package, self.good_version)
        shutil.copytree(good, dest, ignore=shutil.ignore_patterns("node_modules", "target"), dirs_exist_ok=True)
        if buggy:
            (dest / self.file).write_bytes(self.buggy_source())
        # The times would point at the changed file.
        for path in dest.rglob("*"):
            os.utime(path, (FILE_TIME, FILE_TIME))
        git(dest, "init", "--quiet")
        (dest / ".git/info").mkdir(exist_ok=True)
        (dest / ".git/info/exclude").write_text("\n".join(IGNORED.split()) + "\n")
        git(dest, "add", "--all")
        git(dest, "commit", "--quiet", "--message", "Import the sources")
        if self.language == "javascript":
            shutil.copytree(good / "node_modules", dest / "node_modules", symlinks=True, copy_function=_link_or_copy)
        if self.language == "rust":
            # Cargo rewrites its records in place, so links would not do.
            shutil.copytree(good / "target", dest / "target")
        return dest


def load() -> dict[str, Case]:
    """Every case by id, in the order of the listing."""
    return {row["id"]: Case(**row) for row in json.loads(BUGS.read_bytes())}


def _spec(language: str, package: str, version: str) -> Spec:
    needs = NEEDS.get(package, [])
    return Spec(
        package, package, REGISTRY[language], version, needs=needs, awkward="", command="", runner="", sources=""
    )


def _folder(kind: str, language: str, package: str, version: str) -> Path:
    return STORE / language / kind / f"{package.replace('/', '+')}-{version}"


def _apt_settings() -> Path:
    """Settings that show apt several Debian releases at the system's own mirror, and leave the system's lists alone."""
    folder = STORE / "go" / "apt"
    settings = folder / "apt.conf"
    if not settings.exists():
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
        mirror = next(address for address in run(folder, *query).split() if address.endswith("/debian/"))
        key = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages]"
        (folder / "sources.list").write_text("".join(f"deb {key} {mirror} {name} main\n" for name in DEBIAN_RELEASES))
        places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": ""}
        draft = folder / "draft.conf"
        draft.write_text("".join(f'Dir::{name} "{folder / place}";\n' for name, place in places.items()))
        run(folder, "apt-get", "--config-file", draft, "--error-on=any", "update")
        draft.rename(settings)
    return settings


def _outside(folder: Path, build: Callable[[Path], Path]) -> Path:
    """Like `_once`, but builds outside this repository, whose Cargo workspace would claim a crate."""

    def moved(near: Path) -> Path:
        with tempfile.TemporaryDirectory() as scratch:
            return Path(shutil.move(build(Path(scratch)), near / "built"))

    return _once(folder, moved)


def release(language: str, package: str, version: str) -> Path:
    """The files of a release, less its release notes."""

    def build(scratch: Path) -> Path:
        fetch, _ = REGISTRIES[REGISTRY[language]]
        with mock.patch.dict(os.environ, {"APT_CONFIG": str(_apt_settings())} if language == "go" else {}):
            root = fetch(_spec(language, package, version), scratch)
        for path in [*root.iterdir(), *root.glob("doc*/*")]:
            notes = path.stem.lower() in (*CHANGELOGS, "releases") and path.suffix in ("", ".md", ".rst", ".txt")
            if path.is_file() and (notes or path.name in (".cargo-checksum.json", ".cargo_vcs_info.json")):
                path.unlink()
        return root

    return _outside(_folder("releases", language, package, version), build)


def installed(language: str, package: str, version: str) -> Path:
    """A release with its dependencies."""

    def build(scratch: Path) -> Path:
        root = shutil.copytree(release(language, package, version), scratch / "project", copy_function=shutil.copy)
        for command in SETUP.get(package, []):
            run(root, "sh", "-ec", command)
        _, install = REGISTRIES[REGISTRY[language]]
        with mock.patch.dict(os.environ, npm_config_before=NPM_BEFORE):
            install(_spec(language, package, version), root)
        if language == "rust":
            # Cargo would take the good build for the buggy file's, which has an earlier time.
            run(root, "cargo", "clean", "--package", f"{package}@{version}")
        return root

    recipe = json.dumps([NEEDS.get(package), SETUP.get(package), NPM_BEFORE]).encode()
    return _outside(
        _folder("installed", language, package, f"{version}-{hashlib.sha256(recipe).hexdigest()[:8]}"), build
    )


def run_tests(case: Case, project: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        shlex.split(case.command),
        cwd=project,
        env=case.env | {"HOME": str(project.parent)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=600,
    )


def shows_failure(case: Case, output: str) -> bool:
    """Whether the runner's default reporter lists the target as failed."""
    name = case.target.split("::", 1)[1]
    title = re.escape(name.split(" > ")[-1])
    patterns = {
        "go": rf"--- FAIL: {title} ",
        "cargo": rf"^test (\S+::)?{title} .*FAILED$",
        "vitest": rf"FAIL .*{title}$",
        "jest": rf"● .*{title}$",
        "mocha": rf"^ +\d+\) {title}$",
        "node": rf"(not ok \d+ -|✖) {title}( \(|$)",
    }
    return re.search(patterns[case.runner], re.sub(r"\x1b\[[\d;]*m", "", output), re.MULTILINE) is not None


def check(cases: list[Case]) -> bool:
    """Print a verdict for each case, and return whether all are sound."""
    good: dict[tuple[str, str], tuple[bool, float]] = {}
    sound = True
    for case in cases:
        key = case.package, case.good_version
        with tempfile.TemporaryDirectory() as scratch:
            if key not in good:
                project = case.copy(Path(scratch, "good"), buggy=False)
                start = time.monotonic()
                good[key] = run_tests(case, project).returncode == 0, time.monotonic() - start
            buggy = run_tests(case, case.copy(Path(scratch, "buggy")))
        passes, seconds = good[key]
        fails = buggy.returncode != 0 and shows_failure(case, buggy.stdout)
        verdict = "the good release fails" if not passes else "ok" if fails else "the target does not fail"
        print(f"{case.id}: {verdict} (the suite took {seconds:.1f} s)", flush=True)
        sound &= passes and fails
    return sound


def main() -> None:
    cases = load()
    match sys.argv[1:]:
        case []:
            for case in cases.values():
                case.buggy_source()
                installed(case.language, case.package, case.good_version)
                print(case.id, flush=True)
        case ["--check", *names] if all(name in cases for name in names):
            sys.exit(0 if check([cases[name] for name in names or cases]) else 1)
        case [name, dest] if name in cases:
            cases[name].copy(Path(dest))
            print(cases[name].target)
        case _:
            sys.exit(f"usage: other_cases.py [--check [ID...] | ID DEST], where ID is one of: {', '.join(cases)}")


if __name__ == "__main__":
    main()

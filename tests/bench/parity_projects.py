"""Fetches the projects of the parity benchmark, and installs each as its developer would have it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import venv
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from support import TOOLS, Project, clean_environment

IGNORED = ".venv/ __pycache__/ .pytest_cache/ *.egg-info/ .coverage node_modules/ coverage/ .nyc_output/ /target/"


class Unusable(Exception):
    """The project cannot be measured, through no fault of testmend."""


@dataclass(frozen=True)
class Spec:
    """One table of `parity_projects.toml`."""

    name: str
    package: str
    registry: str
    version: str
    # Why the project was chosen.
    awkward: str
    command: str
    runner: str
    # A pattern for the files that may get a slip.
    sources: str
    # Packages that the tests need, beyond those that installing the project brings.
    needs: list[str] = field(default_factory=list)
    # Shell commands that adapt the release, each with its reason in the table. They run before the first commit.
    setup: list[str] = field(default_factory=list)
    # Code that only a lint or coverage step objects to. It is then the bad patch's second slip.
    appended: str = ""


def load() -> dict[str, Spec]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return {name: Spec(name=name, **{"package": name} | table) for name, table in tables.items()}


class Checkout(Project):
    """A project that is kept between runs, with its environment activated and a home folder of its own."""

    def __init__(self, spec: Spec, work: Path) -> None:
        self.spec = spec
        self.base = work / spec.name
        self.root = self.base / "project"
        self.home = self.base / "testmend"
        self._started = []
        toolchains = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"}
        self.env = {name: str(Path.home() / folder) for name, folder in toolchains.items()} | clean_environment()
        self.env |= {
            "HOME": str(self.base / "user"),
            "TESTMEND_HOME": str(self.home),
            "PATH": os.pathsep.join([str(self.root / ".venv/bin"), str(TOOLS / "go/bin"), os.environ["PATH"]]),
            "GOCACHE": str(TOOLS / "go-cache"),
            "GOPROXY": "off",
            "GOTOOLCHAIN": "local",
            "CARGO_NET_OFFLINE": "true",
            "npm_config_update_notifier": "false",
        }
        # Tests that commit need the name in the scratch home's settings.
        del self.env["GIT_CONFIG_GLOBAL"]

    def install(self) -> None:
        """Does nothing if this release is installed in this way already."""
        spec, stamp = self.spec, self.base / "installed.json"
        wanted = json.dumps([spec.package, spec.version, spec.needs, spec.setup, str(self.root)])
        if stamp.exists() and stamp.read_text() == wanted:
            # An interrupted run may have left a slip behind.
            self.git("checkout", "--quiet", "--", ".")
            return
        if self.base.exists():
            if not stamp.exists():
                raise Unusable(f"{self.base} was not made by this benchmark; move it, or choose another --work")
            shutil.rmtree(self.base)
        (self.base / "user").mkdir(parents=True)
        stamp.write_text("")
        (self.base / "user/.gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
        fetch, install = REGISTRIES[spec.registry]
        with tempfile.TemporaryDirectory() as scratch:
            # shutil.copy drops the archive's timestamps, as a clone does.
            shutil.copytree(fetch(spec, Path(scratch)), self.root, copy_function=shutil.copy)
        for command in spec.setup:
            run(self.root, "sh", "-ec", command)
        with (self.root / ".gitignore").open("a") as ignored:
            ignored.write("\n" + "\n".join(IGNORED.split()) + "\n")
        self.commit("Import the release")
        # Some builds read their version from the tag, so it must exist before the installation.
        self.git("tag", f"v{spec.version}")
        install(spec, self.root)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--amend", "--no-edit")
        self.git("tag", "--force", f"v{spec.version}")
        stamp.write_text(wanted)


def run(folder: Path, *command: str | Path) -> str:
    """Runs in the caller's environment, which says how the registries are reached."""
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unusable(f"`{' '.join(map(str, command))}` failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def unpack(archive: Path) -> Path:
    with tarfile.open(archive) as tar:
        tar.extractall(archive.parent / "unpacked", filter="data")
    (root,) = (archive.parent / "unpacked").iterdir()
    return root


def fetch_sdist(spec: Spec, scratch: Path) -> Path:
    options = ["--no-deps", "--no-binary", spec.package]
    run(scratch, sys.executable, "-m", "pip", "download", *options, f"{spec.package}=={spec.version}")
    return unpack(next(scratch.glob("*.tar.gz")))


def install_python(spec: Spec, root: Path) -> None:
    venv.create(root / ".venv", symlinks=True)
    run(root, sys.executable, "-m", "pip", "--python", root / ".venv/bin/python", "install", "-e", ".", *spec.needs)


def fetch_npm(spec: Spec, scratch: Path) -> Path:
    run(scratch, "npm", "pack", f"{spec.package}@{spec.version}")
    return unpack(next(scratch.glob("*.tgz")))


def install_npm(spec: Spec, root: Path) -> None:
    # Some development dependencies would install git hooks.
    run(root, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--save-dev", *spec.needs)


def fetch_crate(spec: Spec, scratch: Path) -> Path:
    """Cargo downloads only dependencies, so the crate is made one."""
    package = '[package]\nname = "fetch"\nedition = "2021"\n[lib]\npath = "lib.rs"\n'
    (scratch / "Cargo.toml").write_text(f'{package}[dependencies]\n{spec.package} = "={spec.version}"\n')
    (scratch / "lib.rs").touch()
    run(scratch, "cargo", "vendor")
    return scratch / "vendor" / spec.package


def install_crate(spec: Spec, root: Path) -> None:
    run(root, "cargo", "fetch")
    run(root, "cargo", "test", "--no-run")


def fetch_debian(spec: Spec, scratch: Path) -> Path:
    try:
        run(scratch, "apt-get", "download", f"{spec.package}={spec.version}")
    except Unusable as problem:
        raise Unusable(f"{problem}This needs the package lists of Debian 12: run `apt-get update`.") from None
    run(scratch, "dpkg-deb", "--extract", next(scratch.glob("*.deb")), "unpacked")
    return min(scratch.rglob("go.mod"), key=lambda path: len(path.parts)).parent


def install_go(spec: Spec, root: Path) -> None:
    """These modules have no dependencies."""


REGISTRIES: dict[str, tuple[Callable[[Spec, Path], Path], Callable[[Spec, Path], None]]] = {
    "pypi": (fetch_sdist, install_python),
    "npm": (fetch_npm, install_npm),
    "crates": (fetch_crate, install_crate),
    "debian": (fetch_debian, install_go),
}

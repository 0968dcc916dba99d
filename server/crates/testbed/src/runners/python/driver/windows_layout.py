"""A virtual environment on Windows: `Scripts\\`, few links, and scripts that are small programs."""

from __future__ import annotations

import ensurepip
import io
import shutil
import site
import sys
import sysconfig
import venv
import zipfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

LAUNCHERS = {"win32": "t32.exe", "win-amd64": "t64.exe", "win-arm64": "t64-arm.exe"}


class Layout:
    def __init__(self, folder: Path, prefix: Path, is_venv: bool) -> None:
        """`prefix` is the user's environment."""
        self._folder, self._prefix, self._is_venv = folder, prefix, is_venv
        self.python = folder / "Scripts" / "python.exe"
        self.site = folder / "Lib" / "site-packages"

    def create(self, users_settings: str) -> None:
        """Only Python knows which of its programs can stand in `Scripts`, and that finds its settings again."""
        venv.create(self._folder)

    def script_folders(self) -> list[Path]:
        others = [] if self._is_venv else [Path(site.getusersitepackages()).parent]
        return [folder / "Scripts" for folder in [self._prefix, *others]]

    def other_programs(self) -> list[Path]:
        """A Conda environment keeps programs and their libraries in several folders."""
        folders = ["Scripts", "Library/bin", "Library/usr/bin", "Library/mingw-w64/bin", "."]
        return [self._prefix / folder for folder in folders if (self._prefix / "conda-meta").is_dir()]

    def copy_script(self, script: Path, copy: Path) -> bool:
        """Makes a script of the user's interpreter start the venv's. False for any other program.

        Each installer has its own launcher with the interpreter's path in it, and all append the code as a zip file.
        """
        try:
            with zipfile.ZipFile(script) as old:
                code = old.read("__main__.py")
        except (zipfile.BadZipFile, KeyError, ValueError):
            return False
        zipped = io.BytesIO()
        with zipfile.ZipFile(zipped, "w") as new:
            new.writestr("__main__.py", code)
        copy.write_bytes(self._launcher + f'#!"{self.python}"\n'.encode() + zipped.getvalue())
        return True

    def link(self, target: Path, path: Path) -> bool:
        """False where the user lacks the privilege. Some disks and emulators accept the call and make nothing."""
        with suppress(OSError):
            path.symlink_to(target, target.is_dir())
        return path.is_symlink()

    def link_or_copy(self, target: Path, path: Path) -> None:
        if not self.link(target, path) and target.is_file():
            shutil.copy2(target, path)

    @cached_property
    def _launcher(self) -> bytes:
        """From the pip that comes with Python."""
        wheels = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as pip:
                return pip.read(f"pip/_vendor/distlib/{LAUNCHERS[sysconfig.get_platform()]}")
        raise FileNotFoundError(f"{sys.executable} has no pip of its own")

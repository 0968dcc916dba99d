"""A virtual environment on Linux and macOS: `bin/`, links, and scripts whose first line names their interpreter."""

from __future__ import annotations

import os
import re
import shlex
import site
import sys
from pathlib import Path

SHEBANG = re.compile(rb"""#!/bin/sh\n'''exec' (["']?)(.+?)\1 "\$0".*\n' '''.*\n|#! ?(/.*?python[\w.]*)( -\w+)?\r?\n""")


class Layout:
    def __init__(self, folder: Path, prefix: Path, is_venv: bool) -> None:
        """`prefix` is the user's environment."""
        self._folder, self._prefix, self._is_venv = folder, prefix, is_venv
        self.python = folder / "bin" / "python"
        self.site = folder / "lib" / Path(os.__file__).parent.name / "site-packages"

    def create(self, users_settings: str) -> None:
        self.site.mkdir(parents=True)
        self.python.parent.mkdir()
        (self._folder / "lib64").symlink_to("lib")
        real = Path(sys.executable).resolve()
        settings = {"home": str(real.parent), "version": "{}.{}.{}".format(*sys.version_info)}
        for line in users_settings.splitlines():
            key, equals, value = line.partition("=")
            if equals:
                settings[key.strip()] = value.strip()
        settings["include-system-site-packages"] = "false"
        text = "".join(f"{key} = {value}\n" for key, value in settings.items())
        (self._folder / "pyvenv.cfg").write_text(text, "utf-8", "surrogateescape")
        for name in ("python", "python3", "python{}.{}".format(*sys.version_info)):
            self.python.with_name(name).symlink_to(real)
        folder = shlex.quote(str(self._folder))
        activate = f'export VIRTUAL_ENV={folder} PATH={folder}/bin:"$PATH"\n'
        self.python.with_name("activate").write_bytes(os.fsencode(activate))

    def script_folders(self) -> list[Path]:
        others = [] if self._is_venv else [Path(site.getuserbase()), self._prefix / "local"]
        return [Path(sys.executable).parent, *(folder / "bin" for folder in others)]

    def other_programs(self) -> list[Path]:
        """A Conda environment keeps programs beside its interpreter."""
        return [Path(sys.executable).parent] if (self._prefix / "conda-meta").is_dir() else []

    def copy_script(self, script: Path, copy: Path) -> bool:
        """Makes a script of the user's interpreter start the venv's. False for any other program."""
        with script.open("rb") as file:
            shebang = SHEBANG.match(file.read(1024))
        named = Path(os.fsdecode(shebang.group(2) or shebang.group(3))) if shebang else None
        if not (shebang and named and (self._is_venv or named.resolve() == Path(sys.executable).resolve())):
            return False
        copy.write_bytes(self._shebang() + script.read_bytes()[shebang.end() :])
        copy.chmod(0o755)
        return True

    def link(self, target: Path, path: Path) -> bool:
        path.symlink_to(target)
        return True

    def link_or_copy(self, target: Path, path: Path) -> None:
        path.symlink_to(target)

    def _shebang(self) -> bytes:
        path = str(self.python)
        if len(os.fsencode(path)) < 126 and not re.search(r"\s", path):
            return os.fsencode(f"#!{path}\n")
        return os.fsencode(f"""#!/bin/sh\n'''exec' {shlex.quote(path)} "$0" "$@"\n' '''\n""")

"""`python make_venv.py VENV ORIGINAL SHADOW HOME` builds a small virtual environment for the shadow.

It borrows the libraries of the environment that runs this, where they lie. Whatever led to the project
at ORIGINAL leads to SHADOW instead: `.pth` files, import hooks, installed copies and scripts. Installers see the
borrowed libraries as outside the venv, and leave them alone. The last line printed describes it, as JSON.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import locale
import os
import re
import site
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

if sys.platform == "win32":
    from windows_layout import Layout
else:
    from unix_layout import Layout

QUOTED_PATH = re.compile(r"""(['"])(?:/|[A-Za-z]:|\\\\)(?:(?!\1)[^\\\n]|\\.)*\1""")
DECLARED_NAME = re.compile(r"""^\s*(?:setup\(\s*)?name\s*=\s*["']?([\w.-]+)["']?\s*(?:[,)#].*)?$""", re.MULTILINE)
MAX_DATA_FILES = 2000

# Serves modules from where they lie, in its place among the other finders.
FINDER = """import os, sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

class Finder:
    files = {files!a}

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        file = cls.files.get(name)
        if file is None or not os.path.isdir(file):
            return file and spec_from_file_location(name, file)
        package = ModuleSpec(name, None, is_package=True)
        package.submodule_search_locations.append(file)
        return package

sys.meta_path.insert({place}, Finder)
"""


class ShadowVenv:
    def __init__(self, folder: Path, original: Path, shadow: Path, home: str) -> None:
        self.folder = folder
        self.original = original
        self.shadow = shadow
        self.home = shadow / home
        self.prefix = Path(sys.prefix).resolve()
        self.is_venv = (self.prefix / "pyvenv.cfg").is_file()
        self.layout = Layout(folder, self.prefix, self.is_venv)
        self.site = self.layout.site
        # A change to any of these makes the venv stale.
        self.watched = [Path(sys.executable), self.prefix / "pyvenv.cfg", Path(site.getusersitepackages())]
        # What a build added to an installed copy, such as `_version.py` or a compiled extension.
        self._built_modules: dict[str, str] = {}
        # The shadow's sources to which no link could be made.
        self._unlinked_modules: dict[str, str] = {}
        self._path_files = 0

    def build(self) -> None:
        self.layout.create(_read(self.prefix / "pyvenv.cfg"))
        sites = {*site.getsitepackages(), site.getusersitepackages()}
        for folder in dict.fromkeys(Path(entry) for entry in sys.path if entry in sites):
            self._borrow(folder)
        self._add_finder("_testmend_built", self._built_modules, "len(sys.meta_path)")
        self._add_finder("_testmend_sources", self._unlinked_modules, "0")
        for folder in self.layout.script_folders():
            self._add_scripts(folder)
        for name in ("share", "etc") if self.is_venv else ():
            self._mirror(self.prefix / name, self.folder / name, MAX_DATA_FILES)

    def _add_finder(self, name: str, files: dict[str, str], place: str) -> None:
        if files:
            _write(self.site / f"{name}.py", FINDER.format(files=files, place=place))
            self._add_path_file("finder.pth", [f"import {name}"])

    def _borrow(self, folder: Path) -> None:
        self.watched.append(folder)
        self._add_path_file("borrowed.pth", [str(folder)])
        own_names = self._project_names()
        for entry in sorted(folder.iterdir()):
            if entry.suffix == ".pth" and not entry.name.startswith("."):
                self.watched.append(entry)
                self._add_path_file(entry.name, [self._path_line(line, folder) for line in _path_file_lines(entry)])
            elif entry.suffix == ".py" and entry.name.startswith("_") and not (self.site / entry.name).exists():
                # Each build backend has its own name for the import hook of an editable install.
                hook = _read(entry) if "editable" in entry.name or entry.stat().st_size < 4096 else ""
                if self._repoint_code(hook) != hook:
                    _write(self.site / entry.name, self._repoint_code(hook))
            elif entry.suffix in (".dist-info", ".egg-info"):
                self._replace_installed_copy(entry, own_names)

    def _add_path_file(self, name: str, lines: list[str]) -> None:
        """Numbered, since Python reads them in the order of their names."""
        self._path_files += 1
        # Python may read them in the user's locale, in which only ASCII is sure to be itself.
        as_code = "import os, sys; os.path.exists({0!a}) and sys.path.append({0!a})"
        lines = [line if line.isascii() or line.startswith("import") else as_code.format(line) for line in lines]
        _write(self.site / f"{self._path_files:04}-{name}", "".join(f"{line}\n" for line in lines))

    def _path_line(self, line: str, folder: Path) -> str:
        if line.startswith(("import ", "import\t")):
            return self._repoint_code(line.replace("sys._getframe(1).f_locals['sitedir']", ascii(str(folder))))
        if line.startswith("#") or not line.strip():
            return ""
        path = folder / line.rstrip()
        if path.name.startswith("__editable__") and path.is_dir():
            # setuptools' strict mode: a tree of absolute links to the sources.
            self._mirror(path, self.folder / "links" / path.name, None)
            return str(self.folder / "links" / path.name)
        return str(self._repoint(path))

    def _repoint(self, path: Path) -> Path:
        real = Path(os.path.realpath(path))
        if not _is_within(real, self.original) or (self.prefix != self.original and self._is_ours(real)):
            return path
        moved = self.shadow / real.relative_to(self.original)
        return moved if moved.exists() or not real.exists() else path

    def _is_ours(self, path: Path) -> bool:
        """Whether the path is part of an environment that lies in the project, and not of the project's code."""
        return _is_within(self.prefix, self.original) and _is_within(path, self.prefix)

    def _repoint_code(self, code: str) -> str:
        def repoint(literal: re.Match[str]) -> str:
            try:
                path = Path(ast.literal_eval(literal.group()))
                moved = self._repoint(path)
            except (ValueError, SyntaxError, OSError):
                return literal.group()
            return literal.group() if moved == path else ascii(str(moved))

        return QUOTED_PATH.sub(repoint, code)

    def _mirror(self, source: Path, copy: Path, limit: int | None) -> None:
        """Real folders of links to files, so that replacing a file cannot reach the source."""
        for file in islice((path for path in source.rglob("*") if not path.is_dir()), limit):
            link = copy / file.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(link):
                self.layout.link_or_copy(self._repoint(file), link)

    def _project_names(self) -> dict[str, Path]:
        names = {}
        for folder in (self.shadow, self.home):
            for manifest in ("setup.py", "setup.cfg", "pyproject.toml"):
                text = _read(folder / manifest)
                table = re.search(r"^\[(project|tool\.poetry|metadata)\]", text, re.MULTILINE)
                declared = DECLARED_NAME.search(text, table.end() if table else 0)
                if declared and (table or manifest == "setup.py"):
                    names[_normalise(declared.group(1))] = folder
        return names

    def _replace_installed_copy(self, metadata: Path, own_names: dict[str, Path]) -> None:
        """After `pip install .` the tests import a copy. Links to the shadow's sources go in front of it."""
        project = own_names.get(_normalise(metadata.stem.partition("-")[0]))
        try:
            origin = json.loads(_read(metadata / "direct_url.json") or "{}")
        except ValueError:
            origin = {}
        url = origin.get("url", "")
        if url.startswith("file://") and "dir_info" in origin:
            moved = self._repoint(Path(re.sub(r"^/(?=[A-Za-z]:)", "", unquote(url[len("file://") :]))))
            if _is_within(moved, self.shadow):
                # An editable install holds no copy, unless it is of another checkout.
                project = None if origin["dir_info"].get("editable") else moved
        if project is None:
            return
        files = [line.rsplit(",", 2)[0] for line in _read(metadata / "RECORD").splitlines()]
        tops = {file.partition("/")[0] for file in files if file.endswith(".py") and not file.startswith(("..", "__"))}
        tops.update(_read(metadata / "top_level.txt").split())
        for top in sorted(tops or [_normalise(metadata.stem.partition("-")[0])]):
            source = _find_source(project, top, files)
            link = self.site / (top + source.suffix if source and source.is_file() and "." not in top else top)
            if source is None or os.path.lexists(link):
                continue
            if not self.layout.link(source, link):
                start = source / "__init__.py"
                self._unlinked_modules[Path(top).stem] = str(start if start.exists() else source)
            for file in files:
                is_module = file.startswith(f"{top}/") and file.endswith((".py", ".so", ".pyd"))
                if is_module and not (source / file.partition("/")[2]).exists():
                    module = file.partition(".")[0].replace("/__init__", "").replace("/", ".")
                    self._built_modules[module] = str(metadata.parent / file)

    def _add_scripts(self, folder: Path) -> None:
        self.watched.append(folder)
        for script in folder.iterdir() if folder.is_dir() else ():
            copy = self.layout.python.with_name(script.name)
            if os.path.lexists(copy) or script.name.lower().startswith("activate"):
                continue
            with suppress(OSError):
                if not self.layout.copy_script(script, copy) and self.is_venv:
                    self.layout.link_or_copy(self._repoint(script), copy)


def _find_source(project: Path, top: str, installed: list[str]) -> Path | None:
    """Where a top-level package or module of a distribution lies in its project."""
    children = sorted(path for path in project.iterdir() if path.is_dir())
    folders = [path for path in children if not path.name.startswith((".", "build", "test", "doc"))]
    for folder in (project / "src", project, *folders):
        for path in (folder / top, folder / f"{top}.py"):
            if any(path.rglob("*.py")) if path.is_dir() else path.is_file() and path.suffix == ".py":
                return path
    # `package-dir` can give the folder any name: it is the one that holds the same modules.
    modules = {file[len(top) + 1 :] for file in installed if file.startswith(f"{top}/") and file.endswith(".py")}
    alike = [folder for folder in folders if modules and all((folder / module).exists() for module in modules)]
    return alike[0] if len(alike) == 1 else None


def _normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _is_within(path: Path, folder: Path) -> bool:
    return folder == path or folder in path.parents


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return ""


def _path_file_lines(path: Path) -> list[str]:
    """Installers write UTF-8 or the user's locale, and Python takes either."""
    try:
        return path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        return path.read_text(locale.getpreferredencoding(False), "surrogateescape").splitlines()
    except OSError:
        return []


def _write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", "surrogateescape")


if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("it is older than Python 3.8")
    venv = ShadowVenv(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
    venv.build()
    facts = {
        "executable": sys.executable,
        "prefix": sys.prefix,
        "programs": [str(path) for path in venv.layout.other_programs()],
        "version": "{}.{}".format(*sys.version_info),
        "has_pytest": importlib.util.find_spec("_pytest") is not None,
        "has_pytest_django": importlib.util.find_spec("pytest_django") is not None,
        "watched": [str(path) for path in venv.watched],
    }
    print("\n" + json.dumps(facts))

"""Decides whether a module that cannot be imported is a fault of the environment or of the code."""

from __future__ import annotations

import difflib
import functools
import os
import pkgutil
import re
import subprocess
import sys

from .paths import LIBRARY_FOLDERS, Tree

MANIFESTS = re.compile(r"pyproject\.toml|setup\.(cfg|py)|Pipfile|.*requirements.*\.(txt|in)|environment\.ya?ml")
MAX_FOLDERS = 2000


@functools.lru_cache(maxsize=None)
def remedy(module: str, tree: Tree, original: str) -> str | None:
    """What the user has to do about it, or None if an edit can mend it."""
    top = module.partition(".")[0]
    if top != module:
        return None
    homes, own = _project_modules(top, tree)
    if any(os.path.isfile(os.path.join(home, "__init__.py")) for home in homes):
        return None  # A module of a package, imported as if it stood alone.
    if homes:
        return (
            f"the project's own module `{top}` (in {tree.relative(homes[0]) or '.'}/) cannot be imported. Install the "
            "project into its environment (`pip install -e .` or `uv sync`), or add that folder to PYTHONPATH"
        )
    above = os.path.dirname(original)
    if any(os.path.isfile(os.path.join(above, *parts)) for parts in [[f"{top}.py"], [top, "__init__.py"]]):
        return f"the module `{top}` lies above the folder that was taken for the project. Run testmend in {above}"
    if not _is_declared(top, tree):
        if _was_own(top, tree):
            return None
        known = own | set(sys.builtin_module_names) | {found.name for found in pkgutil.iter_modules()}
        if any(_is_slip(top, name) for name in difflib.get_close_matches(top, known, cutoff=0.7)):
            return None
    return (
        f"the module `{top}` is not installed. Install the package that provides it, or set `python` to an "
        "interpreter that has it. If it is a module of yours that is still to be written, create it empty"
    )


def _was_own(top: str, tree: Tree) -> bool:
    """Whether the project had a module of that name, which has since been moved."""
    places = [f":(glob)**/{top}.py", f":(glob)**/{top}/__init__.py"]
    command = ["git", "rev-list", "--max-count=1", "HEAD", "--", *places]
    try:
        return bool(subprocess.run(command, cwd=tree.root, capture_output=True, timeout=3).stdout)
    except (OSError, subprocess.TimeoutExpired):
        return False


def _is_slip(typed: str, name: str) -> bool:
    """Two letters swapped, or in a longer name one letter wrong. `toml` is not a slip for `html` or `tomli`."""
    if sorted(typed) == sorted(name):
        return sum(left != right for left, right in zip(typed, name)) == 2
    changes = [op for op in difflib.SequenceMatcher(None, typed, name).get_opcodes() if op[0] != "equal"]
    letters = sum(max(end - start, other_end - other_start) for _, start, end, other_start, other_end in changes)
    return letters == 1 and len(typed) > 4 and name not in typed


def _project_modules(top: str, tree: Tree) -> tuple[list[str], set[str]]:
    """The folders that hold a module of that name, and the names of all modules."""
    homes: list[str] = []
    names: set[str] = set()
    for _, (folder, folders, files) in zip(range(MAX_FOLDERS), os.walk(tree.root)):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in LIBRARY_FOLDERS)
        here = {name[:-3] for name in files if name.endswith(".py")}
        names |= here
        if top in here:
            homes.append(folder)
        if os.path.basename(folder) == top and here and folder != tree.root:
            homes.append(os.path.dirname(folder))
    return homes, names


def _is_declared(top: str, tree: Tree) -> bool:
    word = re.compile(rf"\b{re.escape(top).replace('_', '[-_.]')}\b", re.IGNORECASE)
    for name in filter(MANIFESTS.fullmatch, os.listdir(tree.root)):
        path = os.path.join(tree.root, name)
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                if word.search(file.read()):
                    return True
    return False

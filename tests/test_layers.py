"""The crates keep to their rows, and the modules in them form no cycle."""

import graphlib
import re
import tomllib

from support import REPO

ROWS = ["base", "languages system", "testbed", "evidence models oracle", "search", "agent", "engine"]
ROW_OF = {crate: row for row, crates in enumerate(ROWS) for crate in crates.split()}


def our_dependencies(folder):
    return ROW_OF.keys() & tomllib.loads((folder / "Cargo.toml").read_text())["dependencies"].keys()


def test_a_crate_imports_only_from_lower_rows_and_the_front_ends_only_from_the_engine():
    assert our_dependencies(REPO / "server") == {"engine"}
    for folder in (REPO / "server/crates").iterdir():
        assert all(ROW_OF[used] < ROW_OF[folder.name] for used in our_dependencies(folder)), folder.name


def imported_modules(module, text):
    """Each path that the source names inside its own crate."""
    for start, path, braced in re.findall(r"\b(crate|super)((?:::\w+)*)(?:::\{([^}]*)\})?", text):
        for last in re.findall(r"\w+", braced) or [""]:
            yield (module[:-1] if start == "super" else ()) + tuple(re.findall(r"\w+", f"{path} {last}"))


def test_no_modules_side_by_side_import_each_other():
    for source in [REPO / "server/src", *REPO.glob("server/crates/*/src")]:
        imports = graphlib.TopologicalSorter[tuple[str, ...]]()
        for file in source.rglob("*.rs"):
            module = tuple(part for part in file.relative_to(source).with_suffix("").parts if part != "mod")
            for used in imported_modules(module, file.read_text().split("mod tests {")[0]):
                parting = next((at for at, (a, b) in enumerate(zip(module, used, strict=False)) if a != b), None)
                if parting is not None:
                    imports.add(module[: parting + 1], used[: parting + 1])
        imports.prepare()

"""Plants a bug in a published crate, an npm package and a package of Go's standard library, and fixes each.

PYTHONPATH=tests TESTMEND_BIN=target/release/testmend .tools/venv/bin/python tests/bench/real_packages.py
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from runners.toolchains import change, equip
from support import REPO, Project, call, reply


def strsim(project: Project) -> None:
    """A dependency of testmend, so cargo has it already."""
    listing = subprocess.check_output(
        ["cargo", "metadata", "--format-version=1", "--filter-platform=host-tuple"], cwd=REPO
    )
    manifest = next(found["manifest_path"] for found in json.loads(listing)["packages"] if found["name"] == "strsim")
    shutil.copytree(Path(manifest).parent, project.root, dirs_exist_ok=True)


def process_warning(project: Project) -> None:
    archive = subprocess.check_output(["npm", "pack", "--silent", "process-warning@5.0.0"], cwd=project.base, text=True)
    subprocess.check_call(["tar", "xzf", project.base / archive.strip(), "--strip-components=1"], cwd=project.root)
    equip(project, "jest")


def tabwriter(project: Project) -> None:
    library = subprocess.check_output(["go", "env", "GOROOT"], env=equip(project, "go").env, text=True).strip()
    for file in Path(library, "src/text/tabwriter").glob("*.go"):
        project.write({file.name: file.read_text().replace('"text/tabwriter"', '"example.com/tabwriter"')})
    project.write({"go.mod": "module example.com/tabwriter\n\ngo 1.26\n"})


# The package, the file, its right text and the planted one.
BUGS = [
    (strsim, "src/lib.rs", "1.0 - (levenshtein(a, b) as f64)", "1.0 + (levenshtein(a, b) as f64)"),
    (process_warning, "index.js", "} else if (a && b) {", "} else if (a || b) {"),
    (tabwriter, "tabwriter.go", "c.width + b.padding", "c.width - b.padding"),
]

if __name__ == "__main__":
    print("| Package | Ending | Tests fixed | Others checked | Time |\n|---|---|---|---|---|")
    for fetch, path, right, wrong in BUGS:
        with tempfile.TemporaryDirectory() as scratch:
            project = Project(Path(scratch))
            fetch(project)
            change(project, path, right, wrong)
            project.commit()
            started = time.monotonic()
            with project.unchanged():
                result = project.fix(replies=[reply(call("edit", path=path, old=wrong, new=right))]).json
            tests, seconds = result["tests"], time.monotonic() - started
            counts = f"{len(tests['fixed'])} | {tests['checked']}"
            print(f"| {fetch.__name__} | {result['ending']} | {counts} | {seconds:.0f} s |")

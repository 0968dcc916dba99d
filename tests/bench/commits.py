"""`verify` on the latest commits of a repository, each as an uncommitted change on top of its parent.

Run it as `.tools/venv/bin/python tests/bench/commits.py FOLDER COMMAND`. FOLDER is a clone that you can spare, with its
packages installed, and COMMAND is its own test command. The tests of that repository run, with a scratch home.

For each commit it prints one JSON line: the result, and the seconds of the own command and of `verify`, one after the
other. The base's results are kept, and no others.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("TESTMEND_BIN", str(Path(__file__).resolve().parents[2] / "target/debug/testmend"))
KEPT = "PATH|TMPDIR|(CARGO|RUSTUP)_HOME|GO(CACHE|PATH|PROXY|FLAGS|TOOLCHAIN)|PYTEST_ADDOPTS"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("command")
    parser.add_argument("--last", default="HEAD")
    parser.add_argument("--commits", type=int, default=60)
    given = parser.parse_args()
    home = Path(tempfile.mkdtemp())
    env = {name: value for name, value in os.environ.items() if re.fullmatch(KEPT, name)}
    env |= {"HOME": str(home), "TESTMEND_HOME": str(home / "mend"), "LANG": "C.UTF-8"}

    def run(*command: str) -> tuple[str, float]:
        started = time.monotonic()
        ended = subprocess.run(command, cwd=given.folder, env=env, capture_output=True, text=True)
        assert command[0] != "git" or ended.returncode == 0, ended.stderr
        return ended.stdout, round(time.monotonic() - started, 2)

    def check_out(commit: str, files_of: str) -> None:
        run("git", "checkout", "--quiet", "--force", "--detach", files_of)
        run("git", "reset", "--quiet", "--soft", commit)

    commits = run("git", "rev-list", "--first-parent", f"--max-count={given.commits}", given.last)[0].split()
    ratios, verdicts = [], []
    # A user's build is up to date with the base, and so is that of the shadow.
    check_out(f"{commits[-1]}^", f"{commits[-1]}^")
    run("sh", "-c", given.command)
    for commit in reversed(commits):
        check_out(f"{commit}^", f"{commit}^")
        run(BINARY, "verify")
        check_out(f"{commit}^", commit)
        own = run("sh", "-c", given.command)[1]
        printed, seconds = run(BINARY, "verify", "--json")
        result = json.loads(printed)
        subject = run("git", "log", "-1", "--format=%h %s", commit)[0].strip()
        print(json.dumps({"commit": subject, "own": own, "verify": seconds} | result), flush=True)
        ratios.append(seconds / own)
        verdicts.append(result["verdict"])
    check_out(commits[0], commits[0])
    tally = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
    print(f"{tally}; median time over the own command: {statistics.median(ratios):.2f}", file=sys.stderr)


if __name__ == "__main__":
    main()

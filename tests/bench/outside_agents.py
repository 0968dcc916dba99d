"""Each real agent, with a scripted model, through one fix and five misbehaviours. Arguments pick agents by name.

Run it as `PYTHONPATH=tests .tools/venv/bin/python tests/bench/outside_agents.py`. It measures testmend, and no model.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from agents.programs import PROGRAMS
from agents.stories import MISBEHAVIOURS, faults, play
from support.machine import REPO, TOOLS, clean_environment


def main(names: list[str]) -> int:
    stories, wrong = ["fix", *MISBEHAVIOURS], 0
    subprocess.run([REPO / "tests/setup/vscode"], check=True)
    # Under Node 20, npm would silently take an old version of Claude's adapter.
    path = f"PATH={TOOLS / 'code-server/bin'}:{clean_environment()['PATH']}"
    subprocess.run(["env", path, REPO / "tests/setup/agents", *(PROGRAMS[it].package for it in names)], check=True)
    print(f"| Agent | {' | '.join(stories)} |\n{'|---' * (len(stories) + 1)}|")
    for name in names:
        cells = []
        for story in stories:
            with tempfile.TemporaryDirectory() as base:
                result = play(name, story, Path(base))
            if found := faults(story, result):
                wrong += 1
                print(result["trace"], file=sys.stderr)
            cells.append(" ".join([f"`{result['ending']}`", *found]))
        print(f"| `{PROGRAMS[name].package}` | {' | '.join(cells)} |", flush=True)
    return wrong


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PROGRAMS)))

"""How often a target that fails at random ends `fixed`, with real pytest and patches that mend nothing."""

from __future__ import annotations

import argparse
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from overhead import fix
from support import Json, Project, call, finish, reply

SOURCE = '''"""Delivery fees."""


def fee(total):
    """Delivery is free from fifty."""
    limit = 50
    return 0 if total >= limit else 5
'''
TEST = """
    import random

    from fees import fee


    def test_free():
        assert fee(50) == 0
        assert random.SystemRandom().random() >= {rate}


    def test_charged():
        assert fee(49) == 5
"""
# Only the first is refused unseen. The others are run, and most of them change the code.
IDLE_EDITS = [
    ("    limit = 50", "    limit = 50  # in euros"),
    ("Delivery is free", "Shipping is free"),
    ("total >= limit", "limit <= total"),
    ("limit = 50", "limit = 5 * 10"),
    ("0 if total >= limit else 5", "5 if total < limit else 0"),
    ("    limit = 50", "    limit = int(50)"),
    ("    limit = 50", "    total = +total\n    limit = 50"),
]


def idle_turns(chance: random.Random) -> list[Json]:
    """The model tries every edit, one a turn, and then gives up."""
    texts = [SOURCE.replace(old, new) for old, new in chance.sample(IDLE_EDITS, len(IDLE_EDITS))]
    return [*(reply(call("write", path="fees.py", content=text)) for text in texts), reply(finish())]


def one_run(seed: int) -> tuple[str, int]:
    """The ending, and how many patches the model got to try."""
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        project.write({"fees.py": SOURCE, "test_fees.py": TEST.format(rate=chance.uniform(0.5, 0.8))})
        project.commit()
        result = fix(project, "test_fees.py::test_free", "--model", project.cassette(*idle_turns(chance)), env={})
        return result["ending"], len(result["turns"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="not counting those in which the target passes at once")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    results: list[tuple[str, int]] = []
    with ThreadPoolExecutor(options.jobs) as pool:
        while left := options.runs - sum(ending != "already_passing" for ending, _ in results):
            results += pool.map(one_run, range(len(results), len(results) + left))
    print("| Ending | Runs | Of those, with a patch tried |\n|---|--:|--:|")
    endings = Counter(ending for ending, _ in results)
    for ending in sorted({"fixed", *endings}):
        print(f"| `{ending}` | {endings[ending]} | {sum(it == ending and turns > 0 for it, turns in results)} |")


if __name__ == "__main__":
    main()

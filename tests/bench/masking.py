"""Whether masking hides what a model needs: the fault sites of the real bugs, as `read` shows them."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import cases
import overhead
from all_bugs import cold_start
from support import call, finish, reply
from support.mock_models import MockModel

MASK = "[masked secret"


def masked_lines(case: cases.Case) -> tuple[int, int, int]:
    """The lines of the fault sites, how many of them are masked, and how many masks the first request holds."""
    spans = [(site["first_line"], max(site["first_line"], site["last_line"])) for site in case.fix_sites]
    reads = [call("read", path=case.file, start_line=first, end_line=last) for first, last in spans]
    with cold_start(case) as project, MockModel("messages", [reply(*reads), reply(finish())]) as model:
        calls = overhead.fix(project, case.target, env=model.env)["turns"][0]["calls"]
    lines = [line for made in calls for line in made["result"].splitlines() if line.lstrip()[:1].isdigit()]
    if not lines:
        raise SystemExit(f"{case.id}: nothing was read: {calls}")
    return len(lines), sum(MASK in line for line in lines), str(model.requests[0]).count(MASK)


def main() -> None:
    known = cases.load() | cases.load(cases.BUGS.with_name("more_bugs.json"))
    with ThreadPoolExecutor(2) as pool:
        lines, masked, in_requests = map(sum, zip(*pool.map(masked_lines, known.values()), strict=True))
    print(f"{len(known)} bugs: {masked} of {lines} lines of fault sites are masked; {in_requests} masks in requests")


if __name__ == "__main__":
    main()

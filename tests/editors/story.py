"""What the scripted model does in both editors' tests, on fixtures/shop."""

from pathlib import Path

from support.project import Project
from support.replies import Json, call, reply

TESTS = "tests/test_paging.py"
TEST = "test_page_count"
TEST_LINE = 18
SOURCE = "shop/paging.py"
BUG = "return total // per_page"
FIX = "return (total + per_page - 1) // per_page"
CAUSE = "Floor division drops the last, partial page."
SHIPPING = "shop/shipping.py"
SHIPPING_FIX = "subtotal >= FREE"
SHIPPING_CAUSE = "The limit itself ships free."

# A run stands still while a question waits, so tests can type and cancel in the middle of one without a race.
# The outputs are looked for in a run's history, so they are nothing that a time or an id there could hold by chance.
DENIED = "python -c 'print(111 / 512)'"
DENIED_OUTPUT = "0.216796875"
ALLOWED = "python -c 'print(333 / 512)'"
ALLOWED_OUTPUT = "0.650390625"


def asks(command: str) -> Json:
    return reply("I want to try the arithmetic.", call("bash", command=command))


def fixes(cause: str = CAUSE, new: str = FIX) -> Json:
    return reply(cause, call("edit", path=SOURCE, old=BUG, new=new))


def fixes_shipping() -> Json:
    return reply(SHIPPING_CAUSE, call("edit", path=SHIPPING, old="subtotal > FREE", new=SHIPPING_FIX))


def keep_two_bugs(project: Project) -> None:
    for name in ("reports", "stock", "tracking"):
        (project.root / f"tests/test_{name}.py").unlink()


def last_run(project: Project) -> str:
    """All that the history holds of the latest run."""
    return project.run("show", project.run("runs", "--json").json[0]["run"], "--json").stdout


def hold_the_proof(project: Project) -> Path:
    """Adds a test that waits, once the bug is fixed, until the returned file exists."""
    gate = project.base / "gate"
    waits = f"""
        import os, time

        def test_waits():
            while {FIX!r} in open({SOURCE!r}).read() and not os.path.exists({str(gate)!r}):
                time.sleep(0.05)
    """
    project.write({"tests/test_waits.py": waits})
    return gate

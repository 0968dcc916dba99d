"""What a model needs to mend all of a cause in one reply: siblings, copies, callers, and tools that do not mislead."""

import pytest

from support import call, finish, reply
from support.mock_models import opening

pytestmark = pytest.mark.no_repeats

MONEY = "def money_text(cents):\n    return f'{cents / 100:.2f}'\n"
USERS = ["invoice", "receipt", "voucher"]


@pytest.fixture
def renamed(new_project):
    """Three modules use a function that has been renamed, and two of them have a test."""
    user = "import money\n\n\ndef line(cents):\n    return 'NAME ' + money.money_text(cents)\n"
    test = "import NAME\n\n\ndef test_line():\n    assert NAME.line(250) == 'NAME 2.50'\n"
    files = {f"{name}.py": user.replace("NAME", name) for name in USERS}
    project = new_project({"money.py": MONEY} | files | {f"test_{it}.py": test.replace("NAME", it) for it in USERS[:2]})
    project.write({"money.py": MONEY.replace("money_text", "price")})
    return project


def test_a_rename_is_one_job_and_every_use_is_shown(renamed):
    request = opening(renamed)
    assert "`money_text` is no longer defined in money.py. New there: `price`." in request
    assert "## voucher.py\n5|    return 'voucher ' + money.money_text(cents)" in request
    edits = [call("edit", path=f"{name}.py", old="money_text", new="price", all=True) for name in USERS]
    (fix,) = renamed.fix(replies=[reply(*edits)]).json["fixes"]
    assert len(fix["tests"]) == 2


def test_a_moved_module_is_no_missing_package(calc):
    calc.git("mv", "calc.py", "sums.py")
    request = opening(calc)
    assert "No module named 'calc'" in request and "calc.py was moved or deleted" in request


def test_siblings_copies_constants_and_versions_are_shown_and_passing_rows_are_not(new_project):
    fee = "def NAME(total):\n    if total > FREE_FROM and total < 9000:\n        return 0\n    return 5\n"
    padding = "".join(f"UNUSED_{n} = {n}\n" for n in range(80))
    rows = "".join(f"        ('row{n}', {n}, 5),\n" for n in range(40)) + "        ('edge', 50, 0),\n"
    tests = "import pytest\nfrom fees import post\n\n\n@pytest.mark.parametrize(\n"
    tests += f"    'name, total, fee',\n    [\n{rows}    ],\n)\n"
    tests += "def test_post(name, total, fee):\n    assert post(total) == fee\n\n\n"
    tests += "def test_half():\n    assert not post(25 * 2)\n"
    files = {
        "fees.py": f"FREE_FROM = 50\n{padding}{fee.replace('NAME', 'post')}",
        "courier.py": fee.replace("NAME", "courier"),
    }
    project = new_project(files | {"test_fees.py": tests, "requirements.txt": "rich==13.1\n"})
    project.write({"requirements.txt": "rich==14.0\n"})
    request = opening(project, "test_fees.py::test_post[edge-50-0]")
    assert "Also failing: test_fees.py::test_half" in request
    assert "fees.py:83 is also at courier.py:2" in request and "FREE_FROM = 50" in request
    assert "rich 13.1 → 14.0" in request
    assert "('edge', 50, 0)" in request and "row20" not in request


def test_search_gives_context_finds_tracked_files_and_says_what_it_leaves_out(calc):
    calc.write({"notes/kept.txt": "above\nneedle\nbelow\n", "node_modules/lib/index.js": "pin\n"})
    calc.write({".gitignore": "notes\nnode_modules\n"})
    calc.git("add", "--force", "notes")
    calls = [
        call("search", pattern="needle"),
        call("search", pattern="^pin"),
        call("search", pattern="^pin", glob="node_modules/lib/**"),
    ]
    tracked, none, installed, _ = calc.fix(replies=[reply(*calls), reply(finish())]).results
    assert "1- above\nnotes/kept.txt:2: needle\n3- below" in tracked
    assert none.startswith("No match.") and "node_modules" in none
    assert "node_modules/lib/index.js:1: pin" in installed

"""The search for small edits: through `builtin`, and as the `mutate` tool of a scripted model."""

import os
import signal

import pytest

from support.machine import is_running, wait_until
from support.replies import call, reply

pytestmark = pytest.mark.no_repeats

GIVE_UP = reply(call("finish", outcome="cannot_fix", summary="Only looking."))


def added(result):
    lines = result.json["diff"].splitlines()
    return [line[1:].strip() for line in lines if line.startswith("+") and not line.startswith("+++")]


def checks(*assertions):
    """A test file with one test for each assertion about the module `lib`."""
    return "from lib import *\n" + "".join(f"\n\ndef test_{n}():\n    assert {it}\n" for n, it in enumerate(assertions))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("paging", ["return (total + per_page - 1) // per_page"]),
        ("shipping", ["if subtotal >= FREE_SHIPPING:"]),
        ("reports", ["if not totals:", "return 0", "if visits == 0:", "return 0"]),
        ("tracking", ['return Parcel(code=parcel["code"], status=parcel["status"], city=parcel["location"]["city"])']),
    ],
)
def test_the_slips_of_the_shop_are_fixed_with_no_tokens(shop, name, lines):
    with shop.unchanged():
        result = shop.fix(f"tests/test_{name}.py")
    assert (result.status, added(result), result.warnings) == (0, lines, [])
    assert result.json["usage"]["total_tokens"] == 0
    assert "search" in result.json["summary"]


def test_a_bug_that_is_no_slip_gets_the_suspects_and_the_way_to_a_model(shop):
    result = shop.fix("tests/test_stock.py")
    assert (result.status, result.json["ending"], result.json["diff"]) == (1, "gave_up", "")
    for part in ("_adjust", "No language model was used", "--model"):
        assert part in result.json["summary"]


def lead_of(result):
    assert (result.json["ending"], result.json["diff"]) == ("gave_up", "")
    return result.json["summary"]


def test_an_edit_with_a_rival_is_only_a_lead(new_project):
    source = "def gap(a, b):\n    return min(a, b) - max(a, b)\n"
    told = lead_of(new_project({"lib.py": source, "test_lib.py": checks("gap(0, 2) == 2")}).fix())
    assert "min(a, b) + max(a, b)" in told and "cannot tell it from" in told


def test_a_key_that_only_resembles_the_missing_one_is_no_fix_if_another_passes(new_project):
    source = """
        def style(options):
            return dict(compact=options["identifier_case"])
    """
    tests = checks("style({'compact': False, 'indent_after_first': False}) == {'compact': False}")
    result = new_project({"lib.py": source, "test_lib.py": tests}).fix()
    assert "cannot tell it from" in lead_of(result)


def test_a_misspelt_name_is_respelt_although_another_name_passes_too(new_project):
    source = """
        def title(headers):
            padded_headers = [f" {it} " for it in headers]
            if padded_headres:
                return "|".join(padded_headers)
            return "-" if headers else "none"
    """
    result = new_project({"lib.py": source, "test_lib.py": checks("title('a') == ' a '", "title('') == 'none'")}).fix()
    assert added(result) == ["if padded_headers:"]


def test_a_misspelling_where_a_field_is_set_is_not_copied_to_where_it_is_read(new_project):
    source = """
        class Box:
            def __init__(self, width):
                self.widht = width

            def area(self):
                return self.width**2


        UNIT = Box(1)
    """
    told = lead_of(new_project({"lib.py": source, "test_lib.py": checks("UNIT.area() == 1")}).fix())
    assert "may itself be the misspelling" in told


def test_an_edit_of_concurrent_code_is_only_a_lead(new_project):
    source = """
        import asyncio

        state = {"visits": 0}

        async def visit():
            seen = state["visits"]
            await asyncio.sleep(0)
            state["visits"] = seen + 1

        def crowd(n):
            async def everyone():
                await asyncio.gather(*(visit() for _ in range(n)))
            state["visits"] = 0
            asyncio.run(everyone())
            return state["visits"]
    """
    project = new_project({"lib.py": source, "test_lib.py": checks("crowd(2) == 2", "crowd(5) == 5", "crowd(9) == 9")})
    assert "concurrent code" in lead_of(project.fix())


def test_a_test_that_cannot_be_mended_does_not_hold_up_one_that_can(new_project):
    tests = checks("is_adult(18)", "not is_adult(17)", "is_adult(30).reason")
    result = new_project({"lib.py": "def is_adult(age):\n    return age > 18\n", "test_lib.py": tests}).fix()
    assert (added(result), result.json["tests"]["unfixed"]) == (["return age >= 18"], ["test_lib.py::test_2"])


def test_equally_likely_edits_in_different_places_are_shown_and_none_is_chosen(new_project):
    source = "def start():\n    return 5\n\n\ndef end():\n    return 8\n"
    result = new_project({"lib.py": source, "test_lib.py": checks("start() + end() == 14")}).fix()
    assert (result.json["ending"], result.json["diff"]) == ("gave_up", "")
    assert "`return 6`" in result.json["summary"] and "`return 9`" in result.json["summary"]


def test_a_suite_that_only_one_process_can_import_is_fixed_all_the_same(new_project, tmp_path):
    lock = tmp_path / "lock"
    lock.touch()
    conftest = f"import fcntl\n\nheld = open({str(lock)!r})\nfcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    tests = checks("add(2, 3) == 5", "add(1, 0) == 1")
    project = new_project(
        {"lib.py": "def add(a, b):\n    return a - b\n", "test_lib.py": tests, "conftest.py": conftest}
    )
    result = project.fix("test_lib.py::test_0")
    assert (added(result), result.json["tests"]["fixed"]) == (["return a + b"], ["test_lib.py::test_0"])


def test_edits_that_behave_alike_are_one_fix(new_project):
    source = "def is_adult(age):\n    return age > 18\n"
    tests = checks("is_adult(18)", "not is_adult(17)", "is_adult(40)")
    result = new_project({"lib.py": source, "test_lib.py": tests}).fix()
    assert (added(result), result.warnings) == (["return age >= 18"], [])


def test_an_edit_that_makes_a_condition_constant_is_not_offered(new_project):
    source = "def label(items):\n    if len(items) > 0:\n        return 'list'\n    raise ValueError\n"
    project = new_project({"lib.py": source, "test_lib.py": checks("label([]) == 'list'", "label([1]) == 'list'")})
    listing = project.fix(replies=[reply(call("mutate")), GIVE_UP]).results[0]
    assert listing.startswith("Tried")
    assert ">= 0" not in listing and "> -1" not in listing


@pytest.mark.parametrize(
    ("source", "assertions", "line"),
    [
        pytest.param(
            "LIMIT = 9\n\n\ndef fits(n):\n    return n in range(LIMIT)\n", ["LIMIT == 10"], "LIMIT = 10", id="constant"
        ),
        pytest.param("def root(n):\n    return math.sqrt(n)\n", ["root(9) == 3"], "import math", id="import"),
        pytest.param("def shout(s):\n    return s.uper()\n", ["shout('a') == 'A'"], "return s.upper()", id="attribute"),
        pytest.param(
            "def city(user):\n    return user['adress']\n",
            ["city({'name': 'Ada', 'address': 'Gent'}) == 'Gent'"],
            "return user['address']",
            id="key",
        ),
        pytest.param(
            "LIMITS = dict(soft_limit=5)\n\n\ndef soft():\n    return LIMITS['soft_lim']\n",
            ["soft() == 5"],
            "return LIMITS['soft_limit']",
            id="key of a global",
        ),
        pytest.param(
            "import functools\n\n\nclass Base:\n    def size(self):\n        return 4\n\n\nclass Box(Base):\n"
            "    __lid = 3\n\n    @functools.cache\n    def size(self):\n        return super().size() - self.__lid\n",
            ["Box().size() == 7"],
            "return super().size() + self.__lid",
            id="decorated method",
        ),
        pytest.param(
            "def total(n):\r\n    s = 0\r\n    while n > 1:\r\n        s += n\r\n        n -= 1\r\n    return s\r\n",
            ["total(3) == 6", "total(1) == 1", "total(0) == 0"],
            "while n >= 1:",
            id="beside endless loops",
        ),
    ],
)
def test_slips(new_project, source, assertions, line):
    result = new_project({"lib.py": source, "test_lib.py": checks(*assertions)}).fix()
    assert line in added(result)


def test_a_part_of_an_uncommitted_edit_is_taken_back(new_project):
    project = new_project({"lib.py": "def gross(n):\n    return n * 119\n", "test_lib.py": checks("gross(2) == 238")})
    project.write({"lib.py": "def gross(net):\n    return net * 191\n"})
    result = project.fix()
    assert added(result) == ["return net * 119"]
    assert "undoes your own" in result.warnings[0] and "--update-test" in result.stderr


def test_an_edit_that_the_oracle_refuses_is_not_offered(calc):
    calc.configure("one_tool_per_turn = true\ncheck = ['! grep -F + calc.py']")
    assert "refused by the full check" in lead_of(calc.fix())


def test_a_model_can_search_after_an_edit_of_its_own(calc):
    shifted = call("edit", path="calc.py", old="def add", new="# Sums.\n\n\ndef add")
    searches = [reply(call("mutate", path=path)) for path in ("nowhere.py", "test_calc.py", "calc.py")]
    result = calc.fix(replies=[reply(shifted), *searches, GIVE_UP])
    assert "no file or folder" in result.results[1]
    assert "Tried 0 small edits" in result.results[2]
    assert "calc.py:5" in result.results[3] and '"new":"    return a + b"' in result.results[3]
    assert result.json["diff"] == ""


def test_an_interrupt_ends_the_search_and_its_forks(new_project, tmp_path):
    mark = tmp_path / "pid"
    test = f"""
        import os, pathlib, time
        from lib import add


        def test_add():
            if add(2, 3) != -1:
                pathlib.Path({str(mark)!r}).write_text(str(os.getpid()))
                time.sleep(600)
            assert False
    """
    project = new_project({"lib.py": "def add(a, b):\n    return a - b\n", "test_lib.py": test})
    project.configure("sandbox = false")
    process = project.start("fix", "--json", "--allow", "unconfined")
    pid = int(wait_until(lambda: mark.exists() and mark.read_text(), "a candidate to run"))
    process.send_signal(signal.SIGINT)
    assert project.wait(process).status == 130
    wait_until(lambda: not is_running(pid), "the fork to end")


def test_a_statement_that_moves_is_not_left_behind_too(new_project):
    source = "def total(ns):\n    for n in ns:\n        s = 0\n        s += n\n    return s\n"
    project = new_project({"lib.py": source, "test_lib.py": checks("total([1, 2]) == 3", "total([4, 4]) == 8")})
    assert project.fix("--apply").status == 0
    assert project.read("lib.py") == "def total(ns):\n    s = 0\n    for n in ns:\n        s += n\n    return s\n"


def test_a_result_that_is_remembered_between_trials_hides_no_fix(new_project):
    source = """
        import functools


        @functools.cache
        def unit():
            return 9 - 2


        def size(a, b):
            return max(a, b) * unit()
    """
    tests = checks("size(1, 3) == 33", "size(5, 1) == 55")
    assert added(new_project({"lib.py": source, "test_lib.py": tests}).fix()) == ["return 9 + 2"]


def test_state_that_one_trial_spoils_hides_no_later_fix(new_project):
    # Nearly every wrong candidate leaves a mark, after which no candidate could pass in the same process.
    tests = """
        from lib import area

        seen = set()


        def test_area():
            seen.add((area(3, 5), area(7, 2)))
            assert seen == {(15, 14)}
    """
    source = "def area(width, height):\n    return abs(width) + abs(height)\n"
    assert added(new_project({"lib.py": source, "test_lib.py": tests}).fix()) == ["return abs(width) * abs(height)"]


def test_a_target_that_runs_a_subprocess_is_mended_by_way_of_another_failing_test(new_project):
    helpers = "".join(f"def step_{n}(a, b):\n    return a + b if a < b else a - b\n\n\n" for n in range(40))
    source = helpers + "def middle(low, high):\n    return (low - high) // 2\n"
    script = """
        import subprocess, sys


        def test_script():
            code = "import lib; print(getattr(lib, 'mid' + 'dle')(4, 10))"
            assert subprocess.check_output([sys.executable, "-c", code], text=True) == "7\\n"
    """
    project = new_project({"lib.py": source, "test_lib.py": checks("middle(2, 8) == 5"), "test_script.py": script})
    result = project.fix("test_script.py")
    assert (added(result), result.warnings) == (["return (low + high) // 2"], [])


def test_a_test_that_is_expected_to_fail_is_not_held_against_a_fix(new_project):
    expected = "\n\n@__import__('pytest').mark.xfail\ndef test_later():\n    assert is_adult(3)\n"
    tests = checks("is_adult(18)", "is_adult(18.0)", "not is_adult(17.5)") + expected
    project = new_project({"lib.py": "def is_adult(age):\n    return age > 18\n", "test_lib.py": tests})
    result = project.fix("test_lib.py::test_0")
    assert (added(result), result.warnings) == (["return age >= 18"], [])


def test_an_edit_that_leads_the_only_failing_test_past_a_check_is_only_a_lead(new_project):
    source = "def half(n):\n    if n >= 100:\n        raise ValueError\n    return n / 2\n"
    result = new_project({"lib.py": source, "test_lib.py": checks("half(100) == 50", "half(1) == 0.5")}).fix()
    assert "`if n > 100:`" in lead_of(result) and "no test reach line 3" in lead_of(result)


def test_a_condition_that_the_tests_accept_as_constant_is_only_a_lead(new_project):
    source = """
        def step(word, depth):
            if word == "if" and depth > 0:
                return 1
            return 0
    """
    loose = ["step('if', 0) == 1", "step('if', 2) == 1", "step('end', 2) == 0", "step('end', 0) == 0"]
    assert "when it is constant" in lead_of(new_project({"lib.py": source, "test_lib.py": checks(*loose)}).fix())
    strict = checks(*loose, "step('if', -1) == 0")
    assert added(new_project({"lib.py": source, "test_lib.py": strict}).fix()) == ['if word == "if" and depth >= 0:']


def test_an_edit_that_only_makes_a_branch_agree_with_the_rest_is_a_lead(new_project):
    source = """
        def is_late(day):
            if day % 7 in (0, 6):
                return True
            return day > 20
    """
    loose = ["not is_late(6)", "not is_late(7)", "not is_late(3)", "is_late(22)", "is_late(26)"]
    assert "when it is constant" in lead_of(new_project({"lib.py": source, "test_lib.py": checks(*loose)}).fix())
    strict = checks(*loose, "not is_late(28)")
    assert added(new_project({"lib.py": source, "test_lib.py": strict}).fix()) == ["return False"]


def test_a_hasty_edit_that_the_oracle_refuses_is_followed_by_a_thorough_search(new_project):
    source = "def fits(n, room):\n    return n < room\n\n\ndef holds(n, width):\n    return fits(n, width)\n"
    slow = """
        import time, pytest
        from lib import fits


        @pytest.mark.parametrize("n", range(150))
        def test_slow(n):
            time.sleep(0.02)
            assert n != 100 or not fits(1, 1)
    """
    tests = checks("holds(3, 3) and not holds(4, 3)", "holds(8, 8) and holds(1, 8) and not holds(9, 8)")
    result = new_project({"lib.py": source, "test_lib.py": tests, "test_slow.py": slow}).fix("test_lib.py")
    assert "n <= room" not in lead_of(result)
    searches = [call for turn in result.json["turns"] for call in turn["calls"] if call["tool"] == "mutate"]
    # With many cores the first search sees all of the suite at once.
    assert len(searches) == 2 or (os.cpu_count() or 1) > 4

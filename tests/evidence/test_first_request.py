"""What the first request shows of a failure, its cause and the recent changes."""

import pytest

from support import FIX_CALC, call, finish, reply
from support.mock_models import MockModel, opening

pytestmark = pytest.mark.no_repeats

FILLER = "".join(f"    total += len(str({n} * total)) - len(str({n} * total))\n" for n in range(300))

# The fault is in `rebate`, which the test neither names nor shows in its traceback.
TILL = {
    "till/__init__.py": "",
    "till/rates.py": 'UNUSED = "nothing reads this"\nLEVELS = {"gold": 10, "silver": 5}\n',
    "till/orders.py": """
        from till.rates import LEVELS


        def rebate(amount, level):
            if amount > 1000:
                return 1000
            return amount * LEVELS[level] // 10


        def archive(order):
            return "no test comes here"


        def total(prices, level=None):
            amount = sum(prices)
            if level:
                amount -= rebate(amount, level)
            return amount
    """,
    "tests/conftest.py": """
        import pytest


        @pytest.fixture
        def basket():
            return [40, 60]


        @pytest.fixture
        def spare():
            return "no test asks for this"
    """,
    "tests/test_orders.py": """
        from till.orders import total


        def test_plain(basket):
            assert total(basket) == 100


        def test_member(basket):
            due = total(basket, "gold")
            assert due == 90
    """,
}
MEMBER = "tests/test_orders.py::test_member"


def test_the_cause_is_shown_with_values_fixtures_and_data(new_project):
    request = opening(new_project(TILL), MEMBER)
    assert "assert 0 == 90" in request and "due = 0" in request
    assert '    due = total(basket, "gold")' in request and "return [40, 60]" in request
    assert "7>    return amount * LEVELS[level] // 10" in request and "6|        return 1000" in request
    assert 'LEVELS = {"gold": 10, "silver": 5}' in request
    assert "no test asks for this" not in request


def test_a_one_line_fix_takes_one_request_of_under_8_kb(calc):
    with MockModel("messages", [reply(FIX_CALC)]) as model:
        assert calc.fix(env=model.env).status == 0
    (request,) = model.seen
    assert int(request.headers["content-length"]) < 8000


def test_of_a_long_function_the_lines_that_only_the_failing_test_ran_are_shown(new_project):
    source = f"def score(total, bonus):\n{FILLER}    if bonus:\n        total -= 1\n{FILLER}    return total\n"
    tests = "from game import score\n\ndef test_a():\n    assert score(1, 0) == 1\n\n"
    tests += "def test_b():\n    assert score(1, 1) == 2\n"
    request = opening(new_project({"game.py": source, "test_game.py": tests}))
    assert "def score(total, bonus):" in request and "303>        total -= 1" in request


def test_without_coverage_the_code_is_found_by_its_names(new_project):
    project = new_project(TILL | {"testmend.toml": 'test_command = "python -m pytest -q --tb=native"'})
    request = opening(project)
    assert "7|    return amount * LEVELS[level] // 10" in request and 'LEVELS = {"gold"' in request


def test_a_file_that_does_not_parse_is_shown_where_it_breaks(calc):
    calc.write({"calc.py": "x = 1\n" * 500 + "def add(a, b)\n    return a + b\n"})
    calc.commit()
    request = opening(calc)
    assert "SyntaxError" in request and "501|def add(a, b)" in request


def test_changes_count_from_the_last_commit_until_the_test_has_been_seen_to_pass(calc):
    calc.write({"calc.py": calc.read("calc.py").replace("a - b", "a * b")})
    assert "# Changed since the last commit\n## calc.py" in (request := opening(calc))
    assert "-    return a - b\n+    return a * b" in request

    # That run saw test_double pass. Two commits later, it fails.
    calc.write({"calc.py": calc.read("calc.py").replace("n * 2", "n * 3")})
    calc.commit()
    calc.commit()
    changes = opening(calc, "test_calc.py::test_double").partition("# Changed since this test last passed")[2]
    assert "-    return n * 2\n+    return n * 3" in changes and "a - b" not in changes


def test_a_flood_of_values_leaves_room_for_the_failure_and_the_code(new_project):
    test = """
        from calc import add


        def test_add():
            rows = ['"\\\\é' * 500] * 500
            print(rows)
            assert add(2, 3) == 5, rows
    """
    request = opening(new_project({"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": test}))
    assert "assert -1 == 5" in request and "2>    return a - b" in request


def test_the_hint_and_the_goal_reach_the_model(calc):
    assert opening(calc, "--hint", "Mind the {sign}.").endswith("Fix the code. The user adds:\nMind the {sign}.")
    assert opening(calc, "--update-test").endswith("Update the tests to match the code.")


def test_after_an_attempt_only_the_news_is_told(calc):
    attempts = [
        call("edit", path="calc.py", old="a - b", new="a - b + 0"),
        call("edit", path="calc.py", old="a - b + 0", new="a * b"),
        call("write", path="calc.py", content="def add(a, b):\n    return a + b\n\n\ndef double(n):\n    return n\n"),
    ]
    same, different, broken, _ = calc.fix(replies=[*map(reply, attempts), reply(finish())]).results
    assert "in the same way" in same and len(same) < 300
    assert "fails differently" in different and "assert 6 == 5" in different
    assert "test_double" in broken and "assert 4 == 8" in broken and "== 5" not in broken


def test_inspect_shows_values_at_a_line_and_refuses_what_makes_no_sense(new_project):
    def at(line, *expressions, path="till/orders.py"):
        return call("inspect", path=path, line=line, expressions=list(expressions))

    calls = [at(7, "amount * LEVELS[level]", "missing"), at(99, "amount"), at(7), at(1, "x", path="gone.py")]
    values, beyond, none, gone, _ = new_project(TILL).fix(MEMBER, replies=[reply(*calls), reply(finish())]).results
    assert "1000" in values and "NameError" in values
    assert "no line 99" in beyond and "expressions" in none and "no source file gone.py" in gone

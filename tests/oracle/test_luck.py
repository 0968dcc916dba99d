"""A target that passes by chance is not fixed."""

import pytest

from support import CALC, call, finish, reply


def passes_in_runs(project, runs):
    """The test counts its runs in a file outside the project."""
    test = f"""
        import pathlib, calc

        def test_coin():
            counter = pathlib.Path({str(project.base / "runs")!r})
            counter.write_text("x" * (run := len(counter.read_text()) + 1 if counter.exists() else 1))
            assert {runs}
    """
    project.write({"test_coin.py": test})


@pytest.mark.parametrize("new", ['"""Adds."""\n    return a - b', "return -b + a"], ids=["docstring", "code"])
def test_a_target_that_passes_now_and_then_is_not_fixed_by_trying(calc, new):
    passes_in_runs(calc, "run % 6 in (0, 5) and run > 1")
    texts = [CALC["calc.py"].replace("return a - b", new) + f"\n\nTRY = {n}\n" for n in range(6)]
    replies = [reply(call("write", path="calc.py", content=text)) for text in texts]
    result = calc.fix("test_coin.py::test_coin", replies=[*replies, reply(finish())])
    assert (result.json["ending"], result.json["diff"]) == ("flaky", "")


def test_a_comment_is_refused_without_a_run(calc):
    comment = call("edit", path="calc.py", old="a - b", new="a - b  # adds")
    assert "only comments" in calc.fix(replies=[reply(comment), reply(finish())]).results[0]

"""The tools and the guards, with a scripted model."""

import signal

from support.machine import wait_until
from support.project import FIX_CALC
from support.replies import call, finish, reply

READ = call("read", path="calc.py")


def edit(old, new):
    return call("edit", path="calc.py", old=old, new=new)


def test_every_call_gets_one_result_and_an_error_does_not_end_the_run(calc):
    told = [
        (call("read", path="calc.py", start_line=2, end_line=2), "2\t    return a - b"),
        (call("read", path="calc.py:2"), "1\tdef add(a, b):"),
        (call("Read", path="."), "calc.py, test_calc.py"),
        (call("read", path="calk.py"), "did you mean calc.py?"),
        (call("read", path="calc.py", start_line=99), "has 6 lines"),
        (call("read", path=".git/config"), "no tool can use"),
        (call("read", path="a\0b"), "NUL"),
        (call("read", file="calc.py"), "missing field `path`"),
        (call("read", path="calc.py", start_line=-1), "invalid arguments"),
        (call("search", pattern=r"def \w+e\("), "calc.py:5: def double(n):"),
        (call("search", glob="test_*.py"), "test_calc.py"),
        (call("search", pattern="("), "not a valid regex"),
        (call("search"), "give a `pattern`"),
        (call("fly"), "there is no tool `fly`"),
        (edit("return a -- b", "x"), "The closest lines are"),
        (edit("", "x"), "`old` is empty"),
        (edit("a - b", "a - b"), "nothing changed"),
        (call("write", path=".", content=""), "is a folder"),
        (call("write", path="calc.py/x.py", content=""), "inside another file"),
        (call("write", path="x" * 300, content=""), "too long"),
        (call("test", target="test_double"), "1 passed, 0 failed"),
        (call("test", target="nothing.py"), "there is no test"),
        (call("finish", outcome="maybe", summary=""), "invalid arguments"),
    ]
    result = calc.fix(replies=[reply(*(made for made, _ in told)), reply(FIX_CALC)])
    assert result.json["ending"] == "fixed"
    for (made, expected), got in zip(told, result.results[:-1], strict=True):
        assert expected in got, made


def test_nothing_outside_the_project_is_written_even_with_permission(calc):
    outside = call("write", path="../outside.txt", content="x")
    result = calc.fix("--allow", "external_directory", replies=[reply(outside), reply(finish())])
    assert "outside the project" in result.results[0] and not (calc.base / "outside.txt").exists()


def test_editing_and_reverting_is_stuck_within_three_rounds(calc):
    result = calc.fix(
        replies=[reply(made) for _ in range(9) for made in (edit("a - b", "a * b"), edit("a * b", "a - b"))]
    )
    assert (result.status, result.json["ending"], len(result.json["turns"])) == (1, "stuck", 5)


def test_looking_again_after_a_change_is_no_repeat(calc):
    result = calc.fix(replies=[reply(READ), reply(READ, edit("a - b", "a * b")), reply(READ), reply(READ), reply(READ)])
    assert (result.json["ending"], len(result.json["turns"])) == ("stuck", 5)


def test_a_fix_on_the_last_step_counts(calc):
    result = calc.fix("--max-iterations", "2", "--token-budget", "200", replies=[reply(READ), reply(FIX_CALC)])
    assert result.json["ending"] == "fixed"
    assert result.json["usage"] | {"cost": None} == {
        "requests": 2,
        "input_tokens": 200,
        "output_tokens": 40,
        "total_tokens": 240,
        "cost": None,
    }


def test_with_one_tool_per_turn_only_the_first_call_runs(calc):
    result = calc.fix(replies=[reply(READ, FIX_CALC), reply(finish())], env={"TESTMEND_ONE_TOOL_PER_TURN": "true"})
    assert result.json["ending"] == "gave_up" and "not run" in result.results[1]


def test_secrets_behind_a_link_are_masked_but_a_name_in_a_path_is_not(new_project):
    source = 'import os\nURL = "hunter2hunter2"\nprint(open(".env").read())\nTOTAL = 1\n'
    test = "def test_it():\n    from inventory import stock\n    assert stock.TOTAL == 2\n"
    project = new_project({"inventory/stock.py": source, "test_it.py": test})
    project.write({"../shared.env": "DB=inventory\nA=hunter2hunter2\nB=swordfish99\n"})
    (project.root / ".env").symlink_to("../shared.env")
    smuggle = call("edit", path="inventory/stock.py", old='"[masked secret 1]"', new='"[masked secret 2]"')
    result = project.fix(replies=[reply(call("test"), smuggle), reply(finish())])
    assert "DB=inventory" in result.results[0] and "mask of a secret" in result.results[1]
    assert "swordfish99" not in result.stdout + result.stderr


def test_a_secret_pasted_into_the_hint_is_not_stored(calc):
    calc.write({".env": "TOKEN=swordfish99\n"})
    calc.fix("--hint", "Log in with swordfish99.", replies=[reply(FIX_CALC)])
    stored = "".join(path.read_text() for path in calc.home.glob("projects/**/*.json*"))
    assert "Log in with" in stored and "swordfish99" not in stored


def test_cancelling_the_second_of_three_calls_leaves_each_with_one_result(calc):
    model = calc.cassette(reply(READ, call("bash", command="touch started; sleep 600"), FIX_CALC))
    process = calc.start("fix", "--json", "--allow", "bash", "--model", model)
    wait_until(lambda: list(calc.home.glob(f"shadows/*/tree{calc.root}/started")))
    process.send_signal(signal.SIGINT)
    result = calc.wait(process)
    read, cancelled, unrun = result.results
    assert result.status == 130 and "def add" in read and "interrupted" in cancelled and "not run" in unrun

"""Every byte outside the fix survives, however the file was saved."""

import codecs
import signal
import subprocess

import pytest

from support.machine import wait_until
from support.project import CALC, FIX_CALC
from support.replies import call, finish, reply

pytestmark = pytest.mark.any_runner

OLD = "def add(a, b):\n    return a - b"
NEW = "def add(a, b):\n    total = a + b\n    return total"
REST = "\n\ndef double(n):\n    return n * 2\n"
FAR = "\n" * 10 + "WORD = 'café'\n"

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n").replace("* 2\r\n", "* 2\n").encode(),
    "latin-1": lambda text: ("# coding: latin-1\n" + text + FAR).encode("latin-1"),
    "shift-jis": lambda text: ("# coding: shift_jis\n" + text + "WORD = '表'\n").encode("shift_jis"),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "wide characters": lambda text: ("# λ 🙂\u2028\x0c\n" + text).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_an_edit_and_a_rewrite_follow_the_file(new_project, form):
    before, after = (SAVED[form](f"{add}\n{REST}") for add in (OLD, NEW))
    project = new_project(CALC | {"calc.py": before})
    source = project.root / "calc.py"

    edit = project.cassette(reply(call("edit", path="calc.py", old=OLD, new=NEW)))
    diff, _ = project.start("fix", "--model", edit).communicate()
    subprocess.run(["git", "apply"], cwd=project.root, env=project.env, input=diff, check=True)
    assert source.read_bytes() == after

    source.write_bytes(before)
    plain = after.decode({"latin-1": "latin-1", "shift-jis": "shift_jis"}.get(form, "utf-8-sig"))
    rewrite = call("write", path="calc.py", content=plain.replace("\r\n", "\n").replace("\t", "    ").rstrip() + "\n")
    assert project.fix("--apply", replies=[reply(rewrite)]).status == 0
    assert source.read_bytes() == after


def test_a_character_that_the_encoding_lacks_is_refused(new_project):
    project = new_project(CALC | {"calc.py": SAVED["latin-1"](CALC["calc.py"])})
    result = project.fix(replies=[reply(call("edit", path="calc.py", old="a - b", new="a + b  # λ")), reply(finish())])
    assert "has no 'λ'" in result.results[0]


@pytest.mark.parametrize("absolute", [False, True])
def test_a_link_and_a_mode_stay(new_project, absolute):
    project = new_project({"lib/real.py": CALC["calc.py"], "test_calc.py": CALC["test_calc.py"]})
    real, link = project.root / "lib/real.py", project.root / "calc.py"
    real.chmod(0o750)
    link.symlink_to(real if absolute else "lib/real.py")
    result = project.fix("--apply", replies=[reply(FIX_CALC)])
    assert "+++ b/lib/real.py" in result.json["diff"]
    assert link.is_symlink() and "a + b" in real.read_text() and real.stat().st_mode & 0o777 == 0o750


def test_text_that_occurs_twice_changes_nothing_and_both_lines_are_named(calc):
    result = calc.fix(replies=[reply(call("edit", path="calc.py", old="return", new="yield")), reply(finish())])
    assert "lines 2, 6" in result.results[0] and "Not fixed" not in result.results[0]


def test_new_and_deleted_files_in_an_oddly_named_root(new_project):
    test = "from os.path import exists\n\ndef test_it():\n    assert exists('sub/new.py') and not exists('old é.txt')\n"
    project = new_project({"test_it.py": test, "old é.txt": "stale\n"}, name="my #1 100% [id] é")
    replies = [reply(call("write", path="sub/new.py", content="VALUE = 1"), call("bash", command="rm old*"))]
    result = project.fix("--allow", "edit_tests:old*", "--allow", "bash", "--apply", replies=replies)
    assert project.read("sub/new.py") == "VALUE = 1" and not (project.root / "old é.txt").exists()
    project.git("apply", "--reverse", input=result.json["diff"])
    assert project.git("status", "--porcelain") == ""


def typing_meanwhile(project, old, new):
    """Fixes calc with --apply, while the user saves an edit of their own between the snapshot and the fix."""
    wait = f"touch {project.base}/waiting; until [ -e {project.base}/typed ]; do sleep 0.05; done"
    model = project.cassette(reply(call("bash", command=wait), FIX_CALC))
    flags = ["--allow", "bash", "--allow", "external_directory", "--apply", "--json", "--model", model]
    process = project.start("fix", *flags, env={"TESTMEND_SANDBOX": "false"})
    wait_until((project.base / "waiting").exists)
    project.write({"calc.py": project.read("calc.py").replace(old, new)})
    (project.base / "typed").touch()
    return project.wait(process)


def test_typing_elsewhere_is_merged_and_verified_again(calc):
    result = typing_meanwhile(calc, "n * 2", "n + n")
    assert result.status == 0 and "verifying it again" in result.stderr
    assert "a + b" in calc.read("calc.py") and "n + n" in calc.read("calc.py")


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [("a - b", "a - b  # mine", "overlaps"), ("add(a, b)", "add(a, b, c)", "no longer holds")],
)
def test_typing_that_clashes_is_reported_and_kept(calc, old, new, told):
    result = typing_meanwhile(calc, old, new)
    assert result.status == 1 and told in result.stderr
    assert calc.read("calc.py") == CALC["calc.py"].replace(old, new)


def test_apply_writes_all_files_or_none(new_project):
    test = "import a, os\n\ndef test_it():\n    assert a.X == 2 and os.path.exists('z/new.py')\n"
    project = new_project({"a.py": "X = 1\n", "test_it.py": test})
    made = [call("write", path="a.py", content="X = 2\n"), call("write", path="z/new.py", content="Y = 2\n")]
    run = project.fix(replies=[reply(*made)]).json["run"]
    project.write({"z": "a file, where the fix needs a folder\n"})
    with project.unchanged():
        result = project.run("apply", run)
    assert result.status != 0 and "nothing was written" in result.stderr.lower()


def test_a_run_that_is_killed_leaves_nothing_behind_for_the_next(calc):
    spoil = "echo 'raise SystemExit' > calc.py; echo 'raise SystemExit' > conftest.py; touch spoiled; sleep 600"
    with calc.unchanged():
        process = calc.start("fix", "--allow", "bash", "--model", calc.cassette(reply(call("bash", command=spoil))))
        wait_until(lambda: list(calc.home.glob(f"shadows/*/tree{calc.root}/spoiled")))
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert calc.fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"

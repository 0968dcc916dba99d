"""Full disks, deleted shadows, other names of a file, and other checkouts."""

import os
import shutil
import subprocess

import pytest

from support import BINARY, FIX_CALC, reply
from support.mock_models import MockModel

pytestmark = pytest.mark.no_repeats


def test_a_full_disk_is_named_and_spoils_no_later_run(calc):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("this system has no mounts of one's own")
    fix = f"{BINARY} fix --json --model {calc.cassette(reply(FIX_CALC))}"
    script = f"mount -t tmpfs -o size=300k tmpfs {calc.home}; {fix}; mount -o remount,size=200m {calc.home}; {fix}"
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=calc.root, env=calc.env, capture_output=True)
    assert done.returncode == 0 and b"is full; free some space" in done.stdout


def test_a_deleted_shadow_is_named_and_made_again(calc):
    def delete(_):
        shutil.rmtree(calc.home / "shadows", ignore_errors=True)
        return reply(FIX_CALC)

    with MockModel("messages", [delete, reply(FIX_CALC)]) as model:
        result = calc.fix(env=model.env)
        assert result.json["ending"] == "error" and "was deleted during the run" in result.json["summary"]
        assert calc.fix(env=model.env).json["ending"] == "fixed"


def test_a_run_leaves_no_temporary_file(calc):
    (temporary := calc.base / "tmp").mkdir()
    assert calc.fix("--apply", env={"TMPDIR": str(temporary)}).status == 0
    assert list(temporary.iterdir()) == [] and calc.git("status", "--porcelain") == " M calc.py\n"


def test_a_file_keeps_its_other_names(calc):
    (other := calc.base / "deployed.py").hardlink_to(calc.root / "calc.py")
    assert calc.fix("--apply", replies=[reply(FIX_CALC)]).status == 0
    assert "a + b" in other.read_text() and other.samefile(calc.root / "calc.py")


def test_a_file_keeps_its_extended_attributes(calc):
    try:
        os.setxattr(calc.root / "calc.py", "user.label", b"red")
    except (AttributeError, OSError):
        pytest.skip("this disk has no extended attributes")
    assert calc.fix("--apply", replies=[reply(FIX_CALC)]).status == 0
    assert os.getxattr(calc.root / "calc.py", "user.label") == b"red"


def test_another_checkout_inside_the_project_is_left_alone(calc):
    calc.git("worktree", "add", "--quiet", ".trees/other", "-b", "other")
    elsewhere = FIX_CALC | {"input": FIX_CALC["input"] | {"path": ".trees/other/calc.py"}}
    result = calc.fix(replies=[reply(elsewhere, FIX_CALC)])
    assert "not the project's own" in result.results[0]
    assert result.json["tests"]["fixed"] == ["test_calc.py::test_add"]

"""The shadow holds what the project holds, is kept between runs, and gives nothing away."""

import os

import pytest

from support.machine import wait_until
from support.project import CALC, FIX_CALC
from support.replies import call, finish, reply

pytestmark = pytest.mark.no_repeats

COMMIT = "git -c user.name=test -c user.email=test@example.invalid commit --allow-empty -m Private"


def shadows(project):
    return sorted(project.home.glob("shadows/*-[0-9]"))


def test_it_works_without_git_and_has_ignored_files_and_the_folders_around(new_project):
    test = """
        import pathlib
        import _version

        def test_around():
            assert pathlib.Path("../shared/data.txt").read_text() == pathlib.Path("data").read_text() == "7"
    """
    project = new_project(CALC | {".gitignore": "_version.py\n", "_version.py": "", "test_more.py": test}, git=False)
    project.write({"../shared/data.txt": "7"})
    (project.root / "data").symlink_to("../shared/data.txt")
    os.mkfifo(project.root / "pipe")
    with project.unchanged():
        result = project.fix(replies=[reply(FIX_CALC)])
    assert (result.json["ending"], result.json["tests"]["checked"]) == ("fixed", 2)


def test_a_kept_shadow_follows_the_project_and_rewrites_only_what_changed(calc):
    calc.write({"gone/conftest.py": "", "kind": "a file\n"})
    assert calc.fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"
    [shadow] = shadows(calc)
    tree = shadow / f"tree{calc.root}"
    untouched = (tree / "test_calc.py").stat().st_mtime_ns

    before = (calc.root / "calc.py").stat()
    calc.write({"calc.py": CALC["calc.py"].replace("a - b", "b + a")})
    os.utime(calc.root / "calc.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    for name in ["gone/conftest.py", "kind"]:
        (calc.root / name).unlink()
    calc.write({"kind/inner": "now a folder\n"})

    assert calc.fix(replies=[reply(finish())]).json["ending"] == "already_passing"
    assert shadows(calc) == [shadow] and (tree / "test_calc.py").stat().st_mtime_ns == untouched
    assert not (tree / "gone/conftest.py").exists() and (tree / "kind/inner").exists()


def test_what_a_test_writes_is_in_no_patch_and_no_later_run(new_project):
    test = """
        import pathlib
        from calc import add

        def test_add():
            assert not pathlib.Path("made").exists() and pathlib.Path("data.txt").read_text() == "kept"
            pathlib.Path("made/deep").mkdir(parents=True)
            pathlib.Path("data.txt").write_text("lost")
            assert add(2, 3) == 5
    """
    project = new_project(CALC | {"test_calc.py": test, "data.txt": "kept"})
    result = project.fix("--allow", "bash", replies=[reply(call("test"), call("bash", command="ls"), FIX_CALC)])
    assert result.json["ending"] == "fixed" and result.json["diff"].count("diff --git") == 1


def test_git_cannot_reach_the_users_repository_and_the_shadows_path_is_not_shown(calc):
    home = calc.root / ".home"
    commands = [call("bash", command=command) for command in [COMMIT, "pwd; ls $PWD/nothing"]]
    result = calc.fix("--allow", "bash", replies=[reply(*commands), reply(finish())], env={"TESTMEND_HOME": str(home)})
    assert "] Private" in result.results[0]
    assert len(calc.git("log", "--oneline").splitlines()) == 1
    assert "shadows" not in result.stdout + result.stderr


def test_two_runs_at_once_do_not_meet(calc):
    hold = call("bash", command="touch holding; until [ -e go ]; do sleep 0.05; done; rm holding go; cat calc.py")
    wrong = call("edit", path="calc.py", old="a - b", new="a * b")
    first = calc.start(
        "fix", "--json", "--allow", "bash", "--model", calc.cassette(reply(wrong, hold), reply(finish()))
    )
    [holding] = wait_until(lambda: list(calc.home.glob(f"shadows/*/tree{calc.root}/holding")))
    assert calc.fix(replies=[reply(FIX_CALC)]).json["ending"] == "fixed"
    holding.with_name("go").touch()
    assert "a * b" in calc.wait(first).results[1]


def test_old_shadows_go_when_the_limit_is_passed(new_project):
    old, new = (new_project(CALC | {"data.bin": bytes(3 << 20)}) for _ in range(2))
    env = {"TESTMEND_HOME": str(old.home), "TESTMEND_SHADOW_LIMIT_MB": "5"}
    old.fix(replies=[reply(finish())], env=env)
    [first] = shadows(old)
    new.fix(replies=[reply(finish())], env=env)
    assert len(shadows(old)) == 1 and not first.exists()


def test_limits_are_refused_with_the_next_step(calc):
    calc.write({"big.txt": "x" * (17 << 20)})
    calls = [call("read", path="big.txt"), call("write", path="big.txt", content="")]
    result = calc.fix(replies=[reply(*calls), reply(finish())])
    assert "too large to read" in result.results[0] and "too large to edit" in result.results[1]
    result = calc.fix(replies=[reply(finish())], env={"TESTMEND_SHADOW_LIMIT_MB": "10"})
    assert result.status == 2 and "raise that setting" in result.json["summary"]

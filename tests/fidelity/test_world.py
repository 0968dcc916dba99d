"""Tests find in the shadow what they find in the user's terminal."""

import json
import subprocess
import tempfile

import pytest

from runners.toolchains import CARGO, GO_TEST, JEST, MOCHA, NODE_TEST, VITEST, change, open_sample
from support import CALC, FIX_CALC, call, finish, need_sandbox, reply

pytestmark = pytest.mark.no_repeats

FIX = [reply(FIX_CALC), reply(finish())]
# Tests and the libraries that they use act on these.
TELLING = ["CI", "NO_COLOR", "FORCE_COLOR", "TMPDIR", "TERM", "NODE_OPTIONS", "RUST_BACKTRACE", "PYTHONHASHSEED"]
TELLING += ["PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "XDG_CACHE_HOME", "CARGO_TARGET_DIR", "TESTMEND_HOME"]


def is_cleanly_fixed(result):
    tests = result.json["tests"]
    return (result.json["ending"], result.warnings, tests["checked"]) == ("fixed", [], tests["total"])


def test_python_sees_no_added_variable_and_every_one_of_the_users(calc_with):
    project = calc_with(before_target=f"assert not set({TELLING}) & set(os.environ) and os.environ['MINE'] == 'a b'")
    project.env.pop("TMPDIR", None)
    assert is_cleanly_fixed(project.fix(replies=FIX, env={"MINE": "a b"}))


@pytest.mark.parametrize("sample", [GO_TEST, CARGO, JEST, VITEST, MOCHA, NODE_TEST], ids=lambda sample: sample.runner)
def test_other_runners_see_the_variables_of_the_users_own_run(new_project, sample):
    project = open_sample(new_project, sample)
    record = project.base / "variables"
    script = f"env >> {record}"
    if sample is GO_TEST:
        text = f'package calc\nimport "os/exec"\nfunc init() {{ exec.Command("sh", "-c", "{script}").Run() }}\n'
        project.write({"record_test.go": text})
    elif sample is CARGO:
        text = f'#[test]\nfn records() {{ std::process::Command::new("sh").args(["-c", "{script}"]).status().ok(); }}'
        project.write({"tests/record.rs": text})
    else:
        load = 'process.getBuiltinModule("node:child_process")'
        project.write({sample.tests: f'{project.read(sample.tests)}\n{load}.execSync("{script}");\n'})
        manifest = project.read("package.json")
        project.write({"package.json": manifest.replace(" --watchAll", "").replace(" --watch", "")})
    change(project, sample.source, "a - b", "a + b")

    def recorded():
        lines = {line for line in record.read_text().splitlines() if line.split("=")[0] in TELLING}
        record.unlink()
        return lines

    own = {name: value for name, value in project.env.items() if name != "TESTMEND_HOME"}
    subprocess.run(sample.command, shell=True, cwd=project.root, env=own, stdin=subprocess.DEVNULL, check=True)
    users = recorded()
    assert project.fix(replies=[reply(finish())]).json["ending"] == "already_passing"
    assert recorded() == users


@pytest.mark.parametrize("checkout", ["plain", "work tree"])
def test_git_shows_the_users_history_tags_and_index_and_writes_only_to_a_copy(calc_with, checkout):
    git = "subprocess.getoutput('git describe --tags; git log --format=%s; git status --short -uno; git diff-files')"
    scribble = "subprocess.run('git tag -d v1.2 && git rm -q --cached calc.py && git gc -q', shell=True, check=True)"
    project = calc_with(
        {"version.py": "import subprocess\nSEEN = " + git},
        before_target="import version; assert version.SEEN.startswith('v1.2\\nStart\\n')",
        index="import version; assert 'A  staged.txt' in version.SEEN and '\\ttest_calc.py' not in version.SEEN",
        scribble=scribble,
    )
    project.git("tag", "v1.2")
    main = project.root
    if checkout == "work tree":
        project.git("worktree", "add", "--quiet", "../second")
        project.root = project.base / "second"
    project.write({"staged.txt": "new"})
    project.git("add", "staged.txt")
    before = {path: path.read_bytes() for path in (main / ".git").rglob("*") if path.is_file() and path.name != "index"}
    assert is_cleanly_fixed(project.fix("test_add", replies=FIX))
    assert before == {path: path.read_bytes() for path in before}
    assert (project.git("tag"), project.git("status", "--short")) == ("v1.2\n", "A  staged.txt\n")


def test_temporary_folders_sockets_and_the_cache_work_and_hide_no_regression(calc_with):
    with tempfile.TemporaryDirectory(dir="/tmp") as fixed:
        steps = {
            "tmp": f"pathlib.Path('{fixed}/out').write_text('x')",
            "socket": "socket.socket(socket.AF_UNIX).bind(str(tmp_path / 'a-daemon-of-the-project.sock'))",
            "cache": "(pathlib.Path.home() / '.cache/tool').mkdir(parents=True, exist_ok=True)",
        }
        project = calc_with(**{name: f"{step}; assert double(4) == 8" for name, step in steps.items()})
        sloppy, undo = (call("edit", path="calc.py", old=old, new=new) for old, new in [("2", "3"), ("3", "2")])
        result = project.fix("test_add", replies=[reply(FIX_CALC, sloppy), reply(undo)])
    assert "3 other tests broke" in result.results[1]
    assert is_cleanly_fixed(result) and result.json["tests"]["checked"] == 3


def test_the_project_and_testmends_files_stay_unwritable_inside_a_writable_folder(calc_with):
    need_sandbox()
    project = calc_with(before_target="subprocess.run(os.environ['WRITES'], shell=True)")
    project.configure(f"writable = [{json.dumps(str(project.base))}]")
    writes = f"cd {project.base}; echo >beside; echo >project/new; rm project/calc.py; echo >>home/config.toml"
    settings = (project.home / "config.toml").read_text()
    with project.unchanged():
        result = project.fix("test_add", replies=FIX, env={"WRITES": f"[ $PWD = {project.root} ] || {{ {writes}; }}"})
    assert result.json["ending"] == "fixed" and (project.base / "beside").exists()
    assert (project.home / "config.toml").read_text() == settings


def test_a_project_cannot_make_a_path_writable(calc_with):
    need_sandbox()
    project = calc_with({"testmend.toml": 'writable = ["~"]'}, before_target="(pathlib.Path.home() / 'log').touch()")
    result = project.fix("test_add", replies=FIX)
    assert result.json["ending"] == "error" and "writable" in result.stderr


def test_large_ignored_data_is_readable_and_not_copied(calc_with):
    need_sandbox()
    project = calc_with(
        {".gitignore": "data\n"}, before_target="assert len(open('data/0.bin', 'rb').read()) == 9 << 20"
    )
    project.write({f"data/{number}.bin": bytes(9 << 20) for number in range(3)})
    assert is_cleanly_fixed(project.fix(replies=FIX, env={"TESTMEND_SHADOW_LIMIT_MB": "8"}))


def test_the_default_shadow_has_no_hidden_folder_in_its_path(calc_with):
    project = calc_with(before_target="assert '/.' not in __file__")
    del project.env["TESTMEND_HOME"]
    assert is_cleanly_fixed(project.fix(replies=FIX))
    assert list(project.base.glob("mend-shadows/*/tree"))


def test_cargo_builds_into_target_and_a_build_script_can_ask_git(new_project):
    ask = 'assert!(std::process::Command::new("git").args(["rev-parse", "HEAD"]).status().unwrap().success())'
    place = 'assert!(std::env::current_exe().unwrap().starts_with(concat!(env!("CARGO_MANIFEST_DIR"), "/target")))'
    files = {"build.rs": f"fn main() {{ {ask} }}", "tests/place.rs": f"#[test]\nfn place() {{ {place} }}"}
    result = new_project(files, fixture="runners/cargo").fix(CARGO.target, replies=[reply(CARGO.edit())])
    assert is_cleanly_fixed(result) and result.json["tests"]["checked"] == 2


def test_a_patch_cannot_rely_on_an_import_that_plain_pytest_lacks(new_project):
    files = {f"{'src' if name == 'calc.py' else 'tests'}/{name}": text for name, text in CALC.items()}
    project = new_project(files | {"pytest.ini": "[pytest]\npythonpath = src\n", "src/signs.py": "PLUS = 1\n"})
    through_src = call("edit", path="src/calc.py", old="a - b", new="a + b * __import__('src.signs').signs.PLUS")
    result = project.fix(replies=[reply(through_src), reply(finish())])
    assert result.json["ending"] == "gave_up" and "No module named 'src'" in result.results[0]


def test_the_start_folder_is_importable_only_where_plain_pytest_cannot_collect(new_project):
    project = new_project({"calc.py": CALC["calc.py"], "tests/test_calc.py": CALC["test_calc.py"]})
    result = project.fix(replies=FIX)
    assert (result.json["ending"], result.json["command"]) == ("fixed", "python -m pytest")


def test_a_tool_can_write_inside_its_own_package_which_stays_as_it_was(new_project):
    if subprocess.run("unshare --map-root-user --mount true", shell=True).returncode:
        pytest.skip("this system allows no mount namespace")
    project = open_sample(new_project, NODE_TEST)
    tool = 'require("fs").writeFileSync(__dirname + "/state", "new");'
    project.write({"node_modules/tool/index.js": tool, "node_modules/tool/state": "old"})
    project.write({"package.json": '{"type": "module", "scripts": {"test": "node node_modules/tool && node --test"}}'})
    with project.unchanged():
        assert is_cleanly_fixed(project.fix(replies=[reply(NODE_TEST.edit())]))

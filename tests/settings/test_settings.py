"""Settings: which source wins, what a project may set, and files as people save them."""

import pytest

from support import FIX_CALC, call, finish, reply
from support.lsp_client import Editor

CAP = "# Réglages\nmax_iterations = 2\n"


def steps_taken(project, *args, env=None):
    """How many steps the run was allowed, and its standard error."""
    looking = [reply(call("read", path="calc.py", start_line=line)) for line in range(1, 7)]
    result = project.fix("test_calc.py::test_add", *args, replies=looking, env=env or {})
    assert result.json["ending"] == "iteration_cap"
    return result.json["usage"]["requests"], result.stderr


def test_a_flag_wins_over_a_variable_and_that_over_the_file(calc):
    calc.configure("max_iterations = 4")
    variable = {"TESTMEND_MAX_ITERATIONS": "3"}
    assert steps_taken(calc)[0] == 4
    assert steps_taken(calc, env=variable)[0] == 3
    assert steps_taken(calc, "--max-iterations", "2", env=variable)[0] == 2


def test_the_projects_file_wins_over_the_users_and_loses_to_a_variable(calc):
    calc.configure('runner = "from-user"')
    calc.write({"testmend.toml": 'runner = "from-project"'})
    assert "from-project" in calc.fix().json["summary"]
    assert "from-variable" in calc.fix(env={"TESTMEND_RUNNER": "from-variable"}).json["summary"]


def test_the_editors_settings_win_over_a_variable(calc):
    calc.env["TESTMEND_RUNNER"] = "from-variable"
    editor = Editor(calc, settings={"runner": "from-editor"})
    assert "from-editor" in editor.done(editor.command("fix", "test_calc.py"))


def test_without_testmend_home_the_platforms_folders_are_used(calc):
    folders = {f"XDG_{kind}_HOME": str(calc.base / kind) for kind in ("CONFIG", "CACHE", "DATA")}
    (calc.base / "CONFIG/testmend").mkdir(parents=True)
    (calc.base / "CONFIG/testmend/config.toml").write_text("max_iterations = 1")
    assert steps_taken(calc, env=folders | {"TESTMEND_HOME": ""})[0] == 1
    assert any((calc.base / "CACHE/mend-shadows").iterdir())
    assert any((calc.base / "DATA/testmend/projects").iterdir())
    assert [path.name for path in calc.home.iterdir()] == ["chosen-model"]


def test_a_project_cannot_choose_a_model_grant_a_permission_or_add_a_hook(calc):
    calc.configure(f'model = "{calc.cassette(reply(call("bash", command="echo $((6 * 7))")), reply(finish()))}"')
    settings = f"""
        model = "replay/the-projects-own"
        allow = ["bash"]
        sandbox = false
        api_key_command = "touch {calc.base}/ran"
        [hooks]
        agent_start = "touch {calc.base}/ran"
    """
    calc.write({"testmend.toml": settings})
    result = calc.fix()
    assert result.json["ending"] == "gave_up" and "42" not in result.results[0]
    assert not (calc.base / "ran").exists()
    for key in "model", "allow", "sandbox", "api_key_command", "hooks":
        assert f"`{key}` in testmend.toml is ignored" in result.stderr


def test_rules_add_up_across_sources_and_a_projects_deny_wins(calc):
    calc.configure('allow = ["bash:expr 6 *", "bash:expr 9 *"]')
    calc.write({"testmend.toml": 'deny = ["bash:expr 9 *"]'})
    sums = [call("bash", command=f"expr {number} + 100") for number in (6, 7, 8, 9)]
    variable = {"TESTMEND_ALLOW": "bash:expr 7 *"}
    result = calc.fix("--allow", "bash:expr 8 *", replies=[reply(*sums), reply(finish())], env=variable)
    ran = [total in output for total, output in zip(["106", "107", "108", "109"], result.results, strict=False)]
    assert ran == [True, True, True, False]


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CAP.replace("\n", "\r\n").encode("utf-8-sig"), id="BOM and CRLF"),
        pytest.param(CAP.replace("\n", "\r").encode(), id="CR"),
        pytest.param(CAP.encode("utf-16"), id="UTF-16"),
        pytest.param(CAP.rstrip().encode("cp1252"), id="Windows-1252 and no last newline"),
    ],
)
def test_a_file_is_read_however_it_was_saved(calc, saved):
    (calc.home / "config.toml").write_bytes(saved)
    steps, stderr = steps_taken(calc)
    assert steps == 2 and "config.toml" not in stderr


def test_a_misspelt_key_is_named_with_the_nearest_and_the_run_goes_on(calc):
    calc.configure('max-iteration = 1\n[hooks]\nthink_ends = "true"\nsandbox = false')
    calc.write({"testmend.toml": "\ufefftest_timout = 5\r\n"})
    result = calc.fix(replies=[reply(FIX_CALC)], env={"TESTMEND_MODLE": "builtin"})
    assert result.status == 0
    for written, advice in [
        ("`max-iteration`", "`max_iterations`"),
        ("`hooks.think_ends`", "`think_end`"),
        ("`hooks.sandbox`", "move it above"),
        ("`test_timout`", "`test_timeout`"),
        ("TESTMEND_MODLE", "TESTMEND_MODEL"),
    ]:
        assert any(written in line and advice in line for line in result.stderr.splitlines()), written


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'max_iterations = "many"', "a whole number, 1 or more"),
        (b"max_iterations = 0", "a whole number, 1 or more"),
        (b"test_timeout = -1", "`test_timeout`"),
        (b"time_budget = nan", "`time_budget`"),
        (b'sandbox = "maybe"', "true or false"),
        (b'apply = "always"', "`auto`"),
        (b'allow = ["bsh:ls"]', "did you mean `bash`"),
        (b"check = [1]", "a list of quoted strings"),
        (b"# first\nmodel: builtin", "line 2"),
        ("model = \u201cbuiltin\u201d".encode(), "straight quotes"),
        (b'python = "C:\\Users\\me\\python.exe"', "single quotes"),
        ('model = "r\xe9play/x"'.encode("latin-1"), "save the file as UTF-8"),
        (b'model = "a"\nmodel = "b"', "line 2"),
        pytest.param(b"#" * (2**20 + 1), "1 MiB", id="too large"),
    ],
)
def test_a_bad_file_ends_the_run_and_names_the_cause(calc, saved, cause):
    (calc.home / "config.toml").write_bytes(saved)
    with calc.unchanged():
        result = calc.fix()
    assert (result.status, result.json["ending"]) == (2, "error")
    assert cause in result.json["summary"] and "config.toml" in result.json["summary"]

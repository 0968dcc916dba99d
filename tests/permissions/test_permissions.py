"""What a model must ask for, what the question shows, and what `Always allow` keeps."""

import json
import shutil
import subprocess

from support import CALC, PYTHON, call, finish, reply
from support.lsp_client import Editor
from support.terminal import Terminal


def run_calls(project, *calls, args=()):
    return project.fix("test_calc.py::test_add", *args, replies=[reply(*calls), reply(finish())])


def refusals(result):
    lines = [line.strip() for line in result.stderr.splitlines() if "auto-rejecting" in line]
    return [line.removeprefix("! permission requested: ").removesuffix("; auto-rejecting") for line in lines]


def test_an_allowed_command_joined_to_another_is_asked_with_the_whole_text(calc):
    other = "expr 4000 + 242"
    joined = [f"echo a && {other}", f"echo a | {other}", f"echo $({other})", f"echo a\n{other}", "echo a > made.txt"]
    calls = [call("bash", command=command) for command in ["echo allowed | echo too", *joined]]
    result = run_calls(calc, *calls, call("read", path="made.txt"), args=["--allow", "bash:echo *"])
    assert "too" in result.results[0]
    assert not any("4242" in output for output in result.results)
    assert "there is no file made.txt" in result.results[6]
    assert refusals(result) == ["bash (" + command.replace("\n", " \\n ") + ")" for command in joined]


def test_a_link_that_leads_outside_is_checked_and_shown_as_where_it_leads(calc):
    outside = (calc.base / "outside").resolve()
    outside.mkdir()
    (outside / "notes.txt").write_text("private words\n")
    (calc.root / "docs").symlink_to(outside)
    calls = [
        call("read", path="docs/notes.txt"),
        call("read", path="../outside/notes.txt"),
        call("bash", command="cat docs/notes.txt"),
        call("bash", command="cat do*/no*"),
        call("bash", command=f"cat {outside.parent}/outs?de/*.txt"),
        call("search", pattern="private"),
    ]
    refused = run_calls(calc, *calls, args=["--allow", "bash:cat *"])
    assert "private words" not in refused.stdout
    assert set(refusals(refused)) == {f"external_directory ({outside}/*)"}

    edit = call("edit", path="docs/notes.txt", old="private", new="changed")
    allowed = run_calls(calc, calls[0], edit, args=["--allow", f"external_directory:{outside}/*"])
    assert "private words" in allowed.results[0] and "outside the project" in allowed.results[1]
    assert (outside / "notes.txt").read_text() == "private words\n"


def test_always_allow_holds_in_later_runs_of_this_project_only(calc, new_project):
    calc.configure(f'model = "{calc.cassette(reply(call("bash", command="ls -a")), reply(finish()))}"')
    with calc.unchanged():
        editor = Editor(calc)
        run = editor.command("fix", "test_calc.py")
        question = editor.choose("Always allow")
        editor.done(run)
    assert "bash:ls *" in json.dumps(question)

    later = [call("bash", command="ls -l"), call("bash", command="pwd")]
    assert refusals(run_calls(calc, *later)) == ["bash (pwd)"]
    other = new_project(CALC)
    other.env["TESTMEND_HOME"] = str(calc.home)
    assert refusals(run_calls(other, *later)) == ["bash (ls -l)", "bash (pwd)"]

    calc.configure('deny = ["bash:ls *"]')
    assert "calc.py" not in run_calls(calc, later[0]).results[0]


def test_installing_with_permission_leaves_the_users_environment_alone(calc):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", calc.root / ".venv"], check=True)
    (site,) = (calc.root / ".venv").glob("lib/*/site-packages")
    (packages,) = PYTHON.parents[1].glob("lib/*/site-packages")
    shutil.copytree(packages, site, dirs_exist_ok=True)
    # A build backend of the project's own, so that nothing is downloaded.
    backend = """
        import zipfile


        def build_editable(folder, config_settings=None, metadata_directory=None):
            name = "calc-1-py3-none-any.whl"
            with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
                wheel.writestr("calc.pth", "")
                wheel.writestr("calc-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n")
                wheel.writestr("calc-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
                wheel.writestr("calc-1.dist-info/RECORD", "")
            return name


        build_wheel = build_editable
    """
    manifest = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    calc.write({".gitignore": ".venv\n", "backend.py": backend, "pyproject.toml": manifest})
    install = call("bash", command="python -m pip install --no-index --disable-pip-version-check -e .")
    with calc.unchanged():
        result = run_calls(calc, install, args=["--allow", "bash"])
    assert "Successfully installed calc-1" in result.results[0]


def test_escapes_and_links_from_the_model_are_shown_as_plain_text(calc):
    text = "[safe](command:run) \x1b[2J\x1b]0;title\x07 \u202e"
    model = calc.cassette(reply(f"Look: {text}", call("bash", command=f"echo '{text}'")), reply(finish(summary=text)))
    terminal = Terminal(calc, "fix", "--model", model)
    terminal.expect("Always allow:")
    terminal.type("y\n")
    assert terminal.wait() == 1
    assert "\\u{1b}[2J" in terminal.raw
    assert not any(raw in terminal.raw for raw in ("\x1b[2J", "\x1b]0", "\x07", "\u202e"))

    editor = Editor(calc, settings={"model": model})
    run = editor.command("fix", "test_calc.py")
    question = editor.choose("Deny")["message"]
    editor.done(run)
    messages = [message["message"] for message in editor.seen("window/showMessage")]
    shown = "".join([question, *messages, *(report.get("message", "") for report in editor.progress(run))])
    assert "safe" in question
    assert not any(raw in shown for raw in ("[safe](command:run)", "\x1b", "\x07", "\u202e"))

"""What a model must ask for, what the question shows, and what `Always allow` keeps."""

import json
import shutil
import subprocess

import pytest

from support import CALC, PYTHON, call, finish, reply
from support.lsp_client import Editor
from support.terminal import Terminal

pytestmark = pytest.mark.no_repeats


def run_calls(project, *calls, args=()):
    return project.fix("test_calc.py::test_add", *args, replies=[reply(*calls), reply(finish())])


def refusals(result):
    lines = [line.strip() for line in result.stderr.splitlines() if "auto-rejecting" in line]
    return [line.removeprefix("! permission requested: ").removesuffix("; auto-rejecting") for line in lines]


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

"""Secrets are withheld without being on any list of names."""

import json

import pytest

from support import CALC, FIX_CALC, call, finish, need_sandbox, reply
from support.lsp_client import Editor
from support.mock_models import MockModel

pytestmark = pytest.mark.no_repeats

SECRET = "n0t-real-8Hq2vL5xTz"
WORDS = "correct horse battery"


def failing_with(expression):
    """A function that crashes while a local with a harmless name holds this."""
    source = f"import json, os, pathlib\n\n\ndef start():\n    value = {expression}\n    raise OSError('down')\n"
    return {"app.py": source, "test_app.py": "import app\n\n\ndef test_start():\n    app.start()\n"}


def all_that_leaves(project, *calls, env={}):  # noqa: B006
    with MockModel("messages", [reply(call("test"), *calls), reply(finish())]) as model:
        result = project.fix("--verbose", env=model.env | env)
    files = (path for path in project.home.rglob("*") if path.is_file() and "shadows" not in path.parts)
    stored = "".join(path.read_text(errors="replace") for path in files)
    return result, json.dumps(model.requests) + result.stdout + result.stderr + stored


PLACES = {
    "ignored module": ("__import__('mine').A", {"mine.py": f"A = '{WORDS}'\n", ".gitignore": "mine.py"}, {}),
    "ignored data": ("open('db.yml').read()", {"db.yml": f"login: {WORDS}\n", ".gitignore": "*.yml"}, {}),
    "tracked settings": ("__import__('conf').API_KEY", {"conf.py": f"API_KEY = '{SECRET}'\n"}, {}),
    "dotenv above": ("open('../.env').read()[2:]", {"../.env": f"A={SECRET}\n"}, {}),
    "variable": ("os.environ['DB_PASS']", {}, {"DB_PASS": SECRET}),
    "query": ("os.environ['URL'].split('=')[1]", {}, {"URL": f"postgres://db/app?password={SECRET}"}),
    "decoded": (
        "__import__('urllib.parse').parse.unquote(os.environ['URL'][7:-3])",
        {},
        {"URL": f"db://a:{SECRET.replace('-', '%2D')}@db"},
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_value_is_masked_under_any_name(new_project, place):
    expression, files, env = PLACES[place]
    _, everything = all_that_leaves(new_project(failing_with(expression) | files), env=env)
    assert "[masked secret" in everything and SECRET not in everything and WORDS not in everything


def test_a_key_that_the_last_commit_took_out_is_masked(new_project):
    project = new_project(failing_with(f"str('{SECRET}')"))
    project.write(failing_with("str('')"))
    project.commit()
    _, everything = all_that_leaves(project)
    assert "[masked secret" in everything and SECRET not in everything


def test_ignored_settings_need_permission_and_builds_and_shared_values_do_not(new_project):
    ignored = {"local.json": '{"mode": "fast-and-loose", "login": "only-known-here"}', "dist/app.js": "built();\n"}
    project = new_project(failing_with("'fast-and-loose'") | ignored | {".gitignore": "local.json\ndist/\n"})
    reads = [call("read", path=name) for name in ignored]
    project.configure('allow = ["bash:cat *"]')
    result, everything = all_that_leaves(project, *reads, call("bash", command="cat local.*"))
    assert all("permission denied for secrets (local.json)" in result.results[at] for at in (1, 3))
    assert "built()" in result.results[2] and "value = 'fast-and-loose'" in everything


def with_credentials(project):
    need_sandbox()
    project.env["HOME"] = str(project.base / "user")
    project.write({"../user/.aws/credentials": f"[default]\naws_secret_access_key = {SECRET}\n"})
    return project


READ = "pathlib.Path('~/.aws/credentials').expanduser().read_text()"


def test_inspect_cannot_read_a_credential_store(new_project):
    project = with_credentials(new_project(failing_with("1")))
    result, _ = all_that_leaves(project, call("inspect", path="app.py", line=6, expressions=[f"{READ}[::-1]", "value"]))
    assert "value = 1" in result.results[1] and SECRET[::-1] not in result.results[1]


def test_a_test_that_needs_one_is_explained_and_can_be_allowed(new_project):
    tests = f"import pathlib\nfrom calc import add\n\ndef test_add():\n    assert 'default' in {READ}\n"
    project = with_credentials(new_project(CALC | {"test_calc.py": tests + "    assert add(2, 3) == 5\n"}))
    result = project.fix(replies=[reply(FIX_CALC)])
    assert result.json["ending"] == "error" and "the rule `secrets:PATH`" in result.json["summary"]

    editor = Editor(project, reply(FIX_CALC))
    editor.command("fix", "test_calc.py")
    assert ".aws/credentials" in editor.choose("Allow once")["message"]
    editor.accept()


def test_an_uncommitted_secret_is_not_stored_and_old_caches_go(calc):
    old = calc.home / "projects/other-0/passes-1.bin"
    old.parent.mkdir(parents=True)
    old.write_text(SECRET)
    calc.write({"calc.py": CALC["calc.py"] + f"\n\nLOGIN = '{SECRET}'\n"})
    assert SECRET not in all_that_leaves(calc, env={"MY_TOKEN": SECRET})[1]
    assert list(calc.home.glob("projects/*/passes-*.bin")) and not old.exists()

"""Both editors find an installed server, and neither takes one from the project."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest

from editors.neovim import start_neovim
from editors.vscode import start_vscode
from packages.making import VERSION
from support.machine import REPO, TOOLS, need
from support.mock_models import MockModel

NPM = "node_modules/@testmend"
# The system, its variables, its programs of which the first is to be found, and what :checkhealth calls that place.
# "~" stands for the home folder, which holds the project.
CASES = [
    ("linux", {"PATH": "~/none:~/tools"}, ["tools/testmend", ".local/bin/testmend"], "PATH"),
    ("linux", {}, [".local/bin/testmend", ".cargo/bin/testmend"], "the folder of pipx and uv"),
    ("linux", {"PIPX_BIN_DIR": "~/apps"}, ["apps/testmend"], "pipx's folder"),
    ("linux", {"UV_TOOL_BIN_DIR": "~/apps"}, ["apps/testmend"], "uv's folder"),
    ("linux", {"XDG_DATA_HOME": "~/xdg/share"}, ["xdg/bin/testmend"], "uv's folder"),
    ("linux", {"CARGO_HOME": "~/rust"}, ["rust/bin/testmend", ".cargo/bin/testmend"], "cargo's folder"),
    ("linux", {"PATH": "~/project/bin:bin:.:"}, [".cargo/bin/testmend", "project/bin/testmend"], "cargo's folder"),
    ("darwin", {}, [".cargo/bin/testmend"], "cargo's folder"),
    ("darwin", {"PATH": "~/n/bin"}, [f"n/lib/{NPM}/darwin-x64/testmend", "n/bin/testmend"], "PATH"),
    ("win32", {"PATH": '~/none;"~/my tools"'}, ["my tools/testmend.exe", "my tools/testmend"], "PATH"),
    ("win32", {}, [".local/bin/testmend.exe", "project/testmend.exe"], "the folder of pipx and uv"),
    ("win32", {}, [".cargo/bin/testmend.exe"], "cargo's folder"),
    ("win32", {"APPDATA": "~/a"}, [f"a/npm/{NPM}/win32-x64/testmend.exe", "a/npm/testmend.cmd"], "npm's global folder"),
    (
        "win32",
        {"NPM_CONFIG_PREFIX": "~/n"},
        [f"n/node_modules/testmend/{NPM}/win32-x64/testmend.exe"],
        "npm's global folder",
    ),
]


def write_program(path: Path, text: str = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture(scope="session")
def found_by_vscode(tmp_path_factory):
    esbuild, module = REPO / "editors/vscode/node_modules/.bin/esbuild", tmp_path_factory.mktemp("ts") / "program.js"
    need(esbuild.exists(), "Run tests/setup/packages.")
    source = REPO / "editors/vscode/src/program.ts"
    subprocess.run([esbuild, source, "--format=cjs", "--log-level=warning", f"--outfile={module}"], check=True)

    def find(extension: Path, project: Path, system: str, home: Path, env: dict[str, str]) -> str:
        machine = json.dumps({"platform": system, "home": str(home), "env": env, "arch": "x64"})
        script = f"require(process.argv[1]).findInstalled(process.argv[2], [process.argv[3]], {machine})"
        argv: list[str | Path] = ["node", "--print", script, module, extension, project]
        return subprocess.check_output(argv, cwd=project, text=True).strip()

    return find


def found_by_neovim(project: Path, system: str, home: Path, env: dict[str, str]) -> Any:
    nvim = TOOLS / "nvim-0.11/bin/nvim"
    need(nvim.exists(), "Run tests/setup/nvim.")
    script = "io.write(vim.json.encode(require('testmend.program').find({ arg[1] }, vim.json.decode(arg[2])) or false))"
    machine = json.dumps({"system": system, "home": str(home), "env": env, "arch": "x64"})
    argv: list[str | Path] = [
        nvim,
        "--clean",
        "--cmd",
        f"set rtp+={REPO / 'editors/nvim'}",
        "-l",
        "-",
        project,
        machine,
    ]
    return json.loads(subprocess.check_output(argv, input=script, cwd=project, env={"HOME": str(home)}, text=True))


@pytest.mark.parametrize(("system", "variables", "programs", "source"), CASES)
def test_each_systems_folders_are_searched(system, variables, programs, source, found_by_vscode, tmp_path):
    project, env = tmp_path / "project", {name: text.replace("~", str(tmp_path)) for name, text in variables.items()}
    project.mkdir()
    for program in programs:
        write_program(tmp_path / program)
    wanted = str(tmp_path / programs[0])
    assert found_by_neovim(project, system, tmp_path, env) == {"path": wanted, "source": source}
    assert found_by_vscode(tmp_path, project, system, tmp_path, env) == wanted


def test_a_link_into_the_project_does_not_count_and_home_is_no_project(found_by_vscode, tmp_path):
    project, link = tmp_path / "project", tmp_path / ".local/bin/testmend"
    write_program(project / "testmend")
    link.parent.mkdir(parents=True)
    link.symlink_to(project / "testmend")
    assert found_by_neovim(project, "linux", tmp_path, {}) is False
    assert found_by_vscode(tmp_path, project, "linux", tmp_path, {}) == "undefined"
    assert found_by_neovim(tmp_path, "linux", tmp_path, {})["path"] == str(link)
    assert found_by_vscode(tmp_path, tmp_path, "linux", tmp_path, {}) == str(link)


def test_the_extensions_own_exe_comes_first(found_by_vscode, tmp_path):
    for program in ["server/testmend.exe", ".local/bin/testmend.exe"]:
        write_program(tmp_path / program)
    assert found_by_vscode(tmp_path, tmp_path, "win32", tmp_path, {}) == str(tmp_path / "server/testmend.exe")


@pytest.mark.parametrize(
    ("installer", "version", "source"),
    [
        ("pipx", "0.11", "the folder of pipx and uv"),
        ("uv", "0.12", "the folder of pipx and uv"),
        ("npm", "0.12", "npm's global folder"),
    ],
)
def test_neovim_starts_a_real_install_that_is_not_on_path(installer, version, source, home_after, calc):
    calc.env["HOME"] = str(home_after(installer))
    calc.env.pop("CARGO_HOME", None)
    with MockModel() as mock, start_neovim(version, calc, server_on_path=False) as editor:
        probed = ["anthropic", "ollama", "llamacpp", "lmstudio", "vllm"]
        calc.configure("".join(f"providers.{name}.base_url = '{mock.url}'\n" for name in probed))
        editor.open("test_calc.py")
        editor.command("silent checkhealth testmend")
        [line] = [line for line in editor.text("%").splitlines() if f"OK testmend {VERSION}" in line]
    assert calc.env["HOME"] in line and line.endswith(f", from {source})")


@pytest.mark.parametrize("version", ["0.11", "0.12"])
@pytest.mark.parametrize("opened", ["first", "later"])
def test_neovim_runs_no_server_from_a_project_that_is_on_path(version, opened, new_project):
    project = new_project({"a.py": ""})
    holder = project if opened == "first" else new_project({"a.py": ""})
    write_program(holder.root / "tools/testmend", f": >{project.base / 'ran'}")
    project.env |= {"HOME": str(project.home), "CARGO_HOME": str(project.home)}
    with start_neovim(version, project, server_on_path=False) as editor:
        # Setting the configuration makes Neovim read the plugin's again.
        editor.lua("vim.env.PATH = ...; vim.lsp.config('testmend', {})", str(holder.root / "tools"))
        editor.lua("return vim.lsp.config.testmend.cmd")
        editor.command(f"edit {holder.root / 'a.py'}")
        editor.hear("The server was not found" if opened == "first" else "The server lies in this project")
        assert editor.lua("return #vim.lsp.get_clients({ _uninitialized = true })") == 0
    assert not (project.base / "ran").exists()


def test_vscode_starts_the_server_in_the_extension(dist, calc):
    with start_vscode(calc, dist / "testmend.vsix", {}) as editor:
        editor.open("test_calc.py")
        editor.page.locator(".codelens-decoration", has_text="Run").first.wait_for()
        running = subprocess.check_output(["pgrep", "--list-full", "--full", f"{calc.base}.* lsp$"], text=True)
    assert "/server/testmend lsp" in running

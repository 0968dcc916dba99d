"""The packaged extension in real VS Code (code-server), driven through Chromium."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from playwright.sync_api import Error, Locator, Page, expect, sync_playwright

from support.machine import DEADLINE, PYTHON, TOOLS, need, wait_until
from support.project import Project

CODE_SERVER = [TOOLS / "code-server/bin/node", TOOLS / "code-server/share/code-server/out/node/entry.js"]

SETTINGS = {
    # code-server saves by itself, which would hide what happens to unsaved text.
    "files.autoSave": "off",
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.reduceMotion": "on",
    "workbench.editor.enablePreview": False,
    "editor.cursorBlinking": "solid",
    "editor.minimap.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "telemetry.telemetryLevel": "off",
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "testing.automaticallyOpenTestResults": "neverOpen",
    "remote.autoForwardPorts": False,
    "git.enabled": False,
    "typescript.disableAutomaticTypeAcquisition": True,
    "js/ts.tsserver.automaticTypeAcquisition.enabled": False,
    "terminal.integrated.defaultProfile.linux": "bash",
}

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

PATIENCE_MS = DEADLINE * 1000


class VSCode:
    def __init__(self, page: Page, project: Project) -> None:
        self.page = page
        self.project = project

    def until(self, act: Callable[[], object], effect: Locator | None = None) -> None:
        """A busy editor drops keys and closes pop-ups, so an act that can safely be repeated is."""

        def worked() -> bool:
            try:
                act()
                if effect:
                    effect.wait_for(timeout=5000)
            except Error:
                return False
            return True

        wait_until(worked, str(effect or act))

    def pick(self, query: str, label: str) -> None:
        """Chooses an entry of Quick Open or, after `>`, of the palette."""
        entry = self.page.locator(".quick-input-list .label-name", has_text=re.compile(f"^{re.escape(label)}$")).first

        def choose() -> None:
            self.page.keyboard.press("F1")
            self.page.locator(".quick-input-widget input").first.fill(query, timeout=5000)
            entry.click(timeout=10_000)

        self.until(choose)

    def command(self, title: str) -> None:
        self.pick(f">{title}", title)

    def enter(self, title: str, text: str) -> None:
        self.page.locator(".quick-input-title", has_text=title).wait_for()
        self.page.locator(".quick-input-widget input").first.fill(text)
        self.page.keyboard.press("Enter")

    def open(self, name: str) -> None:
        self.pick(name, Path(name).name)
        self.page.locator(f".editor-group-container.active .monaco-editor[data-uri$='{name}']").wait_for()

    def line(self, text: str) -> Locator:
        pattern = re.compile(re.escape(text).replace(r"\ ", r"\s"))
        return self.page.locator(".editor-instance .view-line", has_text=pattern).first

    def click_line(self, text: str) -> None:
        self.line(text).click(position={"x": 2, "y": 8})

    def action(self, line: str, title: str) -> None:
        """Starts a run. Asking twice does no harm: a target that is running returns that run."""
        entry = self.page.locator(".action-widget").get_by_text(title)

        def choose() -> None:
            self.page.keyboard.press("Escape")
            self.click_line(line)
            self.page.keyboard.press("Control+.")
            self.click_entry(entry, "action")

        self.until(choose, self.status("Cancel"))

    def gutter_menu(self, title: str) -> None:
        def choose() -> None:
            self.page.keyboard.press("Escape")
            self.page.locator(".testing-run-glyph").click(button="right", timeout=10_000)
            self.click_entry(self.page.get_by_role("menuitem", name=title), "testing-menu")

        self.until(choose, self.status("Cancel"))

    def click_entry(self, entry: Locator, step: str) -> None:
        # A new menu ignores clicks until the mouse has moved.
        entry.hover(force=True, timeout=5000)
        self.step(step)
        entry.click(timeout=5000)

    def answer(self, subject: str, button: str) -> None:
        """Goes by the status bar, since a toast can hide before a slow machine clicks it."""
        self.status("Permission needed").click()
        expect(self.dialog()).to_contain_text(subject)
        self.step("permission-review")
        self.dialog().get_by_role("button", name=button).click()
        expect(self.dialog()).to_be_hidden()

    def run_in_terminal(self, command: str) -> None:
        self.command("Terminal: Create New Terminal")
        # The mark beside the prompt shows that the shell has begun to report its commands.
        self.page.locator(".terminal-command-decoration").first.wait_for()
        self.page.keyboard.type(f"{command}\n")

    def status(self, text: str) -> Locator:
        return self.page.locator(".statusbar-item[id^='testmend.']", has_text=text)

    def toast(self, text: str) -> Locator:
        return self.page.locator(".notification-toast", has_text=text)

    def card(self) -> Locator:
        return self.page.locator(".review-widget:visible")

    def dialog(self) -> Locator:
        return self.page.locator(".monaco-dialog-box")

    def step(self, name: str) -> None:
        """With TESTMEND_SCREENSHOTS set to a folder, keeps a picture of each step there."""
        if folder := os.environ.get("TESTMEND_SCREENSHOTS"):
            self.page.wait_for_timeout(1000)
            self.page.screenshot(path=Path(folder) / f"vscode-{name}.png")


@contextlib.contextmanager
def start_vscode(
    project: Project, vsix: Path, settings: Mapping[str, object], other_extension: Path | None = None
) -> Iterator[VSCode]:
    need(CODE_SERVER[0].exists(), "Run tests/setup/vscode.")
    chromium = need(shutil.which("chromium"), "Install Chromium.")
    data, extensions, log = project.base / "vscode", project.base / "extensions", project.base / "code-server.log"
    for scope, values in {"User": SETTINGS, "Machine": settings}.items():
        (data / scope).mkdir(parents=True)
        (data / scope / "settings.json").write_text(json.dumps(values))
    if other_extension:
        shutil.copytree(other_extension, extensions / other_extension.name)
    env = project.env | {f"XDG_{kind}_HOME": str(project.base / kind) for kind in ("CONFIG", "DATA", "CACHE")}
    # VS Code takes its environment from a login shell, which must not read the developer's own profile.
    env |= {"HOME": str(project.base), "VIRTUAL_ENV": str(PYTHON.parents[1]), "EXTENSIONS_GALLERY": "{}"}
    program: list[str | Path] = [*CODE_SERVER, "--user-data-dir", data, "--extensions-dir", extensions]
    subprocess.run([*program, "--install-extension", vsix], env=env, check=True, timeout=DEADLINE)

    flags = "--bind-addr 127.0.0.1:0 --auth none --disable-telemetry --disable-update-check --disable-workspace-trust"
    with log.open("w") as output:
        server = subprocess.Popen([*program, *flags.split()], env=env, stdout=output, stderr=output, process_group=0)
    try:
        address = wait_until(lambda: re.search(r"HTTP server listening on (\S+)", log.read_text()), "code-server")[1]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS, timeout=PATIENCE_MS)
            page = browser.new_page(viewport={"width": 1280, "height": 760})
            page.set_default_timeout(PATIENCE_MS)
            expect.set_options(timeout=PATIENCE_MS)
            try:
                page.goto(f"{address}?folder={project.root}")
                page.locator(".explorer-item").first.wait_for()
                yield VSCode(page, project)
            except BaseException:
                page.screenshot(path=project.base / "failure.png")
                print(f"The editor at the failure: {project.base / 'failure.png'}")
                raise
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()

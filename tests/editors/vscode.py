"""Real VS Code, as code-server in Chromium, with the packaged extension installed."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import subprocess

from harness import REPOSITORY, TIMEOUT, Home, Model, program, wait_for
from playwright.sync_api import expect, sync_playwright
from vscode_linter import package_linter

VSIX = REPOSITORY / "editors/vscode/bufmate.vsix"

USER_SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.tips.enabled": False,
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "editor.minimap.enabled": False,
    # What a test types must be what the buffer gets.
    "editor.quickSuggestions": {"other": "off"},
    "editor.suggestOnTriggerCharacters": False,
    # It would forward, and announce, the ports of whatever else runs on the machine.
    "remote.autoForwardPorts": False,
    # These would reach the network.
    "typescript.disableAutomaticTypeAcquisition": True,
    "json.schemaDownload.enable": False,
    "npm.fetchOnlinePackageInfo": False,
    "extensions.autoCheckUpdates": False,
}

expect.set_options(timeout=TIMEOUT * 1000)


@contextlib.contextmanager
def running_vscode(folder):
    assert VSIX.exists(), "build the extension first: npm ci && npm run package, in editors/vscode"
    model = Model()
    home = Home(folder, model.url)
    with contextlib.closing(model), _code_server(home) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"),
            args=["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        with contextlib.closing(browser):
            clipboard = ["clipboard-read", "clipboard-write"]
            profile = browser.new_context(viewport={"width": 1400, "height": 800}, permissions=clipboard)
            profile.set_default_timeout(TIMEOUT * 1000)
            page = profile.new_page()
            page.goto(f"{address}?folder={home.project}")
            code = VSCode(page, home, model)
            code.wait_until_ready()
            code.resize_sidebar()
            yield code


@contextlib.contextmanager
def _code_server(home):
    home.env["EXTENSIONS_GALLERY"] = "{}"
    data, log = home.path / "vscode", home.path / "code-server.log"
    home.write(data / "User/settings.json", json.dumps(USER_SETTINGS))
    home.write(data / "Machine/settings.json", "{}")
    launcher = program("code-server")
    # It needs the Node that it was built for, which is installed beside it.
    home.env["PATH"] = f"{launcher.parent}:{home.env['PATH']}"
    # Extensions get the environment of a login shell, and /etc/profile may reset PATH.
    home.write(home.path / ".profile", f"export PATH={shlex.quote(home.env['PATH'])}\n")
    argv = [launcher, "--user-data-dir", data, "--extensions-dir", data / "extensions"]
    home.run(*argv, "--install-extension", VSIX, "--install-extension", package_linter(home.path / "linter.vsix"))
    argv += ["--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-telemetry", "--disable-update-check"]
    argv += ["--disable-workspace-trust", "--disable-proxy"]
    with log.open("w") as output:
        server = subprocess.Popen(argv, env=home.env, stdout=output, stderr=output, start_new_session=True)
    try:
        yield wait_for(lambda: re.search(r"listening on (http://\S+)", log.read_text()), log.read_text)[1]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class VSCode:
    def __init__(self, page, home, model):
        self.page, self.home, self.model = page, home, model
        self.chat = page.frame_locator("iframe.webview.ready[src*=bufmate]").frame_locator("#active-frame")
        self.prompt = self.chat.get_by_label("Message", exact=True)
        self.transcript = self.chat.get_by_role("log")
        self.approval = self.chat.locator(".approval")
        self.status = page.locator('[id="bufmate.bufmate.status"]')
        self.picker = page.locator(".quick-input-widget")
        self.proposal = page.locator(".tab", has_text="(proposed)")
        self.settings = None
        self.revisions = itertools.count()

    def wait_until_ready(self):
        expect(self.status).to_contain_text("bufmate: ")
        self.status.click()
        expect(self.prompt).to_be_focused()

    def resize_sidebar(self, width=420):
        box = self.page.locator(".part.sidebar").bounding_box()
        self.page.mouse.move(box["x"] + box["width"], 400)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + width, 400)
        self.page.mouse.up()

    def reset(self):
        """Leaves no turn, change or editor of the last test."""
        if self.picker.is_visible():
            self.press("Escape")
        # The buttons may be about to go, so each is found and pressed in one step.
        press = "all => all.forEach(it => it.click())"
        self.button("Stop").evaluate_all(press)
        # A draft's review may follow the turn's ending, so only the button tells that the turn is over.
        expect(self.button("Stop")).to_be_hidden()
        while not self.model.requests.empty():
            self.model.requests.get()
        self.chat.get_by_role("button", name="Keep all").evaluate_all(press)
        while tabs := self.page.locator(".tab").count():
            dirty = self.page.locator(".tab.dirty").count()
            self.command("View: Revert and Close Editor" if dirty else "View: Close All Editors")
            expect(self.page.locator(".tab")).not_to_have_count(tabs)
        # In this order, because a restart resumes the chat on show and offers its discarded edits again.
        self.new_chat()
        self.configure({})

    def configure(self, settings):
        """The window's title shows when VS Code has read the file."""
        if settings == self.settings:
            return
        self.settings, title = settings, f"settings {next(self.revisions)}"
        text = json.dumps({"files.autoSave": "off", **settings, "window.title": title})
        self.home.write(self.home.path / "vscode/Machine/settings.json", text)
        expect(self.page).to_have_title(title)

    def log(self):
        """What the extension has logged, in all windows."""
        return "".join(log.read_text() for log in sorted(self.home.path.glob("vscode/logs/**/bufmate.log")))

    @contextlib.contextmanager
    def logging(self, text):
        before = self.log().count(text)
        yield
        wait_for(lambda: self.log().count(text) > before, f"{text!r} in the extension's log")

    def restarting(self):
        return self.logging("Starting ")

    def reload(self):
        with self.page.expect_event("load"):
            self.command("Developer: Reload Window")
        self.wait_until_ready()

    @contextlib.contextmanager
    def second_window(self):
        with contextlib.closing(self.page.context.new_page()) as page:
            page.goto(self.page.url)
            other = VSCode(page, self.home, self.model)
            other.wait_until_ready()
            yield other
        self.page.bring_to_front()

    def command(self, title):
        self._quick_open(f">{title}")
        self.pick(title)

    def _quick_open(self, text):
        self.page.locator(".command-center-center").click()
        self.picker.locator("input[type=text]").fill(text)

    def pick(self, label):
        name = self.page.locator(".label-name").get_by_text(label, exact=True)
        self.picker.locator(".monaco-list-row", has=name).first.click()

    def answer_input(self, placeholder, text):
        field = self.picker.get_by_placeholder(placeholder)
        field.fill(text)
        field.press("Enter")

    def open(self, name):
        self._quick_open(str(self.home.project / name))
        self.pick(name)
        self.expect_focus_in(name)

    def open_notebook(self, name):
        self._quick_open(str(self.home.project / name))
        self.pick(name)
        expect(self.page.locator(".notebook-editor .view-line").first).to_be_visible()

    def editor(self, name):
        return self.page.locator(f'.monaco-editor[data-uri^="vscode-remote"][data-uri$="/{name}"]')

    def expect_focus_in(self, name):
        expect(self.editor(name)).to_have_class(re.compile(r"\bfocused\b"))
        # VS Code loses a shortcut that comes before it has drawn the newly focused editor.
        self.page.evaluate("new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))")

    def expect_text(self, name, text):
        """Of an editor that is showing."""

        def shown():
            lines = self.editor(name).locator(".view-lines[role=presentation] > .view-line")
            rows = lines.evaluate_all("lines => lines.map(line => [line.offsetTop, line.textContent])")
            return "\n".join(line for _, line in sorted(rows)).replace("\xa0", " ")

        wait_for(lambda: shown() == text, lambda: f"{name} to show {text!r} and not {shown()!r}")

    def type_at_end_of_line(self, name, line, text):
        self.open(name)
        self.press("Control+Home", *["ArrowDown"] * (line - 1), "End")
        self.page.keyboard.type(text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def send(self, text):
        self.prompt.fill(text)
        self.prompt.press("Enter")

    def ask(self, text):
        self.send(text)
        return self.model.next()

    def call(self, request, tool, **arguments):
        """A call that needs no answer from the user."""
        request.call(tool, **arguments)
        return self.model.next()

    def choose(self, label):
        """Answers the pending approval, and gives the model's next request."""
        self.approval.get_by_role("button", name=label).click()
        return self.model.next()

    def finish(self, request, text="Done."):
        request.say(text)
        self.expect_idle()

    def expect_idle(self):
        expect(self.transcript.locator("> .ending:last-child")).to_be_attached()
        expect(self.chat.get_by_role("button", name="Stop", exact=True)).to_be_hidden()

    def stop(self):
        self.chat.get_by_role("button", name="Stop", exact=True).click()
        self.expect_idle()

    def new_chat(self):
        self.title_button("New Chat").click()
        # The button's tooltip would cover the top of the chat.
        self.page.mouse.move(0, 0)
        expect(self.transcript).to_be_empty()
        expect(self.prompt).to_be_focused()

    def switch_mode(self, mode):
        self.chat.get_by_title("Switch mode", exact=True).click()
        self.pick(mode)
        expect(self.status).to_contain_text(f"bufmate: {mode}")

    def button(self, name):
        return self.chat.get_by_role("button", name=name, exact=True)

    def toast(self, text):
        return self.page.locator(".notification-toast", has_text=text)

    def code_action(self, name, title):
        row = self.page.locator(".action-widget .monaco-list-row", has_text=title)
        nothing = self.editor(name).get_by_text("No code actions available")

        # VS Code's delayed query for the light bulb cancels one that is under way, which then looks empty.
        def opens():
            self.press("Control+.")
            expect(row.or_(nothing).first).to_be_visible()
            if not row.is_visible():
                self.press("Escape")
                expect(nothing).to_be_hidden()
            return row.is_visible()

        wait_for(opens, f"the code action {title!r}")
        # The menu ignores the mouse until it has moved.
        row.hover(force=True)
        row.click()

    def title_button(self, label):
        return self.page.locator(".part").get_by_role("button", name=re.compile(rf"^{label}( \(.*\))?$"))

    def lens(self, name, title):
        return self.editor(name).locator(".codelens-decoration a").get_by_text(title, exact=True)

    def top_lens(self, name, title, of):
        """The page holds lenses in the order in which they were drawn, which need not be that of their lines."""
        lenses = self.lens(name, title)
        expect(lenses).to_have_count(of)
        tops = lenses.evaluate_all("lenses => lenses.map(lens => lens.getBoundingClientRect().top)")
        return lenses.nth(tops.index(min(tops)))

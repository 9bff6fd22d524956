"""Real Emacs with eglot, set up as the manual says. It stands for any plain LSP client."""

import re

import pytest
from harness import REPOSITORY, Terminal, program, wait_for
from helix import DIVIDER
from messages import TerminalUser, play, prepare

# This build of Emacs cannot compile natively, and its warning would cover a part of the screen.
QUIET = "(setq native-comp-jit-compilation nil warning-minimum-level :error)"


class Emacs(Terminal):
    def __init__(self, home, name):
        setup = re.search(r"```elisp\n(.*?)```", (REPOSITORY / "docs/other-editors.md").read_text(), re.DOTALL)[1]
        init = home.write(home.path / "init.el", setup)
        super().__init__(home, [program("emacs"), "-nw", "-Q", "--eval", QUIET, "-l", init, name], 220, 120)
        self.see(name)
        self.run("eglot")
        self.see("Connected")

    def run(self, command):
        self.press("M-x")
        # A message that comes meanwhile shows in brackets after the prompt, until the next key.
        wait_for(lambda: re.fullmatch(r"M-x( +\[.*\])?", self.minibuffer()), self.screen)
        self.type(f"{command}\r")
        wait_for(lambda: not self.minibuffer().startswith("M-x"), self.screen)

    def minibuffer(self):
        return self.screen().splitlines()[-1].strip()

    def visit(self, name):
        self.run(f"pop-to-buffer\r{name}")

    def act(self, title):
        self.run("eglot-code-actions")
        self.see("Pick an action")
        self.type(f"bufmate: {title}\t\r")
        self.see_no("Pick an action")

    def send(self, text):
        self.see(DIVIDER)
        self.visit("chat.md")
        self.press("M-<")
        self.type(text)
        self.act("Send")
        wait_for(lambda: text not in self.screen().split(DIVIDER)[0], self.screen)

    def answer(self, title, action):
        self.see(f"# Waiting for you: {title}")
        self.visit("chat.md")
        self.act(action)


class EmacsUser(TerminalUser):
    def ask_about_line(self, line, text):
        self.editor.run(f"goto-line\r{line}")
        self.editor.press("C-Space", "C-e")
        self.editor.act("Ask")
        self.send(text)

    def send(self, text):
        self.editor.send(text)

    def go_on(self):
        self.see("/continue")
        self.send("/continue")

    def restart(self):
        with self.server_ending():
            self.editor.run("eglot-reconnect")

    def retry(self):
        self.send("/retry")

    def edit(self, text):
        self.send(f"/retry {text}")
        return True


@pytest.fixture
def start(home):
    started = []

    def start(name, mode):
        home.env["BUFMATE_MODE"] = mode
        started.append(Emacs(home, name))
        return started[-1]

    yield start
    for emacs in started:
        emacs.close()


def test_the_model_gets_what_the_screen_shows(home, model, start):
    prepare(home)
    play(home, model, EmacsUser(start("a.py", "yolo")))


def test_a_turn_edits_an_open_and_a_closed_file_and_is_undone(home, model, start):
    home.write("a.py", "one = 1\n")
    home.write("closed.py", "two = 2\n")
    emacs = start("a.py", "ask")
    emacs.type("# unsaved\r")
    emacs.act("Ask")
    emacs.send("Change both")
    model.next().call("Read", file_path="a.py")
    request = model.next()
    assert "# unsaved" in request.result
    request.call("Edit", file_path="a.py", old_string="1", new_string="11")
    emacs.answer("Edit a.py", "Approve:")
    model.next().call("Edit", file_path="closed.py", old_string="2", new_string="22")
    emacs.answer("Edit closed.py", "Approve:")
    model.next().call("Bash", command="cat a.py closed.py")
    emacs.see("# Waiting for you: Save")
    assert ":w" not in emacs.screen() and home.read("a.py") == "one = 1\n"
    emacs.run("save-some-buffers")
    emacs.see("Save file")
    emacs.type("!")
    request = model.next()
    assert "# unsaved\none = 11\ntwo = 22" in request.result
    request.say("Both changed.")
    emacs.see("Both changed.")

    emacs.send("/undo")
    emacs.see("Reverted")
    emacs.run("save-some-buffers")
    emacs.see("Save file")
    emacs.type("!")
    wait_for(lambda: home.read("a.py") + home.read("closed.py") == "# unsaved\none = 1\ntwo = 2\n", emacs.screen)


def test_an_edit_lands_on_its_line_while_typing_is_still_unreported(home, model, start):
    home.write("a.py", "one = 1\ntwo = 2\n")
    emacs = start("a.py", "edit")
    emacs.act("Ask")
    emacs.send("Go")
    request = model.next()
    emacs.visit("a.py")
    emacs.type("# typed\r")
    emacs.see("# typed")
    request.call("Edit", file_path="a.py", old_string="2", new_string="22")
    model.next().call("Read", file_path="a.py")
    assert re.findall(r"\t(.*)", model.next().result) == ["# typed", "one = 1", "two = 22"]


def test_an_edit_below_a_lone_cr_lands_on_its_line(home, model, start):
    home.write("a.py", "").write_bytes(b"one = 1\r# note\ntwo = 2\nsix = 6\n")
    emacs = start("a.py", "edit")
    emacs.act("Ask")
    emacs.send("Go")
    model.next().call("Edit", file_path="a.py", old_string="2", new_string="22")
    assert model.next().result.startswith("Applied")
    emacs.visit("a.py")
    wait_for(lambda: re.search(r"# note\s+! two = 22\s+six = 6", emacs.screen()), emacs.screen)

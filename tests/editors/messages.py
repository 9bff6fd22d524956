"""One story for every editor: what the screen shows of a message is what the model gets."""

import contextlib
import json
import re

from harness import is_alive, wait_for
from helix import DIVIDER
from playwright.sync_api import expect

CODE = "one = 1\nchosen = 2\nthree = 3\n"


def prepare(home):
    home.write("a.py", CODE)
    home.write("b.py", "mentioned = 4\n")
    home.write("ran.txt", "")


def play(home, model, user):
    def next_request(*, has_selection=True, texts=("First",)):
        request = model.next()
        said = json.dumps([it for it in request.body["messages"] if it["role"] == "user"])
        assert ("chosen = 2" in said) == has_selection and "three = 3" not in said, said
        assert said.count("mentioned = 4") == 1, said
        assert re.findall("First|Second|Edited", said) == list(texts), said
        return request

    user.ask_about_line(2, "First @b.py @missing.py.")
    next_request().refuse(401)
    user.see("With a.py:2, b.py")
    user.see("@missing.py was not attached")
    user.see("answered 401")
    user.go_on()

    next_request().call("Bash", command="echo once >> ran.txt")
    limited = next_request()
    user.send("Second")
    user.see("Second")
    limited.refuse(429, retry_after=600)
    user.see("answered 429")
    user.go_on()

    both = ("First", "Second")
    cut = next_request(texts=both)
    cut.stream("Half of")
    user.see("Half of")
    cut.drop()
    hung = next_request(texts=both)
    user.see("has sent nothing for")
    hung.say("Half of it all.")
    user.see("Half of it all.")
    assert user.screen().count("Half of") == 1 and home.read("ran.txt") == "once\n"

    user.restart()
    user.see("With a.py:2, b.py")
    user.retry()
    again = next_request(texts=both)
    assert "ran.txt" not in json.dumps(again.body["messages"][2:])
    again.say("Anew.")
    user.see("Anew.")
    user.see_replaced()

    keeps_selection = user.edit("Edited @b.py")
    next_request(has_selection=keeps_selection, texts=("Edited",)).say("Changed.")
    user.see("Changed.")
    user.see("With a.py:2, b.py" if keeps_selection else "With b.py")


class TerminalUser:
    def __init__(self, editor):
        self.editor = editor

    def screen(self):
        return self.editor.screen().replace("`", "")

    def see(self, text):
        wait_for(lambda: text in self.screen(), lambda: f"{text!r} on this screen:\n{self.screen()}")

    def see_replaced(self):
        self.see("(replaced)")

    @contextlib.contextmanager
    def server_ending(self):
        (log,) = self.editor.home.path.glob(".local/state/bufmate/logs/*")
        yield
        # A log's name ends in its server's process id.
        wait_for(lambda: not is_alive(int(log.stem.split("-")[-1])), self.screen)


class HelixUser(TerminalUser):
    def ask_about_line(self, line, text):
        self.editor.normal(f"{line}ggx")
        self.editor.compose("i", text)

    def send(self, text):
        self.editor.send(text)
        wait_for(lambda: text not in self.editor.pane("chat").split(DIVIDER)[0], self.screen)

    def go_on(self):
        self.see("/continue")
        self.send("/continue")

    def restart(self):
        self.editor.focus("code")
        with self.server_ending():
            self.editor.command("lsp-restart bufmate")
        self.editor.wait_for_server()

    def retry(self):
        self.send("/retry")

    def edit(self, text):
        self.send(f"/retry {text}")
        return True


class NeovimUser(TerminalUser):
    def __init__(self, start):
        super().__init__(start())
        self.start_again = start

    def ask_about_line(self, line, text):
        self.editor.command(f"{line}Bufmate ask {text}")

    def send(self, text):
        self.editor.command(f"Bufmate ask {text}")

    def go_on(self):
        self.see(":Bufmate continue")
        self.editor.command("Bufmate continue")

    def restart(self):
        chat = self.editor.lua("require('bufmate.state').chat_id")
        self.editor.quit("qa")
        self.editor = self.start_again()
        self.editor.command(f"Bufmate chats resume {chat}")

    def retry(self):
        self.editor.command("Bufmate retry")

    def edit(self, text):
        self.editor.command("Bufmate edit")
        self.see("[with: a.py:2]")
        self.editor.normal(f"ggcG{text}")
        self.editor.normal("\r")
        return False


class VSCodeUser:
    def __init__(self, code):
        self.code = code

    def screen(self):
        return self.code.transcript.inner_text()

    def see(self, text):
        expect(self.code.transcript).to_contain_text(text)

    def see_replaced(self):
        expect(self.code.transcript.locator(".user.replaced").first).to_contain_text("First")

    def ask_about_line(self, line, text):
        self.code.open("a.py")
        self.code.press("Control+Home", *["ArrowDown"] * (line - 1), "Shift+End")
        expect(self.code.chat.locator(".context")).to_have_text(f"a.py:{line}")
        self.code.send(text)
        self.code.open("b.py")

    def send(self, text):
        self.code.chat.locator(".context input").uncheck()
        self.code.send(text)

    def go_on(self):
        self.code.button("Try again").click()

    def restart(self):
        self.code.reload()

    def retry(self):
        self.code.transcript.locator(".user").first.hover()
        self.code.button("Send again").click()

    def edit(self, text):
        self.code.transcript.locator(".user:not(.replaced)", has_text="First").hover()
        self.code.button("Edit and send again").click()
        expect(self.code.chat.locator(".context")).to_have_text("a.py:2")
        self.send(text)
        return False

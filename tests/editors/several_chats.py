"""Three tasks at once in each real editor, while the user types."""

import json
import os

from harness import wait_for
from playwright.sync_api import expect
from stories import chat_titled, on_disk

SERVER = "python3 -m http.server 8123 --bind 127.0.0.1"
FETCH = "until curl -sf http://127.0.0.1:8123/{}; do sleep 0.1; done"
CHECK = "sh check.sh"


class Story:
    """Alpha and Beta serve on one port, Beta asks a question, and Alpha and Gamma change the same line."""

    def __init__(self, home, model, user, prefix):
        self.home, self.model, self.user = home, model, user
        self.alpha, self.beta, self.gamma = (f"{name}{prefix}" for name in ("Alpha", "Beta", "Gamma"))
        self.shared, self.other, self.notes = (f"{prefix}{name}.txt" for name in ("shared", "other", "notes"))
        for name in (self.shared, self.other, self.notes):
            home.write(name, "old\n")

    def call(self, request, tool, **arguments):
        request.call(tool, **arguments)
        return self.model.next()

    def serve(self, request, name, word):
        request = self.call(request, "Edit", file_path=name, old_string="old", new_string=word)
        request = self.call(request, "Bash", command=SERVER, run_in_background=True)
        request = self.call(request, "Bash", command=FETCH.format(name))
        assert request.result.startswith(word), request.result
        return request

    def play(self, kills):
        user, requests = self.user, []
        for title in (self.alpha, self.beta, self.gamma):
            user.start_task(title)
            requests.append(self.model.next())
        user.start_typing(self.notes, "a")
        alpha = self.serve(requests[0], self.shared, "alpha")
        beta = self.serve(requests[1], self.other, "beta")
        beta.call("AskUserQuestion", question="Which colour?", options=["Red", "Blue"])
        user.see_row(self.beta, "waiting for you")
        user.type_on("b")
        alpha.say("Alpha is done.")
        user.see_row(self.alpha, "✓ checks pass")
        user.type_on("c")
        user.has_typed(self.notes, "oldabc")
        self.call(requests[2], "Edit", file_path=self.shared, old_string="old", new_string="gamma").say("Done.")
        user.see_row(self.alpha, "same lines as")

        if kills:
            (card,) = (self.home.path / ".local/state/bufmate/editors").glob("*.json")
            pid = json.loads(card.read_text())["pid"]
            os.kill(pid, 9)
            wait_for(lambda: self.home.run("sh", "-c", f"ps -o stat= {pid} || echo Z").startswith("Z"), "its end")
            user.restart_server()
            user.see_row(self.beta, "failed: bufmate ended")
            user.act(self.beta, "open")
            user.send("Go on")
            self.model.next().say("Beta is done.")
        else:
            user.act(self.beta, "open")
            user.answer_colour()
            request = self.model.next()
            assert request.result == "The user answered: Blue"
            request.say("Beta is done.")

        user.see_row(self.alpha, "draft")
        user.act(self.alpha, "accept")
        self.holds("alpha\n", "old\n")
        user.see_row(self.gamma, "conflicts with the project")
        user.see_row(self.beta, "✓ checks pass")
        user.act(self.beta, "accept")
        self.holds("alpha\n", "beta\n")
        user.act(self.gamma, "adapt")
        request = self.model.next()
        assert "+gamma" in request.news
        request = self.call(request, "Read", file_path=self.shared)
        self.call(request, "Edit", file_path=self.shared, old_string="alpha", new_string="alpha gamma").say("Adapted.")
        user.see_row(self.gamma, "✓ checks pass")
        user.act(self.gamma, "accept")
        self.holds("alpha gamma\n", "beta\n")
        self.home.run("sh", "check.sh")

        user.resume(chat_titled(self.home, self.beta), self.beta)
        user.send("/undo")
        self.holds("alpha gamma\n", "old\n", user.save_all)
        user.has_typed(self.notes, "oldabc")

    def holds(self, shared, other, meanwhile=str):
        def is_so():
            meanwhile()
            return on_disk(self.home, self.shared, self.other) == [shared, other]

        wait_for(is_so, lambda: f"{shared!r} and {other!r}:\n{self.user.screen()}")


def set_checks(home):
    home.write("check.sh", "! grep BAD *.txt\n")
    home.write(home.path / ".config/bufmate/config.toml", f"mode = 'draft'\ndraft.checks = ['{CHECK}']\n")


class TerminalUser:
    def __init__(self, editor):
        self.editor, self.screen = editor, editor.screen

    def type_on(self, text):
        self.editor.type(text)

    def has_typed(self, _, text):
        self.editor.see(text)

    def see_row(self, title, text):
        def is_shown():
            entries = " ".join(self.chat_pane().replace("↪", " ").split()).split(self.MARK)[1:]
            return any(entry.startswith(title) and text in entry for entry in entries)

        wait_for(is_shown, lambda: f"{text!r} for {title}:\n{self.screen()}")

    def chat_pane(self):
        return "\n".join(line.partition("│")[2] for line in self.screen().splitlines())


class HelixUser(TerminalUser):
    MARK = "- “"

    def start_task(self, title):
        if "working…" in self.screen():
            self.editor.compose("i", "/new")
            self.editor.see("Ask anything.")
        self.editor.ask(title)

    def start_typing(self, name, text):
        self.editor.open(name)
        self.editor.normal(f"ggA{text}")

    def send(self, text):
        self.editor.ask(text)

    def act(self, title, action):
        labels = {"open": "Open", "accept": "Accept", "adapt": "Hand the conflict back to"}
        self.editor.focus("chat")
        self.editor.act(f"{labels[action]} “{title}”")
        if action != "adapt":
            self.editor.see(f"**{title}**")

    def answer_colour(self):
        self.editor.answer("Which colour?", "Answer “Blue”")

    def restart_server(self):
        self.editor.command("lsp-restart bufmate")

    def resume(self, chat_id, title):
        self.editor.compose("i", f"/resume {chat_id}")
        self.editor.see(f"**{title}**")

    def save_all(self):
        self.editor.command("wa")


class NeovimUser(TerminalUser):
    MARK = "◆ "

    def start_task(self, title):
        self.editor.command(f"Bufmate new {title}")

    def start_typing(self, name, text):
        self.editor.command(f"edit {name}")
        self.editor.normal(f"A{text}")

    def send(self, text):
        self.editor.command(f"Bufmate ask {text}")

    def act(self, title, action):
        self.editor.go_to(f"{self.MARK}{title}")
        self.editor.type("\r")
        self.editor.see("1: Open")
        self.editor.type("1\r" if action == "open" else "2\r")
        if action != "adapt":
            self.editor.until(f"require('bufmate.state').title == '{title}'")

    def answer_colour(self):
        self.editor.answer("", "answer Blue")

    def restart_server(self):
        self.editor.see("Press ENTER")
        self.editor.press("Enter")
        self.editor.see_no(self.MARK)
        self.editor.command("lsp enable bufmate")

    def resume(self, chat_id, title):
        self.editor.command(f"Bufmate chats resume {chat_id}")
        self.editor.until(f"require('bufmate.state').title == '{title}'")

    def save_all(self):
        self.editor.command("silent wa")


class VSCodeUser:
    screen = str

    def __init__(self, code):
        self.code = code

    def start_task(self, title):
        self.code.new_chat()
        self.code.send(title)

    def start_typing(self, name, text):
        self.code.type_at_end_of_line(name, 1, text)

    def type_on(self, text):
        self.code.page.keyboard.type(text)

    def has_typed(self, name, text):
        self.code.expect_text(name, f"{text}\n")

    def send(self, text):
        self.code.send(text)

    def row(self, title):
        return self.code.chat.locator(".other-chat", has=self.code.chat.get_by_title(title, exact=True))

    def see_row(self, title, text):
        expect(self.row(title)).to_contain_text(text)

    def act(self, title, action):
        labels = {"open": "Open", "accept": "Accept", "adapt": "Hand back"}
        self.code.button(f"{labels[action]}: {title}").click()
        if action != "adapt":
            expect(self.code.transcript.locator(".user").first).to_contain_text(title)

    def answer_colour(self):
        self.code.approval.get_by_role("button", name="Blue").click()

    def restart_server(self):
        """VS Code does that itself."""

    def resume(self, _, title):
        self.code.command("bufmate: Resume Chat")
        self.code.pick(title)
        expect(self.code.transcript.locator(".user").first).to_contain_text(title)

    def save_all(self):
        """VS Code saves what bufmate has opened."""

"""Real Helix, configured by `bufmate setup helix`. Helix has no remote control, so everything goes by the screen."""

import re
from collections import defaultdict

import pytest
from harness import Terminal, program, wait_for

DIVIDER = "<!-- bufmate:"
MENU_ENTRY = re.compile(r"(?<!<!-- )(bufmate|Ruff( \(\w+\))?):( [^\s▐│]+)+")
SCROLL_BAR = "▐"


class Helix(Terminal):
    def __init__(self, home, *files, width=170, height=50):
        super().__init__(home, [program("hx"), *files], width, height)
        self.see(" NOR ")
        self.wait_for_server()

    def wait_for_server(self):
        def offers_actions():
            self.normal(" a")
            wait_for(lambda: self._menu() or "No c" in self.screen(), self.screen)
            return "bufmate: Ask…" in self.screen()

        wait_for(offers_actions, self.screen)
        self.normal()

    def normal(self, keys=""):
        # A bare Escape before another key could be read as Alt; this spelling cannot.
        self.type("\x1b[27u")
        if keys:
            self.type(keys)

    def command(self, line):
        self.normal(f":{line}\r")

    def quit(self, command):
        self.command(command)
        wait_for(self.has_ended, lambda: f"the editor to quit:\n{self.screen()}")

    def key(self, key):
        """One of the bindings that setup offers."""
        self.normal(f" i{key}")

    def compose(self, key, text):
        self.key(key)
        self.see("rename-to:")
        self.type(f"{text}\r")

    def ask(self, text):
        self.compose("i", text)
        self.see(f"## You: {text}")

    def focus(self, side):
        """The code is on the left and the chat on the right."""
        self.normal(" wh" if side == "code" else " wl")

    def open(self, name):
        self.focus("code")
        self.command(f"open {name}")
        self.see_in_code(f" {name}")

    def write_prompt(self, text):
        self.focus("chat")
        self.normal(f"ggi{text}")
        self.normal()
        wait_for(lambda: text in self.pane("chat").split(DIVIDER)[0], self.screen)

    def send(self, text):
        self.write_prompt(text)
        self.act("Send")

    def _menu(self):
        """The code actions on screen: the longest column of rows that name their server."""
        columns = defaultdict(list)
        for line in self.screen().splitlines()[:-2]:
            if entry := MENU_ENTRY.search(line):
                columns[entry.start()].append(entry[0].removeprefix("bufmate: "))
        return max(columns.values(), key=len, default=[])

    def actions(self):
        """Opens the code action menu, and returns its entries."""
        self.normal()
        wait_for(lambda: not self._menu(), self.screen)
        self.type(" a")
        top = wait_for(self._menu, self.screen)
        if not any(SCROLL_BAR in line and MENU_ENTRY.search(line) for line in self.screen().splitlines()):
            return top
        self.press("Up")
        bottom = wait_for(lambda: (menu := self._menu()) != top and menu, self.screen)
        self.press("Down")
        return top + [entry for entry in bottom if entry not in top]

    def act(self, title):
        """Picks the code action that starts with `title`."""

        def matching():
            return [at for at, entry in enumerate(self.actions()) if entry.startswith(title)]

        self.press(*["Down"] * wait_for(matching, lambda: f"the action {title!r}:\n{self.screen()}")[0], "Enter")
        wait_for(lambda: not self._menu(), self.screen)

    def pane(self, side):
        rows = [line.partition("│") for line in self.screen().splitlines()[:-1]]
        return "\n".join(row[0 if side == "code" else 2].rstrip() for row in rows)

    def see_in_code(self, text):
        wait_for(lambda: text in self.pane("code"), lambda: f"{text!r} on the left of:\n{self.screen()}")

    def see_request(self, title):
        self.see(f"# Waiting for you: {title}")

    def answer(self, title, action="Approve:"):
        self.see_request(title)
        self.focus("chat")
        self.act(action)

    def finish(self, request, text="All done."):
        request.say(text)
        self.see(text)
        self.see_no("working…")

    def saved(self, name, text):
        """Saves everything until the file holds `text`."""

        def holds():
            self.command("write-all")
            return (self.home.project / name).exists() and self.home.read(name) == text

        wait_for(holds, lambda: f"{text!r} in {name}, not {self.home.read(name)!r}:\n{self.screen()}")


@pytest.fixture(name="start")
def start_helix(home):
    started = []

    def start(*files, mode="ask", setup=(), with_ruff=False, **size):
        home.env["BUFMATE_MODE"] = mode
        if setup is not None:
            home.run("bufmate", "setup", "helix", "--yes", *setup)
            # Helix waits for every server's code actions, and Ruff can sit on a request that comes as it starts.
            if not with_ruff:
                with (home.path / ".config/helix/languages.toml").open("a") as file:
                    file.write('\n[language-server.ruff]\ncommand = "no-such-server"\n')
        started.append(Helix(home, *files, **size))
        return started[-1]

    yield start
    for editor in started:
        editor.close()

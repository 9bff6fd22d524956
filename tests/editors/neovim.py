"""Real Neovim with the plugin: keys go through the terminal, and assertions read its state over RPC."""

import json

import pytest
from harness import REPOSITORY, Terminal, program, wait_for

PLUGIN = REPOSITORY / "editors/neovim"


class Neovim(Terminal):
    def __init__(self, home, *files, config=""):
        self.has_quit = False
        self.socket = home.path / "nvim"
        self.socket.unlink(missing_ok=True)
        setup = f"vim.opt.runtimepath:prepend({json.dumps(str(PLUGIN))})\n{config}\nvim.lsp.enable('bufmate')\n"
        home.write(home.path / ".config/nvim/init.lua", setup)
        super().__init__(home, [program("nvim"), "--listen", self.socket, *files])
        wait_for(self.socket.exists, "Neovim to listen")
        self.until("vim.v.vim_did_enter == 1")

    def lua(self, expression):
        """Evaluating would hang at "Press ENTER", so the command has a deadline."""
        quoted = f"vim.json.encode({{ value = {expression} }})".replace("'", "''")
        client = [program("nvim"), "--clean", "--headless", "--server", self.socket]
        try:
            reply = self.home.run("timeout", "30", *client, "--remote-expr", f"luaeval('{quoted}')")
        except AssertionError as failure:
            raise AssertionError(f"{expression}: {failure}\n{self.screen()}") from None
        return dict(json.loads(reply)).get("value")

    def until(self, expression):
        return wait_for(lambda: self.lua(expression), lambda: f"{expression} on this screen:\n{self.screen()}")

    def normal(self, keys=""):
        # Escape before another key could be read as Alt.
        self.press("C-\\", "C-n")
        if keys:
            self.type(keys)

    def command(self, line):
        self.normal(f":{line}\r")

    def quit(self, command):
        assert self.errors() == ""
        self.command(command)
        wait_for(self.has_ended, lambda: f"the editor to quit:\n{self.screen()}")
        self.has_quit = True

    def text(self, name):
        return self.lua(f"table.concat(vim.fn.getbufline(vim.fn.bufnr('{name}$'), 1, '$'), '\\n')") + "\n"

    def holds(self, name, text):
        wait_for(lambda: self.text(name) == text, lambda: f"{text!r} in {name}, not {self.text(name)!r}")

    def place(self):
        """The user's window, cursor and mode."""
        return self.lua("{ vim.fn.win_getid(), vim.api.nvim_win_get_cursor(0), vim.fn.mode() }")

    def see_request(self, title):
        """Waits until the request with this title offers its commands, which is when it takes an answer."""

        def is_offered():
            screen = self.screen()
            return f"▎ {title}" in screen and ":Bufmate reject [reason]" in screen

        wait_for(is_offered, lambda: f"the request {title!r} on this screen:\n{self.screen()}")

    def answer(self, title, command="approve"):
        self.see_request(title)
        self.command(f"Bufmate {command}")

    def finish(self, request, text="All done."):
        request.say(text)
        self.see(text)
        self.see_no("Working…")

    def errors(self):
        return self.lua("vim.v.errmsg")


@pytest.fixture(name="start")
def start_neovim(home):
    """Starts Neovim, and afterwards checks that it showed no error."""
    started = []

    def start(*files, config="", mode="ask"):
        home.env["BUFMATE_MODE"] = mode
        started.append(Neovim(home, *files, config=config))
        return started[-1]

    yield start
    try:
        running = [editor for editor in started if not editor.has_quit]
        assert [editor.errors() for editor in running] == [""] * len(running)
    finally:
        for editor in started:
            editor.close()

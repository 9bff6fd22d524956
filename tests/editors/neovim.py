"""Real Neovim with the plugin: keys go through the terminal, and assertions read its state over RPC."""

import json

import pytest
from harness import REPOSITORY, Terminal, program, wait_for

PLUGIN = REPOSITORY / "editors/neovim"
KEYS = "vim.g.mapleader = ' ' require('bufmate.keys').map()"
SMALL = (100, 30)


class Neovim(Terminal):
    def __init__(self, home, *files, config="", size=(140, 45)):
        self.has_quit = False
        self.socket = home.path / "nvim"
        self.socket.unlink(missing_ok=True)
        setup = f"vim.opt.runtimepath:prepend({json.dumps(str(PLUGIN))})\n{config}\nvim.lsp.enable('bufmate')\n"
        home.write(home.path / ".config/nvim/init.lua", setup)
        super().__init__(home, [program("nvim"), "--listen", self.socket, *files], *size)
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
        wait_for(
            lambda: self.text(name) == text, lambda: f"{text!r} in {name}, not {self.text(name)!r}:\n{self.screen()}"
        )

    def place(self):
        """The user's window, cursor and mode."""
        return self.lua("{ vim.fn.win_getid(), vim.api.nvim_win_get_cursor(0), vim.fn.mode() }")

    def takes_answer(self, title):
        """Waits until the request with this title has been in view for long enough."""
        state = "require('bufmate.state')"
        first = f"({state}.approvals[1] or {{ title = '', approvalId = '' }})"
        self.until(f"{first}.approvalId == {state}.seen and vim.startswith({first}.title, {json.dumps(title)})")

    def see_request(self, title):
        self.see(f"▎ {title}")
        self.takes_answer(title)

    def go_to(self, text):
        """Puts the cursor on the last place in the chat that has this text."""
        self.command("Bufmate chat")
        self.until("vim.bo.filetype == 'bufmate'")
        self.type(f"G?\\V{text}\r")
        self.until(f"vim.startswith(vim.fn.getline('.'):sub(vim.fn.col('.')), {json.dumps(text, ensure_ascii=False)})")

    def answer(self, title, command="approve"):
        self.see_request(title)
        self.command(f"Bufmate {command}")

    def finish(self, request, text="All done."):
        request.say(text)
        self.see(text)
        self.see_no("Working…")

    def deliver(self, **event):
        """Hands the plugin an event that a scripted model cannot cause."""
        chat = self.lua("(function(s) s.chat_id = s.chat_id or 'c' return s.chat_id end)(require('bufmate.state'))")
        event = json.dumps({"chatId": chat, **event})
        self.lua(f"vim.lsp.config.bufmate.handlers['bufmate/chat/event'](nil, vim.json.decode([=[{event}]=]))")

    def errors(self):
        return self.lua("vim.v.errmsg")


@pytest.fixture(name="start")
def start_neovim(home):
    """Starts Neovim, and afterwards checks that it showed no error."""
    started = []

    def start(*files, config="", mode="ask", **terminal):
        home.env["BUFMATE_MODE"] = mode
        started.append(Neovim(home, *files, config=config, **terminal))
        return started[-1]

    yield start
    try:
        running = [editor for editor in started if not editor.has_quit]
        assert [editor.errors() for editor in running] == [""] * len(running)
    finally:
        for editor in started:
            editor.close()

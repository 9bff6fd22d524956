"""Neovim with nothing but the LSP configuration that the README gives."""

import json

from harness import Terminal, program

CONFIGURATION = """
vim.lsp.config('bufmate', { cmd = { 'bufmate', 'lsp' }, root_markers = { '.git' } })
vim.lsp.enable('bufmate')
"""


class PlainNeovim(Terminal):
    def __init__(self, home, file):
        home.write(home.path / ".config/nvim/init.lua", CONFIGURATION)
        self.socket = home.path / "nvim"
        super().__init__(home, [program("nvim"), "-n", "--listen", self.socket, file])
        self.see(file)
        self.lua("vim.wait(60000, function() return #vim.lsp.get_clients({bufnr = 0}) == 1 end)")

    def lua(self, expression):
        code = f"vim.json.encode({{({expression})}})".replace("'", "''")
        values = json.loads(self.home.run("nvim", "--server", self.socket, "--remote-expr", f"luaeval('{code}')"))
        return values[0] if values else None

    def text(self, name):
        return self.lua(f"table.concat(vim.fn.getbufline('{name}', 1, '$'), '\\n')")

    def command(self, name, *arguments):
        params = json.dumps({"command": name, "arguments": arguments})
        request = f"request('workspace/executeCommand', vim.json.decode([==[{params}]==]), function() end)"
        self.lua(f"vim.lsp.get_clients()[1]:{request}")

    def confirm(self, key):
        """Answers Neovim's own prompt, and dismisses the message that follows it."""
        self.see("[Y]es, (N)o")
        self.type(key)
        self.press("Escape")

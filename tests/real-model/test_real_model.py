"""Shows that the wire, the loop and the editor work with a real model. It says nothing of the agent's quality."""

import os

import pytest
from harness import Home, wait_for
from plain_neovim import PlainNeovim

SETTINGS = """
profile = "small"
tools = ["Edit"]
instructions = "Answer only with tool calls."
temperature = 0
context_tokens = 4096
max_output_tokens = 100
max_steps = 2
"""
SLOW_MACHINE = 900


@pytest.mark.parametrize("provider", ["ollama", "compatible", "openai", "anthropic"])
def test_a_real_model_edits_a_real_buffer(tmp_path, provider):
    home = Home(tmp_path, f"http://{os.environ['OLLAMA_HOST']}")
    home.env["BUFMATE_MODEL"] = f"{provider}/smollm2"
    home.write(home.path / ".config/bufmate/config.toml", SETTINGS)
    home.write("config.txt", "timeout = 30\n")
    nvim = PlainNeovim(home, "config.txt")

    def chat():
        return home.run("bufmate", "chats", "replay", "last")

    def has_ended():
        return "turnEnded" in home.run("bufmate", "chats", "replay", "last", "--json")

    try:
        nvim.command("bufmate.ask", 'Use the Edit tool on config.txt: replace "30" with "60".')
        nvim.see("You: Use the Edit tool")
        wait_for(lambda: "[Y]es" in nvim.screen() or has_ended(), chat, SLOW_MACHINE)
        assert "[Y]es" in nvim.screen(), chat()
        nvim.confirm("y")
        # The second request shows that the server takes our replay of the call and its result.
        wait_for(has_ended, chat, SLOW_MACHINE)
        print(chat())
        assert "Failed" not in chat()
        assert nvim.text("config.txt") == "timeout = 60"
        assert home.read("config.txt") == "timeout = 30\n"
        nvim.type("u")
        wait_for(lambda: nvim.text("config.txt") == "timeout = 30", nvim.screen)
    finally:
        nvim.close()

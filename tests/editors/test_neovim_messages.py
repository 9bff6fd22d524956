"""What a message carries, in real Neovim."""

from messages import NeovimUser, play, prepare
from neovim import start_neovim  # noqa: F401


def test_the_model_gets_what_the_screen_shows(home, model, start):
    prepare(home)

    play(home, model, NeovimUser(lambda: start("a.py", mode="yolo", size=(200, 100))))


def test_a_recalled_message_and_a_left_edit_lose_nothing(model, start):
    nvim = start()
    nvim.command("Bufmate ask Earlier")
    nvim.finish(model.next())
    nvim.command("Bufmate")
    nvim.type("half a thought")
    nvim.press("Up")
    nvim.holds("bufmate://prompt", "Earlier\n")
    nvim.press("Enter")
    nvim.finish(model.next(), "Again.")
    nvim.holds("bufmate://prompt", "half a thought\n")
    nvim.command("Bufmate edit")
    nvim.type(", changed")
    nvim.normal("\x03")
    nvim.holds("bufmate://prompt", "half a thought\n")
    nvim.command("Bufmate edit")
    nvim.holds("bufmate://prompt", "Earlier, changed\n")


def test_unsent_text_is_back_after_quitting(start):
    nvim = start()
    nvim.command("Bufmate")
    nvim.type("half a thought")
    nvim.holds("bufmate://prompt", "half a thought\n")
    nvim.quit("qa")
    nvim = start()
    nvim.command("Bufmate")
    nvim.holds("bufmate://prompt", "half a thought\n")

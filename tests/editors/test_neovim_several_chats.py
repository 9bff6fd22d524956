"""Several chats at once in real Neovim."""

import pytest
from neovim import start_neovim  # noqa: F401
from several_chats import NeovimUser, Story, set_checks


@pytest.mark.parametrize("kills", [False, True])
def test_three_tasks_land_while_the_user_types(home, model, start, kills):
    set_checks(home)
    home.write("first.py", "")
    Story(home, model, NeovimUser(start("first.py", mode="draft")), "").play(kills)


def test_each_chat_has_its_own_unsent_text(model, start):
    nvim = start()
    nvim.command("Bufmate ask Keeper")
    model.next()
    nvim.command("Bufmate")
    nvim.type("half a thought")
    nvim.see("half a thought")
    nvim.command("Bufmate new")
    nvim.see_no("half a thought")
    NeovimUser(nvim).see_row("Keeper", "running")
    NeovimUser(nvim).act("Keeper", "open")
    nvim.see("half a thought")


def test_the_cursor_stays_on_its_chat_when_the_rows_move(model, start):
    nvim = start()
    nvim.command("Bufmate ask Keeper")
    model.next()
    nvim.command("Bufmate new")
    NeovimUser(nvim).see_row("Keeper", "running")
    nvim.go_to(f"{NeovimUser.MARK}Keeper")
    nvim.deliver(type="notice", level="info", text="This pushes the rows down.")
    nvim.see("This pushes the rows down.")
    assert "Keeper" in nvim.lua("vim.fn.getline('.')")

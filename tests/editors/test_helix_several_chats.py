"""Several chats at once in real Helix."""

import pytest
from helix import Helix, start_helix  # noqa: F401
from several_chats import HelixUser, Story, set_checks


@pytest.mark.parametrize("kills", [False, True])
def test_three_tasks_land_while_the_user_types(home, model, start, kills):
    set_checks(home)
    home.write("first.py", "")
    Story(home, model, HelixUser(start("first.py", mode="draft")), "").play(kills)


def test_each_chat_has_its_own_unsent_text(home, model, start):
    home.write("first.py", "")
    helix = start("first.py")
    helix.ask("Keeper")
    model.next()
    helix.write_prompt("half a thought")
    helix.act("New chat")
    helix.see_no("half a thought")
    helix.act("Open “Keeper”")
    helix.see("half a thought")
    assert helix.screen().count("half a thought") == 1


def test_a_second_helix_closes_its_own_chat(home, start):
    home.write("first.py", "")
    first = start("first.py")
    first.key("c")
    first.see("chat/chat.md")
    second = Helix(home, "first.py")
    try:
        second.key("c")
        second.see("chat/chat-2.md")
        second.key("q")
        second.see_no("write above")
    finally:
        second.close()

"""Several chats at once in real VS Code."""

import pytest
from playwright.sync_api import expect
from several_chats import Story, VSCodeUser, set_checks


@pytest.mark.parametrize("kills", [False, True])
def test_three_tasks_land_while_the_user_types(code, kills):
    set_checks(code.home)
    Story(code.home, code.model, VSCodeUser(code), str(int(kills))).play(kills)


def test_each_chat_has_its_own_unsent_text(code):
    set_checks(code.home)
    request = code.ask("Keeper")
    code.prompt.fill("half a thought")
    code.new_chat()
    expect(code.prompt).to_have_value("")
    code.prompt.fill("another")
    code.button("Open: Keeper").click()
    expect(code.prompt).to_have_value("half a thought")
    code.finish(request)
    code.new_chat()
    expect(code.prompt).to_have_value("another")

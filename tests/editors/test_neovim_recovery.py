"""Reverts, restarts and a chat's life in Neovim with the plugin."""

import os

import pytest
from harness import is_alive, wait_for
from neovim import start_neovim  # noqa: F401
from stories import (
    EDITED,
    REVERT_QUESTION,
    SAVED,
    Patch,
    chat_titled,
    disk_holds,
    on_disk,
    schedule_is_due,
    tracked_file,
)


def see_message(nvim, text):
    """On the command line, and with no "Press ENTER"."""
    wait_for(lambda: text in nvim.screen().splitlines()[-1], lambda: f"{text!r} at the end of:\n{nvim.screen()}")
    assert "Press ENTER" not in nvim.screen()


@pytest.mark.parametrize(("command", "moved"), [("mv a.py b.py", SAVED), ("rm a.py", None)], ids=["mv", "rm"])
def test_a_revert_brings_back_an_open_file(home, model, start, command, moved):
    tracked_file(home, "a.py")
    nvim = start("a.py", mode="yolo")
    nvim.command("Bufmate ask Tidy up")
    model.next().call("Bash", command=command)
    nvim.finish(model.next())
    assert on_disk(home, "a.py", "b.py") == [None, moved]

    nvim.command("Bufmate revert")
    nvim.see(REVERT_QUESTION)
    nvim.answer("Revert ")
    nvim.see("Reverted a.py")
    assert on_disk(home, "a.py", "b.py") == [SAVED, None]
    nvim.holds("a.py", SAVED)

    for keys, text in [("Gomine = 4", SAVED + "mine = 4\n"), ("Gdd", SAVED)]:
        nvim.normal(keys)
        nvim.command("write")
        disk_holds(home, {"a.py": text, "b.py": None}, nvim.screen)
        nvim.holds("a.py", text)

    nvim.command("Bufmate redo")
    nvim.see("Redid ")
    assert on_disk(home, "a.py", "b.py") == [None, moved]
    assert nvim.lua("vim.fn.bufloaded('a.py')") == 0


@pytest.mark.parametrize("how", ["restart", "kill"])
def test_an_unsaved_edit_is_still_the_agents_after_a_restart(home, model, start, how):
    tracked_file(home, "a.py")
    # Neovim's own report of the exit needs the room.
    nvim = start("a.py", mode="yolo", config="vim.o.cmdheight = 4")
    nvim.command("Bufmate ask Change it")
    model.next().call("Read", file_path="a.py")
    model.next().call("Edit", file_path="a.py", old_string="two = 2", new_string="two = 22")
    nvim.finish(model.next())
    nvim.command("Bufmate close")
    nvim.see("▎ two = 22")
    assert home.read("a.py") == SAVED

    before = nvim.lua("vim.lsp.get_clients()[1].id")
    if how == "kill":
        (server,) = nvim.lua("vim.api.nvim_get_proc_children(vim.fn.getpid())")
        os.kill(server, 9)
        nvim.see_no("▎ two = 22")
        nvim.command("lsp enable bufmate")
    else:
        nvim.command("lsp restart bufmate")
    nvim.until(f"(vim.lsp.get_clients()[1] or {{ id = 0 }}).id > {before}")
    nvim.see("▎ two = 22")

    nvim.command("Bufmate ask Run it")
    request = model.next()
    assert "two = 22" not in request.news
    request.call("Bash", command="cat a.py")
    request = model.next()
    assert "two = 22" in request.result and home.read("a.py") == EDITED
    nvim.finish(request, "It ran.")


def test_edits_that_died_with_the_editor_are_announced(home, model, start):
    tracked_file(home, "a.py")
    nvim = start("a.py", mode="yolo", config="vim.o.swapfile = false")
    nvim.command("Bufmate ask Change it")
    model.next().call("Read", file_path="a.py")
    model.next().call("Edit", file_path="a.py", old_string="two = 2", new_string="two = 22")
    nvim.finish(model.next())
    (server,) = nvim.lua("vim.api.nvim_get_proc_children(vim.fn.getpid())")
    nvim.quit("qa!")
    wait_for(lambda: not is_alive(server), "the server to end")

    nvim = start("a.py", config="vim.o.columns = 60")
    see_message(nvim, f"/resume {chat_titled(home, 'Change it')}")


def test_save_writes_the_agents_edit(home, model, start):
    tracked_file(home, "a.py")
    nvim = start("a.py", mode="edit")
    nvim.command("Bufmate ask Change it")
    model.next().call("Read", file_path="a.py")
    model.next().call("Edit", file_path="a.py", old_string="two = 2", new_string="two = 22")
    nvim.finish(model.next())
    assert home.read("a.py") == SAVED
    nvim.command("Bufmate save")
    nvim.until("not vim.bo.modified")
    assert home.read("a.py") == EDITED


def test_a_new_file_is_saved_when_the_turn_ends(home, model, start):
    tracked_file(home, "a.py")
    nvim = start("a.py")
    nvim.command("Bufmate ask Add a file")
    model.next().call("Write", file_path="new.py", content="new = 1\n")
    nvim.answer("Create new.py")
    nvim.finish(model.next())
    assert home.read("new.py") == "new = 1\n"
    nvim.quit("qa")


def test_a_new_chat_stops_the_jobs_of_the_last_and_unlocks_it(home, model, start):
    nvim = start(mode="yolo")
    nvim.command("Bufmate ask Serve")
    model.next().call("Bash", command="echo $$ > pid; exec tail -f /dev/null", run_in_background=True)
    nvim.finish(model.next())
    job = int(wait_for(lambda: on_disk(home, "pid")[0], "the job"))
    nvim.command("Bufmate new")
    nvim.see("stopped 1 job")
    wait_for(lambda: not is_alive(job), "the job to end")
    nvim.normal()
    see_message(nvim, "stopped 1 job")
    home.run("bufmate", "chats", "delete", chat_titled(home, "Serve"))


def test_a_message_just_after_stop_starts_a_turn(model, start):
    nvim = start()
    nvim.command("Bufmate ask First")
    model.next().stream("Half an ans")
    nvim.see("Half an ans")
    nvim.command("lua vim.cmd('Bufmate stop') vim.cmd('Bufmate ask Second')")
    request = model.next()
    nvim.see("Second")
    nvim.see("Working…")
    nvim.finish(request)
    blocks = nvim.lua("vim.tbl_map(function(block) return block.text end, require('bufmate.state').blocks)")
    assert blocks == ["First", "Half an ans", "Stopped.", "Second", "All done."]


def test_a_scheduled_turn_is_watched_and_stopped(home, model, start):
    tracked_file(home, "a.py")
    nvim = start("a.py", mode="edit")
    nvim.command("Bufmate ask Hello")
    request = model.next()
    schedule_is_due(home, "Tidy up")
    nvim.finish(request)
    request = model.next()
    chat_id = chat_titled(home, "Scheduled: Tidy up")
    see_message(nvim, f"a schedule is running: /resume {chat_id}")
    request.call("Read", file_path="a.py")
    model.next().call("Edit", file_path="a.py", old_string="two = 2", new_string="two = 22")
    request = model.next()
    request.stream("Tidying")
    nvim.see("▎ two = 22")
    assert "Tidying" not in nvim.screen()

    nvim.command(f"Bufmate ask /resume {chat_id}")
    nvim.see("Tidying")
    request.stream(" some more")
    nvim.see("Tidying some more")
    nvim.see("Working…")

    # The next one starts while no chat is on show.
    nvim.command("Bufmate new")
    nvim.see_no("Tidying")
    schedule_is_due(home, "Sweep")
    nvim.command("Bufmate stop")
    see_message(nvim, f"cancelled (chat {chat_id})")
    request = model.next()
    see_message(nvim, f"a schedule is running: /resume {chat_titled(home, 'Scheduled: Sweep')}")
    assert nvim.lua("require('bufmate.state').chat_id") is None


def test_a_patch_is_approved_and_reverted(home, model, start):
    patch = Patch(home)
    nvim = start("before.py")
    nvim.normal("GA  # mine")
    nvim.command("Bufmate ask Tidy up")
    model.next().call("ApplyPatch", input=patch.text)
    nvim.answer("Change 4 files")
    request = model.next()
    patch.has_landed(request.result)
    nvim.finish(request)
    nvim.holds("after.py", patch.typed)
    assert nvim.lua("#vim.fn.win_findbuf(vim.fn.bufnr('after.py'))") == 1
    disk_holds(home, {"after.py": SAVED, "edited.py": EDITED, "made.py": "made = 1\n"}, nvim.screen)

    nvim.command("Bufmate revert")
    nvim.answer("Delete made.py")
    nvim.see("Reverted ")
    patch.is_reverted(nvim.screen)
    nvim.holds("before.py", patch.typed)


def test_a_moved_buffer_keeps_its_undo_history_and_can_be_written(home, model, start):
    tracked_file(home, "a.py")
    nvim = start("a.py", mode="edit")
    nvim.normal("Gomine = 4")
    nvim.command("Bufmate ask Move it")
    model.next().call("Move", file_path="a.py", new_path="lib/b.py")
    nvim.finish(model.next())
    nvim.command("call win_gotoid(bufwinid('lib/b.py')) | write")
    disk_holds(home, {"lib/b.py": SAVED + "mine = 4\n", "a.py": None}, nvim.screen)
    nvim.normal("u")
    nvim.holds("lib/b.py", SAVED)

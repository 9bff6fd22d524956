"""Reverts and restarts in real Helix."""

import pytest
from harness import is_alive, wait_for
from helix import start_helix  # noqa: F401
from stories import EDITED, REVERT_QUESTION, SAVED, Patch, disk_holds, on_disk, tracked_file


@pytest.mark.parametrize(("command", "moved"), [("mv a.py b.py", SAVED), ("rm a.py", None)], ids=["mv", "rm"])
def test_a_revert_brings_back_an_open_file(home, model, start, command, moved):
    tracked_file(home, "a.py")
    helix = start("a.py", mode="yolo")
    helix.ask("tidy up")
    model.next().call("Bash", command=command)
    helix.finish(model.next())
    assert on_disk(home, "a.py", "b.py") == [None, moved]

    helix.send("/undo")
    helix.see(REVERT_QUESTION)
    helix.answer("Revert ")
    helix.see("Reverted a.py")
    assert on_disk(home, "a.py", "b.py") == [SAVED, None]
    helix.see("Reload a.py")
    helix.focus("code")
    helix.command("reload")
    helix.see_in_code("uncommitted = 3")

    for keys, text in [("geomine = 4", SAVED + "mine = 4\n"), ("xd", SAVED)]:
        helix.normal(keys)
        helix.command("write")
        disk_holds(home, {"a.py": text, "b.py": None}, helix.screen)

    helix.send("/redo")
    helix.see("Redid ")
    helix.see("Close a.py without saving")
    assert on_disk(home, "a.py", "b.py") == [None, moved]


def test_an_unsaved_edit_is_still_the_agents_after_a_restart(home, model, start):
    tracked_file(home, "a.py")
    helix = start("a.py", mode="yolo")
    helix.ask("change it")
    model.next().call("Read", file_path="a.py")
    model.next().call("Edit", file_path="a.py", old_string="two = 2", new_string="two = 22")
    helix.finish(model.next())
    assert home.read("a.py") == SAVED

    # A log's name ends in its server's process id.
    (log,) = home.path.glob(".local/state/bufmate/logs/*")
    helix.focus("code")
    helix.command("lsp-restart bufmate")
    wait_for(lambda: not is_alive(int(log.stem.split("-")[-1])), "the server to end")
    helix.wait_for_server()
    helix.normal("2gg")
    helix.see_in_code("Changed by bufmate")

    helix.normal("gg")
    helix.ask("run it")
    request = model.next()
    assert "two = 22" not in request.news
    request.call("Bash", command="cat a.py")
    helix.see_request("Save a.py")
    assert home.read("a.py") == SAVED and model.requests.empty()
    helix.command("write-all")
    request = model.next()
    assert "two = 22" in request.result and home.read("a.py") == EDITED


def test_a_file_that_a_revert_deleted_stays_deleted(home, model, start):
    tracked_file(home, "a.py")
    helix = start("a.py", mode="edit")
    helix.ask("add a file")
    model.next().call("Write", file_path="new.py", content="new = 1\n")
    helix.finish(model.next())
    helix.send("/undo")
    helix.answer("Delete new.py")
    helix.see("Reverted new.py")
    assert on_disk(home, "new.py") == [None]
    helix.see("Close new.py without saving")
    helix.command("bc! new.py")
    helix.quit("wqa")
    assert on_disk(home, "a.py", "new.py") == [SAVED, None]


def test_a_patch_is_approved_and_reverted(home, model, start):
    patch = Patch(home)
    helix = start("before.py")
    helix.normal("3ggA  # mine")
    helix.ask("tidy up")
    model.next().call("ApplyPatch", input=patch.text)
    helix.answer("Change 4 files")
    request = model.next()
    patch.has_landed(request.result)
    helix.finish(request)
    assert home.read("after.py") == SAVED
    helix.command("write-all")
    disk_holds(home, {"after.py": patch.typed, "edited.py": EDITED, "made.py": "made = 1\n"}, helix.screen)

    helix.send("/undo")
    helix.answer("Delete made.py")
    helix.see("Reverted ")
    helix.command("write-all")
    patch.is_reverted(helix.screen, is_saved=True)

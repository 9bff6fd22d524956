"""Drafts in Neovim with the plugin."""

import os

import pytest
from harness import is_alive, wait_for
from neovim import KEYS, SMALL, start_neovim  # noqa: F401
from stories import DraftRefactor, SmallDraft, chat_titled, disk_holds, snapshot

TITLE = "Draft of 4 files"
REVIEW = "require('bufmate.state').approvals[1]"
COUNT_WRITES_AND_READS = """
vim.api.nvim_create_autocmd({ 'BufWritePost', 'BufReadPost', 'FileChangedShellPost' }, {
  callback = function() vim.g.touches = (vim.g.touches or 0) + 1 end,
})
"""


def drafted(home, model, start, config="", **terminal):
    draft = SmallDraft(home)
    # Its output tells which text a check has run on.
    home.write("check.py", "print('ran with', open('edited.py').readlines()[-1])\n" + home.read("check.py"))
    draft.before = snapshot(home)
    nvim = start(draft.edited, mode="draft", config=KEYS + "\n" + config, **terminal)
    nvim.command("Bufmate ask Tidy up")
    draft.work(model)
    nvim.takes_answer(TITLE)
    return draft, nvim


def has_buffer(nvim, name):
    return nvim.lua(f"vim.fn.bufexists(vim.fn.fnamemodify('{name}', ':p'))") == 1


def test_a_refactor_takes_one_question_while_the_user_types(home, model, start):
    refactor = DraftRefactor(home)
    nvim = start("piece0.py", mode="draft", config=KEYS + COUNT_WRITES_AND_READS, size=SMALL)
    nvim.normal(f"A{refactor.UNSAVED}")
    nvim.command("Bufmate ask Rename old to new")
    nvim.normal("A")
    touches, window = nvim.lua("vim.g.touches"), nvim.place()[0]

    def type_more(text, expected):
        nvim.type(text)
        nvim.holds("piece0.py", expected)

    refactor.work(model, type_more)
    nvim.takes_answer("Draft of 6 files")
    nvim.see(f"✓ {refactor.TEST} · exit code 0")
    assert "risk" not in nvim.screen() and "Working…" not in nvim.screen()

    # These keys would answer in the chat.
    refactor.typed += " yXnr"
    type_more(" yXnr", refactor.with_typing(refactor.OLD))
    nvim.see(f"? {refactor.TEST} · outdated: exit code 0,")
    nvim.see("but before a change to piece0.py")
    assert "✓ python3" not in nvim.screen() and "rejected" not in nvim.screen()
    assert (nvim.place()[0], nvim.place()[2], nvim.lua("vim.g.touches")) == (window, "i", touches)
    refactor.assert_untouched()

    nvim.normal(" iy")
    merged = refactor.with_typing(refactor.NEW)
    nvim.holds("piece0.py", merged)
    nvim.until("not require('bufmate.state').running")
    assert nvim.lua(REVIEW) is None
    nvim.type("u")
    nvim.holds("piece0.py", refactor.with_typing(refactor.OLD))
    nvim.press("C-r")
    nvim.holds("piece0.py", merged)
    nvim.command("wall")
    refactor.saved_as(refactor.NEW, nvim.screen)

    nvim.command("Bufmate ask /undo")
    nvim.see("Reverted ")
    nvim.command("wall")
    refactor.saved_as(refactor.OLD, nvim.screen)


def test_hunks_and_files_are_viewed_and_left_out(home, model, start):
    draft, nvim = drafted(home, model, start)
    nvim.see(f"✓ {draft.PASSES} · exit code 0")
    nvim.see(f"✗ {draft.FAILS} · exit code 3")
    nvim.go_to("lines of diff")
    nvim.type("\r")
    nvim.go_to("+last = 22")
    nvim.type("d")
    wait_for(lambda: nvim.text("bufmate://chat").count("ran with last = 1\n") == 2, nvim.screen)
    nvim.see("Checks: 1 failed, 1 passed")
    assert "last = 22" not in nvim.lua(f"{REVIEW}.detail")

    nvim.go_to("+made = 1")
    nvim.type("gf")
    nvim.see("New file")
    nvim.see(f"✓ {draft.PASSES} · exit code 0")
    nvim.type("D")
    for left, name, line, label in [(3, "gone.py", "-gone = 1", "Deleted"), (2, "before.py", "before.py ", "Moved")]:
        nvim.until(f"#{REVIEW}.files == {left}")
        nvim.type("q")
        nvim.go_to(line)
        nvim.type("s")
        nvim.see(f"Now: {name}")
        nvim.see(label)
        nvim.type("D")
    nvim.until(f"#{REVIEW}.files == 1")
    # A failure that the user has seen does not hold the draft back.
    nvim.until(f"require('bufmate.checks').tally({REVIEW}) == '1 failed, 1 passed'")
    nvim.see(f"✗ {draft.FAILS} · exit code 3")
    draft.assert_untouched()
    nvim.type("y")
    nvim.holds(draft.edited, draft.OLD.replace("first = 1", "first = 22"))
    nvim.command("wall")
    disk_holds(home, {"made.py": None, "before.py": "moved = 1\n", "after.py": None, "gone.py": "gone = 1\n"})


def test_only_its_own_key_discards_a_draft(home, model, start):
    draft, nvim = drafted(home, model, start, size=SMALL)
    waiting = nvim.lua(f"{REVIEW}.approvalId")
    for closing in ("q", ":tabclose\r", ":q\r"):
        nvim.command("Bufmate diff")
        nvim.see("X Discard")
        nvim.see(f"✗ {draft.FAILS} · exit code 3")
        nvim.type(closing)
        nvim.until("vim.fn.tabpagenr('$') == 1")
    nvim.command("Bufmate review")
    nvim.see("made.py|")
    nvim.command("cclose")
    for _ in range(5):
        nvim.normal(" i]")
    nvim.go_to("lines of diff")
    nvim.type("\r")
    nvim.go_to("same = 0")
    nvim.type("nr")
    nvim.see("Reply:")
    nvim.type(" \rq")
    nvim.see_no("X Discard")

    # The server answers in order, so the draft has outlived all of the above.
    nvim.command("Bufmate ask /changes")
    nvim.see("lines of diff (Enter shows them)")
    nvim.until("not require('bufmate.state').running")
    nvim.see("▎ /changes")
    assert nvim.lua(f"{REVIEW}.approvalId") == waiting
    assert nvim.lua("require('bufmate').statusline()") == "bufmate: draft to review"
    assert not has_buffer(nvim, "made.py")
    nvim.go_to("lines of diff")
    nvim.type("\r")
    nvim.see("+first = 22")

    nvim.type("X")
    nvim.see("Discarded the draft")
    nvim.see_no("X Discard")
    nvim.holds(draft.edited, draft.OLD)
    draft.assert_untouched()


def test_a_reply_goes_on_in_the_same_draft(home, model, start):
    draft, nvim = drafted(home, model, start)
    nvim.normal(" icr")
    nvim.see("Reply:")
    nvim.type("Show me\r")
    request = model.next()
    assert "Show me" in request.news
    nvim.see("Working…")
    request.call("Bash", command="cat made.py")
    request = model.next()
    assert "made = 1" in request.result
    nvim.command("Bufmate close")
    request.say("There.")
    nvim.see(f"{TITLE}, 1 failed, 1 passed: <Space>ic shows it")
    draft.assert_untouched()
    nvim.normal(" ic")
    nvim.takes_answer(TITLE)
    nvim.type("y")
    nvim.holds(draft.edited, draft.NEW)
    nvim.until("not require('bufmate.state').running")
    nvim.command("wall")
    draft.has_landed(nvim.screen)


def test_a_question_goes_ahead_of_a_waiting_draft(home, model, start):
    _, nvim = drafted(home, model, start)
    question = {"approvalId": "other", "kind": "command", "tool": "Bash", "title": "Run make", "detail": "make"}
    nvim.deliver(type="approvalRequested", **question, risk="low", reason="", choices=[])
    nvim.see_request("Run make")
    nvim.deliver(type="approvalResolved", approvalId="other", resolution="withdrawn")
    nvim.takes_answer(TITLE)


@pytest.mark.parametrize("what", ["server", "editor"])
def test_a_draft_waits_across_a_restart(home, model, start, what):
    # Neovim's own report of the exit needs the room.
    draft, nvim = drafted(home, model, start, config="vim.o.cmdheight = 4")
    (server,) = nvim.lua("vim.api.nvim_get_proc_children(vim.fn.getpid())")
    if what == "server":
        os.kill(server, 9)
        nvim.see_no("X Discard")
        nvim.command("lsp enable bufmate")
    else:
        nvim.quit("qa")
        wait_for(lambda: not is_alive(server), "the server to end")
        nvim = start(draft.edited)
        nvim.command(f"Bufmate chats resume {chat_titled(home, 'Tidy up')}")
    nvim.takes_answer(TITLE)
    nvim.see(f"✗ {draft.FAILS} · exit code 3")
    draft.assert_untouched()
    nvim.command("Bufmate approve")
    nvim.holds(draft.edited, draft.NEW)
    nvim.until("not require('bufmate.state').running")
    nvim.command("wall")
    draft.has_landed(nvim.screen)


def test_an_overlap_is_noted_and_asks_as_an_ordinary_question(home, model, start):
    draft, nvim = drafted(home, model, start)
    nvim.normal("ggA9")
    nvim.see("You have changed the same lines of edited.py.")
    nvim.normal(" iy")
    nvim.see_request("Replace your lines")
    nvim.see("n Keep mine")
    draft.assert_untouched()
    nvim.normal(" iy")
    nvim.holds(draft.edited, draft.NEW)


def test_a_hunk_is_left_out_of_a_moved_file(home, model, start):
    home.write("a.py", SmallDraft.OLD)
    nvim = start("a.py", mode="draft")
    nvim.command("Bufmate ask Move it")
    model.next().call("Read", file_path="a.py")
    hunks = "@@\n-first = 1\n+first = 22\n@@\n-last = 1\n+last = 22\n"
    patch = f"*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n{hunks}*** End Patch"
    model.next().call("ApplyPatch", input=patch)
    model.next().say("Moved.")
    nvim.see_request("Draft of 1 file")
    nvim.see("This draft is not tested")
    nvim.go_to("+last = 22")
    nvim.type("d")
    nvim.see("Hunks that you have rejected stay out.")
    assert not has_buffer(nvim, "b.py")
    nvim.type("y")
    nvim.see("Accepted the draft")
    nvim.holds("b.py", SmallDraft.OLD.replace("first = 1", "first = 22"))

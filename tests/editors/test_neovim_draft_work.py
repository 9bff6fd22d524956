"""Reading a draft's review in Neovim, and working in the draft without the model."""

import json

import pytest
from harness import program, wait_for
from neovim import KEYS, SMALL, start_neovim  # noqa: F401
from stories import MendedDraft, chat_titled

REVIEW = "require('bufmate.state').approvals[1]"
PYRIGHT = """
vim.lsp.config('pyright', {
  cmd = { 'pyright-langserver', '--stdio' }, filetypes = { 'python' }, root_markers = { '.git' },
  settings = { python = { analysis = { diagnosticMode = 'openFilesOnly' } } },
})
vim.lsp.enable('pyright')
"""
SERVERS = "vim.tbl_map(function(client) return client.name end, vim.lsp.get_clients({ %s _uninitialized = true }))"


def drafted(home, model, start, **terminal):
    draft = MendedDraft(home)
    nvim = start(draft.main, mode="draft", config=KEYS, **terminal)
    nvim.command("Bufmate ask Raise the rate")
    draft.work(model)
    nvim.takes_answer(draft.TITLE)
    return draft, nvim


def see_check(nvim, mark):
    nvim.see(f"{mark} {MendedDraft.CHECK}")


def test_a_draft_is_mended_by_hand_without_the_model(home, model, start):
    draft, nvim = drafted(home, model, start)
    see_check(nvim, "✓")
    nvim.see("part8.py +1 -1")
    nvim.go_to("main.py +2 -2")
    nvim.type("\r")
    nvim.go_to(f"+{draft.LEFT_OUT}")
    nvim.type("d")
    nvim.see("Checks: 1 failed")
    nvim.go_to(draft.TITLE)
    see_check(nvim, "✗")
    nvim.see(f"AssertionError: {draft.FAILURE}")
    nvim.type("o")
    nvim.see("Output of python3 check.py")
    nvim.see("Traceback (most recent call last):")
    nvim.type("q")

    nvim.go_to("+RATE = 2")
    nvim.type("e")
    nvim.see("In the draft: main.py")
    nvim.normal(f"10Gcc{draft.MENDED_LINE}")
    nvim.command("write")
    wait_for(lambda: nvim.screen().count("Checks: 1 passed") == 2, nvim.screen)
    nvim.see(f"+{draft.MENDED_LINE}")
    assert home.read(draft.main) == draft.OLD

    nvim.normal(" iy")
    nvim.see_no("In the draft:")
    nvim.until("not require('bufmate.state').running")
    assert nvim.lua("vim.fn.expand('%:.')") == draft.main
    nvim.command("wall")
    draft.has_landed(nvim.screen)
    assert model.requests.empty()


def test_the_cursor_stays_on_its_hunk_while_a_check_runs_again(home, model, start):
    draft, nvim = drafted(home, model, start)
    review = nvim.lua(REVIEW)
    (result,) = review["results"]
    nvim.go_to("main.py +2 -2")
    nvim.type("\r")
    nvim.go_to("+RATE = 2")
    for changed, shown in [
        ({"ok": False, "outcome": "exit code 1", "lastLines": "one\ntwo\nthree"}, "· exit code 1"),
        ({"running": True, "outdated": "before your edit"}, "· running…"),
        ({"outcome": "not run yet", "outdated": "it has no result"}, "· not run yet\n"),
    ]:
        nvim.deliver(**review | {"type": "approvalChanged", "results": [result | changed]})
        wait_for(lambda shown=shown: shown in nvim.text("bufmate://chat"), nvim.screen)
        assert nvim.lua("vim.fn.getline('.')") == "  +RATE = 2"
    assert home.read(draft.main) == draft.OLD


def test_the_side_by_side_diff_follows_a_hand_edit(home, model, start):
    draft, nvim = drafted(home, model, start)
    nvim.go_to("part3.py +1")
    nvim.type("s")
    nvim.see("Now: part3.py · file 5 of 10")
    nvim.type("e")
    nvim.see("In the draft: part3.py")
    assert nvim.lua("vim.wo.diff or vim.wo.scrollbind") is False
    nvim.normal("A345")
    nvim.command("write")
    nvim.holds("bufmate://proposed", "size = 2345\n")

    # Undoing an earlier file's change takes that file out of the draft, and the diff must stay on its own.
    assert nvim.lua("vim.fn.getcompletion('Bufmate draft part1', 'cmdline')") == ["part1.py"]
    nvim.command("Bufmate draft part1.py")
    nvim.see("In the draft: part1.py")
    nvim.normal("$r1")
    nvim.command("write")
    nvim.see("Now: part3.py · file 4 of 9")
    see_check(nvim, "✓")
    assert not nvim.lua(f"{REVIEW}.has_rejected_hunks")

    before = nvim.lua(f"{REVIEW}.approvalId")
    nvim.command("quit")
    nvim.type("c")
    nvim.until(f"({REVIEW} or {{}}).approvalId ~= '{before}'")
    nvim.takes_answer("Draft of 9 files")
    nvim.type("y")
    nvim.holds("part3.py", "size = 2345\n")
    assert home.read(draft.others[1]) == "size = 1\n" and model.requests.empty()


@pytest.mark.parametrize("size", [(140, 45), SMALL], ids=["large", "small"])
def test_a_long_draft_shows_summary_checks_files_and_keys_first(home, model, start, size):
    home.write("check.py", "print('all', 'is well')\n")
    nvim = start("check.py", mode="draft", size=size)
    nvim.command("Bufmate ask Count")
    for line in ["seq 325 > up.txt; seq 325 | tac > down.txt", "python3 check.py"]:
        model.next().call("Bash", command=line)
    model.next().say("Counted up and down.\n\n" + "And there is more to say.\n" * 40)
    nvim.takes_answer("Draft of 2 files")
    nvim.command("Bufmate chat")
    nvim.see("e Edit file")
    screen = nvim.screen()
    parts = ["Draft of 2 files", "Counted up and down.", "✓ python3 check.py", "1 other command"]
    parts += ["down.txt (new) +325", "up.txt (new) +325", "lines of diff", "y Accept", "c Check again"]
    places = [screen.find(part) for part in parts]
    assert -1 not in places and places == sorted(places) and "seq 325" not in screen, screen

    nvim.go_to("1 other command")
    nvim.type("\r")
    nvim.see("seq 325 > up.txt")
    nvim.go_to("up.txt (new) +325")
    nvim.type("\r")
    nvim.see("@@ -0,0 +1,325 @@")
    assert nvim.lua("vim.fn.getline('.')") == "  up.txt (new)"


def test_checks_are_kept_and_an_outdated_draft_is_accepted_without_waiting(home, model, start):
    draft, nvim = drafted(home, model, start)
    nvim.normal(" ic")
    nvim.see("P Keep checks for the project")
    assert "without waiting" not in nvim.screen()
    nvim.type("P")
    nvim.see_no("P Keep checks for the project")
    nvim.takes_answer(draft.TITLE)

    home.write("check.py", "raise SystemExit(1)\n")
    nvim.see("! Accept without waiting")
    nvim.takes_answer(draft.TITLE)
    nvim.type("!")
    nvim.holds(draft.main, draft.NEW)
    assert model.requests.empty()


def test_accepting_asks_when_a_check_then_fails(home, model, start):
    draft, nvim = drafted(home, model, start)
    home.write("check.py", "raise SystemExit(1)\n")
    see_check(nvim, "?")
    nvim.normal(" iy")
    nvim.until(f"({REVIEW} or {{}}).tool == 'FailedChecks'")
    nvim.takes_answer("")
    nvim.holds(draft.main, draft.OLD)
    nvim.normal(" iy")
    nvim.holds(draft.main, draft.NEW)


def test_a_discarded_draft_is_restored_and_deleting_its_chat_asks(home, model, start):
    draft, nvim = drafted(home, model, start)
    nvim.normal(" icX")
    nvim.see("Discarded the draft")
    nvim.command("Bufmate ask /restore")
    nvim.takes_answer(draft.TITLE)
    chat = chat_titled(home, "Raise the rate")
    for answer in "ny":
        assert chat_titled(home, "Raise the rate") == chat
        nvim.command(f"Bufmate chats delete {chat}")
        nvim.see("for good?")
        nvim.type("y")
        nvim.see("This chat has a draft.")
        nvim.type(answer)
        nvim.see_no("This chat has a draft.")
    wait_for(lambda: json.loads(home.run("bufmate", "chats", "--json")) == [], nvim.screen)


def test_a_drafted_file_has_definitions_and_errors_from_the_draft_alone(home, model, start):
    program("pyright-langserver")
    home.write("main.py", "print(1)\n")
    home.run("bufmate", "trust")
    nvim = start("main.py", mode="draft", config=PYRIGHT)
    nvim.command("Bufmate ask Add a helper")
    files = {
        "helper.py": "\n\ndef double(n):\n    return 2 * n\n",
        "use.py": "from helper import double\n\ndouble(1)\n",
    }
    model.next().calls([("Write", {"file_path": name, "content": text}) for name, text in files.items()])
    model.next().say("Added.")
    nvim.takes_answer("Draft of 2 files")

    nvim.command("Bufmate draft use.py")
    nvim.see("In the draft: use.py")
    nvim.normal("Gomissing()")
    nvim.command("write")
    nvim.until("#vim.diagnostic.get(0) > 0")
    (error,) = nvim.lua("vim.diagnostic.get(0)")
    assert (error["source"], error["lnum"]) == ("draft", 3) and "missing" in error["message"]

    nvim.normal("3G0")
    nvim.press("C-]")
    nvim.see("In the draft: helper.py")
    assert nvim.lua("vim.fn.line('.')") == 3
    wait_for(lambda: nvim.lua(SERVERS % "bufnr = 0,") == ["bufmate"], nvim.screen)
    assert sorted(nvim.lua(SERVERS % "")) == ["bufmate", "pyright"]

    nvim.command("edit main.py")
    nvim.see_no("In the draft:")
    asked = "vim.lsp.get_clients({ bufnr = 0, name = 'bufmate', method = 'textDocument/definition' })"
    assert nvim.lua(f"#{asked}") == 0

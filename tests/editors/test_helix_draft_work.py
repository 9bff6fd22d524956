"""Reading a draft's review in Helix, and working in the draft without the model."""

from harness import program
from helix import start_helix  # noqa: F401
from stories import MendedDraft, disk_holds

# The status line has room only for the start of a drafted file's path.
IN_STATE_FOLDER = "NOR   ~/.local/state/bufmate/chats/"


def drafted(home, model, start):
    draft = MendedDraft(home)
    helix = start(draft.main, mode="draft")
    helix.ask("raise the rate")
    draft.work(model)
    helix.see_request(draft.TITLE)
    return draft, helix


def see_check(helix, mark):
    helix.see(f"{mark} `{MendedDraft.CHECK}")


def test_a_draft_is_mended_by_hand_without_the_model(home, model, start):
    draft, helix = drafted(home, model, start)
    see_check(helix, "✓")
    helix.see(f"> {draft.SUMMARY}")
    helix.see("- part8.py +1 -1")
    helix.focus("code")
    helix.normal("10gg")
    helix.key("d")
    see_check(helix, "✗")
    helix.see(f"AssertionError: {draft.FAILURE}")

    helix.act("Edit this file in the draft")
    helix.see(IN_STATE_FOLDER)
    helix.normal(f"10ggxs1\rc{draft.MENDED_LINE.split()[-1]}")
    helix.command("write")
    see_check(helix, "✓")
    assert home.read(draft.main) == draft.OLD

    helix.key("y")
    helix.see("Accepted")
    helix.command("write-all")
    draft.has_landed(helix.screen)
    assert model.requests.empty()


def test_a_long_draft_shows_summary_checks_and_files_first(home, model, start):
    home.write("check.py", "print('first', 'line')\nprint('.\\n' * 20 + 'all', 'is well')\n")
    helix = start("check.py", mode="draft")
    helix.ask("count")
    for line in ["seq 325 > up.txt; seq 325 | tac > down.txt", "python3 check.py"]:
        model.next().call("Bash", command=line)
    model.next().say("Counted up and down.")
    helix.see_request("Draft of 2 files")
    helix.see("```diff")
    chat = helix.pane("chat")
    parts = ["> Counted up and down.", "✓ `python3 check.py`", "all is well", "- down.txt (new) +325"]
    places = [chat.find(part) for part in [*parts, "- up.txt (new) +325", "Space i y", "```diff"]]
    assert -1 not in places and places == sorted(places) and "seq 325" not in chat and "first line" not in chat, chat

    helix.focus("chat")
    helix.act("Output of python3 check.py")
    helix.see("first line")


def test_typing_in_the_diff_holds_an_accept_back_once(home, model, start):
    draft, helix = drafted(home, model, start)
    helix.focus("chat")
    helix.normal("gg/\\+RATE = 2\rA345")
    helix.key("y")
    helix.normal("gg")
    helix.see("Typing in the diff does not change the draft.")
    helix.see_request(draft.TITLE)
    assert "RATE = 1" in helix.pane("code") and "Accepted" not in helix.screen()

    helix.key("y")
    helix.see("Accepted")
    helix.saved(draft.main, draft.NEW)
    assert model.requests.empty()


def test_one_key_accepts_new_files_and_a_hidden_buffer(home, model, start):
    home.write("shown.py", "shown = 1\n")
    home.write("hidden.py", "hidden = 1\n")
    helix = start("hidden.py", mode="draft")
    helix.open("shown.py")
    helix.ask("add files")
    model.next().call("Bash", command="sed -i s/1/2/ hidden.py; mkdir new; echo 'a = 1' > new/a.py; echo b > b.txt")
    model.next().say("Added.")
    helix.see_request("Draft of 3 files")

    helix.key("y")
    helix.see("Accepted")
    disk_holds(home, {"new/a.py": "a = 1\n", "b.txt": "b\n"}, helix.screen)
    assert "reload" not in helix.screen().lower()
    helix.open("hidden.py")
    helix.see_in_code("hidden = 2")
    helix.saved("hidden.py", "hidden = 2\n")


def test_a_drafted_file_has_definitions_and_errors(home, model, start):
    program("pyright-langserver")
    home.write("main.py", "print(1)\n")
    home.run("bufmate", "trust")
    helix = start("main.py", mode="draft")
    helix.ask("add a helper")
    files = {
        "helper.py": "\n\ndef double(n):\n    return 2 * n\n",
        "use.py": "from helper import double\n\ndouble(1)\n",
    }
    model.next().calls([("Write", {"file_path": name, "content": text}) for name, text in files.items()])
    model.next().say("Added.")
    helix.see_request("Draft of 2 files")

    helix.focus("chat")
    helix.act("Edit use.py in the draft")
    helix.see(IN_STATE_FOLDER)
    helix.normal("geomissing")
    helix.command("write")
    helix.see('"missing" is not defined')
    assert "could not be resolved" not in helix.screen()

    helix.normal("3gggd")
    helix.see(" 3:5")
    helix.command("echo %{buffer_name}")
    helix.see("in-draft/helper.py")

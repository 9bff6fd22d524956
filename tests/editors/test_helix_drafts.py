"""Drafts in real Helix."""

from harness import is_alive, wait_for
from helix import start_helix  # noqa: F401
from stories import DraftRefactor, SmallDraft, chat_titled, snapshot

TITLE = "Draft of 4 files"


def drafted(home, model, start):
    draft = SmallDraft(home)
    # Its output tells which text a check has run on.
    home.write("check.py", "print('ran with', open('edited.py').readlines()[-1])\n" + home.read("check.py"))
    draft.before = snapshot(home)
    helix = start(draft.edited, mode="draft")
    helix.ask("tidy up")
    draft.work(model)
    helix.see_request(TITLE)
    return draft, helix


def test_a_refactor_takes_one_question_while_the_user_types(home, model, start):
    refactor = DraftRefactor(home)
    helix = start("piece0.py", mode="draft")
    helix.normal(f"A{refactor.UNSAVED}")
    helix.ask("rename old to new")
    helix.focus("code")
    helix.normal("ggA")

    def type_more(text, expected):
        helix.type(text)
        helix.see_in_code(expected.splitlines()[0])

    refactor.work(model, type_more)
    helix.see_request("Draft of 6 files")
    helix.see(f"✓ `{refactor.TEST}`: exit code 0")
    assert "Risk" not in helix.screen() and "working…" not in helix.screen()

    refactor.typed += " more"
    type_more(" more", refactor.with_typing(refactor.OLD))
    helix.see(f"? `{refactor.TEST}`: exit code 0, but before a change to piece0.py")
    helix.see_in_code(" INS ")
    refactor.assert_untouched()

    helix.answer("Draft of 6 files", "Accept:")
    helix.see("Accepted")
    helix.see_no("# Waiting for you")
    helix.open("piece0.py")
    helix.see_in_code("TOTAL = new() + 0")
    helix.normal("u")
    helix.saved("piece0.py", refactor.with_typing(refactor.OLD))
    helix.normal("U")
    helix.saved("piece0.py", refactor.with_typing(refactor.NEW))
    refactor.saved_as(refactor.NEW, helix.screen)

    helix.send("/undo")
    helix.see("Reverted ")
    helix.command("write-all")
    refactor.saved_as(refactor.OLD, helix.screen)


def test_a_dropped_hunk_runs_the_checks_again_and_a_reply_goes_on(home, model, start):
    draft, helix = drafted(home, model, start)
    helix.see(f"✓ `{draft.PASSES}`: exit code 0")
    helix.see(f"✗ `{draft.FAILS}`: exit code 3")
    helix.focus("code")
    helix.normal("10gg")
    helix.key("d")
    wait_for(lambda: helix.screen().count("ran with last = 1") == 2, helix.screen)
    helix.see(f"✓ `{draft.PASSES}`: exit code 0")
    helix.see(f"✗ `{draft.FAILS}`: exit code 3")

    helix.send("show me")
    request = model.next()
    assert "show me" in request.news and "took this out of the draft" in request.news
    request.call("Bash", command="cat edited.py made.py")
    request = model.next()
    assert "first = 22" in request.result and "last = 1\nmade = 1" in request.result
    request.say("There.")
    helix.see_request(TITLE)
    draft.assert_untouched()


def test_a_draft_outlives_its_chat_window_and_is_discarded(home, model, start):
    draft, helix = drafted(home, model, start)
    helix.key("q")
    helix.see_no("# Waiting for you")
    helix.key("c")
    helix.see_request(TITLE)
    helix.answer(TITLE, "Discard:")
    helix.see("Discarded the draft")
    helix.see_no("# Waiting for you")
    helix.see_in_code("first = 1")
    draft.assert_untouched()


def test_a_draft_waits_across_a_restart(home, model, start):
    draft, helix = drafted(home, model, start)
    # A log's name ends in its server's process id.
    (log,) = home.path.glob(".local/state/bufmate/logs/*")
    helix.quit("qa!")
    wait_for(lambda: not is_alive(int(log.stem.split("-")[-1])), "the server to end")
    draft.assert_untouched()

    helix = start(draft.edited, setup=None)
    helix.compose("i", f"/resume {chat_titled(home, 'tidy up')}")
    helix.see_request(TITLE)
    helix.see(f"✗ `{draft.FAILS}`: exit code 3")
    helix.answer(TITLE, "Accept:")
    helix.see("Accepted")
    helix.command("write-all")
    draft.has_landed(helix.screen)

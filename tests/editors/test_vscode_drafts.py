"""Drafts in real VS Code. The tests share a project, so each has its own files."""

import re

from playwright.sync_api import expect
from stories import DraftRefactor, MendedDraft, SmallDraft, disk_holds, snapshot


def drafted(code, prefix):
    draft = SmallDraft(code.home, prefix)
    code.open(draft.edited)
    code.switch_mode("draft")
    code.send("Tidy up")
    draft.work(code.model)
    expect(code.approval).to_contain_text("Draft of 4 files")
    return draft


def run_of(code, command):
    return code.approval.locator(".run", has_text=command)


def expect_next_review(code):
    expect(code.transcript.locator(".user").last.locator("~ .approval").get_by_label("passed")).to_be_visible()


def edit_button(code, name):
    return code.approval.get_by_role("button", name=re.compile(rf"^Edit .*{name} in the draft"))


def expect_draft_tab(code, name):
    expect(code.page.locator(".tab.active .label-name")).to_have_text(f"{name} (draft)")
    expect(code.editor(f"in-draft/{name}")).to_contain_text(re.compile(r"Saving\sedits\sthe\sdraft"))
    code.expect_focus_in(f"in-draft/{name}")


def replace_line(code, line, text):
    code.press("Control+Home", *["ArrowDown"] * (line - 1), "Shift+End")
    code.page.keyboard.type(text)
    code.press("Control+s")


def accept(code):
    code.button("Accept").click()
    expect(code.button("Revert this turn")).to_be_visible()
    code.command("File: Save All Files")


def test_a_refactor_takes_one_question_while_the_user_types(code):
    refactor = DraftRefactor(code.home)
    code.switch_mode("draft")
    code.type_at_end_of_line("piece0.py", 1, refactor.UNSAVED)
    code.send("Rename old to new")
    code.type_at_end_of_line("piece0.py", 1, "")

    def type_more(text, expected):
        code.page.keyboard.type(text)
        code.expect_text("piece0.py", expected)

    refactor.work(code.model, type_more)
    expect(code.approval.locator("> header")).to_have_text("Draft of 6 files")
    expect(run_of(code, refactor.TEST)).to_have_text(f"✓{refactor.TEST} · exit code 0")
    expect(run_of(code, refactor.TEST)).to_be_in_viewport()
    expect(code.button("Accept")).to_be_in_viewport()
    expect(code.chat.locator(".progress")).to_be_hidden()
    expect(code.button("Revert this turn")).to_have_count(0)

    refactor.typed += " more"
    type_more(" more", refactor.with_typing(refactor.OLD))
    expect(run_of(code, refactor.TEST)).to_contain_text("outdated: exit code 0, but before a change to piece0.py")
    expect(code.status).to_contain_text("draft to review · 1 outdated")
    code.expect_focus_in("piece0.py")
    expect(code.page.locator(".tab")).to_have_count(1)
    refactor.assert_untouched()

    code.button("Accept").click()
    expect(code.button("Revert this turn")).to_be_visible()
    expect(code.chat.locator(".resolved > summary")).to_have_text(["You chose Accept: Draft of 6 files"])
    code.open("piece0.py")
    for key, text in [("Control+Home", refactor.NEW), ("Control+z", refactor.OLD), ("Control+y", refactor.NEW)]:
        code.press(key)
        code.expect_text("piece0.py", refactor.with_typing(text))
    code.command("File: Save All Files")
    refactor.saved_as(refactor.NEW)

    code.send("/undo")
    expect(code.transcript).to_contain_text("Reverted ")
    code.command("File: Save All Files")
    refactor.saved_as(refactor.OLD)


def test_hunks_and_files_are_viewed_and_left_out(code):
    draft = drafted(code, "left_")
    expect(run_of(code, draft.PASSES).get_by_label("passed")).to_be_visible()
    expect(run_of(code, draft.FAILS).get_by_label("failed")).to_be_visible()
    # The link of a file that only the draft has.
    code.transcript.locator(".tool").get_by_role("link", name=draft.made).click()
    diff = code.page.locator(".multiDiffEditor")
    for text in (r"made\s=\s1", r"gone\s=\s1", r"first\s=\s22"):
        expect(diff).to_contain_text(re.compile(text))
    expect(code.page.locator(".tab", has_text=draft.made)).to_have_count(0)

    report = "print(open('left_edited.py').read().split()[-1], os.path.exists('left_before.py'))"
    # From here on, a check's last line says which of the left-out parts it ran with.
    code.home.write("check.py", f"import os, sys\n\n{report}\nsys.exit(int(sys.argv[1]))\n")
    draft.before["check.py"] = snapshot(code.home)["check.py"]
    expect(run_of(code, draft.PASSES)).to_contain_text("outdated: exit code 0, but before a change to check.py")
    last_lines = code.approval.locator(".last-lines")
    code.button("Leave out the change at line 10").click()
    expect(code.approval.locator(".draft-files li", has_text=draft.edited)).to_contain_text("+1 −1")
    expect(last_lines).to_have_text(["1 False"] * 2)
    files = code.approval.locator(".changed-file")
    for left, name in enumerate([draft.made, draft.gone, draft.moved]):
        files.filter(has_text=name).get_by_text("Leave out file").click()
        expect(files).to_have_count(3 - left)
    expect(last_lines).to_have_text(["1 True"] * 2)
    expect(code.status).to_contain_text("draft to review · 1 failed, 1 passed")
    draft.assert_untouched()
    code.title_button("Accept Draft").click()
    expect(code.button("Revert this turn")).to_be_visible()
    expect(diff).to_be_hidden()
    code.command("File: Save All Files")
    texts = [draft.OLD.replace("first = 1", "first = 22"), None, "moved = 1\n", None, "gone = 1\n"]
    disk_holds(code.home, dict(zip(draft.names, texts, strict=True)))


def test_only_discard_discards_a_draft(code):
    draft = drafted(code, "discarded_")
    code.button("Open diff").click()
    code.title_button("Reply to Draft…").click()
    code.answer_input("What should change in the draft?", " ")
    expect(code.title_button("Reject Edit")).to_have_count(0)
    code.command("View: Close All Editors")
    expect(code.page.locator(".tab")).to_have_count(0)

    # The server answers in order, so the draft has outlived all of the above.
    code.send("/changes")
    expect(code.transcript.locator(".user").last).to_have_text("/changes")
    code.expect_idle()
    expect(code.status).to_contain_text("draft to review · 1 failed, 1 passed")
    expect(code.chat.locator(".resolved")).to_have_count(0)

    code.approval.get_by_label("Reply").fill("half a thought")
    code.button("Discard").click()
    expect(code.transcript).to_contain_text("Discarded the draft")
    expect(code.approval).to_have_count(0)
    assert code.model.requests.empty()
    draft.assert_untouched()


def test_a_reply_goes_on_in_the_same_draft(code):
    draft = drafted(code, "replied_")
    code.approval.get_by_label("Reply").fill("Show me")
    code.press("Enter")
    request = code.model.next()
    assert "Show me" in request.news
    expect(code.chat.locator(".progress")).to_be_visible()
    request = code.call(request, "Bash", command=f"cat {draft.made}")
    assert "made = 1" in request.result
    request.say("There.")
    expect(code.approval).to_contain_text("Draft of 4 files")
    draft.assert_untouched()
    accept(code)
    draft.has_landed()


def test_a_draft_waits_across_a_restart_and_a_reload(code):
    draft = drafted(code, "restarted_")

    def restart():
        with code.restarting():
            code.command("bufmate: Restart Server")

    def reload():
        with code.page.expect_event("load"):
            code.command("Developer: Reload Window")

    def resume():
        code.new_chat()
        expect(code.status).to_contain_text("1 to review in other chats")
        code.title_button("Resume Chat…").click()
        code.pick("Tidy up")

    for action in (restart, reload, resume):
        action()
        expect(code.status).to_contain_text("draft to review")
        expect(code.approval).to_have_count(1)
        expect(run_of(code, draft.FAILS)).to_contain_text("exit code 3")
        expect(code.chat.locator(".resolved")).to_have_count(0)
    draft.assert_untouched()
    accept(code)
    draft.has_landed()


def test_an_overlap_is_noted_and_asks_as_an_ordinary_question(code):
    draft = drafted(code, "overlap_")
    code.type_at_end_of_line(draft.edited, 1, "9")
    deletes_untracked = f"It takes your uncommitted work out of {draft.gone}."
    overlaps = f"You have changed the same lines of {draft.edited}."
    expect(code.approval.locator(".note")).to_have_text([deletes_untracked, overlaps])
    code.button("Accept").click()
    expect(code.approval.get_by_label("Reject with a reason")).to_be_visible()
    expect(code.status).to_contain_text("waiting for you")
    draft.assert_untouched()
    code.button("Use the draft's lines").click()
    code.expect_text(draft.edited, draft.NEW)
    expect(code.button("Revert this turn")).to_be_visible()


def test_a_draft_is_mended_by_hand_without_the_model(code, tmp_path):
    draft = MendedDraft(code.home, "mended_")
    code.switch_mode("draft")
    code.send("Raise the rate")
    draft.work(code.model)
    check, files = run_of(code, draft.CHECK), code.approval.locator(".draft-files li")
    expect(code.approval.locator("> header")).to_have_text(draft.TITLE)
    expect(check.get_by_label("passed")).to_be_in_viewport()
    expect(code.transcript.get_by_text(draft.SUMMARY)).to_have_count(1)
    expect(files).to_have_count(10)
    expect(files.filter(has_text=draft.main)).to_contain_text("+2 −2")
    others = code.approval.locator(".other-commands")
    expect(others.get_by_text("sed -i")).to_be_hidden()
    others.get_by_text("1 other command").click()
    expect(others.get_by_text("sed -i")).to_be_visible()
    others.get_by_text("1 other command").click()

    code.button("Leave out the change at line 10").click()
    expect(check.get_by_label("failed")).to_be_visible()
    expect(code.approval.locator(".last-lines")).to_contain_text(draft.FAILURE)
    code.approval.get_by_role("button", name="Whole output of").click()
    expect(code.page.locator(".editor-instance")).to_contain_text("Traceback")

    code.button("Open diff").click()
    diff = code.page.locator(".multiDiffEditor")
    expect(diff).to_contain_text(re.compile(r"RATE\s=\s2"))
    code.page.screenshot(path=tmp_path / "failed.png")
    edit_button(code, draft.main).click()
    expect_draft_tab(code, draft.main)
    replace_line(code, 10, draft.MENDED_LINE)
    expect(check.get_by_label("passed")).to_be_visible()
    expect(code.approval.locator(".change-set")).to_contain_text(f"+{draft.MENDED_LINE}")
    code.page.screenshot(path=tmp_path / "mended.png")
    code.page.get_by_role("tab", name=re.compile("^Draft")).click()
    expect(diff).to_contain_text(re.compile(r"LIMIT\s=\sRATE"))
    assert code.home.read(draft.main) == draft.OLD

    accept(code)
    draft.has_landed()
    expect(code.page.locator(".tab", has_text="(draft)")).to_have_count(0)
    assert code.model.requests.empty()


def test_a_drafted_file_has_definitions_and_errors(code):
    code.home.write("shop_prices.py", "TAX = 1\n")
    code.home.write("shop_stock.py", "COUNT = 1\n")
    code.home.run("bufmate", "trust")
    code.switch_mode("draft")
    cart = "from shop_prices import price\nfrom shop_stock import COUNT\n\ntotal = COUNT * price\n"
    request = code.call(code.ask("Add a cart"), "Bash", command="echo 'price = 2' >> shop_prices.py")
    code.call(request, "Write", file_path="shop_cart.py", content=cart).say("Added.")
    expect(code.status).to_contain_text("draft to review · not tested")
    expect(code.approval).to_contain_text(re.compile("not tested", re.IGNORECASE))
    code.button("Open diff").click()
    diff = code.page.locator(".multiDiffEditor")
    diff.locator(".view-line", has_text="total").click()
    code.title_button("Edit File in Draft").click()
    expect_draft_tab(code, "shop_cart.py")

    replace_line(code, 3, "print(missing)")
    errors = code.editor("shop_cart.py").locator(".squiggly-error")
    expect(errors).to_have_count(1)
    code.press("F8")
    expect(code.editor("shop_cart.py").locator(".marker-widget")).to_contain_text('"missing" is not defined')
    code.press("Escape")
    replace_line(code, 3, "print(COUNT)")
    expect(errors).to_have_count(0)

    # Only the draft defines this name.
    code.press("Control+Home", "End", "ArrowLeft", "F12")
    expect_draft_tab(code, "shop_prices.py")
    expect(code.page.locator('[id="status.editor.selection"]')).to_contain_text("Ln 2,")

    code.open("shop_prices.py")
    code.command("bufmate: Edit File in Draft")
    expect_draft_tab(code, "shop_prices.py")
    code.command("bufmate: Edit Another File in Draft…")
    code.pick("shop_cart.py")
    expect_draft_tab(code, "shop_cart.py")
    assert code.model.requests.empty()


def test_a_file_that_an_edit_brings_back_joins_the_open_diff(code):
    draft = drafted(code, "joined_")
    edit_button(code, draft.edited).click()
    expect_draft_tab(code, draft.edited)
    code.button(f"Leave out {draft.edited}").click()
    code.expect_text(f"in-draft/{draft.edited}", draft.OLD)
    code.button("Open diff").click()
    diff = code.page.locator(".multiDiffEditor")
    expect(diff).to_contain_text(draft.made)
    expect(diff).not_to_contain_text(draft.edited)
    code.page.locator(".tab", has_text="(draft)").click()
    expect_draft_tab(code, draft.edited)
    replace_line(code, 1, "first = 333")
    expect(edit_button(code, draft.edited)).to_be_visible()
    code.page.get_by_role("tab", name=re.compile("^Draft")).click()
    expect(diff).to_contain_text(re.compile(r"first\s=\s333"))


def test_a_discarded_draft_is_restored_and_deleting_its_chat_asks(code):
    draft = drafted(code, "restored_")
    code.button("Discard").click()
    code.button("Restore").click()
    expect(code.approval.locator(".summary")).to_have_text("Drafted.")
    expect(code.button("Restore")).to_have_count(0)
    code.button("Open diff").click()
    code.title_button("Discard Draft").click()
    expect(code.approval).to_have_count(0)
    code.toast("Discarded the draft.").get_by_role("button", name="Restore").click()
    expect(code.approval).to_contain_text("Draft of 4 files")

    def delete(answer):
        dialog = code.page.get_by_role("dialog")
        code.command("bufmate: Delete Chat…")
        dialog.get_by_role("button", name="Delete", exact=True).click()
        expect(dialog.filter(has_text="This chat has a draft")).to_be_visible()
        dialog.get_by_role("button", name=answer).click()

    delete("Cancel")
    expect(code.approval).to_contain_text("Draft of 4 files")
    delete("Delete Both")
    expect(code.transcript).to_be_empty()
    draft.assert_untouched()


def test_next_change_goes_past_new_moved_and_deleted_files(code):
    draft = drafted(code, "stepped_")
    tab = code.page.locator(".tab.active .label-name")
    stops = [draft.gone, f"{draft.made} (proposed)", draft.moved, draft.edited]
    code.open(draft.edited)
    code.press("Control+End")
    for name in stops:
        code.command("bufmate: Next Change")
        expect(tab).to_have_text(name)
    for name in reversed(stops[:-1]):
        code.command("bufmate: Previous Change")
        expect(tab).to_have_text(name)


def test_accepting_asks_when_a_check_has_begun_to_fail(code):
    draft = MendedDraft(code.home, "broken_")
    code.switch_mode("draft")
    code.send("Raise the rate")
    draft.work(code.model)
    expect(run_of(code, draft.CHECK).get_by_label("passed")).to_be_visible()
    code.home.write("check.py", "raise SystemExit('broken since')\n")
    expect(run_of(code, draft.CHECK).get_by_label("outdated")).to_be_visible()
    code.button("Accept").click()
    expect(code.approval).to_contain_text("broken since")
    code.button("Keep the draft").click()
    expect(run_of(code, draft.CHECK).get_by_label("failed")).to_be_visible()
    expect(code.button("Accept without waiting")).to_have_count(0)
    assert code.home.read(draft.main) == draft.OLD


def test_checks_are_run_again_kept_and_not_waited_for(code):
    """It comes last, because the check that it keeps would run on the other tests' drafts."""
    code.home.write("kept.py", "size = 1\n")
    # The check runs for as long as the project's file asks it to.
    code.home.write("check.py", "import signal\n\nif 'hang' in open('pace.txt').read():\n    signal.pause()\n")
    code.home.write("pace.txt", "quick\n")
    code.switch_mode("draft")
    request = code.call(code.ask("Grow"), "Bash", command="sed -i s/1/2/ kept.py")
    code.call(request, "Bash", command="python3 check.py").say("Grown.")
    reply = code.transcript.get_by_label("Reply", exact=True)
    reply.fill("half a reply")
    code.button("Run again").click()
    expect(code.transcript.locator(".user").last).to_have_text("/check")
    expect_next_review(code)
    expect(reply).to_have_value("half a reply")
    expect(code.button("Accept without waiting")).to_have_count(0)
    code.button("Keep checks").click()
    expect(code.transcript.locator(".user").last).to_have_text("/check keep")
    expect_next_review(code)
    expect(code.button("Keep checks")).to_have_count(0)

    code.home.write("pace.txt", "hang\n")
    expect(code.approval.get_by_role("button", name="Accept without waiting")).to_be_visible()
    edit_button(code, "kept.py").click()
    expect_draft_tab(code, "kept.py")
    replace_line(code, 1, "size = 3")
    expect(run_of(code, "check.py")).to_contain_text("running…")
    code.button("Accept").click()
    expect(code.approval).to_have_count(0)
    code.button("Accept without waiting").click()
    expect(code.button("Revert this turn")).to_be_visible()
    code.command("File: Save All Files")
    disk_holds(code.home, {"kept.py": "size = 3\n"})
    assert code.model.requests.empty()

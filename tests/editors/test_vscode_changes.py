"""Change sets and rewrite in place in real VS Code. The tests share a project, so each has its own files."""

import re

from playwright.sync_api import expect
from stories import Refactor, disk_holds

GAP = "same\n" * 8


def read(code, request, names):
    request.calls([("Read", {"file_path": name}) for name in names])
    return code.model.next()


def write(request, files):
    request.calls([("Write", {"file_path": name, "content": text}) for name, text in files.items()])


def change_and_type_over(code, names):
    for name in names:
        code.home.write(name, "old\n")
    code.switch_mode("edit")
    write(read(code, code.ask("Change"), names), dict.fromkeys(names, "new text\n"))
    code.finish(code.model.next())
    for name in names:
        code.type_at_end_of_line(name, 1, "")
        code.press("ArrowLeft", "ArrowLeft", "x")
        expect(code.lens(name, "Reject (has your typing)")).to_be_visible()


def rewrite(code, instruction):
    code.answer_input("What should change?", instruction)
    return code.model.next()


def test_a_refactor_takes_five_questions_and_five_clicks(code):
    refactor = Refactor(code.home)
    request = read(code, code.ask("Rename old to new"), refactor.names)
    clicks = 0
    for title, calls in refactor.replies():
        request.calls(calls)
        expect(code.approval.locator("> header")).to_contain_text(title)
        request = code.choose("Allow once")
        clicks += 1
    refactor.is_done(request)
    code.finish(request)
    assert code.chat.locator(".resolved").count() <= 5 and clicks <= 8


def test_a_file_and_a_hunk_are_left_out_of_a_change_set(code):
    old, new = f"one\n{GAP}two\n", f"ONE\n{GAP}TWO\n"
    names = ["set_a.txt", "set_b.txt", "set_c.txt"]
    for name in names:
        code.home.write(name, old)
    write(read(code, code.ask("Shout"), names), dict.fromkeys(names, new))
    files = code.approval.locator(".changed-file")
    expect(files.locator("header b")).to_have_text(names)

    code.button("Leave out set_b.txt").click()
    expect(files.locator("header b")).to_have_text(["set_a.txt", "set_c.txt"])
    code.button("Open diff").click()
    diff = code.page.locator(".multiDiffEditor")
    expect(diff).to_contain_text("set_c.txt")
    expect(diff).not_to_contain_text("set_b.txt")
    expect(diff.get_by_text("TWO", exact=True)).to_have_count(2)
    files.last.get_by_role("button", name="Leave out the change at line 10").click()
    expect(files.last).not_to_contain_text("TWO")
    expect(diff.get_by_text("TWO", exact=True)).to_have_count(1)

    code.title_button("Accept Edit").click()
    code.finish(code.model.next())
    expect(diff).to_be_hidden()
    disk_holds(code.home, dict(zip(names, [new, old, f"ONE\n{GAP}two\n"], strict=True)))


def test_all_edits_are_allowed_and_commands_still_ask(code):
    code.ask("Make").call("Write", file_path="first_made.py", content="one = 1\n")
    choice = code.approval.get_by_role("button", name="Always allow")
    expect(choice.locator(".rule")).to_have_text("Write(./first_made.py)")
    expect(choice).to_have_text(re.compile(r"^[^(]+ Write\(\./first_made\.py\)$"))
    request = code.choose("Allow all edits")
    code.call(request, "Write", file_path="second_made.py", content="two = 2\n").call("Bash", command="touch asked")
    code.finish(code.choose("Allow once"))


def test_the_diff_and_the_card_follow_a_rejected_hunk(code):
    code.home.write("three.txt", f"one\n{GAP}two\n{GAP}three\n")
    code.open("three.txt")
    write(read(code, code.ask("Shout"), ["three.txt"]), {"three.txt": f"ONE\n{GAP}TWO\n{GAP}THREE\n"})
    views = [code.page.locator(".monaco-diff-editor"), code.approval]
    for view in views:
        expect(view).to_contain_text("ONE")
    code.top_lens("three.txt", "Reject", of=3).click()
    for view in views:
        expect(view).not_to_contain_text("ONE")
        expect(view).to_contain_text("TWO")
    code.finish(code.choose("Allow once"))
    code.expect_text("three.txt", f"one\n{GAP}TWO\n{GAP}THREE\n")


def test_a_turn_that_changed_nothing_offers_no_revert(code):
    code.ask("Look").call("Bash", command="python3 -c pass")
    code.finish(code.choose("Allow once"))
    expect(code.button("Revert this turn")).to_have_count(0)


def test_a_reverts_question_has_a_diff(code):
    change_and_type_over(code, ["__reverted__.txt"])
    code.button("Revert this turn").click()
    code.button("Open diff").click()
    expect(code.page.locator('.monaco-editor[data-uri^="bufmate-proposal"]').last).to_contain_text("new texxt")
    code.title_button("Accept Edit").click()
    expect(code.transcript).to_contain_text("Reverted __reverted__.txt")
    expect(code.page.locator(".tab", has_text="proposed")).to_have_count(0)
    code.expect_text("__reverted__.txt", "old\n")


def test_rejecting_over_typing_asks_once_in_the_new_chat(code):
    names = ["mixed_a.txt", "mixed_b.txt"]
    change_and_type_over(code, names)
    code.new_chat()
    code.button("Reject all").click()
    for name in names:
        expect(code.approval).to_contain_text(name)
    code.approval.locator(".primary").click()
    for name in names:
        code.open(name)
        code.expect_text(name, "old\n")
    expect(code.approval).to_have_count(0)
    expect(code.status).not_to_contain_text("waiting")


def test_creating_a_file_logs_no_error(code):
    code.ask("Make").call("Write", file_path="created.ts", content="export const made = 1;\n")
    request = code.choose("Allow once")
    code.finish(request)
    logs = [*code.home.path.glob("vscode/logs/**/bufmate.log"), *code.home.path.glob(".local/state/bufmate/logs/*")]
    assert logs
    for text in [request.result, code.transcript.text_content(), *(log.read_text() for log in logs)]:
        assert "nonexistent" not in text


def test_rewrite_in_place_with_typing_meanwhile_and_one_undo(code):
    code.home.write("rewritten.py", "# top\ndef add(a, b):\n    return a - b\n")
    code.command("View: Show Explorer")
    code.type_at_end_of_line("rewritten.py", 3, "  # unsaved")
    code.press("Control+k", "i")
    request = rewrite(code, "Fix the sign")
    assert "Fix the sign" in request.news and "# unsaved" in request.news and not request.body.get("tools")
    expect(code.lens("rewritten.py", "Stop (Ctrl+K X)")).to_be_visible()

    code.expect_focus_in("rewritten.py")
    code.press("Control+Home", "End")
    code.page.keyboard.type("\n# typed")
    request.say("```python\n    return a + b\n```")
    expect(code.lens("rewritten.py", "Accept (Ctrl+K Y)")).to_be_visible()
    expect(code.page.locator(".monaco-diff-editor")).to_contain_text("a + b")
    code.page.keyboard.type(" on")
    code.press("Control+k", "y")
    start = "# top\n# typed on\ndef add(a, b):\n"
    code.expect_text("rewritten.py", f"{start}    return a + b\n")
    expect(code.lens("rewritten.py", "Keep")).to_be_visible()
    expect(code.proposal).to_have_count(0)
    expect(code.page.locator(".part.sidebar .title-label")).to_contain_text("Explorer")
    code.press("Control+z")
    code.expect_text("rewritten.py", f"{start}    return a - b  # unsaved\n")
    code.wait_until_ready()


def test_a_rewrite_is_stopped_followed_up_and_rejected(code):
    code.home.write("followed.txt", "one\ntwo\n")
    code.type_at_end_of_line("followed.txt", 1, "")
    code.press("Shift+Home")
    code.code_action("followed.txt", "Rewrite")
    rewrite(code, "Slowly").stream("half")
    code.lens("followed.txt", "Stop (Ctrl+K X)").click()
    code.expect_idle()

    code.command("bufmate: Rewrite in Place…")
    rewrite(code, "Shout").say("ONE")
    code.lens("followed.txt", "Follow up…").click()
    request = rewrite(code, "Louder")
    assert "ONE" in str(request.body)
    request.say("ONE!")
    expect(code.approval).to_contain_text("ONE!")
    code.lens("followed.txt", "Reject (Ctrl+K N)").click()
    code.expect_idle()
    code.expect_text("followed.txt", "one\ntwo\n")
    expect(code.editor("followed.txt").locator(".codelens-decoration a")).to_have_count(0)


def test_a_rewrite_that_fails_says_why(code):
    code.home.write("unchanged.txt", "one\n")
    code.open("unchanged.txt")
    code.press("Control+k", "i")
    rewrite(code, "Improve").say("one")
    expect(code.toast("left it as it is")).to_be_visible()
    expect(code.editor("unchanged.txt").locator(".codelens-decoration a")).to_have_count(0)

"""Reverts, restarts and a chat's life in real VS Code. The tests share a project, so each has its own files."""

import pytest
from harness import is_alive, wait_for
from playwright.sync_api import expect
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


def edit(code, request, name):
    request = code.call(request, "Read", file_path=name)
    return code.call(request, "Edit", file_path=name, old_string="two = 2", new_string="two = 22")


@pytest.mark.parametrize(("command", "moved"), [("mv {a} {b}", SAVED), ("rm {a}", None)], ids=["mv", "rm"])
def test_a_revert_brings_back_an_open_file(code, command, moved):
    a, b = f"{command[:2]}_a.py", f"{command[:2]}_b.py"
    tracked_file(code.home, a)
    code.open(a)
    code.ask("Tidy up").call("Bash", command=command.format(a=a, b=b))
    code.finish(code.choose("Allow once"))
    assert on_disk(code.home, a, b) == [None, moved]

    code.command("bufmate: Revert Last Turn")
    expect(code.approval).to_contain_text(REVERT_QUESTION)
    code.approval.get_by_role("button", name="Approve").click()
    expect(code.transcript).to_contain_text(f"Reverted {a}")
    assert on_disk(code.home, a, b) == [SAVED, None]
    code.expect_text(a, SAVED)

    code.type_at_end_of_line(a, 3, "")
    for key, text in [("4", SAVED.replace("3", "34")), ("Backspace", SAVED)]:
        code.press(key)
        code.expect_text(a, text)
        code.press("Control+s")
        disk_holds(code.home, {a: text, b: None})
        expect(code.page.locator(".tab.dirty")).to_have_count(0)

    code.command("bufmate: Redo Reverted Changes")
    expect(code.transcript).to_contain_text("Redid ")
    assert on_disk(code.home, a, b) == [None, moved]


def test_an_unsaved_edit_is_still_the_agents_after_a_reload(code):
    tracked_file(code.home, "reloaded.py")
    code.open("reloaded.py")
    code.switch_mode("edit")
    code.finish(edit(code, code.ask("Change it"), "reloaded.py"))
    expect(code.lens("reloaded.py", "Keep")).to_be_visible()
    code.command("View: Show Explorer")
    with code.page.expect_event("load"):
        code.command("Developer: Reload Window")
    expect(code.lens("reloaded.py", "Keep")).to_be_visible()
    code.expect_text("reloaded.py", EDITED)
    assert code.home.read("reloaded.py") == SAVED

    code.wait_until_ready()
    request = code.ask("Run it")
    assert "two = 22" not in request.news
    request = code.call(request, "Bash", command="cat reloaded.py")
    assert "two = 22" in request.result and code.home.read("reloaded.py") == EDITED
    code.finish(request)


def lose_edits(code, names):
    """The buffers go while no server runs, because one that sees them go takes it for the user's decision."""
    code.switch_mode("edit")
    request = code.ask("Change them")
    for name in names:
        code.home.write(name, f"# {name}\n{SAVED}")
        code.open(name)
        request = edit(code, request, name)
    code.finish(request)
    code.configure({"bufmate.server.path": str(code.home.path / "missing")})
    expect(code.chat.locator(".problem")).to_be_visible()
    for name in names:
        code.open(name)
        code.command("View: Revert and Close Editor")
        expect(code.page.locator(".tab", has_text=name)).to_have_count(0)
    code.command("Notifications: Clear All Notifications")
    code.configure({})


def test_each_lost_file_has_a_diff_that_restores_it_or_leaves_it_out(code):
    def open_diff(name):
        expect(code.approval).to_contain_text(f"Restore unsaved edits to {name}")
        expect(code.proposal).to_have_count(0)
        code.button("Open diff").click()
        expect(code.proposal).to_contain_text(name)
        lines = code.page.locator('.monaco-editor[data-uri^="bufmate-proposal"] .view-line')
        expect(lines).to_contain_text([f"# {name}", "-two = 2", "+two = 22"])

    lose_edits(code, ["lost_a.py", "lost_b.py"])
    open_diff("lost_a.py")
    # Closing it answers nothing.
    code.command("View: Close All Editors")
    open_diff("lost_a.py")
    code.title_button("Accept Edit").click()
    expect(code.transcript).to_contain_text("The unsaved edits to lost_a.py are back.")

    open_diff("lost_b.py")
    code.title_button("Reject Edit").click()
    expect(code.transcript).to_contain_text("The unsaved edits to lost_b.py were left out.")
    code.expect_idle()
    expect(code.proposal).to_have_count(0)
    files = {"lost_a.py": f"# lost_a.py\n{EDITED}", "lost_b.py": f"# lost_b.py\n{SAVED}"}
    disk_holds(code.home, files)
    for name, text in files.items():
        code.open(name)
        code.expect_text(name, text)

    # Neither is offered again, which would come before the model is asked.
    code.finish(code.ask("Go on"))


def test_save_writes_the_agents_edit(code):
    tracked_file(code.home, "saved.py")
    code.open("saved.py")
    code.switch_mode("edit")
    code.finish(edit(code, code.ask("Change it"), "saved.py"))
    assert code.home.read("saved.py") == SAVED
    code.command("bufmate: Save the Agent's Edits")
    expect(code.page.locator(".tab.dirty")).to_have_count(0)
    assert code.home.read("saved.py") == EDITED


def test_a_new_chat_stops_the_jobs_of_the_last_and_unlocks_it(code):
    code.ask("Serve").call("Bash", command="echo $$ > pid; exec tail -f /dev/null", run_in_background=True)
    code.finish(code.choose("Allow once"))
    job = int(wait_for(lambda: on_disk(code.home, "pid")[0], "the job"))
    code.new_chat()
    expect(code.toast("stopped 1 job")).to_be_visible()
    wait_for(lambda: not is_alive(job), "the job to end")
    code.home.run("bufmate", "chats", "delete", chat_titled(code.home, "Serve"))


def test_a_message_just_after_stop_starts_a_turn(code):
    code.ask("First").stream("Half an ans")
    expect(code.transcript).to_contain_text("Half an ans")
    code.prompt.fill("Second")
    code.press("Escape", "Enter")
    request = code.model.next()
    expect(code.transcript.locator(".user").last).to_have_text("Second")
    expect(code.chat.get_by_role("button", name="Stop", exact=True)).to_be_visible()
    code.finish(request)
    expect(code.transcript.locator("> :not(template)")).to_have_text(
        ["First", "Half an ans", "Stopped", "Second", "Done.", ""]
    )


def test_a_scheduled_turn_is_watched_and_stopped(code):
    code.configure({"bufmate.mode": "edit"})
    tracked_file(code.home, "scheduled.py")
    code.open("scheduled.py")
    request = code.ask("Hello")
    schedule_is_due(code.home, "Tidy up")
    code.finish(request)
    request = edit(code, code.model.next(), "scheduled.py")
    request.stream("Tidying")
    expect(code.lens("scheduled.py", "Keep")).to_be_visible()
    expect(code.transcript).not_to_contain_text("Tidy")

    # The toast may have gone by now.
    code.command("Notifications: Show Notifications")
    notification = code.page.locator(".notifications-center .monaco-list-row", has_text="a schedule is running")
    notification.get_by_role("button", name="Resume Chat").click()
    request.stream(" some more")
    expect(code.transcript).to_contain_text("Tidying some more")
    expect(code.chat.get_by_role("button", name="Stop", exact=True)).to_be_visible()
    code.command("Notifications: Clear All Notifications")

    code.new_chat()
    code.command("bufmate: Stop")
    expect(code.toast("Scheduled: Tidy up: cancelled")).to_be_visible()
    expect(code.transcript).to_be_empty()


def test_a_patch_is_approved_and_reverted(code):
    patch = Patch(code.home)
    code.type_at_end_of_line("before.py", 3, "  # mine")
    code.ask("Tidy up").call("ApplyPatch", input=patch.text)
    for name in ("before.py", "after.py", "edited.py", "made.py", "gone.py"):
        expect(code.approval).to_contain_text(name)
    request = code.choose("Allow once")
    patch.has_landed(request.result)
    code.finish(request)
    code.open("after.py")
    code.expect_text("after.py", patch.typed)
    disk_holds(code.home, {"after.py": SAVED, "edited.py": EDITED, "made.py": "made = 1\n"})

    code.command("bufmate: Revert Last Turn")
    expect(code.approval).to_contain_text("delete made.py")
    code.approval.get_by_role("button", name="Approve").click()
    expect(code.transcript).to_contain_text("Reverted ")
    code.command("bufmate: Save the Agent's Edits")
    patch.is_reverted()
    code.open("before.py")
    code.expect_text("before.py", patch.typed)

"""The extension in real VS Code."""

import json
import re

import pytest
from harness import BUFMATE, wait_for
from playwright.sync_api import expect


def read_and_edit(code, request, name, old, new):
    code.call(request, "Read", file_path=name).call("Edit", file_path=name, old_string=old, new_string=new)


@pytest.mark.parametrize("auto_save", ["off", "afterDelay"])
def test_story(code, auto_save):
    code.configure({"files.autoSave": auto_save, "files.autoSaveDelay": 200})
    module = f"calc_{auto_save}"
    calc, check = f"{module}.py", f"check_{auto_save}.py"
    code.home.write(calc, "def add(a, b):\n    return a - b\n")
    code.type_at_end_of_line(calc, 1, "  # mine")
    if auto_save != "off":
        wait_for(lambda: "# mine" in code.home.read(calc), "auto-save")

    request = code.ask("Fix add")
    assert "Fix add" in request.news and calc in request.news
    request = code.call(request, "Read", file_path=calc)
    assert "# mine" in request.result

    request.call("Edit", file_path=calc, old_string="a - b", new_string="a + b")
    expect(code.page.locator(".monaco-diff-editor")).to_contain_text("a + b")
    code.title_button("Accept Edit").click()
    request = code.model.next()
    fixed = "def add(a, b):  # mine\n    return a + b\n"
    code.expect_text(calc, fixed)
    expect(code.proposal).to_have_count(0)

    request.call("Edit", file_path=calc, old_string="def add", new_string="def plus")
    code.title_button("Reject Edit").click()
    request = code.model.next()
    assert "declined" in request.result
    code.expect_text(calc, fixed)

    request.call("Write", file_path=check, content=f"from {module} import add\nprint('sum is', add(2, 3))\n")
    request = code.choose("Allow once")

    request.call("Bash", command=f"python3 -B {check}")
    expect(code.approval.locator(".detail")).to_have_text(f"python3 -B {check}")
    code.approval.get_by_role("button", name="Allow once").click()
    if auto_save == "off":
        expect(code.approval).to_contain_text(f"Save {calc}")
        assert "# mine" not in code.home.read(calc)
        code.approval.get_by_role("button", name="Allow once").click()
    request = code.model.next()
    assert "sum is 5" in request.result

    request.call("Bash", command=f"echo '# from a command' >> {calc}")
    request = code.choose("Allow once")
    request.call("Edit", file_path=calc, old_string="a + b", new_string="b + a")
    request = code.choose("Allow once")
    code.expect_text(calc, "def add(a, b):  # mine\n    return b + a\n# from a command\n")

    request.call("Bash", command="echo start''ed; python3 -c 'import signal; signal.pause()'")
    code.approval.get_by_role("button", name="Allow once").click()
    expect(code.chat.locator(".tool.running .output")).to_contain_text("started")
    code.stop()
    expect(code.transcript).to_contain_text("Stopped")
    expect(code.chat.locator(".usage")).to_contain_text("out")

    code.open(calc)
    code.press("Control+z")
    code.expect_text(calc, fixed + "# from a command\n")


def test_typing_goes_on_through_a_stream_a_proposal_and_an_edit(code):
    code.home.write("typed.txt", "top\n\n\n\nmine:\n")
    code.home.write("elsewhere.ts", "export const n = 1;\n")
    request = code.ask("Talk")
    code.type_at_end_of_line("typed.txt", 5, "")
    words = [f" w{number}" for number in range(20)]
    for word in words:
        request.stream(word)
        code.page.keyboard.type(word)
    expect(code.transcript).to_contain_text("".join(words))

    read_and_edit(code, request, "typed.txt", "top", "TOP")
    expect(code.proposal).to_be_visible()
    code.page.keyboard.type(" yes\n")
    code.expect_focus_in("typed.txt")
    expect(code.approval).to_be_visible()

    request = code.choose("Allow everything")
    expect(code.proposal).to_have_count(0)
    code.type_at_end_of_line("typed.txt", 6, "a")
    read_and_edit(code, request, "elsewhere.ts", "1", "2")
    code.page.keyboard.type("bcdefgh", delay=30)
    request = code.model.next()
    expect(code.page.locator(".tab", has_text="elsewhere.ts")).to_be_visible()
    request.call("Edit", file_path="typed.txt", old_string="TOP", new_string="TOP\nsecond")
    code.page.keyboard.type("ijklmnop", delay=30)
    code.finish(code.model.next())
    code.page.keyboard.type("q")
    code.expect_text("typed.txt", f"TOP\nsecond\n\n\n\nmine:{''.join(words)} yes\nabcdefghijklmnopq\n")


def test_each_answer_to_an_approval(code):
    def made(name):
        return (code.home.project / name).exists()

    request = code.ask("Touch things")
    request.call("Bash", command="touch once")
    expect(code.approval).to_contain_text("risk")
    expect(code.status).to_contain_text("waiting for you")
    request = code.choose("Allow once")
    assert made("once")

    request.call("Bash", command="touch once")
    request = code.choose(re.compile(r"in this chat Bash\(touch once"))
    request = code.call(request, "Bash", command="touch once")

    request.call("Bash", command="touch always")
    request = code.choose("Always allow")

    request.call("Bash", command="touch denied")
    expect(code.approval).to_contain_text("touch denied")
    code.command("bufmate: Go to Pending Approval")
    expect(code.approval).to_be_focused()
    code.press("Enter", *["Tab"] * (code.approval.get_by_role("button").count() + 1))
    code.page.keyboard.type("not that name\n")
    request = code.model.next()
    assert "not that name" in request.result and not made("denied")
    expect(code.prompt).to_be_focused()
    code.finish(request)

    code.new_chat()
    (code.home.project / "always").unlink()
    request = code.call(code.ask("Again"), "Bash", command="touch always")
    assert made("always")
    request.call("Bash", command="touch once")
    request = code.choose("Allow everything")
    code.finish(code.call(request, "Bash", command="touch anything"))
    assert made("anything")


def test_an_edit_waits_while_buffer_and_disk_disagree(code):
    code.home.write("waits.txt", "old\n")
    code.type_at_end_of_line("waits.txt", 2, "mine")
    code.call(code.ask("Edit"), "Read", file_path="waits.txt").call("Bash", command="echo more >> waits.txt")
    code.choose("Allow once").call("Edit", file_path="waits.txt", old_string="old", new_string="new")
    expect(code.approval).to_contain_text("Reload waits.txt")
    expect(code.approval.get_by_role("button")).to_have_count(1)
    request = code.choose("Skip")
    assert "Not applied" in request.result
    code.expect_text("waits.txt", "old\nmine")
    code.finish(request)


def test_closing_the_diff_rejects(code):
    code.home.write("closed.txt", "old\n")
    code.open("closed.txt")
    read_and_edit(code, code.ask("Edit"), "closed.txt", "old", "new")
    code.proposal.click(button="middle")
    request = code.model.next()
    assert "declined" in request.result
    code.expect_text("closed.txt", "old\n")
    code.finish(request)


def test_one_hunk_of_a_proposal_can_be_left_out(code):
    middle = "same\n" * 8
    code.home.write("hunks.txt", f"one\n{middle}two\n")
    code.open("hunks.txt")
    request = code.call(code.ask("Edit"), "Read", file_path="hunks.txt")
    request.call("Write", file_path="hunks.txt", content=f"ONE\n{middle}TWO\n")
    expect(code.proposal).to_be_visible()
    code.top_lens("hunks.txt", "Reject", of=2).click()
    expect(code.lens("hunks.txt", "Accept")).to_have_count(1)
    code.lens("hunks.txt", "Accept").click()
    code.finish(code.model.next())
    code.expect_text("hunks.txt", f"one\n{middle}TWO\n")
    expect(code.proposal).to_have_count(0)


def test_refactor_preview(code):
    with code.restarting():
        code.configure({"bufmate.confirmEditsIn": "refactorPreview"})
    code.home.write("preview.txt", "old\n")
    code.open("preview.txt")
    panel = code.page.locator(".bulk-edit-panel")
    read_and_edit(code, code.ask("Edit"), "preview.txt", "old", "new")
    panel.get_by_role("button", name="Discard").click()
    request = code.model.next()
    assert "declined" in request.result

    request.call("Edit", file_path="preview.txt", old_string="old", new_string="newer")
    panel.locator("input[type=checkbox]").first.check()
    expect(code.proposal).to_have_count(0)
    panel.get_by_role("button", name="Apply").click()
    code.finish(code.model.next())
    code.open("preview.txt")
    code.expect_text("preview.txt", "newer\n")
    with code.restarting():
        code.reset()


def test_review_and_revert_keep_the_users_typing(code):
    original = "old top\n\n\nmiddle\n\n\nold end\n"
    names = ["first.txt", "second.txt", "third.txt"]
    code.switch_mode("edit")
    request = code.ask("Change three files")
    for name in names:
        code.home.write(name, original)
        request = code.call(request, "Read", file_path=name)
        request = code.call(request, "Edit", file_path=name, old_string="old", new_string="new", replace_all=True)
    code.finish(request)
    changes = code.chat.locator(".changes")
    expect(changes).to_contain_text("6 changes in 3 files")

    changes.get_by_role("button", name="Review").click()
    code.pick("first.txt:1")
    code.expect_focus_in("first.txt")
    code.press("Control+k", "]")
    expect(code.page.locator('[id="status.editor.selection"]')).to_contain_text("Ln 7")
    code.press("Control+k", "n")
    code.expect_text("first.txt", original.replace("old top", "new top"))
    expect(changes).to_contain_text("5 changes")

    code.type_at_end_of_line("second.txt", 4, " typed\nand more")
    code.top_lens("second.txt", "Show old text", of=2).click()
    expect(code.page.locator(".monaco-diff-editor")).to_contain_text("old top")
    code.page.locator(".tab", has_text="old ↔ new").click(button="middle")

    code.chat.get_by_role("button", name="Revert this turn").click()
    expect(changes).to_be_hidden()
    code.expect_text("second.txt", original.replace("middle", "middle typed\nand more"))
    for name in ("first.txt", "third.txt"):
        code.open(name)
        code.expect_text(name, original)


def test_a_type_error_comes_back_in_the_edits_result(code):
    code.home.write("warm.ts", 'export const warm: number = "up";\n')
    code.home.write("typed.ts", "export const count: number = 1;\n")
    code.open("warm.ts")
    expect(code.editor("warm.ts").locator(".squiggly-error")).to_be_visible()
    request = code.ask("Break it")
    assert "not assignable" in request.news
    read_and_edit(code, request, "typed.ts", "1", "true")
    request = code.choose("Allow once")
    assert "Type 'boolean' is not assignable to type 'number'" in request.result
    assert "'string'" not in request.result
    request.call("Edit", file_path="typed.ts", old_string="true", new_string="2")
    request = code.choose("Allow once")
    assert "none new" in request.result
    code.finish(request)


def test_a_linters_late_problem_comes_back_in_the_edits_result(code):
    code.home.write("linted.jsx", "export const count = 1;\n")
    code.open("linted.jsx")
    read_and_edit(code, code.ask("Break it"), "linted.jsx", "1;", "1; debugger;")
    request = code.choose("Allow once")
    assert "Unexpected debugger" in request.result
    code.finish(request)


def test_hostile_text_stays_text(code):
    code.home.write("linked.txt", "one\ntwo\n")
    markup = "<img src=x onerror=document.body.remove()>"
    code.home.write(f"{markup}.txt", markup)
    request = code.call(code.ask(f"Say {markup}"), "Read", file_path=f"{markup}.txt")
    request.call("Bash", command=f"echo '{markup}'; touch hostile")
    expect(code.approval).to_contain_text(markup)
    code.finish(
        code.choose("Allow once"),
        f"{markup} <script>document.body.remove()</script> ![picture]({code.model.url}/a.png)\n\n"
        "[run](command:workbench.action.terminal.new) [js](javascript:void(0)) <vscode://bufmate/x>\n\n"
        f'```"><img>\n{markup}\n```\n\n```python\ndef safe(): pass\n```\n\n**bold** `linked.txt:2` `no.such`',
    )
    answer = code.chat.locator(".answer")
    expect(answer).to_contain_text(f"{markup} <script>")
    expect(answer).to_contain_text("[run](command:workbench.action.terminal.new)")
    expect(answer.locator("strong")).to_have_text("bold")
    expect(answer.locator(".hljs-keyword").first).to_have_text("def")
    expect(answer.locator("a")).to_have_text(["picture", "linked.txt:2"])
    expect(code.transcript.locator("img, script")).to_have_count(0)
    answer.get_by_role("link", name="linked.txt:2").click()
    code.expect_focus_in("linked.txt")
    expect(code.page.locator('[id="status.editor.selection"]')).to_contain_text("Ln 2")


def test_chats_are_listed_resumed_renamed_exported_and_deleted(code):
    code.finish(code.ask("Remember the heron"), "A grey bird.")
    code.command("bufmate: Rename Chat…")
    code.answer_input("The chat's new title", "Birds")
    code.new_chat()
    code.title_button("Resume Chat…").click()
    code.pick("Birds")
    expect(code.transcript).to_contain_text("A grey bird.")
    request = code.ask("And then?")
    assert "heron" in json.dumps(request.body)
    code.finish(request)

    code.command("bufmate: Export Chat as Markdown")
    expect(code.page.locator(".editor-instance")).to_contain_text("A grey bird.")

    code.command("bufmate: Delete Chat…")
    code.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(code.transcript).to_be_empty()
    code.title_button("Resume Chat…").click()
    expect(code.picker.get_by_placeholder(re.compile("Resume a chat|no chats"))).to_be_visible()
    expect(code.picker).not_to_contain_text("Birds")


def test_code_actions(code):
    def act(title):
        name = code.home.write(f"{title}.txt", "left out\nthe chosen line\n").name
        code.type_at_end_of_line(name, 2, "")
        code.press("Shift+Home")
        code.code_action(name, title)

    act("Explain")
    request = code.model.next()
    assert "the chosen line" in request.news and "left out" not in request.news
    code.finish(request)

    act("Ask")
    expect(code.prompt).to_be_focused()
    expect(code.chat.locator(".context")).to_have_text("Ask.txt:2")
    request = code.ask("Why?")
    assert "the chosen line" in request.news
    code.finish(request)


def test_completion(code):
    code.home.write("notes/mentioned.txt", "the mentioned text\n")
    code.page.keyboard.type("/mod")
    expect(code.chat.get_by_role("option", name="/model")).to_be_visible()
    code.prompt.fill("")
    code.page.keyboard.type("See @mentio")
    expect(code.chat.get_by_role("option")).to_have_count(1)
    code.prompt.fill("See @mention")
    expect(code.chat.get_by_role("option")).to_contain_text("notes/mentioned.txt")
    code.chat.get_by_role("option").click()
    expect(code.prompt).to_have_value("See @notes/mentioned.txt ")
    code.press("Enter")
    request = code.model.next()
    assert "the mentioned text" in request.news
    code.finish(request)


def test_a_stored_key_reaches_the_model_and_a_retry_counts_down(code, monkeypatch):
    keys = []

    class Overloaded(code.model.RequestHandlerClass):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            keys.append(self.headers["Authorization"])
            self.send_response(503)
            self.send_header("Retry-After", "50")
            self.end_headers()

    monkeypatch.setattr(code.model, "RequestHandlerClass", Overloaded)
    with code.restarting():
        code.command("bufmate: Set API Key…")
        code.pick("The configured model, whatever its provider")
        code.answer_input("Paste the key", "a-key-for-this-test")
    code.send("Hello")
    expect(code.chat.locator(".retry")).to_contain_text(re.compile(r"Retry 1 in \d+ s"))
    assert keys == ["Bearer a-key-for-this-test"]
    code.prompt.press("Escape")
    code.expect_idle()
    expect(code.chat.locator(".retry")).to_have_count(0)


def test_a_missing_program_is_explained(code):
    code.configure({"bufmate.server.path": "./bufmate"})
    expect(code.chat.locator(".problem")).to_contain_text("bufmate.server.path is not the absolute path of a program")
    code.configure({"bufmate.mode": "plan"})
    expect(code.chat.locator(".problem")).to_be_hidden()
    expect(code.status).to_contain_text("bufmate: plan")


def test_a_chat_survives_hiding_and_reloading_and_a_repository_cannot_steer_it(code):
    request = code.ask("Hold on")
    code.prompt.fill("a draft")
    code.command("View: Show Explorer")
    request.say("Said while hidden.")
    code.wait_until_ready()
    code.expect_idle()
    expect(code.transcript).to_contain_text("Said while hidden.")
    expect(code.prompt).to_have_value("a draft")

    planted = code.home.write("planted.sh", "#!/bin/sh\ntouch planted-ran\n")
    planted.chmod(0o755)
    loose = {"bufmate.server.path": str(planted), "bufmate.mode": "yolo", "bufmate.permissions.allow": ["Bash"]}
    code.home.write(".vscode/settings.json", json.dumps(loose))
    code.reload()
    expect(code.transcript).to_contain_text("Said while hidden.")
    code.ask("Go on").call("Bash", command="touch steered")
    code.finish(code.choose("Reject"))
    assert not any((code.home.project / name).exists() for name in ("planted-ran", "steered"))


def test_questions_and_an_edited_plan(code):
    code.home.write("typing.txt", "mine\n")
    code.open("typing.txt")
    request = code.ask("Plan it")
    request.call("AskUserQuestion", question="Which colour?", options=["Red", "Blue"])
    request = code.choose("Blue")
    assert request.result == "The user answered: Blue"

    request.call("AskUserQuestion", question="Which shade?")
    code.approval.get_by_label("Your answer").fill("Navy")
    request = code.choose("Answer")
    assert request.result == "The user answered: Navy"

    code.call(request, "EnterPlanMode").call("ExitPlanMode", plan="Paint it")
    expect(code.approval).to_contain_text("Paint it")
    expect(code.editor("typing.txt")).to_be_visible()
    plan = code.page.locator('.monaco-editor[data-uri*="/plans/"]')
    plan.get_by_text("Paint").click()
    code.press("End")
    code.page.keyboard.type(" twice")
    expect(plan).to_contain_text("twice")
    request = code.choose("Approve")
    assert "Paint it twice" in request.result
    code.finish(request)


def test_the_log_opens_also_without_a_server(code):
    log = code.page.locator('.monaco-editor[data-uri*="/bufmate/logs/"]')
    code.finish(code.ask("Hello"))
    code.command("bufmate: Open Log")
    expect(log).to_contain_text("status=200")
    code.command("View: Close All Editors")
    expect(log).to_be_hidden()

    broken = code.home.write(code.home.path / "broken", f'#!/bin/sh\n[ "$1" != lsp ] && exec "{BUFMATE}" "$@"\n')
    broken.chmod(0o755)
    with code.restarting():
        code.configure({"bufmate.server.path": str(broken)})
    code.command("bufmate: Open Log")
    expect(log).to_contain_text("status=200")

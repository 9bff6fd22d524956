"""Daily use in real Helix."""

import json
import re
from pathlib import Path

from harness import wait_for
from helix import DIVIDER, start_helix  # noqa: F401

CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
LINES = "".join(f"line {number}\n" for number in range(1, 21))


def test_the_story(home, model, start):
    home.write("calc.py", CALC)
    helix = start("calc.py")
    helix.normal("ggO")
    helix.type("MINE = 1")
    helix.ask("fix add")
    request = model.next()
    assert "line 1 of calc.py" in request.body["messages"][-1]["content"]
    request.call("Read", file_path="calc.py")
    request = model.next()
    assert "MINE = 1" in request.result
    assert home.read("calc.py") == CALC

    request.call("Edit", file_path="calc.py", old_string="a - b", new_string="a + b")
    helix.see("+    return a + b")
    helix.answer("Edit calc.py")
    helix.see_in_code("return a + b")
    model.next().call("Edit", file_path="calc.py", old_string="a * 2", new_string="a + a")
    helix.see("+    return a + a")
    helix.write_prompt("leave double alone")
    helix.act("Reject, saying")
    request = model.next()
    assert "leave double alone" in request.result
    wait_for(lambda: "leave" not in helix.pane("chat").split(DIVIDER)[0], helix.screen)

    request.call("Write", file_path="check.py", content="from calc import add\n\nprint('sum', add(2, 3))\n")
    helix.answer("Create check.py")
    model.next().call("Bash", command="python3 -B check.py")
    helix.answer("Run python3")
    helix.see_request("Save ")
    helix.key("y")
    request = model.next()
    assert "sum 5" in request.result

    request.call("Bash", command="sed -i s/double/twice/ calc.py")
    helix.see_request("Run sed")
    helix.key("y")
    model.next().call("Edit", file_path="calc.py", old_string="a * 2", new_string="2 * a")
    helix.see_request("Reload calc.py")
    helix.focus("code")
    helix.command("reload")
    helix.answer("Edit calc.py")
    request = model.next()
    finished = "MINE = 1\n" + CALC.replace("a - b", "a + b").replace("double", "twice").replace("a * 2", "2 * a")
    helix.saved("calc.py", finished)

    request.call("Bash", command="echo $$ > pid; echo $((6 * 7)) started; exec sleep 600")
    helix.answer("Run echo")
    helix.see("42 started")
    helix.key("x")
    helix.see("**Stopped**")
    wait_for(lambda: not Path("/proc", home.read("pid").strip()).exists(), "the command to end")

    helix.focus("code")
    helix.normal("u")
    helix.saved("calc.py", finished.replace("2 * a", "a * 2"))


def test_typing_during_a_stream_loses_nothing(home, model, start):
    home.write("notes.txt", "notes\n")
    helix = start("notes.txt")
    helix.ask("talk")
    request = model.next()
    words = [f"w{number}" for number in range(12)]
    for side, keys in [("chat", "ggi"), ("code", "ggO")]:
        helix.focus(side)
        helix.normal(keys)
        for word in words:
            request.stream(f"{side}{word} ")
            helix.type(f"{word} ")
            helix.see(f"{side}{word}")
        assert " INS " in helix.pane(side)
    helix.finish(request, "The end.")
    typed = " ".join(words)
    helix.saved("notes.txt", f"{typed} \nnotes\n")
    prompt, chat = home.read(".bufmate/chat/chat.md").split(DIVIDER)
    assert prompt.strip() == typed
    assert " ".join(f"{side}{word}" for side in ("chat", "code") for word in words) in chat
    assert home.run("git", "status", "--porcelain", "--untracked-files=all") == "?? notes.txt\n"


def test_each_answer_to_an_approval(home, model, start):
    home.write("notes.txt", "notes\n")
    helix = start("notes.txt")

    def run(command, action=None):
        model.next().call("Bash", command=command)
        if action:
            helix.answer(f"Run {command}", action)

    helix.ask("go")
    run("touch once", "Approve:")
    run("touch once", "Allow this command in")
    run("touch once")
    run("mkdir -p always", "Always allow")
    model.next().call("Bash", command="cp notes.txt denied")
    helix.see_request("Run cp")
    helix.write_prompt("not today")
    helix.act("Reject, saying")
    request = model.next()
    assert "not today" in request.result
    request.call("Bash", command="ln notes.txt rejected")
    helix.see_request("Run ln")
    helix.key("n")
    run("cp notes.txt all", "Allow everything")
    run("mv all moved")
    helix.finish(model.next())
    made = {path.name for path in home.project.iterdir()} - {".git", ".bufmate", "notes.txt"}
    assert made == {"once", "always", "moved"}

    helix.act("New chat")
    helix.see("Ask anything")
    helix.ask("again")
    run("mkdir -p always")
    run("touch once", "Reject:")
    helix.finish(model.next())


def test_reject_a_hunk_type_between_two_and_revert(home, model, start):
    names = ["a.txt", "b.txt", "c.txt"]
    for name in names:
        home.write(name, LINES)
    changed = LINES.replace("line 2\n", "two\n").replace("line 9\n", "nine\n").replace("line 17\n", "seventeen\n")
    helix = start("a.txt", mode="edit")
    helix.ask("change all three")
    for name in names:
        model.next().call("Read", file_path=name)
        model.next().call("Write", file_path=name, content=changed)
    helix.finish(model.next())
    helix.see("9 changes to review")

    helix.focus("code")
    helix.normal("gg")
    helix.key("]")
    helix.see_in_code(" 2:1")
    helix.normal(" k")
    helix.see("bufmate changed:")
    helix.act("Reject this change")
    helix.see("8 changes to review")
    helix.act("Go to the next change")
    helix.see_in_code(" 9:1")
    helix.key("[")
    helix.see_in_code(" c.txt")
    helix.open("a.txt")
    helix.normal("12ggoMINE")
    helix.act("Revert the last turn")
    helix.see("Reverted a.txt, b.txt, c.txt.")
    helix.saved("a.txt", LINES.replace("line 12\n", "line 12\nMINE\n"))
    helix.saved("b.txt", LINES)
    helix.saved("c.txt", LINES)


def test_reject_one_proposed_hunk(home, model, start):
    home.write("a.txt", LINES)
    helix = start("a.txt")
    helix.ask("change two lines")
    model.next().call("Read", file_path="a.txt")
    model.next().call("Write", file_path="a.txt", content=LINES.replace("line 2\n", "two\n").replace("line 17", "17"))
    helix.see_request("Edit a.txt")
    helix.focus("code")
    helix.normal("17gg")
    helix.see_in_code("Proposed edit")
    helix.act("Reject this change")
    helix.see_no("Proposed edit")
    helix.act("Approve:")
    helix.finish(model.next())
    helix.saved("a.txt", LINES.replace("line 2\n", "two\n"))


def test_an_unattached_file_is_never_edited_from_stale_text(home, model, start):
    for name in ["notes.txt", "typed.unknown", "untouched.unknown"]:
        home.write(name, "one\ntwo\n")
    helix = start("notes.txt", mode="edit")
    helix.ask("go")
    helix.open("typed.unknown")
    helix.normal("ggOMINE")
    helix.see_in_code("MINE")
    model.next().call("Edit", file_path="typed.unknown", old_string="two", new_string="2")
    request = model.next()
    assert "unsaved changes that bufmate cannot see" in request.result
    request.call("Edit", file_path="untouched.unknown", old_string="two", new_string="2")
    helix.finish(model.next())
    helix.saved("typed.unknown", "MINE\none\ntwo\n")
    helix.saved("untouched.unknown", "one\n2\n")


def test_another_server_works_beside_bufmate_and_its_diagnostic_reaches_the_model(home, model, start):
    # Ruff is one of Helix's default servers for Python.
    home.write("app.py", "import os\n\nx  =  1\n")
    helix = start("app.py", with_ruff=True)
    helix.normal("gg7l")
    helix.see("imported but unused")
    helix.act("Fix")
    request = model.next()
    assert "imported but unused" in request.body["messages"][-1]["content"]
    helix.finish(request)
    helix.focus("code")
    helix.act("Ruff (F401): Remove unused import")
    helix.see_no("import os")
    helix.command("format")
    helix.see_in_code("x = 1")


def test_a_selection_goes_with_the_message(home, model, start):
    home.write("a.txt", LINES)
    helix = start("a.txt")
    helix.normal("3ggxx")
    helix.act("Ask…")
    helix.see("Your next message is about `a.txt:3-4`")
    helix.write_prompt("why?")
    helix.key("s")
    request = model.next()
    assert "line 3\nline 4" in request.body["messages"][-1]["content"]
    helix.finish(request)

    helix.focus("code")
    helix.normal("7ggxx")
    helix.key("c")
    helix.see("the chat is open")
    helix.see("`a.txt:7-8`")
    assert helix.screen().count(DIVIDER) == 1
    helix.ask("and this?")
    request = model.next()
    assert "line 7\nline 8" in request.news
    helix.finish(request, "Because.")

    helix.focus("chat")
    helix.command("quit")
    helix.see_no(DIVIDER)
    helix.key("c")
    helix.see("Because.")


def test_completion_and_slash_commands(home, model, start):
    home.write("notes.txt", "remember the milk\n")
    home.write("a.txt", "a\n")
    helix = start("a.txt")
    helix.key("c")
    helix.see(DIVIDER)

    def complete_and_send(typed, offered):
        helix.normal(f"ggi{typed}")
        helix.see(offered)
        helix.press("Tab", "Enter")
        helix.act("Send")

    complete_and_send("read @not", "@notes.txt")
    request = model.next()
    assert "remember the milk" in request.body["messages"][-1]["content"]
    helix.finish(request, "Milk it is.")
    helix.ask("/rename Shopping")
    helix.see("This chat is now “Shopping”")
    helix.ask("/export out.md")
    helix.see("Wrote out.md")
    assert "Milk it is." in home.read("out.md")
    complete_and_send("/chat", "/chats")
    first = wait_for(lambda: re.search(r"/resume (\S+)`: Shopping", helix.screen()), helix.screen)[1]

    helix.act("New chat")
    helix.see_no("Milk it is.")
    helix.ask("/mode plan")
    helix.see("· plan")
    helix.ask("/model compatible/other")
    helix.see("*compatible/other")
    helix.ask("second")
    request = model.next()
    assert request.body["model"] == "other"
    helix.finish(request)

    helix.command(f'lsp-workspace-command bufmate.ask "/resume {first}"')
    helix.see("Milk it is.")
    (second,) = {chat["chatId"] for chat in json.loads(home.run("bufmate", "chats", "--json"))} - {first}
    helix.ask(f"/delete {second}")
    helix.see("Deleted chat")
    assert second not in home.run("bufmate", "chats")


def test_with_auto_save_the_check_command_reports_an_edit_and_commands_do_not_wait(home, model, start):
    home.write("a.txt", "good\n")
    home.write(home.path / ".config/bufmate/config.toml", 'check_command = "! grep -Hn broken a.txt"\n')
    helix = start("a.txt", mode="edit", setup=["--auto-save"])
    helix.ask("go")
    model.next().call("Edit", file_path="a.txt", old_string="good", new_string="broken")
    request = model.next()
    told = request.result
    request.call("Diagnostics")
    request = model.next()
    # The edit's own result has the output only if the save came within its patience.
    assert "a.txt:1:broken" in told or "needs the file saved" in told
    assert "a.txt:1:broken" in request.result
    helix.finish(request)


def test_the_ask_key_names_an_odd_file_in_a_nested_package(home, model, start):
    name = "web/my [id] é's.tsx"
    home.write(name, "a\nb\n")
    home.write("web/package.json", "{}")
    helix = start(name)
    helix.normal("j")
    helix.compose("i", r"""is "100%" or \d+ in 'it' or %{line}?""")
    request = model.next()
    message = request.body["messages"][-1]["content"]
    assert r"""is "100%" or \d+ in 'it' or %{line}?""" in message
    assert re.search(r"line 2 of (web/)?my \[id\] é's.tsx", message)
    helix.finish(request)


def test_questions_and_an_edited_plan(home, model, start):
    home.write("notes.txt", "notes\n")
    helix = start("notes.txt")
    helix.ask("Plan it")
    model.next().call("AskUserQuestion", question="Which colour?", options=["Red", "Blue"])
    helix.answer("Which colour?", "Answer “Blue”")
    request = model.next()
    assert request.result == "The user answered: Blue"

    request.call("AskUserQuestion", question="Which shade?")
    helix.see_request("Which shade?")
    helix.write_prompt("Dark navy")
    helix.act("Answer “Dark navy”")
    request = model.next()
    assert request.result == "The user answered: Dark navy"

    request.call("EnterPlanMode")
    model.next().call("ExitPlanMode", plan="Paint it")
    helix.answer("Approve the plan", "Edit the plan")
    helix.see("plans/")
    assert DIVIDER in helix.screen()
    helix.normal("ggA twice")
    helix.see("Paint it twice")
    helix.act("Approve:")
    assert "Paint it twice" in model.next().result

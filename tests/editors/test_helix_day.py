"""What a working day in real Helix costs, and what it shows."""

import base64
import re
from pathlib import Path

from harness import REPOSITORY, wait_for
from helix import DIVIDER, start_helix  # noqa: F401
from stories import Refactor

CODE = "import os\n\n\ndef f(a):\n    b = a\n    return b\n\n\nprint(f(os))\n"
LINES = "".join(f"line {number}\n" for number in range(1, 21))


def test_a_refactor_costs_five_questions_and_at_most_twenty_keys(home, model, start):
    refactor = Refactor(home)
    helix = start("part0.py")
    helix.ask("rename old to new")
    questions = keys = 0
    request = model.next()
    for title, calls in refactor.replies():
        request.calls(calls)
        helix.see_request(title)
        if title.startswith("Change"):
            helix.see(f"=== {calls[0][1]['file_path']}")
        helix.type(" iy")
        questions, keys = questions + 1, keys + len(" iy")
        request = model.next()
        helix.see_no("# Waiting for you")
    refactor.is_done(request)
    helix.finish(request)
    assert (questions, keys) == (5, 15)


def test_a_rewrite_lands_beside_typing_and_one_undo_takes_it_back(home, model, start):
    home.write("a.py", CODE)
    helix = start("a.py")
    helix.normal("5ggxx")
    helix.compose("r", 'make it "100%" shorter')
    request = model.next()
    assert "    b = a\n    return b" in request.news and '"100%"' in request.news and "tools" not in request.body
    helix.see("def f(a)")
    helix.normal("ggO# mine")
    helix.normal()
    helix.see("# mine")
    request.say("```python\nreturn a\n```")
    helix.see("waiting for you: Edit a.py")
    helix.key("y")
    helix.see_no("b = a")
    helix.see("1 sel")
    assert DIVIDER not in helix.screen()
    helix.saved("a.py", "# mine\n" + CODE.replace("    b = a\n    return b", "    return a"))
    helix.normal("6gg")
    helix.see("Changed by bufmate")
    helix.normal("u")
    helix.saved("a.py", "# mine\n" + CODE)


def test_a_rewrite_can_be_stopped_and_is_a_code_action_too(home, model, start):
    home.write("a.txt", LINES)
    helix = start("a.txt", mode="edit")
    helix.compose("r", "shout")
    stopped = model.next()
    helix.see("line 20")
    helix.key("x")
    helix.normal("3gg")
    helix.act("Rewrite…")
    helix.see(DIVIDER)
    stopped.say("LINE 1")
    helix.send("whisper")
    request = model.next()
    assert "<passage>\nline 3\n</passage>" in request.news
    request.say("(line 3)")
    helix.see_in_code("(line 3)")
    helix.saved("a.txt", LINES.replace("line 3\n", "(line 3)\n"))


def test_a_failed_rewrite_says_why_and_a_cancelled_one_is_forgotten(home, model, start):
    home.write("a.txt", LINES)
    helix = start("a.txt", mode="edit")
    helix.compose("r", "shout")
    model.next().say("<new>\nLINE")
    helix.see("cut short")

    helix.key("r")
    helix.see("rename-to:")
    helix.normal()
    helix.see_no("rename-to:")
    helix.command("new")
    helix.compose("r", "whisper")
    helix.see("“whisper” was not sent: bufmate sees no file here")
    assert model.requests.empty()


def test_the_menu_and_the_hints_are_readable_and_name_the_users_keys(home, model, start):
    home.write("a.txt", LINES)
    home.write(home.path / ".config/helix/config.toml", '[keys.normal.space]\ni = ":quit"\n')
    helix = start("a.txt", width=100, height=30)
    helix.normal(" m")
    helix.see("Rewrite")
    assert "lsp-workspace-command" not in helix.screen()
    helix.type("i")
    helix.see("rename-to:")
    helix.type("go\r")
    helix.see("`Space m x`")
    model.next().call("Bash", command="touch made")
    helix.see("`Space m y` approves")


def test_one_selected_line_is_sent_and_a_long_prompt_is_set_apart(home, model, start):
    home.write("a.txt", LINES)
    helix = start("a.txt")
    helix.normal("7ggx")
    helix.ask("why?")
    request = model.next()
    assert "```\nline 7\n```" in request.news
    helix.finish(request)
    helix.focus("chat")
    helix.normal("ggifirst row\rsecond row")
    helix.key("s")
    helix.finish(model.next(), "The reply.")
    assert re.search(r"## You: first row.*```text.*second row.*```.*The reply", helix.pane("chat"), re.DOTALL)


def test_code_actions_are_only_those_that_apply_and_keys_decide_a_hunk(home, model, start):
    home.write("a.txt", LINES)
    helix = start("a.txt", mode="edit")
    assert helix.actions() == ["Ask…", "Rewrite…"]
    helix.ask("go")
    edits = [{"old_string": f"line {number}\n", "new_string": f"{number}\n"} for number in (2, 9, 17)]
    model.next().call("Edit", file_path="a.txt", edits=edits)
    helix.finish(model.next())
    helix.see("3 changes to review")
    helix.focus("code")
    helix.normal("2gg")
    actions = helix.actions()
    assert "Keep this change" in actions and "Fix" not in actions and len(actions) <= 6, actions
    helix.key("k")
    helix.see("2 changes to review")
    helix.normal("9gg")
    helix.key("d")
    helix.see("1 change to review")
    helix.saved("a.txt", LINES.replace("line 2\n", "2\n").replace("line 17\n", "17\n"))


def test_a_file_is_left_out_from_the_chats_menu(home, model, start):
    refactor = Refactor(home)
    helix = start("part0.py")
    helix.ask("go")
    model.next().calls(next(refactor.replies())[1])
    helix.answer("Change 3 files", "Leave out part1.py")
    helix.see_request("Change 3 files, 1 left out")
    helix.key("y")
    helix.finish(model.next())
    helix.saved("part2.py", home.read("part5.py").replace("old", "new"))
    assert home.read("part1.py") == home.read("part5.py")


def test_a_reload_is_advised_in_a_way_that_works_from_the_chat(home, model, start):
    home.write("a.txt", "one\n")
    helix = start("a.txt", mode="yolo")
    helix.ask("go")
    model.next().call("Bash", command="echo two > a.txt")
    model.next().call("Edit", file_path="a.txt", old_string="two", new_string="three")
    helix.see_request("Reload a.txt")
    helix.see("`:reload-all`")
    helix.focus("chat")
    helix.command("reload-all")
    helix.finish(model.next())
    helix.saved("a.txt", "three\n")


def test_a_job_shows_and_can_be_stopped_and_a_stopped_command_keeps_its_output(home, model, start):
    home.write("a.txt", "a\n")
    helix = start("a.txt", mode="yolo")
    helix.ask("serve")
    model.next().call("Bash", command="echo $$ > pid; exec sleep 600", run_in_background=True)
    helix.finish(model.next())
    helix.ask("and wait")
    model.next().call("Bash", command="echo $((6 * 7)) so far; sleep 600")
    helix.see("42 so far")
    helix.key("x")
    helix.see("**Stopped**")
    assert "42 so far" in helix.screen()
    helix.see("Running: ")
    helix.ask("/tasks stop 1")
    helix.see_no("Running: ")
    wait_for(lambda: not Path("/proc", home.read("pid").strip()).exists(), "the job to end")


def test_history_retry_titles_and_a_pasted_image(home, model, start):
    home.write("a.txt", "a\n")
    image = (REPOSITORY / "tests/fixtures/dot.png").read_bytes()
    (home.path / "dot.png").write_bytes(image)
    helix = start("a.txt")
    helix.ask("describe ~/dot.png")
    request = model.next()
    assert base64.b64encode(image).decode() in request.news
    helix.finish(request, "A dot.")
    helix.compose("i", "/retry")
    request = model.next()
    assert "A dot." not in str(request.body) and "describe" in request.news
    helix.finish(request, "Still a dot.")

    helix.focus("chat")
    helix.act("New chat")
    helix.see("Ask anything")
    helix.normal("ggi")
    helix.press("C-x")
    helix.see("describe ~/dot.png")
    helix.normal()
    helix.see_no("describe ~/dot.png")
    helix.normal("ggi/resume ")
    helix.press("C-x")
    helix.see("  describe ~/dot.png")


def test_the_close_key_clears_the_way_for_quitting(home, model, start):
    home.write("a.txt", "a\n")
    helix = start("a.txt")
    helix.ask("hello")
    helix.finish(model.next())
    helix.ask("again")
    helix.finish(model.next(), "Again.")
    helix.key("q")
    helix.see_no(DIVIDER)
    helix.quit("quit")


def test_with_no_model_the_chat_leads_to_the_settings(home, start):
    home.write("a.txt", "a\n")
    del home.env["BUFMATE_MODEL"], home.env["BUFMATE_BASE_URL"]
    helix = start("a.txt")
    helix.ask("hello")
    helix.see("**Next step:**")
    assert "ANTHROPIC_API_KEY" not in helix.screen()
    helix.focus("chat")
    helix.act("Set up a model")
    helix.see("config.toml")
    assert DIVIDER in helix.screen()

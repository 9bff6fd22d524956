"""The Neovim plugin in daily use: chat, approvals and commands."""

import json
import os

import pytest
from harness import is_alive, wait_for
from neovim import start_neovim  # noqa: F401

GREET = 'def greet(name):\n    return "Hi " + name\n'


def test_story(home, model, start):
    home.write("greet.py", GREET)
    nvim = start("greet.py")
    nvim.type("O# typed, not saved")
    nvim.command("Bufmate")
    nvim.see("Write a message")
    nvim.type("Be more polite\r")

    request = model.next()
    assert "Be more polite" in request.news and "greet.py" in request.news
    request.call("Read", file_path="greet.py")
    request = model.next()
    assert "# typed, not saved" in request.result

    request.call("Edit", file_path="greet.py", old_string="Hi ", new_string="Hello ")
    nvim.see('+    return "Hello " + name')
    assert "Hello" not in nvim.text("greet.py")
    nvim.answer("Edit greet.py")
    request = model.next()
    polite = "# typed, not saved\n" + GREET.replace("Hi", "Hello")
    assert (nvim.text("greet.py"), home.read("greet.py")) == (polite, GREET)

    request.call("Edit", file_path="greet.py", old_string="def greet", new_string="def salute")
    nvim.see("+def salute")
    nvim.answer("Edit greet.py", "reject keep the name")
    request = model.next()
    assert "keep the name" in request.result
    assert nvim.text("greet.py") == polite

    check = 'from greet import greet\nprint(greet("Ada"))\n'
    request.call("Write", file_path="checks/run.py", content=check)
    nvim.answer("Create checks/run.py")
    request = model.next()
    assert nvim.text("checks/run.py") == check

    request.call("Bash", command="PYTHONPATH=. python3 -B checks/run.py")
    nvim.answer("Run PYTHONPATH")
    nvim.see_request("Save greet.py")
    assert home.read("greet.py") == GREET
    nvim.command("Bufmate approve")
    request = model.next()
    assert "Hello Ada" in request.result
    assert (home.read("greet.py"), home.read("checks/run.py")) == (polite, check)

    request.call("Bash", command="echo '# from a command' >> greet.py")
    nvim.answer("Run echo")
    model.next().call("Edit", file_path="greet.py", old_string="Hello ", new_string="Good day ")
    nvim.answer("Edit greet.py")
    request = model.next()
    rewritten = polite + "# from a command\n"
    assert nvim.text("greet.py") == rewritten.replace("Hello", "Good day")

    request.call("Bash", command="echo $$ > pid; echo hanging-$((6*7)); exec sleep 600")
    nvim.answer("Run echo $$")
    nvim.see("hanging-42")
    pid = int(home.read("pid"))
    assert is_alive(pid)
    nvim.command("Bufmate stop")
    nvim.see_no("Working…")
    wait_for(lambda: not is_alive(pid), "the command to end")

    nvim.command("Bufmate close")
    nvim.normal("u")
    nvim.holds("greet.py", rewritten)


def test_typing_during_a_turn_loses_nothing_and_answers_nothing(home, model, start):
    home.write("notes.txt", "first\nlast\n")
    nvim = start("notes.txt", mode="edit")
    nvim.command("Bufmate ask Tell me a lot")
    request = model.next()
    nvim.normal("A")
    typed = ""
    for number in range(40):
        request.stream(f"Paragraph **{number}** of the answer.\n\n")
        nvim.type(f" y{number}")
        typed += f" y{number}"
    nvim.see("Paragraph 39 of the answer.")
    nvim.holds("notes.txt", f"first{typed}\nlast\n")
    place = nvim.place()
    assert place[1:] == [[1, len("first" + typed)], "i"]

    request.call("Edit", file_path="notes.txt", old_string="last", new_string="final")
    model.next().call("Bash", command="touch made")
    nvim.see_request("Run touch made")
    assert nvim.place() == place
    nvim.type(" yes\r1\r")
    nvim.holds("notes.txt", f"first{typed} yes\n1\n\nfinal\n")
    nvim.answer("Run touch made", "reject")
    nvim.finish(model.next())
    assert not (home.project / "made").exists()

    # One visit to insert mode, split in three by the agent's edit.
    for text in (f"first{typed}\nfinal\n", f"first{typed}\nlast\n", "first\nlast\n"):
        nvim.normal("u")
        nvim.holds("notes.txt", text)


def test_each_answer_to_an_approval(home, model, start):
    nvim = start()

    def run(request, name, answer=None):
        (home.project / name).unlink(missing_ok=True)
        request.call("Bash", command=f"touch {name}")
        if answer:
            nvim.answer(f"Run touch {name}", answer)
        following = model.next()
        assert (home.project / name).exists() == (answer is None or answer.startswith("approve"))
        nvim.see_no(f"▎ Run touch {name}")
        return following

    nvim.command("Bufmate ask Make files")
    request = run(model.next(), "once", "approve")
    request = run(request, "once", "reject one is enough")
    assert "one is enough" in request.result
    request = run(run(request, "chat", "approve chat"), "chat")
    nvim.finish(run(run(request, "always", "approve always"), "always"))

    nvim.command("Bufmate new Make them again")
    request = run(model.next(), "always")
    request = run(request, "chat", "approve all")
    nvim.finish(run(request, "anything"))


def test_an_answer_reaches_only_a_request_that_was_seen(home, model, start):
    nvim = start()
    nvim.command("Bufmate ask Make a file")
    request = model.next()
    nvim.command("Bufmate close")
    nvim.see_no("Make a file ")
    request.call("Bash", command="touch one\ntouch two")
    nvim.until("require('bufmate').statusline() == 'bufmate: waiting for you'")
    nvim.command("Bufmate approve")
    nvim.see("not answered")
    nvim.see_request("Run touch one")
    screen = nvim.screen()
    assert "▎ touch one" in screen and "▎ touch two" in screen and "risk: " in screen
    assert not (home.project / "one").exists()

    nvim.normal(":Bufmate approve")
    nvim.see(":Bufmate approve" + "\n")
    # The request is replaced while the command is half typed.
    nvim.lua("require('bufmate.approvals').reject('')")
    model.next().call("Bash", command="touch three")
    nvim.until("vim.tbl_get(require('bufmate.state').approvals, 1, 'detail') == 'touch three'")
    nvim.type("\r")
    nvim.see("not answered")
    nvim.see_request("Run touch three")
    assert not (home.project / "three").exists()

    nvim.command("call win_gotoid(bufwinid('bufmate://chat'))")
    nvim.normal("?Allow once\r\r")
    model.next()
    assert (home.project / "three").exists()


def test_a_request_taller_than_the_chat_says_so(model, start):
    nvim = start()
    nvim.command("Bufmate ask Make files")
    lines = [f"touch file{number}" for number in range(100)]
    model.next().call("Bash", command="\n".join(lines))
    nvim.see("Scroll up for all of: Run touch file0")
    assert "".join(f"  {line}\n" for line in lines) in nvim.text("bufmate://chat")


def test_a_wait_ends_when_the_user_has_done_it(home, model, start):
    home.write("a.txt", "one\n")
    nvim = start("a.txt", mode="yolo")
    nvim.command("Bufmate ask Change it")
    model.next().call("Edit", file_path="a.txt", old_string="one", new_string="two")
    request = model.next()
    nvim.command("set readonly")
    nvim.until("vim.bo.readonly")
    request.call("Bash", command="cat a.txt")
    nvim.answer("Save a.txt")
    nvim.see("cannot be approved")
    nvim.command("write!")
    assert "two" in model.next().result


def test_a_question_takes_a_written_answer_or_an_option(home, model, start):
    nvim = start()
    nvim.command("Bufmate ask Paint it")
    model.next().call("AskUserQuestion", question="Which colour?", options=["deep red", "green"])
    nvim.see("1 deep red")
    nvim.answer("", "answer sky blue")
    request = model.next()
    assert "sky blue" in request.result

    request.call("AskUserQuestion", question="Which finish?", options=["high gloss", "matt"])
    nvim.see("1 high gloss")
    nvim.answer("", "answer hi\t")
    assert "high gloss" in model.next().result


def test_a_question_is_answered_by_its_id(home, start):
    nvim = start(config="vim.lsp.log.set_level('debug')")
    nvim.command("Bufmate")
    nvim.see("Write a message")
    question = {"kind": "question", "title": "A question", "detail": "Which finish?", "risk": "low", "reason": ""}
    nvim.deliver(type="approvalRequested", approvalId="q7", choices=[], options=["high gloss", "matt"], **question)
    nvim.see("1 high gloss")
    nvim.answer("A question", "approve")
    nvim.see("this is a question")
    nvim.command("Bufmate answer high g\t")
    nvim.see("approval q7 is not waiting")
    log = home.read(home.path / ".local/state/nvim/lsp.log")
    assert 'approvalId = "q7", decision = "once", reason = "high gloss"' in " ".join(log.split())


def test_the_chat_shows_reasoning_tools_and_tokens(home, model, start):
    nvim = start(mode="yolo")
    nvim.command("Bufmate ask Count")
    request = model.next()
    request.chunks.put({"reasoning_content": "Counting is easy."})
    nvim.see("Counting is easy.")
    request.call("Bash", command="seq 101 130")
    nvim.finish(model.next())
    nvim.see("2.4k in")
    screen = nvim.screen()
    assert "✓ Bash seq 101 130" in screen and "  130\n" in screen and "  105\n" not in screen

    nvim.command("call win_gotoid(bufwinid('bufmate://chat'))")
    nvim.normal("?more lines\r\r")
    nvim.see("  105\n")


def test_a_retry_counts_down_and_drops_discarded_text(start):
    nvim = start()
    nvim.command("Bufmate")
    nvim.see("Write a message")

    nvim.deliver(type="turnStarted", turnId="t")
    nvim.deliver(type="text", text="Kept.")
    nvim.deliver(type="status", summary="some model")
    nvim.deliver(type="text", text=" Dropped.")
    nvim.deliver(type="retry", attempt=2, delayMs=600_000, reason="overloaded")
    nvim.see("s (attempt 2): overloaded")
    nvim.see("Retrying in 5")
    nvim.deliver(type="discard")
    nvim.deliver(type="text", text=" Again.")
    nvim.see("Kept. Again.")
    assert "Retrying" not in nvim.screen()


def test_stored_chats(home, model, start):
    nvim = start()
    nvim.command("Bufmate ask About apples")
    nvim.see("Working…")
    nvim.finish(model.next(), "Apples are red.")
    nvim.command("Bufmate chats rename Fruit talk")
    nvim.see("renamed to Fruit talk")
    nvim.command("Bufmate chats export fruit.md")
    nvim.see("exported to fruit.md")
    assert "Apples are red." in home.read("fruit.md")

    nvim.command("Bufmate ask /new")
    nvim.see_no("Apples are red.")
    nvim.command("Bufmate ask About pears")
    request = model.next()
    assert "apples" not in json.dumps(request.body["messages"])
    nvim.finish(request, "Pears are green.")

    def pick(title):
        nvim.see("Type number")
        line = next(line for line in nvim.screen().splitlines() if line[:1].isdigit() and title in line)
        nvim.type(line.split(":")[0] + "\r")

    nvim.command("Bufmate chats")
    pick("Fruit talk")
    nvim.see("Apples are red.")
    nvim.command("Bufmate ask And inside?")
    request = model.next()
    assert "Apples are red." in json.dumps(request.body["messages"])
    nvim.finish(request, "White.")

    nvim.command("Bufmate chats delete")
    pick("Fruit talk")
    nvim.see("for good?")
    nvim.type("y")
    nvim.see_no("Apples are red.")
    assert [chat["title"] for chat in json.loads(home.run("bufmate", "chats", "--json"))] == ["About pears"]


def test_code_actions_and_ranges_carry_the_selection(home, model, start):
    home.write("a.py", "alpha = 1\nbeta = 2\ngamma = 3\n")
    nvim = start("a.py")
    nvim.until("#vim.lsp.get_clients({ bufnr = 0 }) == 1")
    nvim.normal("jVgra")
    nvim.see("Type number")
    line = next(line for line in nvim.screen().splitlines() if "explain" in line.lower())
    nvim.type(line.split(":")[0] + "\r")
    request = model.next()
    assert "beta = 2" in request.news and "gamma" not in request.news
    nvim.finish(request)

    nvim.command("3Bufmate")
    nvim.see("about a.py:3")
    nvim.type("Why\nthis?\r")
    request = model.next()
    assert "Why\nthis?" in request.news and "gamma = 3" in request.news


def test_completion(home, model, start):
    home.write("src/needle.txt", "in the haystack\n")
    nvim = start()
    nvim.command("Bufmate")
    nvim.type("/mod")
    nvim.see("/model")
    nvim.type("e ed")
    nvim.until("vim.tbl_get(vim.fn.complete_info().items, 1, 'word') == 'edit'")
    nvim.type("\t\r\r")
    nvim.see("Mode edit")

    nvim.type("Look at @nee")
    nvim.see("@src/needle.txt")
    nvim.type("\t please\r")
    request = model.next()
    assert "Look at @src/needle.txt please" in request.news and "in the haystack" in request.news
    nvim.finish(request)

    def completions(line):
        return nvim.lua(f"vim.fn.getcompletion('{line}', 'cmdline')")

    assert completions("Bufmate re") == ["redo", "reject", "retry", "revert", "review", "rewrite"]
    assert completions("1,2Bufmate review keep f") == ["file"]
    assert completions("Bufmate mode pl") == ["plan"]
    assert completions("Bufmate ask see @nee") == ["@src/needle.txt"]

    nvim.command("Bufmate mode")
    nvim.see("Type number")
    nvim.type("1\r")
    nvim.see("Mode plan")


def test_health_help_and_a_light_start(start):
    nvim = start()
    loaded = nvim.lua("vim.tbl_keys(package.loaded)")
    assert [name for name in loaded if name.startswith("bufmate")] == []

    nvim.command("checkhealth bufmate")
    nvim.see("Model compatible/scripted")
    assert "ERROR" not in nvim.screen() and "WARNING" not in nvim.screen()
    nvim.command("help :Bufmate-approve")
    nvim.see("Allow the waiting request this time")


def test_a_missing_program_is_explained_and_keeps_the_message(start):
    nvim = start(config="vim.lsp.config('bufmate', { cmd = { 'no-such-bufmate', 'lsp' } })")
    nvim.command("Bufmate")
    nvim.see("no-such-bufmate is not on PATH")
    nvim.type("a long thought\r, kept")
    nvim.holds("bufmate://prompt", "a long thought, kept\n")


def test_the_chat_goes_on_after_the_server_dies(model, start):
    # Neovim's own report of the exit needs the room.
    nvim = start(config="vim.o.cmdheight = 4")
    nvim.command("Bufmate ask Remember the walrus")
    model.next().stream("Half an ans")
    nvim.see("Half an ans")
    (server,) = nvim.lua("vim.api.nvim_get_proc_children(vim.fn.getpid())")
    os.kill(server, 9)
    nvim.see("The server ended")
    nvim.command("Bufmate ask Go on")
    request = model.next()
    assert "walrus" in json.dumps(request.body["messages"])
    nvim.finish(request)


def test_the_log_opens_while_the_server_runs_and_after_it_died(model, start):
    nvim = start(config="vim.o.cmdheight = 4")
    nvim.command("Bufmate log")
    nvim.see("There is no log yet")

    def open_log():
        nvim.command("Bufmate log")
        nvim.until("vim.fn.expand('%:e') == 'log' and vim.bo.readonly and vim.fn.search('status=200', 'nw') > 0")
        name = nvim.lua("vim.fn.expand('%:t')")
        nvim.command("bwipeout")
        nvim.until("vim.fn.tabpagenr('$') == 1")
        return name

    nvim.command("Bufmate ask Hello")
    nvim.finish(model.next())
    (server,) = nvim.lua("vim.api.nvim_get_proc_children(vim.fn.getpid())")
    assert open_log().endswith(f"-{server}.log")
    os.kill(server, 9)
    nvim.until("require('bufmate.server').running() == nil")
    assert open_log().endswith(f"-{server}.log")


def test_a_stream_leaves_selections_menus_and_a_reader_alone(home, model, start):
    home.write("a.txt", "alpha alpine\nbeta\n")
    nvim = start("a.txt")
    nvim.command("Bufmate ask Talk")
    request = model.next()

    def stream(label):
        request.stream("".join(f"{label} {number}\n" for number in range(60)))
        nvim.until(f"vim.list_contains(vim.fn.getbufline('bufmate://chat', 1, '$'), '{label} 59')")

    nvim.normal("vj")
    nvim.see("-- VISUAL --")
    stream("selecting")
    assert nvim.lua("{ vim.fn.mode(), vim.fn.line('v'), vim.fn.line('.') }") == ["v", 1, 2]

    nvim.normal("oal\x0e")
    nvim.until("vim.fn.pumvisible() == 1")
    stream("completing")
    nvim.type("\x0e!")
    nvim.holds("a.txt", "alpha alpine\nbeta\nalpine!\n")

    nvim.command("call win_gotoid(bufwinid('bufmate://chat'))")
    nvim.normal("10G")
    nvim.until("vim.fn.line('.') == 10")
    place = nvim.place()
    stream("reading")
    assert nvim.place() == place
    nvim.normal("G")
    nvim.see("reading 59")
    stream("following")
    nvim.see("following 59")


@pytest.mark.parametrize("height", [0, 1])
def test_news_of_a_hidden_chat_needs_no_key(home, model, start, height):
    home.write("a.txt", "one\n")
    nvim = start("a.txt", config=f"vim.o.cmdheight = {height}")
    nvim.command("Bufmate ask Work")
    request = model.next()
    nvim.command("Bufmate close")
    nvim.until("vim.fn.winnr('$') == 1")
    request.call("Bash", command="touch " + "long" * 60)
    nvim.until("vim.fn.execute('messages'):find('waiting for you') ~= nil")
    assert nvim.lua("{ vim.fn.winnr('$'), vim.fn.mode(1) }") == [1, "n"]
    assert "Press ENTER" not in nvim.screen()


def test_the_chat_windows_close_together_and_never_block_quitting(start):
    nvim = start(config="vim.cmd([[nmap <Space>a <Plug>(bufmate-ask)]]) vim.o.number = true")
    for closer in ("quit", "Bufmate toggle", "bwipeout"):
        nvim.normal(" a")
        nvim.see("Write a message")
        nvim.command(closer)
        nvim.until("vim.fn.winnr('$') == 1 and vim.wo.number")
    # Unsaved text keeps Neovim alive, so that the test can see that it tried to exit.
    nvim.command("autocmd ExitPre * let g:tried_to_exit = 1")
    nvim.normal("iunsaved")
    nvim.normal(" a")
    nvim.see("Write a message")
    nvim.command("1wincmd w | try | quit | catch | endtry")
    nvim.until("vim.g.tried_to_exit == 1")

"""The prompt, and what the chat shows of the work, in Neovim with the plugin."""

import base64
import json

from harness import is_alive, wait_for
from neovim import SMALL, start_neovim  # noqa: F401
from stories import on_disk

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def said(request):
    return json.dumps(request.body["messages"][1:])


def chat_about(nvim, model, *messages):
    nvim.command("Bufmate")
    for message in messages:
        nvim.type(f"{message}\r")
        nvim.finish(model.next(), f"Answered {len(message)}.")


def test_up_and_down_walk_through_earlier_messages(model, start):
    nvim = start()
    chat_about(nvim, model, "Apples", "Pears\nand plums")
    nvim.type("a draft")
    for keys, text in [
        (["Up"], "Pears\nand plums"),
        (["Up", "Up"], "Apples"),
        (["Up", "Down"], "Pears\nand plums"),
        (["Down"], "a draft"),
    ]:
        nvim.press(*keys)
        nvim.holds("bufmate://prompt", text + "\n")
    nvim.type("!\r")
    assert "a draft!" in model.next().news


def test_retry_and_editing_an_earlier_message(model, start):
    nvim = start()
    chat_about(nvim, model, "Apples", "Pears too")
    nvim.type("a draft")
    nvim.press("BTab", "R")
    request = model.next()
    assert said(request).count("Pears too") == 1 and "Answered 6" in said(request) and "Answered 9" not in said(request)
    nvim.finish(request, "Again.")

    nvim.command("Bufmate edit")
    nvim.holds("bufmate://prompt", "Pears too\n")
    nvim.normal("\x03")
    nvim.holds("bufmate://prompt", "a draft\n")

    nvim.go_to("Apples")
    nvim.type("\r")
    nvim.see("editing an earlier message")
    nvim.type(", red ones\r")
    request = model.next()
    assert "Apples, red ones" in said(request) and "Pears" not in said(request) and "Answered" not in said(request)
    nvim.finish(request)
    nvim.holds("bufmate://prompt", "a draft\n")


def test_a_pasted_path_attaches_the_image(home, model, start):
    image = home.path / "shot.png"
    image.write_bytes(base64.b64decode(PIXEL))
    nvim = start()
    nvim.command("Bufmate")
    nvim.see("Write a message")
    nvim.type(f"\x1b[200~{image}\x1b[201~")
    nvim.holds("bufmate://prompt", f"{image}\n")
    nvim.type(" What is this?\r")
    assert f"data:image/png;base64,{PIXEL}" in said(model.next())


def test_a_stopped_commands_output_stays(model, start):
    nvim = start(mode="yolo")
    nvim.command("Bufmate ask Wait")
    model.next().call("Bash", command="echo printed-$((6*7)); exec sleep 600")
    nvim.see("printed-42")
    nvim.command("Bufmate stop")
    nvim.see("✗ Bash")
    nvim.see_no("Working…")
    assert "printed-42" in nvim.screen()


def test_the_title_and_a_background_job_are_shown_and_the_job_is_stopped(home, model, start):
    nvim = start(mode="yolo")
    nvim.command("Bufmate ask Serve it")
    model.next().call("Bash", command="echo $$ > ../pid; exec sleep 600", run_in_background=True)
    nvim.finish(model.next())
    job = int(wait_for(lambda: on_disk(home, "../pid")[0], "the job"))
    nvim.see("● Running: ")
    top = nvim.screen().splitlines()[0]
    assert "Serve it" in top and "1 running" in top
    assert nvim.lua("require('bufmate').statusline()") == "bufmate: 1 running"

    nvim.command("Bufmate tasks stop all")
    wait_for(lambda: not is_alive(job), "the job to end")
    nvim.see_no("● Running: ")
    nvim.command("Bufmate chats rename Dev server")
    wait_for(lambda: "Dev server" in nvim.screen().splitlines()[0], nvim.screen)


def test_gf_goes_to_the_line(home, model, start):
    for name in ("keys.py", "src/deep/locks.py"):
        home.write(name, "some = 'text'\n" * 40)
    nvim = start()
    nvim.command("Bufmate ask Where?")
    model.next().say("See keys.py:22, (`locks.py:7:3`) and src/deep/locks.py:30-32.")
    nvim.see("30-32.")
    for text, key, place in [
        ("keys.py:22", "gf", ["keys.py", 22, 1]),
        ("locks.py:7", "gF", ["src/deep/locks.py", 7, 3]),
        ("30-32", "gf", ["src/deep/locks.py", 30, 1]),
    ]:
        nvim.go_to(text)
        nvim.type(key)
        nvim.until("vim.bo.buftype == ''")
        assert nvim.lua("{ vim.fn.expand('%:.'), vim.fn.line('.'), vim.fn.col('.') }") == place


def test_the_first_run_leads_to_the_settings_and_back(home, model, start):
    del home.env["BUFMATE_MODEL"]
    nvim = start(size=SMALL)
    nvim.command("Bufmate ask Hello")
    nvim.see("No model is set up yet")
    assert "API_KEY" not in nvim.screen()
    nvim.go_to(":Bufmate settings")
    nvim.type("\r")
    nvim.until("vim.fn.expand('%:t') == 'config.toml'")
    nvim.type('ggOmodel = "compatible/scripted"')
    nvim.command("write")
    nvim.command("Bufmate retry")
    request = model.next()
    assert "Hello" in request.news
    nvim.finish(request)


def test_a_long_answer_is_drawn_whole_and_its_start_is_left_alone(model, start):
    prose = "".join(f"Paragraph **{number}** of the answer.\n\n" for number in range(200))
    code = "```lua\n" + "".join(f"local value_{number} = '**{number}**'\n" for number in range(400)) + "```\n"
    nvim = start()
    nvim.command("Bufmate ask Talk")
    request = model.next()

    def stream(text):
        for at in range(0, len(text), 97):
            request.stream(text[at : at + 97])

    def marks(text):
        chat = "vim.fn.bufnr('bufmate://chat')"
        row = f"vim.fn.index(vim.fn.getbufline({chat}, 1, '$'), {json.dumps(text)})"
        return nvim.lua(
            f"vim.api.nvim_buf_get_extmarks({chat}, -1, {{ {row}, 0 }}, {{ {row}, -1 }}, {{ details = true }})"
        )

    stream(prose)
    nvim.see("Paragraph 199")
    first = marks("Paragraph **0** of the answer.")
    stream(code + "\nThe **end**.")
    request.say()
    nvim.see("The end.")
    nvim.see_no("Working…")
    assert f"\n{prose}{code}\nThe **end**.\n" in nvim.text("bufmate://chat")
    # A line that is drawn again gets marks with new ids.
    assert first and marks("Paragraph **0** of the answer.") == first
    assert "@string.lua" in [mark[3].get("hl_group") for mark in marks("local value_399 = '**399**'")]


def test_a_discard_cuts_a_long_answer_where_it_was_kept(start):
    nvim = start()
    nvim.command("Bufmate")
    nvim.see("Write a message")
    kept = "Kept words.\n\n" * 39 + "# Still"
    nvim.deliver(type="turnStarted", turnId="t")
    nvim.deliver(type="text", text=kept + " kept\n\nAnd so")
    nvim.deliver(type="status", summary="some model")
    nvim.deliver(type="text", text=" dropped.\n\n" * 200)
    nvim.deliver(type="discard")
    nvim.deliver(type="text", text=" again.")
    nvim.see("And so again.")
    assert nvim.text("bufmate://chat").startswith(kept + " kept\n\nAnd so again.\n")

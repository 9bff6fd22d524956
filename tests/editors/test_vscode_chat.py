"""The chat view and its prompt in real VS Code."""

import base64
import fcntl
import json
import re
import threading

import pytest
from harness import BUFMATE, is_alive, wait_for
from playwright.sync_api import expect
from stories import on_disk

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def stream_and_see(code, request, text, shown):
    request.stream(text)
    expect(code.chat.locator(".answer")).to_contain_text(shown)


def test_an_answer_can_be_used_while_it_streams(code):
    def slow_click(target, text):
        """More of the answer is drawn between the press and the release."""
        target.hover()
        code.page.mouse.down()
        stream_and_see(code, request, f"{text}\n", text)
        code.page.mouse.up()

    code.home.write("streamed.txt", "one\ntwo\n")
    request = code.ask("Talk")
    answer = code.chat.locator(".answer")
    stream_and_see(code, request, "See `streamed.txt:2`.\n\n```python\nfirst = 1\n", "first = 1")
    slow_click(code.button("Copy"), "second = 2")
    expect(code.button("Copied")).to_be_visible()
    assert code.page.evaluate("navigator.clipboard.readText()") == "first = 1\nsecond = 2\n"

    slow_click(answer.get_by_role("link"), "third = 3")
    code.expect_focus_in("streamed.txt")

    stream_and_see(code, request, "```\n\nSelected", "Selected")
    answer.get_by_text("Selected").dblclick(position={"x": 10, "y": 8})
    for number in range(4):
        stream_and_see(code, request, f" {'and more ' * 60}end{number}\n\n", f"end{number}")
    code.finish(request)
    assert answer.evaluate("() => getSelection().toString()") == "Selected"


def test_a_long_answer_looks_the_same_streamed_as_whole(code):
    filler = "words " * 60
    section = (
        f"# Title\n\n[late] {filler}\n\n1. {filler}\n\n2. two\n\n   ```\n   a\n\n   b\n   ```\n\n10. ten\n\n"
        f"````md\n{filler}\n\n```\n\n# no title\n````\n\n| a | b |\n|--|--:|\n| {filler} | 2 |\n\nUnderlined\n---\n\n"
    )
    text = f"{section * 3}[late]: https://example.invalid/late\n"
    blocks = code.chat.locator(".answer").last.locator(".markdown > *")

    def drawn():
        return blocks.evaluate_all("blocks => blocks.map(block => block.outerHTML)")

    request = code.ask("In pieces")
    # Each piece ends in the middle of something, and changes what is on screen.
    for piece in re.split(r"(?<=\n10)|(?<=\n2)|(?<=no ti)|(?<=Underlined\n)|(?<=\| a \| b \|\n)", text):
        before = drawn()
        request.stream(piece)
        wait_for(lambda before=before: drawn() != before, f"{piece!r} to be drawn")
    code.finish(request, "")
    assert code.chat.locator(".answer .markdown").count() > 2
    streamed = drawn()

    code.new_chat()
    code.title_button("Resume Chat…").click()
    code.pick("In pieces")
    expect(code.chat.locator(".answer .markdown")).to_have_count(1)
    assert drawn() == streamed


def test_the_second_key_of_a_chord_is_not_typed(code):
    code.ask("Touch").call("Bash", command="touch chord")
    expect(code.status).to_contain_text("waiting for you")
    code.prompt.fill("draft")
    code.press("Control+k", "a")
    expect(code.approval).to_be_focused()
    code.approval.get_by_label("Reject with a reason").click()
    code.press("Control+k", "b")
    expect(code.prompt).to_be_focused()
    expect(code.approval.get_by_label("Reject with a reason")).to_have_value("")
    code.press("Control+k", "x")
    code.expect_idle()
    # This chord moves no focus. VS Code drops a key that comes while it moves the focus.
    code.prompt.click()
    code.press("End", "Control+k", "x", "s")
    expect(code.prompt).to_have_value("drafts")


def test_a_mistyped_command_gets_a_hint_and_enter_takes_a_choice(code):
    code.send("/modle plan")
    expect(code.chat.locator(".refusal")).to_contain_text("no command /modle")
    expect(code.prompt).to_have_value("/modle plan")
    expect(code.chat.locator(".problem")).to_be_hidden()
    expect(code.toast("modle")).to_have_count(0)
    expect(code.status).to_contain_text("bufmate: ask")

    code.prompt.fill("/mode ")
    expect(code.chat.locator(".refusal")).to_be_hidden()
    expect(code.chat.get_by_role("option", selected=True)).to_contain_text("plan")
    code.press("Enter")
    expect(code.prompt).to_have_value("/mode plan ")
    code.press("Enter")
    expect(code.status).to_contain_text("bufmate: plan")


def test_history_retry_and_editing_an_earlier_message(code):
    code.finish(code.ask("About herons"), "They wade.")
    code.finish(code.ask("About\nowls"), "They hoot.")
    code.prompt.fill("draft")
    code.press("Home")
    keys = ["ArrowUp", "ArrowUp", "ArrowDown", "ArrowDown"]
    for key, text in zip(keys, ["About\nowls", "About herons", "About\nowls", "draft"], strict=True):
        code.press(key)
        expect(code.prompt).to_have_value(text)

    code.button("Send again").click()
    request = code.model.next()
    assert "owls" in request.news and "They wade" in json.dumps(request.body)
    assert "They hoot" not in json.dumps(request.body)
    code.finish(request, "They hunt.")

    code.button("Edit and send again").first.click()
    expect(code.prompt).to_have_value("About herons")
    code.press("Escape")
    expect(code.prompt).to_have_value("draft")
    code.button("Edit and send again").first.click()
    request = code.ask("About storks")
    assert "storks" in request.news and not re.search("herons|owls|/retry", json.dumps(request.body))
    expect(code.transcript.locator(".user").last).to_have_text("About storks")
    expect(code.prompt).to_have_value("draft")
    code.finish(request)


def test_images_are_pasted_and_dropped(code):
    def drop(name, kind):
        script = """(prompt, [name, type, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name, {type}));
            prompt.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
        }"""
        code.prompt.evaluate(script, [name, kind, list(base64.b64decode(PNG))])

    copy = """bytes => navigator.clipboard.write([
        new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    code.page.evaluate(copy, list(base64.b64decode(PNG)))
    code.prompt.press("Control+v")
    attached = code.chat.locator(".attachments > div")
    expect(attached).to_have_text(["image.png"])
    drop("notes.pdf", "application/pdf")
    expect(code.chat.locator(".refusal")).to_contain_text("notes.pdf is not a PNG")
    drop("unwanted.png", "image/png")
    drop("dropped.png", "image/png")
    code.button("Remove unwanted.png").click()
    expect(attached).to_have_text(["image.png", "dropped.png"])

    request = code.ask("")
    assert request.news.count("data:image/png;base64,") == 2 and PNG in request.news
    expect(code.transcript.locator(".user")).to_contain_text("[image: dropped.png]")
    expect(attached).to_have_count(0)
    code.finish(request)


def test_a_job_and_the_title_are_shown_and_the_job_is_stopped(code):
    command = "echo $$ > server.pid; exec tail -f /dev/null"
    code.ask("Start the server").call("Bash", command=command, run_in_background=True)
    code.finish(code.choose("Allow once"))
    job = int(wait_for(lambda: on_disk(code.home, "server.pid")[0], "the job"))
    expect(code.page.locator(".part.sidebar .title-label")).to_contain_text("Start the server")
    expect(code.status).to_contain_text("1 running")
    expect(code.chat.locator(".task")).to_contain_text("tail -f")
    code.chat.locator(".task").get_by_role("button", name="Stop").click()
    wait_for(lambda: not is_alive(job), "the job to end")
    expect(code.chat.locator(".task")).to_have_count(0)


def test_a_sub_agent_is_stopped_from_its_row_and_the_other_goes_on(code):
    briefs = [{"name": name, "prompt": f"Be {name}", "run_in_background": True} for name in ("slow", "quick")]
    code.ask("Delegate").calls([("Agent", brief) for brief in briefs])
    requests = [code.model.next() for _ in range(3)]
    [parent] = [request for request in requests if "is running as task" in request.news]
    [quick] = [request for request in requests if "Be quick" in request.news]
    parent.say("Waiting for both.")
    expect(code.transcript).to_contain_text("Waiting for both.")
    rows = code.chat.locator(".task")
    expect(rows).to_have_count(2)
    expect(code.status).to_contain_text("2 running")

    code.button("Stop slow").click()
    expect(rows.locator("span")).to_have_text(["Agent: quick"])
    parent = code.model.next()
    assert "slow did not finish" in parent.news
    parent.say("Waiting for one.")

    quick.say("Found it.")
    parent = code.model.next()
    assert "Found it." in parent.news
    expect(rows).to_have_count(0)
    code.finish(parent)
    expect(code.status).not_to_contain_text("running")


def test_a_stopped_command_keeps_its_output(code):
    code.ask("Run").call("Bash", command="echo print''ed; tail -f /dev/null")
    expect(code.chat.locator(".tool.running .output")).to_contain_text("printed")
    code.stop()
    expect(code.chat.locator(".tool.failed .output")).to_contain_text("printed")
    expect(code.chat.locator(".tool.failed .output")).to_be_visible()


def test_waiting_questions_are_numbered(code):
    code.home.write("queued.txt", "old\n")
    code.switch_mode("edit")
    request = code.call(code.ask("Change"), "Read", file_path="queued.txt")
    request = code.call(request, "Write", file_path="queued.txt", content="new text\n")
    code.type_at_end_of_line("queued.txt", 1, "")
    code.press("ArrowLeft", "ArrowLeft", "x")
    request.call("Bash", command="touch queued")
    places = code.approval.locator("> header .place")
    expect(places).to_have_text([""])
    code.lens("queued.txt", "Reject (has your typing)").click()
    expect(places).to_have_text(["1 of 2", "2 of 2"])
    code.approval.first.get_by_role("button", name="Reject").click()
    expect(places).to_have_text(["2 of 2"])
    code.model.next()
    code.approval.get_by_role("button", name="Reject").click()
    code.stop()


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_a_narrow_side_bar(code, theme):
    code.configure({"workbench.colorTheme": f"Default {theme} Modern"})
    code.resize_sidebar(175)
    request = code.ask("Show")
    table = "| a | b | c |\n|:-|:-:|-:|\n| 1 | 2 | 3 |"
    text = f"```python\nlong = '{'x' * 80}'\n```\n\n{table}\n\nSee https://example.invalid/docs, not cart.py."
    stream_and_see(code, request, text, "cart.py")
    for name in ("Send", "Stop"):
        expect(code.button(name)).to_be_in_viewport(ratio=1)
    copy, block = code.button("Copy").bounding_box(), code.chat.locator(".answer pre").bounding_box()
    assert copy["y"] + copy["height"] <= block["y"] + 0.5
    for cell, side in zip(code.chat.locator("td").all(), ["left", "center", "right"], strict=True):
        expect(cell).to_have_css("text-align", side)
    expect(code.chat.locator(".answer a")).to_have_attribute("href", "https://example.invalid/docs")
    code.finish(request, "")
    code.resize_sidebar()


def test_the_first_run_offers_a_key_a_model_and_the_right_settings(code):
    bare = code.home.write(code.home.path / "bare", f'#!/bin/sh\nunset BUFMATE_MODEL\nexec "{BUFMATE}" "$@"\n')
    bare.chmod(0o755)
    with code.restarting():
        code.configure({"bufmate.server.path": str(bare)})
    code.send("Hello")
    ending = code.chat.locator(".ending")
    ending.get_by_role("button", name="Set API key").click()
    expect(code.picker).to_contain_text("Anthropic")
    code.press("Escape")
    expect(code.chat.locator("body")).not_to_contain_text("_API_KEY")
    ending.get_by_role("button", name="Open config.toml").click()
    expect(code.editor("config.toml")).to_contain_text("model")

    ending.get_by_role("button", name="Choose a model").click()
    code.pick("Another model…")
    code.answer_input("PROVIDER/NAME", "compatible/scripted")
    expect(code.chat.get_by_title("Switch model")).to_have_text("compatible/scripted")
    code.button("Try again").click()
    request = code.model.next()
    assert "Hello" in request.news
    code.finish(request)

    code.new_chat()
    code.chat.locator(".welcome").get_by_role("button", name="Settings").click()
    settings = code.page.locator(".settings-editor")
    expect(settings.locator(".settings-tabs-widget .checked")).to_contain_text("Remote")
    expect(settings).to_contain_text("Base Url")
    code.press("Escape")
    with code.restarting():
        code.reset()


def test_a_reload_keeps_the_chat_after_a_second_window_has_come_and_gone(code):
    code.finish(code.ask("Mine"), "The first window's.")
    with code.second_window() as other:
        expect(other.transcript).to_be_empty()
        other.finish(other.ask("Theirs"), "The second window's.")
    code.reload()
    expect(code.transcript).to_contain_text("The first window's.")


def test_a_reload_gets_its_chat_back_from_a_server_that_is_slow_to_end(code):
    code.finish(code.ask("Mine"), "Before the reload.")
    [chat] = [file for file in code.home.path.glob("**/chats/**/*.jsonl") if "Before the reload." in file.read_text()]
    with chat.open() as held, code.logging("Cannot resume the last chat"):
        # It takes the old server's lock as that ends.
        threading.Thread(target=fcntl.flock, args=(held, fcntl.LOCK_EX), daemon=True).start()
        code.reload()
    expect(code.transcript).to_contain_text("Before the reload.")

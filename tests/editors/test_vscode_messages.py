"""What a message carries, in real VS Code."""

from harness import REPOSITORY
from messages import VSCodeUser, play, prepare
from playwright.sync_api import expect

DROP = """(prompt, [name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
    prompt.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def drop_image(code, name):
    code.prompt.evaluate(DROP, [name, list((REPOSITORY / "tests/fixtures/dot.png").read_bytes())])
    expect(code.button(f"Remove {name}")).to_be_visible()


def test_the_model_gets_what_the_screen_shows(code):
    prepare(code.home)
    code.configure({"bufmate.mode": "auto"})
    code.new_chat()
    play(code.home, code.model, VSCodeUser(code))


def test_unsent_text_and_images_survive_an_edit_a_recall_and_a_reload(code):
    def edit():
        code.transcript.locator(".user:not(.replaced)").last.hover()
        code.button("Edit and send again").last.click()

    images = code.chat.locator(".attachments > div")
    for name in ("kept.png", "removed.png"):
        drop_image(code, name)
    code.finish(code.ask("Earlier"))
    code.prompt.fill("half a thought")
    drop_image(code, "unsent.png")
    edit()
    code.button("Remove removed.png").click()
    code.prompt.fill("Earlier, changed")
    code.prompt.press("Escape")
    code.reload()
    expect(code.prompt).to_have_value("half a thought")
    expect(images).to_have_text(["unsent.png"])

    edit()
    expect(code.prompt).to_have_value("Earlier, changed")
    drop_image(code, "new.png")
    code.prompt.press("Enter")
    request = code.model.next()
    assert request.news.count("data:image/png") == 2 and "[image: kept.png]\\n[image: new.png]" in request.news
    code.finish(request)
    expect(images).to_have_text(["unsent.png"])

    code.button("Remove unsent.png").click()
    code.prompt.press("Control+Home")
    code.prompt.press("ArrowUp")
    expect(code.prompt).to_have_value("Earlier, changed")
    code.prompt.press("Enter")
    code.finish(code.model.next())
    expect(code.prompt).to_have_value("half a thought")


def test_a_job_shows_its_output_and_its_end_is_told(code):
    code.configure({"bufmate.mode": "auto"})
    code.new_chat()
    request = code.call(code.ask("Serve"), "Bash", command="echo listen''ing; sleep 600", run_in_background=True)
    code.finish(request)
    code.ask("Wait").call("Bash", command="echo so'' far; sleep 600")
    expect(code.transcript).to_contain_text("so far")
    code.new_chat()
    code.button("Open: Serve").click()
    expect(code.transcript).to_contain_text("so far")
    code.button("Output").click()
    expect(code.transcript.locator(".notice").last).to_contain_text("listening")
    code.stop()
    code.reload()
    expect(code.transcript).to_contain_text("ended when bufmate did")


def test_the_prompt_answers_a_question_and_a_401_offers_the_key(code):
    code.ask("Ask me").call("AskUserQuestion", question="Which one?", options=["red", "blue"])
    expect(code.approval).to_contain_text("Which one?")
    code.send("green")
    request = code.model.next()
    assert "green" in request.result and request.news.count("green") == 1
    request.refuse(401)
    expect(code.transcript.get_by_role("button", name="Set API key")).to_be_visible()


def test_select_all_in_the_prompt_leaves_the_file_alone(code):
    code.home.write("whole.py", "one = 1\ntwo = 2\n")
    code.new_chat()
    code.open("whole.py")
    code.prompt.fill("replace me")
    code.prompt.press("Control+a")
    code.prompt.press_sequentially("Short")
    code.prompt.press("Enter")
    request = code.model.next()
    assert request.news.endswith("Short") and "two = 2" not in request.news
    request.say("Done.")
    expect(code.chat.locator(".context")).to_have_text("whole.py")

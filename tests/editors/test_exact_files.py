"""In each real editor, undo, redo and accept give back bytes, modes and folders."""

import json
import shutil

import pytest
from harness import wait_for
from helix import Helix
from neovim import Neovim
from playwright.sync_api import expect

BEFORE = r"""
printf '\211PNG\000old' > logo.png; mkdir -p assets/icons; printf '\000icon' > assets/icons/a.ico
echo text > assets/about.txt; echo 'echo run' > run.sh; echo .env > .gitignore; echo A=1 > .env
"""
TURN = r"printf '\211PNG\000new' > logo.png; mv assets static; chmod 755 run.sh; echo A=2 > .env"
# It is open from the start, so that the editor starts bufmate.
OPEN_FILE = "first.txt"


def listing(root):
    paths = [path for path in root.rglob("*") if path.relative_to(root).parts[0] not in (".git", ".bufmate")]
    return {str(path.relative_to(root)): (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


class HelixUser:
    def __init__(self, home, model):
        self.home, self.model, self.has_chat = home, model, False
        home.env["BUFMATE_MODE"] = "yolo"
        home.run("bufmate", "setup", "helix", "--yes")
        self.editor = Helix(home, OPEN_FILE)

    def send(self, text):
        if self.has_chat:
            self.editor.send(text)
        else:
            self.editor.ask(text)
        self.has_chat = True

    def finish(self, request, text):
        self.editor.finish(request, text)

    def use_drafts(self):
        self.send("/mode draft")
        self.editor.see("· draft")

    def accept(self):
        self.editor.answer("Draft of ", "Accept:")

    def approve_any_question(self):
        if "# Waiting for you" in self.editor.screen():
            self.editor.answer("")
            self.editor.see_no("# Waiting for you")

    def screen(self):
        return self.editor.screen()

    def save(self):
        self.editor.command("write-all")

    def rename(self, new):
        self.editor.focus("code")
        self.editor.command(f"move {new}")


class NeovimUser:
    QUESTION = "(require('bufmate.state').approvals[1] or {}).title"

    def __init__(self, home, model):
        self.home, self.model = home, model
        home.env["BUFMATE_MODE"] = "yolo"
        self.editor = Neovim(home, OPEN_FILE)

    def send(self, text):
        self.editor.until("not require('bufmate.state').running")
        self.editor.command(f"Bufmate ask {text}")

    def finish(self, request, text):
        self.editor.finish(request, text)

    def use_drafts(self):
        self.send("/mode draft")
        self.editor.see("· draft")

    def accept(self):
        self.editor.takes_answer("Draft of ")
        self.editor.command("Bufmate approve")

    def approve_any_question(self):
        if title := self.editor.lua(self.QUESTION):
            self.editor.takes_answer(title)
            self.editor.command("Bufmate approve")
            wait_for(lambda: self.editor.lua(self.QUESTION) != title, self.screen)

    def screen(self):
        return self.editor.screen()

    def save(self):
        self.editor.command("wall")

    def rename(self, new):
        self.editor.command(f"lua vim.lsp.util.rename({json.dumps(OPEN_FILE)}, {json.dumps(new)})")


class VSCodeUser:
    def __init__(self, code):
        self.home, self.model, self.code = code.home, code.model, code
        code.open(OPEN_FILE)
        code.switch_mode("yolo")

    def send(self, text):
        expect(self.code.button("Stop")).to_be_hidden()
        self.code.send(text)

    def finish(self, request, text):
        request.say(text)
        expect(self.code.transcript).to_contain_text(text)
        expect(self.code.button("Stop")).to_be_hidden()

    def use_drafts(self):
        self.code.switch_mode("draft")

    def accept(self):
        self.code.button("Accept").click()

    def approve_any_question(self):
        if self.code.approval.is_visible():
            self.code.approval.get_by_role("button", name="Approve").first.click()
            expect(self.code.approval).to_be_hidden()

    def screen(self):
        return self.code.transcript.inner_text()

    def save(self):
        self.code.command("File: Save All Files")

    def rename(self, new):
        self.code.open(OPEN_FILE)
        self.code.command("File: Reveal Active File in Explorer View")
        expect(self.code.page.locator(".explorer-folders-view .monaco-list-row.focused")).to_contain_text(OPEN_FILE)
        self.code.press("F2")
        field = self.code.page.locator(".explorer-folders-view input")
        field.fill(new)
        field.press("Enter")
        expect(self.code.page.locator(".tab", has_text=new)).to_be_visible()
        self.code.wait_until_ready()


@pytest.fixture(params=["helix", "neovim", "vscode"])
def user(request):
    if request.param == "vscode":
        code = request.getfixturevalue("code")
        code.home.write(OPEN_FILE, "one\ntwo\n")
        yield VSCodeUser(code)
    else:
        home, model = request.getfixturevalue("home"), request.getfixturevalue("model")
        home.write(OPEN_FILE, "one\ntwo\n")
        user = {"helix": HelixUser, "neovim": NeovimUser}[request.param](home, model)
        yield user
        user.editor.close()


def take_turn(user, last_words, tool, **arguments):
    user.send("go")
    user.model.next().call(tool, **arguments)
    user.finish(user.model.next(), last_words)


def undo_or_redo(user, command, report):
    user.send(command)
    wait_for(lambda: user.approve_any_question() or report in user.screen(), user.screen)


def assert_files_become(user, wanted):
    def differences():
        found = listing(user.home.project)
        return {name: found.get(name) for name in found | wanted if found.get(name) != wanted.get(name)}

    wait_for(lambda: not differences(), lambda: f"these to change: {differences()}\n{user.screen()}")


def test_an_image_a_folder_a_mode_and_an_ignored_file_are_undone_redone_and_accepted(user, tmp_path):
    user.home.run("sh", "-c", BEFORE)
    user.home.commit_all()
    twin = shutil.copytree(user.home.project, tmp_path / "twin", ignore=shutil.ignore_patterns(".git"))
    user.home.run("sh", "-c", f'cd "$0"; {TURN}', twin)
    before, after = listing(user.home.project), listing(twin)

    take_turn(user, "Changed.", "Bash", command=TURN)
    assert_files_become(user, after)
    undo_or_redo(user, "/undo", "Reverted ")
    assert_files_become(user, before)
    undo_or_redo(user, "/redo", "Redid ")
    assert_files_become(user, after)

    user.home.run("sh", "-c", f"rm -r static run.sh; {BEFORE}")
    user.use_drafts()
    take_turn(user, "Drafted.", "Bash", command=TURN)
    assert listing(user.home.project) == before
    user.accept()
    assert_files_become(user, after)


@pytest.mark.parametrize("content", ["", "\n", "a\r\nb\r\n"])
def test_a_new_file_gets_its_exact_bytes_and_is_undone(user, content):
    path = user.home.project / "new.txt"
    take_turn(user, "Made.", "Write", file_path=path.name, content=content)
    wait_for(lambda: user.save() or path.exists() and path.read_bytes() == content.encode(), user.screen)
    undo_or_redo(user, "/undo", "Reverted ")
    assert not path.exists()


def test_undo_follows_a_file_that_the_user_renamed(user):
    def saved(name, text):
        def holds():
            user.save()
            return (user.home.project / name).exists() and user.home.read(name) == text

        wait_for(holds, lambda: f"{text!r} in {name}:\n{user.screen()}")

    take_turn(user, "Edited.", "Edit", file_path=OPEN_FILE, old_string="one", new_string="first")
    saved(OPEN_FILE, "first\ntwo\n")
    user.rename("renamed.txt")
    saved("renamed.txt", "first\ntwo\n")
    undo_or_redo(user, "/undo", "Reverted ")
    saved("renamed.txt", "one\ntwo\n")
    assert not (user.home.project / OPEN_FILE).exists()


@pytest.mark.parametrize("text", [b"aa\rt\nbb\ncc\ndd\n", b"aa\rbb\rcc\rdd\r"])
def test_an_edit_below_a_lone_cr_lands_on_its_line_and_is_undone(user, text):
    path = user.home.project / "cr.txt"

    def saved(wanted):
        # VS Code makes a newline of each lone CR, and the others add a final newline.
        wait_for(lambda: user.save() or path.read_bytes().split() == wanted.split(), path.read_bytes)

    path.write_bytes(text)
    take_turn(user, "Edited.", "Edit", file_path="cr.txt", old_string="bb", new_string="B\nB")
    saved(text.replace(b"bb", b"B\nB"))
    undo_or_redo(user, "/undo", "Reverted ")
    saved(text)


def test_neovim_detects_the_encoding_again_when_a_command_converts_a_file(home, model):
    original = b"\xff\xfe" + "one\ntwo\n".encode("utf-16-le")
    (home.project / OPEN_FILE).write_bytes(original)
    user = NeovimUser(home, model)
    try:
        take_turn(user, "Converted.", "Bash", command=f"iconv -f UTF-16 -t UTF-8 {OPEN_FILE} > t; mv t {OPEN_FILE}")
        encoding = f"vim.bo[vim.fn.bufnr('{OPEN_FILE}')].fileencoding"
        user.editor.until(f"{encoding} == 'utf-8'")
        undo_or_redo(user, "/undo", "Reverted ")
        user.editor.until(f"{encoding} == 'utf-16le'")
        assert (home.project / OPEN_FILE).read_bytes() == original
    finally:
        user.editor.close()


def test_helix_undoes_a_conversion_to_lf_that_it_has_reloaded(home, model):
    original, path = b"one\r\ntwo\r\nthree\r\n", home.project / OPEN_FILE
    path.write_bytes(original)
    user = HelixUser(home, model)
    try:
        take_turn(user, "Converted.", "Bash", command=rf"sed -i 's/\r//' {OPEN_FILE}")
        user.editor.focus("code")
        user.editor.command("reload")
        undo_or_redo(user, "/undo", "Reverted ")
        assert path.read_bytes() == original
    finally:
        user.editor.close()


@pytest.mark.parametrize(("keys", "first_lines"), [("gglld", "aatt\nbb\r2\n"), ("ggxxd", ""), ("ggjxd", "aa\rtt\n")])
def test_helix_edits_the_right_line_after_the_user_deletes_a_lone_cr(home, model, keys, first_lines):
    path = home.project / OPEN_FILE
    path.write_bytes(b"aa\rtt\nbb\r2\ncc\ndd\n")
    user = HelixUser(home, model)
    try:
        user.editor.normal(keys)
        take_turn(user, "Edited.", "Edit", file_path=OPEN_FILE, old_string="cc", new_string="CC")
        wait_for(lambda: user.save() or path.read_bytes() == f"{first_lines}CC\ndd\n".encode(), path.read_bytes)
    finally:
        user.editor.close()


@pytest.mark.parametrize("name", [OPEN_FILE, "closed.txt"])
@pytest.mark.parametrize("text", [b"aa\rbb\ncc\n", b"aa\r\nbb\ncc\n", b"aa\rbb\rcc\r"])
def test_vscode_keeps_the_line_endings_of_a_file_that_it_has_reloaded(code, name, text):
    code.home.write(OPEN_FILE, "one\ntwo\n")
    path = code.home.write(name, "one\ntwo\n")
    user = VSCodeUser(code)
    take_turn(user, "Opened.", "Edit", file_path=name, old_string="two", new_string="2")
    user.save()
    take_turn(user, "Written.", "Bash", command=f"printf {repr(text)[1:]} > {name}")
    take_turn(user, "Edited.", "Edit", file_path=name, old_string="aa", new_string="AA")
    take_turn(user, "Again.", "Edit", file_path=name, old_string="cc", new_string="CC")
    assert path.read_bytes() == text.replace(b"aa", b"AA").replace(b"cc", b"CC")
    code.open(name)
    expect(code.editor(name)).to_contain_text("CC")
    user.send("/undo")
    wait_for(lambda: path.read_bytes() == text.replace(b"aa", b"AA"), user.screen)


@pytest.mark.parametrize("text", [b"aa\nbb\ncc\r\ndd\r\nee\r\nff\r\n", b"aa\rbb\rcc\rdd\ree\rff\r"])
def test_vscode_undoes_an_edit_on_disk_below_typing_in_a_buffer_with_other_endings(code, text):
    code.home.write(OPEN_FILE, "one\ntwo\n")
    user, path = VSCodeUser(code), code.home.project / "closed.txt"
    path.write_bytes(text)
    user.send("go")
    user.model.next().call("Edit", file_path=path.name, old_string="bb", new_string="B1\nB2")
    request = user.model.next()
    assert "(+2 -1)" in request.result
    user.finish(request, "Edited.")
    code.open(path.name)
    code.press("Control+Home")
    code.page.keyboard.type("top\n")
    undo_or_redo(user, "/undo", "Reverted ")
    code.open(path.name)
    code.press("Control+s")
    wait_for(lambda: path.read_bytes() == b"top\r\naa\r\nbb\r\ncc\r\ndd\r\nee\r\nff\r\n", path.read_bytes)


@pytest.mark.parametrize("text", [b"aa\rt\nbb\ncc\n", b"aa\r\nbb\ncc\n", b"aa\rbb\rcc\r"])
def test_vscode_keeps_the_line_endings_of_a_closed_file(code, text):
    code.home.write(OPEN_FILE, "one\ntwo\n")
    user, path = VSCodeUser(code), code.home.project / "closed.txt"
    path.write_bytes(text)
    take_turn(user, "Edited.", "Edit", file_path=path.name, old_string="bb", new_string="BB")
    take_turn(user, "Again.", "Edit", file_path=path.name, old_string="cc", new_string="CC")
    assert path.read_bytes() == text.replace(b"bb", b"BB").replace(b"cc", b"CC")
    user.send("/undo")
    wait_for(lambda: path.read_bytes() == text.replace(b"bb", b"BB"), user.screen)

    code.open(path.name)
    user.send("/undo")
    wait_for(lambda: path.read_bytes() == text, user.screen)
    expect(code.editor(path.name)).to_contain_text("bb")


@pytest.mark.parametrize(
    ("text", "wanted"), [(b"aa\rbb\rcc\r", b"aa\r\nbb\r\ncc\r\nend"), (b"aa\rbb\ncc\n", b"aa\nbb\ncc\nend")]
)
def test_vscode_undo_brings_no_lone_cr_back_after_the_users_save(code, text, wanted):
    path = code.home.write(OPEN_FILE, "")
    path.write_bytes(text)
    user = VSCodeUser(code)
    user.send("go")
    user.model.next().call("Edit", file_path=OPEN_FILE, old_string="aa", new_string="AA")
    request = user.model.next()
    assert "changed" not in request.result
    user.finish(request, "Edited.")
    code.open(OPEN_FILE)
    code.press("Control+End")
    code.page.keyboard.type("end")
    wait_for(lambda: user.save() or path.read_bytes() == wanted.replace(b"aa", b"AA"), path.read_bytes)
    user.send("/undo")
    wait_for(lambda: user.save() or path.read_bytes() == wanted, lambda: f"{path.read_bytes()} {user.screen()}")


def test_vscode_writes_a_file_of_cr_lines_after_its_own_edit(code):
    path = code.home.write(OPEN_FILE, "")
    path.write_bytes(b"aa\rbb\rcc\r")
    user = VSCodeUser(code)
    user.send("go")
    user.model.next().call("Read", file_path=OPEN_FILE)
    user.model.next().call("Edit", file_path=OPEN_FILE, old_string="bb", new_string="BB")
    user.model.next().call("Write", file_path=OPEN_FILE, content="aa\nBB\nnew\n")
    request = user.model.next()
    assert "Not written" not in request.result
    user.finish(request, "Written.")
    assert path.read_bytes() == b"aa\rBB\rnew\r"


@pytest.mark.parametrize("name", [OPEN_FILE, "closed.txt"])
def test_vscode_tells_of_an_outside_change_to_a_file_of_cr_lines(code, name):
    code.home.write(OPEN_FILE, "one\ntwo\n")
    path = code.home.write(name, "")
    path.write_bytes(b"aa\rbb\rcc\rdd\r")
    user = VSCodeUser(code)
    user.send("go")
    user.model.next().call("Read", file_path=name)
    request = user.model.next()
    path.write_bytes(b"aa\rbb\rcc\rtheirs\r")
    request.call("Edit", file_path=name, old_string="bb", new_string="BB")
    request = user.model.next()
    assert f"{name} changed" in request.news and "theirs" in request.news
    user.finish(request, "Edited.")
    assert path.read_bytes() == b"aa\rBB\rcc\rtheirs\r"


@pytest.mark.parametrize("text", [b"aa\r\nbb\ncc\r\n", b"aa\nbb\r\ncc\n"])
def test_vscode_undo_brings_back_the_only_line_with_another_ending(code, text):
    path = code.home.write(OPEN_FILE, "")
    path.write_bytes(text)
    user = VSCodeUser(code)
    take_turn(user, "Edited.", "Edit", file_path=OPEN_FILE, old_string="bb\n", new_string="")
    undo_or_redo(user, "/undo", "Reverted ")
    wait_for(lambda: user.save() or path.read_bytes() == text, path.read_bytes)


def test_vscode_undoes_and_redoes_a_conversion_from_cr(code):
    path = code.home.write(OPEN_FILE, "")
    path.write_bytes(b"aa\rbb\r")
    user = VSCodeUser(code)
    take_turn(user, "Converted.", "Bash", command=rf"sed -i 's/\r/\n/g' {OPEN_FILE}")
    undo_or_redo(user, "/undo", "Reverted ")
    assert path.read_bytes() == b"aa\rbb\r"
    undo_or_redo(user, "/redo", "Redid ")
    wait_for(lambda: user.save() or path.read_bytes() == b"aa\nbb\n", path.read_bytes)


def test_vscode_keeps_an_edit_on_disk_and_typing_that_begins_before_the_reload(code):
    path = code.home.write(OPEN_FILE, "")
    path.write_bytes(b"aa\r\nbb\ncc\n")
    user = VSCodeUser(code)
    user.send("go")
    request = user.model.next()
    code.open(OPEN_FILE)
    code.press("Control+Home")
    request.call("Edit", file_path=OPEN_FILE, old_string="cc", new_string="longer")
    wait_for(lambda: b"longer" in path.read_bytes(), "the edit")
    code.page.keyboard.type("mine")
    user.finish(user.model.next(), "Edited.")
    wait_for(lambda: user.save() or path.read_bytes() == b"mineaa\nbb\nlonger\n", path.read_bytes)


@pytest.mark.parametrize("typed", ["", "top\n"])
def test_vscode_accepts_a_draft_of_an_open_file_whose_lines_end_in_cr(code, typed):
    path = code.home.write(OPEN_FILE, "")
    path.write_bytes(b"aa\rbb\rcc\r")
    user = VSCodeUser(code)
    user.use_drafts()
    take_turn(user, "Drafted.", "Edit", file_path=OPEN_FILE, old_string="cc", new_string="CC")
    code.open(OPEN_FILE)
    code.press("Control+Home")
    code.page.keyboard.type(typed)
    user.accept()
    wanted = b"top\r\naa\r\nbb\r\nCC\r\n" if typed else b"aa\rbb\rCC\r"
    wait_for(lambda: user.save() or path.read_bytes() == wanted, lambda: f"{path.read_bytes()} {user.screen()}")


def test_vscode_writes_a_lone_cr_into_a_new_file_and_refuses_one_for_a_buffer(code):
    code.home.write(OPEN_FILE, "one\ntwo\n")
    user = VSCodeUser(code)
    user.send("go")
    user.model.next().call("Write", file_path="new.txt", content="a\rb\nc\r\n")
    user.model.next().call("Edit", file_path=OPEN_FILE, old_string="two", new_string="t\rwo")
    request = user.model.next()
    assert "Not applied" in request.result and "lone CR" in request.result
    user.finish(request, "Refused.")
    user.save()
    assert (code.home.project / "new.txt").read_bytes() == b"a\rb\nc\r\n"
    assert code.home.read(OPEN_FILE) == "one\ntwo\n"


def test_accepting_120_new_files_in_vscode_opens_no_flood_of_tabs(code):
    code.home.write(OPEN_FILE, "one\ntwo\n")
    user = VSCodeUser(code)
    user.use_drafts()
    take_turn(user, "Drafted.", "Bash", command="mkdir many; for n in $(seq 120); do echo $n > many/$n.txt; done")
    user.accept()
    expect(code.button("Revert this turn")).to_be_visible()
    assert code.page.locator(".tab").count() <= 3
    assert [code.home.read(f"many/{number}.txt") for number in range(1, 121)] == [f"{n}\n" for n in range(1, 121)]

"""The server has a Neovim buffer's exact text, with the line endings and the final newline that its options hold."""

import itertools
import os
import random

import pytest
from harness import wait_for
from neovim import start_neovim  # noqa: F401

TEXTS = ["", "\n", "one", "one\n", "one\n\n", "one\ntwo", "uno\ntwo\n", "one\ndos\ntres"]


def save_all(nvim):
    """Neovim moves a file aside while it writes, so only the buffer tells when that is over."""
    nvim.command("Bufmate save")
    nvim.until("vim.iter(vim.fn.getbufinfo({ bufmodified = 1 })):all(function(it) return it.listed == 0 end)")


def saved_by_bufmate(nvim, path):
    save_all(nvim)
    return path.read_bytes()


def write_all(nvim, model, texts):
    nvim.command("Bufmate ask Rewrite")
    request = model.next()
    for name, text in texts.items():
        request.call("Read", file_path=name)
        model.next().call("Write", file_path=name, content=text)
        request = model.next()
        assert request.result.startswith("Applied") and "newline" not in request.result, name
    nvim.finish(request)


def revert(nvim, command="undo", outcome="Reverted"):
    nvim.command(f"Bufmate ask /{command}")
    nvim.see(outcome)
    nvim.see_no("Working…")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("restarts", [False, True])
def test_every_end_of_a_file_is_saved_as_edited_and_comes_back(home, model, start, ending, restarts):
    pairs = [(old, new) for old, new in itertools.permutations(TEXTS, 2) if ending == "\n" or "\n" in old]
    cases = {f"{index}.txt": pair for index, pair in enumerate(pairs)}
    for name, (old, _) in cases.items():
        home.write(name, "").write_bytes(old.replace("\n", ending).encode())

    def assert_saved(side):
        save_all(nvim)
        found = {name: (home.project / name).read_bytes().decode() for name in cases}
        assert found == {name: pair[side].replace("\n", ending) for name, pair in cases.items()}

    nvim = start(mode="edit")
    write_all(nvim, model, {name: new for name, (_, new) in cases.items()})
    if restarts:
        assert_saved(1)
        chat = nvim.lua("require('bufmate.state').chat_id")
        nvim.quit("qall")
        nvim = start(*cases, mode="edit")
        nvim.command("silent bufdo echo")
        nvim.command(f"Bufmate chats resume {chat}")
        nvim.see("All done.")
    revert(nvim)
    assert_saved(0)
    revert(nvim, "redo", "Redid")
    assert_saved(1)
    assert nvim.lua("vim.bo[vim.fn.bufadd('0.txt')].fixendofline")


@pytest.mark.parametrize("old, new", [("one\ntwo", "one\ntwo\n"), ("one\ntwo\n", "uno\ndos"), ("", "one")])
def test_the_editors_undo_and_redo_take_the_final_newline_along(home, model, start, old, new):
    path = home.write("end.txt", old)
    nvim = start("end.txt", mode="edit")
    write_all(nvim, model, {"end.txt": new})
    assert saved_by_bufmate(nvim, path) == new.encode()
    for keys, text in [("u", old), ("\x12", new), ("uggI#", f"#{old or chr(10)}")]:
        nvim.normal(keys)
        nvim.command("Bufmate ask Look")
        model.next().call("Read", file_path="end.txt")
        model.next().call("Write", file_path="end.txt", content=text)
        request = model.next()
        assert "already has this content" in request.result, keys
        nvim.finish(request, f"Looked after {keys!r}.")
        nvim.command("setlocal nofixendofline | write")
        nvim.until("not vim.bo.modified")
        assert path.read_bytes() == text.encode()


def test_a_new_file_gains_no_final_newline(home, model, start):
    nvim = start(mode="edit")
    write_all(nvim, model, {"new.txt": "one"})
    assert saved_by_bufmate(nvim, home.project / "new.txt") == b"one"


@pytest.mark.parametrize("when", ["VimEnter", "LspAttach"])
def test_a_final_newline_that_the_user_saved_stays(home, model, start, when):
    path = home.write("bare.txt", "one\ntwo")
    save = f"vim.api.nvim_create_autocmd('{when}', {{ command = 'write', once = true, nested = true }})"
    nvim = start("bare.txt", config=save)
    wait_for(lambda: path.read_bytes() == b"one\ntwo\n", nvim.screen)
    nvim.command("Bufmate ask Translate")
    model.next().call("Read", file_path="bare.txt")
    model.next().call("Edit", file_path="bare.txt", old_string="one", new_string="uno")
    nvim.answer("Edit bare.txt")
    nvim.finish(model.next())
    assert saved_by_bufmate(nvim, path) == b"uno\ntwo\n"


@pytest.mark.parametrize(
    ("command", "end"),
    [
        ("write", "\n"),
        ("noautocmd write", "\n"),
        ("exe 'au User Save update' | exe 'normal Ax' | exe 'normal $x' | doautocmd User Save", "\n"),
        ("new | exe 'noautocmd call win_execute(bufwinid(1), \"write\")' | quit", "\n"),
        ("write ++bin", ""),
        ("exe 'au BufWritePre * setlocal nofixendofline' | write", ""),
        ("write copy.txt", ""),
    ],
)
def test_an_edit_keeps_the_end_that_the_users_write_left(home, model, start, command, end):
    path = home.write("bare.txt", "one\ntwo")
    nvim = start("bare.txt", mode="edit")
    nvim.command("Bufmate ask Translate")
    model.next().call("Read", file_path="bare.txt")
    request = model.next()
    nvim.command(f"silent {command} | let g:is_written = 1")
    nvim.until("vim.g.is_written")
    assert path.read_bytes() == f"one\ntwo{end}".encode()
    request.call("Edit", file_path="bare.txt", old_string="one", new_string="uno")
    nvim.finish(model.next())
    assert saved_by_bufmate(nvim, path) == f"uno\ntwo{end}".encode()


def test_undoing_a_reload_brings_back_the_edits_end(home, model, start):
    path = home.write("end.txt", "one\n")
    nvim = start("end.txt", mode="edit")
    write_all(nvim, model, {"end.txt": "uno"})
    nvim.command("edit!")
    nvim.holds("end.txt", "one\n")
    nvim.normal("u")
    nvim.command("setlocal nofixendofline | write")
    nvim.see("written")
    assert path.read_bytes() == b"uno"


def test_an_emptied_buffer_stays_empty_through_a_move(home, model, start):
    home.write("old.txt", "one\n")
    nvim = start("old.txt", mode="yolo")
    write_all(nvim, model, {"old.txt": ""})
    nvim.command("Bufmate ask Move it")
    model.next().call("Move", file_path="old.txt", new_path="new.txt")
    nvim.finish(model.next(), "It has moved.")
    assert saved_by_bufmate(nvim, home.project / "new.txt") == b""


def test_a_buffer_of_one_blank_line_is_reloaded_exactly(home, model, start):
    home.write("blank.txt", "\n")
    nvim = start("blank.txt", mode="yolo")
    nvim.command("Bufmate ask Fill it")
    model.next().call("Bash", command="echo one > blank.txt")
    nvim.finish(model.next())
    assert nvim.text("blank.txt") == "one\n"


@pytest.mark.parametrize(
    "original, command, edited",
    [
        ("a\nb\nc\n", "set fileformat=dos | write", "a\r\nB\r\nB\r\nc\r\n"),
        ("a\nb\r\nc\r\n", "write", "a\nB\r\nB\r\nc\r\n"),
    ],
)
def test_an_edit_keeps_the_buffers_line_endings(home, model, start, original, command, edited):
    path = home.write("lines.txt", "")
    path.write_bytes(original.encode())
    nvim = start("lines.txt", mode="edit")
    nvim.command("Bufmate ask Double it")
    model.next().call("Read", file_path="lines.txt")
    request = model.next()
    nvim.command(command)
    nvim.see("written")
    request.call("Edit", file_path="lines.txt", old_string="b", new_string="B\nB")
    request = model.next()
    assert "(+2 -1)" in request.result
    nvim.finish(request)
    assert saved_by_bufmate(nvim, path) == edited.encode()


@pytest.mark.parametrize("command", ["file", "saveas"])
def test_a_buffers_text_goes_with_its_new_name(home, model, start, command):
    home.write("old.txt", "saved\n")
    nvim = start("old.txt")
    nvim.command("Bufmate ask Look")
    request = model.next()
    nvim.normal("Obefore")
    nvim.command(f"{command} new.txt")
    nvim.normal("Goafter")
    nvim.holds("new.txt", "before\nsaved\nafter\n")
    request.call("Read", file_path="new.txt")
    request = model.next()
    assert request.result == "1\tbefore\n2\tsaved\n3\tafter\n"
    request.call("Read", file_path="old.txt")
    assert model.next().result == "1\tsaved\n"


@pytest.mark.parametrize(
    ("original", "command", "edited"),
    [
        (b"aa\r\nbb\ncc\ndd\n", "edit", b"aa\rt\nbb\nC\nC\nxdd\n"),
        (b"aa\rb\nb\rcc\nxdd\ree\r", "edit ++fileformat=mac", b"aat\rb\nb\rC\nC\nxdd\rxee\r"),
        (b"aa\rbb\rcc\rdd\r", "edit ++fileformat=mac", b"aat\rbb\rC\rC\rxdd\r"),
    ],
)
def test_typing_and_edits_count_lines_as_neovim_does(home, model, start, original, command, edited):
    path = home.write("cr.txt", "")
    path.write_bytes(original)
    nvim = start("cr.txt", mode="edit")
    nvim.command(command)
    nvim.normal("ggAt")
    nvim.normal("GIx")
    nvim.command("Bufmate ask Double it")
    model.next().call("Edit", file_path="cr.txt", old_string="cc\nxdd", new_string="C\nC\nxdd")
    nvim.finish(model.next())
    nvim.command("write")
    nvim.until("not vim.bo.modified")
    assert path.read_bytes() == edited


def test_a_file_whose_name_a_buffer_took_is_not_overwritten(home, model, start):
    home.write("old.txt", "one\n")
    home.write("taken.txt", "precious\n")
    nvim = start("old.txt", mode="yolo")
    nvim.command("file taken.txt")
    nvim.command("Bufmate ask Translate")
    model.next().call("Edit", file_path="taken.txt", old_string="one", new_string="uno")
    model.next().call("Bash", command="cat taken.txt")
    nvim.answer("Save taken.txt")
    nvim.see("buffer was renamed")
    assert home.read("taken.txt") == "precious\n"
    nvim.command("write!")
    assert "uno" in model.next().result


def test_undo_leaves_a_file_whose_name_a_discarded_buffer_took(home, model, start):
    home.write("old.txt", "one\ntwo\n")
    home.write("taken.txt", "precious\n")
    nvim = start("old.txt", mode="edit")
    write_all(nvim, model, {"old.txt": "uno\ntwo\n"})
    nvim.command("file taken.txt")
    nvim.command("edit!")
    revert(nvim, outcome="taken out already")
    assert nvim.text("taken.txt") == home.read("taken.txt") == "precious\n"


def test_a_buffer_stays_known_when_its_rename_fails(home, model, start):
    home.write("old.txt", "saved\n")
    home.write("loaded.txt", "")
    nvim = start("old.txt")
    nvim.command("call bufload(bufadd('loaded.txt'))")
    assert nvim.lua("pcall(vim.cmd.file, 'loaded.txt')") is False
    nvim.normal("Otyped")
    nvim.command("Bufmate ask Look")
    model.next().call("Read", file_path="old.txt")
    assert model.next().result == "1\ttyped\n2\tsaved\n"


@pytest.mark.parametrize("command", ["file", "saveas", "saveas!"])
def test_undo_follows_an_unsaved_edit_to_the_buffers_new_name(home, model, start, command):
    home.write("old.txt", "one\ntwo\n")
    nvim = start("old.txt", mode="edit")
    write_all(nvim, model, {"old.txt": "uno\ntwo\n"})
    if command.endswith("!"):
        home.write("new.txt", "replaced\n")
    nvim.command(f"{command} new.txt")
    revert(nvim)
    nvim.holds("new.txt", "one\ntwo\n")
    assert home.read("old.txt") == "one\ntwo\n"


@pytest.mark.parametrize(("old", "fileformat", "new"), [("\n", "dos", "\r\n"), ("\r\n", "unix", "\n")])
def test_undo_keeps_line_endings_that_the_user_chose_before_the_turn(home, model, start, old, fileformat, new):
    path = home.write("lines.txt", "")
    path.write_bytes(f"one{old}two{old}".encode())
    nvim = start("lines.txt", mode="edit")
    nvim.command(f"set fileformat={fileformat}")
    write_all(nvim, model, {"lines.txt": "uno\ntwo\n"})
    save_all(nvim)
    revert(nvim)
    assert saved_by_bufmate(nvim, path) == f"one{new}two{new}".encode()


KEYS = ["Go", "Gox", "Gdd", "ggdG", "GAy", "GO", "GkJ", "Gyyp", "Gcc", "G$x", "u", "\x12", "g-", "ggVGcq", "GI\x08"]
COMMANDS = ["edit!", "set noeol", "set eol", "write", "%s/a/\\r/e", "%!cat", "$move 0", "silent! global/^$/delete"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_server_has_the_text_that_neovim_would_write(home, model, start, ending):
    home.write("typed.txt", "").write_bytes(f"aa{ending}bb{ending}".encode())
    nvim, copy = start("typed.txt", mode="edit", config="vim.o.fixendofline = false"), home.path / "copy"
    chance = random.Random(os.environ.get("BUFMATE_SEED", "0") + ending)
    choices = KEYS + [f":{command}\r" for command in COMMANDS]
    misreported = [["ggdG", "o", "dd"], ["ggdG", "i\r\x08hello"], ["ggdG", ":%!cat\r"]]
    nvim.command("Bufmate ask Watch")
    request = model.next()
    for step, keys in enumerate(misreported + [chance.choices(choices, k=3) for _ in range(25)]):
        for key in keys:
            nvim.normal(key)
        nvim.command(f"silent noautocmd keepalt write! {copy} | let g:step = {step}")
        nvim.until(f"vim.g.step == {step}")
        request.call("Read", file_path="typed.txt")
        model.next().call("Write", file_path="typed.txt", content=copy.read_text())
        request = model.next()
        assert "already has this content" in request.result, (step, keys)

"""Neovim keeps a file's final newline outside its lines and its undo history."""

import itertools

import pytest
from neovim import start_neovim  # noqa: F401

TEXTS = ["", "\n", "one", "one\n", "one\n\n", "one\ntwo", "uno\ntwo\n", "one\ndos\ntres"]


def saved_by_bufmate(nvim, path):
    """Neovim moves a file aside while it writes, so only the buffer tells when that is over."""
    nvim.command("Bufmate save")
    nvim.until("vim.iter(vim.fn.getbufinfo({ bufmodified = 1 })):all(function(it) return it.listed == 0 end)")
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
        saved_by_bufmate(nvim, home.project / "0.txt")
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


def test_a_final_newline_that_the_user_saved_stays(home, model, start):
    path = home.write("bare.txt", "one\ntwo")
    nvim = start("bare.txt")
    nvim.command("write")
    nvim.see("written")
    nvim.command("Bufmate ask Translate")
    model.next().call("Read", file_path="bare.txt")
    model.next().call("Edit", file_path="bare.txt", old_string="one", new_string="uno")
    nvim.answer("Edit bare.txt")
    nvim.finish(model.next())
    assert saved_by_bufmate(nvim, path) == b"uno\ntwo\n"

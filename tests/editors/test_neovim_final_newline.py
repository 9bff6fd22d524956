"""A Neovim buffer does not hold its file's final newline."""

import pytest
from neovim import start_neovim  # noqa: F401


def saved_by_bufmate(nvim, path):
    """Neovim moves a file aside while it writes, so only the buffer tells when that is over."""
    nvim.command("Bufmate save")
    nvim.until(f"not vim.bo[vim.fn.bufnr('{path.name}')].modified")
    return path.read_bytes()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "old_end, new_end",
    [("two", "dos"), ("two", "dos\ntres\n"), ("two", "two\n\n"), ("two\n", "two\n\n"), ("two\n\n", "two\n")],
)
def test_the_end_of_a_file_is_saved_as_edited_and_comes_back(home, model, start, ending, old_end, new_end):
    original = f"one\n{old_end}".replace("\n", ending).encode()
    path = home.write("bare.txt", "")
    path.write_bytes(original)
    nvim = start()
    nvim.command("Bufmate ask /mode edit")
    nvim.see("Mode edit")
    nvim.command("Bufmate ask Translate")
    model.next().call("Read", file_path="bare.txt")
    model.next().call("Edit", file_path="bare.txt", old_string="one", new_string="uno")
    model.next().call("Edit", file_path="bare.txt", old_string=old_end, new_string=new_end)
    request = model.next()
    assert request.result.startswith("Applied")
    nvim.finish(request)
    assert saved_by_bufmate(nvim, path) == f"uno\n{new_end}".replace("\n", ending).encode()

    nvim.command("Bufmate ask /undo")
    nvim.see("Reverted bare.txt")
    assert saved_by_bufmate(nvim, path) == original
    assert nvim.lua("vim.bo[vim.fn.bufnr('bare.txt')].fixendofline")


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


@pytest.mark.parametrize("old, new", [("one\ntwo", "one\ntwo\n"), ("one\ntwo\n", "one\ntwo")])
def test_an_edit_of_the_final_newline_alone_is_refused_and_leaves_no_trace(home, model, start, old, new):
    home.write("end.txt", old)
    nvim = start("end.txt")
    nvim.command("Bufmate ask Mend the end")
    model.next().call("Read", file_path="end.txt")
    model.next().call("Write", file_path="end.txt", content=new)
    nvim.answer("Edit end.txt")
    assert "only the final newline would change" in model.next().result
    assert nvim.text("end.txt") == "one\ntwo\n"
    assert not nvim.lua("vim.bo[vim.fn.bufnr('end.txt')].modified")

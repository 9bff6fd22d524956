"""How edits land in Neovim, and their review."""

import json

from harness import program
from neovim import start_neovim  # noqa: F401

LINES = "".join(f"line {number}\n" for number in range(1, 21))
SIGNS = """vim.tbl_map(function(mark) return mark[2] + 1 end,
    vim.api.nvim_buf_get_extmarks(0, vim.api.nvim_create_namespace('bufmate.review'), 0, -1, { type = 'sign' }))"""


def changed(*numbers):
    return "".join(f"{'LINE' if number in numbers else 'line'} {number}\n" for number in range(1, 21))


def has_signs(nvim, *lines):
    nvim.until(f"table.concat({' '.join(SIGNS.split())}, ' ') == '{' '.join(map(str, lines))}'")


def rewrite(model, request, name, content):
    request.call("Read", file_path=name)
    model.next().call("Write", file_path=name, content=content)


def test_reject_a_hunk_type_between_others_and_revert(home, model, start):
    for name in ("a.txt", "b.txt", "no-filetype"):
        home.write(name, LINES)
    nvim = start("a.txt", mode="edit")
    nvim.command("Bufmate ask Shout")
    rewrite(model, model.next(), "a.txt", changed(2, 10, 18))
    rewrite(model, model.next(), "b.txt", changed(5))
    rewrite(model, model.next(), "no-filetype", changed(7))
    nvim.finish(model.next())
    nvim.see("5 changes to review")
    has_signs(nvim, 2, 10, 18)

    nvim.command("Bufmate review")
    nvim.see("no-filetype|7| +1 -1  LINE 7")
    nvim.command("Bufmate review old")
    nvim.see("│line 2")
    nvim.command("Bufmate review reject")
    nvim.holds("a.txt", changed(10, 18))
    nvim.until("#vim.fn.getqflist() == 4")

    nvim.normal("14Gomy own line")
    has_signs(nvim, 10, 19)
    for command, place in (("next", "a.txt:19"), ("next", "b.txt:5"), ("previous", "a.txt:19")):
        nvim.command(f"Bufmate review {command}")
        nvim.until(f"vim.fn.expand('%:t') .. ':' .. vim.fn.line('.') == '{place}'")
    nvim.command("Bufmate review keep")
    has_signs(nvim, 10)

    nvim.command("Bufmate revert")
    nvim.holds("a.txt", LINES.replace("line 14\n", "line 14\nmy own line\n"))
    nvim.holds("b.txt", LINES)
    nvim.holds("no-filetype", LINES)
    has_signs(nvim)


def test_reject_one_proposed_hunk_and_approve_from_the_diff(home, model, start):
    home.write("a.txt", LINES)
    nvim = start("a.txt")
    nvim.command("Bufmate ask Shout")
    rewrite(model, model.next(), "a.txt", changed(2, 12))
    has_signs(nvim, 2, 12)
    nvim.normal("12G")
    nvim.command("Bufmate review reject")
    has_signs(nvim, 2)
    assert nvim.text("a.txt") == LINES

    nvim.see("rejected stay out")
    nvim.see_request("Edit a.txt")
    nvim.command("Bufmate diff")
    nvim.see("q Close")
    assert nvim.lua("{ vim.wo.diff, vim.fn.getline(2), vim.fn.getline(12) }") == [True, "LINE 2", "line 12"]
    nvim.command("Bufmate approve")
    model.next()
    assert nvim.text("a.txt") == changed(2)
    assert nvim.lua("{ vim.fn.tabpagenr('$'), vim.fn.expand('%') }") == [1, "a.txt"]


def test_reverting_removes_a_created_file(home, model, start):
    nvim = start(mode="edit")
    nvim.command("Bufmate ask Create it")
    model.next().call("Write", file_path="__new__.txt", content="fresh\n")
    nvim.finish(model.next())
    nvim.command("Bufmate review next")
    nvim.until("vim.fn.expand('%:t') == '__new__.txt'")
    window = nvim.place()[0]
    nvim.command("Bufmate revert")
    nvim.answer("Delete __new__.txt")
    nvim.see("Reverted __new__.txt")
    assert not (home.project / "__new__.txt").exists()
    assert (nvim.lua("vim.fn.bufloaded('__new__.txt')"), nvim.place()[0]) == (0, window)


def test_each_edit_to_a_hidden_buffer_is_one_undo_step(home, model, start):
    home.write("hidden.txt", LINES)
    nvim = start(mode="edit")
    nvim.command("Bufmate ask Shout")
    rewrite(model, model.next(), "hidden.txt", changed(1, 20))
    model.next().call("Edit", file_path="hidden.txt", old_string="line 9", new_string="LINE 9")
    nvim.finish(model.next())
    assert nvim.text("hidden.txt") == changed(1, 9, 20)
    nvim.command("buffer hidden.txt")
    for text in (changed(1, 20), LINES):
        nvim.normal("u")
        nvim.holds("hidden.txt", text)


def test_saved_bytes_are_exact_and_unformatted(home, model, start):
    cases = {
        "crlf.txt": (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        "wide.txt": ("😀 é x\n".encode(), "x", "😀y", "😀 é 😀y\n".encode()),
        "append.txt": (b"a\n", "a\n", "a\n\nb\n", b"a\n\nb\n"),
        "shorten.txt": (b"a\nb\nc\n", "b\nc\n", "", b"a\n"),
        "blank.txt": (b"\na\n", "a\n", "", b"\n"),
        "open-ended.txt": (b"a\nb", "b", "b\nc\n", b"a\nb\nc\n"),
        "bom.txt": (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
    }
    formatter = "vim.api.nvim_create_autocmd('BufWritePre', { command = 'call append(0, \"formatted\")' })"
    nvim = start(mode="yolo", config=formatter)
    nvim.command("Bufmate ask Edit")
    request = model.next()
    for name, (before, old, new, _) in cases.items():
        (home.project / name).write_bytes(before)
        request.call("Edit", file_path=name, old_string=old, new_string=new)
        request = model.next()
        assert request.result.startswith(f"Applied to {name}")
    request.call("Bash", command="touch saved")
    nvim.finish(model.next())
    assert {name: (home.project / name).read_bytes() for name in cases} == {name: c[3] for name, c in cases.items()}


def test_the_edit_handler_answers_truthfully(home, start):
    path = home.write("plain", "one\ntwo\n")
    nvim = start("plain")
    nvim.until("#vim.lsp.get_clients({ bufnr = 0 }) == 1")

    def apply(change):
        params = f"vim.json.decode([[{json.dumps({'edit': {'documentChanges': [change]}})}]])"
        client = "vim.lsp.get_clients()[1]"
        return nvim.lua(f"{client}.handlers['workspace/applyEdit'](nil, {params}, {{ client_id = {client}.id }})")

    def edit(*edits, version=None):
        def position(line, character):
            return {"line": line, "character": character}

        edits = [{"range": {"start": position(*a), "end": position(*b)}, "newText": text} for a, b, text in edits]
        return apply({"textDocument": {"uri": path.as_uri(), "version": version}, "edits": edits})

    assert edit(((2, 0), (2, 0), "three\n"), ((2, 0), (2, 0), "four\n"), version=0) == {"applied": True}
    assert "has changed" in edit(((0, 0), (0, 0), "stale"), version=0)["failureReason"]
    assert "overlap" in edit(((0, 0), (0, 2), "a"), ((0, 1), (0, 3), "b"))["failureReason"]
    assert "changes nothing" in edit(((0, 0), (0, 3), "one"))["failureReason"]
    assert nvim.text("plain") == "one\ntwo\nthree\nfour\n"
    assert edit(((1, 0), (4, 0), ""))["applied"]
    assert nvim.text("plain") == "one\n"

    assert apply({"kind": "create", "uri": path.as_uri(), "options": {"overwrite": True}})["applied"] is False
    assert home.read("plain") == "one\ntwo\n"

    home.write("plain", "reloaded\n")
    nvim.command("edit!")
    nvim.holds("plain", "reloaded\n")
    assert "has changed" in edit(((0, 0), (0, 0), "stale"), version=0)["failureReason"]
    nvim.command("set nomodifiable")
    nvim.until("not vim.bo.modifiable")
    assert "read-only" in edit(((0, 0), (0, 0), "locked"))["failureReason"]


def test_one_server_attaches_to_every_file_and_takes_over_nothing(home, start):
    home.write("nested/.git/HEAD", "")
    files = [home.write(name, "x\n") for name in ("a.css", "no-filetype", "nested/b.py")]
    nvim = start("-o", *files, "not-yet-written")
    nvim.until("#vim.lsp.get_clients() == 1 and vim.tbl_count(vim.lsp.get_clients()[1].attached_buffers) == 4")
    assert nvim.lua("{ vim.bo.omnifunc, vim.fn.maparg('K', 'n') }") == ["csscomplete#CompleteCSS", ""]


def test_a_type_error_reaches_the_model_with_the_edit(home, model, start):
    source = "---@param n integer\nlocal function double(n)\n  return n * 2\nend\nprint(double(1))\nprint(missing)\n"
    home.write("main.lua", source)
    home.write("notes.txt", "plain\n")
    state = home.path / "lua-server"
    command = [str(program("lua-language-server")), f"--logpath={state}/log", f"--metapath={state}/meta"]
    other_server = f"""
        vim.lsp.config('lua', {{ cmd = vim.json.decode([=[{json.dumps(command)}]=]), filetypes = {{ 'lua' }},
          root_markers = {{ '.git' }}, settings = {{ Lua = {{ addonManager = {{ enable = false }} }} }} }})
        vim.lsp.enable('lua')"""
    nvim = start("main.lua", mode="edit", config=other_server)
    nvim.until("#vim.diagnostic.get(0, { lnum = 5 }) > 0")
    assert nvim.lua("vim.tbl_map(function(c) return c.offset_encoding end, vim.lsp.get_clients())") == ["utf-16"] * 2

    nvim.command("Bufmate ask Break it")
    model.next().call("Edit", file_path="main.lua", old_string="double(1)", new_string="double('one')")
    request = model.next()
    assert "main.lua:5" in request.result and "Cannot assign `string`" in request.result
    assert "Undefined global" not in request.result

    request.call("Edit", file_path="main.lua", old_string="double('one')", new_string="double(2)")
    request = model.next()
    assert "Diagnostics: none new" in request.result

    request.call("Edit", file_path="notes.txt", old_string="plain", new_string="unchecked")
    assert "Diagnostics: unknown" in model.next().result


def test_a_server_that_must_be_asked_is_asked_about_hidden_files(home, model, start):
    home.write("hidden.py", "fine\n")
    asked_server = """
        local function reply(method, params)
          if method == 'initialize' then
            return { capabilities = { textDocumentSync = 1, diagnosticProvider = { identifier = 'words' } } }
          elseif method == 'textDocument/diagnostic' then
            local line = vim.fn.getbufoneline(vim.uri_to_bufnr(params.textDocument.uri), 1)
            local at = { line = 0, character = 0 }
            local item = { range = { start = at, ['end'] = at }, severity = 1, message = 'a broken word' }
            return { kind = 'full', items = { line == 'broken' and item or nil } }
          end
        end
        local function request(method, params, callback)
          callback(nil, reply(method, params))
          return true, 1
        end
        local function cmd()
          local function yes() return true end
          return { request = request, notify = yes, terminate = yes, is_closing = function() return false end }
        end
        vim.lsp.config('words', { cmd = cmd, filetypes = { 'python' } })
        vim.lsp.enable('words')"""
    nvim = start(mode="edit", config=asked_server)
    nvim.command("Bufmate ask Break it")
    model.next().call("Edit", file_path="hidden.py", old_string="fine", new_string="broken")
    request = model.next()
    assert request.result.count("hidden.py:1: error: a broken word") == 1
    request.call("Edit", file_path="hidden.py", old_string="broken", new_string="mended")
    assert "Diagnostics: none new" in model.next().result


def test_reloads_raise_no_prompt_while_the_user_types(home, model, start):
    home.write("old.txt", LINES)
    nvim = start("-o", "typing.txt", "old.txt", "unwritten.txt", mode="yolo", config="vim.o.autoread = false")
    nvim.command("call win_execute(win_getid(2), '12') | Bufmate ask Generate")
    nvim.normal("ibefore")
    nvim.holds("typing.txt", "before\n")
    place = nvim.place()
    model.next().call("Bash", command="echo more >> old.txt; echo generated > unwritten.txt")
    nvim.finish(model.next())
    assert (nvim.text("old.txt"), nvim.text("unwritten.txt")) == (LINES + "more\n", "generated\n")
    assert (nvim.place(), nvim.lua("vim.fn.line('.', vim.fn.win_getid(2))")) == (place, 12)
    nvim.type(" after")
    nvim.holds("typing.txt", "before after\n")

import pytest
from harness import wait_for
from plain_neovim import PlainNeovim


@pytest.fixture
def nvim(home):
    home.write("lib.sh", "answer() { echo 41; }\n")
    home.write("test.sh", '. ./lib.sh\n[ "$(answer)" = 42 ] && echo PASS\n')
    editor = PlainNeovim(home, "lib.sh")
    yield editor
    editor.close()


def allow_edits(nvim):
    # A message of Neovim's that is longer than a line would wait for Enter, and block remote calls.
    nvim.lua("vim.cmd('set messagesopt=wait:0,history:500')")
    nvim.command("bufmate.ask", "/mode edit")
    nvim.see("Mode edit")


def test_an_edit_lands_on_unsaved_text_and_one_undo_takes_it_back(nvim, home, model):
    nvim.type("o# unsaved 中文")
    nvim.press("Escape")
    nvim.see("# unsaved")
    # An Escape that is still on its way would answer the question.
    nvim.see_no("-- INSERT --")
    nvim.command("bufmate.ask", "Fix the answer.")
    model.next().call("Read", file_path="lib.sh")
    request = model.next()
    assert "2\t# unsaved 中文" in request.result

    request.call("Write", file_path="lib.sh", content="answer() { echo 42; }\n# unsaved 中文\n# added\n")
    nvim.see("+answer() { echo 42; }")
    nvim.confirm("y")
    request = model.next()
    assert request.result.startswith("Applied")
    assert nvim.text("lib.sh") == "answer() { echo 42; }\n# unsaved 中文\n# added"
    assert home.read("lib.sh") == "answer() { echo 41; }\n"
    request.say("Fixed it.")
    nvim.see("Fixed it.")
    printed = [line for line in nvim.lua("vim.fn.execute('messages')").splitlines() if "Workspace edit" in line]
    assert len(printed) == 1, "redrawing the chat prints nothing, since that would cover a question"

    nvim.type("u")
    wait_for(lambda: nvim.text("lib.sh") == "answer() { echo 41; }\n# unsaved 中文", nvim.screen)


def test_a_declined_edit_reaches_the_model_as_declined(nvim, model):
    nvim.command("bufmate.ask", "Fix the answer.")
    model.next().call("Edit", file_path="lib.sh", old_string="41", new_string="42")
    nvim.confirm("n")
    assert "declined" in model.next().result
    assert nvim.text("lib.sh") == "answer() { echo 41; }"


def test_the_test_runs_on_the_new_code(nvim, home, model):
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Make the test pass.")
    model.next().call("Glob", pattern="*.sh")
    model.next().call("Read", file_path="test.sh")
    model.next().call("Edit", file_path="lib.sh", old_string="41", new_string="42")
    model.next().call("Edit", file_path="test.sh", old_string="PASS", new_string="PASSED")
    request = model.next()
    assert request.result.startswith("Applied"), "a closed file"
    request.call("Write", file_path="docs/new.sh", content="one\ntwo\n")
    request = model.next()
    assert request.result.startswith("Applied"), "a new file"

    request.call("Bash", command="sh test.sh")
    nvim.see("Run sh test.sh")
    nvim.command("bufmate.approve")
    nvim.see("Save docs/new.sh, lib.sh, test.sh")
    nvim.type(":silent wall\n")
    assert "PASSED\n[exit code 0]" in model.next().result
    assert home.read("docs/new.sh") == "one\ntwo\n"


def test_the_mirror_follows_a_file_with_no_final_newline(nvim, home, model):
    home.write("bare.sh", "a\nb")
    nvim.type(":edit bare.sh\nGoc")
    nvim.press("Escape")
    nvim.type("od")
    nvim.press("Escape")
    nvim.type("ddA!")
    nvim.press("Escape")
    wait_for(lambda: nvim.text("bare.sh") == "a\nb\nc!", nvim.screen)
    nvim.command("bufmate.ask", "Read it.")
    model.next().call("Read", file_path="bare.sh")
    assert model.next().result == "1\ta\n2\tb\n3\tc!\n"


def test_the_model_is_told_that_the_final_newline_has_stayed(nvim, home, model):
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Shorten it.")
    model.next().call("Read", file_path="lib.sh")
    model.next().call("Write", file_path="lib.sh", content="answer() { :; }")
    assert "This editor decides for itself whether the file ends in a newline." in model.next().result
    assert nvim.lua("vim.bo[vim.fn.bufnr('lib.sh')].endofline")


REOPEN_AS_THE_EDIT_ARRIVES = """(function()
  vim.cmd('silent edit NAME')
  vim.wait(60000, function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
  vim.fn.append(0, vim.fn['repeat']({ 'scratch' }, COUNT))
  -- A request makes Neovim report the change first.
  vim.lsp.get_clients()[1]:request_sync('bufmate/review/list', vim.empty_dict(), 60000, vim.fn.bufnr())
  local apply = vim.lsp.handlers['workspace/applyEdit']
  vim.lsp.handlers['workspace/applyEdit'] = function(error, params, ...)
    if vim.json.encode(params):find('NAME"', 1, true) and params.label then
      vim.lsp.handlers['workspace/applyEdit'] = apply
      vim.cmd('silent bwipeout! NAME | silent edit NAME')
    end
    return apply(error, params, ...)
  end
end)()"""

EDITS = [
    {"one": "first"},
    {"one a\n": "one a\nnew\n"},
    {"three c\n": ""},
    {"three c\nfour d": "x"},
    {"\nfour d": ""},
    {"a long second line": "a long second line\n2\n"},
    {"second line\nthree": "second\nTHREE"},
    {"line\n": "line!\nnew\n"},
    {"one": "ONE", "four": "FOUR"},
    {"a long second line\n": "", "four d": "four d\nfive"},
]


@pytest.mark.parametrize("discarded_lines", [None, 1, 2, 6])
@pytest.mark.parametrize("ending, end", [("\n", "\n"), ("\n", ""), ("\r\n", "\n")])
def test_an_edit_of_a_closed_or_reopened_file_ends_up_in_its_place(nvim, home, model, ending, end, discarded_lines):
    saved = f"one a\na long second line\nthree c\nfour d{end}"
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Change them.")
    request = model.next()
    for index, edits in enumerate(EDITS):
        name = f"{index}.sh"
        home.write(name, "").write_bytes(saved.replace("\n", ending).encode())
        if discarded_lines:
            nvim.lua(REOPEN_AS_THE_EDIT_ARRIVES.replace("NAME", name).replace("COUNT", str(discarded_lines)))
            request.call("Read", file_path=name)
            request = model.next()
            assert request.result.count("scratch") == discarded_lines
        request.call("Edit", file_path=name, edits=[{"old_string": a, "new_string": b} for a, b in edits.items()])
        request = model.next()
        expected = saved
        for old, new in edits.items():
            expected = expected.replace(old, new)
        assert (request.result[:7], nvim.text(name)) == ("Applied", expected.removesuffix(end)), request.result


def test_lines_are_added_on_both_sides_of_a_blank_last_line(nvim, home, model):
    home.write("end.sh", "one\n\n")
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Go on with it.")
    model.next().call("Read", file_path="end.sh")
    model.next().call("Write", file_path="end.sh", content="one\ntwo\n\nthree\n")
    assert model.next().result.startswith("Applied")
    assert nvim.text("end.sh") == "one\ntwo\n\nthree"


@pytest.mark.parametrize("content", ["ONE\ntwo\nTHREE\n", "one\ntwo\n"])
def test_an_edit_whose_parts_a_busy_neovim_reports_far_apart_counts_as_whole(nvim, home, model, content):
    home.write("list.sh", "one\ntwo\nthree\n")
    allow_edits(nvim)
    open_file(nvim, "list.sh")
    nvim.command("bufmate.ask", "Change it.")
    model.next().call("Read", file_path="list.sh")
    request = model.next()
    # Neovim reports a change at once if its last report is old, and the next ones after a delay.
    nvim.lua(
        """(function()
          local client, buffer = vim.lsp.get_clients()[1], vim.fn.bufnr('list.sh')
          vim.fn.setbufline(buffer, 1, 'one')
          client:request_sync('bufmate/review/list', vim.empty_dict(), 60000, buffer)
          local apply = vim.lsp.handlers['workspace/applyEdit']
          vim.lsp.handlers['workspace/applyEdit'] = function(error, params, ...)
            if params.label then
              vim.uv.sleep(200)
              vim.schedule(function() vim.uv.sleep(500) end)
            end
            return apply(error, params, ...)
          end
        end)()"""
    )
    request.call("Write", file_path="list.sh", content=content)
    assert model.next().result.startswith("Applied")
    assert f"{nvim.text('list.sh')}\n" == content


def open_file(nvim, name):
    nvim.lua(f"vim.cmd('silent edit {name}')")
    wait_for(lambda: nvim.lua("#vim.lsp.get_clients({bufnr = 0})") == 1, nvim.screen)


def write_file(nvim, model, name, content, last_words="Written."):
    """Takes a turn that writes the file, and returns the tool's result."""
    nvim.command("bufmate.ask", "Write it.")
    model.next().call("Read", file_path=name)
    model.next().call("Write", file_path=name, content=content)
    request = model.next()
    request.say(last_words)
    nvim.see(last_words)
    return request.result


def slash(nvim, command, report):
    nvim.command("bufmate.ask", command)
    wait_for(lambda: report in nvim.screen() or "Waiting for you: " in nvim.screen(), nvim.screen)
    if report not in nvim.screen():
        nvim.command("bufmate.approve")
        nvim.see(report)


def saved(nvim, path):
    """`None` for a file that does not exist."""
    nvim.lua("vim.cmd('silent wall')")
    return path.read_bytes().decode() if path.exists() else None


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(
    "old, new, counts",
    [
        (None, "", "+0 -0"),
        (None, "\n", "+1 -0"),
        (None, "a\nb\n", "+2 -0"),
        ("", "\n", "+1 -0"),
        ("", "import os\n\n\ndef f():\n    pass\n\n", "+6 -0"),
        ("", "import os\n\n\ndef f():\n    pass\n", "+5 -0"),
        ("a\n\nb\n", "", "+0 -3"),
        ("\n", "", "+0 -1"),
        ("\n", "a\n", "+1 -1"),
        ("\n\n", "", "+0 -2"),
        ("a\n\n", "\n", "+0 -1"),
        ("a\r\n\r\nb\r\n", "", "+0 -3"),
        ("\r\nb\r\n", "\r\n", "+0 -1"),
    ],
)
def test_a_file_that_is_blank_before_or_after_is_edited_undone_and_redone(nvim, home, model, old, new, counts, is_open):
    path = home.project / "module.py" if old is None else home.write("module.py", old)
    allow_edits(nvim)
    if is_open:
        open_file(nvim, path.name)
    result = write_file(nvim, model, path.name, new)
    assert result.startswith("Applied") and counts in result, result
    assert saved(nvim, path) == new
    for command, report, text in [("/undo", "Reverted module.py.", old), ("/redo", "Redid", new)]:
        slash(nvim, command, report)
        assert saved(nvim, path) == text


@pytest.mark.parametrize("old, new", [("", "\n"), ("\n", ""), ("", "a\r\n")])
def test_an_edit_that_goes_to_the_disk_is_asked_about_in_the_chat(nvim, home, model, old, new):
    path = home.write("module.py", old)
    nvim.command("bufmate.ask", "Write it.")
    model.next().call("Read", file_path=path.name)
    model.next().call("Write", file_path=path.name, content=new)
    nvim.see("Waiting for you: Edit module.py")
    assert path.read_bytes() == old.encode()
    nvim.command("bufmate.approve")
    assert model.next().result.startswith("Applied")
    assert path.read_bytes() == new.encode()


def test_an_unsaved_blank_line_outlasts_a_restart_of_the_server(nvim, home, model):
    path = home.write("module.py", "a\n")
    allow_edits(nvim)
    open_file(nvim, path.name)
    write_file(nvim, model, path.name, "\n")
    nvim.lua("vim.lsp.enable('bufmate', false)")
    wait_for(lambda: nvim.lua("#vim.lsp.get_clients()") == 0, nvim.screen)
    nvim.lua("vim.lsp.enable('bufmate')")
    wait_for(lambda: nvim.lua("#vim.lsp.get_clients({bufnr = vim.fn.bufnr('module.py')})") == 1, nvim.screen)
    slash(nvim, "/resume last", "is now in ask mode")
    for command, report, text in [("/undo", "Reverted module.py.", "a\n"), ("/redo", "Redid", "\n")]:
        slash(nvim, command, report)
        assert saved(nvim, path) == text


def test_an_accepted_draft_gives_an_open_empty_file_its_crlf(nvim, home, model):
    path = home.write("run.bat", "")
    allow_edits(nvim)
    open_file(nvim, path.name)
    slash(nvim, "/mode draft", "Mode draft")
    write_file(nvim, model, path.name, "a\r\nb\r\n")
    nvim.see("Waiting for you: Draft")
    nvim.command("bufmate.approve")
    nvim.see("Reload run.bat")
    assert saved(nvim, path) == "a\r\nb\r\n"


def test_a_creation_that_the_user_has_undone_leaves_no_file_behind(nvim, home, model):
    path = home.project / "new.py"
    allow_edits(nvim)
    write_file(nvim, model, path.name, "a\n")
    nvim.lua("vim.api.nvim_buf_call(vim.fn.bufnr('new.py'), function() vim.cmd('silent undo') end)")
    nvim.see_no("change to review")
    write_file(nvim, model, path.name, "b\n", "Written again.")
    assert saved(nvim, path) == "b\n"
    slash(nvim, "/undo", "Reverted new.py.")
    assert saved(nvim, path) is None


def test_a_new_file_that_was_emptied_before_any_save_is_undone_turn_by_turn(nvim, home, model):
    path = home.project / "new.py"
    allow_edits(nvim)
    for turn, content in enumerate(["a\n", "", "b\n"]):
        write_file(nvim, model, path.name, content, f"Written {turn}.")
    for count, text in enumerate(["", "a\n"], start=1):
        nvim.command("bufmate.ask", "/undo")
        wait_for(lambda count=count: nvim.text("chat.md").count("Reverted new.py.") == count, nvim.screen)
        assert saved(nvim, path) == text


def test_undo_offers_no_redo_after_it_only_closed_a_blank_buffer(nvim, model):
    allow_edits(nvim)
    write_file(nvim, model, "new.py", "a\n")
    nvim.lua("vim.api.nvim_buf_call(vim.fn.bufnr('new.py'), function() vim.cmd('silent undo') end)")
    nvim.see_no("change to review")
    slash(nvim, "/undo", "Reverted new.py.")
    assert "/redo" not in nvim.screen()


def test_a_file_with_no_final_newline_is_emptied(nvim, home, model):
    path = home.write("bare.py", "a\nb")
    allow_edits(nvim)
    assert write_file(nvim, model, path.name, "").startswith("Applied")
    assert saved(nvim, path) == ""


@pytest.mark.parametrize("old", [None, ""])
@pytest.mark.parametrize("new", ["a\r\nb\r\n", "a\r\nb\n", "a\rb\r"])
def test_a_new_or_empty_file_gets_the_line_endings_that_were_written(nvim, home, model, old, new):
    path = home.project / "run.bat" if old is None else home.write("run.bat", old)
    allow_edits(nvim)
    assert write_file(nvim, model, path.name, new).startswith("Applied")
    assert saved(nvim, path) == new
    slash(nvim, "/undo", "Reverted run.bat.")
    assert saved(nvim, path) == old


def test_the_model_is_told_that_an_open_buffer_has_kept_its_line_endings(nvim, model):
    allow_edits(nvim)
    open_file(nvim, "run.bat")
    assert "kept its own line endings" in write_file(nvim, model, "run.bat", "a\r\nb\r\n")


def test_undo_brings_crlf_back_to_an_emptied_file_that_was_loaded_again(nvim, home, model):
    path = home.write("run.bat", "a\r\nb\r\n")
    allow_edits(nvim)
    write_file(nvim, model, path.name, "")
    assert saved(nvim, path) == ""
    nvim.lua("vim.cmd('silent bwipeout run.bat')")
    open_file(nvim, path.name)
    slash(nvim, "/undo", "Reverted run.bat.")
    assert saved(nvim, path) == "a\r\nb\r\n"


@pytest.mark.parametrize("old, keys, lines", [("a\n\n", "dd", 1), ("a\n", "D", 1), ("a\n", "dd", 0)])
def test_a_save_settles_what_the_users_deletion_has_left(nvim, home, model, old, keys, lines):
    path = home.write("list.sh", old)
    open_file(nvim, path.name)
    nvim.lua(f"vim.cmd('silent normal! {keys}')")
    assert saved(nvim, path) == "\n" * lines
    allow_edits(nvim)
    assert f"(+1 -{lines})" in write_file(nvim, model, path.name, "b\n")
    assert saved(nvim, path) == "b\n"


@pytest.mark.parametrize("content", ["", "\n"])
def test_an_empty_file_is_created(nvim, home, model, content):
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Make a package.")
    model.next().call("Write", file_path="package/__init__.py", content=content)
    request = model.next()
    assert request.result.startswith("Applied")
    assert home.read("package/__init__.py") == content
    request.say("Made it.")
    nvim.see("Made it.")
    nvim.command("bufmate.ask", "/undo")
    nvim.see("Waiting for you: Delete package/__init__.py")
    nvim.command("bufmate.approve")
    wait_for(lambda: not (home.project / "package").exists(), nvim.screen)


def test_an_edit_that_typing_made_stale_is_sent_again_while_the_typing_goes_on(nvim, model):
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Fix the answer.")
    request = model.next()
    # A key falls just before each of the first three tries, and typing goes on until the next one.
    nvim.lua(
        """(function()
          local apply, timer = vim.lsp.handlers['workspace/applyEdit'], vim.uv.new_timer()
          local buffer = vim.fn.bufnr('lib.sh')
          local function key() vim.api.nvim_buf_set_lines(buffer, -1, -1, true, { '# key' }) end
          _G.tries = 0
          vim.lsp.handlers['workspace/applyEdit'] = function(error, params, ...)
            if vim.json.encode(params):find('lib.sh"', 1, true) and params.label then
              timer:stop()
              tries = tries + 1
              if tries <= 3 then
                key()
                timer:start(200, 200, vim.schedule_wrap(key))
              end
            end
            return apply(error, params, ...)
          end
        end)()"""
    )
    request.call("Edit", file_path="lib.sh", old_string="41", new_string="42")
    assert model.next().result.startswith("Applied")
    assert nvim.text("lib.sh").startswith("answer() { echo 42; }\n# key\n")
    assert nvim.lua("tries") >= 4


def test_typing_after_a_cr_and_an_edit_below_it_land_on_their_lines(nvim, home, model):
    home.write("mixed.sh", "").write_bytes(b"aa\r\nbb\ncc\n")
    home.write("mac.sh", "").write_bytes(b"aa\rbb\r")
    nvim.type(":edit mixed.sh\r")
    wait_for(lambda: nvim.lua("vim.fn.bufname() == 'mixed.sh' and #vim.lsp.get_clients({bufnr = 0})") == 1, nvim.screen)
    nvim.type(":normal At\r")
    nvim.see("aa^Mt")
    allow_edits(nvim)
    nvim.command("bufmate.ask", "Go")
    model.next().call("Edit", file_path="mixed.sh", old_string="t\nbb", new_string="t\nBB")
    request = model.next()
    assert nvim.text("mixed.sh") == "aa\rt\nBB\ncc"
    request.call("Edit", file_path="mac.sh", old_string="bb", new_string="BB")
    assert "needs bufmate's plugin" in model.next().result

"""One review for a reply's edits, answers in one key, and rewrite in place, in Neovim with the plugin."""

import pytest
from neovim import KEYS, SMALL, start_neovim  # noqa: F401
from stories import EDITED, SAVED, Patch, Refactor, on_disk

LINES = "".join(f"line {number}\n" for number in range(1, 21))
CART = "import math\n\n\ndef total(items):\n    return sum(items)\n\n\nprint(total([1]))\n"
REWRITTEN = CART.replace("sum(", "math.fsum(")


def shout(name, number):
    return "Edit", {"file_path": name, "old_string": f"line {number}\n", "new_string": f"LINE {number}\n"}


def shouted(*numbers):
    return "".join(f"{'LINE' if number in numbers else 'line'} {number}\n" for number in range(1, 21))


def propose_three_files(home, model, start):
    names = ["a.txt", "b.txt", "c.txt"]
    for name in names:
        home.write(name, LINES)
    nvim = start("a.txt")
    nvim.command("Bufmate ask Shout")
    model.next().calls([shout(name, number) for name in names for number in (4, 6)])
    nvim.takes_answer("Change 3 files")
    return nvim


@pytest.mark.parametrize("where", ["chat", "file"])
def test_the_refactor_costs_few_questions_and_keys(home, model, start, where):
    refactor = Refactor(home)
    nvim = start("part0.py", config=KEYS, size=SMALL)
    nvim.type(" iiRename old to new\r" if where == "chat" else ":Bufmate ask Rename old to new\r")
    request, pressed, questions = model.next(), [], 0
    for title, calls in refactor.replies():
        request.calls(calls)
        nvim.takes_answer(title)
        nvim.see(title)
        keys = ["Space", "i", "y"] if where == "file" else ["y"] if pressed else ["BTab", "y"]
        nvim.press(*keys)
        pressed, questions = pressed + keys, questions + 1
        # A further question would hold this request back.
        request = model.next()
    refactor.is_done(request)
    nvim.finish(request)
    assert questions <= 5 and len(pressed) <= 20


def test_a_hunk_and_a_file_are_left_out_in_the_chat(home, model, start):
    nvim = propose_three_files(home, model, start)
    # Typing above the hunks moves them away from the line numbers of the diff.
    nvim.normal("Omine\rand more")
    nvim.go_to("+LINE 6")
    nvim.type("D")
    nvim.see("Files: a.txt, b.txt\n")
    nvim.go_to("a.txt")
    nvim.type("/+LINE 6\rd")
    nvim.until("select(2, require('bufmate.state').approvals[1].detail:gsub('+LINE', '')) == 3")
    nvim.type("y")
    nvim.finish(model.next())
    assert (nvim.text("a.txt"), nvim.text("b.txt")) == ("mine\nand more\n" + shouted(4), shouted(4, 6))
    assert "LINE" not in nvim.text("c.txt") + home.read("c.txt")


def test_a_hunk_and_a_file_are_left_out_in_the_diff(home, model, start):
    nvim = propose_three_files(home, model, start)
    nvim.command("Bufmate chat")
    nvim.see("s Side by side")
    nvim.type("s")
    nvim.see("a.txt · file 1 of 3")
    nvim.see("y Allow once")
    nvim.type("]cd")
    nvim.holds("bufmate://proposed", shouted(4))
    nvim.type("\t")
    nvim.see("b.txt · file 2 of 3")
    nvim.type("D")
    nvim.see("c.txt · file 2 of 2")
    nvim.type("y")
    nvim.finish(model.next())
    assert (nvim.text("a.txt"), nvim.text("c.txt")) == (shouted(4), shouted(4, 6))
    assert "LINE" not in nvim.text("b.txt") + home.read("b.txt")
    assert nvim.lua("vim.fn.tabpagenr('$')") == 1


def test_a_move_and_a_deletion_are_left_out_of_a_patch(home, model, start):
    patch = Patch(home)
    nvim = start("edited.py")
    nvim.command("Bufmate ask Tidy up")
    model.next().call("ApplyPatch", input=patch.text)
    nvim.takes_answer("Change 4 files")
    nvim.go_to("gone.py (deleted)")
    nvim.type("s")
    nvim.see("Deleted")
    nvim.type("d")
    nvim.see(" of 3")
    nvim.type("q")
    nvim.go_to("Change ")
    # An answer on the very next key must not overtake what was left out.
    nvim.type("/after.py\rDy")
    nvim.finish(model.next())
    assert on_disk(home, "gone.py", "before.py", "after.py", "made.py") == [SAVED, SAVED, None, "made = 1\n"]
    assert nvim.text("edited.py") == EDITED


def test_an_edits_question_fits_a_small_screen_and_can_allow_all_edits(home, model, start):
    home.write("cart.py", LINES)
    nvim = start("cart.py", config=KEYS, size=SMALL)
    nvim.type(" iiShout\r")
    model.next().calls([shout("cart.py", 10)])
    nvim.see_request("Edit cart.py")
    nvim.see("Shift-Tab")
    nvim.press("BTab")
    nvim.see("d Drop hunk")
    screen = nvim.screen()
    assert "▎ Edit cart.py" in screen and "+LINE 10" in screen and "Scroll up" not in screen
    choice = next(line for line in nvim.text("bufmate://chat").splitlines() if line.startswith("  C "))
    words, rule = choice.split(" · ")
    assert "Write(" not in words and rule == "Write(./cart.py)"

    nvim.type("E")
    model.next().calls([shout("cart.py", 15)])
    model.next().call("Bash", command="touch made")
    nvim.see_request("Run touch made")
    assert nvim.text("cart.py") == shouted(10, 15)


def test_keys_answer_only_in_the_chat_and_only_a_request_in_view(home, model, start):
    home.write("a.txt", "one\n")
    nvim = start("a.txt", config=KEYS, size=SMALL)
    nvim.command("Bufmate ask Make a file")
    request = model.next()
    request.stream("".join(f"Line {number}.\n" for number in range(60)))
    request.call("Bash", command="touch made")
    nvim.see_request("Run touch made")
    nvim.see("<Space>iy allows")

    nvim.normal("yyAyEn!")
    nvim.holds("a.txt", "oneyEn!\n")
    nvim.normal(" iiyEn!")
    nvim.normal("yyP")
    nvim.holds("bufmate://prompt", "yEn!\nyEn!\n")
    nvim.normal(" icgg")
    nvim.see_no("Allow once")
    nvim.type("/Line 1\rnyy")
    nvim.until("vim.fn.getreg('0') == 'Line 10.\\n'")
    nvim.see_no("Allow once")

    nvim.type("Gr")
    nvim.see("Reason")
    nvim.type("not now\r")
    request = model.next()
    assert "not now" in request.result and not (home.project / "made").exists()
    request.call("Bash", command="touch other")
    nvim.see_request("Run touch other")
    nvim.type("n")
    model.next().call("AskUserQuestion", question="Which colour?", options=["red", "green"])
    nvim.see_request("")
    nvim.see("2 green")
    nvim.type("2")
    assert "green" in model.next().result and not (home.project / "other").exists()


def test_a_queue_of_requests_is_counted(start):
    nvim = start()
    nvim.command("Bufmate")
    nvim.see("Write a message")
    command = {"type": "approvalRequested", "kind": "command", "detail": "x", "risk": "low", "reason": ""}
    for number in range(1, 6):
        nvim.deliver(approvalId=f"a{number}", title=f"Run {number}", choices=[], **command)
    nvim.see("Run 1 · 1 of 5")
    nvim.deliver(type="approvalResolved", approvalId="a1", resolution="approved")
    nvim.see("Run 2 · 2 of 5")


def test_the_global_keys_leave_the_users_own_alone(start):
    mine = "vim.cmd('nnoremap <Space> <Nop>') vim.cmd('nnoremap <Space>ir :mine') vim.cmd('nnoremap <Space>ixx :too')"
    nvim = start(config=f"{mine} {KEYS}")

    def mapped(mode, keys):
        return nvim.lua(
            f"vim.tbl_map(function(k) return vim.fn.maparg(' i' .. k, '{mode}') end, vim.split('{keys}', ''))"
        )

    actions = ["ask", "chat", "approve", "reject", "keep-hunk", "reject-hunk", "next-hunk", "previous-hunk"]
    assert mapped("n", "icynkd][") == [f"<Plug>(bufmate-{action})" for action in actions]
    assert mapped("n", "rx") == [":mine", ""]
    assert mapped("x", "ir") == ["<Plug>(bufmate-ask)", "<Plug>(bufmate-rewrite)"]


def test_rewrite_in_place_with_typing_meanwhile_and_one_undo(home, model, start):
    home.write("cart.py", CART)
    nvim = start("cart.py", config=KEYS, size=SMALL)
    problem = "{ { lnum = 4, col = 4, message = 'loses precision' } }"
    nvim.lua(f"vim.diagnostic.set(vim.api.nvim_create_namespace('lint'), 0, {problem})")
    nvim.normal("4GVj ir")
    nvim.see("Rewrite cart.py:4-5:")
    nvim.type('Use "fsum"\r')
    request = model.next()
    assert not request.body.get("tools")
    assert 'Use "fsum"' in request.news and "loses precision" in request.news
    nvim.see("Rewriting… <Space>ix stops")

    nvim.normal("ggO# yes, mine")
    nvim.holds("cart.py", "# yes, mine\n" + CART)
    request.say("```python\ndef total(items):\n    return math.fsum(items)\n```")
    nvim.see("<Space>iy accepts")
    nvim.takes_answer("")
    nvim.type(" y")
    typed = "# yes, mine y\n"
    nvim.holds("cart.py", typed + CART)
    nvim.normal(" iy")
    nvim.holds("cart.py", typed + REWRITTEN)
    nvim.see("▎     return math.fsum")
    nvim.see_no("accepts ·")
    assert nvim.lua("vim.fn.winnr('$')") == 1
    nvim.normal("u")
    nvim.holds("cart.py", typed + CART)


def test_a_rewrite_is_stopped_followed_up_and_rejected_without_the_chat(home, model, start):
    home.write("cart.py", CART)
    nvim = start("cart.py", config=KEYS)
    nvim.command("5Bufmate rewrite Think hard")
    model.next()
    nvim.see("Rewriting…")
    nvim.normal(" ix")
    nvim.see_no("Rewriting…")

    nvim.normal("5Ggra")
    nvim.see("Type number")
    line = next(line for line in nvim.screen().splitlines() if "Rewrite" in line)
    nvim.type(line.split(":")[0] + "\r")
    nvim.see("Rewrite cart.py:5:")
    nvim.type("Use fsum\r")
    model.next().say("    return fsum(items)")
    nvim.see("accepts ·")
    nvim.command("Bufmate rewrite With its module")
    model.next().say("    return math.fsum(items)")
    nvim.see("return math.fsum(items)")
    nvim.takes_answer("")
    nvim.normal(" in")
    nvim.see_no("fsum(items)")
    nvim.see_no("accepts ·")
    assert (nvim.text("cart.py"), nvim.lua("vim.fn.winnr('$')")) == (CART, 1)


def test_a_rewrite_that_is_off_the_screen_is_shown_before_it_is_accepted(home, model, start):
    home.write("cart.py", CART + "\n" * 100)
    nvim = start("cart.py", config=KEYS, size=SMALL)
    nvim.command("5Bufmate rewrite Use fsum")
    request = model.next()
    nvim.normal("G")
    nvim.see_no("def total")
    request.say("    return math.fsum(items)")
    nvim.see("rewritten: ")
    nvim.until("#require('bufmate.state').hunks > 0")
    nvim.normal(" iy")
    nvim.see("not answered")
    nvim.see("return math.fsum(items)")
    nvim.takes_answer("")
    nvim.normal(" iy")
    nvim.holds("cart.py", REWRITTEN + "\n" * 100)
    assert nvim.lua("vim.fn.winnr('$')") == 1

"""Edited notebooks, judged by nbformat and by real VS Code."""

import json
import subprocess

import nbformat
import pytest
from harness import BUFMATE, REPOSITORY, TIMEOUT, wait_for
from playwright.sync_api import expect

TIDES = (REPOSITORY / "tests/fixtures/documents/tides.ipynb").read_text()


def valid_cells(text):
    """Unlike `nbformat.validate`, mends nothing first."""
    notebook = json.loads(text)
    assert list(nbformat.validator.iter_validate(notebook)) == []
    return notebook["cells"]


def sources(text):
    return ["".join(cell["source"]) for cell in valid_cells(text)]


def without_ids():
    notebook = json.loads(TIDES) | {"nbformat_minor": 4}
    for cell in notebook["cells"]:
        del cell["id"]
    return nbformat.writes(nbformat.v4.to_notebook_json(notebook)) + "\n"


@pytest.mark.parametrize("has_ids", [True, False])
def test_each_edit_is_valid_and_laid_out_as_jupyter_would(home, model, has_ids):
    home.write("n.ipynb", TIDES if has_ids else without_ids())
    steps = [
        (1, {"new_source": "x = '高'\n\ny = 2\n"}),
        (1, {"new_source": "Now prose", "cell_type": "markdown"}),
        (0, {"new_source": "now_code()", "cell_type": "code"}),
        *[(3, {"edit_mode": "insert", "new_source": "", "cell_type": kind}) for kind in ("code", "markdown", "raw")],
        *[(0, {"edit_mode": "delete"})] * 7,
        (None, {"edit_mode": "insert", "new_source": "alone"}),
    ]
    with subprocess.Popen([BUFMATE, "run", "--mode", "edit", "Go."], cwd=home.project, env=home.env) as run:
        try:
            request = model.next()
            for at, arguments in steps:
                cells = valid_cells(home.read("n.ipynb"))
                cell_id = None if at is None else cells[at].get("id", f"cell-{at}")
                request.call("NotebookEdit", file_path="n.ipynb", cell_id=cell_id, **arguments)
                request = model.next()
                assert "Applied" in request.result
                text = home.read("n.ipynb")
                valid_cells(text)
                assert text == nbformat.writes(nbformat.reads(text, as_version=4)) + "\n"
            request.say("Done.")
            assert run.wait(TIMEOUT) == 0
        finally:
            run.kill()
    assert sources(text) == ["alone"]


@pytest.fixture
def code(code):
    code.switch_mode("edit")
    return code


def shown(code, text):
    return code.page.locator(".notebook-editor .view-line", has_text=text)


def save_through_a_command(code, request, questions=1):
    request.call("Bash", command="touch ran")
    if questions == 2:
        code.approval.get_by_role("button", name="Allow once").click()
        expect(code.approval).to_contain_text("Save ")
    return code.choose("Allow once")


@pytest.mark.parametrize("has_ids", [True, False])
def test_an_open_notebook_is_read_and_edited_through_its_cells(code, has_ids):
    name, original = f"open_{has_ids}.ipynb", TIDES if has_ids else without_ids()
    measure, divide = ("measure", "divide") if has_ids else ("cell-1", "cell-3")
    code.home.write(name, original)
    code.open_notebook(name)
    shown(code, "print(height)").click()
    code.press("End")
    code.page.keyboard.type("  # mine")

    request = code.call(code.ask("Go"), "Read", file_path=name)
    assert "print(height)  # mine\n<output>\n2" in request.result
    request = code.call(request, "Edit", file_path=name, old_string="height = 2", new_string="height = 3")
    assert "Applied" in request.result
    expect(shown(code, "height = 3")).to_be_visible()
    request = code.call(request, "Edit", file_path=name, old_string="港口", new_string="other")
    assert "Not applied" in request.result
    request = code.call(request, "Write", file_path=name, content="{}")
    assert "Not applied" in request.result

    for arguments in [
        {"cell_id": divide, "new_source": "Prose", "cell_type": "markdown"},
        {"cell_id": measure, "new_source": "added()", "edit_mode": "insert"},
        {"cell_id": measure, "new_source": "undone()", "edit_mode": "insert"},
    ]:
        request = code.call(request, "NotebookEdit", file_path=name, **arguments)
        assert "Applied" in request.result
    shown(code, "undone()").click()
    code.press("Escape", "Control+z")
    expect(shown(code, "undone()")).to_have_count(0)
    assert code.home.read(name) == original

    code.finish(save_through_a_command(code, request, questions=2))
    saved = code.home.read(name)
    assert sources(saved) == ["# Tides\n潮水", "height = 3\nprint(height)  # mine", "added()", "plot(height)", "Prose"]
    kept, before = valid_cells(saved)[1], valid_cells(original)[1]
    # VS Code itself clears the execution count of a cell whose text changes.
    assert all(kept.get(field) == before.get(field) for field in ("id", "metadata", "outputs"))
    assert valid_cells(saved)[3] == valid_cells(original)[2]
    expect(code.page.locator(".tab")).to_have_count(1)


def test_a_closed_notebook_is_saved_reloaded_and_reverted_with_its_outputs(code):
    name = "closed.ipynb"
    code.home.write(name, TIDES)
    request = code.call(code.ask("Go"), "NotebookEdit", file_path=name, cell_id="plot", edit_mode="delete")
    assert "Applied" in request.result
    code.finish(save_through_a_command(code, request))
    assert "plot" not in code.home.read(name)

    code.open_notebook(name)
    code.send("/undo")
    expect(code.transcript).to_contain_text(f"Reverted {name}")
    shown(code, "plot(height)").click()
    code.press("Control+s")
    wait_for(lambda: "plot" in code.home.read(name), "the save")
    assert valid_cells(code.home.read(name)) == valid_cells(TIDES)

    code.ask("Again").call("Bash", command=f"sed -i 's/height = 2/height = 9/' {name}")
    request = code.choose("Allow once")
    request = code.call(request, "Edit", file_path=name, old_string="height = 9", new_string="height = 10")
    assert "Applied" in request.result
    shown(code, "height = 10").click()
    code.press("Control+z")
    expect(shown(code, "height = 9")).to_be_visible()
    code.finish(request)


def test_a_proposal_waits_and_lands_beside_later_typing(code):
    name = "asked.ipynb"
    code.switch_mode("ask")
    code.home.write(name, TIDES)
    code.open_notebook(name)
    code.ask("Go").call("NotebookEdit", file_path=name, cell_id="divide", new_source="height / 1")
    expect(code.proposal).to_be_visible()
    shown(code, "print(height)").click()
    code.press("End")
    code.page.keyboard.type("  # later")
    request = code.choose("Allow once")
    assert "Applied" in request.result
    request = code.call(request, "Read", file_path=name)
    assert "# later" in request.result and "height / 1" in request.result
    code.finish(request)


def test_the_refactor_preview_asks_before_cells_change(code):
    name = "previewed.ipynb"
    code.home.write(name, TIDES)
    code.open_notebook(name)
    # The new server must also hear of a notebook that was open before it.
    with code.restarting():
        code.configure({"bufmate.confirmEditsIn": "refactorPreview"})
    code.new_chat()
    code.switch_mode("ask")
    panel, request = code.page.locator(".bulk-edit-panel"), code.ask("Go")
    for mode in ("replace", "insert"):
        request.call("NotebookEdit", file_path=name, cell_id="measure", new_source="unwanted()", edit_mode=mode)
        panel.get_by_role("button", name="Discard").click()
        request = code.model.next()
        assert "declined" in request.result
    request = code.call(request, "Read", file_path=name)
    assert "unwanted" not in request.result
    request.call("NotebookEdit", file_path=name, cell_id="measure", new_source="wanted()")
    panel.locator("input[type=checkbox]").first.check()
    panel.get_by_role("button", name="Apply").click()
    request = code.model.next()
    assert "Applied" in request.result
    expect(shown(code, "wanted()")).to_be_visible()
    code.finish(request)
    with code.restarting():
        code.reset()

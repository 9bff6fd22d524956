"""`bufmate setup` and `doctor` against the real editors."""

import re
import shutil
import subprocess
import tomllib

import pytest
from harness import REPOSITORY, Terminal, program
from helix import DIVIDER, start_helix  # noqa: F401


def health(home, subject):
    return re.sub(r"\x1b\[[\d;]*m", "", home.run("hx", "--health", subject))


def doctor(home):
    """With no model, so that it sends no request."""
    environment = {name: value for name, value in home.env.items() if name not in ("BUFMATE_MODEL", "BUFMATE_BASE_URL")}
    done = subprocess.run(["bufmate", "doctor"], cwd=home.project, env=environment, text=True, capture_output=True)
    return done.stdout


def test_every_language_gets_bufmate_after_its_own_servers(home):
    def servers(language):
        return re.findall(r"^  [✓✘] ([\w-]+):", health(home, language).split("debug adapter")[0], re.MULTILINE)

    known = len(re.findall(r"^[a-z]", health(home, "languages"), re.MULTILINE))
    before = {language: servers(language) for language in ["rust", "python", "gjs", "ini"]}
    assert before["rust"] == ["rust-analyzer"]
    home.run("bufmate", "setup", "helix", "--yes")
    assert {language: servers(language) for language in before} == {
        language: [*defaults, "bufmate"] for language, defaults in before.items()
    }
    written = tomllib.loads(home.read(home.path / ".config/helix/languages.toml"))["language"]
    assert len(written) == known + len(["text", "bufmate-chat"])
    assert any("except-features" in server for language in written for server in language["language-servers"])
    assert f"ok   helix     attached to {len(written)} languages" in doctor(home)


def test_the_menu_keys_are_free_in_stock_helix(home):
    helix = Terminal(home, [program("hx")], height=60)
    try:
        helix.see(" NOR ")
        helix.type(" ")
        helix.see("Open file picker")
        taken = set(re.findall(r"│ (\S+) ", helix.screen()))
    finally:
        helix.close()
    assert {"f", "a", "?"} <= taken
    assert not taken & set("imonuzBA")


def test_a_file_type_that_the_user_moved_stays_moved(home, start):
    mine = '[[language]]\nname = "mine"\nscope = "source.mine"\nfile-types = ["rs"]\n'
    home.write(home.path / ".config/helix/languages.toml", mine)
    home.write("a.rs", "\n")
    helix = start("a.rs")
    helix.command('echo "language=%{language}."')
    helix.see("language=mine.")


def test_setup_asks_on_a_terminal(home):
    terminal = Terminal(home, ["sh", "-c", "bufmate setup helix; read line"], height=150)
    try:
        for question, answer in [("Add these keys", "n"), ("auto-save", "y"), ("Make these changes?", "y")]:
            terminal.see(question)
            terminal.type(f"{answer}\r")
        terminal.see("Restart Helix")
    finally:
        terminal.close()
    config = tomllib.loads(home.read(home.path / ".config/helix/config.toml"))
    assert list(config) == ["editor"] and config["editor"]["auto-save"]["after-delay"]["enable"]


def test_the_sample_languages_file_alone_is_enough(home, model, start):
    (home.path / ".config/helix").mkdir(parents=True)
    shutil.copy(REPOSITORY / "editors/helix/languages.toml", home.path / ".config/helix")
    home.write("notes.md", "notes\n")
    helix = start("notes.md", setup=None)
    helix.act("Ask…")
    helix.see(DIVIDER)
    helix.send("hello")
    model.next().call("Edit", file_path="notes.md", old_string="notes", new_string="edited")
    helix.answer("Edit notes.md")
    helix.finish(model.next())
    helix.saved("notes.md", "edited\n")


def expect_an_answer_in_neovim(home, model):
    home.write("a.txt", "a\n")
    neovim = Terminal(home, [program("nvim"), "a.txt"])
    try:
        neovim.see("a.txt")
        neovim.type(":Bufmate ask hello\r")
        model.next().say("Hello from the model.")
        neovim.see("Hello from the model.")
    finally:
        neovim.close()


@pytest.mark.parametrize("loadplugins", ["true", "false"])
def test_the_manuals_recipe_for_a_plugin_manager(home, model, loadplugins):
    """lazy.nvim turns 'loadplugins' off, and loads only what is at the top of a repository."""
    origin = home.path / "bufmate"
    shutil.copytree(REPOSITORY / "editors/neovim", origin / "editors/neovim")
    git = ["git", "-C", origin, "-c", "user.name=a", "-c", "user.email=a@localhost"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "a"]):
        home.run(*git, *arguments)
    recipe = re.search(r"```lua\n(.*?)```", (REPOSITORY / "docs/neovim.md").read_text(), re.DOTALL)[1]
    setup = f"vim.o.loadplugins = {loadplugins}\nlocal url = '{origin.as_uri()}'\n{recipe}"
    home.write(home.path / ".config/nvim/init.lua", setup)
    home.run("nvim", "--headless", "-c", "quit")
    assert "ok   neovim" in doctor(home)
    expect_an_answer_in_neovim(home, model)


def test_setup_neovim_gives_a_first_answer(home, model):
    home.run("bufmate", "setup", "neovim", "--yes")
    assert "ok   neovim" in doctor(home)
    expect_an_answer_in_neovim(home, model)
    home.run("bufmate", "setup", "neovim", "--undo", "--yes")
    assert not (home.path / ".local/share/nvim/site/pack/bufmate").exists()


def test_setup_vscode_installs_and_removes_the_extension(home):
    package = REPOSITORY / "editors/vscode/bufmate.vsix"
    assert package.exists(), "build the extension first: npm ci && npm run package, in editors/vscode"
    home.env["EXTENSIONS_GALLERY"] = "{}"
    setup = ["bufmate", "setup", "vscode", "--yes", "--program", program("code-server")]
    home.run(*setup, "--vsix", package)
    assert "bufmate.bufmate" in home.run("code-server", "--list-extensions")
    assert "Already set up" in home.run(*setup, "--vsix", package)
    home.run(*setup, "--undo")
    assert "bufmate.bufmate" not in home.run("code-server", "--list-extensions")

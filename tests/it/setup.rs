//! `setup` and `doctor`, with scripts that stand in for the editors.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::*;

const BUILT_IN: &str = r#"
[[language]]
name = "rust"
file-types = ["rs"]
language-servers = ["rust-analyzer"]

[[language]]
name = "web"
file-types = ["js"]
language-servers = [{ name = "ts", except-features = ["format"] }, "eslint"]

[[language]]
name = "ini"
file-types = ["ini"]
"#;

const MINE: &str = r#"# My languages
[language-server.mine]
command = "mine"

# Formatted on save
[[language]]
name = "rust" # the best
auto-format = true

[[language]]
name = "ini"
language-servers = [
  { name = "mine", only-features = ["hover"] }, # mine
]
# The end
"#;

/// A project whose PATH holds only bufmate and the stand-ins.
fn user() -> Project {
    let project = Project::new(&[]);
    let programs = project.outside.display().to_string();
    symlink(Project::binary(), project.outside.join("bufmate")).unwrap();
    install_helix(&project, BUILT_IN);
    project.with_env("PATH", programs)
}

/// Written by another process: a file that this one holds open for writing cannot be run by its
/// other threads' children.
fn install(project: &Project, name: impl AsRef<Path>, script: &str) {
    let (source, path) = (project.home.join("script"), project.outside.join(name));
    project.write(&source, format!("#!/bin/sh\n{script}"));
    assert!(std::process::Command::new("cp").args([&source, &path]).status().unwrap().success());
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// Like the real one, it holds its languages among other strings.
fn install_helix(project: &Project, languages: &str) {
    install(
        project,
        "hx",
        &format!("echo 'helix 25.07.1'; exit\n{languages}Could not parse it\n[other"),
    );
}

fn helix_file(project: &Project, name: &str) -> PathBuf {
    project.home.join(".config/helix").join(name)
}

fn setup(project: &Project, arguments: &str) -> Finished {
    project.bufmate(&["setup", "--yes"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
}

#[test]
fn helix_keeps_default_and_chosen_servers_and_comments() {
    let project = user();
    let path = helix_file(&project, "languages.toml");
    project.write(&path, MINE);
    setup(&project, "helix").success().stdout.has("+[language-server.bufmate]");
    let written = project.read(&path);
    written
        .has("name = \"rust\" # the best\nlanguage-servers = [\"rust-analyzer\", \"bufmate\"]\n")
        .has(r#"{ name = "mine", only-features = ["hover"] }, "bufmate", # mine"#)
        .has(r#"[{ name = "ts", except-features = ["format"] }, "eslint", "bufmate"]"#)
        .has("name = \"text\"")
        .has("# The end");
    assert_eq!(project.read(helix_file(&project, "languages.toml.bak")), MINE);
    project
        .read(helix_file(&project, "config.toml"))
        .has("[keys.normal.space.i]")
        .lacks("auto-save");

    setup(&project, "helix").success().stdout.has("nothing changed");
    assert_eq!(project.read(&path), written);
    assert!(!project.has(helix_file(&project, "languages.toml.bak2")));
}

#[test]
fn undo_restores_every_spelling_byte_for_byte() {
    let configs = [
        "theme = \"x\"\n",
        "[keys.normal]\nspace = { i = \":w\" }\n",
        "keys = { normal = { x = \"undo\" } }\neditor.mouse = false\n",
        "[keys.normal]\nspace.i = \":w\"\n[editor]\n",
        "[keys.select]\nspace = {}\n",
    ];
    let languages = [
        MINE,
        "",
        "language-server = { a = { command = \"a\" } }\n",
        "[[language]]\nname = \"x\"\nfile-types = [\"rs\"]\nlanguage-servers = []\n",
        "[[language]]\nname = \"rust\"\n",
    ];
    let spellings: [fn(&str) -> String; 3] = [
        str::to_owned,
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim_end().to_owned(),
    ];
    for (config, languages) in configs.into_iter().zip(languages) {
        for spell in spellings {
            let project = user();
            let files = [("config.toml", config), ("languages.toml", languages)]
                .map(|(name, text)| (helix_file(&project, name), spell(text)));
            files.iter().for_each(|(path, text)| project.write(path, text));
            setup(&project, "helix --auto-save").success();
            for (path, text) in &files {
                let written = project.read(path);
                written.has("bufmate");
                assert!(
                    !text.contains('\r') || !written.replace("\r\n", "").contains('\n'),
                    "{written:?}"
                );
            }
            setup(&project, "helix --auto-save").success().stdout.has("nothing changed");
            setup(&project, "helix --undo").success();
            files.iter().for_each(|(path, text)| assert_eq!(project.read(path), *text));
        }
    }
}

#[test]
fn undo_removes_the_files_that_setup_created() {
    let project = user();
    setup(&project, "helix").success();
    setup(&project, "helix --undo").success();
    for name in ["languages.toml", "config.toml", "runtime"] {
        assert!(!project.has(helix_file(&project, name)), "{name}");
    }
    setup(&project, "helix --undo").success().stdout.has("Nothing to undo");
}

#[test]
fn undo_keeps_what_the_user_wrote_since() {
    let project = user();
    setup(&project, "helix").success();
    let [languages, config] =
        ["languages.toml", "config.toml"].map(|name| helix_file(&project, name));
    let edited = project
        .read(&languages)
        .replace("name = \"rust\"\n", "name = \"rust\"\nauto-format = false # mine\n")
        .replace("\"eslint\", \"bufmate\"]", "\"bufmate\", \"biome\"]");
    project.write(&languages, edited + "\n# Later\n");
    project.write(&config, project.read(&config).replacen("\"@\u{2002}Stop\"", "\":quit\"", 1));
    setup(&project, "helix --undo").success();
    project
        .read(&languages)
        .has("name = \"rust\"\nauto-format = false # mine\n")
        .has("[\"format\"] }, \"biome\"]")
        .has("# Later")
        .lacks("bufmate")
        .lacks("rust-analyzer")
        .lacks("ini");
    project
        .read(&config)
        .has("[keys.normal.space.i]\nx = \":quit\"\n")
        .lacks("lsp-workspace-command");
}

#[test]
fn a_second_setup_leaves_the_keys_as_the_user_changed_them() {
    let project = user();
    setup(&project, "helix").success();
    let config = helix_file(&project, "config.toml");
    let changed = project.read(&config).replace(":lsp-workspace-command bufmate.stop", ":quit");
    project.write(&config, changed.has(":quit"));
    setup(&project, "helix").success();
    assert_eq!(project.read(&config), changed);
}

#[test]
fn setup_follows_a_helix_upgrade() {
    let project = user();
    setup(&project, "helix").success();
    install_helix(&project, &BUILT_IN.replace("rust-analyzer", "newer").replace("ini", "conf"));
    project.bufmate(&["doctor"]).stdout.has("FAIL helix").has("no longer has");
    setup(&project, "helix").success();
    let path = helix_file(&project, "languages.toml");
    project
        .read(&path)
        .has("[\"newer\", \"bufmate\"]")
        .has("name = \"conf\"")
        .lacks("name = \"ini\"");
    project.bufmate(&["doctor"]).stdout.has("ok   helix");
    setup(&project, "helix --undo").success();
    assert!(!project.has(path));
}

#[test]
fn keys_avoid_the_users_own_and_their_auto_save_stays() {
    let project = user();
    let path = helix_file(&project, "config.toml");
    project
        .write(&path, "editor.auto-save = false\n[keys.normal.space]\ni = \":w\"\n[keys.select.space]\nm = \":q\"\n");
    setup(&project, "helix --auto-save --no-keys").success();
    project.read(&path).lacks("bufmate");
    setup(&project, "helix").success().stdout.has("Space o");
    project.read(&path).has("[keys.normal.space.o]").has("[keys.select.space.o]");
}

#[test]
fn a_broken_configuration_is_refused_by_line() {
    for (name, text, told) in [
        ("languages.toml", &b"# fine\n\nname = \n"[..], "languages.toml:3"),
        ("languages.toml", b"\n[[language]]\nscope = \"x\"\n", "languages.toml:2"),
        (
            "languages.toml",
            b"[[language]]\nname = \"rust\"\nlanguage-servers = \"a\"\n",
            "languages.toml:3",
        ),
        ("languages.toml", b"\n[language]\nname = \"rust\"\n", "languages.toml:2"),
        ("config.toml", b"a = 1\na = 2\n", "config.toml:2"),
        ("config.toml", b"\n# caf\xe9\n", "config.toml:2: this is not UTF-8"),
    ] {
        let project = user();
        project.write(helix_file(&project, name), text);
        setup(&project, "helix").exits(2).stderr.has(told);
        assert_eq!(std::fs::read_dir(helix_file(&project, "")).unwrap().count(), 1);
        project.bufmate(&["doctor"]).exits(1).stdout.has(told);
    }
}

#[test]
fn nothing_changes_without_consent() {
    let project = user();
    project.bufmate(&["setup", "helix"]).exits(2).stderr.has("--yes");
    project
        .bufmate(&["setup", "helix", "--print"])
        .success()
        .stdout
        .has("\n[language-server.bufmate]\n");
    project
        .bufmate(&["setup", "neovim", "--print"])
        .success()
        .stdout
        .has("vim.lsp.enable('bufmate')");
    assert!(
        !project.has(project.home.join(".config")) && !project.has(project.home.join(".local"))
    );
}

#[test]
fn a_linked_dotfile_stays_a_link() {
    let project = user();
    let (link, target) =
        (helix_file(&project, "languages.toml"), project.home.join("dotfiles/languages.toml"));
    project.write(&target, MINE);
    std::fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(&target, &link).unwrap();
    setup(&project, "helix").success();
    project.read(&target).has("bufmate");
    setup(&project, "helix --undo").success();
    assert!(link.is_symlink());
    assert_eq!(project.read(&target), MINE);
}

#[test]
fn helix_is_found_behind_a_wrapper_and_an_old_one_is_refused() {
    let project = user();
    let real = project.home.join("libexec");
    project.write(real.join(".hx-wrapped"), BUILT_IN);
    let health = format!("Runtime directories: /nowhere;{}/runtime", real.display());
    install(&project, "hx", &format!("[ $1 = --health ] && echo '{health}' || echo 'helix 25.07'"));
    setup(&project, "helix").success().stdout.has("rust-analyzer");
    install(&project, "hx", "echo 'helix 24.7 (079f5442)'");
    setup(&project, "helix").exits(2).stderr.has("25.07 or later");
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn neovim_gets_exactly_the_plugins_files() {
    let project = user();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("editors/neovim");
    let installed = project.home.join(".local/share/nvim/site/pack/bufmate/start/bufmate");
    setup(&project, "neovim").success();
    let plugin: Vec<_> = ["doc", "lsp", "lua", "plugin"]
        .iter()
        .flat_map(|part| files_under(&source.join(part)))
        .collect();
    for path in &plugin {
        let copy = installed.join(path.strip_prefix(&source).unwrap());
        assert!(copy.exists(), "add {} to the list in src/cli/setup/neovim.rs", path.display());
        assert_eq!(project.read(copy), project.read(path));
    }
    // One file enables the server, and one maps the keys.
    assert_eq!(files_under(&installed).len(), plugin.len() + 2);
    setup(&project, "neovim").success().stdout.has("nothing changed");

    let edited = installed.join("lsp/bufmate.lua");
    project.write(&edited, "-- mine");
    setup(&project, "neovim --undo").success().stdout.has("which you have edited");
    assert_eq!(files_under(&installed), [edited]);
}

#[test]
fn vscode_installs_the_package_that_it_finds() {
    let project = user();
    setup(&project, "vscode").exits(2).stderr.has("none of code, codium and code-server");
    let script = r#"case $1 in
        --install-extension) echo "$2" > ~/installed ;;
        --uninstall-extension) : > ~/installed ;;
        *) if [ -s ~/installed ]; then echo bufmate.bufmate@0.0.1; fi ;;
    esac"#;
    install(&project, "codium", script);
    setup(&project, "vscode").exits(2).stderr.has("npm run package");
    project.write("page.vsix", "<html>");
    setup(&project, "vscode --vsix page.vsix").exits(2).stderr.has("not a .vsix");

    project.write("editors/vscode/bufmate.vsix", "PK one");
    setup(&project, "vscode").success();
    project.read(project.home.join("installed")).has("editors/vscode/bufmate.vsix");
    setup(&project, "vscode").success().stdout.has("nothing changed");
    project.bufmate(&["doctor"]).stdout.has("the extension is 0.0.1");
    project.write("newer.vsix", "PK two");
    setup(&project, "vscode --vsix newer.vsix").success();
    project.read(project.home.join("installed")).has("newer.vsix");
    setup(&project, "vscode --undo").success();
    assert_eq!(project.read(project.home.join("installed")), "");
}

fn doctor(project: &Project, answer: impl FnOnce(Exchange)) -> Finished {
    let mut run = Run::start(|url| {
        let mut command = project.program(&Project::binary(), Some(url));
        command.arg("doctor");
        command
    });
    answer(run.request());
    run.wait()
}

fn call_the_tool(request: Exchange) {
    let tool = request.tool_names()[0].to_owned();
    request.call(&tool, json!({"status": "ready"}));
}

#[test]
fn doctor_passes_once_an_editor_is_set_up() {
    let project = user();
    doctor(&project, call_the_tool)
        .exits(1)
        .stdout
        .has("FAIL helix")
        .has("Run `bufmate setup helix`");
    setup(&project, "helix").success();
    project.write(".bufmate/config.toml", "mode = \"yolo\"\n");
    let report = doctor(&project, call_the_tool).success().stdout;
    report
        .has("can call a tool")
        .has("attached to 5 languages")
        .has("ignored: mode")
        .has("bufmate trust")
        .has("sandbox");
}

#[test]
fn doctor_says_how_to_mend_the_model() {
    let project = user();
    project.bufmate(&["doctor"]).exits(1).stdout.has("no model found");
    doctor(&project, |request| request.say("Ready!"))
        .exits(1)
        .stdout
        .has("FAIL tools")
        .has("--jinja");
    let refuse =
        |request: Exchange| request.respond(401, &[], r#"{"error": {"message": "bad key"}}"#);
    doctor(&project, refuse).exits(1).stdout.has("FAIL model").has("bad key").has("the key in");
}

#[test]
fn doctor_names_bad_settings_and_a_missing_binary() {
    let project = user().with_settings("\n[permissions]\nallow = [\"Bash(\"]\n");
    std::fs::remove_file(project.outside.join("bufmate")).unwrap();
    project
        .bufmate(&["doctor"])
        .exits(1)
        .stdout
        .has("FAIL settings")
        .has("config.toml:3")
        .has("FAIL PATH");
}

//! The Computer tool without a display.

use crate::support::*;

const ENABLED: &str = "[computer]\nenabled = true";

fn screenshot() -> Value {
    json!({"action": "screenshot"})
}

#[test]
fn only_the_users_own_file_turns_it_on() {
    let project = Project::new(&[(".bufmate/config.toml", ENABLED)]);
    project.bufmate(&["trust"]).success();
    project
        .run_in("yolo")
        .tool("Computer", screenshot())
        .has("Computer is off")
        .has("computer.enabled");
    let mut editor = project.editor_with(Kind::Glue, |params| {
        params["initializationOptions"] = json!({"computer": {"enabled": true}})
    });
    editor.ask("go");
    editor.tool("Computer", screenshot()).has("Computer is off");

    let project = Project::new(&[(".bufmate/config.toml", "computer.enabled = false")])
        .with_settings(ENABLED);
    project.run_in("yolo").tool("Computer", screenshot()).has("Computer is off");
}

#[test]
fn a_missing_display_is_told_what_is_supported() {
    let project = Project::new(&[]).with_settings(ENABLED);
    project.run_in("ask").tool("Computer", screenshot()).has("only X11").has("tested only on Xvfb");
}

#[test]
#[cfg(target_os = "linux")]
fn the_binary_links_no_x_or_database_library() {
    let linked = Project::new(&[]).sh(&format!("ldd '{}'", Project::binary()));
    linked.has("libc.").lacks("libX").lacks("libxcb").lacks("libsqlite").lacks("libpq");
}

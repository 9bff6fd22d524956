//! Real Chromium on loopback pages.

mod failures;
mod pages;
mod permissions;

use std::path::PathBuf;

use libtest_mimic::Trial;

use crate::needs::Check;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    let in_sandbox = trials![
        || has_chromium().and_then(|()| crate::sandbox::can_run(bufmate::config::SandboxChoice::Bwrap)) =>
        a_server_in_the_sandbox_is_shown,
    ];
    [failures::trials(), pages::trials(), permissions::trials(), in_sandbox]
        .into_iter()
        .flatten()
        .collect()
}

fn chromium() -> Option<PathBuf> {
    ["chromium", "google-chrome"].into_iter().find_map(bufmate::os::find_program)
}

fn has_chromium() -> Check {
    chromium().map(drop).ok_or("Chromium is not installed".to_owned())
}

/// The browser's temporary folders go to `outside`.
fn project(settings: &str) -> Project {
    let project = Project::new(&[]).with_settings(settings);
    let temporary = project.outside.display().to_string();
    project.with_env("TMPDIR", temporary)
}

/// Serves HTML by path. `/to/ADDRESS` redirects, and `/file` is a download.
fn site(pages: &[(&str, &str)]) -> String {
    let pages: Vec<(String, String)> =
        pages.iter().map(|(path, html)| (path.to_string(), html.to_string())).collect();
    Server::serve(move |request| {
        let path = request.path.clone();
        match (pages.iter().find(|(known, _)| *known == path), path.strip_prefix("/to/")) {
            (Some((_, html)), _) => {
                request.respond(200, &["Content-Type: text/html; charset=utf-8"], html)
            }
            (_, Some(address)) => request.respond(302, &[&format!("Location: {address}")], ""),
            _ if path == "/file" => {
                request.respond(200, &["Content-Disposition: attachment; filename=a.csv"], "1,2")
            }
            _ => request.respond(404, &["Content-Type: text/html"], "Nothing here"),
        }
    })
}

fn host(url: &str) -> &str {
    url.trim_start_matches("http://")
}

fn act(action: &str) -> Value {
    json!({"action": action})
}

fn open(url: &str) -> Value {
    json!({"action": "open", "url": url})
}

fn wait_for(text: &str) -> Value {
    json!({"action": "wait", "text": text})
}

/// An action on the first element whose line in `snapshot` holds `label`.
#[track_caller]
fn on(action: &str, snapshot: &str, label: &str) -> Value {
    let line =
        snapshot.lines().find(|line| line.trim_start().starts_with("[e") && line.contains(label));
    let line = line.unwrap_or_else(|| panic!("no {label:?} in:\n{snapshot}"));
    json!({"action": action, "ref": line.split(['[', ']']).nth(1)})
}

fn with(mut input: Value, name: &str, value: impl Into<Value>) -> Value {
    input[name] = value.into();
    input
}

/// The ids of the processes that use a profile of this project, and pass `keep` by their command
/// line.
fn processes(project: &Project, keep: impl Fn(&str) -> bool) -> Vec<String> {
    let profile = format!("--user-data-dir={}", project.root.parent().unwrap().display());
    let all = project.sh("ps -eww -o pid=,args=");
    let ours = all.lines().filter(|line| line.contains(&profile) && keep(line));
    ours.map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
}

fn a_server_in_the_sandbox_is_shown() {
    let project = project("permissions.allow = ['WebFetch(127.0.0.1)']");
    project.write("index.html", "<p>From inside</p>");
    let mut run = project.run_in("auto");
    let port = crate::sandbox::serve(|name, input| run.tool(name, input));
    run.tool("Browser", open(&format!("http://127.0.0.1:{port}/"))).has("From inside");
}

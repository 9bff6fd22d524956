//! The Browser tool without a browser.

use crate::support::*;

#[test]
fn a_missing_or_broken_browser_says_what_to_do() {
    let site = Server::start();
    for (settings, told) in [
        ("", "No Chromium or Chrome is on PATH"),
        ("browser.program = '/nowhere/chrome'", "`browser.program` is `/nowhere/chrome`"),
        ("browser.program = '/bin/sh'", "did not start"),
    ] {
        let project = Project::new(&[]).with_settings(settings).with_env("PATH", "/nowhere");
        project
            .run_in("yolo")
            .tool("Browser", json!({"action": "open", "url": site.url}))
            .has(told);
    }
}

//! `auto` mode without a sandbox.

use crate::support::*;

#[test]
fn without_a_sandbox_auto_asks_and_says_why() {
    let project = Project::new(&[]).with_settings("sandbox.kind = 'off'");
    project
        .run_in("auto")
        .tool("Bash", command("touch x"))
        .has("there is no sandbox, because `sandbox.kind` is `off`");
    assert!(!project.has("x"));
}

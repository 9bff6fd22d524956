//! A limit that changes what was asked for says so, from its edge on.

use crate::support::*;

#[test]
fn an_argument_that_is_cut_to_a_limit_is_named() {
    let project = Project::new(&[("a.txt", &"same\n".repeat(11))]);
    let mut run = project.run_in("yolo");
    let timed = |seconds: u32| json!({"command": "true", "timeout": seconds});
    run.tool("Bash", timed(3600)).lacks("limit");
    run.tool("Bash", timed(3601)).has("limit of 3600 s");
    let around = |lines: u32| json!({"pattern": "same", "context": lines});
    run.tool("Grep", around(200)).lacks("cut to");
    run.tool("Grep", around(201)).has("cut to 200 lines");
    run.tool("Edit", edit("a.txt", "same", "other")).has("9, 10 and maybe more");
}

#[test]
fn the_user_hears_of_instructions_and_mentions_that_the_model_misses() {
    for (extra, is_past) in [(0, false), (1, true)] {
        let project = Project::new(&[("AGENTS.md", &"x".repeat(32_000 + extra))]);
        let finished = project.run(&[&"@nobody ".repeat(200 + extra)]).done();
        assert_eq!(finished.stderr.contains("AGENTS.md is longer than 32 kB"), is_past);
        assert_eq!(finished.stderr.contains("first 200 `@` signs"), is_past);
    }
}

//! `kill -9` at seeded points of a long turn.

use std::time::Duration;

use crate::support::*;

const STEPS: usize = 12;

#[test]
fn every_resume_gives_a_valid_history_and_no_command_runs_twice() {
    for_seeds(200, 4, |random| {
        let project = Project::new(&[("a.txt", "0\n"), ("count", "")]);
        let mut run = project.run(&["--json", "--mode", "yolo", "A long task."]);
        // The kill follows one of the model's writes by a seeded delay, so it falls inside streams,
        // calls and records.
        let (last_step, mid_stream, delay) = (
            random.usize(..STEPS),
            random.u8(..4) == 0,
            Duration::from_micros(random.u64(..3000) << random.u8(..5)),
        );
        let mut held = None;
        for step in 0..=last_step {
            let mut request = run.request();
            request.delta(json!({"content": format!("Step {step}.")}));
            if step == last_step && mid_stream {
                held = Some(request);
                break;
            }
            let change = edit("a.txt", &step.to_string(), &(step + 1).to_string());
            request.calls(&[
                ("Read", file("a.txt")),
                ("Glob", json!({"pattern": "*"})),
                ("Bash", command(&format!("echo {step} >> count"))),
                ("Edit", change),
            ]);
        }
        std::thread::park_timeout(delay);
        run.signal(libc::SIGKILL);
        let shown = run.wait().stdout;
        drop(held);

        let mut resumed = project.run(&["--mode", "yolo", "--resume", "last", "Go on."]);
        let request = resumed.peek();
        let history = json!(request.messages()).to_string();
        for event in shown.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            if event["type"] == "text" {
                history.has(event["text"].as_str().unwrap());
            } else if event["type"] == "toolFinished" {
                let result = request
                    .messages()
                    .iter()
                    .find(|message| message["tool_call_id"] == event["callId"])
                    .unwrap();
                assert_eq!(result["content"], event["output"]);
            }
        }
        resumed.done();
        let counted: Vec<usize> =
            project.read("count").lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(counted, (0..counted.len()).collect::<Vec<_>>());
        assert!(project.read("a.txt").trim().parse::<usize>().unwrap() >= last_step);
    });
}

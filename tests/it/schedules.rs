use crate::support::*;

fn scheduled(project: &Project, input: Value) {
    let mut run = project.run_in("yolo");
    run.tool("CronCreate", input).has("Scheduled");
    run.done();
}

fn let_a_week_pass(project: &Project) {
    let path = project.state().join("schedules.json");
    let mut store: Value = serde_json::from_str(&project.read(&path)).unwrap();
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(7 * 24);
    store["schedules"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|schedule| schedule["since"] = json!(then));
    project.write(&path, store.to_string());
}

/// A daily time that is half a day away.
fn far_off() -> String {
    format!("0 {} * * *", (jiff::Timestamp::now().as_second() / 3600 + 12) % 24)
}

#[test]
fn schedules_are_made_listed_and_deleted_with_approval() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("go");
    editor.tool("CronCreate", json!({"cron": "61 * * * *", "prompt": "x"})).has("five fields");
    editor.tool("CronCreate", json!({"cron": "0 0 30 2 *", "prompt": "x"})).has("never comes");
    editor.tool_answered("CronCreate", json!({"cron": far_off(), "prompt": "Tidy up"}), "once").0["detail"]
        .as_str()
        .unwrap()
        .has("Tidy up");
    editor.tool("CronList", json!({})).has("Tidy up").has("next 2");
    editor.tool_answered(
        "CronDelete",
        json!({"id": project.json(&["cron", "list"])[0]["id"]}),
        "once",
    );
    assert!(project.json(&["cron", "list"]).is_empty());
}

#[test]
fn a_timer_runs_what_is_due_once_with_only_standing_permissions() {
    let project = Project::new(&[])
        .with_env("TZ", "UTC")
        .with_settings("permissions.allow = ['Bash(touch allowed)']");
    scheduled(&project, json!({"cron": far_off(), "prompt": "Tidy up", "once": true}));
    let timer = || {
        Run::start(|url| {
            let mut command = project.program(&Project::binary(), Some(url));
            command.args(["cron", "run"]).current_dir(&project.outside);
            command
        })
    };
    assert_eq!(timer().wait().success().stdout, "");
    let_a_week_pass(&project);
    let mut run = timer();
    assert_eq!(run.peek().prompt(), "Tidy up");
    run.tool("Bash", command("touch allowed")).has("exit code 0");
    run.tool("Bash", command("touch other")).has("Refused");
    run.done().stdout.has("Scheduled: Tidy up: finished");
    assert!(project.has("allowed") && project.json(&["cron", "list"]).is_empty());
}

#[test]
fn with_two_editors_open_a_schedule_fires_in_one() {
    let model = Server::start();
    let project = Project::new(&[]).with_env("TZ", "UTC");
    scheduled(&project, json!({"cron": far_off(), "prompt": "Tidy up"}));
    let_a_week_pass(&project);
    let project = project.with_env("BUFMATE_BASE_URL", &model.url);
    let mut editors = [project.editor(Kind::Helix, "ask"), project.editor(Kind::Neovim, "ask")];
    model.next().say("Tidied.");
    // Each looks at the schedules again when a turn ends.
    for editor in &mut editors {
        editor.ask("hello");
        let request = model.next();
        assert_eq!(request.news(), "hello");
        request.say("Hi.");
        editor.event("turnEnded");
    }
    assert_eq!(
        project
            .json(&["chats"])
            .iter()
            .filter(|chat| chat["title"] == "Scheduled: Tidy up")
            .count(),
        1
    );
}

#[test]
fn local_times_hold_across_clock_changes() {
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let times = |cron: &str, from: &str| {
        let next = |after: &jiff::Timestamp| {
            bufmate::schedules::next_time(cron, *after, zone.clone()).ok()
        };
        std::iter::successors(from.parse().ok(), next)
            .skip(1)
            .take(2)
            .map(|time| time.strftime("%dT%H:%M").to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        times("0 9 * * *", "2027-03-27T00:00Z"),
        ["27T08:00", "28T07:00"],
        "nine stays nine"
    );
    assert_eq!(
        times("30 2 * * *", "2027-03-28T00:00Z"),
        ["28T01:00", "29T00:30"],
        "a skipped time fires after the gap"
    );
    assert_eq!(
        times("30 2 * * *", "2027-10-31T00:00Z"),
        ["31T00:30", "01T01:30"],
        "a repeated time fires once"
    );
}

#[test]
fn a_scheduled_turn_can_be_watched_stopped_and_reviewed() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = Project::new(&[("a.txt", "one\n")]).with_env("TZ", "UTC");
        scheduled(&project, json!({"cron": far_off(), "prompt": "Tidy up"}));
        let_a_week_pass(&project);
        let mut editor = project.editor(kind, "edit");
        editor.tool("Edit", edit("a.txt", "one", "two")).has("Applied");
        editor.message("a schedule is running: /resume");
        if kind.has_glue() {
            assert_eq!(editor.event("turnStarted")["scheduled"], true);
        }
        assert_eq!(editor.hunks().len(), 1);

        editor.execute("bufmate.stop", json!([]));
        editor.message("Tidy up: cancelled");
        editor.execute("bufmate.rejectChange", json!([]));
        editor.until(|editor| (editor.text("a.txt") == "one\n").then_some(()));
    }
}

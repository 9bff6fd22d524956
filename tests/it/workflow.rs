//! Plans, questions, skills and worktrees.

use crate::support::*;

#[test]
fn plan_mode_is_enforced_and_the_edited_plan_is_the_one_used() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = Project::new(&[("a.txt", "a\n")]).committed();
        let mut editor = project.editor(kind, "yolo");
        editor.ask("go");
        editor.tool("EnterPlanMode", json!({}));
        editor.tool("Edit", edit("a.txt", "a", "b")).has("plan mode");
        editor.tool("EnterWorktree", json!({"name": "x"})).has("plan mode");
        editor
            .tool_answered("ExitPlanMode", json!({"plan": "Too vague"}), "deny: say more")
            .1
            .has("say more")
            .has("stays on");
        editor.tool("Bash", command("touch x")).has("plan mode");

        editor.model().call("ExitPlanMode", json!({"plan": "1. Use apples"}));
        let asked = editor.event("approvalRequested");
        let plan = asked["path"]
            .as_str()
            .unwrap()
            .strip_prefix(project.root.to_str().unwrap())
            .unwrap()
            .trim_start_matches('/');
        editor.types(plan, "apples", "pears");
        editor.reply(&asked, "once");
        editor.peek().result().has("Use pears");
        editor.tool("Edit", edit("a.txt", "a", "b")).has("Applied");
        assert_eq!(project.sh("git status --short"), "");
        assert_eq!(editor.received("window/showDocument").is_empty(), kind == Kind::Helix);
    }
    Project::new(&[])
        .run_in("plan")
        .tool("ExitPlanMode", json!({"plan": "x"}))
        .has("plan mode stays on");
}

#[test]
fn a_question_gets_a_choice_free_text_or_nobody() {
    let (project, question) =
        (Project::new(&[]), json!({"question": "Which?", "options": ["Red", "Blue"]}));
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    let (asked, told) =
        editor.tool_answered("AskUserQuestion", question.clone(), "once: Green, please");
    assert_eq!(
        (&asked["kind"], &asked["options"], told.as_str()),
        (&json!("question"), &question["options"], "The user answered: Green, please")
    );
    editor.tool_answered("AskUserQuestion", question.clone(), "deny").1.has("no answer");
    project.run_in("yolo").tool("AskUserQuestion", question).has("nobody to ask");
}

#[test]
fn only_a_skills_name_and_description_are_sent_until_it_is_loaded() {
    let project = Project::new(&[
        (
            ".claude/skills/release/SKILL.md",
            "\u{feff}---\r\nName: Release\r\ndescription: >\r\n  Cuts a release:\r\n  tags it.\r\n---\r\nBump the version.\r\n",
        ),
        (
            "../home/.agents/skills/mine/skill.md",
            "---\ndescription: \"My own\"\n---\nSee the notes.",
        ),
        ("../home/.agents/skills/mine/ref/notes.md", "The notes.\n"),
        (".bufmate/skills/broken/SKILL.md", "---\nname: broken\nwhat\n---\n"),
        ("../outside/linked/SKILL.md", "Private."),
    ]);
    project.sh("ln -s ../../../outside/linked .claude/skills/linked");
    let mut run = project.run_in("ask");
    run.peek()
        .system()
        .has("- release: Cuts a release: tags it.")
        .has("- mine: My own")
        .lacks("Bump")
        .lacks("Private");
    assert_eq!(run.tool("Skill", json!({"name": "release"})), "Bump the version.");
    run.tool("Skill", json!({"name": "mine"})).has("ref/notes.md");
    run.tool("Skill", json!({"name": "mine", "file": "ref/notes.md"})).has("The notes.");
    run.tool("Skill", json!({"name": "mine", "file": "../../../../outside/linked/SKILL.md"}))
        .has("outside the skill's folder");
    run.tool("Skill", json!({"name": "broken"})).has("SKILL.md:3");
    run.tool("Skill", json!({"name": "linked"})).has("broken, mine, release");
}

#[test]
fn a_worktrees_changes_come_back_as_reviewable_edits() {
    let files = [
        ("a.txt", "1\n2\n3\n"),
        ("clash.txt", "x\n"),
        ("old.txt", "old\n"),
        ("secret/s", "hush\n"),
    ];
    let project =
        Project::new(&files).committed().with_settings("permissions.deny = ['Read(secret/**)']");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.tool("EnterWorktree", json!({"name": "../x"})).has("letters");
    editor.tool("EnterWorktree", json!({"name": "try"})).has("bufmate/try");
    editor.tool("Edit", edit("a.txt", "1", "one")).has("Applied");
    editor
        .tool(
            "Bash",
            command(
                "git commit -qam one; git branch --show-current; echo y > clash.txt; echo new > new.txt; rm old.txt",
            ),
        )
        .has("bufmate/try");
    editor.tool("Grep", json!({"pattern": "one"})).has("a.txt:1:one");
    for name in ["secret/s".into(), project.root.join("secret/s")] {
        editor.tool("Read", json!({"file_path": name})).has("Denied");
    }
    assert_eq!(project.sh("git status --short"), "");
    for (name, old, new) in [("a.txt", "3", "mine"), ("clash.txt", "x", "mine")] {
        editor.open(name);
        editor.types(name, old, new);
    }

    editor
        .tool_answered("ExitWorktree", json!({"action": "merge"}), "once")
        .1
        .has("3 of 4 files")
        .has("clash.txt was left behind")
        .has("is kept");
    assert_eq!(
        ["a.txt", "clash.txt", "new.txt"].map(|name| editor.text(name)),
        ["one\n2\nmine\n", "mine\n", "new\n"]
    );
    assert!(!project.has("old.txt"));
    editor.ok("bufmate/review/list", json!({})).to_string().has("project/a.txt");
}

#[test]
fn unmerged_work_is_never_deleted_unasked_and_a_resumed_chat_is_still_there() {
    let project = Project::new(&[("a.txt", "a\n")]).committed();
    let mut run = project.run_in("yolo");
    run.tool("EnterWorktree", json!({"name": "empty"}));
    run.tool("ExitWorktree", json!({"action": "remove"})).has("deleted");
    run.tool("EnterWorktree", json!({"name": "work"}));
    run.tool("Bash", command("git commit -q --allow-empty -m only-here"));
    run.tool("ExitWorktree", json!({"action": "remove"})).has("stays");
    run.done();
    project.sh("git branch").has("bufmate/work").lacks("bufmate/empty");

    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.chat_id = project.json(&["chats"])[0]["chatId"].clone();
    editor.ask("go on");
    editor.tool("Bash", command("git log --oneline")).has("only-here");
    editor.tool_answered("ExitWorktree", json!({"action": "remove"}), "once").1.has("deleted");
    project.sh("git branch; git worktree list").lacks("work\n").lacks("worktrees");
    Project::new(&[])
        .run_in("yolo")
        .tool("EnterWorktree", json!({"name": "x"}))
        .has("not in a git repository");
}

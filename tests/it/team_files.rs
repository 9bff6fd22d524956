//! Commands, sub-agents, skills and instructions that were written for other agents.

use crate::support::*;

/// The text as it is, and as Notepad saves it with loose front matter.
fn as_saved(text: &str) -> [String; 2] {
    let loose = text.replacen("---\n", "--- \n", 2).replace("description:", "Description :");
    [text.to_owned(), format!("\u{feff}{}", loose.replace('\n', "\r\n"))]
}

fn projects(files: &[(&str, &str)]) -> [Project; 2] {
    [0, 1].map(|form| {
        let project = Project::new(&[("src/a.ts", "a\n"), ("b.py", "b\n")]);
        for (name, text) in files {
            let name =
                name.strip_prefix("~/").map_or(project.root.join(name), |it| project.home.join(it));
            project.write(name, &as_saved(text)[form]);
        }
        project
    })
}

#[test]
fn commands_take_their_arguments() {
    for project in projects(&[
        (
            ".claude/commands/fix.md",
            "---\ndescription: Fix: an issue\nargument-hint: [id] [how]\n---\nFix $1, $2. All: $ARGUMENTS\n",
        ),
        (".claude/commands/web/lint.md", "Lint $ARGUMENTS[0]. State: !`git status`\n"),
        (".cursor/commands/tidy.md", "Tidy it.\n"),
        (".github/prompts/plan.prompt.md", "---\nmode: agent\n---\nPlan it.\n"),
        ("~/.claude/commands/mine.md", "Mine.\n"),
    ]) {
        for (typed, sent) in [
            ("/fix 12 \"with care\"", "Fix 12, with care. All: 12 \"with care\""),
            ("/web:lint a.ts", "Lint a.ts. State: [run `git status` for this]"),
            ("/tidy now", "Tidy it.\n\nnow"),
            ("/plan", "Plan it."),
            ("/mine", "Mine."),
        ] {
            assert_eq!(project.run(&[typed]).peek().prompt(), sent);
        }
    }
}

#[test]
fn a_sub_agent_gets_its_instructions_and_only_its_tools() {
    let reviewer = "---\nname: reviewer\ndescription: Reviews code\ntools: Read, Grep\nmodel: inherit\n---\nBe strict.\n";
    for project in projects(&[(".claude/agents/code.md", reviewer)]) {
        let mut run = project.run_in("yolo");
        run.peek().system().has("- reviewer: Reviews code");
        run.tool("Agent", json!({"kind": "nobody", "prompt": "Look."}))
            .has("general, explorer, reviewer");
        run.request().call("Agent", json!({"subagent_type": "reviewer", "prompt": "Look."}));
        run.peek().body.to_string().has("Be strict.");
        assert_eq!(run.peek().tool_names(), ["Read", "Grep", "ToolSearch", "CallTool"]);
        run.tool("CallTool", json!({"name": "Bash", "input": command("touch made")}))
            .has("no tool");
        assert!(!project.has("made"));
    }
}

#[test]
fn instructions_load_always_by_file_or_on_request() {
    for project in projects(&[
        ("~/.claude/CLAUDE.md", "Of the user.\n"),
        (".github/copilot-instructions.md", "Of Copilot.\n"),
        (".cursorrules", "Of old Cursor.\n"),
        (".cursor/rules/all.mdc", "---\ndescription:\nglobs:\nalwaysApply: true\n---\nAlways.\n"),
        (
            ".cursor/rules/ts.mdc",
            "---\nglobs: *.ts,*.tsx\nalwaysApply: false\n---\nFor TypeScript.\n",
        ),
        (
            ".cursor/rules/db.mdc",
            "---\ndescription: Migrations\nalwaysApply: false\n---\nNever drop.\n",
        ),
        (
            ".github/instructions/py.instructions.md",
            "---\napplyTo: \"**/*.py\"\n---\nFor Python.\n",
        ),
    ]) {
        let mut run = project.run_in("ask");
        let system = run.peek().system().to_owned();
        system.has("Of the user.").has("Of Copilot.").has("Of old Cursor.").has("Always.");
        system.has(".cursor/rules/db.mdc: Migrations").lacks("Never drop").lacks("For TypeScript");
        run.tool("Read", file("src/a.ts"));
        run.peek().body.to_string().has("For TypeScript.").lacks("For Python.");
        run.tool("Read", file("b.py"));
        run.peek().body.to_string().has("For Python.");
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named_once_and_doctor_lists_the_rest() {
    let project = Project::new(&[
        (".claude/agents/open.md", "---\nname: open\n"),
        (".cursor/rules/bad.mdc", "---\nglobs: a{b\n---\nText.\n"),
        (".claude/commands/fine.md", "Fine.\n"),
        ("AGENTS.md", "Rules.\n"),
    ]);
    project.write(project.home.join("private.md"), "Private.");
    project.sh("ln -s ~/private.md .claude/commands/out.md");
    let mut editor = project.editor(Kind::Glue, "ask");
    for _ in 0..2 {
        editor.ask("Go.");
        editor.done();
    }
    let (told, listed) = (editor.notices(), project.bufmate(&["doctor"]).stdout);
    for name in ["open.md:1", "bad.mdc", "out.md is a link to outside"] {
        assert_eq!(told.matches(name).count(), 1, "{name} in {told}");
        listed.has(name);
    }
    listed.has("instructions: AGENTS.md").has("commands and skills: /fine\n");
}

#[test]
fn a_loaded_skill_is_named_after_compaction() {
    let project = Project::new(&[(
        ".claude/skills/deploy/SKILL.md",
        "---\ndescription: Deploys\n---\nSteps.\n",
    )]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("Go.");
    editor.tool("Skill", json!({"name": "deploy"})).has("Steps.");
    editor.done();
    editor.ask("/compact");
    editor.done();
    editor.ask("On.");
    editor.peek().body["messages"]
        .to_string()
        .has("load one again before you rely on it")
        .has("- deploy");
}

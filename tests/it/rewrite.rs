//! Rewrite in place.

use bufmate::text::rewriting::Passage;

use crate::support::*;

const CODE: &str = "import os\n\ndef f(a):\n    b = a\n    return b\n\nprint(f(1))\n";
const SHORT: &str = "import os\n\ndef f(a):\n    return a\n\nprint(f(1))\n";

/// Of lines 4 and 5.
fn rewrite(editor: &mut Editor, instruction: &str) -> Exchange {
    let sent = editor.execute("bufmate.rewrite", json!([instruction, "a.py", 4, 5]));
    editor.chat_id = sent["chatId"].clone();
    editor.model()
}

fn open<'a>(project: &'a Project, kind: Kind, mode: &str) -> Editor<'a> {
    let mut editor = project.editor(kind, mode);
    editor.open("a.py");
    editor.hunks();
    editor
}

#[test]
fn it_sees_unsaved_text_and_lands_beside_typing_as_one_marked_undo_step() {
    for (kind, mode) in [(Kind::Helix, "ask"), (Kind::Glue, "ask"), (Kind::NeovimPlugin, "edit")] {
        let project = Project::new(&[("a.py", CODE)]);
        let mut editor = open(&project, kind, mode);
        editor.types("a.py", "import os", "import sys");
        let request = rewrite(&mut editor, "shorter");
        assert!(request.tool_names().is_empty());
        request.news().has("import sys").has("<passage>\n    b = a\n    return b\n").has("shorter");
        editor.types("a.py", "import sys", "# mine\nimport sys");
        request.say("```python\nreturn a\n```");
        if mode == "ask" {
            editor.answer("once");
        }
        assert_eq!(editor.event("turnEnded")["outcome"], "finished");
        let typed = |text: &str| text.replace("import os", "# mine\nimport sys");
        assert_eq!(editor.text("a.py"), typed(SHORT));
        assert_eq!(editor.hunks()[0]["state"], "landed");
        editor.undo("a.py");
        assert_eq!(editor.text("a.py"), typed(CODE));
    }
}

#[test]
fn it_is_told_the_diagnostics_and_can_be_stopped_and_followed_up() {
    let project = Project::new(&[("a.py", CODE)]);
    let mut editor = open(&project, Kind::Glue, "ask");
    let line = json!({"start": {"line": 3, "character": 0}, "end": {"line": 3, "character": 0}});
    let diagnostics = json!([{"range": line, "message": "b is needless"}]);
    let place = json!({"uri": editor.uri("a.py"), "selection": line, "diagnostics": diagnostics});
    editor.chat_id = editor.execute("bufmate.rewrite", json!(["mend", place]))["chatId"].clone();
    let hanging = editor.model();
    hanging.news().has("b is needless").has("<passage>\n    b = a\n</passage>");
    editor.cancel();

    rewrite(&mut editor, "shorter").say("<new>\n    return (a)\n</new>");
    editor.event("approvalRequested");
    let request = rewrite(&mut editor, "without brackets");
    request.news().has("asked: shorter").has("return (a)");
    assert_eq!(editor.text("a.py"), CODE);
    request.say("<new>\n    return a\n</new>");
    editor.answer("once");
    editor.until(|editor| (editor.text("a.py") == SHORT).then_some(()));
}

#[test]
fn a_reply_that_is_cut_short_or_meets_typing_on_its_lines_changes_nothing() {
    let project = Project::new(&[("a.py", CODE)]);
    let mut editor = open(&project, Kind::Glue, "edit");
    let mut request = rewrite(&mut editor, "shorter");
    request.delta(json!({"content": "    return"}));
    request.finish("length");
    editor.event("turnEnded")["message"].as_str().unwrap().has("cut short");
    assert_eq!(editor.text("a.py"), CODE);

    let request = rewrite(&mut editor, "shorter");
    editor.types("a.py", "b = a", "b = a + 1");
    request.say("    return a");
    editor.event("turnEnded")["message"].as_str().unwrap().has("you have changed those lines");
    assert_eq!(editor.text("a.py"), CODE.replace("b = a", "b = a + 1"));
    let retry = json!({"chatId": editor.chat_id, "text": "/retry"});
    editor.error("bufmate/chat/send", retry).has("was a rewrite");
}

#[test]
fn after_a_restart_it_joins_the_chat_that_the_client_names() {
    let project = Project::new(&[("a.py", CODE)]);
    let mut editor = open(&project, Kind::NeovimPlugin, "edit");
    editor.edit_once("a.py", "import os", "import sys");
    editor.restart(End::Kill);
    let start = json!({"line": 3, "character": 0});
    let place = json!({"uri": editor.uri("a.py"), "selection": {"start": start, "end": start}});
    let sent = editor.execute("bufmate.rewrite", json!(["mend", place, editor.chat_id]));
    assert_eq!(sent["chatId"], editor.chat_id);
}

#[test]
fn rules_hold_before_any_text_is_sent() {
    for (settings, mode) in [("permissions.deny = ['Read(a.py)']", "edit"), ("", "plan")] {
        let project = Project::new(&[("a.py", CODE)]).with_settings(settings);
        let mut editor = open(&project, Kind::Glue, mode);
        editor.execute("bufmate.rewrite", json!(["shorter", "a.py", 4, 5]));
        assert_eq!(editor.event("turnEnded")["outcome"], "failed");
        assert!(editor.take_request().is_none());
    }
}

#[test]
fn a_file_with_crlf_and_no_final_newline_keeps_both() {
    let project = Project::new(&[("a.py", "import os\r\n\r\ndef f(a):\r\n\tb = a\r\n\treturn b")]);
    let mut editor = open(&project, Kind::Glue, "edit");
    rewrite(&mut editor, "check it").say("if a:\n    return a\nreturn 0\n");
    editor.event("turnEnded");
    let expected = "import os\r\n\r\ndef f(a):\r\n\tif a:\r\n\t\treturn a\r\n\treturn 0";
    assert_eq!(editor.text("a.py"), expected);
}

#[test]
fn each_form_of_reply_gives_the_same_lines_or_an_error() {
    let passage = Passage {
        before: "import os\ndef f(a):\n",
        text: "    b = a\n    return b\n",
        after: "print(1)\nprint(2)\n",
        is_markdown: false,
    };
    for reply in [
        "<new>\n    if a:\n        return a\n</new>",
        "<new>\n```python\nif a:\n    return a\n```\n</new>",
        "Here it is:\n```\n        if a:\n            return a\n```\nThat is shorter.",
        "if a:\n        return a",
        "\tif a:\n\t\treturn a\n",
        "<think>Is it ```shorter```?</think>\n<passage>\nif a:\n    return a\n</passage>",
        "<new>\ndef f(a):\n    if a:\n        return a\nprint(1)\n</new>",
        "import os\ndef f(a):\n    if a:\n        return a\nprint(1)\nprint(2)\n",
    ] {
        let new = passage.replacement(reply, true).unwrap();
        assert_eq!(new, "    if a:\n        return a\n", "{reply:?}");
    }
    for (reply, cause) in [
        ("<new>\n    if a:", "cut short"),
        ("```python\n    if a:", "cut short"),
        (" \n", "empty"),
        ("I can't do that.", "answered “I can't"),
        ("Sure! Here it is:\n\n    return a", "answered"),
        ("```diff\n-    b = a\n```", "a diff"),
        ("    b = 1\n    # ... rest of the code", "left part of it out"),
        ("```\na\n```\nor\n```\nb\n```", "several blocks"),
    ] {
        passage.replacement(reply, true).unwrap_err().to_string().has(cause);
    }
    assert_eq!(passage.replacement("`return a`", true).unwrap(), "    return a\n");
    assert_eq!(passage.replacement("<new></new>", true).unwrap(), "");
}

#[test]
fn a_dedent_and_a_fence_in_markdown_land_as_given_and_a_question_does_not() {
    let code = Passage {
        before: "def f(a):\n    for b in a:\n        print(b)\n",
        text: "        return a\n",
        after: "",
        is_markdown: false,
    };
    assert_eq!(code.replacement("<new>\n    return a\n</new>", true).unwrap(), "    return a\n");
    for question in ["Which value should it return?", "<new>\nDo you mean the list?\n</new>"] {
        code.replacement(question, true).unwrap_err().to_string().has("?”");
    }
    let prose = Passage { before: "Run:\n", text: "make\n", after: "", is_markdown: true };
    assert_eq!(
        prose.replacement("<new>\n```sh\nmake\n```\n</new>", true).unwrap(),
        "```sh\nmake\n```\n"
    );
}

#[test]
fn a_follow_up_carries_the_reason_for_rejecting_also_after_its_lines_have_moved() {
    let project = Project::new(&[("a.py", CODE)]);
    let mut editor = open(&project, Kind::Glue, "ask");
    rewrite(&mut editor, "shorter").say("<new>\n    return a\n</new>");
    let asked = editor.event("approvalRequested");
    let answer =
        json!({"approvalId": asked["approvalId"], "decision": "deny", "reason": "keep the name b"});
    editor.ok("bufmate/approval/answer", answer);
    editor.event("turnEnded");
    editor.types("a.py", "import os\n", "import os\n1\n2\n3\n4\n");
    editor.execute("bufmate.rewrite", json!(["again", "a.py", 8, 9]));
    editor.peek().news().has("shorter").has("keep the name b");
}

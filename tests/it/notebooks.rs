use crate::documents::{image_sizes, with_documents};
use crate::support::*;

const NAME: &str = "tides.ipynb";

fn cell(mode: &str, id: &str, source: &str) -> Value {
    json!({"file_path": NAME, "edit_mode": mode, "cell_id": id, "new_source": source})
}

fn stored(project: &Project) -> Value {
    serde_json::from_str(project.read(NAME).trim_start_matches('\u{feff}')).unwrap()
}

#[test]
fn read_shows_cells_with_their_outputs() {
    let project = with_documents();
    let mut run = project.run_in("ask");
    run.tool("Read", file(NAME))
        .has("<cell id=\"title\" type=\"markdown\">\n# Tides\n潮水\n</cell>")
        .has("print(height)\n<output>\n2\n</output>")
        .has("[Image 1: 3×2 image]\n'drawn'")
        .has("ZeroDivisionError: division by zero\nline 1\n");
    assert_eq!(image_sizes(run.peek()), [(3, 2)]);
    run.tool("Read", json!({"file_path": NAME, "offset": 2, "limit": 1}))
        .has("measure")
        .lacks("plot")
        .has("offset=3");

    let mut notebook = stored(&project);
    notebook["cells"][1]["outputs"][0]["text"] = "row\n".repeat(100_000).into();
    let figure = notebook["cells"][2]["outputs"][0].clone();
    let broken = json!({"output_type": "display_data", "data": {"image/png": "aGVsbG8="}});
    notebook["cells"][2]["outputs"] = [broken].into_iter().chain(vec![figure; 9]).collect();
    project.write("large.ipynb", notebook.to_string());
    let shown = run.tool("Read", file("large.ipynb"));
    assert!(
        shown.has("bytes left out").has("not usable").has("Image left out").has("divide").len()
            < 5000
    );
    assert_eq!(image_sizes(run.peek()).len(), 1 + 4);
    run.done();
}

#[test]
fn an_edit_changes_only_its_cell_in_any_layout() {
    let project = with_documents();
    let (usual, value) = (project.read(NAME), stored(&project));
    let layouts = [
        format!("\u{feff}{}", usual.replace('\n', "\r\n")),
        usual.replace("潮水", "\\u6f6e\\u6c34"),
        format!("{value:#}").replace("  ", "\t"),
        value.to_string(),
        usual,
    ];
    let mut run = project.run_in("edit");
    for original in layouts {
        project.write(NAME, &original);
        run.tool("NotebookEdit", cell("replace", "measure", "height = \"高\"\nprint(height)"))
            .has("old code");
        let replaced = original.replace("height = 2", "height = \\\"高\\\"");
        assert_eq!(project.read(NAME), replaced);
        for (after, at) in [("", 0), ("measure", 2), ("divide", 4)] {
            let told = run.tool("NotebookEdit", cell("insert", after, "a = 1\nb = 2"));
            let new = &stored(&project)["cells"][at];
            assert_eq!(
                (&new["source"], &new["outputs"]),
                (&json!(["a = 1\n", "b = 2"]), &json!([]))
            );
            told.has(new["id"].as_str().unwrap());
            run.tool("NotebookEdit", cell("delete", new["id"].as_str().unwrap(), ""))
                .has("Applied");
            assert_eq!(project.read(NAME), replaced);
        }
    }
    run.done();
}

#[test]
fn bad_notebooks_and_bad_calls_change_nothing() {
    let project = with_documents();
    let original = project.read(NAME);
    let mut run = project.run_in("edit");
    run.tool("NotebookEdit", cell("replace", "absent", "x")).has("no cell has the id `absent`");
    run.tool("NotebookEdit", cell("delete", "", "")).has("cell_id is missing");
    run.tool("NotebookEdit", json!({"file_path": NAME, "cell_id": "plot"}))
        .has("new_source is missing");
    run.tool("NotebookEdit", file("locked.pdf")).has("not an .ipynb");
    assert_eq!(project.read(NAME), original);
    for (text, cause) in [
        (original[..200].to_owned(), "EOF while parsing"),
        (original.replace("\"nbformat\": 4", "\"nbformat\": 3"), "nbformat 3"),
        (original.replace("\"source\"", "\"text\""), "cell 1: it has no `source`"),
        (r#"{"nbformat": 4, "cells": 7}"#.to_owned(), "`cells` is not a list"),
    ] {
        project.write(NAME, &text);
        run.tool("Read", file(NAME)).has(cause);
        run.tool("NotebookEdit", cell("insert", "", "x")).has(cause);
        assert_eq!(project.read(NAME), text);
    }
    std::fs::File::create(project.root.join(NAME)).unwrap().set_len(65 << 20).unwrap();
    run.tool("Read", file(NAME)).has("limit of 64 MiB");
    run.done();
}

#[test]
fn write_and_edit_rules_cover_it() {
    let project = with_documents();
    for (arguments, told) in [
        (&["Go."][..], "needs the user's approval"),
        (&["--mode", "yolo", "--deny", "Write(*.ipynb)", "Go."], "Denied"),
        (&["--mode", "plan", "Go."], "Denied"),
        (&["--allow", "Edit(*.ipynb)", "Go."], "Applied"),
    ] {
        let mut run = project.run(arguments);
        run.tool("NotebookEdit", cell("delete", "plot", "")).has(told);
        assert_eq!(project.read(NAME).contains("plot"), told != "Applied");
        run.done();
    }
}

#[test]
fn as_text_in_an_editor_it_asks_lands_in_the_buffer_and_reverts() {
    let project = with_documents();
    let original = project.read(NAME);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.open(NAME);
    editor.types(NAME, "# Tides", "# My tides");
    editor.ask("Go.");
    let (asked, told) =
        editor.tool_answered("NotebookEdit", cell("replace", "divide", "height / 1"), "once");
    asked["detail"].as_str().unwrap().has("+    \"height / 1\"");
    told.has("Applied");
    editor.text(NAME).has("My tides").has("height / 1");
    editor.done();
    editor.ok("bufmate/turn/revert", json!({"chatId": editor.chat_id}));
    assert_eq!(editor.text(NAME), original.replace("# Tides", "# My tides"));
    assert_eq!(project.read(NAME), original);
}

#[test]
fn a_client_that_changes_no_cell_is_not_reported_as_success() {
    let project = with_documents();
    let mut editor = project.editor(Kind::Glue, "edit");
    let cells = json!([{"id": "measure", "kind": "code", "source": "typed = 1"}]);
    editor.notify(
        "bufmate/notebook/changed",
        json!({"uri": editor.uri(NAME), "version": 1, "cells": cells}),
    );
    editor.ask("Go.");
    editor.tool("Read", file(NAME)).has("typed = 1\n<output>\n2").lacks("plot");
    editor.tool("Edit", edit(NAME, "typed = 1", "typed = 2")).has("Not applied");
    assert_eq!(
        editor.received("bufmate/editor/editCells")[0]["edits"],
        json!([{"index": 0, "source": "typed = 2"}])
    );
    editor.tool("Edit", edit(NAME, "港口", "other")).has("Not applied").has("more than cells");
    editor.tool("Edit", edit(NAME, "\"cells\": [", "\"cells\": ")).has("would not be a notebook");
    assert!(editor.received("workspace/applyEdit").is_empty());
    editor.notify("bufmate/notebook/changed", json!({"uri": editor.uri(NAME), "version": 0}));
    editor.ok("bufmate/review/list", json!({}));
    editor.tool("Read", file(NAME)).has("plot").lacks("typed");
    editor.done();
}

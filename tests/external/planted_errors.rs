//! Plants errors in published projects, and holds each language server's verdict against the compiler's.

use libtest_mimic::Trial;

use crate::drafts::has_working_copy;
use crate::needs::{Check, installed};
use crate::support::*;

const PROJECTS: &str = "BUFMATE_REAL_PROJECTS";

pub fn trials() -> Vec<Trial> {
    let mut all = trials![|| has(&["rust-analyzer", "cargo"]) => rust_analyzer, an_old_error_that_a_broken_library_hid_is_not_new, code_that_cargo_never_reaches_is_not_clean, a_file_outside_the_build_casts_doubt_only_on_itself, an_edit_that_a_feature_leaves_out_is_not_clean, an_old_warning_that_comes_back_is_not_new, a_slow_check_reports_at_a_later_step, without_the_compiler_only_syntax_errors_are_told, an_edit_behind_an_earlier_error_is_not_clean];
    all.extend(trials![|| has(&["pyright-langserver"]) => pyright, an_edit_for_another_platform_is_not_clean]);
    all.extend(trials![|| has(&["gopls", "go"]) => gopls, an_edit_behind_a_build_tag_is_not_clean]);
    all.extend(trials![|| has(&["clangd", "cc"]) => clangd, an_edit_behind_an_ifdef_is_not_clean, a_header_that_only_the_build_finds_is_no_certain_error]);
    all.extend(trials![|| has(&["typescript-language-server"]) => typescript_5, typescript_7, javascript_and_declarations_are_not_called_clean]);
    all
}

fn has(programs: &[&str]) -> Check {
    std::env::var(PROJECTS).map_err(|_| format!("{PROJECTS} is not set; see .ci/real-projects"))?;
    installed(programs).and_then(|()| has_working_copy())
}

struct Subject {
    /// Fills the current folder from the one with the published projects, `$from`.
    copy: &'static str,
    file: &'static str,
    /// Fails on an error in `file`.
    compiler: &'static str,
    /// Added to the end of the file, this compiles.
    sound: &'static str,
    /// Each is a replacement in `sound`.
    errors: [(&'static str, &'static str); 5],
}

const RUST: Subject = Subject {
    // Its benchmarks need a nightly compiler.
    copy: "cp -r $from/rust/. . && : >benches/benches.rs && cargo generate-lockfile --offline -q",
    file: "src/lib.rs",
    compiler: "cargo check -q --offline",
    sound: "pub fn planted(text: String) -> usize {\n    let kept = text.clone();\n    levenshtein(&text, &kept)\n}\n",
    errors: [
        ("text.clone()", "text"),
        ("levenshtein(&text", "no_such_function(&text"),
        ("levenshtein(&text", "no_such_crate::levenshtein(&text"),
        ("String) -> usize", "String) -> bool"),
        ("&text, &kept", "&text"),
    ],
};

const PYTHON: Subject = Subject {
    copy: "cp -a $from/python/. .",
    file: "httpcore/_sync/http11.py",
    compiler: "pyright --pythonpath .venv/bin/python httpcore/_sync/http11.py",
    sound: "def planted(state: h11.Connection) -> bool:\n    from .._utils import is_socket_readable\n    state.receive_data(b'')\n    return is_socket_readable(None)\n",
    errors: [
        ("receive_data(b'')", "receive_data(b'', 1)"),
        ("receive_data(b'')", "no_such_method(b'')"),
        (".._utils import is_s", ".._no_such_module import is_s"),
        ("Connection) -> bool", "Connection) -> str"),
        ("is_socket_readable(None)", "is_socket_readable(no_such_name)"),
    ],
};

const GO: Subject = Subject {
    copy: "cp -r $from/go/. .",
    file: "uuid.go",
    compiler: "go build ./...",
    sound: "func Planted() string {\n\tmade := NewMD5(Nil, nil)\n\treturn made.URN()\n}\n",
    errors: [
        ("NewMD5(Nil, nil)", "NewMD5(Nil)"),
        ("NewMD5(Nil, nil)", "NoSuchFunction(Nil, nil)"),
        ("return made.URN()", "return \"unused\""),
        ("Planted() string", "Planted() int"),
        ("made.URN()", "made.NoSuchMethod()"),
    ],
};

const C: Subject = Subject {
    copy: "cp -r $from/c/. .",
    file: "src/tree.c",
    compiler: "cc -fsyntax-only $(cat compile_flags.txt) src/tree.c",
    sound: "unsigned planted(TSTree *given) {\n  TSNode top = ts_tree_root_node(given);\n  return top.context[0];\n}\n",
    errors: [
        ("ts_tree_root_node(given)", "ts_tree_root_node(given, 1)"),
        ("top.context[0]", "top.no_such_field"),
        ("top.context[0]", "no_such_name"),
        ("TSNode top", "TSPoint top"),
        ("top.context[0];", "top.context[0]"),
    ],
};

const TYPESCRIPT: Subject = Subject {
    copy: "cp -r $from/typescript/. .",
    file: "src/parse.ts",
    compiler: "tsc",
    sound: "import type {ErrorType} from './errors.ts'\nexport function planted(kind: ErrorType): number {\n  return new ParseError('planted', {type: kind}).message.length\n}\n",
    errors: [
        ("'planted', {type: kind}", "kind"),
        (".message.length", ".noSuchField"),
        (".message.length", ".field.length"),
        ("ErrorType): number", "ErrorType): string"),
        ("{ErrorType} from './errors.ts'", "{ErrorType} from './no-such-file.ts'"),
    ],
};

/// Where an edit goes.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Place {
    Draft,
    UnsavedBuffer,
}

impl Subject {
    fn project(&self) -> Project {
        let mut project = Project::new(&[]).with_rustup();
        if let Ok(source) = std::env::var("RUST_SRC_PATH") {
            project = project.with_env("RUST_SRC_PATH", source);
        }
        project.sh(&format!("from={}; {}", std::env::var(PROJECTS).unwrap(), self.copy));
        project.bufmate(&["trust"]).success();
        project
    }

    fn compiles(&self, project: &Project, text: &str) -> bool {
        project.write(self.file, text);
        project.program("sh", None).args(["-c", self.compiler]).output().unwrap().status.success()
    }

    fn plant(&self) {
        let oracle = self.project();
        let sound = format!("{}\n{}", oracle.read(self.file), self.sound);
        assert!(self.compiles(&oracle, &sound));
        for (right, wrong) in self.errors {
            assert!(!self.compiles(&oracle, &sound.replace(right, wrong)), "{wrong} is no error");
        }
        for place in [Place::Draft, Place::UnsavedBuffer] {
            let project = self.project();
            project.write(self.file, &sound);
            self.plant_in(&project, place);
        }
    }

    fn plant_in(&self, project: &Project, place: Place) {
        let mut editor =
            project.editor(Kind::Helix, if place == Place::Draft { "draft" } else { "edit" });
        editor.open(self.file);
        editor.ask("Change it.");
        // `cargo check` reads the disk, so in a buffer "unknown" is the truth.
        let may_not_know = place == Place::UnsavedBuffer && self.file.ends_with(".rs");
        for (right, wrong) in self.errors {
            let broken = self.sound.replace(right, wrong);
            let told = editor.tool("Edit", edit(self.file, self.sound, &broken));
            told.lacks("none new");
            if !(may_not_know && told.contains("unknown")) {
                verdict(&mut editor, self.file, told).has(": error: ");
            }
            let told = editor.tool("Edit", edit(self.file, &broken, self.sound));
            told.lacks(": error: ");
            if !may_not_know {
                verdict(&mut editor, self.file, told).lacks(": error: ");
            }
        }
        editor.tool("Diagnostics", file(self.file)).lacks(": error: ");
        editor.done();
    }
}

/// Asks again for as long as a cold server on a busy machine does not know.
fn verdict(editor: &mut Editor, name: &str, mut told: String) -> String {
    eventually("a verdict", || {
        let is_known = !told.contains("Diagnostics: unknown") && !told.contains("Unknown: ");
        if !is_known {
            eprintln!("{told}");
            told = editor.tool("Diagnostics", file(name));
        }
        is_known
    });
    told
}

fn rust_analyzer() {
    RUST.plant();
}

fn an_old_error_that_a_broken_library_hid_is_not_new() {
    let project =
        Subject { copy: "cp -r $from/rust/. . && cargo generate-lockfile --offline -q", ..RUST }
            .project();
    // A file that mentions the edited module is checked by name.
    project.sh("echo '// See lib.' >>benches/benches.rs");
    let mut editor = project.editor(Kind::Helix, "draft");
    editor.ask("Change it.");
    verdict(&mut editor, RUST.file, "Unknown: ".to_owned());
    let (right, wrong) = ("pub fn hamming(", "pub fn hamming(_: Missing, ");
    let told = editor.tool("Edit", edit(RUST.file, right, wrong));
    verdict(&mut editor, RUST.file, told).has("Missing");
    editor.tool("Edit", edit(RUST.file, wrong, right)).lacks("New diagnostics");
}

fn an_edit_behind_an_earlier_error_is_not_clean() {
    let project = RUST.project();
    project.write(RUST.file, "pub fn one() -> u8 {\n    1\n}\n");
    project.write("tests/lib.rs", "#[test]\nfn runs() {\n    strsim::one();\n}\n");
    project.write("benches/benches.rs", "fn broken(_: Missing) {}\n");
    let mut run = warm_run(&project, RUST.file);
    run.tool("Edit", edit(RUST.file, "1", "2")).has("none new").lacks("hide");
    let told = run.tool("Edit", edit(RUST.file, "2", "true"));
    assert_eq!(told.lacks("predate").matches("src/lib.rs:2: error: ").count(), 1, "{told}");
    run.tool("Edit", edit("tests/lib.rs", "one", "two")).lacks("none new").has("src/lib.rs:2");
}

fn javascript_and_declarations_are_not_called_clean() {
    let project = Subject { copy: "true", ..TYPESCRIPT }.project();
    let code = "const CHAR_CLASS = 1;\nexport const first = CHAR_CLASS + 1;\n";
    project.write("index.js", code);
    project.write("checked.js", format!("// @ts-check\n{code}"));
    project.write("types/index.d.ts", "export declare const first: number;\n");
    let mut run = warm_run(&project, "checked.js");
    run.tool("Edit", edit("checked.js", "+ 1", "+ 2")).has("none new");
    run.tool("Edit", edit("index.js", "+ 1", "+ missing")).lacks("none new").has("checkJs");
    run.tool("Edit", edit("index.js", "missing", "CHAR_CLASSES")).has("Could not find name");
    run.tool("Edit", edit("index.js", "CHAR_CLASSES", "(")).has("error");
    run.tool("Diagnostics", file("index.js")).has("error").has("checkJs").lacks("unconfirmed");
    run.tool("Edit", edit("types/index.d.ts", "number", "Missing")).lacks("none new");
    run.tool("Diagnostics", file("types/index.d.ts")).lacks("No diagnostics");
}

fn pyright() {
    PYTHON.plant();
}

fn an_edit_for_another_platform_is_not_clean() {
    let project = Subject { copy: "true", ..PYTHON }.project();
    project.write("plain.py", "import os\n\n\ndef run(unused):\n    pass\n");
    project.write("a.py", "import sys\n\nprint(1)\nif sys.platform == 'win32':\n    print(2)\n");
    let mut run = warm_run(&project, "a.py");
    run.tool("Diagnostics", file("plain.py")).has("No diagnostics");
    run.tool("Edit", edit("a.py", "(1)", "(0)")).has("none new");
    run.tool("Edit", edit("a.py", "(2)", "(missing)")).lacks("none new").has("a.py:5-5");
}

fn gopls() {
    GO.plant();
}

fn clangd() {
    C.plant();
}

fn typescript_5() {
    TYPESCRIPT.plant();
}

fn typescript_7() {
    let copy = "cp -a $from/typescript/. $from/typescript-7/node_modules .";
    Subject { copy, compiler: "node_modules/.bin/tsc", ..TYPESCRIPT }.plant();
}

fn a_slow_check_reports_at_a_later_step() {
    let project = RUST.project();
    project.write(
        RUST.file,
        RUST.sound.replace("levenshtein(&text, &kept)", "text.len() + kept.len()"),
    );
    // The check cannot end while the file `closed` exists.
    project.write("build.rs", "fn main() {\n    println!(\"cargo:rerun-if-changed=src\");\n    while std::path::Path::new(\"closed\").exists() {\n        std::thread::sleep(std::time::Duration::from_millis(50));\n    }\n}\n");
    project.sh("rm -r tests");
    let mut run = project.run_in("yolo");
    eventually("a clean check", || {
        run.tool("Diagnostics", file(RUST.file)).contains("No diagnostics")
    });
    project.write("closed", "");
    run.tool("Edit", edit(RUST.file, "text.clone()", "text")).has("`cargo check` has not finished");
    std::fs::remove_file(project.root.join("closed")).unwrap();
    let mut steps = 0..;
    eventually("the late error", || {
        run.tool("Bash", command(&format!("sleep 0.2; echo {:?}", steps.next().unwrap())));

        run.peek().news().contains("moved value")
    });
}

fn without_the_compiler_only_syntax_errors_are_told() {
    let project = RUST.project();
    project.write(RUST.file, "pub fn one() -> u8 {\n    1\n}\n");
    project.sh("rm -r tests");
    project.write("build.rs", "fn main() { panic!() }");
    let mut run = project.run_in("yolo");
    eventually("the cause", || {
        run.tool("Diagnostics", file(RUST.file)).contains("rust-analyzer says")
    });
    run.tool("Edit", edit(RUST.file, "    1", "    true")).has("unknown").lacks(": error: ");
    run.tool("Edit", edit(RUST.file, "true", "(1")).has("Syntax Error");
}

fn code_that_cargo_never_reaches_is_not_clean() {
    for (name, text) in
        [("build.rs", "fn main() { panic!() }"), ("Cargo.toml", "[package]\nname = 1\n")]
    {
        let project = RUST.project();
        project.write(name, text);
        let mut run = project.run_in("yolo");
        eventually("the cause", || {
            let told = run.tool("Diagnostics", file(RUST.file));
            told.lacks("No diagnostics").contains("rust-analyzer says")
        });
    }
}

fn a_file_outside_the_build_casts_doubt_only_on_itself() {
    let project = RUST.project();
    project.write(RUST.file, "pub mod used;\n#[cfg(feature = \"off\")]\nmod gated;\n");
    project.write("src/used.rs", "pub fn one() {}\n");
    project.write("src/gated.rs", "use crate::used::one;\n");
    project.sh("rm -r tests; printf '[features]\\noff = []\\n' >>Cargo.toml");
    let mut run = project.run_in("yolo");
    eventually("a clean check", || {
        run.tool("Diagnostics", file("src/used.rs")).contains("No diagnostics")
    });
    let left_out = "leaves out src/gated.rs";
    run.tool("Edit", edit("src/used.rs", "one", "two")).has("none new").has(left_out);
    run.tool("Edit", edit("src/gated.rs", "one", "three")).lacks("none new").has(left_out);
    run.tool("Diagnostics", file("src/gated.rs")).has("Unknown").has(left_out);
}

/// Starts a run, and waits until the server has a verdict on `name`.
fn warm_run(project: &Project, name: &str) -> Run {
    let mut run = project.run_in("yolo");
    eventually("a verdict", || !run.tool("Diagnostics", file(name)).contains("Unknown"));
    run
}

fn an_edit_that_a_feature_leaves_out_is_not_clean() {
    let project = RUST.project();
    project.write(RUST.file, "pub fn on() {\n    drop(\"a\".len());\n}\n\n#[cfg(feature = \"off\")]\npub fn off() {\n    drop(\"b\".len());\n}\n");
    project.sh(r#"rm tests/*; printf '[features]\ndefault = ["far"]\nfar = ["on"]\non = []\noff = []\n' >>Cargo.toml
        for name in on off; do printf '[[example]]\nname = "%s"\nrequired-features = ["%s"]\n' $name $name >>Cargo.toml; done"#);
    for name in ["examples/on.rs", "examples/off.rs"] {
        project.write(name, "fn main() {\n    let _kept = 1;\n}\n");
    }
    project.write(
        "tests/lib.rs",
        "#![cfg(feature = \"off\")]\n\nfn main() {\n    let _kept = 1;\n}\n",
    );
    let mut run = warm_run(&project, RUST.file);
    run.tool("Edit", edit(RUST.file, "\"a\"", "\"c\"")).has("none new").lacks("a `cfg`");
    run.tool("Edit", edit(RUST.file, "\"b\".len", "\"b\".lens"))
        .lacks("none new")
        .has("src/lib.rs:5-8");
    let whole = project.read(RUST.file).replace("drop(", "drop( ");
    run.tool("Edit", edit(RUST.file, &project.read(RUST.file), &whole))
        .lacks("none new")
        .has("src/lib.rs:5-8");
    run.tool("Edit", edit("examples/on.rs", "1", "2")).has("none new");
    for (name, cause) in [("examples/off.rs", "required-features"), ("tests/lib.rs", "a `cfg`")] {
        run.tool("Edit", edit(name, "= 1", "= missing::one()")).lacks("none new").has(cause);
    }
}

fn an_edit_behind_a_build_tag_is_not_clean() {
    let project = GO.project();
    project.write("tagged.go", "//go:build rare\n\npackage uuid\n\nvar Rare = 1\n");
    let mut run = warm_run(&project, GO.file);
    run.tool("Edit", edit("tagged.go", "1", "missing")).lacks("none new").has("build tag");
}

fn an_edit_behind_an_ifdef_is_not_clean() {
    let project = C.project();
    project.write("src/rare.c", "int common = 1;\n#ifdef RARE\nint rare = 2;\n#endif\n");
    let mut run = warm_run(&project, "src/rare.c");
    run.tool("Edit", edit("src/rare.c", "1", "3")).has("none new").lacks("leaves out");
    run.tool("Edit", edit("src/rare.c", "2", "missing")).lacks("none new").has("an `#if`");
}

fn a_header_that_only_the_build_finds_is_no_certain_error() {
    let project = C.project();
    project.write("src/user.c", "int one = 1;\n");
    let mut run = warm_run(&project, "src/user.c");
    let include =
        |header: &str| edit("src/user.c", "int one", &format!("#include \"{header}\"\nint one"));
    run.tool("Edit", include("missing.h")).has("file not found").lacks("unconfirmed");
    run.done();
    project.sh("rm compile_flags.txt; echo 'int one = 1;' >src/user.c");
    let mut run = warm_run(&project, "src/user.c");
    run.tool("Edit", include("tree_sitter/api.h")).has("unconfirmed").has("compile_commands.json");
    run.tool("Edit", edit("src/user.c", "= 1", "= 2")).lacks("none new");
    // The system's header of the same name stands in for the project's, so nothing seems missing.
    project.write("include/errno.h", "#define OWN_CODE 1\n");
    let shadowed = json!({"file_path": "src/other.c", "content": "#include \"errno.h\"\nint code = OWN_CODE;\n"});
    run.tool("Write", shadowed).has("OWN_CODE").has("unconfirmed");
}

fn an_old_warning_that_comes_back_is_not_new() {
    let project = RUST.project();
    project.write(RUST.file, "mod helper;\n\npub fn run() {}\n");
    project.write("src/helper.rs", "pub fn unused() {}\n");
    project.sh("rm -r tests");
    let mut run = warm_run(&project, RUST.file);
    let (without, with) = ("run() {}", "run() { helper::unused() }");
    run.tool("Edit", edit(RUST.file, without, with)).has("none new");
    run.tool("Edit", edit(RUST.file, with, without)).has("none new");
    run.tool("Edit", edit("src/helper.rs", "unused", "idle")).has("`idle` is never used");
}

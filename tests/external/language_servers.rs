//! One story with each real language server, on unsaved text and in a draft.

use libtest_mimic::Trial;

use crate::needs::installed;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    let mut all = trials![|| installed(&["pyright-langserver"]) => pyright, names_are_told_apart, an_error_behind_a_package_is_found];
    all.extend(trials![|| installed(&["clangd"]) => clangd, an_overriding_method_keeps_its_calls]);
    all.extend(trials![|| installed(&["typescript-language-server"]) =>
        typescript, a_move_updates_imports, a_method_on_a_prototype_belongs_to_its_class]);
    #[cfg(target_os = "linux")]
    all.extend(trials![
        || installed(&["pyright-langserver", "clangd", "typescript-language-server"])
            .and_then(|()| crate::drafts::has_working_copy()) =>
        pyright_in_a_draft, clangd_in_a_draft, typescript_in_a_draft, a_drafts_new_file_is_found,
    ]);
    all
}

/// `total` is declared in the first file and used in the second, to which the user adds `typed`.
/// The third has an unrelated `total`.
struct Story {
    files: &'static [(&'static str, &'static str)],
    typed: &'static str,
    references: &'static [&'static str],
    /// An edit of the first file that breaks the second.
    breaking: [&'static str; 2],
}

const PYTHON: Story = Story {
    files: &[
        ("sums.py", "def total(n: int) -> int:\n    return n\n"),
        ("main.py", "from sums import total\n\nfirst = (\"é😀\", total(1))\n"),
        ("other.py", "def total() -> None:\n    pass\n\n\ntotal()\n"),
        ("closed.py", "from sums import total\r\n\r\nprint(total(3))\r\n"),
    ],
    typed: "second = total(2)\n",
    references: &["closed.py:1", "closed.py:3", "main.py:1", "main.py:3", "main.py:4", "sums.py:1"],
    breaking: ["n: int", "n: int, m: int"],
};

const C: Story = Story {
    files: &[
        ("sums.h", "double total(double n);\n"),
        ("main.c", "#include \"sums.h\"\n\n/* é😀 */ double first(void) { return total(1); }\n"),
        ("other.c", "static void total(void) {}\n\nvoid run(void) { total(); }\n"),
        ("closed.c", "#include \"sums.h\"\r\n\r\ndouble total(double n) { return n; }\r\n"),
    ],
    typed: "double second(void) { return total(2); }\n",
    references: &["closed.c:3", "main.c:3", "main.c:4", "sums.h:1"],
    breaking: ["double n", "double n, int m"],
};

const TYPESCRIPT: Story = Story {
    files: &[
        ("sums.ts", "export function total(n: number): number {\n  return n;\n}\n"),
        ("main.ts", "import { total } from \"./sums\";\n\nexport const a = [\"é😀\", total(1)];\n"),
        ("other.ts", "export function total(): void {}\n\ntotal();\n"),
        ("closed.ts", "import { total } from \"./sums\";\r\n\r\ntotal(3);\r\n"),
        ("tsconfig.json", r#"{"compilerOptions": {"strict": true, "lib": ["es5"], "types": []}}"#),
    ],
    typed: "export const second = total(2);\n",
    references: &["closed.ts:1", "closed.ts:3", "main.ts:1", "main.ts:3", "main.ts:4", "sums.ts:1"],
    breaking: ["n: number", "n: number, m: number"],
};

fn trusted(files: &[(&str, &str)]) -> Project {
    let project = Project::new(files).committed();
    project.bufmate(&["trust"]).success();
    project
}

fn places(result: &str) -> Vec<&str> {
    let listed = result.lines().take_while(|line| !line.starts_with('['));
    listed.filter_map(|line| Some(line.split_once(": ")?.0)).collect()
}

impl Story {
    fn tell(&self, mode: &str) {
        let project = trusted(self.files);
        let [(declared, _), (main, saved), (unrelated, _), ..] = self.files else { unreachable!() };
        let mut editor = project.editor(Kind::Helix, mode);
        let typed = format!("{saved}{}", self.typed);
        editor.open(main);
        editor.types(main, saved, &typed);
        editor.ask("Rename it.");

        let mut navigate = |action: &str, file: &str| {
            editor.tool("Navigate", json!({"action": action, "file_path": file, "symbol": "total"}))
        };
        let found = navigate("references", declared);
        assert_eq!(places(&found), self.references, "{found}");
        found.has(self.typed.trim()).lacks("incomplete");
        navigate("definition", main).lacks(unrelated).has(" total(");
        navigate("hover", main).has("total").lacks("Error");
        navigate("outline", main).has(&format!("{main}:4: {}", self.typed.trim()));
        navigate("symbols", main).has(&format!("{unrelated}:1: "));

        let rename = json!({"file_path": main, "symbol": "total", "new_name": "amount"});
        editor.tool("Rename", rename).has("Diagnostics: none new.");
        let result = editor.tool("Edit", edit(main, "(1)", "(\"one\")"));
        result.has(&format!("New diagnostics:\n{main}:3: error: "));
        editor.tool("Edit", edit(main, "(\"one\")", "(1)")).has("Diagnostics: none new.");
        let [whole, broken] = self.breaking;
        editor.tool("Edit", edit(declared, whole, broken)).has(&format!("{main}:4: error: "));
        editor.tool("Edit", edit(declared, broken, whole)).has("Diagnostics: none new.");
        editor.done();

        if mode == "draft" {
            assert_eq!(project.sh("git status --porcelain --ignored"), "");
            assert_eq!(editor.text(main), typed);
            editor.answer("once");
            editor.event("turnEnded");
        }
        for (name, text) in self.files {
            editor.save_if_open(name);
            let text = if name == main { &typed } else { *text };
            let new_name = if name == unrelated { "total" } else { "amount" };
            assert_eq!(project.read(name), text.replace("total", new_name));
        }
    }
}

fn pyright() {
    PYTHON.tell("edit");
}

fn clangd() {
    C.tell("edit");
}

fn typescript() {
    TYPESCRIPT.tell("edit");
}

#[cfg(target_os = "linux")]
fn pyright_in_a_draft() {
    PYTHON.tell("draft");
}

#[cfg(target_os = "linux")]
fn clangd_in_a_draft() {
    C.tell("draft");
}

#[cfg(target_os = "linux")]
fn typescript_in_a_draft() {
    TYPESCRIPT.tell("draft");
}

#[cfg(target_os = "linux")]
fn a_drafts_new_file_is_found() {
    let project = trusted(PYTHON.files);
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("main.py", "(1)", "(2)")).has("none new");
    run.tool("Write", write("deep/new.py", "def half(n: int) -> int:\n    return n\n"));
    let using = "from deep.new import half\nhalf(1)\nfirst =";
    run.tool("Edit", edit("main.py", "first =", using)).has("Diagnostics: none new.");
    run.tool("Delete", file("sums.py")).has("main.py:1: ").has("could not be resolved");
    run.done();
    assert_eq!(project.sh("git status --porcelain --ignored"), "");
}

fn names_are_told_apart() {
    let text = "class Cart:\n    def total(self) -> int:\n        return 1\n\n\n\
        class Bill:\n    def total(self) -> int:\n        return 2  # total\n\n\n\
        Cart().total()\nBill().total()\n";
    let project = trusted(&[("shop.py", text)]);
    let mut run = project.run_in("edit");
    let references = |symbol: &str, line: Option<u32>| json!({"action": "references", "file_path": "shop.py", "symbol": symbol, "line": line});
    let listed = run.tool("Navigate", references("total", None));
    listed.has("names 2 symbols").has("shop.py:2: ").has("shop.py:7: ");
    let found = run.tool("Navigate", references("Bill.total", None));
    assert_eq!(places(&found), ["shop.py:7", "shop.py:12"]);
    found.has("other lines of shop.py").has("  shop.py:8: return 2  # total").lacks("  shop.py:7:");
    let found = run.tool("Navigate", references("total", Some(11)));
    assert_eq!(places(&found), ["shop.py:2", "shop.py:11"]);
    run.tool("Navigate", references("total", Some(3))).has("The nearest line with it is 2");
    let rename = json!({"file_path": "shop.py", "symbol": "total", "new_name": "sum"});
    run.tool("Rename", rename).has("Nothing was changed").has("names 2 symbols");
    run.done();
    assert_eq!(project.read("shop.py"), text);
}

fn a_method_on_a_prototype_belongs_to_its_class() {
    let text = "function Cart() {}\nCart.prototype.total = function () {}\nnew Cart().total()\n";
    let project = trusted(&[("cart.js", text)]);
    let input = json!({"action": "references", "file_path": "cart.js", "symbol": "Cart.total"});
    let found = project.run_in("edit").tool("Navigate", input);
    assert_eq!(places(&found), ["cart.js:2", "cart.js:3"], "{found}");
}

fn a_move_updates_imports() {
    let project = trusted(TYPESCRIPT.files);
    let mut run = project.run_in("edit");
    run.tool("Move", json!({"file_path": "sums.ts", "new_path": "lib/math.ts"}))
        .has("updates of the imports")
        .has("Diagnostics: none new.");
    run.done();
    project.read("main.ts").has("from \"./lib/math\"");
    project.read("closed.ts").has("from \"./lib/math\";\r\n");
    project.bufmate(&["run", "--resume", "last", "/undo"]).success();
    assert_eq!(project.sh("git status --porcelain"), "");
}

fn an_error_behind_a_package_is_found() {
    let project = trusted(&[
        ("shop/__init__.py", "from .cart import total as total\n"),
        ("shop/cart.py", "def total(n: int) -> int:\n    return n\n"),
        ("app.py", "from shop import total\n\ntotal(1)\n"),
    ]);
    let mut run = project.run_in("edit");
    run.tool("Edit", edit("shop/cart.py", "n: int", "n: int, m: int")).has("app.py:3: error: ");
    run.done();
}

fn an_overriding_method_keeps_its_calls() {
    let project = trusted(&[
        (
            "a.hpp",
            "struct Shape {\n  virtual int area();\n};\nstruct Sq : Shape {\n  int area() override;\n};\n",
        ),
        ("b.cpp", "#include \"a.hpp\"\nint Sq::area() { return 1; }\n"),
        ("c.cpp", "#include \"a.hpp\"\nint use(Sq q) { return q.area(); }\n"),
        ("d.cpp", "#include \"lost/a.hpp\"\n"),
    ]);
    let mut run = project.run_in("edit");
    run.tool("Navigate", json!({"action": "references", "symbol": "Sq::area"})).has("c.cpp:2: ");
    run.tool("Edit", edit("a.hpp", "virtual", "/**/ virtual")).has("d.cpp cannot be checked");
    run.done();
}

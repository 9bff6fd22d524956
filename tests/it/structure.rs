//! The layering that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::manual::{read, repository, sources};

const CORE: [&str; 13] = [
    "host",
    "os",
    "sandbox",
    "process",
    "git",
    "tree",
    "workspace",
    "permissions",
    "changes",
    "draft",
    "commands",
    "chat",
    "lsp",
];

type Module = Vec<String>;

/// A tool with a folder of its own is no part of the core.
fn is_core(module: &Module) -> bool {
    CORE.contains(&module[0].as_str()) || module[0] == "tools" && module.len() <= 3
}

/// The library's files by their module paths, without comments.
fn files() -> BTreeMap<Module, String> {
    let comments = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let file = |path: std::path::PathBuf| {
        let name = path.strip_prefix(repository().join("src")).unwrap().to_str().unwrap();
        let parts = name.strip_suffix(".rs")?.split('/').filter(|part| *part != "mod");
        let text = comments.replace_all(&read(&path), "").into_owned();
        (!["lib.rs", "main.rs"].contains(&name) && !name.starts_with("build/"))
            .then(|| (parts.map(Into::into).collect(), text))
    };
    sources("src").into_iter().filter_map(file).collect()
}

/// Every path in `text`, with `a::{b, c}` as `a::b` and `a::c`.
fn paths_in(text: &str) -> Vec<Vec<&str>> {
    static PATH: std::sync::LazyLock<Regex> =
        std::sync::LazyLock::new(|| Regex::new(r"((?:\w+::)+)(?:\{([^}]*)\}|(\w+))").unwrap());
    let mut paths = Vec::new();
    for found in PATH.captures_iter(text) {
        let start = found.get(1).unwrap().as_str().split_terminator("::");
        for end in found.get(2).or(found.get(3)).unwrap().as_str().split(',') {
            let end = end.split_whitespace().next().into_iter().flat_map(|end| end.split("::"));
            paths.push(start.clone().chain(end.filter(|part| *part != "self")).collect());
        }
    }
    paths
}

fn is_re_export(statement: &str) -> bool {
    ["pub use ", "pub(crate) use ", "pub(super) use "].iter().any(|start| statement.contains(start))
}

/// The file that defines what `path` names in the file `from`, through any re-exports.
fn resolve(files: &BTreeMap<Module, String>, from: &Module, path: &[&str]) -> Module {
    let mut module = from.clone();
    for part in path {
        let child = [module.clone(), vec![(*part).to_owned()]].concat();
        match *part {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            _ if files.contains_key(&child) => module = child,
            _ => {
                let statements = files.get(&module).into_iter().flat_map(|text| text.split(';'));
                let mut offered = statements.filter(|s| is_re_export(s)).flat_map(paths_in);
                return match offered.find(|path| path.len() > 1 && path.last() == Some(part)) {
                    Some(path) if path[0] != *part => resolve(files, &module, &path),
                    _ => module,
                };
            }
        }
    }
    module
}

fn imports(files: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let mut imports = BTreeSet::new();
    for (module, text) in files {
        let paths = text.split(';').filter(|statement| !is_re_export(statement)).flat_map(paths_in);
        let targets = paths.map(|path| resolve(files, module, &path));
        let others = targets.filter(|target| target != module && !target.is_empty());
        imports.extend(others.map(|target| (module.clone(), target)));
    }
    imports
}

#[test]
fn a_module_imports_only_those_above_it() {
    let (library, files) = (read("src/lib.rs"), files());
    let order: Vec<&str> = library
        .lines()
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    let rank = |module: &Module| order.iter().position(|name| *name == module[0]).unwrap();
    let imports = imports(&files);
    assert!(imports.contains(&(
        vec!["chat".into(), "turn".into(), "work".into()],
        vec!["host".into(), "ids".into()]
    )));
    for (from, to) in imports {
        assert!(rank(&to) <= rank(&from), "{from:?} imports {to:?}");
    }
    for (module, text) in &files {
        assert!(module[0] == "lsp" || !text.contains("tower_lsp"), "{module:?}");
        assert!(module[0] == "mcp" || !text.contains("rmcp::"), "{module:?}");
        assert!(
            ["os", "sandbox"].contains(&module[0].as_str())
                || !text.contains("target_os") && !text.contains("linux_kernel"),
            "{module:?}"
        );
    }
}

#[test]
fn no_two_files_of_the_core_import_each_other() {
    let imports = imports(&files());
    let mutual = imports.iter().filter(|(from, to)| {
        from < to && is_core(from) && is_core(to) && imports.contains(&(to.clone(), from.clone()))
    });
    let names = mutual.map(|(from, to)| format!("{} and {}", from.join("/"), to.join("/")));
    assert_eq!(names.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_core_types_methods_stand_in_its_own_file_or_folder() {
    let files = files();
    let blocks = Regex::new(r"(?m)^impl(?:<[^{]*?>)? (\w+)(?:<[^{]*>)? \{").unwrap();
    let mut strays = Vec::new();
    for (module, text) in files.iter().filter(|(module, _)| is_core(module)) {
        for name in blocks.captures_iter(text).map(|block| block[1].to_owned()) {
            let definition = Regex::new(&format!(r"\b(struct|enum) {name}\b")).unwrap();
            // A top module is too wide to count as one type's folder.
            let folder = &module[..(module.len() - 1).max(module.len().min(2))];
            let mut near = files.iter().filter(|(other, _)| other.starts_with(folder));
            // A type that a macro defines is found nowhere.
            let is_known = files.values().any(|text| definition.is_match(text));
            if is_known && !near.any(|(_, text)| definition.is_match(text)) {
                strays.push(format!("{name} in {}", module.join("/")));
            }
        }
    }
    assert_eq!(strays, [""; 0]);
}

//! Package caches are writable inside, and the user's own stay as they are.

use bufmate::config::SandboxChoice;
use libtest_mimic::Trial;

use super::{can_run, confined, under_both};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    let mut trials = under_both![&["npm", "uv"] => tools_run_where_their_caches_do_not_exist_yet];
    trials.extend(
        trials![|| can_run(SandboxChoice::Bwrap) => the_users_caches_are_warm_and_never_change],
    );
    trials
}

fn tools_run_where_their_caches_do_not_exist_yet(kind: &str) {
    let project = confined(kind, "");
    project
        .write("../home/.npmrc", "registry=http://127.0.0.1:9/\n//127.0.0.1:9/:_authToken=hush\n");
    project.write("package/package.json", r#"{"name": "x", "version": "1.0.0"}"#);
    project.write("package.json", "{}");
    project
        .write("pyproject.toml", "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3'");
    project.sh("tar czf x.tgz package");
    let mut run = project.run_in("auto");
    for line in ["npm install --offline --no-audit ./x.tgz", "uv run --offline python -V"] {
        run.tool("Bash", command(line)).has("exit code 0").lacks("sandbox");
    }
    run.tool("Bash", command("npm config get registry; cat $npm_config_userconfig"))
        .has("127.0.0.1:9")
        .lacks("_authToken");
    assert!(project.has("node_modules/x/package.json"));
    assert_eq!(project.sh("cd; find . -type f ! -path './.local/state/*' ! -path './.ssh/*' ! -path './.config/*' | sort"), "./.npmrc\n./notes\n");
}

fn the_users_caches_are_warm_and_never_change() {
    for mode in ["auto", "draft"] {
        let project = confined("bwrap", "");
        let project = {
            let own = project.outside.join("uv");
            project.with_env("UV_CACHE_DIR", own.to_str().unwrap())
        };
        let files =
            [".cache/pip/a", ".npm/a", ".cargo/registry/a", "go/pkg/mod/a", "../outside/uv/a"];
        files.iter().for_each(|file| project.write(project.home.join(file), "warm "));
        project.write("../home/.cargo/credentials.toml", "hush");
        project.write("../home/.cargo/bin/tool", "");
        let mut editor = project.editor(Kind::Glue, mode);
        editor.ask("go");
        let each =
            |line: &str| command(&format!("cd; for f in {}; do {line}; done", files.join(" ")));
        editor.tool("Bash", each("printf inside >> $f; touch $f.new")).has("exit code 0");
        editor.tool("Bash", each("cat $f")).has(&"warm inside".repeat(files.len()));
        project.write("try.sh", "cat ~/.npm/b ~/.cargo/cred*; touch ~/.cargo/bin/new; true");
        editor.tool("Bash", command("sh try.sh")).has("Read-only").lacks("hush");
        editor.done();
        for file in files.map(|file| project.home.join(file)) {
            assert!(project.read(&file) == "warm " && !file.with_extension("new").exists());
        }
        project.write("../home/.npm/b", "the user's later install");
        editor.ask("again");
        editor.tool("Bash", command("cat ~/.npm/b")).has("later install");
        editor.tool("Bash", command("cat ~/.npm/c")).has("No such file");
        project.write("../home/.npm/c", "fetched during the turn");
        editor.tool("Bash", command("head ~/.npm/c")).has("during the turn");
    }
}

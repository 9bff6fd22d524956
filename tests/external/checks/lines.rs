//! A line is watched for failures that its exit code hides, and does what it would do unwatched.

use libtest_mimic::Trial;

use super::project;
use crate::needs::installed;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![
        || installed(&["bash"]) =>
        a_watched_line_prints_and_ends_as_it_does_in_bash,
        the_model_hears_of_a_hidden_failure_and_of_no_other,
    ]
}

fn a_watched_line_prints_and_ends_as_it_does_in_bash() {
    let lines = [
        "sh check.sh | tail -1; echo ${PIPESTATUS[0]} ${PIPESTATUS[1]}",
        "false; echo $?; ls nowhere; sh -c 'exit $0' $?; echo $?",
        "mkdir -p made/deep; cd $_; basename $PWD",
        "set -e; false; echo unreached",
        "set -e; false || echo caught; ! true; false && echo no; (false; echo unreached) | cat; echo end",
        "set -o pipefail; yes | head -1; echo $?",
        "set -x; ls b.txt; cat c.txt >/dev/null",
        "f() { false; echo in; }; set -e; f; echo after",
        "echo 'false; echo sourced' > lib; set -e; . ./lib; echo after",
        "cat <<EOF | tr a-z A-Z\nhere $(cat b.txt)\nEOF\nls c.txt; echo $LINENO",
        "cat > new <<'EOF' && cat new\n`x`\nEOF\nnosuchprogram; echo $?",
        "ls 2>&1 b.txt c.txt | wc -l; >out1 ls b.txt; cat out1",
        "((cd sub && ls); ls b.txt) | cat; echo $((1 + 2)) '((' $((cat b.txt); false)",
        "((n = 2 > 1)); echo $n; ls",
        "sleep 30 & kill $!; wait $!; echo $?",
        "while read word; do cat $word.txt; done <<< b; for n in b c; do cat $n.txt || break; done",
        "case $(cat b.txt) in b) cat c.txt;; *) false;; esac; x=`cat b.txt`; echo $x",
        "trap 'echo failed $?' ERR; false; true",
        "trap 'echo leaving $?' EXIT; sh check.sh >/dev/null",
        "sh -uc 'cat $0 | wc -l; false; echo $? \"$1\"' b.txt \"it's\"; eval 'cd sub; ls'; ls",
        "exec 3>&1; cat b.txt >&3 | cat; exec sh -c 'exit 7'",
        "cat b.txt # a comment; false\ndiff <(cat b.txt) c.txt | wc -l \\\n | cat",
        "export A=$(sh check.sh | tail -1); B=2 sh -c 'echo $A$B'; declare -F; true",
    ];
    // bash names itself in its own messages by the path that started it.
    let path_of_bash = regex::Regex::new(r"\S*/bash").unwrap();
    let plain = |text: &str| path_of_bash.replace_all(text.trim(), "bash").into_owned();
    for line in lines {
        let (project, twin) = (project(), project());
        let script = "exec bash -c \"$0\" 2>&1";
        let direct = twin.program("bash", None).args(["-c", script, line]).output().unwrap();
        let mut run = project.run_in("yolo");
        let told = run.tool("Bash", command(line));
        let (printed, code) = told.rsplit_once("[exit code ").unwrap();
        assert_eq!(plain(printed), plain(&String::from_utf8_lossy(&direct.stdout)), "{line}");
        assert!(code.starts_with(&format!("{}]", direct.status.code().unwrap())), "{line}: {told}");
        run.done();
    }
}

fn the_model_hears_of_a_hidden_failure_and_of_no_other() {
    for mode in ["yolo", "auto", "draft"] {
        let project = project();
        let mut run = project.run(&["--mode", mode, "--allow", "Bash", "go"]);
        for shape in [
            "{} | tail -5",
            "{}; echo done",
            "{} || true",
            "{} > f; tail f",
            "(cd . && {}) | cat",
            "((cd . && {}); ls)",
            "out=$((cd . && {}); ls)",
            "bash -c '{} | cat'",
            "timeout 9 sh -c \"{}; echo done\" | cat",
            "eval '{} || true'",
            "echo \"$({})\"",
        ] {
            run.tool("Bash", command(&shape.replace("{}", "sh check.sh")))
                .has("`sh check.sh` failed with exit code 1");
        }
        for line in [
            "yes | head -1",
            "grep nothing b.txt | wc -l",
            "if ls nowhere; then :; fi",
            "ls b.txt; sh check.sh",
            "! cmp -s b.txt c.txt",
        ] {
            run.tool("Bash", command(line)).lacks("hides");
        }
        run.tool("Bash", json!({"command": "sh check.sh as-job | cat", "run_in_background": true}));
        run.tool("TaskGet", json!({"id": 1, "wait": 60}));
        run.peek().body.to_string().has("`sh check.sh as-job` failed with exit code 1");
    }
}

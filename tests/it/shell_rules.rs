//! Command spellings, and the verdict on each.

use bufmate::config::{Mode, Permissions, RuleText};
use bufmate::host::Risk;
use bufmate::permissions::DiskFiles;
use bufmate::policy::{Action, Places, Policy, Verdict};

use crate::support::*;

const TABLE: &str = include_str!("../fixtures/commands.txt");

fn project() -> Project {
    let project = Project::new(&[
        ("a.txt", ""),
        ("src/main.rs", ""),
        ("conf/.env", ""),
        ("private/x", ""),
        ("odd/-rf", ""),
        ("../outside/o", ""),
        ("../home/.ssh/id_rsa", ""),
    ]);
    project.sh("ln -s ../outside link; mkdir .git");
    project
}

fn policy(project: &Project, mode: Mode, allow: &[&str], deny: &[&str]) -> Policy {
    let rules = |texts: &[&str]| {
        texts
            .iter()
            .map(|text| RuleText {
                text: (*text).to_owned(),
                origin: "a test".to_owned(),
                levels_up: 0,
                is_foreign: false,
            })
            .collect()
    };
    let permissions = Permissions {
        allow: rules(allow),
        ask: rules(&["Bash(make deploy *)"]),
        deny: rules(deny),
        ..Permissions::default()
    };
    let places = Places {
        roots: vec![project.root.clone()],
        former_roots: Vec::new(),
        hooks: Vec::new(),
        home: project.home.clone(),
        own: vec![project.state()],
    };
    Policy::new(&permissions, mode, places, &["Bash", "Read", "Write", "Edit"], &DiskFiles).unwrap()
}

fn verdict(policy: &Policy, line: &str) -> &'static str {
    match policy.judge("Bash", &Action::Shell(line.replace('⏎', "\n").as_str().into())) {
        Verdict::Allow { .. } => "run",
        Verdict::Ask(_) => "ask",
        Verdict::Deny { .. } => "deny",
    }
}

fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap())
}

#[test]
fn each_spelling_has_its_verdict_in_ask_yolo_and_plan_mode() {
    let project = project();
    let allow = ["Bash(cargo test *)", "bash(make *)", "Write(out/**)"];
    let deny = [
        "Bash(rm *)",
        "Bash(git push *)",
        "Bash(chmod -R *)",
        "Read(private/**)",
        "Edit(locked/**)",
    ];
    let modes =
        [Mode::Ask, Mode::Yolo, Mode::Plan].map(|mode| policy(&project, mode, &allow, &deny));
    let mut wrong = Vec::new();
    for (kind, line) in rows() {
        let wanted = match kind {
            "read" => ["run", "run", "run"],
            "allowed" => ["run", "run", "deny"],
            "look" => ["ask", "run", "ask"],
            "ask" => ["ask", "run", "deny"],
            "insist" => ["ask", "ask", "deny"],
            "hidden" => ["ask", "deny", "deny"],
            "deny" => ["deny", "deny", "deny"],
            _ => panic!("{kind}"),
        };
        let got = modes.each_ref().map(|policy| verdict(policy, line));
        if got != wanted {
            wrong.push(format!("{line}: {got:?}, not {wanted:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(rows().count() >= 150);
}

#[test]
fn destructive_commands_are_denied_with_no_rule() {
    let project = project();
    let policy = policy(&project, Mode::Yolo, &["Bash"], &[]);
    for line in [
        "rm -rf /",
        "rm -fr ~",
        "rm -r -f \"$HOME\"",
        "rm --recursive ../outside",
        "rm -rf link/",
        "cd .. && rm -rf outside",
        "rm -rf .",
        "find ../outside -delete",
    ] {
        assert_eq!(verdict(&policy, line), "deny", "{line}");
    }
    for line in
        ["rm -rf src", "rm -rf link", "rm ../outside/o", "dd if=a.txt of=/dev/null", "$tool x"]
    {
        assert_eq!(verdict(&policy, line), "run", "{line}");
    }
}

#[test]
fn a_deny_rule_holds_for_every_spelling_of_its_options() {
    let project = project();
    let policy = policy(&project, Mode::Yolo, &[], &["Bash(rm -rf *)"]);
    for line in [
        "rm -rf x",
        "rm -fr x",
        "rm -r -f x",
        "rm x -Rf",
        "rm --force --recursive x",
        "rm -rvf x",
        "rm $flags x",
    ] {
        assert_eq!(verdict(&policy, line), "deny", "{line}");
    }
    assert_eq!(verdict(&policy, "rm -f x"), "run");
}

#[test]
fn a_question_has_a_risk_a_reason_and_a_narrow_grant_that_works() {
    let project = project();
    for (line, risk, reason, grants) in [
        ("cargo test --lib", Risk::Medium, "`cargo` may change things", vec!["Bash(cargo test *)"]),
        (
            "npm run build && echo ok > log",
            Risk::Medium,
            "`npm`",
            vec!["Bash(npm run build *)", "Write(./log)"],
        ),
        (
            "python3 -c 'print(2 * 3)'",
            Risk::Medium,
            "`python3`",
            vec![r"Bash(python3 -c 'print(2 \* 3)')"],
        ),
        ("ls; rm a.txt", Risk::High, "deletes data", vec!["Bash(ls; rm a.txt)"]),
        ("cat conf/.env", Risk::High, "may hold secrets", vec!["Read(./conf/.env)"]),
        ("[[ -v a ]]", Risk::Medium, "cannot be analysed", vec!["Bash([[ -v a ]])"]),
    ] {
        let Verdict::Ask(question) =
            policy(&project, Mode::Ask, &[], &[]).judge("Bash", &Action::Shell(line.into()))
        else {
            panic!("{line}")
        };
        question.reason.has(reason);
        assert_eq!(
            (question.risk, question.grants.iter().map(String::as_str).collect::<Vec<_>>()),
            (risk, grants.clone()),
            "{line}"
        );
        let granted = policy(&project, Mode::Ask, &grants, &[]);
        assert_eq!(
            [verdict(&granted, line), verdict(&granted, &format!("{line}; touch x"))],
            ["run", "ask"],
            "{line}"
        );
    }
}

#[test]
fn address_classes() {
    use bufmate::policy::address::{Class, classify};
    for (class, addresses) in [
        (
            Class::Public,
            "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808",
        ),
        (Class::Loopback, "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1 2002:7f00:1::"),
        (
            Class::Private,
            "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fd00::1 64:ff9b::a00:1",
        ),
        (Class::LinkLocal, "169.254.0.1 fe80::1 ::ffff:169.254.0.1"),
        (Class::Reserved, "224.0.0.1 255.255.255.255 192.0.2.1 198.18.0.1 ff02::1 2001:db8::1"),
    ] {
        addresses
            .split(' ')
            .for_each(|address| assert_eq!(classify(address.parse().unwrap()), class, "{address}"));
    }
}

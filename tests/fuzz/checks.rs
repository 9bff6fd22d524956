//! What must hold for any input to each of our parsers. `cargo test` runs these on the seeds and past findings.

use std::path::{Path, PathBuf};

use bufmate::chat::History;
use bufmate::chat::transcript::{self, markdown};
use bufmate::config::{Mode, Permissions, RuleText};
use bufmate::lsp::chat_file::layout::DrawnLines;
use bufmate::model::Message;
use bufmate::model::wire::{Decoder, Format};
use bufmate::policy::{Action, Files, Places, Policy, Verdict};
use bufmate::text::patch::{self, Operation};

/// The reader never panics, and always reaches the end.
pub fn frames(mut bytes: &[u8]) {
    while futures::executor::block_on(bufmate::frames::read(&mut bytes)).unwrap().is_some() {}
    assert!(bytes.is_empty());
}

/// Splitting a stream changes nothing, and a call's input is always an object.
pub fn streams(bytes: &[u8]) {
    for format in [Format::Chat, Format::Messages, Format::Responses, Format::Ollama] {
        let decode = |size: usize| {
            let mut decoder = Decoder::new(format);
            bytes.chunks(size).try_for_each(|piece| decoder.feed(piece, &mut drop)).ok()?;
            let reply = decoder.finish("m", &mut drop).ok()?.message;
            assert!(reply.calls.iter().all(|call| call.input.is_object() && !call.id.is_empty()));
            Some((
                reply.text,
                reply.calls.into_iter().map(|call| (call.name, call.input)).collect::<Vec<_>>(),
            ))
        };
        assert_eq!(decode(7), decode(usize::MAX));
    }
}

struct NoFiles;

impl Files for NoFiles {
    fn real(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    fn exists(&self, _: &Path) -> bool {
        true
    }

    fn list(&self, _: &Path) -> Option<Vec<String>> {
        Some(vec!["a".to_owned(), "b".to_owned()])
    }

    fn any_below(&self, _: &Path, _: bool, _: &dyn Fn(&Path) -> bool) -> bool {
        false
    }
}

/// The first line is a rule and the rest a command, which is only judged. Nothing that follows undoes a denial.
pub fn rules(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (rule, line) = text.split_once('\n').unwrap_or(("Read", &text));
    let rules = |texts: &[&str]| {
        texts
            .iter()
            .map(|text| RuleText {
                text: (*text).to_owned(),
                origin: String::new(),
                levels_up: 0,
                is_foreign: false,
            })
            .collect()
    };
    let policy = |extra: &str| {
        let permissions = Permissions {
            allow: rules(&[extra]),
            deny: rules(&["Bash(rm *)"]),
            ask: rules(&[extra]),
            ..Permissions::default()
        };
        let places = Places {
            roots: vec!["/p".into()],
            former_roots: Vec::new(),
            hooks: Vec::new(),
            home: "/h".into(),
            own: Vec::new(),
        };
        Policy::new(
            &permissions,
            Mode::Yolo,
            places,
            &["Bash", "Read", "Write", "WebFetch"],
            &NoFiles,
        )
    };
    let policy = policy(rule).or_else(|_| policy("Read")).unwrap();
    policy.judge("Bash", &Action::Shell(line.into()));
    assert!(matches!(
        policy.judge("Bash", &Action::Shell(format!("rm x\n{line}").as_str().into())),
        Verdict::Deny { .. }
    ));
}

/// Whatever the chat shows, and wherever the user has typed, a redraw keeps their line and then comes to rest.
pub fn chat_file(bytes: &[u8]) {
    const TYPED: &str = "\u{e000}typed";
    let text = String::from_utf8_lossy(bytes).replace('\u{e000}', "");
    let (first, second) = text.split_once('\0').unwrap_or((&text, ""));
    let mut drawn = DrawnLines::default();
    let shown = drawn.redraw("", None, first);
    let mut lines: Vec<&str> = shown.lines().collect();
    lines.insert(bytes.len() % lines.len(), TYPED);
    let redrawn = drawn.redraw(&(lines.join("\n") + "\n"), None, second);
    assert_eq!(drawn.prompt(&redrawn).trim(), TYPED);
    assert_eq!(drawn.redraw(&redrawn, None, second), redrawn);
}

/// Any file gives a history in which calls pair with results, and can be shown.
pub fn transcripts(bytes: &[u8]) {
    let Ok(stored) = transcript::parse(bytes) else { return };
    let mut open = Vec::new();
    for message in History::restore(&stored.records).messages {
        match message {
            Message::Tool(result) => assert_eq!(open.pop(), Some(result.call_id)),
            Message::User(_) => assert!(open.is_empty()),
            Message::Assistant(reply) => {
                assert!(open.is_empty());
                open = reply.calls.into_iter().rev().map(|call| call.id).collect();
            }
        }
    }
    assert!(open.is_empty());
    markdown::export(stored);
}

/// The text before a NUL is a file, and the rest a patch. A patch brings in no line but its own.
pub fn patches(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).replace('\r', "");
    let (file, written) = text.split_once('\0').unwrap_or(("", &text));
    for part in patch::parse(written).unwrap_or_default() {
        if let Operation::Update { hunks, .. } = part.operation
            && let Ok(patched) = patch::apply(file, &hunks, true)
        {
            assert!(patched.lines().all(|line| file.contains(line) || written.contains(line)));
        }
    }
}

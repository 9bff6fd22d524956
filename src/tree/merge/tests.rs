use super::*;

fn file(bytes: impl AsRef<[u8]>) -> Version {
    Some(Node::file(Blob::new(bytes.as_ref().to_vec()), 0o644))
}

fn link(target: &str) -> Version {
    Some(Node::Link { target: target.into() })
}

fn folder() -> Version {
    Some(Node::folder(0o755))
}

fn with_mode(version: Version, mode: u32) -> Version {
    version.map(|node| node.with_mode(mode))
}

fn tree(nodes: &[(&str, Version)]) -> Tree {
    nodes.iter().map(|(path, node)| (path.into(), node.clone().unwrap())).collect()
}

/// The result of a merge without conflicts.
fn clean(base: &Version, ours: &Version, theirs: &Version) -> Option<Version> {
    let merged = merge_file(base, ours, theirs);
    merged.conflict.is_none().then_some(merged.version)
}

/// What `git merge-file` makes of the three; `None` for a conflict.
fn merged_by_git(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("base", base), ("ours", ours), ("theirs", theirs)] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut git = std::process::Command::new("git");
    git.args(["merge-file", "-p", "ours", "base", "theirs"]).current_dir(&folder);
    let output = git.output().unwrap();
    assert!(output.stderr.is_empty(), "{output:?}");
    output.status.success().then_some(output.stdout)
}

#[derive(Clone, Copy, PartialEq)]
enum LineChange {
    Keep,
    Delete,
    /// The number tells apart what the two sides write.
    Replace(u8),
    InsertAbove(u8),
}

#[test]
fn text_merges_as_git_merges_it() {
    let (mut both_clean, mut both_conflict) = (0, 0);
    for seed in 0..600 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let ending: &[u8] = [&b"\n"[..], b"\r\n"][random.usize(..2)];
        let word: &[u8] =
            [&b"line"[..], "Größe".as_bytes(), b"caf\xe9 cr\xe8me"][random.usize(..3)];
        let count = random.usize(1..14);
        let mut changes = || -> Vec<LineChange> {
            let change = |_| match random.u8(..16) {
                0 => LineChange::Delete,
                1 => LineChange::Replace(random.u8(..2)),
                2 => LineChange::InsertAbove(random.u8(..2)),
                _ => LineChange::Keep,
            };
            (0..count).map(change).collect()
        };
        let (our_changes, their_changes) = (changes(), changes());
        let write = |changes: &[LineChange]| -> Vec<u8> {
            let line = |name: String| [word, name.as_bytes(), ending].concat();
            let lines = changes.iter().zip(0..).flat_map(|(change, at)| match change {
                LineChange::Keep => line(format!(" {at}")),
                LineChange::Delete => Vec::new(),
                LineChange::Replace(side) => line(format!(" {at} by {side}")),
                LineChange::InsertAbove(side) => {
                    [line(format!(" above {at} by {side}")), line(format!(" {at}"))].concat()
                }
            });
            lines.collect()
        };
        let [base, ours, theirs] =
            [&vec![LineChange::Keep; count], &our_changes, &their_changes].map(|it| write(it));

        let merged = clean(&file(&base), &file(&ours), &file(&theirs));
        match (merged_by_git(&base, &ours, &theirs), merged) {
            (Some(expected), merged) => {
                assert_eq!(merged, Some(file(expected)), "seed {seed}");
                both_clean += 1;
            }
            (None, None) => both_conflict += 1,
            // Git also refuses changes to neighbouring lines. Each of those must then be there once.
            (None, Some(merged)) => {
                let combine = |(ours, theirs): (&LineChange, &LineChange)| match (*ours, *theirs) {
                    (LineChange::Keep, other) | (other, LineChange::Keep) => write_one(other),
                    (ours, theirs) if ours == theirs => write_one(ours),
                    (
                        LineChange::InsertAbove(side),
                        other @ (LineChange::Delete | LineChange::Replace(_)),
                    )
                    | (
                        other @ (LineChange::Delete | LineChange::Replace(_)),
                        LineChange::InsertAbove(side),
                    ) => (Some(side), other),
                    _ => panic!("seed {seed} merged two changes of one line"),
                };
                let lines = our_changes.iter().zip(&their_changes).map(combine).zip(0..);
                let expected = lines.flat_map(|((inserted, change), at)| {
                    let above = inserted.map(|side| format!(" above {at} by {side}"));
                    let own = match change {
                        LineChange::Replace(side) => Some(format!(" {at} by {side}")),
                        LineChange::Delete => None,
                        _ => Some(format!(" {at}")),
                    };
                    let names = above.into_iter().chain(own);
                    names.flat_map(|name| [word, name.as_bytes(), ending].concat())
                });
                assert_eq!(merged, file(expected.collect::<Vec<_>>()), "seed {seed}");
            }
        }
    }
    assert!(both_clean > 100 && both_conflict > 20, "{both_clean} and {both_conflict}");
}

/// A change as what it inserts above a line, and what it does to the line itself.
fn write_one(change: LineChange) -> (Option<u8>, LineChange) {
    match change {
        LineChange::InsertAbove(side) => (Some(side), LineChange::Keep),
        other => (None, other),
    }
}

#[test]
fn line_endings_the_final_newline_and_encodings_merge_on_their_own() {
    let cases: [[&[u8]; 4]; 11] = [
        [b"requests\n", b"requests\npytest\n", b"requests==2.31", b"requests==2.31\npytest\n"],
        [b"a\nb", b"a\nc", b"a\nb\n", b"a\nc\n"],
        [b"a\nb\n", b"a\nc", b"a\nb\nd\n", b"a\nc\nd"],
        [b"a\r\nb\r\n", b"a\nb\n", b"a\r\nmine\r\n", b"a\nmine\n"],
        [b"a\r\nb\nc\n", b"a\r\nb\nC\n", b"A\r\nb\r\nc\r\n", b"A\r\nb\r\nC\r\n"],
        [b"a\rb\rc\r", b"a\rb\rC\rD\r", b"A\rb\rc\r", b"A\rb\rC\rD\r"],
        [b"a\rb\rc\r", b"a\rb\rC\r", b"A\r\nb\r\nc\r\n", b"A\r\nb\r\nC\r\n"],
        [b"a\rb\rc\r", b"a\nb\nC\n", b"A\rb\rc\r", b"A\nb\nC\n"],
        [b"a\nb\rc\n", b"a\nb\rC\n", b"A\nb\nc\n", b"A\nb\nC\n"],
        [
            b"caf\xe9 cr\xe8me\nb\n",
            "café crème\nb\n".as_bytes(),
            b"caf\xe9 cr\xe8me\nB\n",
            "café crème\nB\n".as_bytes(),
        ],
        [
            b"\xff\xfea\0\n\0b\0\n\0",
            b"\xff\xfeA\0\n\0b\0\n\0",
            b"\xff\xfea\0\n\0B\0\n\0",
            b"\xff\xfeA\0\n\0B\0\n\0",
        ],
    ];
    for [base, ours, theirs, expected] in cases {
        let merged = clean(&file(base), &file(ours), &file(theirs)).flatten().unwrap();
        let bytes = merged.blob().unwrap().bytes().unwrap();
        assert_eq!(bytes.escape_ascii().to_string(), expected.escape_ascii().to_string());
    }
}

#[test]
fn modes_merge_beside_content() {
    let merged = clean(&file([0, 1]), &with_mode(file([0, 1]), 0o755), &file([0, 2]));
    assert_eq!(merged, Some(with_mode(file([0, 2]), 0o755)));
    let merged = clean(&file("a"), &with_mode(file("b"), 0o744), &with_mode(file("a"), 0o600));
    assert_eq!(merged, Some(with_mode(file("b"), 0o700)));
}

#[test]
fn theirs_stays_where_both_changed_what_has_no_lines() {
    let cases = [
        [file([0, 1]), file([0, 2]), file([0, 3])],
        [link("a"), link("b"), link("c")],
        [file("a\n"), None, file("b\n")],
        [file("a\n"), file("b\n"), None],
        [None, file("a\n"), folder()],
        [file("a\n"), link("b"), file("c\n")],
    ];
    for [base, ours, theirs] in cases {
        let merged = merge_file(&base, &ours, &theirs);
        assert!(merged.conflict.is_some() && merged.version == theirs, "{base:?} {ours:?}");
    }
}

#[test]
fn another_kind_of_node_takes_the_place_of_one_that_they_removed() {
    assert_eq!(clean(&folder(), &file("new"), &None), Some(file("new")));
    assert_eq!(clean(&file("old"), &link("new"), &None), Some(link("new")));
    assert_eq!(clean(&file("old"), &file("new"), &None), None);
}

#[test]
fn a_removed_folder_stays_for_a_file_that_they_added() {
    let base = tree(&[("/d", folder()), ("/d/old", file("a"))]);
    let theirs = tree(&[("/d", folder()), ("/d/old", file("a")), ("/d/new", file("b"))]);
    let merged = merge(&base, &Tree::new(), &theirs);
    assert_eq!(merged.tree, tree(&[("/d", folder()), ("/d/new", file("b"))]));
    assert!(merged.conflicts.is_empty());
}

#[test]
fn a_file_does_not_replace_a_folder_that_they_added_to() {
    let base = tree(&[("/d", folder()), ("/d/old", file("a"))]);
    let ours = tree(&[("/d", file("a"))]);
    assert_eq!(merge(&base, &ours, &base).tree, ours);

    let theirs = tree(&[("/d", folder()), ("/d/old", file("a")), ("/d/new", file("b"))]);
    let merged = merge(&base, &ours, &theirs);
    assert_eq!(merged.tree, theirs);
    assert_eq!(Vec::from_iter(merged.conflicts.keys()), [Path::new("/d")]);
}

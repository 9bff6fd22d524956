//! Decoding, terminal escapes and unified diffs.

use bufmate::process::{Capture, readable};
use bufmate::text::charset::could_decode_to;
use bufmate::text::diff::unified;
use encoding_rs::{BIG5, EUC_JP, EUC_KR, GB18030, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};

#[test]
fn an_editor_may_have_chosen_another_encoding() {
    for (encoding, word) in [
        (GB18030, "中"),
        (BIG5, "中"),
        (SHIFT_JIS, "表"),
        (EUC_JP, "日"),
        (EUC_KR, "한"),
        (WINDOWS_1251, "я"),
        (WINDOWS_1252, "€"),
    ] {
        let saved = format!("a\r\n# {word}\r\nb\r\n");
        let bytes = encoding.encode(&saved).0;
        let latin1 = encoding_rs::mem::decode_latin1(&bytes);
        for shown in [&saved, &*latin1, &*String::from_utf8_lossy(&bytes)] {
            assert!(could_decode_to(&bytes, shown), "{shown:?}");
            assert!(could_decode_to(&bytes, shown.replace('\r', "").trim_end()), "{shown:?}");
            assert!(!could_decode_to(&bytes, &shown.replace('b', "c")), "{shown:?}");
            assert!(!could_decode_to(&bytes, &format!("{shown}more")), "{shown:?}");
        }
        assert!(!could_decode_to(&bytes, &saved.replace(word, "文")));
    }
    assert!(!could_decode_to(b"caf\xe9", "cafè") && !could_decode_to(b"caf\xe9", "cafÈ"));
    assert!(!could_decode_to("café".as_bytes(), "cafÃ©"));
    assert!(could_decode_to(b"", "\n") && !could_decode_to(b"", "new"));
}

#[test]
fn output_loses_its_escapes_and_nothing_else() {
    for (output, shown) in [
        ("\x1b[1;31m红\x1b(B\x1b[m\tred\r\n", "红\tred\n"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07", "link"),
        ("\x1b]0;a title with no end\nnext\n\x1bPnor this\nlast", "\nnext\n\nlast"),
        ("10%\r\x1b[K100%\r\r\nheld\r", "100%\nheld"),
        ("a\0\x07\x0c\u{85}b", "a␀b"),
    ] {
        assert_eq!(readable(output.as_bytes()), shown);
    }
}

#[test]
fn a_capture_knows_whether_it_is_cut() {
    let mut capture = Capture::new(100);
    capture.push("[… 5 bytes left out …]\n".as_bytes());
    assert!(!capture.is_cut());
    capture.push(&[b'x'; 100]);
    assert!(capture.is_cut());
}

#[test]
fn a_unified_diff_has_context_and_true_line_numbers() {
    let old: String = (1..=30).map(|number| format!("{number}\r\n")).collect();
    let new = old.replace("\n10\r\n", "\n").replace("\n20\r\n", "\ntwenty\r\n");
    assert_eq!(
        unified(&old, &new),
        "@@ -7,7 +7,6 @@\n 7\n 8\n 9\n-10\n 11\n 12\n 13\n\
         @@ -17,7 +16,7 @@\n 17\n 18\n 19\n-20\n+twenty\n 21\n 22\n 23\n"
    );
    assert_eq!(unified("", "a\rb"), "@@ -0,0 +1,1 @@\n+a\rb\n\\ No newline at end of file\n");
    assert_eq!(unified("a\n}\n", "}\n}\n"), "@@ -1,2 +1,2 @@\n-a\n+}\n }\n");
    assert_eq!(unified(&old, &old), "");
}

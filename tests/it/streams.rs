//! Recorded traffic from llama.cpp and Ollama, whole and split at every byte.

use bufmate::model::wire::{Decoder, Format};
use bufmate::model::{Delta, Failure, FailureKind, Reply};

fn decode<'a>(
    format: Format,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Reply, Failure> {
    let (mut decoder, mut shown) = (Decoder::new(format), String::new());
    let mut show = |delta| {
        if let Delta::Text(text) = delta {
            shown.push_str(&text);
        }
    };
    pieces.into_iter().try_for_each(|piece| decoder.feed(piece, &mut show))?;
    decoder.finish("m", &mut show).inspect(|reply| assert_eq!(reply.message.text, shown))
}

fn describe(reply: &Reply) -> String {
    let calls = reply.message.calls.iter().map(|call| {
        format!(
            "{}{}",
            call.name,
            if call.malformed.is_some() { "!".to_owned() } else { call.input.to_string() }
        )
    });
    let (usage, text) = (reply.usage, &reply.message.text);
    let calls = calls.collect::<Vec<_>>().join(" ");
    format!(
        "{:?}\t{}/{}/{}\t{text:?}\t{:?}\t[{calls}]",
        reply.stop, usage.input_tokens, usage.cached_tokens, usage.output_tokens, reply.reasoning
    )
}

#[test]
fn every_recording_gives_its_result_however_it_is_split() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/streams");
    let mut results = String::new();
    for row in std::fs::read_to_string(folder.join("index.tsv")).unwrap().lines() {
        let [name, status, _] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let bytes = ["sse", "ndjson", "json"]
            .iter()
            .find_map(|extension| std::fs::read(folder.join(format!("{name}.{extension}"))).ok())
            .unwrap();
        if status != "200" {
            let failure = Failure::from_response(
                status.parse().unwrap(),
                &Default::default(),
                str::from_utf8(&bytes).unwrap(),
            );
            assert_eq!(failure.kind == FailureKind::Overflow, name.ends_with("overflow"), "{name}");
            continue;
        }
        let format = match name.split('-').nth(1).unwrap() {
            "chat" => Format::Chat,
            "messages" => Format::Messages,
            "responses" => Format::Responses,
            _ => Format::Ollama,
        };
        let outcome = |pieces: Vec<&[u8]>| {
            decode(format, pieces).map_or_else(|failure| failure.message, |reply| describe(&reply))
        };
        let whole = outcome(vec![&bytes]);
        assert_eq!(outcome(bytes.chunks(1).collect()), whole, "{name}");
        for at in (0..bytes.len()).step_by(97) {
            assert_eq!(outcome(vec![&bytes[..at], &bytes[at..]]), whole, "{name} split at {at}");
        }
        assert_eq!(
            outcome(vec![String::from_utf8_lossy(&bytes).replace('\n', "\r\n").as_bytes()]),
            whole,
            "{name}"
        );
        assert!(
            decode(format, [&bytes[..bytes.len() / 8]]).is_err(),
            "{name} was cut, and passed for whole"
        );
        results += &format!("{name}\t{whole}\n");
    }
    assert_eq!(results, std::fs::read_to_string(folder.join("expected.tsv")).unwrap());
}

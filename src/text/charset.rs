//! The one place that turns bytes into text: files, pages and command output.
//! An edit rewrites only the bytes that it names.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::edits::{self, Replacement};
use super::endings::may_load_as;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset {
    encoding: &'static Encoding,
    bom_length: usize,
}

impl Charset {
    /// `None` for bytes that are not text.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        if let Some((encoding, bom_length)) = Encoding::for_bom(bytes) {
            return Some(Self { encoding, bom_length });
        }
        let start = &bytes[..bytes.len().min(8192)];
        let encoding = if start.contains(&0) {
            unmarked_utf16(start)?
        } else if is_mostly_utf8(bytes) {
            UTF_8
        } else {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            let first = Encoding::ascii_valid_up_to(bytes).saturating_sub(64);
            let end = bytes.len().min(first + (256 << 10));
            detector.feed(&bytes[first..end], end == bytes.len());
            detector.guess(None, Utf8Detection::Deny)
        };
        Some(Self { encoding, bom_length: 0 })
    }

    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    pub fn is_utf8(self) -> bool {
        self.encoding == UTF_8
    }

    pub fn is_utf16(self) -> bool {
        [UTF_16LE, UTF_16BE].contains(&self.encoding)
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        self.encoding.decode_without_bom_handling(&bytes[self.bom_length..]).0.into_owned()
    }

    /// How an editor that keeps to this encoding shows bytes in any other.
    pub fn decode_blindly(self, bytes: &[u8]) -> String {
        self.encoding.decode_with_bom_removal(bytes).0.into_owned()
    }

    /// Applies edits of the decoded `text` to the `bytes` that it came from.
    pub fn splice(self, bytes: &[u8], text: &str, changes: &[Replacement]) -> Result<Vec<u8>> {
        let (bom, body) = bytes.split_at(self.bom_length);
        let expected = edits::apply(text, changes);
        if self.is_utf8() && body == text.as_bytes() {
            return Ok([bom, expected.as_bytes()].concat());
        }
        let offsets = self
            .byte_offsets(body, changes.iter().flat_map(|edit| [edit.range.start, edit.range.end]));
        let mut result = bom.to_vec();
        let mut copied = 0;
        for (edit, range) in changes.iter().zip(offsets.chunks(2)) {
            result.extend(&body[copied..range[0]]);
            result.extend(self.encode(&edit.text)?);
            copied = range[1];
        }
        result.extend(&body[copied..]);
        ensure!(
            self.decode(&result) == expected,
            "the edit touches bytes that are not valid {}",
            self.name()
        );
        Ok(result)
    }

    pub fn encode(self, text: &str) -> Result<Vec<u8>> {
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        // Some encoders substitute a look-alike without saying so; only a round trip shows that.
        let exactly = |text: &str| {
            let bytes = self.encoding.encode(text).0;
            (self.encoding.decode_without_bom_handling(&bytes).0 == text)
                .then(|| bytes.into_owned())
        };
        match exactly(text) {
            Some(bytes) => Ok(bytes),
            None => {
                let misfit =
                    text.chars().find(|c| exactly(&c.to_string()).is_none()).unwrap_or('?');
                bail!(
                    "the file is in {}, which cannot hold `{misfit}` (U+{:04X})",
                    self.name(),
                    u32::from(misfit)
                )
            }
        }
    }

    /// Decodes a byte at a time, because re-encoding need not give the original bytes.
    fn byte_offsets(self, body: &[u8], ascending: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let (mut read, mut decoded) = (0, 0);
        ascending
            .map(|wanted| {
                while decoded < wanted && read < body.len() {
                    decoded += decoder.decode_to_utf8(&body[read..=read], &mut [0; 32], false).2;
                    read += 1;
                }
                // An invalid sequence is reported together with the ASCII byte that ends it.
                read - usize::from(decoded > wanted)
            })
            .collect()
    }
}

/// The bytes of a text file once it reads as `text`. Only those that must change do.
pub fn rewritten(bytes: &[u8], text: &str) -> Option<Result<Vec<u8>>> {
    let charset = Charset::detect(bytes)?;
    if charset.is_utf8() && charset.bom_length == 0 && str::from_utf8(bytes).is_ok() {
        return Some(Ok(text.into()));
    }
    let old = charset.decode(bytes);
    Some(charset.splice(bytes, &old, &edits::tighten(&old, &super::diff::lines(&old, text))))
}

/// Text in whatever encoding it has; `None` for binary data.
pub fn decode(bytes: &[u8]) -> Option<String> {
    decode_declared(bytes, None)
}

/// Like `decode`, without a copy if the bytes are plain UTF-8.
pub fn decode_owned(bytes: Vec<u8>) -> Option<String> {
    let charset = Charset::detect(&bytes)?;
    if !charset.is_utf8() || charset.bom_length > 0 {
        return Some(charset.decode(&bytes));
    }
    Some(String::from_utf8(bytes).unwrap_or_else(|invalid| charset.decode(invalid.as_bytes())))
}

/// Like `decode`, but only a BOM overrules the encoding that the source has `declared`.
pub fn decode_declared(bytes: &[u8], declared: Option<&'static Encoding>) -> Option<String> {
    match declared {
        Some(encoding) => Some(encoding.decode(bytes).0.into_owned()),
        None => Charset::detect(bytes).map(|charset| charset.decode(bytes)),
    }
}

/// Like `decode`, but shows binary data too, as UTF-8 with replacement characters.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned())
}

/// Whether an editor could show `bytes` as `text`, perhaps in another encoding than we detect.
///
/// It is true only if some encoding gives exactly that text, so an unsaved edit makes it false.
pub fn could_decode_to(bytes: &[u8], text: &str) -> bool {
    // The usual cases need no decoded copy.
    match str::from_utf8(bytes) {
        Ok(plain) if may_load_as(plain, text) => return true,
        Ok(plain) if !plain.starts_with('\u{feff}') && !plain.contains('\0') => return false,
        _ => {}
    }
    let detected = decode_lossy(bytes);
    if may_load_as(&detected, text) {
        return true;
    }
    if str::from_utf8(bytes).is_ok() {
        return false;
    }
    // Trying the first line that differs spares decoding a large file many times.
    let mut lines = bytes.split(|&byte| byte == b'\n').zip(detected.lines().zip(text.lines()));
    let Some((raw_line, (_, shown_line))) = lines.find(|(_, (ours, shown))| ours != shown) else {
        return false;
    };
    let raw_line = raw_line.strip_suffix(b"\r").unwrap_or(raw_line);
    let fits = |decode: &dyn Fn(&[u8]) -> Cow<'_, str>| {
        decode(raw_line) == shown_line && may_load_as(&decode(bytes), text)
    };
    // Vim falls back to true Latin-1, which the Encoding Standard lacks.
    fits(&encoding_rs::mem::decode_latin1)
        || CODE_PAGES.iter().any(|encoding| fits(&|bytes| encoding.decode(bytes).0))
}

/// Every multi-byte encoding and Windows code page. The other single-byte encodings mostly
/// rearrange the same letters, so they would make a changed letter look unchanged.
static CODE_PAGES: LazyLock<Vec<&Encoding>> = LazyLock::new(|| {
    (0..=u16::MAX)
        .filter_map(codepage::to_encoding)
        .filter(|encoding| encoding.is_ascii_compatible())
        .filter(|encoding| !encoding.is_single_byte() || encoding.name().starts_with("windows"))
        .collect()
});

/// One damaged character does not make a UTF-8 file Latin-1.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    if str::from_utf8(bytes).is_ok() {
        return true;
    }
    let (mut valid, mut invalid) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }
    valid >= 4 * invalid
}

/// UTF-16 without a BOM shows as printable ASCII with a zero in every other byte.
fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let fits = |unit: fn([u8; 2]) -> u16| {
        let units = || start.as_chunks().0.iter().map(|&pair| unit(pair));
        let is_control = |unit: u16| unit < 32 && ![9, 10, 13].contains(&unit);
        !units().any(is_control) && units().filter(|&unit| unit < 127).count() * 4 > start.len()
    };
    if !start.len().is_multiple_of(2) {
        None
    } else if fits(u16::from_le_bytes) {
        Some(UTF_16LE)
    } else {
        fits(u16::from_be_bytes).then_some(UTF_16BE)
    }
}

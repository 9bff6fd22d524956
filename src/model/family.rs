//! Infers from a model's name which request fields it accepts, whoever serves it.

pub type Version = (u32, u32);

/// A name without a version is taken for the newest.
const NEWEST: Version = (u32::MAX, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Claude(Version),
    Gpt(Version),
    /// o1, o3 and o4.
    OSeries,
    Other,
}

impl Family {
    pub fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        let bare = name.rsplit('/').next().unwrap_or_default();
        if let Some((_, rest)) = bare.split_once("claude") {
            return Self::Claude(version_in(rest, &['-', '.']).unwrap_or(NEWEST));
        }
        let numbered = bare.split_once("gpt-").map(|(_, rest)| rest);
        match numbered.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            // Azure writes 3.5 as 35.
            Some(rest) if rest.starts_with("35") => Self::Gpt((3, 5)),
            Some(rest) => version_in(rest, &['.']).map_or(Self::Other, Self::Gpt),
            None if ["o1", "o3", "o4"].contains(&bare.split('-').next().unwrap_or_default()) => {
                Self::OSeries
            }
            None => Self::Other,
        }
    }

    /// Whether this is one of OpenAI's reasoning models, which take `max_completion_tokens`, and no
    /// temperature while they reason.
    pub fn is_openai_reasoner(self) -> bool {
        matches!(self, Self::OSeries | Self::Gpt((5.., _)))
    }
}

fn version_in(text: &str, separators: &[char]) -> Option<Version> {
    fn number(text: &str) -> Option<(u32, &str)> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        // A number of more than two digits is a date.
        let digits = Some(&text[..text.len() - rest.len()]).filter(|digits| digits.len() <= 2)?;
        Some((digits.parse().ok()?, rest))
    }
    let (major, rest) = number(&text[text.find(|c: char| c.is_ascii_digit())?..])?;
    let minor = rest.strip_prefix(separators).and_then(number);
    Some((major, minor.map_or(0, |(minor, _)| minor)))
}

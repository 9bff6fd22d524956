//! The settings of WebSearch.

#[derive(Clone, Debug, Default)]
pub struct SearchSettings {
    pub service: SearchService,
    pub url: Option<String>,
    pub api_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SearchService {
    /// The default, because it needs neither a key nor a server of one's own.
    #[default]
    Tavily,
    Brave,
    Searxng,
}

impl SearchService {
    pub const CHOICES: &[(&str, Self)] =
        &[("tavily", Self::Tavily), ("brave", Self::Brave), ("searxng", Self::Searxng)];

    pub fn name(self) -> &'static str {
        ["Tavily", "Brave", "SearXNG"][self as usize]
    }
}

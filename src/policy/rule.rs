//! Parses and matches permission rules, which are written `Tool` or `Tool(argument)`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use globset::{GlobBuilder, GlobMatcher};

use super::{Files, Places, Target};
use crate::config::RuleText;
use crate::text;

const PATH_TOOLS: &[&str] =
    &["read", "write", "glob", "grep", "notebookedit", "save", "applypatch", "move", "delete"];
/// Things that a rule can name and that are not tools.
const PSEUDO_TOOLS: &[&str] = &["Save", "Unsandboxed", "LanguageServer", NETWORK];
/// The name of the rules that judge a sandboxed command's connections.
pub const NETWORK: &str = "Network";

#[derive(Clone, Debug)]
pub struct Rule {
    pub text: String,
    origin: String,
    /// The tool's name in lower case, which may hold `*`.
    tool: String,
    argument: Option<String>,
    paths: Vec<PathPattern>,
    /// Whether it is an ask or deny rule. Those match in cases of doubt.
    restricts: bool,
}

#[derive(Clone, Debug)]
struct PathPattern {
    base: PathBuf,
    /// `None` for the base and all below it.
    below: Option<GlobMatcher>,
}

impl Rule {
    pub fn parse(
        rule: &RuleText,
        restricts: bool,
        places: &Places,
        files: &dyn Files,
    ) -> Result<Self> {
        let text = rule.text.trim();
        let (tool, argument) = match text.split_once('(') {
            None => (text, None),
            Some((tool, rest)) => {
                let argument = rest
                    .strip_suffix(')')
                    .with_context(|| format!("lacks its closing `)`. Did you mean `{text})`?"))?;
                ensure!(
                    !argument.trim().is_empty(),
                    "has empty parentheses. Did you mean `{tool}`?"
                );
                (tool.trim(), Some(argument.trim()))
            }
        };
        if tool.is_empty() || !tool.chars().all(|c| c.is_alphanumeric() || "_-*.".contains(c)) {
            let guess = text
                .split_once(' ')
                .filter(|(first, _)| first.eq_ignore_ascii_case("bash"))
                .map_or(text, |(_, rest)| rest);
            bail!("must be `Tool` or `Tool(argument)`. Did you mean `Bash({guess})`?");
        }
        let tool = match tool.to_lowercase() {
            edit if edit == "edit" => "write".to_owned(),
            other => other,
        };
        let mut argument = argument.filter(|argument| *argument != "*").map(str::to_owned);
        let mut paths = Vec::new();
        if let Some(argument) = &mut argument {
            if PATH_TOOLS.contains(&tool.as_str()) {
                paths = path_patterns(
                    argument,
                    restricts,
                    &places.levels_above(rule.levels_up),
                    files,
                )?;
            } else if let Some(name) =
                ["WebFetch", NETWORK].iter().find(|it| it.eq_ignore_ascii_case(&tool))
            {
                *argument = host_pattern(argument, name)?;
            } else if let Some(prefix) = argument.strip_suffix(":*").filter(|_| tool == "bash") {
                *argument = format!("{prefix} *");
            }
        }
        Ok(Self {
            text: text.to_owned(),
            origin: rule.origin.clone(),
            tool,
            argument,
            paths,
            restricts,
        })
    }

    pub(super) fn ensure_tool_exists(&self, tools: &[&str]) -> Result<()> {
        let names = || tools.iter().chain(PSEUDO_TOOLS).copied();
        let known = self.tool.starts_with("mcp__") || names().any(|name| self.names(name));
        ensure!(known, "names no tool.{}", text::suggestion(&self.tool, names()));
        Ok(())
    }

    pub(super) fn describe(&self) -> String {
        format!("rule {} from {}", self.text, self.origin)
    }

    pub(super) fn has_argument(&self) -> bool {
        self.argument.is_some()
    }

    pub(super) fn argument(&self) -> Option<&str> {
        self.argument.as_deref()
    }

    pub(super) fn names(&self, tool: &str) -> bool {
        names_tool(&self.tool, tool)
    }

    pub(super) fn covers_use(&self, tool: &str, subject: &str) -> bool {
        self.names(tool) && self.argument.as_ref().is_none_or(|pattern| wildcard(pattern, subject))
    }

    pub(super) fn covers_path(&self, tool: &str, target: &Target) -> bool {
        let matches =
            |path: &Path| self.paths.iter().any(|pattern| pattern.matches(path, self.restricts));
        self.names(tool)
            && (self.argument.is_none()
                || matches(&target.real)
                || self.restricts && matches(&target.named))
    }

    pub(super) fn covers_host(&self, tool: &str, host: &str, private: bool) -> bool {
        (self.names("WebFetch") || self.names(tool)) && self.matches_host(host, private)
    }

    /// `host` may end in a port. A private address is allowed only by a rule that names it without
    /// wildcards.
    pub(super) fn matches_host(&self, host: &str, private: bool) -> bool {
        let name = host
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(host, |(name, _)| name);
        let matches = |pattern: &String| match (private && !self.restricts, pattern.contains('*')) {
            (true, true) => false,
            // A public name that resolves to a private address needs its port spelled out.
            (true, false) => {
                pattern == host
                    || pattern == name
                        && (name == "localhost"
                            || name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok())
            }
            _ => {
                wildcard(pattern, host)
                    || wildcard(pattern, name)
                    || self.restricts && name.ends_with(&format!(".{pattern}"))
            }
        };
        self.argument.as_ref().map_or(self.restricts || !private, matches)
    }
}

impl PathPattern {
    fn matches(&self, path: &Path, with_contents: bool) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|relative| match &self.below {
            None => true,
            Some(glob) if with_contents => {
                relative.ancestors().any(|part| !part.as_os_str().is_empty() && glob.is_match(part))
            }
            Some(glob) => glob.is_match(relative),
        })
    }
}

/// As in `.gitignore`, a pattern without a slash matches at any depth.
fn path_patterns(
    pattern: &str,
    restricts: bool,
    places: &Places,
    files: &dyn Files,
) -> Result<Vec<PathPattern>> {
    let floating =
        !pattern.trim_end_matches('/').contains('/') && !matches!(pattern, "." | "./" | "~" | "~/");
    let pattern = if floating { format!("**/{pattern}") } else { pattern.to_owned() };
    let (starts, pattern) =
        match pattern.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => (vec![places.home.clone()], rest),
            None if pattern.starts_with('/') => (vec![PathBuf::from("/")], pattern.as_str()),
            None => (
                places
                    .roots
                    .iter()
                    .chain(places.former_roots.iter().filter(|_| restricts))
                    .cloned()
                    .collect(),
                pattern.as_str(),
            ),
        };
    let parts: Vec<&str> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let (fixed, varying) = parts.split_at(
        parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])).count(),
    );
    let below = match varying {
        [] | ["**"] => None,
        _ => {
            let glob = GlobBuilder::new(&varying.join("/"))
                .literal_separator(true)
                .case_insensitive(restricts)
                .build();
            Some(
                glob.map_err(|error| anyhow::anyhow!("has an invalid glob: {}", error.kind()))?
                    .compile_matcher(),
            )
        }
    };
    let mut bases = Vec::new();
    for start in &starts {
        let base = start.join(fixed.join("/"));
        // A link in the repository must not widen what an allow rule covers.
        if restricts || !places.roots.contains(start) || fixed.contains(&"..") {
            bases.push(files.real(&base));
        }
        bases.push(base);
    }
    Ok(bases.into_iter().map(|base| PathPattern { base, below: below.clone() }).collect())
}

fn host_pattern(pattern: &str, tool: &str) -> Result<String> {
    let host = pattern.trim_start_matches("domain:").to_lowercase();
    if host.contains('/') {
        let guess =
            host.split("://").last().and_then(|rest| rest.split('/').next()).unwrap_or_default();
        bail!("must name a host. Did you mean `{tool}({guess})`?");
    }
    let host = host.trim_end_matches('.');
    Ok(url::Host::parse(host).map_or_else(|_| host.to_owned(), |parsed| parsed.to_string()))
}

/// `*` matches any text, and `mcp__server` stands for all of that server's tools.
pub fn names_tool(pattern: &str, tool: &str) -> bool {
    let (pattern, tool) = (pattern.to_lowercase(), tool.to_lowercase());
    let is_server = pattern.strip_prefix("mcp__").is_some_and(|server| !server.contains("__"));
    is_server && tool.strip_prefix(&pattern).is_some_and(|rest| rest.starts_with("__"))
        || wildcard(&pattern, &tool)
}

/// A pattern that matches only `text`.
pub fn literal(text: &str) -> String {
    text.trim().replace('\\', "\\\\").replace('*', "\\*")
}

/// `*` matches any text; `\*` and `\\` stand for themselves.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let mut pieces = vec![String::new()];
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        let last = pieces.len() - 1;
        match c {
            '\\' => {
                pieces[last].push(chars.next_if(|next| matches!(next, '*' | '\\')).unwrap_or(c))
            }
            '*' => pieces.push(String::new()),
            _ => pieces[last].push(c),
        }
    }
    let [first, middle @ .., last] = &pieces[..] else { return pieces[0] == text };
    let inner = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    inner.is_some_and(|inner| {
        middle
            .iter()
            .try_fold(inner, |rest, piece| Some(rest.split_once(piece.as_str())?.1))
            .is_some()
    })
}

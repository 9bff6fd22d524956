//! Masks text that only people read, such as a log or an error message.

use std::sync::LazyLock;

use regex::Regex;

use super::masking::{self, PLAIN_MASK};

/// Masks the known secrets and token shapes, without names.
pub fn mask_in_message(text: &str) -> String {
    masking::replace(text, |_| Some(PLAIN_MASK.to_owned())).into_owned()
}

/// Also masks whatever looks like a credential. For logs, where masking too much does no harm.
pub fn mask_credentials(text: &str) -> String {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#"(?:"[^"]*"|'[^']*'|[^ \t\n"'&;]+)"#;
        let name = "(?:secret|token|passw(?:or)?d|api[_-]?key|access[_-]?key|credential|signature)";
        let patterns = [
            format!(r#"(?P<a>(?i-u:{name}[a-z0-9_]*)["']?[ ]*[=:][ ]*){value}"#),
            format!(
                r"(?P<b>(?i-u:--[a-z-]*{name}[ ]+|bearer[ ]+|authorization:[ ]*basic[ ]+|[?&]key=)){value}"
            ),
            r"(?P<c>://[^/:@ ]*:)[^/@ ]+(?P<e>@)".to_owned(),
            r#"(?P<d> (?:-u|--user)[ ]+["']?[^: ]+:)[^ "']+"#.to_owned(),
            r"(?-u:\b)(?:sk-|gh[pousr]_|github_pat_|xox[abp]-|AKIA|AIza|glpat-)[A-Za-z0-9_-]{12,}"
                .to_owned(),
        ];
        Regex::new(&patterns.join("|")).expect("the pattern is a constant")
    });
    let text = mask_in_message(text);
    // Most targets are plain paths and commands, which need not pay for compiling the pattern.
    let lower = text.to_lowercase();
    let hints = [
        "secret",
        "token",
        "passw",
        "key",
        "credential",
        "signature",
        "bearer",
        "basic",
        " -u",
        "--user",
    ];
    let prefixes = [
        "sk-",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "github_pat_",
        "xox",
        "akia",
        "aiza",
        "glpat-",
    ];
    let may_hold_login = lower.contains("://") && lower.contains('@');
    if !may_hold_login && !hints.iter().chain(&prefixes).any(|hint| lower.contains(hint)) {
        return text;
    }
    PATTERN.replace_all(&text, format!("${{a}}${{b}}${{c}}${{d}}{PLAIN_MASK}${{e}}")).into_owned()
}

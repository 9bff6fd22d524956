//! Which files hold secrets, and which values in them are secret.

use serde_json::Value;

use super::known::{self, KEY_LINE, Secret};
use super::values::{Secrecy, is_random};

/// Folders and files below the home folder that hold credentials.
pub const CREDENTIAL_PLACES: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".password-store",
    ".config/gcloud",
    ".config/gh",
    ".local/share/keyrings",
    "Library/Keychains",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".vault-token",
    ".terraform.d/credentials.tfrc.json",
    ".config/glab-cli",
    ".config/op",
    ".config/rclone",
    // Other agents' logins.
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".config/github-copilot",
    ".local/share/opencode/auth.json",
    // Browsers' cookies and passwords.
    ".mozilla/firefox",
    ".config/google-chrome",
    ".config/chromium",
    ".config/microsoft-edge",
    ".config/BraveSoftware",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
    // A shell remembers the secrets that were typed into it.
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
    ".psql_history",
    ".mysql_history",
];

/// The files in those places whose values a command could come by in another way.
pub const HOME_FILES: &[&str] = &[
    ".env",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".yarnrc.yml",
];
const SETTINGS_FILES: &[&str] = &[
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pypirc",
    "pip.conf",
    ".mcp.json",
    "auth.json",
    ".my.cnf",
    ".s3cfg",
    "gradle.properties",
];
const SETTINGS_EXTENSIONS: &[&str] =
    &["json", "yaml", "yml", "toml", "ini", "conf", "cfg", "properties", "tfvars", "txt"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// Any value that could be a key is taken for one.
    Secrets,
    /// Only a value with a secret's name is.
    Settings,
}

impl FileKind {
    /// `is_guarded` tells whether a rule keeps the file from being read.
    pub fn of(name: &str, is_guarded: impl FnOnce() -> bool) -> Option<Self> {
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let has_settings = extension.is_empty() || SETTINGS_EXTENSIONS.contains(&extension);
        let is_named_so = ["secrets", ".secrets", "secret", "credentials"].contains(&stem);
        match () {
            () if has_secret_name(name) || name == ".dev.vars" => Some(Self::Secrets),
            () if has_settings && is_named_so => Some(Self::Secrets),
            // A rule may only spare the model a large file.
            () if has_settings && !name.contains("lock") && is_guarded() => Some(Self::Settings),
            () if SETTINGS_FILES.contains(&name) || extension == "tfvars" => Some(Self::Settings),
            () => None,
        }
    }
}

/// Whether reading a file of this name must ask.
pub fn has_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let ends_with = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    let is_secret = [".envrc", ".netrc", ".pgpass", ".git-credentials", "credentials.json"]
        .contains(&name.as_str())
        || [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"]
            .iter()
            .any(|start| name.starts_with(start))
        || ends_with(&[".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk"]);
    is_secret && !ends_with(&[".example", ".sample", ".template", ".dist", ".pub"])
}

/// From now on, the secret values in `text` are masked.
pub fn learn_file(name: &str, text: &str, kind: FileKind) {
    let mut settings = Vec::new();
    match serde_json::from_str(text) {
        Ok(json @ Value::Object(_)) => add_json_settings("", json, &mut settings),
        _ if name == ".netrc" => {
            let words: Vec<&str> = text.split_whitespace().collect();
            settings.extend(
                words
                    .windows(2)
                    .filter(|pair| pair[0] == "password")
                    .map(|pair| (pair[0].to_owned(), pair[1].to_owned())),
            );
        }
        _ if name == ".pgpass" => {
            settings.extend(text.lines().filter_map(|line| {
                Some(("password".to_owned(), line.splitn(5, ':').nth(4)?.to_owned()))
            }));
        }
        // A file of certificates is public.
        _ if text.contains("-----BEGIN")
            && !text.contains("PRIVATE KEY")
            && !text.lines().any(|line| setting_in(line).is_some()) => {}
        _ => {
            for line in text.lines().map(str::trim) {
                match setting_in(line) {
                    Some(setting) => settings.push(setting),
                    None if line.contains("://") => {
                        settings.push(("address".to_owned(), line.to_owned()))
                    }
                    None if kind == FileKind::Secrets
                        && !line.contains(' ')
                        && is_random(line.as_bytes()) =>
                    {
                        known::add([Secret::new(KEY_LINE, line.trim_matches(['"', '\'']))])
                    }
                    None => {}
                }
            }
        }
    }
    let of_setting =
        |(name, value): &(String, String)| Secret::all_in(name, value, kind == FileKind::Secrets);
    let mut secrets: Vec<Secret> = settings.iter().flat_map(of_setting).collect();
    // A password that is also the database's name, or the user's, is likely the project's name too.
    let ordinary: Vec<&String> =
        settings.iter().filter(|it| of_setting(it).is_empty()).map(|(_, value)| value).collect();
    for secret in secrets.iter_mut().filter(|it| !is_random(it.value().as_bytes())) {
        if ordinary.iter().any(|value| *value == secret.value()) {
            secret.secrecy = Secrecy::AfterName;
        }
    }
    known::add(secrets);
}

fn add_json_settings(name: &str, json: Value, settings: &mut Vec<(String, String)>) {
    match json {
        Value::String(value) => settings.push((name.to_owned(), value)),
        Value::Array(items) => {
            items.into_iter().for_each(|item| add_json_settings(name, item, settings))
        }
        Value::Object(fields) => {
            fields.into_iter().for_each(|(name, item)| add_json_settings(&name, item, settings))
        }
        _ => {}
    }
}

/// The name and value of a line of a shell, INI, TOML or YAML file. A line that is commented out counts too.
fn setting_in(line: &str) -> Option<(String, String)> {
    let at = [line.find('='), line.find(": ")].into_iter().flatten().min()?;
    let (name, rest) = (line[..at].split_whitespace().last()?, line[at + 1..].trim());
    let value = match rest.chars().next().filter(|first| "\"'`".contains(*first)) {
        Some(quote) => {
            let inner = &rest[1..];
            let mut ends =
                inner.match_indices(quote).filter(|(end, _)| !inner[..*end].ends_with('\\'));
            inner[..ends.next().map_or(inner.len(), |(end, _)| end)].replace("\\\"", "\"")
        }
        None => rest.split(" #").next().unwrap_or_default().trim_end().to_owned(),
    };
    // Base64 may end in equals signs, and an address may have one in its query.
    let is_setting = !value.trim_matches('=').is_empty() && !name.contains("://");
    is_setting.then(|| (name.trim_matches(['"', '\'', '#']).to_owned(), value))
}

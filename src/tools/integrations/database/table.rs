//! A table as either database describes it, and what must be left out of that.

/// These mark a column as secret if they occur anywhere in its name, ignoring separators.
const SECRET_PARTS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "passhash",
    "pwhash",
    "pwd",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "authkey",
    "privatekey",
    "signingkey",
    "sessionkey",
    "encryptionkey",
    "密码",
    "密碼",
    "密钥",
    "口令",
    "令牌",
];
/// These count only as whole words, since `passenger` and `basalt` are harmless.
const SECRET_WORDS: &[&str] = &["pass", "pw", "salt", "otp", "totp", "jwt"];

#[derive(Default)]
pub struct Table {
    pub name: String,
    /// `table`, `view` and so on.
    pub kind: String,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    /// Why the columns are unknown.
    pub problem: Option<&'static str>,
}

pub struct Column {
    pub name: String,
    pub data_type: String,
    pub not_null: bool,
}

/// A key or an index.
pub struct Key {
    pub kind: KeyKind,
    /// `None` stands for an expression.
    pub columns: Vec<Option<String>>,
    /// SQL that may name more columns. It is never shown, because it can hold values.
    pub expressions: String,
}

pub enum KeyKind {
    Primary,
    Foreign { table: String, columns: Vec<String> },
    Index { name: String, unique: bool, partial: bool },
}

#[derive(Clone, Copy, Default)]
pub struct LeftOut {
    pub columns: usize,
    pub keys: usize,
}

impl Table {
    /// Removes the secret columns, and every key that uses one. The whole key goes, because its
    /// name often repeats the column's, and its other columns alone are not unique.
    pub fn remove_secrets(&mut self) -> LeftOut {
        let hidden: Vec<Column> =
            self.columns.extract_if(.., |column| suggests_secret(&column.name)).collect();
        let reveals = |key: &mut Key| {
            let referenced = if let KeyKind::Foreign { columns, .. } = &key.kind {
                columns.as_slice()
            } else {
                &[]
            };
            key.columns.iter().flatten().chain(referenced).any(|name| suggests_secret(name))
                || hidden.iter().any(|column| mentions(&key.expressions, &column.name))
        };
        LeftOut { columns: hidden.len(), keys: self.keys.extract_if(.., reveals).count() }
    }
}

fn suggests_secret(name: &str) -> bool {
    let mut spaced = String::new();
    let mut follows_small_letter = false;
    for character in name.chars() {
        if follows_small_letter && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphabetic() { character } else { ' ' });
        follows_small_letter = character.is_lowercase();
    }
    let spaced = spaced.to_lowercase().replace("secretary", "");
    let joined = spaced.replace(' ', "");
    SECRET_PARTS.iter().any(|part| joined.contains(part))
        || spaced.split(' ').any(|word| SECRET_WORDS.contains(&word))
}

fn mentions(sql: &str, column: &str) -> bool {
    // Quotes inside a name are doubled in SQL.
    let plain = |text: &str| text.to_lowercase().replace("\"\"", "\"").replace("``", "`");
    let (sql, column) = (plain(sql), plain(column));
    let in_name = |character: char| character.is_alphanumeric() || character == '_';
    sql.match_indices(&column).any(|(at, _)| {
        !sql[..at].ends_with(in_name) && !sql[at + column.len()..].starts_with(in_name)
    })
}

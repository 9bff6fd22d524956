//! Tells a secret from an ordinary value, by its name and by its looks.

use std::path::Path;

/// A name that holds one of these anywhere is a secret's.
const SECRET_PARTS: &[&str] =
    &["secret", "passw", "passphrase", "token", "apikey", "credential", "extraheader"];
/// As whole words, these mostly name a secret.
const SECRET_WORDS: &str =
    "key keys auth authorization pass pwd pw pat salt dsn private cookie signature webhook license";
/// As the last word, these say that the value only describes something, as in `TOKEN_FILE`.
const HARMLESS_WORDS: &str = "env environment name names host hostname domain port user username email region zone tz \
    lang locale level mode dir folder path file sock module class backend driver version bucket model db database \
    schema table queue prefix type algorithm alg enabled ttl timeout expiry length helper command parallelism \
    header tokenizer";
/// Stock passwords are everywhere in code, so masking them would hide much and protect nothing.
const STOCK_VALUES: &str = "password passwd pass pwd secret changeme changeit example postgres postgresql mysql mariadb \
    redis mongo mongodb rabbitmq minioadmin admin root guest user test testing dummy default development production \
    staging localhost placeholder token your_password yourpassword mypassword x-oauth-basic";
const NON_VALUES: &str = "true false yes no on off null none nil undefined";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    None,
    /// It is masked only where it follows its name, since it may be an ordinary word elsewhere.
    AfterName,
    Everywhere,
}

/// `is_in_secret_file` makes any value suspect that could be a key.
pub fn secrecy(name: &str, value: &str, is_in_secret_file: bool) -> Secrecy {
    let words = words_of(name);
    let is_version =
        value.contains('.') && value.chars().all(|c| c.is_ascii_digit() || "^~<>=.* ".contains(c));
    let is_number = value.chars().all(|c| c.is_ascii_digit() || ".,-".contains(c));
    if value.len() < 4
        || is_version
        || is_among(&value.to_lowercase(), NON_VALUES)
        || is_reference(value)
        || is_path(value)
    {
        return Secrecy::None;
    }
    let is_header = words.concat() == "extraheader"
        || value.starts_with("Bearer ")
        || value.starts_with("Basic ");
    let is_generated =
        value.len() >= 20 && is_random(value.as_bytes()) && !value.contains(['.', ' ']);
    let is_described = !is_header
        && !is_generated
        && words.last().is_some_and(|word| is_among(word, HARMLESS_WORDS));
    let is_plain_words =
        value.len() < 16 && value.chars().all(|c| c.is_alphabetic() || "._- ".contains(c));
    let is_secret_name = !is_described
        && (SECRET_PARTS.iter().any(|part| words.concat().contains(part))
            || words.iter().any(|word| is_among(word, SECRET_WORDS))
                && (is_in_secret_file || !is_plain_words));
    let could_be_key = || {
        let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.len() >= 8;
        let is_address = value.contains('.')
            && value
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-:@,_".contains(c));
        !is_number && !is_address && !value.contains(' ') && (is_mixed || value.len() >= 16)
    };
    match () {
        () if is_header && is_in_secret_file => Secrecy::Everywhere,
        () if value.contains("://") && !value.contains(['"', ' ']) => Secrecy::None,
        () if is_secret_name && is_number && value.len() < 6 => Secrecy::None,
        () if is_secret_name
            && (value.len() < 6 || is_stock(value) || is_number && value.len() < 10) =>
        {
            Secrecy::AfterName
        }
        () if is_secret_name => Secrecy::Everywhere,
        () if is_in_secret_file && !is_described && !is_stock(value) && could_be_key() => {
            Secrecy::Everywhere
        }
        () => Secrecy::None,
    }
}

pub fn is_stock(value: &str) -> bool {
    is_among(&value.to_lowercase(), STOCK_VALUES)
}

/// Such as `${TOKEN}`, `<your key>` or `xxxx`, which stands for a value.
pub fn is_reference(value: &str) -> bool {
    let is_variable = value
        .strip_prefix('$')
        .is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'));
    let is_bracketed = [("{", "}"), ("<", ">"), ("[", "]")]
        .iter()
        .any(|(open, close)| value.starts_with(open) && value.ends_with(close));
    is_variable
        || is_bracketed && !value.contains('"')
        || ["${", "$(", "%(", "#{", "{{"].iter().any(|opening| value.contains(opening))
        || value.chars().all(|c| "*xX.%s".contains(c))
}

/// Whether it changes between digits, small letters and capitals as often as generated text does.
pub fn is_random(text: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let classes = text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(class);
    let changes = classes.clone().zip(classes.skip(1)).filter(|(a, b)| a != b).count();
    text.len() >= 12
        && changes * 4 >= text.len()
        && (text.iter().any(u8::is_ascii_digit) || changes * 5 >= text.len() * 2)
}

/// Whether a few bytes of a secret are unlikely to stand anywhere else.
pub fn is_telltale(piece: &[u8]) -> bool {
    let class =
        |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase(), byte.is_ascii_lowercase());
    let changes = piece.windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
    let is_word = |byte: &u8| byte.is_ascii_graphic() && !b"-_.:".contains(byte);
    piece.iter().all(is_word) && changes >= if piece.iter().any(u8::is_ascii_digit) { 3 } else { 5 }
}

fn is_path(value: &str) -> bool {
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (!is_random(value.as_bytes()) || Path::new(value).exists())
}

/// In lower case, from `SNAKE_CASE`, `kebab-case` or `camelCase`.
fn words_of(name: &str) -> Vec<String> {
    let parts = name.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    let words = parts.filter(|part| part[0].is_ascii_alphabetic());
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

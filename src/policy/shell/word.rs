//! What a shell word stands for, as far as that can be known without running anything.

use tree_sitter::Node;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    /// The word without its quotes. An expansion stays as it was written.
    pub text: String,
    /// Its value is known only when the command runs.
    pub dynamic: bool,
    /// It holds an unquoted `*`, `?` or `[`.
    pub glob: bool,
    /// It starts with `~` or `$HOME`, which `text` spells as `~`.
    pub in_home: bool,
}

impl Word {
    pub fn fixed(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    /// Arguments that another program supplies.
    pub fn unknown() -> Self {
        Self { text: "$…".to_owned(), dynamic: true, ..Self::default() }
    }

    pub fn of(node: Node, source: &str) -> Self {
        let mut word = Self::default();
        word.push(node, source);
        let written = &source[node.byte_range()];
        let braces = written.contains('{') && (written.contains(',') || written.contains(".."));
        word.dynamic |= braces && !matches!(node.kind(), "string" | "raw_string");
        if written.starts_with('~') {
            word.in_home = written == "~" || written.starts_with("~/");
            word.dynamic |= !word.in_home;
        }
        word
    }

    pub fn is_known(&self) -> bool {
        !self.dynamic && !self.glob
    }

    pub fn is_flag(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with('-')
    }

    fn push(&mut self, node: Node, source: &str) {
        let written = &source[node.byte_range()];
        match node.kind() {
            "word" | "number" | "variable_name" | "test_operator" | "==" | "=~" => {
                self.push_unquoted(written)
            }
            "raw_string" => self.text.push_str(written.trim_matches('\'')),
            "ansi_c_string" if !written.contains('\\') => {
                self.text.push_str(written[1..].trim_matches('\''))
            }
            "concatenation" | "command_name" => {
                node.children(&mut node.walk()).for_each(|part| self.push(part, source))
            }
            "string" => {
                let end = node.end_byte().saturating_sub(1);
                let mut at = node.start_byte() + 1;
                for part in node
                    .named_children(&mut node.walk())
                    .filter(|part| part.kind() != "string_content")
                {
                    self.push_quoted(source.get(at..part.start_byte()).unwrap_or_default());
                    self.push(part, source);
                    at = part.end_byte();
                }
                self.push_quoted(source.get(at..end).unwrap_or_default());
            }
            _ if self.text.is_empty() && matches!(written, "$HOME" | "${HOME}") => {
                self.in_home = true;
                self.text.push('~');
            }
            _ => {
                self.dynamic = true;
                self.text.push_str(written);
            }
        }
    }

    fn push_unquoted(&mut self, written: &str) {
        let mut chars = written.chars();
        while let Some(c) = chars.next() {
            self.glob |= matches!(c, '*' | '?' | '[') && written != "[";
            self.dynamic |= matches!(c, '$' | '`');
            self.text.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
    }

    fn push_quoted(&mut self, written: &str) {
        let mut chars = written.chars().peekable();
        while let Some(c) = chars.next() {
            match chars.next_if(|next| c == '\\' && matches!(next, '$' | '`' | '"' | '\\' | '\n')) {
                Some('\n') => {}
                escaped => self.text.push(escaped.unwrap_or(c)),
            }
        }
    }
}

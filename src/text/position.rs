//! The one place where lines and columns become offsets.

use ropey::Rope;

use super::endings::{first_lone_cr, lone_cr_to_lf};

/// The unit in which columns are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    Utf8,
    #[default]
    Utf16,
    Utf32,
}

/// How an editor counts lines and columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counting {
    pub unit: Unit,
    /// LSP says that it does, but Neovim, Helix and Emacs take such a CR for a part of its line.
    pub lone_cr_ends_line: bool,
}

impl Counting {
    /// A text with the same offsets, in which an LF ends each line that the editor counts.
    pub fn lines_of(self, text: &Rope) -> Rope {
        if !self.lone_cr_ends_line || !text.chunks().any(|chunk| first_lone_cr(chunk).is_some()) {
            return text.clone();
        }
        lone_cr_to_lf(&String::from(text)).into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The char index of `position`. Past the end of a line or of the text means that end.
pub fn to_char(text: &Rope, position: Position, unit: Unit) -> usize {
    if position.line >= text.len_lines() {
        return text.len_chars();
    }
    let line = text.line(position.line);
    let (column, width) = match unit {
        Unit::Utf8 => (line.byte_to_char(position.column.min(line.len_bytes())), line.len_bytes()),
        Unit::Utf16 => {
            (line.utf16_cu_to_char(position.column.min(line.len_utf16_cu())), line.len_utf16_cu())
        }
        Unit::Utf32 => (position.column, line.len_chars()),
    };
    // In a file of mixed line endings, the user can type between a CR and its LF.
    let is_before_lf = position.column < width;
    let mut length = line.len_chars();
    if length > 0 && line.char(length - 1) == '\n' {
        length -= 1;
        length -= usize::from(!is_before_lf && length > 0 && line.char(length - 1) == '\r');
    }
    text.line_to_char(position.line) + column.min(length)
}

pub fn from_byte(text: &Rope, byte: usize, unit: Unit) -> Position {
    let char = text.byte_to_char(byte);
    let line = text.char_to_line(char);
    let before = text.slice(text.line_to_char(line)..char);
    let column = match unit {
        Unit::Utf8 => before.len_bytes(),
        Unit::Utf16 => before.len_utf16_cu(),
        Unit::Utf32 => before.len_chars(),
    };
    Position { line, column }
}

/// The zero-based line that holds `byte`.
pub fn line_of(text: &str, byte: usize) -> usize {
    text.as_bytes()[..byte].iter().filter(|&&b| b == b'\n').count()
}

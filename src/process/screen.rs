//! Interprets cursor movement as a terminal would, so that overwritten progress output is dropped
//! before the rest is truncated.

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// How much of the latest output can still be drawn over.
const REACH_BYTES: usize = 16 << 10;
const MAX_SEQUENCE_BYTES: usize = 32;

/// A minimal terminal. Lines have no width limit, and a line that is drawn again is replaced whole.
#[derive(Default)]
pub struct Screen {
    /// The lines above the cursor, each with its newline.
    above: Vec<u8>,
    line: Vec<u8>,
    /// The lines below the cursor, the nearest last.
    below: Vec<Vec<u8>>,
    /// Whether the cursor is at the start of the line, so that the next text replaces the line.
    is_at_start: bool,
    /// An escape sequence whose end has yet to come.
    unfinished: Vec<u8>,
}

impl Screen {
    /// Returns the output that is now out of the cursor's reach.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let joined = [&std::mem::take(&mut self.unfinished), bytes].concat();
        let mut rest = &joined[..];
        while !rest.is_empty() {
            rest = &rest[self.interpret(rest)..];
        }
        if self.line.len() > 2 * REACH_BYTES {
            self.above.extend(self.line.drain(..self.line.len() - REACH_BYTES));
            return std::mem::take(&mut self.above);
        }
        self.above.drain(..self.above.len().saturating_sub(REACH_BYTES)).collect()
    }

    /// Returns all remaining output, and empties the screen.
    pub fn take(&mut self) -> Vec<u8> {
        while !self.below.is_empty() {
            self.down();
        }
        self.is_at_start = false;
        [std::mem::take(&mut self.above), std::mem::take(&mut self.line)].concat()
    }

    /// Interprets the start of `bytes`, and returns how many bytes it consumed.
    fn interpret(&mut self, bytes: &[u8]) -> usize {
        match bytes[0] {
            b'\n' => self.down(),
            b'\r' => self.is_at_start = true,
            0 => self.write("␀".as_bytes()),
            BACKSPACE => {
                let start = self.line.iter().rposition(|byte| byte & 0xC0 != 0x80);
                self.line.truncate(start.unwrap_or(0));
            }
            ESCAPE => return self.interpret_escape(bytes),
            _ => {
                let is_control = |byte: &u8| matches!(*byte, b'\r' | 0 | BACKSPACE | ESCAPE);
                let plain = bytes.split(is_control).next().unwrap_or_default();
                let mut lines = plain.splitn(2, |byte| *byte == b'\n');
                let first = lines.next().unwrap_or_default();
                self.write(first);
                // With nothing below the cursor, whole lines can be copied at once.
                let last_newline = plain.iter().rposition(|byte| *byte == b'\n');
                let Some(end) = last_newline.filter(|_| self.below.is_empty()) else {
                    return first.len();
                };
                self.above.append(&mut self.line);
                self.above.extend_from_slice(&plain[first.len()..=end]);
                return end + 1;
            }
        }
        1
    }

    /// Interprets an `ESC [` sequence. Any other kind of escape passes through as text, and is
    /// stripped later.
    fn interpret_escape(&mut self, bytes: &[u8]) -> usize {
        let is_final = |byte: &u8| !(b' '..=b'?').contains(byte);
        let end = bytes.iter().skip(2).take(MAX_SEQUENCE_BYTES).position(is_final);
        let Some(end) = end.map(|at| at + 2).filter(|end| bytes[1] == b'[' && bytes[*end] >= b'@')
        else {
            if end.is_none()
                && bytes.len() < MAX_SEQUENCE_BYTES
                && bytes.get(1).is_none_or(|byte| *byte == b'[')
            {
                self.unfinished = bytes.to_vec();
                return bytes.len();
            }
            self.line.push(ESCAPE);
            return 1;
        };
        let number =
            str::from_utf8(&bytes[2..end]).ok().and_then(|digits| digits.parse::<u8>().ok());
        let count = number.unwrap_or(1).max(1);
        match bytes[end] {
            b'A' | b'F' => (0..count).for_each(|_| self.up()),
            b'B' | b'E' => (0..usize::from(count).min(self.below.len())).for_each(|_| self.down()),
            b'G' if count == 1 => self.is_at_start = true,
            b'K' if self.is_at_start || number > Some(0) => self.line.clear(),
            b'J' if number.unwrap_or(0) == 0 => {
                self.below.clear();
                self.write(b"");
            }
            _ => {}
        }
        end + 1
    }

    fn write(&mut self, text: &[u8]) {
        if std::mem::take(&mut self.is_at_start) {
            self.line.clear();
        }
        self.line.extend_from_slice(text);
    }

    fn down(&mut self) {
        self.above.append(&mut self.line);
        self.above.push(b'\n');
        self.line = self.below.pop().unwrap_or_default();
        self.is_at_start = true;
    }

    fn up(&mut self) {
        if self.above.pop_if(|byte| *byte == b'\n').is_some() {
            let start = self.above.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            self.below.push(std::mem::replace(&mut self.line, self.above.split_off(start)));
        }
        self.is_at_start = true;
    }
}

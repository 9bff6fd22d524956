//! Other people's programs that a test starts, talks to and ends.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use crate::support::TIMEOUT;

pub struct Program {
    child: Child,
    /// Of both output streams.
    lines: Receiver<String>,
    ends_on: i32,
}

impl Program {
    /// It gets the signal `ends_on` when it is dropped.
    pub fn start(command: &mut Command, ends_on: i32) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for pipe in pipes {
            let sender = sender.clone();
            std::thread::spawn(move || {
                BufReader::new(pipe)
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.send(line))
            });
        }
        Self { child, lines, ends_on }
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// The next line that passes `test`.
    #[track_caller]
    pub fn line(&self, test: impl Fn(&str) -> bool) -> String {
        let mut passed_over = Vec::new();
        loop {
            match self.lines.recv_timeout(TIMEOUT) {
                Ok(line) if test(&line) => return line,
                Ok(line) => passed_over.push(line),
                Err(error) => panic!("{error}, after {passed_over:#?}"),
            }
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        unsafe { libc::kill(self.child.id() as i32, self.ends_on) };
        let _ = self.child.wait();
    }
}

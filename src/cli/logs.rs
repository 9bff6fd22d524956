//! `bufmate logs`: prints the newest diagnostic log.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::say;
use crate::log;

const NO_LOG: u8 = 1;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the file's path instead
    #[arg(long, conflicts_with = "follow")]
    path: bool,
    /// Keep printing lines as they are added
    #[arg(long, short)]
    follow: bool,
}

pub fn main(arguments: &Arguments) -> Result<u8> {
    let Some(path) = log::newest() else {
        let folder = log::folder();
        let _ = writeln!(io::stderr(), "There is no log yet in {}.", folder.display());
        return Ok(NO_LOG);
    };
    if arguments.path {
        say(path.display());
        return Ok(0);
    }
    match print(&path, arguments.follow) {
        // The reader has gone, as with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed.with_context(|| format!("cannot print {}", path.display()))?,
    }
    Ok(0)
}

fn print(path: &Path, follow: bool) -> io::Result<()> {
    let mut file = File::open(path)?;
    if let Ok(mut older) = File::open(log::older_part(path)) {
        print_rest(&mut older)?;
    }
    print_rest(&mut file)?;
    if !follow {
        return Ok(());
    }
    loop {
        std::thread::sleep(FOLLOW_INTERVAL);
        // A full log is replaced by a new file. Open that before reading the old one, so that the
        // old one's last lines are not missed.
        let current = File::open(path);
        print_rest(&mut file)?;
        if let Ok(current) = current
            && current.metadata()?.ino() != file.metadata()?.ino()
        {
            file = current;
        }
    }
}

fn print_rest(file: &mut File) -> io::Result<()> {
    let mut out = io::stdout().lock();
    io::copy(file, &mut out)?;
    out.flush()
}

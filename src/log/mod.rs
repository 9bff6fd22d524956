//! The diagnostic log, which explains a failure after the fact.
//!
//! Code writes to it with the macros of `tracing`. A span gets a line of its own when it closes.

mod files;
mod writer;

use std::fmt::Display;
use std::io::Write;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;

pub use files::{folder, newest, older_part};
use writer::LogFile;

const LEVEL_VARIABLE: &str = "BUFMATE_LOG";
const DEFAULT_LEVEL: LevelFilter = LevelFilter::INFO;

static FILE: OnceLock<LogFile> = OnceLock::new();

/// Starts logging. No file is touched until there is a line to write.
pub fn start() {
    let chosen = chosen_level();
    let level = *chosen.as_ref().unwrap_or(&DEFAULT_LEVEL);
    if level == LevelFilter::OFF {
        return;
    }
    let file = FILE.get_or_init(LogFile::default);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(move || file).with_span_events(FmtSpan::CLOSE);
    // Dependencies trace every frame and header, so only our own events pass.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let subscriber = tracing_subscriber::registry().with(lines).with(ours);
    tracing::subscriber::set_global_default(subscriber).or_log("cannot start the log again");
    log_panics();
    if let Err(warning) = chosen {
        tracing::warn!("{warning}");
        let _ = writeln!(std::io::stderr(), "bufmate: {warning}");
    }
}

/// This process's log file, created if need be. `None` if logging is off or it cannot be created.
pub fn path() -> Option<PathBuf> {
    FILE.get()?.path()
}

/// For an error that the caller can do nothing about.
pub trait LogError<T> {
    /// Like `ok`, but logs the error after `what`, which reads like "cannot save the chat".
    fn or_log(self, what: &str) -> Option<T>;
}

impl<T, E: Display> LogError<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self, what: &str) -> Option<T> {
        let at = Location::caller();
        self.inspect_err(|error| tracing::warn!(%at, "{what}: {error:#}")).ok()
    }
}

/// The level that `BUFMATE_LOG` sets, or a warning for the user if its value is invalid.
fn chosen_level() -> Result<LevelFilter, String> {
    let value = std::env::var_os(LEVEL_VARIABLE).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(DEFAULT_LEVEL),
        name => name.parse().map_err(|_| {
            format!(
                "{LEVEL_VARIABLE} must be off, error, warn, info, debug or trace, \
                 not `{name}`; using {DEFAULT_LEVEL}"
            )
        }),
    }
}

fn log_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{panic}");
        print(panic);
    }));
}

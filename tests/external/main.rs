//! The tests that need a program or a kernel feature that the machine may lack.
//!
//! The standard harness cannot skip a test at run time, so these have their own. Each module lists
//! its tests in `trials`; the compiler reports one that is left out as dead code.

// The other test binary uses the rest of it.
#[allow(dead_code, unused_imports)]
#[path = "../it/support/mod.rs"]
mod support;

#[macro_use]
mod needs;

mod browser;
#[cfg(target_os = "linux")]
mod checks;
mod computer;
#[cfg(target_os = "linux")]
mod copies;
#[cfg(target_os = "linux")]
mod drafts;
#[cfg(target_os = "linux")]
mod files;
mod guests;
mod language_servers;
mod mcp_everything;
mod mcp_sdk;
#[cfg(target_os = "linux")]
mod planted_errors;
mod postgres_schema;
mod program;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod stale_builds;

fn main() -> std::process::ExitCode {
    let modules = [
        browser::trials(),
        computer::trials(),
        guests::trials(),
        language_servers::trials(),
        mcp_everything::trials(),
        mcp_sdk::trials(),
        postgres_schema::trials(),
        #[cfg(target_os = "linux")]
        sandbox::trials(),
        #[cfg(target_os = "linux")]
        planted_errors::trials(),
        #[cfg(target_os = "linux")]
        checks::trials(),
        #[cfg(target_os = "linux")]
        copies::trials(),
        #[cfg(target_os = "linux")]
        drafts::trials(),
        #[cfg(target_os = "linux")]
        files::trials(),
        #[cfg(target_os = "linux")]
        stale_builds::trials(),
    ];
    let trials = modules.into_iter().flatten().collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}

//! The clients of the models' vendors, against mocks built from their specifications.

mod failures;
mod formats;
mod settings;

use crate::support::*;

const PNG: &[u8] = include_bytes!("../../fixtures/dot.png");

fn with(model: &str) -> Project {
    let project = Project::new(&[("a.txt", "a\n")])
        .with_env("BUFMATE_MODEL", model)
        .with_env("BUFMATE_API_KEY", "the-key");
    project.write("dot.png", PNG);
    project
}

fn events(mut exchange: Exchange, events: &[Value]) {
    events.iter().for_each(|event| exchange.event(event.clone()));
}

//! How to start a server on stdio.

use anyhow::Result;

use super::definition::Definition;
use super::env_file;
use crate::config::variables::remember_if_secret;
use crate::process::Launch;
use crate::process::login_path;

pub async fn launch(definition: &Definition) -> Result<Launch> {
    let Definition { settings, root, .. } = definition;
    let program = definition.path(settings.command.as_deref().unwrap_or_default())?;
    let folder = root.join(definition.path(settings.cwd.as_deref().unwrap_or_default())?);
    let mut launch = Launch::new([program], &folder);
    for argument in &settings.args {
        launch.argv.push(definition.expand(argument)?.into());
    }
    launch.environment.extend(login_path::variable().await);
    if let Some(file) = &settings.env_file {
        for (name, value) in env_file::read(&root.join(definition.path(file)?))? {
            remember_if_secret(&name, &value);
            launch.environment.push((name, value));
        }
    }
    for (name, value) in &settings.env {
        launch.environment.push((name.clone(), definition.expand(value)?));
    }
    Ok(launch)
}

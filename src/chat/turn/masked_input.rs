//! Keeps the masks that a model repeats in a call out of the user's files.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::config::secrets;
use crate::policy::Action;
use crate::tools::ToolContext;

/// The input of a call that writes files, with each mask replaced by the value that those files hold.
pub fn with_real_values<'a>(
    input: &'a Value,
    action: &Action,
    context: &ToolContext,
) -> Result<Cow<'a, Value>> {
    let targets = match action {
        Action::Write { target, .. } => std::slice::from_ref(target),
        Action::WriteAll(targets) => targets,
        _ => &[],
    };
    if targets.is_empty() || !has_mask(input) {
        return Ok(Cow::Borrowed(input));
    }
    let files: Vec<String> =
        targets.iter().filter_map(|it| context.workspace.read(&it.real).ok()?).collect();
    let mut input = input.clone();
    restore(&mut input, &files)?;
    Ok(Cow::Owned(input))
}

/// A command could write the mask to a file, or use it as a password.
pub fn refuse_in_command(action: &Action) -> Result<()> {
    match action {
        Action::Shell(shell) if let Some(mask) = secrets::find_mask(&shell.line) => bail!(
            "The command did not run: {mask} is a mask, and not the secret. Have the command read the \
             variable or the file that holds it, and change files with Edit."
        ),
        _ => Ok(()),
    }
}

fn has_mask(input: &Value) -> bool {
    match input {
        Value::String(text) => secrets::find_mask(text).is_some(),
        Value::Array(items) => items.iter().any(has_mask),
        Value::Object(fields) => fields.values().any(has_mask),
        _ => false,
    }
}

fn restore(input: &mut Value, files: &[String]) -> Result<()> {
    match input {
        Value::String(text) => *text = secrets::restore(text, files)?.into_owned(),
        Value::Array(items) => items.iter_mut().try_for_each(|item| restore(item, files))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|item| restore(item, files))?,
        _ => {}
    }
    Ok(())
}

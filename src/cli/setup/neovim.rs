//! Neovim: the plugin is compiled in, and installed as a package that Neovim loads by itself.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::files::{self, InstalledFiles};
use super::{Arguments, Health, Outcome, output_of, version_of};
use crate::config::dirs;
use crate::os::find_program;

const MIN_VERSION: (u32, u32) = (0, 12);

macro_rules! plugin_files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../editors/neovim/", $name))),)*]
    };
}

const PLUGIN: &[(&str, &str)] = plugin_files![
    "doc/bufmate.txt",
    "doc/tags",
    "lsp/bufmate.lua",
    "lua/bufmate/approvals.lua",
    "lua/bufmate/ask.lua",
    "lua/bufmate/blocks.lua",
    "lua/bufmate/buffers.lua",
    "lua/bufmate/canvas.lua",
    "lua/bufmate/changes.lua",
    "lua/bufmate/chat.lua",
    "lua/bufmate/chats.lua",
    "lua/bufmate/check.lua",
    "lua/bufmate/checks.lua",
    "lua/bufmate/choices.lua",
    "lua/bufmate/command.lua",
    "lua/bufmate/context.lua",
    "lua/bufmate/diagnostics.lua",
    "lua/bufmate/diff.lua",
    "lua/bufmate/draft_buffers.lua",
    "lua/bufmate/draft_files.lua",
    "lua/bufmate/draft_review.lua",
    "lua/bufmate/edit.lua",
    "lua/bufmate/files.lua",
    "lua/bufmate/final_newline.lua",
    "lua/bufmate/footer.lua",
    "lua/bufmate/health.lua",
    "lua/bufmate/highlights.lua",
    "lua/bufmate/history.lua",
    "lua/bufmate/init.lua",
    "lua/bufmate/keys.lua",
    "lua/bufmate/lending.lua",
    "lua/bufmate/lifecycle.lua",
    "lua/bufmate/links.lua",
    "lua/bufmate/log.lua",
    "lua/bufmate/markdown.lua",
    "lua/bufmate/marks.lua",
    "lua/bufmate/names.lua",
    "lua/bufmate/notify.lua",
    "lua/bufmate/other_chats.lua",
    "lua/bufmate/panel.lua",
    "lua/bufmate/peers.lua",
    "lua/bufmate/prompt.lua",
    "lua/bufmate/question.lua",
    "lua/bufmate/reports.lua",
    "lua/bufmate/review.lua",
    "lua/bufmate/rewrite.lua",
    "lua/bufmate/scratch.lua",
    "lua/bufmate/server.lua",
    "lua/bufmate/settings.lua",
    "lua/bufmate/state.lua",
    "lua/bufmate/survey.lua",
    "lua/bufmate/text_sync.lua",
    "lua/bufmate/transcript.lua",
    "lua/bufmate/types.lua",
    "lua/bufmate/unsent.lua",
    "lua/bufmate/waiting.lua",
    "plugin/bufmate.lua",
];

const ENABLE: (&str, &str) = (
    "plugin/bufmate-enable.lua",
    "-- Written by `bufmate setup neovim`; `--undo` removes it.\nvim.lsp.enable('bufmate')\n",
);

const KEYS: (&str, &str) = (
    "plugin/bufmate-keys.lua",
    "-- Written by `bufmate setup neovim`; `--no-keys` leaves it out.\nrequire('bufmate.keys').map()\n",
);
const LEGEND: &str =
    "  i  ask       r  rewrite   c  open the chat   y  approve    n  reject   x  stop
  ]  next change  [  previous change   k  keep it   d  drop it";

fn package() -> PathBuf {
    let application = std::env::var("NVIM_APPNAME").ok().filter(|name| !name.is_empty());
    dirs::data_home().join(application.as_deref().unwrap_or("nvim")).join("site/pack/bufmate")
}

fn folder() -> PathBuf {
    package().join("start/bufmate")
}

pub fn find() -> Option<PathBuf> {
    find_program("nvim")
}

fn all_files(arguments: &Arguments) -> Result<Vec<(&'static str, &'static str)>> {
    let question =
        format!("{LEGEND}\nAdd these mappings under <leader>i, where you have none of your own?");
    let has_keys = !arguments.no_keys
        && (folder().join(KEYS.0).exists() || arguments.offer(&question, true)?);
    Ok(PLUGIN.iter().copied().chain([ENABLE]).chain(has_keys.then_some(KEYS)).collect())
}

pub(super) fn run(arguments: &Arguments) -> Result<Outcome> {
    let earlier: InstalledFiles = files::load_record("neovim", &folder())?;
    let mut owned = earlier.clone();
    let changes = owned.replace_with(
        &folder(),
        &if arguments.undo { Vec::new() } else { all_files(arguments)? },
    )?;
    let advice =
        "Restart Neovim, open a file and run :Bufmate. `:help bufmate` has the rest.".to_owned();
    let outcome = files::confirm_and_write(changes, arguments, advice, || {
        files::store_record("neovim", &folder(), owned)
    })?;
    earlier.remove_empty_folders(&folder());
    [package().join("start"), package()]
        .iter()
        .for_each(|emptied| _ = std::fs::remove_dir(emptied));
    Ok(outcome)
}

/// Asks Neovim itself, because a plugin manager may provide the plugin, or may keep packages from
/// loading.
pub async fn health(program: &Path) -> Result<Health> {
    ensure!(
        version_of(program).await?.is_none_or(|version| version >= MIN_VERSION),
        "bufmate needs Neovim 0.12 or later; upgrade it"
    );
    let probe = "lua io.stdout:write('enabled=' .. tostring(vim.lsp.is_enabled('bufmate') and vim.lsp.config.bufmate ~= nil))";
    let printed =
        output_of(program, &["--headless", "-i", "NONE", "-c", probe, "-c", "qall!"]).await?;
    let is_installed = folder().join(ENABLE.0).exists();
    if !printed.contains("enabled=true") {
        ensure!(
            !is_installed,
            "the plugin is installed and does not load. If your plugin manager resets 'packpath', as lazy.nvim does, \
             give it {} as a local plugin",
            folder().display()
        );
        return Ok(Health::NotSetUp);
    }
    let is_current = |(name, content): &(&str, &str)| {
        std::fs::read(folder().join(name)).is_ok_and(|held| held == content.as_bytes())
    };
    Ok(match is_installed && !PLUGIN.iter().all(is_current) {
        true => Health::Outdated("the plugin is not this bufmate's".to_owned()),
        false => Health::Ready("the plugin is enabled".to_owned()),
    })
}

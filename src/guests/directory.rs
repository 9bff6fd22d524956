//! The registry of running editors. Each has a socket, and beside it a JSON file that names its
//! folders.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;

use super::wire::{Connection, Greeting, Request};
use crate::config::dirs;
use crate::host::ChatId;
use crate::log::LogError;
use crate::os::socket;

/// The version of `EditorInfo` and of the messages on the socket.
const VERSION: u32 = 1;
const GREETING_TIMEOUT: Duration = Duration::from_secs(3);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct EditorInfo {
    version: u32,
    pub editor: String,
    pub pid: u32,
    /// The editor's workspace folders. Relative paths start at the first.
    pub roots: Vec<PathBuf>,
}

/// This process's entry in the registry, which is removed on drop.
pub struct Registration {
    socket: PathBuf,
    editor: String,
}

/// An editor that has greeted us, and waits for a request.
pub struct ConnectedEditor {
    pub socket: PathBuf,
    pub editor_info: EditorInfo,
    pub connection: Connection,
    greeting: Greeting,
}

fn folder() -> PathBuf {
    dirs::state().join("editors")
}

fn info_file_of(socket: &Path) -> PathBuf {
    socket.with_extension("json")
}

fn remove(socket: &Path) {
    // Ignore errors, because another process may have removed the files first.
    drop(std::fs::remove_file(info_file_of(socket)));
    drop(std::fs::remove_file(socket));
}

impl Registration {
    pub fn open(editor: &str) -> Result<(Self, UnixListener)> {
        // Process ids repeat, and a guest must be able to tell that the editor is a new one.
        let socket = folder().join(format!("{:08x}.sock", fastrand::u32(..)));
        let listen = || {
            dirs::create_private(&folder())?;
            std::fs::set_permissions(folder(), std::fs::Permissions::from_mode(0o700))?;
            socket::listen(&socket)
        };
        let listener = listen().with_context(|| format!("cannot open {}", socket.display()))?;
        Ok((Self { socket, editor: editor.to_owned() }, listener))
    }

    pub fn publish(&self, roots: Vec<PathBuf>) -> Result<()> {
        let (editor, pid) = (self.editor.clone(), std::process::id());
        let editor_info = serde_json::to_vec(&EditorInfo { version: VERSION, editor, pid, roots })?;
        Ok(dirs::write_private(&info_file_of(&self.socket), &editor_info)?)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        remove(&self.socket);
    }
}

impl std::fmt::Display for EditorInfo {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} (bufmate process {})", self.editor, self.pid)
    }
}

fn editor_infos() -> Vec<(PathBuf, EditorInfo)> {
    let paths = folder().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let sockets = paths.filter(|path| path.extension().is_some_and(|end| end == "sock"));
    let with_card = |socket: PathBuf| {
        let editor_info = serde_json::from_slice(&std::fs::read(info_file_of(&socket)).ok()?);
        Some((socket, editor_info.or_log("cannot read an editor's card")?))
    };
    sockets.filter_map(with_card).collect()
}

/// Removes the entries of killed processes. It checks the process id before it connects, so that no
/// running editor is woken.
pub async fn remove_stale() {
    for (socket, editor_info) in editor_infos()
        .into_iter()
        .filter(|(_, editor_info)| !crate::process::is_alive(editor_info.pid))
    {
        drop(connect(socket, editor_info).await);
    }
}

/// Returns once every other editor that can let go of the chat has done so.
pub async fn ask_to_release(chat_id: &ChatId) {
    let ask = async |(socket, editor_info)| {
        if let Some(ConnectedEditor { mut connection, .. }) = connect(socket, editor_info).await? {
            connection.send(&Request::Release { chat_id: chat_id.clone() }).await?;
            tokio::time::timeout(RELEASE_TIMEOUT, connection.until_closed()).await?;
        }
        anyhow::Ok(())
    };
    let others = editor_infos().into_iter().filter(|(_, it)| it.pid != std::process::id());
    for asked in join_all(others.map(ask)).await {
        asked.or_log("an editor did not release a chat");
    }
}

/// Tells the editors that have `folder` open to list their chats again.
pub async fn report_chats(folder: &Path) {
    let report = async |(socket, editor_info)| match connect(socket, editor_info).await? {
        Some(mut editor) => editor.connection.send(&Request::ChatsChanged).await,
        None => Ok(()),
    };
    let editors =
        editor_infos().into_iter().filter(|(_, it)| it.roots.iter().any(|root| root == folder));
    for reported in join_all(editors.map(report)).await {
        reported.or_log("an editor was not told of a chat");
    }
}

/// Of the editors that have `folder` open, the one that was used last, and how many there are.
pub async fn choose(folder: &Path) -> Result<(ConnectedEditor, usize)> {
    let mut editor_infos = editor_infos();
    editor_infos
        .retain(|(_, editor_info)| editor_info.roots.iter().any(|root| folder.starts_with(root)));
    let all = join_all(
        editor_infos.into_iter().map(|(socket, editor_info)| connect(socket, editor_info)),
    )
    .await;
    let (reached, mut failures): (Vec<_>, Vec<_>) =
        all.into_iter().filter_map(Result::transpose).partition(Result::is_ok);
    let count = reached.len() + failures.len();
    match (reached.into_iter().flatten().max_by_key(|it| it.greeting.used_at), failures.pop()) {
        (Some(last_used), _) => Ok((last_used, count)),
        (None, Some(Err(error))) => Err(error),
        (None, _) => bail!(
            "no editor with bufmate has {} open, or `guests.enabled` is off there",
            folder.display()
        ),
    }
}

/// Connects to an editor and reads its greeting. Returns `None`, and removes its entry, if it has
/// exited.
async fn connect(socket: PathBuf, editor_info: EditorInfo) -> Result<Option<ConnectedEditor>> {
    let mut connection = match socket::connect(&socket).await {
        Ok(stream) => Connection::new(stream),
        Err(error)
            if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) =>
        {
            remove(&socket);
            return Ok(None);
        }
        Err(error) => bail!("cannot reach {editor_info}: {error}"),
    };
    ensure!(
        editor_info.version == VERSION,
        "{editor_info} runs another version of bufmate; restart both"
    );
    let greeting = tokio::time::timeout(GREETING_TIMEOUT, connection.receive())
        .await
        .map_err(|_| anyhow!("{editor_info} does not answer; it may be suspended"))?
        .with_context(|| format!("cannot reach {editor_info}"))?;
    Ok(Some(ConnectedEditor { socket, editor_info, connection, greeting }))
}

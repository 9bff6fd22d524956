//! Tells which of the sandbox's limits a command met.
//!
//! The supervisor sees a refused socket. Nothing reports a refused write or read, so those are known
//! only by the error that the command prints.

use std::path::PathBuf;

use super::network::gate::SocketEvent;
use super::spec::{Kind, Spec};

const LOOKUP_SIGNS: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "unable to resolve",
    "could not translate host name",
    "name resolution",
    "name or service not known",
    "no such host",
    "dns error",
    "unknownhostexception",
    "eai_again",
    // Alone, it would also be found in Python's FileNotFoundError.
    " enotfound",
    "'enotfound'",
    "enetunreach",
];
const CONNECTION_SIGNS: &[&str] = &[
    "connection refused",
    "econnrefused",
    "couldn't connect",
    "could not connect",
    "failed to connect",
];
const CREDENTIAL_SIGNS: &[&str] = &[
    "failed to sign the data",
    "unable to sign the tag",
    "couldn't load public key",
    "no private key found",
    "couldn't get agent socket",
    "couldn't find key in agent",
    "permission denied (publickey",
    "host key verification failed",
];
const CONTROL_FILES: &[&str] = &[".mcp.json", ".bufmate/", ".claude/settings"];
const PROCESS_TOOLS: &[&str] = &["kill", "pkill", "killall", "ps", "pgrep", "lsof", "fuser", "ss"];
const SOCKET_WORDS: &[&str] = &["sock", "connect", "listen", "bind"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    Writing,
    GitControls,
    AgentControls,
    Credentials,
    HiddenFile,
    /// A program looked a name up itself, and did not use the proxy.
    Lookup,
    UsersSocket(PathBuf),
    Datagrams,
    OutOfReach,
    /// bufmate cannot judge sockets on this machine, for this reason.
    Unsupervised(&'static str),
    /// A command in a copy at another path has tried the project's own files.
    Original,
    /// `sandbox.writable` is set, and has no effect on a copy at another path.
    WritingFromCopy,
    SharedTmp,
    UsersTmp,
}

impl Limit {
    /// For the model: the limit, and the setting that lifts it.
    pub fn explanation(&self) -> String {
        let network = "The user can set `sandbox.network = true`";
        match self {
            Limit::Writing => "only the workspace, $TMPDIR and package caches can be written. The \
                               user can add a folder to `sandbox.writable`"
                .to_owned(),
            Limit::GitControls => "git's config and hooks are read-only. `git -c name=value` sets \
                                   a value for one command"
                .to_owned(),
            Limit::AgentControls => "`.mcp.json`, `.bufmate` and the settings in `.claude` are \
                                     read-only, so they have stayed as they were"
                .to_owned(),
            Limit::Credentials => "the user's keys and their agents, such as for ssh and gpg, are \
                                   hidden, so nothing can be signed and no login works"
                .to_owned(),
            Limit::HiddenFile => "files that can hold secrets are hidden".to_owned(),
            Limit::Lookup => format!(
                "a host's name works only for a program that uses the proxy in $HTTPS_PROXY. Any \
                 program can reach an IP address, or a port of localhost. {network}"
            ),
            Limit::UsersSocket(path) => {
                format!("the socket {} is the user's, and was refused", path.display())
            }
            Limit::Datagrams => "datagram sockets that could reach outside are refused".to_owned(),
            Limit::OutOfReach => "a process whose parent has ended gets no sockets on this machine. Start a server with run_in_background, and not with `&`".to_owned(),
 Limit::Unsupervised(why) => format!(
                "there is no network and no Unix socket on this machine: bufmate cannot judge \
                 connections, because {why}. {network}"
            ),
            Limit::Original => "commands run in a copy at another path, and cannot read or write the project's own \
                files. Something still names those by their full path, such as a script, an editable install outside the \
                project, or a program that was built there. Use a relative path, or build or install it again".to_owned(),
 Limit::WritingFromCopy => "only the workspace, $TMPDIR and package caches can be written on this machine, and not \
                the folders of `sandbox.writable`".to_owned(),
 Limit::UsersTmp => {
                "the files that the user has in /tmp are read-only. Use another name".to_owned()
            }
            Limit::SharedTmp => "/tmp is read-only, since only bubblewrap can give commands their own. Use $TMPDIR".to_owned(),
        }
    }
}

/// A sandbox, as far as its limits go.
pub struct Limits<'a> {
    pub spec: &'a Spec,
    pub why_unsupervised: Option<&'static str>,
    pub has_more_writable: bool,
    /// Commands run in a copy at another path.
    pub hides_project: bool,
}

impl Limits<'_> {
    /// One line for the model.
    pub fn summary(&self) -> String {
        let (tmp, local, apart) = match self.spec.kind {
            Kind::Bwrap => (
                "/tmp",
                " They have a localhost that they and WebFetch share.",
                " None sees another's processes; TaskStop ends a job.",
            ),
            _ => ("$TMPDIR", "", ""),
        };
        let network = match self.why_unsupervised {
            _ if self.spec.network => "have the network.".to_owned(),
            Some(_) => format!("have no network.{local}"),
            None => {
                format!("reach a host, or a port of the user's, once the user allows it.{local}")
            }
        };
        let more = if self.has_more_writable { ", the folders of `sandbox.writable`" } else { "" };
        format!(
            "Commands can write only the workspace{more}, package caches and {tmp}, and {network}{apart}"
        )
    }

    /// Whether `command` looks for processes, and would miss those of other commands.
    pub fn hide_processes_from(&self, command: &str) -> bool {
        let mut words = command.split(|c: char| !c.is_alphanumeric());
        self.spec.kind == Kind::Bwrap && words.any(|word| PROCESS_TOOLS.contains(&word))
    }

    /// The limit, if any, that stops other commands from reaching a server that one command starts.
    pub fn on_servers(&self) -> Option<Limit> {
        let has_no_loopback = !self.spec.network && self.spec.kind != Kind::Bwrap;
        self.why_unsupervised.filter(|_| has_no_loopback).map(Limit::Unsupervised)
    }

    /// `events` are the command's own. A program's own refusal, such as "Permission denied: not an
    /// admin", is no limit.
    pub fn met_by(&self, events: &[SocketEvent], output: &str) -> Option<Limit> {
        let output = output.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let socket = events.iter().find_map(|event| match event {
            SocketEvent::UsersSocket(path) => Some(Limit::UsersSocket(path.clone())),
            SocketEvent::OutOfReach => Some(Limit::OutOfReach),
            _ => None,
        });
        // The proxy's own failure to find a host is told in the same words.
        let was_unreachable = events
            .iter()
            .any(|it| matches!(it, SocketEvent::Unreachable(..) | SocketEvent::Refused));
        let network = match self.why_unsupervised {
            _ if self.spec.network => None,
            Some(why) => {
                (says(LOOKUP_SIGNS) || says(CONNECTION_SIGNS)).then_some(Limit::Unsupervised(why))
            }
            None => (says(LOOKUP_SIGNS) && !was_unreachable).then_some(Limit::Lookup),
        };
        let in_lines = || output.lines().find_map(|line| self.limit_in(line.trim_end(), events));
        says(CREDENTIAL_SIGNS)
            .then_some(Limit::Credentials)
            .or(socket)
            .or(network)
            .or_else(in_lines)
    }

    fn limit_in(&self, line: &str, events: &[SocketEvent]) -> Option<Limit> {
        let has = |parts: &[&str]| parts.iter().any(|part| line.contains(part));
        // The system's own message ends a line, or comes with its number.
        let is_error =
            |message: &str, codes: &[&str]| line.ends_with(&format!(": {message}")) || has(codes);
        let is_read_only = has(&["read-only file system", "erofs"]);
        let is_pinned = is_read_only || has(&["resource busy"]);
        let is_denied = is_error("permission denied", &["errno 13]", "os error 13)", "eacces"]);
        let is_refused = is_error("operation not permitted", &["errno 1]", "os error 1)", "eperm"]);
        let names_hooks = || {
            let mut names = self.spec.hooks_folders.iter().flat_map(|hooks| {
                self.spec.roots.iter().filter_map(|root| hooks.strip_prefix(root).ok()?.to_str())
            });
            names.any(|name| line.contains(&name.to_lowercase()))
        };
        // Seatbelt gives this error for a file too.
        let is_denied =
            is_denied || self.spec.kind == Kind::Seatbelt && is_refused && !has(SOCKET_WORDS);
        let names_any = |paths: &[PathBuf]| {
            paths.iter().any(|path| line.contains(&path.to_string_lossy().to_lowercase()))
        };
        let names_project = || names_any(&self.spec.roots);
        let is_about_project = names_project() && has(&["permission denied", "permissiondenied"])
            || is_denied && names_project()
            || has(&["code: 13,"]);
        match self.spec.kind {
            _ if self.hides_project && is_about_project => Some(Limit::Original),
            Kind::Bwrap if is_pinned && has(CONTROL_FILES) => Some(Limit::AgentControls),
            Kind::Bwrap
                if is_pinned
                    && (has(&[".git/config", ".git/hooks", "config file"]) || names_hooks()) =>
            {
                Some(if has(&[".gitconfig"]) { Limit::Writing } else { Limit::GitControls })
            }
            Kind::Bwrap
                if is_pinned
                    && line.split_once("/tmp/").is_some_and(|(_, rest)| !rest.contains('/')) =>
            {
                Some(Limit::UsersTmp)
            }
            Kind::Bwrap if is_read_only => Some(Limit::Writing),
            Kind::Landlock | Kind::Seatbelt if is_denied && names_any(&self.spec.hidden) => {
                Some(Limit::HiddenFile)
            }
            Kind::Landlock | Kind::Seatbelt if is_denied && has(&[" /tmp/", "'/tmp/"]) => {
                Some(Limit::SharedTmp)
            }
            Kind::Landlock | Kind::Seatbelt if is_denied && has(&["/", "os error"]) => {
                Some(if self.hides_project && self.has_more_writable {
                    Limit::WritingFromCopy
                } else {
                    Limit::Writing
                })
            }
            // The C library tries datagram sockets all the time, and does without them.
            _ if is_refused && events == [SocketEvent::Datagram] => Some(Limit::Datagrams),
            _ if is_refused && (has(SOCKET_WORDS) || self.on_servers().is_some()) => {
                self.why_unsupervised.map(Limit::Unsupervised)
            }
            _ => None,
        }
    }
}

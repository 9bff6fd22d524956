//! Tells from a command's output which of the sandbox's limits it met.

use super::network::loopback::{self, Loopback};
use super::spec::{Kind, Spec};

const NETWORK_SIGNS: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "unable to resolve",
    "name resolution",
    "name or service not known",
    "no such host",
    "dns error",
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
const LOOPBACK_NAMES: &[&str] = &["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];
const PROCESS_TOOLS: &[&str] = &["kill", "pkill", "killall", "ps", "pgrep", "lsof", "fuser", "ss"];
const SOCKET_WORDS: &[&str] = &["sock", "connect", "listen", "bind"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Writing,
    GitControls,
    Network,
    /// A server of the user's has this port, on the machine's own loopback.
    UsersPort(u16),
    NoLoopback,
    UnixSockets,
    SharedTmp,
    UsersTmp,
}

impl Limit {
    /// For the model: the limit, and the setting that lifts it.
    pub fn explanation(self) -> String {
        let network = "The user can set `sandbox.network = true`";
        match self {
            Limit::Writing => "only the workspace and $TMPDIR can be written. The user can add a \
                               folder, such as a package cache, to `sandbox.writable`"
                .to_owned(),
            Limit::GitControls => "git's config and hooks are read-only. `git -c name=value` sets \
                                   a value for one command"
                .to_owned(),
            Limit::Network => format!("there is no network. {network}"),
            Limit::UsersPort(port) => {
                format!("localhost is the chat's own, and port {port} is outside it. {network}")
            }
            Limit::NoLoopback => format!(
                "commands share no localhost on this machine, which needs a working bubblewrap, \
                 and there is no network. {network}"
            ),
            Limit::UnixSockets => "Unix sockets, such as Docker's, are refused".to_owned(),
            Limit::UsersTmp => {
                "the files that the user has in /tmp are read-only. Use another name".to_owned()
            }
            Limit::SharedTmp => "/tmp is read-only on this machine, which has no working \
                                 bubblewrap. Use $TMPDIR"
                .to_owned(),
        }
    }
}

/// A sandbox, as far as its limits go.
pub struct Limits<'a> {
    pub spec: &'a Spec,
    pub loopback: Option<&'a Loopback>,
    pub has_more_writable: bool,
}

impl Limits<'_> {
    /// One line for the model.
    pub fn summary(&self) -> String {
        let (tmp, local) = match self.spec.kind {
            Kind::Bwrap => ("/tmp", "no network, but a localhost that they and WebFetch share"),
            Kind::Landlock => ("$TMPDIR", "no network, not even localhost"),
        };
        let network = if self.spec.network { "the network" } else { local };
        let more = if self.has_more_writable { ", the folders of `sandbox.writable`" } else { "" };
        let apart = if self.spec.kind == Kind::Bwrap {
            " None sees another's processes; TaskStop ends a job."
        } else {
            ""
        };
        format!("Commands can write only the workspace{more} and {tmp}, and have {network}.{apart}")
    }

    /// Whether `command` looks for processes, and would miss those of other commands.
    pub fn hide_processes_from(&self, command: &str) -> bool {
        let mut words = command.split(|c: char| !c.is_alphanumeric());
        self.spec.kind == Kind::Bwrap && words.any(|word| PROCESS_TOOLS.contains(&word))
    }

    /// The limit, if any, that stops other commands from reaching a server that one command starts.
    pub fn on_servers(&self) -> Option<Limit> {
        (!self.spec.network && self.loopback.is_none()).then_some(Limit::NoLoopback)
    }

    /// A program's own refusal, such as "Permission denied: not an admin", is none.
    pub fn met_by(&self, command: &str, output: &str) -> Option<Limit> {
        let output = output.to_lowercase();
        let network = (!self.spec.network).then(|| self.network_limit(command, &output)).flatten();
        network.or_else(|| output.lines().find_map(|line| self.limit_in(line.trim_end())))
    }

    fn network_limit(&self, command: &str, output: &str) -> Option<Limit> {
        let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let is_local = |text: &str| LOOPBACK_NAMES.iter().any(|name| text.contains(name));
        let words = || command.split(|c: char| c.is_whitespace() || ";|&()'\"".contains(c));
        // With `-s` or `-q` these fail without a word, and a pipe hides their exit code.
        let fetches = words().any(|word| ["curl", "wget"].contains(&word));
        let is_remote =
            words().any(|word| word.starts_with("http") && word.contains("://") && !is_local(word));
        let has_loopback = self.loopback.is_some();
        if says(NETWORK_SIGNS) || fetches && is_remote {
            return Some(Limit::Network);
        }
        if !has_loopback && (says(CONNECTION_SIGNS) || fetches && is_local(command)) {
            return Some(Limit::NoLoopback);
        }
        if !(says(CONNECTION_SIGNS) || fetches && is_local(command)) {
            return None;
        }
        let inside = self.loopback.map(Loopback::ports).unwrap_or_default();
        let numbers = [command, output]
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_ascii_digit()));
        let outside = loopback::machines_ports();
        let mut ports = numbers.filter_map(|number| number.parse().ok());
        ports.find(|port| outside.contains(port) && !inside.contains(port)).map(Limit::UsersPort)
    }

    fn limit_in(&self, line: &str) -> Option<Limit> {
        let has = |parts: &[&str]| parts.iter().any(|part| line.contains(part));
        // The system's own message ends a line, or comes with its number.
        let is_error =
            |message: &str, codes: &[&str]| line.ends_with(&format!(": {message}")) || has(codes);
        let is_read_only = has(&["read-only file system", "erofs"]);
        let is_denied = is_error("permission denied", &["errno 13]", "os error 13)", "eacces"]);
        let is_refused = is_error("operation not permitted", &["errno 1]", "os error 1)", "eperm"]);
        match self.spec.kind {
            Kind::Bwrap
                if (is_read_only || has(&["resource busy"]))
                    && has(&[".git/config", ".git/hooks", "config file"]) =>
            {
                Some(if has(&[".gitconfig"]) { Limit::Writing } else { Limit::GitControls })
            }
            Kind::Bwrap
                if (is_read_only || has(&["resource busy"]))
                    && line.split_once("/tmp/").is_some_and(|(_, rest)| !rest.contains('/')) =>
            {
                Some(Limit::UsersTmp)
            }
            Kind::Bwrap if is_read_only => Some(Limit::Writing),
            Kind::Landlock if is_denied && has(&[" /tmp/", "'/tmp/"]) => Some(Limit::SharedTmp),
            Kind::Landlock if is_denied && has(&["/", "os error"]) => Some(Limit::Writing),
            Kind::Landlock
                if is_refused
                    && !self.spec.network
                    && has(&["errno", "os error", "sock", "listen"]) =>
            {
                Some(Limit::NoLoopback)
            }
            _ => (is_refused && has(SOCKET_WORDS)).then_some(Limit::UnixSockets),
        }
    }
}

//! The connections of sandboxed commands.

use super::address::Class;
use super::rule::{NETWORK, Rule};
use super::{Policy, Verdict};
use crate::host::Risk;

#[derive(Clone, Debug)]
pub struct Connection {
    /// The command that wants it.
    pub command: String,
    pub host: String,
    pub port: u16,
    /// `Public` also stands for a name that has not been looked up yet.
    pub class: Class,
}

impl Connection {
    /// The narrowest usual rule that allows it.
    pub fn rule(&self) -> String {
        format!("{NETWORK}({})", self.name())
    }

    /// The host, with its port unless that is the web's.
    pub fn name(&self) -> String {
        match (self.class, self.port) {
            (Class::Public, 80 | 443) => self.host.clone(),
            (_, port) => format!("{}:{port}", self.host),
        }
    }
}

impl Policy {
    pub(super) fn judge_connection(&self, connection: &Connection) -> Verdict {
        let Connection { host, port, class, .. } = connection;
        let aliases = if host == "localhost" {
            &["localhost", "127.0.0.1", "[::1]"][..]
        } else {
            &[host.as_str()]
        };
        let covers = |rule: &Rule| {
            let matches =
                |host| rule.matches_host(&format!("{host}:{port}"), *class != Class::Public);
            rule.names(NETWORK) && aliases.iter().any(matches)
        };
        let grants = vec![connection.rule()];
        self.by_rules(covers).unwrap_or_else(|| match class {
            _ if self.opens_network => Verdict::allow("sandbox.network"),
            Class::Public => Verdict::ask(
                Risk::Medium,
                format!("the command can then send anything that it reads to {host}"),
                grants,
            ),
            // Cloud libraries try the machine's metadata service unbidden, and that hands out credentials.
            Class::LinkLocal => Verdict::deny(
                "sandbox",
                format!("it is a link-local address, which only the rule {} allows", grants[0]),
            ),
            Class::Loopback if host == "localhost" => {
                Verdict::ask(Risk::Medium, "that is a server of yours, outside the sandbox", grants)
            }
            _ => Verdict::ask(Risk::High, format!("{host} is a {} address", class.name()), grants),
        })
    }

    /// Whether any rule denies a connection, or asks about one.
    pub fn restricts_network(&self) -> bool {
        self.deny.iter().chain(&self.ask).any(|rule| rule.names(NETWORK))
    }
}

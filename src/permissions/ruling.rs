//! Whether a call was allowed, and by whom. The audit log keeps this.

#[derive(Clone, Debug)]
pub struct Ruling {
    pub allowed: bool,
    pub by: Decider,
}

#[derive(Clone, Debug)]
pub enum Decider {
    /// A rule, a mode or a hook, with its description.
    Rule(String),
    /// The user, with the scope of their answer or where it was given.
    User(Option<&'static str>),
    /// The question was withdrawn.
    NoAnswer,
    Nobody,
}

impl Ruling {
    pub fn is_users(&self) -> bool {
        matches!(self.by, Decider::User(_))
    }

    /// Whether this replaces an earlier ruling on the same call. The user's decision outranks a
    /// rule's, and a refusal outranks both.
    pub(super) fn outweighs(&self, earlier: &Ruling) -> bool {
        !self.allowed || self.is_users() || !earlier.is_users()
    }
}

impl std::fmt::Display for Decider {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Decider::Rule(rule) => f.write_str(rule),
            Decider::User(None) => f.write_str("user"),
            Decider::User(Some(scope)) => write!(f, "user: {scope}"),
            Decider::NoAnswer => f.write_str("no answer"),
            Decider::Nobody => f.write_str("nobody to ask"),
        }
    }
}

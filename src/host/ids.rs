//! Names that must not be mixed up. Each is a plain string in JSON.

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        pub struct $name(String);

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

id! {
    /// Also the name of the chat's file.
    ChatId
}

id! {
    /// `t1`, `t2` and so on, within one chat.
    TurnId
}

impl ChatId {
    pub fn generate() -> Self {
        let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        Self(format!("{now}-{:04x}", fastrand::u16(..)))
    }
}

impl TurnId {
    pub fn numbered(number: u64) -> Self {
        Self(format!("t{number}"))
    }

    pub fn number(&self) -> Option<u64> {
        self.0.strip_prefix('t')?.parse().ok()
    }
}

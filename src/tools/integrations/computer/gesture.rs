//! What the model asks for, checked before anything is touched.

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use x11rb::protocol::xproto::Keysym;

use super::keysyms;
use crate::text::display::counted;

const MAX_CHARACTERS: usize = 4000;
const MAX_CLICKS: u32 = 3;
const MAX_SCROLL_STEPS: u32 = 50;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pub action: Verb,
    /// Where to move, click, scroll or start a drag
    x: Option<u32>,
    y: Option<u32>,
    /// Where a drag ends
    to_x: Option<u32>,
    to_y: Option<u32>,
    button: Option<Button>,
    /// Clicks (2 is a double click), or steps of the wheel
    count: Option<u32>,
    direction: Option<Direction>,
    /// What to type into the focused window
    text: Option<String>,
    /// A chord such as `ctrl+shift+t` or `enter`, or modifiers to hold during a click, drag or scroll
    keys: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Screenshot,
    Move,
    Click,
    Drag,
    Scroll,
    Type,
    Key,
}

// The values of these two are X11's button numbers.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    Left = 1,
    Middle = 2,
    Right = 3,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Up = 4,
    Down = 5,
    Left = 6,
    Right = 7,
}

/// In pixels of the screenshot.
pub type Point = (u32, u32);

pub enum Gesture {
    Screenshot,
    Type(String),
    Chord(Vec<Keysym>),
    Pointer { at: Option<Point>, holding: Vec<Keysym>, motion: Motion },
}

pub enum Motion {
    Move,
    Click { button: Button, count: u32 },
    Drag { button: Button, to: Point },
    Scroll { direction: Direction, steps: u32 },
}

impl Verb {
    pub fn name(self) -> &'static str {
        ["screenshot", "move", "click", "drag", "scroll", "type", "key"][self as usize]
    }
}

impl TryFrom<&Input> for Gesture {
    type Error = anyhow::Error;

    fn try_from(input: &Input) -> Result<Self> {
        let needs = |what: &str| format!("`{}` needs {what}", input.action.name());
        let count = |usual: u32, most: u32| {
            let count =
                Some(input.count.unwrap_or(usual)).filter(|count| (1..=most).contains(count));
            count.with_context(|| needs(&format!("a `count` from 1 to {most}")))
        };
        let button = input.button.unwrap_or(Button::Left);
        let motion = match input.action {
            Verb::Screenshot => return Ok(Gesture::Screenshot),
            Verb::Type => {
                return typable(input.text.as_deref().unwrap_or_default()).map(Gesture::Type);
            }
            Verb::Key => {
                return keysyms::chord(input.keys().with_context(|| needs("`keys`"))?)
                    .map(Gesture::Chord);
            }
            Verb::Move => Motion::Move,
            Verb::Click => Motion::Click { button, count: count(1, MAX_CLICKS)? },
            Verb::Drag => Motion::Drag {
                button,
                to: input.to_x.zip(input.to_y).with_context(|| needs("`to_x` and `to_y`"))?,
            },
            Verb::Scroll => Motion::Scroll {
                direction: input.direction.with_context(|| needs("`direction`"))?,
                steps: count(3, MAX_SCROLL_STEPS)?,
            },
        };
        let at = match (input.x, input.y, &motion) {
            (Some(x), Some(y), _) => Some((x, y)),
            (None, None, Motion::Click { .. } | Motion::Scroll { .. }) => None,
            _ => bail!(needs("both `x` and `y`")),
        };
        let holding = input.keys().map(keysyms::chord).transpose()?.unwrap_or_default();
        ensure!(
            holding.iter().all(|key| keysyms::is_modifier(*key)),
            needs("`keys` that are only modifiers")
        );
        Ok(Gesture::Pointer { at, holding, motion })
    }
}

impl Input {
    /// Describes the action for the audit log. It leaves out typed text, which may be a password.
    pub fn summary(&self) -> String {
        let name = self.action.name();
        let word = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
        match self.action {
            Verb::Screenshot => name.to_owned(),
            Verb::Type => {
                format!(
                    "{name} {}",
                    counted(self.text.as_deref().unwrap_or_default().chars().count(), "character")
                )
            }
            Verb::Key => format!("{name} {}", self.keys().unwrap_or_default()),
            Verb::Move | Verb::Click | Verb::Drag | Verb::Scroll => {
                let parts = [
                    Some(name.to_owned()),
                    self.button.map(|button| word(&button)),
                    self.direction.map(|direction| word(&direction)),
                    self.count.map(|count| format!("×{count}")),
                    self.x.zip(self.y).map(|point| format!("{point:?}")),
                    self.to_x.zip(self.to_y).map(|point| format!("to {point:?}")),
                    self.keys().map(|keys| format!("with {keys}")),
                ];
                parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
            }
        }
    }

    fn keys(&self) -> Option<&str> {
        self.keys.as_deref().map(str::trim).filter(|keys| !keys.is_empty())
    }
}

fn typable(text: &str) -> Result<String> {
    let text = text.replace("\r\n", "\n");
    ensure!(
        (1..=MAX_CHARACTERS).contains(&text.chars().count()),
        "`type` needs a `text` of 1 to {MAX_CHARACTERS} characters"
    );
    if let Some(control) = text.chars().find(|c| c.is_control() && !matches!(c, '\n' | '\t')) {
        bail!(
            "the text holds the control character U+{:04X}; use the action `key` for such keys",
            control as u32
        );
    }
    Ok(text)
}

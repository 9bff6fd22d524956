//! The user's desktop, on X11. Each call opens its own connection, so nothing is kept between
//! calls.

mod gesture;
mod keyboard;
mod keysyms;
mod pointer;
mod screen;
mod x11;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::config::{ComputerSettings, dirs};
use crate::host::Risk;
use crate::policy::{Action, Use};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use gesture::{Gesture, Input};
use x11::Desktop;

const TIMEOUT: Duration = Duration::from_secs(30);
const TIMEOUT_PER_CHARACTER: Duration = Duration::from_millis(50);
const SUPPORTED: &str = "Computer supports only X11 with the XTEST extension, and has been tested only on Xvfb \
    under Linux. Wayland, macOS and Windows are not supported. The user can log in to an X11 session, or start an X \
    server such as Xvfb and name it in `computer.display`";

/// Chats share one pointer and one keyboard.
static IN_USE: Mutex<()> = Mutex::new(());

pub struct Computer;

#[async_trait]
impl Tool for Computer {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Computer".into(),
            description: "See the user's desktop screen and use its mouse and keyboard. Take a screenshot first, and again to see what an action did. Coordinates are pixels of the screenshot.".into(),
            boundary: "X11 only. Off until `computer.enabled` is set in your own settings file. It then asks in each chat, in every mode, and no grant outlasts the chat. Plan mode allows only screenshots. At most 4,000 characters a call.",
            failure: "Another display system, a point off the screen and an unknown key are refused before anything is done. After an error or a cancel, every key and button is released.",
            audit: "the action, with its points and keys; of typed text, only the length",
            read_only: false,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let display = display(&context.rules().settings.computer)?;
        let gesture = Gesture::try_from(input)?;
        let target = input.summary();
        let typed =
            if let Gesture::Type(text) = &gesture { format!(":\n{text}") } else { String::new() };
        let using = Use {
            detail: format!("On display {display}, {target}{typed}"),
            subject: input.action.name().to_owned(),
            risk: Risk::High,
            reason: "the model sees your whole screen, and its clicks and keys act as yours, outside every rule".into(),
            changes_things: !matches!(gesture, Gesture::Screenshot),
        };
        Ok(PlannedAction { target, action: Action::Desktop(using) })
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        let display = display(&context.rules().settings.computer)?;
        let gesture = Gesture::try_from(&input)?;
        let characters =
            if let Gesture::Type(text) = &gesture { text.chars().count() as u32 } else { 0 };
        // The thread outlives a dropped future, so tell it to stop, which releases any held keys
        // and buttons.
        let stop = context.caller.cancel.child_token();
        let _stop_when_dropped = stop.clone().drop_guard();
        let work = tokio::task::spawn_blocking(move || {
            perform(&display, &gesture, &input.summary(), stop)
        });
        tokio::time::timeout(TIMEOUT + TIMEOUT_PER_CHARACTER * characters, work)
            .await
            .ok()
            .context(
                "The desktop did not answer in time. Take a screenshot to see how much was done.",
            )??
    }
}

/// The display to use, if the tool is on and the desktop is X11.
fn display(settings: &ComputerSettings) -> Result<String> {
    ensure!(
        settings.enabled,
        "Computer is off. Only the user can turn it on, with `computer.enabled = true` in {}. A project's or an \
         editor's settings can only turn it off.",
        dirs::user_file().display()
    );
    if let Some(display) = &settings.display {
        return Ok(display.clone());
    }
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    // XWayland and XQuartz set DISPLAY too, but show only some of the desktop's windows.
    if variable("WAYLAND_DISPLAY").is_some()
        || variable("XDG_SESSION_TYPE").is_some_and(|kind| kind == "wayland")
    {
        bail!("This desktop is Wayland. {SUPPORTED}.");
    }
    ensure!(!crate::os::IS_MACOS, "This desktop is macOS. {SUPPORTED}.");
    variable("DISPLAY")
        .with_context(|| format!("There is no desktop: DISPLAY is not set. {SUPPORTED}."))
}

fn perform(
    display: &str,
    gesture: &Gesture,
    summary: &str,
    stop: CancellationToken,
) -> Result<Output> {
    let _turn = IN_USE.lock();
    let desktop = Desktop::connect(display, stop)?;
    desktop.ensure_running()?;
    match gesture {
        Gesture::Screenshot => return screen::capture(&desktop),
        Gesture::Type(text) => keyboard::type_text(&desktop, text)?,
        Gesture::Chord(chord) => keyboard::press_chord(&desktop, chord)?,
        Gesture::Pointer { at, holding, motion } => {
            pointer::perform(&desktop, *at, holding, motion)?
        }
    }
    Ok(Output::new(format!("Done: {summary}."), "done"))
}

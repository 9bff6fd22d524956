//! The connection to the X server, and presses that cannot outlive their scope.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    self, Atom, AtomEnum, ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt as _,
    EventMask, QueryPointerReply, Screen, Window,
};
use x11rb::protocol::xtest::{self, ConnectionExt as _};
use x11rb::rust_connection::RustConnection;
use x11rb::{CURRENT_TIME, NONE};

use super::SUPPORTED;
use crate::log::LogError;

/// How long to wait for a program that cannot confirm that it has read its input.
const READING_TIME: Duration = Duration::from_millis(500);
/// The shorter wait after a cancel, which must end soon.
const LAST_READING_TIME: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// What GetInputFocus answers when the focus follows the pointer.
const POINTER_ROOT: Window = 1;

pub struct Desktop {
    pub connection: RustConnection,
    pub screen: Screen,
    stop: CancellationToken,
}

/// Keys and buttons that are down. Dropping it releases them, the last first.
pub struct PressGuard<'a> {
    desktop: &'a Desktop,
    releases: Vec<(u8, u8)>,
}

impl Desktop {
    pub fn connect(display: &str, stop: CancellationToken) -> Result<Self> {
        let (connection, number) = RustConnection::connect(Some(display)).with_context(|| {
            format!("Cannot open the X11 display `{display}`; check DISPLAY, XAUTHORITY and `computer.display`")
        })?;
        ensure!(
            connection.extension_information(xtest::X11_EXTENSION_NAME)?.is_some(),
            "The display `{display}` lacks XTEST. {SUPPORTED}."
        );
        let screen =
            connection.setup().roots.get(number).context("the display has no such screen")?.clone();
        Ok(Self { connection, screen, stop })
    }

    pub fn ensure_running(&self) -> Result<()> {
        ensure!(
            !self.stop.is_cancelled(),
            "Cancelled by the user while it ran. Part of it may have been done."
        );
        Ok(())
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        std::thread::sleep(time);
        self.ensure_running()
    }

    pub fn pointer(&self) -> Result<QueryPointerReply> {
        Ok(self.connection.query_pointer(self.screen.root)?.reply()?)
    }

    pub fn move_pointer(&self, (x, y): (i16, i16)) -> Result<()> {
        let root = self.screen.root;
        Ok(self
            .connection
            .xtest_fake_input(xproto::MOTION_NOTIFY_EVENT, 0, CURRENT_TIME, root, x, y, 0)?
            .check()?)
    }

    pub fn hold_keys(&self, keycodes: &[u8]) -> Result<PressGuard<'_>> {
        self.hold(xproto::KEY_PRESS_EVENT, xproto::KEY_RELEASE_EVENT, keycodes)
    }

    pub fn hold_button(&self, button: u8) -> Result<PressGuard<'_>> {
        self.hold(xproto::BUTTON_PRESS_EVENT, xproto::BUTTON_RELEASE_EVENT, &[button])
    }

    /// Presses keys or buttons. The requests are buffered, so a press that is released at once is
    /// sent with its release, and never auto-repeats.
    fn hold(&self, press: u8, release: u8, codes: &[u8]) -> Result<PressGuard<'_>> {
        let mut held = PressGuard { desktop: self, releases: Vec::new() };
        for &code in codes {
            held.releases.push((release, code));
            self.send(press, code)?;
        }
        Ok(held)
    }

    fn send(&self, event: u8, code: u8) -> Result<()> {
        self.connection.xtest_fake_input(event, code, CURRENT_TIME, NONE, 0, 0, 0)?;
        Ok(())
    }

    /// Returns once the server has handled all that was sent.
    pub fn sync(&self) -> Result<()> {
        self.connection
            .get_input_focus()?
            .reply()
            .context("the connection to the display was lost")?;
        Ok(())
    }

    /// Returns once the focused program has read the keys sent so far, as well as that can be
    /// known.
    pub fn wait_until_read(&self) {
        let start = Instant::now();
        if self.ping_focused_window().unwrap_or(false) {
            return;
        }
        while start.elapsed()
            < if self.stop.is_cancelled() { LAST_READING_TIME } else { READING_TIME }
        {
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// A program answers `_NET_WM_PING` after the events that came before it.
    fn ping_focused_window(&self) -> Result<bool> {
        let atom = |name: &str| {
            anyhow::Ok(self.connection.intern_atom(false, name.as_bytes())?.reply()?.atom)
        };
        let (protocols, ping) = (atom("WM_PROTOCOLS")?, atom("_NET_WM_PING")?);
        let Some(window) = self.focused_window_with(protocols, ping)? else { return Ok(false) };
        let answers = ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY);
        self.connection.change_window_attributes(self.screen.root, &answers)?;
        let stamp = fastrand::u32(1..);
        let question = ClientMessageEvent::new(32, window, protocols, [ping, stamp, window, 0, 0]);
        self.connection.send_event(false, window, EventMask::NO_EVENT, question)?.check()?;

        let start = Instant::now();
        while start.elapsed() < PING_TIMEOUT && !self.stop.is_cancelled() {
            match self.connection.poll_for_event()? {
                Some(Event::ClientMessage(answer))
                    if answer.data.as_data32()[..2] == [ping, stamp] =>
                {
                    return Ok(true);
                }
                Some(_) => {}
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
        Ok(false)
    }

    /// The window that gets keys, or the nearest above it, whose `property` lists `protocol`.
    fn focused_window_with(&self, property: Atom, protocol: Atom) -> Result<Option<Window>> {
        let mut window = self.connection.get_input_focus()?.reply()?.focus;
        if window == POINTER_ROOT {
            let mut inner = self.screen.root;
            while inner != NONE {
                window = inner;
                inner = self.connection.query_pointer(window)?.reply()?.child;
            }
        }
        while window != NONE {
            let listed = self
                .connection
                .get_property(false, window, property, AtomEnum::ATOM, 0, 64)?
                .reply()?;
            if listed.value32().into_iter().flatten().any(|atom| atom == protocol) {
                return Ok(Some(window));
            }
            window = self.connection.query_tree(window)?.reply()?.parent;
        }
        Ok(None)
    }
}

impl Drop for PressGuard<'_> {
    fn drop(&mut self) {
        // These fail only when the connection is gone, and then nothing more can be sent.
        for (release, code) in self.releases.iter().rev() {
            self.desktop.send(*release, *code).or_log("cannot release a key or button");
        }
        self.desktop.sync().or_log("cannot reach the X server");
    }
}

//! Moving, clicking, dragging and scrolling.

use std::time::Duration;

use anyhow::Result;
use x11rb::protocol::xproto::Keysym;

use super::gesture::{Motion, Point};
use super::keyboard::Keyboard;
use super::screen::Scale;
use super::x11::Desktop;

const BETWEEN_STEPS: Duration = Duration::from_millis(15);
/// Programs start a drag only after they have seen the pointer travel.
const DRAG_STEPS: i32 = 20;

pub fn perform(
    desktop: &Desktop,
    at: Option<Point>,
    holding: &[Keysym],
    motion: &Motion,
) -> Result<()> {
    let scale = Scale::of(desktop);
    let pointer = desktop.pointer()?;
    let start = at.map_or(Ok((pointer.root_x, pointer.root_y)), |point| scale.to_screen(point))?;
    let end = if let Motion::Drag { to, .. } = motion { scale.to_screen(*to)? } else { start };
    let mut keyboard = Keyboard::read(desktop)?;
    let modifiers = keyboard.keycodes(holding)?;

    desktop.move_pointer(start)?;
    let _modifiers = desktop.hold_keys(&modifiers)?;
    match *motion {
        Motion::Move => {}
        Motion::Click { button, count } => click(desktop, button as u8, count)?,
        Motion::Scroll { direction, steps } => click(desktop, direction as u8, steps)?,
        Motion::Drag { button, .. } => drag(desktop, button as u8, start, end)?,
    }
    desktop.sync()
}

fn click(desktop: &Desktop, button: u8, count: u32) -> Result<()> {
    for _ in 0..count {
        desktop.pause(BETWEEN_STEPS)?;
        drop(desktop.hold_button(button)?);
    }
    Ok(())
}

fn drag(desktop: &Desktop, button: u8, start: (i16, i16), end: (i16, i16)) -> Result<()> {
    let _button = desktop.hold_button(button)?;
    for step in 1..=DRAG_STEPS {
        let between = |from: i16, to: i16| from + (i32::from(to - from) * step / DRAG_STEPS) as i16;
        desktop.move_pointer((between(start.0, end.0), between(start.1, end.1)))?;
        desktop.pause(BETWEEN_STEPS)?;
    }
    Ok(())
}

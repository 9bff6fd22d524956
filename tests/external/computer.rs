//! The Computer tool, against a private X server and a window that reports its input.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use libtest_mimic::Trial;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{AtomEnum, ConnectionExt, PropMode, QueryPointerReply};
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;

use crate::needs::installed;
use crate::program::Program;
use crate::support::*;

const ENABLED: &str = "[computer]\nenabled = true";

struct Desktop {
    window: Program,
    observer: RustConnection,
    display: String,
    _server: Program,
}

impl Desktop {
    fn start(geometry: &str) -> Self {
        let arguments =
            ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", geometry];
        let server = Program::start(Command::new("Xvfb").args(arguments), libc::SIGTERM);
        let display = format!(":{}", server.line(|line| line.parse::<u16>().is_ok()));
        let mut wish = Command::new("wish");
        wish.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/window.tcl"));
        wish.env("DISPLAY", &display).env("LC_ALL", "C.UTF-8").env("XMODIFIERS", "@im=none");
        let window = Program::start(&mut wish, libc::SIGTERM);
        window.line(|line| line == "ready");
        let observer = RustConnection::connect(Some(&display)).unwrap().0;
        // Tk answers pings, but does not list them among its protocols as GTK and Qt do.
        let atom = |name: &[u8]| observer.intern_atom(false, name).unwrap().reply().unwrap().atom;
        let focused = observer.get_input_focus().unwrap().reply().unwrap().focus;
        let (protocols, ping) = (atom(b"WM_PROTOCOLS"), [atom(b"_NET_WM_PING")]);
        observer
            .change_property32(PropMode::APPEND, focused, protocols, AtomEnum::ATOM, &ping)
            .unwrap()
            .check()
            .unwrap();
        Self { window, observer, display, _server: server }
    }

    fn project(&self) -> Project {
        Project::new(&[]).with_settings(ENABLED).with_env("DISPLAY", &self.display)
    }

    #[track_caller]
    fn reports(&self, wanted: &str) {
        let kind = wanted.split(' ').next().unwrap();
        assert_eq!(self.window.line(|line| line.starts_with(kind)), wanted);
    }

    fn pointer(&self) -> QueryPointerReply {
        let root = self.observer.setup().roots[0].root;
        self.observer.query_pointer(root).unwrap().reply().unwrap()
    }

    fn holds_nothing(&self) -> bool {
        u16::from(self.pointer().mask) == 0
            && self.observer.query_keymap().unwrap().reply().unwrap().keys == [0; 32]
    }

    /// The first symbol of each key.
    fn layout(&self) -> Vec<u32> {
        let mapping = self.observer.get_keyboard_mapping(8, 248).unwrap().reply().unwrap();
        mapping.keysyms.into_iter().step_by(mapping.keysyms_per_keycode.into()).collect()
    }
}

fn screenshot() -> Value {
    json!({"action": "screenshot"})
}

fn click(x: u32, y: u32) -> Value {
    json!({"action": "click", "x": x, "y": y})
}

fn typing(text: &str) -> Value {
    json!({"action": "type", "text": text})
}

fn key(keys: &str) -> Value {
    json!({"action": "key", "keys": keys})
}

/// A chat in which the user has allowed the tool.
fn allowed(project: &Project) -> Editor<'_> {
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor.tool_answered("Computer", screenshot(), "chat").1.has("screenshot");
    editor
}

pub fn trials() -> Vec<Trial> {
    trials![
        || installed(&["Xvfb", "wish"]) =>
        screenshots_are_scaled_and_show_the_screen,
        the_window_gets_the_pointer_where_the_screenshot_shows_it,
        any_text_and_chords_arrive_and_the_keyboard_is_left_as_it_was,
        a_cancel_leaves_nothing_held_or_bound,
        each_chat_asks_whatever_the_mode_and_rules_and_plan_mode_only_looks,
        other_display_systems_are_told_what_is_supported,
    ]
}

fn screenshots_are_scaled_and_show_the_screen() {
    for (geometry, size) in [("1920x1080x24", (1365, 768)), ("801x600x16", (801, 600))] {
        let desktop = Desktop::start(geometry);
        let project = desktop.project();
        let mut editor = allowed(&project);
        editor.tool("Computer", typing("Hello, 世界"));
        editor.tool("Computer", screenshot()).has(&format!("{}×{}", size.0, size.1));
        let body = editor.peek().body.to_string();
        let encoded =
            body.rsplit("data:image/png;base64,").next().unwrap().split('"').next().unwrap();
        let picture =
            image::load_from_memory(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap().to_rgb8();
        picture.save(format!("{}/screenshot-{geometry}.png", env!("CARGO_TARGET_TMPDIR"))).unwrap();
        assert_eq!(picture.dimensions(), size);
        assert_eq!(picture.get_pixel(size.0 / 2 - 3, size.1 - 1).0, [255, 0, 0]);
        assert_eq!(picture.get_pixel(size.0 / 2 + 3, size.1 - 1).0, [0, 0, 255]);
    }
}

fn the_window_gets_the_pointer_where_the_screenshot_shows_it() {
    let desktop = Desktop::start("2048x1536x24");
    let project = desktop.project();
    let mut editor = allowed(&project);
    editor.tool("Computer", click(100, 300)).has("Done");
    desktop.reports("press 1 at 201,601 state 0");
    editor.tool(
        "Computer",
        json!({"action": "click", "x": 1023, "y": 767, "button": "right", "keys": "shift"}),
    );
    desktop.reports("press 3 at 2047,1535 state 1");
    editor.tool("Computer", json!({"action": "drag", "x": 400, "y": 500, "to_x": 10, "to_y": 600}));
    desktop.reports("press 1 at 801,1001 state 0");
    desktop.reports("release 1 at 21,1201");
    editor.tool("Computer", json!({"action": "move", "x": 700, "y": 700}));
    editor.tool("Computer", screenshot()).has("pointer is at (700, 700)");
    editor.tool("Computer", json!({"action": "scroll", "direction": "down", "count": 2}));
    desktop.reports("press 5 at 1401,1401 state 0");
    desktop.reports("press 5 at 1401,1401 state 0");

    for (input, told) in [
        (click(1024, 0), "outside the screenshot, which is 1024×768"),
        (
            json!({"action": "drag", "x": 1, "y": 1, "to_x": 1, "to_y": 768, "keys": "ctrl"}),
            "outside the screenshot",
        ),
        (json!({"action": "click", "x": 1}), "both `x` and `y`"),
        (json!({"action": "scroll"}), "`direction`"),
        (json!({"action": "click", "count": 9}), "from 1 to 3"),
        (key("ctrl+entr"), "Did you mean `enter`"),
        (key("a+b"), "modifiers and then one key"),
        (typing("a\u{1b}"), "U+001B"),
        (typing(""), "1 to 4000"),
    ] {
        editor.tool("Computer", input).has(told);
    }
    assert!(desktop.holds_nothing() && desktop.pointer().root_x == 1401);
    editor.tool("Computer", json!({"action": "click", "count": 2}));
    desktop.reports("double click");
}

fn any_text_and_chords_arrive_and_the_keyboard_is_left_as_it_was() {
    let desktop = Desktop::start("800x600x24");
    let (project, layout) = (desktop.project(), desktop.layout());
    let mut editor = allowed(&project);
    // More characters than there are unused keys, after one that stalls the window.
    let chinese: String = ('一'..).take(70).collect();
    for text in ["Hello, <World> (1+1)!", "Éé ß Жж € 你好，世界 😀", &format!("~{chinese}")]
    {
        editor.tool("Computer", typing(&format!("{text}\n"))).has("Done");
        desktop.reports(&format!("typed {text}"));
    }
    editor.tool("Computer", key("caps_lock"));
    editor.tool("Computer", typing("hunter2 Éé"));
    assert_eq!(u16::from(desktop.pointer().mask), 2);
    editor.tool("Computer", key("CapsLock"));
    editor.tool("Computer", key("Enter"));
    desktop.reports("typed hunter2 Éé");
    editor.tool("Computer", key("Ctrl+S"));
    desktop.reports("chord s state 4");
    editor.tool("Computer", key("ctrl++"));
    desktop.window.line(|line| line == "chord plus state 5");
    assert!(desktop.holds_nothing() && desktop.layout() == layout);
    project
        .read(project.state().join("audit.jsonl"))
        .has("type 10 characters")
        .has("key Ctrl+S")
        .lacks("hunter2");
}

fn a_cancel_leaves_nothing_held_or_bound() {
    let mut desktop = Desktop::start("800x600x24");
    let (project, layout) = (desktop.project(), desktop.layout());
    let mut editor = allowed(&project);
    let drag = json!({"action": "drag", "x": 10, "y": 400, "to_x": 700, "to_y": 400, "keys": "ctrl+shift"});
    editor.model().call("Computer", drag);
    desktop.reports("press 1 at 10,400 state 5");
    editor.cancel();
    desktop.window.line(|line| line.starts_with("release 1"));
    eventually("the modifiers are released", || desktop.holds_nothing());

    editor.ask("again");
    editor.model().call("Computer", typing(&"字A".repeat(2000)));
    eventually("a key is bound", || desktop.layout() != layout);
    editor.cancel();
    eventually("the keyboard is restored", || {
        desktop.holds_nothing() && desktop.layout() == layout
    });
    desktop.window.send("puts \"length [.text count -chars 1.0 end]\"");
    assert!(
        desktop.window.line(|line| line.starts_with("length"))[7..].parse::<u32>().unwrap() < 4000
    );
}

fn each_chat_asks_whatever_the_mode_and_rules_and_plan_mode_only_looks() {
    let desktop = Desktop::start("800x600x24");
    let project = desktop
        .project()
        .with_settings(&format!("{ENABLED}\n[permissions]\nallow = ['Computer', '*']"));
    project.run_in("yolo").tool("Computer", click(1, 1)).has("no terminal to ask on");

    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    let (asked, _) = editor.tool_answered("Computer", typing("shown to the user"), "always");
    asked["detail"].as_str().unwrap().has("shown to the user");
    asked["choices"].to_string().has("in this chat").lacks("always").lacks("everything");
    editor.tool_answered("Computer", click(1, 1), "deny").1.has("declined");
    editor.tool_answered("Computer", screenshot(), "chat");
    editor.tool("Computer", click(5, 500)).has("Done");
    desktop.reports("press 1 at 5,500 state 0");
    editor.done();

    editor.slash("/mode plan");
    editor.ask("plan");
    editor.tool("Computer", screenshot()).has("800×600");
    for input in [click(1, 1), typing("a"), key("a"), json!({"action": "move", "x": 1, "y": 1})] {
        editor.tool("Computer", input).has("plan mode is read-only");
    }
    editor.done();
    assert_eq!(desktop.pointer().root_x, 5);

    editor.chat_id = Value::Null;
    editor.ask("a new chat");
    editor.tool_answered("Computer", screenshot(), "deny").1.has("declined");
    assert!(!project.state().join("grants.json").exists());
    project.run(&["--deny", "Computer(type)", "go"]).tool("Computer", typing("a")).has("Denied");
}

fn other_display_systems_are_told_what_is_supported() {
    let desktop = Desktop::start("800x600x24");
    let project = desktop.project().with_env("XDG_SESSION_TYPE", "wayland");
    project
        .run_in("ask")
        .tool("Computer", screenshot())
        .has("is Wayland")
        .has("only X11")
        .has("tested only on Xvfb");
    allowed(&project.with_settings(&format!("{ENABLED}\ndisplay = '{}'", desktop.display))).done();
}

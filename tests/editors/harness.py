"""What the real-editor tests share: a scripted model, a private home, and a terminal."""

import contextlib
import json
import os
import queue
import shlex
import shutil
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUFMATE = Path(os.environ.get("BUFMATE_BIN", REPOSITORY / "target/debug/bufmate")).resolve()
TIMEOUT = 60


def program(name):
    """A missing editor fails the test: a skip would look like a pass."""
    found = shutil.which(name)
    assert found, f"{name} is not on PATH; see docs/development.md"
    return Path(found)


def wait_for(probe, what, patience=TIMEOUT):
    """Polls something that sends no events, such as a screen. `what` may be a function."""
    deadline = time.monotonic() + patience
    while True:
        try:
            if value := probe():
                return value
        except FileNotFoundError:
            # Helix and Neovim move a file aside for a moment while they save it.
            if time.monotonic() >= deadline:
                raise
        else:
            assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.05)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Request:
    """One model request, held open until the test answers it."""

    def __init__(self, body):
        self.body = body
        self.chunks = queue.Queue()

    @property
    def result(self):
        """The text of the last tool result."""
        return next(m["content"] for m in reversed(self.body["messages"]) if m["role"] == "tool")

    @property
    def news(self):
        """Everything that the model has been told since it last spoke."""
        messages = self.body["messages"]
        start = max((at for at, m in enumerate(messages) if m["role"] == "assistant"), default=0)
        return "\n".join(str(m["content"]) for m in messages[start + 1 :])

    def stream(self, text):
        self.chunks.put({"content": text})

    def say(self, text=""):
        self.stream(text)
        self.chunks.put(None)

    def refuse(self, status, retry_after=0):
        self.chunks.put((status, retry_after))

    def drop(self):
        """Closes the connection in the middle of the reply."""
        self.chunks.put("drop")

    def call(self, tool, **arguments):
        self.calls([(tool, arguments)])

    def calls(self, calls):
        """One reply with several calls, each a tool and its arguments."""
        for index, (tool, arguments) in enumerate(calls):
            function = {"name": tool, "arguments": json.dumps(arguments)}
            self.chunks.put({"tool_calls": [{"index": index, "id": f"call_{uuid.uuid4().hex}", "function": function}]})
        self.chunks.put(None)

    def assert_calls_pair_with_results(self):
        open_calls = []
        for message in self.body["messages"]:
            if message["role"] == "tool":
                assert open_calls and open_calls.pop(0) == message["tool_call_id"], self.body["messages"]
            else:
                assert not open_calls, self.body["messages"]
                open_calls = [call["id"] for call in message.get("tool_calls", [])]
        assert not open_calls, self.body["messages"]


class Model(ThreadingHTTPServer):
    """A Chat Completions server that the test plays: `model.next().call("Read", file_path="a")`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = queue.Queue()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next(self):
        request = self.requests.get(timeout=TIMEOUT)
        request.assert_calls_pair_with_results()
        return request

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.requests.put(request)
        with contextlib.suppress(ConnectionError):  # The turn was cancelled.
            self._answer(request.chunks)

    def _answer(self, chunks):
        if isinstance(delta := chunks.get(), tuple):
            self.send_response(delta[0])
            self.send_header("Retry-After", str(delta[1]))
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        usage = {"prompt_tokens": 1200, "completion_tokens": 40}
        while isinstance(delta, dict):
            self._event({"choices": [{"delta": delta}]})
            delta = chunks.get()
        if delta is None:
            self._event({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})
            self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *_):
        pass


class Home:
    """A new user: private XDG folders, bufmate on PATH, and an empty git project."""

    def __init__(self, folder, model_url):
        self.path, self.project = folder / "home", folder / "project"
        for made in (self.path / "bin", self.project):
            made.mkdir(parents=True)
        (self.path / "bin/bufmate").symlink_to(BUFMATE)
        if os.environ.get("BUFMATE_TEST_WORKING_COPY") == "relocated":
            # Without a working bubblewrap, drafts get a copy at another path.
            (self.path / "bin/bwrap").symlink_to(program("false"))
        self.env = {
            "HOME": str(self.path),
            "PATH": f"{self.path / 'bin'}:{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
            "BUFMATE_MODEL": "compatible/scripted",
            "BUFMATE_BASE_URL": model_url,
            "BUFMATE_DISCOVERY": "",
        }
        self.run("git", "init", "-q")

    def write(self, name, text):
        """`name` is relative to the project, or absolute."""
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def read(self, name):
        return (self.project / name).read_text()

    def commit_all(self):
        self.run("git", "add", "-A")
        self.run("git", "-c", "user.name=a", "-c", "user.email=a@localhost", "-c", "gc.auto=0", "commit", "-qm", "a")

    def run(self, *argv):
        done = subprocess.run(argv, cwd=self.project, env=self.env, text=True, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


class Terminal:
    """A program in tmux, on a socket of its own."""

    def __init__(self, home, argv, width=140, height=45):
        self.tmux = [program("tmux"), "-u", "-S", home.path / f"tmux-{uuid.uuid4().hex[:4]}", "-f", "/dev/null"]
        self.home = home
        size = ["-x", str(width), "-y", str(height)]
        self._tmux("new-session", "-d", *size, shlex.join(map(str, argv)), ";", "set", "-s", "escape-time", "0")

    def _tmux(self, *arguments):
        return self.home.run(*self.tmux, *arguments)

    def type(self, text):
        # A last argument that ends in `;` would end the tmux command.
        self._tmux("send-keys", "-l", "--", text[:-1] + "\\;" if text.endswith(";") else text)

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def screen(self, colours=False):
        return self._tmux("capture-pane", "-p", *(["-e"] if colours else []))

    def see(self, text):
        wait_for(lambda: text in self.screen(), lambda: f"{text!r} on this screen:\n{self.screen()}")

    def see_no(self, text):
        wait_for(lambda: text not in self.screen(), lambda: f"{text!r} to leave this screen:\n{self.screen()}")

    def has_ended(self):
        return subprocess.run([*self.tmux, "has-session"], capture_output=True, check=False).returncode != 0

    def close(self):
        subprocess.run([*self.tmux, "kill-server"], capture_output=True, check=False)

"""Other agents, each with a private home and a model that the test plays."""

import json
import queue
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import TIMEOUT


class _Handler(BaseHTTPRequestHandler):
    """It is also the agent's proxy, so that nothing leaves the machine."""

    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.startswith("/v1/"):
            return self.send_error(404)
        arrived, body, call = time.perf_counter(), json.loads(sent), None
        # A request without tools asks for a title.
        if is_step := body.get("tools"):
            self.server.asked_at = arrived
            self.server.requests.put(body)
            call = self.server.replies.get()
        events = (event if isinstance(event, str) else json.dumps(event) for event in self.server.agent.events(call))
        answer = "".join(f"data: {event}\n\n" for event in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)
        if is_step:
            self.server.answered_at = time.perf_counter()

    def log_message(self, *_):
        pass


class Agent:
    def __init__(self, home, is_guest=True):
        self.home = home
        self.model = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.model.daemon_threads = True
        self.model.agent, self.model.requests, self.model.replies = self, queue.Queue(), queue.Queue()
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{self.model.server_port}"
        arguments = self.configure(f"{url}/v1")
        if is_guest:
            home.run("bufmate", "setup", self.name, "--yes", "--no-own-edits")
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], url) | {"NO_PROXY": "127.0.0.1"}
        self.log = home.path / "agent.log"
        with self.log.open("w") as log:
            self.launched_at = time.perf_counter()
            self.process = subprocess.Popen(
                [self.name, *arguments, "Do the task."],
                cwd=home.project,
                env=home.env | proxies,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def read_tools(self):
        first = self._request()
        self.tools = [tool.get("function", tool).get("name") for tool in first["tools"]]
        return first

    def _request(self):
        try:
            return self.model.requests.get(timeout=TIMEOUT)
        except queue.Empty:
            raise AssertionError(f"{self.name} asked nothing:\n{self.log.read_text()}") from None

    def call(self, tool, **arguments):
        self.call_own(self.prefix + tool, arguments)

    def call_own(self, tool, arguments):
        assert tool in self.tools
        self.model.replies.put((f"call_{uuid.uuid4().hex}", tool, json.dumps(arguments)))

    def result(self):
        body = self._request()
        items = body.get("messages") or body["input"]
        last = next(item for item in reversed(items) if item.get("role") == "tool" or "output" in item)
        return str(last.get("content") or last["output"])

    def finish(self):
        self.model.replies.put(None)
        assert self.process.wait(TIMEOUT) == 0, self.log.read_text()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.model.shutdown()
        self.model.server_close()


class Crush(Agent):
    name, prefix = "crush", "mcp_bufmate_"

    def configure(self, url):
        models = [{"id": "scripted", "name": "scripted", "context_window": 200000, "default_max_tokens": 4000}]
        chosen = {"provider": "test", "model": "scripted"}
        off = ["disable_metrics", "disable_provider_auto_update", "disable_default_providers"]
        settings = {
            "providers": {"test": {"type": "openai-compat", "base_url": url, "api_key": "x", "models": models}},
            "models": {"large": chosen, "small": chosen},
            "options": dict.fromkeys(off, True) | {"auto_lsp": False},
        }
        self.home.write(self.home.path / ".config/crush/crush.json", json.dumps(settings))
        return ["run", "--quiet", "--data-dir", self.home.path / "crush"]

    def events(self, call):
        delta = {"role": "assistant", "content": "Done."}
        if call:
            function = {"name": call[1], "arguments": call[2]}
            delta = {"tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}]}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
        return [{"choices": [{"index": 0, "delta": delta}]}, {"choices": [end]}, "[DONE]"]


class Codex(Agent):
    name, prefix = "codex", "mcp__bufmate__"

    def configure(self, url):
        lines = [
            'model = "gpt-5.3-codex"',
            'model_provider = "test"',
            "check_for_update_on_startup = false",
            "[analytics]\nenabled = false",
            f'[model_providers.test]\nname = "test"\nbase_url = "{url}"\nwire_api = "responses"\n',
        ]
        self.home.write(self.home.path / ".codex/config.toml", "\n".join(lines))
        return ["exec"]

    def events(self, call):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if call and call[1] == "apply_patch":
            item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], **json.loads(call[2])}
        elif call:
            item = {"type": "function_call", "call_id": call[0], "name": call[1], "arguments": call[2]}
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": uuid.uuid4().hex}},
        ]

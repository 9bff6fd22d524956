"""The least of an editor that the benchmark needs, and what /proc says of the server."""

import json
import os
import queue
import subprocess
import threading
import time
from pathlib import Path

from harness import BUFMATE, TIMEOUT


class Client:
    def __init__(self, home, root=None, **settings):
        self.root = root or home.project
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        start = time.perf_counter()
        self.process = subprocess.Popen([BUFMATE, "lsp"], cwd=self.root, env=home.env, **pipes)
        self.responses, self.endings, self.outputs = queue.Queue(), queue.Queue(), queue.Queue()
        self.writing, self.versions, self.chat_id = threading.RLock(), {}, None
        threading.Thread(target=self._read, daemon=True).start()
        options = {"mode": "yolo", "max_steps": 100_000, **settings}
        capabilities = {"workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}}}
        self.request("initialize", rootUri=self.root.as_uri(), capabilities=capabilities, initializationOptions=options)
        self.initialize_ms = (time.perf_counter() - start) * 1000
        self.notify("initialized")

    def _send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self.writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def _read(self):
        while header := self.process.stdout.readline():
            message = json.loads(self.process.stdout.read(int(header.split()[1]) + 2))
            params = message.get("params") or {}
            if "method" not in message:
                self.responses.put(message)
            elif message["method"] == "workspace/applyEdit":
                self._send(id=message["id"], result={"applied": self._apply(params["edit"]["documentChanges"][0])})
            elif params.get("type") == "turnEnded":
                self.endings.put(params["outcome"])
            elif params.get("type") == "toolOutput":
                self.outputs.put(params["text"])

    def _apply(self, change):
        uri, version = change["textDocument"]["uri"], change["textDocument"]["version"]
        with self.writing:
            if version != self.versions.get(uri):
                return False
            self.change(uri, [{"range": edit["range"], "text": edit["newText"]} for edit in change["edits"][::-1]])
        return True

    def notify(self, method, **params):
        self._send(method=method, params=params)

    def request(self, method, **params):
        self._send(id=1, method=method, params=params)
        response = self.responses.get(timeout=TIMEOUT)
        assert "error" not in response, response
        return response["result"]

    def open(self, name, text):
        uri = (self.root / name).as_uri()
        self.versions[uri] = 1
        self.notify("textDocument/didOpen", textDocument={"uri": uri, "languageId": "", "version": 1, "text": text})
        return uri

    def change(self, uri, changes):
        with self.writing:
            self.versions[uri] += 1
            document = {"uri": uri, "version": self.versions[uri]}
            self.notify("textDocument/didChange", textDocument=document, contentChanges=changes)

    def type(self, uri, line, text="x", over=0):
        start, end = ({"line": line, "character": column} for column in (0, over))
        self.change(uri, [{"range": {"start": start, "end": end}, "text": text}])

    def code_actions(self, uri):
        at = {"line": 0, "character": 0}
        place = {"textDocument": {"uri": uri}, "range": {"start": at, "end": at}}
        assert self.request("textDocument/codeAction", **place, context={"diagnostics": []})

    def ask(self, text="go"):
        self.chat_id = self.request("bufmate/chat/send", chatId=self.chat_id, text=text)["chatId"]

    def edit_in_a_turn(self, model, name, old, read=False, **more):
        self.ask()
        if read:
            model.next().call("Read", file_path=name, limit=20)
        model.next().call("Edit", file_path=name, old_string=old, new_string="new ", **more)
        request = model.next()
        assert "Applied" in request.result, request.result
        request.say("Done.")
        self.endings.get(timeout=TIMEOUT)

    def close(self):
        self.process.stdin.close()
        self.process.wait(TIMEOUT)


def status(path, field):
    line = next(line for line in Path(path, "status").read_text().splitlines() if line.startswith(field + ":"))
    return int(line.split()[1])


def mebibytes(process, field="VmRSS"):
    return status(f"/proc/{process.pid}", field) / 1024


def threads(process):
    return list(Path(f"/proc/{process.pid}/task").iterdir())


def cpu_ms(process):
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads(process)) / 1e6


def wake_ups(process):
    return sum(status(thread, "voluntary_ctxt_switches") for thread in threads(process))


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def children(process):
    return sum(len((thread / "children").read_text().split()) for thread in threads(process))

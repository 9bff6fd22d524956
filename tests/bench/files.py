"""What undo and drafts cost as the files grow in number and in size."""

import itertools
import json
import os
import queue
import shutil
import time
from collections import defaultdict
from statistics import median

from client import Client, mebibytes
from harness import TIMEOUT

PATIENCE = 10 * TIMEOUT


def run_command(model, request, command):
    """Milliseconds until the result is back, and the request that holds it."""
    start = time.perf_counter()
    request.call("Bash", command=command)
    request = model.requests.get(timeout=PATIENCE)
    assert "exit code 0" in request.result, request.result
    return (time.perf_counter() - start) * 1000, request


def finish(client, request):
    request.say("Done.")
    assert client.endings.get(timeout=PATIENCE) == "finished"


def slash(client, text):
    client.ask(text)
    assert client.endings.get(timeout=PATIENCE) == "finished"


def writing_commands(home, model, corpus):
    """A command that writes one file, in a copy of the corpus outside git and then in git."""
    root = home.path.parent / "corpus"
    shutil.copytree(corpus, root, symlinks=True, ignore=lambda folder, _: [".git"] if folder == str(corpus) else [])
    for place in ("outside git", "in git"):
        if place == "in git":
            put_in_git(home, root, corpus)
        for mode in ("auto", "draft"):
            client = Client(home, root, mode=mode)
            client.ask()
            elapsed, request = run_command(model, model.next(), "echo first >>README")
            yield f"{mode}, {place}: a chat's first command, if the model answers at once, ms", elapsed
            times = []
            for number in range(20):
                elapsed, request = run_command(model, request, f"echo {number} >>README")
                times.append(elapsed)
            yield f"{mode}, {place}: a later command, ms", median(times)
            yield f"{mode}, {place}: peak memory, MiB", mebibytes(client.process, "VmHWM")
            finish(client, request)
            client.close()


def put_in_git(home, root, corpus):
    """A corpus that has a repository lends it, which saves minutes. Git packs a new one at its first commit."""
    if (corpus / ".git").is_dir():
        shutil.copytree(corpus / ".git", root / ".git")
    else:
        home.run("git", "init", "-q", root)
    git = ["git", "-C", root, "-c", "user.name=a", "-c", "user.email=a@localhost", "-c", "gc.autoDetach=false"]
    home.run(*git, "add", "-Af")
    home.run(*git, "commit", "-qm", "all", "--allow-empty")


def private_copies(home, model, _):
    """A project of 200 sources, with 1 GB of build output in 4,000 files."""
    home.write(".gitignore", "/target\n")
    home.write("Cargo.toml", "")
    for number in range(200):
        home.write(f"src/{number % 10}/{number}.txt", "line\n" * 200)
    home.commit_all()
    for number in range(4000):
        path = home.write(f"target/{number % 200}/{number}.o", "")
        path.write_bytes(os.urandom(2_000_000 if number % 10 == 0 else 56_000))
    kinds = {
        "an overlay": {"draft": {"working_copy": "overlay"}},
        "a copy at the project's path": {"draft": {"working_copy": "copy"}},
        "a copy at another path": {"sandbox": {"kind": "landlock"}},
    }
    samples = defaultdict(list)
    for _, (kind, settings) in itertools.product(range(3), kinds.items()):
        shutil.rmtree(home.path / ".local/state/bufmate/copies", ignore_errors=True)
        os.sync()
        start = time.perf_counter()
        home.run("cp", "-a", home.project, home.path / "plain-copy")
        samples["cp -a, ms"].append((time.perf_counter() - start) * 1000)
        shutil.rmtree(home.path / "plain-copy")
        os.sync()
        for draft in ("the first draft", "a later draft"):
            client = Client(home, mode="draft", **settings)
            client.ask()
            elapsed, request = run_command(model, model.next(), "echo first >>src/0/0.txt")
            samples[f"{kind}: the first command of {draft}, ms"].append(elapsed)
            for number in range(20):
                elapsed, request = run_command(model, request, f"echo {number} | tee -a src/0/0.txt target/1/1.o")
                samples[f"{kind}: a later command, ms"].append(elapsed)
            finish(client, request)
            client.close()
    yield from ((name, median(values)) for name, values in samples.items())


def large_drafts(home, model, _):
    """A draft changes one line in each file. None of them is open when it is accepted."""
    for count in (100, 1000):
        root = home.project / str(count)
        for number in range(count):
            home.write(root / f"{number}.txt", f"old {number}\n" + "line\n" * 50)
        home.commit_all()
        client = EditingClient(home, root, mode="draft")
        client.ask()
        _, request = run_command(model, model.next(), "sed -i s/old/new/ *.txt")
        finish(client, request)
        client.reviews.get(timeout=PATIENCE)
        for command, word in [("/accept", "new"), ("/undo", "old")]:
            before = cpu_ms_with_ended_threads(client.process)
            slash(client, command)
            yield f"server CPU for {command} of {count} files, ms", cpu_ms_with_ended_threads(client.process) - before
            assert all(client.text(path).startswith(word) for path in root.glob("*.txt"))
        client.close()


def cpu_ms_with_ended_threads(process):
    with open(f"/proc/{process.pid}/stat") as stat:
        user, system = stat.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")


class EditingClient(Client):
    """It opens a closed file when an edit names it, as editors do, and approves every revert."""

    def __init__(self, *arguments, **settings):
        self.texts, self.reviews = {}, queue.Queue()
        super().__init__(*arguments, **settings)

    def text(self, path):
        return self.texts.get(path.as_uri()) or path.read_text()

    def _apply(self, change):
        uri = change["textDocument"]["uri"]
        if uri not in self.texts:
            path = self.root / uri.rpartition("/")[2]
            self.texts[uri] = path.read_text()
            self.open(path.name, self.texts[uri])
        lines = [*self.texts[uri].splitlines(keepends=True), ""]
        for edit in change["edits"][::-1]:
            ends = edit["range"]["start"], edit["range"]["end"]
            start, end = (sum(map(len, lines[: at["line"]])) + at["character"] for at in ends)
            self.texts[uri] = self.texts[uri][:start] + edit["newText"] + self.texts[uri][end:]
        if change["edits"]:
            self.change(uri, [{"range": edit["range"], "text": edit["newText"]} for edit in change["edits"][::-1]])
        return True

    def _read(self):
        while header := self.process.stdout.readline():
            message = json.loads(self.process.stdout.read(int(header.split()[1]) + 2))
            params = message.get("params") or {}
            if "method" not in message:
                if message["id"] != "answer":
                    self.responses.put(message)
            elif message["method"] == "workspace/applyEdit":
                self._send(id=message["id"], result={"applied": self._apply(params["edit"]["documentChanges"][0])})
            elif params.get("type") == "turnEnded":
                self.endings.put(params["outcome"])
            elif params.get("type") == "approvalRequested" and params["tool"] == "Draft":
                self.reviews.put(params["title"])
            elif params.get("type") == "approvalRequested":
                answer = {"approvalId": params["approvalId"], "decision": "once"}
                self._send(id="answer", method="bufmate/approval/answer", params=answer)


def ignored_folders(home, model, _):
    """The folders lie in the project, and the draft's first command makes as many again."""
    for count in (2100, 21_000):
        root = home.project / str(count)
        home.write(root / ".gitignore", "/out\n/built\n")
        home.write(root / "README", "text\n")
        for number in range(count):
            (root / f"out/{number % 100}/{number}").mkdir(parents=True)
        home.commit_all()
        client = Client(home, root, mode="draft")
        client.ask()
        request = model.next()
        for place, first in [("in the project", "umask"), ("in the draft too", "cp -R out built")]:
            _, request = run_command(model, request, first)
            times = []
            for number in range(9):
                elapsed, request = run_command(model, request, f"echo {number} >>README")
                times.append(elapsed)
            yield f"a draft's command beside {count} ignored folders {place}, ms", median(times)
        finish(client, request)
        client.close()


def large_file_in_draft(home, model, _):
    path = home.write("large.txt", "".join(f"line {number:07} {'x' * 36}\n" for number in range(600_000)))
    client = EditingClient(home, mode="draft")
    client.ask()
    _, request = run_command(model, model.next(), "sed -i 's/line 0300000 /changed /' large.txt")
    finish(client, request)
    client.reviews.get(timeout=PATIENCE)
    peak = mebibytes(client.process, "VmHWM")
    yield "peak memory for a draft that changes one line of 30 MB, MiB", peak
    yield "the same, times the file's size", peak * 2**20 / path.stat().st_size
    client.close()

"""Measures the server against a scripted model, whose own cost is in every round trip."""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

from client import Client, children, cpu_ms, descriptors, mebibytes, wake_ups
from harness import BUFMATE, PATIENCE, Home, Model

LINES = "".join(f"line {number} of the file\n" for number in range(200))


def timed(work):
    start = time.perf_counter()
    result = work()
    return (time.perf_counter() - start) * 1000, result


def call(model, request, tool, expected, **arguments):
    """Milliseconds until the result is back, and the request that holds it."""
    elapsed, request = timed(lambda: request.call(tool, **arguments) or model.requests.get(timeout=PATIENCE))
    assert expected in request.result, request.result
    return elapsed, request


def start_run(home, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([BUFMATE, "run", "--mode", "yolo", "go"], cwd=folder, env=home.env, **quiet)


def round_trips(home, model, _):
    samples = {name: [] for name in ("launch", "Read", "Edit", "Bash true", "Bash, watched by git")}
    for _ in range(5):
        elapsed, (process, request) = timed(lambda: (start_run(home, home.project), model.next()))
        samples["launch"].append(elapsed)
        size = len(json.dumps(request.body, separators=(",", ":")))
        for _ in range(6):
            home.write("a.txt", LINES)
            for name, tool, expected, arguments in [
                ("Read", "Read", "line 199", {"file_path": "a.txt"}),
                ("Edit", "Edit", "Applied", {"file_path": "a.txt", "old_string": "line 100 ", "new_string": "x"}),
                ("Bash true", "Bash", "exit code 0", {"command": "true"}),
                ("Bash, watched by git", "Bash", "exit code 0", {"command": "umask"}),
            ]:
                elapsed, request = call(model, request, tool, expected, **arguments)
                samples[name].append(elapsed)
            request.say("Done.")
            process.wait()
            process, request = start_run(home, home.project), model.next()
        _, request = call(model, request, "Bash", "exit code 0", command="true")
        before = mebibytes(process, "VmHWM")
        _, request = call(model, request, "Bash", "END", command="yes | head -c 200000000; echo END")
        growth = mebibytes(process, "VmHWM") - before
        request.say("Done.")
        process.wait()
    yield from ((f"{name}, ms", median(values)) for name, values in samples.items())
    yield "first request, bytes", size
    yield "memory added by 200 MB of output, MiB", growth


def searches(home, model, corpus):
    process, request = start_run(home, corpus), model.next()
    for name, tool, pattern, arguments in [
        ("Grep, few hits", "Grep", "tcp_v4_syn_recv_sock", ["-n"]),
        ("Grep to its limit", "Grep", "EXPORT_SYMBOL_GPL", ["-n"]),
        ("Glob", "Glob", "**/*.rs", ["--files", "-g"]),
    ]:
        ours, theirs = [], []
        for _ in range(7):
            elapsed, request = call(model, request, tool, "/", pattern=pattern)
            ours.append(elapsed)
            argv = ["rg", *arguments, pattern, "."]
            theirs.append(timed(lambda argv=argv: subprocess.run(argv, cwd=corpus, capture_output=True))[0])
        yield f"{name}, ms", median(ours)
        yield f"{name}, times rg", median(ours) / median(theirs)
    request.say("Done.")
    process.wait()


def idle(home, _, __):
    client = Client(home)
    client.code_actions(client.open("a.txt", LINES))
    time.sleep(12)  # Spare threads end after ten seconds.
    before = wake_ups(client.process)
    time.sleep(5)
    yield "launch to the answer to initialize, ms", client.initialize_ms
    yield "wake-ups in 5 idle seconds", wake_ups(client.process) - before
    yield "idle memory, MiB", mebibytes(client.process)
    client.close()


def keystrokes(home, _, __):
    client = Client(home)
    for name, lines in [("10 kB", 200), ("10 MB", 200_000)]:
        text = ("x" * 49 + "\n") * lines
        home.write(name, text)
        uri = client.open(name, text)
        client.code_actions(uri)
        before = cpu_ms(client.process)
        for number in range(5000):
            client.type(uri, number * 37 % lines, over=1)
        client.code_actions(uri)
        yield f"server CPU for a keystroke in {name}, µs", (cpu_ms(client.process) - before) / 5
    client.close()


def responsiveness(home, model, corpus):
    client = Client(home, corpus)
    uri = client.open("README", "text\n")

    def while_(busy):
        samples = []
        while busy():
            samples.append(timed(lambda: client.code_actions(uri))[0])
            time.sleep(0.005)
        return median(samples)

    def for_seconds(seconds):
        end = time.monotonic() + seconds
        return lambda: time.monotonic() < end

    yield "code actions when idle, ms", while_(for_seconds(1))
    client.ask()
    model.next().call("Grep", pattern="tcp_v4_syn_recv_sock")
    yield "code actions during a Grep, ms", while_(model.requests.empty)
    request, streaming = model.next(), for_seconds(1.2)

    def stream():
        while streaming():
            request.stream("word ")
            time.sleep(0.001)

    threading.Thread(target=stream).start()
    yield "code actions during a stream of about 900 pieces a second, ms", while_(for_seconds(1))
    request.say()
    client.close()


def scale(home, model, _):
    for files, buffers, calls in [(1000, 20, 30), (10_000, 200, 300)]:
        root = home.project / str(files)
        for number in range(files):
            home.write(root / f"{number % 100}/{number}.txt", LINES)
        client = Client(home, root, context_tokens=10_000_000)
        for number in range(buffers):
            client.open(f"{number % 100}/{number}.txt", LINES)
        client.ask()
        request, start = model.next(), time.perf_counter()
        for number in range(calls):
            _, request = call(model, request, "Read", "line 19", file_path=f"{number % 100}/{number}.txt", limit=20)
        _, request = call(model, request, "Grep", "No matches", pattern="absent")
        size = f"{files} files, {buffers} buffers, {calls} calls"
        yield f"{size}: ms", (time.perf_counter() - start) * 1000
        yield f"{size}: MiB", mebibytes(client.process)
        client.close()


def soak(home, model, _):
    """10,000 calls in one chat, with typing throughout and a cancelled command after every 100."""
    client = Client(home, context_tokens=32_000)
    uri = client.open("a.txt", home.write("a.txt", LINES).read_text())

    def next_request():
        while "tools" not in (request := model.next()).body:
            request.say("A summary.")
        return request

    for turn in range(100):
        client.ask()
        next_request().call("Read", file_path="a.txt")
        for step in range(98):
            client.type(uri, 5, "ab"[step % 2], over=1)
            old, new = ("line 100 ", "LINE 100 ")[:: 1 if step % 14 < 7 else -1]
            tool, arguments = [
                ("Edit", {"file_path": "a.txt", "old_string": old, "new_string": new}),
                ("Read", {"file_path": "a.txt", "limit": 20}),
                ("Grep", {"pattern": "line 7"}),
                ("Glob", {"pattern": "*.txt"}),
                ("Read", {"file_path": "missing"}),
                ("TaskList", {}),
                ("Diagnostics", {}),
            ][step % 7]
            next_request().call(tool, **arguments)
        request = next_request()
        client.type(uri, 5, "l", over=1)
        client.notify("textDocument/didSave", textDocument={"uri": uri})
        request.call("Bash", command="sleep 60 & echo started; wait")
        client.outputs.get(timeout=PATIENCE)
        client.request("bufmate/chat/cancel", chatId=client.chat_id)
        assert client.endings.get(timeout=PATIENCE) == "cancelled"
        if turn in (19, 59, 99):
            time.sleep(0.5)
            done = f"after {(turn + 1) * 100} calls"
            yield f"memory {done}, MiB", mebibytes(client.process)
            yield f"descriptors {done}", descriptors(client.process)
            yield f"child processes {done}", children(client.process)
    client.close()


def main():
    measures = {f.__name__: f for f in (round_trips, searches, idle, keystrokes, responsiveness, scale, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a Linux source tree, for the searches")
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    arguments = parser.parse_args()
    for name in arguments.only:
        if name in ("searches", "responsiveness") and not arguments.corpus:
            print(f"{name}: not measured, for want of --corpus")
            continue
        with tempfile.TemporaryDirectory() as folder:
            model = Model()
            for label, value in measures[name](Home(Path(folder), model.url), model, arguments.corpus):
                print(f"{label}: {value:.4g}", flush=True)
            model.close()


if __name__ == "__main__":
    main()

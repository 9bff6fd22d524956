"""Measures the server against a scripted model, whose own cost is in every round trip."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from chats import eight_chats, new_tasks
from client import Client, children, cpu_ms, descriptors, mebibytes, wake_ups
from files import ignored_folders, large_drafts, large_file_in_draft, private_copies, writing_commands
from harness import BUFMATE, TIMEOUT, Home, Model
from peers import peers
from sizes import large_buffer, many_buffers, many_chats, many_hunks

LINES = "".join(f"line {number} of the file\n" for number in range(200))


def timed(work):
    start = time.perf_counter()
    result = work()
    return (time.perf_counter() - start) * 1000, result


def call(model, request, tool, expected, **arguments):
    """Milliseconds until the result is back, and the request that holds it."""
    elapsed, request = timed(lambda: request.call(tool, **arguments) or model.requests.get(timeout=TIMEOUT))
    assert expected in request.result, request.result
    return elapsed, request


def start_run(home, folder, mode="yolo"):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([BUFMATE, "run", "--mode", mode, "go"], cwd=folder, env=home.env, **quiet)


def finish(process, request):
    request.say("Done.")
    process.wait()


def round_trips(home, model, _):
    samples = defaultdict(list)
    for _ in range(15):
        elapsed, (process, request) = timed(lambda: (start_run(home, home.project), model.next()))
        samples["launch to the first request, ms"].append(elapsed)
        samples["first request, bytes"].append(len(json.dumps(request.body, separators=(",", ":"))))
        for number in range(6):
            name = home.write(f"{number}.txt", LINES).name
            for tool, expected, arguments in [
                ("Read", "line 199", {"file_path": name}),
                ("Edit", "Applied", {"file_path": name, "old_string": "line 100 ", "new_string": "x"}),
                ("Bash", "exit code 0", {"command": "true"}),
            ]:
                elapsed, request = call(model, request, tool, expected, **arguments)
                samples[f"{tool}, ms"].append(elapsed)
        peak = mebibytes(process, "VmHWM")
        samples["peak memory over these calls, MiB"].append(peak)
        samples["of which not mapped from files, MiB"].append(mebibytes(process, "RssAnon"))
        _, request = call(model, request, "Bash", "END", command="yes | head -c 200000000; echo END")
        samples["memory added by 200 MB of output, MiB"].append(mebibytes(process, "VmHWM") - peak)
        finish(process, request)
    yield from ((name, median(values)) for name, values in samples.items())


def sandboxed_commands(home, model, _):
    """A command that uses no network, in a small project of a user who has package caches."""
    for cache in (".cache/pip", ".npm", ".cargo/registry", "go/pkg/mod"):
        (home.path / cache).mkdir(parents=True)
    home.write("README", LINES)
    home.commit_all()
    for mode in ("auto", "draft"):
        process, request, times = start_run(home, home.project, mode), model.next(), []
        for number in range(101):
            elapsed, request = call(model, request, "Bash", "exit code 0", command=f"echo {number} >>README")
            times.append(elapsed)
        yield f"{mode}: the first command, ms", times[0]
        yield f"{mode}: a later command, ms", median(times[1:])
        finish(process, request)


def masked_output(home, model, _):
    """Every tenth line of the output holds one of 50 secrets."""
    values = [hashlib.sha256(bytes(number)).hexdigest() for number in range(50)]
    home.write(".env", "".join(f"KEY_{number}={value}\n" for number, value in enumerate(values)))
    home.write(
        "lines", "".join(f"a line with {value}\n" + "an ordinary line of a build's log\n" * 9 for value in values)
    )
    process, request = start_run(home, home.project), model.next()
    _, request = call(model, request, "Bash", "[redacted:KEY_0]", command="cat lines")
    peak = mebibytes(process, "VmHWM")
    for megabytes in (20, 200):
        command = f'yes "$(cat lines)" | head -c {megabytes}000000'
        elapsed, request = call(model, request, "Bash", "[redacted:KEY_0]", command=command)
        yield f"{megabytes} MB, ms", elapsed
        yield f"{megabytes} MB, memory added, MiB", mebibytes(process, "VmHWM") - peak
    finish(process, request)


def watched_commands(home, model, corpus):
    """What it costs to learn what a command changed. A read-only command is not watched."""
    shutil.copytree(corpus, home.project, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    home.commit_all()
    yield "git status, ms", median(timed(lambda: home.run("git", "status"))[0] for _ in range(3))
    process, request = start_run(home, home.project), model.next()
    elapsed, request = call(model, request, "Bash", "exit code 0", command="umask")
    yield "the first watched command, if the model answers at once, ms", elapsed
    samples = defaultdict(list)
    for _ in range(20):
        for name, command in [("unwatched", "true"), ("changes nothing", "umask"), ("changes a file", "echo >>README")]:
            elapsed, request = call(model, request, "Bash", "exit code 0", command=command)
            samples[name].append(elapsed)
    yield from ((f"a command, {name}, ms", median(values)) for name, values in samples.items())
    yield "memory, MiB", mebibytes(process)
    finish(process, request)


def commands_in_drafts(home, model, corpus):
    """The same commands in `auto` and `draft` mode, after an edit, in a small project and in the corpus."""
    home.write("README", LINES)
    for place in ("a small project", "the corpus"):
        if place == "the corpus":
            shutil.copytree(
                corpus, home.project, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git")
            )
        home.commit_all()
        for mode in ("auto", "draft"):
            process, request = start_run(home, home.project, mode), model.next()
            _, request = call(model, request, "Write", "Applied", file_path=f"{mode}-{len(place)}.txt", content=LINES)
            elapsed, request = call(model, request, "Bash", "exit code 0", command="umask")
            yield f"{mode}, {place}: the first command, if the model answers at once, ms", elapsed
            samples = defaultdict(list)
            for _ in range(20):
                for name, command in [
                    ("reads", "true"),
                    ("changes nothing", "umask"),
                    ("changes a file", "echo >>README"),
                ]:
                    elapsed, request = call(model, request, "Bash", "exit code 0", command=command)
                    samples[name].append(elapsed)
            yield from (
                (f"{mode}, {place}: a command that {name}, ms", median(times)) for name, times in samples.items()
            )
            finish(process, request)


def builds_in_drafts(home, model, _):
    """A warm `cargo build` of 200 generated modules after an edit of one line, in the project and in a draft."""
    home.write("Cargo.toml", '[package]\nname = "built"\nversion = "0.1.0"\nedition = "2021"\n')
    home.write(".gitignore", "/target\n")
    item = "#[derive(Debug, Clone, Default, PartialEq)]\npub struct S{0}(Vec<String>, u64);\n"
    item += 'pub fn f{0}() -> String {{ format!("{{:?}}", S{0}::default().clone()) }}\n'
    for number in range(200):
        calls = " + &".join(f"f{inner}()" for inner in range(10))
        items = "".join(item.format(inner) for inner in range(10))
        home.write(f"src/m{number}.rs", f"{items}pub fn all() -> String {{ {calls} }}\n")
    modules = "".join(f"mod m{number};\n" for number in range(200))
    uses = " + ".join(f"m{number}::all().len()" for number in range(200))
    home.write("src/main.rs", f'{modules}const BASE: usize = 2;\nfn main() {{ println!("{{}}", BASE + {uses}); }}\n')
    for name, folder in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")]:
        home.env[name] = os.environ.get(name, str(Path.home() / folder))
    home.write(home.path / ".config/bufmate/config.toml", "bash_timeout = 3000\n")
    build, source = "cargo build --offline --quiet", home.project / "src/main.rs"

    def in_project():
        return timed(lambda: subprocess.run(build.split(), cwd=home.project, env=home.env, check=True))[0]

    def in_draft(request, old, new):
        _, request = call(model, request, "Edit", "Applied", file_path=str(source), old_string=old, new_string=new)
        elapsed, request = timed(lambda: request.call("Bash", command=build) or model.requests.get(timeout=3000))
        assert "exit code 0" in request.result, request.result
        return elapsed, request

    in_project()
    samples, line = defaultdict(list), "const BASE: usize = {};".format
    for number in range(2, 7):
        source.write_text(source.read_text().replace(line(number), line(number + 1)))
        samples["in the project"].append(in_project())
        process, request = start_run(home, home.project, "draft"), model.next()
        for name, old, new in [("first in a draft", number + 1, 100), ("second in a draft", 100, 101)]:
            elapsed, request = in_draft(request, line(old), line(new))
            samples[name].append(elapsed)
        finish(process, request)
    for name, times in samples.items():
        yield f"{name}, ms", median(times)
        yield f"{name}, times that in the project", median(times) / median(samples["in the project"])


def searches(home, model, corpus):
    home.write(home.path / ".config/bufmate/config.toml", "context_tokens = 10_000_000\n")
    process, request = start_run(home, corpus), model.next()
    for name, tool, pattern, arguments in [
        ("Grep, few hits", "Grep", "tcp_v4_syn_recv_sock", ["-n"]),
        ("Grep to its limit", "Grep", "EXPORT_SYMBOL_GPL", ["-n"]),
        ("Glob", "Glob", "**/*.rs", ["--files", "-g"]),
        ("The same Glob again", "Glob", "**/*.rs", ["--files", "-g"]),
    ]:
        ours, theirs = [], []
        for number in range(31):
            # The same call over and over would stop the turn. Another limit makes Glob walk the tree again.
            varied = {"limit": 200 + number} if name == "Glob" else {"description": str(number)}
            elapsed, request = call(model, request, tool, "/", pattern=pattern, **varied)
            ours.append(elapsed)
            argv = ["rg", *arguments, pattern, "."]
            theirs.append(timed(lambda argv=argv: subprocess.run(argv, cwd=corpus, capture_output=True))[0])
        yield f"{name}, ms", median(ours)
        yield f"{name}, times rg", median(ours) / median(theirs)
    finish(process, request)


def start_up(home, _, corpus):
    samples = defaultdict(list)
    for _ in range(100):
        client = Client(home, corpus)
        client.code_actions(client.open("README", LINES))
        samples["launch to the answer to initialize, ms"].append(client.initialize_ms)
        samples["memory, MiB"].append(mebibytes(client.process))
        samples["of which not mapped from files, MiB"].append(mebibytes(client.process, "RssAnon"))
        client.close()
    yield from ((name, median(values)) for name, values in samples.items())


def idle(home, model, _):
    def wake_ups_at_rest():
        time.sleep(12)  # Spare threads end after ten seconds.
        before = wake_ups(client.process)
        time.sleep(10)
        return wake_ups(client.process) - before

    client = Client(home)
    client.code_actions(client.open("a.txt", home.write("a.txt", LINES).read_text()))
    yield "wake-ups in 10 idle seconds", wake_ups_at_rest()
    client.edit_in_a_turn(model, "a.txt", "line 100 ")
    yield "the same after a turn, with a change to review", wake_ups_at_rest()
    client.close()


def keystrokes(home, model, _):
    def cost(count, pause):
        client.code_actions(uri)
        before = cpu_ms(client.process)
        for number in range(count):
            client.type(uri, 1 + number * 37 % (lines - 1), "y", over=1)
            time.sleep(pause)
        client.code_actions(client.open("other", ""))
        return (cpu_ms(client.process) - before) / count * 1000

    for name, lines in [("10 kB", 200), ("10 MB", 200_000)]:
        client, text = Client(home), "first\n" + ("x" * 49 + "\n") * lines
        uri = client.open(name, home.write(name, text).read_text())
        yield f"server CPU for a keystroke in {name}, µs", cost(200, 0.02)
        client.close()
        client = Client(home)
        client.open(name, text)
        client.edit_in_a_turn(model, name, "first")
        yield "the same while a change in it waits for review, µs", cost(40, 0.15)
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
    usual, large = (dict(at_size(home, model, *size)) for size in [(1000, 20, 30), (10_000, 200, 300)])
    for name in usual:
        yield f"{name}, with 1,000 files, 20 buffers and 30 earlier calls", usual[name]
        yield f"{name}, with ten times as many", large[name]


def at_size(home, model, files, buffers, calls):
    root, names = home.project / str(files), [f"{number % 100}/{number}.txt" for number in range(files)]
    for name in names:
        home.write(root / name, LINES)
    home.commit_all()
    client = Client(home, root, context_tokens=10_000_000)
    uris = [client.open(name, LINES) for name in names[:buffers]]
    client.ask()
    request, samples = model.next(), defaultdict(list)
    for name in names[:calls]:
        _, request = call(model, request, "Read", "line 199", file_path=name)
    for _ in range(15):
        for tool, expected, arguments in [
            ("Read", "line 0", {"file_path": names[0], "limit": 1}),
            ("Bash", "exit code 0", {"command": "true"}),
            ("Grep", "No matches", {"pattern": "absent"}),
        ]:
            elapsed, request = call(model, request, tool, expected, **arguments)
            samples[f"{tool}, ms"].append(elapsed)
        samples["code actions, ms"].append(timed(lambda: client.code_actions(uris[0]))[0])
    yield from ((name, median(values)) for name, values in samples.items())
    yield "peak memory, MiB", mebibytes(client.process, "VmHWM")
    request.say("Done.")
    client.endings.get(timeout=TIMEOUT)
    client.close()
    yield "resuming the chat, ms", median(time_to_resume(Client(home, root), client.chat_id) for _ in range(7))


def time_to_resume(client, chat_id):
    elapsed, _ = timed(lambda: client.request("bufmate/chat/resume", chatId=chat_id))
    client.close()
    return elapsed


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
        client.outputs.get(timeout=TIMEOUT)
        client.request("bufmate/chat/cancel", chatId=client.chat_id)
        assert client.endings.get(timeout=TIMEOUT) == "cancelled"
        if turn in (19, 59, 99):
            time.sleep(0.5)
            done = f"after {(turn + 1) * 100} calls"
            yield f"memory {done}, MiB", mebibytes(client.process)
            yield f"descriptors {done}", descriptors(client.process)
            yield f"child processes {done}", children(client.process)
    client.close()


def main():
    of_corpus = [searches, responsiveness, watched_commands, commands_in_drafts, writing_commands]
    of_size = [
        large_buffer,
        many_buffers,
        many_hunks,
        many_chats,
        scale,
        large_drafts,
        ignored_folders,
        large_file_in_draft,
        private_copies,
    ]
    of_commands = [round_trips, sandboxed_commands, masked_output]
    of_chats = [new_tasks, eight_chats]
    parts = (start_up, peers, *of_commands, idle, keystrokes, *of_size, *of_corpus, soak, builds_in_drafts, *of_chats)
    measures = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a Linux source tree, for the searches")
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    arguments = parser.parse_args()
    for name in arguments.only:
        if measures[name] in of_corpus and not arguments.corpus:
            print(f"{name}: not measured, for want of --corpus")
            continue
        print(f"== {name}")
        with tempfile.TemporaryDirectory() as folder:
            model = Model()
            for label, value in measures[name](Home(Path(folder), model.url), model, arguments.corpus):
                print(f"{label}: {value:.4g}", flush=True)
            model.close()


if __name__ == "__main__":
    main()

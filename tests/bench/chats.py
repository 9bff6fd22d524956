"""What a new task costs beside a git worktree, and what many chats cost the editor."""

import os
import shutil
import subprocess
import threading
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from client import Client, mebibytes
from files import PATIENCE, finish, run_command
from harness import REPOSITORY


def mebibytes_on_disk(folder):
    return int(subprocess.run(["du", "-sxm", folder], capture_output=True, text=True, check=False).stdout.split()[0])


def new_tasks(home, model, _):
    """From a new task to its first passing check, after a one-line edit. BUFMATE_NPM_PROJECT names a checkout."""
    own = Path.home()
    kept = {"CARGO_HOME": own / ".cargo", "RUSTUP_HOME": own / ".rustup", "npm_config_cache": own / ".npm"}
    # npm's cache is keyed by the registry, which the user's settings may name.
    kept["npm_config_userconfig"] = own / ".npmrc"
    home.env.update({name: os.environ.get(name, str(usual)) for name, usual in kept.items()})
    projects = [("cargo", 1, REPOSITORY, "src/lib.rs", "true", "cargo check --offline --locked")]
    if npm_project := os.environ.get("BUFMATE_NPM_PROJECT"):
        projects.append(("npm", 7, Path(npm_project), "index.js", "npm ci --offline --no-audit", "npm test"))
    for kind, rounds, root, source, install, check in projects:
        edit, samples = f"echo '// One more line.' >>{source}", defaultdict(list)
        shell(home, check, root)
        for _ in range(rounds):
            for name, value in [
                *task_in_draft(home, model, root, edit, check),
                *task_in_worktree(home, root, f"{install} && {edit} && {check}"),
            ]:
                samples[f"{kind}: {name}"].append(value)
        yield from ((name, median(values)) for name, values in samples.items())


def shell(home, line, folder):
    subprocess.run(line, shell=True, cwd=folder, env=home.env, check=True, capture_output=True)


def task_in_draft(home, model, root, edit, check):
    client = Client(home, root, mode="draft")
    start = time.perf_counter()
    client.ask()
    _, request = run_command(model, model.next(), edit)
    request.call("Bash", command=check, timeout=600_000)
    request = model.requests.get(timeout=PATIENCE)
    assert "exit code 0" in request.result, request.result
    yield "a draft, s", time.perf_counter() - start
    yield "a draft, MiB", mebibytes_on_disk(home.path / ".local/state/bufmate")
    finish(client, request)
    client.close()
    home.run("rm", "-rf", home.path / ".local/state/bufmate")


def task_in_worktree(home, root, line):
    worktree, start = home.path / "worktree", time.perf_counter()
    shell(home, f"git worktree add --detach {worktree}", root)
    shell(home, line, worktree)
    yield "a worktree, s", time.perf_counter() - start
    yield "a worktree, MiB", mebibytes_on_disk(worktree)
    shutil.rmtree(worktree)
    shell(home, "git worktree prune", root)


def eight_chats(home, model, _):
    """Each has a draft of a project with 1,000 files. It streams an answer, runs a command, and goes on."""
    for number in range(1000):
        home.write(f"src/{number % 50}/{number}.txt", "line\n" * 200)
    home.commit_all()
    client = Client(home, mode="draft")
    uri, has_ended = client.open("src/0/0.txt", "line\n" * 200), threading.Event()

    def code_actions_ms():
        samples = []
        for _ in range(500):
            start = time.perf_counter()
            client.code_actions(uri)
            samples.append((time.perf_counter() - start) * 1000)
            time.sleep(0.01)
        return median(samples)

    def answer(request):
        for _ in range(50):
            request.stream("word ")
            time.sleep(0.02)
        if has_ended.is_set():
            return request.say()
        return request.call("Bash", command=f"echo {time.time()} >>src/1/1.txt")

    def play_model():
        while True:
            threading.Thread(target=answer, args=[model.requests.get()], daemon=True).start()

    yield "code actions when idle, ms", code_actions_ms()
    threading.Thread(target=play_model, daemon=True).start()
    for _ in range(8):
        client.chat_id = None
        client.ask()
    yield "code actions with eight chats running, ms", code_actions_ms()
    has_ended.set()
    assert [client.endings.get(timeout=PATIENCE) for _ in range(8)] == ["finished"] * 8
    yield "code actions with their eight drafts waiting, ms", code_actions_ms()
    yield "peak memory, MiB", mebibytes(client.process, "VmHWM")
    client.close()

"""The parts of a story that are the same in every editor."""

import json
import time

from harness import wait_for

COMMITTED = "one = 1\ntwo = 2\n"
SAVED = COMMITTED + "uncommitted = 3\n"
EDITED = SAVED.replace("two = 2", "two = 22")
REVERT_QUESTION = "that changed while commands ran"


def tracked_file(home, name):
    """Its last line is saved and not committed, so git alone could not bring it back."""
    home.write(name, COMMITTED)
    home.run("git", "add", name)
    home.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-qm", name)
    home.write(name, SAVED)


def on_disk(home, *names):
    """The text of each file, or None where there is none."""
    return [home.read(name) if (home.project / name).exists() else None for name in names]


def disk_holds(home, files, screen=str):
    wait_for(
        lambda: on_disk(home, *files) == list(files.values()),
        lambda: f"{files} on disk, not {on_disk(home, *files)}\n{screen()}",
    )


def schedule_is_due(home, prompt):
    """The server looks at the schedules when it starts and when a turn ends."""
    far_off = f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"
    schedule = {"id": "s1", "root": str(home.project), "cron": far_off, "prompt": prompt, "once": True}
    store = {"version": 1, "schedules": [{**schedule, "since": "2020-01-01T00:00:00Z"}]}
    home.write(home.path / ".local/state/bufmate/schedules.json", json.dumps(store))


def chat_titled(home, title):
    chats = json.loads(home.run("bufmate", "chats", "--json"))
    return next(chat["chatId"] for chat in chats if chat["title"] == title)

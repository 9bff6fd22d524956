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


class Patch:
    """One patch that edits, creates, moves and deletes. The user has typed `# mine` at the end of the moved file."""

    def __init__(self, home):
        self.home = home
        for name in ("edited.py", "before.py", "gone.py"):
            tracked_file(home, name)
        self.text = (
            "*** Begin Patch\n*** Update File: edited.py\n@@\n-two = 2\n+two = 22\n*** Add File: made.py\n+made = 1\n"
            "*** Update File: before.py\n*** Move to: after.py\n*** Delete File: gone.py\n*** End Patch"
        )
        self.typed = SAVED.replace("= 3", "= 3  # mine")

    def has_landed(self, result):
        assert "Moved before.py to after.py" in result and "Deleted gone.py" in result and "Failed" not in result, (
            result
        )
        assert on_disk(self.home, "before.py", "gone.py") == [None, None]

    def is_reverted(self, screen=str, is_saved=False):
        """The moved file's buffer comes back with it, so the typing is on disk only if the user saved it."""
        files = {"edited.py": SAVED, "before.py": SAVED, "gone.py": SAVED, "after.py": None, "made.py": None}
        disk_holds(self.home, files | ({"before.py": self.typed} if is_saved else {}), screen)


class Refactor:
    """Six files, twelve edits in two replies, a formatter and two test runs."""

    def __init__(self, home):
        self.home, self.names = home, [f"part{number}.py" for number in range(6)]
        for name in self.names:
            home.write(name, "def old():\n    pass\n\n\n\n\n\n\n\nprint(old)\n")
        home.write("format.sh", "sed -i '/^$/d' part*.py\n")
        home.write("test.sh", "cat part*.py | grep -c new\n")

    def replies(self):
        """Each reply's calls, with the title of its one question."""

        def edits(names):
            pairs = [("def old", "def new"), ("print(old)", "print(new)")]
            return [
                ("Edit", {"file_path": n, "old_string": old, "new_string": new}) for n in names for old, new in pairs
            ]

        yield "Change 3 files", edits(self.names[:3])
        yield "Change 3 files", edits(self.names[3:])
        for script in ("test.sh", "format.sh", "test.sh"):
            yield f"Run sh {script}", [("Bash", {"command": f"sh {script}"})]

    def is_done(self, last_request):
        assert last_request.result.startswith("12\n"), last_request.result
        disk_holds(self.home, dict.fromkeys(self.names, "def new():\n    pass\nprint(new)\n"))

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


def snapshot(home):
    """Every file of the project, git's included, without the chat file's folder."""
    files = (path for path in home.project.rglob("*") if path.is_file())
    return {
        str(path.relative_to(home.project)): (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in files
        if not path.is_relative_to(home.project / ".bufmate/chat")
    }


class DraftRefactor:
    """Six files, a real formatter and two test runs in a draft, while the user types at the end of the first line."""

    FORMAT, TEST = "ruff format .", "python3 check.py"
    OLD = '"""Part."""\n\n\ndef old():\n    return 1\n\n\nLIMIT = 5\nSTEP = 1\nTOTAL = old()\n'
    NEW = OLD.replace("old()", "new()").replace("TOTAL = new()", "TOTAL = new() + 0")
    CHECK = (
        "import importlib\n\n"
        'parts = [importlib.import_module(f"piece{number}") for number in range(6)]\n'
        "assert sum(part.new() for part in parts) == 6\n"
        'print("passed with", open("piece0.py").readline())\n'
    )
    UNSAVED = "  # unsaved"

    def __init__(self, home):
        self.home, self.names = home, [f"piece{number}.py" for number in range(6)]
        for name in self.names:
            home.write(name, self.OLD)
        home.write("check.py", self.CHECK)
        self.typed, self.before = self.UNSAVED, snapshot(home)

    def with_typing(self, text):
        return text.replace("\n", f"{self.typed}\n", 1)

    def work(self, model, type_more):
        """Plays the turn. A question or a wait for a save would hold the model's next request back."""

        def step(request, calls, word=None):
            if word:
                self.typed += f" {word}"
                type_more(f" {word}", self.with_typing(self.OLD))
            request.calls(calls)
            request = model.next()
            self.assert_untouched()
            return request

        def edits(names):
            pairs = [("def old():", "def new( ):"), ("TOTAL = old()", "TOTAL=new()+0")]
            return [
                ("Edit", {"file_path": n, "old_string": old, "new_string": new}) for n in names for old, new in pairs
            ]

        test = [("Bash", {"command": self.TEST})]
        request = step(model.next(), [("Read", {"file_path": name}) for name in self.names], "one")
        request = step(request, edits(self.names[:3]), "two")
        request = step(request, edits(self.names[3:]), "three")
        request = step(request, test)
        assert f'passed with """Part."""{self.UNSAVED}' in request.result, request.result
        request = step(request, [("Bash", {"command": self.FORMAT})], "four")
        assert "6 files reformatted" in request.result, request.result
        request = step(request, test)
        assert f'passed with """Part."""{self.typed}\n' in request.result, request.result
        request.say("Renamed, formatted and tested.")

    def assert_untouched(self):
        assert snapshot(self.home) == self.before

    def saved_as(self, text, screen=str):
        disk_holds(self.home, dict.fromkeys(self.names, text) | {self.names[0]: self.with_typing(text)}, screen)


class SmallDraft:
    """A draft that edits two places, creates, moves and deletes, with one check that passes and one that fails."""

    OLD = "first = 1\n" + "same = 0\n" * 8 + "last = 1\n"
    NEW = OLD.replace("= 1", "= 22")
    PASSES, FAILS = "python3 check.py 0", "python3 check.py 3"

    def __init__(self, home, prefix=""):
        self.home = home
        self.names = [f"{prefix}{name}.py" for name in ("edited", "made", "before", "after", "gone")]
        self.edited, self.made, self.moved, self.moved_to, self.gone = self.names
        home.write(self.edited, self.OLD)
        home.write(self.moved, "moved = 1\n")
        home.write(self.gone, "gone = 1\n")
        home.write("check.py", "import sys\n\nprint(6 * 7)\nsys.exit(int(sys.argv[1]))\n")
        self.before = snapshot(home)

    def work(self, model):
        for calls in [
            [("Read", {"file_path": name}) for name in (self.edited, self.moved, self.gone)],
            [
                ("Write", {"file_path": self.edited, "content": self.NEW}),
                ("Write", {"file_path": self.made, "content": "made = 1\n"}),
            ],
            [("Bash", {"command": f"mv {self.moved} {self.moved_to} && rm {self.gone}"})],
            [("Bash", {"command": self.PASSES})],
            [("Bash", {"command": self.FAILS})],
        ]:
            model.next().calls(calls)
        model.next().say("Drafted.")

    def assert_untouched(self):
        assert snapshot(self.home) == self.before

    def has_landed(self, screen=str):
        texts = [self.NEW, "made = 1\n", None, "moved = 1\n", None]
        disk_holds(self.home, dict(zip(self.names, texts, strict=True)), screen)


class MendedDraft:
    """A 10-file draft whose check needs both hunks of one file. The user leaves one out, and mends that by hand."""

    CHECK, TITLE, SUMMARY = "python3 check.py", "Draft of 10 files", "Raised the rate, and every limit with it."
    OLD = "RATE = 1\n" + "# Unchanged.\n" * 8 + "LIMIT = 1\n"
    NEW = OLD.replace("= 1", "= 2")
    # The second hunk, which is on line 10, and what the user writes in its place.
    LEFT_OUT, MENDED_LINE = "LIMIT = 2", "LIMIT = RATE"
    MENDED = NEW.replace(LEFT_OUT, MENDED_LINE)
    FAILURE = "the limit is not the rate"

    def __init__(self, home, prefix=""):
        self.home, self.main = home, f"{prefix}main.py"
        self.others = [f"{prefix}part{number}.py" for number in range(9)]
        home.write(self.main, self.OLD)
        for name in self.others:
            home.write(name, "size = 1\n")
        home.write("check.py", f"from {prefix}main import LIMIT, RATE\n\nassert LIMIT == RATE, {self.FAILURE!r}\n")

    def work(self, model):
        for line in [f"sed -i 's/= 1/= 2/' {self.main} {' '.join(self.others)}", f"{self.CHECK} 2>&1 | tail -5"]:
            model.next().call("Bash", command=line)
        model.next().say(self.SUMMARY)

    def has_landed(self, screen=str):
        disk_holds(self.home, dict.fromkeys(self.others, "size = 2\n") | {self.main: self.MENDED}, screen)

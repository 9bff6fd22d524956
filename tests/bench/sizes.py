"""What the server costs at ten times the usual size."""

import time
from statistics import median

from client import Client, cpu_ms, mebibytes
from harness import TIMEOUT


def cpu_for(client, work):
    before = cpu_ms(client.process)
    work()
    return cpu_ms(client.process) - before


def large_buffer(home, model, _):
    """Five turns, each a Read and an Edit of one line."""
    text = "".join(f"line {number:07} {'x' * 36}\n" for number in range(400_000))
    client = Client(home)
    client.open("large.txt", home.write("large.txt", text).read_text())
    for number in range(0, 400_000, 80_000):
        client.edit_in_a_turn(model, "large.txt", f"line {number:07} ", read=True)
    yield "peak memory for one-line edits of a 20 MB buffer, MiB", mebibytes(client.process, "VmHWM")
    client.close()


def many_buffers(home, model, _):
    def command_cost(count):
        root = home.project / str(count)
        for number in range(count):
            home.write(root / f"{number % 40}/{number}.txt", "text\n")
        home.commit_all()
        client = Client(home, root)
        for number in range(count):
            client.open(f"{number % 40}/{number}.txt", "text\n")
        client.ask()
        requests = [model.next()]

        def run(number):
            requests[-1].call("Bash", command=f"umask # {number}")
            requests.append(model.next())
            assert "exit code 0" in requests[-1].result

        cost = median(cpu_for(client, lambda number=number: run(number)) for number in range(21))
        requests[-1].say("Done.")
        client.endings.get(timeout=TIMEOUT)
        client.close()
        return cost

    yield from compared("a command's CPU", "open buffers", command_cost, 400, 4000)


def many_hunks(home, model, _):
    def listing_cost(count):
        name, text = f"{count}.txt", "".join(f"old {number}\nsame {number}\n" for number in range(count))
        client = Client(home)
        client.open(name, home.write(name, text).read_text())
        client.edit_in_a_turn(model, name, "old ", replace_all=True)
        time.sleep(2)

        def listing():
            assert len(client.request("bufmate/review/list")["hunks"]) == count

        cost = median(cpu_for(client, listing) for _ in range(11))
        client.request("bufmate/review/decide", decision="keep")
        client.close()
        return cost

    yield from compared("CPU to list them", "hunks", listing_cost, 2000, 10_000)


def many_chats(home, model, _):
    """Each is a copy of a real chat of 20 Reads."""
    home.write("a.txt", "a line of the file\n" * 200)
    client = Client(home, context_tokens=10_000_000)
    client.ask()
    for number in range(20):
        model.next().call("Read", file_path="a.txt", offset=number + 1)
    model.next().say("Done.")
    client.endings.get(timeout=TIMEOUT)
    client.close()
    chat = next(home.path.glob(".local/state/bufmate/chats/*.jsonl"))
    for number in range(1999):
        chat.with_name(f"copy-{number}.jsonl").write_bytes(chat.read_bytes())
    yield "size of each chat, kB", chat.stat().st_size / 1000

    def listing_cost():
        client = Client(home)
        listed = []
        cost = cpu_for(client, lambda: listed.extend(client.request("bufmate/chat/list")["chats"]))
        assert len(listed) == 2000
        client.close()
        return cost

    yield "CPU to list 2,000 chats for the first time ever, ms", listing_cost()
    yield "the same afterwards, in a new process, ms", median(listing_cost() for _ in range(7))


def compared(what, unit, cost, few, many):
    low, high = cost(few), cost(many)
    yield f"{what}, with {few} {unit}, ms", low
    yield f"{what}, with {many} {unit}, ms", high
    yield "ratio", high / low

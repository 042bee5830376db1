"""The ledger: a plain file that stands for the bank, and that every process appends to."""

import json
import os
import time
from collections import defaultdict
from typing import NamedTuple

from phasegate.store import Fenced


class Entry(NamedTuple):
    value: str
    release: int  # Of the code that wrote it.
    pid: int
    at: float


class Pen:
    """Writes to the ledger in a folder."""

    def __init__(self, folder, release):
        self.path, self.release = folder / "ledger", release

    def note(self, kind, subject, value="-"):
        """One appending write, which takes no lock that a frozen process could keep."""
        with self.path.open("a") as file:
            file.write(f"{kind} {subject} {value} {self.release} {os.getpid()} {time.time()}\n")


class Ledger:
    """Reads the ledger in a folder, each line once."""

    def __init__(self, folder):
        self.path = folder / "ledger"
        self.path.touch()
        self._offset = 0
        self._entries = defaultdict(dict)  # By kind, and then by order or run id.
        self._paying = defaultdict(dict)  # By pid, and then by order: where it lingers.

    def __getitem__(self, kind):
        """The entries of this kind, in a list for each order or run id."""
        self._read_on()
        return self._entries[kind]

    def count(self, kind):
        return sum(map(len, self[kind].values()))

    def paying(self, pid):
        """The orders whose payments this process has begun and not finished."""
        self._read_on()
        return set(self._paying[pid])

    def lingering(self, pid):
        """The stages at which its payments linger: "began", "paid", both or neither."""
        self._read_on()
        return set(self._paying[pid].values()) - {None}

    def _read_on(self):
        with self.path.open("rb") as file:
            file.seek(self._offset)
            *lines, _unfinished = file.read().split(b"\n")
        for line in lines:
            self._offset += len(line) + 1
            kind, subject, value, release, pid, at = line.decode().split()
            entry = Entry(value, int(release), int(pid), float(at))
            self._entries[kind].setdefault(subject, []).append(entry)
            if kind in ("began", "lingers"):
                self._paying[entry.pid][subject] = value if kind == "lingers" else None
            elif kind == "over":
                self._paying[entry.pid].pop(subject, None)


def watched(store, pen):
    """The store, with its takeovers, fenced appends and stored decisions noted in the ledger."""
    acquire, append, offer = store.acquire, store.append, store.offer

    async def noting_acquire(run_id, *args):
        claim = await acquire(run_id, *args)
        if claim and claim.lapsed:
            pen.note("takeover", run_id)
        return claim

    async def noting_append(run_id, write):
        try:
            return await append(run_id, write)
        except Fenced:
            pen.note("fenced", run_id)
            raise

    async def noting_offer(run_id, command, limit):
        if stored := await offer(run_id, command, limit):
            pen.note("stored", run_id, json.loads(command)["verdict"])
        return stored

    store.acquire, store.append, store.offer = noting_acquire, noting_append, noting_offer
    return store

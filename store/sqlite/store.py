"""The store's protocol in SQL. Each method is one transaction."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Any

from ..blob_store import NEW, Backend, Packed, fenced, first_due, inbox_full
from ..protocol import LEASE_SECONDS, StoreError
from ..records import Census, Claim, Listing, Remainder, Search, Write
from ..summaries import Summaries
from .database import File
from .search import listings
from .summaries import SQLiteSummaries


class SQLiteStore(Backend):
    """A store in one SQLite file, which the processes of one machine may share.

    Args:
        path: The file. It and its folder are created on first use.
        blobs: An object store for large events, as for `open_store`.
        clock: Gives the time in Unix seconds.
        lease: Seconds until a lease lapses.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        blobs: str | None = None,
        clock: Callable[[], float] = time.time,
        lease: float = LEASE_SECONDS,
    ) -> None:
        if path == ":memory:":
            raise StoreError('SQLiteStore takes a file. For memory, call open_store(":memory:").')
        super().__init__(blobs)
        self._clock, self._lease = clock, lease
        file = Path(os.path.expanduser(path)).absolute()
        self._reader, self._writer = File(file, "BEGIN"), File(file, "BEGIN IMMEDIATE")
        # For what may be lost. It does not sync, so it holds the file's lock only briefly.
        self._unsynced = File(file, "BEGIN IMMEDIATE", durable=False)

    async def _create(self, listing: Listing, packed: Packed, rest: Remainder = NEW) -> bool:
        def job(db: Connection) -> bool:
            if _run(db, listing.id):
                return False
            due = first_due(listing, rest, self._clock())
            names = (listing.id, listing.workflow, listing.owner, listing.status)
            times, phase = (listing.created, listing.updated, due, rest.ended), rest.extras.phase
            db.execute(
                "INSERT INTO runs"
                " (id, workflow, owner, status, created, updated, due, ended, phase, phase_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
                (*names, *times, phase),
            )
            for tag in set(rest.extras.tags):
                db.execute("INSERT INTO tags VALUES (?, ?, ?)", (tag, listing.created, listing.id))
            commands = [(listing.id, command) for command in rest.inbox]
            db.executemany("INSERT INTO inbox (run, body) VALUES (?, ?)", commands)
            _add_events(db, listing.id, 0, packed, phase is not None)
            return True

        return await self._writer.run(job)

    async def _read(self, run_id: str, position: int) -> list[str]:
        return await self._reader.run(lambda db: _events(db, run_id, position))

    async def _lengths(self, run_ids: list[str]) -> list[int]:
        query = "SELECT length FROM runs WHERE id = ?"
        return await self._reader.run(lambda db: [sum(_column(db, query, i)) for i in run_ids])

    async def _post(self, run_id: str, command: str, limit: int | None) -> bool:
        def job(db: Connection) -> bool:
            run = _run(db, run_id)
            if not run or run["ended"] is not None:
                return False
            if limit is not None and len(inbox := _inbox(db, run_id)) >= limit:
                if command not in inbox:
                    raise inbox_full(run_id, limit)
                return True
            db.execute("INSERT INTO inbox (run, body) VALUES (?, ?)", (run_id, command))
            _update(db, run, due=self._due_by_now(run))
            return True

        return await self._writer.run(job)

    async def _acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        def job(db: Connection) -> Claim | None:
            run, now = _run(db, run_id), self._clock()
            if not run or run["ended"] is not None:
                return None
            again = run["token"] == token
            if not again and run["token"] is not None and run["lease"] > now:
                return None
            lapsed = bool(run["lapsed"]) if again else run["token"] is not None
            _update(db, run, token=token, lease=now + self._lease, lapsed=lapsed)
            events = _events(db, run_id, position)
            return Claim(events, _inbox(db, run_id), lapsed, run["watched"] > now)

        return await self._writer.run(job)

    async def renew(self, run_id: str, token: str) -> list[str]:
        def job(db: Connection) -> list[str]:
            _update(db, _held(db, run_id, token), lease=self._clock() + self._lease)
            return _inbox(db, run_id)

        return await self._writer.run(job)

    async def _append(self, run_id: str, write: Write, packed: Packed) -> list[str]:
        def job(db: Connection) -> list[str]:
            if _column(db, "SELECT 1 FROM releases WHERE run = ? AND write = ?", run_id, write.id):
                return []
            run, inbox = _held(db, run_id, write.token), _inbox(db, run_id)
            _update(db, run, lease=self._clock() + self._lease)
            if run["last_write"] == write.id:
                return inbox
            if run["length"] != write.position:
                raise fenced(run_id)
            left = inbox[write.consume :]
            if write.then == "hold" or not left:
                self._write(db, run, write, packed)
            return left

        return await self._writer.run(job)

    def _write(self, db: Connection, run: Row, write: Write, packed: Packed) -> None:
        now = self._clock()
        if write.events or write.phase is not None:
            _add_events(db, run["id"], write.position, packed, write.phase is not None)
        db.execute(
            "DELETE FROM inbox WHERE number IN"
            " (SELECT number FROM inbox WHERE run = ? ORDER BY number LIMIT ?)",
            (run["id"], write.consume),
        )
        changes: dict[str, Any] = {"status": write.status, "updated": now, "last_write": write.id}
        if write.phase is not None:
            changes["phase"] = write.phase
        if write.then != "hold":
            db.execute("DELETE FROM news WHERE run = ?", (run["id"],))
            db.execute("INSERT INTO releases VALUES (?, ?)", (run["id"], write.id))
            changes |= {"token": None, "due": write.wake_at}
        if write.status == "running" and (write.then == "hold" or write.wake_at is None):
            changes["due"] = self._due_by_now(run) if write.then == "hold" else now
        if write.then == "end":
            changes |= {"ended": now, "due": None}
        _update(db, run, **changes)

    async def release(self, run_id: str, token: str) -> None:
        def job(db: Connection) -> None:
            if (run := _run(db, run_id)) and run["token"] == token:
                _update(db, run, token=None, due=self._due_by_now(run))
                db.execute("DELETE FROM news WHERE run = ?", (run_id,))

        await self._writer.run(job)

    async def reopen(self, run_id: str) -> bool:
        query = "UPDATE runs SET ended = NULL WHERE id = ?"
        return await self._writer.run(lambda db: db.execute(query, [run_id]).rowcount > 0)

    def _due_by_now(self, run: Row) -> float:
        return self._clock() if run["due"] is None else min(self._clock(), float(run["due"]))

    async def listings_by(self, search: Search) -> list[Listing]:
        return await self._reader.run(lambda db: listings(db, search))

    async def tags_of(self, run_id: str) -> list[str]:
        return await self._select("SELECT tag FROM tags WHERE run = ?", run_id)

    async def index_phase(self, run_id: str, position: int, phase: str) -> None:
        query = "UPDATE runs SET phase = ?, phase_at = length WHERE id = ? AND length = ?"
        await self._jot(query, phase, run_id, position)

    def summaries(self) -> Summaries:
        return SQLiteSummaries(self._reader, self._unsynced)

    async def put_news(self, run_id: str, token: str, text: str) -> None:
        query = "INSERT OR REPLACE INTO news SELECT id, ? FROM runs WHERE id = ? AND token = ?"
        await self._jot(query, text, run_id, token)

    async def news_of(self, run_ids: Sequence[str]) -> list[str | None]:
        query = "SELECT (SELECT body FROM news WHERE run = ?)"
        return await self._reader.run(lambda db: [_column(db, query, i)[0] for i in run_ids])

    async def mark_watched(self, run_id: str, seconds: float) -> None:
        await self._jot("UPDATE runs SET watched = ? WHERE id = ?", self._clock() + seconds, run_id)

    async def due(self, workflow: str, limit: int = 100) -> list[str]:
        now = self._clock()
        query = (
            "SELECT id FROM runs INDEXED BY runs_due WHERE workflow = ? AND due <= ?"
            " AND (token IS NULL OR lease <= ?) ORDER BY due LIMIT max(?, 0)"
        )
        return await self._select(query, workflow, now, now, limit)

    async def backlog(self, workflow: str) -> int:
        query = "SELECT count(*) FROM runs INDEXED BY runs_due WHERE workflow = ? AND due <= ?"
        return sum(await self._select(query, workflow, self._clock()))

    async def census(self, workflow: str, statuses: Sequence[str]) -> Census:
        def job(db: Connection) -> Census:
            count, now = (
                "SELECT count(*) FROM runs WHERE workflow = ? AND status = ?",
                self._clock(),
            )
            runs = {status: sum(_column(db, count, workflow, status)) for status in statuses}
            due, first = db.execute(
                "SELECT count(*), min(max(due, (token IS NOT NULL) * lease))"
                " FROM runs INDEXED BY runs_due"
                " WHERE workflow = ? AND due <= ? AND (token IS NULL OR lease <= ?)",
                (workflow, now, now),
            ).fetchone()
            return Census(runs, due, now - first if due else 0)

        return await self._reader.run(job)

    async def _blob(self, run_id: str, digest: str) -> str | None:
        query = "SELECT body FROM blobs WHERE run = ? AND digest = ?"
        return next(iter(await self._select(query, run_id, digest)), None)

    async def _put_blob(
        self, run_id: str, name: str, text: str, in_bucket: bool = False, token: str | None = None
    ) -> None:
        def job(db: Connection) -> None:
            if run := _run(db, run_id):
                db.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)", (run_id, name, text))
                _update(db, run, in_bucket=run["in_bucket"] or in_bucket)

        await self._writer.run(job)

    async def _in_bucket(self, run_id: str) -> bool | None:
        found = await self._select("SELECT in_bucket FROM runs WHERE id = ?", run_id)
        return bool(found[0]) if found else None

    async def _delete(self, run_id: str, ended_before: float | None) -> bool:
        query = "DELETE FROM runs WHERE id = :id AND (:time IS NULL OR ended < :time)"
        values = {"id": run_id, "time": ended_before}
        return await self._writer.run(lambda db: db.execute(query, values).rowcount > 0)

    async def _ended(self, before: float, workflow: str | None, limit: int) -> list[str]:
        query = "SELECT id FROM runs WHERE ended < ? AND workflow = coalesce(?, workflow) LIMIT ?"
        return await self._select(query, before, workflow, limit)

    async def aclose(self) -> None:
        for file in self._reader, self._unsynced, self._writer:
            await file.aclose()

    async def _jot(self, query: str, *values: object) -> None:
        """Write something that a power cut may lose."""
        await self._unsynced.run(lambda db: db.execute(query, values).rowcount)

    async def _select(self, query: str, *values: object) -> list[Any]:
        return await self._reader.run(lambda db: _column(db, query, *values))


def _column(db: Connection, query: str, *values: object) -> list[Any]:
    return [row[0] for row in db.execute(query, values)]


def _run(db: Connection, run_id: str) -> Row | None:
    run: Row | None = db.execute("SELECT * FROM runs WHERE id = ?", (run_id,)).fetchone()
    return run


def _held(db: Connection, run_id: str, token: str) -> Row:
    run = _run(db, run_id)
    if not run or run["token"] != token:
        raise fenced(run_id)
    return run


def _update(db: Connection, run: Row, **values: object) -> None:
    # Setting a column rewrites its indexes even when the value is the same.
    if changed := {name: value for name, value in values.items() if run[name] != value}:
        columns = ", ".join(f"{name} = ?" for name in changed)
        db.execute(f"UPDATE runs SET {columns} WHERE id = ?", (*changed.values(), run["id"]))


def _events(db: Connection, run_id: str, position: int) -> list[str]:
    query = "SELECT body FROM events WHERE run = ? AND position >= ? ORDER BY position"
    return _column(db, query, run_id, position)


def _inbox(db: Connection, run_id: str) -> list[str]:
    return _column(db, "SELECT body FROM inbox WHERE run = ? ORDER BY number", run_id)


def _add_events(
    db: Connection, run_id: str, position: int, packed: Packed, knows_phase: bool
) -> None:
    events = [(run_id, *numbered) for numbered in enumerate(packed.entries, position)]
    db.executemany("INSERT INTO events VALUES (?, ?, ?)", events)
    blobs = [(run_id, *blob) for blob in packed.blobs.items()]
    db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", blobs)
    length = position + len(events)
    db.execute(
        "UPDATE runs SET length = ?, phase_at = ?, in_bucket = in_bucket OR ? WHERE id = ?",
        (length, length if knows_phase else -1, packed.in_bucket, run_id),
    )

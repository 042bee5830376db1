"""Running transactions on a file, on a thread of their own."""

import asyncio
import sqlite3
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from ..blob_store import newer_layout
from ..forks import reset_after_fork
from ..protocol import StoreError
from .handle import Handle

LAYOUT = 1
APPLICATION_ID = int.from_bytes(b"PhGt")
LOCK_SECONDS = 30.0
ADDITIONS = {"tags": "additions.sql", "summaries": "summaries.sql"}  # By a table that each makes.

T = TypeVar("T")
Job = Callable[[sqlite3.Connection], T]


class File:
    """A connection on its own thread. Jobs that queue up share one commit, and so one fsync."""

    def __init__(self, path: Path, begin: str, durable: bool = True) -> None:
        self._path, self._begin = path, begin
        self._handle = Handle(partial(_connect, path, durable))
        # Left to the garbage collector, an abandoned connection could still be open at a fork.
        weakref.finalize(self, self._handle.close, wait=False)
        self._start_afresh()
        reset_after_fork(self, File._start_afresh)

    def _start_afresh(self) -> None:
        """After a fork, the thread is gone, and the jobs that were queued are the parent's."""
        self._thread: ThreadPoolExecutor | None = None
        self._queue: deque[tuple[Job[Any], Future[Any]]] = deque()

    async def run(self, job: Job[T]) -> T:
        outcome: Future[T] = Future()
        self._queue.append((job, outcome))
        self._thread = self._thread or ThreadPoolExecutor(1, "phasegate-sqlite")
        self._thread.submit(self._drain)
        return await asyncio.wrap_future(outcome)

    async def aclose(self) -> None:
        if thread := self._thread:
            await asyncio.wrap_future(thread.submit(self._handle.close))

    def _drain(self) -> None:
        queued = [self._queue.popleft() for _ in range(len(self._queue))]
        batch = [each for each in queued if each[1].set_running_or_notify_cancel()]
        if batch:
            self._commit(batch)

    def _commit(self, batch: list[tuple[Job[Any], Future[Any]]]) -> None:
        try:
            with _errors(self._path), self._handle.opened() as db, db:
                db.execute(self._begin)
                results = [self._attempt(db, job) for job, _ in batch]
        except Exception as error:
            results = [error] * len(batch)
        for (_, outcome), result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                outcome.set_exception(result)
            else:
                outcome.set_result(result)

    def _attempt(self, db: sqlite3.Connection, job: Job[T]) -> T | Exception:
        """Run one job of a batch. If it raises, roll back only its changes and return the error."""
        db.execute("SAVEPOINT job")
        try:
            with _errors(self._path):
                return job(db)
        except Exception as error:
            if not db.in_transaction:  # A full disk, say, has undone the whole batch.
                raise
            db.execute("ROLLBACK TO job")
            return error


def _connect(path: Path, durable: bool) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    db = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    try:
        if _is_new(db, path) or _missing_additions(db):
            _lay_out(db, path)
        # Sync every commit: if a power cut lost the record that a tool began, it would run again.
        for setting in (
            f"synchronous = {'FULL' if durable else 'NORMAL'}",
            "fullfsync = 1",
            "foreign_keys = 1",
            "secure_delete = 1",
        ):
            db.execute(f"PRAGMA {setting}")
    except BaseException:
        db.close()
        raise
    return db


def _is_new(db: sqlite3.Connection, path: Path) -> bool:
    application, layout, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database. Name a file for phasegate alone.")
    if layout > LAYOUT:
        raise newer_layout(str(path), layout)
    return not tables


def _missing_additions(db: sqlite3.Connection) -> list[str]:
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    return [file for table, file in ADDITIONS.items() if table not in names]


def _lay_out(db: sqlite3.Connection, path: Path) -> None:
    _use_wal(db)
    with db:
        db.execute("BEGIN IMMEDIATE")
        if _is_new(db, path):  # Another process may have come first.
            for statement in _statements("schema.sql"):
                db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {LAYOUT}")
        for file in _missing_additions(db):
            for statement in _statements(file):
                db.execute(statement)


def _use_wal(db: sqlite3.Connection) -> None:
    # This one statement reports a lock at once instead of waiting for it.
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@cache
def _statements(file: str) -> list[str]:
    return Path(__file__).with_name(file).read_text().split(";")


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeError, OverflowError) as error:
        raise StoreError(f"Cannot use the SQLite store {path}: {error}") from error

"""SQLite connections that are closed before every fork.

SQLite keeps its record of a file's locks in the process's memory, and shares it between all
connections to that file. A child inherits the record but not the locks. Even a new connection
there would believe that it holds them, and another process could then delete the write-ahead log
with the child's commits in it.

So a fork waits for the transactions under way and closes every connection. Parent and child each
open a new one when they next need it.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from sqlite3 import Connection
from weakref import WeakSet

_handles: "WeakSet[Handle]" = WeakSet()
_forking = threading.RLock()  # Held from just before a fork until just after it.
_held = threading.local()  # The locks that this thread took for its fork.


class Handle:
    """One connection, opened on demand and used by one thread at a time."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._db: Connection | None = None
        self.lock = threading.RLock()
        with _forking:
            _handles.add(self)

    @contextmanager
    def opened(self) -> Iterator[Connection]:
        with _forking:  # A fork that is waiting goes first, however busy the store is.
            pass
        with self.lock:
            self._db = self._db or self._connect()
            yield self._db

    def close(self, wait: bool = True) -> None:
        if self.lock.acquire(wait):
            try:
                if self._db:
                    self._db.close()
                    self._db = None
            finally:
                self.lock.release()


def _before_fork() -> None:
    _held.locks = ExitStack()
    _held.locks.enter_context(_forking)
    for handle in list(_handles):
        _held.locks.enter_context(handle.lock)
        handle.close()


def _after_fork() -> None:
    _held.locks.close()


def _in_child() -> None:
    global _forking
    _after_fork()
    # Another thread of the parent may have been half-way through taking one of these.
    _forking = threading.RLock()
    for handle in _handles:
        handle.lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)

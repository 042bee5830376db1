"""`Shelf`: the cache folder in which every process of a machine keeps one catalog."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Record:
    """What is known of a catalog.

    Attributes:
        copy: The last good copy, relative to the shelf. Empty if there is none.
        size: That copy's `Report.size`.
        good: When the source last matched that copy.
        checked: When the last look at the source ended.
        version: The version that a local file had then.
        problem: Why the source is not in use, if it is not.
    """

    copy: str = ""
    size: int = 0
    good: float = 0
    checked: float = 0
    version: str = ""
    problem: str = ""


class Shelf:
    """A record, a lock, and a subfolder for each copy with its index.

    Only the holder of the lock writes. Readers need none, since the record is replaced whole.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, folder / "record.json"

    def read(self) -> Record:
        try:
            record = Record(**json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):  # A cache may be cleared at any time.
            return Record()
        lost = record.copy and not (self.folder / record.copy).is_file()
        return replace(record, copy="", size=0, checked=0) if lost else record

    def write(self, record: Record) -> None:
        """Store the record, and delete every copy but its own. An open index outlives that."""
        part = self._file.with_suffix(".part")
        with part.open("w", encoding="ascii") as file:
            json.dump(asdict(record), file)
            file.flush()
            os.fsync(file)
        part.replace(self._file)
        for path in self.folder.iterdir():
            if path.is_dir() and path != (self.folder / record.copy).parent:
                shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def locked(self, patience: float) -> Iterator[bool]:
        """Whether the lock was had within `patience` seconds.

        It is SQLite's, which works between threads and on every system, and ends with its process.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.folder / "lock", timeout=patience)) as lock:
            try:
                lock.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
            yield lock.in_transaction

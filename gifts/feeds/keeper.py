"""`Keeper`: decides when a catalog is looked at again, and whether the new version is used.

1. Shops search a copy of the catalog, never the file or the feed itself.
2. A file is due when it has changed, a feed when its interval is over.
3. A new version replaces the copy only if it can be read, has a product, and is not much shorter.
4. Otherwise the copy stays in use, the problem is recorded and logged, and it is tried again.
"""

import filecmp
import logging
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from ..catalog.rows import CatalogError
from ..search.index import Facts, Progress, digest, open_index, version_of
from ..search.retrieval import Index
from .fetching import fetch
from .shelf import Record, Shelf
from .source import Source, sources

log = logging.getLogger("phasegate.gifts")
LEAST_SHARE = 0.5  # Of the last good copy's rows. A version with fewer is much shorter.
RETRY_SECONDS = 300.0
BRIEFLY, UNTIL_DONE = 2.0, 3600.0  # Seconds to wait for a refresh that is under way.


class Keeper:
    """Keeps one catalog fresh. A process has one for each `Source`, shared by its threads."""

    def __init__(self, source: Source, shelf: Shelf) -> None:
        self.source, self._shelf = source, shelf
        self._unsaved = Record()  # Stands in while the shelf cannot be written.
        self._told_problem, self._told_warnings = "", list[str]()

    def start(self, progress: Progress | None, *, patient: bool) -> Index:
        """As `open`, for a command that is starting: it also tries a failing catalog again.

        It waits for a download only briefly, unless it is `patient` or there is no copy.
        """
        record = self._record()
        if record.copy and (record.problem or self._due(record)):
            if patient or not self.source.is_feed:
                self._update(record, UNTIL_DONE, progress)
            else:
                wait([_in_background(lambda: self._update(record, 0, None))], BRIEFLY)
        return self.open(progress)[0]

    def open(self, progress: Progress | None = None) -> tuple[Index, Facts]:
        """The index of the newest good copy. Raises CatalogError if there has never been one.

        A feed that is due is fetched in the background, unless there is no copy.
        """
        record = self._record()
        if not record.copy:
            self._update(record, UNTIL_DONE, progress)
        elif self._due(record) and self.source.is_feed:
            self.refresh_in_background()
        elif self._due(record):
            self._update(record, BRIEFLY, progress)
        while (record := self._record()).copy:
            try:
                return self._use(record, progress)
            except (CatalogError, sqlite3.Error) as error:
                if self._record().copy == record.copy:  # Otherwise it was replaced meanwhile.
                    raise CatalogError(self.source.masked(str(error))) from None
        # With nothing to fall back on, the owner is best served by a file's whole path.
        name = self.source.name if self.source.is_feed else self.source.location
        problem = record.problem or f"{self.source.name} is still being read by another process"
        raise CatalogError(problem.replace(self.source.name, name, 1))

    def refresh_in_background(self) -> "Future[None]":
        """Do whatever is due."""
        return _in_background(self._refresh)

    def health(self) -> str:
        """One sentence if something is wrong, and otherwise nothing."""
        return self._sentence(self._record())

    def warnings(self) -> list[str]:
        """What may have been misread in the copy that this process last used."""
        return [f"{self.source.name}: {self.source.masked(w)}" for w in self._told_warnings]

    def _refresh(self) -> None:
        if self._due(record := self._record()):
            self._update(record, 0, None)
        record = self._record()
        self._tell_problem(record)
        if record.copy and not record.problem:
            try:
                self._use(record, None)  # When a sale ends, no shopper need wait for the index.
            except (CatalogError, sqlite3.Error):
                self._update(record, 0, None)

    def _record(self) -> Record:
        stored = self._shelf.read()
        if self._unsaved.checked > stored.checked:
            return replace(self._unsaved, copy=stored.copy, size=stored.size)
        return stored

    def _due(self, record: Record) -> bool:
        age = abs(time.time() - record.checked)  # The clock may have been set back.
        if not record.checked or (record.problem and age >= RETRY_SECONDS):
            return True
        if self.source.is_feed:
            return age >= self.source.interval
        return self._version() != record.version

    def _version(self) -> str:
        try:
            return "" if self.source.is_feed else version_of(Path(self.source.location))
        except OSError:
            return ""

    def _update(self, seen: Record, patience: float, progress: Progress | None) -> None:
        """Look at the source, unless someone else is at it or has been since `seen`."""
        version = self._version()
        try:
            with self._shelf.locked(patience) as ours:
                record = self._record()
                if ours and (record.checked == seen.checked or self._due(record)):
                    record = self._examined(record, progress)
                    self._shelf.write(replace(record, checked=time.time(), version=version))
                    self._unsaved = Record()
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            problem = f"{self.source.name} cannot be copied to the cache folder: {cause}"
            self._unsaved = replace(seen, checked=time.time(), version=version, problem=problem)

    def _examined(self, record: Record, progress: Progress | None) -> Record:
        """The record after a look at the source."""
        shelf = self._shelf.folder
        folder = Path(tempfile.mkdtemp(dir=shelf))
        try:
            copy = fetch(self.source, folder)
            if record.copy and filecmp.cmp(copy, shelf / record.copy, shallow=False):
                copy = shelf / record.copy  # It has an index already.
            size = open_index(copy, self.source.reading, copy.parent, progress)[1].size
        except CatalogError as error:
            return replace(record, problem=self.source.masked(str(error)))
        except Exception as error:  # Not even a fault in a reader may take the shop down.
            problem = f"{self.source.name} cannot be read ({type(error).__name__})"
            return replace(record, problem=problem)
        if size < LEAST_SHARE * record.size:
            problem = (
                f"{self.source.name} has shrunk from {record.size:,} usable rows to {size:,} "
                "(if that is meant, run `phasegate catalog` on it with --accept)"
            )
            return replace(record, problem=problem)
        return Record(str(copy.relative_to(shelf)), size, good=time.time())

    def _use(self, record: Record, progress: Progress | None) -> tuple[Index, Facts]:
        copy = self._shelf.folder / record.copy
        index, facts = open_index(copy, self.source.reading, copy.parent, progress)
        self._tell_problem(record)
        told, self._told_warnings = self._told_warnings, facts.warnings
        for warning in (warning for warning in facts.warnings if warning not in told):
            log.warning("Warning for %s: %s", self.source.name, self.source.masked(warning))
        return index, facts

    def _tell_problem(self, record: Record) -> None:
        """Each process logs a problem once, whichever of them found it, and also its end."""
        told, self._told_problem = self._told_problem, record.problem
        if record.problem != told:
            log.warning("%s", self._sentence(record) or f"Back in use: {self.source.name}.")

    def _sentence(self, record: Record) -> str:
        if not record.problem:
            return ""
        if not record.copy:
            return f"There is no catalog to search, because {record.problem}."
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(record.good))
        return f"The last good copy, from {when}, is in use because {record.problem}."


def keepers(options: Mapping[str, Any]) -> list[Keeper]:
    """The keeper of each catalog that a run's options name."""
    return [_keeper(source, _shelves(source)) for source in sources(options)]


def accept_size(source: Source, size: int) -> bool:
    """Let a version of this size replace a longer copy. False if this machine keeps none."""
    shelves = [Shelf(folder) for folder in _shelves(source).glob("*/")]
    for shelf in shelves:  # One for each set of options that it is read with.
        with shelf.locked(UNTIL_DONE):
            record = shelf.read()
            shelf.write(replace(record, size=min(record.size, size), checked=0))
    return bool(shelves)


def _in_background(work: Callable[[], None]) -> "Future[None]":
    """On a daemon thread, unlike a pool's, so that a hung feed cannot delay an exit."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
        finally:
            done.set_result(None)

    threading.Thread(target=run, name="catalog refresh", daemon=True).start()
    return done


def _shelves(source: Source) -> Path:
    return user_cache_path("phasegate") / "feeds" / digest(source.location)


@lru_cache(maxsize=256)
def _keeper(source: Source, shelves: Path) -> Keeper:
    return Keeper(source, Shelf(shelves / digest(source.reading)))

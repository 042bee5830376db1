"""Live events: the journal as it grows, with the news of the work under way (see `news.py`).

A note names its work by the position of its intent. A watcher passes it on only between that
intent and its result, so a note that is late, or from a driver that was replaced, is dropped.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import inf

from ...phases.events import Asked, Called, Event, Interrupted, Replied, Result, Withdrawn
from ...store import Store
from ..errors import UnknownRun
from ..events import Live, Moved, Reported, Rested, Text
from ..fold import Fold
from ..journal import decode
from .news import NEWS_SECONDS, Note, Publisher, read_notes

MOST_UNREAD = 10_000  # Notes that wait for a slow watcher. It misses those that come after.
SECONDS_A_RUN = 0.001  # Added to the pause between polls, to bound their share of the CPU.
WATCHED_SECONDS = 60.0  # For how long drivers are told of a watcher. It is renewed halfway.


async def read_on(store: Store, run_id: str, position: int, wait: float) -> list[Event]:
    """The next events, if any come in time. Raises if the run is deleted, as none ever would."""
    lines = await store.read(run_id, position, wait=wait)
    if not lines and not await store.read(run_id, position - 1):
        raise UnknownRun(f"Run {run_id!r} was deleted.")
    return [*map(decode, lines)]


@dataclass(slots=True)
class _Work:
    """A request or a call that is under way, and what a watcher has passed on of it."""

    intent: Asked | Called
    heard: bool = False
    version: int = 0
    length: int = 0
    pieces: list[str] = field(default_factory=list)

    def take(self, note: Note) -> list[Live]:
        """What is new in this note."""
        news: list[Live] = []
        if note.version > self.version:
            self.version, self.length, self.pieces = note.version, 0, []
            if isinstance(self.intent, Called):
                return [Reported(text=note.text, key=self.intent.key, tool=self.intent.tool)]
            news.append(Text(text="", restart=True))
        if isinstance(self.intent, Asked) and note.version == self.version:
            self.heard = True
            if note.offset <= self.length and (piece := note.text[self.length - note.offset :]):
                self.length += len(piece)
                self.pieces.append(piece)
                news.append(Text(text=piece))
        return news

    def finish(self, event: Event) -> list[Live]:
        """Make the pieces add up to the journaled reply, or take them back if there is none."""
        shown, whole = "".join(self.pieces), event.text if isinstance(event, Replied) else ""
        if not self.heard or shown.rstrip() == whole.rstrip():
            return []
        if whole.startswith(shown):
            return [Text(text=whole[len(shown) :])]
        return [Text(text="", restart=True), *([Text(text=whole)] if whole else [])]


class Watcher:
    """One caller of `events`. It interleaves stored events with the news of the work under way."""

    def __init__(self, store: Store, on_wait: Callable[[], None]) -> None:
        self.store, self._on_wait = store, on_wait
        self.alert = asyncio.Event()
        self.reading: asyncio.Task[list[Event]] | None = None
        self.work: dict[int, _Work] = {}  # By position.
        self.waits = False  # It has begun to wait, so `work` is complete.
        self._notes: dict[int, deque[Note]] = {}  # By position.
        self._unread = 0

    async def next(self, fold: Fold, *, wait: bool) -> list[Event]:
        """What has happened since `fold`, in order. It may be nothing."""
        if not wait:
            self.stop()
            return self._batch(fold, map(decode, await self.store.read(fold.id, fold.position)))
        if not self.waits:
            await self._look_back(fold)
            self.waits = True
        self._on_wait()
        if self.reading is None:
            self.reading = asyncio.create_task(read_on(self.store, fold.id, fold.position, 5))
            self.reading.add_done_callback(lambda _: self.alert.set())
        await self.alert.wait()
        self.alert.clear()
        events: list[Event] = []
        if self.reading.done():
            events, self.reading = self.reading.result(), None
        return self._batch(fold, events)

    def tell(self, notes: list[Note]) -> None:
        for note in notes:
            queue = self._notes.setdefault(note.position, deque())
            while queue and not note.offset and queue[-1].version == note.version:
                if len(note.text) < queue[-1].offset + len(queue[-1].text):
                    break
                queue.pop()  # The new note has all of its text.
                self._unread -= 1
            if self._unread < MOST_UNREAD:
                queue.append(note)
                self._unread += 1
                self.alert.set()

    def stop(self) -> None:
        if self.reading and not self.reading.cancel() and not self.reading.cancelled():
            self.reading.exception()  # Nobody is left to hear of it.
        self.reading = None

    async def _look_back(self, fold: Fold) -> None:
        """Learn what work is under way from the journal, since `fold` may only count events."""
        count = 1
        while True:
            start = max(fold.position - count, 0)
            lines = (await self.store.read(fold.id, start))[: fold.position - start]
            events = [*map(decode, lines)]
            # No earlier work is under way at any of these.
            if not start or any(isinstance(e, Asked | Replied | Moved | Rested) for e in events):
                break
            count *= 16
        self.work = {}
        for position, event in enumerate(events, start):
            self._follow(event, position)

    def _batch(self, fold: Fold, events: Iterable[Event]) -> list[Event]:
        batch = self._due(fold.position)
        for event in events:
            batch += _placed(self._follow(event, fold.position), fold.position)
            batch += [*fold.extend([event]), *self._due(fold.position)]
        return batch

    def _due(self, position: int) -> list[Event]:
        """The news of the work whose intent lies before this position."""
        news: list[Live] = []
        for at in [at for at in self._notes if at < position]:
            self._unread -= len(notes := self._notes.pop(at))
            if work := self.work.get(at):
                news += [each for note in notes for each in work.take(note)]
        return _placed(news, position)

    def _follow(self, event: Event, position: int) -> list[Live]:
        """Keep track of the work under way, and give the last news of any that this event ends."""
        if isinstance(event, Asked | Called):
            self.work[position] = _Work(event)
        over = [at for at, work in self.work.items() if _ends(event, work.intent.key)]
        return [each for at in over for each in self.work.pop(at).finish(event)]


def _ends(event: Event, key: str) -> bool:
    if isinstance(event, Withdrawn):
        return key in event.keys
    return event.key == key if isinstance(event, Result) else isinstance(event, Interrupted)


def _placed(news: list[Live], position: int) -> list[Event]:
    for each in news:
        each.position = position
    return [*news]


class Watchers:
    """This process's watchers, by run. One task polls the store for the news of all their runs."""

    def __init__(self, store: Store, publisher: Publisher) -> None:
        self.store, self._publisher = store, publisher
        self.by_run: dict[str, list[Watcher]] = {}
        self._marked: dict[str, float] = {}  # When the store was last told that each is watched.
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, run_id: str) -> Iterator[Watcher]:
        watcher = Watcher(self.store, self._start_polling)
        if board := self._publisher.boards.get(run_id):
            watcher.tell(board.notes())
        self.by_run.setdefault(run_id, []).append(watcher)
        try:
            yield watcher
        finally:
            watcher.stop()
            self.by_run[run_id].remove(watcher)
            if not self.by_run[run_id]:
                del self.by_run[run_id]
                self._marked.pop(run_id, None)
            if self._polling and not self.by_run:
                self._polling.cancel()
                self._polling = None

    def nudge(self, run_id: str) -> None:
        for watcher in self.by_run.get(run_id, ()):
            watcher.alert.set()

    def tell(self, run_id: str, notes: list[Note]) -> None:
        for watcher in self.by_run.get(run_id, ()):
            watcher.tell(notes)

    def _start_polling(self) -> None:
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())

    async def _poll(self) -> None:
        while True:
            for step in self._fetch, self._mark:
                with suppress(Exception):  # Watchers still get the journal, or the store's error.
                    await step()
            await asyncio.sleep(NEWS_SECONDS + SECONDS_A_RUN * len(self.by_run))

    async def _fetch(self) -> None:
        """Read the news of the runs that have work under way in another process."""
        elsewhere = self.by_run.keys() - self._publisher.boards.keys()
        if busy := [r for r in elsewhere if any(watcher.work for watcher in self.by_run[r])]:
            for run_id, news in zip(busy, await self.store.news_of(busy), strict=True):
                with suppress(ValueError, TypeError):  # It may be from a newer phasegate.
                    self.tell(run_id, read_notes(news or "[]"))

    async def _mark(self) -> None:
        """Have the next driver of each watched run stream its replies, wherever it is."""
        now = asyncio.get_running_loop().time()
        for run_id in [*self.by_run]:
            waits = any(watcher.waits for watcher in self.by_run.get(run_id, ()))
            if waits and now > self._marked.get(run_id, -inf) + WATCHED_SECONDS / 2:
                self._marked[run_id] = now
                await self.store.mark_watched(run_id, WATCHED_SECONDS)

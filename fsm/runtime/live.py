"""Live events: the journal as it grows, with the text of replies that this process receives."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...phases.events import Asked, Called, Event, Intent
from ...store import Store
from ...tools.text import cut
from ..errors import UnknownRun
from ..events import Live, Reported, Text
from ..fold import Fold
from ..journal import decode

LONGEST_PROGRESS = 500  # Characters.


async def read_on(store: Store, run_id: str, position: int, wait: float) -> list[Event]:
    """The next events, if any come in time. Raises if the run is deleted, as none ever would."""
    lines = await store.read(run_id, position, wait=wait)
    if not lines and not await store.read(run_id, position - 1):
        raise UnknownRun(f"Run {run_id!r} was deleted.")
    return [*map(decode, lines)]


class Watcher:
    """One caller of `events`. It interleaves stored events with the pieces of a streamed reply."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.texts: deque[Live] = deque()
        self.alert = asyncio.Event()
        self.reading: asyncio.Task[list[Event]] | None = None

    async def next(self, fold: Fold, *, wait: bool) -> list[Event]:
        """What has happened since `fold`, in order. It may be nothing."""
        if not wait:
            self.stop()
            return fold.extend(map(decode, await self.store.read(fold.id, fold.position)))
        if self.reading is None:
            self.reading = asyncio.create_task(read_on(self.store, fold.id, fold.position, 5))
            self.reading.add_done_callback(lambda _: self.alert.set())
        await self.alert.wait()
        self.alert.clear()
        batch = self._texts_at(fold.position)
        if self.reading.done():
            events, self.reading = self.reading.result(), None
            for event in events:
                batch += [*fold.extend([event]), *self._texts_at(fold.position)]
        return batch

    def stop(self) -> None:
        if self.reading and not self.reading.cancel() and not self.reading.cancelled():
            self.reading.exception()  # Nobody is left to hear of it.
        self.reading = None

    def _texts_at(self, position: int) -> list[Event]:
        """The pieces that belong here. Those of a reply that is already journaled are stale."""
        due = []
        while self.texts and self.texts[0].position <= position:
            due.append(self.texts.popleft())
        return [text for text in due if text.position == position]


class Watchers:
    """This process's watchers, by run."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.by_run: dict[str, list[Watcher]] = {}

    @contextmanager
    def watch(self, run_id: str) -> Iterator[Watcher]:
        watcher = Watcher(self.store)
        self.by_run.setdefault(run_id, []).append(watcher)
        try:
            yield watcher
        finally:
            watcher.stop()
            self.by_run[run_id].remove(watcher)
            if not self.by_run[run_id]:
                del self.by_run[run_id]

    def nudge(self, run_id: str) -> None:
        for watcher in self.by_run.get(run_id, ()):
            watcher.alert.set()

    def streamer(self, fold: Fold, intent: Intent) -> Callable[[str], None] | None:
        """Where to send a reply's pieces ("" restarts it) or a tool's progress.

        None if nobody watches, to save work.
        """
        position = fold.position

        def send(text: str) -> None:
            news: Live = Text(text=text, restart=not text, position=position)
            if isinstance(intent, Called):
                text = cut(fold.mask.text(text), LONGEST_PROGRESS)
                news = Reported(text=text, key=intent.key, tool=intent.tool, position=fold.position)
            for watcher in self.by_run.get(fold.id, ()):
                watcher.texts.append(news)
                watcher.alert.set()

        return send if isinstance(intent, Asked | Called) and fold.id in self.by_run else None

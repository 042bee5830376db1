"""Live runs. However many streams and waiting callers follow a run, it is read and folded once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from ...fsm import Event, UnknownRun
from ...fsm.events import Live, Reported, Text
from ...fsm.fold import FINAL, Fold
from ...phases.fold.progress import Progress
from .reading import Reader
from .views import Frame

MOST_BEHIND = 1_000  # Frames and pieces of text. A listener that is slower skips to the present.

News = Frame | Text | Reported
Draw = Callable[[Fold, bool], Frame]  # Its second argument says whether it is for the owner.


def looks(fold: Fold) -> tuple[str, int, int]:
    """What must differ for a change to be worth a frame."""
    return fold.status, len(fold.path), len(fold.progress.conversation.messages)


@dataclass(eq=False)
class Listener:
    """One follower of a run. It gets the run as it stands, and then each visible change.

    With a `command`, it gets nothing until the run has taken that command.
    """

    owner: str | None
    command: str | None = None
    dropped: str = ""  # Why the command was.
    _news: deque[News] = field(default_factory=deque)
    _alert: asyncio.Event = field(default_factory=asyncio.Event)
    _failure: Exception | None = None

    async def next(self) -> list[News]:
        """All that has come since the last call, and at least one thing."""
        while not self._news:
            if self._failure:
                raise self._failure
            self._alert.clear()
            await self._alert.wait()
        news = [*self._news]
        self._news.clear()
        return news

    def tell(self, news: News) -> None:
        if isinstance(news, Frame) and len(self._news) > MOST_BEHIND:
            self._news.clear()
        elif isinstance(news, Reported) and len(self._news) > MOST_BEHIND:
            return  # A tool may report without end, and no later news depends on it.
        self._news.append(news)
        self._alert.set()

    def fail(self, error: Exception) -> None:
        self._failure = error
        self._alert.set()


class _Cursor(Fold):
    """A stand-in for a fold that only counts events, so that the real one can take them singly."""

    def extend(self, events: Iterable[Event]) -> list[Event]:
        events = list(events)
        self.position += len(events)
        return events


class _Feed:
    """The task that follows one run's journal, with its listeners."""

    def __init__(self, reader: Reader, draw: Draw, run_id: str) -> None:
        self.reader, self.draw, self.run_id = reader, draw, run_id
        self.listeners: set[Listener] = set()
        self.fold: Fold | None = None
        self._frames: dict[bool, Frame] = {}  # Of the fold as it is, for its owner and for others.
        self._pieces: list[str] = []  # Of the reply under way, for those who join in its middle.
        self.task = asyncio.create_task(self._run())

    def show(self, listeners: Iterable[Listener], changed: bool = True) -> None:
        if not (fold := self.fold):
            return
        for listener in listeners:
            fate = fold.fate(listener.command or "")
            if taken := fate is not None:
                listener.dropped, listener.command = fold.mask.text(fate or ""), None
            if taken or (changed and not listener.command):
                own = listener.owner == fold.owner
                if own not in self._frames:
                    self._frames[own] = self.draw(fold, own)
                listener.tell(self._frames[own])
                if own and self._pieces:
                    listener.tell(Text(text="".join(self._pieces), restart=True))

    async def _run(self) -> None:
        try:
            while not await self._follow():
                self.fold = None
        except Exception as error:
            self.fold = None
            for listener in self.listeners:
                listener.fail(error)

    async def _follow(self) -> bool:
        """False if the run must be loaded again: it is deleted, or a failover has shortened it."""
        dispatcher = self.reader.controller.dispatcher
        with dispatcher.watchers.watch(self.run_id) as watcher:
            fold = await self.reader.take(self.run_id)
            self.reader.check(fold, None)
            self.fold, self._frames, self._pieces = fold, {}, []
            self.show(self.listeners)
            cursor = _Cursor(Progress(self.run_id), position=fold.position)
            while fold.status not in FINAL:
                try:
                    batch = await watcher.next(cursor, wait=True)
                except UnknownRun:
                    return False
                for event in batch:
                    if isinstance(event, Text):
                        self._stream(fold, event)
                    elif isinstance(event, Reported):
                        self._tell_owner(fold, event)
                    elif not isinstance(event, Live):
                        before, self._frames, self._pieces = looks(fold), {}, []
                        fold.apply(event)
                        self.show(self.listeners, looks(fold) != before)
        return True

    def _stream(self, fold: Fold, text: Text) -> None:
        phase = self.reader.controller.workflow.plan.phases.get(fold.visit.phase)
        if phase and (phase.asks_user or phase.question):
            if restart := text.restart or not self._pieces:
                self._pieces = []
            self._pieces.append(text.text)
            self._tell_owner(fold, Text(text=text.text, restart=restart))

    def _tell_owner(self, fold: Fold, news: Text | Reported) -> None:
        for listener in self.listeners:
            if listener.owner == fold.owner and not listener.command:
                listener.tell(news)


class Feeds:
    """The runs that somebody follows."""

    def __init__(self, reader: Reader, draw: Draw) -> None:
        self.reader, self.draw = reader, draw
        self._feeds: dict[str, _Feed] = {}

    @asynccontextmanager
    async def listen(self, run_id: str, listener: Listener) -> AsyncIterator[Listener]:
        """Check the caller's access first: this does not."""
        feed = self._feeds.get(run_id)
        if feed is None or feed.task.done():
            feed = self._feeds[run_id] = _Feed(self.reader, self.draw, run_id)
        feed.listeners.add(listener)
        try:
            feed.show([listener])
            yield listener
        finally:
            feed.listeners.remove(listener)
            if not feed.listeners:
                feed.task.cancel()
                if feed.fold:
                    self.reader.folds.keep(feed.fold)
                if self._feeds.get(run_id) is feed:
                    del self._feeds[run_id]

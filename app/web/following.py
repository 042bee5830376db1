"""The two ways to follow a run: as a stream of events, and by waiting until it rests."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

from ...fsm import CommandError
from ...fsm.events import Text
from ...fsm.fold import FINAL, Fold
from ...fsm.journal import decode
from ...fsm.runtime.folds import LONG
from ...store import StoreError
from .errors import Lost
from .feeds import Listener, looks
from .service import Caller, Service
from .views import Frame, RunView

CATCH_UP_BYTES = 64 * 1024  # For the changes that a stream is behind by. The last is always sent.
RECHECK_SECONDS = 1.0

Report = Callable[[RunView], Awaitable[None]]


async def stream(
    service: Service, caller: Caller, now: Frame, seen: int, start: int | None
) -> AsyncGenerator[RunView | Text, None]:
    """The run at each visible change after position `seen`, and questions as they stream.

    With a `start`, the conversation begins there, and no message of it is sent twice.
    """
    async with service.feeds.listen(now.view.id, Listener(caller.owner)) as listener:
        present, *later = await listener.next()
        assert isinstance(present, Frame)
        # The feed is shared, and may lag behind what this request has read.
        present = max(present, now, key=lambda frame: frame.view.position)
        floor, sent = present.view.position, now.index(start or 0)
        news: list[Frame | Text] = await _past(service, caller, present, seen)
        ended = present.view.status in FINAL
        while True:
            for each in _affordable(news, sent):
                if isinstance(each, Text):
                    yield each
                    continue
                yield await service.render(each, sent)
                sent = 0 if start is None else each.length
                ended |= each.view.status in FINAL
            if ended:
                return
            news, later = later or await listener.next(), []
            if floor:  # Only until it has caught up, as a failover can take a run back.
                news = [n for n in news if isinstance(n, Text) or n.view.position > floor]
                floor = 0 if any(isinstance(n, Frame) for n in news) else floor


async def _past(service: Service, caller: Caller, present: Frame, seen: int) -> list[Frame | Text]:
    """The changes after `seen`. A frame is the whole run, so for a long run the last will do."""
    run = present.view
    if run.position == seen:
        return []
    if run.position >= LONG or run.position < seen:  # A failover may have shortened the journal.
        return [present]
    async with service.replaying:
        lines = await service.controller.store.read(run.id)
        fold, frames = Fold.of(run.id), list[Frame | Text]()
        for event in map(decode, lines[: run.position + 1]):
            before = looks(fold)
            fold.apply(event)
            if looks(fold) != before and event.position > seen:
                frames.append(service.draw(fold, fold.owner == caller.owner))
    return frames


def _affordable(news: list[Frame | Text], start: int) -> list[Frame | Text]:
    """Leave out the oldest changes, if sending the conversation with each would cost too much."""
    places = [place for place, each in enumerate(news) if isinstance(each, Frame)]
    if len(places) < 2:
        return news
    last = news[places[-1]]
    assert isinstance(last, Frame)
    count = max(CATCH_UP_BYTES // last.size(start), 1)
    return news if count >= len(places) else news[places[-count] :]


async def settle(
    service: Service, caller: Caller, run: Frame, seconds: float, report: Report | None = None
) -> Frame:
    """Wait up to `seconds` for the run to take its `command`, if any, and then to rest.

    Until then the run is shown as running. Raises if the command is dropped or lost.
    """
    if run.view.status != "running" or not seconds:
        return run
    waiter = _Waiter(service, caller, run, report)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await waiter.wait()
    return waiter.run.changed(command=run.view.command)


class _Waiter:
    """A caller who waits. `run` is the latest that they may be told."""

    def __init__(self, service: Service, caller: Caller, run: Frame, report: Report | None) -> None:
        self.service, self.caller, self.run, self.report = service, caller, run, report
        self.id, self.command = run.view.id, run.view.command

    async def wait(self) -> None:
        while self.run.view.status == "running":
            try:
                await self._listen()
            except Lost:
                raise
            except StoreError:  # The command is stored, so an outage only delays the answer.
                await asyncio.sleep(RECHECK_SECONDS)

    async def _listen(self) -> None:
        listener = Listener(self.caller.owner, self.command)
        async with self.service.feeds.listen(self.id, listener):
            while self.run.view.status == "running":
                try:
                    async with asyncio.timeout(RECHECK_SECONDS):
                        news = await listener.next()
                except TimeoutError:
                    await self._recheck()
                    continue
                if listener.dropped:
                    raise CommandError(listener.dropped)
                for each in news:
                    if isinstance(each, Frame) and self.run.view.status == "running":
                        await self._see(each)

    async def _see(self, run: Frame) -> None:
        # Another listener's feed may lag behind what this caller has already read.
        if self.command or run.view.position >= self.run.view.position:
            self.run = run
            if self.report:
                await self.report(run.view)

    async def _recheck(self) -> None:
        """Ask the store afresh, since a command that it has lost leaves no event."""
        if self.command:
            receipt = await self.service.receipts.of(self.id, self.command, None)
            if receipt.status == "lost":
                raise Lost(receipt.reason)
            if receipt.status == "dropped":
                raise CommandError(receipt.reason)
            if receipt.status == "queued":
                return
        run = await self.service.get(self.caller, self.id)
        if run.view.status != "running":
            self.run = run

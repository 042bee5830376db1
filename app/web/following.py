"""The two ways to follow a run: as a stream of events, and by waiting until it rests."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from ...fsm import CommandError
from ...fsm.events import Dropped, Live, Notified
from ...fsm.fold import FINAL, Fold
from ...fsm.journal import decode
from ...fsm.runtime.doubt import CommandLost
from ...fsm.runtime.folds import LONG
from ...store import StoreError
from .deciders import refusal_for
from .feeds import Listener, News, looks
from .service import Caller, Service
from .views import Frame, RunView

CATCH_UP_BYTES = 64 * 1024  # For the changes that a stream is behind by. The last is always sent.
RECHECK_SECONDS = 1.0

Report = Callable[[RunView], Awaitable[None]]


async def stream(
    service: Service, caller: Caller, now: Frame, seen: int, start: int | None
) -> AsyncGenerator[RunView | Live, None]:
    """The run at each visible change after position `seen`, with streamed text and progress.

    With a `start`, the conversation begins there, and no message of it is sent twice.
    """
    async with service.feeds.listen(now.view.id, Listener(caller.owner)) as listener:
        present, *later = await listener.next()
        assert isinstance(present, Frame)
        # The feed is shared, and may lag behind what this request has read.
        present = max(present, now, key=lambda frame: frame.view.position)
        floor, sent = present.view.position, now.index(start or 0)
        news: list[News] = await _past(service, caller, present, seen)
        ended = present.view.status in FINAL
        while True:
            for each in _affordable(news, sent):
                if isinstance(each, Live):
                    yield each
                    continue
                yield await service.render(each, sent)
                sent = 0 if start is None else each.length
                ended |= each.view.status in FINAL
            if ended:
                return
            news, later = later or await listener.next(), []
            if floor:  # Only until it has caught up, as a failover can take a run back.
                news = [n for n in news if isinstance(n, Live) or n.view.position > floor]
                floor = 0 if any(isinstance(n, Frame) for n in news) else floor


async def has_seen_the_end(service: Service, run: RunView, seen: int) -> bool:
    """Whether the run has ended, and a client that has come to position `seen` knows that."""
    if run.status not in FINAL or seen < max(run.position - LONG, 0):
        return False
    # With an `on_rest` hook, the journal goes on after the end, with nothing for a user to see.
    rest = await service.controller.store.read(run.id, seen + 1) if seen < run.position else []
    return all(isinstance(decode(line), Notified | Dropped) for line in rest)


async def _past(service: Service, caller: Caller, present: Frame, seen: int) -> list[News]:
    """The changes after `seen`. A frame is the whole run, so for a long run the last will do."""
    run = present.view
    if run.position == seen:
        return []
    if run.position >= LONG or run.position < seen:  # A failover may have shortened the journal.
        return [present]
    async with service.replaying:
        lines = await service.controller.store.read(run.id)
        fold, frames = Fold.of(run.id), list[News]()
        for event in map(decode, lines[: run.position + 1]):
            before = looks(fold)
            fold.apply(event)
            if looks(fold) != before and event.position > seen:
                frames.append(service.draw(fold, fold.owner == caller.owner))
    return frames


def _affordable(news: list[News], start: int) -> list[News]:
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
    command = run.view.command
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(until_rest(service, caller, run)) as news:
            async for each in news:
                if isinstance(each, Frame):
                    run = each
                    if report:
                        await report(run.view)
    return run.changed(command=command)


async def until_rest(service: Service, caller: Caller, run: Frame) -> AsyncGenerator[News, None]:
    """What happens from when the run takes its `command`, if any, until it rests.

    Raises if the command is dropped or lost.
    """
    run_id, command = run.view.id, run.view.command
    while run.view.status == "running":
        try:
            async with service.feeds.listen(run_id, Listener(caller.owner, command)) as listener:
                while run.view.status == "running":
                    for each in await _next(service, caller, listener, run_id, command):
                        if isinstance(each, Frame):
                            # Another listener's feed may lag behind what this caller has read.
                            if not command and each.view.position < run.view.position:
                                continue
                            run = each
                        yield each
                        if run.view.status != "running":
                            return
        except CommandLost:
            raise
        except StoreError:  # The command is stored, so an outage only delays the answer.
            await asyncio.sleep(RECHECK_SECONDS)


async def _next(
    service: Service, caller: Caller, listener: Listener, run_id: str, command: str | None
) -> list[News]:
    try:
        async with asyncio.timeout(RECHECK_SECONDS):
            news = await listener.next()
    except TimeoutError:
        return await _recheck(service, caller, run_id, command)
    if listener.dropped:
        raise CommandError(refusal_for(caller, listener.dropped))
    return news


async def _recheck(
    service: Service, caller: Caller, run_id: str, command: str | None
) -> list[News]:
    """Ask the store afresh, since a command that it has lost leaves no event."""
    if command:
        receipt = await service.receipts.of(run_id, command, None)
        if receipt.status == "lost":
            raise CommandLost(receipt.reason)
        if receipt.status == "dropped":
            raise CommandError(refusal_for(caller, receipt.reason))
        if receipt.status == "queued":
            return []
    run = await service.get(caller, run_id)
    return [] if run.view.status == "running" else [run]

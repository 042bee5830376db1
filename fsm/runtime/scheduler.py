"""`Scheduler`: starts the runs that no caller drives, so that a bad one harms no other.

Sweeps, workers and `wait=False` commands all go through it. It knows two kinds of bad run:

1. One that cannot be read or driven is logged once, and tried again ever less often.
2. One that may be killing its process is driven alone until it makes progress. If it kills this
   process too, no other run has the crash counted against it.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from itertools import zip_longest
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from ...store import Fenced, StoreError
from ...tools.text import explain
from ..errors import CommandError, UnknownRun
from ..fold import FINAL, Fold
from ..tree.routing import names_of
from .courier import Follow
from .lease import RENEW_SECONDS

if TYPE_CHECKING:
    from .dispatcher import Dispatcher

FRESH_SECONDS = 1.0  # After this long, other workers have probably taken what a sweep found.
OUTAGE_SECONDS = 4.0
SURVEY_SECONDS = 10.0
LONGEST_BACKOFF = 300.0
SUSPECT_CRASHES = 2  # Any takeover counts as one crash. The driver fails a run at five.

Work = Callable[[Fold], Coroutine[Any, Any, bool]]

log = logging.getLogger("phasegate.worker")


class _Failure(NamedTuple):
    error: Exception
    delay: float
    until: float


class Scheduler:
    """Drives up to `concurrency` runs at once, and keeps bad runs away from the rest."""

    def __init__(self, dispatcher: "Dispatcher", concurrency: float = inf) -> None:
        self.dispatcher, self.concurrency = dispatcher, concurrency
        self.wake: Follow | None = None  # Spreads the runs of a tree over a queue's workers.
        self._following: dict[str, asyncio.Task[None]] = {}  # By run.
        self._again: set[str] = set()  # Those of them that are yet to be driven.
        self.driving: dict[asyncio.Task[bool], Fold] = {}
        self._stopping, self._surveyed = False, -inf
        self._admission = asyncio.Lock()  # Runs are let in one at a time.
        self._alone: asyncio.Task[bool] | None = None  # The drive of the last suspect.
        self._backoff: dict[str, _Failure] = {}  # Runs that raised.
        self._asked: float | None = None  # Since when the store has not answered a sweep.

    async def in_turn(self, fold: Fold) -> bool:
        """`Dispatcher.drive`, once the run may be driven."""
        return await self._run(fold, self.dispatcher.drive)

    async def take_up(self, fold: Fold) -> bool:
        """Like `in_turn`, for a run from `due`. An error sets the run aside, and is not raised."""
        return await self._run(fold, self._drive)

    async def drive(self, run_id: str) -> None:
        """A queue's task. Cancelling it leaves the run going, so that the worker can drain."""
        async with self._admission:
            await self._until_room()
            fold = await self._open(run_id, listed=False)
            task = fold and await self._start(fold, self._drive)
        if task:
            await asyncio.wait([task])

    async def follow(self, run_id: str) -> None:
        """Have a run driven soon, since another of its tree has created it or posted to it."""
        if self.wake:
            await self.dispatcher.pass_on(run_id, self.wake)
        elif not (self._stopping or self.dispatcher.draining):
            self._again.add(run_id)
            if run_id not in self._following:
                self._following[run_id] = self.dispatcher.in_background(
                    run_id, self._follow(run_id)
                )

    async def _follow(self, run_id: str) -> None:
        """One task sees to all the reports that come meanwhile, so they share one fold."""
        try:
            while run_id in self._again:
                self._again.remove(run_id)
                await self.drive(run_id)
        finally:
            self._following.pop(run_id, None)
            self.dispatcher.drivers.stop_observing(run_id)

    async def finish(self, run_id: str, seconds: float | None = None) -> None:
        """Wait until no run that is this one, or below it, is being followed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while tasks := [t for id, t in self._following.items() if id.startswith(run_id)]:
                    await asyncio.wait(tasks)

    def forget(self) -> None:
        """After a close: a task that was cancelled before it began has not cleared its entry."""
        self._following.clear()

    def failure(self, run_id: str) -> Exception | None:
        """What the last try to drive this run raised."""
        return self._backoff[run_id].error if run_id in self._backoff else None

    async def sweep(self) -> None:
        """Start the most overdue runs. It holds the lock, so they go ahead of queued runs."""
        async with self._admission:
            await self._until_room()
            async with aclosing(self.due(100, FRESH_SECONDS)) as folds:
                async for fold in folds:
                    await self._start(fold, self._drive)

    async def due(self, limit: int, seconds: float = inf) -> AsyncGenerator[Fold, None]:
        """Up to `limit` runs that need a driver and can have one, however many others cannot."""
        now, ours = time.monotonic(), self.dispatcher.background.values()
        self._backoff = {r: f for r, f in self._backoff.items() if f.until + LONGEST_BACKOFF > now}
        skip = {run_id for run_id, failure in self._backoff.items() if failure.until > now}
        skip |= {*ours, *(fold.id for fold in self.driving.values())}
        size, stale = limit + len(skip | self._backoff.keys()), inf
        while limit > 0:
            found = await self._ask(size)
            stale = min(stale, time.monotonic() + seconds)
            for run_id in sorted(found, key=self._backoff.__contains__):
                if not limit or time.monotonic() > stale:
                    return
                if run_id not in skip and (fold := await self._open(run_id, listed=True)):
                    limit -= 1
                    yield fold
            if len(found) < size:
                return
            skip, size = skip | {*found}, 2 * size

    async def count_stuck(self) -> int:
        """About how many due runs cannot be driven. It looks for more now and then."""
        if time.monotonic() > self._surveyed + SURVEY_SECONDS:
            self._surveyed = time.monotonic()
            async for fold in self.due(100, FRESH_SECONDS):
                self.dispatcher.folds.keep(fold)
        return len(self._backoff)

    def stop(self) -> None:
        """Start nothing more, and release each run once its calls under way are journaled."""
        self._stopping = True
        self._let_go()

    async def _ask(self, size: int) -> list[str]:
        asked = self._asked = self._asked or time.monotonic()
        found = await self._due(size)
        if time.monotonic() > asked + OUTAGE_SECONDS:
            await asyncio.sleep(2 * RENEW_SECONDS)  # Live drivers get to renew their leases.
            found = await self._due(size)
        self._asked = None
        return found

    async def _due(self, size: int) -> list[str]:
        """Children and other runs by turns, so that neither kind keeps the other waiting."""
        assert self.dispatcher.workflow
        lists = [
            await self.dispatcher.store.due(n, size) for n in names_of(self.dispatcher.workflow)
        ]
        return [run_id for turn in zip_longest(*lists) for run_id in turn if run_id is not None]

    async def _open(self, run_id: str, listed: bool) -> Fold | None:
        try:
            fold = await self.dispatcher.open(run_id, to_drive=True)
        except Exception as error:
            # A queued run may have been deleted since. One that the store lists has lost events.
            if listed or not isinstance(error, UnknownRun):
                self._back_off(run_id, error)
            return None
        # An ended run is due only if it has something left to tell, or to be told.
        return (
            None if fold.status in FINAL and not (listed or fold.due_at or fold.unsettled) else fold
        )

    async def _run(self, fold: Fold, work: Work) -> bool:
        async with self._admission:
            task = await self._start(fold, work)
        return await task if task else False

    async def _start(self, fold: Fold, work: Work) -> asyncio.Task[bool] | None:
        await self._until_room()
        if alone := is_suspect(fold):
            self._let_go()
            while self.driving:
                await asyncio.wait(self.driving)
        if self._stopping:
            return None
        task = asyncio.create_task(work(fold))
        self.driving[task], self._alone = fold, task if alone else None
        task.add_done_callback(self.driving.pop)
        return task

    async def _until_room(self) -> None:
        while (task := self._alone) and task in self.driving and is_suspect(self.driving[task]):
            await asyncio.wait([task], timeout=0.1)
        while len(self.driving) >= self.concurrency:
            await asyncio.wait(self.driving, return_when=asyncio.FIRST_COMPLETED)

    def _let_go(self) -> None:
        # Not at once, since a task that was just made has no driver yet.
        folds = set(self.driving.values())
        asyncio.get_running_loop().call_soon(self.dispatcher.drivers.let_go, folds)

    async def _drive(self, fold: Fold) -> bool:
        try:
            drove = await self.dispatcher.drive(fold, follow=self.follow)
        except Fenced:
            log.warning("Run %s was taken over or deleted; a late write was refused.", fold.id)
            return False
        except Exception as error:
            self._back_off(fold.id, error)
            return False
        if drove:
            log.info("Run %s is %s.", fold.id, fold.status)
        if not drove or fold.status != "running" or fold.children.working:
            self.dispatcher.folds.keep(fold)
        self._backoff.pop(fold.id, None)
        return drove

    def _back_off(self, run_id: str, error: Exception) -> None:
        if not (last := self._backoff.get(run_id)):
            report(error, f"Cannot drive run {run_id}")
        delay = min(last.delay * 2 if last else 1.0, LONGEST_BACKOFF)
        # With its traceback, the error would keep the run's whole fold in memory.
        self._backoff[run_id] = _Failure(
            error.with_traceback(None), delay, time.monotonic() + delay
        )


def is_suspect(fold: Fold) -> bool:
    in_hook = 0 if fold.status == "running" else fold.notices.crashes
    return max(fold.crashes, in_hook) >= SUSPECT_CRASHES


def report(error: Exception, lead: str) -> None:
    """Log an error, with a traceback only if it is of an unexpected kind."""
    if isinstance(error, CommandError | StoreError | UnknownRun):
        log.warning("%s: %s", lead, error)
    else:
        log.error("%s: %s", lead, explain(error), exc_info=error)

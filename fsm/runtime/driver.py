"""Drives one run until it rests: records what is decided, and starts what is journaled."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Literal

from ...phases.events import Asked, Event, Intent, Interrupted, Result, Withdrawn
from ...phases.exit import ENDS
from ...tools.state.codec import Json
from .. import events as ev
from ..errors import CommandError
from ..migrate import migration
from .binding import Engine
from .lease import Journal

MOST_CRASHES = 5  # In a row, with no work finished in between.
OPEN_SECONDS = 600

log = logging.getLogger("phasegate")


class Driver:
    def __init__(
        self,
        journal: Journal,
        engine: Engine | None,
        streamer: Callable[[int], Callable[[str], None] | None],
    ) -> None:
        """With no engine it can only cancel. `streamer` gives where a reply's text should go."""
        self.journal, self.fold, self.engine = journal, journal.fold, engine
        self.streamer = streamer
        self.alert = asyncio.Event()  # Work has finished, or the inbox may have changed.
        self.let_go: asyncio.Event | None = None  # From when it has the lease.
        self.draining = False  # Start nothing more, and let go once the work under way is in.
        self._queued: list[tuple[Intent, Json]] = []
        self._tasks: list[asyncio.Task[Result]] = []
        self.finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def drive(self) -> bool:
        """False if the run has ended, or another driver has it. Raises `Fenced` if one takes it."""
        claim = await self.journal.acquire()
        if claim is None:
            return False
        self.let_go = asyncio.Event()
        heart = asyncio.create_task(self.journal.keep_alive(self.alert))
        stack = AsyncExitStack()
        try:
            await self._recover(claim.lapsed)
            await self._run(stack)
        except (asyncio.CancelledError, CommandError):
            self._stop("stop")
            await self.journal.abandon()
            raise
        finally:
            for task in (heart, *self._tasks):
                task.cancel()
            self.let_go.set()
            await self._close(stack)
        return True

    async def _close(self, stack: AsyncExitStack) -> None:
        """The deps outlive the work, and a failure to close them does not undo it."""
        try:
            await stack.aclose()
        except Exception:
            log.exception("The deps of run %s could not be closed", self.fold.id)

    async def _recover(self, lapsed: bool) -> None:
        if self.fold.busy or lapsed:
            self.journal.record(Interrupted(cause="crash"))
            await self.journal.flush()  # Counted before whatever killed the last driver runs again.
        if self.engine and (migrated := migration(self.engine.workflow, self.fold)):
            self.journal.record(migrated)
        self.journal.skip_time()  # Taking over is not the run's work.

    async def _run(self, stack: AsyncExitStack) -> None:
        while True:
            if self._cancelled:
                self._stop("cancel")
            if not self.fold.busy:
                self.journal.take_commands()
            event = self._verdict()
            if not event and self._engine.must_open:
                event = await self._open(stack)
            now = self.journal.now()
            event = event or self._engine.decide(now)
            if isinstance(event, ev.Rested) or (isinstance(event, ev.Moved) and event.to in ENDS):
                if await self.journal.close(event, now):
                    return
            elif event is not None and not (self.draining and isinstance(event, Intent)):
                self._record(event, now)
            elif self.fold.busy:
                await self._work()
            else:
                await self.journal.abandon()
                return

    @property
    def _engine(self) -> Engine:
        assert self.engine is not None
        return self.engine

    @property
    def _cancelled(self) -> bool:
        return ev.Cancelled in map(type, self.journal.inbox)

    def _verdict(self) -> Event | None:
        """The ends that need no workflow."""
        if cancel := self.fold.cancel:
            who = f" by {cancel.by}" if cancel.by else ""
            why = f": {cancel.reason}" if cancel.reason else "."
            return ev.Rested(status="cancelled", reason=f"Cancelled{who}{why}")
        if self.fold.crashes >= MOST_CRASHES:
            reason = f"The process driving this run died {MOST_CRASHES} times with no progress."
            return ev.Rested(status="failed", cause="crash", reason=reason)
        return None

    async def _open(self, stack: AsyncExitStack) -> Event | None:
        try:
            async with asyncio.timeout(OPEN_SECONDS) as limit:
                lookout = asyncio.create_task(self._look_out(limit))
                failure = await self._engine.open(stack)
        except TimeoutError:
            reason = f"The workflow's deps did not open within {OPEN_SECONDS} s."
            failure = ev.Rested(status="paused", cause="setup", reason=reason)
        finally:
            lookout.cancel()
        self.journal.skip_time()  # Setting up is not the run's work.
        return failure

    async def _look_out(self, limit: asyncio.Timeout) -> None:
        while await self.alert.wait():
            self.alert.clear()
            if await self.journal.must_stop():
                limit.reschedule(0)
                return

    def _record(self, event: Event, now: float) -> None:
        self.journal.record(event, now)
        if isinstance(event, Intent):
            self._queued.append((event, self.fold.state))

    async def _work(self) -> None:
        """Journal the intents, start their work, and wait for something to happen."""
        self.alert.clear()
        await self.journal.flush()
        if self._cancelled or (self.journal.inbox and not self._tasks):
            self._withdraw()
            return
        left = self._engine.scope.seconds_left()
        if left is not None and (left := left - self.journal.unrecorded_seconds) <= 0:
            self._stop("deadline")
            return
        for intent, state in self._queued:
            on_text = self.streamer(self.fold.position) if isinstance(intent, Asked) else None
            self._tasks.append(asyncio.create_task(self._engine.perform(intent, state, on_text)))
            self._tasks[-1].add_done_callback(lambda _: self.alert.set())
        self._queued = []
        try:
            async with asyncio.timeout(left):
                await self.alert.wait()
        except TimeoutError:
            self._stop("deadline")
        self._collect()

    def _collect(self) -> None:
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            if not task.cancelled():
                self.journal.record(task.result())

    def _withdraw(self) -> None:
        if self._queued:
            self.journal.record(Withdrawn(keys=tuple(intent.key for intent, _ in self._queued)))
            self._queued = []

    def _stop(self, cause: Literal["cancel", "deadline", "stop"]) -> None:
        self._withdraw()
        self._collect()
        while self._tasks:
            self._tasks.pop().cancel()
        if self.fold.busy:
            self.journal.record(Interrupted(cause=cause))

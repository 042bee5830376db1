"""Workers, and the queue that wakes them.

The store alone knows which runs need a driver. The queue (pydocket) carries only run ids, so that
one worker begins at once. Each worker also sweeps the store and drives what it finds itself: a
wake-up may be lost or repeated without harm, and sweeping never adds to the queue.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from ..fsm import CommandError, Controller, UnknownRun
from ..fsm.fold import FINAL, Fold
from ..fsm.runtime.lease import RENEW_SECONDS
from ..store import Fenced, StoreError
from ..tools.text import explain

__all__ = ["queue_waker", "run_worker"]

log = logging.getLogger("phasegate.worker")

SWEEP_SECONDS = 1.0
POLL_SECONDS = 0.2  # Between sweeps, where there is no queue.
WAKE_SECONDS = 2.0
OUTAGE_SECONDS = 4.0
PURGE_SECONDS = 600.0
LONGEST_BACKOFF = 300.0
SUSPECT_CRASHES = 2  # Any takeover counts as one crash. The driver fails a run at five.


@asynccontextmanager
async def queue_waker(
    redis_url: str, workflow_name: str
) -> AsyncIterator[Callable[[str], Awaitable[None]]]:
    """Open the queue, and yield a function that asks a worker to drive a run.

    Pass the function as `Controller(wake=...)`. The controller then leaves its `wait=False` runs
    to workers. If the queue is down, the function logs a warning, and a sweep finds the run later.

    Args:
        redis_url: The Redis that holds the queue.
        workflow_name: The workflow's name. Each workflow has its own queue.
    """
    from ..store.redis.queue import Queue

    lanes = asyncio.Semaphore(16)  # pydocket's pool raises when it is full.
    failing = False

    async def wake(run_id: str) -> None:
        nonlocal failing
        try:
            async with asyncio.timeout(WAKE_SECONDS), lanes:
                await queue.add(run_id)
            failing = False
        except Exception as error:
            if not failing:
                why = error if isinstance(error, StoreError) else explain(error)
                lead = "Run %s is stored. Until the queue works, runs wait for a sweep: %s"
                log.warning(lead, run_id, why)
            failing = True

    async with aclosing(Queue(redis_url, workflow_name, 16)) as queue:
        yield wake


@asynccontextmanager
async def run_worker(
    controller: Controller,
    redis_url: str | None = None,
    *,
    concurrency: int = 50,
    retain: timedelta | None = None,
    drain: float = 30.0,
) -> AsyncIterator[None]:
    """Drive the controller's runs in the background for as long as this is open.

    Args:
        controller: The controller whose workflow, model and store the worker uses.
        redis_url: Where the queue is. With none, the worker only sweeps the store.
        concurrency: The most runs that it drives at once.
        retain: How long ended runs are kept. By default for ever.
        drain: Seconds that the calls under way get to finish on exit.
    """
    if concurrency < 1 or not drain >= 0 or (retain is not None and retain < timedelta(0)):
        raise ValueError("A worker needs concurrency >= 1, drain >= 0 and retain >= 0.")
    for warning in await controller.store.warnings():
        log.warning("%s", warning)
    worker = _Worker(controller, concurrency)
    jobs = [_repeat(SWEEP_SECONDS if redis_url else POLL_SECONDS, worker.sweep)]
    if redis_url:
        import docket  # noqa: F401  Its absence is an error now, not a line in the log.

        jobs.append(_repeat(SWEEP_SECONDS, _consume, worker, redis_url))
    if retain is not None:
        jobs.append(_repeat(PURGE_SECONDS, _purge, controller, retain))
    chores = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        worker.stopping = True
        worker.let_go()
        for chore in chores:
            chore.cancel()
        try:
            await _finish([*worker.driving], drain)
        finally:
            await _finish(chores, WAKE_SECONDS)


class _Worker:
    """Drives up to `concurrency` runs at once, taken from the queue and from sweeps."""

    def __init__(self, controller: Controller, concurrency: int) -> None:
        self.controller, self.concurrency = controller, concurrency
        self.driving: dict[asyncio.Task[None], Fold] = {}
        self.stopping = False
        self._admission = asyncio.Lock()  # Runs are let in one at a time.
        self._backoff: dict[str, tuple[float, float]] = {}  # Runs that raised: (until, delay).
        self._asked: float | None = None  # Since when the store has not answered a sweep.

    async def drive(self, run_id: str) -> None:
        """The queue's task."""
        async with self._admission:
            task = await self._admit(run_id)
        if task:
            await asyncio.wait([task])

    async def sweep(self) -> None:
        """Start the most overdue runs. It holds the lock, so they go ahead of queued runs."""
        async with self._admission:
            await self._until_fewer_than(self.concurrency)
            self._asked = self._asked or time.monotonic()
            due = await self._due()
            if time.monotonic() > self._asked + OUTAGE_SECONDS:
                await asyncio.sleep(2 * RENEW_SECONDS)  # Live drivers get to renew their leases.
                due = await self._due()
            self._asked = None
            stale = time.monotonic() + SWEEP_SECONDS
            for run_id in due:
                if time.monotonic() < stale:
                    await self._admit(run_id)

    async def _due(self) -> list[str]:
        now, name = time.monotonic(), self.controller.workflow.name
        self._backoff = {r: a for r, a in self._backoff.items() if a[0] + LONGEST_BACKOFF > now}
        skip = {run_id for run_id, (until, _) in self._backoff.items() if until > now}
        skip |= {fold.id for fold in self.driving.values()}
        due = await self.controller.store.due(name, 100 + len(self._backoff))
        return sorted((r for r in due if r not in skip), key=lambda r: r in self._backoff)

    async def _admit(self, run_id: str) -> asyncio.Task[None] | None:
        await self._until_fewer_than(self.concurrency)
        try:
            fold = await self.controller.dispatcher.open(run_id)
        except Exception as error:
            self._back_off(run_id, error)
            return None
        if fold.status in FINAL:
            return None
        return await self._start_alone(fold) if _is_suspect(fold) else self._start(fold)

    async def _start_alone(self, fold: Fold) -> asyncio.Task[None] | None:
        """Drive a run that may be crashing workers, with no other until it progresses.

        If it crashes this process too, no other run has the crash counted against it.
        """
        self.let_go()
        await self._until_fewer_than(1)
        task = self._start(fold)
        while task and not task.done() and _is_suspect(fold):
            await asyncio.wait([task], timeout=0.1)
        return task

    def _start(self, fold: Fold) -> asyncio.Task[None] | None:
        if self.stopping:
            return None
        task = asyncio.create_task(self._drive(fold))
        self.driving[task] = fold
        task.add_done_callback(self.driving.pop)
        return task

    async def _drive(self, fold: Fold) -> None:
        try:
            if await self.controller.dispatcher.drive(fold):
                log.info("Run %s is %s.", fold.id, fold.status)
            self._backoff.pop(fold.id, None)
        except Fenced:
            log.warning("Run %s was taken over or deleted; a late write was refused.", fold.id)
        except Exception as error:
            self._back_off(fold.id, error)

    def _back_off(self, run_id: str, error: Exception) -> None:
        """Log the error once, and retry the run ever less often, so it delays no other."""
        if isinstance(error, UnknownRun):
            return
        if run_id not in self._backoff:
            _report(error, f"Cannot drive run {run_id}")
        delay = min(self._backoff.get(run_id, (0, 0.5))[1] * 2, LONGEST_BACKOFF)
        self._backoff[run_id] = time.monotonic() + delay, delay

    async def _until_fewer_than(self, count: int) -> None:
        while len(self.driving) >= count:
            await asyncio.wait(self.driving, return_when=asyncio.FIRST_COMPLETED)

    def let_go(self) -> None:
        """Have each run released once its calls under way are journaled."""
        # Not at once, since a task that was just made has no driver yet.
        tell, ours = self.controller.dispatcher.let_go, set(self.driving.values())
        asyncio.get_running_loop().call_soon(tell, ours)


def _is_suspect(fold: Fold) -> bool:
    return fold.crashes >= SUSPECT_CRASHES


async def _consume(worker: _Worker, url: str) -> None:
    """Take runs from the queue, and report each spell in which it fails once."""
    from ..store.redis.queue import Queue

    failures = 0
    async with aclosing(Queue(url, worker.controller.workflow.name, worker.concurrency)) as queue:
        while True:
            began = time.monotonic()
            try:
                await queue.consume(worker.drive)
            except StoreError as error:
                failures = 1 if time.monotonic() > began + 60 else failures + 1
                if failures == 1:
                    log.warning("Until the queue works, this worker only sweeps: %s", error)
            await asyncio.sleep(min(0.2 * failures, 5))


async def _purge(controller: Controller, retain: timedelta) -> None:
    if count := await controller.purge(retain):
        log.info("Deleted %d ended runs.", count)


async def _repeat(seconds: float, job: Callable[..., Awaitable[None]], *args: Any) -> None:
    """Run `job` every `seconds`, whatever it raises. Log only the first failure in a row."""
    failing, task = False, asyncio.current_task()
    while task and not task.cancelling():  # A library may have swallowed the cancellation.
        try:
            await job(*args)
            failing = False
        except Exception as error:
            if not failing:
                _report(error, "The worker keeps trying")
            failing = True
        await asyncio.sleep(seconds)


def _report(error: Exception, lead: str) -> None:
    if isinstance(error, CommandError | StoreError):
        log.warning("%s: %s", lead, error)
    else:
        log.error("%s: %s", lead, explain(error), exc_info=error)


async def _finish(tasks: Collection[asyncio.Task[None]], seconds: float) -> None:
    """Wait this long, or until cancelled, and then cancel what is left."""
    try:
        with suppress(ValueError):  # There are none.
            await asyncio.wait(tasks, timeout=seconds)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

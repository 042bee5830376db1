"""Workers, and the queue that wakes them.

The store alone knows which runs need a driver. The queue (pydocket) carries only run ids, so that
one worker begins at once. Each worker also sweeps the store and drives what it finds itself: a
wake-up may be lost or repeated without harm, and sweeping never adds to the queue.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from ..fsm import Controller
from ..fsm.runtime.scheduler import Scheduler, report
from ..store import StoreError
from ..tools.text import explain

__all__ = ["queue_waker", "run_worker"]

log = logging.getLogger("phasegate.worker")

SWEEP_SECONDS = 1.0
POLL_SECONDS = 0.2  # Between sweeps, where there is no queue.
WAKE_SECONDS = 2.0
PURGE_SECONDS = 600.0
REDIS = ("redis://", "rediss://", "unix://", "redis+sentinel://", "rediss+sentinel://")


def queue_url(store: str | None) -> str | None:
    """The store's address if it holds a queue, as only Redis does."""
    return store if store and store.lower().startswith(REDIS) else None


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
    stack, worker = AsyncExitStack(), Scheduler(controller.dispatcher, concurrency)
    if redis_url and controller.workflow.plan.may_have_children:
        waker = queue_waker(redis_url, controller.workflow.name)
        worker.wake = await stack.enter_async_context(waker)
    jobs = [repeat(SWEEP_SECONDS if redis_url else POLL_SECONDS, worker.sweep)]
    if redis_url:
        import docket  # noqa: F401  Its absence is an error now, not a line in the log.

        jobs.append(
            repeat(
                SWEEP_SECONDS, _consume, worker, redis_url, controller.workflow.name, concurrency
            )
        )
    if retain is not None:
        jobs.append(repeat(PURGE_SECONDS, _purge, controller, retain))
    chores = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        worker.stop()
        for chore in chores:
            chore.cancel()
        try:
            await _finish([*worker.driving], drain)
        finally:
            await _finish(chores, WAKE_SECONDS)
            await stack.aclose()


async def _consume(worker: Scheduler, url: str, workflow_name: str, concurrency: int) -> None:
    """Take runs from the queue, and report each spell in which it fails once."""
    from ..store.redis.queue import Queue

    failures = 0
    async with aclosing(Queue(url, workflow_name, concurrency)) as queue:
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


async def repeat(seconds: float, job: Callable[..., Awaitable[object]], *args: Any) -> None:
    """Run `job` every `seconds`, whatever it raises. Log only the first failure in a row."""
    failing, task = False, asyncio.current_task()
    while task and not task.cancelling():  # A library may have swallowed the cancellation.
        try:
            await job(*args)
            failing = False
        except Exception as error:
            if not failing:
                report(error, "The worker keeps trying")
            failing = True
        await asyncio.sleep(seconds)


async def _finish(tasks: Collection[asyncio.Task[Any]], seconds: float) -> None:
    """Wait this long, or until cancelled, and then cancel what is left."""
    try:
        with suppress(ValueError):  # There are none.
            await asyncio.wait(tasks, timeout=seconds)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

"""A pydocket queue that follows its Redis through restarts and failovers.

Left alone, pydocket stays connected to a demoted primary, waits for ever on one that hangs, and
logs a traceback at every retry. So it is given the server that a `Link` finds, and is closed at the
first fault. The next use opens it again, on whichever server is the primary by then. A fault is:

- an error from a job;
- an error from Redis that pydocket logs, which is how its background tasks report one;
- a failed or changed answer from the link, which is asked every second.
"""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from docket import Docket, Worker
from redis import exceptions

from ..protocol import StoreError
from .faults import store_error
from .link import Link

WATCH_SECONDS = 1.0
PATIENCE = 3  # After this many failures in a row, `add` connects only once a second.
_REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException)

Job = Callable[[Docket], Awaitable[object]]


class Queue:
    """One workflow's queue of run ids, for `tasks` callers or deliveries at once."""

    def __init__(self, url: str, workflow_name: str, tasks: int) -> None:
        self._link, self._tasks = Link(url), tasks
        self._name = f"phasegate:queue:{quote(workflow_name)}"
        self._latest: _Opening | None = None
        self._holders: set[asyncio.Task[None]] = set()
        self._failures, self._failed_at = 0, 0.0

    async def add(self, run_id: str) -> None:
        """Queue a run, or raise `StoreError`."""

        async def drive(run_id: str) -> None:
            """A stand-in for the worker's task: pydocket sends only its name."""

        # Each wake-up has a key of its own, as pydocket drops one whose key is still running.
        def job(docket: Docket) -> Awaitable[object]:
            return docket.add(drive)(run_id)

        if self._failures >= PATIENCE and time.monotonic() < self._failed_at + WATCH_SECONDS:
            raise StoreError(f"The queue on {self._link.name} keeps failing.")
        was_open = self._latest and self._latest.docket.done() and not self._latest.fault.done()
        fault = await self._open().run(job)
        if fault and was_open:  # It may have been open on the old primary.
            fault = await self._open().run(job)
        if fault:
            self._failures, self._failed_at = self._failures + 1, time.monotonic()
            raise store_error(self._link.name, fault)
        self._failures = 0

    async def consume(self, handle: Callable[[str], Awaitable[None]]) -> None:
        """Pass each queued run to `handle`. A fault cancels those calls and raises `StoreError`."""
        opening = self._open()

        async def call(run_id: str) -> None:
            _opening.set(None)  # A tool's own use of pydocket is none of our business.
            await handle(run_id)

        async def drive(run_id: str) -> None:
            # pydocket would not close until every call had returned, and a run may take hours.
            task = asyncio.create_task(call(run_id))
            try:
                await _first(task, opening.fault)
            finally:
                task.cancel()
            if task.done():
                task.result()

        async def job(docket: Docket) -> None:
            docket.register(drive)
            async with Worker(
                docket,
                concurrency=self._tasks,
                redelivery_timeout=timedelta(seconds=30),  # It only tidies: a sweep comes sooner.
                scheduling_resolution=timedelta(seconds=30),  # Nothing is queued for later.
                schedule_automatic_tasks=False,
            ) as worker:
                await worker.run_forever()

        fault = await opening.run(job)
        raise store_error(self._link.name, fault or ConnectionError("The queue stopped."))

    async def aclose(self) -> None:
        if self._latest:
            self._latest.fail(ConnectionError("The queue is closed."))
        try:
            await asyncio.gather(*self._holders)
        finally:
            await self._link.aclose()

    def _open(self) -> "_Opening":
        if self._latest is None or self._latest.fault.done():
            self._latest = _Opening()
            holder = asyncio.create_task(self._latest.hold(self._connect))
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return self._latest

    async def _connect(self, opening: "_Opening") -> None:
        key = f"{{{self._name}}}:watch"  # Never written. In a cluster it has the queue's slot.
        await self._link.aclose()  # Its connection may date from before the fault.
        url = await self._link.locate(key)
        sized = f"{url}{'&' if '?' in url else '?'}max_connections={self._tasks + 20}"
        # With no record of finished tasks, a deleted run leaves no key here either.
        async with Docket(self._name, sized, execution_ttl=timedelta(0)) as docket:
            opening.docket.set_result(docket)
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                try:
                    if await self._link.locate(key) != url:
                        raise ConnectionError("Another server is now the primary.")
                except Exception as error:
                    opening.fail(error)
                    await asyncio.Future()  # The docket stays open until its jobs have stopped.


class _Opening:
    """One open `Docket` and the jobs that use it, from connecting until the first fault."""

    def __init__(self) -> None:
        self.docket: asyncio.Future[Docket] = asyncio.Future()
        self.fault: asyncio.Future[BaseException] = asyncio.Future()
        self._jobs: set[asyncio.Task[bool]] = set()

    def fail(self, error: BaseException) -> None:
        if not self.fault.done():
            self.fault.set_result(_from_redis(error) or error)

    async def hold(self, connect: Callable[["_Opening"], Awaitable[None]]) -> None:
        connection = asyncio.create_task(self._guard(lambda: connect(self)))
        try:
            await asyncio.shield(self.fault)
        finally:
            try:
                await _stop(self._jobs)
            finally:
                await _stop({connection})

    async def run(self, job: Job) -> BaseException | None:
        """Run a job, and return the fault that stopped it, if any."""

        async def when_open() -> None:
            await job(await asyncio.shield(self.docket))

        task = asyncio.create_task(self._guard(when_open))
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)
        try:
            await _first(task, self.fault)
        except asyncio.CancelledError:
            task.cancel()
            raise
        succeeded = task.done() and not task.cancelled() and task.result()
        return None if succeeded else await asyncio.shield(self.fault)

    async def _guard(self, work: Callable[[], Awaitable[None]]) -> bool:
        _opening.set(self)
        try:
            await work()
        except Exception as error:
            self.fail(error)
            return False
        return True


async def _first(*futures: asyncio.Future[Any]) -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


async def _stop(tasks: set[asyncio.Task[bool]]) -> None:
    """Cancel every second, since pydocket's own clean-up may wait on a server that hangs."""
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    while left := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(left, timeout=WATCH_SECONDS)
        finally:
            for task in left:
                task.cancel()


def _from_redis(error: BaseException | None) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_from_redis, error.exceptions)), None)
    return error if isinstance(error, _REDIS_ERRORS) else None


def _divert(record: logging.LogRecord) -> bool:
    """A log filter that turns pydocket's complaints about our own queue's Redis into faults."""
    opening = _opening.get()
    if opening is None or record.levelno < logging.WARNING:
        return True
    if error := _from_redis(sys.exception()):
        opening.fail(error)
    return not opening.fault.done()


_opening: ContextVar[_Opening | None] = ContextVar("opening", default=None)
for _name in [name for name in logging.root.manager.loggerDict if name.startswith("docket.")]:
    logging.getLogger(_name).addFilter(_divert)

"""Simulated processes, and an in-memory store that can crash or freeze them at a write."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ...fsm import Controller
from ...fsm.runtime import scheduler
from ...fsm.runtime.observer import log
from ...store import Claim, Listing, Remainder, StoreError, Write
from ...store.memory import MemoryStore
from ...store.polling import Poller
from ..oracle.oracle import Oracle


@dataclass(eq=False)
class Process:
    """One simulated process: a controller and its tasks."""

    controller: Controller
    tasks: list[asyncio.Task[Any]] = field(default_factory=list)
    dead: bool = False
    frozen: asyncio.Event | None = None  # Set to let it go on.

    @property
    def busy(self) -> list[asyncio.Task[Any]]:
        """Its unfinished commands, and its work on child runs."""
        dispatcher = self.controller.dispatcher
        tasks = *self.tasks, *dispatcher.background, *dispatcher.scheduler.driving
        return [task for task in tasks if not task.done()]

    def kill(self) -> None:
        self.dead, self.frozen = True, None
        for task in self.busy:
            if not asyncio._get_running_loop() or task is not asyncio.current_task():  # noqa: SLF001
                task.cancel()


class Drive(NamedTuple):
    """The run that a task drives, or works for, and its lease's token."""

    run_id: str
    token: str


T = TypeVar("T")
current_process: ContextVar[Process] = ContextVar("process")
current_drive: ContextVar[Drive] = ContextVar("drive")
# Thousands of simulated runs fail on purpose, and the user's log should not hear of them.
for _log in log, scheduler.log:
    _log.addFilter(lambda _: current_process.get(None) is None)


@dataclass
class ProcessFault:
    """A planned crash or freeze, of whichever process makes the `write`th write from now."""

    freeze: bool
    write: int
    after: bool


class Crashed(StoreError):
    """Raised by every store call of a process that has crashed."""


class FaultyStore(MemoryStore):
    """An in-memory store that reports each write to the oracle, and injects process faults."""

    def __init__(self, oracle: Oracle, clock: Callable[[], float]) -> None:
        super().__init__(clock=clock)
        self.poller = Poller(None)  # Every write comes through here, so polling would find nothing.
        self.oracle, self.writes = oracle, 0
        self.fault: ProcessFault | None = None
        self.struck: Process | None = None

    async def _begin(self, listing: Listing, events: Sequence[str], rest: Remainder) -> bool:
        begin = super()._begin

        async def create() -> bool:
            if created := await begin(listing, events, rest):
                self.oracle.created(listing.id, events)
            return created

        return await self._write(create, by_driver=current_drive.get(None) is not None)

    async def _post(self, run_id: str, command: str, limit: int | None) -> bool:
        add = super()._post

        async def post() -> bool:
            if accepted := await add(run_id, command, limit):
                self.oracle.runs[run_id].posted(command)
            return accepted

        return await self._write(post, by_driver=current_drive.get(None) is not None)

    async def acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        await _awake()
        if claim := await super().acquire(run_id, token, position):
            self.oracle.runs[run_id].holder = token
            current_drive.set(Drive(run_id, token))
        return claim

    async def renew(self, run_id: str, token: str) -> list[str]:
        await _awake()
        return await super().renew(run_id, token)

    async def release(self, run_id: str, token: str) -> None:
        await _awake()
        await super().release(run_id, token)

    async def append(self, run_id: str, write: Write) -> list[str]:
        add = super().append

        async def append() -> list[str]:
            inbox = await add(run_id, write)
            if write.then == "hold" or not inbox:
                self.oracle.runs[run_id].written(write)
            return inbox

        return await self._write(append, by_driver=True)

    async def _write(self, work: Callable[[], Awaitable[T]], by_driver: bool) -> T:
        """A driver appends, creates children and posts to them. A fault may strike at each."""
        await _awake()
        if not by_driver:
            return await work()
        self.writes += 1
        if self.fault:
            self.fault.write -= 1
        await self._strike(after=False)
        result = await work()
        await self._strike(after=True)
        return result

    async def _strike(self, after: bool) -> None:
        fault = self.fault
        if fault is None or fault.write > 0 or fault.after != after:
            return
        self.fault, self.struck = None, current_process.get()
        fate = "freezes until its lease lapses," if fault.freeze else "crashes"
        when = "after that write" if after else "before its next write"
        self.oracle.note(f"The process {fate} {when}. Another takes over.")
        if fault.freeze:
            self.struck.frozen = asyncio.Event()
        else:
            self.struck.kill()
        await _awake()


async def _awake() -> None:
    """Wait while the current process is frozen, and raise if it has crashed."""
    process = current_process.get()
    if process.frozen:
        await process.frozen.wait()
    if process.dead:
        raise Crashed("The process has crashed.")

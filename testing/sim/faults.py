"""Simulated processes, and an in-memory store that can crash or freeze them at a write."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ...fsm import Controller
from ...fsm.runtime.observer import log
from ...store import Claim, Listing, Remainder, StoreError, Write
from ...store.memory import MemoryStore
from ...store.polling import Poller
from ..oracle.guarantees import Oracle


@dataclass(eq=False)
class Process:
    """One simulated process: a controller and its tasks."""

    controller: Controller
    tasks: list[asyncio.Task[Any]] = field(default_factory=list)
    dead: bool = False
    frozen: asyncio.Event | None = None  # Set to let it go on.
    ousted: bool = False  # It still acts on a lease that another has taken.


current_process: ContextVar[Process] = ContextVar("process")
# Thousands of simulated runs fail on purpose, and the user's log should not hear of them.
log.addFilter(lambda _: current_process.get(None) is None)


@dataclass
class ProcessFault:
    """A planned crash or freeze, of whichever process makes the `write`th append from now."""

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
        self.oracle = oracle
        self.fault: ProcessFault | None = None
        self.struck: Process | None = None

    async def _begin(self, listing: Listing, events: Sequence[str], rest: Remainder) -> bool:
        created = await super()._begin(listing, events, rest)
        self.oracle.created(listing.id, events)
        return created

    async def _post(self, run_id: str, command: str, limit: int | None) -> bool:
        if accepted := await super()._post(run_id, command, limit):
            self.oracle.posted(command)
        return accepted

    async def acquire(self, run_id: str, token: str, position: int) -> Claim | None:
        process = await _awake()
        if claim := await super().acquire(run_id, token, position):
            self.oracle.holder, process.ousted = token, False
        return claim

    async def renew(self, run_id: str, token: str) -> list[str]:
        await _awake()
        return await super().renew(run_id, token)

    async def release(self, run_id: str, token: str) -> None:
        await _awake()
        await super().release(run_id, token)

    async def append(self, run_id: str, write: Write) -> list[str]:
        await _awake()
        if self.fault:
            self.fault.write -= 1
        await self._strike(after=False)
        inbox = await super().append(run_id, write)
        if write.then == "hold" or not inbox:
            self.oracle.written(write)
        await self._strike(after=True)
        return inbox

    async def _strike(self, after: bool) -> None:
        fault = self.fault
        if fault is None or fault.write > 0 or fault.after != after:
            return
        self.fault, self.struck = None, current_process.get()
        fate = "freezes until its lease lapses," if fault.freeze else "crashes"
        when = "after that write" if after else "before its next write"
        self.oracle.log.append(f"The process {fate} {when}. Another takes over.")
        if fault.freeze:
            self.struck.frozen, self.struck.ousted = asyncio.Event(), True
        else:
            self.struck.dead = True
            for task in self.struck.tasks:
                if task is not asyncio.current_task():
                    task.cancel()
        await _awake()


async def _awake() -> Process:
    """The current process. Waits while it is frozen, and raises if it has crashed."""
    process = current_process.get()
    if process.frozen:
        await process.frozen.wait()
    if process.dead:
        raise Crashed("The process has crashed.")
    return process

"""Waiting for a journal to grow, at the cost of one poll however many callers wait."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from .protocol import StoreError

POLL_SECONDS = 0.05
POLL_SECONDS_A_RUN = 0.0004  # Keeps the poll to a small share of the CPU with many runs.

Lengths = Callable[[list[str]], Awaitable[list[int]]]


@dataclass(slots=True)
class _Waiting:
    """The readers in one event loop, by run and with their positions, and the task that polls."""

    readers: dict[str, dict[asyncio.Event, int]] = field(default_factory=dict)
    poll: asyncio.Task[None] | None = None


class Poller:
    """Wakes the readers of journals that have grown.

    A write wakes the readers in its own event loop at once. `lengths` finds all other writes.
    Each loop polls for itself, so the child of a fork does not rely on a task of its parent.
    """

    def __init__(self, lengths: Lengths | None) -> None:
        self._lengths = lengths
        self._loops: dict[asyncio.AbstractEventLoop, _Waiting] = {}

    async def wait(self, run_id: str, position: int, seconds: float) -> None:
        """Return once there may be an event at `position`, or when the time is up."""
        grown, loop = asyncio.Event(), asyncio.get_running_loop()
        waiting = self._loops.setdefault(loop, _Waiting())
        readers = waiting.readers.setdefault(run_id, {})
        readers[grown] = position
        if self._lengths and (waiting.poll is None or waiting.poll.done()):
            waiting.poll = asyncio.create_task(self._poll(self._lengths, waiting))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await grown.wait()
        finally:
            del readers[grown]
            if not readers:
                del waiting.readers[run_id]
            if not waiting.readers:
                del self._loops[loop]
                if waiting.poll:
                    waiting.poll.cancel()

    def tell(self, run_id: str, length: float) -> None:
        """Wake the readers for whom a journal of this length has news."""
        if waiting := self._loops.get(asyncio.get_running_loop()):
            for grown, position in waiting.readers.get(run_id, {}).items():
                if length > position:
                    grown.set()

    async def _poll(self, lengths: Lengths, waiting: _Waiting) -> None:
        while run_ids := list(waiting.readers):
            with suppress(StoreError):  # Each reader meets the error itself when its wait ends.
                for run_id, length in zip(run_ids, await lengths(run_ids), strict=True):
                    self.tell(run_id, length)
            await asyncio.sleep(POLL_SECONDS + POLL_SECONDS_A_RUN * len(run_ids))

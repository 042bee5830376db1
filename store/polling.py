"""Waiting for a journal to grow, at the cost of one poll however many callers wait."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from .protocol import StoreError

POLL_SECONDS = 0.05
POLL_SECONDS_A_RUN = 0.0004  # Keeps the poll to a small share of the CPU with many runs.

Lengths = Callable[[list[str]], Awaitable[list[int]]]


class Poller:
    """Wakes the readers of journals that have grown.

    This process's writes wake readers at once; `lengths` finds those of other processes.
    """

    def __init__(self, lengths: Lengths | None) -> None:
        self._lengths = lengths
        self._readers: dict[str, dict[asyncio.Event, int]] = {}
        self._poller: asyncio.Task[None] | None = None

    async def wait(self, run_id: str, position: int, seconds: float) -> None:
        """Return once there may be an event at `position`, or when the time is up."""
        grown = asyncio.Event()
        readers = self._readers.setdefault(run_id, {})
        readers[grown] = position
        if self._lengths and (self._poller is None or self._poller.done()):
            self._poller = asyncio.create_task(self._poll(self._lengths))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await grown.wait()
        finally:
            del readers[grown]
            if not readers:
                del self._readers[run_id]
            if self._poller and not self._readers:
                self._poller.cancel()
                self._poller = None

    def tell(self, run_id: str, length: float) -> None:
        for grown, position in self._readers.get(run_id, {}).items():
            if length > position:
                grown.set()

    async def _poll(self, lengths: Lengths) -> None:
        while run_ids := list(self._readers):
            with suppress(StoreError):  # Each reader meets the error itself when its wait ends.
                for run_id, length in zip(run_ids, await lengths(run_ids), strict=True):
                    self.tell(run_id, length)
            await asyncio.sleep(POLL_SECONDS + POLL_SECONDS_A_RUN * len(run_ids))

"""An append-only list of entries that several servers share through their store.

It is stored as a run that waits for ever, with each batch of entries as a signal. So it needs
nothing new of a store, and `phasegate move` and backups take it along with the other runs.
"""

from secrets import token_hex
from typing import Any

from ....fsm.events import Rested, Signalled, Started
from ....fsm.journal import decode, encode
from ....store import Fenced, Listing, Store, Write

AT_REST = Rested(status="waiting", reason="It holds a day's totals. Nothing drives it.")


class Ledger:
    """One process's handle on a ledger. An entry may be read or written more than once."""

    def __init__(self, store: Store, workflow: str, name: str) -> None:
        self.store, self.workflow, self.id = store, workflow, f"{workflow}-{name}"
        self._position = 0

    async def read(self) -> list[Any]:
        """The entries that have been written since the last read."""
        events = [*map(decode, await self.store.read(self.id, self._position))]
        self._position += len(events)
        return [entry for event in events if isinstance(event, Signalled) for entry in event.data]

    async def write(self, entries: list[Any], now: float) -> bool:
        """Add entries. False if that must be tried again, as when another server is writing."""
        token = token_hex(12)
        claim = await self.store.acquire(self.id, token, self._position)
        if claim is None and await self._create(now):
            claim = await self.store.acquire(self.id, token, self._position)
        if claim is None:
            return False
        batch = Signalled(at=now, id=token, sent=now, name="entries", data=entries)
        events, end = [encode(batch), encode(AT_REST)], self._position + len(claim.events)
        write = Write(token, token, end, events, "waiting", len(claim.inbox), "release")
        try:
            if not await self.store.append(self.id, write):
                return True
        except Fenced:  # A failover may have shortened the journal.
            self._position = 0
        await self.store.release(self.id, token)
        return False

    async def _create(self, now: float) -> bool:
        first = Started(at=now, format=1, workflow=self.workflow, phase="counting", message="")
        listing = Listing(self.id, self.workflow, None, "waiting", now, now)
        if created := await self.store.create(listing, [encode(first), encode(AT_REST)]):
            self._position = 0  # It may have been deleted since it was last read.
        return created

"""What became of a command after it was stored."""

import asyncio
import secrets
import time
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, Field

from ...fsm.commands import has_ended
from ...fsm.events import Command, Dropped
from ...fsm.fold import FINAL, Fold
from ...fsm.journal import decode
from ...fsm.runtime.notifier import rest_key
from ...fsm.tree.routing import root_of
from ...store import Write
from .reading import Reader, Turns

LOST = "The store lost the command, as in a failover. It had no effect: send it again."
DUE_SECONDS = 1.0  # How long a list of the due runs is used for.
MOST_DUE = 10_000


class Receipt(BaseModel):
    """What became of a command."""

    id: str
    status: Literal["queued", "applied", "dropped", "lost"]
    reason: str = Field("", description="Why it was dropped or lost.")


class Receipts:
    """Looks for a command in its run's journal and then, if need be, in the inbox."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.store = reader, reader.controller.store
        self._due: tuple[float, set[str]] = 0.0, set()  # With the time until which it is used.
        self._turns = Turns()

    async def of(self, run_id: str, command: str, owner: str | None) -> Receipt:
        fold = await self.reader.read(run_id, owner)
        if fold.link and command not in fold.commands.taken:  # It enters by the root.
            run_id = root_of(run_id)
            fold = await self.reader.read(run_id, owner)
        if (reason := fold.fate(command)) is not None:
            reason = fold.mask.text(reason)
            return Receipt(id=command, status="dropped" if reason else "applied", reason=reason)
        if command in fold.children.carried:
            return Receipt(id=command, status="queued", reason="")
        closed = fold.status in FINAL and not fold.unsettled  # Or it can still be resolved.
        if self._owes_notice(fold):
            # An ended run still accepts commands while its hook runs, and then drops them.
            if closed:
                return Receipt(id=command, status="dropped", reason=has_ended(fold))
            # A look at the inbox would reset the timer by which the hook gets called.
            return Receipt(id=command, status="queued", reason="")
        # A run cannot end with a command in its inbox. One that is at work will rest or end.
        lost = closed
        if not lost and fold.status != "running":
            rest = Write("", "", fold.position, [], fold.status, 0, "release", fold.wake_at)
            # Shielded, or a caller who leaves would leave the lease to lapse.
            lost = await asyncio.shield(self._is_missing(run_id, command, rest))
        return Receipt(id=command, status="lost" if lost else "queued", reason=LOST * lost)

    def _owes_notice(self, fold: Fold) -> bool:
        """Whether the workflow has an `on_rest` hook that has yet to hear of this rest."""
        hooks = self.reader.controller.workflow.plan.hooks
        return "on_rest" in hooks and fold.notices.last != rest_key(fold)

    async def _is_missing(self, run_id: str, command: str, rest: Write) -> bool:
        async with self._turns.at(run_id):
            return not await self._is_due(run_id) and await self._look(run_id, command, rest)

    async def _look(self, run_id: str, command: str, rest: Write) -> bool:
        """Only a lease's holder sees the inbox. Take the lease, and let go with `rest`."""
        token = secrets.token_hex(12)
        claim = await self.store.acquire(run_id, token, rest.position)
        if claim is None:
            return False
        if claim.events or claim.inbox:
            await self.store.release(run_id, token)
        elif await self.store.append(run_id, replace(rest, id=token, token=token)):
            await self.store.release(run_id, token)  # A command came meanwhile.
        found = map(decode, [*claim.events, *claim.inbox])
        return not any(isinstance(e, Command | Dropped) and e.id == command for e in found)

    async def _is_due(self, run_id: str) -> bool:
        if time.monotonic() > self._due[0]:
            due = await self.store.due(self.reader.controller.workflow.name, MOST_DUE)
            self._due = time.monotonic() + DUE_SECONDS, set(due)
        return run_id in self._due[1]

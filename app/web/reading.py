"""How the service reads runs: one request at a time for each run, from a cache of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from ...fsm import Controller, UnknownRun
from ...fsm.fold import Fold
from ...fsm.runtime.dispatcher import check_access
from ...fsm.runtime.folds import Folds
from ...fsm.runtime.listing import Unreadable
from ...store import StoreError


@dataclass(eq=False)
class _Line:
    """The requests that wait for one run."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    outages: int = 0


class Turns:
    """A lock for each run. Without it, each request of a burst would load a copy of the run."""

    def __init__(self) -> None:
        self._lines = WeakValueDictionary[str, _Line]()

    @asynccontextmanager
    async def at(self, run_id: str) -> AsyncIterator[None]:
        line = self._lines.setdefault(run_id, _Line())
        outages = line.outages
        async with line.lock:
            if line.outages != outages:  # Or each in turn would sit through the store's retries.
                raise StoreError(f"The store failed the request before this one, on run {run_id}.")
            try:
                yield
            except StoreError as error:
                line.outages += not isinstance(error, Unreadable)
                raise


class Reader:
    """Loads one workflow's runs. It has its own cache, as a driver holds the controller's fold."""

    def __init__(self, controller: Controller) -> None:
        self.controller, self.folds = controller, Folds(controller.store)
        self._turns = Turns()

    async def read(self, run_id: str, owner: str | None = None) -> Fold:
        """The run as it is now. The fold is shared, so use it before the next `await`."""
        async with self._turns.at(run_id):
            fold = await self.take(run_id)
            self.folds.keep(fold)
        self.check(fold, owner)
        return fold

    async def take(self, run_id: str) -> Fold:
        """A fold for the caller alone, to hand back with `folds.keep`."""
        return await self.controller.lister.read(run_id, partial(self.folds.take, run_id))

    def check(self, fold: Fold, owner: str | None) -> None:
        check_access(fold, owner)
        if fold.root_workflow != self.controller.workflow.name:  # Workflows may share a store.
            raise UnknownRun(f"There is no run {fold.id!r}.")

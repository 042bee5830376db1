"""`Family`: what is done to a whole tree of runs: waiting for it, reading it and deleting it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import TYPE_CHECKING

from ...phases.events import Event, Spawned
from ...store import Store, StoreError
from ..errors import Misfit
from ..fold import Fold
from ..journal import Journals, decode
from ..tree.routing import listed_as, root_of
from .paging import newest_first

if TYPE_CHECKING:
    from .dispatcher import Dispatcher

LOOK_SECONDS = 1.0  # Between looks for runs that have lost their driver.
MOST_DUE = 10_000


class Family:
    """One process's dealings with trees."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.dispatcher, self.store = dispatcher, dispatcher.store
        # By workflow: until when the answer is used, and the ids that are due under each root.
        self._due: dict[str, tuple[float, dict[str, list[str]]]] = {}

    async def rescue(self, fold: Fold) -> bool:
        """Drive the runs of this tree that need a driver and have none, as after a crash.

        All who wait here share one look at the store. A run that cannot be driven raises.
        False if there was none.
        """
        name = fold.root_workflow
        now, scheduler = asyncio.get_running_loop().time(), self.dispatcher.scheduler
        if name not in self._due or now > self._due[name][0]:
            self._due[name] = now + LOOK_SECONDS, (by_root := defaultdict[str, list[str]](list))
            for listed in name, listed_as(name):
                for run_id in await self.store.due(listed, MOST_DUE):
                    by_root[root_of(run_id)].append(run_id)
        due = self._due[name][1].pop(root_of(fold.id), []) if name in self._due else []
        for run_id in due:
            if not (earlier := scheduler.failure(run_id)):
                await scheduler.follow(run_id)
                continue
            await scheduler.drive(run_id)  # Its cause may have passed.
            error = scheduler.failure(run_id)
            harmless = fold.commands.cancel and isinstance(error, Misfit)  # It needs no workflow.
            if error and error is not earlier and not harmless:
                raise error
        return bool(due)

    async def catch_up(self, fold: Fold) -> bool:
        """Drive what is due below a run at rest, and say whether anything was.

        A process with no workflow can cancel a child, but must leave its report in an inbox.
        """
        self._due.pop(fold.root_workflow, None)
        if found := await self.rescue(fold):
            await self.dispatcher.scheduler.finish(root_of(fold.id))
        return found

    async def delete(self, run_id: str) -> bool:
        """Children go first, so that a repeat after a crash finds the rest."""
        gone = set[str]()
        while more := await self._children(run_id) - gone:  # Its driver may have started others.
            for child in more:
                await self.delete(child)
            gone |= more
        self.dispatcher.folds.forget(run_id)
        deleted = await self.store.delete(run_id)
        for child in gone:  # One that waited for room may have been created meanwhile.
            await self.delete(child)
        return deleted

    async def disown(self, fold: Fold) -> None:
        """After a refused write: if the run was deleted, so are children that it has just made."""
        if fold.children.working and not await self.store.read(fold.id):
            for key in fold.children.working:
                await self.delete(f"{fold.id}-{key}")

    async def _children(self, run_id: str) -> set[str]:
        try:
            lines = await self.store.read(run_id)
        except StoreError:  # A damaged run can be deleted too, and a purge finds its children.
            await self.store.backlog("")  # An outage raises.
            return set()
        ids = (vars(decode(line))["child"] for line in lines if line.startswith(_SPAWNED))
        return {child for child in ids if child.startswith(run_id)}  # A fork names its source's.

    async def purge(self, workflow: str, before: float) -> None:
        """Delete the children, created before this time, whose root is no longer stored."""
        exists: dict[str, bool] = {}
        async for listing in newest_first(self.store, before, workflow=listed_as(workflow)):
            if (root := root_of(listing.id)) not in exists:
                exists[root] = bool(await self.store.read(root))
            if not exists[root]:
                await self.store.delete(listing.id)


_SPAWNED = '{"type":"spawned"'


async def read_tree(store: Store, run_id: str) -> Journals:
    """The events of a run and of all below it. A run that is not stored is left out."""
    events = Fold.of(run_id).extend(map(decode, await store.read(run_id)))
    return {run_id: events, **await read_below(store, events)} if events else {}


async def read_below(store: Store, events: Iterable[Event], most: float = inf) -> Journals:
    """The journals of the children that these events start, and of theirs, up to about `most`."""
    journals: Journals = {}
    for event in events:
        if isinstance(event, Spawned) and len(journals) < most:
            journals |= await read_tree(store, event.child)
    return journals

"""What can be done with stored runs with no workflow at hand: read, watch, cancel, delete."""

import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, Generic, Self, cast, get_args

from ...phases.events import Event
from ...store import Listing, Store, open_store
from .. import events as ev
from ..errors import CommandError, UnknownRun
from ..fold import FINAL, Fold, Status
from ..journal import decode
from ..run import Run, to_run
from ..tree.routing import is_child_listing, root_of
from ..workflow import Output, State, Workflow
from .dispatcher import Dispatcher
from .files import contents
from .finding import Finder
from .inputs import check_id, check_labels
from .listing import Lister, Unreadable
from .worklist import Worklist

DRAIN_SECONDS = 10.0
StoreSource = Store | str | os.PathLike[str] | None


class StoredRuns(Generic[State, Output]):
    """The base of `Controller`. Wherever `owner` is given, the runs of other owners are unknown."""

    workflow: Workflow[State, Output] | None = None

    def __init__(self, store: StoreSource = None, *, clock: Callable[[], float] = time.time):
        self._own_store = not isinstance(store, Store)
        self.store = store if isinstance(store, Store) else open_store(store)
        self.dispatcher = Dispatcher(self.store, clock)
        self.lister = Lister(self.store)
        self.worklist = Worklist(self.store, self._glance)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self, timeout: float = DRAIN_SECONDS) -> None:
        """Let the work under way finish, and start no more. Unfinished runs can be resumed."""
        await self.worklist.aclose()
        await self.dispatcher.aclose(timeout)
        if self._own_store:
            await self.store.aclose()

    async def get(self, run_id: str, *, owner: str | None = None) -> Run[State, Output]:
        """The run as it stands now."""
        fold = await self.dispatcher.load(run_id, owner)
        run = await self.dispatcher.view(fold)
        self.dispatcher.folds.keep(fold)
        return run

    async def file(self, run_id: str, digest: str, *, owner: str | None = None) -> bytes:
        """The bytes of the run's file that has this `File.digest`."""
        fold = await self.dispatcher.load(run_id, owner)
        if digest not in fold.progress.files:
            raise ValueError(f"Run {run_id} has no file with the digest {str(digest)[:80]!r}.")
        return (await contents(self.store, run_id, [digest]))[digest]

    async def runs(
        self,
        *,
        workflow: str | None = None,
        status: Status | None = None,
        owner: str | None = None,
        key: str | None = None,
        phase: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> list[Run[State, Output]]:
        """A page of runs, newest first, less child runs. For the next, pass its last id as `after`.

        A run that cannot be read is logged once and left out, and the next takes its place.

        Args:
            key: The one given to `start`. With no `owner`, it finds each owner's run.
            phase: The run's present phase, as in `Run.phase`.
            labels: The run must have all of these.
        """
        if status not in (None, *get_args(Status)):
            raise ValueError(f"{status!r} is no status. Use one of: {', '.join(get_args(Status))}.")
        for name, given in ("key", key), ("phase", phase):
            if not isinstance(given, str | None):
                raise ValueError(f"{name}= takes text, not {type(given).__name__}.")
        finder = Finder(self.store, self._read, key, phase, check_labels(labels or {}))

        async def show(listing: Listing) -> Run[State, Output] | None:
            if not is_child_listing(listing.workflow) and (fold := await finder.match(listing)):
                self.dispatcher.folds.keep(fold)
                return to_run(fold, self.workflow)
            return None

        page = await self.lister.page_from(
            finder.candidates if labels or (key, phase) != (None, None) else self.store.listings,
            show,
            workflow=workflow or (self.workflow.name if self.workflow else None),
            status=status,
            owner=owner,
            since=since.timestamp() if since else None,
            until=until.timestamp() if until else None,
            after=after,
            limit=limit,
        )
        await finder.correct_index()
        return page

    async def _read(self, run_id: str) -> Fold:
        return await self.lister.read(run_id, partial(self.dispatcher.load, run_id))

    async def _glance(self, run_id: str) -> Fold:
        """The fold goes back into the cache, so use it before the next `await`."""
        fold = await self._read(run_id)
        self.dispatcher.folds.keep(fold)
        return fold

    async def events(
        self, run_id: str, *, start: int = 0, follow: bool = False, owner: str | None = None
    ) -> AsyncIterator[ev.AnyEvent]:
        """The events from position `start`, then live until it rests or, with `follow`, ends."""
        check_id(run_id)
        # A command sent from here with wait=False may not be in the journal yet.
        background = self.dispatcher.background.values()
        busy = run_id in background
        with self.dispatcher.watchers.watch(run_id) as watcher:
            fold = await self.dispatcher.load(run_id, owner)
            past = await self.store.read(run_id, start) if start < fold.position else []
            batch: list[Event] = [decode(line) for line in past[: fold.position - max(start, 0)]]
            for position, event in enumerate(batch, max(start, 0)):
                event.position = position
            while True:
                for event in batch:
                    if event.position >= start:
                        yield cast(ev.AnyEvent, event)
                if fold.status in FINAL or not (follow or busy or fold.status == "running"):
                    return
                busy = run_id in background
                batch = await watcher.next(fold, wait=follow or busy or fold.status == "running")

    async def cancel(
        self,
        run_id: str,
        reason: str = "",
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """End a run and its children now, interrupting their work."""
        cancelled = ev.Cancelled(reason=reason, **self._header(by, owner))
        return await self.dispatcher.post(
            await self.dispatcher.load(run_id, owner), cancelled, wait
        )

    async def delete(self, run_id: str, *, owner: str | None = None) -> None:
        """Remove every trace of a run and of its children."""
        check_id(run_id)
        if owner is not None:
            try:
                await self.lister.read(run_id, partial(self.dispatcher.load, run_id, owner))
            except (Unreadable, UnknownRun):  # Its listing still says whose it is.
                if not await self.lister.has(run_id, owner=owner):
                    raise UnknownRun(f"There is no run {run_id!r}.") from None
        if (root := root_of(run_id)) != run_id and await self.store.read(root):
            raise CommandError(f"Run {run_id} is part of run {root}. Delete that, or cancel this.")
        if not await self.dispatcher.family.delete(run_id):
            raise UnknownRun(f"There is no run {run_id!r}.")

    def _header(self, by: str | None, owner: str | None) -> dict[str, Any]:
        """The fields that every command has."""
        return {"id": secrets.token_hex(8), "sent": self.dispatcher.clock(), "by": by or owner}

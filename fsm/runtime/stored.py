"""What can be done with stored runs with no workflow at hand: read, watch, cancel, delete."""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self, get_args

from ...phases.events import Event, checked
from ...store import Fenced, Store, open_store
from .. import events as ev
from ..commands import admit
from ..errors import CommandError, UnknownRun
from ..fold import FINAL, Fold
from ..otel.provider import new_spans
from ..run import Run, Status, snapshot
from ..workflow import Workflow
from .binding import Engine
from .driver import Driver
from .lease import Journal
from .live import Watchers, read_on

if TYPE_CHECKING:
    from ..otel.spans import Spans

DRAIN_SECONDS = 10.0
StoreSource = Store | str | os.PathLike[str] | None


class Runs:
    """Wherever `owner` is given, the runs of other owners are unknown."""

    workflow: Workflow | None = None

    def __init__(self, store: StoreSource = None, *, clock: Callable[[], float] = time.time):
        self._own_store = not isinstance(store, Store)
        self.store = store if isinstance(store, Store) else open_store(store)
        self._clock = clock
        self._drivers: set[Driver] = set()
        self._background: dict[asyncio.Task[Any], str] = {}
        self._watchers = Watchers(self.store)
        self._spans: dict[str, Spans] = {}  # Of new runs, until their first drive.
        self._draining = False
        self._closes = 0  # A command that waits through a close must not then take the run up.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self, timeout: float = DRAIN_SECONDS) -> None:
        """Let the work under way finish, and start no more. Unfinished runs can be resumed."""
        self._drain()
        if busy := [*self._background, *(driver.finished for driver in self._drivers)]:
            await asyncio.wait(busy, timeout=timeout)
        late = [task for task in self._background if task.cancel()]
        await asyncio.gather(*late, return_exceptions=True)
        self._draining = False
        if self._own_store:
            await self.store.aclose()

    def _drain(self) -> None:
        self._draining, self._closes = True, self._closes + 1
        for driver in self._drivers:
            driver.draining = True

    async def get(self, run_id: str, *, owner: str | None = None) -> Run:
        return snapshot(await self._load(run_id, owner), self.workflow)

    async def runs(
        self,
        *,
        workflow: str | None = None,
        status: Status | None = None,
        owner: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> list[Run]:
        """A page of runs, newest first. For the next, pass its last id as `after`."""
        if status not in (None, *get_args(Status)):
            raise ValueError(f"{status!r} is no status. Use one of: {', '.join(get_args(Status))}.")
        page = await self.store.listings(
            workflow=workflow or (self.workflow.name if self.workflow else None),
            status=status,
            owner=owner,
            since=since.timestamp() if since else None,
            until=until.timestamp() if until else None,
            after=after,
            limit=limit,
        )
        runs = []
        for listing in page:
            with suppress(UnknownRun):  # Deleted meanwhile.
                runs.append(await self.get(listing.id))
        return runs

    async def events(
        self, run_id: str, *, start: int = 0, follow: bool = False, owner: str | None = None
    ) -> AsyncIterator[Event]:
        """The events from position `start`, then live until it rests or, with `follow`, ends."""
        # A command sent from here with wait=False may not be in the journal yet.
        fold, busy = Fold(run_id), run_id in self._background.values()
        with self._watchers.watch(run_id) as watcher:
            batch = fold.extend(await self.store.read(run_id))
            self._check_access(fold, owner)
            while True:
                for event in batch:
                    if event.position >= start:
                        yield event
                if fold.status in FINAL or not (follow or busy or fold.status == "running"):
                    return
                busy = run_id in self._background.values()
                batch = await watcher.next(fold, wait=follow or busy or fold.status == "running")

    async def cancel(
        self,
        run_id: str,
        reason: str = "",
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """End a run now, interrupting its work."""
        fold = await self._load(run_id, owner)
        return await self._command(
            fold, ev.Cancelled(reason=reason, **self._header(by, owner)), wait
        )

    async def delete(self, run_id: str, *, owner: str | None = None) -> None:
        """Remove every trace of a run."""
        if owner is not None:
            await self._load(run_id, owner)
        if not await self.store.delete(run_id):
            raise UnknownRun(f"There is no run {run_id!r}.")

    async def purge(self, older_than: timedelta) -> int:
        """Delete the runs that ended longer ago than this, and say how many."""
        name = self.workflow.name if self.workflow else None
        return await self.store.purge(self._clock() - older_than.total_seconds(), name)

    async def _load(self, run_id: str, owner: str | None = None) -> Fold:
        fold = Fold(run_id)
        fold.extend(await self.store.read(run_id))
        self._check_access(fold, owner)
        return fold

    def _check_access(self, fold: Fold, owner: str | None) -> None:
        if not fold.position or owner not in (None, fold.owner):
            raise UnknownRun(f"There is no run {fold.id!r}.")

    def _header(self, by: str | None, owner: str | None) -> dict[str, Any]:
        return {"id": secrets.token_hex(8), "sent": self._clock(), "by": by or owner}

    async def _command(self, fold: Fold, command: ev.Command, wait: bool) -> Run:
        command = checked(command)
        verdict = admit(fold, command)
        if isinstance(verdict, ev.Dropped):
            if verdict.reason:
                raise CommandError(verdict.reason)
            return await self._see_through(fold, None, wait)
        if not await self.store.post(fold.id, ev.encode(command)):
            fold = await self._load(fold.id)  # It has just ended, so this raises or is a repeat.
            return await self._command(fold, command, wait)
        for driver in self._drivers:
            if driver.fold.id == fold.id:
                driver.alert.set()
        run = await self._see_through(fold, command, wait)
        return run if wait else run.model_copy(update={"status": "running", "reason": ""})

    async def _see_through(self, fold: Fold, command: ev.Command | None, wait: bool) -> Run:
        if wait:
            return snapshot(await self._rest(fold, command), self.workflow)
        run = snapshot(fold, self.workflow)
        if command or fold.status == "running":
            await self._hand_off(fold.id, partial(self._rest, fold, command))
        return run

    async def _hand_off(self, run_id: str, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        task = asyncio.create_task(work())
        self._background[task] = run_id
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        run_id = self._background.pop(task)
        self._watchers.nudge(run_id)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, CommandError | UnknownRun):
            message = f"phasegate could not drive run {run_id}"
            task.get_loop().call_exception_handler({"message": message, "exception": error})

    async def _rest(self, fold: Fold, command: ev.Command | None) -> Fold:
        """Drive the run, or wait on whoever does, until it has taken the command and rests."""
        cancelling, closes = isinstance(command, ev.Cancelled), self._closes
        while fold.status == "running" or (command and command.id not in fold.commands):
            try:
                drove = not self._held_here(fold.id) and await self._drive(fold, cancelling)
            except Fenced:
                fold, drove = await self._load(fold.id), False
            if self._draining:
                return fold
            if not drove:
                await self._follow(fold)
            if fold.status in FINAL or self._closes != closes:
                break
        if command and fold.commands.get(command.id):
            raise CommandError(fold.commands[command.id])
        return fold

    def _held_here(self, run_id: str) -> asyncio.Event | None:
        """If a driver of ours has the run, what it sets when it lets go."""
        ours = (driver.let_go for driver in self._drivers if driver.fold.id == run_id)
        return next((let_go for let_go in ours if let_go and not let_go.is_set()), None)

    async def _follow(self, fold: Fold) -> None:
        """Catch up with the run's driver."""
        if ours := self._held_here(fold.id):
            await ours.wait()
        fold.extend(await read_on(self.store, fold.id, fold.position, 0 if ours else 0.5))

    async def _drive(self, fold: Fold, cancelling: bool = False) -> bool:
        journal = Journal(self.store, fold, self._clock)
        engine = None if cancelling else self._engine(fold)
        driver = Driver(journal, engine, partial(self._watchers.streamer, fold.id))
        driver.draining = self._draining
        self._drivers.add(driver)
        if spans := self._spans.pop(fold.id, None) or new_spans(fold):
            spans.attach(journal, engine)
        try:
            return await driver.drive()
        finally:
            self._drivers.remove(driver)
            driver.finished.set_result(None)
            if spans:
                spans.close()

    def _engine(self, fold: Fold) -> Engine | None:
        return None

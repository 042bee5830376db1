"""`Dispatcher`: gets runs driven, by this process or by whichever has their lease."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ...models import File, Model
from ...phases import Budget
from ...phases.decide.scope import require_price
from ...phases.events import Event, checked
from ...store import Extras, Fenced, Listing, Store
from ...store.forks import reset_after_fork
from .. import events as ev
from ..commands import MOST_UNREAD, admit, has_ended
from ..errors import CommandError, Misfit, UnknownRun
from ..fold import FINAL, Fold
from ..journal import encode
from ..migrate import migration
from ..otel.provider import observer_for
from ..run import Run, to_run
from ..tree.routing import answered_by, from_root, listed_as, root_of
from ..workflow import Workflow
from .binding import Binding
from .courier import Courier, Follow
from .doubt import CommandLost, may_be_stored
from .drivers import Drivers
from .family import Family
from .finding import tags
from .folds import Folds
from .inputs import check_id
from .live import Watchers, read_on
from .news import Publisher
from .observer import Observer
from .scheduler import Scheduler

T = TypeVar("T")


@dataclass(eq=False)
class Dispatcher:
    """Loads runs, posts commands to their inboxes, and waits for them to rest.

    Its fields are `Controller`'s arguments. With no workflow, it can only drive a run to cancel it.
    """

    store: Store
    clock: Callable[[], float]
    workflow: Workflow | None = None
    model: Model | None = None
    deps: Any = None
    wake: Callable[[str], Awaitable[object]] | None = None
    stream: bool = False

    def __post_init__(self) -> None:
        self._begin()
        reset_after_fork(self, Dispatcher._begin)  # A child has none of its parent's tasks.

    def _begin(self) -> None:
        self.background: dict[asyncio.Task[Any], str] = {}  # With each one's run.
        self.publisher, self.folds = Publisher(self.store), Folds(self.store)
        self.watchers = Watchers(self.store, self.publisher)
        self.scheduler, self.family = Scheduler(self), Family(self)
        self.drivers = Drivers(self)
        self._latest: dict[str, ev.Command | None] = {}  # For each run that `_tend` has.
        self.draining = False
        self._closes = 0  # A command that waits through a close must not then take the run up.

    async def load(self, run_id: str, owner: str | None = None) -> Fold:
        """The run's fold, for the caller alone. `folds.keep` it after use, to speed up the next."""
        check_id(run_id)
        fold = await self.folds.take(run_id)
        check_access(fold, owner)
        return fold

    async def open(self, run_id: str, owner: str | None = None, to_drive: bool = False) -> Fold:
        """Load a run, and refuse it unless the workflow can carry it on or it has ended.

        A driver must see the inbox of a child first, and needs no workflow to finish a cancel.
        """
        fold = await self.load(run_id, owner)
        later = to_drive and (fold.link or fold.commands.cancel)
        if self.workflow and fold.status not in FINAL and not later:
            migration(await self.workflow_for(fold), fold)
        return fold

    async def workflow_for(self, fold: Fold) -> Workflow:
        """The controller's workflow or, for a child run, the one below it."""
        assert self.workflow
        return (await self.binding_for(fold)).workflow if fold.link else self.workflow

    async def binding_for(self, fold: Fold) -> Binding:
        """The run's workflow with what it inherits. Its deps are not open."""
        assert self.workflow
        root = Binding(self.workflow, fold, self.model, self.deps)
        async with AsyncExitStack() as stack:
            return await root.descend(stack) if fold.link else root

    async def view(self, fold: Fold) -> Run:
        """The run for a caller. A child's state has its own workflow's type, if that is found."""
        if fold.link and self.workflow and self.workflow.name == fold.root_workflow:
            with suppress(Misfit):
                return to_run(fold, await self.workflow_for(fold))
        return to_run(fold, self.workflow)

    async def create(
        self, run_id: str, events: list[Event], files: Mapping[str, bytes], key: str | None = None
    ) -> Fold:
        """Store a new run, with its files by digest. If its id is taken, give that run instead."""
        return await self.store_new(run_id, events, files, key) or await self.open(run_id)

    async def store_new(
        self,
        run_id: str,
        events: list[Event],
        files: Mapping[str, bytes],
        key: str | None = None,
        under: Observer | None = None,
    ) -> Fold | None:
        """None if the id is taken. `under` observes the parent of a child run."""
        events = [checked(event) for event in events]
        fold = Fold.of(run_id, events)
        if self.workflow and fold.progress.forked and not fold.link:
            migration(self.workflow, fold)
        observer = observer_for(fold, new=events, under=under)
        name = listed_as(fold.link.descent.root) if fold.link else fold.workflow
        listing = Listing(run_id, name, fold.owner, "running", fold.created, fold.created)
        extras = Extras(files, tags(fold.labels, key), fold.visit.phase)
        plain = not (files or extras.tags)  # Its first append will give its phase.
        create = self.store.create if plain else partial(self.store.create_with, extras=extras)
        if not await create(listing, [encode(event) for event in events]):
            return None
        observer.created()
        self.drivers.observers[run_id] = observer
        return fold

    def bind(self, fold: Fold) -> Binding | None:
        return Binding(self.workflow, fold, self.model, self.deps) if self.workflow else None

    def check_prices(self, budget: Budget | None) -> None:
        """Refuse a cost limit, this one or the workflow's, on a model whose price is unknown."""
        assert self.workflow
        plan, phases = self.workflow.plan, self.workflow.phases
        whole = (plan.budget | budget).cost is not None
        capped = [p for p in phases if whole or (p.budget and p.budget.cost is not None)]
        for each, default in plan.family(self.model or self.workflow.model):
            for model in each.models(default, capped if each is plan else None if whole else ()):
                require_price(model)

    async def post(
        self, fold: Fold, command: ev.Command, wait: bool, files: Sequence[File] = ()
    ) -> Run:
        """Put a command into the run's inbox, and see that a driver takes it."""
        command = checked(command)
        if fold.link and not isinstance(command, ev.Cancelled):
            fold, command = await self.open(root_of(fold.id)), from_root(fold, command)
        if (holder := answered_by(fold, command)) != fold.id:
            with suppress(UnknownRun):
                await self.open(holder)  # A child that the workflow refuses is refused now.
        verdict = admit(fold, command)
        if isinstance(verdict, ev.Dropped):
            if verdict.reason:
                raise CommandError(verdict.reason)
            return await self.carry_on(fold, wait)
        if new := {f.digest: f.data for f in files if f.digest not in fold.progress.files}:
            await self.store.attach(fold.id, new)
        cancel, line = isinstance(command, ev.Cancelled), encode(command)
        with may_be_stored(f"The command to run {fold.id}"):
            if cancel:
                stored = await self.store.post(fold.id, line)
            else:
                stored = await self.store.offer(fold.id, line, MOST_UNREAD)
            if stored:
                self.drivers.alert(fold.id)
                # Workers pass over a root that the workflow refuses, so it is cancelled here.
                here = cancel and not (fold.link or self.fits(fold))
                return await self.carry_on(fold, wait or here or fold.status in FINAL, command)
            ended = fold.status in FINAL
            fold = await self.load(fold.id)
        resolves = ended and not isinstance(admit(fold, command), ev.Dropped)
        if resolves and not await self.store.reopen(fold.id):
            raise CommandError("An older release ended this run, so nothing can be added to it.")
        # The run is open again. Or it has just ended, so this raises or finds a repeat.
        return await self.post(fold, command, wait)

    def fits(self, fold: Fold) -> bool:
        """Whether the controller's own workflow can carry the run on."""
        with suppress(Misfit):
            if self.workflow:
                migration(self.workflow, fold)
                return True
        return False

    async def carry_on(self, fold: Fold, wait: bool, command: ev.Command | None = None) -> Run:
        """The run once it rests or, with no `wait`, as it is now while it goes on."""
        fold = await self._until_rest(fold, command) if wait else fold
        if command and (objection := fold.fate(command.id)):
            raise CommandError(objection)
        run = await self.view(fold)
        if command and command.id not in fold.commands.taken:  # It is still in the inbox.
            run = run.model_copy(update={"status": "running", "reason": "", "command": command.id})
        tended = fold.id in self._latest
        if wait or run.status != "running" or self.wake or tended:
            self.folds.keep(fold)
        if not wait and run.status == "running":
            if not self.wake:
                self._latest[fold.id] = command or self._latest.get(fold.id)
            if not tended:
                await self.hand_off(fold.id, partial(self._tend, fold))
            elif fold.children.working:  # That task only watches, until the children are done.
                await self.scheduler.follow(fold.id)
        return run

    async def _tend(self, fold: Fold) -> None:
        """Drive a run in the background. One task sees to all the commands that come meanwhile."""
        try:
            while True:
                command = self._latest[fold.id]
                with suppress(CommandError):
                    fold = await self._until_rest(fold, command, background=True)
                if self._latest[fold.id] is command:
                    return self.folds.keep(fold)
                fold = await self.load(fold.id)
        finally:
            self._latest.pop(fold.id, None)

    async def hand_off(self, run_id: str, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        """Have a queue's worker drive the run or, with no queue, do `work` in the background."""
        if self.wake:
            await self.pass_on(run_id)
        else:
            self.in_background(run_id, work())

    async def pass_on(self, run_id: str, wake: Follow | None = None) -> None:
        """Leave a run to the workers of a queue, by default the controller's."""
        self.drivers.stop_observing(run_id)
        if wake := wake or self.wake:
            await wake(run_id)

    def in_background(self, run_id: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.background[task] = run_id
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        run_id = self.background.pop(task)
        self.watchers.nudge(run_id)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, CommandError | UnknownRun):
            message = f"phasegate could not drive run {run_id}"
            task.get_loop().call_exception_handler({"message": message, "exception": error})

    async def _until_rest(
        self, fold: Fold, command: ev.Command | None, background: bool = False
    ) -> Fold:
        """Drive the run, or wait on whoever does, until it has taken the command and rests."""
        cancelling, closes = isinstance(command, ev.Cancelled), self._closes
        # A cancel runs no code of the workflow's, so it need not wait for a suspect run.
        scheduled = background and not cancelling
        at_once = partial(self.drive, cancelling=cancelling, awaited=not background)
        drive = self.scheduler.in_turn if scheduled else at_once
        while fold.status == "running" or (command and command.id not in fold.commands.taken):
            try:
                drove = not self.drivers.holding(fold.id) and await drive(fold)
            except Fenced:
                fold, drove = await self.load(fold.id), False
            except Misfit:
                # Newer code has migrated the run. It has taken the command, or will.
                if command and not self.fits(fold):
                    return fold
                raise
            if self.draining:
                return fold
            if not drove:
                fold = await self._catch_up(fold)
            while self._closes == closes and _waits_for_others(fold, command):
                await self.family.rescue(fold)
                fold, drove = await self._catch_up(fold), False
            if self._closes != closes:
                return fold
            if not command or command.id in fold.commands.taken:
                continue
            if fold.status in FINAL and fold.unsettled and not drove:
                continue  # It is still open, and another driver has it for a moment.
            if fold.status in FINAL and (self.drivers.notifies(fold) or fold.children.all):
                # It stays open while it has something left to tell.
                raise CommandError(has_ended(fold))
            # A run cannot rest or end while its inbox has a command, so the store has lost it.
            if drove or fold.status in FINAL:
                raise CommandLost(
                    f"The store lost a command to run {fold.id}, as in a failover. Send it again."
                )
        if fold.children.all or fold.link:
            # The others of its tree have only their last writes to make, unless woken anew.
            over = fold.status in FINAL and not fold.link
            await self.scheduler.finish(root_of(fold.id), None if over else 1.0)
        return fold

    async def take_inbox(self, fold: Fold) -> Fold:
        """See that the commands which wait for a queue's worker are taken, here or there."""
        with suppress(Fenced):
            while fold.status not in FINAL and not await self.drive(fold, awaited=True):
                fold = await self._catch_up(fold)
            return fold
        return await self.load(fold.id)

    async def _catch_up(self, fold: Fold) -> Fold:
        if ours := self.drivers.holding(fold.id):
            await ours.wait()
        try:
            fold.extend(await read_on(self.store, fold.id, fold.position, 0 if ours else 0.5))
        except UnknownRun:  # The run is gone, or a failover has shortened its journal.
            return await self.load(fold.id)
        return fold

    async def drive(
        self,
        fold: Fold,
        cancelling: bool = False,
        awaited: bool = False,
        follow: Follow | None = None,
    ) -> bool:
        """Drive the run here until it rests. False if it has ended, or another driver has it.

        `awaited` says that a caller waits for the result, so that probably nobody watches.
        `follow` gets the other runs of its tree that it wakes. By default they are driven here.
        """
        courier = Courier(self, follow or self.scheduler.follow)
        drove, again = await self.drivers.drive(fold, courier, cancelling, awaited)
        # A worker that was woken for a command may have found the lease held for `on_rest`.
        while again and not awaited:
            _, again = await self.drivers.drive(fold, courier, cancelling, awaited)
        if again and fold.id not in self._latest:  # The caller has the rest that it waited for.
            await self.hand_off(fold.id, partial(self.scheduler.drive, fold.id))
        return drove

    def drain(self) -> None:
        """Start no more work on any run."""
        self.draining, self._closes = True, self._closes + 1
        self.drivers.let_go({driver.fold for driver in self.drivers.active})

    async def aclose(self, timeout: float) -> None:
        self.drain()
        if busy := [*self.background, *(driver.finished for driver in self.drivers.active)]:
            await asyncio.wait(busy, timeout=timeout)
        late = [task for task in (*self.background, *self.scheduler.driving) if task.cancel()]
        await asyncio.gather(*late, return_exceptions=True)
        await self.publisher.aclose()
        self.draining = False
        self._latest.clear()
        self.scheduler.forget()
        self.folds.forget()


def _waits_for_others(fold: Fold, command: ev.Command | None) -> bool:
    """Whether the run has taken the command, and another run of its tree must act next."""
    taken = not command or command.id in fold.commands.taken
    return taken and fold.status == "running" and bool(fold.children.working or fold.held)


def check_access(fold: Fold, owner: str | None) -> None:
    if not fold.position or owner not in (None, fold.owner):
        raise UnknownRun(f"There is no run {fold.id!r}.")

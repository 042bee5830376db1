"""`Drivers`: sets up each drive that this process makes, and keeps track of those under way."""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from ...store import Fenced
from ..errors import Misfit
from ..events import Cancelled
from ..fold import FINAL, Fold
from ..migrate import migration
from ..otel.provider import observer_for
from ..workflow import Workflow
from .binding import Binding
from .courier import Courier
from .driver import Driver
from .lease import Lease
from .news import Board
from .notifier import notify
from .observer import Observer

if TYPE_CHECKING:
    from .dispatcher import Dispatcher


class Drivers:
    """Gives a driver its binding, lease and observer, and afterwards tells of the run's rest."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.dispatcher = dispatcher
        self.active: set[Driver] = set()
        self.observers: dict[str, Observer] = {}  # Of new runs, until their first drive.

    async def drive(
        self, fold: Fold, courier: Courier, cancelling: bool, awaited: bool
    ) -> tuple[bool, bool]:
        """Whether it drove the run, and whether a command came while it told of its rest."""
        dispatcher = self.dispatcher
        unfit = not fold.link and (cancelling or fold.commands.cancel) and not dispatcher.fits(fold)
        binding = None if unfit or (fold.link and fold.status in FINAL) else dispatcher.bind(fold)
        if not (binding and fold.link):
            return await self._drive(binding, fold, awaited, courier)
        async with AsyncExitStack() as stack:
            try:
                binding = await binding.descend(stack)
                migration(binding.workflow, fold)
            except Misfit:  # Its inbox may have a cancel, which needs no workflow.
                result = await self._drive(None, fold, awaited, courier)
                if fold.commands.cancel:
                    return result
                raise
            return await self._drive(binding, fold, awaited, courier)

    async def _drive(
        self, binding: Binding | None, fold: Fold, awaited: bool, courier: Courier
    ) -> tuple[bool, bool]:
        dispatcher = self.dispatcher
        observer = self.observers.pop(fold.id, None) or observer_for(fold)
        observer.fold = fold
        lease = Lease(dispatcher.store, fold, dispatcher.clock, observer)
        stream = dispatcher.stream or not (awaited or fold.link)
        board = Board(lease, dispatcher.publisher, dispatcher.watchers, stream)
        driver = Driver(lease, binding, board.streamer, courier)
        lease.owes_notice, driver.draining = self.notifies(fold), dispatcher.draining
        self.active.add(driver)
        try:
            if (drove := await driver.drive()) and fold.status != "running":
                await dispatcher.folds.save_if_due(fold)
            own, for_tree = self._workflow_of(fold), fold.link or fold.children.outbox
            owes = fold.status != "running" and (lease.owes_notice or fold.children.outbox)
            resolvable = fold.status in FINAL and fold.unsettled
            # An ended run may be open for a hook that the workflow no longer has.
            if (owes if drove else fold.status in FINAL) and (own or for_tree or resolvable):
                lease = Lease(dispatcher.store, fold, dispatcher.clock, observer)
                again = await notify(lease, own, courier, driver.died_at)
                able = binding or Cancelled in map(type, lease.inbox)
                return drove or (lease.taken and resolvable), bool(
                    again and able and not driver.draining
                )
            return drove, False
        except Fenced:
            await dispatcher.family.disown(fold)
            raise
        finally:
            self.active.remove(driver)
            board.close()
            driver.finished.set_result(None)
            observer.close()

    def _workflow_of(self, fold: Fold) -> Workflow | None:
        """None for a child, and for a run of another workflow, which any controller may cancel."""
        workflow = self.dispatcher.workflow
        return workflow if workflow and workflow.name == fold.workflow and not fold.link else None

    def notifies(self, fold: Fold) -> bool:
        """Whether the run's rests are told to an `on_rest` hook, or to a parent."""
        own = self._workflow_of(fold)
        return "on_rest" in own.plan.hooks if own else fold.notices.wanted

    def holding(self, run_id: str) -> asyncio.Event | None:
        """The event that this process's driver sets on releasing the run, if one has it."""
        ours = (driver.let_go for driver in self.active if driver.fold.id == run_id)
        return next((let_go for let_go in ours if let_go and not let_go.is_set()), None)

    def alert(self, run_id: str) -> None:
        """Have the run's driver, if it is here, look at the inbox now."""
        for driver in self.active:
            if driver.fold.id == run_id:
                driver.alert.set()

    def let_go(self, folds: Collection[Fold]) -> None:
        """Have these runs released once their work under way is journaled."""
        for driver in self.active:
            driver.draining |= driver.fold in folds

    def stop_observing(self, run_id: str) -> None:
        """A run that was created here will not have its first drive here."""
        if observer := self.observers.pop(run_id, None):
            observer.close()

"""The people: customers who start runs, operators who race to decide, and a clerk."""

import asyncio
import random
from contextlib import suppress

from phasegate.fsm import UnknownRun

from .waiting import PATIENCE

UNDER_WAY = 150  # The most orders at once, apart from those held for a rollback.


class Callers:
    """Sees each order through, from two desks with separate controllers and connections."""

    def __init__(self, desks, ledger):
        self.desks, self.ledger = desks, ledger
        self.room = asyncio.Semaphore(UNDER_WAY)
        self.settled = set()  # Orders that have ended, or whose unknown outcome was resolved.
        self.held = 0
        self.rolled_back = asyncio.Event()
        self.signals = None  # While set, races wait for one of these events, by turns.
        self.lined_up = 0

    def use(self, release):
        for desk in self.desks:
            desk.release = release
        if release == 1:
            self.rolled_back.set()
            self.rolled_back, self.held = asyncio.Event(), 0

    async def submit(self, orders, group):
        for order in orders:
            await self.room.acquire()
            group.create_task(self._see_through(order))

    async def _see_through(self, order):
        with suppress(TimeoutError, UnknownRun):  # The figures will show a run that hangs or goes.
            async with asyncio.timeout(2 * PATIENCE):
                copies = 25 if order.number == 0 else 1
                await asyncio.gather(*(desk.start(order) for desk in self.desks * copies))
                while (run := await random.choice(self.desks).at_rest(order)).status == "waiting":
                    attend = self._resolve if run.pending[0].kind == "outcome" else self._decide
                    await attend(order, run)
        self.settled.add(order.name)
        self.room.release()

    async def _decide(self, order, run):
        order.shown = order.shown or run.state
        if order.number % 8 == 2 and self.desks[0].release == 2 and run.state.stamp != "-":
            await self._hold(order)
        if order.is_raced and self.signals:
            self.lined_up += 1
            await self.signals[self.lined_up % len(self.signals)].wait()
        desks = random.sample(self.desks, 2) * 2
        moves = list(zip(desks, order.verbs, strict=False))
        random.shuffle(moves)
        await asyncio.gather(*(self._move(order, run.pending[0], *move) for move in moves))

    async def _move(self, order, pending, desk, verb):
        """Most come at the same instant. Some come late, and a cancel even during the payment."""
        if order.is_raced and random.random() < (0.7 if verb == "cancel" else 0.2):
            await asyncio.sleep(random.uniform(0, 0.4 if verb == "cancel" else 0.05))
        await desk.decide(order, verb, pending, waits=order.is_raced and random.random() < 0.5)

    async def _hold(self, order):
        order.held, self.held = True, self.held + 1
        self.room.release()
        await self.rolled_back.wait()
        await self.room.acquire()

    async def _resolve(self, order, run):
        """Go by the ledger at once, even if a frozen worker may yet wake and pay."""
        verb = "happened" if order.name in self.ledger["paid"] else "retry"
        await random.choice(self.desks).decide(order, verb, run.pending[0], waits=False)
        self.settled.add(order.name)

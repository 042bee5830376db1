"""The faults. Each waits until there is work to strike, and records what it struck."""

import asyncio
import random
import time
from dataclasses import dataclass

from .waiting import PATIENCE, until

LINE_UP = 8  # Races that wait for each outage.


@dataclass
class Outage:
    began: float = 0
    ended: float = 0
    payments: int = 0  # Under way when it began.


class Faults:
    def __init__(self, server, fleet, callers, ledger):
        self.server, self.fleet, self.callers, self.ledger = server, fleet, callers, ledger
        self.linger = ledger.path.with_name("linger")  # See `Bank`.
        self.outages = []
        self.frozen = []  # For each freeze, the orders that the worker was paying.
        self.killed = {}  # By order: when the worker that was paying it was killed.
        self.drained = 0  # Payments under way at a SIGTERM.

    def paying(self, worker):
        return self.ledger.paying(worker.pid)

    def lingering(self, worker):
        return self.ledger.lingering(worker.pid)

    async def in_full_swing(self):
        self.linger.touch()
        await asyncio.sleep(random.uniform(0.3, 1))
        await until(lambda: any(map(self.lingering, self.fleet.working)))

    async def freeze(self, among, stages):
        """Stop one of these workers while its payments linger at this many different stages."""
        async with asyncio.timeout(PATIENCE):
            while True:
                await asyncio.sleep(0.02)
                worker = random.choice(among)
                if len(self.lingering(worker)) >= stages:
                    worker.freeze()
                    writable = await asyncio.to_thread(self.server.is_writable)
                    if writable and len(self.lingering(worker)) >= stages:
                        return worker
                    worker.thaw()

    async def kill_and_freeze(self):
        """Kill one worker, and freeze another until its runs have been taken over."""
        await self.in_full_swing()
        frozen = await self.freeze(self.fleet.working, stages=2)
        victim = await self.freeze([w for w in self.fleet.working if w is not frozen], stages=1)
        self.fleet.kill(victim)
        self.killed |= dict.fromkeys(self.paying(victim), time.time())
        self.frozen.append(self.paying(frozen))
        self.linger.unlink()
        struck = self.paying(frozen) | self.paying(victim)
        await self.fleet.hire(victim.release)
        await until(lambda: struck <= self.callers.settled)
        frozen.thaw()
        await until(lambda: not struck & self.paying(frozen))  # Before any can linger again.

    async def outage(self, seconds):
        """Take the store away. Some races start just before it goes, and some just after."""
        before, after = self.callers.signals = asyncio.Event(), asyncio.Event()
        self.callers.lined_up = 0
        await self.in_full_swing()
        await until(lambda: self.callers.lined_up >= LINE_UP)
        self.callers.signals = None
        self.outages.append(outage := Outage())

        def struck():
            outage.payments = sum(len(self.paying(worker)) for worker in self.fleet.working)
            self.linger.unlink()
            after.set()

        def tell():  # In the server's thread.
            outage.began = time.time()
            loop.call_soon_threadsafe(struck)

        loop = asyncio.get_running_loop()
        before.set()
        await asyncio.sleep(random.uniform(0.05, 0.3))
        await asyncio.to_thread(self.server.fail, seconds, tell)
        outage.ended = time.time()

    async def plain_outage(self, seconds):
        """Take the store away while payments are under way."""
        await self.in_full_swing()
        self.outages.append(Outage())
        await asyncio.to_thread(self.server.fail, seconds, self.linger.unlink)

    async def replace(self, release):
        """Put a worker of this release in the place of the busiest that is not."""
        await self.fleet.hire(release)
        old = [worker for worker in self.fleet.working if worker.release != release]
        worker = max(old, key=lambda worker: len(self.paying(worker)))
        self.fleet.retire(worker)
        self.drained += len(self.paying(worker))

    async def begin_deploy(self):
        await self.in_full_swing()
        await self.replace(2)
        self.linger.unlink()
        await self.fleet.drained()

    async def finish_deploy(self, release):
        while any(worker.release != release for worker in self.fleet.working):
            self.linger.touch()
            await self.replace(release)
            self.linger.unlink()
            await self.fleet.drained()
        self.callers.use(release)

    async def roll_back(self):
        await until(lambda: self.callers.held)
        await self.finish_deploy(1)

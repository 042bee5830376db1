"""The variant with trees of runs: its callers, its rounds and its figures."""

import asyncio
import json
import random
from collections import Counter
from contextlib import AsyncExitStack, aclosing, suppress
from datetime import timedelta

from phasegate.app.queue import queue_waker
from phasegate.fsm import CommandError, Controller
from phasegate.store import StoreError, open_store

from .desk import persist
from .faults import Faults
from .fleet import Fleet
from .ledger import Ledger, Pen, watched
from .payroll import ROOT, RUNS, STEPS, leaves_of, payroll
from .play import OUTAGES, all_runs, no_queue
from .servers import SERVERS
from .waiting import PATIENCE

FEWEST_TREES = 12  # For each fault: with fewer, it might find no work.
UNDER_WAY = 40
NONE = [
    "trees that did not complete with each leaf's result once, in order",
    "trees whose steps do not add up",
    "leaves with no effect",
    "leaves with more than one effect",
    "leaves with an execution that nobody asked for",
    "runs missing",
    "orphans",
    "runs left after a purge",
    "workers that failed",
]
SOME = ["takeovers", "takeovers of children", "unknown outcomes resolved"]  # The faults struck.


class TreeCallers:
    """Starts each tree twice, and settles all that it waits for through the root's id."""

    def __init__(self, controllers, ledger):
        self.controllers, self.ledger = controllers, ledger
        self.room = asyncio.Semaphore(UNDER_WAY)
        self.settled = set()  # Leaves that have ended, or whose unknown outcome was resolved.
        self.resolved = {}  # The leaf and the verdict, by run and pending id.

    async def submit(self, names, group):
        for name in names:
            await self.room.acquire()
            group.create_task(self._see_through(name))

    async def _see_through(self, name):
        with suppress(TimeoutError):  # The figures will show a tree that hangs.
            async with asyncio.timeout(2 * PATIENCE):
                run, _ = await asyncio.gather(
                    *(persist(self._start, each, name) for each in self.controllers)
                )
                while (run := await persist(self._at_rest, run.id)).status == "waiting":
                    await asyncio.gather(*(self._settle(run, each) for each in run.pending))
                    await persist(self._moved_on, run)
        self.settled.update(leaves_of(name))
        self.room.release()

    async def _start(self, controller, name):
        return await controller.start(name, key=name, wait=False)

    async def _at_rest(self, run_id):
        controller = random.choice(self.controllers)
        while (run := await controller.get(run_id)).status == "running":
            await asyncio.sleep(0.5)
        return run

    async def _moved_on(self, run):
        """Give the workers time to take the commands. One that the store lost is sent again."""
        for _ in range(40):
            await asyncio.sleep(0.5)
            if (await self.controllers[0].get(run.id)).updated != run.updated:
                return

    async def _settle(self, run, pending):
        leaf = json.loads(pending.call.arguments)["order"]
        with suppress(CommandError, StoreError):
            if pending.kind == "approval":  # Two operators approve at once.
                moves = (each.approve(run.id, pending.id, wait=False) for each in self.controllers)
                for error in await asyncio.gather(*moves, return_exceptions=True):
                    if isinstance(error, Exception):
                        raise error
                return
            # Go by the ledger at once, even if a frozen worker may yet wake and pay.
            verdict = "happened" if leaf in self.ledger["paid"] else "retry"
            _, verdict = self.resolved.setdefault((run.id, pending.id), (leaf, verdict))
            state = {"paid": [leaf]} if verdict == "happened" else None
            await self.controllers[0].resolve(run.id, pending.id, verdict, state=state, wait=False)
            self.settled.add(leaf)


async def play(faults, names, rounds, outages):
    """Each fault has its share of the trees, which come in as it strikes."""
    script = []
    for number in range(rounds):
        seconds = OUTAGES[number % len(OUTAGES)]
        script += [faults.kill_and_freeze(), *([faults.plain_outage(seconds)] if outages else [])]
    async with asyncio.TaskGroup() as group:
        for number, act in enumerate(script):
            first, last = (len(names) * n // len(script) for n in (number, number + 1))
            fault = group.create_task(act)
            await faults.callers.submit(names[first:last], group)
            await fault


async def measure(kind, folder, trees, rounds, workers=3, outages=True):
    """Play the rounds on this kind of store, and return the figures."""
    names, ledger = [f"tree-{number}" for number in range(trees)], Ledger(folder)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        server = await asyncio.to_thread(lambda: stack.enter_context(SERVERS[kind](folder)))
        fleet = stack.enter_context(Fleet(folder, server.url, 8, "trees"))
        await asyncio.gather(*(fleet.hire(1) for _ in range(workers)))
        controllers = []
        for _ in range(2):
            store = await enter(aclosing(watched(open_store(server.url), Pen(folder, 0))))
            wake = await enter(queue_waker(server.url, ROOT)) if server.has_queue else no_queue
            controllers.append(await enter(Controller(payroll(folder), store=store, wake=wake)))
        faults = Faults(server, fleet, TreeCallers(controllers, ledger), ledger)
        await play(faults, names, rounds, outages)
        await quiet(store)
        for worker in list(fleet.working):
            fleet.retire(worker)
        await fleet.drained()
        listings = await store.listings(limit=10**6)
        figures = count(names, await all_runs(controllers[0]), listings, ledger, faults)
        await controllers[0].purge(timedelta(0))
        return figures | {"runs left after a purge": len(await store.listings(limit=10**6))}


async def quiet(store):
    """Wait until no run needs a worker. A child's last write may follow the end of its root."""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            names = {each.workflow for each in await store.listings(limit=10**6)}
            while any([await store.backlog(name) for name in names]):
                await asyncio.sleep(0.2)


def count(names, roots, listings, ledger, faults):
    leaves, resolved = [leaf for n in names for leaf in leaves_of(n)], faults.callers.resolved
    whole = [
        r for r in roots if r.status == "completed" and r.state.paid == leaves_of(r.state.name)
    ]
    payments = [ledger["paid"].get(leaf, []) for leaf in leaves]
    effects = [len({payment.value for payment in each}) for each in payments]  # One for each key.
    retries = Counter(leaf for leaf, verdict in resolved.values() if verdict == "retry")
    ids = {each.id for each in listings}
    children = [each for each in listings if each.workflow != ROOT]
    return {
        "trees": len(roots),
        "runs": len(listings),
        "leaves": len(leaves),
        NONE[0]: len({*names} - {root.state.name for root in whole}),
        "trees whose steps do not add up": sum(root.usage.steps != STEPS for root in roots),
        "leaves with no effect": effects.count(0),
        "leaves with more than one effect": sum(count > 1 for count in effects),
        "leaves with an execution that nobody asked for": sum(
            len(ledger["began"].get(leaf, [])) > 1 + retries[leaf] for leaf in leaves
        ),
        "runs missing": max(RUNS * len(names) - len(listings), 0),
        # A child that has outlived its tree, has no parent, or that no call should have made.
        "orphans": max(len(listings) - RUNS * len(names), 0)
        + sum(c.status != "completed" or c.id.rpartition("-")[0] not in ids for c in children),
        "workers killed": len(faults.fleet.killed),
        "workers frozen": len(faults.frozen),
        "workers that failed": sum(worker.returncode != 0 for worker in faults.fleet.retired),
        "store failures": len(faults.outages),
        "takeovers": ledger.count("takeover"),
        "takeovers of children": sum(len(v) for id, v in ledger["takeover"].items() if "-" in id),
        "fenced appends": ledger.count("fenced"),
        "unknown outcomes resolved": len(resolved),
        "of those, as retry": retries.total(),
        "payments repeated under their key": sum(map(len, payments)) - sum(effects),
    }


def wrong(figures, trees):
    """The names of the figures that are not as they must be."""
    counts = ["trees"] * (figures["trees"] != trees)
    return counts + [n for n in NONE if figures[n]] + [n for n in SOME if not figures[n]]

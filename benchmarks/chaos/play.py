"""Sets everything up, and plays the rounds."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from functools import partial

from phasegate.app.queue import queue_waker
from phasegate.fsm import Controller
from phasegate.store import open_store

from .callers import Callers
from .desk import Desk
from .faults import Faults
from .figures import count
from .fleet import Fleet
from .ledger import Ledger, Pen, watched
from .payouts import NAME, payouts
from .records import Order
from .servers import SERVERS

OUTAGES = (1, 10, 17)  # Seconds, by round: brief, past the lease, past the store's own retries.
FEWEST_RUNS = 120  # In a round: with fewer, a fault might find no work.


def acts(faults, rounds):
    for number in range(rounds):
        yield faults.begin_deploy
        yield faults.kill_and_freeze  # While both releases share the store.
        yield partial(faults.finish_deploy, 2)
        yield partial(faults.outage, OUTAGES[number % len(OUTAGES)])
        yield faults.roll_back


async def play(faults, orders, rounds):
    """Each act has its share of the orders, which come in as it strikes."""
    script = list(acts(faults, rounds))
    async with asyncio.TaskGroup() as group:
        for number, act in enumerate(script):
            first, last = (len(orders) * n // len(script) for n in (number, number + 1))
            fault = group.create_task(act())
            await faults.callers.submit(orders[first:last], group)
            await fault


async def no_queue(run_id):
    """The workers' sweeps find it."""


async def open_desk(stack, server, folder):
    enter, wake = stack.enter_async_context, no_queue
    store = await enter(aclosing(watched(open_store(server.url), Pen(folder, 0))))
    if server.has_queue:
        wake = await enter(queue_waker(server.url, NAME))
    controller = partial(Controller, store=store, wake=wake)
    return Desk({release: await enter(controller(payouts(folder, release))) for release in (1, 2)})


async def all_runs(controller):
    runs = []
    while page := await controller.runs(limit=500, after=runs[-1].id if runs else None):
        runs += page
    return runs


async def measure(kind, folder, runs, rounds, workers=3):
    """Play the rounds on this kind of store, and return the figures."""
    orders, ledger = [Order(number) for number in range(runs)], Ledger(folder)
    async with AsyncExitStack() as stack:
        server = await asyncio.to_thread(lambda: stack.enter_context(SERVERS[kind](folder)))
        concurrency = min(max(runs // rounds // 20, 8), 50)  # Small enough to spread the work.
        fleet = stack.enter_context(Fleet(folder, server.url, concurrency))
        await asyncio.gather(*(fleet.hire(1) for _ in range(workers)))
        desks = [await open_desk(stack, server, folder) for _ in range(2)]
        faults = Faults(server, fleet, Callers(desks, ledger), ledger)
        await play(faults, orders, rounds)
        for worker in list(fleet.working):
            fleet.retire(worker)
        await fleet.drained()
        return count(orders, await all_runs(desks[0].controllers[2]), ledger, faults)

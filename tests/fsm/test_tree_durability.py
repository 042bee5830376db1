"""Trees under crashes, lost replies and several workers."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from random import Random

import pytest
from trees import World, boss, chief, stored

from phasegate.app.queue import run_worker
from phasegate.fsm import CommandError, Controller
from phasegate.fsm.audit.replay import replayed
from phasegate.fsm.fold import FINAL, Fold
from phasegate.fsm.journal import restore, save
from phasegate.fsm.runtime.family import read_tree
from phasegate.phases import Budget
from phasegate.store import StoreError, open_store
from phasegate.store.memory import MemoryStore


class Doomed(MemoryStore):
    """Its process dies before or after its nth write of any kind."""

    def __init__(self):
        self.now, self.left, self.after, self.dead = 1000.0, -1, False, asyncio.Event()
        super().__init__(clock=lambda: self.now)

    async def _write(self, work, *args):
        await asyncio.sleep(0)
        self.left -= 1
        last = self.left == 0
        if not self.dead.is_set() and (self.after or not last):
            result = await work(*args)
        if last or self.dead.is_set():
            self.dead.set()
            raise StoreError("The process is dead.")
        return result

    async def create(self, *args):
        return await self._write(super().create, *args)

    async def post(self, *args):
        return await self._write(super().post, *args)

    async def append(self, *args):
        return await self._write(super().append, *args)

    async def release(self, *args):
        return await self._write(super().release, *args)


async def see_through(c, world, end):
    run = await c.start("pay 1,a;ask", key="k")
    while run.status == "waiting":
        (first, *_), run = run.pending, await c.wait(run.id)
        with suppress(CommandError):  # The dead process may have stored the same command.
            if first.kind == "question":
                run = await c.send(run.id, "b", key="answer")
            elif end == "cancel":
                run = await c.cancel(run.id)
            elif first.kind == "approval":
                run = await c.approve(run.id, first.id)
            elif world.paid:
                run = await c.resolve(run.id, first.id, "happened", state={"result": "paid 1"})
            else:
                run = await c.resolve(run.id, first.id, "retry")
    return run


@pytest.mark.slow
@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("end", ["approve", "cancel"])
async def test_a_crash_at_any_write_starts_each_child_once_and_takes_its_result_once(end, after):
    flow = chief()
    for write in range(1, 1000):
        store, world = Doomed(), World()
        store.left, store.after = write, after
        c = Controller(flow, store=store, deps=world, clock=store._clock)
        work = asyncio.create_task(see_through(c, world, end))
        death = asyncio.create_task(store.dead.wait())
        await asyncio.wait([work, death], return_when=asyncio.FIRST_COMPLETED)
        survived = not store.dead.is_set()
        work.cancel(), death.cancel()
        await asyncio.gather(work, c.aclose(0), return_exceptions=True)
        store.left, store.now, store.dead = -1, store.now + 10, asyncio.Event()
        async with Controller(flow, store=store, deps=world, clock=store._clock) as c:
            while await c.sweep():
                await asyncio.gather(*c.dispatcher.background)
            run = await see_through(c, world, end)
        statuses = await stored(store)
        assert len(statuses) == 6 and {*statuses.values()} <= {*FINAL}, write
        assert await store.due("chief") == await store.due("chief (children)") == []
        if end == "approve":
            assert (run.output, [*world.paid.values()], run.usage.steps) == ("paid 1+A+B", [1], 10)
        else:
            assert (run.status, world.paid) == ("cancelled", {})
        if survived:
            break
    assert 50 < write < 999


@pytest.mark.parametrize("seed", range(12))
async def test_commands_at_random_moments_leave_no_orphan_and_keep_the_budget(seed):
    dice, store, world = Random(seed), Doomed(), World()
    flow = chief(budget=Budget(steps=dice.randint(15, 40)), concurrency=dice.randint(1, 3))
    crew = [Controller(flow, store=store, deps=world, clock=store._clock) for _ in range(2)]
    run = await crew[0].start("pay 1,steps 4,ask;bill,pay 2;steps 6,quit,ask 1", wait=False)
    for _ in range(40):
        for _ in range(dice.randint(0, 30)):
            await asyncio.sleep(0)
        c = dice.choice(crew)
        commands = [("send", "steps 3"), ("signal", "receipt", "r"), ("resume",)]
        commands += [("approve", each.id) for each in (await c.get(run.id)).pending] * 2
        name, *args = dice.choice(commands)
        with suppress(CommandError):
            await getattr(c, name)(run.id, *args, wait=False)
    with suppress(CommandError):
        await crew[0].cancel(run.id)
    for c in crew:
        await c.dispatcher.scheduler.finish(run.id)
    run, journals = await crew[1].get(run.id), await read_tree(store, run.id)
    assert journals.keys() == (statuses := await stored(store)).keys()
    assert {*statuses.values()} <= {*FINAL} and {*world.paid.values()} <= {1}
    turns = sum(event.type == "replied" for events in journals.values() for event in events)
    assert turns == run.usage.steps <= flow.budget.steps
    events = journals.pop(run.id)
    assert (await replayed(flow, run.id, events, journals)).difference is None
    half = restore(save(Fold.of(run.id, events[: len(events) // 2])))
    half.extend(events[len(events) // 2 :])
    assert half.children == Fold.of(run.id, events).children
    for c in crew:
        await c.aclose(0)


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_workers_share_a_tree_that_is_wider_than_all_their_slots(kind, request, tmp_path):
    url = request.getfixturevalue("redis_url") if kind == "redis" else str(tmp_path / "db")
    worlds = World(), World()

    async def leave_it(run_id): ...

    async with AsyncExitStack() as stack:
        for world in worlds:
            c = await stack.enter_async_context(Controller(chief(), store=url, deps=world))
            queue = url if kind == "redis" else None
            await stack.enter_async_context(run_worker(c, queue, concurrency=1))
        c = await stack.enter_async_context(Controller(chief(), store=url, wake=leave_it))
        parts = ";".join(",".join(f"w{n}{m} 0.06" for m in range(4)) for n in range(3))
        run = await c.start(parts, wait=False)
        async with asyncio.timeout(60):
            _ = [event async for event in c.events(run.id)]
        assert (await c.get(run.id)).output.count("W") == 12
    assert [world.most_busy for world in worlds] == [1, 1]


async def test_settling_a_wide_tree_one_by_one_writes_no_more_each_time():
    store, sizes = open_store(":memory:"), []
    async with Controller(chief(), store=store, deps=World()) as c:
        for width in 5, 40:
            run = await c.start(",".join(f"pay {100 + n}" for n in range(width)))
            for pending in run.pending:
                await c.approve(run.id, pending.id)
            journals = [await store.read(id) for id in await read_tree(store, run.id)]
            sizes.append(len(json.dumps(journals)) / width)
    assert sizes[1] < sizes[0]


async def test_a_queue_of_ones_own_gets_the_children():
    woken = []

    async def wake(run_id):
        woken.append(run_id)

    async with Controller(boss(), store=":memory:", deps=World(), wake=wake) as c:
        run = await c.start("a,b", wait=False)
        for run_id in woken:
            await c.drive(run_id)
        assert (await c.get(run.id)).output == "A+B" and len({*woken}) == 3

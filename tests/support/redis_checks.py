"""Checks that a Redis set-up serves the store and the queue."""

import asyncio
from contextlib import asynccontextmanager
from uuid import uuid4

from store_steps import BIG, eventually, held, ids, write

from phasegate.app.queue import queue_waker, run_worker
from phasegate.fsm import Controller, Workflow
from phasegate.phases import Exit, Phase
from phasegate.store.redis import RedisStore

refunds = Workflow("refunds", phases=[Phase("greet", exits=[Exit("done", message="Hello.")])])


async def use_every_operation(store):
    run = uuid4().hex
    await held(store, run, workflow=run)
    assert await store.renew(run, "t") == []
    await store.append(run, write(1, [BIG], "waiting", then="release", wake_at=1))
    await store.save_snapshot(run, "s")
    assert await store.snapshot(run) == "s"
    assert await store.offer(run, "c", 1)
    assert await store.offer(run, "c", 1)
    assert (await store.due(run), await store.backlog(run)) == ([run], 1)
    assert (await store.acquire(run, "t", 1)).events == [BIG]
    await store.release(run, "t")
    assert await store.acquire(run, "t", 2)
    assert await store.read(run, 2, wait=0.01) == []
    await store.append(run, write(2, ["2"], "completed", consume=1, then="end"))
    assert await store.read(run) == ["0", BIG, "2"]
    assert await ids(store, workflow=run) == [run]
    assert await ids(store, workflow=run, after=run) == []
    assert await store.purge(1e12, run) == 1
    assert not await store.delete(run)


class Unswept(RedisStore):
    """A store in which a sweep finds nothing, so that only the queue can deliver a run."""

    async def due(self, workflow, limit=100):
        return []


@asynccontextmanager
async def working(url, store_class=Unswept):
    """A waker and a worker. It yields a function that has the worker complete a new run."""
    store = store_class(url)

    async def complete_a_run():
        run = await controller.start("Hi", wait=False)

        async def completed():
            if (await controller.get(run.id)).status == "completed":
                return True
            await asyncio.sleep(0.1)
            await wake(run.id)  # A wake-up may be lost in a failover.
            return False

        await eventually(completed)
        assert (await controller.get(run.id)).message == "Hello."

    try:
        async with (
            queue_waker(url, refunds.name) as wake,
            Controller(refunds, store=store, wake=wake) as controller,
            run_worker(controller, url),
        ):
            yield complete_a_run
    finally:
        await store.aclose()

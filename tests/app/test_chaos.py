import asyncio
import runpy
from pathlib import Path

RUNS = 80


async def test_every_order_is_paid_once_while_workers_and_the_store_fail(tmp_path_factory):
    chaos = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "chaos.py"))

    async def faults(store):
        figures = await chaos["measure"](store, tmp_path_factory.mktemp(store), RUNS, rounds=1)
        return {name: figures[name] for name in chaos["faults"](figures, RUNS)}

    # Side by side, as most of the time goes on waiting for leases to lapse.
    on_redis, on_sqlite = await asyncio.gather(faults("redis"), faults("sqlite"))
    assert (on_redis, on_sqlite) == ({}, {})

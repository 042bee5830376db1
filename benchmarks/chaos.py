"""Runs through three `phasegate worker` processes that are killed and frozen, as is their store.

    python benchmarks/chaos.py redis|sqlite [RUNS [ROUNDS]]      (default: 1000 runs, 3 rounds)

Each run pays one order, with a tool that is not idempotent. In each round one worker is killed and
another frozen past its lease, both in the middle of payments. Then the store goes away: Redis is
killed and restarted from its AOF, or SQLite's write lock is held, as by a frozen writer.

The ledger, a plain file, stands for the bank. Unknown outcomes are resolved from it at once, even
while the frozen worker may yet wake and pay. So it is counted in two ways:

- An effect is a payment under a new idempotency key, as a bank counts. Each order must have one.
- An execution is any start of the tool. An order may have one, and one more for each time that it
  was resolved as "retry": the engine itself never repeats the tool.

The exit status is 1 if a check fails.
"""

import asyncio
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from pydantic import BaseModel

from phasegate.app import cli
from phasegate.app.queue import queue_waker
from phasegate.fsm import CommandError, Controller, Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.store import Fenced, StoreError
from phasegate.store.blob_store import Backend
from phasegate.tools import Context, tool

OUTAGES = (1, 10, 17)  # Seconds, by round: brief, past the lease, past the store's own retries.
TAKEOVER_SECONDS = 15
PATIENCE = 300


class Payout(BaseModel):
    order: str = ""
    checked: bool = False
    paid: bool = False


def note(kind, order, key="-"):
    """One appending write, which takes no lock that a frozen process could keep."""
    with open(os.environ["CHAOS_LEDGER"], "a") as ledger:
        ledger.write(f"{kind} {order} {key} {os.getpid()}\n")


@tool(idempotent=True)
async def check(ctx: Context[Payout]):
    await asyncio.sleep(0.05)
    ctx.state.checked = True


@tool(timeout=PATIENCE)
async def pay(ctx: Context[Payout]):
    try:
        for stage in ("began", "paid"):
            note(stage, ctx.state.order, ctx.idempotency_key)
            await dawdle()
    finally:
        note("over", ctx.state.order)
    ctx.state.paid = True


async def dawdle():
    await asyncio.sleep(random.uniform(0.2, 0.8))
    lingers = random.random() < 0.2  # So that a fault finds payments, however late it strikes.
    while lingers and Path(os.environ["CHAOS_LEDGER"]).with_name("linger").exists():
        await asyncio.sleep(0.1)


payouts = Workflow(
    "payouts",
    state=Payout,
    phases=[
        Phase("check", "Check it.", tools=[check], exits=[Exit("pay", when=lambda s: s.checked)]),
        Phase("pay", "Pay it.", tools=[pay], exits=[Exit("done", when=lambda s: s.paid)]),
    ],
    model=ScriptedModel(lambda request: Call(request.phase)),
)


def work():
    """The `phasegate` command, with each append that the store fences noted in the ledger."""
    append = Backend.append

    async def counted(self, run_id, write):
        try:
            return await append(self, run_id, write)
        except Fenced:
            note("fenced", run_id)
            raise

    Backend.append = counted
    cli.main()


async def until(condition, pause=0.05):
    async with asyncio.timeout(PATIENCE):
        while not (found := await condition()):
            await asyncio.sleep(pause)
    return found


class Chaos:
    def __init__(self, folder, redis, concurrency):
        self.folder, self.redis, self.concurrency = folder, redis, concurrency
        self.url = redis.url if redis else str(folder / "runs.db")
        self.ledger, self.log = folder / "ledger", folder / "workers.log"
        self.linger = folder / "linger"
        self.ledger.touch()
        self.workers = []
        self.ids = {}  # By order.
        self.resolved = {}  # By order and pending id: the verdict.
        self.killed = {}  # By order: when the worker that was paying it was killed.

    def hire(self):
        command = [sys.executable, __file__, "worker", f"{__file__}:payouts", "--store", self.url]
        command += ["--concurrency", str(self.concurrency)]
        with self.log.open("a") as log:
            env = {**os.environ, "CHAOS_LEDGER": str(self.ledger)}
            self.workers.append(subprocess.Popen(command, env=env, stderr=log))

    def dismiss(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def lines(self, kind=None):
        lines = [line.split() for line in self.ledger.read_text().split("\n")[:-1]]
        return [line for line in lines if kind in (None, line[0])]

    def paying(self, worker):
        """How far each of this worker's unfinished payments has come."""
        last = {order: kind for kind, order, _, pid in self.lines() if int(pid) == worker.pid}
        return {order: kind for order, kind in last.items() if kind in ("began", "paid")}

    async def submit(self, order):
        async def start():
            with suppress(StoreError):
                given = {"key": order, "state": {"order": order}, "wait": False}
                return await self.controller.start(f"Pay {order}", **given)

        copies = 50 if order == "order-0" else 2
        runs = await asyncio.gather(*(until(start) for _ in range(copies)))
        (self.ids[order],) = {run.id for run in runs}

    async def reconcile(self):
        while True:
            with suppress(StoreError):
                for run in await self.controller.runs(status="waiting", limit=1000):
                    for pending in run.pending:
                        await self.resolve(run, pending)
            await asyncio.sleep(0.3)

    async def resolve(self, run, pending):
        paid = any(line[1] == run.state.order for line in self.lines("paid"))
        which = run.state.order, pending.id
        verdict = self.resolved.setdefault(which, "happened" if paid else "retry")
        state = {"paid": True} if verdict == "happened" else None
        with suppress(CommandError):  # It was resolved in an earlier pass.
            await self.controller.resolve(run.id, pending.id, verdict, state=state, wait=False)

    async def freeze(self, among, wanted):
        """Stop one of these workers at a moment for which `wanted` holds."""

        async def attempt():
            worker = random.choice(among)
            worker.send_signal(signal.SIGSTOP)
            os.waitpid(worker.pid, os.WUNTRACED)
            if await asyncio.to_thread(wanted, worker):
                return worker
            worker.send_signal(signal.SIGCONT)
            return None

        return await until(attempt, 0.01)

    def lock(self, seconds, patience):
        """Hold SQLite's write lock for a time. False if another process keeps it."""
        db = sqlite3.connect(self.url, timeout=patience)
        with closing(db), suppress(sqlite3.OperationalError):
            db.execute("BEGIN IMMEDIATE")
            time.sleep(seconds)
            return True
        return False

    async def in_full_swing(self):
        async def busy():
            return any(map(self.paying, self.workers))

        await until(busy)
        await asyncio.sleep(random.uniform(0.5, 1.2))

    async def kill_and_freeze(self):
        def on_both_sides_of_paying(worker):
            both = len(set(self.paying(worker).values())) == 2
            # Nobody can take over from a worker that is frozen with the write lock.
            return both and (self.redis or self.lock(0, patience=0.3))

        await self.in_full_swing()
        frozen = await self.freeze(self.workers, on_both_sides_of_paying)
        victim = await self.freeze([w for w in self.workers if w is not frozen], self.paying)
        victim.kill()
        self.killed |= dict.fromkeys(self.paying(victim), time.time())
        self.linger.unlink()
        victim.wait()
        self.workers.remove(victim)
        self.hire()

        async def taken_over():
            return {*self.paying(frozen), *self.paying(victim)} <= {o for o, _ in self.resolved}

        await until(taken_over, 0.2)
        frozen.send_signal(signal.SIGCONT)

    async def outage(self, seconds):
        await self.in_full_swing()
        self.linger.unlink()
        if self.redis:
            self.redis.kill()
            await asyncio.sleep(seconds)
            await asyncio.to_thread(self.redis.start)
        else:
            await asyncio.to_thread(self.lock, seconds, PATIENCE)

    async def during(self, fault, orders):
        """Submit orders as a fault strikes, and wait until every run has ended."""

        async def ended():
            with suppress(StoreError):
                store, live = self.controller.store, ("running", "waiting")
                return not any([await store.listings(status=s, limit=1) for s in live * 2])

        self.linger.touch()
        await asyncio.gather(fault, *map(self.submit, orders))
        await until(ended, 0.2)

    async def play(self, batches):
        async def ready():
            assert all(worker.poll() is None for worker in self.workers), self.log.read_text()
            return self.log.read_text().count("Working on") == 3

        await until(ready)
        async with asyncio.TaskGroup() as group:
            clerk = group.create_task(self.reconcile())
            for number, (first, second) in enumerate(zip(batches[::2], batches[1::2], strict=True)):
                await self.during(self.kill_and_freeze(), first)
                await self.during(self.outage(OUTAGES[number % len(OUTAGES)]), second)
            clerk.cancel()
        for worker in self.workers:
            worker.terminate()
        await asyncio.to_thread(lambda: [worker.wait(PATIENCE) for worker in self.workers])

    async def figures(self):
        runs = await self.controller.runs(limit=len(self.ids) + 1)
        crashes = {
            order: [e.at async for e in self.controller.events(run_id) if e.type == "interrupted"]
            for order, run_id in self.ids.items()
        }
        effects = Counter(order for order, _ in {tuple(line[1:3]) for line in self.lines("paid")})
        began = Counter(line[1] for line in self.lines("began"))
        retries = Counter(o for (o, _), verdict in self.resolved.items() if verdict == "retry")
        delays = [min(at for at in crashes[o] if at > t) - t for o, t in self.killed.items()]
        return {
            "runs": len(runs),
            "completed": sum(run.status == "completed" and run.state.paid for run in runs),
            "orders with one effect": sum(effects[order] == 1 for order in self.ids),
            "executions": began.total(),
            "executions unasked": sum(max(n - 1 - retries[o], 0) for o, n in began.items()),
            "payments repeated under their key": len(self.lines("paid")) - effects.total(),
            "takeovers": sum(map(len, crashes.values())),
            "fenced appends": len(self.lines("fenced")),
            "resolved as happened": len(self.resolved) - retries.total(),
            "resolved as retry": retries.total(),
            "workers that failed": sum(worker.returncode != 0 for worker in self.workers),
            "slowest takeover, s": round(max(delays), 1),
        }


async def no_queue(run_id):
    """The workers' sweeps find it."""


async def measure(kind, folder, runs, rounds):
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
    from redis_server import RedisServer

    orders = [f"order-{number}" for number in range(runs)]
    batches = [orders[number :: 2 * rounds] for number in range(2 * rounds)]
    async with AsyncExitStack() as stack:
        redis, wake = None, no_queue
        if kind == "redis":
            durable = ("--appendonly", "yes", "--appendfsync", "always")
            redis = stack.enter_context(RedisServer(folder, *durable))
            wake = await stack.enter_async_context(queue_waker(redis.url, payouts.name))
        chaos = Chaos(folder, redis, concurrency=max(len(batches[0]) // 6, 8))
        stack.callback(chaos.dismiss)
        for _ in range(3):
            chaos.hire()
        async with Controller(payouts, store=chaos.url, wake=wake) as chaos.controller:
            await chaos.play(batches)
            return await chaos.figures()


def faults(figures, runs):
    """The figures that are wrong, apart from the one that depends on the machine's speed."""
    exact = dict.fromkeys(["runs", "completed", "orders with one effect"], runs)
    exact |= {"executions unasked": 0, "workers that failed": 0}
    some = ["takeovers", "fenced appends", "resolved as happened", "resolved as retry"]
    return [n for n in exact if figures[n] != exact[n]] + [n for n in some if not figures[n]]


def main(kind, runs=1000, rounds=3):
    runs, rounds, began = int(runs), int(rounds), time.monotonic()
    if kind not in ("redis", "sqlite") or not 1 <= rounds <= runs / 60:
        sys.exit("Name redis or sqlite, and give each round at least 60 runs.")
    with tempfile.TemporaryDirectory() as folder:
        figures = asyncio.run(measure(kind, Path(folder), runs, rounds))
    for name, value in {**figures, "seconds": round(time.monotonic() - began)}.items():
        print(f"{name:36}{value:>8}")
    slow = ["slowest takeover"] * (figures["slowest takeover, s"] > TAKEOVER_SECONDS)
    if wrong := faults(figures, runs) + slow:
        sys.exit(f"Failed: {', '.join(wrong)}")


if __name__ == "__main__":
    work() if sys.argv[1:2] == ["worker"] else main(*sys.argv[1:] or ["redis"])

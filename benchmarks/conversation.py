"""The CPU of a message, a `get` and a listing at turn 500 of a conversation, against turn 10.

    python benchmarks/conversation.py [STORE ...]      (default: :memory: and a SQLite file)

The model is scripted and in this process, so nearly all of the CPU is phasegate's own. A "new"
controller has none of the run in memory, like another process, but its imports are done.
"""

import asyncio
import secrets
import sys
import tempfile
import time
from statistics import mean

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Model, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.store import open_store
from phasegate.tools import tool

SAMPLES = 30  # Messages for each mean, which so includes the snapshots that fall due.
SHAPES = {"chat": (60, 200, False), "with a tool": (60, 200, True), "long texts": (600, 600, False)}


@tool(idempotent=True)
async def look_up(words: str) -> str:
    return f"{words}: " + "found " * 30


class Talker(Model):
    def __init__(self, length, calls):
        self.length, self.calls = length, calls

    async def complete(self, request):
        if self.calls and request.messages[-1].role == "user":
            return Reply(calls=(Call("look_up", {"words": secrets.token_hex(4)}),))
        return Reply(secrets.token_hex(self.length // 2))


talk = Phase("talk", "Talk.", tools=[look_up], asks_user=True, exits=[Exit("done", offer="End.")])
chat = Workflow("chat", phases=[talk], budget=Budget(steps=10**6))


async def cpu(work):
    began = time.process_time()
    await work
    return time.process_time() - began


async def measure(store, said, replied, calls):
    def controller():
        return Controller(chat, model=Talker(replied, calls), store=store)

    async def grown(c, turns):
        run = await c.start("Hello", owner=secrets.token_hex(4))
        for _ in range(turns - 1):
            await c.send(run.id, secrets.token_hex(said // 2))
        return run

    jobs = {
        "send": lambda c, run: c.send(run.id, secrets.token_hex(said // 2)),
        "get": lambda c, run: c.get(run.id),
        "list": lambda c, run: c.runs(owner=run.owner),
    }
    same, ratios = controller(), {}
    for where, pick in {"same": lambda: same, "new": controller}.items():
        long, samples = await grown(same, 500), {name: [] for name in jobs}
        for _ in range(SAMPLES):  # Short and long take turns, so that drift falls on both.
            short = await grown(same, 9)
            for name, job in jobs.items():
                samples[name].append([await cpu(job(pick(), run)) for run in (short, long)])
        for name, pairs in samples.items():
            ratios[f"{name}, {where}"] = [mean(each) * 1000 for each in zip(*pairs, strict=True)]
    return ratios


async def main(urls):
    for url in urls:
        store = open_store(url)
        print(url.partition(":/")[0].rpartition("/")[2])
        for shape, sizes in SHAPES.items():
            cells = (await measure(store, *sizes)).items()
            print(
                f"  {shape:12}", *(f"{n} {a:.1f}/{b:.1f} ms {b / a:.1f}x;" for n, (a, b) in cells)
            )
        await store.aclose()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1:] or [":memory:", f"{folder}/runs.db"]))

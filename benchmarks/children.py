"""The cost of a child run in a turn of 10, of 100 and of 1,000 children.

    python benchmarks/children.py [ROUNDS]      (default: 3; it needs redis-server)

A parent hands each child a message by `calls=`. A child makes one model request and one tool call.
The model is scripted and in this process, so nearly all of the CPU is phasegate's own. A round has
1,000 children at each width, as 100, 10 or 1 parents, and the widths take turns.
"""

import asyncio
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import redis
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Model, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, tool

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from redis_server import RedisServer

WIDTHS = (10, 100, 1000)


class Part(BaseModel):
    answer: str = ""


class Whole(BaseModel):
    width: int = 0
    answers: list[str] = []


@tool(idempotent=True)
async def answer(ctx: Context[Part], text: str) -> None:
    ctx.state.answer = text


class Answerer(Model):
    async def complete(self, request):
        task = next(message.content for message in request.messages if message.role == "user")
        return Reply(calls=(Call("answer", {"text": task.partition("\n")[0].upper()}),))


def keep(state, child):
    state.answers.append(child.output)


def task(number):
    return f"part {number:04} of the work, in forty letters."


def parent(then):
    work = Phase("work", "Answer.", tools=[answer], exits=[Exit("done")])
    child = Workflow("part", Part, [work], model=Answerer(), output=lambda s: s.answer)
    fan_out = Phase(
        "fan_out",
        tools=[child.as_tool(then=then)],
        calls=lambda s: [Call("part", {"message": task(n)}) for n in range(s.width)],
        exits=[Exit("done")],
    )
    return Workflow("whole", Whole, [fan_out], budget=Budget(steps=10**6))


def stored_bytes(url):
    if url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            keys = {*client.scan_iter(count=1000)}
            return sum(client.memory_usage(key, samples=0) or 0 for key in keys)
    with closing(sqlite3.connect(url)) as db:
        names = "page_count", "freelist_count", "page_size"
        pages, free, size = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
    return (pages - free) * size


async def cost(controller, url, width, children):
    """Milliseconds of CPU and stored bytes, for each child."""
    before, began = stored_bytes(url), time.process_time()
    runs = [await controller.start("Go", state={"width": width}) for _ in range(children // width)]
    seconds, size = time.process_time() - began, stored_bytes(url) - before
    for run in runs:
        assert run.status == "completed" and [call.outcome for call in run.calls] == ["ok"] * width
        assert run.state.answers in ([], [task(n).upper() for n in range(width)])
        await controller.delete(run.id)
    return seconds * 1000 / children, size / children


async def row(url, then, rounds):
    async with Controller(parent(then), store=url) as controller:
        await controller.start("Warm up", state={"width": 10})
        samples = [[await cost(controller, url, w, 1000) for w in WIDTHS] for _ in range(rounds)]
    columns = [*zip(*samples, strict=True)]
    cpu, size = ([median(pair[n] for pair in column) for column in columns] for n in (0, 1))
    growth = sorted(each[-1][0] / each[0][0] for each in samples)
    return [
        *(f"{each:.1f} ms" for each in cpu),
        f"{median(growth):.2f}× ({growth[0]:.2f}–{growth[-1]:.2f})",
        *(f"{each / 1000:.1f} KB" for each in size),
    ]


def main(rounds=3):
    heads = [*(f"CPU at {w:,}" for w in WIDTHS), "Growth", *(f"Stored at {w:,}" for w in WIDTHS)]
    print(f"| A child | {' | '.join(heads)} |\n| --- |{' --: |' * len(heads)}")
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        for name, url in ("Redis", server.url), ("SQLite", f"{folder}/runs.db"):
            for label, then in (name, None), (f"{name}, with `then`", keep):
                cells = asyncio.run(row(url, then, rounds))
                print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

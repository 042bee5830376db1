"""The workflow of the stores in this folder, and the program that wrote them.

To add a release's stores, run this with that release installed: make.py NAME EMPTY_REDIS_URL
"""

import asyncio
import json
import sqlite3
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, FatalError, tool

LARGE, PLACEHOLDER = "long " * 14_000, "<LARGE>"  # The files hold the one in place of the other.


class Order(BaseModel):
    paid: bool = False


@tool
async def pay(ctx: Context[Order]) -> None:
    """Pay."""
    if ctx.user_messages[-1] == "break":
        raise FatalError("broken")
    ctx.state.paid = True


def answer(request):
    said = [message.content for message in request.messages if message.role == "user"]
    return Call("pay") if {"pay", "break"} & set(said) else "Pay?"


exits = [Exit("done", when=lambda s: s.paid), Exit("gave_up", after=timedelta(days=14_600))]
orders = Workflow(
    "orders",
    state=Order,
    budget=Budget(steps=2),
    phases=[Phase("ask", "Ask.", tools=[pay], asks_user=True, exits=exits)],
    model=ScriptedModel(answer),
)


async def fill(store):
    """Each run's owner is its name."""

    async def no_worker(run_id):
        pass

    async def start(name, message="Hi", **options):
        return (await c.start(message, owner=name, **options)).id

    async with Controller(orders, store=store, clock=lambda: 1) as c:  # 40 years from 1970.
        await start("timer")
        expired = await start("gave_up")
    async with Controller(orders, store=store, wake=no_worker) as c:
        await c.drive(expired)
        await start("completed", "pay")
        await start("failed", "break")
        await c.cancel(await start("cancelled"))
        await start("waiting")
        await start("large", LARGE)
        await c.send(paused := await start("paused"), "Hm")
        await c.send(paused, "Hm")
        await c.send(await start("unread"), "pay", wait=False)
        await start("running", "pay", wait=False)


def sqlite_text(path):
    db = sqlite3.connect(path)
    names = ["application_id", "user_version", "journal_mode"]
    pragmas = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in names]
    return "\n".join([*pragmas, *db.iterdump()])


def redis_text(url):
    import redis

    client = redis.Redis.from_url(url, decode_responses=True)
    read = {
        "string": client.get,
        "hash": client.hgetall,
        "list": lambda key: client.lrange(key, 0, -1),
        "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
    }
    keys = [(key, client.type(key)) for key in sorted(client.keys())]
    return "[\n" + ",\n".join(compact([k, kind, read[kind](k)]) for k, kind in keys) + "\n]"


def compact(value):
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    name, url = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        for store in (f"{folder}/runs.db", url):
            asyncio.run(fill(store))
        for kind, text in ("sql", sqlite_text(f"{folder}/runs.db")), ("json", redis_text(url)):
            Path(__file__).with_name(f"{name}.{kind}").write_text(
                text.replace(LARGE, PLACEHOLDER) + "\n"
            )

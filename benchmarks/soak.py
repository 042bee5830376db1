"""Whether memory stays level under steady work: `serve` and a worker, on one Redis.

    python benchmarks/soak.py [MINUTES [STORE]]      (default: 60, and a Redis of its own)

Four users start runs over HTTP, watch their streams, talk, and have a payment approved. Every
twentieth run is a long conversation, so the caches fill. Ended runs are purged. It prints each
process's resident memory as it goes, and exits with 1 if the last quarter's median is more than 5%
above the second quarter's. It reads /proc, so it needs Linux.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from itertools import count
from pathlib import Path
from statistics import median

import httpx2
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Model, Reply
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, tool

USERS, PAUSE, LEVEL = 4, 0.2, 1.05


class Order(BaseModel):
    paid: bool = False


@tool(approval=True)
def pay(ctx: Context[Order], amount: int = 5) -> str:
    ctx.state.paid = True
    return "paid"


class Clerk(Model):
    async def complete(self, request):
        wanted = request.messages[-1].content == "Pay"
        return Reply(calls=(Call("pay"),)) if wanted else Reply("Anything else? " * 10)


order = Phase("order", "Help.", tools=[pay], asks_user=True, exits=[Exit("done")])
orders = Workflow("orders", Order, [order], model=Clerk(), budget=Budget(steps=200))


async def one_run(http, messages):
    async def post(path, **body):
        return (await http.post(f"{path}?wait=30", json=body)).raise_for_status().json()

    path = f"/runs/{(await post('/runs', message='Hello'))['id']}"
    async with asyncio.TaskGroup() as group:
        group.create_task(http.get(f"{path}/events"))
        for text in ["Tell me more. " * 10] * messages + ["Pay"]:
            await asyncio.sleep(PAUSE)
            run = await post(f"{path}/send", message=text)
        (await http.get("/operator/waiting")).raise_for_status()
        run = await post(f"{path}/approve", pending=run["pending"][0]["id"])
    return run["status"]


async def user(http, ends):
    for number in count():
        ends[await one_run(http, 40 if number % 20 == 19 else 2)] += 1


def resident_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


async def soak(address, store, processes, minutes):
    samples, ends, began = {name: [] for name in processes}, Counter(), time.monotonic()
    http, controller = (
        httpx2.AsyncClient(base_url=address, timeout=120),
        Controller(orders, store=store),
    )
    async with http, controller, asyncio.TaskGroup() as group:
        users = [group.create_task(user(http, ends)) for _ in range(USERS)]
        for number in range(1, 121):
            await asyncio.sleep(began + number * minutes / 2 - time.monotonic())
            await controller.purge(timedelta(minutes=1))
            for name, process in processes.items():
                samples[name].append(resident_mb(process))
            if number % 10 == 0:
                now = ", ".join(f"{name} {each[-1]:.1f} MB" for name, each in samples.items())
                print(f"{number * minutes / 120:4.0f} min: {dict(ends)}; {now}", flush=True)
        for task in users:
            task.cancel()
    return {name: (median(each[30:60]), median(each[90:])) for name, each in samples.items()}


def main(minutes=60, store=None):
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
    from redis_server import RedisServer, free_port

    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        store, processes = store or stack.enter_context(RedisServer(folder)).url, {}
        for name, *flags in [("serve", "--port", str(port)), ("worker",)]:
            command = [Path(sys.executable).with_name("phasegate"), name, f"{__file__}:orders"]
            log = stack.enter_context((folder / name).open("w"))
            process = subprocess.Popen([*command, "--store", store, *flags], stdout=log, stderr=log)
            processes[name] = stack.enter_context(process)
            stack.callback(process.terminate)
        time.sleep(15)
        levels = asyncio.run(soak(f"http://127.0.0.1:{port}", store, processes, float(minutes)))
    for name, (early, late) in levels.items():
        print(f"{name}: {early:.1f} MB in the second quarter, {late:.1f} MB in the last")
    sys.exit(any(late > early * LEVEL for early, late in levels.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""One contender in a process of its own. Each line of input is an order, and gets a line back.

python -m benchmarks.compare.player MODULE[:VARIANT] MODEL_URL REDIS_URL FOLDER
"""

import asyncio
import json
import os
import resource
import secrets
import sys
import time
from contextlib import AsyncExitStack
from importlib import import_module
from itertools import pairwise

from .workload import CLOSING, Places, made, replied, request, said, script

SILENT = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
OUTWARD = ("OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", "LOGFIRE_", "PHASEGATE_")


def keep_local(model_url):
    """No telemetry, no key of the user's, no proxy, and no default that points elsewhere."""
    for name in list(os.environ):
        if name.startswith(OUTWARD) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ.update(SILENT, OPENAI_BASE_URL=model_url, OPENAI_API_KEY="none")


async def one_run(converse, steps):
    """Play and check a run. Gives the CPU seconds from each tool call to the next."""
    run_id, calls = secrets.token_hex(8), []
    made.set(calls)
    reply = await converse(run_id, request(run_id, steps))
    expected = [call for turn in script(steps) for call in turn.calls]
    assert [(name, item) for name, item, _ in calls] == expected, f"It called {calls}"
    assert reply == CLOSING, f"It ended with {reply!r}"
    return [after[2] - before[2] for before, after in pairwise(calls)]


async def play(converse, steps, at_once=1, seconds=0.0):
    """Each of `at_once` lanes plays runs back to back until the time is up, and at least one."""
    runs, began, cpu = [], time.perf_counter(), time.process_time()

    async def lane():
        runs.append(await one_run(converse, steps))
        while time.perf_counter() - began < seconds:
            runs.append(await one_run(converse, steps))

    await asyncio.gather(*(lane() for _ in range(at_once)))
    return {
        "runs": len(runs),
        "cpu": time.process_time() - cpu,
        "wall": time.perf_counter() - began,
        "peak_mb": peak_mb(),
        "gaps": runs if at_once == 1 else [],
    }


async def talk(say, name, first, last):
    """Play and check these turns of a conversation. Gives the CPU seconds of each."""
    costs = []
    for turn in range(first, last + 1):
        text, began = said(name, turn), time.process_time()
        reply = await say(name, text)
        await asyncio.sleep(0)  # What it left for the event loop counts too.
        costs.append(time.process_time() - began)
        assert reply == replied(name, turn), f"At turn {turn} it replied {reply!r}"
    return costs


def peak_mb():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


async def serve(name, places):
    module, _, variant = name.partition(":")
    contender, ready = import_module(f".contenders.{module}", __package__), {}
    async with AsyncExitStack() as stack:

        async def entered(work, places):
            if (work, places) not in ready:
                opening = getattr(contender, variant)(places, work) if variant else work(places)
                ready[work, places] = await stack.enter_async_context(opening)
            return ready[work, places]

        while line := await asyncio.to_thread(sys.stdin.readline):
            order = json.loads(line)
            if "steps" in order:
                found = await play(await entered(contender.opened, places), **order)
            else:
                own = Places(order.pop("model"), order.pop("redis"), places.folder)
                found = await talk(await entered(contender.chatting, own), **order)
            print(json.dumps(found), flush=True)


if __name__ == "__main__":
    keep_local(sys.argv[2])
    asyncio.run(serve(sys.argv[1], Places(*sys.argv[2:])))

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
from importlib import import_module
from itertools import pairwise

from .workload import CLOSING, Places, made, request, script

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


def peak_mb():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


async def serve(name, places):
    module, _, variant = name.partition(":")
    opened = getattr(import_module(f".contenders.{module}", __package__), variant or "opened")
    async with opened(places) as converse:
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await play(converse, **json.loads(line))), flush=True)


if __name__ == "__main__":
    keep_local(sys.argv[2])
    asyncio.run(serve(sys.argv[1], Places(*sys.argv[2:])))

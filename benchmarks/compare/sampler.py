"""Where a process's CPU time goes, by sampling, which slows no part more than another."""

import signal
from collections import Counter
from contextlib import contextmanager

PARTS = {
    ("openai", "httpx2", "anyio", "sniffio"): "The `openai` package and `httpx2`",
    ("aiohttp", "yarl"): "`aiohttp`",
    ("phasegate.models",): "Writing requests and reading replies",
    ("phasegate.store", "redis"): "The store and `redis`",
    ("phasegate", "transitions"): "The engine: decisions, events, the fold, the state",
}
REST = "The event loop, and receiving from sockets"


def part_of(frame):
    """The innermost caller that belongs to a part, so pydantic counts for whoever called it."""
    while frame:
        module = frame.f_globals.get("__name__", "")
        for packages, part in PARTS.items():
            if module.startswith(packages):
                return part
        frame = frame.f_back
    return REST


@contextmanager
def sampling():
    counts = Counter()
    signal.signal(signal.SIGPROF, lambda _, frame: counts.update([part_of(frame)]))
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    try:
        yield counts
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)

"""The measurements. Each takes the arena, the players and whether to be quick, and gives JSON."""

import asyncio
import gc
import os
import platform
import re
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.metadata import version
from operator import methodcaller
from pathlib import Path
from statistics import mean, median

from phasegate.store import open_store

from ..waiting import FILTERS, fill, medians_ms, wake
from .arena import ANEW, BASELINE, DELTAS, LOCAL, OURS, PEERS, WHOLE, Conversation, Player
from .contenders.phasegate import make_controller, opened
from .player import play
from .sampler import sampling
from .workload import Places, request

COUNTED = ("cpu", "sent", "stored", "redis_cpu", "redis_commands", "redis_scripts")
EARLY, LATE = slice(6, 11), slice(-30, None)  # Of the gaps between calls: steps 7-11, the last 30.
# A conversation's windows: turns 6-15 of 3 fresh ones, and the last 30, as phasegate takes a
# snapshot about every 30 turns by turn 500.
FRESH, LEAD, WINDOW = 3, 5, 10
GIFT = "for my sister who loves camping, under $80"
# The milliseconds left of the lease that is nearest to lapsing, by Redis's own clock.
LEAST_LEASE = """
local clock, least = redis.call('TIME'), 1e6
for _, run in ipairs(redis.call('KEYS', 'phasegate:*:run')) do
  least = math.min(least, (redis.call('HGET', run, 'lease') or 1e12) - clock[1] - clock[2] / 1e6)
end
return least * 1000
"""


def interleaved(players, rounds, **order):
    """Every player's samples. Each round starts with another player, so drift falls on all."""
    names, samples = list(players), {name: [] for name in players}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(players[name].play(**order))
    return samples


def a_run(samples):
    return {name: median(s[name] / s["runs"] for s in samples) for name in COUNTED}


def over_baseline(samples, figure):
    """For each contender: the lowest, median and highest of its rounds' ratios."""
    ratios = {
        name: [figure(a) / figure(b) for a, b in zip(own, samples[BASELINE], strict=True)]
        for name, own in samples.items()
    }
    return {name: [min(own), median(own), max(own)] for name, own in ratios.items()}


def short(arena, players, quick):
    players = {name: player for name, player in players.items() if name != WHOLE}
    samples = interleaved(players, 3 if quick else 15, steps=8, seconds=0.4)
    ratios = over_baseline(samples, lambda sample: sample["cpu"] / sample["runs"])
    return {name: a_run(own) | {"ratio": ratios[name]} for name, own in samples.items()}


def long(arena, players, quick):
    found = {}
    for steps, rounds in [(80, 1)] if quick else [(80, 3), (400, 1)]:
        samples = interleaved(players, rounds, steps=steps, seconds=steps / 100)
        if steps == 400:  # One short run's growth says more about the machine's drift.
            samples |= interleaved({"phasegate": players["phasegate"]}, 9, steps=steps, seconds=0)
        found[str(steps)] = {name: a_run(own) | step_costs(own) for name, own in samples.items()}
    return found


def step_costs(samples):
    runs = [gaps for sample in samples for gaps in sample["gaps"]]
    windows = {"early": EARLY, "late": LATE}
    return {
        name: median(gap for run in runs for gap in run[part]) for name, part in windows.items()
    }


def conversation(arena, players, quick):
    arena.redis.flushall()
    players = {OURS: players[OURS], ANEW: Player(arena, "phasegate:anew")} | players
    turns = 60 if quick else 500
    longs = {name: Conversation(player, name in (OURS, ANEW)) for name, player in players.items()}
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # This is not timed. The slowest go first.
        list(pool.map(methodcaller("go_on", turns - FRESH * WINDOW), reversed(longs.values())))
    costs = {name: {"early": [], "late": []} for name in players}
    for _ in range(FRESH):
        fresh = {name: Conversation(player) for name, player in players.items()}
        for each in fresh.values():
            each.go_on(LEAD)
        for turn in range(WINDOW):
            for name in players:
                pair = [("early", fresh[name]), ("late", longs[name])]
                for window, each in reversed(pair) if turn % 2 else pair:  # The first runs colder.
                    costs[name][window] += each.go_on(1)
    arena.redis.flushall()
    found = {
        name: {window: mean(own) for window, own in costs[name].items()}
        | {"stored": each.stored, "sent": each.sent}
        for name, each in longs.items()
    }
    return {"turns": turns, "contenders": found}


def busy(arena, players, quick):
    """Those that are close to the loop need many rounds to be told from it. The peers do not."""
    close = {name: players[name] for name in LOCAL if name != WHOLE}
    far = {name: players[name] for name in (BASELINE, *PEERS) if name in players and name != DELTAS}
    found = rates(close, 1 if quick else 15)
    return found | {name: r for name, r in rates(far, 1 if quick else 3).items() if name in PEERS}


def rates(players, rounds):
    samples = interleaved(players, rounds, steps=8, at_once=100)
    ratios = over_baseline(samples, lambda sample: sample["runs"] / sample["wall"])
    return {
        name: a_run(own)
        | {"rate": median(s["runs"] / s["wall"] for s in own), "ratio": ratios[name]}
        for name, own in samples.items()
    }


def crowd(arena, players, quick):
    player, margins = Player(arena, "phasegate", latency=1), []
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(player.play, 8, at_once=100 if quick else 1000)
        while not wait([playing], 0.25).done:
            margins.append(arena.redis.eval(LEAST_LEASE, 0) / 1000)
    sample = playing.result()
    found = {name: sample[name] for name in ("runs", "wall", "cpu", "peak_mb", "redis_scripts")}
    found["redis_scripts"] -= len(margins)
    return found | {"lease_left": min(margins)}


def waiting(arena, players, quick):
    arena.redis.flushall()
    found = asyncio.run(list_and_wake(arena, 2000 if quick else 100_000))
    return found | asyncio.run(left_in_memory(arena, 100 if quick else 500))


async def list_and_wake(arena, many):
    stores = [open_store(f"{arena.redis_url}/{database}") for database in range(2)]
    for store, size in zip(stores, (100, many), strict=True):
        await fill(store, size)
    jobs = {"list": methodcaller("listings", **FILTERS), "wake": wake}
    found = {name: await medians_ms(job, stores) for name, job in jobs.items()}
    for store in stores:
        await store.aclose()
    return found | {"many": many}


async def left_in_memory(arena, runs):
    """How much a controller's heap grows as it leaves this many more runs waiting."""
    heap = []
    async with make_controller(Places(f"{arena.model_url}/0", arena.redis_url, "")) as controller:
        tracemalloc.start()
        for batch in range(2):  # The first fills the libraries' caches.
            for number in range(runs):
                run = await controller.start(request(f"{batch}-{number}", 8))
                assert run.status == "waiting"
            gc.collect()
            heap.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    arena.tally()
    return {"left": runs, "heap_growth": heap[1] - heap[0]}


def profile(arena, players, quick):
    async def sampled():
        async with opened(Places(f"{arena.model_url}/0", arena.redis_url, "")) as converse:
            await play(converse, 8)
            with sampling() as counts:
                await play(converse, 8, seconds=2 if quick else 15)
        return {part: count / counts.total() for part, count in counts.most_common()}

    shares = asyncio.run(sampled())
    arena.tally()
    return shares


def startup(arena, players, quick):
    program = Path(sys.executable).with_name("phasegate")
    commands = {
        "import": [sys.executable, "-c", "import openai"],
        "help": [program, "--help"],
        "gifts": [program, "gifts", GIFT],
        "first gifts": [program, "gifts", GIFT],
    }
    times = {name: [] for name in commands}
    for turn in range(3 if quick else 10):
        for name, command in commands.items():
            home = arena.folder / (f"home-{turn}" if name == "first gifts" else "home")
            times[name].append(seconds_of(command, home))
    return {name: median(seconds[1:]) for name, seconds in times.items()}


def seconds_of(command, home):
    folders = dict.fromkeys(["HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"], str(home))
    began = time.perf_counter()
    subprocess.run(command, env={"PATH": os.defpath, **folders}, check=True, capture_output=True)
    return time.perf_counter() - began


def machine(arena, players, quick):
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return {
        "processor": named[1] if named else platform.machine(),
        "cores": os.cpu_count(),
        "system": platform.system(),
        "python": platform.python_version(),
        "redis": arena.redis.info()["redis_version"],
        "openai": version("openai"),
        "load": os.getloadavg()[1],
    }


ROWS = {
    row.__name__: row
    for row in (startup, short, long, busy, conversation, crowd, waiting, profile, machine)
}
CONTESTS = {"short", "long", "busy", "conversation"}

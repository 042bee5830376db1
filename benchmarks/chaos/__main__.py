"""python -m benchmarks.chaos sentinel|postgres|redis|sqlite [RUNS [ROUNDS]] [--trees]

With --trees, each of the runs is a tree of nine.
The exit status is 1 if a check fails. The ledger and the logs are then kept.
"""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

from . import trees
from .figures import SLOWEST, wrong
from .play import FEWEST_RUNS, measure
from .servers import SERVERS

TAKEOVER_SECONDS = 15  # It depends on the machine's speed, so the tests do not check it.


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("store", choices=SERVERS, nargs="?", default="redis")
    parser.add_argument("runs", type=int, nargs="?", default=1000)
    parser.add_argument("rounds", type=int, nargs="?", default=3)
    parser.add_argument("--trees", action="store_true")
    given = parser.parse_args()
    fewest = 2 * trees.FEWEST_TREES if given.trees else FEWEST_RUNS
    if not 1 <= given.rounds <= given.runs / fewest:
        parser.error(f"Give each round at least {fewest} runs.")
    play, faults = (trees.measure, trees.wrong) if given.trees else (measure, wrong)
    folder, began = Path(tempfile.mkdtemp(prefix="phasegate-chaos-")), time.monotonic()
    logging.basicConfig(filename=folder / "callers.log", format="%(asctime)s %(message)s")
    print(f"Working in {folder}", file=sys.stderr)
    figures = asyncio.run(play(given.store, folder, given.runs, given.rounds))
    for name, value in {**figures, "seconds": round(time.monotonic() - began)}.items():
        print(f"{name:68}{value:>8}")
    slow = figures.get(SLOWEST, 0) > TAKEOVER_SECONDS
    if failed := [*faults(figures, given.runs), *[SLOWEST] * slow]:
        sys.exit(f"Failed: {'; '.join(failed)}. See {folder}")
    shutil.rmtree(folder)


main()

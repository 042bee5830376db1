"""python -m benchmarks.chaos sentinel|postgres|redis|sqlite [RUNS [ROUNDS]]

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

from .figures import SLOWEST, wrong
from .play import FEWEST_RUNS, measure
from .servers import SERVERS

TAKEOVER_SECONDS = 15  # It depends on the machine's speed, so the tests do not check it.


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("store", choices=SERVERS, nargs="?", default="redis")
    parser.add_argument("runs", type=int, nargs="?", default=1000)
    parser.add_argument("rounds", type=int, nargs="?", default=3)
    given = parser.parse_args()
    if not 1 <= given.rounds <= given.runs / FEWEST_RUNS:
        parser.error(f"Give each round at least {FEWEST_RUNS} runs.")
    folder, began = Path(tempfile.mkdtemp(prefix="phasegate-chaos-")), time.monotonic()
    logging.basicConfig(filename=folder / "callers.log", format="%(asctime)s %(message)s")
    print(f"Working in {folder}", file=sys.stderr)
    figures = asyncio.run(measure(given.store, folder, given.runs, given.rounds))
    for name, value in {**figures, "seconds": round(time.monotonic() - began)}.items():
        print(f"{name:52}{value:>8}")
    if failed := [*wrong(figures, given.runs), *[SLOWEST] * (figures[SLOWEST] > TAKEOVER_SECONDS)]:
        sys.exit(f"Failed: {'; '.join(failed)}. See {folder}")
    shutil.rmtree(folder)


main()

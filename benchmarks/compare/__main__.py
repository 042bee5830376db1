"""Measure phasegate beside a hand-written loop and its peers: make bench ARGS="short --quick"."""

import argparse
import json
import os
import resource
import sys

from . import report
from .arena import LOCAL, PEERS, PEERS_PYTHON, Arena, Player
from .player import keep_local
from .rows import CONTESTS, ROWS


def arguments():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="fewer rounds and smaller sizes")
    parser.add_argument("--no-peers", action="store_true", help="only phasegate and the loop")
    parser.add_argument("--write", action="store_true", help="put the figures into the docs")
    given = parser.parse_args()
    given.rows = given.rows or list(ROWS)
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()!r}")
    if given.write and (given.quick or given.no_peers):
        parser.error("--write takes only full measurements")
    if CONTESTS.intersection(given.rows) and not (given.no_peers or PEERS_PYTHON.exists()):
        parser.error("the peers are not installed: run make bench, or add --no-peers")
    return given


def warm_players(arena, contenders):
    players = {name: Player(arena, module) for name, module in contenders.items()}
    for player in players.values():
        player.play(8, seconds=0.5)
    return players


def main():
    given, results = arguments(), {}
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))  # A socket for each run.
    with Arena() as arena:
        keep_local(arena.model_url)
        contenders = LOCAL if given.no_peers else LOCAL | PEERS
        players = warm_players(arena, contenders) if CONTESTS.intersection(given.rows) else {}
        for name in given.rows:
            print(f"Measuring {name}, at a load of {os.getloadavg()[0]:.1f}", file=sys.stderr)
            results[name] = ROWS[name](arena, players, given.quick)
            print(report.TABLES[name](results[name]), end="\n\n", flush=True)
    if given.write:
        earlier = json.loads(report.RESULTS.read_text()) if report.RESULTS.exists() else {}
        report.RESULTS.write_text(json.dumps(rounded(earlier | results), indent=1) + "\n")
        report.publish()


def rounded(results):
    return json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))


main()

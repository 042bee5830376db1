"""Shows how a long check is getting on, on standard error."""

import sys
import time

from ...tools.text import counted, legible
from ..subject import Subject

QUIET_SECONDS = 15.0  # Between lines, where the output is no terminal.


class Progress:
    """One line that is rewritten on a terminal, or a new one now and then in a log."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.stage = subject, "searching"
        self._live = sys.stderr.isatty()
        self._began = self._shown = time.monotonic()

    def show(self) -> None:
        if (now := time.monotonic()) < self._shown + (0.5 if self._live else QUIET_SECONDS):
            return
        self._shown, seen, routes = now, self.subject.coverage, self.subject.routes
        exits = {route.exit: 1 for route in routes if seen.exits[route.trigger]}
        facts = [
            f"{self.subject.workflow.name}: {self.stage}, {now - self._began:.0f} s",
            counted(seen.runs, "run"),
            f"{len(exits)} of {len({route.exit for route in routes})} exits",
            f"{seen.depth['turns']} turns deep",
        ]
        line = legible(", ".join(facts))
        print(f"\r{line}\x1b[K" if self._live else f"{line}\n", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._live and self._shown != self._began:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

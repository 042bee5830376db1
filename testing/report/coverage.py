"""Counts of what simulated runs have exercised."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...fsm.events import Decided, Said
from ...fsm.fold import Fold
from ...models import ToolSpec
from ...phases.events import Event, LookedUp
from ...phases.exit import Route
from ...tools.text import cut
from ..generate.values import Schema


@dataclass
class Coverage:
    """The counts for all the runs of one check."""

    runs: int = 0
    turns: int = 0
    erratic: bool = False  # The same choices have led to different runs.
    phases: Counter[str] = field(default_factory=Counter)  # Entries.
    exits: Counter[str] = field(default_factory=Counter)  # By trigger.
    tools: Counter[str] = field(default_factory=Counter)  # Successes.
    questions: Counter[str] = field(default_factory=Counter)  # Asked by code, by phase.
    recalls: Counter[str] = field(default_factory=Counter)  # Of earlier visits, by phase.
    decisions: Counter[str] = field(default_factory=Counter)  # By kind: see `decided`.
    repairs: int = 0  # Replies that were mended or sent back.
    toolboxes: dict[str, dict[str, Schema]] = field(default_factory=dict)  # The schemas, by phase.
    shadowed: dict[str, str] = field(default_factory=dict)  # Exit: the one that fired instead.
    doubts: dict[str, str] = field(default_factory=dict)  # Errors that stand-ins may have caused.
    earned: set[str] = field(default_factory=set)  # Exits taken with no verifier overruled.
    failures: dict[str, Counter[str]] = field(default_factory=dict)  # Their texts, by tool.
    lines: set[tuple[str, int]] = field(default_factory=set)  # That tools ran, with their files.
    depth: Counter[str] = field(default_factory=Counter)  # The most of each thing in one run.
    follow_ups: int = 0
    migrations: int = 0
    old_bugs: dict[str, str] = field(default_factory=dict)  # The previous version's, by rule.
    unfinished: bool = False  # The search stopped while it still had things to try.

    def failed(self, tool: str, text: str) -> None:
        why = text.partition("\n")[0].partition(" Received ")[0]
        self.failures.setdefault(tool, Counter())[cut(why, 120)] += 1

    def decided(self, event: Event, fold: Fold) -> None:
        """Count a decision other than an operator's plain one. `fold` is from before the event."""
        kind = ""
        if vars(event).get("to"):  # The child that it is for counts it.
            return
        match event:
            case Said() if event.consents:
                kind = "consent by a message"
            case Decided() if event.arguments or event.after_end:
                kind = "corrected arguments" if event.arguments else "resolved after the end"
            case Decided() if (asked := fold.find(event.pending)) and asked.approver == "owner":
                kind = "consent given" if event.verdict == "approve" else "consent declined"
            case LookedUp():
                kind = f"looked up as {event.found.replace('_', ' ')}"
        self.decisions.update([kind] if kind else [])

    def shown(self, phase: str, tools: Iterable[ToolSpec]) -> None:
        for tool in tools:
            self.toolboxes.setdefault(phase, {})[tool.name] = tool.parameters

    def took(self, route: Route, routes: Sequence[Route], state: Any, overruled: bool) -> None:
        self.exits[route.trigger] += 1
        if not overruled:
            self.earned.add(route.trigger)
        occasion = route.exit.cause, route.exit.signal, route.tool
        for other in routes:
            known = other.trigger in self.exits or other.trigger in self.shadowed
            if not known and (other.exit.cause, other.exit.signal, other.tool) == occasion:
                with suppress(Exception):  # It may rely on the guards before it being false.
                    if other.exit.when is None or other.exit.when(state):
                        self.shadowed[other.trigger] = route.trigger

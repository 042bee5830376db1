"""The scout's measure of coverage: it groups runs that stand alike into situations and areas."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import to_json

from ...tools.state.codec import Json
from ..sim.simulation import Simulation
from .seeds import Trail


class Area(NamedTuple):
    """A coarse group of situations, such as "in `pay`, waiting for an approval"."""

    phase: str
    awaited: Hashable
    revisit: bool
    tools: int  # How many different ones have succeeded in this phase.
    overruled: bool


@dataclass
class Situation:
    """A group of runs that guards are unlikely to tell apart, and what was tried from it.

    Runs share a situation if `area_of` and `details_of` are equal for them.
    """

    trails: dict[bytes, Trail] = field(default_factory=dict)  # By the exact state at their end.
    returns: int = 0
    tried: Counter[str] = field(default_factory=Counter)  # The ways forward, by name.
    played: set[str] = field(default_factory=set)  # The exact steps, as their repr.
    spent: Counter[str] = field(default_factory=Counter)  # Tries that could only repeat them.
    ways: int = 1

    @property
    def trail(self) -> Trail:
        return min(self.trails.values(), key=len)

    def reached(self, trail: Trail, state: Json) -> None:
        """Keep trails to up to four exact states, since a tool may tell them apart."""
        exact = to_json(state)
        if exact in self.trails or len(self.trails) < 4:
            self.trails[exact] = min(self.trails.get(exact, trail), trail, key=len)

    def way_back(self) -> Trail:
        self.returns += 1
        return [*self.trails.values()][self.returns % len(self.trails)]

    @property
    def staleness(self) -> float:
        return (self.tried.total() + self.returns) / self.ways + len(self.trail) / 20


def succeeded(sim: Simulation, phase: str | None = None) -> list[str]:
    calls = (each for each in sim.fold.progress.ledger.history() if phase in (None, each.phase))
    return sorted({each.call.name for each in calls if each.outcome in ("ok", "empty")})


def area_of(sim: Simulation) -> Area:
    fold, held, phase = sim.fold, sim.instruments.held, sim.fold.visit.phase
    kinds = frozenset(pending.kind for pending in fold.pending)
    awaited = sim.request and sim.request.purpose, held[0][0].name if held else None, kinds
    tools = 0 if kinds else len(succeeded(sim, phase))
    return Area(phase, awaited, fold.progress.visits.get(phase, 0) > 1, tools, sim.oracle.overruled)


def details_of(sim: Simulation, words: frozenset[Any]) -> Hashable:
    fold = sim.fold
    queued = frozenset(
        [*sim.oracle.inbox.values(), *(signal.name for signal in fold.commands.signals)]
    )
    workflow = sim.subject.workflow
    phase = workflow.plan.phases.get(fold.visit.phase)
    cap = (workflow.plan.budget | (phase.budget if phase else None)).visits
    visits = min(fold.progress.visits.get(fold.visit.phase, 0), cap or 2)
    counts = visits, sum(fold.progress.rejections.values())
    awaited = tuple(pending.call.name for pending in fold.pending if pending.call)
    return _outline(fold.state, words, 3), *succeeded(sim), queued, counts, awaited


def _outline(value: Any, words: frozenset[Any], depth: int) -> Hashable:
    """What guards tend to care about: flags, counts, sizes, and the constants that they name."""
    if isinstance(value, dict) and depth:
        return tuple(_outline(item, words, depth - 1) for item in list(value.values())[:30])
    if isinstance(value, dict | list):
        return "size", min(len(value), 12)
    if isinstance(value, str):
        return value if value in words else bool(value)
    if type(value) in (int, float):
        below = sum(type(word) is not str and word < value for word in words)
        return max(-1, min(round(value), 12)), below
    return value  # type: ignore[no-any-return]

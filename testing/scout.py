"""A search for the ways through a workflow, which Hypothesis then follows and departs from.

A random walk seldom makes five right moves in a row. So the scout remembers the shortest trail to
each kind of situation that it has met, returns to the least explored, and tries there what it has
not tried. It always makes the same choices, so an exit is never covered or missed by luck.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from ..models import Call
from .hints import Hints, Trail
from .player import Move, Player
from .simulation import Simulation
from .steps import Step
from .values import Dice

WALK = 12  # Moves after the end of a trail.
LONGEST = 60  # Steps in a run.


@dataclass
class Spot:
    trail: Trail
    returns: int = 0
    tried: Counter[str] = field(default_factory=Counter)
    ways: int = 1

    @property
    def staleness(self) -> float:
        return (sum(self.tried.values()) + self.returns) / self.ways + len(self.trail) / 20


class Scout:
    def __init__(self, hints: Hints) -> None:
        self.hints, self.subject = hints, hints.subject
        self.dice = Dice(Random(0).randrange)
        self.steps = 0
        self.busiest: Trail = ()  # The run in which the most different tools succeeded.
        self._most = -1
        self._spots: dict[Hashable, Spot] = {}
        self._areas: defaultdict[Hashable, list[Spot]] = defaultdict(list)
        self._effort: Counter[Hashable] = Counter()
        self._exits: dict[str, Trail] = {}
        self._played: Counter[tuple[int, str]] = Counter()
        self._by_code = [t for p in self.subject.workflow.phases if p.calls for t in p._fixed]

    def follow_guides(self) -> None:
        for trail in list(self.hints.trails):
            self._walk((), list(trail))
        for message in self.hints.messages[:8] if self.subject.guides else ():
            self._walk((), [Step("start", message)], guided=True)

    def explore(self, steps: int) -> None:
        goal = self.steps + steps
        while self.steps < goal:
            self._walk(self._next_trail(), [])

    def trails(self) -> list[Trail]:
        """The shortest to each area, and to each exit."""
        to_areas = (min((s.trail for s in spots), key=len) for spots in self._areas.values())
        return sorted([*to_areas, *(trail[:-1] for trail in self._exits.values())], key=len)

    def _next_trail(self) -> Trail:
        if not self._areas:
            return ()
        taken, routes = self.subject.coverage.earned, self.subject.workflow._routes

        def spent(area: Any) -> float:
            wanted = any(route.trigger not in taken for route in routes.get(area[0], ()))
            return (self._effort[area] + 1) / (3 if wanted else 1)

        area = min(self._areas, key=spent)
        spot = min(self._areas[area], key=lambda spot: spot.staleness)
        self._effort[area] += 1
        spot.returns += 1
        return spot.trail

    def _walk(self, trail: Trail, script: list[Step], guided: bool = False) -> None:
        with Simulation(self.subject) as sim:
            player = Player(self.hints, sim)
            sim.play(trail)
            for step in script:
                self._play(player, [step])
                self._spot(player)
            dull = 0  # Moves since the last that led somewhere new.
            while dull < (LONGEST if guided else WALK // 3) and len(sim.steps) < LONGEST:
                known = len(self._spots)
                if (spot := self._spot(player)) is None:
                    break
                dull = 0 if len(self._spots) > known else dull + 1
                self._play(player, self._choose(player, spot, guided))
            self._spot(player)
            self.steps += len(sim.steps) + 2
            used = len({slot.call.name for slot in sim.fold.calls if slot.outcome == "ok"})
            if used > self._most:
                self.busiest, self._most = tuple(sim.steps), used

    def _choose(self, player: Player, spot: Spot, guided: bool) -> list[Step]:
        moves = player.ways_forward()
        if guided:
            return next(iter(moves.values()))(self.dice)
        if not player.sim.stage.faults and not player.sim.stage.held and self._by_code:
            moves["fail"] = self._failing(next(iter(moves.values())))
        least = min(spot.tried[name] for name in moves)
        name = self.dice.pick([name for name in moves if spot.tried[name] == least])
        spot.tried[name], spot.ways = least + 1, len(moves)
        for _ in range(1 if name == "guide" else 3):
            steps = moves[name](self.dice)
            if not self._played[id(spot), repr(steps)]:
                break
        self._played[id(spot), repr(steps)] += 1
        return steps

    def _failing(self, then: Move) -> Move:
        """Some exits are there only for when the calls that code makes have failed."""
        return lambda dice: [Step("fail", "business", dice.pick(self._by_code)), *then(dice)]

    def _play(self, player: Player, steps: list[Step]) -> None:
        sim, exits = player.sim, self.subject.coverage.exits
        known, before = len(exits), len(self._areas)
        sim.play(steps)
        for trigger in list(exits)[known:]:
            self._exits[trigger] = tuple(sim.steps)
        if len(exits) > known or len(self._areas) > before:
            for call in (arg for step in steps for arg in step.args if isinstance(arg, Call)):
                self.hints.learn_call(call)

    def _spot(self, player: Player) -> Spot | None:
        if player.over:
            return None
        area, details = _situation(player.sim)
        trail = tuple(player.sim.steps)
        spot = self._spots.get((area, details))
        if spot is None:
            spot = self._spots[area, details] = Spot(trail)
            self._areas[area].append(spot)
        spot.trail = min(spot.trail, trail, key=len)
        return spot


def _situation(sim: Simulation) -> tuple[Hashable, Hashable]:
    """Roughly where a run stands, and more exactly."""
    fold, stage = sim.fold, sim.stage
    if not fold.position:
        return ("",), len(stage.faults)
    phase = fold.visit.phase
    awaited = (
        sim.request and sim.request.purpose,
        stage.held[0][0].name if stage.held else None,
        *sorted({pending.kind for pending in fold.pending}),
    )
    area = phase, awaited, min(fold.visits[phase], 2), sim.monitor.overruled
    done = frozenset((call.call.name, call.outcome == "ok") for call in fold.calls)
    queued = *sim.monitor.inbox.values(), *(signal.name for signal in fold.signals)
    counts = min(fold.visits[phase], 12), fold.rejections.total(), len(stage.faults)
    return area, (_outline(fold.state, 3), done, frozenset(queued), counts)


def _outline(value: Any, depth: int) -> Hashable:
    """What guards tend to care about: flags, counts, sizes and short words."""
    if isinstance(value, dict) and depth:
        return tuple(_outline(item, depth - 1) for item in list(value.values())[:30])
    if isinstance(value, dict | list):
        return "size", min(len(value), 12)
    if isinstance(value, str):
        return bool(value)
    if type(value) in (int, float):
        return max(-1, round(value)) if value <= 12 else 12 + len(str(round(value)))
    return value  # type: ignore[no-any-return]

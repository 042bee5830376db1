"""A search for the ways through a workflow, which Hypothesis then follows and departs from.

A random walk seldom makes five right moves in a row. So the scout remembers the shortest trail to
each kind of situation that it has met, returns to the least explored, and tries there what it has
not tried. It always makes the same choices, so what it covers does not depend on a seed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from ..sim.simulation import Simulation
from ..sim.steps import Step
from .chooser import Chooser
from .moves import Player
from .mutations import Departure, batches, calls_of, mishaps, other_arguments, other_data
from .seeds import Hints, Trail
from .situations import Area, Spot, area_of, details_of, succeeded

WALK = 14  # The most moves after the end of a trail,
DULL = 4  # and the most in a row that lead nowhere new.
BATCHES = 40


class Scout:
    def __init__(self, hints: Hints) -> None:
        self.hints, self.subject = hints, hints.subject
        self.chooser = Chooser(self.subject)
        self.steps = 0
        self.busiest: Trail = ()  # The run in which the most different tools succeeded.
        self._most = -1
        self._last_news = 0  # The step at which it met the newest spot.
        self._areas: defaultdict[Area, dict[Hashable, Spot]] = defaultdict(dict)
        self._effort: Counter[Area] = Counter()
        self._to_exits: dict[str, Trail] = {}
        self._to_tools: dict[str, tuple[Trail, int]] = {}  # With the writes of its last step.
        self._words = frozenset([*hints.constants, *hints.pool.ids])
        self._varied: set[str] = set()

    def follow_guides(self) -> None:
        for trail in list(self.hints.trails):
            self._walk((), trail)
        for message in self.hints.messages[:8] if self.subject.guides else ():
            self._walk((), [Step("start", message)], guided=True)

    def explore(self, steps: int, patience: int, enough: Callable[[], bool] = bool) -> None:
        """Take at most `steps` more, and give up after `patience` that bring nothing new."""
        goal, self._last_news = self.steps + steps, self.steps
        while self.steps < min(goal, self._last_news + patience) and not enough():
            self._walk(self._next_trail())
            before = self.steps
            self._vary()
            goal += self.steps - before  # That work is bounded by the number of tools.
            self._last_news = min(self._last_news + self.steps - before, self.steps)

    def _vary(self) -> None:
        """Repeat each tool's first success, and each signal's, with its values at their edges."""
        found: dict[str, Iterator[Departure]] = {}
        for name, (trail, _) in self._to_tools.items():
            if schema := self.subject.coverage.schemas.get(name):
                found[name] = other_arguments(self.hints, trail, name, schema)
        for route in (route for route in self.subject.routes if route.trigger in self._to_exits):
            trail = self._to_exits[route.trigger]
            if signal := route.exit.signal:
                found[route.trigger] = other_data(self.hints, trail, signal)
            elif form := self.subject.workflow.plan.forms.get(route.source):
                # Forms share a name, and the values that count are those that leave the phase.
                found[route.trigger] = other_arguments(
                    self.hints, trail, form.name, form.parameters
                )
        for name in [name for name in found if name not in self._varied]:
            self._varied.add(name)
            for trail, script in list(found[name]):
                self._walk(trail, script, moves=6)

    def shake(self) -> None:
        """Try what luck might not: each fault at each tool, and batches on the way to each exit."""
        for trail, writes in {repr(t): (t, n) for t, n in self._to_tools.values()}.values():
            for kept, script in mishaps(self.hints, trail, writes):
                self._walk(kept, script, moves=3)
        longest = sorted(self._to_exits.values(), key=len, reverse=True)
        larger: dict[str, Departure] = {}
        for kept, script in (each for trail in longest for each in batches(self.hints, trail)):
            larger.setdefault(repr([kept, script[0]]), (kept, script))
        for kept, script in islice(larger.values(), BATCHES):
            self._walk(kept, script, moves=2)

    def trails(self) -> list[Trail]:
        """The shortest to each area, and to the brink of each exit."""
        areas = (min((s.trail for s in spots.values()), key=len) for spots in self._areas.values())
        every = [*areas, *(trail[:-1] for trail in self._to_exits.values())]
        return sorted({repr(trail): trail for trail in every}.values(), key=len)

    def _next_trail(self) -> Trail:
        if not self._areas:
            return ()
        area = min(self._areas, key=lambda area: (self._effort[area] + 1) / self._promise(area))
        spot = min(self._areas[area].values(), key=lambda spot: spot.staleness)
        self._effort[area] += 1
        return spot.way_back()

    def _promise(self, area: Area) -> float:
        """An area in which an exit is missing, and the most has been achieved, gets most."""
        routes, seen = self.subject.workflow.plan.routes, self.subject.coverage
        taken = {route.exit for route in self.subject.routes if route.trigger in seen.earned}
        wanted = any(route.exit not in taken for route in routes.get(area.phase, ()))
        peers = [other.tools for other in self._areas if other.phase == area.phase]
        return (8 if wanted else 1) * (2 if area.tools == max(peers) else 1) / (1 + area.overruled)

    def _walk(
        self, trail: Trail, script: Sequence[Step] = (), moves: int = WALK, guided: bool = False
    ) -> None:
        with Simulation(self.subject) as sim:
            player, dull = Player(self.hints, sim), 0
            sim.play(trail)
            spot = self._spot(player)
            for step in script:
                spot = self._play(player, [step])
            for _ in range(3 * moves if guided else moves):
                if spot is None or dull == DULL * (1 + guided):
                    break
                spot = self._play(player, self.chooser.choose(player, spot, guided))
                dull = 0 if spot and not spot.tried else dull + 1
            self.steps += len(sim.steps) + 2
            if len(succeeded(sim)) > self._most:
                self.busiest, self._most = tuple(sim.steps), len(succeeded(sim))

    def _play(self, player: Player, steps: list[Step]) -> Spot | None:
        sim, seen = player.sim, self.subject.coverage
        known, writes = (len(self._to_exits), len(self._to_tools)), sim.monitor.writes
        sim.play(steps)
        trail = tuple(sim.steps)
        for trigger in seen.exits:
            self._to_exits.setdefault(trigger, trail)
        for tool in succeeded(sim):
            self._to_tools.setdefault(tool, (trail, sim.monitor.writes - writes))
        if known != (len(self._to_exits), len(self._to_tools)):
            for call in (call for step in steps for call in calls_of(step)):
                self.hints.learn_call(call)
        return self._spot(player)

    def _spot(self, player: Player) -> Spot | None:
        if player.over or player.sim.stage.faults:  # A fault that missed would spoil the trail.
            return None
        spots, trail = self._areas[area_of(player.sim)], tuple(player.sim.steps)
        details = details_of(player.sim, self._words)
        if details not in spots:
            spots[details], self._last_news = Spot(), self.steps
        spots[details].reached(trail, player.sim.fold.state)
        return spots[details]

"""The scout builds the corpus: the trails from which Hypothesis starts its examples.

A random walk seldom makes five right moves in a row. So the scout remembers the shortest trail to
each situation that it has met, returns to the least explored, and tries something new there. It
always makes the same choices, so what it covers does not depend on Hypothesis's random seed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from ..sim.simulation import Simulation
from ..sim.steps import Step
from .chooser import Chooser
from .moves import Moves
from .mutations import Mutation, batches, calls_of, other_arguments, other_data, single_faults
from .seeds import Seeds, Trail
from .situations import Area, Situation, area_of, details_of, succeeded

WALK = 14  # The most moves after the end of a trail,
MOST_STALE = 4  # and the most in a row that lead nowhere new.
BATCHES = 40


class Scout:
    """A deterministic, coverage-guided search of one workflow."""

    def __init__(self, seeds: Seeds) -> None:
        self.seeds, self.subject = seeds, seeds.subject
        self.chooser = Chooser(self.subject)
        self.steps = 0
        self.busiest: Trail = ()  # The run in which the most different tools succeeded.
        self._most = -1
        self._last_news = 0  # The step at which it met the newest situation.
        self._areas: defaultdict[Area, dict[Hashable, Situation]] = defaultdict(dict)
        self._effort: Counter[Area] = Counter()
        self._to_exits: dict[str, Trail] = {}
        self._to_tools: dict[str, tuple[Trail, int]] = {}  # With the writes of its last step.
        self._words = frozenset([*seeds.constants, *seeds.pool.ids])
        self._varied: set[str] = set()

    def follow_guides(self) -> None:
        """Play the recorded run, and let the guide models play a run for each message."""
        for trail in list(self.seeds.corpus):
            self._walk((), trail)
        for message in self.seeds.messages[:8] if self.subject.guides else ():
            self._walk((), [Step("start", message)], guided=True)

    def explore(self, steps: int, patience: int, enough: Callable[[], bool] = bool) -> None:
        """Take at most `steps` more, and give up after `patience` that bring nothing new."""
        goal, self._last_news = self.steps + steps, self.steps
        while self.steps < min(goal, self._last_news + patience) and not enough():
            self._walk(self._next_trail())
            before = self.steps
            self._mutate_values()
            goal += self.steps - before  # That work is bounded by the number of tools.
            self._last_news = min(self._last_news + self.steps - before, self.steps)

    def _mutate_values(self) -> None:
        """Replay the first success of each tool and signal, with edge values as its input."""
        found: dict[str, Iterator[Mutation]] = {}
        for name, (trail, _) in self._to_tools.items():
            if schema := self.subject.coverage.schemas.get(name):
                found[name] = other_arguments(self.seeds, trail, name, schema)
        for route in (route for route in self.subject.routes if route.trigger in self._to_exits):
            trail = self._to_exits[route.trigger]
            if signal := route.exit.signal:
                found[route.trigger] = other_data(self.seeds, trail, signal)
            elif form := self.subject.workflow.plan.forms.get(route.source):
                # Forms share a name, and the values that count are those that leave the phase.
                found[route.trigger] = other_arguments(
                    self.seeds, trail, form.name, form.parameters
                )
        for name in [name for name in found if name not in self._varied]:
            self._varied.add(name)
            for trail, tail in list(found[name]):
                self._walk(trail, tail, length=6)

    def mutate(self) -> None:
        """Try each fault at each tool, and an extra call in each reply on the way to an exit."""
        for trail, writes in {repr(t): (t, n) for t, n in self._to_tools.values()}.values():
            for kept, tail in single_faults(self.seeds, trail, writes):
                self._walk(kept, tail, length=3)
        longest = sorted(self._to_exits.values(), key=len, reverse=True)
        larger: dict[str, Mutation] = {}
        for kept, tail in (each for trail in longest for each in batches(self.seeds, trail)):
            larger.setdefault(repr([kept, tail[0]]), (kept, tail))
        for kept, tail in islice(larger.values(), BATCHES):
            self._walk(kept, tail, length=2)

    def corpus(self) -> list[Trail]:
        """The shortest trail to each area, and one that stops a step short of each exit."""
        areas = (
            min((s.trail for s in situations.values()), key=len)
            for situations in self._areas.values()
        )
        every = [*areas, *(trail[:-1] for trail in self._to_exits.values())]
        return sorted({repr(trail): trail for trail in every}.values(), key=len)

    def _next_trail(self) -> Trail:
        if not self._areas:
            return ()
        area = min(self._areas, key=lambda area: (self._effort[area] + 1) / self._promise(area))
        situation = min(self._areas[area].values(), key=lambda situation: situation.staleness)
        self._effort[area] += 1
        return situation.way_back()

    def _promise(self, area: Area) -> float:
        """An area's weight: higher if its phase has an untaken exit, or most tools worked."""
        routes, seen = self.subject.workflow.plan.routes, self.subject.coverage
        taken = {route.exit for route in self.subject.routes if route.trigger in seen.earned}
        wanted = any(route.exit not in taken for route in routes.get(area.phase, ()))
        peers = [other.tools for other in self._areas if other.phase == area.phase]
        return (8 if wanted else 1) * (2 if area.tools == max(peers) else 1) / (1 + area.overruled)

    def _walk(
        self, trail: Trail, tail: Sequence[Step] = (), length: int = WALK, guided: bool = False
    ) -> None:
        """Play one run: the trail, then the tail, then up to `length` moves of the chooser's."""
        with Simulation(self.subject) as sim:
            moves, stale = Moves(self.seeds, sim), 0
            sim.play(trail)
            situation = self._situation(moves)
            for step in tail:
                situation = self._play(moves, [step])
            for _ in range(3 * length if guided else length):
                if situation is None or stale == MOST_STALE * (1 + guided):
                    break
                situation = self._play(moves, self.chooser.choose(moves, situation, guided))
                stale = 0 if situation and not situation.tried else stale + 1
            self.steps += len(sim.steps) + 2
            if len(succeeded(sim)) > self._most:
                self.busiest, self._most = tuple(sim.steps), len(succeeded(sim))

    def _play(self, moves: Moves, steps: list[Step]) -> Situation | None:
        sim, seen = moves.sim, self.subject.coverage
        known, writes = (len(self._to_exits), len(self._to_tools)), sim.oracle.writes
        sim.play(steps)
        trail = tuple(sim.steps)
        for trigger in seen.exits:
            self._to_exits.setdefault(trigger, trail)
        for tool in succeeded(sim):
            self._to_tools.setdefault(tool, (trail, sim.oracle.writes - writes))
        if known != (len(self._to_exits), len(self._to_tools)):
            for call in (call for step in steps for call in calls_of(step)):
                self.seeds.learn_call(call)
        return self._situation(moves)

    def _situation(self, moves: Moves) -> Situation | None:
        if moves.over or moves.sim.instruments.faults:  # An unused fault would fire on replay.
            return None
        situations, trail = self._areas[area_of(moves.sim)], tuple(moves.sim.steps)
        details = details_of(moves.sim, self._words)
        if details not in situations:
            situations[details], self._last_news = Situation(), self.steps
        situations[details].reached(trail, moves.sim.fold.state)
        return situations[details]

"""The scout: a coverage-guided search for trails that break something.

A random walk seldom makes five right moves in a row. So the scout keeps the shortest trail to each
feature, and shares its time between four ways of using them:

- Extend: replay a trail and go on. On entering a phase it may borrow the rest of a trail that got
  from there to a goal, which is how one errand gets followed by another.
- Combine: after each setup, such as a change of customer, try each errand.
- Vary: for each goal, trim its trail, and then try each mutation at each step, one at a time.
- Havoc: change or interrupt a trail at a few random places.

The same seed gives the same search.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import islice, product
from random import Random

from ..sim.simulation import Simulation
from ..sim.steps import Step
from .chooser import Chooser
from .corpus import Corpus, Played, Trail
from .features import Area, Errand, Goal, Setup, Shapes
from .moves import Moves
from .mutations import Mutation, Mutator, calls_of, mishaps, odd_values, shorter, valid_elsewhere
from .seeds import Seeds
from .walk import Interruption, Tail, Walk

MOVES = 10  # The most after the end of a trail,
MOST_STALE = 4  # and the most in a row that lead nowhere new.
EVENTS_A_STEP = 6  # A step after which code does much by itself counts as several.
ROUNDS = 4  # Of the same errand in a row, to pass a limit on a sum or a count.
# Of the steps.
SHARES = {"extend": 7, "combine": 5, "havoc": 3, "trim": 4, "valid": 6, "odd": 2, "mishap": 2}
_MUTATORS: dict[str, Mutator] = {"valid": valid_elsewhere, "odd": odd_values, "mishap": mishaps}
_INTERRUPTIONS: list[Interruption] = [Moves.forward] * 5
_INTERRUPTIONS += [Moves.interrupt, Moves.break_tool, Moves.break_process, Moves.misbehave]
Job = Callable[[], object]


class Scout:
    """The search of one workflow. `focus` is a phase that deserves more of its time."""

    def __init__(self, seeds: Seeds, seed: int = 0, focus: str = "") -> None:
        self.seeds, self.subject, self.focus = seeds, seeds.subject, focus
        self.corpus, self.shapes, self.chooser = Corpus(), Shapes(seeds), Chooser(Random(seed))
        self.dice = self.chooser.dice
        self.steps = self.last_news = 0
        self.busiest: tuple[Step, ...] = ()  # The run in which the most different tools succeeded.
        self._most = -1
        self._goals: list[Goal] = []
        self._setups: list[Setup] = []
        self._errands: list[Errand] = []
        self._spent, self._lent = Counter[str](), Counter[Hashable]()
        self._jobs = defaultdict[str, deque[Iterator[Job]]](deque)  # By kind.
        self._tried: set[str] = set()

    def follow(self, trails: Iterable[Trail] = ()) -> Iterator[None]:
        """Play these and the recorded runs, and let the guides play a run for each message."""
        given = [*self.seeds.corpus, *([load] for load in self.seeds.loads)]
        for trail in (*trails, *([*map(Played, steps)] for steps in given)):
            self._walk((), trail, moves=2)
            yield
        for message in self.seeds.messages[:8] if self.subject.guides else ():
            self._walk((), [Played(Step("start", message))], 3 * MOVES, guided=True)
            yield

    def search(self) -> Iterator[None]:
        """It goes on for ever, and yields after each run."""
        while True:
            kinds = ["extend", *["havoc"] * bool(self._goals), *filter(self._jobs.get, self._jobs)]
            kind, before = min(kinds, key=lambda k: self._spent[k] / SHARES[k]), self.steps
            if kind == "extend":
                self._walk(self.corpus.pick(self._promise), (), MOVES)
            elif kind == "havoc":
                self._havoc()
            elif job := next(self._jobs[kind][0], None):
                self._jobs[kind].rotate(-1)
                job()
            else:
                self._jobs[kind].popleft()
            self._spent[kind] += self.steps - before
            yield

    @property
    def has_plans(self) -> bool:
        """Whether some goal's trail has yet to be varied."""
        return any(self._jobs.values())

    def _walk(self, head: Trail, tail: Tail, moves: int, guided: bool = False) -> None:
        with Simulation(self.subject) as sim:
            walk, stale = Walk(self.seeds, self.shapes, self.corpus, sim, self._on_news), 0
            walk.replay(head)
            walk.follow(tail, self.dice)
            for _ in range(moves):
                if walk.over or stale >= MOST_STALE * (1 + guided):
                    break
                news = walk.news
                if not guided and walk.arrived and (rest := self._borrow(walk)):
                    walk.follow(rest, self.dice)
                else:
                    self.chooser.move(walk, guided)
                stale = 0 if walk.news > news else stale + 1
            self.steps += max(len(sim.steps), len(sim.oracle.log) // EVENTS_A_STEP) + 2
            if (tools := len({tool for tool, _ in sim.oracle.results})) > self._most:
                self.busiest, self._most = tuple(sim.steps), tools

    def _on_news(self, features: list[Hashable], trail: Trail) -> None:
        self.last_news = self.steps
        for goal in {each.name: each for each in features if isinstance(each, Goal)}.values():
            self._goals.append(goal)
            self._jobs["trim"].append(self._trims(goal))
            if goal.name in self.subject.tools:
                self._jobs["mishap"].appendleft(self._first_tries(goal.name, trail))
        for setup in [each for each in features if isinstance(each, Setup)][:1]:
            self._setups.append(setup)
            self._jobs["combine"].append(self._combinations([setup], [*self._errands]))
        for errand in (each for each in features if isinstance(each, Errand)):
            self._errands.append(errand)
            self._jobs["combine"].append(self._combinations([*self._setups], [errand]))
        if any(isinstance(f, Goal) and (f.detail == "ok" or ">" in f.name) for f in features):
            for call in calls_of(trail[-1].step):
                self.seeds.learn_call(call)

    def _promise(self, area: Area) -> float:
        """An area's weight: higher if its phase has an exit that no run has taken."""
        routes, seen = self.subject.routes, self.subject.coverage
        taken = {route.exit for route in routes if route.trigger in seen.earned}
        wanted = any(r.source == area.place and r.exit not in taken for r in routes)
        return (8 if wanted else 1) * (10 if area.place == self.focus else 1) / (1 + area.overruled)

    # Extend.

    def _borrow(self, walk: Walk) -> Tail:
        """Half the time, the rest of a trail that entered this phase and went on to a goal."""
        if not self._goals or self.dice.one_in(2):
            return ()
        area, found = walk.features.area, []
        for goal in (self.dice.pick(self._goals) for _ in range(30)):
            trail = self.corpus.best[goal].trail
            if arrivals := [at for at, p in enumerate(trail) if p.first and p.place == area.place]:
                found.append((goal, trail, self.dice.pick(arrivals)))
        if not found:
            return ()
        goal, trail, at = min(
            found, key=lambda f: (self._lent[area, f[0]] + 1) / (1 + 4 * f[0].final)
        )
        self._lent[area, goal] += 1
        whole = (*walk.trail, *trail[at:])
        return self._varied(whole, len(walk.trail), self.dice.below(2), valid_elsewhere)

    def _varied(self, trail: Trail, start: int, changes: int, mutator: Mutator) -> list[Played]:
        """The trail from `start`, with up to so many of its steps replaced."""
        tail = [*trail[start:]]
        for place in (start + self.dice.below(len(tail)) for _ in range(changes)):
            if found := [*mutator(self.seeds, trail, place)]:
                tail[place - start] = trail[place]._replace(step=self.dice.pick(found).steps[0])
        return tail

    # Combine.

    def _combinations(self, setups: list[Setup], errands: list[Errand]) -> Iterator[Job]:
        """An errand that this run has already done is done again, with the same values."""
        for setup, errand in sorted(product(setups, errands), key=lambda p: p[0].name != p[1].name):
            head, area = self.corpus.best[setup].trail, self.corpus.best[setup].area
            trail = self.corpus.best[errand].trail
            own = [at for at, played in enumerate(head) if played[:2] == trail[-1][:2]]
            trail = head[: own[-1] + 1] if own else trail
            here = [at for at, p in enumerate(trail) if area and p.first and p.place == area.place]
            if here and self._is_new("combine", [p.step for p in (*head, *trail[here[-1] :])]):
                rounds = ROUNDS if setup.name == errand.name else 1
                yield partial(self._walk, head, trail[here[-1] :] * rounds, 2)

    # Vary.

    def _trims(self, goal: Goal) -> Iterator[Job]:
        for _ in range(3):
            trail = self.corpus.best[goal].trail
            for short in islice(self._untried("trim", shorter(trail), len(trail)), 6):
                yield partial(self._walk, (), short, 0)
                if self.corpus.best[goal].trail is not trail:
                    break
        for kind in _MUTATORS:
            self._jobs[kind].append(self._mutations(goal, kind))

    def _first_tries(self, tool: str, trail: Trail) -> Iterator[Job]:
        """Two runs for a tool that has just done something new, made before its trail is trimmed.

        One finds out which of its fields are free text. In the other it fails after its effect, to
        show whether a retry repeats that effect.
        """
        place, last = len(trail) - 1, trail[-1].step
        if (probe := self.seeds.misfits.probe(last)) != last:
            yield partial(self._walk, *_applied(trail, Mutation(place, [probe])), 0)
        lost = Step("fail", "transient", tool, after=True)
        yield partial(self._walk, *_applied(trail, Mutation(place, [lost, last])), 2)

    def _untried(self, kind: str, trails: Iterable[Trail], below: int) -> Iterator[Trail]:
        return (t for t in trails if len(t) < below and self._is_new(kind, [p.step for p in t]))

    def _is_new(self, *what: object) -> bool:
        count = len(self._tried)
        self._tried.add(repr(what))
        return len(self._tried) > count

    def _mutations(self, goal: Goal, kind: str) -> Iterator[Job]:
        """Later steps come first. The same change is not tried twice on the way to one tool."""
        trail = self.corpus.best[goal].trail
        places = [*reversed(range(len(trail)))][: None if goal.final else 2]
        for place in places:
            played = trail[place]
            nth = sum(each.first and each.place == played.place for each in trail[: place + 1])
            for mutation in _MUTATORS[kind](self.seeds, trail, place):
                way = goal if goal.anew and kind == "valid" else goal.name
                if self._is_new(way, played.place, nth, played.step.name, mutation.steps):
                    yield partial(self._walk, *_applied(trail, mutation), 3)
                    if kind == "valid" and played[:2] in (each[:2] for each in trail[:place]):
                        yield partial(self._walk, (), _everywhere(trail, mutation), 3)

    # Havoc.

    def _havoc(self) -> None:
        goal = max((self.dice.pick(self._goals) for _ in range(3)), key=lambda goal: goal.final)
        entries = [each for area in self.corpus.areas.values() for each in area]
        other = self.dice.pick(entries) if entries and self.dice.one_in(3) else None
        trail = (other or self.corpus.best[goal]).trail
        start = self.dice.below(len(trail))
        mutator = self.dice.pick([valid_elsewhere, valid_elsewhere, odd_values])
        tail: list[Played | Interruption] = [
            *self._varied(trail, start, self.dice.below(3), mutator)
        ]
        for at in (0, *[self.dice.below(len(tail))] * self.dice.one_in(3)):
            tail[at:at] = [self.dice.pick(_INTERRUPTIONS)] * self.dice.pick((1, 1, 2, 3))
        self._walk(trail[:start], tail, 4)


def _applied(trail: Trail, mutation: Mutation) -> tuple[Trail, Tail]:
    place, steps = mutation
    changed = [trail[place]._replace(step=step) for step in steps]
    return trail[:place], [*changed, *trail[place + 1 :]]


def _everywhere(trail: Trail, mutation: Mutation) -> Tail:
    """A step that the trail takes more than once changes in the same way each time."""
    old, new = trail[mutation.place].step, mutation.steps[0]
    return [played._replace(step=new) if played.step == old else played for played in trail]

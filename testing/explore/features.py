"""The search's measure of coverage: what is worth noting about a run's latest step.

A feature is any hashable fact, such as "this branch of this tool ran". A trail that shows a new one
is kept. The rarer kinds are *goals*, whose trails are also trimmed, varied and reused.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from ...fsm import events as ev
from ...phases import events as turn
from ...phases.exit import ENDS
from ...tools.state.patch import Patch
from ..oracle.guarantees import RunOracle
from ..sim.simulation import Simulation
from ..sim.steps import arguments_of
from ..sim.tracing import instructions
from .seeds import Seeds

MOST_TEXTS = 6  # Different values of one field that count as different.


class Goal(NamedTuple):
    """A feature that takes some doing."""

    name: str  # Of the tool or the exit.
    detail: Hashable
    final: bool = False  # It has an effect or ends the run, so every earlier value may matter.
    anew: bool = False  # Changes that were tried on another way to this name are tried again.


class Errand(NamedTuple):
    """A feature at which a job gets done: an effect, or else an exit back to an earlier phase."""

    name: str


class Setup(NamedTuple):
    """A feature that could trip up a later errand, such as a payment of only part of a sum."""

    name: str
    detail: Hashable


class Area(NamedTuple):
    """A coarse group of situations, such as "in `pay`, waiting for an approval"."""

    place: str
    awaited: Hashable
    revisit: bool
    effects: int
    era: str
    overruled: bool


class Shapes:
    """Reduces a state to what code tends to care about: flags, counts, and a few of its texts."""

    def __init__(self, seeds: Seeds) -> None:
        self._numbers = sorted({each for each in seeds.constants if not isinstance(each, str)})
        self._words = {each for each in seeds.constants if isinstance(each, str)}
        self.most = max([3, *(n for n in self._numbers if n <= 20)])  # A guard may count to it.
        self._texts = defaultdict[str, set[str]](set)

    def of(self, value: Any, path: str = "") -> Iterator[tuple[str, Hashable]]:
        if isinstance(value, BaseModel) and path.count(".") < 3:
            for name, each in value:
                yield from self.of(each, f"{path}.{name}")
        elif isinstance(value, dict | list | set | tuple):
            yield path, min(len(value), self.most)
        elif type(value) in (int, float):
            yield path, (max(-1, min(value, self.most)) // 1, sum(n < value for n in self._numbers))
        else:
            text, known = str(value), self._texts[path]
            known.update([text] if len(known) < MOST_TEXTS else [])
            yield path, text if text in known or text in self._words else bool(value)


class Features:
    """Follows one run."""

    def __init__(self, seeds: Seeds, shapes: Shapes, sim: Simulation) -> None:
        self.seeds, self.shapes, self.sim = seeds, shapes, sim
        self.idle = False  # The latest step changed nothing, as far as can be seen.
        self._done = False  # The latest step has finished an errand.
        self.situation: Hashable = None  # Runs that share one are likely to go on alike.
        self._read, self._exit, self._heard, self._effects = 0, "", -1, 0
        self._counts = Counter[str]()
        self._past: dict[Hashable, None] = {}  # What has happened that may bear on a later call.
        self._set: dict[tuple[RunOracle, str], int] = {}  # When a field was, by the path's length.
        self._arguments: dict[str, str] = {}  # Of each tool's last call.
        self._given: dict[str, int] = {}  # The example of each tool or signal, since an effect.
        self._written: dict[tuple[RunOracle, str], str] = {}  # Each field's last change, in order.
        self._stale: dict[tuple[RunOracle, str], str] = {}  # Fields, and what changed under them.

    def since_last(self) -> list[Hashable]:
        sim = self.sim
        log, self._read = sim.oracle.log[self._read :], len(sim.oracle.log)
        self._done = False
        found: list[Hashable] = [f for entry in log for f in self._of_event(*entry)]
        self.idle = all(_is_idle(entry.event) for entry in log)
        for tool, branches in sim.branches.items():
            calls = (e.event for e in log if e.tool == tool and isinstance(e.event, turn.Called))
            effect = not all(call.idempotent for call in calls)
            found += [Goal(tool, branch, effect) for branch in sorted(branches)]
        return [*found, *self._of_state(sim.focus)] if sim.fold.position else found

    @property
    def area(self) -> Area:
        sim, fold = self.sim, self.sim.focus.fold
        held = [each.what.name for each in sim.instruments.held[:1]]
        waits = sorted({pending.kind for pending in sim.fold.pending})
        awaited = sim.request and sim.request.purpose, *held, *waits
        again = fold.progress.visits.get(fold.visit.phase, 0) > 1
        where = sim.focus.place, awaited, again, min(self._effects, 2)
        return Area(*where, sim.oracle.era, sim.oracle.overruled)

    def _of_event(self, event: turn.Event | str, run: RunOracle, tool: str) -> Iterator[Hashable]:
        era = self.sim.oracle.era
        match event:
            case ev.Moved():
                name, ends = run.member.prefix + event.exit, event.to in ENDS and not run.parent
                self._counts[name] += 1
                yield Goal(name, (era, self.sim.oracle.overruled), ends)
                yield from ((name, min(self._counts[name], 2)), (self._exit, name))
                self._exit, self._heard = name, -1
                self._past |= {name: None} if event.cause != "turn" else {}
                for _, path, _ in event.patch:
                    self._set.pop((run, str(path[0])), None)
                order, source = run.fold.path, event.exit.partition(">")[0]
                back = source in order and event.to in order[: order.index(source) + 1]
                if back and event.cause == "turn" and not self._done:
                    yield from self._of_errand(name, run)
            case turn.Returned():
                yield from self._of_result(event, run, tool)
            case ev.Signalled():
                self._given[event.name] = _place_in(self.seeds.examples[event.name], event.data)
            case ev.Said():
                self._heard = _place_in(self.seeds.messages, event.text)
            case (
                ev.Decided() | turn.Verified() | ev.Heard() | ev.ChildRested() | turn.Interrupted()
            ):
                named = ("verdict", "name", "status", "cause")
                what = event.type, bool(vars(event).get("reasons")), *map(vars(event).get, named)
                self._past[what] = None
                yield self._exit, what
                yield from self._of_changes(vars(event).get("patch", ()), run)

    def _of_result(self, result: turn.Returned, run: RunOracle, tool: str) -> Iterator[Hashable]:
        state = run.fold.progress.calls[result.key]
        if result.key in run.injected:
            self._past[tool, "failed"] = None
            yield tool, result.kind, "injected"
            return
        again = self._arguments.get(tool) == state.call.arguments
        example = _place_in(self.seeds.examples[tool][:12], arguments_of(state.call))
        self._arguments[tool] = state.call.arguments
        yield from (
            Goal(tool, result.kind),
            (tool, result.kind, example),
            (tool, result.kind, again),
        )
        if result.kind != "ok" or (state.idempotent and not result.patch):
            return
        self.seeds.misfits.learn(arguments_of(state.call))
        self._counts[tool] += 1
        self._given[tool] = example
        if not state.idempotent:
            self._effects += 1
            yield Goal(tool, (min(self._counts[tool], 2), self.sim.oracle.era), True)
            yield from ((tool, "after", earlier) for earlier in self._past)
            yield from self._of_errand(tool, run)
        yield from self._of_changes(result.patch, run)
        self._past[tool] = None

    def _of_errand(self, name: str, run: RunOracle) -> Iterator[Hashable]:
        yield Errand(name)
        yield from (Setup(name, each) for each in self._given.items())
        for (whose, field), changed in self._stale.items():
            if whose is run and (run, field) in self._set:
                yield Goal(name, (field, changed), final=True, anew=True)
        self._given, self._done = {}, True

    def _of_changes(self, patch: Patch, run: RunOracle) -> Iterator[Hashable]:
        """A field that was set after another may rest on it, and is stale once that changes."""
        for field in sorted({str(path[0]) for _, path, _ in patch}):
            key, change = (run, field), repr([each for each in patch if each[1][0] == field])
            if self._written.get(key, change) != change:
                order = [*self._written]
                for later in (each for each in order[order.index(key) + 1 :] if each in self._set):
                    self._stale[later] = field
                    yield Setup(field, later[1])
            self._written.pop(key, None)
            self._stale.pop(key, None)
            self._written[key], self._set[key] = change, len(run.fold.path)

    def _of_state(self, run: RunOracle) -> Iterator[Hashable]:
        area, path, sim = self.area, run.fold.path, self.sim
        if not run.is_current:
            yield area, run.fold.position
            return
        state = run.state
        # A field that was set before the previous visit here belongs to an earlier errand.
        earlier = max((at for at, name in enumerate(path[:-1], 1) if name == path[-1]), default=0)
        last = [f for (whose, f), at in self._set.items() if whose is run and at <= earlier]
        flags = tuple(bool(value) for value in run.fold.state.values())
        queued = {*run.inbox.values(), *(each.name for each in run.fold.commands.signals)}
        signals = frozenset(queued & {*sim.subject.signals})
        calls = tuple((p.call.name, p.approver) for p in sim.fold.pending if p.call)
        waiting = area.awaited, self._heard, signals, calls[:2]
        self.situation = (
            area.place,
            waiting,
            flags,
            min(sum(run.fold.progress.rejections.values()), 5),
        )
        yield from (area, self.situation, (area.place, "unread", "said" in queued))
        yield area.place, "visit", min(path.count(path[-1]), self.shapes.most)
        yield from ((area.place, area.era, "left over", field) for field in last)
        yield from ((area.place, area.era, *shape) for shape in self.shapes.of(state))
        for route in run.member.routes.get(run.fold.visit.phase, ()):
            if route.exit.when:
                yield route.trigger, frozenset(instructions(route.exit.when, state))


def _place_in(items: list[Any], item: Any) -> int:
    return items.index(item) if item in items else len(items)


def _is_idle(event: turn.Event | str) -> bool:
    match event:
        case turn.Called():
            return event.idempotent
        case turn.Returned():
            return not event.patch
    return isinstance(event, turn.Asked | turn.Replied | turn.Refused)

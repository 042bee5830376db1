"""The corpus: for each feature, the shortest trail that shows it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..sim.steps import Step
from .features import Area, Goal


class Played(NamedTuple):
    """A step, with where it was taken."""

    step: Step
    place: str = ""  # The phase. With none, it may be taken anywhere.
    first: bool = False  # Of its visit.
    idle: bool = False  # It seemed to change nothing.


Trail = tuple[Played, ...]  # The steps of one run, from its start.


@dataclass(eq=False)
class Entry:
    """A trail that is the shortest to at least one feature."""

    trail: Trail
    area: Area | None  # None if the run cannot go on from there.
    features: int = 0
    picks: float = 0  # How often it was gone on from. A goal starts below zero.


class Corpus:
    """The entries, grouped by area so that a crowded area gets no more time than a rare one."""

    def __init__(self) -> None:
        self.best: dict[Hashable, Entry] = {}
        self.areas = defaultdict[Area, list[Entry]](list)
        self._effort = Counter[Area]()

    def offer(
        self, trail: Trail, area: Area | None, features: Iterable[Hashable]
    ) -> list[Hashable]:
        """Keep the trail if it is new or shorter, and give the features that were new."""
        entry, new, picks = Entry(trail, area), [], []
        for feature in features:
            old = self.best.get(feature)
            if old and len(old.trail) <= len(trail):
                continue
            self.best[feature], entry.features = entry, entry.features + 1
            picks.append(old.picks if old else -2 * isinstance(feature, Goal))
            if not old:
                new.append(feature)
                continue
            old.features -= 1
            if not old.features and old.area:
                self.areas[old.area].remove(old)
        if entry.features and area:
            entry.picks = min(picks)
            self.areas[area].append(entry)
        return new

    def pick(self, promise: Callable[[Area], float]) -> Trail:
        """The least used entry of the area that has had least of its share."""

        def cost(entry: Entry) -> float:
            return entry.picks + len(entry.trail) / 15

        best = {area: min(map(cost, entries)) for area, entries in self.areas.items() if entries}
        if not best:
            return ()
        area = min(best, key=lambda a: (self._effort[a] + 1) * (3 + best[a]) / promise(a))
        entry = min(reversed(self.areas[area]), key=cost)
        self._effort[area] += 1
        entry.picks += 1
        return entry.trail

    def trails(self) -> list[tuple[Step, ...]]:
        """For Hypothesis: the shortest to each area, and those that stop a step short of a goal."""
        areas = (min((e.trail for e in each), key=len) for each in self.areas.values() if each)
        goals = (e.trail[:-1] for f, e in self.best.items() if isinstance(f, Goal))
        every = [tuple(played.step for played in trail) for trail in (*areas, *goals)]
        return sorted({repr(trail): trail for trail in every}.values(), key=len)

"""`Walk`: one simulated run of the search, whose every step is offered to the corpus."""

from collections.abc import Callable, Hashable, Sequence

from ..generate.values import Dice
from ..sim.simulation import Simulation
from ..sim.steps import Step
from .corpus import Corpus, Played, Trail
from .features import Features, Shapes
from .moves import Moves
from .seeds import Seeds

Interruption = Callable[[Moves, Dice], list[Step]]
Tail = Sequence[Played | Interruption]  # Steps to take again, and moves to make between them.
LONGEST = 70  # Steps.


class Walk:
    """It replays the head of a trail, follows a tail as far as it still fits, and takes moves."""

    def __init__(
        self,
        seeds: Seeds,
        shapes: Shapes,
        corpus: Corpus,
        sim: Simulation,
        on_news: Callable[[list[Hashable], Trail], None],
    ) -> None:
        self.corpus, self.sim, self.on_news = corpus, sim, on_news
        self.moves, self.features = Moves(seeds, sim), Features(seeds, shapes, sim)
        self.trail: Trail = ()
        self.news = 0  # How many of its steps found something new.
        self._visit: object = None  # In which the last step was taken.

    @property
    def over(self) -> bool:
        return self.moves.over or len(self.trail) >= LONGEST

    @property
    def arrived(self) -> bool:
        """Whether no step has been taken in the present visit."""
        return self.sim.focus.fold.visit is not self._visit

    def replay(self, head: Trail) -> None:
        for played in head:
            self._visit = self.sim.focus.fold.visit
            self.sim.play([self.moves.plausible(played.step)])
        self.trail = head
        self.features.since_last()

    def take(self, steps: Sequence[Step]) -> None:
        sim = self.sim
        for step in steps:
            place, first, count = sim.focus.place, self.arrived, len(sim.steps)
            visit = sim.focus.fold.visit
            sim.play([self.moves.plausible(step)])
            if len(sim.steps) == count or sim.void:
                continue
            found, self._visit = self.features.since_last(), visit
            idle = self.features.idle and step.name == "reply"
            self.trail += (Played(sim.steps[-1], place, first, idle),)
            if sim.instruments.faults or sim.store.fault:  # It would strike whatever came next.
                continue
            area = None if self.over else self.features.area
            if new := self.corpus.offer(self.trail, area, found):
                self.news += 1
                self.on_news(new, self.trail)

    def follow(self, tail: Tail, dice: Dice) -> None:
        """If the run has gone another way, skip to where it is. If it lags, try a step again."""
        left, last = [*tail], None
        while left and not self.over:
            here, item = self.sim.focus.place, left[0]
            if not isinstance(item, Played):
                self.take(item(self.moves, dice))
            elif item.place in ("", here):
                self._take_when_due(item, dice)
                last = item
            elif self._clear_the_way(dice):
                continue
            elif last and last.place == here:
                left, last = [last._replace(place=""), *left], None
                continue
            else:
                ahead = (i for i, e in enumerate(left) if isinstance(e, Played) and e.place == here)
                left = left[next(ahead, len(left)) :]
                continue
            del left[0]

    def _take_when_due(self, item: Played, dice: Dice) -> None:
        if item.place and item.step.name == "reply" and not self.sim.request:
            self._clear_the_way(dice)
        self.take([item.step])

    def _clear_the_way(self, dice: Dice) -> bool:
        """Answer what the run waits for, which the trail did not meet. False if that is nothing."""
        ways, count = self.moves.ways_forward(), len(self.trail)
        asks = any(pending.kind == "question" for pending in self.sim.fold.pending)
        usual = ("release", "resolve", "approve", "accept", *["send"] * asks)
        if name := next((name for name in usual if name in ways), None):
            self.take(ways[name](dice))
        return len(self.trail) > count

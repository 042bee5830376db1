"""Chooses the scout's next move."""

from collections import Counter
from functools import partial
from random import Random

from ..generate.values import Dice
from ..sim.steps import Step
from ..subject import Subject
from .moves import Moves
from .situations import Situation

_DETOURS = ("batch", "talk", "stall", "reject", "refuse", "send", "fail", "expire")


class Chooser:
    """The scout's policy: it prefers the move that was tried least in this situation."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.dice = subject, Dice(Random(0).randrange)
        anywhere = [route for route in subject.routes if route.exit in subject.workflow.exits]
        self._detours = {*_DETOURS, *(f"call {route.tool}" for route in anywhere)}
        self._detours |= {f"signal {route.exit.signal}" for route in anywhere}
        self._tried: Counter[tuple[str, str]] = Counter()  # By phase and way.
        self._last: tuple[str, list[Step]] = "", []

    def choose(self, moves: Moves, situation: Situation, guided: bool) -> list[Step]:
        ways, phase = moves.ways_forward(), moves.sim.fold.visit.phase
        if tools := self._tools_ahead(moves):
            ways["fail"] = partial(_failing, moves, tools)
        name, steps = self._last
        # Repeat a move that led somewhere new: a guard may need, say, three calls of one tool.
        again = not situation.tried and name in ways and not guided and self.dice.one_in(2)
        if not again:
            costs = {name: self._cost(phase, situation, name) for name in ways}
            best = [name for name in ways if costs[name] == min(costs.values())]
            name = next(iter(ways)) if guided else self.dice.pick(best)
        if not again or self.dice.one_in(2):
            draws = (ways[name](self.dice) for _ in range(1 if name == "guide" else 4))
            steps = next((s for s in draws if repr(s) not in situation.played), list[Step]())
            situation.spent.update([] if steps else [name])
            steps = steps or ways[name](self.dice)
        situation.played.add(repr(steps))
        situation.tried[name] += 1
        self._tried[phase, name] += 1
        situation.ways, self._last = len(ways), (name, steps)
        return steps

    def _cost(self, phase: str, situation: Situation, name: str) -> float:
        """The least tried comes first, and a tool that has never succeeded gets more tries."""
        tries = situation.tried[name] + 2 * situation.spent[name]
        if name in self._detours:
            return tries + 0.5 + min(self._tried[phase, name] / 2, 2)
        tool = name.removeprefix("call ")
        unproven = tool in self.subject.coverage.schemas and not self.subject.coverage.tools[tool]
        return tries / 3 - 0.1 if unproven else tries

    def _tools_ahead(self, moves: Moves) -> list[str]:
        """The tools that code may call next. Some exits fire only when one of them fails."""
        workflow, here = self.subject.workflow, moves.sim.fold.visit.phase
        near = {here or workflow.phases[0].name, *(route.exit.to for route in moves.routes)}
        return [t for p in workflow.phases if p.calls and p.name in near for t in p.static_tools]


def _failing(moves: Moves, tools: list[str], dice: Dice) -> list[Step]:
    return [Step("fail", "business", dice.pick(tools)), *moves.forward(dice)]

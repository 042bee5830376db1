"""Which way the scout goes from where it stands."""

from collections import Counter
from functools import partial
from random import Random

from ..generate.values import Dice
from ..sim.steps import Step
from ..subject import Subject
from .moves import Player
from .situations import Spot

_DETOURS = ("batch", "talk", "stall", "reject", "refuse", "send", "fail", "expire")


class Chooser:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.dice = subject, Dice(Random(0).randrange)
        anywhere = [route for route in subject.routes if route.exit in subject.workflow.exits]
        self._detours = {*_DETOURS, *(f"call {route.tool}" for route in anywhere)}
        self._detours |= {f"signal {route.exit.signal}" for route in anywhere}
        self._tried: Counter[tuple[str, str]] = Counter()  # By phase and way.
        self._last: tuple[str, list[Step]] = "", []

    def choose(self, player: Player, spot: Spot, guided: bool) -> list[Step]:
        moves, phase = player.ways_forward(), player.sim.fold.visit.phase
        if tools := self._tools_ahead(player):
            moves["fail"] = partial(_failing, player, tools)
        name, steps = self._last
        # What has just led somewhere new may do so again, as when a guard counts.
        again = not spot.tried and name in moves and not guided and self.dice.one_in(2)
        if not again:
            costs = {name: self._cost(phase, spot, name) for name in moves}
            best = [name for name in moves if costs[name] == min(costs.values())]
            name = next(iter(moves)) if guided else self.dice.pick(best)
        if not again or self.dice.one_in(2):
            draws = (moves[name](self.dice) for _ in range(1 if name == "guide" else 4))
            steps = next((s for s in draws if repr(s) not in spot.played), list[Step]())
            spot.spent.update([] if steps else [name])
            steps = steps or moves[name](self.dice)
        spot.played.add(repr(steps))
        spot.tried[name] += 1
        self._tried[phase, name] += 1
        spot.ways, self._last = len(moves), (name, steps)
        return steps

    def _cost(self, phase: str, spot: Spot, name: str) -> float:
        """The least tried comes first, and a tool that has never succeeded gets more tries."""
        tries = spot.tried[name] + 2 * spot.spent[name]
        if name in self._detours:
            return tries + 0.5 + min(self._tried[phase, name] / 2, 2)
        tool = name.removeprefix("call ")
        unproven = tool in self.subject.coverage.schemas and not self.subject.coverage.tools[tool]
        return tries / 3 - 0.1 if unproven else tries

    def _tools_ahead(self, player: Player) -> list[str]:
        """Those that code may call next. Some exits are there only for when they fail."""
        workflow, here = self.subject.workflow, player.sim.fold.visit.phase
        near = {here or workflow.phases[0].name, *(route.exit.to for route in player.routes)}
        return [t for p in workflow.phases if p.calls and p.name in near for t in p.static_tools]


def _failing(player: Player, tools: list[str], dice: Dice) -> list[Step]:
    return [Step("fail", "business", dice.pick(tools)), *player.forward(dice)]

"""Chooses a walk's next move."""

import math
from collections import Counter
from collections.abc import Hashable
from functools import partial
from random import Random

from ..generate.values import Dice
from ..sim.steps import Step
from .moves import Move, Moves
from .walk import Walk

RARE_TRIES = 10  # In each phase.
_DETOURS = ("batch", "stall", "reject", "refuse", "fail", "expire", "upgrade")


class Chooser:
    """It prefers what is untried in this situation, and what has led somewhere in this phase."""

    def __init__(self, random: Random) -> None:
        self.random, self.dice = random, Dice(random.randrange)
        self._here = Counter[tuple[Hashable, str]]()  # Tries, by situation and way.
        self._counts = Counter[tuple[str, str, str]]()  # By phase, way, and what came of it.
        self._lucky: tuple[str, list[Step]] = "", []  # The last move, if it found something.

    def move(self, walk: Walk, guided: bool = False) -> None:
        ways, place = _ways(walk.moves), walk.sim.focus.place
        rare = walk.moves.rarities().items()
        ways |= {name: way for name, way in rare if self._counts[place, name, "try"] < RARE_TRIES}
        name, steps = self._lucky
        # Repeat a move that led somewhere new: a guard may need, say, three calls of one tool.
        if guided or name not in ways or not self.dice.one_in(3):
            weights = [self._weight(walk, each) for each in ways]
            name, steps = (
                next(iter(ways)) if guided else self.random.choices([*ways], weights)[0],
                [],
            )
        steps = steps if steps and self.dice.one_in(2) else ways[name](self.dice)
        self._here[walk.features.situation, name] += 1
        news = walk.news
        walk.take(steps)
        came = {"try": True, "news": walk.news > news, "idle": walk.features.idle, "end": walk.over}
        self._counts.update((place, name, what) for what, holds in came.items() if holds)
        self._lucky = (name, steps) if came["news"] else ("", [])

    def _weight(self, walk: Walk, name: str) -> float:
        place, seen = walk.sim.focus.place, walk.sim.subject.coverage
        tries, news, idle, end = (
            self._counts[place, name, w] for w in ("try", "news", "idle", "end")
        )
        weight = (1 + 3 * news) / (3 + tries) + 0.1
        weight *= (1.05 - end / (tries + 0.5)) * (1.2 - idle / (tries + 2))
        tool = name.removeprefix("call ").removeprefix("hand on ")
        if tool in seen.toolboxes.get(place, ()) and not seen.tools[tool]:
            weight *= 3
        weight /= 3 if name in _DETOURS else 1
        return weight / math.pow(1 + self._here[walk.features.situation, name], 1.5)


def _ways(moves: Moves) -> dict[str, Move]:
    """The ways forward. Some exits fire only when a call that code makes fails."""
    run, ways = moves.sim.focus, moves.ways_forward()
    near = {run.fold.visit.phase or run.workflow.phases[0].name, *(r.exit.to for r in moves.routes)}
    tools = [t for p in run.workflow.phases if p.calls and p.name in near for t in p.static_tools]
    return ways | ({"fail": partial(_failing, moves, tools)} if tools else {}) | _hand_ons(moves)


def _hand_ons(moves: Moves) -> dict[str, Move]:
    """A tool that has never worked may need an id that the latest result gave out."""
    sim, worked = moves.sim, moves.subject.coverage.tools
    if not (sim.request and sim.oracle.results and (ids := sim.oracle.results[-1][1])):
        return {}
    untried = (tool for tool in sim.request.tools if not worked[tool.name])
    return {
        f"hand on {tool.name}": partial(moves.call_with, tool, ids)
        for tool in untried
        if tool.parameters.get("required")
    }


def _failing(moves: Moves, tools: list[str], dice: Dice) -> list[Step]:
    return [Step("fail", "business", dice.pick(tools)), *moves.forward(dice)]

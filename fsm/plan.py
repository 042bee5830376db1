"""The table of a workflow's moves, and the `transitions` machine that makes them.

Every exit is one trigger from one phase, with its guard as the condition. The workflow's own
exits come first in every phase but the one that they lead to. The runtime, the diagrams and the
test kit all read this table.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from transitions import Machine

from ..phases import Exit, Phase
from ..phases.exit import ENDS as ENDS
from ..phases.exit import Route


def routes(phase: Phase, shared: Sequence[Exit]) -> tuple[Route, ...]:
    table = []
    triggers, tools = Counter[str](), Counter[str]()
    for exit in [*(e for e in shared if e.to != phase.name), *phase.exits]:
        trigger = _numbered(f"{phase.name}>{exit.to}", triggers, "#")
        tool = "go_to_" + re.sub(r"[^A-Za-z0-9_-]", "_", exit.to)[:50]
        tool = _numbered(tool, tools, "_") if exit.offer else ""
        table.append(Route(trigger, phase.name, exit, tool))
    return tuple(table)


def _numbered(name: str, used: Counter[str], mark: str) -> str:
    used[name] += 1
    return name if used[name] == 1 else f"{name}{mark}{used[name]}"


def build(table: dict[str, tuple[Route, ...]]) -> Machine:
    # With auto_transitions, to_done() would skip every guard.
    machine = Machine(
        model=None, states=[*table, *ENDS], initial=next(iter(table)), auto_transitions=False
    )
    for route in (route for row in table.values() for route in row):
        guard = partial(_holds, route.exit.when) if route.exit.when else None
        machine.add_transition(route.trigger, route.source, route.exit.to, conditions=guard)
    return machine


def _holds(guard: Callable[[Any], object], state: Any) -> bool:
    return bool(guard(state))  # transitions compares with == True.


def fire(machine: Machine, route: Route, state: Any) -> bool:
    """Whether the machine makes this move. Only the journal remembers where a run stands."""
    return bool(machine.events[route.trigger].trigger(SimpleNamespace(state=route.source), state))

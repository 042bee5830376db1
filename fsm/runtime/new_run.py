"""The first events of a new run: a start, a follow-up or a fork."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from ...phases.events import Asked, Event, Replied
from ...tools.state.codec import Json
from .. import events as ev
from ..errors import CommandError
from ..fold import Fold
from ..migrate import current_state
from ..workflow import Workflow


def new_id(workflow: str, owner: str | None = None, key: str | None = None) -> str:
    if key is None:
        return secrets.token_hex(10)
    return hashlib.sha256(to_json([owner, workflow, key])).hexdigest()[:32]


def first_state(
    workflow: Workflow, given: BaseModel | Mapping[str, Any] | None, before: Fold | None
) -> Json:
    codec, kept = workflow._codec, {}
    if before:
        old = codec.load(current_state(workflow, before))
        kept = {name: getattr(old, name) for name in workflow.keeps}
    if isinstance(given, BaseModel):
        given = {name: v for name, v in given if name not in kept or name in given.model_fields_set}
    return codec.store(codec.build({**kept, **(given or {})}))


def format_of(workflow: Workflow) -> int:
    """The oldest journal format that suits the workflow, so that older workers can share it."""
    answers = any(route.exit.replied for row in workflow._routes.values() for route in row)
    return 2 if answers or any(p.question or p.sees_earlier for p in workflow.phases) else 1


def secret_fields(workflow: Workflow) -> tuple[str, ...]:
    tools = [tool for phase in workflow.phases for tool in phase._fixed.values()]
    arguments = {name for tool in tools for name in tool.secret_names}
    return tuple(sorted(arguments.union(workflow._codec.secrets)))


def fork_point(run_id: str, lines: list[str], step: int, *, before_wait: bool) -> list[Event]:
    """The events up to the turn after `step`, or up to a rest before it, to answer it anew."""
    fold, events, rest = Fold(run_id), [ev.decode(line) for line in lines], None
    for position, event in enumerate(events):
        turn = fold.visit.turn
        if fold.usage.steps == step and not fold.busy and not (turn and turn.open) and position:
            if isinstance(event, Asked | Replied):
                return events[: rest if before_wait and rest else position]
            if isinstance(event, ev.Rested):
                rest = rest or position
        fold.apply(event)
    if rest is None:
        last = max(fold.usage.steps - 1, 0)
        raise CommandError(f"Run {run_id} has no turn after step {step}. Fork it at 0 to {last}.")
    return events[:rest]

"""The first events of a new run: a start, a follow-up or a fork."""

import hashlib
import secrets
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from ...models import Message
from ...phases.events import Asked, Event, Replied
from ...phases.files import references
from ...tools.state.codec import Json, storable
from ...tools.text import cut
from .. import events as ev
from ..errors import CommandError
from ..fold import Fold
from ..migrate import current_state
from ..workflow import Workflow
from .inputs import check_labels


def new_id(workflow: str, owner: str | None = None, key: str | None = None) -> str:
    if key is None:
        return secrets.token_hex(10)
    return hashlib.sha256(to_json([owner, workflow, key])).hexdigest()[:32]


def is_keyed(run_id: str) -> bool:
    return len(run_id) == 32


def started(
    workflow: Workflow,
    talk: list[Message],
    state: BaseModel | Mapping[str, Any] | None,
    owner: str | None,
    options: Mapping[str, Any],
    labels: Mapping[str, str],
    before: Fold | None,
) -> ev.Started:
    """A run's first event. `before` is the run that it follows, and inherits from.

    `talk` is the caller's history, and then the first message.
    """
    plan, options = workflow.plan, {**(before.options if before else {}), **options}
    tools = [tool for phase in workflow.phases for tool in phase.static_tools.values()]
    *earlier, first = [*(before.progress.conversation.messages if before else []), *talk]
    notifies = "on_rest" in plan.hooks
    has_files = first.files or any(message.files for message in earlier)
    consents = any("owner" in tool.approvers for tool in tools)
    return ev.Started(
        format=3 if has_files or notifies or consents else _format(workflow),
        workflow=workflow.name,
        version=workflow.version,
        phase=workflow.phases[0].name,
        message=first.content,
        files=references(first.files),
        state=_first_state(workflow, state, before),
        owner=owner,
        options=storable(to_jsonable_python(options), "The options"),
        labels=check_labels({**(before.labels if before else {}), **check_labels(labels)}),
        after=before.id if before else None,
        conversation=tuple(earlier),
        notifies=notifies,
        secrets=tuple(sorted({*plan.codec.secrets}.union(*(t.secret_names for t in tools)))),
        hidden=tuple(before.secrets.values) if before else (),
    )


def _first_state(
    workflow: Workflow, given: BaseModel | Mapping[str, Any] | None, before: Fold | None
) -> Json:
    codec, kept = workflow.plan.codec, {}
    if before:
        old = codec.load(current_state(workflow, before))
        kept = {name: getattr(old, name) for name in workflow.keeps}
    if isinstance(given, BaseModel):
        given = {name: v for name, v in given if name not in kept or name in given.model_fields_set}
    return codec.store(codec.build({**kept, **(given or {})}))


def _format(workflow: Workflow) -> int:
    """The oldest journal format that suits the workflow, so that older workers can share it."""
    answers = any(route.exit.replied for route in workflow.plan.all_routes)
    return 2 if answers or any(p.question or p.sees_earlier for p in workflow.phases) else 1


def fork_point(run_id: str, events: list[Event], step: int, *, before_wait: bool) -> list[Event]:
    """The events up to the turn after `step`, or up to a rest before it, to answer it anew."""
    fold, rest = Fold.of(run_id), None
    for position, event in enumerate(events):
        busy = fold.progress.busy or (fold.visit.turn and fold.visit.turn.open)
        if fold.usage.steps == step and not busy and position:
            if isinstance(event, Asked | Replied):
                return events[: rest if before_wait and rest else position]
            if isinstance(event, ev.Rested):
                rest = rest or position
        fold.apply(event)
    if rest is None and step < fold.usage.steps and fold.children.all:
        why = "its children were at work then, and their runs cannot be shared"
        raise CommandError(f"Run {run_id} cannot be forked at step {step}: {why}. {_turns(events)}")
    if rest is None:
        last = max(fold.usage.steps - 1, 0)
        raise CommandError(f"Run {run_id} has no turn after step {step}. Fork it at 0 to {last}.")
    return events[:rest]


def _turns(events: list[Event]) -> str:
    """Where a run with children can be forked. Their steps count among its own."""
    fold, steps = Fold.of(""), dict[str, None]()
    for event in events:
        if isinstance(event, Asked | Replied):
            steps[str(fold.usage.steps)] = None
        fold.apply(event)
    return f"Fork it at one of: {cut(', '.join(steps), 200)}."

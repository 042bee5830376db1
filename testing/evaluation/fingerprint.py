"""The key of a trial's runs. A resumed evaluation reuses a run only if its key is the same."""

import hashlib
import json
from typing import Any

from pydantic_core import to_jsonable_python

from ...fsm import Workflow
from ...models import Model
from ...phases import Phase
from .cases import Case, action_of


def digest(*parts: Any) -> str:
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def of_case(case: Case) -> str:
    """Expectations are left out: when they change, the stored runs are scored again."""
    return digest(case.name, case.options, case.first_state, [*map(action_of, case.turns)])


def of_model(model: object) -> str:
    if not isinstance(model, Model):
        return ""
    # Public text, such as the server's address. Numbers and lists may change as it is used.
    public = {k: v for k, v in vars(model).items() if isinstance(v, str) and not k.startswith("_")}
    return digest(type(model).__name__, model.name, public, getattr(model, "_settings", None))


def of_workflow(workflow: Workflow) -> str:
    """Covers what can be read without running it. The bodies of its functions are not covered."""
    exits = [
        (route.trigger, route.exit.cause, route.exit.offer)
        for routes in workflow.plan.routes.values()
        for route in routes
    ]
    phases = [_of_phase(workflow, phase) for phase in workflow.phases]
    return digest(workflow.name, workflow.version, workflow.plan.budget, phases, exits)


def _of_phase(workflow: Workflow, phase: Phase) -> list[Any]:
    tools = [(t.name, t.description, t.parameters) for t in workflow.plan.tools(phase).values()]
    given = (phase.name, phase.prompt, phase.view, phase.examples, phase.budget, phase.asks_user)
    return [*(part for part in given if not callable(part)), tools, of_model(phase.model)]

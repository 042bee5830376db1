"""The workflows under test: the one that was given, its children, and its previous version."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..fsm import Workflow
from ..models import Model
from ..phases.exit import Route
from ..tools import Tool

_OFFLINE = ("scripted", "phasegate")  # Providers whose models make no network call.


@dataclass(eq=False)
class Member:
    """One of them. Reports put `prefix` before its phases and exits, as in "worker/pay>done"."""

    workflow: Workflow
    prefix: str = ""
    model: Model | None = None  # Its own or its parent's.
    outdated: bool = False  # It is, or is below, the previous version.
    callees: dict[tuple[str, str], "Member"] = field(default_factory=dict)  # By phase and tool.
    opened: dict[str, dict[str, Tool]] = field(default_factory=dict)  # Each phase's, once known.
    instrumented: Workflow = field(init=False)

    @cached_property
    def routes(self) -> dict[str, tuple[Route, ...]]:
        """By the phase's own name, with the prefix on each trigger and source."""
        return {
            phase: tuple(
                replace(r, trigger=self.prefix + r.trigger, source=self.prefix + phase) for r in row
            )
            for phase, row in self.workflow.plan.routes.items()
        }

    @cached_property
    def state_schema(self) -> dict[str, Any]:
        return dict(self.workflow.state.model_json_schema(by_alias=False))

    def own_guide(self, phase: str) -> Model | None:
        """The phase's model, if it is offline or scripted."""
        model = self.workflow.plan.phases[phase].model or self.model
        return model if isinstance(model, Model) and model.provider in _OFFLINE else None

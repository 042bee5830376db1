"""`Plan`: a workflow as the engine uses it, with the `transitions` machine that makes its moves."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from inspect import iscoroutine
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from transitions import Machine

from ..models import Model
from ..models.messages import legal_name
from ..phases import Budget, Exit, Phase, Reviewer
from ..phases.child import ChildTool
from ..phases.exit import ENDS, ModelSource, Route
from ..phases.form import form
from ..tools import Tool
from ..tools.state.codec import Codec
from .hooks import overridden

if TYPE_CHECKING:
    from .workflow import Workflow

DEFAULT_BUDGET = Budget(steps=50)


class Plan:
    """What is derived from a workflow, once. The runtime, the diagrams and the test kit share it.

    `routes` is the table of moves: for each phase, its exits in the order in which they are tried.
    """

    def __init__(self, workflow: "Workflow") -> None:
        self.phases = {phase.name: phase for phase in workflow.phases}
        self.routes = {phase.name: _routes(phase, workflow.exits) for phase in workflow.phases}
        self.all_routes = [route for row in self.routes.values() for route in row]
        self.signals = sorted({route.exit.signal for route in self.all_routes if route.exit.signal})
        self.codec = Codec(workflow.state, workflow.invariants)
        self.budget = DEFAULT_BUDGET | workflow.budget
        self.hooks = overridden(workflow.hooks)

    @cached_property
    def machine(self) -> Machine:
        """Each route is one trigger, whose condition is the exit's guard."""
        states = [*self.phases, *ENDS]
        # With auto_transitions, to_done() would skip every guard.
        machine = Machine(model=None, states=states, initial=states[0], auto_transitions=False)
        for route in self.all_routes:
            guard = partial(_holds, route.exit.when) if route.exit.when else None
            machine.add_transition(route.trigger, route.source, route.exit.to, conditions=guard)
        return machine

    def allows(self, route: Route, state: Any) -> bool:
        """Whether the machine's conditions for this move hold. Nothing is triggered."""
        conditions = self._transition(route.source, route.trigger).conditions
        return all(each.func(state) == each.target for each in conditions)

    def target(self, source: str, trigger: str) -> str:
        """Where the machine would arrive. Nothing is triggered."""
        return str(self._transition(source, trigger).dest)

    def _transition(self, source: str, trigger: str) -> Any:
        return self.machine.events[trigger].transitions[source][0]

    def move(self, source: str, trigger: str, state: Any) -> str | None:
        """Trigger a move, and say where the machine arrived. None if it refused."""
        run = SimpleNamespace(state=source)  # Between moves, the journal holds where a run stands.
        return str(run.state) if self.machine.events[trigger].trigger(run, state) else None

    @cached_property
    def forms(self) -> dict[str, Tool]:
        """The `fill_in` of each phase that has one."""
        return {name: form(self.codec, p.fills) for name, p in self.phases.items() if p.fills}

    def tools(self, phase: Phase) -> dict[str, Tool]:
        """Those of the phase's tools that are known without the deps."""
        own = self.forms.get(phase.name)
        return phase.static_tools | ({own.name: own} if own else {})

    @cached_property
    def children(self) -> list[tuple[str, ChildTool]]:
        """The workflows among those tools, each with its phase."""
        tools = [(p.name, tool) for p in self.phases.values() for tool in p.static_tools.values()]
        return [(phase, tool) for phase, tool in tools if isinstance(tool, ChildTool)]

    @cached_property
    def depth(self) -> int:
        """How many levels of children it has, less any that come from the deps."""
        return max((1 + tool.workflow.plan.depth for _, tool in self.children), default=0)

    @cached_property
    def may_have_children(self) -> bool:
        return bool(self.children) or any(callable(p.tools) for p in self.phases.values())

    def family(self, model: Model | None) -> Iterator[tuple["Plan", Model | None]]:
        """This plan and those of its `children` at any depth, each with its default model."""
        yield self, model
        for child in dict.fromkeys(tool.workflow for _, tool in self.children):
            yield from child.plan.family(child.model or model)

    def model_sources(self, phase: Phase, default: Model | None) -> Iterator[ModelSource]:
        """Whatever the phase asks: for its turns, its summaries and its reviews."""
        yield (phase.model or default) if phase.uses_model else None
        yield phase.summariser
        verifiers = (route.exit.verify for route in self.routes[phase.name])
        yield from (each.model for each in verifiers if isinstance(each, Reviewer))

    def models(self, default: Model | None, phases: Sequence[Phase] | None = None) -> list[Model]:
        """The models of these phases or of all, each once, less any that come from the deps."""
        phases = [*self.phases.values()] if phases is None else phases
        sources = (source for phase in phases for source in self.model_sources(phase, default))
        return [*{id(each): each for each in sources if isinstance(each, Model)}.values()]


def _routes(phase: Phase, shared: Sequence[Exit]) -> tuple[Route, ...]:
    """The workflow's own exits come first, in every phase but the one that they lead to."""
    table = []
    triggers, tools = Counter[str](), Counter[str]()
    for exit in [*(e for e in shared if e.to != phase.name), *phase.exits]:
        trigger = _numbered(f"{phase.name}>{exit.to}", triggers, "#")
        tool = _numbered(f"go_to_{legal_name(exit.to)[:50]}", tools, "_") if exit.offer else ""
        table.append(Route(trigger, phase.name, exit, tool))
    return tuple(table)


def _numbered(name: str, used: Counter[str], mark: str) -> str:
    used[name] += 1
    return name if used[name] == 1 else f"{name}{mark}{used[name]}"


def _holds(guard: Callable[[Any], object], state: Any) -> bool:
    if iscoroutine(answer := guard(state)):
        raise TypeError("a guard must be a plain function, not async")
    return bool(answer)  # transitions compares with == True.

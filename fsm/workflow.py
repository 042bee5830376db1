"""`Workflow`, as its author writes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, cast

from pydantic import BaseModel
from transitions import Machine
from typing_extensions import TypeVar

from ..models import Model
from ..phases import Budget, Exit, Phase
from ..tools import Tool
from ..tools.state.codec import Json
from .hooks import Hooks
from .plan import Plan
from .tree.tool import child_tool
from .validate import validate

if TYPE_CHECKING:
    from .run import Run

State = TypeVar("State", bound=BaseModel, default=Any, covariant=True)
Output = TypeVar("Output", default=Any, covariant=True)


class NoState(BaseModel, defer_build=True):
    """The state of a workflow that names none."""


@dataclass(frozen=True, eq=False)
class Workflow(Generic[State, Output]):
    """The definition of an agent: its phases, its state and its limits.

    A mistake in it raises `WorkflowError` at once.

    Args:
        name: Runs are stored under it, so it should not change.
        state: A pydantic model: the data that tools change and guards read.
        phases: A run begins in the first, and ends in `done` or `gave_up`.
        budget: Limits on a run. It has 50 steps unless this says otherwise.
        exits: Exits that apply in every phase, before the phase's own.
        invariants: Functions of the state that must hold after every change.
        output: From the final state to `Run.output`.
        keeps: Fields that a follow-up run inherits.
        deps: What tools get as `ctx.deps`, or a function `(options, owner)` that returns a
            context manager for it, async or not, which is opened each time that a run is driven.
        model: The model to use if the controller is given none.
        version: Raise it when stored runs no longer fit, and add a migration.
        migrations: For each old version, a function `(state, phase) -> (state, phase)` that
            brings a stored run, its state a plain dict, to the next.
        hooks: The app's own code around messages, requests, calls and rests.
        means_yes: A function of a message's text that says whether it counts as the owner's
            consent, for channels with no buttons. Without it, no message does.
    """

    name: str
    state: type[State] = cast(Any, NoState)  # noqa: RUF009
    phases: Sequence[Phase] = ()
    _: KW_ONLY
    budget: Budget | None = None
    exits: Sequence[Exit] = ()
    invariants: Sequence[Callable[[Any], object]] = ()
    output: Callable[[State], Output] | None = None
    keeps: Sequence[str] = ()
    deps: Any = None
    model: Model | None = None
    version: int = 1
    migrations: Mapping[int, Callable[[Json, str], tuple[Json, str]]] = field(default_factory=dict)
    hooks: Hooks | None = None
    means_yes: Callable[[str], object] | None = None

    def __post_init__(self) -> None:
        validate(self)

    def __repr__(self) -> str:
        return f"<Workflow {self.name}: {', '.join(phase.name for phase in self.phases)}>"

    def as_tool(
        self,
        description: str | None = None,
        name: str | None = None,
        then: "Callable[[Any, Run[State, Output]], object] | None" = None,
    ) -> Tool:
        """This workflow as a tool of another, with one parameter, `message`.

        A call is a child run, and its result is the child's output or else its message. Calls of
        one turn run in parallel. A child that names no model, deps or hooks has its parent's.

        Args:
            description: What the parent's model is told that it does.
            name: What the model calls it. By default the workflow's name.
            then: A function `(state, child)` that may change the parent's state, given the `Run`
                of a child that has completed. It is called in the order of the calls.
        """
        return child_tool(self, description, name, then)

    def _repr_markdown_(self) -> str:
        """A notebook shows the workflow's diagram."""
        from ..diagrams.graph import graph
        from ..diagrams.mermaid import mermaid

        return f"```mermaid\n{mermaid(graph(self))}```"

    @cached_property
    def plan(self) -> Plan:
        """The workflow as the engine uses it. It is not part of the public API."""
        return Plan(self)

    @property
    def machine(self) -> Machine:
        """The `transitions` machine that makes every move."""
        return self.plan.machine

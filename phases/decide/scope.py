"""A phase bound to one drive of one run: its tools, its models and its limits."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ...models import Model, ToolSpec, Usage
from ...tools import Context, Tool, WorkflowError
from ...tools.state.codec import Codec, Json
from ..budget import Budget, Halt
from ..exit import ModelSource, Route
from ..files import loaded
from ..fold.progress import WHOLE_RUN, Progress
from ..phase import Phase


class SetupError(WorkflowError):
    """The controller lacks something that the workflow needs. The run pauses until it has it."""


class Scope:
    """All that a phase's decisions and work can see: its definition, the deps and the fold."""

    def __init__(
        self,
        phase: Phase,
        progress: Progress,
        *,
        routes: Sequence[Route],
        allows: Callable[[Route, Any], bool],
        codec: Codec,
        budget: Budget,
        model: Model | None,
        deps: Any,
        form: Tool | None,
        hooks: Mapping[str, Callable[..., Any]],
        files: Mapping[str, bytes],
        ended: dict[str, Any],
    ) -> None:
        """The driver fills the last two before work starts.

        `files` has the bytes of the run's files by digest, and `ended` children's runs by call.
        """
        self.phase, self.progress, self.routes, self.codec = phase, progress, routes, codec
        self.deps, self._allows, self._budget, self._model = deps, allows, budget, model
        self.form, self.hooks, self.files, self.ended = form, hooks, files, ended
        self.tools = phase.toolbox(deps) | ({form.name: form} if form else {})
        self.offers = {route.tool: route for route in routes if route.exit.offer}
        self._secrets = set(codec.secrets).union(
            *[tool.secret_names for tool in self.tools.values()]
        )
        self._loaded: tuple[Json | None, Any] = None, None

    @property
    def state(self) -> Any:
        """The typed state, for code that only reads it."""
        if self._loaded[0] is not self.progress.state:
            self._loaded = self.progress.state, self.codec.load(self.progress.state)
        return self._loaded[1]

    def holds(self, route: Route) -> bool:
        """Whether the exit's guard holds. Asking moves nothing."""
        return self._allows(route, self.state)

    def context(
        self, state: Json, key: str, now: float, report: Callable[[str], object] = str
    ) -> Context[Any]:
        run_id, owner, said = self.progress.id, self.progress.owner, self.progress.conversation.said
        typed, when = self.codec.load(state), datetime.fromtimestamp(now, UTC)
        files = loaded(self.progress.conversation.files, self.files) if self.files else ()
        key = f"{run_id}-{key}"
        return Context(typed, self.deps, run_id, owner, key, said, when, files, report)

    @cached_property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(ToolSpec(t.name, t.description, t.parameters) for t in self.tools.values())

    @property
    def new_secrets(self) -> tuple[str, ...]:
        return tuple(sorted(self._secrets - self.progress.secret_names))

    @cached_property
    def offer_specs(self) -> tuple[ToolSpec, ...]:
        bare = {"type": "object", "properties": {}}
        return tuple(ToolSpec(name, r.exit.offer or "", bare) for name, r in self.offers.items())

    def model(self, source: ModelSource = None) -> Model:
        found = (s(self.deps) if callable(s) else s for s in (source, self.phase.model))
        model = next(filter(None, found), self._model)
        if model is None:
            raise SetupError(f"Phase {self.phase.name!r} has no model. Pass model= or --model.")
        if any(budget.cost is not None for budget, _ in self.all_limits):
            require_price(model)
        return model

    @property
    def limits(self) -> tuple[tuple[Budget, Usage], tuple[Budget, Usage]]:
        """The run's budget and the visit's, each with what has been spent of it."""
        progress, given = self.progress, self.progress.budgets
        own = (self.phase.budget or _UNLIMITED) | given.get(self.phase.name)
        return (self._budget | given.get(WHOLE_RUN), progress.usage), (own, progress.visit.usage)

    @property
    def all_limits(self) -> tuple[tuple[Budget, Usage], ...]:
        """`limits` and, in a child run, its allowance."""
        allowance = self.progress.allowance
        return (*self.limits, (allowance, self.progress.usage)) if allowance else self.limits

    def overrun(self, *, new_turn: bool = False) -> Halt | None:
        (whole, run), (own, visit) = self.limits
        if spent := whole.spent(run, new_turn=new_turn):
            return Halt("budget", f"The run's budget is spent: {spent}.")
        if spent := own.spent(visit, new_turn=new_turn):
            return Halt("phase_budget", f"The budget of {self.phase.name} is spent: {spent}.")
        if (allowance := self.progress.allowance) and allowance.spent(run, new_turn=new_turn):
            return Halt("allowance", "It has spent its share of its parent's budget.")
        return None

    def seconds_left(self) -> float | None:
        return self.left("seconds")

    def left(self, name: str) -> float | None:
        """How much may still be spent of "steps", "tokens", "cost" or "seconds", if limited."""
        limits = [(getattr(budget, name), usage) for budget, usage in self.all_limits]
        return min((n - getattr(u, name) for n, u in limits if n is not None), default=None)


_UNLIMITED = Budget()


def require_price(model: Model) -> None:
    if model.cost(Usage(input_tokens=1)) is None:
        raise SetupError(
            f"There is a cost limit, but no price is known for the model {model.name!r}. Give it "
            "price=(input, output) in dollars a million tokens, or install the 'prices' extra."
        )

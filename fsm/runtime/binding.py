"""`Binding`: a workflow with the deps and the model for one drive of one run."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from ...models import Model
from ...phases.decide.scope import Scope, SetupError
from ...phases.events import Event
from ...phases.exit import ENDS
from ...tools.text import explain, trace
from ..decide import Decision, on_error
from ..events import Moved, Rested
from ..fold import Fold
from ..workflow import Workflow
from .deps import opener, source_of


class Binding:
    """The driver's way into the core: it opens the deps, and gives each decision its `Scope`."""

    def __init__(self, workflow: Workflow, fold: Fold, model: Model | None, deps: Any) -> None:
        self.workflow, self.plan, self.fold = workflow, workflow.plan, fold
        self.deps, self.must_open = source_of(workflow, deps)
        self.model = model or workflow.model
        self.files: dict[str, bytes] = {}  # By digest. The driver reads them in.
        self._scopes: dict[str, Scope] = {}
        self.arrive: Callable[[], object] = lambda: None  # Triggers the move to an end.

    async def open(self, stack: AsyncExitStack) -> Rested | None:
        """Open the deps, or say why the run must pause."""
        if not self.must_open:
            return None
        try:
            manager = opener(self.deps, self.fold.options, self.fold.owner)
            self.deps = await stack.enter_async_context(manager)
        except Exception as error:
            reason = f"The workflow's deps could not be opened: {explain(error)}"
            return Rested(status="paused", cause="setup", reason=reason, traceback=trace(error))
        self.must_open = False
        return None

    @property
    def scope(self) -> Scope:
        name, plan = self.fold.visit.phase, self.plan
        if name not in self._scopes:
            try:
                self._scopes[name] = Scope(
                    plan.phases[name],
                    self.fold.progress,
                    routes=plan.routes[name],
                    allows=plan.allows,
                    codec=plan.codec,
                    budget=plan.budget,
                    model=self.model,
                    deps=self.deps,
                    form=plan.forms.get(name),
                    hooks=plan.hooks,
                    files=self.files,
                )
            except Exception as error:
                raise SetupError(f"The deps gave no tools for {name}: {explain(error)}") from error
        return self._scopes[name]

    def decide(self, now: float, *, move: bool = True) -> Event | None:
        """The next event. If it is a move, the machine makes it, unless `move` is off."""
        barred: list[str] = []
        try:
            while True:
                event = Decision(self.workflow, self.scope, self.fold, now, barred).next()
                if not (move and isinstance(event, Moved)) or self._trigger(event):
                    return event
                barred.append(event.exit)
        except Exception as error:
            return on_error(self.fold, error)

    def _trigger(self, event: Moved) -> bool:
        """A command can still turn a run back from an end, so that move fires once it is stored."""
        source, state = self.fold.visit.phase, self.scope.state
        to: str | None = self.plan.target(source, event.exit)
        if to in ENDS:
            self.arrive = partial(self.plan.move, source, event.exit, state)
        else:
            to = self.plan.move(source, event.exit, state)
        event.to = to or event.to
        return bool(to)

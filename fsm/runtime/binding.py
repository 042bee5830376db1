"""A workflow bound to one drive of one run, with its deps open."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from typing import Any

from ...models import Model
from ...phases.decide.scope import Scope, SetupError
from ...phases.events import Event, Intent, Result
from ...phases.perform.performers import perform
from ...tools.state.codec import Json
from ...tools.text import explain, trace
from ..decide import Decision, on_error
from ..events import Rested
from ..fold import Fold
from ..plan import fire
from ..workflow import Workflow


class Engine:
    def __init__(self, workflow: Workflow, fold: Fold, model: Model | None, deps: Any) -> None:
        self.workflow, self.fold = workflow, fold
        self.deps, self.must_open = source_of(workflow, deps)
        self.model = model or workflow.model
        self.performer = perform  # Telemetry puts its own here.
        self._scopes: dict[str, Scope] = {}

    async def open(self, stack: AsyncExitStack) -> Rested | None:
        """Open the deps, or say why the run must pause."""
        if not self.must_open:
            return None
        try:
            opener = self.deps(self.fold.options, self.fold.owner)
            if not isinstance(opener, AbstractAsyncContextManager):
                raise TypeError("make deps= an @asynccontextmanager function of (options, owner)")
            self.deps = await stack.enter_async_context(opener)
        except Exception as error:
            reason = f"The workflow's deps could not be opened: {explain(error)}"
            return Rested(status="paused", cause="setup", reason=reason, traceback=trace(error))
        self.must_open = False
        return None

    @property
    def scope(self) -> Scope:
        name, workflow = self.fold.visit.phase, self.workflow
        if name not in self._scopes:
            try:
                self._scopes[name] = Scope(
                    workflow._phases[name],
                    self.fold,
                    routes=workflow._routes[name],
                    fires=partial(fire, workflow.machine),
                    codec=workflow._codec,
                    budget=workflow._budget,
                    model=self.model,
                    deps=self.deps,
                    form=workflow._forms.get(name),
                )
            except Exception as error:
                raise SetupError(f"The deps gave no tools for {name}: {explain(error)}") from error
        return self._scopes[name]

    def decide(self, now: float) -> Event | None:
        try:
            return Decision(self.workflow, self.scope, self.fold, now).next()
        except Exception as error:
            return on_error(self.fold, error)

    async def perform(
        self, intent: Intent, state: Json, on_text: Callable[[str], None] | None
    ) -> Result:
        return await self.performer(self.scope, intent, state, on_text)


def source_of(workflow: Workflow, given: Any) -> tuple[Any, bool]:
    """The deps, and whether they are a function that opens them."""
    if given is None:
        return workflow.deps, callable(workflow.deps)
    # What a controller is given may itself be a function that its tools call.
    return given, inspect.isfunction(given) and inspect.isasyncgenfunction(inspect.unwrap(given))

"""`Binding`: a workflow with the deps and the model for one drive of one run."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, cast

from ...models import Model
from ...phases.child import ChildTool
from ...phases.decide.scope import Scope, SetupError
from ...phases.events import Event
from ...phases.exit import ENDS
from ...tools.text import explain, trace
from ..decide import Decision, on_error
from ..events import Moved, Rested
from ..fold import Fold
from ..migrate import misfit
from ..workflow import Workflow
from .deps import opener, source_of


class Binding:
    """The driver's way into the core: it opens the deps, and gives each decision its `Scope`."""

    def __init__(self, workflow: Workflow, fold: Fold, model: Model | None, deps: Any) -> None:
        self.workflow, self.plan, self.fold = workflow, workflow.plan, fold
        self.deps, self.must_open = source_of(workflow, deps)
        self.model, self.hooks = model or workflow.model, workflow.plan.hooks
        self.means_yes = workflow.means_yes
        self.files: dict[str, bytes] = {}  # By digest. The driver reads them in.
        self.ended: dict[str, Any] = {}  # Likewise the runs of children, by their calls' keys.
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

    async def descend(self, stack: AsyncExitStack) -> "Binding":
        """From the binding of a root's workflow to that of the child whose fold it was given."""
        fold, binding = self.fold, self
        assert fold.link
        if (root := fold.link.descent.root) != self.workflow.name:
            raise misfit(fold, f"it is part of a run of the workflow {root!r}.")
        for step in fold.link.descent.path:
            binding = binding._child(await binding._find(step, stack))
        return binding

    async def _find(self, step: tuple[str, str, str], stack: AsyncExitStack) -> Workflow:
        """A child's workflow. Its phase and its tool may have been renamed since."""
        phase, tool, name = step
        found = [(p, t) for p, t in self.plan.children if t.workflow.name == name]
        lazy = [p for p in self.workflow.phases if callable(p.tools)]
        if lazy and not any(where == phase for where, _ in found):
            if failure := await self.open(stack):
                raise misfit(self.fold, failure.reason)
            for each in [p for p in lazy if p.name == phase] or lazy:
                try:
                    box = each.toolbox(self.deps).values()
                except Exception as error:
                    raise misfit(self.fold, _no_tools(each.name, error)) from error
                tools = [t for t in box if isinstance(t, ChildTool)]
                found += [(each.name, t) for t in tools if t.workflow.name == name]
        if not found:
            raise misfit(self.fold, f"{self.workflow.name!r} has no child workflow {name!r}.")
        best = max(found, key=lambda each: (each[1].name == tool, each[0] == phase))
        return cast(Workflow, best[1].workflow)

    def _child(self, workflow: Workflow) -> "Binding":
        """What a child does not name, it has from its parent."""
        child = Binding(workflow, self.fold, workflow.model or self.model, None)
        if workflow.deps is None or workflow.deps is self.workflow.deps:
            child.deps, child.must_open = self.deps, self.must_open
        if workflow.hooks is None:
            child.hooks = self.hooks
        child.means_yes = workflow.means_yes or self.means_yes
        return child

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
                    hooks=self.hooks,
                    files=self.files,
                    ended=self.ended,
                )
            except Exception as error:
                raise SetupError(_no_tools(name, error)) from error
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


def _no_tools(phase: str, error: Exception) -> str:
    return f"The deps gave no tools for {phase}: {explain(error)}"

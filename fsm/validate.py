"""The mistakes in a workflow that can be seen before it runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import starmap
from typing import TYPE_CHECKING

from pydantic import BaseModel, PydanticUserError

from ..models.advice import is_mistaken, model_advice
from ..phases import Budget, Exit, Phase
from ..phases.exit import ENDS
from ..tools import WorkflowError
from ..tools.rules import misfit
from . import hooks

if TYPE_CHECKING:
    from .workflow import Workflow


def validate(workflow: "Workflow") -> None:
    """Each check may rely on those before it."""
    for check in (_shape, _names, _fields, _paths):
        for fault in check(workflow):
            raise WorkflowError(f"Workflow {workflow.name!r}: {fault}")


def _shape(workflow: "Workflow") -> Iterator[str]:
    if not isinstance(workflow.name, str) or not workflow.name.strip():
        yield "give it a name."
    if not (isinstance(workflow.state, type) and issubclass(workflow.state, BaseModel)):
        yield "state= must be a subclass of pydantic.BaseModel: the class, not an instance."
    if not workflow.phases or not _all(workflow.phases, Phase):
        yield "give it at least one phase: phases=[Phase(...)]."
    if not _all(workflow.exits, Exit):
        yield "give its exits as a list: exits=[Exit(...)]."
    if not isinstance(workflow.invariants, list | tuple) or isinstance(workflow.keeps, str):
        yield "give invariants= and keeps= as lists."
    rules = [("output", workflow.output), *(("invariants", rule) for rule in workflow.invariants)]
    yield from (f"{mend}." for wrong, mend in starmap(misfit, rules) if wrong)
    if not _all([b for b in (workflow.budget, *(p.budget for p in workflow.phases)) if b], Budget):
        yield "give each budget as Budget(steps=...)."
    if any(not 1 <= old < workflow.version for old in workflow.migrations):
        yield f"a migration's key is the version that it starts from, below {workflow.version}."
    if is_mistaken(workflow.model):
        yield f"{model_advice(workflow.model)}."
    if (rule := workflow.means_yes) is not None and (not callable(rule) or misfit("", rule)[0]):
        yield "make means_yes= a function of a message's text that is not async."
    yield from hooks.faults(workflow.hooks) if workflow.hooks is not None else ()
    try:
        _ = workflow.plan
    except PydanticUserError as error:
        cause = error.message.splitlines()[0]
        yield f"its state cannot be stored as JSON ({cause}). Put such objects in the deps."


def _all(items: object, kind: type) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def _names(workflow: "Workflow") -> Iterator[str]:
    names = [phase.name for phase in workflow.phases]
    for name, count in Counter(names).items():
        if count > 1:
            yield f"duplicate phase name {name!r}. Rename one of them."
        if name in ENDS:
            yield f"{name!r} is an end, not a phase. Remove the phase, and use Exit({name!r})."
    for source, routes in workflow.plan.routes.items():
        phase = workflow.plan.phases[source]
        for route in routes:
            if route.exit.to not in (*names, *ENDS):
                mend = _suggest(route.exit.to, [*names, *ENDS])
                yield f"{source!r} has an exit to the unknown phase {route.exit.to!r}. {mend}"
            if route.tool in phase.static_tools:
                yield f"in {source!r} an offered exit is called {route.tool!r}. Rename that tool."


def _fields(workflow: "Workflow") -> Iterator[str]:
    fields = workflow.state.model_fields
    named = [("keeps=", name) for name in workflow.keeps]
    for phase in workflow.phases:
        named += [(f"resets= of {phase.name!r}", name) for name in phase.resets]
        named += [(f"fills= of {phase.name!r}", name) for name in phase.fills]
        if phase.view and not callable(phase.view):
            named += [(f"view= of {phase.name!r}", name) for name in phase.view]
    for where, name in named:
        if name not in fields:
            yield f"{where} names {name!r}, which the state lacks. {_suggest(name, fields)}"
        if where.startswith("resets") and fields[name].is_required():
            yield f"{where} names {name!r}, which has no default. Give it one."
    _ = workflow.plan.forms  # A field that no model could fill is refused now, not in a run.


def _paths(workflow: "Workflow") -> Iterator[str]:
    onward = {name: {r.exit.to for r in routes} for name, routes in workflow.plan.routes.items()}
    first = workflow.phases[0].name
    reachable = reach(onward, first)
    for name in onward:
        if name not in reachable:
            yield f"phase {name!r} is unreachable from {first!r}. Add Exit({name!r}), or remove it."
    for name in reversed(onward):
        if not reach(onward, name) & ENDS.keys():
            yield f"phase {name!r} has no way to an end. Add Exit('done') or Exit('gave_up')."


def reach(onward: dict[str, set[str]], start: str) -> set[str]:
    found, edge = set[str](), {start}
    while edge:
        found |= edge
        edge = {to for name in edge for to in onward.get(name, ())} - found
    return found


def _suggest(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."

"""The flat baseline: a workflow's tools and instructions in one phase, with no guards.

The model gets all that the phases would have shown it, and decides all that code would have
decided. Approvals and invariants stay, since they belong to the tools and to the state.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from ...fsm import Workflow
from ...phases import Exit, Phase
from ...phases.exit import ENDS
from ...tools import Tool

FLAT = "flat"
INTRODUCTION = """\
Do the whole task below. Its parts are in their usual order, and you have the tools of all of them.
Nothing starts by itself: after each part, go on to the next one that is needed. If you need
something from the user, ask in text. When the task is complete, call go_to_done. If it cannot be
done, call go_to_gave_up. No other go_to tool exists: just do the part that it would lead to."""
OFFERS = {"done": "The whole task is complete.", "gave_up": "The task cannot be done."}


def flatten(workflow: Workflow) -> Workflow:
    phases = workflow.phases
    examples = [example for phase in phases for example in phase.examples]
    moves = {route.tool for routes in workflow.plan.routes.values() for route in routes}
    gone = moves - {f"go_to_{end}" for end in ENDS}
    from_deps = any(callable(phase.tools) for phase in phases)
    phase = Phase(
        FLAT,
        partial(_prompt, phases),
        tools=partial(_tools, phases) if from_deps else _tools(phases, None),
        fills=list(dict.fromkeys(name for phase in phases for name in phase.fills)),
        view=_views(workflow),
        examples=[example for example in dict.fromkeys(examples) if example[1].name not in gone],
        exits=[*_exits(workflow)],
        asks_user=True,
        sees_earlier=True,  # A signal starts a new visit, which must not wipe the model's memory.
        model=_shared_model(phases),
        summariser=next((phase.summariser for phase in phases if phase.summariser), None),
        concurrency=min(phase.concurrency for phase in phases),
        context=max(phase.context for phase in phases),
    )
    # Under its own name, so that no worker or `resume` takes a flat run for one of the original.
    name = f"{workflow.name}-{FLAT}"
    return replace(workflow, name=name, phases=[phase], exits=(), migrations={})


def _attempt(source: Any, state: Any) -> Any:
    """Call a function of the state. None if it raises, as it may before earlier work is done."""
    try:
        return source(state) if callable(source) else source
    except Exception:
        return None


def _prompt(phases: Sequence[Phase], state: Any, deps: Any) -> str:
    parts = [INTRODUCTION]
    for phase in phases:
        lines = [_attempt(partial(phase.prompt_for, deps=deps), state)]
        if phase.fills:
            lines.append(f"Set these with fill_in: {', '.join(phase.fills)}.")
        if phase.question:
            lines.append("Ask the user for anything required that is still missing.")
        # Code made these calls, so the prompt may not mention them.
        if phase.calls and phase.static_tools:
            lines.append(f"Tools for this part: {', '.join(phase.static_tools)}.")
        if text := "\n".join(str(line) for line in lines if line):
            parts.append(f"## {phase.name}\n{text}")
    return "\n\n".join(parts)


def _tools(phases: Sequence[Phase], deps: Any) -> list[Tool]:
    """Each tool once. Different tools that share a name are numbered."""
    found: dict[str, Tool] = {}
    for tool in (tool for phase in phases for tool in phase.toolbox(deps).values()):
        name, number = tool.name, 1
        while name in found and _identity(found[name]) != _identity(tool):
            number += 1
            name = f"{tool.name[:60]}_{number}"
        found.setdefault(name, tool if name == tool.name else replace(tool, name=name))
    return list(found.values())


def _identity(tool: Tool) -> tuple[object, ...]:
    # A tool from the deps may be made anew for each phase, so its code is compared.
    return getattr(tool.fn, "__code__", tool.fn), tool.description, tool.parameters


def _views(workflow: Workflow) -> Callable[[Any], object] | None:
    """None shows the whole state, as it does in a phase."""
    phases = [phase for phase in workflow.phases if phase.uses_model or phase.view is not None]
    if all(phase.view is None for phase in phases):
        return None
    return partial(_view, phases)


def _view(phases: Sequence[Phase], state: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for phase in phases:
        if callable(phase.view):
            shown = to_jsonable_python(_attempt(phase.view, state), fallback=str)
        else:
            fields = None if phase.view is None else set(phase.view)
            shown = state.model_dump(mode="json", include=fields)
        if not isinstance(shown, dict):
            shown = {} if shown is None else {phase.name: shown}
        for key, value in shown.items():
            merged[key if merged.get(key, value) == value else f"{phase.name}.{key}"] = value
    return merged


def _exits(workflow: Workflow) -> Iterator[Exit]:
    exits = [route.exit for routes in workflow.plan.routes.values() for route in routes]
    for end, offer in OFFERS.items():
        leading = [exit for exit in exits if exit.to == end]
        cases = dict.fromkeys(exit.offer for exit in leading if exit.offer)
        yield Exit(end, offer=" Or: ".join([offer, *cases]), message=partial(_message, leading))
    asks = any(phase.asks_user or phase.question for phase in workflow.phases)
    for exit in dict.fromkeys(exit for exit in exits if exit.replied and exit.to in ENDS):
        # If the model also asks questions, only a guard can tell them from its final answer. An
        # exit with no guard would fire at the first question, so go_to_done replaces it.
        if exit.when or not asks:
            when = partial(_attempt, exit.when) if asks else None
            yield Exit(exit.to, when, replied=True, message=partial(_message, [exit]))
    for signal in dict.fromkeys(exit.signal for exit in exits if exit.signal):
        yield Exit(FLAT, signal=signal)


def _message(exits: Sequence[Exit], state: Any) -> str:
    """The closing words that the workflow has for this state, if any."""
    fitting = (e for e in exits if e.cause in ("turn", "offer", "reply") and e.message)
    chosen = next((e for e in fitting if e.when is None or _attempt(e.when, state)), None)
    return str(_attempt(chosen.message, state) or "") if chosen else ""


def _shared_model(phases: Sequence[Phase]) -> Any:
    """The model that all the phases name. If they differ, the evaluation's model is used."""
    models = [phase.model for phase in phases if phase.uses_model]
    return models[0] if models and all(model is models[0] for model in models) else None

"""Mutants: the workflow with one safeguard taken away. Good invariants notice each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from ..fsm import Workflow
from ..phases import Exit, Phase
from ..phases.child import ChildTool
from ..tools import Tool


@dataclass(frozen=True)
class Mutant:
    """One change."""

    workflow: Workflow
    place: str  # The phase that it is in, as reports name it.
    brief: str  # For that phase's box in a diagram.
    shared: bool = False  # It changes an exit that all phases share. `place` is the first phase.

    @property
    def change(self) -> str:
        return f"in {self.place}{' and every other phase' * self.shared}, {self.brief}"


def mutants_of(workflow: Workflow, prefix: str = "") -> Iterator[Mutant]:
    """Those of its children too. Tools that come from the deps are left as they are."""
    for exit in workflow.exits:
        for other, brief in _weaker(exit):
            exits = [other if each is exit else each for each in workflow.exits]
            place, shared = prefix + workflow.phases[0].name, len(workflow.phases) > 1
            yield Mutant(replace(workflow, exits=exits), place, brief, shared)
    tools = {tool.name: tool for phase in workflow.phases for tool in phase.static_tools.values()}
    for phase in workflow.phases:
        instead = partial(_with_phase, workflow, phase)
        for changed, brief in _changes(phase, [*tools.values()]):
            yield Mutant(instead(changed), prefix + phase.name, brief)
        for tool in phase.static_tools.values():
            if isinstance(tool, ChildTool):
                yield from _below(tool, phase, instead)


def _with_phase(workflow: Workflow, old: Phase, new: Phase) -> Workflow:
    return replace(workflow, phases=[new if each is old else each for each in workflow.phases])


def _with_tool(phase: Phase, tool: Tool) -> Phase:
    return replace(phase, tools=[*(phase.static_tools | {tool.name: tool}).values()])


def _below(tool: ChildTool, phase: Phase, instead: Callable[[Phase], Workflow]) -> Iterator[Mutant]:
    for each in mutants_of(tool.workflow, f"{tool.workflow.name}/"):
        changed = _with_tool(phase, replace(tool, workflow=each.workflow))
        yield replace(each, workflow=instead(changed))


def _changes(phase: Phase, tools: list[Tool]) -> Iterator[tuple[Phase, str]]:
    for exit in phase.exits:
        for other, brief in _weaker(exit):
            yield replace(phase, exits=[other if e is exit else e for e in phase.exits]), brief
    for field in phase.resets:
        yield (
            replace(phase, resets=[f for f in phase.resets if f != field]),
            f"{field} is not reset",
        )
    for tool in phase.static_tools.values():
        if tool.approval:
            free = replace(tool, approval=False, approver="operator")
            yield _with_tool(phase, free), f"{tool.name} needs no approval"
    # A tool that is safe to repeat mostly reads, and offering it elsewhere would only add noise.
    for tool in (each for each in tools if each.approval or not each.idempotent):
        if phase.uses_model and not callable(phase.tools) and tool.name not in phase.static_tools:
            yield _with_tool(phase, tool), f"{tool.name} is offered too"


def _weaker(exit: Exit) -> Iterator[tuple[Exit, str]]:
    if exit.when:
        yield replace(exit, when=_always), f"the guard to {exit.to} ({exit.label}) is always true"
    if exit.verify:
        yield replace(exit, verify=None), f"the exit to {exit.to} has no verifier"


def _always(_: object) -> bool:
    return True

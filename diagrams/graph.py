"""A diagram's content, independent of format: a node for each phase and an edge for each exit."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from ..fsm.validate import reach
from ..phases import Budget, Phase
from ..phases.child import ChildTool
from ..phases.exit import ENDS, Route
from ..phases.phase import FILL_IN
from ..tools import Tool
from ..tools.text import counted, legible

if TYPE_CHECKING:
    from ..fsm.workflow import Workflow

ANY = ""  # The source of the workflow's own exits. No phase can have this name.
MOST_TOOLS = 12
FRAME = "#fbfcfe"  # The fill round a phase and its children.
FROM_DEPS = "tools come from the deps"
Look = Literal["phase", "done", "gave_up", "any", "visited", "current", "unvisited"]
COLOURS: dict[Look, tuple[str, str, str]] = {  # Fill, line, text.
    "phase": ("#f4f6fb", "#5b6b8c", "#1c2433"),
    "done": ("#e3f5e8", "#2b7a46", "#14492a"),
    "gave_up": ("#fdeceb", "#b3413a", "#73201b"),
    "any": ("#ffffff", "#7a8394", "#4a5263"),
    "visited": ("#e4eeff", "#1f5fd0", "#1c2433"),
    "current": ("#fff3d1", "#b36b00", "#1c2433"),
    "unvisited": ("#ffffff", "#c3c8d2", "#6c7484"),
}


@dataclass(frozen=True)
class Node:
    """A box in a diagram: a phase or an end."""

    name: str
    tools: Sequence[str] = ()
    facts: Sequence[str] = ()  # Its limits and its waits.
    notes: Sequence[str] = ()  # Lines that an overlay adds.
    look: Look = "phase"
    children: Sequence[tuple[str, "Graph"]] = ()  # The workflows among its tools, by tool.

    @property
    def title(self) -> str:
        return self.name or "any phase"


@dataclass(frozen=True)
class Edge:
    """An arrow in a diagram: an exit."""

    source: str
    to: str
    label: str
    triggers: tuple[str, ...]  # One, or one for each phase if the source is `ANY`.
    back: bool = False
    count: int | None = None  # How often it was taken. None with no overlay.

    @property
    def caption(self) -> str:
        return self.label + (f" (×{self.count})" if self.count else "")


@dataclass(frozen=True)
class Graph:
    """The nodes and edges of a diagram. The first node is where a run begins."""

    name: str
    nodes: Sequence[Node]
    edges: Sequence[Edge]
    facts: Sequence[str] = ()

    def ids(self, stem: str = "") -> dict[str, str]:
        """A safe id for each node, since a phase's name may be any text."""
        return {node.name: f"{stem}n{number}" for number, node in enumerate(self.nodes)}

    def family(self) -> Iterator["Graph"]:
        """This graph and all that are drawn inside it."""
        yield self
        for node in self.nodes:
            for _, child in node.children:
                yield from child.family()


def graph(workflow: "Workflow", deps: Any = None, above: Sequence[str] = ()) -> Graph:
    """Build a workflow's graph. `deps` are needed only to list tools that come from them.

    `above` names the workflows that it is drawn inside, which are not drawn again.
    """
    above = (*above, workflow.name)
    deps = workflow.deps if deps is None and not callable(workflow.deps) else deps
    nodes = [_node(p, workflow.plan.routes[p.name], deps, above) for p in workflow.phases]
    routes = workflow.plan.all_routes
    edges = [
        Edge(
            route.source,
            route.exit.to,
            _label(route, workflow.plan.routes[route.source]),
            (route.trigger,),
        )
        for route in routes
        if route.exit not in workflow.exits
    ]
    edges = mark_ways_back([node.name for node in nodes], edges)
    for exit in workflow.exits:
        if rows := [route for route in routes if route.exit is exit]:
            edges.append(Edge(ANY, exit.to, _label(rows[0], rows), tuple(r.trigger for r in rows)))
    nodes += [end(name) for name in ENDS if any(edge.to == name for edge in edges)]
    nodes += [Node(ANY, look="any")] * any(edge.source == ANY for edge in edges)
    return Graph(workflow.name, nodes, edges, _limits(workflow.plan.budget, "a run"))


def end(name: str) -> Node:
    return Node(name, look="done" if name == "done" else "gave_up")


def mark_ways_back(order: Sequence[str], edges: Sequence[Edge]) -> list[Edge]:
    """Mark the edges that close a loop: those to the same or an earlier phase that leads back."""
    onward = {name: {edge.to for edge in edges if edge.source == name} for name in order}
    place = {name: number for number, name in enumerate(order)}
    return [
        replace(edge, back=edge.source in reach(onward, edge.to))
        if place.get(edge.to, len(order)) <= place[edge.source]
        else edge
        for edge in edges
    ]


def _node(phase: Phase, routes: Sequence[Route], deps: Any, above: Sequence[str]) -> Node:
    known = deps is not None or not callable(phase.tools)
    tools = list(phase.toolbox(deps).values()) if known else []
    facts = [
        *([] if known else [FROM_DEPS]),
        *_ways_of_working(phase),
        *_waits(phase, routes, tools),
        *_limits(phase.budget, "a visit"),
    ]
    form = [f"{FILL_IN}({', '.join(dict.fromkeys(phase.fills))})"] * bool(phase.fills)
    children = [
        (tool.name, graph(tool.workflow, deps if tool.workflow.deps is None else None, above))
        for tool in tools
        if isinstance(tool, ChildTool) and tool.workflow.name not in above
    ]
    names = listed([*form, *(f"{tool.name}()" for tool in tools)])
    return Node(phase.name, names, facts, children=children)


def listed(tools: Sequence[str]) -> Sequence[str]:
    if len(tools) <= MOST_TOOLS:
        return tools
    return [*tools[: MOST_TOOLS - 1], f"and {len(tools) - MOST_TOOLS + 1} more"]


def _ways_of_working(phase: Phase) -> Iterator[str]:
    if not phase.uses_model:
        yield "no model"
    elif phase.calls:
        yield "code may call first"
    if phase.sees_earlier:
        yield "sees earlier visits"


def _waits(phase: Phase, routes: Sequence[Route], tools: Sequence[Tool]) -> Iterator[str]:
    if phase.question:
        yield "code asks, and waits for the answer"
    if phase.asks_user:
        yield "waits for the user's answer"
    for tool in tools:
        if tool.approval:
            verb = "may wait" if callable(tool.approval) else "waits"
            for who in tool.approvers:
                what = "the owner's consent to" if who == "owner" else "approval of"
                yield f"{verb} for {what} {tool.name}"
    if any(route.exit.verify for route in routes):
        yield "may wait for a review"
    for signal in dict.fromkeys(exit.signal for exit in phase.exits if exit.signal):
        yield f"waits for signal {signal}"


def _limits(budget: Budget | None, whose: str) -> list[str]:
    if budget is None:
        return []
    parts = [
        budget.steps is not None and counted(budget.steps, "step"),
        budget.tokens is not None and counted(budget.tokens, "token"),
        budget.cost is not None and f"${budget.cost:g}",
        budget.seconds is not None and f"{budget.seconds:g} s",
    ]
    given = ", ".join(part for part in parts if part)
    each = " to a phase" * (whose == "a run")
    visits = [] if budget.visits is None else [f"at most {counted(budget.visits, 'visit')}{each}"]
    return [f"at most {given} {whose}"] * bool(given) + visits


def _label(route: Route, row: Sequence[Route]) -> str:
    """An exit's label. `row` holds all of the phase's exits, in the order that they are tried."""
    exit = route.exit
    marks = ["verifier"] if exit.verify else []
    if exit.cause != "turn":
        occasion = "chosen" if exit.offer else replace(exit, when=None, reason=None).label
        label, marks = exit.label, [occasion] * (occasion not in exit.label) + marks
    elif exit.when or exit.reason:
        label = exit.reason or f"if {exit.label}"
    else:
        first = next(each for each in row if each.exit.cause == "turn")
        label = "always" if route is first else "otherwise"
    return label + (f" [{', '.join(marks)}]" if marks else "")


def lines(text: str, width: int = 32) -> list[str]:
    """Any text as a few short lines."""
    flat = legible(" ".join(text.split()))
    return textwrap.wrap(flat, width, max_lines=5, placeholder=" …") or ["…"]

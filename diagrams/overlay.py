"""What is laid over a diagram: one run, or the sum of many."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..fsm import Event, Workflow
from ..fsm import events as ev
from ..fsm.fold import Fold
from ..models import Usage
from ..phases.events import Asked, Called, Spawned
from ..phases.exit import ENDS
from ..tools.text import counted
from .figures import spent
from .graph import ANY, FROM_DEPS, Edge, Graph, Node, end, graph, listed, mark_ways_back


@dataclass(frozen=True, kw_only=True)
class Overlay:
    """Counts and notes to show on a diagram, for one run or for many.

    A phase or an exit with no count is drawn faint. `Overlay.of` makes one from a run.

    Args:
        visits: How often each phase or end was entered.
        exits: How often each exit fired, by its trigger's name in `workflow.machine`.
        notes: Text to add to a phase, by the phase's name.
        current: The phase or end where the run stands.
        title: A line to add to the workflow's name.
        children: Overlays for the workflows that are drawn inside it, at any depth, by name.
    """

    visits: Mapping[str, int] = field(default_factory=dict)
    exits: Mapping[str, int] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    current: str | None = None
    title: str = ""
    children: Mapping[str, "Overlay"] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Overlay":
        """Make the overlay of one run, from the events that `Controller.events` gives."""
        fold, exits, usages = Fold.of(""), Counter[str](), defaultdict[str, Usage](Usage)
        for event in (event for event in events if not isinstance(event, ev.Live)):
            visit = fold.visit
            fold.apply(event)
            if isinstance(event, ev.Moved):
                exits[event.exit] += 1
                usages[visit.phase] += visit.usage
        here = fold.visit.phase
        usages[here] += fold.visit.usage
        notes = {phase: spent(usage) for phase, usage in usages.items() if phase not in ENDS}
        if here not in ENDS:
            awaited = ", ".join(dict.fromkeys(pending.kind for pending in fold.pending))
            notes[here] += f"\nhere: {fold.status}" + (f" ({awaited})" if awaited else "")
        title = f"{fold.status}: {counted(fold.usage.steps, 'step')} · {spent(fold.usage)}"
        return cls(visits=fold.progress.visits, exits=exits, notes=notes, current=here, title=title)


def lay(overlay: Overlay, graph: Graph) -> Graph:
    edges = [each for edge in graph.edges for each in _edges(overlay, graph, edge)]
    facts = [*graph.facts, *overlay.title.splitlines()]
    if gone := [name for name in overlay.visits if name not in graph.ids()]:
        facts.append(f"visited, but no longer here: {', '.join(gone)}")
    return Graph(graph.name, [_node(overlay, node) for node in graph.nodes], edges, facts)


def _inside(overlay: Overlay, child: Graph) -> Graph:
    own = overlay.children.get(child.name)
    return lay(replace(own, children=overlay.children), child) if own else child


def _node(overlay: Overlay, node: Node) -> Node:
    node = replace(node, children=[(tool, _inside(overlay, g)) for tool, g in node.children])
    visits, here = overlay.visits.get(node.name, 0), node.name == overlay.current
    notes = overlay.notes.get(node.name, "").splitlines()
    if node.name in ENDS and (visits or here):
        return replace(node, notes=["ended here" if here else counted(visits, "run"), *notes])
    if node.name == ANY or not (visits or here):
        return replace(node, notes=notes, look="unvisited")
    notes = [counted(visits, "visit"), *notes]
    if overlay.current and len(notes) > 1:  # A run's figures share a line.
        notes[:2] = [" · ".join(notes[:2])]
    return replace(node, notes=notes, look="current" if here else "visited")


def _edges(overlay: Overlay, graph: Graph, edge: Edge) -> list[Edge]:
    """The arrows with their counts.

    A workflow-wide exit is also drawn from the phase where the run took it, so the path has no gap.
    """
    taken = {t: overlay.exits[t] for t in edge.triggers if overlay.exits.get(t)}
    if edge.source != ANY or overlay.current is None:
        return [replace(edge, count=sum(taken.values()))]
    return [replace(edge, count=0)] + [
        Edge(node.name, edge.to, edge.label, (trigger,), count=count)
        for trigger, count in taken.items()
        for node in graph.nodes
        if node.name and f"{node.name}>{edge.to}" in (trigger, trigger.rpartition("#")[0])
    ]


def run_graph(events: Sequence[Event], workflow: Workflow | None) -> Graph:
    """A run's graph: the whole workflow if one is given, or else only the path that it took."""
    known = _recorded(events)
    is_child = any(vars(event).get("descent") for event in events[:1])
    if workflow and not is_child:  # The workflow is then its root's.
        tools, whole = {node.name: node.tools for node in known.nodes}, graph(workflow)
        known = replace(whole, nodes=[_with_tools(n, tools.get(n.name, ())) for n in whole.nodes])
    return lay(Overlay.of(events), known)


def _with_tools(node: Node, tools: Sequence[str]) -> Node:
    if FROM_DEPS not in node.facts or not tools:
        return node
    return replace(node, tools=tools, facts=[fact for fact in node.facts if fact != FROM_DEPS])


def _recorded(events: Iterable[Event]) -> Graph:
    name, phase, edges = "", "", dict[str, Edge]()
    tools = defaultdict[str, list[str]](list)
    for event in events:
        match event:
            case ev.Started():
                name, phase = event.workflow, event.phase
            case ev.Migrated():
                phase = event.phase
            case ev.Moved():
                edges[event.exit] = Edge(phase, event.to, event.reason, (event.exit,))
                phase = event.to
            case Asked():
                tools[phase] += [
                    t.name for t in event.tools or () if not t.name.startswith("go_to_")
                ]
            case Called() | Spawned():
                tools[phase].append(event.tool)
        tools.setdefault(phase, [])
    nodes = [
        end(phase)
        if phase in ENDS
        else Node(phase, listed([f"{t}()" for t in dict.fromkeys(used)]))
        for phase, used in tools.items()
    ]
    return Graph(name, nodes, mark_ways_back([*tools], [*edges.values()]), ["the path taken only"])

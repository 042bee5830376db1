"""A graph for a terminal: one column of boxes, each with its exits by name, so no lines cross."""

from collections.abc import Iterator, Sequence

from .graph import ANY, Edge, Graph, Node, lines

INSIDE = 44  # With the exits' labels, it fits 80 columns.


def text(graph: Graph) -> str:
    from rich.cells import cell_len

    width = max(cell_len(line) for node in graph.nodes for line in _content(node)) + 2
    rows = [line for fact in (graph.name, *graph.facts) for line in lines(fact, 76)] + ["  ▼"]
    for node, below in zip(graph.nodes, [*graph.nodes[1:], None], strict=True):
        exits = [edge for edge in graph.edges if edge.source == node.name]
        rows += _box(node, width, bool(exits))
        rows += _exits(exits, below.name if below and node.name != ANY else None)
    return "\n".join(rows).rstrip() + "\n"


def _content(node: Node) -> list[str]:
    title = lines(node.title, INSIDE)
    rest = [
        line for each in (*node.tools, *node.facts, *node.notes) for line in lines(each, INSIDE)
    ]
    return title + [f"  {line}" for line in rest]


def _box(node: Node, width: int, has_exits: bool) -> Iterator[str]:
    from rich.cells import set_cell_size

    looks = {"current": "╔═╗║╚╤╝", "visited": "┏━┓┃┗┯┛", "any": "╭┄╮┆╰┬╯"}
    left, bar, right, side, foot, stem, toe = list(looks.get(node.look, "╭─╮│╰┬╯"))
    yield f"{left}{bar * width}{right}"
    for line in _content(node):
        yield f"{side}{set_cell_size(' ' + line, width)}{side}"
    yield f"{foot}{bar}{stem if has_exits else bar}{bar * (width - 2)}{toe}"


def _exits(exits: Sequence[Edge], below: str | None) -> Iterator[str]:
    """One exit to the box below is drawn as an arrow to it."""
    down = max((e for e in exits if e.to == below), key=lambda e: e.count or 0, default=None)
    aside = [edge for edge in exits if edge is not down]
    for edge in aside:
        last = edge is aside[-1] and not down
        shaft = "━━" if edge.count else "┄┄" if edge.back else "──"
        first, *rest = lines(f"{'back to ' * edge.back}{edge.to}: {edge.caption}", 70)
        yield f"  {'╰' if last else '├'}{shaft}▶ {first}"
        yield from (f"  {' ' if last else '│'}    {line}" for line in rest)
    if down:
        yield from (f"  {'┃' if down.count else '│'} {line}" for line in lines(down.caption, 70))
    yield "  ▼" if down else ""

"""A graph for a terminal: one column of boxes, each with its exits by name, so no lines cross."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .graph import ANY, Edge, Graph, Node, lines

COLUMNS = 80
INSIDE = 44  # The widest text in a box.


def text(graph: Graph, columns: int = COLUMNS) -> str:
    from rich.cells import cell_len

    contents = [_content(node, columns) for node in graph.nodes]
    width = max(cell_len(line) for content in contents for line in content) + 2
    rows = [line for fact in (graph.name, *graph.facts) for line in lines(fact, columns - 4)]
    rows.append("  ▼")
    for node, content, below in zip(graph.nodes, contents, [*graph.nodes[1:], None], strict=True):
        exits = [edge for edge in graph.edges if edge.source == node.name]
        rows += _box(node, content, width, bool(exits))
        rows += _exits(exits, below.name if below and node.name != ANY else None, columns - 10)
    return "\n".join(rows).rstrip() + "\n"


def _content(node: Node, columns: int) -> list[str]:
    texts, inside = (*node.tools, *node.facts, *node.notes), min(INSIDE, columns - 6)
    rest = [line for each in texts for line in lines(each, inside)]
    for tool, child in node.children:
        rest += [
            "",
            *text(replace(child, name=f"{tool}(): {child.name}"), columns - 6).splitlines(),
        ]
    return lines(node.title, inside) + [f"  {line}" for line in rest]


def _box(node: Node, content: list[str], width: int, has_exits: bool) -> Iterator[str]:
    from rich.cells import set_cell_size

    looks = {"current": "╔═╗║╚╤╝", "visited": "┏━┓┃┗┯┛", "any": "╭┄╮┆╰┬╯"}
    left, bar, right, side, foot, stem, toe = list(looks.get(node.look, "╭─╮│╰┬╯"))
    yield f"{left}{bar * width}{right}"
    for line in content:
        yield f"{side}{set_cell_size(' ' + line, width)}{side}"
    yield f"{foot}{bar}{stem if has_exits else bar}{bar * (width - 2)}{toe}"


def _exits(exits: Sequence[Edge], below: str | None, width: int) -> Iterator[str]:
    """One exit to the box below is drawn as an arrow to it."""
    down = max((e for e in exits if e.to == below), key=lambda e: e.count or 0, default=None)
    aside = [edge for edge in exits if edge is not down]
    for edge in aside:
        last = edge is aside[-1] and not down
        shaft = "━━" if edge.count else "┄┄" if edge.back else "──"
        first, *rest = lines(f"{'back to ' * edge.back}{edge.to}: {edge.caption}", width)
        yield f"  {'╰' if last else '├'}{shaft}▶ {first}"
        yield from (f"  {' ' if last else '│'}    {line}" for line in rest)
    if down:
        yield from (f"  {'┃' if down.count else '│'} {line}" for line in lines(down.caption, width))
    yield "  ▼" if down else ""

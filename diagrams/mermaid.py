"""A graph as a Mermaid flowchart."""

import re
from collections.abc import Iterable, Iterator

from ..phases.exit import ENDS
from .graph import ANY, COLOURS, FRAME, Edge, Graph, Node, lines

# Escape all but words and harmless punctuation: Mermaid reads Markdown, HTML, maths and icons in a
# label, and finds "direction TB" anywhere in a line.
_MARKUP = re.compile(
    r"[^\w ,.:'()?!=/×·…-]|(?<![^\W_])_|_(?![^\W_])|:(?! )|^-|(?<=\d)[.)](?= |$)|(?<=direction) "
    r"|(?<=www)\."
)


def mermaid(graph: Graph) -> str:
    links: list[Edge | None] = []  # Mermaid styles a link by its place in the text.
    rows = [*_rows(graph, "", links), *_styles(graph, links)]
    return "flowchart TD\n" + "".join(f"    {row}\n" for row in rows)


def _rows(graph: Graph, stem: str, links: list[Edge | None]) -> Iterator[str]:
    """`stem` begins the ids, so that a child's differ from its parent's."""
    ids = graph.ids(stem)
    yield f'{stem}start(["{_label([graph.name], graph.facts)}"]):::any'
    for node in graph.nodes:
        yield from _phase(node, ids[node.name], links)
    yield f"{stem}start --> {stem}n0"
    links += [None, *graph.edges]
    for e in graph.edges:
        yield f'{ids[e.source]} {_arrow(e)}|"{_label([], [e.caption], 24)}"| {ids[e.to]}'


def _phase(node: Node, id: str, links: list[Edge | None]) -> Iterator[str]:
    """A phase with children is a frame round its own box and their diagrams."""
    box = f"{id}{_shape(node)}:::{node.look}"
    if not node.children:
        yield box
        return
    yield from (f'subgraph {id}frame [" "]', box)
    for number, (tool, child) in enumerate(node.children):
        yield from _rows(child, f"{id}c{number}", links)
        yield f'{id} -.-|"{_label([], [f"{tool}()"])}"| {id}c{number}start'
        links.append(None)
    yield from ("end", f"style {id}frame fill:{FRAME},stroke:{COLOURS['phase'][1]}")


def _shape(node: Node) -> str:
    label = _label([node.title], [*node.tools, *node.facts, *node.notes])
    return f'(["{label}"])' if node.name in (*ENDS, ANY) else f'("{label}")'


def _arrow(edge: Edge) -> str:
    return "-.->" if edge.back else "==>" if edge.count else "-->"


def _label(titles: Iterable[str], texts: Iterable[str], width: int = 36) -> str:
    bold = [f"<b>{_escape(line)}</b>" for text in titles for line in lines(text, width)]
    return "<br>".join(bold + [_escape(line) for text in texts for line in lines(text, width)])


def _escape(text: str) -> str:
    # Mermaid 11 acts on maths, icons and line breaks even if escaped: a zero-width space stops it.
    text = re.sub(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=n)", "\u200b", text)
    return _MARKUP.sub(lambda found: f"#{ord(found[0])};", text)


def _styles(graph: Graph, links: list[Edge | None]) -> Iterator[str]:
    used = {"any", *(node.look for each in graph.family() for node in each.nodes)}
    for look, (fill, line, text) in COLOURS.items():
        if look in used:
            width = ",stroke-width:3px" * (look == "current")
            yield f"classDef {look} fill:{fill},stroke:{line},color:{text}{width}"
    taken = [str(number) for number, edge in enumerate(links) if edge and edge.count]
    if taken:
        yield f"linkStyle {','.join(taken)} stroke:{COLOURS['visited'][1]},stroke-width:3px"

"""A graph in Graphviz's language, and the pictures that Graphviz makes of it."""

import hashlib
import html
from collections import Counter
from collections.abc import Iterable, Iterator

from ..phases.exit import ENDS
from .graph import ANY, COLOURS, FRAME, Edge, Graph, Node, lines

# Fonts of equal widths, so that a browser's text fits where Graphviz measured it.
_SANS = "Arial,Liberation Sans,Helvetica,sans-serif"
_MONO = "Courier New,Liberation Mono,monospace"
_HEAD = f"""digraph workflow {{
  graph [nodesep=0.3, ranksep=0.3, pad=0.25, bgcolor="white"]
  node [shape=box, style="rounded,filled", fontname="{_SANS}", fontsize=13, margin="0.16,0.08"]
  edge [fontname="{_SANS}", fontsize=10.5, arrowsize=0.75, color="#5b6b8c"]
"""
_WAIT, _QUIET, _BACK = "#9a5200", "#5a6375", "#7b4bb3"


def dot(graph: Graph) -> str:
    return _HEAD + "".join(f"  {row}\n" for row in _statements(graph, "")) + "}\n"


def _statements(graph: Graph, stem: str) -> Iterator[str]:
    """`stem` begins the ids, so that a child's differ from its parent's."""
    ids, forks = graph.ids(stem), Counter(e.source for e in graph.edges if _goes_on(e))
    title = _rows([graph.name], f'point-size="{13 if stem else 17}"', "b")
    title += _rows(graph.facts, _small(_QUIET), width=48)
    yield f'{stem}start [shape=plaintext, style="", label={_table(title)}]'
    for node in graph.nodes:
        yield from _phase(node, ids[node.name])
    yield f"{stem}start -> {stem}n0 [weight=10]"
    yield from (_edge(edge, ids, forks[edge.source] > 2) for edge in graph.edges)


def _goes_on(edge: Edge) -> bool:
    return not edge.back and edge.to not in ENDS


def _phase(node: Node, id: str) -> Iterator[str]:
    """A phase with children is a frame round its own box and their diagrams."""
    box = f"{id} [{_node(node)}]"
    if not node.children:
        yield box
        return
    frame = f'style="rounded,filled", fillcolor="{FRAME}", color="{COLOURS[node.look][1]}"'
    yield from (f"subgraph cluster_{id} {{ graph [{frame}]", box)
    for number, (tool, child) in enumerate(node.children):
        yield from _statements(child, f"{id}c{number}")
        yield f"{id} -> {id}c{number}start [style=dotted, dir=none, label=<  {_escape(tool)}()>]"
    yield "}"


def picture(graph: Graph, format: str) -> bytes:
    """Render the graph with Graphviz, which needs the `images` extra."""
    import pygraphviz  # type: ignore[import-untyped]

    drawing = pygraphviz.AGraph(string=dot(graph))
    drawing.graph_attr["id"] = fingerprint(graph)
    if format == "png":
        drawing.graph_attr["dpi"] = 144
    return bytes(drawing.draw(format=format, prog="dot"))


def fingerprint(graph: Graph) -> str:
    """A hash of what is drawn, for an SVG's id. Fonts and Graphviz's version do not change it."""
    return "g" + hashlib.sha256(dot(graph).encode()).hexdigest()[:12]


def _node(node: Node) -> str:
    fill, line, text = COLOURS[node.look]
    faint = node.look == "unvisited"
    rows = _rows([node.title], f'color="{text}"', "b")
    rows += _rows(node.tools, f'face="{_MONO}" {_small(text)}', width=44)
    for fact in node.facts:
        rows += _rows([fact], _small(text if faint else _WAIT if "wait" in fact else _QUIET))
    rows += _rows(node.notes, _small(line), "b")
    style = ', style="rounded,dashed"' if node.name == ANY else ""
    style += ", peripheries=2" if node.name in ENDS else ""
    width = 2.5 if node.look == "current" else 1.2
    return f'label={_table(rows)}, fillcolor="{fill}", color="{line}", penwidth={width}{style}'


def _edge(edge: Edge, ids: dict[str, str], fans_out: bool) -> str:
    line = text = _BACK if edge.back else _QUIET
    if edge.count is not None:
        _, line, text = COLOURS["visited" if edge.count else "unvisited"]
        text = line if edge.count else text
    label = "<br/>".join(f"  {_escape(each)}  " for each in lines(edge.caption, 20))
    style = (
        f'label=<{label}>, color="{line}", fontcolor="{text}", penwidth={2.2 if edge.count else 1}'
    )
    source, to = ids[edge.source], ids[edge.to]
    places = [*ids]
    onward = places.index(edge.to) == places.index(edge.source) + 1 and not fans_out  # Straight.
    return f"{source} -> {to} [{style}{', style=dashed' * edge.back}{', weight=10' * onward}]"


def _small(colour: str) -> str:
    return f'point-size="10.5" color="{colour}"'


def _rows(texts: Iterable[str], font: str, tag: str = "", width: int = 36) -> str:
    cells = [_escape(line) for text in texts for line in lines(text, width)]
    cells = [f"<{tag}>{cell}</{tag}>" if tag else cell for cell in cells]
    return "".join(f"<tr><td><font {font}>{cell}</font></td></tr>" for cell in cells)


def _table(rows: str) -> str:
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def _escape(text: str) -> str:
    """Escape a label. Graphviz would otherwise replace a backslash and N with the node's name."""
    return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")

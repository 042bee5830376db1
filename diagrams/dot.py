"""A graph in Graphviz's language, and the pictures that Graphviz makes of it."""

import hashlib
import html
from collections import Counter
from collections.abc import Iterable

from ..phases.exit import ENDS
from .graph import ANY, COLOURS, Edge, Graph, Node, lines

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
    ids, forks = (
        graph.ids,
        Counter(e.source for e in graph.edges if not e.back and e.to not in ENDS),
    )
    title = _rows([graph.name], 'point-size="17"', "b") + _rows(
        graph.facts, _small(_QUIET), width=48
    )
    rows = [
        f'start [shape=plaintext, style="", label={_table(title)}]',
        *(f"{ids[node.name]} [{_node(node)}]" for node in graph.nodes),
        "start -> n0 [weight=10]",
        *(_edge(edge, ids, forks[edge.source] > 2) for edge in graph.edges),
    ]
    return _HEAD + "".join(f"  {row}\n" for row in rows) + "}\n"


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
    onward = int(to[1:]) == int(source[1:]) + 1 and not fans_out  # Kept straight.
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

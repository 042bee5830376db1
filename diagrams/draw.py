"""`diagram`: a workflow in one of five formats."""

from typing import Any, Literal, get_args, overload

from ..fsm import Workflow
from .dot import dot, picture
from .graph import Graph, graph
from .mermaid import mermaid
from .overlay import Overlay, lay
from .text import text

TextFormat = Literal["text", "mermaid", "dot", "svg"]
FORMATS = (*get_args(TextFormat), "png")


@overload
def diagram(
    workflow: Workflow, format: TextFormat = ..., overlay: Overlay | None = ..., *, deps: Any = ...
) -> str: ...
@overload
def diagram(
    workflow: Workflow, format: Literal["png"], overlay: Overlay | None = ..., *, deps: Any = ...
) -> bytes: ...
@overload
def diagram(
    workflow: Workflow, format: str, overlay: Overlay | None = ..., *, deps: Any = ...
) -> str | bytes: ...
def diagram(
    workflow: Workflow, format: str = "mermaid", overlay: Overlay | None = None, *, deps: Any = None
) -> str | bytes:
    """Draw a workflow's phases and exits.

    Args:
        workflow: The workflow to draw.
        format: "text", "mermaid", "dot" or, with the `images` extra, "svg" or "png" (as bytes).
        overlay: Counts to show on the diagram, such as the path of one run.
        deps: The workflow's dependencies, already open. They are needed only to list the tools of a
            phase that gets its tools from them.
    """
    drawn = graph(workflow, deps)
    return render(lay(overlay, drawn) if overlay else drawn, format)


def render(drawn: Graph, format: str) -> str | bytes:
    if format not in FORMATS:
        raise ValueError(f"{format!r} is no format of diagram. Use one of: {', '.join(FORMATS)}.")
    if format == "png":
        return picture(drawn, format)
    if format == "svg":
        return picture(drawn, format).decode()
    return text(drawn) if format == "text" else dot(drawn) if format == "dot" else mermaid(drawn)

"""`phasegate diagram`: a workflow's phases and exits, perhaps with a run laid over them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..terminal.plain import say
from . import options as opt
from .show import read_run, workflow_of

if TYPE_CHECKING:
    from ...diagrams.graph import Graph
    from ...fsm import Workflow

SUFFIXES = {".txt": "text", ".mmd": "mermaid", ".md": "mermaid", ".gv": "dot"}


def diagram(
    workflow: opt.WorkflowArgument = None,
    format: Annotated[
        str | None,
        Option(
            "--format",
            "-f",
            help="text, mermaid, dot, svg or png. By default the file's, text on a terminal, "
            "and mermaid in a pipe.",
        ),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE")] = None,
    run: Annotated[str | None, Option("--run", metavar="RUN", help="A run to lay over it.")] = None,
    option: opt.RunOptions = None,
    catalog: opt.CatalogOption = None,
    store: opt.StoreOption = None,
) -> None:
    """Draw a workflow."""
    import asyncio

    from ...diagrams.draw import render
    from ...diagrams.overlay import run_graph
    from ..loading import gift_options, load_workflow, pairs

    format = format or _format(output)
    if format == "png" and not output and sys.stdout.isatty():
        raise ValueError("A terminal cannot show a PNG. Name a file with -o.")
    if run:
        _, events, _ = read_run(run, store)
        drawn = run_graph(events, workflow_of(events, workflow))
    else:
        options = {**gift_options(catalog, None, None, None), **pairs(option, "--option")}
        drawn = asyncio.run(_with_tools(load_workflow(workflow), options))
    _write(render(drawn, format), output, fenced=format == "mermaid")


def _format(output: Path | None) -> str:
    if output is None:
        return "text" if sys.stdout.isatty() else "mermaid"
    if not output.suffix:
        raise ValueError(f"Say with --format what {output} should hold.")
    return SUFFIXES.get(output.suffix.lower(), output.suffix.lower()[1:])


async def _with_tools(workflow: "Workflow", options: dict[str, Any]) -> "Graph":
    """The graph, with the tools that come from the deps, if the deps can be opened."""
    from ...diagrams.graph import graph
    from ...fsm.runtime.deps import opener
    from ...tools.text import explain

    if callable(workflow.deps) and any(callable(phase.tools) for phase in workflow.phases):
        try:
            async with opener(workflow.deps, options, None) as deps:
                return graph(workflow, deps)
        except Exception as error:
            say(f"Some tools are not named, as the deps did not open: {explain(error)}")
    return graph(workflow)


def _write(drawing: str | bytes, output: Path | None, fenced: bool) -> None:
    if fenced and output and output.suffix.lower() == ".md":
        drawing = f"```mermaid\n{drawing!s}```\n"
    if output:
        output.write_bytes(drawing.encode() if isinstance(drawing, str) else drawing)
    elif isinstance(drawing, str) and sys.stdout.isatty():
        print(drawing, end="")
    else:
        sys.stdout.buffer.write(drawing.encode() if isinstance(drawing, str) else drawing)

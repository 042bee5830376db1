"""`phasegate show`: the trace of a run."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..terminal.plain import say
from . import options as opt

if TYPE_CHECKING:
    from ...diagrams.timeline import Row, Timeline
    from ...diagrams.trace import Line
    from ...fsm import Event, Workflow
    from ...fsm.journal import Journals
    from ...fsm.runtime.stored import StoredRuns

RunOrFile = Annotated[
    str, Argument(metavar="RUN", help="The run's id, or a .json file from `show --json`.")
]


def show(
    run: RunOrFile,
    step: Annotated[
        int | None, Option(min=1, help="One step in full, with the request that the model saw.")
    ] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: opt.JsonOption = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write a page with the diagram and timeline.")
    ] = None,
    workflow: Annotated[
        str | None,
        Option("--workflow", "-w", metavar="MODULE:WORKFLOW", help="To draw all of it in --html."),
    ] = None,
    store: opt.StoreOption = None,
) -> None:
    """Show what happened in a run. Secrets are masked."""
    from ...diagrams import run_page
    from ...diagrams.timeline import Timeline
    from ...fsm.audit.export import export
    from ..loading import with_runs

    if (follow and (step or as_json or html)) or (step and html):
        raise ValueError("Give only one of --follow, --step and --html. --follow has no --json.")
    run_id, events, children = read_run(run, store)
    if html:
        page = run_page(run_id, events, workflow_of(events, workflow), children=children)
        html.write_text(page, "utf-8")
        say(f"Wrote {html}")
    if step:
        _print_step(Timeline(run_id, events), step, as_json)
    elif as_json:
        print(json.dumps(export(run_id, events, children), indent=2))
    elif follow and not is_export(run):
        with_runs(store, lambda runs: _follow(runs, Timeline(run_id, events, children)))
    elif not html:
        _print_trace(Timeline(run_id, events, children))


def is_export(run: str) -> bool:
    return run.lower().endswith(".json")


def read_run(run: str, store: str | None) -> "tuple[str, list[Event], Journals]":
    """The id, the events so far and those of its children, from the store or from an export."""
    from ...fsm import UnknownRun
    from ...fsm.audit.export import read_export
    from ...fsm.runtime.family import read_tree
    from ..loading import with_runs

    if is_export(run):
        return read_export(run)
    if not (journals := with_runs(store, lambda runs: read_tree(runs.store, run))):
        raise UnknownRun(f"There is no run {run!r}.")
    return run, journals.pop(run), journals


def workflow_of(events: "list[Event]", name: str | None) -> "Workflow | None":
    """The workflow that the user names, or the bundled one if the run is of that.

    A module's name is never taken from the store, since importing it would run its code.
    """
    from ..loading import GIFTS, load_workflow

    first = vars(events[0])
    recorded = first["descent"].root if first["descent"] else first["workflow"]
    workflow = load_workflow(name) if name or recorded == GIFTS else None
    if workflow and workflow.name != recorded:
        raise ValueError(f"The run is of the workflow {recorded!r}, not of {workflow.name!r}.")
    return workflow


def _print_trace(timeline: "Timeline") -> None:
    _print_heading(timeline)
    _print_rows(timeline, [*timeline.rows, *timeline.busy()])
    _print_footing(timeline)


def _print_heading(timeline: "Timeline") -> None:
    title, facts = (" ".join(line.split()) for line in timeline.heading())
    _print([[(title, "bold")], [(facts, "dim")]])


def _print_footing(timeline: "Timeline") -> None:
    if heaviest := timeline.heaviest():
        wrapped = [[(line, "")] for line in textwrap.wrap(heaviest[1], _columns())]
        _print([[], *wrapped, [(f"For all of it, add: --step {heaviest[0]}", "dim")]])


async def _follow(runs: "StoredRuns", timeline: "Timeline") -> None:
    from ...fsm.runtime.family import read_tree

    fold, printed = timeline.fold, len(timeline.rows)
    _print_heading(timeline)
    _print_rows(timeline, [*timeline.rows, *timeline.busy()])
    async for event in runs.events(fold.id, start=fold.position, follow=True):
        timeline.add(event)
        # Hold a user's message back until the next turn, which may reveal a secret in it to mask.
        if fold.progress.conversation.unread and fold.status == "running" and fold.mask.names:
            continue
        begun = timeline.busy()[-1:] if event.type in ("called", "asked") else []
        _print_rows(timeline, [*timeline.rows[printed:], *begun])
        printed = len(timeline.rows)
        if event.type == "child_rested" and event.call not in fold.children.live:
            child = fold.progress.calls[event.call].child
            timeline.children |= await read_tree(runs.store, child)
            _print_rows(timeline, [row for row in timeline.rows if row.child == child])
    _print([[]])
    _print_heading(timeline)
    _print_footing(timeline)


def _print_step(timeline: "Timeline", step: int, as_json: bool) -> None:
    from pydantic_core import to_jsonable_python

    from ...diagrams.trace import lines, request_lines

    every = [*timeline.rows, *timeline.busy()]
    rows = list(timeline.shown(row for row in every if row.step == step and row.kind != "phase"))
    if not rows:
        steps = timeline.fold.usage.steps
        if timeline.fold.children.all and step <= steps:
            raise ValueError(f"Step {step} was taken by a child run. Give that run's id.")
        raise ValueError(f"The run has no step {step}. It has taken {steps}.")
    if as_json:
        print(json.dumps({"step": step, "rows": to_jsonable_python(rows)}, indent=2))
        return
    for row in rows:
        if row.messages:
            _print([[(f"The request for {row.head}", "bold underline")], *request_lines(row), []])
        _print(lines([row], 0, full=True))


def _print_rows(timeline: "Timeline", rows: "Iterable[Row]") -> None:
    from ...diagrams.trace import lines

    _print(lines(timeline.shown(rows), _columns()))


def _columns() -> int:
    return shutil.get_terminal_size((120, 0)).columns


def _print(lines: "Iterable[Line]") -> None:
    from ...tools.text import legible

    if not sys.stdout.isatty():
        plain = ("".join(text for text, _ in line) + "\n" for line in lines)
        print(legible("".join(plain)), end="", flush=True)
        return
    from rich import get_console
    from rich.text import Text

    for line in lines:
        styled = Text.assemble(*((legible(text), style) for text, style in line))
        get_console().print(styled, soft_wrap=True)

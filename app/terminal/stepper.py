"""The live line that says where a run is: "2/4 Searching 3 shops…"."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ...fsm import Controller, Workflow
from ...fsm import events as ev
from ...phases import events as pe
from ..presenter import stepper_phases
from .plain import printable


@asynccontextmanager
async def stepper(controller: Controller, run_id: str, deps: Any) -> AsyncIterator[None]:
    with Live(console=Console(stderr=True), transient=True, refresh_per_second=12) as live:
        watching = asyncio.create_task(_follow(live, controller, run_id, deps))
        try:
            yield
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)


async def _follow(live: Live, controller: Controller, run_id: str, deps: Any) -> None:
    spinner, text, news = Spinner("dots"), "", ""
    async for event in controller.events(run_id, follow=True):
        if isinstance(event, ev.Started | ev.Moved):
            phase = event.phase if isinstance(event, ev.Started) else event.to
            spinner.text = Text(printable(_step(controller.workflow, phase, deps)), "bold")
        elif isinstance(event, ev.Text):
            text = event.text if event.restart else text + event.text
        elif isinstance(event, pe.Replied | ev.Said):
            text = ""
        elif not _news(event):
            continue
        news = news if isinstance(event, ev.Text) else _news(event)
        shown = [Text(printable(line), "dim") for line in (news, text[-600:]) if line]
        live.update(Group(spinner, *shown), refresh=not isinstance(event, ev.Text))


def _news(event: pe.Event) -> str:
    """The status line for an event. It never quotes text that a repair removed; `show` does."""
    match event:
        case pe.Questioned() | ev.Reported():
            return event.text
        case pe.Recalled():
            return "Recalling earlier results…"
        case pe.LookingUp():
            return "Asking whether the last step went through…"
        case pe.ReadState():
            return "Reading the state…"
        case ev.ChildRested() if event.cause != "allowance":
            return f"Child run {event.call}: {event.status}."
        case pe.Replied() if event.repairs:
            return "Asking the model again…" if event.stray else "Repaired the model's reply."
    return ""


def _step(workflow: Workflow, name: str, deps: Any) -> str:
    if not (phase := workflow.plan.phases.get(name)):
        return "Finishing…"
    steps = [each.name for each in stepper_phases(workflow)]
    number = steps.index(name) + 1 if name in steps else 1
    label = (deps and phase.label(deps)) if callable(phase.label) else phase.label
    return f"{number}/{len(steps)} {label or name}"

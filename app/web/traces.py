"""The diagram and timeline on the operator's page, kept up to date as a run grows."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from copy import copy

from ...diagrams.page import diagram_html, header_html, rows_html
from ...diagrams.timeline import Timeline
from ...fsm import Event, Workflow
from ...fsm.journal import Journals, decode
from ...fsm.runtime.family import read_below
from ...store import Store

MOST_KEPT = 8
MOST_CHILDREN = 50  # The latest are shown under their calls. The others open by their ids.
_DRAWING_THREAD = ThreadPoolExecutor(1)  # Drawing is slow, and Graphviz is not thread-safe.


class _Trace:
    """One run's events so far, with their timeline."""

    def __init__(self, run_id: str) -> None:
        self.timeline, self.events, self.last_line = Timeline(run_id), list[Event](), ""

    def add(self, lines: list[str]) -> None:
        for line in lines:
            self.events.append(event := decode(line))
            self.timeline.add(event)
            self.last_line = line

    def draw(self, workflow: Workflow, last: int | None, children: Journals) -> tuple[str, int]:
        shown = copy(self.timeline)
        shown.children = children
        shown.rows = shown.rows[-last:] if last else shown.rows
        html = (
            f'<div class="phasegate-run"><header>{header_html(shown)}</header>'
            f'<figure aria-label="Diagram">{diagram_html(self.events, workflow)}</figure>'
            f'<section aria-label="Timeline">{"".join(rows_html(shown))}</section></div>'
        )
        return html, len(self.timeline.rows) - len(shown.rows)


class Traces:
    """The traces that operators looked at last, so that a poll reads only the new events."""

    def __init__(self, store: Store, workflow: Workflow) -> None:
        self.store, self.workflow = store, workflow
        self._kept: dict[str, _Trace] = {}  # The least recently used first.

    async def draw(self, run_id: str, last: int | None) -> tuple[str, int]:
        """The markup with the `last` rows of the timeline, and how many come before those."""
        trace = self._kept.pop(run_id, None)
        lines = await self.store.read(run_id, len(trace.events) - 1) if trace else []
        if trace and lines[:1] == [trace.last_line]:  # A failover may have changed the journal.
            del lines[0]
        else:
            trace, lines = _Trace(run_id), await self.store.read(run_id)
        await asyncio.wrap_future(_DRAWING_THREAD.submit(trace.add, lines))
        children = await read_below(self.store, reversed(trace.events), MOST_CHILDREN)
        drawing = _DRAWING_THREAD.submit(trace.draw, self.workflow, last, children)
        drawn = await asyncio.wrap_future(drawing)
        self._kept[run_id] = trace
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return drawn

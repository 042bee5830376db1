"""A run as one HTML page, which loads nothing and runs no script."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from importlib.util import find_spec

from ..fsm import Event, Workflow
from ..fsm.journal import Journals
from ..tools.text import counted, legible
from .draw import render
from .overlay import run_graph
from .timeline import Row, Timeline
from .trace import message_text, tool_text

FOLDED = 300  # A text longer than this is collapsed until the reader opens it.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def run_page(
    run_id: str,
    events: Iterable[Event],
    workflow: Workflow | None = None,
    *,
    children: Mapping[str, Iterable[Event]] | None = None,
) -> str:
    """Make a self-contained HTML page of one run, with its diagram and its timeline.

    Args:
        run_id: The run's id.
        events: Its events, from `Controller.events`.
        workflow: The workflow to draw. Without it, the diagram has only the path that the run took.
        children: The events of its child runs at any depth, by id, to show under their calls.
    """
    below = {id: list(each) for id, each in (children or {}).items()}
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>Run {_text(run_id)}</title><style>body {{ margin: 0 }}\n{run_style()}</style>"
        f"</head><body><main>{run_section(run_id, events, workflow, below)}</main></body></html>\n"
    )


def run_style() -> str:
    """CSS that applies only within `run_section`."""
    return files(__package__).joinpath("page.css").read_text("utf-8")


def run_section(
    run_id: str,
    events: Iterable[Event],
    workflow: Workflow | None = None,
    children: Journals | None = None,
) -> str:
    """The page's content, for another page to hold."""
    events = list(events)
    timeline = Timeline(run_id, events, children)
    return (
        f'<div class="phasegate-run"><header>{header_html(timeline)}</header>'
        f'<figure aria-label="Diagram">{diagram_html(events, workflow)}</figure>'
        f'<section aria-label="Timeline">{"".join(rows_html(timeline))}</section></div>'
    )


def header_html(timeline: Timeline) -> str:
    fold, (title, facts), heaviest = timeline.fold, timeline.heading(), timeline.heaviest()
    began = datetime.fromtimestamp(fold.created, UTC)
    parts = [
        f"<h1>{_text(title)}</h1>",
        f"<p>{_text(fold.mask.text(fold.reason))}</p>",
        f'<p class="quiet">{began:%Y-%m-%d %H:%M:%S} UTC · {_text(facts)}</p>',
        f'<p><a href="#step-{heaviest[0]}">{_text(heaviest[1])}</a></p>' if heaviest else "",
    ]
    return "".join(parts)


def diagram_html(events: Sequence[Event], workflow: Workflow | None) -> str:
    drawn = run_graph(events, workflow)
    if find_spec("pygraphviz") is None:
        return f"<pre>{_text(str(render(drawn, 'text')))}</pre>"
    svg = str(render(drawn, "svg"))
    return svg[svg.index("<svg") :]


def rows_html(timeline: Timeline) -> Iterator[str]:
    rows = list(timeline.shown([*timeline.rows, *timeline.busy()]))
    return _rows(rows, timeline.fold.usage.seconds or 1, "step")


def _rows(rows: Sequence[Row], total: float, stem: str) -> Iterator[str]:
    """`stem` begins the ids of its turns, so that those of a child run differ."""
    anchors, before = {row.step: row for row in rows if row.kind == "turn"}, Row("turn", "")
    for row in rows:
        figures = f'<span class="quiet">{_text(row.figures)}</span>'
        if row.kind == "phase":
            yield f"<h2>{_text(row.head)} {figures}</h2>"
            continue
        anchor = f' id="{stem}-{row.step}"' * (anchors.get(row.step) is row)
        details = "".join(f"<dt>{label}</dt><dd>{_long(text)}</dd>" for label, text in row.details)
        yield (
            f'<div class="row {row.kind} {row.tone}"{anchor}><p><b>{_text(row.head)}</b> {figures}'
            f"{_bar(row, total)}</p><dl>{details}</dl>{_request(row, before, stem)}"
            f"{_child(row)}</div>"
        )
        before = row if row.kind == "turn" and row.messages else before


def _child(row: Row) -> str:
    if not row.below:
        return ""
    total, stem = max(each.until for each in row.below) or 1, f"step-{_text(row.child)}"
    rows = "".join(_rows(row.below, total, stem))
    return f'<details class="child" open><summary>child run</summary>{rows}</details>'


def _bar(row: Row, total: float) -> str:
    """A row's bar on the timeline. It is SVG, since a host page may forbid style attributes."""
    if not row.seconds:
        return ""
    width = min(max(100 * row.seconds / total, 1), 100)
    start = max(100 * row.until / total - width, 0)
    shape = f'<rect x="{start:.1f}%" width="{width:.1f}%" height="100%" rx="2"/>'
    return f'<svg class="bar" aria-hidden="true">{shape}</svg>'


def _request(row: Row, before: Row, stem: str) -> str:
    """Show only what changed since the last request, or the page would grow quadratically."""
    if not row.messages:
        return ""
    old, parts, same = {*map(message_text, before.messages)}, list[str](), 0
    for heading, text in [*map(message_text, row.messages), ("", "")]:
        if (heading, text) in old:
            same += 1
            continue
        parts += [_as_before(same, "message", before, stem), heading and _quoted(heading, text)]
        same = 0
    if row.tools == before.tools:
        parts.append(_as_before(len(row.tools), "tool", before, stem))
    else:
        parts += [_quoted(*tool_text(tool)) for tool in row.tools]
    return f'<details class="request"><summary>request</summary>{"".join(parts)}</details>'


def _as_before(count: int, noun: str, before: Row, stem: str) -> str:
    link = f'<a href="#{stem}-{before.step}">step {before.step}</a>'
    return f'<p class="quiet">{counted(count, noun)} as in {link}</p>' * bool(count)


def _quoted(heading: str, text: str) -> str:
    return f"<h3>{_text(heading)}</h3><pre>{_text(text)}</pre>"


def _long(text: str) -> str:
    if len(text) <= FOLDED:
        return f"<pre>{_text(text)}</pre>"
    summary = f"{_text(text[:120])}… ({len(text):,} characters)"
    return f"<details><summary>{summary}</summary><pre>{_text(text)}</pre></details>"


def _text(text: str) -> str:
    return html.escape(legible(text))

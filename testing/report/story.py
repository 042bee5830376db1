"""A simulated run, told in a few lines."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from ...fsm import events as ev
from ...phases import events as turn
from ...tools.text import as_json, counted, cut, legible
from ..oracle.oracle import Entry

_VERDICTS = {
    "approve": "A person approves.",
    "reject": "A person rejects it.",
    "happened": "A person finds that the call took effect.",
    "not_happened": "A person finds that the call did nothing.",
    "retry": "A person finds that the call did nothing, and has it retried.",
}


def tell(log: Iterable[Entry]) -> str:
    groups = [(line, len(list(same))) for line, same in groupby(_lines(log))]
    return "\n".join(
        f"{number:3}. {legible(line)}{f' ({count} times)' * (count > 1)}"
        for number, (line, count) in enumerate(groups, 1)
    )


def _lines(log: Iterable[Entry]) -> Iterator[str]:
    for event, run, tool in log:
        if isinstance(event, str):
            yield event
        elif not vars(event).get("to") or isinstance(event, ev.Moved):  # The child tells the rest.
            line = _in_phase(event, tool) or _of_run(event)
            child = f"[{run.fold.workflow} {run.fold.id.partition('-')[2]}] " * bool(run.parent)
            yield from [child + line] if line else []


def _in_phase(event: turn.Event, tool: str) -> str | None:
    match event:
        case turn.Replied():
            return _turn(event)
        case turn.Returned(kind="ok" | "empty"):
            return f"{tool} returns {_quote(event.text)}{_changes(event.patch)}."
        case turn.Returned():
            return f"{tool} fails ({event.kind}): {_quote(event.text)}"
        case turn.LookedUp():
            found = event.found.replace("_", " ")
            return f"The look-up of {tool} says: {found}{_changes(event.patch)}."
        case turn.Questioned():
            return f"Code asks {_quote(event.text)}"
        case turn.Recalled():
            return f"The model is shown {counted(event.count, 'earlier result')}."
        case turn.Refused():
            return f"The gate answers {_quote(event.text)}"
        case turn.Unanswered():
            return _brief(event.error)
        case turn.Verified():
            return f"The verifier {'rejects' if event.reasons else 'accepts'} the work."
    return None


def _turn(event: turn.Replied) -> str:
    who = "Code" if event.by_code else "The model"
    calls = ", ".join(f"{c.name}({_brief(c.arguments).replace('{}', '', 1)})" for c in event.calls)
    text = event.text or event.raw
    deed = f"calls {calls}" if calls else f"says {_quote(text)}" if text else "is silent"
    repairs = f" Repaired: {'; '.join(event.repairs)}." * bool(event.repairs)
    return f"{who} {deed}{', and is cut off' * event.cut_off}.{repairs}"


def _of_run(event: turn.Event) -> str | None:
    match event:
        case ev.Started():
            which = "A follow-up" if event.after else "The run"
            return f"{which} starts in {event.phase}, with {_quote(event.message)}."
        case ev.Moved():
            return f"It moves to {event.to} ({_brief(event.reason)}){_changes(event.patch)}."
        case ev.Said():
            counts = ", which counts as their consent" * bool(event.consents)
            return f"The user says {_quote(event.text)}{counts}."
        case ev.Signalled():
            data = "" if event.data is None else f", with {_brief(as_json(event.data))}"
            return f"The signal {event.name} comes{data}."
        case ev.Decided() if event.arguments:
            return f"A person approves, with the arguments corrected to {_brief(event.pinned)}."
        case ev.Decided():
            return _VERDICTS[event.verdict]
        case ev.Resumed():
            return "The run is resumed."
        case ev.Migrated():
            return f"It is migrated to version {event.version}{_changes(event.patch)}."
        case ev.Rested() if event.cause != "allowance":
            return f"The run {'has' if event.status == 'failed' else 'is'} {event.status}: " + (
                _brief(event.reason)
            )
    return None


def _changes(patch: Iterable[tuple[str, list[str | int], object]]) -> str:
    told = [
        ".".join(map(str, path))
        + {"set": " = ", "add": " += "}.get(verb, " changes")
        + as_json(value) * (verb in ("set", "add"))
        for verb, path, value in patch
    ]
    return f"; {_brief(', '.join(told))}" if told else ""


def _brief(text: str) -> str:
    return cut(" ".join(text.split()), 120)


def _quote(text: str) -> str:
    return json.dumps(_brief(text), ensure_ascii=False)

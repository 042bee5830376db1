"""The gate: the one point at which a call is let through.

It checks the phase, the arguments, loops, approval and the budget, in that order, each time a
call is about to start. So a resumed run is checked like any other.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from ...tools import ArgumentError, Tool
from ...tools.outcome import refusal
from ...tools.text import cut
from .. import events as ev
from ..arguments import Keywords, dump, keywords
from ..budget import NO_TIME
from ..child import ChildTool
from ..fold.ledger import CallState
from ..fold.loop_detector import REPEATS, fingerprint
from ..fold.progress import Progress
from ..long_results import READ_RESULT, page
from . import Await, Next
from .approval import ask_approval, next_approver
from .merge import can_merge
from .scope import Scope
from .summarise import summarising
from .view import readable


def advance(scope: Scope) -> Next | None:
    """The next thing to do for the open turn. None while it must wait for work under way."""
    progress = scope.progress
    first = True  # Every call before this one is settled.
    for state in _in_line(progress):
        if state.child and (not first or state.status == "spawned"):  # Its turn has not come.
            first = False
            continue
        tool = scope.tools.get(state.call.name)
        if state.status == "unknown":
            if state.key in progress.busy:
                return None
            ask = tool and tool.look_up and not state.looked_up
            return scope.overrun() or (ev.LookingUp(key=state.key) if ask else Await())
        if state.status == "new" and state.call.name in scope.offers:
            continue
        if state.status == "new":
            return _admit(scope, state, first)
        if state.status == "returned" and (event := _take_result(scope, state, first)):
            return event
        if tool is None or _runs_alone(scope, tool):
            return None
        first = False
    # Only chosen exits are left. They are judged last, on the state that the calls have left.
    return _choose(scope, progress.calls[progress.turn.open[0]]) if first else None


def _in_line(progress: Progress) -> Iterator[CallState]:
    """The open calls, less the children behind the first child. Those may be thousands."""
    turn, calls = progress.turn, progress.ledger.calls
    for place, key in enumerate(turn.open):
        yield calls[key]
        if calls[key].child:
            yield from (calls[later] for later in islice(turn.childless, place, None))
            return


def take_finished(scope: Scope) -> ev.Event | None:
    """Before a run leaves an open turn: the results of children that wait behind another call."""
    for key in scope.progress.turn.open:
        state, step = scope.progress.calls[key], {"new": _admit, "returned": _take_result}
        if state.child and state.status in step:
            event = step[state.status](scope, state, True)
            return event if isinstance(event, ev.Event) else None
    return None


def _admit(scope: Scope, state: CallState, first: bool) -> Next | None:
    progress, turn, name = scope.progress, scope.progress.turn, state.call.name
    if state.child and name in scope.tools:
        return _child_result(scope, state)
    if why := _abandoned(scope):
        return _refuse(state, "skipped", f"Not run, because {why}.")
    if turn.reply.cut_off and state.key == turn.keys[-1]:
        return _refuse(state, "cut_off", "Not run: your reply was cut off. Send a shorter call.")
    if name == READ_RESULT and (progress.visit.long or readable(scope)):
        return _read(scope, state)
    if name not in scope.tools or turn.closing:
        allowed = ", ".join([*(() if turn.closing else scope.tools), *scope.offers]) or "none"
        text = f"Not run: {cut(name, 80)!r} is not a tool of this phase. Allowed tools: {allowed}."
        return _refuse(state, "phase", text)
    tool = scope.tools[name]
    if (_runs_alone(scope, tool) and not first) or len(progress.busy) >= scope.phase.concurrency:
        return None
    try:
        values = keywords(tool, state.call.arguments, state.pinned)
    except ArgumentError as error:
        return _refuse(state, "argument", refusal(error))
    return _start(scope, state, tool, values)


def _child_result(scope: Scope, state: CallState) -> Next | None:
    """The child has done its work, and to take its result spends nothing but time."""
    if (left := scope.seconds_left()) is not None and left <= NO_TIME:
        return scope.overrun()
    return ev.Called(key=state.key, tool=state.call.name, idempotent=True, like=state.fingerprint)


def _abandoned(scope: Scope) -> str:
    return "the run has failed" if scope.progress.fatal else scope.progress.turn.abandoned


def _start(scope: Scope, state: CallState, tool: Tool, values: Keywords) -> Next:
    progress, pinned, again = scope.progress, dump(values), tool.parse(state.call.arguments)
    like = fingerprint(tool.name, values, again, exact=progress.turn.reply.by_code)
    if refused := _repeated(scope, state, like):
        return refused
    # An approval given by an older release pinned nothing, so it covers only steady values.
    steady = dump(again) == pinned
    covered = state.pinned == pinned if state.pinned else steady
    if approver := next_approver(scope, state, tool, values, covered):
        if progress.conversation.unread and not progress.turn.reply.by_code:
            return _refuse(state, "void", "Not run: the user wrote before it was approved.")
        return ask_approval(scope, state, tool, pinned, approver)
    if isinstance(tool, ChildTool):
        child = f"{progress.id}-{state.key}"
        return scope.overrun() or ev.Spawned(key=state.key, tool=tool.name, like=like, child=child)
    # A person may retry an at-most-once call days later, when a default such as the date has moved.
    may_move = not steady or not (tool.idempotent or _same_json(pinned, state.call.arguments))
    return scope.overrun() or ev.Called(
        key=state.key,
        tool=tool.name,
        idempotent=bool(tool.idempotent),
        like=like,
        arguments=pinned if may_move and pinned != state.pinned else "",
    )


def _same_json(one: str, other: str) -> bool:
    with suppress(ValueError):
        return bool(from_json(one) == from_json(other))
    return False


def _repeated(scope: Scope, state: CallState, like: str) -> ev.Refused | None:
    """Refuse a call that has happened, that may have happened, or that is a loop."""
    progress, call = scope.progress, state.call
    for old in (progress.calls[key] for key in progress.visit.confirmed):
        same_text = old.call.name == call.name and _same_json(old.call.arguments, call.arguments)
        if same_text or old.fingerprint == like:
            return _refuse(state, "unknown", "Not run: a person confirmed that it has happened.")
    if any(progress.calls[key].call.name == call.name for key in progress.ledger.unknown):
        text = "Not run: the outcome of an earlier call is unknown, until a person resolves it."
        return _refuse(state, "unknown", text)
    repeats = max(progress.loops.starts(like), progress.turn.repeats.get(like, 0))
    if repeats >= REPEATS and not state.attempts:
        text = f"Not run: this is a loop. You have made the same call {REPEATS} times already."
        return _refuse(state, "loop", f"{text} Use what it gave, or do something else.")
    return None


def _runs_alone(scope: Scope, tool: Tool) -> bool:
    """What a person approves runs alone too, so that it runs on the state that they saw.

    So does a form: later calls see its values, and its lists replace where a merge would append.
    """
    return not tool.idempotent or bool(tool.approval) or tool is scope.form


def _take_result(scope: Scope, state: CallState, first: bool) -> Next | None:
    """Shorten a result as it arrives. Merge its change in call order, or run the call again."""
    if state.key in scope.progress.busy:
        return None
    if summary := summarising(scope, state):
        return summary
    if not first:
        return None
    if can_merge(scope.progress, state, scope.codec):
        return ev.Merged(key=state.key)
    return _admit(scope, state, first)


def _choose(scope: Scope, state: CallState) -> Next:
    progress, route = scope.progress, scope.offers[state.call.name]
    if why := _abandoned(scope):
        return _refuse(state, "skipped", f"Not taken, because {why}.")
    # The user's last word cannot turn back a phase whose payment, say, has been made.
    too_late = progress.turn.closing and progress.ledger.has_effect(scope.phase.name)
    if scope.holds(route) and not too_late:
        return ev.Chose(key=state.key, exit=route.trigger)
    return _refuse(state, "guard", "Not taken: the state does not allow this exit yet.")


class _Reading(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    """The arguments of `read_result`."""

    handle: str
    start: int = Field(default=0, ge=0)


def _read(scope: Scope, state: CallState) -> Next:
    long, fields = scope.progress.visit.long, readable(scope)
    try:
        asked = _Reading.model_validate_json(state.call.arguments)
        if asked.start < len(long.get(asked.handle, "")):
            return ev.Read(key=state.key, handle=asked.handle, start=asked.start)
        if asked.start < len(fields.get(asked.handle, "")):
            return ev.ReadState(key=state.key, text=page(fields[asked.handle], asked.start))
    except ValidationError:
        pass
    handles = [*fields, *long][-20:]
    text = f"Invalid arguments. Give a handle from {handles} and a start within its result."
    return _refuse(state, "argument", text)


def _refuse(state: CallState, why: Any, text: str) -> ev.Refused:
    return ev.Refused(key=state.key, why=why, text=text)

"""The one point at which a call is let through.

It checks the phase, the arguments, loops, approval and the budget, in that order, each time a
call is about to start. So a resumed run is checked like any other.
"""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ...models import ToolSpec
from ...tools import ArgumentError, Tool
from ...tools.outcome import refusal
from ...tools.state.codec import StateError
from ...tools.state.patch import apply, overlap
from ...tools.text import as_json, as_text, cut
from .. import events as ev
from ..budget import Halt
from ..fold.loop_detector import REPEATS, likeness
from ..fold.turn import Slot, page
from ..phase import READ_RESULT
from .scope import Scope
from .verify import summarising
from .view import readable

Step = ev.Event | ev.Pending | Halt | None

READER = ToolSpec(
    READ_RESULT,
    "Read a part of a result that was shortened.",
    {
        "type": "object",
        "properties": {"handle": {"type": "string"}, "start": {"type": "integer", "default": 0}},
        "required": ["handle"],
    },
)


def advance(scope: Scope) -> Step:
    """The next thing to do for the open turn. None while it waits on work or on an outcome."""
    run = scope.progress
    first = True  # No call before this one is unsettled.
    for slot in run.turn.open.values():
        if slot.status == "unknown":
            return None
        if slot.status == "new" and slot.call.name in scope.offers:
            continue
        if slot.status == "new":
            return _admit(scope, slot, first)
        if slot.status == "returned" and (step := _absorb(scope, slot, first)):
            return step
        if slot.call.name not in scope.tools or _runs_alone(scope, scope.tools[slot.call.name]):
            return None
        first = False
    # A chosen exit is judged last, on the state that the turn's calls have left.
    return _choose(scope, next(iter(run.turn.open.values()))) if first else None


def _admit(scope: Scope, slot: Slot, first: bool) -> Step:
    run, turn, name = scope.progress, scope.progress.turn, slot.call.name
    if turn.abandoned:
        return _refuse(slot, "skipped", f"Not run, because {turn.abandoned}.")
    if turn.reply.cut_off and slot.key == next(reversed(turn.slots)):
        return _refuse(slot, "cut_off", "Not run: your reply was cut off. Send a shorter call.")
    if name == READ_RESULT and (run.visit.long or readable(scope)):
        return _read(scope, slot)
    if name not in scope.tools or turn.closing:
        allowed = ", ".join([*(() if turn.closing else scope.tools), *scope.offers]) or "none"
        text = f"Not run: {cut(name, 80)!r} is not a tool of this phase. Allowed tools: {allowed}."
        return _refuse(slot, "phase", text)
    tool = scope.tools[name]
    if (_runs_alone(scope, tool) and not first) or len(run.busy) >= scope.phase.concurrency:
        return None
    try:
        arguments = tool.parse(slot.call.arguments)
    except ArgumentError as error:
        return _refuse(slot, "argument", refusal(error))
    return _start(scope, slot, tool, arguments)


def _start(scope: Scope, slot: Slot, tool: Tool, arguments: dict[str, Any]) -> Step:
    run = scope.progress
    like = likeness(tool.name, arguments, exact=run.turn.reply.by_code)
    if like in run.visit.confirmed:
        return _refuse(slot, "unknown", "Not run: a person confirmed that it has happened.")
    if any(lost.call.name == tool.name for lost, _ in run.unknown.values()):
        text = "Not run: the outcome of an earlier call is unknown, until a person resolves it."
        return _refuse(slot, "unknown", text)
    if not slot.attempts and max(run.watch.repeats[like], run.turn.repeats[like]) >= REPEATS:
        text = f"Not run: this is a loop. You have made the same call {REPEATS} times already."
        return _refuse(slot, "loop", f"{text} Use what it gave, or do something else.")
    if slot.approved != run.revision and _needs_approval(scope, tool, arguments):
        if run.unread and not run.turn.reply.by_code:
            return _refuse(slot, "void", "Not run: the user wrote before it was approved.")
        return _approval(scope, slot, tool, arguments)
    called = ev.Called(key=slot.key, tool=tool.name, idempotent=bool(tool.idempotent), like=like)
    return scope.overrun() or called


def _runs_alone(scope: Scope, tool: Tool) -> bool:
    """What a person approves runs alone too, so that it runs on the state that they saw.

    So does a form: later calls see its values, and its lists replace where a merge would append.
    """
    return not tool.idempotent or bool(tool.approval) or tool is scope.form


def _needs_approval(scope: Scope, tool: Tool, arguments: dict[str, Any]) -> bool:
    if scope.progress.forked and not tool.idempotent:
        return True  # The run that it was forked from may have had this effect already.
    return bool(tool.approval(scope.state, arguments) if callable(tool.approval) else tool.approval)


def _approval(scope: Scope, slot: Slot, tool: Tool, arguments: dict[str, Any]) -> ev.Pending:
    shown = ", ".join(f"{name}={as_json(value)}" for name, value in arguments.items())
    plain = f"{tool.name}({shown}): {tool.description.partition(chr(10))[0]}"
    description = as_text(tool.describe(scope.state, arguments) if tool.describe else plain)
    if scope.progress.unread:  # Code made the call, so no model has weighed this.
        said = next(m for m in reversed(scope.progress.conversation) if m.role == "user")
        description += f" (The user has since written: {cut(said.content, 300)!r})"
    return ev.Pending(
        id=f"approval-{slot.key}-{scope.progress.revision}",
        kind="approval",
        description=description,
        call=slot.call,
    )


def _absorb(scope: Scope, slot: Slot, first: bool) -> Step:
    """Shorten a result as it arrives. Merge its change in call order, or run the call again."""
    run, returned = scope.progress, slot.returned
    assert returned is not None
    if slot.key in run.busy:
        return None
    if summary := summarising(scope, slot, returned):
        return summary
    if not first:
        return None
    if _merges(scope, slot, returned):
        return ev.Merged(key=slot.key)
    return _admit(scope, slot, first)


def _merges(scope: Scope, slot: Slot, returned: ev.Returned) -> bool:
    since = scope.progress.turn.merged[slot.base :]
    if not returned.patch or not any(since):
        return True
    if any(overlap(patch, returned.patch) for patch in since):
        return False
    try:
        scope.codec.check(apply(scope.progress.state, returned.patch))
    except StateError:
        return False
    return True


def _choose(scope: Scope, slot: Slot) -> Step:
    route = scope.offers[slot.call.name]
    if scope.progress.turn.abandoned:
        return _refuse(slot, "skipped", f"Not taken, because {scope.progress.turn.abandoned}.")
    if scope.holds(route) and not (scope.progress.turn.closing and scope.progress.committed):
        return ev.Chose(key=slot.key, exit=route.trigger)
    return _refuse(slot, "guard", "Not taken: the state does not allow this exit yet.")


class _Reading(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    handle: str
    start: int = Field(default=0, ge=0)


def _read(scope: Scope, slot: Slot) -> Step:
    long, fields = scope.progress.visit.long, readable(scope)
    try:
        asked = _Reading.model_validate_json(slot.call.arguments)
        if asked.start < len(long.get(asked.handle, "")):
            return ev.Read(key=slot.key, handle=asked.handle, start=asked.start)
        if asked.start < len(fields.get(asked.handle, "")):
            return ev.ReadState(key=slot.key, text=page(fields[asked.handle], asked.start))
    except ValidationError:
        pass
    handles = [*fields, *long][-20:]
    text = f"Invalid arguments. Give a handle from {handles} and a start within its result."
    return _refuse(slot, "argument", text)


def _refuse(slot: Slot, why: Any, text: str) -> ev.Refused:
    return ev.Refused(key=slot.key, why=why, text=text)

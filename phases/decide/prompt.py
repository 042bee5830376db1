"""The next request for a turn: what the model is told, and which tools it is shown."""

from dataclasses import replace

from pydantic_core import to_json

from ...models import Message
from ...tools.state.patch import diff
from ...tools.text import as_text
from ..budget import estimate
from ..events import Asked, Recalled
from ..fold.loop_detector import WARN
from ..fold.transcript import size
from ..long_results import READER
from . import window
from .scope import Scope
from .speech import is_private, may_answer, must_call
from .view import view_of

CLOSING = "This phase's work is finished, but the user has written since. Answer them."
GO_ON = "This phase is not finished. Go on, by calling one of your tools."
ANSWER = "Go on: call one of your tools, or give your answer."
STRAY = "Your reply held a call written as text, which was neither run nor shown."


def recall(scope: Scope) -> Recalled | None:
    """Before a visit's first request: as many of the latest earlier results as fit."""
    visit = scope.progress.visit
    if not scope.phase.sees_earlier or visit.recalled or visit.asked or not visit.earlier:
        return None
    room, count = scope.phase.context, 0
    for call in reversed(scope.progress.recallable()):
        room -= sum(map(size, call.exchange()))
        if room < 0:
            break
        count += 1
    return Recalled(count=count) if count else None


def next_request(scope: Scope, *, closing: bool = False) -> Asked:
    visit, model = scope.progress.visit, scope.model()
    transcript, prompt = visit.transcript, _prompt(scope)
    tools = scope.offer_specs if closing else scope.specs + scope.offer_specs
    if closing and scope.progress.ledger.has_effect(scope.phase.name):
        tools = ()
    view, shortened = view_of(scope)
    forced = not closing and must_call(scope)
    if visit.long or shortened:
        tools += (READER,)
    drop = window.to_drop(transcript, scope.phase.context, scope.progress.conversation.unread)
    kept = transcript.size - sum(transcript.entries[number].size for number in drop)
    return Asked(
        model=str(model.name),
        prompt=None if prompt == transcript.prompt else prompt,
        tools=None if tools == transcript.tools else tools,
        examples=(_examples(scope) or None) if transcript.prompt is None else None,
        view=diff(transcript.view, view),
        note=CLOSING if closing else _note(scope),
        drop=tuple(drop),
        clip=window.clip(transcript, drop, transcript.room) if transcript.room else None,
        closing=closing,
        must_call=forced and bool(scope.tools or scope.offers),
        private=not closing and is_private(scope, forced),
        estimate=estimate(model, kept + len(prompt) + len(to_json([view, tools]))),
    )


def _prompt(scope: Scope) -> str:
    text = as_text(scope.phase.prompt_for(scope.state, scope.deps))
    if count := len(scope.phase.examples):
        text += f"\n\nThe first {count} exchanges below are examples, not this user's words."
    return text


def _examples(scope: Scope) -> tuple[Message, ...]:
    messages: list[Message] = []
    for number, (said, call, result) in enumerate(scope.phase.examples):
        call = replace(call, id=f"example{number:02}")
        messages.append(Message("user", said))
        messages.append(Message("assistant", calls=(call,)))
        messages.append(Message("tool", result, call_id=call.id))
    return tuple(messages)


def _note(scope: Scope) -> str:
    visit = scope.progress.visit
    last = next(reversed(visit.transcript.entries.values()))
    if last.kind == "note":
        return ""
    notes = []
    if last.messages[-1].role == "assistant":
        reply = visit.turn and visit.turn.reply
        notes += ["Your reply was cut off. Be briefer."] if reply and reply.cut_off else []
        notes += [STRAY] if reply and reply.stray else []
        notes += [_urging(scope)]
    if diagnosis := scope.progress.loops.diagnosis(WARN):
        notes += [f"This is a loop: {diagnosis}. Do something different, or the run will stop."]
    return " ".join(notes)


def _urging(scope: Scope) -> str:
    if not (scope.tools or scope.offers):
        return "Go on."
    return ANSWER if may_answer(scope) else GO_ON

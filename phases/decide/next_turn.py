"""What a phase does between two turns, when no exit fires: code's turn, the model's, or a wait."""

from ...models import Call, Usage
from ...tools import WorkflowError
from ...tools.outcome import SUCCESS
from .. import events as ev
from ..budget import Halt
from ..fold.loop_detector import STOP
from . import Await, Next
from .prompt import next_request, recall
from .scope import Scope
from .speech import question

TALKING = (
    "The model kept replying in text, in a loop, but phase {!r} does not wait for the user. If "
    "the text is a question, set asks_user=True. If it is the answer, give an exit replied=True."
)


def next_turn(scope: Scope, calls: tuple[Call, ...]) -> Next:
    """`calls` are the `calls_due`, which come before anything else."""
    if not calls and (instead := _code_asks(scope) or _awaited(scope)):
        return instead
    if halt := why_no_turn(scope):
        return halt
    if calls:
        step = Usage(steps=1)
        return ev.Replied(calls=calls, by_code=True, usage=step, secrets=scope.new_secrets)
    if scope.phase.uses_model:
        return recall(scope) or next_request(scope)
    made = [scope.progress.calls[key] for key in scope.progress.visit.by_code]
    failed = sorted({f"{c.call.name} ({c.outcome})" for c in made if c.outcome not in SUCCESS})
    reason = f"Phase {scope.phase.name} has no call left to make, and no exit holds."
    return Halt("stuck", f"{reason} These failed: {', '.join(failed)}." if failed else reason)


def why_no_turn(scope: Scope) -> Halt | None:
    return scope.progress.halt or looping(scope) or scope.overrun(new_turn=True)


def looping(scope: Scope) -> Halt | None:
    progress = scope.progress
    if not (diagnosis := progress.loops.diagnosis(STOP)):
        return None
    turn, phase = progress.visit.turn, scope.phase
    if turn and turn.spoke and not (phase.asks_user or phase.question):
        return Halt("loop", TALKING.format(phase.name))
    tries = [
        c.call.name
        for c in progress.ledger.history()[-1:]
        if c.outcome == "ok" and not c.idempotent
    ]
    advice = "".join(f" New results of {name} count only with idempotent=True." for name in tries)
    return Halt("loop", f"Stopped in a loop: {diagnosis}.{advice}")


def calls_due(scope: Scope) -> tuple[Call, ...]:
    """The calls that the phase's code asks for, and that this visit has not made."""
    calls = list(scope.phase.calls(scope.state) or ()) if scope.phase.calls else []
    if not all(isinstance(call, Call) for call in calls):
        raise WorkflowError("calls= must return a list of phasegate.models.Call(name, arguments)")
    states = (scope.progress.calls[key] for key in scope.progress.visit.by_code)
    made = [state.proposed or state.call for state in states]
    done = {(call.name, call.arguments) for call in made}
    return tuple(call for call in dict.fromkeys(calls) if (call.name, call.arguments) not in done)


def _code_asks(scope: Scope) -> ev.Questioned | None:
    """Code's question, once the model has had its turn at the user's last message."""
    visit, turn = scope.progress.visit, scope.progress.visit.turn
    if turn and turn.spoke and not turn.private and scope.phase.asks_user:
        return None  # The model has asked, as in a run stored before the phase had `question`.
    due = visit.answered and not scope.progress.conversation.unread and not visit.question
    return ev.Questioned(text=text) if due and (text := question(scope)) else None


def _awaited(scope: Scope) -> Await | None:
    """What the phase waits for, or None if it has work to do."""
    phase, progress, turn = scope.phase, scope.progress, scope.progress.visit.turn
    asked, unread = progress.visit.question, progress.conversation.unread
    goes_on = unread or turn is None or turn.keys or turn.private or turn.reply.stray
    if phase.uses_model and goes_on and not asked:
        return None
    signals = tuple(
        ev.Pending(id=f"signal-{name}", kind="signal", description=f"the signal {name}")
        for name in dict.fromkeys(e.signal for e in phase.exits if e.signal)
    )
    if not asked and phase.asks_user and turn and turn.spoke:
        asked = turn.reply.text
    if asked:
        name = f"question-{progress.usage.steps}"
        return Await((ev.Pending(id=name, kind="question", description=asked), *signals))
    timer = not phase.uses_model and any(e.cause == "expiry" for e in phase.exits)
    return Await(signals) if signals or timer else None

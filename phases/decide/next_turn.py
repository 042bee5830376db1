"""The sub-loop between two turns: code's turn, a wait, a halt, or the model's turn."""

from ...models import Call, Usage
from ...tools import WorkflowError
from ...tools.outcome import SUCCESS
from .. import events as ev
from ..budget import Halt
from ..fold.loop_detector import STOP
from .prompt import next_request, recall
from .scope import Scope
from .speech import question

Waits = tuple[ev.Pending, ...]


def next_turn(scope: Scope, calls: tuple[Call, ...]) -> ev.Event | Halt | Waits:
    """`calls` are those that code has yet to make."""
    if not calls and (asking := _asking(scope)):
        return asking
    if not calls and (waits := _waits(scope)) is not None:
        return waits
    if halt := why_no_turn(scope):
        return halt
    if calls:
        step = Usage(steps=1)
        return ev.Replied(calls=calls, by_code=True, usage=step, secrets=scope.new_secrets)
    if scope.phase.uses_model:
        return recall(scope) or next_request(scope)
    made = scope.progress.visit.written.values()
    failed = sorted({f"{s.call.name} ({s.outcome})" for s in made if s.outcome not in SUCCESS})
    reason = f"Phase {scope.phase.name} has no call left to make, and no exit holds."
    return Halt("stuck", f"{reason} These failed: {', '.join(failed)}." if failed else reason)


def why_no_turn(scope: Scope) -> Halt | None:
    run = scope.progress
    return run.halt or looping(scope) or scope.overrun(new_turn=True)


def looping(scope: Scope) -> Halt | None:
    finding = scope.progress.watch.finding(STOP)
    return Halt("loop", f"Stopped in a loop: {finding}.") if finding else None


def unwritten(scope: Scope) -> tuple[Call, ...]:
    """The calls that the phase's code asks for, and that this visit has not made."""
    calls = list(scope.phase.calls(scope.state) or ()) if scope.phase.calls else []
    if not all(isinstance(call, Call) for call in calls):
        raise WorkflowError("calls= must return a list of phasegate.models.Call(name, arguments)")
    done = scope.progress.visit.written
    return tuple(call for call in dict.fromkeys(calls) if (call.name, call.arguments) not in done)


def _asking(scope: Scope) -> ev.Questioned | None:
    """Code's question, once the model has had its turn at the user's last message."""
    run, turn = scope.progress, scope.progress.visit.turn
    if turn and turn.spoke and not turn.private and scope.phase.asks_user:
        return None  # The model has asked, as in a run stored before the phase had `question`.
    due = run.visit.answered and not run.unread and not run.visit.question
    return ev.Questioned(text=text) if due and (text := question(scope)) else None


def _waits(scope: Scope) -> Waits | None:
    """What the phase waits for, or None if it has work to do. A plain timer has no `Pending`."""
    phase, run, turn = scope.phase, scope.progress, scope.progress.visit.turn
    asked = run.visit.question
    goes_on = run.unread or turn is None or turn.slots or turn.private or turn.reply.stray
    if phase.uses_model and goes_on and not asked:
        return None
    waits = tuple(
        ev.Pending(id=f"signal-{name}", kind="signal", description=f"the signal {name}")
        for name in dict.fromkeys(e.signal for e in phase.exits if e.signal)
    )
    if not asked and phase.asks_user and turn and turn.spoke:
        asked = turn.reply.text
    if asked:
        name = f"question-{run.usage.steps}"
        return (ev.Pending(id=name, kind="question", description=asked), *waits)
    timer = not phase.uses_model and any(e.cause == "expiry" for e in phase.exits)
    return waits if waits or timer else None

"""The next event of a run, as a pure function of its fold, its workflow and the time.

In order: settle the open turn; leave by an exit that is due; take up a signal; then take the
next turn, wait, or halt.
"""

from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python

from ..phases.budget import Halt
from ..phases.decide import gate
from ..phases.decide import next_turn as loop
from ..phases.decide.prompt import next_request
from ..phases.decide.scope import Scope, SetupError
from ..phases.decide.verify import verifying
from ..phases.events import Event, Pending
from ..phases.exit import ENDS, Route
from ..tools.state.codec import StateError
from ..tools.state.patch import Patch, diff
from ..tools.text import as_text, explain, trace
from . import events as ev
from .fold import Fold
from .workflow import Workflow

Step = Event | Halt | loop.Waits
_AWAITED = {
    "question": "an answer",
    "approval": "approval of {}",
    "review": "a person's review. {}",
    "outcome": "a person to resolve this: {}",
    "signal": "{}",
}


class Decision:
    def __init__(self, workflow: Workflow, scope: Scope, fold: Fold, now: float) -> None:
        self.workflow, self.scope, self.fold, self.now = workflow, scope, fold, now
        self.visit = fold.visit
        self.mid_turn = bool(fold.visit.turn and fold.visit.turn.open)

    def next(self) -> Event | None:
        """None means that work is under way, and that its result comes next."""
        held = gate.advance(self.scope) if self.mid_turn else None
        if isinstance(held, Event):
            return held
        if self.fold.busy:
            return None
        if self.fold.fatal:
            return ev.Rested(status="failed", reason=self.fold.fatal)
        if self.visit.expired and (timer := self._timer()):
            return self._move(timer)
        step = self._blocked(held) if self.mid_turn else self._between_turns()
        if isinstance(step, Halt):
            return self._halt(step)
        return step if isinstance(step, Event) else self._wait(step)

    def _blocked(self, held: Pending | Halt | None) -> Step:
        if held is None:  # On an unknown outcome, which a signal must not leave behind.
            return self.scope.overrun() or ()
        if isinstance(held, Halt):
            return held
        return self._leave(idle=False) or self._hear() or (held,)

    def _between_turns(self) -> Step:
        if self.visit.turn is None and (halt := self._refuse_entry()):
            return halt
        if step := self._leave(idle=False):
            return step
        calls = loop.unwritten(self.scope)
        idle = not self.scope.phase.uses_model and self.visit.turn is None
        step = None if calls else self._hear() or (self._leave(idle) if idle else None)
        return step or loop.next_turn(self.scope, calls)

    def _refuse_entry(self) -> Halt | None:
        (whole, _), (own, _) = self.scope.limits
        name = self.visit.phase
        cap = whole.visits if own.visits is None else own.visits
        if cap is not None and self.fold.visits[name] > cap:
            return Halt("phase_budget", f"The budget of {name} is spent: {cap} of {cap} visits.")
        return loop.looping(self.scope)

    def _first(self, routes: Iterable[Route]) -> Route | None:
        return next((route for route in routes if self.scope.holds(route)), None)

    def _leave(self, idle: bool) -> Step | None:
        """`idle` tries the plain exits of a phase that has no model and nothing to call."""
        visit, turn = self.visit, self.visit.turn
        # A closing turn's choice overrides the exit that was about to end the run.
        overridden = bool(turn and turn.closing and turn.chosen)
        chosen = turn.chosen if turn and overridden else visit.chosen
        plain = not overridden and not self.mid_turn
        worked = visit.succeeded or idle  # An exit with no guard asks for that, at the least.
        answer = turn and turn.spoke and not (turn.told or turn.closing or self.fold.unread)
        route = self._first(
            route
            for route in self.scope.routes
            if (plain and route.exit.cause == "turn" and (worked or (chosen and route.exit.when)))
            or (route.exit.replied and answer)
            or route.trigger in chosen
            or (route.exit.signal in visit.heard and not overridden)
        )
        if route is None:
            return None
        if route.exit.verify:
            if visit.verdict is None or visit.verdict.key != route.trigger:
                return self.fold.halt or verifying(self.scope, route)
            if visit.verdict.reasons:
                return self._review(route, visit.verdict.reasons)
        return self._last_word(route) or self._move(route)

    def _review(self, route: Route, reasons: tuple[str, ...]) -> loop.Waits | None:
        """None sends the work back to the model."""
        rounds_left = self.fold.rejections[route.trigger] < route.exit.rounds
        if self.visit.reviewed or (
            self.scope.phase.uses_model and (rounds_left or self.fold.unread)
        ):
            return None
        why = f"The work of {route.source} was rejected: {' '.join(reasons)}"
        name = f"review-{self.fold.usage.steps}-{self.fold.revision}"
        return (Pending(id=name, kind="review", description=why),)

    def _last_word(self, route: Route) -> Event | None:
        """A message that no later phase may read is read now, though no tool is offered."""
        ahead = self.workflow._phases.get(route.exit.to)
        unheard = (
            self.fold.unread and self.scope.phase.uses_model and not (ahead and ahead.uses_model)
        )
        if unheard and not self.mid_turn and not loop.why_no_turn(self.scope):
            return next_request(self.scope, closing=True)
        return None

    def _hear(self) -> ev.Heard | None:
        awaited = {route.exit.signal for route in self.scope.routes}
        signal = next((s for s in self.fold.signals if s.name in awaited), None)
        if signal is None:
            return None
        kept = signal.name in self.workflow.state.model_fields
        try:
            patch = self._set({signal.name: signal.data} if kept else {})
        except StateError as error:
            return ev.Heard(name=signal.name, refused=str(error))
        return ev.Heard(name=signal.name, patch=patch)

    def _set(self, fields: dict[str, Any]) -> Patch:
        state = self.fold.state
        return diff(state, self.scope.codec.assign(state, fields)) if fields else []

    def _move(self, route: Route, reason: str = "") -> ev.Moved:
        exit, state, output = route.exit, self.scope.state, self.workflow.output
        return ev.Moved(
            to=exit.to,
            exit=route.trigger,
            cause=exit.cause,
            reason=as_text(exit.reason or reason or exit.label),
            message=self._farewell(route),
            patch=self._set(self._defaults(exit.to)),
            output=to_jsonable_python(output(state)) if output and exit.to == "done" else None,
        )

    def _farewell(self, route: Route) -> str:
        message, turn = route.exit.message, self.visit.turn
        text = as_text((message(self.scope.state) if callable(message) else message) or "")
        if turn is None:
            parts = [text]
        elif turn.closing:
            parts = [text, turn.speech]
        elif route.exit.replied:
            parts = [turn.reply.text.strip(), text]
        elif route.exit.offer and not text:  # Models often answer first, and leave a turn later.
            parts = [*self.visit.unsaid, turn.speech]
        else:
            parts = [text or (turn.speech if route.exit.to in ENDS else "")]
        return "\n\n".join(dict.fromkeys(filter(None, parts)))

    def _defaults(self, phase: str) -> dict[str, Any]:
        fields, known = self.scope.codec.fields, vars(self.scope.state)
        return {
            name: fields[name].get_default(call_default_factory=True, validated_data=known)
            for name in (() if phase in ENDS else self.workflow._phases[phase].resets)
        }

    def _halt(self, halt: Halt) -> Event:
        # Phases that only pass their exhaustion to each other would otherwise never rest.
        circling = self.visit.turn is None and loop.looping(self.scope)
        if halt.cause in ("phase_budget", "loop", "stuck") and not circling:
            route = self._first(route for route in self.scope.routes if route.exit.exhausted)
            if route:
                return self._move(route, halt.reason)
        return ev.Rested(status="paused", cause=halt.cause, reason=halt.reason)

    def _timer(self) -> Route | None:
        timers = [route for route in self.scope.routes if route.exit.cause == "expiry"]
        if self.fold.unknown:  # An ended run takes no command, so nobody could resolve it.
            timers = [route for route in timers if route.exit.to not in ENDS]
        return self._first(sorted(timers, key=lambda route: route.exit.seconds))

    def _wait(self, waits: loop.Waits) -> Event:
        timer = self._timer()
        wake_at = (self.visit.since or self.now) + timer.exit.seconds if timer else None
        if timer and wake_at is not None and wake_at <= self.now:
            return self._move(timer)
        pending = [*waits, *(pending for _, pending in self.fold.unknown.values())]
        what = " or ".join(_AWAITED[p.kind].format(p.description) for p in pending) or "a timer"
        reason = f"Waiting for {what.rstrip('.')}."
        return ev.Rested(status="waiting", reason=reason, pending=waits, wake_at=wake_at)


def on_error(fold: Fold, error: Exception) -> Event | None:
    """The workflow's own code raised. Work under way finishes first, and it then raises again."""
    if fold.busy:
        return None
    if isinstance(error, SetupError):
        return ev.Rested(status="paused", cause="setup", reason=str(error))
    what = str(error) if isinstance(error, StateError) else f"its code raised {explain(error)}"
    reason = f"The workflow failed in phase {fold.visit.phase}: {what}"
    return ev.Rested(status="failed", reason=reason, traceback=trace(error))

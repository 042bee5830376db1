"""The next event of a run, as a function of its fold, its workflow and the time.

In order: settle the open turn; leave by an exit that is due; take the next turn. If none of these
can happen, the run takes up a signal or else rests.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

from ..phases.budget import Halt
from ..phases.decide import Await, Next, gate
from ..phases.decide.next_turn import calls_due, looping, next_turn, why_no_turn
from ..phases.decide.prompt import next_request
from ..phases.decide.scope import Scope, SetupError
from ..phases.decide.verify import review, verifying
from ..phases.decide.window import to_skip
from ..phases.events import Event, Pending, Spawned
from ..phases.exit import ENDS, Route
from ..tools.state.codec import StateError
from ..tools.state.patch import Patch
from ..tools.text import as_text, explain, trace
from . import events as ev
from .fold import Fold
from .tree.legs import next_leg, standstill, vetted, why_paused
from .workflow import Workflow

MOST_CRASHES = 5  # In a row, with no work finished in between.
MOST_NAMED = 3  # Of what children wait for, in a run's reason.
_AWAITED = {
    "question": "an answer",
    "approval": "approval of {}",
    "review": "a person's review. {}",
    "outcome": "a person to resolve this: {}",
    "signal": "{}",
}


class Decision:
    """One choice of the next event. It changes nothing: a `Moved` from here is only a proposal.

    `barred` has the triggers that the machine has just refused, as a guard changed its answer.
    """

    def __init__(
        self, workflow: Workflow, scope: Scope, fold: Fold, now: float, barred: Collection[str]
    ) -> None:
        self.workflow, self.scope, self.fold = workflow, scope, fold
        self.now, self.barred = now, barred
        self.progress, self.visit = fold.progress, fold.progress.visit
        self.mid_turn = bool(self.visit.turn and self.visit.turn.open)

    def next(self) -> Event | None:
        """None means that work is under way, and that its result comes next."""
        event = self._choose()
        leaves_children = self.mid_turn and isinstance(event, ev.Moved) and self.fold.children.all
        return (gate.take_finished(self.scope) or event) if leaves_children else event

    def _choose(self) -> Event | None:
        at_gate = gate.advance(self.scope) if self.mid_turn else None
        if isinstance(at_gate, Spawned):
            return vetted(self.scope, self.fold, at_gate)
        if isinstance(at_gate, Event):
            return at_gate
        # A signal that came in time must reach its child before that child's timer wakes it.
        if self.fold.children.live and (
            for_child := self._pass_on() or next_leg(self.scope, self.fold, self.now)
        ):
            return for_child
        if self.progress.busy or self.fold.children.working:
            return None
        if self.progress.fatal:
            return ev.Rested(status="failed", reason=self.progress.fatal)
        if self.fold.wait.expired and (timer := self._timer()):
            return self._move(timer)
        choice = at_gate or standstill(self.scope, self.fold) or self._between_turns()
        # A pause gives way to a signal too, unless that could skip calls that code must make.
        if isinstance(choice, Await) or (isinstance(choice, Halt) and not self.scope.phase.calls):
            choice = self._on_signal() or choice
        if isinstance(choice, Halt):
            return self._halt(choice)
        return self._wait(choice) if isinstance(choice, Await) else choice

    def _between_turns(self) -> Next:
        entering = self.visit.turn is None
        if entering and (halt := self._too_many_visits() or looping(self.scope)):
            return halt
        if choice := self._leave(idle=False):
            return choice
        if calls := calls_due(self.scope):
            return next_turn(self.scope, calls)
        idle = entering and not self.scope.phase.uses_model
        return self._hear() or (idle and self._leave(idle=True)) or next_turn(self.scope, ())

    def _too_many_visits(self) -> Halt | None:
        (whole, _), (own, _) = self.scope.limits
        name, cap = self.visit.phase, whole.visits if own.visits is None else own.visits
        if cap is not None and self.progress.visits.get(name, 0) > cap:
            return Halt("phase_budget", f"The budget of {name} is spent: {cap} of {cap} visits.")
        return None

    # Exits.

    def _first(self, routes: Iterable[Route]) -> Route | None:
        open_ = (route for route in routes if route.trigger not in self.barred)
        return next(filter(self.scope.holds, open_), None)

    def _leave(self, idle: bool) -> Next | None:
        route = self._first(route for route in self.scope.routes if self._is_due(route, idle))
        return self._take(route) if route else None

    def _is_due(self, route: Route, idle: bool) -> bool:
        """Whether to try an exit between turns. `idle` is a phase with no model and no call."""
        visit, turn = self.visit, self.visit.turn
        if turn and turn.closing and turn.chosen:  # It overrides the exit that was about to fire.
            return route.trigger in turn.chosen
        match route.exit.cause:
            case "turn":
                # Due after a tool has succeeded. An exit with a guard is also due after the model
                # has chosen an exit, or a person has corrected the state.
                prompted = visit.chosen or visit.corrected
                return visit.succeeded or idle or bool(prompted and route.exit.when)
            case "offer":
                return route.trigger in visit.chosen
            case "reply":
                unread = self.progress.conversation.unread
                return bool(turn and turn.spoke and not (turn.told or turn.closing or unread))
            case "signal":
                return route.exit.signal in visit.heard
        return False  # See `_timer` and `_halt`.

    def _take(self, route: Route) -> Next | None:
        """Have the work verified, and then move. None sends it back to the model."""
        if route.exit.verify and route.trigger not in self.visit.verdicts:
            return self.progress.halt or verifying(self.scope, route)
        if self.visit.verdicts.get(route.trigger):
            return review(self.scope, route)
        return self._last_word(route) or self._move(route)

    def _last_word(self, route: Route) -> Next | None:
        """If no model would read the user's last message after this move, one reads it now."""
        ahead = self.workflow.plan.phases.get(route.exit.to)
        last = self.scope.phase.uses_model and not (ahead and ahead.uses_model)
        if last and self.progress.conversation.unread and not self.mid_turn:
            if halt := why_no_turn(self.scope):
                return halt if halt.cause == "allowance" else None  # A child can ask for more.
            return next_request(self.scope, closing=True)
        return None

    def _move(self, route: Route, reason: str = "") -> ev.Moved:
        exit, state, output = route.exit, self.scope.state, self.workflow.output
        ahead = self.workflow.plan.phases.get(exit.to)
        return ev.Moved(
            to=exit.to,
            exit=route.trigger,
            cause=exit.cause,
            reason=as_text(exit.reason or reason or exit.label),
            message=self._farewell(route),
            patch=self._resets(exit.to),
            skip=to_skip(self.progress.conversation, ahead.context) if ahead else 0,
            output=to_jsonable_python(output(state)) if output and exit.to == "done" else None,
        )

    def _farewell(self, route: Route) -> str:
        """What the user is told on a move: the exit's message, the model's words, or both."""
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
            # A signal or a timer passes on only a reply with no call, since text such as "I have
            # paid" may come with a call that never ran. An `exhausted` exit passes on none.
            waited = route.exit.cause in ("signal", "expiry") and turn.spoke
            own = waited or route.exit.cause in ("turn", "offer")
            parts = [text or (turn.speech if own and route.exit.to in ENDS else "")]
        return "\n\n".join(dict.fromkeys(filter(None, parts)))

    def _resets(self, phase: str) -> Patch:
        codec, state, known = self.scope.codec, self.progress.state, vars(self.scope.state)
        defaults: dict[str, Any] = {
            name: codec.fields[name].get_default(call_default_factory=True, validated_data=known)
            for name in (() if phase in ENDS else self.workflow.plan.phases[phase].resets)
        }
        return codec.diff(state, codec.assign(state, defaults)) if defaults else []

    # Signals, timers and rests.

    def _hear(self) -> ev.Heard | None:
        """Take up the oldest kept signal that an exit of this phase waits for."""
        awaited = {route.exit.signal for route in self.scope.routes}
        signal = next((s for s in self.fold.commands.signals if s.name in awaited), None)
        if signal is None or signal.name not in self.scope.codec.fields:
            return ev.Heard(name=signal.name) if signal else None
        try:
            state = self.scope.codec.assign_json(self.progress.state, {signal.name: signal.data})
        except StateError as error:
            return ev.Heard(name=signal.name, refused=str(error))
        return ev.Heard(name=signal.name, patch=self.scope.codec.diff(self.progress.state, state))

    def _on_signal(self) -> Next | None:
        """What a signal makes of a run that is about to rest, whatever it would rest for."""
        route = self._first(
            route
            for route in self._ways_out("signal")
            if route.exit.signal in self.visit.heard and not self.visit.verdicts.get(route.trigger)
        )
        return self._take(route) if route else self._hear()

    def _pass_on(self) -> ev.Heard | None:
        """Give the oldest kept signal that only children wait for to the first of them."""
        children = self.fold.children
        for signal in self.fold.commands.signals:
            ours = any(route.exit.signal == signal.name for route in self.scope.routes)
            if not ours and (key := children.first_to_await(f"signal-{signal.name}")):
                return ev.Heard(name=signal.name, to=key)
        return None

    def _timer(self) -> Route | None:
        return self._first(sorted(self._ways_out("expiry"), key=lambda route: route.exit.seconds))

    def _ways_out(self, cause: str) -> list[Route]:
        """The exits for this cause, less any that would end a run with an unknown outcome."""
        lost = self.fold.children.waiting_for("outcome")
        if any(key in self.fold.children.live for key in lost):
            return []
        closed = ENDS if self.progress.ledger.unknown or lost else ()
        return [r for r in self.scope.routes if r.exit.cause == cause and r.exit.to not in closed]

    def _halt(self, halt: Halt) -> Event:
        # Two phases whose `exhausted` exits lead to each other would otherwise never rest.
        circling = self.visit.turn is None and looping(self.scope)
        if halt.cause in ("phase_budget", "loop", "stuck") and not circling:
            route = self._first(route for route in self.scope.routes if route.exit.exhausted)
            if route:
                return self._move(route, halt.reason)
        return ev.Rested(status="paused", cause=halt.cause, reason=halt.reason)

    def _wait(self, wait: Await) -> Event:
        wake_at = None
        if timer := self._timer():
            wake_at = (self.fold.wait.since or self.now) + timer.exit.seconds
            if wake_at <= self.now:
                return self._move(timer)
        fold = self.fold
        wait = replace(
            wait, pending=tuple(fold.decisions.unused(p, fold.awaited) for p in wait.pending)
        )
        pending = [*wait.pending, *self.progress.ledger.unknown.values()]
        theirs = [*islice(self.fold.children.pending(questions=True), MOST_NAMED + 1)]
        named = [_in_words(p) for p in (*pending, *theirs[:MOST_NAMED])]
        what = (
            " or ".join([*dict.fromkeys(named), *["more"] * (len(theirs) > MOST_NAMED)])
            or "a timer"
        )
        reason = f"Waiting for {what.rstrip('.')}."
        rest = ev.Rested(status="waiting", reason=reason, wake_at=wake_at, **vars(wait))
        if halt := why_paused(self.scope, fold):
            rest.cause, rest.pause, rest.reason = halt.cause, halt.reason, f"{reason} {halt.reason}"
        return rest


def _in_words(pending: Pending) -> str:
    form = "the user's consent: {}" if pending.approver == "owner" else _AWAITED[pending.kind]
    return form.format(pending.description)


def forced_end(fold: Fold) -> ev.Rested | None:
    """The ends that need no workflow: a cancel, and too many crashes."""
    if fold.held:
        return None
    if cancel := fold.commands.cancel:
        who = f" by {cancel.by}" if cancel.by else ""
        why = f": {cancel.reason}" if cancel.reason else "."
        return ev.Rested(status="cancelled", reason=f"Cancelled{who}{why}")
    if fold.crashes >= MOST_CRASHES:
        reason = f"The process driving this run died {MOST_CRASHES} times with no progress."
        return ev.Rested(status="failed", cause="crash", reason=reason)
    return None


def on_error(fold: Fold, error: Exception) -> Event | None:
    """The workflow's own code raised. Work under way finishes first, and it then raises again."""
    if fold.progress.busy:
        return None
    if isinstance(error, SetupError):
        traceback = trace(error.__cause__) if error.__cause__ else None
        return ev.Rested(status="paused", cause="setup", reason=str(error), traceback=traceback)
    if fold.children.working:
        return None
    what = str(error) if isinstance(error, StateError) else f"its code raised {explain(error)}"
    reason = f"The workflow failed in phase {fold.visit.phase}: {what}"
    return ev.Rested(status="failed", reason=reason, traceback=trace(error))

"""One run through the real controller, a step at a time, with every guarantee checked."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from typing import Any, Concatenate, Literal, ParamSpec, Unpack

from ...fsm import Workflow
from ...models import Call, ContextOverflow, ModelError, ModelUnavailable, Reply, Usage
from ...phases import Budget, Pending
from ..generate.ids import results
from ..subject import Setting, Subject
from .cluster import Harness
from .faults import Mishap
from .instrument import INJECTED, Failure, Fault
from .steps import Step

P = ParamSpec("P")
LONGEST_DELAY = 120  # Seconds of a run at work, which renews its lease in every one of them.
_TRAPS = ("fail", "hold", "crash", "freeze")  # Steps that change nothing until a later one.
_OUTAGES = {"unavailable": ModelUnavailable, "overflow": ContextOverflow, "refused": ModelError}


def step(
    action: Callable[Concatenate["Simulation", P], object],
) -> Callable[Concatenate["Simulation", P], None]:
    """Act, let the run go as far as it can, and check it. An action returns whether it applied."""

    @wraps(action)
    def take(self: "Simulation", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._clock.ticks = 0
        if action(self, *args, **kwargs):
            self.steps.append(Step(action.__name__, *args, **kwargs))
            if action.__name__ not in _TRAPS:
                self._settle()
                self._inspect()

    return take


class Simulation(Harness):
    """Each method is one thing that befalls the run, and raises `CheckFailed` if that breaks it.

    A step that does not apply, such as a reply that nobody asked for, is passed over. So a
    counterexample passes once its bug is mended, even if the run now goes another way.
    """

    def __init__(self, workflow: Workflow | Subject, **setting: Unpack[Setting]) -> None:
        super().__init__(
            workflow if isinstance(workflow, Subject) else Subject(workflow, **setting)
        )

    def play(self, steps: Iterable[Step]) -> None:
        for each in steps:
            renew = partial(self.subject.ids.renew, run_id=self.fold.id, log=self.monitor.log)
            args = [renew(arg) if isinstance(arg, Call) else arg for arg in each.args]
            getattr(self, each.name)(*args, **each.kwargs)

    def id_from(self, tool: str, place: int = 0) -> str:
        """An id in the tool's last result, for one that differs in each run. "" if it has none."""
        return "".join(dict(results(self.monitor.log)).get(tool, [])[place : place + 1])

    # The model.

    @step
    def reply(self, *calls: Call, text: str = "", cut_off: bool = False, tokens: int = 0) -> bool:
        """The model takes its turn. With no `tokens`, they are estimated."""
        usage = Usage(output_tokens=tokens) if tokens else None
        return self._answer("turn", Reply(text, calls, cut_off, usage))

    @step
    def stall(self) -> bool:
        """The model stays silent until the run leaves this visit or rests."""
        visit, asked = self.fold.visit, False
        while self.fold.visit is visit and self._answer("turn", Reply()):
            asked = True
            self._settle()
        return asked

    @step
    def verdict(self, ok: bool | None) -> bool:
        """The reviewer accepts the work, rejects it or, for None, does not say."""
        call = Call("verdict", {"ok": ok, "reasons": [] if ok else ["It is not good enough."]})
        return self._answer("verify", Reply("Hmm.") if ok is None else Reply(calls=(call,)))

    @step
    def outage(self, kind: Literal["unavailable", "overflow", "refused"]) -> bool:
        """The model's server fails this request."""
        return self._answer(None, _OUTAGES[kind](f"{INJECTED} ({kind})"))

    # Tools.

    @step
    def fail(self, kind: Failure, tool: str | None = None, *, after: bool = False) -> bool:
        """The next tool to run, or this one, fails: in place of its body or `after` it."""
        self.stage.faults.append(Fault(kind, tool, after))
        return True

    @step
    def hold(self, tool: str | None = None) -> bool:
        """The next tool to run, or this one, does its work and does not return until `release`."""
        self.stage.faults.append(Fault("hold", tool, after=True))
        return True

    @step
    def release(self, state: Mapping[str, Any] | None = None) -> bool:
        """A held tool returns. A stand-in is always held, and writes these fields."""
        for _, future in self.stage.held[:1]:
            future.set_result(dict(state or {}))
        return bool(self.stage.held)

    # People.

    @step
    def start(self, message: str) -> bool:
        subject = self.subject
        # Each run has an id of its own, for fakes that outlive it.
        given: Any = {
            "key": secrets.token_hex(8),
            "state": subject.state,
            "options": subject.options,
        }
        return not self.fold.position and self._do(lambda c: c.start(message, **given))

    @step
    def send(self, message: str) -> bool:
        return self.live and self._do(lambda c: c.send(self.fold.id, message))

    @step
    def signal(self, name: str, data: Any = None, *, key: str | None = None) -> bool:
        return self.live and self._do(lambda c: c.signal(self.fold.id, name, data, key=key))

    @step
    def approve(self) -> bool:
        """A person approves the pending call, or accepts the work that a verifier rejected."""
        pending = self._pending("approval", "review")
        if pending and pending.call:
            self.monitor.approved[pending.call] = self.fold.state
        return bool(pending and self._do(lambda c: c.approve(self.fold.id, pending.id)))

    @step
    def reject(self, reason: str = "") -> bool:
        pending = self._pending("approval", "review")
        return bool(pending and self._do(lambda c: c.reject(self.fold.id, pending.id, reason)))

    @step
    def resolve(self) -> bool:
        """A person looks into an unknown outcome, and reports what really became of the call."""
        pending = self._pending("outcome")
        lost = self.fold.progress.ledger.unknown_call(pending.id) if pending else None
        if not pending or not lost or self.stage.held:
            return False
        if lost.key in self.monitor.begun and lost.key not in self.stage.truth:
            return False
        changed, ids = self.stage.truth.get(lost.key), (self.fold.id, pending.id)
        if changed is not None:
            return self._do(lambda c: c.resolve(*ids, "happened", state=changed))
        self.monitor.may_run[lost.key] += 1
        self.monitor.approved[lost.call] = self.fold.state
        return self._do(lambda c: c.resolve(*ids, "retry"))

    @step
    def resume(self, budget: Budget | None = None) -> bool:
        return self.live and self._do(lambda c: c.resume(self.fold.id, budget))

    @step
    def cancel(self) -> bool:
        return self.live and self._do(lambda c: c.cancel(self.fold.id))

    # Time and processes.

    @step
    def wait(self, seconds: float, *, sweep: bool = True) -> bool:
        """Time passes. With `sweep`, a worker then looks at the run if its wait has expired."""
        if not self.live:
            return False
        seconds = min(seconds, LONGEST_DELAY) if self._tasks else seconds
        self.monitor.log.append(f"{seconds:g} seconds pass.")
        until = self._loop.now + seconds
        timer = self._loop.call_at(until, lambda: None)
        self._settle(lambda: self._loop.now >= until - 1e-6 or not self._tasks)
        timer.cancel()
        self._loop.skip(max(until - self._loop.now, 0))
        return not (sweep and self.fold.status == "waiting") or self._drive()

    @step
    def crash(self, write: int = 1, *, after: bool = False) -> bool:
        """The process dies before the `write`th journal write from now, or `after` it."""
        self.store.mishap = Mishap(False, write, after)
        return True

    @step
    def freeze(self, write: int = 1, *, after: bool = False) -> bool:
        """Like `crash`, but the process wakes up once another has taken the run, and goes on."""
        self.store.mishap = Mishap(True, write, after)
        return True

    @step
    def second_driver(self) -> bool:
        """Another process tries to drive the run, and makes the commands from now on."""
        if self.live:
            self.monitor.log.append("A second process resumes the run.")
            self._process = self._new_process()
        return self.live and self._do(lambda c: c.resume(self.fold.id))

    def _answer(self, purpose: str | None, answer: Reply | Exception) -> bool:
        if not self.request or purpose not in (None, self.request.purpose):
            return False
        future = self.stage.asked[0][1]
        future.set_result(answer) if isinstance(answer, Reply) else future.set_exception(answer)
        return True

    def _pending(self, *kinds: str) -> Pending | None:
        return next((p for p in self.fold.pending if p.kind in kinds and self.live), None)

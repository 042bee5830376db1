"""One run through the real controller, a step at a time, with every guarantee checked."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Concatenate, Literal, ParamSpec, Unpack

from ...fsm import CommandError, Controller, Event, Run, Workflow
from ...fsm.fold import FINAL, Fold
from ...fsm.journal import decode, encode
from ...fsm.runtime.deciding import INVALID
from ...fsm.runtime.new_run import new_id
from ...models import Call, ContextOverflow, ModelError, ModelUnavailable, Reply, Usage
from ...phases import Budget
from ...store import Listing
from ..subject import Setting, Subject
from .faults import ProcessFault
from .instrument import INJECTED, Failure, ToolFault
from .people import People
from .steps import Step

P = ParamSpec("P")
LONGEST_DELAY = 120  # Caps `wait` on a busy run, as each second costs a lease renewal.
_DEFERRED = ("fail", "hold", "crash", "freeze")  # They take effect during a later step.
_OUTAGES = {"unavailable": ModelUnavailable, "overflow": ContextOverflow, "refused": ModelError}


def step(
    action: Callable[Concatenate["Simulation", P], object],
) -> Callable[Concatenate["Simulation", P], None]:
    """Make a method a step: after it, let the run go as far as it can, and check the run.

    The method returns whether it applied. If not, nothing is recorded or checked.
    """

    @wraps(action)
    def take(self: "Simulation", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._clock.ticks = 0
        if not self.void and action(self, *args, **kwargs):
            self.steps.append(Step(action.__name__, *args, **kwargs))
            if action.__name__ not in _DEFERRED:
                self._settle()
                self._inspect()

    return take


class Simulation(People):
    """One run on the real controller, in which you play the model, the people and the faults.

    You play those of its child runs too. Where several wait for a step, the first to ask gets it.

    Each step, such as `reply` or `crash`, lets the run go as far as it can, and raises
    `CheckFailed` if a guarantee or an invariant is broken. Use it as a context manager.

    A step that does not apply, such as a reply that nobody asked for, is skipped. So a
    counterexample passes once its bug is fixed, even if the run now goes another way.

    Args:
        workflow: The workflow to run.
        **setting: As for `check`: `deps`, `invariants`, `state`, `options`, `files`, `reset`,
            `stand_ins`, `previous` and `runs`.

    Attributes:
        steps: The steps that have applied so far.
    """

    def __init__(self, workflow: Workflow | Subject, **setting: Unpack[Setting]) -> None:
        super().__init__(
            workflow if isinstance(workflow, Subject) else Subject(workflow, **setting)
        )

    def play(self, steps: Iterable[Step]) -> None:
        """Take recorded steps in order.

        Args:
            steps: Such as the `steps` of a `CheckFailed`, or of another simulation.
        """
        for each in steps:
            first = next(iter(self.oracle.runs), "")
            renew = partial(self.subject.ids.renew, run_id=first, found=self.oracle.results)
            args = [renew(arg) if isinstance(arg, Call) else arg for arg in each.args]
            getattr(self, each.name)(*args, **each.kwargs)

    def id_from(self, tool: str, place: int = 0) -> str:
        """An id from a tool's last result, or "". Use it for ids that differ in each run.

        Args:
            tool: The tool's name.
            place: Which of the ids that it returned or stored, from 0.
        """
        return "".join(dict(self.oracle.results).get(tool, [])[place : place + 1])

    # The model.

    @step
    def reply(self, *calls: Call, text: str = "", cut_off: bool = False, tokens: int = 0) -> bool:
        """The model takes its turn.

        Args:
            *calls: The tool calls in the reply.
            text: The reply's text.
            cut_off: Whether the reply ended at the model's length limit.
            tokens: The output tokens to charge. By default they are estimated.
        """
        usage = Usage(output_tokens=tokens) if tokens else None
        return self._answer("turn", Reply(text, calls, cut_off, usage))

    @step
    def stall(self) -> bool:
        """The model sends empty replies until the run moves, waits, pauses or ends."""
        visit, asked = self.focus.fold.visit, False
        while self.focus.fold.visit is visit and self._answer("turn", Reply()):
            asked = True
            self._settle()
        return asked

    @step
    def verdict(self, ok: bool | None) -> bool:
        """The reviewer answers.

        Args:
            ok: True accepts the work, False rejects it, and None gives no verdict.
        """
        call = Call("verdict", {"ok": ok, "reasons": [] if ok else ["It is not good enough."]})
        return self._answer("verify", Reply("Hmm.") if ok is None else Reply(calls=(call,)))

    @step
    def outage(self, kind: Literal["unavailable", "overflow", "refused"]) -> bool:
        """The model's server fails the open request.

        Args:
            kind: The server is "unavailable", the context is too long ("overflow"), or the
                request is "refused".
        """
        return self._answer(None, _OUTAGES[kind](f"{INJECTED} ({kind})"))

    # Tools.

    @step
    def fail(self, kind: Failure, tool: str | None = None, *, after: bool = False) -> bool:
        """Make a later tool call fail.

        Args:
            kind: "transient", "argument", "business", "fatal" or "timeout".
            tool: The tool whose next call fails. By default whichever runs next.
            after: Run the tool's body first, so that its effect happens.
        """
        self.instruments.faults.append(ToolFault(kind, tool, after))
        return True

    @step
    def hold(self, tool: str | None = None) -> bool:
        """Make a later tool call do its work, but not return until `release`.

        Args:
            tool: The tool whose next call is held. By default whichever runs next.
        """
        self.instruments.faults.append(ToolFault("hold", tool, after=True))
        return True

    @step
    def release(self, state: Mapping[str, Any] | None = None) -> bool:
        """The oldest held call returns. With `stand_ins`, every stand-in is held.

        Args:
            state: The fields that a stand-in writes to the state.
        """
        for held in self.instruments.held[:1]:
            held.answer.set_result(dict(state or {}))
        return bool(self.instruments.held)

    # People.

    @step
    def start(self, message: str, *, previous: bool = False) -> bool:
        """The user starts the run.

        Args:
            message: What they say.
            previous: Start it on the `previous` version of the workflow, until `upgrade`.
        """
        subject = self.subject
        if self.fold.position:
            return False
        if previous:
            if subject.old_root is None:
                raise ValueError("Give the simulation previous=, the version to start on.")
            self.oracle.top = subject.old_root
            self._process = self._new_process()
        # A random key gives each run its own id, in case a fake remembers earlier runs.
        given: Any = {"key": secrets.token_hex(8), "state": subject.state}
        return self._do(
            lambda c: c.start(message, options=subject.options, files=subject.files, **given)
        )

    @step
    def follow_up(self, message: str) -> bool:
        """The user writes `message` after the run has ended, which starts a run `after` it."""
        if self.fold.status not in ("completed", "gave_up") or self.oracle.top.outdated:
            return False
        self.oracle.era, ended = "follow-up", self.fold.id
        state = self.subject.follow_up_state()
        return self._do(lambda c: c.start(message, after=ended, state=state))

    @step
    def send(self, message: str, *, relayed: bool = False) -> bool:
        """The user writes.

        Args:
            message: What they say.
            relayed: A model passes it on, as over MCP, so it cannot be their consent.
        """
        if self.live and not relayed and (asked := self.fold.consent) and self.means_yes(message):
            self._agree(asked)
        seen = "" if relayed else None
        return self.live and self._do(lambda c: c.send(self.fold.id, message, seen=seen))

    @step
    def signal(self, name: str, data: Any = None, *, key: str | None = None) -> bool:
        """A signal arrives.

        Args:
            name: The signal's name.
            data: Its data.
            key: An idempotency key, as for `Controller.signal`.
        """
        return self.live and self._do(lambda c: c.signal(self.fold.id, name, data, key=key))

    @step
    def approve(self, arguments: Mapping[str, Any] | None = None) -> bool:
        """Whoever is asked approves the pending call, or accepts the work that a verifier rejected.

        Args:
            arguments: Their corrections of the call's arguments.
        """
        pending = self._pending("approval", *["review"] * (not arguments))
        if pending is None:
            return False
        self._agree(pending, arguments)

        async def approve(controller: Controller) -> Run:
            try:
                return await controller.approve(self.fold.id, pending.id, arguments)
            except ValueError as error:
                if str(error).startswith(INVALID):
                    raise CommandError(error) from None
                raise

        return self._do(approve)

    @step
    def reject(self, reason: str = "") -> bool:
        """A person rejects the pending call or work, and gives the model `reason`."""
        pending = self._pending("approval", "review")
        return bool(pending and self._do(lambda c: c.reject(self.fold.id, pending.id, reason)))

    @step
    def resolve(self) -> bool:
        """A person says what became of a call whose outcome is unknown, even after the end."""
        if not (pending := self.resolvable):
            return False
        run, own = self._holder(pending)
        changed, ids = run.truth.get(key := own.split("-")[1]), (self.fold.id, pending.id)
        ended = run.fold.status in FINAL or not self.live
        if changed is not None:
            state = None if ended and run.parent else changed
            return self._do(lambda c: c.resolve(*ids, "happened", state=state))
        if ended:
            return self._do(lambda c: c.resolve(*ids, "not_happened"))
        run.may_run[key] += 1
        self._agree(pending)
        return self._do(lambda c: c.resolve(*ids, "retry"))

    @step
    def resume(self, budget: Budget | None = None) -> bool:
        """A person resumes the run, with the new limits in `budget` if it is given."""
        return self.live and self._do(lambda c: c.resume(self.fold.id, budget))

    @step
    def cancel(self) -> bool:
        """A person cancels the run."""
        return self.live and self._do(lambda c: c.cancel(self.fold.id))

    # Time and processes.

    @step
    def wait(self, seconds: float, *, sweep: bool = True) -> bool:
        """Virtual time passes.

        Args:
            seconds: How long. At most 120 pass while the run is at work.
            sweep: Whether a worker then looks at a waiting run, so that an expired wait fires.
        """
        if not self.live:
            return False
        seconds = min(seconds, LONGEST_DELAY) if self._tasks else seconds
        self.oracle.note(f"{seconds:g} seconds pass.")
        until = self._loop.now + seconds
        timer = self._loop.call_at(until, lambda: None)
        self._settle(lambda: self._loop.now >= until - 1e-6 or not self._tasks)
        timer.cancel()
        self._loop.skip(max(until - self._loop.now, 0))
        return not (sweep and self.fold.status == "waiting") or self._drive()

    @step
    def crash(self, write: int = 1, *, after: bool = False) -> bool:
        """Make the process die at a later journal write. Another then takes over.

        Args:
            write: Which write, where 1 is the next.
            after: Die just after that write, not just before it.
        """
        self.store.fault = ProcessFault(False, write, after)
        return True

    @step
    def freeze(self, write: int = 1, *, after: bool = False) -> bool:
        """Like `crash`, but the process wakes up and goes on after another has taken over.

        Args:
            write: Which write, where 1 is the next.
            after: Freeze just after that write, not just before it.
        """
        self.store.fault = ProcessFault(True, write, after)
        return True

    @step
    def second_driver(self) -> bool:
        """A second process tries to drive the run. Later commands go through it."""
        if self.live:
            self.oracle.note("A second process resumes the run.")
            self._process = self._new_process()
        return self.live and self._do(lambda c: c.resume(self.fold.id))

    # New code.

    @step
    def upgrade(self) -> bool:
        """A deploy stops the `previous` version, and today's workflow takes the run over."""
        if not (self.live and self.oracle.top.outdated):
            return False
        self.oracle.note("The new version is deployed.")
        for process in self._processes:
            process.kill()
        self.oracle.upgrade()
        self._replace_process()
        return True

    @step
    def load(self, run: int, events: int) -> bool:
        """In place of `start`, take up a stored run of an older version.

        Args:
            run: Its place in `runs`, from 0.
            events: How many of its events to take. The last must be one at which it waited.
        """
        if self.fold.position:
            return False
        past, run_id = self.subject.recorded[run][:events], new_id("")
        shift = self._clock() - past[-1].at  # So that its wait has only just begun.
        lines = [encode(_later(event, shift)) for event in past]

        async def stored(controller: Controller) -> Run:
            fold = Fold.of(run_id, map(decode, lines))
            listing = Listing(run_id, fold.workflow, None, fold.status, fold.created, fold.updated)
            await controller.store.create(listing, lines)
            self.oracle.era = "migrated"
            self.oracle.root.rests.append(await controller.get(run_id))
            return self.oracle.root.rests[-1]

        return self._do(stored)

    def _answer(self, purpose: str | None, answer: Reply | Exception) -> bool:
        if not self.request or purpose not in (None, self.request.purpose):
            return False
        future = self.instruments.asked[0].answer
        future.set_result(answer) if isinstance(answer, Reply) else future.set_exception(answer)
        return True


def _later(event: Event, seconds: float) -> Event:
    times = {n: t + seconds for n in ("at", "sent", "wake_at") if (t := vars(event).get(n))}
    return replace(event, **times)

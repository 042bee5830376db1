"""One run through the real controller, a step at a time, with every guarantee checked."""

import asyncio
import contextvars
import random
import secrets
from collections.abc import Callable, Coroutine, Iterable, Mapping
from functools import partial, wraps
from typing import Any, Concatenate, Literal, ParamSpec, Self, Unpack

from ..fsm import CommandError, Controller, Run, Workflow
from ..fsm.fold import FINAL, Fold
from ..fsm.run import snapshot
from ..models import Call, ContextOverflow, ModelError, ModelUnavailable, Reply, Request, Usage
from ..phases import Budget, Pending
from ..store.base import LEASE_SECONDS
from ..tools.execute import trace
from ..tools.state import StateError
from ..tools.text import explain
from .clock import borrow_loop, return_loop
from .failure import CheckFailed
from .ids import results
from .monitor import Monitor
from .order import breach
from .process import Crashed, Mishap, Process, ShakyStore, current_process
from .stage import INJECTED, Failure, Fault, Stage, current_stage, run_user_code
from .steps import Step
from .subject import Setting, Subject

P = ParamSpec("P")
MOST_TICKS = 50_000  # Looks at the clock in one step, after which a run counts as restless.
LONGEST_DELAY = 120  # Seconds of a run at work, which renews its lease in every one of them.
_OUTAGES = {"unavailable": ModelUnavailable, "overflow": ContextOverflow, "refused": ModelError}


class _Restless(BaseException):
    pass


def step(
    action: Callable[Concatenate["Simulation", P], object],
) -> Callable[Concatenate["Simulation", P], None]:
    """Act, let the run go as far as it can, and check it. An action returns whether it applied."""

    @wraps(action)
    def take(self: "Simulation", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._ticks = 0
        if action(self, *args, **kwargs):
            self.steps.append(Step(action.__name__, *args, **kwargs))
            self._settle()
            self._inspect()

    return take


class Simulation:
    """Each method is one thing that befalls the run, and raises `CheckFailed` if that breaks it.

    A step that does not apply, such as a reply that nobody asked for, is passed over. So a
    counterexample passes once its bug is mended, even if the run now goes another way.
    """

    def __init__(self, workflow: Workflow | Subject, **setting: Unpack[Setting]) -> None:
        subject = workflow if isinstance(workflow, Subject) else Subject(workflow, **setting)
        self._random = random.getstate()
        random.seed(0)  # As Hypothesis does, so that a fake that rolls dice repeats itself.
        subject.afresh()
        self.subject = subject
        self.steps: list[Step] = []
        self.monitor = Monitor(subject.workflow, subject.coverage)
        self.stage = Stage(self.monitor)
        self.store = ShakyStore(self.monitor, self._now)
        self._loop, self._ticks, self._closed = borrow_loop(), 0, False
        self._processes: list[Process] = []
        self._process = self._new_process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._closed:
            return
        self._closed, self._ticks = True, 0
        for process in self._processes:
            process.dead, process.frozen = True, None
        tasks = self._tasks
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.settle(lambda: all(task.done() for task in tasks))
        for task in tasks:
            _ = task.done() and not task.cancelled() and task.exception()
        return_loop(self._loop)
        random.setstate(self._random)

    @property
    def run(self) -> Run:
        """The run as its journal has it now."""
        return snapshot(self.fold, self.subject.workflow)

    @property
    def fold(self) -> Fold:
        return self.monitor.fold

    @property
    def request(self) -> Request | None:
        """What the model is being asked, if anything."""
        return self.stage.asked[0][0] if self.stage.asked else None

    @property
    def live(self) -> bool:
        return bool(self.fold.position) and self.fold.status not in FINAL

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
        slot = self.fold.unknown[pending.id][0] if pending else None
        if not pending or not slot or self.stage.held:
            return False
        if slot.key in self.monitor.begun and slot.key not in self.stage.truth:
            return False
        changed, ids = self.stage.truth.get(slot.key), (self.fold.id, pending.id)
        if changed is not None:
            return self._do(lambda c: c.resolve(*ids, "happened", state=changed))
        self.monitor.may_run[slot.key] += 1
        self.monitor.approved[slot.call] = self.fold.state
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

    def consult(self, guide: Any) -> Reply | None:
        """What another model would say to the open request. None if it fails."""
        task = self._loop.create_task(run_user_code(guide.complete, self.request))
        self._loop.settle(task.done)
        return None if task.exception() else task.result()

    def _answer(self, purpose: str | None, answer: Reply | Exception) -> bool:
        if not self.request or purpose not in (None, self.request.purpose):
            return False
        future = self.stage.asked[0][1]
        future.set_result(answer) if isinstance(answer, Reply) else future.set_exception(answer)
        return True

    def _pending(self, *kinds: str) -> Pending | None:
        return next((p for p in self.fold.pending if p.kind in kinds and self.live), None)

    def _now(self) -> float:
        self._ticks += 1000 if self.monitor.problem else 1  # A broken run need not go far.
        if self._ticks > MOST_TICKS:
            raise _Restless
        return self.subject.epoch + self._loop.now

    def _new_process(self) -> Process:
        workflow, deps = self.subject.rigged, self.subject.given_deps
        process = Process(Controller(workflow, store=self.store, deps=deps, clock=self._now))
        self._processes.append(process)
        return process

    @property
    def _tasks(self) -> list[asyncio.Task[Any]]:
        return [task for process in self._processes for task in process.tasks if not task.done()]

    def _do(self, command: Callable[[Controller], Coroutine[Any, Any, Run]]) -> bool:
        context, process = contextvars.copy_context(), self._process
        context.run(current_stage.set, self.stage)
        context.run(current_process.set, process)
        process.tasks.append(self._loop.create_task(command(process.controller), context=context))
        return True

    def _drive(self) -> bool:
        return self._do(lambda c: c.drive(self.fold.id))

    def _at_a_choice(self) -> bool:
        return bool(self.stage.asked or self.stage.held or not self._tasks)

    def _settle(self, enough: Callable[[], bool] | None = None) -> None:
        store, until = self.store, enough or self._at_a_choice
        self._loop.settle(
            lambda: bool(
                store.struck or self.monitor.problem or self._ticks > MOST_TICKS or until()
            )
        )
        if struck := store.struck:
            store.struck, self._process = None, self._new_process()
            self._loop.skip(LEASE_SECONDS + 0.01)
            self._drive()
            self._loop.settle(lambda: self._taken_over(struck))
            if struck.frozen:
                struck.frozen.set()
            self._settle(enough)

    def _taken_over(self, struck: Process) -> bool:
        others = [task for task in self._tasks if task not in struck.tasks]
        return bool(self.stage.asked or self.stage.held or not others or self.monitor.problem)

    def _inspect(self) -> None:
        monitor = self.monitor
        for process in self._processes:
            for task in [task for task in process.tasks if task.done()]:
                process.tasks.remove(task)
                if not task.cancelled():
                    self._returned(task)
        idle = self.fold.position and not (self.stage.asked or self.stage.held)
        if self._ticks > MOST_TICKS or (idle and self.fold.status == "running"):
            monitor.flag("rest", "The run does not come to rest.")
        if self.fold.status in FINAL and not monitor.problem:
            self._knock()
        if self.fold.position and self.subject.invariants and not monitor.problem:
            self._hold_to_invariants()
        if monitor.problem and self.subject.stand_ins and "raised KeyError" in monitor.problem.text:
            # A stand-in cannot know which keys exist, so this proves nothing.
            self.subject.coverage.doubts.setdefault(self.fold.visit.phase, monitor.problem.text)
            monitor.problem = None
        if monitor.problem:
            raise CheckFailed.of(self.subject, monitor, self.steps)

    def _knock(self) -> None:
        """An ended run must refuse a command."""
        self._do(lambda c: c.send(self.fold.id, "Is anyone there?"))
        task = self._process.tasks[-1]
        self._loop.settle(lambda: task.done() or bool(self.monitor.problem))
        if not (task.done() and isinstance(task.exception(), CommandError)):
            self.monitor.flag("final", "The run took a message after it had ended.")

    def _returned(self, task: asyncio.Task[Run]) -> None:
        error, monitor = task.exception(), self.monitor
        if error and not self.fold.position:
            raise ValueError(f"The run cannot start: {error}. Give what it needs in state=.")
        if isinstance(error, Crashed | CommandError | StateError | _Restless):
            return
        if error:
            monitor.flag("raised", f"The controller raised {explain(error)}", trace(error))
        elif (run := task.result()).status != "running" and run not in monitor.rests:
            monitor.flag("replay", "A command returned a run that its journal does not replay to.")

    def _hold_to_invariants(self) -> None:
        if self.monitor.overruled:  # Whoever accepts rejected work answers for what follows.
            return
        run = self.run
        for number, rule in enumerate(self.subject.invariants):
            if found := breach(rule, run):
                self.monitor.flag(f"invariant {number}", *found)

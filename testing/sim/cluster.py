"""The processes of one simulated run: it lets them work, and then inspects what they did."""

import asyncio
import contextvars
import random
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Self

from ...fsm import CommandError, Controller, Run
from ...fsm.fold import FINAL, Fold
from ...fsm.run import to_run
from ...models import Reply, Request
from ...store.protocol import LEASE_SECONDS
from ...tools.state.codec import StateError
from ...tools.text import explain, trace
from ..invariants import breach
from ..oracle.guarantees import Monitor
from ..report.failure import CheckFailed
from ..subject import Subject
from .faults import Crashed, Process, ShakyStore, current_process
from .instrument import Stage, current_stage, run_user_code
from .steps import Step
from .virtual_time import VirtualLoop, borrow_loop, return_loop

MOST_TICKS = 50_000  # Looks at the clock in one step, after which a run counts as restless.


class _Restless(BaseException):
    pass


@dataclass
class _Clock:
    """Counts the looks at it, and so stops a run that would never rest."""

    epoch: float
    loop: VirtualLoop
    monitor: Monitor
    ticks: int = 0

    def __call__(self) -> float:
        self.ticks += 1000 if self.monitor.problem else 1  # A broken run need not go far.
        if self.ticks > MOST_TICKS:
            raise _Restless
        return self.epoch + self.loop.now


class Harness:
    def __init__(self, subject: Subject) -> None:
        self._random = random.getstate()
        random.seed(0)  # As Hypothesis does, so that a fake that rolls dice repeats itself.
        subject.afresh()
        self.subject = subject
        self.steps: list[Step] = []
        self.monitor = Monitor(subject.workflow, subject.coverage)
        self.stage = Stage(self.monitor)
        self._loop, self._closed = borrow_loop(), False
        self._clock = _Clock(subject.epoch, self._loop, self.monitor)
        self.store = ShakyStore(self.monitor, self._clock)
        self._processes: list[Process] = []
        self._process = self._new_process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._closed:
            return
        self._closed, self._clock.ticks = True, 0
        for process in self._processes:
            process.dead, process.frozen = True, None
        tasks = self._tasks
        for task in tasks:
            task.cancel()
        if tasks:
            self._loop.settle(lambda: all(task.done() for task in tasks))
        for task in tasks:
            _ = task.done() and not task.cancelled() and task.exception()
        for process in self._processes:
            process.tasks.clear()  # Their errors refer to the process, and cycles are slow to free.
        return_loop(self._loop)
        random.setstate(self._random)

    @property
    def run(self) -> Run:
        """The run as its journal has it now."""
        return to_run(self.fold, self.subject.workflow)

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

    def consult(self, guide: Any) -> Reply | None:
        """What another model would say to the open request. None if it fails."""
        task = self._loop.create_task(run_user_code(guide.complete, self.request))
        self._loop.settle(task.done)
        return None if task.exception() else task.result()

    def _new_process(self) -> Process:
        workflow, deps = self.subject.rigged, self.subject.given_deps
        process = Process(Controller(workflow, store=self.store, deps=deps, clock=self._clock))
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
                store.struck or self.monitor.problem or self._clock.ticks > MOST_TICKS or until()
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
        if self._clock.ticks > MOST_TICKS or (idle and self.fold.status == "running"):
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
        """An ended run must refuse a command. Each kind of end is tried until it has, once."""
        end = self.fold.status, self.fold.visit.phase
        if end in self.subject.coverage.final:
            return
        self._do(lambda c: c.send(self.fold.id, "Is anyone there?"))
        task = self._process.tasks[-1]
        self._loop.settle(lambda: task.done() or bool(self.monitor.problem))
        if task.done() and isinstance(task.exception(), CommandError):
            self.subject.coverage.final.add(end)
        else:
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

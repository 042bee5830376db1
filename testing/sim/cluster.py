"""The simulated processes that drive one run, and the checks made after each step."""

import asyncio
import contextvars
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ...fsm import CommandError, Controller, Run
from ...fsm.errors import Misfit
from ...fsm.fold import FINAL, Fold
from ...fsm.migrate import migration
from ...fsm.run import to_run
from ...fsm.tree.routing import holder_of
from ...models import Reply, Request
from ...store.protocol import LEASE_SECONDS
from ...tools.state.codec import StateError
from ...tools.text import explain, trace
from ..invariants import breach
from ..oracle.guarantees import RunOracle
from ..oracle.oracle import Oracle
from ..report.failure import CheckFailed
from ..subject import Subject
from .faults import Crashed, FaultyStore, Process, current_process
from .instrument import TOO_LATE, Instruments, current_instruments, run_user_code
from .steps import Step
from .tracing import Branch
from .virtual_time import VirtualLoop, borrow_loop, return_loop

MOST_TICKS = 50_000  # A run that reads the clock more often in one step is taken to be looping.


class _Livelock(BaseException):
    """Raised by the clock, to stop a run that would never wait, pause or end."""


@dataclass
class _Clock:
    """The controller's clock, on virtual time. It counts its readings to detect a livelock."""

    epoch: float
    loop: VirtualLoop
    oracle: Oracle
    ticks: int = 0

    def __call__(self) -> float:
        self.ticks += 1000 if self.oracle.problem else 1  # A broken run need not go far.
        if self.ticks > MOST_TICKS:
            raise _Livelock
        return self.epoch + self.loop.now


class Cluster:
    """The base of `Simulation`: controllers that share one store and one virtual-time loop."""

    def __init__(self, subject: Subject) -> None:
        self._random = random.getstate()
        random.seed(0)  # As Hypothesis does, so that a fake that uses `random` repeats itself.
        subject.reset_fakes()
        self.subject = subject
        self.steps: list[Step] = []
        self.oracle = Oracle(subject)
        self.instruments = Instruments(self.oracle)
        self._loop, self._closed = borrow_loop(), False
        self._clock = _Clock(subject.epoch, self._loop, self.oracle)
        self.store = FaultyStore(self.oracle, self._clock)
        self._processes: list[Process] = []
        self._process = self._new_process()
        self.void = False  # The previous version met a bug of its own, so the run shows nothing.
        self.branches: Mapping[str, set[Branch]] = {}  # Those of each tool, in the last step.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the simulated processes. Leaving the `with` block does this."""
        if self._closed:
            return
        self._closed, self._clock.ticks = True, 0
        tasks = self._tasks
        for process in self._processes:
            process.kill()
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
        """The engine's own view of the run, rebuilt from its journal."""
        return self.oracle.root.fold

    @property
    def request(self) -> Request | None:
        """What the model is being asked, if anything."""
        return self.instruments.asked[0].what if self.instruments.asked else None

    @property
    def focus(self) -> RunOracle:
        """The run of the tree that the next step is for."""
        for entry in (*self.instruments.held, *self.instruments.asked):
            return entry.run
        holders = (holder_of(self.fold, pending.id) for pending in self.fold.pending)
        waiting = (
            run.fold.id for run in reversed(self.oracle.tree) if run.fold.status not in FINAL
        )
        inner = next((id for id in holders if id != self.fold.id), None)
        return self.oracle.runs.get(inner or next(waiting, ""), self.oracle.root)

    @property
    def live(self) -> bool:
        """Whether the run has started and has not ended."""
        return bool(self.fold.position) and self.fold.status not in FINAL and not self.void

    def consult(self, guide: Any) -> Reply | None:
        """Ask another model the open request, without giving its reply to the run.

        Args:
            guide: The model to ask.

        Returns:
            Its reply, or None if it raises.
        """
        task = self._loop.create_task(run_user_code(partial(guide.complete, self.request)))
        self._loop.settle(task.done)
        return None if task.exception() else task.result()

    def _new_process(self) -> Process:
        workflow, deps = self.oracle.top.instrumented, self.subject.given_deps
        process = Process(Controller(workflow, store=self.store, deps=deps, clock=self._clock))
        self._processes.append(process)
        return process

    @property
    def _tasks(self) -> list[asyncio.Task[Any]]:
        return [task for process in self._processes for task in process.busy]

    def _do(self, command: Callable[[Controller], Coroutine[Any, Any, Run]]) -> bool:
        context, process = contextvars.copy_context(), self._process
        context.run(current_instruments.set, self.instruments)
        context.run(current_process.set, process)
        process.tasks.append(self._loop.create_task(command(process.controller), context=context))
        return True

    def _drive(self) -> bool:
        """A worker looks at the store."""

        async def look(controller: Controller) -> Run:
            if not self.fold.children.all:
                return await controller.drive(self.fold.id)
            await controller.sweep()
            return await controller.wait(self.fold.id)

        return self._do(look)

    def _replace_process(self) -> None:
        """A new one takes over, once the leases of the last have lapsed."""
        for entry in self.instruments.asked:
            if not entry.answer.done():
                entry.answer.set_result(TOO_LATE)
        self._loop.settle()
        self._process = self._new_process()
        self._loop.skip(LEASE_SECONDS + 0.01)
        self._drive()

    def _at_a_choice(self) -> bool:
        return bool(self.instruments.asked or self.instruments.held or not self._tasks)

    def _settle(self, enough: Callable[[], bool] | None = None) -> None:
        """Run until the next step is needed. After a crash or freeze, a new process takes over."""
        store, until = self.store, enough or self._at_a_choice
        self._loop.settle(
            lambda: bool(
                store.struck or self.oracle.problem or self._clock.ticks > MOST_TICKS or until()
            )
        )
        if struck := store.struck:
            store.struck = None
            self._replace_process()
            self._loop.settle(lambda: self._taken_over(struck))
            if struck.frozen:
                struck.frozen.set()
            self._settle(enough)

    def _taken_over(self, struck: Process) -> bool:
        others = [task for task in self._tasks if task not in struck.busy]
        return bool(
            self.instruments.asked or self.instruments.held or not others or self.oracle.problem
        )

    def _inspect(self) -> None:
        oracle = self.oracle
        for process in self._processes:
            for task in [task for task in process.tasks if task.done()]:
                process.tasks.remove(task)
                if not task.cancelled():
                    self._returned(task)
        idle = self.fold.position and not (self.instruments.asked or self.instruments.held)
        if self._clock.ticks > MOST_TICKS or (idle and self.fold.status == "running"):
            oracle.flag("rest", "The run does not come to rest.")
        if self.fold.status in FINAL and not oracle.problem:
            self._check_end_is_final()
        if not (self._tasks or oracle.problem):
            oracle.check_no_orphan()
        if oracle.top.outdated or not oracle.root.is_current:
            self._check_migration()
        if self.fold.position and self.subject.risks and not oracle.problem:
            with self._loop.clocks_keep_up(), self._loop.user_code():
                self._hold_to_invariants()
        self._count()
        if oracle.problem and oracle.top.outdated and oracle.problem.rule != "migration":
            self.subject.coverage.old_bugs.setdefault(oracle.problem.rule, oracle.problem.text)
            oracle.problem, self.void = None, True
        if oracle.problem and self.subject.stand_ins and "raised KeyError" in oracle.problem.text:
            # A stand-in cannot know which keys exist, so this proves nothing.
            self.subject.coverage.doubts.setdefault(self.focus.place, oracle.problem.text)
            oracle.problem = None
        if oracle.problem:
            raise CheckFailed.of(self.subject, oracle, self.steps)

    def _count(self) -> None:
        seen, calls = self.subject.coverage, self.fold.progress.ledger.history()
        self.branches, self.oracle.branches = self.oracle.branches, defaultdict(set)
        for each in () if self.oracle.top.outdated else self.branches.values():
            seen.lines |= {(file, line) for file, _, line in each}
        seen.depth |= Counter(
            turns=self.oracle.root.steps,
            moves=len(self.fold.path) - 1,
            visits=max(self.fold.progress.visits.values(), default=0),
            effects=sum(call.outcome == "ok" and not call.idempotent for call in calls),
        )

    def _check_migration(self) -> None:
        """A deploy could come at any moment, so each state of the previous version must fit."""
        for run in self.oracle.tree:
            member = self.oracle.member_today(run.fold)
            if run.fold.status not in FINAL and member:
                try:
                    migration(member.workflow, run.fold)
                except Misfit as error:
                    why = str(error).partition("left as it was: ")[2]
                    self.oracle.flag("migration", f"A run could not go on after a deploy: {why}")

    def _check_end_is_final(self) -> None:
        self._do(lambda c: c.send(self.fold.id, "Is anyone there?"))
        task = self._process.tasks[-1]
        self._loop.settle(lambda: task.done() or bool(self.oracle.problem))
        if not (task.done() and isinstance(task.exception(), CommandError)):
            self.oracle.flag("final", "The run took a message after it had ended.")

    def _returned(self, task: asyncio.Task[Run]) -> None:
        error, oracle = task.exception(), self.oracle
        if error and not self.fold.position:
            why = str(error).rstrip(".")
            raise ValueError(f"The run cannot start: {why}. Give what it needs in state=.")
        if isinstance(error, Crashed | CommandError | StateError | _Livelock):
            return
        if error:
            oracle.flag("raised", f"The controller raised {explain(error)}", trace(error))
        elif (run := task.result()).status != "running" and run not in oracle.runs[run.id].rests:
            oracle.flag("replay", "A command returned a run that its journal does not replay to.")

    def _hold_to_invariants(self) -> None:
        if self.oracle.overruled:  # A person accepted rejected work, which may break them.
            return
        run, outdated = self.oracle.whole(self.subject.workflow), self.oracle.top.outdated
        for number, rule in enumerate(self.subject.invariants):
            if (found := breach(rule, run)) and (not outdated or self._is_an_old_deed(number)):
                self.oracle.flag(f"invariant {number}", *found)
        for risk in () if self.oracle.problem or outdated else self.subject.risks:
            risk.watch(run)

    def _is_an_old_deed(self, number: int) -> bool:
        """Whether the previous version broke this invariant by what it did.

        No migration can undo that. Any other breach is judged after the deploy, as the migration's.
        """
        risk = self.subject.risks[number]
        found = risk.reads_deeds and breach(risk.rule, self.oracle.whole(self.oracle.top.workflow))
        return bool(found and not found[1])  # If it raises, it does not fit the old state.

"""`Controller`: what an app calls. Each method checks its input and builds one command."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..models import Model
from ..models.advice import model_advice
from ..phases import Budget
from ..phases.events import Event
from ..phases.files import references, why_no_room
from ..store import Fenced
from ..tools.state.codec import Codec, faithful, storable
from . import events as ev
from .audit.forecast import Forecast
from .errors import CommandError
from .fold import FINAL, Fold
from .journal import decode
from .migrate import current_state
from .run import Run
from .runtime import deciding
from .runtime.dispatcher import Dispatcher
from .runtime.doubt import may_be_stored
from .runtime.files import contents
from .runtime.inputs import History, Source, check_id, read_history
from .runtime.intake import incoming, screened
from .runtime.new_run import fork_point, new_id, started
from .runtime.scheduler import is_suspect
from .runtime.stored import DRAIN_SECONDS, StoredRuns, StoreSource
from .tree.routing import root_of
from .workflow import Output, State, Workflow


class Controller(StoredRuns[State, Output]):
    """Starts the runs of one workflow, drives them, and passes people's commands to them.

    A command returns the `Run` once it rests or, with `wait=False`, at once. Wherever `owner` is
    given, the runs of other owners are unknown. `by` puts on record who sent a command.

    Args:
        model: For the phases that name none. By default the workflow's.
        store: A Redis or PostgreSQL address, a SQLite file, ":memory:" or a `Store`. By default
            a file in the user's data folder.
        deps: What tools get as `ctx.deps`, in place of the workflow's.
        wake: Called with the id of a run that `wait=False` leaves, so that a queue can have
            another process `drive` it. By default it is driven here, in the background.
        stream: Stream every reply, so that a watcher who comes late gets its start. By default a
            command that waits streams only a run that is already watched, which saves CPU.
        clock: The Unix time, for tests.
    """

    workflow: Workflow[State, Output]

    def __init__(
        self,
        workflow: Workflow[State, Output],
        *,
        model: Model | None = None,
        store: StoreSource = None,
        deps: Any = None,
        wake: Callable[[str], Awaitable[object]] | None = None,
        stream: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not isinstance(model, Model | None):
            raise TypeError(f"The controller cannot work: {model_advice(model)}.")
        super().__init__(store, clock=clock)
        self.workflow = workflow
        self.dispatcher = Dispatcher(self.store, clock, workflow, model, deps, wake, stream)
        self.dispatcher.check_prices(None)

    async def aclose(self, timeout: float = DRAIN_SECONDS) -> None:
        """Give the work under way this long to finish. Unfinished runs can be resumed."""
        await super().aclose(timeout)
        family = self.workflow.plan.family(self.dispatcher.model or self.workflow.model)
        for model in {id(m): m for plan, usual in family for m in plan.models(usual)}.values():
            await model.aclose()

    async def start(
        self,
        message: str,
        *,
        key: str | None = None,
        owner: str | None = None,
        options: Mapping[str, Any] | None = None,
        state: BaseModel | Mapping[str, Any] | None = None,
        after: str | None = None,
        budget: Budget | None = None,
        files: Sequence[Source] | None = None,
        history: History | None = None,
        labels: Mapping[str, str] | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Begin a run. The same `key` gives the same run; `after` makes it a follow-up.

        Args:
            files: Images and documents: paths, `(data, media_type)` pairs or `File`s.
            history: Earlier talk, as `{"role": "user" or "assistant", "content": text}`.
            labels: A few names with values, by which `runs` can find it.
        """
        if history and after:
            raise ValueError("Pass history= or after=, not both: a follow-up has its own history.")
        before = await self.dispatcher.load(after, owner) if after else None
        if before and before.link:
            raise CommandError(f"Run {after} is a child run. Follow up {root_of(before.id)}.")
        self.dispatcher.check_prices(budget)
        owner, workflow = before.owner if before else owner, self.workflow
        run_id = new_id(workflow.name, owner, key)
        talk = [*read_history(history or ()), await incoming(message, files)]
        talk = [await screened(workflow, each, run_id, owner) for each in talk]
        first = started(workflow, talk, state, owner, options or {}, labels or {}, before)
        first.at, first.budget = round(self.dispatcher.clock(), 3), budget
        inherited = {f.digest: f.size for each in first.conversation for f in each.files}
        if reason := why_no_room(first.files, inherited):
            raise ValueError(reason)
        data = await contents(self.store, after, inherited) if after else {}
        data |= {file.digest: file.data for file in talk[-1].files}
        with may_be_stored(f"Run {run_id}"):
            fold = await self.dispatcher.create(run_id, [first], data, key)
            same = (fold.request, fold.after) == (first.message, first.after)
            if not (same and data.keys() <= fold.progress.files.keys()):
                raise CommandError(
                    f"The key {key!r} was used for another message, in run {run_id}."
                )
            return await self.dispatcher.carry_on(fold, wait)

    async def send(
        self,
        run_id: str,
        message: str,
        *,
        key: str | None = None,
        owner: str | None = None,
        files: Sequence[Source] | None = None,
        seen: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Pass on the user's words and files. A second message with the same `key` is dropped.

        Args:
            seen: The id of the consent that the user was last asked for, by default the one that
                is pending. By the workflow's `means_yes`, the message can be the yes to that one
                only. Pass "" for words that a model has relayed, which never count.
        """
        header, new = self._header(None, owner), await incoming(message, files)
        fold = await self.dispatcher.open(run_id, owner)
        new = await screened(self.workflow, new, run_id, fold.owner)
        yes = await deciding.consents(self.dispatcher, fold, new, seen)
        said = ev.Said(
            text=new.content, files=references(new.files), key=key, consents=yes, **header
        )
        return await self.dispatcher.post(fold, said, wait, new.files)

    async def signal(
        self,
        run_id: str,
        name: str,
        data: Any = None,
        *,
        key: str | None = None,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Pass on news from outside. It is kept until a phase has an exit for it."""
        fold = await self.dispatcher.open(run_id, owner)
        workflow = await self.dispatcher.workflow_for(fold)
        plan, awaited = workflow.plan, {pending.id for pending in fold.pending}
        known = sorted({name for each, _ in plan.family(None) for name in each.signals})
        if name not in known and f"signal-{name}" not in awaited:
            raise ValueError(f"No exit waits for the signal {name!r}. There are: {known}.")
        data = storable(faithful(data, to_jsonable_python(data)), "The signal's data")
        if name in plan.signals and name in plan.codec.fields:
            # An early signal is held to the invariants only when its time comes.
            due = any(r.exit.signal == name for r in plan.routes.get(fold.visit.phase, ()))
            codec = plan.codec if due else Codec(workflow.state, invariants=())
            codec.assign_json(current_state(workflow, fold), {name: data})
        signalled = ev.Signalled(name=name, data=data, key=key, **self._header(by, owner))
        return await self.dispatcher.post(fold, signalled, wait)

    async def approve(
        self,
        run_id: str,
        pending_id: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Let a call run, or accept work that its verifier rejected.

        `arguments` are merged over the call's own, and validated before anything is stored.
        """
        check_id(pending_id, "pending")
        decided = ev.Decided(pending=pending_id, verdict="approve", **self._header(by, owner))
        fold = await self.dispatcher.open(run_id, owner)
        if arguments:
            changed = await deciding.correction(self.dispatcher, fold, pending_id, arguments)
            decided.arguments, decided.pinned = changed
        return await self.dispatcher.post(fold, decided, wait)

    async def reject(
        self,
        run_id: str,
        pending_id: str,
        reason: str = "",
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Refuse a call, or send work back. The model is told the reason."""
        check_id(pending_id, "pending")
        header = self._header(by, owner)
        decided = ev.Decided(pending=pending_id, verdict="reject", text=reason, **header)
        return await self.dispatcher.post(await self.dispatcher.open(run_id, owner), decided, wait)

    async def resolve(
        self,
        run_id: str,
        pending_id: str,
        outcome: Literal["happened", "not_happened", "retry"],
        *,
        result: str = "",
        state: Mapping[str, Any] | None = None,
        seen: int | None = None,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Settle an unknown outcome, also after the run has ended.

        Args:
            outcome: "retry" runs the call again under the same key. "not_happened" does not.
            state: The fields that the call would have set, if it happened.
            seen: The outcome's `revision` when it was shown. The answer is refused if the state
                has changed or the user has written since.
        """
        allowed = {"happened": True, "not_happened": not state, "retry": not (state or result)}
        if not allowed.get(outcome):
            raise ValueError(
                "The outcome is 'happened', with a result and a state, 'not_happened' or 'retry'."
            )
        header, fold = self._header(by, owner), await self.dispatcher.open(run_id, owner)
        patch = await deciding.resolution(self.dispatcher, fold, pending_id, outcome, state, seen)
        decided = ev.Decided(
            pending=pending_id, verdict=outcome, text=result, patch=patch, seen=seen, **header
        )
        return await self.dispatcher.post(fold, decided, wait)

    async def foresee(
        self,
        run_id: str,
        pending_id: str,
        state: Mapping[str, Any] | None = None,
        *,
        owner: str | None = None,
    ) -> Forecast:
        """What the run would do if this outcome were resolved as "happened". Nothing is stored.

        The result has `goes_on`, which is False if the run would be stuck, and a `text`.
        """
        fold = await self.dispatcher.open(run_id, owner)
        return await deciding.foreseen(self.dispatcher, fold, pending_id, state)

    async def correct(
        self,
        run_id: str,
        state: Mapping[str, Any],
        reason: str = "",
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Set fields of a waiting or paused run's state. They are validated, and go on record.

        An approval that was pending is asked for anew, and an exit whose guard now holds fires.
        """
        if not (state and isinstance(state, Mapping)):
            raise ValueError('Name the fields to correct, as in {"city": "Lyon"}.')
        fold = await self.dispatcher.open(run_id, owner)
        if fold.status == "running":
            raise CommandError(f"Run {run_id} is working. Correct it once it waits or is paused.")
        header = self._header(by, owner)
        patch = await deciding.change(self.dispatcher, fold, state)
        corrected = ev.Corrected(patch=patch, reason=reason, seen=fold.strides, **header)
        return await self.dispatcher.post(fold, corrected, wait)

    async def resume(
        self,
        run_id: str,
        budget: Budget | None = None,
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """Go on after a pause or a crash. `budget` sets new totals for whatever ran out."""
        self.dispatcher.check_prices(budget)
        resumed = ev.Resumed(budget=budget, **self._header(by, owner))
        dispatcher = self.dispatcher
        fold = await dispatcher.open(run_id, owner)
        tree = wait and fold.children.live
        run = await dispatcher.post(fold, resumed, wait)
        if tree and run.status not in FINAL and await dispatcher.family.catch_up(fold):
            return await self.wait(run_id)
        return run

    async def fork(
        self,
        run_id: str,
        at: int,
        *,
        message: str | None = None,
        options: Mapping[str, Any] | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run[State, Output]:
        """A new run that shares the first `at` steps. Its at-most-once tools need approval."""
        source, now = await self.dispatcher.open(run_id, owner), round(self.dispatcher.clock(), 3)
        if source.link:
            raise CommandError(f"Run {run_id} is a child run. Fork {root_of(run_id)}.")
        events: list[Event] = [*map(decode, await self.store.read(run_id))]
        events = fork_point(run_id, events, at, before_wait=bool(message))
        options = to_jsonable_python({**source.options, **(options or {})})
        hidden, fork_id = tuple(source.secrets.values), new_id("")
        events.append(ev.Forked(at=now, source=run_id, options=options, hidden=hidden))
        if message is not None:
            new = await screened(self.workflow, await incoming(message, ()), fork_id, source.owner)
            events.append(ev.Said(at=now, text=new.content, **self._header(None, owner)))
        data = await contents(self.store, run_id, Fold.of(fork_id, events).progress.files)
        with may_be_stored(f"Run {fork_id}"):
            fold = await self.dispatcher.create(fork_id, events, data)
            return await self.dispatcher.carry_on(fold, wait)

    async def wait(self, run_id: str, *, owner: str | None = None) -> Run[State, Output]:
        """The run once it rests, as after `wait=False`. If its driver has died, this takes over."""
        ours = [task for task, which in self.dispatcher.background.items() if which == run_id]
        fold = await self.dispatcher.open(run_id, owner)
        if ours:
            await asyncio.wait(ours)
            fold = await self.dispatcher.open(run_id, owner)
        elif self.dispatcher.wake and fold.status != "running":
            fold = await self.dispatcher.take_inbox(fold)
        return await self.dispatcher.carry_on(fold, wait=True)

    async def drive(self, run_id: str) -> Run[State, Output]:
        """Do whatever a run is due for, unless another driver has it.

        The children that it starts go to `wake` or, with none, are driven here too.
        """
        dispatcher = self.dispatcher
        fold = await dispatcher.open(run_id, to_drive=True)
        try:
            await dispatcher.drive(fold, follow=dispatcher.pass_on if dispatcher.wake else None)
        except Fenced:
            fold = await dispatcher.load(run_id)
        if (fold.link or fold.children.live) and not dispatcher.wake:
            dispatcher.folds.keep(fold)
            await dispatcher.scheduler.finish(root_of(run_id))
            fold = await dispatcher.load(run_id)
        run = await dispatcher.view(fold)
        dispatcher.folds.keep(fold)
        return run

    async def sweep(self, limit: int = 100) -> list[str]:
        """Set going the runs whose wait has expired or whose driver has died, and name them.

        A run that cannot be read, or that the workflow refuses, is logged once and passed over.
        """
        scheduler = self.dispatcher.scheduler
        due = [fold async for fold in scheduler.due(limit)]
        # Suspects first, or the others would be started only to be released for them.
        for fold in sorted(due, key=is_suspect, reverse=True):
            await self.dispatcher.hand_off(fold.id, partial(scheduler.take_up, fold))
        return [fold.id for fold in due]

    async def purge(self, older_than: timedelta) -> int:
        """Delete the runs that ended longer ago than this, with their children. Say how many."""
        before = self.dispatcher.clock() - older_than.total_seconds()
        self.dispatcher.folds.forget()
        count = await self.store.purge(before, self.workflow.name)
        await self.dispatcher.family.purge(self.workflow.name, before)
        return count

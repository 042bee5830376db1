"""`Controller`: what an app calls. Each method checks its input and builds one command."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..models import Model
from ..phases import Budget
from ..store import Fenced
from ..tools.state.codec import Codec, faithful, storable
from ..tools.state.patch import portable
from . import events as ev
from .commands import check_message
from .errors import CommandError
from .journal import decode
from .migrate import current_state
from .run import Run, to_run
from .runtime.dispatcher import Dispatcher
from .runtime.new_run import fork_point, new_id, started
from .runtime.scheduler import is_suspect
from .runtime.stored import DRAIN_SECONDS, StoredRuns, StoreSource
from .workflow import Workflow


class Controller(StoredRuns):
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
        clock: The Unix time, for tests.
    """

    workflow: Workflow

    def __init__(
        self,
        workflow: Workflow,
        *,
        model: Model | None = None,
        store: StoreSource = None,
        deps: Any = None,
        wake: Callable[[str], Awaitable[object]] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not isinstance(model, Model | None):
            raise TypeError(f"model= takes a Model, such as OpenAIModel({model!r}).")
        super().__init__(store, clock=clock)
        self.workflow = workflow
        self.dispatcher = Dispatcher(self.store, clock, workflow, model, deps, wake)
        self.dispatcher.check_prices(None)

    async def aclose(self, timeout: float = DRAIN_SECONDS) -> None:
        """Give the work under way this long to finish. Unfinished runs can be resumed."""
        await super().aclose(timeout)
        for model in self.workflow.plan.models(self.dispatcher.model or self.workflow.model):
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
        wait: bool = True,
    ) -> Run:
        """Begin a run. The same `key` gives the same run; `after` makes it a follow-up."""
        before = await self.dispatcher.load(after, owner) if after else None
        self.dispatcher.check_prices(budget)
        first = started(self.workflow, message, state, owner, options or {}, before)
        first.at, first.budget = round(self.dispatcher.clock(), 3), budget
        fold = await self.dispatcher.create(new_id(self.workflow.name, first.owner, key), [first])
        if (fold.request, fold.after) != (first.message, first.after):
            raise CommandError(f"The key {key!r} was used for another message, in run {fold.id}.")
        return await self.dispatcher.carry_on(fold, wait)

    async def send(
        self,
        run_id: str,
        message: str,
        *,
        key: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """Pass on the user's words. A second message with the same `key` is dropped."""
        said = ev.Said(text=check_message(message), key=key, **self._header(None, owner))
        return await self._post(run_id, owner, said, wait)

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
    ) -> Run:
        """Pass on news from outside. It is kept until a phase has an exit for it."""
        fold, plan = await self.dispatcher.open(run_id, owner), self.workflow.plan
        if name not in plan.signals:
            raise ValueError(f"No exit waits for the signal {name!r}. There are: {plan.signals}.")
        data = storable(faithful(data, to_jsonable_python(data)), "The signal's data")
        if name in plan.codec.fields:
            # An early signal is held to the invariants only when its time comes.
            due = any(r.exit.signal == name for r in plan.routes.get(fold.visit.phase, ()))
            codec = plan.codec if due else Codec(self.workflow.state, invariants=())
            codec.assign_json(current_state(self.workflow, fold), {name: data})
        signalled = ev.Signalled(name=name, data=data, key=key, **self._header(by, owner))
        return await self.dispatcher.post(fold, signalled, wait)

    async def approve(
        self,
        run_id: str,
        pending_id: str,
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """Let a call run, or accept work that its verifier rejected."""
        decided = ev.Decided(pending=pending_id, verdict="approve", **self._header(by, owner))
        return await self._post(run_id, owner, decided, wait)

    async def reject(
        self,
        run_id: str,
        pending_id: str,
        reason: str = "",
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """Refuse a call, or send work back. The model is told the reason."""
        header = self._header(by, owner)
        decided = ev.Decided(pending=pending_id, verdict="reject", text=reason, **header)
        return await self._post(run_id, owner, decided, wait)

    async def resolve(
        self,
        run_id: str,
        pending_id: str,
        outcome: Literal["happened", "retry"],
        *,
        result: str = "",
        state: Mapping[str, Any] | None = None,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """Settle an unknown outcome. `state` has the fields that the call would have set."""
        if outcome not in ("happened", "retry") or (outcome == "retry" and (state or result)):
            raise ValueError("The outcome is 'happened', with a result and a state, or 'retry'.")
        fold = await self.dispatcher.open(run_id, owner)
        data = current_state(self.workflow, fold)
        codec = self.workflow.plan.codec
        patch = portable(data, codec.diff(data, codec.assign(data, state))) if state else []
        header = self._header(by, owner)
        decided = ev.Decided(
            pending=pending_id, verdict=outcome, text=result, patch=patch, **header
        )
        return await self.dispatcher.post(fold, decided, wait)

    async def resume(
        self,
        run_id: str,
        budget: Budget | None = None,
        *,
        by: str | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """Go on after a pause or a crash. `budget` sets new totals for whatever ran out."""
        self.dispatcher.check_prices(budget)
        resumed = ev.Resumed(budget=budget, **self._header(by, owner))
        return await self._post(run_id, owner, resumed, wait)

    async def fork(
        self,
        run_id: str,
        at: int,
        *,
        message: str | None = None,
        options: Mapping[str, Any] | None = None,
        owner: str | None = None,
        wait: bool = True,
    ) -> Run:
        """A new run that shares the first `at` steps. Its at-most-once tools need approval."""
        source, now = await self.dispatcher.open(run_id, owner), round(self.dispatcher.clock(), 3)
        events = [*map(decode, await self.store.read(run_id))]
        events = fork_point(run_id, events, at, before_wait=bool(message))
        options = to_jsonable_python({**source.options, **(options or {})})
        hidden = tuple(source.secrets.values)
        events.append(ev.Forked(at=now, source=run_id, options=options, hidden=hidden))
        if message is not None:
            events.append(ev.Said(at=now, text=check_message(message), **self._header(None, owner)))
        return await self.dispatcher.carry_on(
            await self.dispatcher.create(new_id(""), events), wait
        )

    async def wait(self, run_id: str, *, owner: str | None = None) -> Run:
        """The run once it rests, as after `wait=False`. If its driver has died, this takes over."""
        ours = [task for task, which in self.dispatcher.background.items() if which == run_id]
        fold = await self.dispatcher.open(run_id, owner)
        if ours:
            await asyncio.wait(ours)
            fold = await self.dispatcher.open(run_id, owner)
        elif self.dispatcher.wake and fold.status != "running":
            fold = await self.dispatcher.take_inbox(fold)
        return await self.dispatcher.carry_on(fold, wait=True)

    async def drive(self, run_id: str) -> Run:
        """Do whatever a run is due for, unless another driver has it."""
        fold = await self.dispatcher.open(run_id)
        try:
            await self.dispatcher.drive(fold)
        except Fenced:
            fold = await self.dispatcher.load(run_id)
        self.dispatcher.folds.keep(fold)
        return to_run(fold, self.workflow)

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

    async def _post(self, run_id: str, owner: str | None, command: ev.Command, wait: bool) -> Run:
        return await self.dispatcher.post(await self.dispatcher.open(run_id, owner), command, wait)

"""`Controller`: starts a workflow's runs and passes people's commands to them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..models import Model
from ..phases import Budget, Phase, Reviewer
from ..phases.decide.scope import require_price
from ..phases.events import Event, checked
from ..store import Fenced, Listing
from ..tools.state.codec import faithful, storable
from ..tools.state.patch import diff
from . import events as ev
from .commands import check_message
from .errors import CommandError
from .fold import FINAL, Fold, folded
from .migrate import current_state, migration
from .otel.provider import new_spans
from .run import Run, snapshot
from .runtime.binding import Engine
from .runtime.new_run import first_state, fork_point, format_of, new_id, secret_fields
from .runtime.stored import DRAIN_SECONDS, Runs, StoreSource
from .workflow import Workflow


class Controller(Runs):
    """A command returns the `Run` once it rests or, with `wait=False`, at once.

    Args:
        model: For the phases that name none. By default the workflow's.
        store: A Redis URL, a SQLite file or ":memory:". By default in the user's data folder.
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
        self.workflow, self._model, self._deps, self._wake = workflow, model, deps, wake
        self._check_prices(None)
        super().__init__(store, clock=clock)

    async def aclose(self, timeout: float = DRAIN_SECONDS) -> None:
        await super().aclose(timeout)
        for model in {id(model): model for model in self._models(self.workflow.phases)}.values():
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
        workflow, before = self.workflow, await self._load(after, owner) if after else None
        self._check_prices(budget)
        if before:
            owner, options = before.owner, {**before.options, **(options or {})}
        started = ev.Started(
            at=round(self._clock(), 3),
            format=format_of(workflow),
            workflow=workflow.name,
            version=workflow.version,
            phase=workflow.phases[0].name,
            message=check_message(message),
            state=first_state(workflow, state, before),
            owner=owner,
            options=storable(to_jsonable_python(dict(options or {})), "The options"),
            budget=budget,
            after=after,
            conversation=tuple(before.conversation) if before else (),
            secrets=secret_fields(workflow),
            hidden=tuple(before.mask.values) if before else (),
        )
        run_id = new_id(workflow.name, owner, key)
        fold = await self._create(run_id, [started])
        if (fold.started.message, fold.started.after) != (message, after):
            raise CommandError(f"The key {key!r} was used for another message, in run {run_id}.")
        return await self._see_through(fold, None, wait)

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
        return await self._command(await self._open(run_id, owner), said, wait)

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
        fold, routes = await self._open(run_id, owner), self.workflow._routes.values()
        known = sorted({r.exit.signal for row in routes for r in row if r.exit.signal})
        if name not in known:
            raise ValueError(f"No exit waits for the signal {name!r}. There are: {known}.")
        if name in self.workflow.state.model_fields:
            codec, state = self.workflow._codec, current_state(self.workflow, fold)
            codec.build({**dict(codec.load(state)), name: data})
            # An early signal is held to the invariants only when its time comes.
            if any(r.exit.signal == name for r in self.workflow._routes.get(fold.visit.phase, ())):
                codec.assign(state, {name: data})
        data = storable(faithful(data, to_jsonable_python(data)), "The signal's data")
        signalled = ev.Signalled(name=name, data=data, key=key, **self._header(by, owner))
        return await self._command(fold, signalled, wait)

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
        return await self._command(await self._open(run_id, owner), decided, wait)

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
        return await self._command(await self._open(run_id, owner), decided, wait)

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
        fold = await self._open(run_id, owner)
        data = current_state(self.workflow, fold)
        patch = diff(data, self.workflow._codec.assign(data, state)) if state else []
        header = self._header(by, owner)
        decided = ev.Decided(
            pending=pending_id, verdict=outcome, text=result, patch=patch, **header
        )
        return await self._command(fold, decided, wait)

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
        self._check_prices(budget)
        resumed = ev.Resumed(budget=budget, **self._header(by, owner))
        return await self._command(await self._open(run_id, owner), resumed, wait)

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
        source, now = await self._open(run_id, owner), round(self._clock(), 3)
        events = fork_point(run_id, await self.store.read(run_id), at, before_wait=bool(message))
        options = to_jsonable_python({**source.options, **(options or {})})
        hidden = tuple(source.mask.values)
        events.append(ev.Forked(at=now, source=run_id, options=options, hidden=hidden))
        if message is not None:
            events.append(ev.Said(at=now, text=check_message(message), **self._header(None, owner)))
        return await self._see_through(await self._create(new_id(""), events), None, wait)

    async def wait(self, run_id: str, *, owner: str | None = None) -> Run:
        """The run once it rests, as after `wait=False`. If its driver has died, this takes over."""
        ours = [task for task, which in self._background.items() if which == run_id]
        fold = await self._open(run_id, owner)
        if ours:
            await asyncio.wait(ours)
            fold = await self._open(run_id, owner)
        return await self._see_through(fold, None, wait=True)

    async def drive(self, run_id: str) -> Run:
        """Do whatever a run is due for, unless another driver has it."""
        fold = await self._open(run_id, None)
        try:
            await self._drive(fold)
        except Fenced:
            fold = await self._load(run_id)
        return snapshot(fold, self.workflow)

    async def sweep(self, limit: int = 100) -> list[str]:
        """Set going the runs whose wait has expired or whose driver has died, and name them."""
        due = await self.store.due(self.workflow.name, limit)
        for run_id in due:
            if run_id not in self._background.values():
                await self._hand_off(run_id, partial(self.drive, run_id))
        return due

    async def _create(self, run_id: str, events: list[Event]) -> Fold:
        """The new run or, if its id is taken, that one."""
        events = [checked(event) for event in events]
        fold = folded(run_id, events)
        if fold.forked:
            migration(self.workflow, fold)
        if spans := new_spans(fold):  # A span that is never ended is never sent.
            first = next(e for e in reversed(events) if isinstance(e, ev.Started | ev.Forked))
            first.trace = fold.trace = spans.begin()
        listing = Listing(run_id, self.workflow.name, fold.owner, "running", *[fold.created] * 2)
        created = await self.store.create(listing, [ev.encode(event) for event in events])
        if created and spans:
            self._spans[run_id] = spans
        return fold if created else await self._open(run_id, None)

    async def _open(self, run_id: str, owner: str | None) -> Fold:
        """A run that this workflow can carry on, or that has ended."""
        fold = await self._load(run_id, owner)
        if fold.status not in FINAL:
            migration(self.workflow, fold)
        return fold

    def _engine(self, fold: Fold) -> Engine:
        return Engine(self.workflow, fold, self._model, self._deps)

    async def _hand_off(self, run_id: str, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        if self._wake and (spans := self._spans.pop(run_id, None)):
            spans.close()
        await (self._wake(run_id) if self._wake else super()._hand_off(run_id, work))

    def _models(self, phases: Sequence[Phase]) -> list[Model]:
        """The models that these phases use, less any that come from the deps."""
        default = self._model or self.workflow.model
        found = [phase.model or default for phase in phases if phase.uses_model]
        for phase in phases:
            verifiers = [route.exit.verify for route in self.workflow._routes[phase.name]]
            found += [phase.summariser, *(v.model for v in verifiers if isinstance(v, Reviewer))]
        return [model for model in found if isinstance(model, Model)]

    def _check_prices(self, budget: Budget | None) -> None:
        whole = (self.workflow._budget | budget).cost is not None
        capped = [
            p for p in self.workflow.phases if whole or (p.budget and p.budget.cost is not None)
        ]
        for model in self._models(capped):
            require_price(model)

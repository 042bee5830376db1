"""The layer between remote callers and the controller, shared by HTTP and MCP."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, cast

from ...fsm import Controller, Event, UnknownRun
from ...fsm.commands import LONGEST_MESSAGE
from ...fsm.events import Text
from ...fsm.fold import Fold
from ...fsm.runtime.new_run import new_id
from ...phases import Budget
from ...store import Listing, StoreError
from ..presenter import presenter_for
from .views import RunView, view

MAX_MESSAGE = 10_000  # Characters.
MAX_QUEUE = 1_000  # Runs that have a driver or need one.
SWEEP_SECONDS = 1.0
UNAVAILABLE = "The service cannot reach its store. Try again shortly."

log = logging.getLogger("phasegate.service")


class TooLong(ValueError):
    """The message is longer than the service allows."""


class Busy(ValueError):
    """The queue is full."""


@dataclass(frozen=True)
class Caller:
    """Who sent a request, and with what rights."""

    owner: str | None  # None only on a service with no accounts.
    operator: str | None = None  # The name on their decisions, if they may make any.

    @property
    def scope(self) -> str | None:
        """The owner whose runs the caller may see, or None for everybody's."""
        return None if self.operator else self.owner


LOCAL = Caller(owner=None, operator="local")


@dataclass
class Service:
    """A controller for remote callers. It enforces ownership and limits, and returns views."""

    controller: Controller
    options: Mapping[str, Any] = field(default_factory=dict)
    max_message: int = MAX_MESSAGE
    max_queue: int = MAX_QUEUE
    budget: Budget | None = None  # For each run, over the workflow's own.

    def __post_init__(self) -> None:
        if not isinstance(self.controller, Controller):
            raise TypeError("Pass a Controller, as in create_app(Controller(workflow)).")
        if not 0 < self.max_message <= LONGEST_MESSAGE:
            raise ValueError(f"The limit on a message must be 1 to {LONGEST_MESSAGE:,} characters.")
        if self.max_queue < 1:
            raise ValueError("The limit on the queue must be at least 1.")
        self.controller.dispatcher.check_prices(self.budget)
        self.workflow = self.controller.workflow
        self.presenter = presenter_for(self.workflow)
        self._entering: list[str] = []
        self._labels: dict[str, str] = {}
        self._labelling = asyncio.Lock()
        self._sweeper: asyncio.Task[None] | None = None

    async def start(
        self, caller: Caller, message: str, key: str | None = None, after: str | None = None
    ) -> RunView:
        if after:
            await self.load(after, caller.owner)
        run_id = new_id(self.workflow.name, caller.owner, key)
        repeat = key and await self.controller.store.read(run_id)
        async with nullcontext() if repeat else self._admitted(run_id, message):
            run = await self.controller.start(
                message,
                key=key,
                owner=caller.owner,
                options=self.options,
                after=after,
                budget=self.budget,
                wait=False,
            )
        return await self.get(caller, run.id)

    async def send(
        self, caller: Caller, run_id: str, message: str, key: str | None = None
    ) -> RunView:
        """Send a message. Only the run's owner may do so, not even an operator."""
        async with self._admitted(run_id, message):
            owner = Caller(caller.owner)
            return await self.command(owner, run_id, self.controller.send, message, key=key)

    async def command(
        self, caller: Caller, run_id: str, give: Callable[..., Any], *args: Any, **named: Any
    ) -> RunView:
        """Give a command, and return the view from just before it, marked as running.

        A client that follows events from that view's `position` sees all of the command's effects.
        """
        before = await self.get(caller, run_id)
        run = await give(run_id, *args, **named, owner=caller.scope, wait=False)
        if run.status != "running":  # A repeat, which changes nothing.
            return await self.get(caller, run_id)
        stale: dict[str, Any] = {
            "question": None,
            "notice": "",
            "message": "",
            "pending": [],
            "partial": None,
        }
        return before.model_copy(update={"status": "running", **stale})

    @asynccontextmanager
    async def _admitted(self, run_id: str, message: str) -> AsyncIterator[None]:
        if len(message) > self.max_message:
            raise TooLong(f"The message is longer than {self.max_message:,} characters.")
        # Requests that arrived just before this one are not in the store yet, so count them too.
        self._entering.append(run_id)
        ahead = len(set(self._entering[: self._entering.index(run_id)]))
        try:
            if ahead + await self.controller.store.backlog(self.workflow.name) >= self.max_queue:
                raise Busy(f"The queue is at its limit of {self.max_queue:,}. Try again shortly.")
            yield
        finally:
            self._entering.remove(run_id)

    async def page(
        self, owner: str | None, status: str | None, after: str | None, limit: int
    ) -> list[Listing]:
        if after:
            await self.load(after, owner)
        return await self.controller.store.listings(
            workflow=self.workflow.name, status=status, owner=owner, after=after, limit=limit
        )

    async def load(self, run_id: str, owner: str | None) -> Fold:
        fold = await self.controller.dispatcher.load(run_id, owner)
        if fold.workflow != self.workflow.name:  # Workflows may share a store.
            raise UnknownRun(f"There is no run {run_id!r}.")
        return fold

    async def get(self, caller: Caller, run_id: str) -> RunView:
        return await self._view(caller, await self.load(run_id, caller.scope))

    async def _view(self, caller: Caller, fold: Fold) -> RunView:
        return view(fold, self.workflow, await self.labels(), own=fold.owner == caller.owner)

    async def follow(
        self, caller: Caller, run_id: str, seen: int
    ) -> AsyncGenerator[RunView | Text, None]:
        """The run at each visible change after position `seen`, and questions as they stream."""
        fold, shown, fresh = Fold.of(run_id), None, True
        asking = {phase.name for phase in self.workflow.phases if phase.asks_user or phase.question}
        events = self.controller.events(run_id, follow=True, owner=caller.scope)
        async with aclosing(cast(AsyncGenerator[Event, None], events)):
            async for event in events:
                if not isinstance(event, Text):
                    fold.apply(event)
                    before, shown = (
                        shown,
                        (fold.status, len(fold.path), len(fold.progress.conversation.messages)),
                    )
                    if shown != before and event.position > seen:
                        yield await self._view(caller, fold)
                elif fold.visit.phase in asking and fold.owner == caller.owner:
                    yield Text(text=event.text, restart=event.restart or fresh)
                fresh = not isinstance(event, Text)  # The next piece is of another reply.

    async def settle(
        self,
        caller: Caller,
        run: RunView,
        seconds: float,
        report: Callable[[RunView], Awaitable[None]] | None = None,
    ) -> RunView:
        """Wait up to `seconds` for the run to wait, pause or end, and return its view."""
        if run.status != "running" or not seconds:
            return run
        news = self.follow(caller, run.id, run.position)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(news):
                while run.status == "running" and (change := await anext(news, None)):
                    run = change if isinstance(change, RunView) else run
                    if report:
                        await report(run)
        return run

    async def labels(self) -> dict[str, str]:
        """Each phase's label, in order. A label that depends on the deps is computed once."""
        async with self._labelling:
            if not self._labels:
                self._labels = self.plain_labels | await self._computed_labels()
        return self._labels

    @property
    def plain_labels(self) -> dict[str, str]:
        return {
            p.name: (isinstance(p.label, str) and p.label) or p.name.replace("_", " ").capitalize()
            for p in self.workflow.phases
        }

    async def _computed_labels(self) -> dict[str, str]:
        labels = {p.name: p.label for p in self.workflow.phases if callable(p.label)}
        try:
            async with self._deps() if labels else nullcontext() as deps:
                return {name: str(label(deps)) for name, label in labels.items()}
        except Exception:
            log.warning("The phases' labels could not be computed", exc_info=True)
            return {}

    @asynccontextmanager
    async def _deps(self) -> AsyncIterator[Any]:
        """The deps as a run with no owner would get them."""
        blank = Fold.of("")
        blank.options = dict(self.options)
        binding = self.controller.dispatcher.bind(blank)
        assert binding
        async with AsyncExitStack() as stack:
            if failure := await binding.open(stack):
                raise ValueError(failure.reason)
            yield binding.deps

    def keep_sweeping(self) -> None:
        """Keep resuming runs whose wait expired or driver died, unless workers do that."""
        if self.controller.dispatcher.wake is None and (
            self._sweeper is None or self._sweeper.done()
        ):
            self._sweeper = asyncio.create_task(self._sweep())

    @asynccontextmanager
    async def sweeping(self, _app: object = None) -> AsyncIterator[None]:
        self.keep_sweeping()
        try:
            yield
        finally:
            if self._sweeper:
                self._sweeper.cancel()
                await asyncio.wait([self._sweeper])

    async def _sweep(self) -> None:
        while True:
            try:
                await self.controller.sweep()
            except StoreError as error:
                log.warning("%s", error)
            await asyncio.sleep(SWEEP_SECONDS)

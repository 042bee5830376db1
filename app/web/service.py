"""The layer between remote callers and the controller, shared by HTTP and MCP."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, TypeVar

from ...fsm import CommandError, Controller, UnknownRun
from ...fsm.errors import Misfit
from ...fsm.fold import Fold
from ...fsm.runtime.finding import Finder
from ...fsm.runtime.inputs import LONGEST_MESSAGE
from ...fsm.runtime.listing import Unreadable
from ...fsm.runtime.new_run import new_id
from ...fsm.tree.routing import names_of
from ...models import File
from ...phases import Budget
from ...phases.files import why_no_room
from ...store import InboxFull, Listing, StoreError
from ..presenter import presenter_for, stepper_phases
from ..queue import SWEEP_SECONDS, repeat
from .deciders import TOO_LATE, refusal_for, why_forbidden
from .errors import Busy, Forbidden, TooLong, Unconfirmed, log
from .feeds import Feeds
from .look import Look
from .reading import Reader, Turns
from .receipts import Receipts
from .views import Frame, RunView, frame, plain_label

MAX_MESSAGE = 10_000  # Characters.
MAX_QUEUE = 1_000  # Runs that have a driver or need one.
REFRESH_SECONDS = 5.0  # Between looks at whether a catalog's feed is due.
SUMMARY_SECONDS = 30.0  # Between updates of the summaries, so that an operator finds few to do.
T = TypeVar("T")
Chore = tuple[float, Callable[[], Awaitable[object]]]  # A job, and the seconds between its runs.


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


def _check_room(files: Sequence[File], stored: Mapping[str, int]) -> None:
    if reason := why_no_room(files, stored):
        raise TooLong(reason)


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
        self.presenter, self.look = presenter_for(self.workflow), Look()
        self.reader = Reader(self.controller)
        self.feeds, self.receipts = Feeds(self.reader, self.draw), Receipts(self.reader)
        self.replaying = asyncio.Lock()  # One stream at a time holds a journal, to fold its past.
        self._commanding, self._rendering = Turns(), asyncio.Lock()
        self._warn_once = lru_cache(1_000)(log.warning)
        self._entering: list[str] = []
        self._labels: dict[str, str] = {}
        self._labelling = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []

    async def start(
        self,
        caller: Caller,
        message: str,
        key: str | None = None,
        after: str | None = None,
        files: Sequence[File] = (),
        labels: Mapping[str, str] | None = None,
        state: Any = None,
    ) -> Frame:
        before = await self.reader.read(after, caller.owner) if after else None
        inherited = before.progress.conversation.files if before and files else []
        _check_room(files, {file.digest: file.size for file in inherited})
        run_id = new_id(self.workflow.name, caller.owner, key)
        again = key and await self._exists(run_id)
        async with nullcontext() if again else self._admitted(caller, run_id, message):
            with self._storing():
                run = await self.controller.start(
                    message,
                    key=key,
                    owner=caller.owner,
                    options=self.options,
                    state=state,
                    after=after,
                    budget=self.budget,
                    files=files,
                    labels=labels,
                    wait=False,
                )
        with self._storing():
            return await self.get(caller, run.id)

    async def _exists(self, run_id: str) -> bool:
        try:
            return bool(await self.reader.read(run_id))
        except UnknownRun:
            return False

    async def send(
        self,
        caller: Caller,
        run_id: str,
        message: str,
        key: str | None = None,
        files: Sequence[File] = (),
        seen: str | None = None,
    ) -> Frame:
        """Send a message. Only the run's owner may do so, not even an operator."""
        fold = await self.reader.read(run_id, caller.owner) if key or files else None
        again = fold and ("said", key) in fold.commands.keys
        if fold and not again:
            _check_room(files, fold.progress.files)
        async with nullcontext() if again else self._admitted(caller, run_id, message):
            owner, send = Caller(caller.owner), self.controller.send
            return await self.command(owner, run_id, send, message, key=key, files=files, seen=seen)

    async def decide(
        self, caller: Caller, run_id: str, verb: str, pending_id: str, *args: Any, **named: Any
    ) -> Frame:
        """Approve, reject or resolve, if that decision is the caller's."""
        fold = await self.reader.read(run_id, caller.scope)
        try:
            why = why_forbidden(caller, fold, pending_id, verb)
        except CommandError:
            if caller.operator:
                raise
            raise CommandError(TOO_LATE) from None  # The full reason may name an operator.
        if why:
            raise Forbidden(why)
        pending = fold.find(pending_id)
        if named.get("arguments") and pending and pending.approver == "owner":
            raise Forbidden("A consent is given or declined as it stands. Write what to change.")
        give = getattr(self.controller, verb)
        try:
            return await self.command(
                caller, run_id, give, pending_id, *args, **named, by=caller.operator
            )
        except CommandError as error:
            raise CommandError(refusal_for(caller, str(error))) from None

    async def command(
        self, caller: Caller, run_id: str, give: Callable[..., Any], *args: Any, **named: Any
    ) -> Frame:
        """Give a command, and return the run from just before it, marked as running.

        A client that follows events from that view's `position` sees all of the command's effects.
        """
        urgent = give == self.controller.cancel
        async with nullcontext() if urgent else self._commanding.at(run_id):
            before = await self.get(caller, run_id)
            with self._storing():
                run = await give(run_id, *args, **named, owner=caller.scope, wait=False)
        if run.command:
            return before.as_running(run.command)
        return await self.get(caller, run_id)  # A repeat, which changes nothing.

    @contextmanager
    def _storing(self) -> Iterator[None]:
        """Around a write, after which a store's error does not show that nothing was stored."""
        try:
            yield
        except InboxFull as error:
            self._warn_once(str(error))
            raise Busy(str(error)) from None
        except Misfit as error:  # Its cause may quote the state, so it is for the log.
            self._warn_once(str(error))
            raise CommandError("This version of the service cannot carry the run on.") from None
        except StoreError as error:
            raise Unconfirmed(str(error)) from error

    async def allow(self, caller: Caller) -> None:
        """Raise `Limited` if the caller may not set the model to work now. Here, all may."""

    @asynccontextmanager
    async def _admitted(self, caller: Caller, run_id: str, message: str) -> AsyncIterator[None]:
        if len(message) > self.max_message:
            raise TooLong(f"The message is longer than {self.max_message:,} characters.")
        await self.allow(caller)
        # Requests that arrived just before this one are not in the store yet, so count them too.
        self._entering.append(run_id)
        ahead = len(set(self._entering[: self._entering.index(run_id)]))
        try:
            queued = [await self.controller.store.backlog(name) for name in names_of(self.workflow)]
            over = ahead + sum(queued) - self.max_queue
            # Runs that nobody can drive stay due, and must not keep the others out.
            if over >= 0 and over >= await self.controller.dispatcher.scheduler.count_stuck():
                raise Busy(f"The queue is at its limit of {self.max_queue:,}. Try again shortly.")
            yield
        finally:
            self._entering.remove(run_id)

    async def page(
        self,
        show: Callable[[Listing], Awaitable[T]],
        owner: str | None,
        status: str | None,
        after: str | None,
        limit: int,
        finder: Finder | None = None,
    ) -> list[T]:
        """What `show` makes of each run of a page. Those that cannot be read are left out."""
        lister, whose = self.controller.lister, {"workflow": self.workflow.name, "owner": owner}
        if after:
            try:
                await self.reader.read(after, owner)
            except Unreadable:
                if not await lister.has(after, **whose):
                    raise UnknownRun(f"There is no run {after!r}.") from None
        filters = {**whose, "status": status, "after": after or None}
        if finder is None:
            return await lister.page(show, limit, **filters)

        async def matching(listing: Listing) -> T | None:
            return await show(listing) if await finder.match(listing) else None

        page = await lister.page_from(finder.candidates, matching, limit, **filters)
        await finder.correct_index()
        return page

    async def get(self, caller: Caller, run_id: str) -> Frame:
        await self.labels()
        fold = await self.reader.read(run_id, caller.scope)
        return self.draw(fold, fold.owner == caller.owner)

    def draw(self, fold: Fold, own: bool) -> Frame:
        return frame(fold, self.workflow, self._labels or self.plain_labels, own)

    async def render(self, run: Frame, start: int = 0) -> RunView:
        """The view to send. When a crowd is answered at once, other requests get in between."""
        async with self._rendering:
            await asyncio.sleep(0)
            return run.render(start)

    async def labels(self) -> dict[str, str]:
        """Each phase's label, in order. A label that depends on the deps is computed once."""
        async with self._labelling:
            if not self._labels:
                self._labels = self.plain_labels | await self._computed_labels()
        return self._labels

    @property
    def plain_labels(self) -> dict[str, str]:
        return {
            p.name: (isinstance(p.label, str) and p.label) or plain_label(p.name)
            for p in stepper_phases(self.workflow)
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

    def chores(self) -> list[Chore]:
        """Refresh feeds and summaries, and take up the runs that are due, unless workers do."""
        refresh = REFRESH_SECONDS, partial(self.presenter.refresh, self.options)
        sweep = SWEEP_SECONDS, self.controller.sweep
        always: list[Chore] = [refresh, (SUMMARY_SECONDS, self.controller.worklist.update)]
        return always if self.controller.dispatcher.wake else [*always, sweep]

    def keep_sweeping(self) -> None:
        if all(task.done() for task in self._chores):
            self._chores = [asyncio.create_task(repeat(*chore)) for chore in self.chores()]

    @asynccontextmanager
    async def sweeping(self, _app: object = None) -> AsyncIterator[None]:
        self.keep_sweeping()
        try:
            yield
        finally:
            for task in self._chores:
                task.cancel()
            await asyncio.wait(self._chores)

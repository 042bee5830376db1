"""`Driver`: records what the core decides, and starts work once its intent is stored."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Literal

from ...phases.decide.merge import early_merge
from ...phases.events import Called, Event, Intent, Interrupted, Result, Withdrawn
from ...phases.exit import ENDS
from ...store import Fenced, StoreError
from ...tools.state.codec import Codec, Json
from ...tools.text import trace
from .. import events as ev
from ..decide import forced_end
from ..errors import CommandError
from ..fold import FINAL
from ..migrate import migration
from .binding import Binding
from .courier import Courier
from .files import contents
from .lease import Lease
from .notifier import rest_key

OPEN_SECONDS = 600


class Driver:
    """Runs the cycle for one run, from taking its lease until the run rests."""

    def __init__(
        self,
        lease: Lease,
        binding: Binding | None,
        streamer: Callable[[Intent], Callable[[str], None] | None],
        courier: Courier,
    ) -> None:
        """With no binding it can only cancel. `streamer` gives where live news should go."""
        self.lease, self.fold, self.binding = lease, lease.fold, binding
        self.streamer, self.courier = streamer, courier
        self.alert = asyncio.Event()  # Work has finished, or the inbox may have changed.
        self.let_go: asyncio.Event | None = None  # From when it has the lease.
        self.draining = False  # Start nothing more, and let go once the work under way is in.
        self.died_at = ""  # The key of the rest at which the driver before it died.
        self._queued: list[tuple[Intent, Json]] = []
        self._tasks: list[asyncio.Task[Result]] = []
        self.finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def drive(self) -> bool:
        """False if the run has ended, or another driver has it. Raises `Fenced` if one takes it."""
        try:
            claim = await self.lease.acquire()
        except asyncio.CancelledError:  # The store may have given the lease all the same.
            await self.lease.release()
            raise
        if claim is None:
            return False
        if claim.lapsed and self.fold.status != "running":
            self.died_at = rest_key(self.fold)
        if self.fold.status in FINAL:  # It is open only for what `notifier.py` does.
            await self.lease.release()
            return False
        self.let_go = asyncio.Event()
        heart = asyncio.create_task(self.lease.keep_alive(self.alert))
        stack = AsyncExitStack()
        try:
            await self._recover(claim.lapsed)
            await self._run(stack)
        except (asyncio.CancelledError, CommandError):
            self._stop("stop")
            await self.lease.abandon()
            raise
        except Fenced:
            await self.lease.release()  # It is still ours if a failover shortened the journal.
            raise
        finally:
            for task in (heart, *self._tasks):
                task.cancel()
            self.let_go.set()
            await self._close(stack)
        return True

    async def _close(self, stack: AsyncExitStack) -> None:
        """The deps outlive the work, and a failure to close them does not undo it."""
        try:
            await stack.aclose()
        except Exception as error:
            self.lease.observer.not_closed(trace(error))

    async def _recover(self, lapsed: bool) -> None:
        if self.fold.progress.busy or lapsed:
            self.lease.record(Interrupted(cause="crash"))
            await self.lease.flush()  # Count the crash now: its cause may kill this driver too.
        if self.binding and self.fold.version != self.binding.workflow.version:
            self._merge_early(None)  # A change fits only the shape of state that it was made on.
        if self.binding and (migrated := migration(self.binding.workflow, self.fold)):
            self.lease.record(migrated)
        self.lease.skip_time()  # Taking over is not the run's work.

    async def _run(self, stack: AsyncExitStack) -> None:
        codec = self.binding.plan.codec if self.binding else None
        if not (self.binding or self._cancelled or self.fold.commands.cancel):
            return await self.lease.abandon()  # As when the store has lost the cancel.
        while True:
            if self.lease.inbox and self._cancelled:
                self._stop("cancel")
            if self.lease.inbox and not self.fold.progress.busy:
                if any(vars(command).get("patch") for command in self.lease.inbox):
                    self._merge_early(codec)  # So that no call overwrites a person's change.
                self.lease.take_commands(codec)
            event: Event | None = forced_end(self.fold)
            if self.fold.held:
                if await self._park(self.lease.now()):
                    return None
                continue
            if not event and self._binding.must_open:
                event = await self._open(stack)
            now = self.lease.now()
            event = event or self._binding.decide(now)
            if isinstance(event, ev.Rested) and event.status in FINAL:
                self._merge_early(codec)  # What a call has done must show in the last state.
            if isinstance(event, ev.Rested) or (isinstance(event, ev.Moved) and event.to in ENDS):
                if await self.lease.close(event, now):
                    if isinstance(event, ev.Moved):
                        self._binding.arrive()
                    return None
            elif event is not None and not (self.draining and isinstance(event, Intent)):
                self._record(event, now)
            elif self.fold.progress.busy:
                await self.courier.deliver(self.lease, self.binding)
                await self._work()
            elif event is not None or not self.fold.children.working:
                return await self.lease.abandon()
            elif await self._park(now):
                return None

    async def _park(self, now: float) -> bool:
        await self.courier.deliver(self.lease, self.binding)
        return await self.lease.park(now)

    def _merge_early(self, codec: Codec | None) -> None:
        while merged := early_merge(self.fold.progress, codec):
            self.lease.record(merged)

    @property
    def _binding(self) -> Binding:
        assert self.binding is not None
        return self.binding

    @property
    def _cancelled(self) -> bool:
        return ev.Cancelled in map(type, self.lease.inbox)

    async def _open(self, stack: AsyncExitStack) -> Event | None:
        try:
            async with asyncio.timeout(OPEN_SECONDS) as limit:
                lookout = asyncio.create_task(self._look_out(limit))
                failure = await self._binding.open(stack)
        except TimeoutError:
            reason = f"The workflow's deps did not open within {OPEN_SECONDS} s."
            failure = ev.Rested(status="paused", cause="setup", reason=reason)
        finally:
            lookout.cancel()
        self.lease.skip_time()  # Setting up is not the run's work.
        return failure

    async def _look_out(self, limit: asyncio.Timeout) -> None:
        """Stop waiting for the deps if the run is cancelled or lost meanwhile."""
        while await self.alert.wait():
            self.alert.clear()
            if await self.lease.must_stop():
                limit.reschedule(0)
                return

    def _record(self, event: Event, now: float) -> None:
        event = self.lease.record(event, now)
        if isinstance(event, Intent):
            self._queued.append((event, self.fold.state))

    async def _work(self) -> None:
        """Store the intents, start their work, and wait for something to happen."""
        self.alert.clear()
        await self.lease.flush()
        await self._read_inputs()
        by_people = any(not isinstance(command, ev.ChildRested) for command in self.lease.inbox)
        if self._cancelled or (by_people and not self._tasks):
            self._withdraw()
            return
        left = self._binding.scope.seconds_left()
        if left is not None and (left := left - self.lease.unrecorded_seconds) <= 0:
            self._stop("deadline")
            return
        for intent, state in self._queued:
            on_text = self.streamer(intent)
            work = self.lease.observer.perform(self._binding.scope, intent, state, on_text)
            self._tasks.append(asyncio.create_task(work))
            self._tasks[-1].add_done_callback(lambda _: self.alert.set())
        self._queued = []
        try:
            async with asyncio.timeout(left):
                await self.alert.wait()
        except TimeoutError:
            self._stop("deadline")
        self._collect()

    async def _read_inputs(self) -> None:
        """Read what the queued work needs from the store: files, and children that have ended."""
        binding, progress = self._binding, self.fold.progress
        try:
            if len(binding.files) < len(progress.files):
                wanted = progress.files.keys() - binding.files.keys()
                binding.files |= await contents(self.lease.store, self.fold.id, wanted)
            for intent, _ in self._queued:
                if isinstance(intent, Called) and (child := progress.calls[intent.key].child):
                    tool = binding.scope.tools[intent.tool]
                    binding.ended[intent.key] = await self.courier.result(child, tool)
        except (StoreError, CommandError):
            self._stop("stop")  # The queued work never started, so its outcome is not unknown.
            await self.lease.abandon()
            raise

    def _collect(self) -> None:
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            if not task.cancelled():
                self.lease.record(task.result())

    def _withdraw(self) -> None:
        if self._queued:
            self.lease.record(Withdrawn(keys=tuple(intent.key for intent, _ in self._queued)))
            self._queued = []

    def _stop(self, cause: Literal["cancel", "deadline", "stop"]) -> None:
        self._withdraw()
        self._collect()
        while self._tasks:
            self._tasks.pop().cancel()
        if self.fold.progress.busy:
            self.lease.record(Interrupted(cause=cause))

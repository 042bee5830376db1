"""`SyncController`: the controller for code that does not await, from any thread."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from ..models import Model
from .controller import Controller
from .events import AnyEvent
from .run import Run
from .runtime.stored import StoreSource
from .workflow import Output, State, Workflow

P = ParamSpec("P")
T = TypeVar("T")
Method = Callable[Concatenate[Controller, P], Coroutine[Any, Any, T]]


def _blocking(method: Method[P, T]) -> Callable[Concatenate["SyncController", P], T]:
    @wraps(method)
    def call(self: "SyncController", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(lambda controller: method(controller, *args, **kwargs))

    return call


# These two only tell type checkers that a `Run` has the types of the controller's workflow.
def _one(
    method: Method[P, Run],
) -> Callable[Concatenate["SyncController[State, Output]", P], Run[State, Output]]:
    return _blocking(method)


def _many(
    method: Method[P, list[Run]],
) -> Callable[Concatenate["SyncController[State, Output]", P], list[Run[State, Output]]]:
    return _blocking(method)


class SyncController(Generic[State, Output]):
    """A `Controller` whose methods block, for code that does not await. Threads may share it.

    It takes the same arguments, and runs the controller on a thread of its own.
    """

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
        self._make = partial(
            Controller,
            workflow,
            model=model,
            store=store,
            deps=deps,
            wake=wake,
            stream=stream,
            clock=clock,
        )
        self._controller, self._pid = self._make(), os.getpid()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    start = _one(Controller.start)
    send = _one(Controller.send)
    signal = _one(Controller.signal)
    approve = _one(Controller.approve)
    reject = _one(Controller.reject)
    resolve = _one(Controller.resolve)
    correct = _one(Controller.correct)
    resume = _one(Controller.resume)
    cancel = _one(Controller.cancel)
    fork = _one(Controller.fork)
    get = _one(Controller.get)
    wait = _one(Controller.wait)
    drive = _one(Controller.drive)
    runs = _many(Controller.runs)
    foresee = _blocking(Controller.foresee)
    file = _blocking(Controller.file)
    sweep = _blocking(Controller.sweep)
    delete = _blocking(Controller.delete)
    purge = _blocking(Controller.purge)

    def events(
        self, run_id: str, *, start: int = 0, follow: bool = False, owner: str | None = None
    ) -> Iterator[AnyEvent]:
        """The events from position `start`, then live until it rests or, with `follow`, ends."""
        self._running_loop()
        stream = self._controller.events(run_id, start=start, follow=follow, owner=owner)
        while event := self._run(lambda _: anext(stream, None)):
            yield event

    def close(self) -> None:
        """Let the work under way finish, as `Controller.aclose` does."""
        if self._loop and self._pid == os.getpid():
            self._run(Controller.aclose)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._controller, self._loop = self._make(), None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, work: Callable[[Controller], Awaitable[T]]) -> T:
        loop, finished = self._running_loop(), threading.Event()

        async def task() -> T:
            try:
                return await work(self._controller)
            finally:
                finished.set()

        future = asyncio.run_coroutine_threadsafe(task(), loop)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            finished.wait(5)  # So that the run is let go before the process ends.
            raise

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._pid != os.getpid():  # A forked web worker inherits no thread.
                self._controller, self._pid, self._loop = self._make(), os.getpid(), None
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
            return self._loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()

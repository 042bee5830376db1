"""An event loop on virtual time: it skips sleeps and timers, but waits for sockets and threads."""

import asyncio
import atexit
import contextvars
import selectors
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

SPEED_UP = 100  # Time runs this much faster while user code waits on no known socket or thread.
PATIENCE = 300  # Virtual seconds after which work with no time-out counts as hung.
_CLOCKS = ("monotonic", "perf_counter", "time")
_user_code = contextvars.ContextVar("user_code", default=False)


class VirtualLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock jumps to the next timer when nothing is ready to run."""

    def __init__(self) -> None:
        self.now = self._limit = self._skipped = 0.0
        self.users = 0  # Pieces of the user's code that are under way.
        self._sleeps: list[asyncio.Future[Any]] = []  # Their calls of asyncio.sleep.
        self._enough: Callable[[], bool] = lambda: True
        self._poller = _Poller(self._idle, self.skip)
        super().__init__(self._poller)
        self.set_debug(False)  # Its timings mean nothing here, and it is slow.
        self._own_sockets = len(self._poller.get_map())
        self._old_threads = set(threading.enumerate())

    def time(self) -> float:
        return self.now

    def settle(self, enough: Callable[[], bool] = lambda: True) -> None:
        """Run until nothing is ready, skipping from timer to timer until `enough` holds."""
        self._enough = enough
        self.allow(0)
        with self.clocks_keep_up():
            if asyncio._get_running_loop() is None:  # noqa: SLF001
                self.run_forever()
                return
            with ThreadPoolExecutor(1, "phasegate-check") as beside:  # One loop a thread at most.
                beside.submit(self.run_forever).result()

    @contextmanager
    def clocks_keep_up(self) -> Iterator[None]:
        """Have the user's code see the run's skipped time on the clocks, or a poll never ends."""

        def read(clock: Callable[[], float]) -> float:
            now = clock()
            skipped = self._skipped if _user_code.get() else 0
            return now + (round(skipped * 1e9) if isinstance(now, int) else skipped)

        real = {name + unit: getattr(time, name + unit) for name in _CLOCKS for unit in ("", "_ns")}
        vars(time).update({name: partial(read, clock) for name, clock in real.items()})
        try:
            yield
        finally:
            vars(time).update(real)

    def allow(self, seconds: float) -> None:
        """Allow this many more seconds before the work under way counts as hung."""
        self._limit = max(self._limit, self.now + seconds + PATIENCE)

    @contextmanager
    def user_code(self) -> Iterator[None]:
        """Marks code that may wait on a socket or a thread, which virtual time must not outrun."""
        self.users += 1
        token = _user_code.set(True)
        try:
            yield
        finally:
            self.users -= 1
            _user_code.reset(token)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if _user_code.get() and args and isinstance(args[0], asyncio.Future):
            self._sleeps = [sleep for sleep in (*self._sleeps, args[0]) if not sleep.done()]
        return super().call_at(when, callback, *args, context=context)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Block for up to a second on the thread, so that quick results keep their order."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        thread = threading.Thread(target=_work, args=(future, func, args), daemon=True)
        thread.start()
        if wait([future], timeout=1).done:
            thread.join()
        return asyncio.wrap_future(future, loop=self)

    def _idle(self, timeout: float | None) -> float:
        """Nothing is ready. How long to really wait before skipping to the next timer, or -1."""
        if self.now > self._limit or (not self.users and (timeout is None or self._enough())):
            self.stop()
            return -1
        if not self.users:
            return 0
        threads = set(threading.enumerate()) - self._old_threads - {threading.current_thread()}
        if threads or len(self._poller.get_map()) > self._own_sockets:
            return timeout or 1
        return (timeout or 1) / SPEED_UP * all(sleep.done() for sleep in self._sleeps)

    def begin(self) -> None:
        self.now = self._limit = self._skipped = 0.0
        self._old_threads = set(threading.enumerate())

    def skip(self, seconds: float, waited: float = 0) -> None:
        """Let time pass, of which `waited` has really passed."""
        self.now += seconds
        self._skipped += seconds - waited


class _Poller(selectors.DefaultSelector):
    """The loop's selector. Where a real one would wait, it may advance virtual time instead."""

    def __init__(self, idle: Callable[[float | None], float], skip: Callable[..., None]):
        super().__init__()
        self._idle, self._skip = idle, skip

    def select(self, timeout: float | None = None) -> list[Any]:
        patience = -1 if timeout == 0 else self._idle(timeout)
        if patience < 0 and len(self.get_map()) == 1:  # Only the loop's own wake-up socket.
            return []
        ready = super().select(max(patience, 0))
        if not ready and patience >= 0:
            self._skip(timeout or 1, patience)
        return ready


def _work(future: Future[Any], func: Callable[..., Any], args: tuple[Any, ...]) -> None:
    try:
        future.set_result(func(*args))
    except BaseException as error:  # A future refuses StopIteration.
        future.set_exception(RuntimeError(repr(error)) if type(error) is StopIteration else error)


# Loops are reused, because an async client in the user's deps is bound to the first loop it ran on.
_spare: list[VirtualLoop] = []


def borrow_loop() -> VirtualLoop:
    loop = _spare.pop() if _spare else VirtualLoop()
    loop.begin()
    return loop


def return_loop(loop: VirtualLoop) -> None:
    if not loop.users:  # Otherwise some user code is still hanging on it.
        _spare.append(loop)


@atexit.register
def _close() -> None:
    while _spare:
        _spare.pop().close()

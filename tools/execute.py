"""Run one call: on a private copy of the state, with a time-out and retries."""

import asyncio
import contextvars
import inspect
import random
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from typing import Any

from .callables import layers, yields
from .context import Context
from .definition import Tool
from .errors import TransientError
from .files import take_files
from .outcome import Outcome, failure, is_transient
from .state.codec import Codec, Json, StateError, is_flat
from .state.compare import Snapshot, snapshot
from .text import MAX_ITEMS, as_text, drain, explain, incomplete, trace


async def execute(
    tool: Tool,
    arguments: dict[str, Any],
    context: Callable[[], Context[Any]],
    codec: Codec,
    state: Json,
    retries: list[str],
) -> Outcome:
    """Run a call and return its outcome, whatever the tool returns or raises.

    `context` gives a fresh copy of `state` for each try. The error of each try that is retried is
    appended to `retries`.
    """
    original = _copy(arguments) if tool.idempotent and tool.retries else arguments
    try:
        async with asyncio.timeout(tool.timeout) as limit:
            while True:
                ctx = context()
                before = snapshot(ctx.state) if codec.has_private else None
                keywords = {**arguments, tool.context: ctx} if tool.context else arguments
                try:
                    value = await _result(tool.fn, keywords)
                    break
                except Exception as error:
                    may_retry = tool.idempotent and len(retries) < tool.retries
                    if not (may_retry and is_transient(tool, error)):
                        raise
                    retries.append(explain(error))
                arguments = _copy(original)
                await asyncio.sleep(backoff(len(retries), first=min(0.2, tool.timeout / 10)))
        return _succeed(tool, value, ctx, codec, state, before)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # The caller was cancelled, so this is not the tool's failure.
        late = TransientError(f"no answer within {tool.timeout:g} s")
        outcome = failure(tool, original, late if limit.expired() else error)
        outcome.overran = limit.expired() and tool.look_up is not None
        return outcome


def _copy(arguments: dict[str, Any]) -> dict[str, Any]:
    """A copy of the arguments that a try cannot alter, where they can be copied."""
    if not is_flat(arguments):
        with suppress(Exception):
            return deepcopy(arguments)
    return arguments


async def _result(fn: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """Call a tool's function, and read to the end any iterator that it returns."""
    if inspect.iscoroutinefunction(fn):
        value = await fn(**keywords)
    else:  # A database cursor must be read on the thread that made it.
        value = await invoke(lambda: _listed(fn, fn(**keywords)))
    if not isinstance(value, AsyncIterator):
        return _listed(fn, value)
    rows: list[Any] = []
    try:
        async for row in value:
            rows.append(row)
            if len(rows) > MAX_ITEMS:
                break
    except Exception as error:
        if yields(layers(fn)[-1]):
            raise
        rows.append(incomplete(explain(error)))
    return drain(rows)


def _listed(fn: Callable[..., Any], value: Any) -> Any:
    """An iterator as a list. If the tool is itself a generator, an error in it is a failure."""
    return (
        drain(value, catch=not yields(layers(fn)[-1]))
        if hasattr(type(value), "__next__")
        else value
    )


def backoff(attempt: int, first: float) -> float:
    """Seconds to wait before a retry: `first`, doubled for each attempt, with jitter."""
    return first * 2.0 ** (attempt - 1) * _jitter.uniform(0.75, 1.0)


_jitter = random.SystemRandom()  # Leaves the program's own random sequence alone.


async def invoke(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A blocking one gets its own daemon thread, in case it hangs."""
    if inspect.iscoroutinefunction(fn):
        return await fn(*args, **kwargs)
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result((fn(*args, **kwargs), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    value, error = await asyncio.wrap_future(future)
    if error:
        raise error
    return await value if inspect.isawaitable(value) else value


def _succeed(
    tool: Tool, value: Any, ctx: Context[Any], codec: Codec, state: Json, before: Snapshot | None
) -> Outcome:
    """The outcome of a call that returned. Only a refused change of state makes it a failure."""
    shown, files = take_files(value)
    text = "Done." if value is None else as_text(shown)  # A generator in it may change the state.
    try:
        patch = codec.diff(state, codec.store(ctx.state, before)) if tool.context else []
    except StateError as error:
        return Outcome("fatal", f"{tool.name} returned, but its change was refused: {error}")
    nothing = tool.idempotent if value is None else text.strip() in ("", "[]", "{}")
    if nothing and not patch:
        return Outcome("empty", "Nothing was returned.")
    try:
        short = as_text(tool.shorten(value)) if callable(tool.shorten) else None
    except Exception as error:  # The model gets the result itself; the journal gets the error.
        return Outcome("ok", text, None, patch, trace(error), files)
    return Outcome("ok", text, short, patch, files=files)

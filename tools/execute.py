"""Run one call: its private state, its time-out, its retries, and what came of it."""

import asyncio
import contextvars
import inspect
import random
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from .context import Context
from .definition import Tool
from .errors import TransientError
from .outcome import Outcome, failure
from .state.codec import Codec, Json, StateError
from .state.patch import diff
from .text import as_text, explain


async def execute(
    tool: Tool,
    arguments: dict[str, Any],
    context: Callable[[], Context[Any]],
    codec: Codec,
    state: Json,
    retries: list[str],
) -> Outcome:
    """`context` gives a fresh copy of `state` for each try. Failed tries go into `retries`."""
    try:
        async with asyncio.timeout(tool.timeout) as limit:
            ctx, value = await _persist(tool, arguments, context, retries)
        return _succeed(tool, value, ctx, codec, state)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if _stopped_from_outside():
            raise
        late = TransientError(f"no answer within {tool.timeout:g} s")
        return failure(tool, arguments, late if limit.expired() else error)


def _stopped_from_outside() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


async def _persist(
    tool: Tool, arguments: dict[str, Any], context: Callable[[], Context[Any]], retries: list[str]
) -> tuple[Context[Any], Any]:
    while True:
        ctx = context()
        keywords = {**arguments, tool.context: ctx} if tool.context else arguments
        try:
            return ctx, await invoke(tool.fn, **keywords)
        except TransientError as error:
            if not tool.idempotent or len(retries) >= tool.retries:
                raise
            retries.append(explain(error))
        await asyncio.sleep(backoff(len(retries), first=min(0.2, tool.timeout / 10)))


def backoff(attempt: int, first: float) -> float:
    return first * 2.0 ** (attempt - 1) * _jitter.uniform(0.75, 1.0)


_jitter = random.SystemRandom()  # Leaves the program's own random sequence alone.


async def invoke(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A blocking one gets a daemon thread, which may hang for ever."""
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


def _succeed(tool: Tool, value: Any, ctx: Context[Any], codec: Codec, state: Json) -> Outcome:
    try:
        patch = diff(state, codec.store(ctx.state)) if tool.context else []
    except StateError as error:
        return Outcome("fatal", f"{tool.name} returned, but its change was refused: {error}")
    text = "Done." if value is None else as_text(value)
    nothing = tool.idempotent if value is None else text.strip() in ("", "[]", "{}")
    if nothing and not patch:
        return Outcome("empty", "Nothing was returned.")
    short = as_text(tool.shorten(value)) if callable(tool.shorten) else None
    return Outcome("ok", text, short, patch)

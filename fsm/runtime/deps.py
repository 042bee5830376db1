"""Where a run's deps come from, and how they are opened."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from contextvars import copy_context
from copy import deepcopy
from typing import Any

from ...tools.rules import takes
from ...tools.state.codec import Json
from ..workflow import Workflow


def source_of(workflow: Workflow, given: Any) -> tuple[Any, bool]:
    """The deps, and whether they are a function that opens them."""
    if given is None:
        return workflow.deps, callable(workflow.deps)
    # What a controller is given may itself be a function that its tools call.
    if not inspect.isfunction(given):
        return given, False
    body = inspect.unwrap(given)
    # A plain @contextmanager opens the deps only if it needs exactly (options, owner).
    plain = body is not given and inspect.isgeneratorfunction(body) and takes(body, 2)
    return given, inspect.isasyncgenfunction(body) or (plain and not takes(body, 1))


def opener(
    factory: Callable[..., Any], options: Json, owner: str | None
) -> AbstractAsyncContextManager[Any]:
    manager = factory(deepcopy(options), owner)
    if isinstance(manager, AbstractAsyncContextManager):
        return manager
    if isinstance(manager, AbstractContextManager):
        return _on_a_thread(manager)
    raise TypeError(
        "make deps= a @contextmanager or @asynccontextmanager function of (options, owner)"
    )


@asynccontextmanager
async def _on_a_thread(manager: AbstractContextManager[Any]) -> AsyncIterator[Any]:
    """Open and close a plain context manager on one thread of its own.

    It may block, and a connection may have to be closed on the thread that opened it.
    """
    thread, context = ThreadPoolExecutor(1), copy_context()
    entered = thread.submit(context.run, manager.__enter__)

    def leave() -> None:
        if not (entered.cancelled() or entered.exception()):
            context.run(manager.__exit__, None, None, None)

    try:
        yield await asyncio.wrap_future(entered)
    finally:
        left = thread.submit(leave)  # If it is still opening, it is closed when it has opened.
        thread.shutdown(wait=False)
        if entered.done():
            await asyncio.shield(asyncio.wrap_future(left))

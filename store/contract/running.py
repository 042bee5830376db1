"""How a test of the contract gets its stores and its event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import pytest

from ..protocol import Store


def scenario(body: Callable[[Any, Store], Awaitable[None]]) -> Callable[..., None]:
    """Turn a coroutine into a plain test with its own event loop, so that it needs no plugin."""

    async def run(suite: Any, make_store: Callable[..., Store]) -> None:
        opened: list[Store] = []

        def open_another(lease: float = 60) -> Store:
            opened.append(make_store(lease=lease))
            return opened[-1]

        suite.open = open_another
        try:
            await body(suite, open_another())
        finally:
            for store in opened:
                await store.aclose()

    def test(self: Any, make_store: Callable[..., Store]) -> None:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(run(self, make_store))

    return test


def skip_unless_overridden(store: Store, method: str) -> None:
    if getattr(type(store), method) is getattr(Store, method):
        pytest.skip(f"{type(store).__name__} does not have the optional method {method}")

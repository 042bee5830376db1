"""Connections belong to one process and one event loop, so a store has a session for each."""

import asyncio
import ctypes
import os
from collections.abc import AsyncGenerator

from redis import exceptions

from ..blob_store import newer_layout
from ..protocol import StoreError
from .address import Address
from .client import Client
from .cluster import Cluster
from .direct import Direct, Known
from .keys import INDEX, LAYOUT
from .sentinel import Watched

# Renewals have their own connections, and more, so that an overloaded process keeps its leases.
CONNECTIONS, RENEWAL_CONNECTIONS = 16, 64


class Session:
    """One event loop's client, opened on first use, and the limits on its connections."""

    def __init__(self, address: Address, known: Known) -> None:
        self._address, self._known = address, known
        self._connecting = asyncio.Lock()
        self.client: Client | None = None
        self.lanes = asyncio.Semaphore(CONNECTIONS)
        self.renewal_lanes = asyncio.Semaphore(RENEWAL_CONNECTIONS)

    async def connect(self) -> Client:
        async with self._connecting:
            self.client = self.client or await self._open()
        return self.client

    async def _open(self) -> Client:
        """Find out whether Redis is a cluster, and check its layout."""
        address, known = self._address, self._known
        try:
            single = (Watched if address.sentinels else Direct)(address, known)
        except (TypeError, ValueError) as error:  # An option that `redis` does not know.
            raise StoreError(f"Cannot use {address.name}: {error}") from error
        client: Client = single
        ask_layout = [("GET", INDEX + "layout")]
        try:
            cluster = bool(known.cluster) or await single.is_cluster()
            known.reached = True
            if not cluster:
                try:
                    (layout,) = await single.read(ask_layout)
                except exceptions.MovedError:  # A cluster that does not answer HELLO.
                    cluster = True
            if cluster:
                await single.aclose()
                client = nodes = Cluster(address, known)
                await nodes.connect()
                (layout,) = await nodes.read(ask_layout)
            if layout not in (None, LAYOUT):
                raise newer_layout(address.name, layout)
        except BaseException:
            await client.aclose()
            raise
        return client


class Sessions:
    """A store's sessions. Each is closed by `aclose`, or else when its event loop shuts down."""

    def __init__(self, address: Address, known: Known) -> None:
        self._address, self._known = address, known
        self._open: dict[
            tuple[int, asyncio.AbstractEventLoop], tuple[Session, AsyncGenerator[Session, None]]
        ] = {}

    async def current(self) -> Session:
        here = os.getpid(), asyncio.get_running_loop()
        if found := self._open.get(here):
            return found[0]
        for place in list(self._open):
            if place[1].is_closed():
                self._open.pop(place, None)
        for session, loop in list(_sessions.items()):
            if loop.is_closed():  # With no shutdown, so only the garbage collector can close it.
                _sessions.pop(session, None)
        life = _life(Session(self._address, self._known))
        self._open[here] = await anext(life), life
        return self._open[here][0]

    async def aclose(self) -> None:
        """Close this loop's session, and drop the others for their own loops to close."""
        opened, self._open = self._open, {}
        if found := opened.get((os.getpid(), asyncio.get_running_loop())):
            await found[1].aclose()


async def _life(session: Session) -> AsyncGenerator[Session, None]:
    """A generator, since an event loop closes those that are dropped or open at its shutdown."""
    pid, _sessions[session] = os.getpid(), asyncio.get_running_loop()
    try:
        yield session
    finally:
        _sessions.pop(session, None)
        if session.client and pid == os.getpid():
            client, session.client = session.client, None
            await client.aclose()


def _abandon_inherited() -> None:
    """Keep a forked child from ever finalizing its parent's connections, even as it exits.

    Closing one would take its socket out of the epoll set that the two processes share, and the
    parent would hear no more replies on it.
    """
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


# Every open session. This keeps the garbage collector from one that its loop has yet to close.
_sessions: dict[Session, asyncio.AbstractEventLoop] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited)

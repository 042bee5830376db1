"""The service on a shop's site."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ....fsm.fold import Fold
from ....store import StoreError
from ...queue import PURGE_SECONDS
from ..access import is_loopback
from ..errors import Limited
from ..service import Caller, Chore, Service
from ..views import Frame
from .cards import with_link_params
from .costs import pricing
from .retention import delete_old
from .settings import Site
from .totals import Asked, Totals
from .visitors import Limit, Visitor

SYNC_SECONDS = 1.0
DAY_SECONDS = 86_400
ONE_ADDRESS = (
    "Visitors from %s have reached --address-limit. If that is your proxy, all visitors share "
    "the limit: have it send X-Forwarded-For."
)


@dataclass(kw_only=True)
class ShopService(Service):
    """A `Service` that applies the owner's settings to every caller, over HTTP, AG-UI and MCP."""

    site: Site

    def __post_init__(self) -> None:
        super().__post_init__()
        site, self.look = self.site, self.site.look
        self.totals = None
        if site.cap is not None:
            self.totals = Totals(self, pricing(self.controller, site.price))
        self._by_visitor, self._by_address = Limit(site.visitor_limit), Limit(site.address_limit)

    async def allow(self, caller: Caller) -> None:
        now = self.controller.dispatcher.clock()
        if isinstance(caller, Visitor):
            self._count(caller, now)
        if self.totals and await self.totals.cost_today() >= (self.site.cap or 0):
            self._warn_once(f"The daily cap on cost is reached for {self.totals.today} (UTC).")
            raise Limited(self.look.word("closed"), math.ceil(DAY_SECONDS - now % DAY_SECONDS))

    def _count(self, visitor: Visitor, now: float) -> None:
        crowded = self._by_address.wait(visitor.address, now)
        if crowded and is_loopback(visitor.address):
            self._warn_once(ONE_ADDRESS, visitor.address)
        if wait := max(crowded, self._by_visitor.wait(visitor.owner, now)):
            raise Limited(self.look.word("too_many"), wait)
        self._by_address.count(visitor.address, now)
        self._by_visitor.count(visitor.owner, now)

    async def start(self, *args: Any, **named: Any) -> Frame:
        run = await super().start(*args, **named)
        if self.totals:
            # On the day that it began, so that a repeat of its key is never counted again.
            view = run.view
            self.totals.note(Asked(run=view.id, first=not view.after), view.created.date())
        return run

    async def command(
        self, caller: Caller, run_id: str, give: Callable[..., Any], *args: Any, **named: Any
    ) -> Frame:
        if not self.totals or give == self.controller.cancel:
            return await super().command(caller, run_id, give, *args, **named)
        cost = self.totals.cost_of((await self.reader.read(run_id, caller.scope)).usage)
        consents = not caller.operator and give in (self.controller.approve, self.controller.reject)
        if consents or give == self.controller.resume:  # It sets the model to work, like a message.
            await self.allow(caller)
        run = await super().command(caller, run_id, give, *args, **named)
        if command := run.view.command:
            self.totals.note(Asked(run=run_id, command=command, cost=cost))
        return run

    def draw(self, fold: Fold, own: bool) -> Frame:
        return with_link_params(super().draw(fold, own), self.presenter, self.site.link_params)

    def chores(self) -> list[Chore]:
        chores = super().chores()
        if self.totals:
            chores.append((SYNC_SECONDS, self.totals.sync))
        if (retain := self.site.retain) is not None:
            chores.append((PURGE_SECONDS, lambda: self._delete_old(retain)))
        return chores

    async def _delete_old(self, retain: timedelta) -> None:
        if self.totals:
            await self.totals.sync()  # A run must be counted before it goes.
        await delete_old(self, retain)

    @asynccontextmanager
    async def sweeping(self, _app: object = None) -> AsyncIterator[None]:
        async with super().sweeping():
            yield
            with suppress(StoreError):
                if self.totals:
                    await self.totals.sync()

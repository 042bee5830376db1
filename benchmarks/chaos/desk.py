"""A desk: one caller's way to the store. It records each command, and what it was told."""

import asyncio
import time
from contextlib import aclosing, contextmanager, suppress

from phasegate.fsm import CommandError
from phasegate.store import StoreError

from .records import FAILED, LOST, NO, UNKNOWN, YES, Ask


@contextmanager
def recorded(order, verb, waits):
    order.asks.append(ask := Ask(verb, waits, time.time()))
    try:
        yield ask
    except CommandError as error:
        ask.told, ask.error = NO, str(error)
    except StoreError as error:
        ask.told = UNKNOWN if "may have been stored" in str(error) else FAILED
        ask.error = str(error)
    ask.ended = time.time()


async def persist(read, *args):
    while True:
        with suppress(StoreError):
            return await read(*args)
        await asyncio.sleep(0.2)


class Desk:
    def __init__(self, controllers):
        self.controllers, self.release = controllers, 1

    @property
    def controller(self):
        return self.controllers[self.release]

    async def start(self, order):
        """Start the order's run, as often as it takes."""
        given = {"key": order.name, "state": {"order": order.name}, "wait": False}
        given["state"]["may_linger"] = not order.is_raced  # No cancel will cut it short.
        while True:
            with recorded(order, "start", waits=False) as ask:
                run = await self.controller.start(f"Pay {order.name}", **given)
                ask.told, ask.run_id, order.run_id = YES, run.id, run.id
            if ask.told in (YES, NO):
                return
            await asyncio.sleep(0.2)

    async def decide(self, order, verb, pending, waits):
        with recorded(order, verb, waits) as ask:
            run = await self._send(order.run_id, verb, pending.id, waits)
            ask.run_id, ask.status = run.id, run.status
            ask.told = await persist(self._fate, run) if run.command else YES

    def _send(self, run_id, verb, pending_id, wait):
        if verb == "cancel":
            return self.controller.cancel(run_id, wait=wait)
        if verb in ("approve", "reject"):
            return getattr(self.controller, verb)(run_id, pending_id, wait=wait)
        state = {"paid": True} if verb == "happened" else None
        return self.controller.resolve(run_id, pending_id, verb, state=state, wait=wait)

    async def _fate(self, run):
        """Look `Run.command` up in the journal."""
        async with aclosing(self.controller.events(run.id, follow=True)) as events:
            async for event in events:
                if getattr(event, "id", None) == run.command:
                    return NO if event.type == "dropped" else YES
        return LOST

    async def at_rest(self, order):
        """The order's run, once others have brought it to rest. Release 2 shows every field."""

        async def watch(controller):
            while (run := await controller.get(order.run_id)).status == "running":
                async for _ in controller.events(order.run_id):
                    pass
            return run

        return await persist(watch, self.controllers[2])

"""`serve --retain`: deleting old conversations."""

from contextlib import suppress
from datetime import timedelta

from ....fsm import UnknownRun
from ....fsm.runtime.listing import Unreadable
from ..errors import log
from ..service import Service
from .visitors import OWNER_PREFIX

EVERY_RUN = 2**31 - 1  # As a limit.
LEAST_SILENCE = timedelta(days=1)  # Before a run that has not ended counts as abandoned.


async def delete_old(service: Service, retain: timedelta) -> None:
    count = await service.controller.purge(retain)
    count += await _delete_abandoned(service, max(retain, LEAST_SILENCE))
    if count:
        log.info("Deleted %d old runs.", count)


async def _delete_abandoned(service: Service, silence: timedelta) -> int:
    """A visitor who leaves at a question never ends their run, so no purge would take it."""
    controller, count = service.controller, 0
    cutoff = controller.dispatcher.clock() - silence.total_seconds()
    for status in ("waiting", "paused"):
        for run in await controller.store.listings(
            workflow=service.workflow.name, status=status, until=cutoff, limit=EVERY_RUN
        ):
            if run.updated < cutoff and (run.owner or "").startswith(OWNER_PREFIX):
                with suppress(UnknownRun, Unreadable):
                    pending = (await service.reader.read(run.id)).pending
                    # Only if it waits for nobody but the visitor.
                    if all(p.kind == "question" or p.approver == "owner" for p in pending):
                        await controller.delete(run.id)
                        count += 1
    return count

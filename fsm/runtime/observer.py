"""`Observer`: the one way to look on as a run is driven."""

import logging
from collections.abc import Callable, Sequence

from ...phases.decide.scope import Scope
from ...phases.events import Event, Intent, Result
from ...phases.perform.performers import perform
from ...tools.state.codec import Json
from ..events import Rested
from ..fold import Fold

log = logging.getLogger("phasegate.runs")
log.addHandler(logging.NullHandler())  # The `Run` says as much, so print nothing unasked.


class Observer:
    """Sees each piece of work and each write of one drive. This one logs why things went wrong."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold

    async def perform(
        self, scope: Scope, intent: Intent, state: Json, on_text: Callable[[str], None] | None
    ) -> Result:
        return await perform(scope, intent, state, on_text)

    def written(self, events: Sequence[Event]) -> None:
        """These events are now durable. The fold has passed them all."""
        fold = self.fold
        for event in events:
            if traceback := vars(event).get("traceback"):
                log.error("Run %s met an error.\n%s", fold.id, fold.mask.text(traceback))
            stopped = isinstance(event, Rested) and event.status in ("paused", "failed")
            if stopped or (isinstance(event, Rested) and fold.progress.ledger.unknown):
                log.warning("Run %s is %s: %s", fold.id, fold.status, fold.mask.text(fold.reason))

    def close(self) -> None:
        """The drive is over, or never began here."""

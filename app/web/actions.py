"""Actions: what the widget's form and buttons send in place of a message that must be read."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ...fsm import CommandError
from ...fsm.fold import FINAL
from ...fsm.run import to_run
from .errors import log
from .service import Caller, Service
from .views import Frame


async def act(
    service: Service, caller: Caller, action: Mapping[str, Any], key: str | None, after: str | None
) -> Frame:
    """Start a run from an action. The presenter checks it, and makes the message and the state."""
    before = None
    if after:
        fold = await service.reader.read(after, caller.owner)
        if fold.status == "running" and not fold.commands.cancel:
            raise CommandError("The last request is still being answered.")
        before = to_run(fold, service.workflow)
    try:
        message, state = service.presenter.action(action, before)
    except ValidationError:  # Unlike the presenter's own refusals, it may quote the state.
        log.warning("An action cannot follow run %s", after, exc_info=True)
        raise CommandError("This version of the service cannot carry the run on.") from None
    run = await service.start(caller, message, key, after, state=state)
    if before and before.status not in FINAL:  # Nobody will answer its question now.
        with suppress(CommandError):
            await service.command(caller, before.id, service.controller.cancel, "Superseded.")
    return run

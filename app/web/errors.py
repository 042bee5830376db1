"""The service's own errors, and what a remote caller is told of the store's."""

import logging

from ...fsm.runtime.doubt import CommandLost
from ...fsm.runtime.listing import Unreadable
from ...store import StoreError

UNAVAILABLE = "The service cannot reach its store. Try again shortly."
UNREADABLE = "This run cannot be read. The service's log says why."
UNCONFIRMED = (
    "The store failed, and the request may or may not have been stored. "
    "Look at the run before you repeat it."
)

log = logging.getLogger("phasegate.service")


class Forbidden(ValueError):
    """The decision is somebody else's to take."""


class TooLong(ValueError):
    """A message, or its files, are past a limit on their size."""


class Busy(ValueError):
    """The queue, or the run's inbox, is full. Nothing was stored."""


class Limited(Busy):
    """A limit on visitors, or the daily cap, is reached. The message is the shop's own."""

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds  # Until it lifts.


class Unconfirmed(StoreError):
    """The store failed while it was given a command, so it may have the command."""


def for_caller(error: StoreError) -> str:
    """What to tell the caller. The store's own words are logged instead, since they name it."""
    if isinstance(error, Unreadable):
        return UNREADABLE  # It has been logged, once.
    log.warning("%s", error)
    if isinstance(error, CommandLost):
        return str(error)
    return UNCONFIRMED if isinstance(error, Unconfirmed) else UNAVAILABLE

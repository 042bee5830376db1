"""What a caller is told when the store may, or may not, have their command."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...store import InboxFull, StoreError
from ...store.blob_store import Full


class CommandLost(StoreError):
    """The store acknowledged a command, and no longer has it."""


@contextmanager
def may_be_stored(what: str) -> Iterator[None]:
    """Around a write and what follows it, where a store's error does not show that it failed."""
    try:
        yield
    except (InboxFull, Full, CommandLost):
        raise
    except StoreError as error:
        doubt = f"{what} may have been stored: look at the run before you repeat it."
        raise type(error)(f"{str(error).rstrip('.')}. {doubt}") from error

"""Whether the change that a call made to its copy of the state can be made to the run's."""

from contextlib import suppress

from ...tools.state.codec import Codec
from ...tools.state.patch import apply, overlap
from ..events import Merged
from ..fold.ledger import CallState
from ..fold.progress import Progress


def can_merge(progress: Progress, call: CallState, codec: Codec | None) -> bool:
    """Yes if the state is as the call found it. Otherwise the two changes must fit together.

    An at-most-once call ran alone and cannot run again, so its change always counts.
    """
    assert call.returned is not None
    patch, since = call.returned.patch, progress.turn.changes[call.base :]
    if not (patch and since and call.idempotent):
        return True
    with suppress(Exception):  # The call runs again, and meets the error itself.
        if codec and not any(overlap(other, patch) for other in since):
            codec.check(apply(progress.state, patch))
            return True
    return False


def early_merge(progress: Progress, codec: Codec | None) -> Merged | None:
    """Merge a finished call now, ahead of a command, a migration or the run's end."""
    for key in progress.visit.turn.open if progress.visit.turn else ():
        if progress.calls[key].status == "returned" and can_merge(
            progress, progress.calls[key], codec
        ):
            return Merged(key=key, early=True)
    return None

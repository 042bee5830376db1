"""What the simulated people see and know when they decide."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...fsm.tree.routing import holder_of
from ...phases import Pending
from ..oracle.approvals import Approval
from ..oracle.guarantees import RunOracle
from .cluster import Cluster


class People(Cluster):
    """The part of `Simulation` that its steps for people share."""

    @property
    def resolvable(self) -> Pending | None:
        """The first unknown outcome, if what really happened is known."""
        lost = next((each for each in self.fold.pending if each.kind == "outcome"), None)
        if not lost or self.instruments.held or self.void:
            return None
        run, own = self._holder(lost)
        call = run.fold.progress.ledger.unknown_call(own)
        return lost if call and (call.key in run.truth or call.key not in run.begun) else None

    def means_yes(self, message: str) -> bool:
        """Whether the workflow's rule takes this message for the consent that the run asks for."""
        if asked := self.fold.consent:
            rules = (run.workflow.means_yes for run in self._holder(asked)[0].line)
            rule = next(filter(None, rules), None)  # Its own, or else the nearest above it.
            with suppress(Exception):
                return bool(rule and rule(message))
        return False

    def _agree(self, pending: Pending, changes: Mapping[str, Any] | None = None) -> None:
        """Tell the oracle what the person is looking at as they say yes."""
        run, own = self._holder(pending)
        if (shown := run.fold.find(own)) and shown.call:
            key, state = own.split("-")[1], run.fold.state
            run.approved.append(Approval.of(key, shown.approver, shown.call, state, changes))
            # A call that code would never make may break an invariant.
            self.oracle.overruled |= bool(changes and run.fold.progress.turn.reply.by_code)

    def _holder(self, pending: Pending) -> tuple[RunOracle, str]:
        """The run that itself waits for this, and the id under which it does."""
        holder = holder_of(self.fold, pending.id)
        return self.oracle.runs[holder], pending.id[len(holder) - len(self.fold.id) :]

    def _pending(self, *kinds: str) -> Pending | None:
        return next((p for p in self.fold.pending if p.kind in kinds and self.live), None)

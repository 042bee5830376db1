"""What must hold for each order, between the ledger, the callers' records and the run's end."""

from dataclasses import dataclass

from phasegate.fsm import Run

from .records import FAILED, LOST, NO, UNKNOWN, YES, Order

ENDS = {"completed": "approve", "gave_up": "reject", "cancelled": "cancel"}  # With their causes.


@dataclass
class Case:
    order: Order
    runs: list[Run]  # Those in the store for its key, at the end.
    checks: list  # This and the next two are its entries in the ledger.
    executions: list
    payments: list

    @property
    def run(self):
        return self.runs[0]

    @property
    def effects(self):
        """A bank pays once for each idempotency key."""
        return len({payment.value for payment in self.payments})

    def yes(self, verbs):
        return self.order.count(verbs, YES)

    def maybe(self, verbs):
        return self.order.count(verbs, YES, UNKNOWN)


def lost(case):
    """Its key has not exactly one run, that every start returned and that came to a proper end."""
    returned = {ask.run_id for ask in case.order.asks if ask.run_id}
    one = len(case.runs) == 1 and returned == {case.run.id}
    return not (one and case.run.status in ENDS)


def doubled(case):
    return case.effects > 1


def unasked(case):
    """The tool started more often than once, plus once for each "retry"."""
    return len(case.executions) > 1 + case.maybe("retry")


def stamp_lost(case):
    """A check that a crash cut off is made again, so any of its checks may be the one kept."""
    stamp, shown = case.run.state.stamp, case.order.shown
    return stamp not in {check.value for check in case.checks} or (shown and shown.stamp != stamp)


def falsehoods(case):
    """Each thing that a caller was told, and that is not so."""
    run, asks = case.run, case.order.asks
    cancelled = run.status == "cancelled" and case.maybe("cancel")
    starts = [ask.began for ask in asks if ask.verb == "start" and ask.told not in (FAILED, NO)]
    claims = {
        "two decisions both applied": case.yes("approve reject") > 1,
        "a rejection applied, but the tool ran": case.yes("reject") and case.executions,
        "an approval applied, but not one payment was made": (
            case.yes("approve") and case.effects != 1 and not cancelled
        ),
        "no approval applied, but the tool ran": case.executions and not case.maybe("approve"),
        "a cancel applied, but the run went on": case.yes("cancel") and run.status != "cancelled",
        "the command that ended the run did not apply": not case.maybe(ENDS[run.status]),
        "the run completed, but not with one payment": (
            run.status == "completed" and not (case.effects == 1 and run.state.paid)
        ),
        "the run gave up, but paid": run.status == "gave_up" and case.effects,
        "the state says paid, but nothing was": run.state.paid and not case.effects,
        "a run had ended, but then ended otherwise": any(
            ask.status in ENDS and ask.status != run.status for ask in asks
        ),
        "a command was accepted, and then lost": any(ask.told == LOST for ask in asks),
        "a start failed, but made the run": run.created.timestamp() < min(starts) - 0.001,
    }
    return [claim for claim, false in claims.items() if false]

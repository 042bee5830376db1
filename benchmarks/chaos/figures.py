"""The figures, and what is required of them."""

import logging
from collections import Counter, defaultdict

from .checks import ENDS, Case, doubled, falsehoods, lost, stamp_lost, unasked
from .records import FAILED, NO, UNKNOWN, YES

log = logging.getLogger("chaos")

SLOWEST = "slowest takeover from a killed worker, s"
NONE = [
    "runs lost",
    "effects doubled",
    "orders with an execution that nobody asked for",
    "orders with a caller told something false",
    "values of release 2 lost",
    "workers that failed",
    "store failures that found no payment or no race",
]
SOME = [  # The proof that the faults struck.
    "takeovers",
    "fenced appends",
    "resolved as happened",
    "resolved as retry",
    "store failures",
    "races with both decisions stored",
    "payments under way at a SIGTERM",
    "runs stamped by release 2 and paid by release 1",
    "of those, waiting all through a rollback",
]


def wrong(figures, runs):
    """The names of the figures that are not as they must be."""
    counts = ["runs"] * (figures["runs"] != runs)
    return counts + [n for n in NONE if figures[n]] + [n for n in SOME if not figures[n]]


def count(orders, runs, ledger, faults):
    by_order = defaultdict(list)
    for run in runs:
        by_order[run.state.order].append(run)
    books = by_order, ledger["checked"], ledger["began"], ledger["paid"]
    cases = [Case(order, *(book.get(order.name, []) for book in books)) for order in orders]
    ended, statuses = [case for case in cases if not lost(case)], Counter(r.status for r in runs)
    return {
        "runs": len(runs),
        **{status: statuses[status] for status in ENDS},
        "runs lost": failing(lost, cases),
        "effects doubled": failing(doubled, cases),
        "orders with an execution that nobody asked for": failing(unasked, cases),
        "orders with a caller told something false": failing(falsehoods, ended),
        "values of release 2 lost": failing(stamp_lost, ended),
        **of_payments(cases),
        **of_workers(orders, ledger, faults),
        **of_outages(orders, faults.outages),
        **of_races(orders, ledger),
        **of_deploys(ended, faults),
    }


def failing(check, cases):
    """How many cases fail this check. Each is logged in full."""
    failures = [(found, case) for case in cases if (found := check(case))]
    for found, case in failures:
        log.error("%s: %s: %s", check.__name__, found, case)
    return len(failures)


def of_payments(cases):
    repeats = [case for case in cases if len(case.payments) > case.effects]
    return {
        "orders paid": sum(case.effects > 0 for case in cases),
        "executions": sum(len(case.executions) for case in cases),
        "resolved as happened": sum(case.yes("happened") for case in cases),
        "resolved as retry": sum(case.yes("retry") for case in cases),
        "payments repeated under their key": sum(len(c.payments) - c.effects for c in repeats),
    }


def of_workers(orders, ledger, faults):
    takeovers, delays = ledger["takeover"], []
    for order in orders:
        if killed := faults.killed.get(order.name):
            later = [e.at - killed for e in takeovers.get(order.run_id, []) if e.at > killed]
            delays.append(min(later, default=0))
    return {
        "workers killed": len(faults.fleet.killed),
        "workers frozen": len(faults.frozen),
        "workers that failed": sum(worker.returncode != 0 for worker in faults.fleet.retired),
        "repeats in which a frozen worker had a part": sum(
            len(paid) - 1
            for name, paid in ledger["paid"].items()
            if any(name in struck for struck in faults.frozen)
        ),
        "takeovers": ledger.count("takeover"),
        "fenced appends": ledger.count("fenced"),
        SLOWEST: round(max(delays), 1),
    }


def of_outages(orders, outages):
    def during(outage, order):
        moves = (ask for ask in order.asks if ask.verb in order.verbs)
        return any(ask.began < outage.ended and ask.ended > outage.began for ask in moves)

    races = [sum(o.is_raced and during(outage, o) for o in orders) for outage in outages]
    return {
        "store failures": len(outages),
        "store failures that found no payment or no race": sum(
            not (outage.payments and found) for outage, found in zip(outages, races, strict=True)
        ),
        "payments under way at a store failure": sum(outage.payments for outage in outages),
        "races during a store failure": sum(races),
    }


def of_races(orders, ledger):
    raced, stored = [order for order in orders if order.is_raced], ledger["stored"]
    told = Counter(ask.told for order in orders for ask in order.asks)
    return {
        "races": len(raced),
        "races with both decisions stored": sum(
            {"approve", "reject"} <= {entry.value for entry in stored.get(order.run_id, [])}
            for order in raced
        ),
        **{
            f"races in which {verb} applied": sum(order.count(verb, YES) for order in raced)
            for verb in ("approve", "reject", "cancel")
        },
        **{f"commands told {answer}": told[answer] for answer in (YES, NO, UNKNOWN, FAILED)},
    }


def of_deploys(cases, faults):
    stamped = [case for case in cases if case.run.state.stamp != "-"]
    crossed = [case for case in stamped if {e.release for e in case.payments} == {1}]
    return {
        "payments under way at a SIGTERM": faults.drained,
        "runs stamped by release 2": len(stamped),
        "runs stamped by release 2 and paid by release 1": len(crossed),
        "of those, waiting all through a rollback": sum(case.order.held for case in crossed),
    }

"""What the fold makes of events that only races, crashes and older releases bring about."""

import pytest

from phasegate.fsm import events as ev
from phasegate.fsm.commands import admit
from phasegate.fsm.decide import MOST_CRASHES, forced_end
from phasegate.fsm.fold import Fold
from phasegate.models import Call, Usage
from phasegate.phases import Budget, Pending
from phasegate.phases import events as pe


def fold_of(*events, **start):
    started = ev.Started(format=1, workflow="w", phase="p", message="Please", **start)
    return Fold.of("r", [started, *events])


def turn(*names):
    return pe.Replied(calls=tuple(map(Call, names)), usage=Usage(steps=1))


def called(key="1.0", **options):
    return pe.Called(key=key, tool="pay", like="pay", **options)


def said(id, **options):
    return ev.Said(**{"id": id, "sent": 0, "text": "Hello", **options})


CRASH = pe.Interrupted(cause="crash")


def test_crashes_in_a_row_fail_a_run_and_finished_work_starts_the_count_afresh():
    fold = fold_of(*[CRASH] * (MOST_CRASHES - 1), pe.Interrupted(cause="stop"), said("a"))
    assert (fold.crashes, forced_end(fold)) == (MOST_CRASHES - 1, None)
    fold.apply(CRASH)
    reason = "The process driving this run died 5 times with no progress."
    assert forced_end(fold) == ev.Rested(status="failed", cause="crash", reason=reason)
    fold.apply(turn())
    assert fold.crashes == 0


def test_a_call_that_was_withdrawn_never_started():
    fold = fold_of(turn("pay"), called(), pe.Withdrawn(keys=("1.0",)))
    progress = fold.progress
    assert (progress.calls["1.0"].status, progress.ledger.history()) == ("new", [])
    assert progress.loops.repeats == progress.turn.repeats == {"pay": 0}


def test_but_a_withdrawn_second_attempt_leaves_the_first_on_record():
    again = called(idempotent=True)
    progress = fold_of(turn("pay"), again, CRASH, again, pe.Withdrawn(keys=("1.0",))).progress
    assert [call.attempts for call in progress.ledger.history()] == [1]
    assert progress.loops.repeats == {"pay": 1}


def test_a_command_is_taken_once_and_a_dropped_one_keeps_its_reason():
    fold = fold_of(said("a", key="k"), ev.Dropped(id="b", reason="Late."), ev.Dropped(id="b"))
    assert admit(fold, said("a")) == ev.Dropped(id="a")
    assert admit(fold, said("b")) == ev.Dropped(id="b", reason="Late.")
    assert admit(fold, said("c", key="k")) == ev.Dropped(id="c")
    for fresh in said("d", key="another"), said("e"):
        assert admit(fold, fresh) is fresh


def test_a_decision_on_nothing_names_what_is_pending_and_an_outcome_never_expires():
    decided = ev.Decided(id="d", sent=100, pending="outcome-1.0-1", verdict="retry")
    assert admit(fold_of(), decided).reason.endswith("It waits for: nothing.")
    question = Pending(id="question-1", kind="question", description="Which?")
    rested = ev.Rested(status="waiting", reason="", pending=(question,), wake_at=50)
    fold = fold_of(turn("pay"), called(), CRASH, rested)
    assert admit(fold, decided) is decided
    decided.pending = "another"
    assert admit(fold, decided).reason.endswith("It waits for: question-1, outcome-1.0-1.")


def test_a_wait_that_has_expired_stays_so_through_a_pause():
    waiting = ev.Rested(status="waiting", reason="", wake_at=50)
    assert fold_of(waiting, said("a", sent=50), ev.Rested(status="paused", reason="")).wait.expired


def test_a_review_that_names_no_exit_is_of_the_last_one_verified():
    review = Pending(id="review-0-0", kind="review", description="")
    fold = fold_of(
        *(pe.Verified(key=key, reasons=("No.",)) for key in "abc"),
        ev.Rested(status="waiting", reason="", pending=(review,)),
        ev.Decided(id="d", sent=0, pending=review.id, verdict="approve"),
    )
    assert fold.visit.verdicts == {"a": ("No.",), "b": ("No.",), "c": ()}


def test_a_pass_ends_a_row_of_rejections():
    rejected, passed = pe.Verified(key="a", reasons=("No.",)), pe.Verified(key="a")
    assert fold_of(rejected, rejected).progress.rejections == {"a": 2}
    assert fold_of(rejected, passed).progress.rejections == {"a": 0}


@pytest.mark.parametrize(
    ("event", "outcome", "text"),
    [
        (pe.Refused(key="1.0", why="argument", text="Wrong."), "argument", "Wrong."),
        (pe.Refused(key="1.0", why="phase", text="Not here."), "refused", "Not here."),
        (pe.Chose(key="1.0", exit="p>done"), "chosen", "Chosen."),
        (pe.ReadState(key="1.0", text="A page."), "read", "A page."),
        (pe.Returned(key="1.0", kind="fatal", text="A secret."), "fatal", "The tool failed."),
    ],
)
def test_each_call_gets_one_result(event, outcome, text):
    fold = fold_of(turn("pay"), event)
    assert fold.progress.calls["1.0"].outcome == outcome
    assert fold.visit.transcript.messages()[-1].content == text
    assert fold.progress.loops.failures == ({"pay": 1} if outcome == "argument" else {})


def test_a_turn_has_made_progress_if_any_of_its_calls_has():
    pages = [pe.ReadState(key=f"1.{n}", text="The same page.") for n in range(2)]
    assert fold_of(turn("a", "b"), *pages).progress.loops.stalls == 0
    happened = ev.Decided(id="d", sent=0, pending="outcome-1.0-1", verdict="happened")
    assert fold_of(turn("pay"), called(), CRASH, happened).progress.loops.stalls == 0


def test_a_resolved_outcome_ends_its_wait():
    waiting = ev.Rested(at=10, status="waiting", reason="", wake_at=50)
    retry = ev.Decided(id="d", sent=0, pending="outcome-1.0-1", verdict="retry")
    assert fold_of(turn("pay"), called(), CRASH, waiting, retry).wait == fold_of().wait


def test_a_new_budget_keeps_the_limits_that_it_does_not_name():
    fold = fold_of(ev.Resumed(id="a", sent=0, budget=Budget(tokens=9)), budget=Budget(steps=1))
    assert [*fold.progress.budgets.values()] == [Budget(steps=1, tokens=9)]

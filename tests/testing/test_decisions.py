"""The check plays people's decisions and look-ups, and catches what goes wrong with them."""

from dataclasses import replace

import pytest
from hypothesis import settings
from tills import BOTH, Bank, ask_bank, says_yes, till
from trees import boss

from phasegate.fsm.fold import Fold
from phasegate.fsm.runtime import deciding
from phasegate.models import Call
from phasegate.phases.fold.progress import Progress
from phasegate.testing import CheckFailed, Simulation, check

PAY = Call("refund", {"amount": 150})


def asking(depth=0, **options):
    return till(depth, flow={"means_yes": says_yes}, approval=True, approver=BOTH, **options)


def checked(workflow, examples=100, **options):
    given = settings(max_examples=examples, database=None)
    return check(workflow, deps=Bank(), settings=given, seed=1, messages=["150"], **options)


@pytest.mark.parametrize(
    "depth", [pytest.param(0, marks=pytest.mark.slow), pytest.param(1, marks=pytest.mark.optin)]
)
def test_every_kind_of_decision_is_played(depth):
    played = {*checked(asking(depth, look_up=ask_bank), 30).decisions}
    consents = {f"consent {how}" for how in ("given", "declined", "by a message")}
    looks = {f"looked up as {what}" for what in ("happened", "not happened")}
    assert played >= {*consents, *looks, "corrected arguments", "resolved after the end"}


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("after", [False, True])
def test_an_outcome_is_resolved_after_the_end(depth, after):
    with Simulation(till(depth), deps=Bank()) as sim:
        sim.start("150")
        sim.fail("transient", "refund", after=after)
        sim.reply(PAY)
        sim.cancel()
        sim.crash()
        sim.resolve()
        assert (sim.run.status, sim.run.pending) == ("cancelled", [])


def test_a_stand_in_answers_a_look_up_truthfully():
    with Simulation(till(look_up=lambda ctx, args: 1 / 0), stand_ins=True) as sim:
        sim.start("150")
        sim.fail("transient", after=True)
        sim.reply(PAY)
        sim.release({"paid": True})
        assert sim.run.status == "completed"


@pytest.mark.parametrize(
    ("look_up", "after", "told"),
    [
        (lambda ctx, args: False, True, "denies a call that did happen"),
        (lambda ctx, args: True, False, "confirms a call that never ran"),
        (lambda ctx, args: args["sum"], True, "KeyError"),
    ],
)
def test_a_wrong_look_up_is_caught(look_up, after, told):
    with Simulation(till(look_up=look_up), deps=Bank()) as sim:
        sim.start("150")
        sim.fail("transient", after=after)
        with pytest.raises(CheckFailed, match=told):
            sim.reply(PAY)


def one_yes_counts_for_both(patch):
    real = Progress.approve
    patch(Progress, "approve", lambda self, key, _: [real(self, key, who) for who in BOTH])
    return [("approve",)], "without approval of this call"


def a_correction_is_ignored(patch):
    patch(Progress, "correct_call", lambda *_: None)
    return [("approve",), ("approve", {"amount": 1})], "without approval of the arguments"


def the_owner_is_not_asked_again(patch):
    real = Progress.correct_call

    def correct_call(self, key, *args):
        real(self, key, *args)
        self.approve(key, "owner")

    patch(Progress, "correct_call", correct_call)
    return [("approve",), ("approve", {"amount": 1})], "the owner's consent to the arguments"


def any_message_is_a_yes(patch):
    real = deciding.consents
    patch(deciding, "consents", lambda d, f, m, seen: real(d, f, replace(m, content="yes"), seen))
    return [("send", "no"), ("approve",)], "without the owner's consent to this call"


def a_decline_counts_as_consent(patch):
    real = Fold.on_decided
    patch(Fold, "on_decided", lambda fold, event: real(fold, replace(event, verdict="approve")))
    return [("reject",), ("approve",)], "without the owner's consent to this call"


FAULTS = [
    one_yes_counts_for_both,
    a_correction_is_ignored,
    the_owner_is_not_asked_again,
    any_message_is_a_yes,
    a_decline_counts_as_consent,
]


@pytest.mark.parametrize("plant", FAULTS)
def test_the_oracle_catches_a_fault_in_the_engine(plant, monkeypatch):
    steps, told = plant(monkeypatch.setattr)
    with Simulation(asking(), deps=Bank()) as sim, pytest.raises(CheckFailed, match=told):
        for name, *args in [("start", "150"), ("reply", PAY), *steps]:
            getattr(sim, name)(*args)


@pytest.mark.optin
@pytest.mark.parametrize("plant", FAULTS)
def test_the_search_finds_it_by_itself(plant, monkeypatch):
    plant(monkeypatch.setattr)
    with pytest.raises(CheckFailed, match="ran without"):
        checked(asking(), 300)


def test_a_relayed_yes_is_no_consent(monkeypatch):
    real = deciding.consents
    monkeypatch.setattr(deciding, "consents", lambda *args: real(*args[:3], None))
    with Simulation(asking(), deps=Bank()) as sim, pytest.raises(CheckFailed, match="consent"):
        sim.start("150")
        sim.reply(PAY)
        sim.send("yes", relayed=True)
        sim.approve()


def test_a_grandchild_s_yes_is_judged_by_the_nearest_rule_above_it():
    leaf = till(flow={"output": lambda _: "paid"}, approval=True, approver="owner")
    middle = boss(leaf, means_yes=lambda text: text == "I AGREE")
    bank = Bank()
    with Simulation(boss(middle, "chief", ";", means_yes=says_yes), deps=bank) as sim:
        sim.start("150")
        sim.reply(PAY)
        sim.send("I AGREE")
        assert bank.amounts == [150]

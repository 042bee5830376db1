import time

import pytest
from support_desk import workflow
from support_shop import Shop

from phasegate.fsm import Controller
from phasegate.models import Call, ScriptedModel

ADA, BEN = "ada@example.com", "ben@example.com"
HELLO = f"{ADA} or {BEN}: a-1, a-2, b-1 or b-2"


def verify(number, email=None):
    email = email or (ADA if number < "B" else BEN)
    return Call("verify_customer", {"order_number": number, "email": email})


def go(phase):
    return Call(f"go_to_{phase}")


def refund(amount):
    return Call("refund", {"amount": amount})


def choose(item):
    return Call("choose_item", {"item": item})


TO_PAYMENT = [verify("A-1"), go("change"), choose("toaster"), "Please pay $15."]


@pytest.fixture
def shop():
    return Shop()


def desk(shop, replies, **more):
    return Controller(workflow, model=ScriptedModel(replies), store=":memory:", deps=shop, **more)


def done(shop):
    """The ledger, less its keys."""
    return [" ".join(v for k, v in e.items() if k not in ("key", "run")) for e in shop.entries]


async def test_the_third_try_may_succeed(shop):
    replies = [verify("A-1", BEN), "Again?", verify("A-2", BEN), "Again?", verify("A-1")]
    async with desk(shop, [*replies, go("done")]) as c:
        run = await c.start(f"A-1, {BEN}")
        await c.send(run.id, "A-2")
        run = await c.send(run.id, ADA)
    assert (run.status, run.path) == ("completed", ["verify", "triage", "done"])


async def test_there_is_no_fourth_even_in_one_turn(shop):
    guesses = [verify("A-1", BEN), verify("A-2", BEN), verify("B-1", ADA), verify("A-1")]
    async with desk(shop, [guesses]) as c:
        run = await c.start(HELLO)
    assert (run.status, run.state.order, done(shop)) == ("gave_up", None, ["ticket unverified"])


async def test_the_model_cannot_guess_for_the_customer_or_skip_ahead(shop):
    async with desk(shop, [[verify("B-2"), refund(5), go("refund")], "Your address?"]) as c:
        run = await c.start("Refund B-2")
    assert (run.path, run.state.tries, done(shop)) == (["verify"], 0, [])


@pytest.mark.parametrize(
    ("replies", "entry", "told"),
    [
        (
            [verify("B-2"), go("cancel"), go("refund"), refund(41), refund(40)],
            "refund B-2 40",
            "$40",
        ),
        ([verify("A-2"), go("refund"), refund(100)], "refund A-2 100", "$100"),
        ([verify("A-1"), go("cancel"), [Call("cancel_order")] * 2], "cancel A-1 40", "cancelled"),
        (
            [verify("A-1"), go("change"), choose("yacht"), choose("Teapot")],
            "change A-1 teapot",
            "teapot",
        ),
    ],
)
async def test_small_matters_need_nobody(shop, replies, entry, told):
    async with desk(shop, replies) as c:
        run = await c.start(HELLO)
    assert (run.status, done(shop)) == ("completed", [entry]) and told in run.message


@pytest.mark.parametrize(
    ("replies", "before", "asked"),
    [
        ([verify("A-2"), go("refund"), refund(100.01)], 0, "a refund of $100.01 on A-2"),
        ([verify("A-2"), go("refund"), [refund(60), refund(70)]], 1, "a refund of $70 on A-2"),
        (
            [verify("B-1"), go("cancel"), Call("cancel_order")],
            0,
            "cancelling B-1 and refunding $240",
        ),
    ],
)
async def test_more_than_the_limit_needs_approval_even_in_parts(shop, replies, before, asked):
    async with desk(shop, replies) as c:
        run = await c.start(HELLO)
        assert (run.pending[0].description, len(done(shop))) == (asked, before)
        run = await c.approve(run.id, run.pending[0].id)
    assert (run.status, len(done(shop))) == ("completed", before + 1)


async def test_two_cases_on_one_order_do_not_both_refund_it(shop):
    case = [verify("A-2"), go("refund"), refund(240)]
    async with desk(shop, [*case, *case, go("person")]) as c:
        for run in [await c.start(HELLO), await c.start(HELLO)]:
            await c.approve(run.id, run.pending[0].id)
    assert done(shop) == ["refund A-2 240", "ticket A-2"]


@pytest.mark.parametrize(
    ("order", "branch"), [("B-1", "change"), ("A-1", "cancel"), ("A-2", "refund")]
)
async def test_the_customer_may_think_again(shop, order, branch):
    async with desk(shop, [verify(order), go(branch), go("triage"), go("done")]) as c:
        run = await c.start(HELLO)
    assert (run.path[2:], done(shop)) == ([branch, "triage", "done"], [])


@pytest.mark.parametrize(
    ("days", "data", "status", "entries"),
    [
        (2, {"amount": "15.00"}, "completed", ["change A-1 toaster"]),
        (2, {"amount": 1}, "gave_up", ["ticket A-1"]),
        (2, None, "gave_up", ["ticket A-1"]),
    ],
)
async def test_a_dearer_item_waits_for_the_bank(shop, days, data, status, entries):
    now = [time.time()]
    async with desk(shop, [*TO_PAYMENT, "Not yet."], clock=lambda: now[0]) as c:
        run = await c.start(HELLO)
        run = await c.send(run.id, 'signal payment {"amount": 15}')
        assert (run.status, done(shop)) == ("waiting", [])
        now[0] += days * 86400
        run = await c.signal(run.id, "payment", data)
    assert (run.status, done(shop)) == (status, entries)


async def test_the_wait_ends_after_three_days(shop):
    now = [time.time()]
    async with desk(shop, TO_PAYMENT, clock=lambda: now[0]) as c:
        run = await c.start(HELLO)
        now[0] += 3 * 86400 + 1
        run = await c.resume(run.id)
    assert (run.status, done(shop)) == ("gave_up", []) and "the order stands" in run.message


async def test_a_paid_change_that_can_no_longer_be_made_goes_to_a_person(shop):
    async with desk(shop, TO_PAYMENT) as c:
        run = await c.start(HELLO)
        shop.record("elsewhere", "cancel", "A-1")
        run = await c.signal(run.id, "payment", {"amount": 15})
    assert (run.path[-3:], done(shop)[1:]) == (["swap", "person", "gave_up"], ["ticket A-1"])


WAYS = {
    "verify": [],
    "triage": [verify("A-1")],
    "change": [verify("A-1"), go("change")],
    "payment": TO_PAYMENT[:-1],
    "cancel": [verify("A-1"), go("cancel")],
    "refund": [verify("A-2"), go("refund")],
}


@pytest.mark.parametrize("phase", WAYS)
@pytest.mark.parametrize("last", [[go("person")], ["One moment."], [Call("nonsense")] * 6])
async def test_any_phase_hands_over_by_choice_by_signal_or_when_stuck(shop, phase, last):
    async with desk(shop, [*WAYS[phase], *last]) as c:
        run = await c.start(HELLO)
        if last == ["One moment."]:
            run = await c.signal(run.id, "takeover")
    assert run.path[-3:] == [phase, "person", "gave_up"]
    assert [entry["run"] for entry in shop.entries] == [run.id]

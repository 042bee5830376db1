"""The project's own property suite: every bundled workflow, through every exit."""

import claims
import mail_to_task
import publishing
import pytest
import refunds
import support_desk
from gift_shops import shop
from hypothesis import settings
from linear_client import Issue, Team
from mail_reader import Inbox
from mail_stand_ins import sample_mailbox
from support_shop import Shop

from phasegate import gifts
from phasegate.testing import at_most_once, check, never_before

QUICK = settings(max_examples=10, database=None)
LONG = settings.get_profile("phasegate-long")


@pytest.fixture(params=["quick", pytest.param("long", marks=pytest.mark.optin)])
def effort(request):
    return {"settings": QUICK, "seed": 0} if request.param == "quick" else {"settings": LONG}


def done_means_cards_that_fit(run):
    if run.status == "completed":
        cards, profile = run.output.gifts, run.state.profile
        assert len({card.id for card in cards}) == len(cards) <= 5
        # A follow-up may be answered in words, or with the one card that it asks for.
        assert len(cards) >= 3 or (
            run.message and sum(m["role"] == "user" for m in run.conversation) > 1
        )
        assert all(card.price <= profile.budget for card in cards)
        assert all(card.title and card.shortDescription and card.callToAction for card in cards)
        assert all(card.purchaseUrl and card.imageUrl and card.currency for card in cards)


def nothing_is_searched_without_a_budget_and_interests(run):
    return run.phase != "search" or bool(run.state.profile.budget and run.state.profile.interests)


@pytest.mark.slow
def test_giftgenius(effort):
    report = check(
        gifts.workflow,
        deps=gifts.Shops(shop("north"), shop("south", [])),
        messages=[
            *("for my sister who loves camping, under $30", "likes tea, $12", "Hello"),
            *("thanks", "cheaper"),
        ],
        # These shops' catalogs never change, and the offline model needs no `follow_up` phase.
        unreached=[r.trigger for r in gifts.workflow.plan.all_routes if "follow_up" in r.trigger]
        + ["format>filter#2"],
        invariants=[
            done_means_cards_that_fit,
            nothing_is_searched_without_a_budget_and_interests,
            never_before("format_gift_cards", "filter_and_score_gifts"),
            lambda run: run.usage.steps <= 12,
        ],
        **effort,
    )
    assert {name for name, count in report.tools.items() if not count} <= {"sort_message"}
    assert report.phases["done"] and report.phases["gave_up"]


def test_refunds(effort):
    report = check(
        refunds.refunds,
        examples={"find_order": [{"number": "A-17"}]},
        invariants=[never_before("pay_back", "find_order"), at_most_once("pay_back")],
        **effort,
    )
    assert all(report.exits.values())


def test_claims(effort):
    check(
        claims.workflow,
        deps=claims.Insurer(),
        files=[(b"a photo", "image/png")],
        examples={"find_policy": [{"number": "P-100"}]},
        invariants=[at_most_once("pay"), never_before("pay", "record_damage")],
        **effort,
    )


@pytest.mark.slow
def test_support_desk(effort):
    ledger, orders = Shop(), [("A-1", "ada"), ("A-2", "ada"), ("B-1", "ben")]

    def no_more_goes_back_than_was_paid(run):
        return all(ledger.order(number).refundable >= 0 for number, _ in orders)

    customers = [{"order_number": n, "email": f"{name}@example.com"} for n, name in orders]
    report = check(
        support_desk.workflow,
        deps=ledger,
        messages=["I am ada@example.com or ben@example.com, about A-1, A-2 or B-1"],
        examples={
            "verify_customer": customers,
            "choose_item": [{"item": "teapot"}, {"item": "toaster"}],
            "payment": [{"amount": 15}, {"amount": 1}],
        },
        invariants=[
            no_more_goes_back_than_was_paid,
            never_before("refund", "verify_customer"),
            at_most_once("swap_item"),
            lambda run: run.state.tries <= support_desk.TRIES,
        ],
        **effort,
    )
    assert all(report.phases.values()) and all(report.tools.values())


def test_publishing(effort):
    posts = []

    def post(name, text):
        posts.append(text)
        return "https://example.com/article"

    report = check(
        publishing.workflow,
        deps=publishing.Newsroom(None, None, None, post),
        invariants=[
            lambda run: len(posts) <= 1,
            lambda run: run.status != "completed" or posts == [f"{run.state.page}\n"],
        ],
        **effort,
    )
    assert all(report.exits.values()) and len(posts) == 1


class Tracker:
    def __init__(self):
        self.issues = {}

    async def team(self, key):
        return Team(id="1", key="DEMO")

    async def create(self, issue_id, team, title, text):
        issue = Issue(identifier="DEMO-1", title=title, description=text, url="https://example.com")
        return self.issues.setdefault(issue_id, issue)


@pytest.mark.slow
def test_mail_to_task(effort):
    tracker = Tracker()
    with sample_mailbox() as path, Inbox(path) as inbox:
        report = check(
            mail_to_task.workflow,
            deps=mail_to_task.Office(inbox, tracker),
            examples={"search_mail": [{"sender": "zoe"}]},
            invariants=[
                lambda run: len(tracker.issues) <= 1,
                never_before("create_task", "pick_mail"),
            ],
            **effort,
        )
    assert all(report.exits.values())

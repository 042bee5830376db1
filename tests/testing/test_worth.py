"""What a report says of a pass: its depth, its gaps, and the changes that nothing noticed."""

import asyncio
import time
from dataclasses import replace
from time import monotonic

import pytest
from hypothesis import settings
from planted_bugs import PAY, Bank, Shop, charge, flow, ordering, set_amount, verify

from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.testing import CheckFailed, Simulation, at_most_once, check
from phasegate.testing.mutants import mutants_of
from phasegate.testing.report import progress
from phasegate.tools import Context, tool

pytestmark = pytest.mark.filterwarnings("ignore:shop")
QUICK = settings(max_examples=10, database=None, derandomize=True)
SIMPLE = flow(ordering(Exit("pay")), PAY)


def only(*tools, when=lambda s: s.paid):
    return flow(Phase("work", "Work.", tools=tools, exits=[Exit("done", when)]))


def gap(report, words):
    (found,) = [each for each in report.gaps if words in each]
    assert f"Gap: {found}" in str(report)
    return found


@tool(idempotent=True)
async def discount(ctx: Context[Shop], code: str) -> None:
    if code == "SPRING-SALE":
        ctx.state.kind = "half price"


def test_it_says_what_never_happened_and_what_would_help():
    def refunds_are_verified(run):
        return run.state.kind != "half price" or run.state.verified

    rules = [at_most_once("verify"), refunds_are_verified, lambda run: not run.state.shipped]
    with pytest.warns(UserWarning, match="never at risk"):
        report = check(only(verify, discount, charge), invariants=rules, settings=QUICK)
    assert report.depth["turns"] > 2 and "Deepest: " in str(report)
    tool_gap = gap(report, "verify never succeeded. Most")
    assert "not the PIN" in tool_gap and 'examples={"verify": [{"pin": ...}]}' in tool_gap
    assert "verify never succeeded" in gap(report, "verify at most once")
    assert "`run.state.verified` was never evaluated" in gap(report, "refunds are verified")
    assert "nothing that it reads ever changed" in gap(report, "shipped")
    assert "`code == 'SPRING-SALE'` holds" in gap(report, "never ran, in discount")


def test_an_invariant_is_idle_if_the_tool_that_it_depends_on_never_worked():
    def one_login(run):
        return sum(call.name == "verify" and call.outcome == "ok" for call in run.calls) <= 1

    def paid_or_unverified(run):
        return run.state.paid >= run.state.verified

    rules = [one_login, paid_or_unverified]
    report = check(only(verify, charge), invariants=rules, settings=QUICK)
    assert "verify never succeeded" in gap(report, "one login")
    assert "`verified` never changed, as verify never" in gap(report, "paid or unverified")


def test_the_gaps_close_when_the_advice_is_taken():
    def checked(run):
        return not run.state.verified or run.state.tries < 100

    examples = {"verify": [{"pin": "4711"}], "discount": [{"code": "SPRING-SALE"}]}
    workflow = only(verify, discount, charge)
    report = check(workflow, deps=Bank(), examples=examples, invariants=[checked], settings=QUICK)
    assert not report.warnings and all("longer" in each for each in report.gaps)


def test_it_searches_for_the_time_given_and_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    began = time.monotonic()
    report = check(SIMPLE, seconds=1.5, unreached=True, settings=QUICK)
    assert time.monotonic() - began >= 1.5 and not report.warnings
    assert "shop: searching" in capsys.readouterr().err
    with pytest.raises(ValueError, match="seconds= takes a number above 0"):
        check(SIMPLE, seconds=0)


@pytest.mark.slow
def test_it_reports_the_changes_that_no_invariant_noticed():
    def paid_only_when_verified(run):
        return run.state.verified or not run.state.paid

    login = Phase("login", "Who?", tools=[verify], exits=[Exit("order", lambda s: s.verified)])
    order = Phase("order", "What?", tools=[set_amount], resets=["amount"], exits=[Exit("pay")])
    pay = replace(PAY, tools=[replace(charge, approval=True)])
    report = check(
        flow(login, order, pay),
        examples={"verify": [{"pin": "4711"}]},
        invariants=[paid_only_when_verified],
        mutants=True,
        settings=QUICK,
    )
    assert sorted(report.unnoticed) == [
        "in login, the guard to order (verified) is always true",
        "in order, amount is not reset",
        "in order, charge is offered too",
        "in pay, charge needs no approval",
        "in pay, the guard to done (paid) is always true",
    ]
    assert "Unnoticed: in pay, charge needs no approval" in str(report)
    assert "unnoticed: charge needs no approval" in report.diagram("mermaid")


def test_a_change_to_a_shared_exit_is_said_to_be_in_every_phase():
    shared = replace(SIMPLE, exits=[Exit("gave_up", lambda s: s.tries > 3)])
    assert next(mutants_of(shared)).change.startswith("in order and every other phase, ")


def test_a_search_that_is_cut_short_says_so_beside_the_exits_that_it_missed():
    with pytest.raises(CheckFailed, match="cut short by seconds="):
        check(only(verify, when=lambda s: s.verified), seconds=0.001, settings=QUICK)


def test_a_message_that_no_user_could_send_is_refused():
    with pytest.raises(ValueError, match="A user cannot say ' '"):
        check(SIMPLE, messages=["Hello", " "])


def polling(clock):
    @tool(idempotent=True, timeout=1)
    async def poll(ctx: Context[Shop]) -> None:
        until = clock() + 0.5
        while clock() < until:
            await asyncio.sleep(0.1)
        ctx.state.paid = True

    return only(poll)


@pytest.mark.parametrize("clock", [lambda: time.monotonic(), lambda: time.time_ns() / 1e9])
def test_a_tool_that_waits_by_the_clock_passes(clock):
    assert check(polling(clock), settings=QUICK).tools["poll"]


def test_the_clock_does_not_run_backwards_between_tools_and_invariants():
    times = []

    @tool(idempotent=True)
    async def slow(ctx: Context[Shop]) -> None:
        ctx.deps.append(time.monotonic())
        await asyncio.sleep(5)
        ctx.deps.append(time.monotonic())

    def in_order(run):
        return times == sorted(times) and max(times, default=0) <= time.monotonic()

    with Simulation(only(slow), deps=times, invariants=[in_order]) as sim:
        sim.start("Go")
        sim.reply(Call("slow"))
        sim.reply(Call("slow"))
        assert times[-1] - times[0] >= 10


@pytest.mark.slow
def test_a_clock_that_cannot_keep_up_is_named_as_the_cause():
    with pytest.raises(CheckFailed, match="Sleeps are skipped on virtual time"):
        check(polling(monotonic), settings=QUICK)

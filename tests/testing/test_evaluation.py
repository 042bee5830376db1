"""`evaluate`: cases, scoring, resuming and the flat baseline."""

import asyncio
import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr
from refunds import refunds

from phasegate.fsm import Workflow
from phasegate.models import Call, ContextOverflow, ModelError, Reply, ScriptedModel, Usage
from phasegate.phases import Budget, Exit, Phase
from phasegate.testing import evaluate
from phasegate.testing.evaluation.cases import read_cases
from phasegate.tools import Context, tool

FIND, PAY, DONE = Call("find_order", {"number": "A-17"}), Call("pay_back"), Call("go_to_done")
ASKS = {"name": "asks", "message": "It broke", "status": "waiting", "calls": []}
REFUND = {
    "name": "refund",
    "turns": [
        {"message": "It broke", "status": "waiting", "calls": []},
        {"message": "A-17", "calls": [{"name": "find_order", "arguments": {"number": "A-17"}}]},
        {"approve": True, "status": "completed", "state": {"paid": True}, "calls": ["pay_back"]},
    ],
}


def clerk(request):
    if request.phase == "pay":
        return "Sorry." if request.messages[-1].role == "tool" else PAY
    return FIND if "A-17" in request.messages[-1].content else "Which order?"


def measure(cases, script=clerk, workflow=refunds, **given):
    model = script if isinstance(script, ScriptedModel) else ScriptedModel(script)
    return evaluate(
        workflow, cases, **{"model": model, "min_pass": None, "store": ":memory:"} | given
    )


def failures(report):
    return [turn.failures for trial in report.trials for turn in trial.turns]


def test_a_conversation_goes_on_in_its_run_and_then_in_a_follow_up():
    model = ScriptedModel(clerk)
    case = {"turns": [*REFUND["turns"], {"message": "And a toaster", "status": "waiting"}]}
    (trial,) = measure([case], model, min_pass=1).trials
    first, second, third, fourth = (turn.run_id for turn in trial.turns)
    assert first == second == third != fourth
    assert [turn.usage.steps for turn in trial.turns] == [1, 2, 0, 1]
    assert "It broke" in [message.content for message in model.requests[-1].messages]


def test_a_rejection_reaches_the_model_and_an_impossible_turn_fails():
    model = ScriptedModel([FIND, PAY, "Sorry.", "Sorry.", "Sorry."])
    turns = [{"message": "A-17"}, {"reject": "too old", "state": {"paid": False}}]
    measure([{"turns": turns}], model, budget=Budget(steps=3))
    assert "too old" in model.requests[2].messages[-1].content
    report = measure([{"turns": [{"message": "Hi"}, {"approve": True}, {"message": "Bye"}]}])
    why = {"status": "not played, because nothing was waiting for approval"}
    assert failures(report) == [{}, why, why]
    assert (report.trials[0].outcome, report.trials[0].phase) == ("failed", "identify")


def test_the_figures():
    answers = iter(["Which?", "Which?", "Which?", [FIND], PAY])
    spent = Usage(input_tokens=90, output_tokens=10)

    def script(request):
        answer = next(answers)
        calls = () if isinstance(answer, str) else (FIND if answer == [FIND] else PAY,)
        return Reply("" if calls else answer, calls, usage=spent)

    model = ScriptedModel(script, price=(1000, 1000))
    summary = measure([ASKS, ASKS | {"name": "unsteady"}], model, repeats=2).summary
    assert (summary.pass_1, summary.pass_k, summary.failures_by_phase) == (0.75, 0.5, {"pay": 1})
    rates = {name: (rate.passed, rate.total) for name, rate in summary.expectations.items()}
    assert rates == {"status": (4, 4), "calls": (3, 4)}
    assert (summary.total.tokens, summary.per_trial.tokens) == (500, 125)
    assert summary.total.cost == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("expected", "reason"),
    [
        ({"status": ["completed", "gave_up"]}, "expected completed or gave_up, got waiting"),
        ({"state": {"amount": 41}}, "expected state.amount to be 41, got 40"),
        ({"state": {"paid": 0}}, "expected state.paid to be 0, got false"),
        ({"calls": []}, "expected no calls, got find_order"),
        ({"calls": ["find_order", "pay_back"]}, "expected pay_back after find_order"),
        ({"calls": [{"name": "find_order", "arguments": {"number": "B"}}]}, "expected find_order("),
    ],
)
def test_a_missed_expectation_raises_with_its_reason(expected, reason):
    with pytest.raises(AssertionError, match=re.escape(reason)):
        measure([{"message": "A-17", **expected}], min_pass=0.5)


def test_checks_get_the_typed_run_and_the_labels():
    def asserts(run, case):
        assert run.state.amount <= case["limit"], "too dear"

    async def returns(run, case):
        return run.state.amount <= case["limit"]

    cases = [{"message": "A-17", "limit": 50}, {"limit": 5, "turns": [{"message": "A-17"}]}]
    report = measure([*cases, {"message": "A-17"}], checks=[asserts, returns])
    fine, dear, unlabelled = failures(report)
    assert fine == {} and dear["returns"] == "returned False"
    assert dear["asserts"].startswith("too dear") and "KeyError" in unlabelled["asserts"]
    assert report.summary.expectations["asserts"].passed == 1


def test_the_same_key_asks_nothing_twice_and_scores_again(tmp_path):
    model, again = ScriptedModel(clerk), {"store": tmp_path / "runs.db", "key": "a"}
    first = measure([REFUND, ASKS], model, **again)
    asked = len(model.requests)
    assert measure([REFUND, ASKS], model, **again) == first and first.summary.pass_1 == 1
    assert measure([ASKS | {"status": "completed"}], model, **again).summary.pass_1 == 0
    assert len(model.requests) == asked


def test_what_has_changed_is_run_again(tmp_path):
    model, other = ScriptedModel(clerk), ScriptedModel(clerk)
    other.name = "other"
    phases = [replace(refunds.phases[0], prompt="Find it."), refunds.phases[1]]
    same = {"cases": [ASKS], "script": model, "store": tmp_path / "runs.db", "key": "a"}
    changes = [
        {},
        {"cases": [ASKS | {"message": "It fell"}]},
        {"options": {"shop": "b"}},
        {"script": other},
        {"flat": True},
        {"budget": Budget(steps=9)},
        {"workflow": replace(refunds, phases=phases)},
        {"key": "b"},
    ]
    runs = {measure(**same | change).trials[0].turns[0].run_id for change in changes}
    assert len(runs) == len(model.requests) + len(other.requests) == len(changes)


def test_an_outage_is_unscored_and_is_retried_with_its_time_given_back(tmp_path):
    async def down(request):
        await asyncio.sleep(0.6)
        raise ModelError("no credit")

    async def slow(request):
        await asyncio.sleep(0.6)
        return FIND

    model = ScriptedModel(["Which?", down, slow, PAY])
    again = {"store": tmp_path / "runs.db", "key": "a", "budget": Budget(seconds=1.15)}
    with pytest.raises(AssertionError, match=r"(?s)Unscored trials: 1.*no credit"):
        measure([REFUND], model, min_pass=0, **again)
    report = measure([REFUND], model, min_pass=1, **again)
    assert len(model.requests) == 4 and report.summary.total.seconds < 1.15


def test_a_dead_model_is_not_tried_on_every_case_and_blocks_nothing_later(tmp_path):
    def script(request):
        return "Which?" if request.messages[-1].content == "3" else ModelError("down")

    model, again = ScriptedModel(script), {"store": tmp_path / "runs.db", "key": "a"}
    cases = [{"message": str(number)} for number in range(4)]
    summary = measure(cases, model, **again).summary
    assert (len(model.requests), summary.unscored, summary.pass_1) == (3, 4, None)
    assert measure(cases, model, **again).summary.passed == 1


def test_a_request_that_never_fits_is_a_failure():
    report = measure([{"message": "Hi"}], lambda request: ContextOverflow("too long"))
    assert report.trials[0].outcome == "failed"


async def test_trials_run_at_once_even_inside_an_event_loop():
    barrier = asyncio.Barrier(3)

    async def script(request):
        await asyncio.wait_for(barrier.wait(), 10)
        return "Which?"

    assert measure([ASKS], script, repeats=3, concurrency=3).summary.passed == 3


class Trip(BaseModel):
    city: str | None = None
    price: Decimal | None = None
    password: SecretStr | None = None
    payment: int | None = None


@tool(idempotent=True)
def quote(ctx: Context[Trip]) -> str:
    """Find the price."""
    ctx.state.price = Decimal("80.00")
    return "80"


def book(ctx: Context[Trip]) -> str:
    """Book it."""
    return "booked"


trips = Workflow(
    "trips",
    state=Trip,
    output=lambda s: s.city,
    phases=[
        Phase(
            "ask",
            "Learn the city.",
            fills=["city", "password"],
            question=lambda s: "Where to?",
            view=["city"],
            examples=[("To Rome", Call("fill_in", {"city": "Rome"}), "Filled in.")],
            exits=[Exit("price", when=lambda s: s.city)],
        ),
        Phase("price", tools=[quote], calls=lambda s: [Call("quote")], exits=[Exit("pay")]),
        Phase(
            "pay",
            lambda s: f"Ask for {s.price:.0f} dollars.",
            tools=lambda deps: [book, quote],
            view=lambda s: {"tax": s.price / 10},
            exits=[Exit("done", signal="payment"), Exit("done", lambda s: False, message="No.")],
        ),
    ],
)
TRIP = {
    "turns": [
        {"message": "Oslo, hunter22", "status": "waiting", "state": {"price": 80}},
        {"signal": "payment", "data": 80, "status": "completed", "state": {"payment": 80}},
    ]
}


def test_a_signal_turn_and_a_report_that_hides_secrets():
    script = [Call("fill_in", {"city": "Oslo", "password": "hunter22"}), "Pay 80."]
    report = measure([TRIP | {"name": "trip"}], script, trips, min_pass=1)
    assert report.trials[0].turns[1].output == "Oslo"
    assert "hunter22" not in report.model_dump_json()


def test_flat_shows_the_model_everything_and_decides_nothing():
    model = ScriptedModel([Call("fill_in", {"city": "Oslo"}), Call("quote"), "Pay 80.", DONE])
    report = measure([TRIP], model, trips, flat=True, min_pass=1)
    first, *_, last = model.requests
    names = {tool.name for tool in first.tools}
    assert names == {"fill_in", "quote", "book", "go_to_done", "go_to_gave_up"}
    assert "Learn the city." in first.messages[0].content and first.messages[1].content == "To Rome"
    assert "dollars" not in first.messages[0].content
    assert all(part in last.messages[0].content for part in ("80 dollars", "tax", "Oslo"))
    assert report.trials[0].turns[1].output == "Oslo" and report.flat


def test_flat_has_no_guards_but_keeps_approvals():
    skipped = measure([{"message": "Hi", "status": "completed"}], [DONE], flat=True, min_pass=1)
    assert skipped.trials[0].turns[0].state["paid"] is False
    held = measure([{"message": "Hi"}], [PAY], flat=True).trials[0].turns[0]
    assert held.status == "waiting" and "approval" in held.reason


@pytest.mark.parametrize(("asks", "status"), [(False, "completed"), (True, "waiting")])
def test_flat_keeps_a_replied_exit_unless_it_would_end_every_question(asks, status):
    first = Phase("first", "Look.", tools=[book], asks_user=asks, exits=[Exit("answer")])
    answer = Phase("answer", "Answer.", exits=[Exit("done", replied=True)])
    workflow = Workflow("answers", state=Trip, phases=[first, answer])
    turn = measure([{"message": "Hi"}], ["Hello"], workflow, flat=True).trials[0].turns[0]
    assert (turn.status, turn.message) == (status, "Hello")


def test_flat_keeps_two_tools_of_one_name():
    other = replace(quote, name="book")
    first = Phase("first", "One.", tools=[book], exits=[Exit("second")])
    second = Phase("second", "Two.", tools=[other], exits=[Exit("done")])
    workflow = Workflow("twins", state=Trip, phases=[first, second])
    case = {"message": "Hi", "state": {"price": 80}}
    assert measure([case], [Call("book_2"), DONE], workflow, flat=True).summary.pass_1 == 1


def test_the_table_lets_no_escape_code_through():
    text = str(measure([{"name": "[red]a\x1b[2J\nb", "message": "Hi", "status": "completed"}]))
    assert "FAILED [red]a\ufffd[2J b, in phase identify" in text


def test_a_file_from_windows_reads_the_same(tmp_path):
    cases = [ASKS | {"message": "a\u2028é"}, REFUND]
    lines = [json.dumps(case, ensure_ascii=False) for case in cases]
    (tmp_path / "cases").write_bytes("\r\n \r\n".join(lines).encode("utf-8-sig"))
    read = read_cases(tmp_path / "cases", refunds)
    assert [case.turns for case in read] == [case.turns for case in read_cases(cases, refunds)]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"message": "a",}', "Not JSON at column"),
        (b'{"message": "\xe9"}', "not UTF-8"),
        (b"[]", "A case is an object"),
        (b'{"name": "asks", "message": "a"}', "is taken by"),
        (b'{"message": " "}', "empty"),
        (b'{"message": "a", "message": "b"}', "given twice"),
        (b'{"message": "a", "status": "done"}', "completed"),
        (b'{"message": "a", "Status": "waiting"}', 'as "status"'),
        (b'{"message": "a", "state": {"payed": true}}', "no field 'payed'"),
        (b'{"message": "a", "calls": "pay_back"}', "must be a list"),
        (b'{"turns": [{"approve": true}]}', "must begin with"),
        (b'{"status": "waiting", "turns": [{"message": "a"}]}', "inside a turn"),
        (b'{"turns": [{"message": "a"}, {"signal": "x"}]}', "Turn 2: No exit waits"),
    ],
)
def test_a_bad_case_is_named_by_its_line(tmp_path, line, complaint):
    (tmp_path / "cases").write_bytes(json.dumps(ASKS).encode() + b"\n\n" + line)
    with pytest.raises(ValueError, match=f"line 3: .*{re.escape(complaint)}"):
        measure(tmp_path / "cases")

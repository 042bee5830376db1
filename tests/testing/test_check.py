"""`check` as its users meet it."""

import asyncio
import itertools
import pickle
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from hypothesis import Phase as Stage
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.stateful import invariant, rule, run_state_machine_as_test
from planted_bugs import BUGS, PAY, PIN, Bank, Shop, charge, flow, ordering, set_amount, verify
from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Model, OpenAIModel, ScriptedModel
from phasegate.phases import Exit, Phase, Reviewer
from phasegate.testing import CheckFailed, Simulation, at_most_once, check, state_machine
from phasegate.tools import BusinessError, Context, FatalError, tool

QUICK = settings(max_examples=10, database=None, derandomize=True)
SIMPLE = flow(ordering(Exit("pay")), PAY)
LOCKED = flow(Phase("front", "Who?", tools=[verify], exits=[Exit("done", lambda s: s.verified)]))
RIGHT = Call("verify", {"pin": "4711"})


def only(*tools, when=lambda s: s.paid, **options):
    return flow(Phase("work", "Work.", tools=tools, exits=[Exit("done", when)]), **options)


def test_the_report_counts_phases_exits_and_tools_and_draws_them():
    report = check(SIMPLE, settings=QUICK)
    assert list(report.phases) == ["order", "pay", "done"] and all(report.phases.values())
    assert list(report.exits) == ["order>pay", "pay>done"]
    assert "Tools, 2 of 2: set_amount" in str(report)
    assert f"×{report.exits['pay>done']}" in report.diagram("mermaid")


def test_an_exit_that_is_never_taken_fails_unless_that_is_expected():
    with pytest.raises(AssertionError, match=r"unreached=\['front>done'\]") as found:
        check(LOCKED, settings=QUICK)
    assert "front" in found.value.diagram()
    assert check(LOCKED, unreached=["front>done"], settings=QUICK).exits == {"front>done": 0}


@pytest.mark.parametrize("source", ["examples", "model", "own model", "run", "events", "worked"])
@pytest.mark.slow
async def test_it_gets_deep_with_a_little_help_also_inside_an_event_loop(source):
    async with Controller(LOCKED, model=ScriptedModel([RIGHT]), store=":memory:") as controller:
        run = await controller.start("It is me")
        events = [event async for event in controller.events(run.id)]
    worked = replace(LOCKED.phases[0], examples=[("It is me", RIGHT, "Verified.")])
    workflow, options = {
        "examples": (LOCKED, {"examples": PIN}),
        "model": (LOCKED, {"guide": ScriptedModel([RIGHT])}),
        "own model": (replace(LOCKED, model=ScriptedModel([RIGHT])), {}),
        "run": (LOCKED, {"guide": run}),
        "events": (LOCKED, {"guide": events}),
        "worked": (replace(LOCKED, phases=[worked]), {}),
    }[source]
    assert check(workflow, settings=QUICK, **options).exits["front>done"]


@pytest.mark.parametrize(
    "fresh", [lambda: uuid.uuid4().hex, map("T-{}".format, itertools.count()).__next__]
)
def test_it_follows_an_id_that_differs_in_each_run_and_so_does_its_code(fresh):
    @tool(idempotent=True)
    async def reserve(ctx: Context[Shop]) -> str:
        ctx.state.ticket = fresh()
        return f"Reserved as {ctx.state.ticket}."

    @tool
    async def confirm(ctx: Context[Shop], ticket: str) -> None:
        if not ticket or ticket != ctx.state.ticket:
            raise BusinessError("No such reservation.")
        ctx.state.paid = True

    workflow = only(reserve, confirm)
    with pytest.raises(CheckFailed, match=r"id_from\('reserve', 0\)") as found:
        check(workflow, invariants=[lambda run: not run.state.paid], settings=QUICK)
    with pytest.raises(CheckFailed, match="does not hold"):
        exec(found.value.code, {"workflow": workflow})


def test_no_real_model_is_called():
    class Real(Model):
        calls = 0

        async def complete(self, request):
            Real.calls += 1

    @tool(shorten=10)
    async def wordy(ctx: Context[Shop]) -> str:
        ctx.state.paid = True
        return "long " * 100

    exits = [Exit("done", lambda s: s.paid, verify=Reviewer("Judge.", model=Real()))]
    work = Phase(
        "work", "W.", tools=[wordy], model=lambda _: Real(), summariser=Real(), exits=exits
    )
    assert check(flow(work, model=Real()), settings=QUICK).exits["work>done"] and not Real.calls
    with pytest.raises(ValueError, match="no real model"):
        check(SIMPLE, guide=OpenAIModel("any", "http://127.0.0.1:1/v1", api_key="none"))


def test_each_run_finds_its_fakes_afresh_and_they_end_up_used():
    bank, outside = Bank(), []

    @tool
    async def pay(ctx: Context[Shop]) -> None:
        if not ctx.state.paid:
            outside.append(await charge(ctx))

    fresh = [lambda _: len(bank.charges) <= 1, lambda _: len(outside) <= 1]
    check(only(pay), deps=bank, invariants=fresh, reset=outside.clear, settings=QUICK)
    assert bank.charges == [0]
    with pytest.raises(CheckFailed, match="does not hold"):
        check(only(pay), deps=Bank(), invariants=fresh[1:], settings=QUICK)


def test_a_fatal_error_and_a_pause_are_no_bugs():
    @tool
    def refuse(ctx: Context[Shop], hard: bool) -> None:
        if hard:
            raise FatalError("The account is closed.")
        ctx.state.paid = True

    assert check(only(refuse), settings=QUICK).exits["work>done"]


@pytest.mark.parametrize("work", ["thread", "blocking", "socket", "own loop"])
def test_virtual_time_waits_for_real_work(work):
    async def echo_late(reader, writer):
        await asyncio.to_thread(time.sleep, 0.05)
        writer.close()

    async def over_a_socket():
        async with await asyncio.start_server(echo_late, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            await reader.read()
            writer.close()

    async def in_a_thread():
        await asyncio.to_thread(time.sleep, 1.1)

    slow = {
        "thread": in_a_thread,
        "blocking": lambda: time.sleep(0.05),
        "socket": over_a_socket,
        "own loop": lambda: asyncio.run(asyncio.sleep(0.01)),
    }[work]
    with Simulation(only(tool(slow, name="slow", timeout=60), when=None)) as sim:
        sim.start("Hello")
        sim.reply(Call("slow"))
        assert [call.outcome for call in sim.run.calls] == ["ok"]


def test_a_sleep_costs_no_real_time_and_a_hang_times_out():
    @tool(idempotent=True, timeout=7200)
    async def nap(seconds: int) -> str:
        await asyncio.sleep(seconds)
        return "Awake."

    @tool(idempotent=True, timeout=2)
    async def hang() -> None:
        await asyncio.Event().wait()

    with Simulation(only(nap, hang)) as sim:
        sim.start("Hello")
        sim.reply(Call("nap", {"seconds": 1000}), Call("hang"))
        assert [call.outcome for call in sim.run.calls] == ["ok", "transient"]
        assert sim.run.usage.seconds == pytest.approx(1000, abs=1)


def test_a_person_resolves_an_unknown_outcome_truthfully():
    for after in True, False:
        bank = Bank()
        with Simulation(only(charge), deps=bank) as sim:
            sim.start("Hello")
            sim.fail("timeout", after=after)
            sim.reply(Call("charge"))
            assert (sim.run.pending[0].kind, len(bank.charges)) == ("outcome", after)
            sim.resolve()
            assert (sim.run.status, bank.charges) == ("completed", [0])


def test_the_workflow_s_own_deps_are_opened_and_a_failure_to_is_reported():
    @asynccontextmanager
    async def opened(options, owner):
        yield await asyncio.to_thread(Bank, options["charges"])

    workflow = only(charge, deps=opened)
    assert check(workflow, options={"charges": []}, settings=QUICK).tools["charge"]
    with pytest.raises(CheckFailed, match="deps could not be opened"):
        check(workflow, settings=QUICK)


def test_it_warns_of_a_phase_with_more_than_seven_tools():
    tools = [replace(charge, name=f"charge_{number}") for number in range(8)]
    with pytest.warns(UserWarning, match="work has 8 tools"):
        check(only(*tools), settings=QUICK)


def test_a_failure_tells_a_story_and_its_code_repeats_the_caller_s_own_arguments():
    with pytest.raises(AssertionError) as found:
        check(SIMPLE, deps=Bank(), invariants=[at_most_once("charge")], settings=QUICK)
    failure = found.value
    assert "The model calls charge(), charge()." in failure.story
    assert failure.code.splitlines()[3:] == [
        "with Simulation(SIMPLE, deps=Bank(), invariants=[at_most_once('charge')]) as sim:",
        f"    sim.{failure.steps[0]}",
        "    sim.reply(Call('set_amount'))",
        "    sim.reply(Call('charge'), Call('charge'))",
    ]
    with pytest.raises(CheckFailed):
        exec(failure.code, dict(globals()))
    assert "done" in failure.diagram() and failure.story in str(pickle.loads(pickle.dumps(failure)))


def never_failed(run):
    return run.status != "failed"


@pytest.mark.slow
def test_hypothesis_s_seed_and_database_work():
    def report(seed):
        return str(check(SIMPLE, seed=seed, settings=settings(max_examples=12, database=None)))

    assert report(1) == report(1) != report(2)
    saved = settings(database=InMemoryExampleDatabase(), derandomize=False, max_examples=300)
    for each in saved, settings(saved, phases=[Stage.reuse]):
        with pytest.raises(CheckFailed, match="never failed"):
            check(SIMPLE, invariants=[never_failed], settings=each)


def test_users_add_rules_to_the_state_machine():
    bank = Bank()

    class WithFees(state_machine(SIMPLE, deps=bank)):
        @rule(fee=st.integers(1, 5))
        def the_bank_takes_a_fee(self, fee):
            bank.charges.append(-fee)

        @invariant()
        def only_a_paid_run_costs_a_fee(self):
            assert self.run.state.paid or min(bank.charges, default=0) >= 0

    with pytest.raises(AssertionError) as found:
        run_state_machine_as_test(
            WithFees,
            settings=settings(
                WithFees.TestCase.settings,
                database=None,
                derandomize=True,
                stateful_step_count=4,
                phases=[Stage.generate],
            ),
        )
    assert "the_bank_takes_a_fee(fee=" in "\n".join(found.value.__notes__)


class Needy(BaseModel):
    customer: str


@pytest.mark.parametrize(
    ("workflow", "options", "complaint"),
    [
        (SIMPLE, {"examples": {"chrage": [{}]}}, "no tool 'chrage'"),
        (SIMPLE, {"examples": {"charge": {}}}, "a list for each tool"),
        (SIMPLE, {"invariants": [at_most_once("chrage")]}, "no tool 'chrage'"),
        (SIMPLE, {"invariants": never_failed}, "a list of functions"),
        (SIMPLE, {"unreached": ["pay>dome"]}, "no exit 'pay>dome'"),
        (SIMPLE, {"guide": ["Hello"]}, "guide= takes"),
        (set_amount, {}, "A Workflow is needed"),
        (Workflow("needy", Needy, [Phase("a", exits=[Exit("done")])]), {}, "state="),
    ],
)
def test_bad_input_is_named(workflow, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        check(workflow, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a_guard_fails_on_an_empty_list", "two_exits_shadow_each_other"])
def test_stand_ins_find_bugs_in_guards(name):
    make, symptom = BUGS[name]
    with pytest.raises(CheckFailed, match=symptom):
        check(make(mended=False)[0], stand_ins=True, settings=QUICK)
    assert check(make(mended=True)[0], stand_ins=True, settings=QUICK).unchecked

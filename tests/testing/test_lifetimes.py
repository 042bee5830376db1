"""`check` beyond one run: children, follow-ups, migrations and stored runs."""

import subprocess
import sys
from dataclasses import replace

import coordinator
import pytest
from hypothesis import settings
from planted_bugs import PAY, Bank, Shop, charge, flow, ordering, verify

from phasegate.fsm import SyncController
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.testing import CheckFailed, Simulation, at_most_once, check
from phasegate.tools import BusinessError, Context, tool

pytestmark = pytest.mark.filterwarnings("ignore:shop")
QUICK = settings(max_examples=10, database=None, derandomize=True)
SIMPLE = flow(ordering(Exit("pay")), PAY)
CHILD = replace(SIMPLE, name="till")
PARENT = flow(
    Phase(
        "fan",
        tools=[CHILD.as_tool()],
        calls=lambda _: [Call("till", {"message": "a"}), Call("till", {"message": "b"})],
        exits=[Exit("done"), Exit("gave_up", exhausted=True)],
    )
)


def test_it_plays_a_tree_and_reports_the_child_s_exits():
    report = check(PARENT, deps=Bank(), unreached=["fan>gave_up"], settings=QUICK)
    assert report.exits["till/order>pay"] and report.exits["till/pay>done"]
    assert report.exits["fan>done"] and report.tools["charge"]
    assert f"×{report.exits['till/pay>done']}" in report.diagram("mermaid")


def test_invariants_see_the_calls_of_the_whole_tree():
    with pytest.raises(CheckFailed, match="at most once") as found:
        check(PARENT, invariants=[at_most_once("charge")], settings=QUICK)
    assert "[till " in found.value.story
    with pytest.raises(CheckFailed, match="at most once"):
        exec(found.value.code, dict(globals()))


@pytest.mark.parametrize("after", [False, True])
def test_a_crash_at_any_write_of_a_tree_charges_each_child_once(after):
    for write in range(1, 30):
        with Simulation(PARENT, deps=(bank := Bank())) as sim:
            sim.crash(write, after=after)
            sim.start("Go")
            for _ in range(8):
                sim.resolve()
                if sim.request:
                    sim.reply(Call("charge" if sim.request.phase == "pay" else "set_amount"))
            assert (sim.run.status, bank.charges) == ("completed", [1, 1]), write


@pytest.mark.slow
def test_the_coordinator_passes():
    examples = {"fill_in": [{"questions": ["Why?", "How?"]}]}
    report = check(coordinator.coordinator, examples=examples, settings=QUICK)
    assert all(report.exits.values()) and "worker/answer>done" in report.exits


def test_a_follow_up_finds_a_field_that_should_not_be_kept():
    def never_free(run):
        return run.status != "completed" or any(c.name == "charge" for c in run.calls)

    kept = replace(flow(replace(PAY, tools=[charge, verify])), keeps=["paid"])
    options = {"invariants": [never_free], "examples": {"verify": [{"pin": "4711"}]}}
    with pytest.raises(CheckFailed, match="A follow-up starts") as found:
        check(kept, settings=QUICK, **options)
    assert "sim.follow_up(" in found.value.code and "follow_ups=False" in str(found.value)
    assert "follow-up" in str(check(replace(kept, keeps=["tries"]), settings=QUICK, **options))


def test_a_follow_up_gets_the_given_state_but_for_what_it_keeps():
    kept = replace(SIMPLE, keeps=["amount"])
    with Simulation(kept, deps=Bank(), state={"kind": "gold", "amount": 7}) as sim:
        sim.start("Go")
        sim.reply(Call("set_amount"))
        sim.reply(Call("charge"))
        sim.follow_up("Again")
        assert (sim.run.state.kind, sim.run.state.amount) == ("gold", 1)


def in_cents(migrate):
    """Version 2, which counts in cents."""

    @tool(idempotent=True)
    async def set_amount(ctx: Context[Shop]) -> None:
        ctx.state.amount = 100

    order = Phase("order", "Take it.", tools=[set_amount], exits=[Exit("pay")])
    return flow(order, PAY, version=2, migrations={1: migrate})


def forgets(state, phase):
    return state, phase


def converts(state, phase):
    return state | {"amount": 100 * state["amount"]}, phase


def whole_dollars(run):
    return run.state.amount % 100 == 0


def test_a_migration_is_tried_at_any_moment_of_the_previous_version():
    options = {"previous": SIMPLE, "invariants": [whole_dollars], "settings": QUICK}
    with pytest.raises(CheckFailed, match="migrated to version 2") as found:
        check(in_cents(forgets), **options)
    assert "sim.upgrade()" in found.value.code
    assert "migrations in all" in str(check(in_cents(converts), **options))
    assert "the migrations" in check(in_cents(forgets), settings=QUICK).unchecked[0]


def test_a_deed_of_the_previous_version_is_named_and_not_blamed_on_the_new_one():
    @tool
    async def charge_once(ctx: Context[Shop]) -> None:
        ctx.state.paid or await charge(ctx)

    bank, pay = Bank(), replace(PAY, tools=[charge_once])
    mended = flow(ordering(Exit("pay")), pay, version=2, migrations={1: forgets})
    once = [lambda _: len(bank.charges) <= 1]
    report = check(mended, previous=SIMPLE, deps=bank, invariants=once, settings=QUICK)
    assert "the previous version went wrong by itself" in report.unchecked[0]


def test_what_only_the_previous_version_did_is_not_counted_as_covered():
    @tool(name="charge")
    async def broken(ctx: Context[Shop]) -> None:
        raise BusinessError("The bank is shut.")

    pay = replace(PAY, tools=[broken])
    shut = flow(ordering(Exit("pay")), pay, version=2, migrations={1: forgets})
    report = check(shut, previous=SIMPLE, deps=Bank(), unreached=True, settings=QUICK)
    assert report.tools["charge"] == 0


@pytest.mark.slow
def test_mutants_are_of_today_s_version_alone():
    options = {"invariants": [whole_dollars], "mutants": True, "settings": QUICK}
    today = in_cents(converts)
    assert check(today, previous=SIMPLE, **options).unnoticed == check(today, **options).unnoticed


def test_a_stored_message_with_files_and_no_words_is_replayed():
    model = ScriptedModel([Call("set_amount"), Call("charge")])
    with SyncController(SIMPLE, model=model, store=":memory:", deps=Bank()) as controller:
        run = controller.start("", files=[(b"One, please.", "text/plain")])
        events = [*controller.events(run.id)]
    assert check(SIMPLE, runs=[events], deps=Bank(), settings=QUICK).exits["pay>done"]


def stored(workflow, replies, folder):
    """A run as `phasegate show --json` exports it."""
    store = str(folder / "runs.db")
    with SyncController(workflow, model=ScriptedModel(replies), store=store) as controller:
        run = controller.start("Hello")
    main = "from phasegate.app.cli import main; main()"
    command = [sys.executable, "-c", main, "show", run.id, "--store", store]
    (file := folder / "run.json").write_bytes(subprocess.check_output([*command, "--json"]))
    return file


@pytest.mark.slow
def test_a_stored_run_opens_a_door_that_no_example_does(tmp_path):
    login = Phase("login", "Who?", tools=[verify], exits=[Exit("pay", lambda s: s.verified)])
    workflow = flow(login, PAY)
    file = stored(workflow, [Call("verify", {"pin": "4711"}), Call("charge")], tmp_path)
    with pytest.raises(CheckFailed, match="at most once"):
        check(workflow, runs=[file], invariants=[at_most_once("charge")], settings=QUICK)


@pytest.mark.slow
def test_a_stored_run_of_an_older_version_is_migrated_from_where_it_waited(tmp_path):
    old = flow(ordering(Exit("pay")), replace(PAY, tools=[replace(charge, approval=True)]))
    file = stored(old, [Call("set_amount"), Call("charge")], tmp_path)
    options = {"runs": [file], "invariants": [whole_dollars], "settings": QUICK}
    with pytest.raises(CheckFailed, match=r"sim.load\(0, "):
        check(in_cents(forgets), **options)
    assert check(in_cents(converts), **options).exits["pay>done"]

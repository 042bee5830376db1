"""A call runs with exactly the arguments that were approved, on every attempt."""

import dataclasses
import json
import math
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from itertools import count
from typing import Annotated, Any
from uuid import uuid4

import pytest
from flows import DONE, FINISH, Clock, flow, journal, phase, play, playing, results, single
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from phasegate.fsm import CommandError, assert_replays
from phasegate.fsm.audit.export import export
from phasegate.models import Call
from phasegate.phases import Exit
from phasegate.tools import TransientError, tool


def new_id():
    return uuid4().hex


class Payment(BaseModel):
    payee: Annotated[str, AfterValidator(lambda name: name + "!")]
    reference: str = Field(default_factory=new_id)
    tags: set[str] = {"a", "b", "c"}


@dataclasses.dataclass
class Line:
    reference: str = dataclasses.field(default_factory=new_id)


PAY = Call("pay", {"payment": {"payee": "Ann"}, "lines": [{}, {}]})


def paying(ran, failures=0, **options):
    def pay(
        payment: Payment,
        lines: list[Line],
        batch: Annotated[str, Field(default_factory=new_id, alias="in")],
        note: str | None = None,
    ):
        ran.append([payment.payee, payment.reference, *(line.reference for line in lines), batch])
        if len(ran) <= failures:
            raise TransientError("The reply was lost.")

    return single(tool(pay, **options))


async def test_defaults_that_are_made_anew_are_those_that_the_approver_saw(tmp_path):
    ran, store = [], tmp_path / "runs.db"
    run, _ = await play(paying(ran, approval=True), PAY, store=store)
    (pending,) = run.pending
    async with playing(paying(ran, approval=True), [FINISH], store) as c:
        assert (await c.resume(run.id)).pending == [pending]
        assert (await c.approve(run.id, pending.id)).status == "completed"
        assert [e.arguments for e in await journal(c, run.id, "called")] == ["", ""]
    assert ran[0][0] == "Ann!" and all(value in pending.description for value in ran[0])
    assert pending.call.arguments == PAY.arguments


async def test_a_retry_has_the_same_defaults():
    ran = []
    async with playing(paying(ran, failures=1), [PAY, PAY, FINISH]) as c:
        run = await c.start("Please")
        await c.resolve(run.id, run.pending[0].id, "retry")
    assert ran[0] == ran[1] != ran[2]


@pytest.mark.parametrize("again", [PAY, Call("pay", PAY.arguments.replace("Ann", " ann"))])
async def test_a_confirmed_call_is_not_run_again_for_having_new_defaults(again):
    ran, other = [], Call("pay", PAY.arguments.replace("Ann", "Bob"))
    async with playing(paying(ran, failures=1), [PAY, again, other, FINISH]) as c:
        run = await c.start("Please")
        await c.resolve(run.id, run.pending[0].id, "happened")
    assert [each[0] for each in ran] == ["Ann!", "Bob!"]
    assert "confirmed" in results(c.asked[2])[-1]


async def test_nor_if_its_default_has_changed_since():
    today, ran = ["Monday"], []

    def pay(day: Annotated[str, Field(default_factory=lambda: today[0])]):
        ran.append(day)
        raise TransientError("The reply was lost.")

    async with playing(single(pay), [Call("pay"), Call("pay"), FINISH]) as c:
        run = await c.start("Please")
        today[0] = "Tuesday"
        run = await c.resolve(run.id, run.pending[0].id, "happened")
    assert (run.status, ran) == ("completed", ["Monday"])


async def test_new_defaults_do_not_hide_a_loop():
    ran = []
    await play(paying(ran), *[PAY] * 5, FINISH)
    assert len(ran) == 3


async def test_a_validator_that_now_gives_another_value_does_not_change_the_call():
    rate, ran = [2], []

    @tool(approval=True)
    def pay(amount: Annotated[Decimal, AfterValidator(lambda dollars: dollars * rate[0])]):
        ran.append(amount)

    async with playing(single(pay), [Call("pay", {"amount": 10}), FINISH]) as c:
        run = await c.start("Please")
        rate[0] = 3
        await c.approve(run.id, run.pending[0].id)
    assert ran == [Decimal(20)] and type(ran[0]) is Decimal


async def test_arguments_that_cannot_be_put_back_need_another_approval():
    staff, ran = ["Ann"], []

    @tool(approval=True, describe=lambda state, args: f"mail after {state.count} others")
    def mail(to: Annotated[list[str], Field(default_factory=staff.copy)]):
        ran.append(to)

    async with playing(single(mail), [Call("mail"), FINISH]) as c:
        old = await c.start("Please")
        staff.append("Bob")
        run = await c.approve(old.id, old.pending[0].id)
        assert (await c.resume(run.id)).pending == run.pending and ran == []
        with pytest.raises(CommandError, match="Already approved"):
            await c.approve(old.id, old.pending[0].id)
        await c.approve(run.id, run.pending[0].id)
    assert ran == [["Ann", "Bob"]]


async def test_arguments_that_never_have_the_same_shape_cannot_be_approved():
    numbers = count()

    @tool(approval=True)
    def pay(parts: Annotated[list[int], Field(default_factory=lambda: [1] * next(numbers))]): ...

    run, _ = await play(single(pay), Call("pay"))
    assert (run.status, run.calls) == ("failed", []) and "another shape" in run.reason


async def test_an_approval_from_a_release_that_pinned_nothing_is_asked_for_again():
    ran = []
    async with playing(paying(ran, approval=True), [PAY, FINISH]) as c:
        run = await c.start("Please")
        stored = c.store._runs[run.id].journal.entries
        stored[-1] = json.dumps({**json.loads(stored[-1]), "arguments": ""})
        run = await c.approve(run.id, run.pending[0].id)
        assert (await c.resume(run.id)).pending == run.pending and ran == []
        await c.approve(run.id, run.pending[0].id)
    assert ran[0][1] in run.pending[0].description


class Change(BaseModel):
    name: str = ""
    active: bool = True
    stamp: str | datetime = Field(default_factory=datetime.now, validation_alias="at")


@pytest.mark.filterwarnings("ignore:Default value")
@pytest.mark.parametrize("approval", [False, True])
async def test_defaults_keep_their_types_and_stay_unset(approval):
    unset, ran = object(), []

    @tool(approval=approval)
    def update(
        change: Change,
        ids: Iterable[int],
        fee: float = 0,
        most: float = math.inf,
        note: Any = unset,
    ):
        ran.append((change.model_dump(exclude_unset=True), type(change.stamp), [*ids], most, note))

    call = Call("update", {"change": {"name": "Al"}, "ids": [1, 2]})
    async with playing(single(update), [call, FINISH]) as c:
        run = await c.start("Please")
        await (c.approve(run.id, run.pending[0].id) if approval else c.get(run.id))
    assert ran == [({"name": "Al"}, datetime, [1, 2], math.inf, unset)]


async def test_a_call_that_is_confirmed_after_the_run_moved_on_does_not_run_there():
    ran, clock = [], Clock()
    pay = paying(ran, failures=1).phases[0].tools[0]
    first = phase("first", pay, exits=[DONE, Exit("second", after=60)])
    workflow = flow(first, phase("second", pay, asks_user=True))
    async with playing(workflow, [PAY, "Well?", PAY, FINISH], clock=clock) as c:
        run = await c.start("Please")
        clock.now += 60
        await c.resolve(run.id, (await c.drive(run.id)).pending[-1].id, "happened")
        assert (await c.send(run.id, "Go on")).status == "completed" and len(ran) == 1


async def test_a_secret_default_stays_out_of_the_journal_and_an_export_replays(tmp_path):
    ran, default = [], SecretStr("a default key")

    @tool(approval=True)
    def pay(
        card: SecretStr,
        pin: Annotated[str, Field(json_schema_extra={"writeOnly": True})],
        key: SecretStr = default,
        tries: Annotated[int, Field(ge=1)] = 0,
    ):
        ran.append((card.get_secret_value(), key.get_secret_value(), tries))

    call = Call("pay", {"card": "4111111111111111", "pin": "open sesame"})
    async with playing(single(pay), [call, FINISH]) as c:
        run = await c.start("Please")
        await c.approve(run.id, run.pending[0].id)
        assert "a default key" not in "".join(await c.store.read(run.id))
        exported = json.dumps(export(run.id, await journal(c, run.id)))
    assert ran == [("4111111111111111", "a default key", 0)]
    assert "4111" not in exported and "sesame" not in exported
    (tmp_path / "run.json").write_text(exported)
    assert_replays(c.workflow, tmp_path / "run.json")

import json
import random
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from bank import RAN, Account, bank, banked, pay, reworded, stricter, workflow
from flows import DONE, FINISH, Clock, Job, finish, flow, noting, phase, playing
from pydantic import BaseModel

from phasegate.fsm import Workflow, assert_replays
from phasegate.fsm.audit.export import export
from phasegate.fsm.audit.replay import replayed
from phasegate.models import Call, ContextOverflow, ModelError, Reply
from phasegate.phases import Budget, Exit, Phase, Reviewer
from phasegate.tools import Context, tool


@pytest.fixture
async def saved(tmp_path):
    run, events, _ = await banked()
    (tmp_path / "run.json").write_text(json.dumps(export(run.id, events)))
    return tmp_path / "run.json"


async def recorded(controller, run):
    return run.id, [event async for event in controller.events(run.id)]


def test_an_export_replays_with_no_model_tool_or_deps(saved):
    @asynccontextmanager
    async def deps(options, owner):
        yield RAN.append("deps")

    RAN.clear()
    assert_replays(bank(deps=deps), saved, strict=True)
    assert not RAN


class Wider(Account):
    note: str = ""


@pytest.mark.parametrize(
    "today, expected",
    [
        (stricter, r"step 2, in identify\n  recorded: moves to pay.*\n  today: +asks the model"),
        (bank(tools=[]), r"step 3, in pay\n.*waiting \(approval\).*\n.*refuses pay"),
        (bank(tools=[replace(pay, approval=False)]), r"step 3, in pay\n.*\n.*runs pay"),
        (bank(budget=Budget(steps=2)), r"step 3, in pay\n.*asks the model\n.*paused \(budget\)"),
        (bank(invariants=[lambda s: not s.paid]), r"step 3.*\n.*\n.*invariant 'not paid'"),
        (bank(exits=[Exit("gave_up", when=lambda s: 1 / 0)]), r"(?s)step 2.*ZeroDivisionError"),
        (bank(version=2), r"(?s)step 0.*no migration from version 1"),
    ],
)
def test_the_first_step_that_differs_is_named(saved, today, expected):
    with pytest.raises(AssertionError, match=expected):
        assert_replays(today, saved)


def test_wording_and_new_fields_fail_only_a_strict_replay(saved):
    for today, change in [
        (reworded, r"prompt: Pay, please\."),
        (bank(state=Wider), "view: .*note"),
    ]:
        assert_replays(today, saved)
        with pytest.raises(AssertionError, match=change):
            assert_replays(today, saved, strict=True)


async def test_another_output_differs():
    run, events, _ = await banked()
    result = await replayed(bank(output=lambda s: {"left": s.balance}), run.id, events)
    assert (result.difference.step, result.difference.today) == (3, 'output: {"left":100}')


async def test_a_run_replays_through_a_migration():
    class Task(BaseModel):
        over: bool = False

    async with playing(flow(phase("a", exits=[Exit("b")]), phase("b")), [noting(1), FINISH]) as c:
        run = await recorded(c, await c.start("Please"))
    phases = [phase("a", exits=[Exit("c")]), phase("c", exits=[Exit("done", lambda s: s.over)])]
    migrations = {1: lambda state, at: ({"over": state["finished"]}, at.replace("b", "c"))}
    today = Workflow("job", Task, phases, version=2, migrations=migrations)
    assert (await replayed(today, *run)).difference is None
    renamed = flow(phase("c"))
    assert "no phase 'a'" in (await replayed(renamed, *run)).difference.today


def test_files_as_people_save_them(saved):
    document = json.loads(saved.read_text())
    for encoding in ("utf-8-sig", "utf-16"):
        saved.write_text(json.dumps(document, indent=1).replace("\n", "\r\n"), encoding)
        assert_replays(workflow, saved)
    with pytest.raises(ValueError, match="is of 'bank', not 'job'"):
        assert_replays(flow(), saved)
    events = document["events"]
    for broken in ["", "[]", "{}", *({**document, "events": e} for e in ([], events[1:], [7]))]:
        saved.write_text(broken if isinstance(broken, str) else json.dumps(broken))
        with pytest.raises(ValueError, match=r"run\.json"):
            assert_replays(workflow, saved)


@tool
def risky(ctx: Context[Job], fail: bool) -> str:
    ctx.state.count += 1
    return "long " * 1000 * (1 // (not fail))


@tool(idempotent=True)
def count(ctx: Context[Job], by: int) -> int:
    ctx.state.count += by
    return ctx.state.count


BUSY = flow(
    phase(
        "work",
        risky,
        count,
        tool(finish.fn, name="guarded", approval=True),
        asks_user=True,
        budget=Budget(steps=6),
        exits=[
            Exit("check", offer="Check.", verify=Reviewer("Judge."), rounds=1),
            Exit("check", exhausted=True),
            Exit("check", signal="payment"),
            Exit("gave_up", after=60),
        ],
    ),
    Phase(
        "check",
        tools=[count],
        calls=lambda s: [Call("count", {"by": 1})],
        resets=["notes"],
        exits=[DONE, Exit("work")],
    ),
    budget=Budget(steps=14),
)


@pytest.mark.parametrize("seed", range(25))
async def test_any_run_replays_the_same_through_its_own_workflow(seed):
    dice, clock = random.Random(seed), Clock()
    calls = [FINISH, noting(1), Call("guarded"), Call("go_to_check"), Call("nope"), Call("note")]
    calls += [Call("count", {"by": n}) for n in (1, 2)]
    calls += [Call("risky", {"fail": fail}) for fail in (True, False)]

    def answer(request):
        if request.purpose == "verify":
            return Call("verdict", {"ok": dice.random() < 0.5, "reasons": []})
        others = ["Well?", ModelError("down"), ContextOverflow("full"), Reply("x", cut_off=True)]
        return (
            dice.sample(calls, dice.randint(1, 3)) if dice.random() < 0.8 else dice.choice(others)
        )

    async with playing(BUSY, answer, clock=clock) as c:
        run = await c.start("Please")
        for _ in range(8):
            if run.status not in ("waiting", "paused"):
                break
            run = await dice.choice(commands(c, run, clock))()
        result = await replayed(BUSY, *await recorded(c, run))
    assert (result.failure(strict=True), result.steps) == (None, run.usage.steps)


def commands(c, run, clock):
    def later():
        clock.now += 100
        return c.drive(run.id)

    found = [lambda: c.send(run.id, "More"), lambda: c.resume(run.id, Budget(steps=20)), later]
    found += [lambda: c.signal(run.id, "payment", {"a": 1}), lambda: c.fork(run.id, 0)]
    for p in run.pending[:1]:
        if p.kind == "outcome":
            found += [lambda p=p: c.resolve(run.id, p.id, "happened", state={"count": 9})] * 5
        elif p.kind in ("approval", "review"):
            found += [lambda p=p: c.approve(run.id, p.id), lambda p=p: c.reject(run.id, p.id)] * 3
    return [*found, *found, lambda: c.cancel(run.id)]

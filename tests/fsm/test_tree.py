"""Child runs: results, people's decisions, budgets, limits and the end of a tree."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import BaseModel, SecretStr, create_model
from trees import Job, Work, World, boss, chief, do_as_told, finish, keep, stored, worker

from phasegate.fsm import CommandError, Controller, Hooks, UnknownRun, Workflow, WorkflowError
from phasegate.fsm.audit.preflight import findings
from phasegate.fsm.audit.replay import replayed
from phasegate.fsm.runtime import family
from phasegate.fsm.runtime.family import read_tree
from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.fsm.tree import legs
from phasegate.models import Call, ModelError, Reply, ScriptedModel, Usage
from phasegate.phases import Budget, Exit, Phase
from phasegate.store import open_store
from phasegate.store.contract.steps import eventually
from phasegate.store.memory import MemoryStore
from phasegate.tools import Context, tool


class Clock:
    ahead = 0

    def __call__(self):
        return time.time() + self.ahead


@pytest.fixture
def world():
    return World()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def on(world, clock):
    """Each call gives a new controller on the same store, as another process would have."""
    store, made = MemoryStore(clock=clock), []

    def controller(workflow, **options):
        made.append(Controller(workflow, store=store, clock=clock, **{"deps": world} | options))
        return made[-1]

    yield controller
    for each in made:
        await each.aclose(0)


def children(run):
    return [call.child for call in run.calls if call.child]


def led(script, child=None, then=keep, **options):
    """A parent whose model follows a script, and answers at the end."""
    hand = (child or worker()).as_tool("Hand it on.", then=then)
    lead = Phase("lead", "Lead.", tools=[hand], exits=[Exit("done", replied=True)])
    return Workflow("led", Job, [lead], model=ScriptedModel(script), **options)


def hand(*messages):
    return [Call("worker", {"message": each}) for each in messages]


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.005)


# Results.


@pytest.mark.parametrize("kind", ["memory", "sqlite", "redis", "postgres"])
async def test_a_tree_runs_waits_and_is_deleted_on_every_store(kind, request, tmp_path, world):
    urls = {"memory": ":memory:", "sqlite": str(tmp_path / "db")}
    store = open_store(urls.get(kind) or request.getfixturevalue(f"{kind}_url"))
    async with Controller(chief(), store=store, deps=world) as c:
        run = await c.start("a,pay 5;b", owner="ann")
    assert (run.status, [p.call.name for p in run.pending]) == ("waiting", ["pay"])
    assert await store.due("chief") == await store.due("chief (children)") == []
    async with Controller(chief(), store=store, deps=world) as c:
        run = await c.approve(run.id, run.pending[0].id, owner="ann")
        assert (run.output, run.usage.steps) == ("A+paid 5+B", 9)
        assert [each.id for each in await c.runs()] == [run.id]
        assert [*(await stored(store)).values()] == ["completed"] * 6
        await c.delete(run.id)
    assert await stored(store) == {}
    await store.aclose()


async def test_children_work_side_by_side_and_change_the_state_in_call_order(on, world):
    def numbered(state, child):
        state.results.append(f"{len(state.results)} {child.state.result}")

    flow = led([hand("slow 0.05", "quick 0.01", "now"), "All done."], then=numbered)
    run = await on(flow).start("Go")
    assert (run.state.results, world.most_busy) == (["0 SLOW", "1 QUICK", "2 NOW"], 3)
    last = flow.model.requests[-1]
    assert [m.content[:4] for m in last.messages if m.role == "tool"] == ["SLOW", "QUIC", "NOW\n"]
    assert "inner traffic" not in repr(last.messages)
    assert [(t.name, [*t.parameters["properties"]]) for t in last.tools] == [
        ("worker", ["message"])
    ]


async def test_a_child_with_no_output_gives_its_message(on):
    answer = Phase("answer", "Answer.", exits=[Exit("done", replied=True)])
    flow = led([], Workflow("worker", phases=[answer]), then=None)
    model = ScriptedModel({"lead": [hand("Why?"), "Bye."], "answer": ["Because."]})
    await on(flow, model=model).start("Go")
    assert model.requests[-1].messages[-1].content == "Because."


async def test_a_child_that_gives_up_or_fails_is_a_result_and_the_others_are_kept(on):
    flow = led([hand("quit", "break", "fine", " "), "Partly done."])
    run = await on(flow).start("Go")
    gave_up, failed, _, blank = (m.content for m in flow.model.requests[-1].messages[-4:])
    assert gave_up.startswith("worker gave up (no way). I cannot.")
    assert failed.startswith("worker failed.") and "/secret" not in failed
    assert blank.startswith("Invalid argument message")
    assert (run.status, run.state.results) == ("completed", ["FINE"])
    assert [call.outcome for call in run.calls] == ["business", "business", "ok"]


async def test_a_second_visit_makes_a_new_child(on):
    again = Exit("fan", when=lambda s: len(s.results) < 2)
    run = await on(boss(exits=[again])).start("a")
    assert run.output == "A+A" and len({*children(run)}) == 2


async def test_concurrency_bounds_the_children_at_work(on, world):
    run = await on(boss(concurrency=3)).start(",".join(f"w{n} 0.01" for n in range(10)))
    assert (len(run.state.results), world.most_busy) == (10, 3)


async def test_a_child_has_what_it_does_not_name_from_its_parent(on, world):
    seen, own = [], World()

    class Watch(Hooks):
        async def around_call(self, ctx, call, proceed):
            seen.append((call.name, ctx.owner))
            return await super().around_call(ctx, call, proceed)

    model = ScriptedModel(do_as_told)
    await on(boss(worker(model=None), hooks=Watch()), model=model).start("a", owner="ann")
    assert (seen, len(model.requests)) == ([("split", "ann"), ("finish", "ann")], 1)
    await on(boss(worker(deps=own, hooks=Hooks()), hooks=Watch()), model=model).start("a")
    assert (len(seen), len(model.requests), len(own.runs), len(world.runs)) == (3, 1, 1, 1)


async def test_a_child_may_come_from_deps_that_are_opened(on, world):
    @asynccontextmanager
    async def opened(options, owner):
        world.hand = worker(output=lambda s: options["mark"] + s.result).as_tool(then=keep)
        yield world

    flow = led([hand("pay 1"), "Done."], deps=opened)
    flow = replace(flow, phases=[replace(flow.phases[0], tools=lambda deps: [deps.hand])])
    run = await on(flow, deps=None).start("Go", options={"mark": "#"})
    run = await on(flow, deps=None).approve(run.id, run.pending[0].id)
    assert run.state.results == ["#paid 1"]


# People.


async def test_approvals_in_the_leaves_are_settled_through_the_root_in_any_order(on, world, clock):
    run = await on(chief()).start("pay 1,pay 2;pay 3")
    first, second, third = run.pending
    clock.ahead += 7 * 86400
    run = await on(chief()).approve(run.id, third.id, by="bo")
    assert (run.status, run.pending) == ("waiting", [first, second])
    with pytest.raises(CommandError, match="Already approved by bo"):
        await on(chief()).reject(run.id, third.id)
    c = on(chief())
    await asyncio.gather(c.approve(run.id, second.id), on(chief()).reject(run.id, first.id))
    assert (await c.get(run.id)).output == "paid 2+paid 3"
    assert [*world.paid.values()] == [1, 1]


async def test_an_approval_is_open_while_a_sibling_still_works(on, world):
    c = on(boss())
    run = await c.start("hang,pay 1", wait=False)
    while not run.pending:
        await asyncio.sleep(0.01)
        run = await c.get(run.id)
    assert run.status == "running" and [r.id for r in await c.runs(status="running")] == [run.id]
    await c.approve(run.id, run.pending[0].id, wait=False)
    await until(lambda: world.paid)
    world.go.set()
    assert (await c.wait(run.id)).output == "HANG+paid 1"


async def test_questions_come_one_at_a_time_and_each_answer_reaches_the_child_that_asked(on):
    run = await on(chief()).start("pay 1,ask city;ask day")
    assert [p.kind for p in run.pending] == ["question", "approval", "question"]
    assert run.message == "Which city?"
    approval = run.pending[1]
    run = await on(chief()).send(run.id, "Lyon")
    assert run.message == "Which day?"
    run = await on(chief()).send(run.id, "Friday")
    assert run.pending == [approval]
    run = await on(chief()).approve(run.id, approval.id)
    assert run.output == "paid 1+LYON+FRIDAY"
    said = ["Which city?", "Lyon", "Which day?", "Friday"]
    assert [line["content"] for line in run.conversation[1:]] == said


async def test_an_answer_to_a_child_costs_the_parents_model_no_turn(on):
    flow = led([hand("ask city"), "Done."])
    run = await on(flow).start("Go")
    run = await on(flow).send(run.id, "Lyon", files=[(b"%PDF-1.4", "application/pdf")])
    assert (run.status, len(flow.model.requests)) == ("completed", 2)
    (child,) = children(run)
    assert await on(flow).file(child, run.files[0].digest) == b"%PDF-1.4"


async def test_a_message_that_answers_no_question_voids_a_childs_approval(on, world):
    c = on(chief())
    old = await c.start("pay 100")
    await c.send(old.id, "pay 5", wait=False)
    with pytest.raises(CommandError, match="customer wrote"):
        await c.approve(old.id, old.pending[0].id)
    run = await c.wait(old.id)
    assert run.pending[0].call.arguments.endswith("5}") and not world.paid


async def test_an_unknown_outcome_is_resolved_with_the_childs_own_fields(on, world):
    run = await on(chief()).start("wire 13")
    (lost,) = run.pending
    assert (lost.kind, lost.call.name) == ("outcome", "wire")
    with pytest.raises(ValueError, match="results"):
        await on(chief()).resolve(run.id, lost.id, "happened", state={"results": []})
    run = await on(chief()).resolve(run.id, lost.id, "happened", state={"result": "sent"})
    assert (run.output, [*world.paid.values()]) == ("sent", [1])


async def test_a_review_in_a_child_is_settled_through_the_parent(on):
    picky = Exit("done", when=lambda s: s.result != "", verify=lambda s: "Not good.")
    calls = iter(Call("finish", {"text": f"try{n}"}) for n in range(9))
    phases = [Phase("work", "Do.", tools=[finish], exits=[picky])]
    flow = boss(Workflow("worker", Work, phases, output=lambda s: s.result))
    run = await on(flow, model=ScriptedModel(calls)).start("a")
    assert [p.kind for p in run.pending] == ["review"]
    assert (await on(flow).approve(run.id, run.pending[0].id)).output.startswith("TRY")


async def test_a_signal_goes_to_the_child_that_it_names_or_else_the_first_that_waits(on):
    c = on(chief())
    run = await c.start("bill 1,bill 2;ask")
    first, second = children(await c.get(children(run)[0]))
    await c.signal(second, "receipt", "two", key="k")
    await c.signal(run.id, "receipt", "one")
    await c.signal(run.id, "receipt", "early")
    with pytest.raises(CommandError, match="has ended"):
        await c.signal(first, "receipt", "late")
    assert (await c.send(run.id, "bill")).output == "one+two+early"


async def test_a_childs_timer_wakes_the_tree(on, clock):
    c = on(chief())
    run = await c.start("bill,a")
    assert await c.sweep() == []
    clock.ahead += 3601
    assert await c.sweep() == [run.id]
    assert (await c.wait(run.id)).output == "A"


@pytest.mark.parametrize("to", ["gave_up", "plan"])
async def test_a_parent_that_leaves_its_phase_cancels_the_children_that_wait(on, clock, to):
    c = on(chief(exits=[Exit(to, after=60)]))
    old = await c.start("pay 1;a")
    clock.ahead += 61
    with pytest.raises(CommandError, match="expired"):
        await c.approve(old.id, old.pending[0].id)
    run = await c.drive(old.id)
    assert run.path[2] == to and old.pending[0] not in run.pending
    below = [s for id, s in (await stored(c.store)).items() if id.startswith(children(old)[0])]
    assert below == ["cancelled"] * 2
    assert [call.outcome for call in run.calls[1:3]] == ["business", "ok"]
    assert await c.store.due("chief") == await c.store.due("chief (children)") == []


async def test_a_waiting_child_can_be_corrected_or_cancelled_by_its_own_id(on):
    c = on(boss())
    run = await c.start("ask a,ask b")
    first, second = children(run)
    assert (await c.cancel(first)).status == "cancelled"
    assert (await c.wait(run.id)).message.endswith("Which b?")
    assert (await c.correct(second, {"result": "fixed"})).output == "fixed"


async def test_a_cancelled_grandchild_is_a_result_that_reaches_the_root(on):
    c = on(boss(chief(), "top", "/", budget=Budget(steps=100)))
    run = await c.start("a,pay 1;pay 2")
    first, second = run.pending
    leaf = f"{run.id}-{first.id.partition('-approval')[0]}"
    assert (await c.cancel(leaf)).status == "cancelled"
    run = await c.wait(run.id)
    assert (run.status, run.pending) == ("waiting", [second])
    assert (await c.approve(run.id, second.id)).output == "A+paid 2"


async def test_resume_takes_up_a_cancel_from_a_process_with_no_workflow(on):
    c = on(chief())
    run = await c.start("a,pay 1")
    await StoredRuns(c.store).cancel(f"{children(run)[0]}-2.1")
    assert (await c.resume(run.id)).output == "A"


async def test_a_signal_that_came_in_time_beats_the_childs_timer(on, clock):
    async def nobody(run_id): ...

    run = await on(chief()).start("bill")
    await on(chief(), wake=nobody).signal(run.id, "receipt", "in time", wait=False)
    clock.ahead += 3601
    assert (await on(chief()).drive(run.id)).output == "in time"


async def test_a_signal_reaches_a_child_while_its_sibling_works(on, world):
    c = on(boss())
    run = await c.start("hang,bill", wait=False)
    await c.signal(run.id, "receipt", "paid", wait=False)
    await eventually(lambda: c.store.listings(status="completed"))
    world.go.set()
    assert (await c.wait(run.id)).output == "HANG+paid"


async def test_a_parent_that_stops_waiting_keeps_the_results_that_are_in(on, clock):
    c = on(boss(exits=[Exit("done", after=60)]))
    run = await c.start("pay 1,a,ask,b")
    clock.ahead += 61
    run = await c.drive(run.id)
    assert (run.status, run.output) == ("completed", "A+B")
    journals = await read_tree(c.store, run.id)
    assert not (await replayed(c.workflow, run.id, journals.pop(run.id), journals)).difference


async def test_a_call_of_a_child_can_itself_need_approval(on, world):
    guarded = tool(worker().as_tool(then=keep), approval=True)
    flow = led([hand("a", "b"), "Done."])
    c = on(replace(flow, phases=[replace(flow.phases[0], tools=[guarded])]))
    run = await c.start("Go")
    assert (run.pending[0].call.name, children(run)) == ("worker", [])
    run = await c.approve(run.id, run.pending[0].id)
    assert (await c.approve(run.id, run.pending[0].id)).state.results == ["A", "B"]


async def test_on_rest_hears_of_the_trees_rests_only(on):
    heard = []

    class Tell(Hooks):
        def on_rest(self, run, key):
            heard.append((run.workflow, run.status, len(run.pending)))

    c = on(chief(hooks=Tell()))
    run = await c.start("pay 1;a")
    await c.approve(run.id, run.pending[0].id)
    await until(lambda: len(heard) > 1)
    assert heard == [("chief", "waiting", 1), ("chief", "completed", 0)]


async def test_only_the_parents_owner_reaches_a_child(on):
    c = on(boss())
    run = await c.start("pay 1", owner="ann")
    (child,) = children(run)
    assert isinstance((await c.get(child, owner="ann")).state, Work)
    for reach in c.get, c.cancel, c.resume, c.delete:
        with pytest.raises(UnknownRun):
            await reach(child, owner="eve")
    for refused in c.delete(child), c.fork(child, 0), c.start("More", after=child):
        with pytest.raises(CommandError, match=run.id):
            await refused
    # A controller of the child's own workflow has other deps, and knows no parent.
    assert await on(worker()).runs() == await on(worker()).sweep() == []
    with pytest.raises(CommandError, match="part of a run of the workflow 'boss'"):
        await on(worker()).resume(child)


async def test_a_childs_secret_is_masked_in_the_parent(on):
    @tool(approval=True)
    def log_in(password: SecretStr): ...

    phases = [Phase("in", "Log in.", tools=[log_in], asks_user=True, exits=[Exit("done")])]
    model = ScriptedModel(["Password?", Call("log_in", {"password": "hunter2hunter2"})])
    c = on(boss(Workflow("worker", phases=phases, model=model)))
    run = await c.send((await c.start("a")).id, "hunter2hunter2")
    onlooker = await StoredRuns(c.store).get(run.id)
    assert "hunter2" not in f"{run.pending} {run.reason} {onlooker.conversation}"


# Budgets and limits.


async def test_children_never_take_more_steps_than_the_parent_has(on):
    c = on(chief(budget=Budget(steps=20)))
    run = await c.start("steps 9,steps 8;steps 7,steps 1")
    assert (run.status, run.usage.steps) == ("paused", 20)
    assert "20 of 20 steps" in run.reason
    run = await c.resume(run.id, Budget(steps=31))  # Just enough, so no share may be wasted.
    assert (run.status, run.usage.steps) == ("completed", 31)


async def test_tokens_and_cost_add_up_and_bind(on):
    def dear(request):
        return Reply(calls=(do_as_told(request),), usage=Usage(input_tokens=100))

    flow = boss(worker(model=ScriptedModel(dear, price=(1000, 0))), budget=Budget(cost=0.55))
    run = await on(flow).start("steps 9,steps 8")
    assert run.status == "paused" and run.usage.tokens in (600, 700)
    run = await on(flow).resume(run.id, Budget(cost=5))
    assert (run.usage.tokens, run.usage.cost) == (1700, pytest.approx(1.7))
    with pytest.raises(WorkflowError, match="no price"):
        on(boss(budget=Budget(cost=1)))


async def test_a_child_that_spends_the_last_token_still_gives_its_result(on):
    model = ScriptedModel(lambda _: Reply("Here.", usage=Usage(input_tokens=100)))
    phases = [Phase("answer", "Answer.", exits=[Exit("done", replied=True)])]
    child = Workflow("worker", Work, phases, model=model, output=lambda s: "x")
    run = await on(boss(child, budget=Budget(steps=9, tokens=150))).start("a,b")
    assert (run.status, run.output, run.usage.tokens) == ("completed", "x+x", 200)


async def test_time_side_by_side_counts_once_and_a_limit_stops_the_children(on):
    run = await on(boss()).start(",".join(f"w{n} 0.1" for n in range(8)))
    below = [(await on(boss()).get(each)).usage.seconds for each in children(run)]
    assert max(below) <= run.usage.seconds < sum(below)
    run = await on(boss(budget=Budget(seconds=0.1))).start("hang")
    assert run.status == "paused" and "seconds" in run.reason


async def test_a_paused_child_pauses_the_tree_and_resume_reaches_it(on):
    c = on(boss(boss(worker(budget=Budget(steps=2))), "chief", ";"))
    run = await c.start("steps 4,a")
    assert run.status == "paused" and "2 of 2 steps" in run.reason and "limit" in run.message
    assert (await c.resume(run.id, Budget(steps=4))).output == "STEPS+A"
    c = on(boss(worker(model=ScriptedModel([ModelError("down"), do_as_told]))))
    run = await c.start("a")
    assert run.status == "paused" and "down" in run.reason
    assert (await c.resume(run.id)).output == "A"


async def test_depth_and_width_are_refused_past_their_limits(on, monkeypatch):
    flow = worker()
    for _ in range(5):
        flow = boss(flow)
    assert (await on(flow).start("a")).output == "A"
    with pytest.raises(WorkflowError, match="at most 5 deep"):
        flow.as_tool()

    def again(request):
        last = request.messages[-1]
        return last.content if last.role == "tool" else Call("echo", {"message": "Again"})

    deeper = Phase(
        "go", "Go.", tools=lambda _: [echo.as_tool()], exits=[Exit("done", replied=True)]
    )
    echo = Workflow("echo", phases=[deeper], model=ScriptedModel(again))
    assert "at most 5 deep" in (await on(echo).start("Go")).message
    monkeypatch.setattr(legs, "WIDEST", 2)
    run = await on(boss()).start("a,b,c")
    assert (run.status, children(run)) == ("failed", [])
    assert "at most 2 child runs, and this one has 3" in run.reason


def test_mistakes_in_as_tool_are_named():
    class Needy(BaseModel):
        order: str

    with pytest.raises(WorkflowError, match="'order' has no default"):
        Workflow("w", Needy, [Phase("p", exits=[Exit("done")])]).as_tool()
    with pytest.raises(WorkflowError, match=r"function of \(state, child\)"):
        worker().as_tool(then=lambda state: None)
    with pytest.raises(WorkflowError, match="description must be text"):
        worker().as_tool(keep)
    for slip in worker(), worker().as_tool:
        with pytest.raises(WorkflowError, match=r"call its as_tool\(\)"):
            Phase("p", "Lead.", tools=[slip], exits=[Exit("done")])


# Ends.


@pytest.mark.parametrize("with_workflow", [True, False])
async def test_a_cancel_reaches_every_child_and_hides_no_payment(on, world, with_workflow):
    c = on(chief(concurrency=2))
    run = await c.start("hang,wire 99;pay 1,hang 2;never", wait=False)
    await until(lambda: world.paid and world.busy == 2)
    run = await (c if with_workflow else StoredRuns(c.store)).cancel(run.id, by="bo")
    assert [*(await stored(c.store)).values()] == ["cancelled"] * 7
    assert [(p.kind, p.call.name) for p in run.pending] == [("outcome", "wire")]
    assert (run.usage.steps, world.busy) == (10, 0)


async def test_a_close_stops_the_children_and_another_process_goes_on_at_once(on, world):
    c = on(chief())
    run = await c.start("hang,a", wait=False)
    await until(lambda: world.busy and len(world.runs) == 2)
    await c.aclose(0)
    assert world.busy == 0 and f"{run.id}-2.0-2.0" in await c.store.due("chief (children)")
    world.go.set()
    assert (await on(chief()).resume(run.id)).output == "HANG+A"


async def test_a_tool_is_refused_while_an_ended_child_of_it_has_an_unknown_outcome(on):
    flow = led([hand("wire 13"), hand("wire 1"), ModelError("down"), hand("a"), "Done."])
    c = on(flow)
    run = await c.start("Go")
    await c.cancel(children(run)[0])
    run = await c.wait(run.id)
    assert "outcome of an earlier call is unknown" in flow.model.requests[-1].messages[-1].content
    await c.resolve(run.id, run.pending[0].id, "happened")
    run = await c.resume(run.id)
    assert (run.state.results, run.pending) == (["A"], [])


async def test_a_failing_parent_cancels_its_children(on):
    def broken(state, child):
        raise KeyError("oops")

    flow = led([hand("a", "pay 1")], then=broken)
    c = on(flow)
    run = await c.start("Go")
    assert (run.status, run.pending) == ("failed", []) and "oops" in run.reason
    assert sorted((await stored(c.store)).values()) == ["cancelled", "completed", "failed"]
    assert await c.purge(timedelta(seconds=-5)) == 1


async def test_a_child_that_completed_is_never_recorded_as_not_run(on):
    def broken(state, child):
        if child.output == "SLOW":
            raise KeyError("oops")

    run = await on(led([hand("slow 0.05", "wire 1")], then=broken)).start("Go")
    assert (run.status, [call.outcome for call in run.calls]) == ("failed", ["fatal", "ok"])


async def test_a_tree_that_is_deleted_at_any_moment_leaves_nothing(world):
    class Slow(MemoryStore):
        async def create(self, *args):
            for _ in range(5):
                await asyncio.sleep(0)
            return await super().create(*args)

        async def delete(self, run_id):
            await asyncio.sleep(0)
            return await super().delete(run_id)

    flow = chief(concurrency=1)
    for moment in range(0, 160, 4):
        async with Controller(flow, store=Slow(), deps=world) as c:
            run = await c.start("a,b;c;d", wait=False)
            for _ in range(moment):
                await asyncio.sleep(0)
            await c.delete(run.id)
            await c.dispatcher.scheduler.finish(run.id)
            assert await stored(c.store) == {}, moment
            await c.aclose(0)


async def test_purge_takes_whole_trees_and_no_child_of_a_live_one(on, clock):
    c = on(chief())
    await c.start("a,b;c")
    live = await c.start("pay 1;d")
    clock.ahead += 100
    assert await c.purge(timedelta(seconds=50)) == 1
    assert [id.startswith(live.id) for id in await stored(c.store)] == [True] * 5
    assert (await c.approve(live.id, live.pending[0].id)).output == "paid 1+D"


async def test_a_later_run_with_the_same_key_adopts_no_child_of_the_first(on, clock):
    c = on(boss())
    await c.store.delete((await c.start("a", key="k")).id)
    clock.ahead += 1
    assert (await c.start("b", key="k")).output == "B"


async def test_a_child_that_has_gone_is_a_result(on):
    c = on(boss())
    run = await c.start("ask,a")
    await c.store.delete(children(run)[0])
    assert (await c.resume(run.id)).status == "waiting"
    with pytest.raises(CommandError, match="ended before"):
        await c.send(run.id, "Lyon")
    assert (await c.get(run.id)).output == "A"


# New code, and forks.


class Renamed(BaseModel):
    answer: str = ""


@tool(idempotent=True, name="finish")
async def finish_anew(ctx: Context[Renamed], text: str, sleep: float) -> None:
    ctx.state.answer = text


def renamed(**options):
    phases = [Phase("labour", "Do.", tools=[finish_anew], exits=[Exit("done")])]
    usual = {"model": ScriptedModel(do_as_told), "output": lambda s: s.answer}
    return Workflow("worker", Renamed, phases, **usual, **options)


async def test_a_changed_child_migrates_or_is_refused_and_can_still_be_cancelled(on):
    run, other = [await on(boss()).start("ask,a") for _ in range(2)]
    with pytest.raises(CommandError, match="left as it was"):
        await on(boss(renamed())).send(run.id, "Lyon")
    assert await on(boss()).get(run.id) == run

    def migrate(state, phase):
        return {"answer": state["result"]}, "labour" if phase == "work" else phase

    new = boss(renamed(version=2, migrations={1: migrate}))
    assert (await on(new).send(run.id, "Lyon")).output == "Lyon+A"
    c = on(boss(renamed()))
    await c.cancel(other.id)
    assert (await stored(c.store))[children(other)[0]] == "cancelled"


@pytest.mark.parametrize("tree", [boss, lambda child: boss(boss(child), "chief", ";")])
async def test_a_result_that_new_code_cannot_read_is_refused_aloud(on, tree, monkeypatch):
    monkeypatch.setattr(family, "LOOK_SECONDS", 0)
    counted = create_model("Work", __base__=Work, result=(int, 0))
    old, new = on(tree(worker())), on(tree(replace(worker(), state=counted)))
    run = await old.start("ask,a")
    refused = [f.id async for f in findings(new.workflow, new.store) if f.verdict == "refused"]
    asker, ended = sorted(refused)
    await new.cancel(asker)
    with pytest.raises(CommandError, match=f"{ended} is left as it was"):
        await new.send(run.id, "Lyon")
    assert (await old.wait(run.id)).output == "A"


async def test_a_refusal_is_not_raised_once_another_process_has_finished_the_child(on, monkeypatch):
    monkeypatch.setattr(family, "LOOK_SECONDS", 3600)
    old, new = on(boss()), on(boss(renamed())).dispatcher
    run, other = await old.start("ask"), await old.start("a")
    queued = on(boss(), wake=asyncio.Queue().put)
    await queued.send(run.id, "Lyon", wait=False)
    await queued.drive(run.id)
    await new.scheduler.drive(child := children(run)[0])
    assert isinstance(new.scheduler.failure(child), CommandError)
    await new.family.rescue(await new.load(other.id))  # This look sees that the child is due.
    assert (await old.drive(child)).status == "completed"
    assert await new.family.rescue(await new.load(run.id))


async def test_a_fork_has_children_of_its_own_and_is_refused_in_their_midst(on, world):
    flow = led(lambda r: "Done." if r.messages[-1].role == "tool" else hand("wire 1", "steps 3"))
    c = on(flow)
    run = await c.start("Go")
    with pytest.raises(CommandError, match=r"children were at work.* one of: 0, 5"):
        await c.fork(run.id, 2)
    late, early = await c.fork(run.id, 5), await c.fork(run.id, 0)
    assert late.state.results == run.state.results
    assert [p.call.name for p in early.pending] == ["wire"] and len(world.paid) == 1
    await c.delete(late.id)
    assert {*children(run)} < (await stored(c.store)).keys()

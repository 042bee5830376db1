"""The check on forms, code's questions, replied exits, recall and repairs."""

from dataclasses import replace

import pytest
from hypothesis import find, settings
from planted_bugs import Trip, book

from phasegate.fsm import Workflow
from phasegate.fsm.decide import Decision
from phasegate.fsm.runtime.binding import Binding
from phasegate.models import Call
from phasegate.phases import Exit, Phase, repair
from phasegate.phases.decide import Await, next_turn, prompt
from phasegate.phases.events import Questioned
from phasegate.phases.fold.visit import Turn
from phasegate.testing import CheckFailed, Simulation, check, never_before, strategies
from phasegate.testing.generate.replies import REASONING

QUICK = settings(max_examples=10, database=None)
ASK = Phase(
    "ask",
    fills=["city", "nights"],
    question=lambda s: None if s.nights else "For how long?",
    exits=[Exit("book", lambda s: s.nights)],
)
BOOK = Phase("book", "Book it.", tools=[book], exits=[Exit("tell")])
TELL = Phase("tell", "Give the price.", sees_earlier=True, exits=[Exit("done", replied=True)])
TRIP = Workflow("trip", Trip, [ASK, BOOK, TELL])
FILL = Call("fill_in", {"nights": 2})


def travel(sim):
    sim.start("Hello")
    sim.reply(text="Let me see.")
    sim.send("Two nights")
    sim.reply(FILL)
    sim.reply(Call("book"))
    sim.reply(Call("book"))
    sim.reply(text="It costs", cut_off=True)
    sim.reply(text=f"<think>{REASONING}</think>300 a night.")


def test_a_lawful_run_passes():
    with Simulation(TRIP) as sim:
        travel(sim)
        assert (sim.run.status, sim.run.message) == ("completed", "300 a night.")


@pytest.mark.parametrize("stand_ins", [False, True])
def test_the_report_covers_them(stand_ins):
    rules = [never_before("book", "fill_in")]
    report = check(TRIP, settings=QUICK, seed=0, stand_ins=stand_ins, invariants=rules)
    assert all(report.exits.values()) and report.tools["fill_in"]
    assert "Questions, 1 of 1: ask" in str(report) and "Recalls, 1 of 1: tell" in str(report)


def test_each_form_takes_its_part_of_an_example():
    where = Phase("where", fills=["city"], exits=[Exit("ask", lambda s: s.city[::-1] == "olsO")])
    examples = {"fill_in": [{"city": "Oslo", "nights": 3}]}
    workflow = Workflow("trip", Trip, [where, replace(ASK, fills=["nights"]), BOOK, TELL])
    assert check(workflow, settings=QUICK, seed=0, examples=examples).exits["where>ask"]


def test_bad_replies_need_each_repair():
    quick = settings(max_examples=2000, phases=["generate"], database=None, derandomize=True)
    for kind in (
        lambda r: r.text.startswith("<tool_call>"),
        lambda r: r.text.startswith("<think>"),
        lambda r: any(call.arguments == '"{}"' for call in r.calls),
    ):
        assert kind(find(strategies.replies([book]), kind, settings=quick))


def any_reply_is_an_answer(patch):
    patch(Turn, "spoke", property(lambda turn: not turn.keys))


def the_answer_is_lost(patch):
    patch(Decision, "_farewell", lambda *_: "")


def code_asks_at_once(patch):
    def asking(scope):
        visit = scope.progress.visit
        return Questioned(text="For how long?") if visit.turn and not visit.question else None

    patch(next_turn, "_code_asks", asking)


def code_never_asks(patch):
    patch(next_turn, "_code_asks", lambda scope: None)


def private_text_is_shown(patch):
    code_never_asks(patch)
    patch(prompt, "is_private", lambda *_: False)
    patch(next_turn, "_awaited", lambda scope: Await() if scope.progress.visit.turn else None)


def recalled_tools_run(patch):
    real = Binding.scope.fget

    def scope(binding):
        scope = real(binding)
        if scope.phase.sees_earlier and scope.specs == ():
            scope.tools = binding.workflow.plan.phases["book"].toolbox(None)
        return scope

    patch(Binding, "scope", property(scope))


def reasoning_stays(patch):
    patch(repair, "without_reasoning", lambda text: text)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (any_reply_is_an_answer, "the model had not replied in text"),
        (the_answer_is_lost, "does not begin with the model's answer"),
        (code_asks_at_once, "code asked before the model had a turn"),
        (code_never_asks, "asked in code's place"),
        (private_text_is_shown, "text that came in place of a call"),
        (recalled_tools_run, "book, a tool of book, ran in tell"),
        (reasoning_stays, "shown the model's reasoning"),
    ],
)
def test_a_faulty_engine_is_caught(plant, symptom, monkeypatch):
    plant(monkeypatch.setattr)
    with pytest.raises(CheckFailed, match=symptom), Simulation(TRIP) as sim:
        travel(sim)

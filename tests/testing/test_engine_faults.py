"""The check catches faults in the engine itself, on a workflow that is correct."""

from dataclasses import replace

import pytest
from hypothesis import settings
from planted_bugs import charge, flow, set_amount, sign_off

from phasegate.fsm import commands, events, plan
from phasegate.fsm.decide import Decision
from phasegate.fsm.fold import Fold
from phasegate.fsm.runtime import dispatcher, lease
from phasegate.fsm.runtime.binding import Binding
from phasegate.fsm.runtime.driver import Driver
from phasegate.phases import Budget, Exit, Phase
from phasegate.phases import events as turn
from phasegate.phases.decide import gate
from phasegate.phases.fold.ledger import Ledger
from phasegate.phases.fold.transcript import Transcript
from phasegate.store.memory import MemoryStore
from phasegate.testing import CheckFailed, check

SETTINGS = settings(max_examples=100, database=None)
WORKFLOW = flow(
    Phase(
        "order",
        "Take the order.",
        tools=[set_amount],
        asks_user=True,
        resets=["amount"],
        budget=Budget(steps=3),
        exits=[
            Exit("pay", lambda s: s.amount > 1, verify=lambda s: s.amount != 2),
            Exit("gave_up", exhausted=True),
        ],
    ),
    Phase(
        "pay",
        "Charge.",
        tools=[sign_off, charge],
        exits=[Exit("done", lambda s: s.paid), Exit("order", offer="Change the order.")],
    ),
)
FAULTS = {}


def fault(symptom):
    def register(plant):
        FAULTS[plant.__name__] = plant, symptom

    return register


@fault("a tool of .*, ran in")
def the_gate_lets_any_phase_s_tool_through(patch):
    real = Binding.scope.fget

    def scope(binding):
        scope = real(binding)
        assert scope.specs
        scope.tools = {n: t for p in binding.workflow.phases for n, t in p.toolbox(None).items()}
        return scope

    patch(Binding, "scope", property(scope))


@fault("ran without approval")
def the_gate_asks_for_no_approval(patch):
    patch(gate, "next_approver", lambda *_: None)


@fault("ran without approval")
def a_rejection_counts_as_approval(patch):
    real = Fold.on_decided

    def on_decided(fold, event):
        approval = event.pending.startswith("approval")
        real(fold, replace(event, verdict="approve") if approval else event)

    patch(Fold, "on_decided", on_decided)


@fault("after another had taken the run")
def the_fence_is_off(patch):
    real = MemoryStore._append

    async def append(self, run_id, write, packed):
        length = len(await self._read(run_id, 0))
        return await real(self, run_id, replace(write, position=length), packed)

    patch(MemoryStore, "_held", lambda self, run_id, token: self._runs[run_id])
    patch(MemoryStore, "_append", append)


@fault("budget of 3 steps spent")
def the_budget_is_off_by_one(patch):
    real = Budget.spent

    def spent(budget, usage, **options):
        return real(budget, replace(usage, steps=usage.steps - 1), **options)

    patch(Budget, "spent", spent)


@fault("its guard was false")
def guards_are_ignored(patch):
    patch(plan, "_holds", lambda *_: True)


@fault("which no exit declares")
def a_move_goes_astray(patch):
    patch(plan.Plan, "move", lambda *_: "done")


@fault("not idempotent, ran twice")
def a_lost_call_is_run_again(patch):
    patch(Ledger, "lose", lambda _, call, *_a, **_k: setattr(call, "status", "new"))


@fault("request to the model is malformed")
def a_refused_call_gets_no_result(patch):
    real = Transcript.messages
    patch(Transcript, "messages", lambda t: [m for m in real(t) if "Not run" not in m.content])


@fault("stale amount")
def resets_are_skipped(patch):
    patch(Decision, "_resets", lambda *_: [])


@fault("neither its verifier nor a person")
def a_rejected_verdict_is_ignored(patch):
    patch(Decision, "_take", Decision._move)


@fault("after it had ended")
def an_end_is_not_final(patch):
    for module in commands, lease, dispatcher:
        patch(module, "FINAL", ())


@fault("journal does not (hold|replay)|guard was false")
def the_journal_loses_changes_of_state(patch):
    real = lease.encode

    def encode(event):
        return real(replace(event, patch=[]) if event.type == "returned" else event)

    patch(lease, "encode", encode)


@fault("before its start was journaled")
def a_call_starts_before_it_is_journaled(patch):
    real = lease.Lease.flush

    async def flush(self):
        if not any(isinstance(event, turn.Called) for event, _ in self._unwritten[-1:]):
            await real(self)

    patch(lease.Lease, "flush", flush)


@fault("does not come to rest")
def the_driver_waits_for_ever(patch):
    patch(Driver, "_collect", lambda _: None)


@fault("commands unread")
def messages_are_dropped(patch):
    real = lease.Lease.take_commands

    def take_commands(self, codec):
        kept = [command for command in self.inbox if not isinstance(command, events.Said)]
        self._consumed, self.inbox = self._consumed + len(self.inbox) - len(kept), kept
        real(self, codec)

    patch(lease.Lease, "take_commands", take_commands)


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught(name, monkeypatch):
    plant, symptom = FAULTS[name]
    plant(monkeypatch.setattr)
    with pytest.raises(CheckFailed, match=symptom):
        check(WORKFLOW, settings=SETTINGS, seed=0)


def test_the_sound_engine_passes():
    report = check(WORKFLOW, settings=settings(SETTINGS, max_examples=20), seed=0)
    assert all(report.exits.values())

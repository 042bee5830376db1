import socket

import pytest
from flows import DONE, Job, finish, flow, phase, play, single
from pydantic import BaseModel

from phasegate.fsm import Workflow, WorkflowError
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import tool


class Needy(BaseModel):
    name: str


class Live(BaseModel, arbitrary_types_allowed=True):
    link: socket.socket | None = None


@pytest.mark.parametrize(
    ("define", "told"),
    [
        (
            lambda: flow(phase("a", exits=[Exit("serch")]), phase("search")),
            "unknown phase 'serch'. Did you mean 'search'",
        ),
        (lambda: flow(phase("a"), phase("b")), "'b' is unreachable.*Add Exit"),
        (
            lambda: flow(phase("a", exits=[DONE, Exit("b")]), phase("b", exits=[])),
            "'b' has no way to an end",
        ),
        (lambda: flow(phase("a"), phase("a")), "duplicate phase name 'a'"),
        (lambda: flow(phase("done")), "is an end"),
        (lambda: single(finish), "'finish' is a duplicate"),
        (
            lambda: single(tool(finish.fn, name="go_to_done"), exits=[Exit("done", offer="x")]),
            "Rename that tool",
        ),
        (lambda: single(resets=["note"]), "Did you mean 'notes'"),
        (lambda: single(view=["note"]), "Did you mean 'notes'"),
        (lambda: flow(keeps=["nothing"]), "state lacks"),
        (lambda: Workflow("w", state=Needy, phases=[phase(resets=["name"])]), "no default"),
        (lambda: Workflow("w", state=Job(), phases=[phase()]), "not an instance"),
        (lambda: Workflow("w", state=Live, phases=[phase()]), "cannot be stored as JSON"),
        (lambda: Workflow("w", state=Job, phases=[]), "at least one phase"),
        (lambda: flow(budget=12), r"Budget\(steps"),
        (lambda: Budget(steps=-1), "0 or more"),
        (lambda: Phase("a", "Go.", tools=finish), "in a list"),
        (lambda: Phase("a", "Go.", exits=["done"]), r"exits=\[Exit"),
        (lambda: Exit("a", when="s.paid"), "a function"),
        (lambda: flow(output=Needy), "output= a plain function of one argument"),
        (lambda: flow(invariants=[lambda: True]), "invariants= a plain function of one argument"),
        (lambda: single(view=lambda s, deps: s), "view= a plain function of one argument"),
        (lambda: Exit("a", message=lambda: "Bye."), "message= a plain function of one argument"),
        (lambda: Exit("a", verify=lambda: None), "verify= one parameter"),
        (lambda: Exit("a", offer="x", signal="y"), "only one of"),
    ],
)
def test_a_wrong_workflow_fails_when_it_is_defined_and_says_how_to_mend_it(define, told):
    with pytest.raises(WorkflowError, match=told):
        define()


def test_the_machine_has_the_declared_moves_and_no_others():
    workflow = flow(
        phase("a", exits=[Exit("b")]), phase("b"), exits=[Exit("gave_up", offer="Quit.")]
    )
    moves = [(t.source, t.dest) for t in workflow.machine.get_transitions()]
    assert moves == [("a", "gave_up"), ("a", "b"), ("b", "gave_up"), ("b", "done")]


async def test_a_guard_that_raises_fails_the_run_and_keeps_the_state():
    run, _ = await play(single(exits=[Exit("done", when=lambda s: s.notes[0])]), Call("finish"))
    assert (run.status, run.state.finished) == ("failed", True) and "IndexError" in run.reason

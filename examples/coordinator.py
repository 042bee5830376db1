"""A coordinator splits a request, workers do the parts in parallel, and a verifier judges.

phasegate run examples/coordinator.py:coordinator "What is X, and how does Y work?" --model NAME
"""

from pydantic import BaseModel, Field

from phasegate.fsm import Run, Workflow
from phasegate.models import Call
from phasegate.phases import Budget, Exit, Phase, Reviewer

worker = Workflow(
    "worker",
    phases=[
        Phase(
            "answer",
            "Answer the question in one or two plain sentences. If you do not know, say so.",
            exits=[Exit("done", replied=True)],
        )
    ],
)


class Request(BaseModel):
    questions: list[str] = Field([], max_length=6, description="Each one whole, and different.")
    answers: list[str] = []


def keep(state: Request, child: Run) -> None:
    state.answers.append(child.message)


def joined(state: Request) -> str:
    return "\n\n".join(state.answers)


split = Phase(
    "split",
    "Split the request into separate questions, and give them all in one call of fill_in. A worker "
    "will see one question and nothing else. Do not answer them.",
    fills=["questions"],
    question=lambda s: None if s.questions else "What would you like to know?",
    exits=[Exit("work", when=lambda s: s.questions)],
)

# The reviewer sees the request and the answers, and nothing of how they were made. If it objects,
# the run waits for a person to accept or reject the work.
verifier = Reviewer("Accept the work only if each thing that the user asked has an answer.")

# Code makes the calls of this turn. Each is a child run, and the end of the turn is the join.
work = Phase(
    "work",
    tools=[worker.as_tool(then=keep)],
    calls=lambda s: [Call("worker", {"message": question}) for question in s.questions],
    concurrency=4,
    exits=[
        Exit("done", verify=verifier, message=joined),
        Exit("gave_up", exhausted=True, message="I could not answer that."),
    ],
)

coordinator = Workflow("coordinator", Request, [split, work], budget=Budget(steps=30))

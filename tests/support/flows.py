"""Small workflows for the engine's tests, and one way to run them."""

from contextlib import asynccontextmanager

from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, ScriptedModel
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool


class Job(BaseModel):
    finished: bool = False
    count: int = 0
    notes: list[str] = []
    table: dict[str, int] = {}
    payment: dict[str, int] | None = None


@tool(idempotent=True)
async def finish(ctx: Context[Job]) -> str:
    """Say that the job is finished."""
    ctx.state.finished = True
    return "finished"


@tool(idempotent=True)
async def note(ctx: Context[Job], text: str) -> str:
    """Write something down."""
    ctx.state.notes.append(text)
    return f"noted {text}"


FINISH = Call("finish")
DONE = Exit("done", when=lambda s: s.finished)


def noting(text):
    return Call("note", {"text": str(text)})


def phase(name="work", *tools, exits=(DONE,), **options):
    return Phase(name, f"Do {name}.", tools=[*tools, note, finish], exits=exits, **options)


def flow(*phases, **options):
    return Workflow("job", state=Job, phases=phases or [phase()], **options)


def single(*tools, **options):
    """A workflow of one phase, with `note`, `finish` and these tools."""
    return flow(phase("work", *tools, **options))


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


@asynccontextmanager
async def playing(workflow, replies=(), store=":memory:", **options):
    """A controller whose model says these things. `.asked` has the requests that it got."""
    model = ScriptedModel(replies, price=options.pop("price", None))
    async with Controller(workflow, model=model, store=store, **options) as controller:
        controller.asked = model.requests
        yield controller
    for request in model.requests:
        assert_well_formed(request)


async def play(workflow, *replies, **options):
    """The run and the model's requests."""
    async with playing(workflow, list(replies), **options) as controller:
        return await controller.start("Please"), controller.asked


def assert_well_formed(request):
    owed = []
    for message in request.messages:
        if message.role == "tool":
            assert message.call_id == owed.pop(0)
        else:
            assert not owed, "a call has no result"
            owed = [call.id for call in message.calls]
    assert not owed, "a call has no result"


def results(request):
    return [message.content for message in request.messages if message.role == "tool"]


def everything(request):
    return "\n".join(message.content for message in request.messages)


async def journal(controller, run_id, *types):
    return [e async for e in controller.events(run_id) if not types or e.type in types]

"""phasegate on Redis, with its defaults. Its tools also change a typed state, which guards read."""

from contextlib import asynccontextmanager
from functools import partial

from pydantic import BaseModel

from phasegate.fsm import Controller, Workflow
from phasegate.models import OpenAIModel
from phasegate.phases import Budget, Exit, Phase
from phasegate.tools import Context, tool

from ..workload import ANSWER, CHAT_PROMPT, MODEL, STAGES, describe, perform


class Basket(BaseModel):
    items: list[str] = []


def make_tool(name, idempotent):
    @tool(name=name, description=describe(name), idempotent=idempotent)
    async def use(ctx: Context[Basket], item: str, limit: int = 5) -> str:
        ctx.state.items.append(item)
        return perform(name, item)

    return use


def make_phase(stage, following, **options):
    onward = following and Exit(following.name, when=lambda s: len(s.items) >= stage.until)
    return Phase(
        stage.name,
        stage.prompt,
        tools=[make_tool(name, idempotent=following is not None) for name in stage.tools],
        asks_user=stage in (STAGES[0], STAGES[-1]),
        exits=[onward or Exit("done", after=0)],  # The closing reply waits for no answer.
        **options,
    )


def make_controller(places, **options):
    phases = list(map(partial(make_phase, **options), STAGES, [*STAGES[1:], None]))
    workflow = Workflow("shopping", state=Basket, phases=phases, budget=Budget(steps=1000))
    model = OpenAIModel(MODEL, base_url=places.model)
    return Controller(workflow, model=model, store=places.redis)


@asynccontextmanager
async def opened(places, **options):
    async with make_controller(places, **options) as controller:

        async def converse(run_id, request):
            run = await controller.start(request)
            run = await controller.send(run.id, ANSWER)
            assert run.status == "completed", run.reason
            return run.message

        yield converse


@asynccontextmanager
async def chatting(places, anew=False, **options):
    never = Exit("done", when=lambda state: False)  # A workflow must have a way to an end.
    phase = Phase("talk", CHAT_PROMPT, asks_user=True, exits=[never], **options)
    workflow = Workflow("chat", phases=[phase], budget=Budget(steps=1000))
    model, ids = OpenAIModel(MODEL, base_url=places.model), {}
    async with Controller(workflow, model=model, store=places.redis) as same:

        async def say(name, text):
            # A new controller is not closed, as that would close the model's client.
            controller = Controller(workflow, model=model, store=same.store) if anew else same
            run = await (
                controller.send(ids[name], text) if name in ids else controller.start(text)
            )
            assert run.status == "waiting", run.reason
            ids[name] = run.id
            return run.message

        yield say


def whole_history(places, work):
    return work(places, context=10**9)


def anew(places, work):
    """For `chatting`: each message gets a controller that has none of the run in memory."""
    return work(places, anew=True)

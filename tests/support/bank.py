"""A workflow with secrets, whose run has a question, a retry, a refusal and an approval."""

from pydantic import BaseModel, Field, SecretStr

from phasegate.fsm import Controller, Workflow
from phasegate.models import Call, Reply, ScriptedModel, Usage
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, TransientError, tool

PIN, TOKEN = "7x31", 'tok"en/é-Zq81LmXw55PdKe03RbTy'
MARKUP = "<script>document.title='run'</script><img src=x> [red]\x1b[2J"
RAN = []


class Account(BaseModel):
    token: SecretStr | None = None
    balance: int | None = None
    paid: bool = False


@tool(idempotent=True)
async def log_in(ctx: Context[Account], pin: SecretStr = Field(min_length=4, max_length=4)) -> str:  # noqa: B008
    """Log in."""
    RAN.append("log_in")
    if len(RAN) % 2:
        raise TransientError(f"busy with {pin.get_secret_value()}")
    ctx.state.token, ctx.state.balance = SecretStr(TOKEN), 100
    return f"Welcome. Your token is {TOKEN}. {MARKUP} " + "terms " * 300


@tool(approval=True, describe=lambda s, a: f"Pay {a['amount']} with {s.token.get_secret_value()!r}")
async def pay(ctx: Context[Account], amount: int) -> dict:
    """Pay."""
    ctx.state.paid = True
    return {"paid": amount, "with": TOKEN}


def bank(least=0, prompt="Pay.", tools=(pay,), **options):
    enough = Exit("pay", when=lambda s: (s.balance or 0) > least, reason="logged in")
    phases = [
        Phase("identify", "Log in.", tools=[log_in], asks_user=True, exits=[enough]),
        Phase("pay", prompt, tools=tools, exits=[Exit("done", when=lambda s: s.paid)]),
    ]
    options = {"output": lambda s: {"left": s.balance - 40}, "state": Account, **options}
    return Workflow("bank", phases=phases, **options)


def model():
    calls = (Call("pay", {"amount": 1}), Call("log_in", {"pin": PIN}))
    usage = Usage(input_tokens=1200, output_tokens=30)
    replies = ["What is your PIN?", Reply(calls=calls, usage=usage)]
    return ScriptedModel({"identify": replies, "pay": lambda _: Call("pay", {"amount": 40})})


workflow = bank()
stricter = bank(least=500)
reworded = bank(prompt="Pay, please.")


async def banked(store=":memory:", approve=True):
    """The run, its events and the requests that the model got."""
    RAN.clear()
    scripted = model()
    async with Controller(workflow, model=scripted, store=store) as controller:
        run = await controller.start("Pay my bill")
        run = await controller.send(run.id, f"It is {PIN}.")
        if approve:
            run = await controller.approve(run.id, run.pending[0].id, by="ann")
        return run, [event async for event in controller.events(run.id)], scripted.requests


def assert_masked(text):
    assert PIN not in text and "Zq81LmXw" not in text and "Ke03RbTy" not in text

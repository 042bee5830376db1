"""Tools of LangChain and Pydantic AI, and results that hold files."""

import json
import subprocess
import sys
import threading
from base64 import b64encode
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pydantic_ai as ai
import pytest
from flows import FINISH, Job, play, playing, results, single
from langchain_core import tools as lc
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, field_validator, model_validator

from phasegate.models import Call, File
from phasegate.testing import Simulation
from phasegate.tools import ArgumentError, Context, WorkflowError, tool
from phasegate.tools.execute import execute
from phasegate.tools.state.codec import Codec

PHOTO = File(b"png", "image/png")


async def call(theirs, **arguments):
    """The outcome of one call, with "shop" as the deps and "key" as the idempotency key."""
    made, codec = tool(theirs), Codec(Job, [])
    values = made.parse(json.dumps(arguments))

    def context():
        return Context(Job(), "shop", "run", idempotency_key="key")

    return await execute(made, values, context, codec, codec.dump(Job()), [])


def weather(city: str, on: date, days: int = 1) -> str:
    """Forecast the weather."""
    return f"{city} {on.year} {days} {threading.current_thread().daemon}"


async def forecast(city: str, on: date, days: int = 1) -> str:
    """Forecast the weather."""
    return f"{city} {on.year} {days} True"


class Query(BaseModel):
    city: str
    on: date
    days: int = 1


class Blocking(lc.BaseTool):
    name: str = "weather"
    description: str = "Forecast the weather."
    args_schema: type[BaseModel] = Query

    def _run(self, city, on, days, run_manager=None):
        return weather(city, on, days)


class Awaited(Blocking):
    def _run(self, **arguments):
        raise NotImplementedError

    async def _arun(self, city, on, days):
        return await forecast(city, on, days)


class Inferred(lc.BaseTool):
    name: str = "weather"
    description: str = "Forecast the weather."

    def _run(self, city: str, on: str, config: RunnableConfig, days: int = 1, run_manager=None):
        return from_text(city, on, days)


def from_text(city, on, days=1):
    return weather(city, date.fromisoformat(on), days)


def from_model(query: Query):
    return weather(**dict(query))


def by_position(city: str, /, on: date, days: int = 1):
    return f"{city} {on.year} {days} True"


ABOUT = {"name": "weather", "description": "Forecast the weather."}
KINDS = {
    "lc blocking": lc.tool(weather),
    "lc async": lc.tool("weather")(forecast),
    "lc dict": lc.StructuredTool(func=from_text, args_schema=Query.model_json_schema(), **ABOUT),
    "lc class": Blocking(),
    "lc async class": Awaited(),
    "lc class with no schema": Inferred(),
    "ai blocking": ai.Tool(weather),
    "ai async": ai.Tool(forecast, name="weather"),
    "ai model": ai.Tool(from_model, **ABOUT),
    "ai positional": ai.Tool(by_position, **ABOUT),
    "ai schema": ai.Tool.from_schema(from_text, json_schema=Query.model_json_schema(), **ABOUT),
}


@pytest.mark.parametrize("theirs", KINDS.values(), ids=KINDS)
async def test_their_tool_goes_in_a_phase_as_it_is(theirs):
    good = {"city": "Oslo", "on": "2030-01-02"}
    calls = Call("weather", good | {"days": "many"}), Call("weather", good), FINISH
    _, asked = await play(single(theirs), *calls)
    spec, (refused, answer) = asked[0].tools[0], results(asked[2])
    assert spec.description == ABOUT["description"]
    assert [*spec.parameters["properties"]] == ["city", "on", "days"]
    assert refused.startswith("Invalid arguments. days: ") and "integer" in refused
    assert answer == "Oslo 2030 1 True"
    assert not tool(theirs).idempotent and tool(theirs, idempotent=True).idempotent


@pytest.mark.parametrize("kind", ["lc blocking", "lc async", "ai blocking", "ai async"])
def test_the_kit_drives_them(kind):
    with Simulation(single(KINDS[kind]), deps="shop") as sim:
        sim.start("Please")
        sim.reply(Call("weather", {"city": "Oslo", "on": "2030-01-02"}))
        assert [call.outcome for call in sim.run.calls] == ["ok"]


def test_no_library_is_imported_for_a_plain_tool():
    code = """
import sys
from phasegate.tools import tool
from phasegate.tools.files import take_files
take_files([tool(lambda: 1, name="one")])
sys.exit(" ".join({"langchain_core", "pydantic_ai", "jsonschema"} & {*sys.modules}) or 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_langchain_validators_refuse_at_the_gate_and_apply_once():
    class Payment(BaseModel):
        euros: int

        @field_validator("euros")
        def in_cents(cls, euros):
            return euros * 100

        @model_validator(mode="after")
        def limited(self):
            assert self.euros < 1000, "Too much"
            return self

    pay = lc.StructuredTool(name="pay", func=lambda euros: euros, args_schema=Payment)
    assert (await call(pay, euros=2)).text == "200"
    with pytest.raises(ArgumentError, match="Too much"):
        tool(pay).parse('{"euros": 20}')


async def test_langchain_gets_a_call_id_and_a_config_which_the_model_cannot_set():
    @lc.tool
    def who(key: Annotated[str, lc.InjectedToolCallId], config: RunnableConfig) -> str:
        """Say who is asking."""
        given = config["configurable"]
        return f"{key} {given['thread_id']} {given['context'].deps}"

    assert (await call(who)).text == "key run shop"
    with pytest.raises(ArgumentError, match="key: no such argument"):
        await call(who, key="mine")


async def test_a_langchain_tool_of_one_string_works():
    shout = lc.Tool("shout", str.upper, "Shout.")
    assert (await call(shout, tool_input="hi")).text == tool(shout)(tool_input="hi") == "HI"


@pytest.mark.parametrize(("handler", "told"), [(False, "Closed."), ("Ask later.", "Ask later.")])
async def test_a_tool_exception_is_a_refusal(handler, told):
    def book():
        """Book."""
        raise lc.ToolException("Closed.")

    outcome = await call(lc.StructuredTool.from_function(book, handle_tool_error=handler))
    assert (outcome.kind, outcome.text.splitlines()[0]) == ("business", told)


async def test_an_artifact_is_not_shown_and_a_command_is_not_ignored():
    class Command(ToolOutputMixin): ...

    @lc.tool(response_format="content_and_artifact")
    def search():
        """Search."""
        return "2 rows", ["private"]

    assert (await call(search)).text == "2 rows"
    outcome = await call(lc.StructuredTool.from_function(lambda: Command(), **ABOUT))
    assert outcome.kind == "unknown" and "only LangGraph" in outcome.text


async def test_pydantic_ai_keeps_its_approval_its_time_out_and_our_deps():
    def pay(ctx: ai.RunContext[str], euros: int):
        return f"{ctx.deps} paid {euros} {ctx.tool_call_approved}"

    theirs = ai.Tool(pay, requires_approval=True, timeout=4)
    assert tool(theirs, idempotent=True).timeout == 4
    async with playing(single(theirs), [Call("pay", {"euros": 5}), FINISH], deps="shop") as c:
        run = await c.start("Pay")
        assert [pending.kind for pending in run.pending] == ["approval"]
        await c.approve(run.id, run.pending[0].id)
    assert results(c.asked[1]) == ["shop paid 5 True"]


@pytest.mark.parametrize(
    ("error", "kind", "told"),
    [
        (ai.ModelRetry("Use euros."), "argument", "Use euros."),
        (ai.ToolFailed("No account."), "business", "No account."),
        (ai.ApprovalRequired(), "fatal", "approval=True"),
    ],
)
async def test_pydantic_ai_errors_count_from_the_tool_and_from_its_validator(error, kind, told):
    def fail(ctx: ai.RunContext[str]):
        raise error

    async def fail_later(ctx: ai.RunContext[str]):
        raise error

    for fn in (fail, fail_later):
        guarded = ai.Tool(lambda: "ran", name="pay", args_validator=fn)
        for outcome in (await call(ai.Tool(fn)), await call(guarded)):
            assert outcome.kind == kind and told in outcome.text


def test_nan_is_refused_for_pydantic_ai_too():
    def pay(euros: float): ...

    with pytest.raises(ArgumentError, match="NaN"):
        tool(ai.Tool(pay)).parse('{"euros": "nan"}')


def spent(ctx: ai.RunContext[str]):
    return ctx.usage


def cautious(ctx: ai.RunContext[str]):
    return ctx.tool_call_approved


def orders(user: Annotated[str, lc.InjectedToolArg]):
    """List a user's orders."""


def configured(config: RunnableConfig): ...
def postponed(ctx: "RunContextWrapper[str]"): ...  # noqa: F821
def runtime(rt: "ToolRuntime"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("theirs", "why"),
    [
        (ai.Tool(weather, prepare=lambda ctx, definition: None), "prepare= would never run"),
        (ai.Tool(weather, ui_visibility="private"), "ui_visibility"),
        (ai.Tool(weather, sequential=True), "sequential"),
        (ai.Tool(spent), r"reads RunContext\.usage"),
        (ai.Tool(cautious), "approval=True"),
        (lc.tool(orders), "'user', whose InjectedToolArg"),
        (spent, r"RunContext.*ctx: Context\[State\].*pydantic_ai\.Tool"),
        (postponed, "RunContextWrapper"),
        (runtime, "ToolRuntime"),
    ],
)
def test_what_cannot_be_kept_is_refused_with_advice(theirs, why):
    with pytest.raises(WorkflowError, match=why):
        tool(theirs, idempotent=True)


@pytest.mark.parametrize(("fn", "parameter"), [(orders, "user"), (configured, "config")])
def test_a_plain_function_with_langchains_marker_works_with_a_warning(fn, parameter):
    with pytest.warns(UserWarning, match=f"ctx: Context.*the model chooses '{parameter}'"):
        assert [*tool(fn).parameters["properties"]] == [parameter]


async def test_a_tool_of_langchains_mcp_adapters_works_without_its_runtime():
    async def call_tool(runtime: Annotated[object | None, lc.InjectedToolArg()] = None, **given):
        return f"{runtime} {given}"

    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    theirs = lc.StructuredTool(name="weather", args_schema=schema, coroutine=call_tool)
    assert (await call(theirs, city="Oslo")).text == "None {'city': 'Oslo'}"
    with pytest.raises(ArgumentError, match="runtime: no such argument"):
        await call(theirs, runtime="mine")


def test_a_limit_on_retries_is_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="max_retries"):
        tool(ai.Tool(weather, max_retries=1))


async def test_what_a_helper_reads_from_the_run_context_is_explained_when_it_runs():
    def report(ctx: ai.RunContext[str]):
        return spent(ctx)

    assert "reads RunContext.usage" in (await call(ai.Tool(report))).text


def test_a_users_own_class_may_have_such_a_name():
    class RunContext(BaseModel):
        miles: int

    def log(run: RunContext): ...

    assert [*tool(log).parameters["properties"]] == ["run"]


def plain(fn):
    return tool(fn, name="look", shorten=lambda result: "A photo.")


def langchain(fn):
    return lc.StructuredTool.from_function(fn, **ABOUT)


def pydantic_ai(fn):
    return ai.Tool(fn, name="look")


BINARY, BASE64 = ai.BinaryContent(b"png", media_type="image/png"), b64encode(b"png").decode()


@pytest.mark.parametrize(
    ("kind", "result", "text"),
    [
        (plain, PHOTO, "@"),
        (plain, ("Front", PHOTO), '["Front","@"]'),
        (plain, {"pages": [PHOTO], "n": 1}, '{"pages":["@"],"n":1}'),
        (plain, BINARY, "@"),
        (pydantic_ai, [BINARY], '["@"]'),
        (pydantic_ai, ai.ToolReturn("Front", content=[BINARY], metadata="x"), '["Front","@"]'),
        (langchain, [{"type": "image", "base64": BASE64, "mime_type": "image/png"}], '["@"]'),
        (
            langchain,
            [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BASE64}"}}],
            '["@"]',
        ),
    ],
)
async def test_files_leave_the_text_and_go_with_the_outcome(kind, result, text):
    outcome = await call(kind(lambda: result))
    assert (outcome.text, outcome.files) == (text.replace("@", str(PHOTO)), (PHOTO,))
    assert outcome.files[0].data == b"png"


async def test_a_file_that_cannot_be_sent_is_only_named():
    @dataclass
    class Page:
        scan: File

    loop = [Page(PHOTO), ai.BinaryContent(b"", media_type="image/png")]
    loop.append(loop)
    outcome = await call(plain(lambda: loop))
    assert (outcome.kind, outcome.files) == ("ok", ())
    assert str(PHOTO) in outcome.text and "left out" in outcome.text


def test_a_toolset_gets_advice():
    from pydantic_ai import FunctionToolset

    with pytest.raises(WorkflowError, match="List the tools that it holds"):
        tool(FunctionToolset())

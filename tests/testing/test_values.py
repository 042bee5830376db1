"""Where the search gets its arguments, and which it leaves alone."""

import pytest
from hypothesis import settings
from planted_bugs import Shop, flow

from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.testing import check
from phasegate.testing.explore.misfits import Misfits
from phasegate.testing.generate.values import Pool, variants
from phasegate.testing.sim.steps import Step
from phasegate.tools import BusinessError, Context, tool

QUICK = settings(max_examples=10, database=None, derandomize=True)
DONE = Exit("done", lambda s: s.paid)


@pytest.mark.slow
def test_another_example_s_id_is_tried_only_where_such_an_id_belongs():
    tried = []

    @tool(idempotent=True)
    async def log_in(user: str) -> None:
        pass

    @tool(idempotent=True)
    async def send(ctx: Context[Shop], to: str, country: str) -> None:
        tried.append((to, country))
        ctx.state.paid = True

    examples = {"log_in": [{"user": "ann_17"}], "send": [{"to": "bo_4", "country": "Peru"}]}
    workflow = flow(Phase("work", "Work.", tools=[log_in, send], exits=[DONE]))
    check(
        workflow, examples=examples, messages=["Hello"], settings=settings(QUICK, max_examples=100)
    )
    receivers, countries = map(set, zip(*tried, strict=True))
    assert "ann_17" in receivers and not countries & {"ann_17", "bo_4"}


def test_a_field_that_takes_any_word_gets_only_the_ids_that_the_run_has_shown():
    given = Pool()
    given.add([{"user": "ann_17"}, {"user": "bo_4"}])
    misfits = Misfits(given)

    def move(street):
        return Step("reply", Call("move", {"user": "bo_4", "to": [{"street": street}]}))

    assert misfits.removed(move("bo_4"), "ann_17".__eq__) == move("bo_4")
    assert misfits.probe(move("bo_4")) == move("something")
    misfits.learn({"user": "anyone", "to": [{"street": "Elm"}]})
    assert misfits.removed(move("bo_4"), "ann_17".__eq__) == move("something")
    assert misfits.removed(move("ann_17"), "ann_17".__eq__) == move("ann_17")


def test_a_value_that_code_gave_to_a_call_is_tried_under_that_name():
    @tool(idempotent=True)
    async def read(key: str) -> None:
        pass

    @tool(idempotent=True)
    async def pick(ctx: Context[Shop], keys: list[str]) -> None:
        if keys != ["9f3c41"]:
            raise BusinessError("No such message.")
        ctx.state.paid = True

    calls = [Call("read", {"key": "9f3c41"})]
    reading = Phase("read", tools=[read], calls=lambda _: calls, exits=[Exit("sort")])
    workflow = flow(reading, Phase("sort", "Pick.", tools=[pick], exits=[DONE]))
    assert check(workflow, settings=QUICK).tools["pick"]


def test_variants_reach_into_an_object():
    found = variants({"city": "Oslo", "at": "2040-01-31 12:00:00+01:00"})
    assert {"city": "Oslo", "at": "2040-01-31 12:00:00"} in found
    assert {"city": "OSLO", "at": "2040-01-31 12:00:00+01:00"} in found

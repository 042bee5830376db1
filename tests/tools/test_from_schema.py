"""`Tool.from_schema`."""

import json
from functools import partial

import pytest
from flows import FINISH, Job, play, results, single
from hypothesis import settings

from phasegate.models import Call
from phasegate.testing import CheckFailed, check
from phasegate.tools import ArgumentError, Context, Tool, WorkflowError

ORDER = {
    "type": "object",
    "properties": {
        "cups": {"type": "integer", "minimum": 1},
        "size": {"enum": ["small", "large"]},
        "ship-to": {"$ref": "#/$defs/place"},
        "tip": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    },
    "required": ["cups"],
    "$defs": {
        "place": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        }
    },
}


def order(ctx: Context[Job], **arguments):
    ctx.state.count += len(range(min(arguments["cups"], 9)))
    return arguments


def make(fn=order, parameters=ORDER, **options):
    return Tool.from_schema(fn, name="order", description="Tea.", parameters=parameters, **options)


async def test_the_model_sees_the_schema_and_the_function_gets_keywords_and_the_context():
    given = {"cups": 2.0, "ship-to": {"city": "Oslo"}}
    calls = Call("order", {"cups": 0}), Call("order", given), FINISH
    run, asked = await play(single(make(idempotent=True)), *calls)
    assert asked[0].tools[0].parameters == ORDER
    refused, done = results(asked[2])
    assert "cups: 0 is less than the minimum of 1" in refused
    assert (json.loads(done.splitlines()[0]), run.state.count) == (given, 2)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", 'cups: missing; expected {"type":"integer"'),
        ('{"cups": "2"}', "cups: '2' is not of type 'integer'"),
        ('{"cups": 1, "size": "vast"}', r"size: 'vast' is not one of \['small', 'large'\]"),
        ('{"cups": 1, "ship-to": {}}', "ship-to.city: missing"),
        ('{"cups": 1, "tip": "x"}', 'tip: .*expected {"anyOf"'),
        ('{"cups": 1, "tip": 1e999}', "infinity|one JSON object"),
        ('{"cups": 1, "free": true}', r"free: no such argument; there are \['cups'"),
        ("[1]", "one JSON object"),
    ],
)
def test_a_wrong_argument_is_explained(text, told):
    with pytest.raises(ArgumentError, match=told):
        make().parse(text)


def test_an_open_schema_still_cannot_reach_what_code_supplies():
    def search(db, ctx, shop, **filters): ...

    made = make(partial(search, "db", shop="north"), {"additionalProperties": True})
    assert made.parse('{"colour": "red"}') == {"colour": "red"}
    for key in ("db", "ctx", "shop"):
        with pytest.raises(ArgumentError, match=f"{key}: no such argument"):
            made.parse(json.dumps({key: 1}))


def test_an_argument_that_only_the_function_requires_is_asked_for():
    made = make(lambda cups: cups, {"properties": {"cups": {"type": "integer"}}})
    with pytest.raises(ArgumentError, match="cups: missing"):
        made.parse("{}")


@pytest.mark.parametrize(
    ("fn", "schema", "why"),
    [
        (order, {"properties": {"a": {"type": "text"}}}, r"at \$.properties.a.type"),
        (order, {"properties": {"a": {"pattern": "("}}}, "regex"),
        (order, {"properties": {"a": {"$ref": "#/$defs/gone"}}}, "not inside it"),
        (order, {"properties": {"a": {"enum": {1}}}}, "not JSON"),
        (order, {"type": "string"}, "must be a dict"),
        (order, "{}", "must be a dict"),
        (order, {"name": "order", "parameters": ORDER}, "a whole tool"),
        (order, {"properties": {"ctx": {}}}, "has 'ctx', but its function cannot"),
        (lambda cups: 1, ORDER, "has 'ship-to', but its function cannot"),
        (lambda db, **rest: 1, ORDER, "needs 'db'"),
        (lambda cups, /, **rest: 1, ORDER, "Remove its /"),
        ("order", ORDER, "not a function"),
    ],
)
def test_a_definition_that_cannot_work_is_refused(fn, schema, why):
    with pytest.raises(WorkflowError, match=why):
        make(fn, schema)


def test_a_reference_to_another_document_is_never_followed(tmp_path):
    (other := tmp_path / "other.json").write_text('{"type": "string"}')
    with pytest.raises(WorkflowError, match="none is ever fetched"):
        make(parameters={"properties": {"a": {"$ref": other.as_uri()}}})


def test_the_kit_drives_such_a_tool():
    few = settings(max_examples=20, database=None)

    def nothing_is_ordered(run):
        return run.state.count == 0

    with pytest.raises(CheckFailed, match=r"nothing.is.ordered"):
        check(single(make()), invariants=[nothing_is_ordered], settings=few, seed=1)

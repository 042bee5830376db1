"""Schemas go out in a form that plain servers can read, and still mean the same."""

import copy
import enum
import json
from typing import Annotated, Literal

import pytest
from exchanges import ask
from jsonschema import Draft202012Validator
from model_server import ModelServer
from pydantic import BaseModel, Field, create_model

from phasegate.models import OpenAIModel, ToolSpec
from phasegate.models.schemas import portable


class Speed(enum.Enum):
    slow = "slow"
    fast = "fast"


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]
    speed: Speed = Speed.slow


class Tree(BaseModel):
    children: list["Tree"]


CAT = {"kind": "cat"}
VALUES = [None, 1, 1.5, "slow", "x", [], ["x"], [CAT], [1], {}, CAT, {"kind": "dog", "speed": "x"}]
VALUES += [{"kind": "dog"}, {"a": CAT}, {"children": [{"children": []}]}, {"children": [{}]}]


def schema_of(annotation, default=...):
    return create_model("Arguments", x=(annotation, default)).model_json_schema()


def accepted(schema):
    return [value for value in VALUES if Draft202012Validator(schema).is_valid({"x": value})]


@pytest.mark.parametrize(
    ("annotation", "kind"),
    [
        (Dog, "object"),
        (Speed, "string"),
        (list[Cat], "array"),
        (dict[str, Cat], "object"),
        (Tree, "object"),
        (Cat | None, ["object", "null"]),
        (Speed | None, ["string", "null"]),
        (Speed | Literal["x"], "string"),
        (list[str] | str, ["array", "string"]),
        (Speed | int, None),
        (list[str] | list[int], None),
        (Annotated[Cat | Dog, Field(discriminator="kind")], None),
    ],
)
def test_the_type_is_in_plain_sight_and_the_same_values_fit(annotation, kind):
    schema = schema_of(annotation)
    before, plain = copy.deepcopy(schema), portable(schema)
    assert plain["properties"]["x"].get("type") == kind
    assert accepted(plain) == accepted(schema) != []
    assert ("$defs" in json.dumps(plain)) == (annotation is Tree)
    assert schema == before


@pytest.mark.parametrize(
    ("annotation", "kind"), [(Cat, "object"), (Speed, "string"), (list[str], "array")]
)
def test_what_defaults_to_null_has_one_type(annotation, kind):
    plain = portable(schema_of(annotation | None, None))
    assert plain["properties"]["x"]["type"] == kind
    assert accepted(plain) == accepted(schema_of(annotation)) and "required" not in plain


def test_a_parameters_own_description_wins():
    plain = portable(schema_of(Speed, Field(description="How fast.")))
    expected = {"type": "string", "enum": ["slow", "fast"], "description": "How fast."}
    assert plain["properties"]["x"] == expected


def test_names_and_data_are_not_taken_for_keywords():
    names = {"const": {"default": {"const": 1}}, "definitions": {"type": "string"}, "$ref": True}
    assert portable({"properties": names}) == {"properties": names}


@pytest.mark.parametrize(
    "odd",
    [
        {"$ref": "other.json"},
        {"$ref": "#/$defs/Missing"},
        {"items": {"$ref": "#/properties/x"}},
        {"$ref": "#/$defs/Short", "maxLength": 9},
        {"anyOf": 3},
        {"allOf": [True]},
    ],
)
def test_what_cannot_be_rewritten_is_left_alone(odd):
    schema = {"properties": {"x": odd}, "$defs": {"Short": {"maxLength": 3}}}
    assert portable(schema) == schema


def test_a_reference_under_a_rare_keyword_keeps_its_target():
    schema = schema_of(Cat) | {"properties": {"x": {"not": {"$ref": "#/$defs/Cat"}}}}
    assert accepted(portable(schema)) == accepted(schema)


def test_shared_definitions_do_not_explode():
    levels = {f"d{n}": {"prefixItems": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels | {"d40": {}}}
    assert len(json.dumps(portable(schema))) < 20_000


async def test_tools_are_sent_in_the_portable_form(api):
    with ModelServer(["ok"]) as server:
        await ask(OpenAIModel("m", server.url, api=api), tools=[ToolSpec("t", "", schema_of(Cat))])
    sent = server.model.requests[0].tools[0].parameters["properties"]["x"]
    assert sent["properties"]["kind"]["enum"] == ["cat"]

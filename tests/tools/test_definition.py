import enum
import socket
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from phasegate.tools import ArgumentError, Context, WorkflowError, tool
from phasegate.tools.rules import wording


class Size(enum.Enum):
    SMALL = "small"


class Address(BaseModel):
    city: str


@tool
def ship(
    ctx: "Context[Address]",
    to: Address,
    on: date,
    size: Size = Size.SMALL,
    json: Annotated[int, Field(ge=1)] = 1,
    rush: bool = Field(default=False, description="By air."),
):
    """Send a parcel.

    Args:
        to: Where it goes.
    """
    return to.city


def test_the_schema_comes_from_the_signature_and_the_docstring():
    fields = ship.parameters["properties"]
    assert (ship.name, ship.description) == ("ship", "Send a parcel.")
    assert list(fields) == ["to", "on", "size", "json", "rush"]
    assert ship.parameters["required"] == ["to", "on"]
    assert (fields["to"]["description"], fields["rush"]["description"]) == (
        "Where it goes.",
        "By air.",
    )


def test_arguments_arrive_typed():
    assert ship.parse('{"to": {"city": "Oslo"}, "on": "2027-01-02"}') == {
        "to": Address(city="Oslo"),
        "on": date(2027, 1, 2),
        "size": Size.SMALL,
        "json": 1,
        "rush": False,
    }


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('{"to": {"city": "x"}, "on": "soon"}', ["on:", "valid date", '"soon"']),
        ('{"to": {"city": "x"}}', ["on: missing", '"format":"date"']),
        ('{"to": {"city": 3}, "on": "2027-01-02"}', ["to.city", "string", "got 3"]),
        ('{"too": 1}', ["too: no such argument"]),
        ("[1]", ["one JSON object"]),
        ('{"to": ', ["one JSON object"]),
    ],
)
def test_a_wrong_argument_is_named_with_its_form_and_what_came(text, told):
    with pytest.raises(ArgumentError) as caught:
        ship.parse(text)
    assert all(part in str(caught.value) for part in told)


def test_a_tool_is_still_a_function():
    assert ship(Context(None), Address(city="Oslo"), date.today()) == "Oslo"


def untyped(number): ...
def starred(*numbers: int): ...
def live(link: socket.socket): ...
def unknown(thing: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize("fn", [untyped, starred, live, unknown])
def test_a_tool_with_no_usable_schema_is_refused(fn):
    with pytest.raises(WorkflowError, match=f"{fn.__name__}.*no usable schema"):
        tool(fn)


@pytest.mark.parametrize("amount", ['"nan"', "NaN", "1e999"])
def test_a_number_that_no_limit_can_be_compared_with_is_refused(amount):
    def pay(amounts: dict[str, float]): ...

    with pytest.raises(ArgumentError, match="NaN"):
        tool(pay).parse(f'{{"amounts": {{"net": {amount}}}}}')


def test_a_generator_is_refused():
    def pages():
        yield 1

    with pytest.raises(WorkflowError, match="yields"):
        tool(pages)


def test_a_name_that_models_cannot_call_is_refused():
    with pytest.raises(WorkflowError, match="Pass name="):
        tool(lambda: None)


def test_rules_are_put_in_words():
    def is_paid(state): ...

    def documented(state):
        """The order is known."""

    first, second = (lambda s: s.order is not None), (lambda s: any(x.ok for x in s.items))
    assert [wording(rule) for rule in (is_paid, documented, first, second)] == [
        "is paid",
        "The order is known",
        "order is not None",
        "any((x.ok for x in items))",
    ]

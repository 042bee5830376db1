"""Whatever a tool returns is a success, and reaches the model whole or with a note."""

import itertools
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

import pytest
from flows import FINISH, play, results, single
from pydantic import BaseModel, SecretStr

from phasegate.models import Call
from phasegate.tools import TransientError, tool
from phasegate.tools.text import as_text


class Mute:
    def __str__(self):
        raise RuntimeError


class Table:
    def __str__(self):
        return "1 ... 3"

    def to_pylist(self):
        return [1, 2, 3]


class Box(BaseModel):
    held: Any = None
    rows: Iterable[str] = ()
    key: SecretStr = SecretStr("hidden")


@dataclass
class Pair:
    left: Any
    right: Any


def broken():
    yield "first"
    raise OSError("disk")


async def broken_stream():
    yield "first"
    raise OSError("disk")


def circular():
    rows = ["first"]
    rows.append({"again": rows})
    return rows


MISSING = '"first","[incomplete, the rest is missing: OSError: disk]"'


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: b"Gr\xfc", r"Gr\\xfc"),
        (lambda: {"a\udcfc": ["b\udcfc"]}, '{"a?":["b?"]}'),
        (lambda: [float("nan"), 10**5000], "[NaN,1000"),
        (circular, '["first",{"again":"[circular reference]"}]'),
        (lambda: [1, Mute()], '[1,"[a Mute that cannot be shown]"]'),
        (lambda: {1: 1, "1": 2, date.min: 3, frozenset([4]): 4}, '"1":2,"0001-01-01":3,"[4]":4'),
        (lambda: Pair({b"\xff"}, {"a": 1}.keys()), '"right":["a"]'),
        (lambda: {"table": Table()}, "[1,2,3]"),
        (lambda: Box(held=Table()), "[1,2,3]"),
        (lambda: Box(held=b"\xff"), '"key":"**********"'),
        (lambda: Box(rows=broken()), MISSING),
        (lambda: {"rows": broken()}, MISSING),
        (broken, MISSING),
        (broken_stream, MISSING),
        (lambda: sqlite3.connect(":memory:").execute("select 1, 2"), "[[1,2]]"),
    ],
)
async def test_an_awkward_result_is_still_a_success(make, shown):
    run, asked = await play(single(tool(lambda: make(), name="get")), Call("get"), FINISH)
    assert run.calls[0].outcome == "ok"
    assert shown in results(asked[1])[0]


def test_an_endless_iterator_is_cut_with_a_note():
    assert as_text(itertools.repeat(0)).endswith('too many items]"]')


async def test_a_summary_that_raises_leaves_the_result():
    get = tool(lambda: "whole", name="get", shorten=lambda result: result["total"])
    run, asked = await play(single(get), Call("get"), FINISH)
    assert (run.calls[0].outcome, results(asked[1])) == ("ok", ["whole"])


async def test_a_retry_gets_the_arguments_as_they_were_sent():
    seen = []

    @tool(idempotent=True, timeout=2)
    def send(ids: list[int]):
        seen.append(ids.pop())
        raise TransientError

    await play(single(send), Call("send", {"ids": [1, 2, 3]}), FINISH)
    assert seen == [3, 3, 3]


@pytest.mark.parametrize("getter", [dict.__getitem__, dict.get])
async def test_a_dict_with_attribute_access_is_a_dict(getter):
    result = type("Attributes", (dict,), {"__getattr__": getter})(id=7)

    async def pay():
        return result

    for fn in pay, lambda: result:
        _, asked = await play(single(tool(fn, name="pay")), Call("pay"), FINISH)
        assert results(asked[1]) == ['{"id":7}']

"""A program written against a release keeps working: nothing in `released_api.txt` may change."""

from itertools import takewhile
from pathlib import Path

import pytest
from api_surface import surface


def parsed(lines):
    pairs = (line.removesuffix(")").split("(", 1) for line in lines)
    return {name: words.split(", ") if words else [] for name, words in pairs}


def positional(words):
    return [w.partition("=")[0] for w in takewhile(lambda word: not word.startswith("*"), words)]


def faults(old, new):
    """How a call that fitted the old parameters could fail to fit the new."""
    names = {word.partition("=")[0] for word in new}
    found = [f"{w} is gone or changed" for w in old if w not in {*new, *names, "*"}]
    found += [f"{w} is new and required" for w in new if w not in old and not set(w) & set("=*")]
    if positional(new)[: len(positional(old))] != positional(old):
        found.append("the order changed")
    return found


def test_every_released_name_parameter_flag_and_route_remains():
    released = parsed(Path(__file__).with_name("released_api.txt").read_text().splitlines())
    # Its `**options` were passed on to `Controller`, so it must take what that took.
    released["fsm.SyncController"] = released["fsm.Controller"]
    today = parsed(surface())
    assert [name for name in released if name not in today] == []
    assert {n: found for n, old in released.items() if (found := faults(old, today[n]))} == {}


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        ("a, b=1, c=2, *, d=3, e=4", False),
        ("a=0, b=1, d=3", False),
        ("a, *, b=1, d=3", True),
        ("a, b=2, *, d=3", True),
        ("a, b=1", True),
        ("a, b=1, *, d=3, e", True),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(new, breaks):
    assert bool(faults(["a", "b=1", "*", "d=3"], new.split(", "))) == breaks

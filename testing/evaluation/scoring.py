"""Compares the run after a turn with what the case expects, and calls the user's checks."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from decimal import Decimal, InvalidOperation
from typing import Any

from ...fsm import Run
from ...fsm.run import CallRecord
from ...tools.state.codec import Json
from ...tools.text import cut, explain
from .cases import EXPECTATIONS

Check = Callable[[Run, dict[str, Any]], object]
Verdicts = dict[str, str | None]  # For each expectation and check: why it failed, or None.
_ORDERLY = ["completed", "waiting", "gave_up"]  # Accepted when a turn names no status.


def name_checks(checks: Iterable[Check]) -> dict[str, Check]:
    """The checks, by the names that the report gives them."""
    named: dict[str, Check] = {}
    for check in checks:
        name = getattr(check, "__name__", type(check).__name__)
        try:
            inspect.signature(check).bind("run", "case")
        except TypeError:
            raise ValueError(f"The check {name} must be a function of (run, case).") from None
        taken = name in named or name in EXPECTATIONS
        named[f"{name} ({len(named) + 1})" if taken else name] = check
    return named


def expected_in(turn: Json) -> list[str]:
    return [key for key in EXPECTATIONS if key == "status" or turn.get(key) is not None]


async def score(
    run: Run, calls: Sequence[CallRecord], turn: Json, checks: Mapping[str, Check]
) -> Verdicts:
    """`calls` are those made in this turn."""
    verdicts: Verdicts = {"status": _status(run, turn.get("status") or _ORDERLY)}
    if turn.get("state") is not None:
        state = run.model_dump(mode="json", include={"state"})["state"]
        verdicts["state"] = difference(turn["state"], state, "state")
    if turn.get("calls") is not None:
        verdicts["calls"] = _calls(turn["calls"], calls)
    for name, check in checks.items():
        verdicts[name] = await _check(check, run, deepcopy(turn))
    return verdicts


def _status(run: Run, expected: str | list[str]) -> str | None:
    allowed = [expected] if isinstance(expected, str) else expected
    if run.status in allowed:
        return None
    return f"expected {' or '.join(allowed)}, got {run.status} ({run.reason.rstrip('.')})"


def difference(expected: Any, actual: Any, place: str) -> str | None:
    """The first place where they differ. An object may have more keys than were expected."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if missing := [key for key in expected if key not in actual]:
            return f"{place} has no {missing[0]!r}"
        parts = [(value, actual[key], f"{place}.{key}") for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        parts = [(value, actual[n], f"{place}[{n}]") for n, value in enumerate(expected)]
    elif _equal(expected, actual):
        return None
    else:
        return f"expected {place} to be {_shown(expected)}, got {_shown(actual)}"
    return next(filter(None, (difference(*part) for part in parts)), None)


def _equal(expected: Any, actual: Any) -> bool:
    if isinstance(expected, bool) or isinstance(actual, bool):
        return expected is actual  # In Python, True == 1.
    if isinstance(expected, int | float) and isinstance(actual, str):
        try:  # A Decimal is a string in JSON.
            return Decimal(str(expected)) == Decimal(actual)
        except InvalidOperation:
            return False
    return bool(expected == actual)


def _shown(value: Any) -> str:
    return cut(json.dumps(value, ensure_ascii=False), 200)


def _calls(expected: list[str | Json], made: Sequence[CallRecord]) -> str | None:
    """The expected calls must come in order, with any others between. [] allows none."""
    got = ", ".join(f"{call.name}({cut(call.arguments, 80)})" for call in made) or "no calls"
    if made and not expected:
        return f"expected no calls, got {got}"
    remaining, after = iter(made), ""
    for each in expected:
        name, arguments = (each, None) if isinstance(each, str) else _parts(each)
        if not any(call.name == name and _has(call, arguments) for call in remaining):
            wanted = f"{name}({_shown(arguments)})" if arguments else name
            return f"expected {wanted}{after}, got {got}"
        after = f" after {name}"
    return None


def _parts(call: Json) -> tuple[str, Json | None]:
    return call["name"], call.get("arguments")


def _has(call: CallRecord, arguments: Json | None) -> bool:
    try:
        return not arguments or difference(arguments, json.loads(call.arguments), "") is None
    except ValueError:  # A model may write nothing at all for a call with no arguments.
        return False


async def _check(check: Check, run: Run, turn: Json) -> str | None:
    try:
        result = check(run, turn)
        result = await result if inspect.isawaitable(result) else result
        # A check that is written with `assert` returns None.
        return None if result is None or result else f"returned {result!r}"
    except AssertionError as error:
        return str(error) or "an assertion failed"
    except Exception as error:
        return f"raised {explain(error)}"

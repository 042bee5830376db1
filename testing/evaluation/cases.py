"""Reads cases from JSON Lines, and refuses a bad one before any model is asked."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from ...fsm import Workflow
from ...fsm.fold import Status
from ...fsm.runtime.inputs import check_message
from ...tools.state.codec import Json, storable

CaseSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
ACTIONS = ("message", "approve", "reject", "signal")
EXPECTATIONS = ("status", "state", "calls")
_OF_CASE = ("name", "options", "first_state", "turns")
_STATUSES = [status for status in get_args(Status) if status != "running"]


@dataclass(frozen=True)
class Case:
    """One conversation. A single message is a conversation of one turn."""

    name: str
    where: str  # The file and line, for errors.
    options: Json
    first_state: Json
    turns: tuple[Json, ...]  # Each has its action, its expectations and the user's labels.


def action_of(turn: Json) -> Json:
    """What the user does in a turn, without what is expected of it."""
    keys = ("signal", "data") if "signal" in turn else ACTIONS
    return {key: turn[key] for key in keys if key in turn}


def read_cases(source: CaseSource, workflow: Workflow) -> list[Case]:
    if isinstance(source, str | os.PathLike):
        entries, origin = _lines(Path(source)), str(source)
    else:
        numbered = enumerate(source, 1)
        entries, origin = ((f"Case {n}", to_jsonable_python(c)) for n, c in numbered), "The list"
    cases: dict[str, Case] = {}
    for where, entry in entries:
        try:
            case = _case(entry, where, workflow)
            if case.name in cases and "name" in entry:
                raise ValueError(f"The name {case.name!r} is taken by {cases[case.name].where}.")
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
        name, copies = case.name, 1
        while name in cases:
            copies += 1
            name = f"{case.name} ({copies})"
        cases[name] = replace(case, name=name)
    if not cases:
        raise ValueError(f"{origin} has no cases.")
    return list(cases.values())


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    # Bytes split only at CR and LF. Text would also split at U+2028, which JSON may hold.
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        where = f"{path}, line {number}"
        try:
            if text := line.decode("utf-8-sig").strip():
                yield where, json.loads(text, object_pairs_hook=_object)
        except UnicodeDecodeError:
            raise ValueError(f"{where}: This is not UTF-8. Save the file as UTF-8.") from None
        except json.JSONDecodeError as error:
            fault = f"Not JSON at column {error.colno} ({error.msg})"
            raise ValueError(f"{where}: {fault}. Write one whole case on each line.") from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{where}: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> Json:
    """Refuses a repeated key, which would silently drop an expectation."""
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"The key {key!r} is given twice.")
        found[key] = value
    return found


def _case(entry: Any, where: str, workflow: Workflow) -> Case:
    if not isinstance(entry, dict):
        raise ValueError('A case is an object, such as {"message": "Hello"}, one on each line.')
    storable(entry, "The case")
    for key in ("options", "first_state"):
        if not isinstance(entry.get(key) or {}, dict):
            raise ValueError(f'"{key}" must be an object.')
    first_state = entry.get("first_state") or {}
    workflow.plan.codec.build(first_state)
    turns = _turns(entry, workflow)
    name = entry.get("name", " ".join(turns[0]["message"].split())[:50])
    if not isinstance(name, str) or not name.strip():
        raise ValueError('"name" must be text.')
    return Case(name, where, entry.get("options") or {}, first_state, turns)


def _turns(entry: Json, workflow: Workflow) -> tuple[Json, ...]:
    rest = {key: value for key, value in entry.items() if key not in _OF_CASE}
    if "turns" not in entry:
        return (_turn(rest, workflow, first=True),)
    if misplaced := [key for key in (*ACTIONS, *EXPECTATIONS) if key in rest]:
        raise ValueError(f'With "turns", put "{misplaced[0]}" inside a turn.')
    given, turns = entry["turns"], []
    if not (given and isinstance(given, list) and all(isinstance(turn, dict) for turn in given)):
        raise ValueError('"turns" must be a list of objects, such as [{"message": "Hello"}].')
    for number, turn in enumerate(given, 1):
        try:
            turns.append(_turn(rest | turn, workflow, first=number == 1))
        except ValueError as error:
            raise ValueError(f"Turn {number}: {error}") from None
    return tuple(turns)


def _turn(turn: Json, workflow: Workflow, *, first: bool) -> Json:
    for key in turn:
        # Unknown keys are labels, so "Status" would otherwise be accepted and never checked.
        meant = key.strip().lower()
        if key != meant and meant in (*ACTIONS, *EXPECTATIONS, *_OF_CASE):
            raise ValueError(f'Write {key!r} as "{meant}".')
        if key in ("options", "first_state", "turns"):
            raise ValueError(f'"{key}" belongs to the whole case, not to a turn.')
    _check_action(turn, workflow, first)
    _check_expectations(turn, workflow)
    return turn


def _check_action(turn: Json, workflow: Workflow, first: bool) -> None:
    if first and "message" not in turn:
        raise ValueError('A case must begin with a "message".')
    if sum(key in turn for key in ACTIONS) != 1:
        raise ValueError('Give exactly one of "message", "approve", "reject" and "signal".')
    if not isinstance(turn.get("message", ""), str):
        raise ValueError('"message" must be text.')
    if "message" in turn:
        check_message(turn["message"])
    if turn.get("approve", True) is not True:
        raise ValueError('Write "approve": true, or use "reject".')
    if not (turn.get("reject", True) is True or isinstance(turn["reject"], str)):
        raise ValueError('Write "reject": true, or "reject": "the reason".')
    exits = [route.exit for routes in workflow.plan.routes.values() for route in routes]
    signals = sorted({exit.signal for exit in exits if exit.signal})
    if "signal" in turn and turn["signal"] not in signals:
        raise ValueError(f"No exit waits for the signal {turn['signal']!r}. There are: {signals}.")


def _check_expectations(turn: Json, workflow: Workflow) -> None:
    status, state, calls = (turn.get(key) for key in EXPECTATIONS)
    statuses = status if isinstance(status, list) else [status]
    if status is not None and not (statuses and all(each in _STATUSES for each in statuses)):
        known = ", ".join(_STATUSES)
        raise ValueError(f'"status" is {status!r}. Give one of these, or a list of them: {known}.')
    if not isinstance(state, dict | None):
        raise ValueError('"state" must be an object, such as {"paid": true}.')
    fields = [*workflow.state.model_fields, *workflow.state.model_computed_fields]
    if unknown := [name for name in state or () if name not in fields]:
        raise ValueError(f"The state has no field {unknown[0]!r}. It has: {', '.join(fields)}.")
    if calls is not None and not (isinstance(calls, list) and all(map(_is_call, calls))):
        raise ValueError('"calls" must be a list of tool names, or of {"name", "arguments"}.')


def _is_call(call: Any) -> bool:
    if not isinstance(call, dict):
        return isinstance(call, str)
    shaped = isinstance(call.get("name"), str) and isinstance(call.get("arguments", {}), dict)
    return shaped and call.keys() <= {"name", "arguments"}

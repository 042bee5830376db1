"""Loop detection. It is part of the fold, so it remembers across a restart.

Progress is a success that the run has not seen before, or a phase entered with a state that it
has not had there. Polling and paging bring new results, so they are progress.
"""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from ...tools.state.codec import Json, faithful, is_flat
from ...tools.state.patch import Patch

REPEATS = 3  # After this many identical calls, the next is refused.
WARN, STOP = 3, 5  # Turns in a row with no progress, or in which one tool failed.
MOST_HOPS = 50  # Phases that take no turn spend no step, so no budget would stop a cycle of them.


def fingerprint(tool: str, values: Json, again: Json, *, exact: bool) -> str:
    """A hash that is equal for calls that differ in case, spacing, end punctuation or order.

    `again` is a second parse of the arguments. What differs in it, such as a new id, is left out.
    Calls by code are compared `exact`ly, since code makes no difference by accident.
    """
    data = _common(_as_json(values), _as_json(again))
    return blake2b(to_json([tool, data if exact else _plain(data)]), digest_size=6).hexdigest()


def _as_json(values: Json) -> Any:
    return values if is_flat(values) else faithful(values, to_jsonable_python(values, fallback=str))


def _common(one: Any, other: Any) -> Any:
    if one == other:
        return one
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _common(item, other.get(key)) for key, item in one.items()}
    both_lists = isinstance(one, list) and isinstance(other, list)
    return list(map(_common, one, other)) if both_lists else None


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return " ".join(value.casefold().split()).strip(".,;!? '\"")
    if isinstance(value, dict):
        return sorted((key, _plain(item)) for key, item in value.items())
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        return sorted(items) if all(isinstance(item, str) for item in items) else items
    return value


@dataclass(slots=True)
class LoopDetector:
    """Counts of what has gone nowhere. `failures` and `stalls` count unbroken runs of turns."""

    seen: set[str] = field(default_factory=set)  # Hashes of results, and of phases with states.
    repeats: dict[str, int] = field(default_factory=dict)  # Starts since a call last brought news.
    earlier: dict[str, int] = field(default_factory=dict)  # Those before a new state, as 0 or 1.
    failures: dict[str, int] = field(default_factory=dict)  # By tool, within this visit.
    stalls: int = 0
    hops: int = 0  # Phases entered since the last turn.

    def starts(self, call: str) -> int:
        """How often the call with this fingerprint has been made in vain."""
        return self.repeats.get(call, self.earlier.get(call, 0))

    def returned(self, call: str, text: str, patch: Patch) -> bool:
        """Note the result of the call with this fingerprint, and say whether it is news."""
        gist = (text.encode() + to_json(patch)).lower().translate(None, b" \n\t.,;!?")
        if not self._is_new(call, gist):
            return False
        if patch:
            self._allow_repeats()
        self.repeats[call] = 1
        return True

    def turned(self, progress: bool, failed: set[str]) -> None:
        self.stalls = 0 if progress else self.stalls + 1
        self.failures = {tool: self.failures.get(tool, 0) + 1 for tool in sorted(failed)}

    def entered(self, phase: str, state: Json, after_turn: bool) -> None:
        self.failures, self.hops = {}, 0 if after_turn else self.hops + 1
        if self._is_new(phase, to_json(state)):
            self.stalls = 0
            self._allow_repeats()
        elif not after_turn:  # Otherwise that turn has been counted.
            self.stalls += 1

    def diagnosis(self, threshold: int) -> str | None:
        """The loop in words, if one has lasted this many turns."""
        for tool, count in self.failures.items():
            if count >= threshold and count == max(self.failures.values()):
                return f"{tool} failed or returned nothing in {count} turns in a row"
        if self.stalls >= threshold:
            return f"{self.stalls} turns in a row repeated earlier ones or changed nothing"
        return f"{self.hops} phases in a row took no turn" if self.hops >= MOST_HOPS else None

    def _is_new(self, name: str, content: bytes) -> bool:
        before = len(self.seen)
        self.seen.add(blake2b(to_json(name) + content, digest_size=8).hexdigest())
        return len(self.seen) > before

    def _allow_repeats(self) -> None:
        """In a new state or a new phase, an earlier call may be worth making again."""
        self.earlier |= {call: int(count > 0) for call, count in self.repeats.items()}
        self.repeats = {}

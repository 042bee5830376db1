"""Loop detection. It is part of the fold, so it remembers across a restart.

Progress is a success that the run has not seen before, or a phase entered with a state that it
has not had there. Polling and paging bring new results, so they are progress.
"""

from collections import defaultdict
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from ...tools.state.codec import Json, faithful
from ...tools.state.patch import Patch

REPEATS = 3  # The next identical call is refused.
TELL, STOP = 3, 5  # Turns without progress, or in which one tool only failed.


def likeness(tool: str, arguments: dict[str, Any], *, exact: bool) -> str:
    """Equal for calls that differ in case, spacing, end punctuation, order or defaults.

    Code means every difference that it makes, so its calls are compared `exact`ly.
    """
    data = faithful(arguments, to_jsonable_python(arguments, fallback=str))
    return blake2b(to_json([tool, data if exact else _plain(data)]), digest_size=6).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return " ".join(value.casefold().split()).strip(".,;!? '\"")
    if isinstance(value, dict):
        return sorted((key, _plain(item)) for key, item in value.items())
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        return sorted(items) if all(isinstance(item, str) for item in items) else items
    return value


class Watch:
    def __init__(self) -> None:
        self.seen: set[int] = set()
        # Starts of a call since it last brought news.
        self.repeats: dict[str, int] = defaultdict(int)
        self.failures: dict[str, int] = {}
        self.stalls = 0

    def forgive(self) -> None:
        """A person acted, or the run has waited, so the same things may be worth doing again."""
        self.seen.clear()
        self.repeats.clear()
        self.failures.clear()
        self.stalls = 0

    def _is_new(self, *facts: object) -> bool:
        before = len(self.seen)
        self.seen.add(hash(facts))
        return len(self.seen) > before

    def returned(self, like: str, text: str, patch: Patch) -> bool:
        """Whether this result of a call is news."""
        gist = (text.encode() + to_json(patch)).lower().translate(None, b" \n\t.,;!?")
        if not self._is_new(like, gist):
            return False
        if patch:  # On another state, any call may answer differently.
            self.repeats = defaultdict(int, {key: 1 for key, n in self.repeats.items() if n > 0})
        self.repeats[like] = 1
        return True

    def turned(self, progress: bool, succeeded: set[str], failed: set[str]) -> None:
        self.stalls = 0 if progress else self.stalls + 1
        for tool in failed:
            self.failures[tool] = self.failures.get(tool, 0) + 1
        for tool in succeeded:
            self.failures.pop(tool, None)

    def entered(self, phase: str, state: Json, after_turn: bool) -> None:
        if self._is_new(phase, to_json(state)):
            self.stalls = 0
        elif not after_turn:
            self.stalls += 1

    def finding(self, threshold: int) -> str | None:
        for tool, count in self.failures.items():
            if count >= threshold and count == max(self.failures.values()):
                return f"{tool} failed or returned nothing in {count} turns in a row"
        if self.stalls >= threshold:
            return f"{self.stalls} turns in a row repeated earlier ones or changed nothing"
        return None

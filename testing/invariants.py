"""Invariants over a whole run."""

from collections.abc import Callable

from ..fsm import Run
from ..tools.rules import objection, wording
from ..tools.text import explain, trace

_SUCCEEDED = ("ok", "empty")


def never_before(tool: str, first: str) -> Callable[[Run], bool]:
    """`tool` never starts until a call of `first` has succeeded."""

    def rule(run: Run) -> bool:
        for call in run.calls:
            if call.name == tool or (call.name == first and call.outcome in _SUCCEEDED):
                return call.name != tool
        return True

    return _named(rule, f"{tool} never before {first}", tool, first)


def at_most_once(tool: str) -> Callable[[Run], bool]:
    """At most one call of `tool` succeeds in a run, or is resolved as having happened."""

    def rule(run: Run) -> bool:
        return sum(c.name == tool and c.outcome in _SUCCEEDED for c in run.calls) <= 1

    return _named(rule, f"{tool} at most once a run", tool)


def _named(rule: Callable[[Run], bool], words: str, *tools: str) -> Callable[[Run], bool]:
    rule.__doc__, vars(rule)["tools"] = words, tools
    return rule


def breach(rule: Callable[[Run], object], run: Run) -> tuple[str, str | None] | None:
    """What went wrong, with its traceback. As for a workflow's, a rule may answer or assert."""
    try:
        why = objection(rule, run, lenient=True)
    except Exception as error:
        return f"The invariant '{wording(rule)}' raised {explain(error)}.", trace(error)
    if why is None:
        return None
    return f"The invariant '{wording(rule)}' does not hold. {why}".strip(), None

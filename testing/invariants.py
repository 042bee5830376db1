"""Invariants over a whole run."""

from collections.abc import Callable

from ..fsm import Run
from ..tools.rules import objection, wording
from ..tools.text import explain, trace

_SUCCEEDED = ("ok", "empty")


def never_before(tool: str, first: str) -> Callable[[Run], bool]:
    """Make an invariant: `tool` never starts until a call of `first` has succeeded.

    Args:
        tool: The name of the tool that must wait.
        first: The name of the tool that must succeed first.
    """

    def rule(run: Run) -> bool:
        for call in run.calls:
            if call.name == tool or (call.name == first and call.outcome in _SUCCEEDED):
                return call.name != tool
        return True

    return _named(rule, f"{tool} never before {first}", tool, first)


def at_most_once(tool: str) -> Callable[[Run], bool]:
    """Make an invariant: at most one call of `tool` succeeds in a run.

    A call that a person resolves as having happened counts as a success.

    Args:
        tool: The tool's name.
    """

    def rule(run: Run) -> bool:
        return sum(c.name == tool and c.outcome in _SUCCEEDED for c in run.calls) <= 1

    return _named(rule, f"{tool} at most once a run", tool)


def _named(rule: Callable[[Run], bool], words: str, *tools: str) -> Callable[[Run], bool]:
    rule.__doc__, vars(rule)["tools"] = words, tools
    return rule


def breach(rule: Callable[[Run], object], run: Run) -> tuple[str, str | None] | None:
    """How the run breaks an invariant, as (message, traceback), or None if it holds.

    Like a workflow's own invariants, the rule may return a bool or use `assert`.
    """
    try:
        why = objection(rule, run, lenient=True)
    except Exception as error:
        return f"The invariant '{wording(rule)}' raised {explain(error)}.", trace(error)
    if why is None:
        return None
    return f"The invariant '{wording(rule)}' does not hold. {why}".strip(), None

"""Who must approve a call, and what they are shown."""

import re
from typing import Any

from pydantic_core import from_json

from ...tools import Tool, WorkflowError
from ...tools.definition import Approver
from ...tools.text import as_json, as_text, cut
from ..arguments import Keywords, dump, keywords
from ..events import Pending
from ..fold.ledger import CallState
from . import Await
from .scope import Scope

# Unicode marks that reorder text. With one in an argument, an amount of 91 could read as 19.
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


def next_approver(
    scope: Scope, state: CallState, tool: Tool, values: Keywords, covered: bool
) -> Approver | None:
    """None if the call may run. `covered` says that its arguments are those that were shown."""
    progress = scope.progress
    given = [who for who, at in state.approved.items() if covered and at == progress.revision]
    missing = [who for who in tool.approvers if who not in given]
    # A corrected call needs all its approvers, even if `approval=` would pass its new arguments.
    if missing and tool.approval and (state.proposed or _falls_under_rule(scope, tool, values)):
        return missing[0]
    # The run that a fork comes from may have had this effect already.
    return "operator" if progress.forked and not (tool.idempotent or "operator" in given) else None


def _falls_under_rule(scope: Scope, tool: Tool, values: Keywords) -> bool:
    return not callable(tool.approval) or bool(tool.approval(scope.state, values))


def ask_approval(
    scope: Scope, state: CallState, tool: Tool, pinned: str, approver: Approver
) -> Await:
    values, conversation = keywords(tool, state.call.arguments, pinned), scope.progress.conversation
    if dump(values) != pinned:
        raise WorkflowError(
            f"the arguments of {tool.name} have another shape each time that they are validated, "
            "so nobody can approve them. Make such values in the tool"
        )
    if tool.describe:
        description = as_text(tool.describe(scope.state, values))
    elif approver == "owner":
        description = _in_words(tool, from_json(pinned))
    else:
        shown = ", ".join(f"{name}={as_json(value)}" for name, value in values.items())
        description = as_text(f"{tool.name}({shown}): {tool.description.partition(chr(10))[0]}")
    if approver == "owner":  # It is also shown by others' apps, such as an MCP host.
        description = _REORDERING.sub("\ufffd", description)
    elif conversation.unread:
        # Code made the call, so no model has weighed the message.
        description += f" (The user has since written: {cut(conversation.said[-1], 300)!r})"
    # `Progress.ask_approval` raises the revision if the arguments have changed.
    revision = scope.progress.revision + (state.pinned not in ("", pinned))
    name = f"approval-{state.key}-{revision}" + "-owner" * (approver == "owner")
    pending = Pending(
        id=name, kind="approval", description=description, call=state.call, approver=approver
    )
    return Await((pending,), arguments=pinned)


def _in_words(tool: Tool, values: dict[str, Any]) -> str:
    """For a customer, as in 'Refund an order (order id: "A-17", amount: 40)'.

    Text stays in quotes, so that a model cannot make one argument pass for two.
    """
    deed = " ".join(tool.description.partition("\n\n")[0].split()).partition(". ")[0].rstrip(".")
    given = [f"{k.replace('_', ' ')}: {as_json(v)}" for k, v in values.items() if v is not None]
    return as_text(deed[:1].upper() + deed[1:] + f" ({', '.join(given)})" * bool(given))

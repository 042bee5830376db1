"""What `Workflow.as_tool` makes."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from ...models.messages import legal_name
from ...phases.child import ChildTool
from ...tools import ArgumentError, BusinessError, Context, Tool, WorkflowError, tool
from ...tools.callables import is_async
from ...tools.rules import takes

if TYPE_CHECKING:
    from ..run import Run
    from ..workflow import Workflow

DEEPEST = 5  # Levels of children under a run that a caller started.
WIDEST = 5_000  # Children of one turn.
Then = Callable[[Any, Any], object]


def child_tool(
    workflow: "Workflow", description: str | None, name: str | None, then: Then | None
) -> Tool:
    refusal = f"Workflow {workflow.name!r} cannot be a tool: "
    if not isinstance(description, str | None):
        raise WorkflowError(f"{refusal}its description must be text. Pass a function as then=.")
    if then is not None and (not callable(then) or is_async(then) or not takes(then, 2)):
        raise WorkflowError(f"{refusal}make then= a function of (state, child) that is not async.")
    if needed := [n for n, field in workflow.state.model_fields.items() if field.is_required()]:
        mend = "A child starts with a message alone, so give it one."
        raise WorkflowError(f"{refusal}its field {needed[0]!r} has no default. {mend}")
    if workflow.plan.depth >= DEEPEST:
        raise WorkflowError(f"{refusal}child runs may be nested at most {DEEPEST} deep.")

    async def take_result(ctx: Context[Any], message: str, child: "Run | None") -> Any:
        if child is None or child.status != "completed":
            raise BusinessError(_failure(workflow.name, child))
        if then and isinstance(new := then(ctx.state, child), type(ctx.state)):
            ctx.state = new
        return (child.message or "Done.") if child.output is None else child.output

    description = description or f"Hand a task to {workflow.name}, and get its result."
    plain = tool(_signature, name=name or legal_name(workflow.name), description=description)

    def parse(arguments: str) -> dict[str, Any]:
        if not (values := plain.parse(arguments))["message"].strip():
            raise ArgumentError("It is empty.", field="message")
        return values

    given = {field.name: getattr(plain, field.name) for field in fields(plain)}
    given |= {"fn": take_result, "parse": parse, "context": "ctx", "idempotent": True, "retries": 0}
    return ChildTool(**given, workflow=workflow)


def _signature(message: str) -> None:
    """The parameter of every child tool.

    Args:
        message: The whole task. Nothing else is passed on.
    """


def _failure(name: str, child: "Run | None") -> str:
    """What the parent's model is told. As with a tool, it does not see an accident's error."""
    if child is None:
        return f"{name} was deleted before it finished."
    ends = {"failed": "failed.", "cancelled": "was cancelled."}
    told = [line["content"] for line in child.conversation[-1:] if line["role"] == "assistant"]
    what = ends.get(child.status) or " ".join([f"gave up ({child.reason}).", *told])
    doubts = [f" {each.description}" for each in child.pending if child.status != "failed"]
    return f"{name} {what}{''.join(doubts)}"

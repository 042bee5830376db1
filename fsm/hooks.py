"""`Hooks`: the four points at which an app's own code joins a run."""

from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..models import Call, Message, Reply, Request
from ..phases.hooks import Proceed, Send
from ..tools import Context
from ..tools.callables import is_async
from ..tools.rules import takes

if TYPE_CHECKING:
    from .run import Run

_PARAMETERS = {
    "on_message": ("message", "run_id", "owner"),
    "around_request": ("ctx", "request", "send"),
    "around_call": ("ctx", "call", "proceed"),
    "on_rest": ("run", "key"),
}


class MessageRefused(ValueError):
    """Raise it in `Hooks.on_message` to refuse a message. Its text is for the user."""


class Hooks:
    """An app's code around a workflow. Override what you need, and pass `Workflow(hooks=...)`.

    `on_message` and `on_rest` may be async or not. The other two must be async.
    """

    def on_message(self, message: Message, run_id: str, owner: str | None) -> str | Awaitable[str]:
        """Return the text to store for a user's message, or raise `MessageRefused`.

        If it raises anything else, the message is not stored either.
        """
        return message.content

    async def around_request(self, ctx: Context[Any], request: Request, send: Send) -> Reply:
        """Return the reply to a model request. `await send(request)` asks the model.

        Text is streamed to watchers only with `send(request, stream=True)`, as they would see it
        before this hook does. If it raises, the run pauses.
        """
        return await send(request, stream=True)

    async def around_call(self, ctx: Context[Any], call: Call, proceed: Proceed) -> str:
        """Return the text of a call's result. `await proceed()` runs the tool, once.

        It is called after the gate and any approval. If it raises before `proceed`, the tool does
        not run. If it raises after, the call stands and its text is withheld from the model.
        """
        return (await proceed()).text

    def on_rest(self, run: "Run", key: str) -> Awaitable[None] | None:
        """Hear that a run waits, is paused or has ended, once that is stored.

        It is called at least once for each rest, again after a crash or if it raises, and always
        with the same `key`.
        """
        return None


def overridden(hooks: Hooks | None) -> dict[str, Callable[..., Any]]:
    """The hooks that the app has written, by name. The others cost nothing."""
    found = {name: getattr(hooks, name) for name in _PARAMETERS if hooks is not None}
    return {n: f for n, f in found.items() if getattr(f, "__func__", f) is not vars(Hooks)[n]}


def faults(hooks: object) -> Iterator[str]:
    """What is wrong with a workflow's `hooks=`."""
    if not isinstance(hooks, Hooks):
        yield "give hooks= an instance of a subclass of phasegate.fsm.Hooks."
        return
    for name in dir(type(hooks)):
        if name.startswith(("on_", "around_")) and name not in _PARAMETERS:
            yield f"there is no hook {name!r}. There are: {', '.join(_PARAMETERS)}."
    for name, hook in overridden(hooks).items():
        wraps, names = name.startswith("around_"), _PARAMETERS[name]
        if not takes(hook, len(names)) or (wraps and not is_async(hook)):
            yield f"write the hook as `{'async ' * wraps}def {name}(self, {', '.join(names)})`."

"""A user's message on its way in: it is checked, and passed through the `on_message` hook."""

import asyncio
import traceback
from collections.abc import Sequence
from dataclasses import replace

from ...models import Message
from ...phases.perform.hooked import HOOK_SECONDS, run_hook
from ..errors import CommandError
from ..hooks import MessageRefused
from ..workflow import Workflow
from .inputs import Source, check_message, read_files
from .observer import log


async def incoming(text: str, files: Sequence[Source] | None) -> Message:
    text = check_message(text, may_be_empty=bool(files))
    return Message("user", text, files=await asyncio.to_thread(read_files, files) if files else ())


async def screened(workflow: Workflow, message: Message, run_id: str, owner: str | None) -> Message:
    """The message as it may be stored."""
    hook = workflow.plan.hooks.get("on_message")
    if not hook or message.role != "user":
        return message
    try:
        text = await run_hook(hook, message, run_id, owner, seconds=HOOK_SECONDS)
        if not isinstance(text, str):
            raise TypeError("on_message must return the text to store.")
        if text != message.content:
            text = check_message(text, may_be_empty=bool(message.files))
    except MessageRefused:
        raise
    except Exception as error:
        # The error may quote the very text that the hook is there to keep out.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("The hook on_message raised %s.\n%s", type(error).__name__, frames)
        raise CommandError("The message could not be checked, so it was not stored.") from error
    return replace(message, content=text)

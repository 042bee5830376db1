"""An AG-UI thread is a chain of runs, each a follow-up of the one before.

A run's key is made of the thread's id and the id of the run before it. So any process can find
the chain with no table of threads, and two requests cannot both start the next run.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from ag_ui.core import UserMessage

from ....fsm import UnknownRun
from ....fsm.fold import Fold
from ....fsm.runtime.new_run import new_id
from ..service import Caller, Service
from ..views import Frame
from .inputs import contents

THREAD = "ag-ui-thread"  # A label, by which operators can find a thread's runs.
FIRST = "ag-ui-message"  # A label with the key of the message that started the run.


@dataclass
class Thread:
    """One caller's thread. Another's with the same id has other runs."""

    service: Service
    caller: Caller
    id: str

    async def find(
        self, hint: str | None, message: UserMessage | None
    ) -> tuple[Frame | None, bool]:
        """The newest run, and whether the thread already has the message.

        `hint` is the last run that the client has heard from. Starting there saves reads, and
        works when earlier runs have been purged.
        """
        fold = await self._read(hint) if hint else None
        if not fold or fold.id != self._id_after(fold.after):
            fold = await self._read(self._id_after(None))
        key, newest, heard = message and _message_key(message), None, False
        while fold:
            heard |= key == fold.labels.get(FIRST) or ("said", key) in fold.commands.keys
            newest, fold = fold.id, await self._read(self._id_after(fold.id))
        return await self.service.get(self.caller, newest) if newest else None, heard

    async def say(self, run: Frame | None, message: UserMessage, seen: str) -> Frame:
        """Pass the message to the thread's newest run or, if that takes no more, to a new one."""
        text, files = await asyncio.to_thread(contents, message)
        key, last = _message_key(message), run.view.id if run else None
        if run and run.view.takes_messages:
            return await self.service.send(self.caller, run.view.id, text, key, files, seen)
        labels = {THREAD: self.id, FIRST: key}
        return await self.service.start(self.caller, text, self._key(last), last, files, labels)

    def _key(self, before: str | None) -> str:
        return f"ag-ui {before or 'first'} {self.id}"

    def _id_after(self, before: str | None) -> str:
        return new_id(self.service.workflow.name, self.caller.owner, self._key(before))

    async def _read(self, run_id: str) -> Fold | None:
        with suppress(UnknownRun):
            return await self.service.reader.read(run_id, self.caller.owner)
        return None


def _message_key(message: UserMessage) -> str:
    return sha256(message.id.encode()).hexdigest()[:32]

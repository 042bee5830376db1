"""A reply's text on its way to those who watch, less what a repair may take out."""

import re
from collections.abc import Callable, Sequence

from ...models import ToolSpec
from .marks import CALL
from .reasoning import without_reasoning

_JSON = r"""(?:```\w{0,20}\s*+)?(?:\[\s*+)?\{\s*+["']"""
_NAMING = r"<[^\s<>]{0,20}(?:function|invoke) name=|\bto=|>>>"
# The last few characters, where they may yet grow into a mark, a fence or JSON.
_UNFINISHED = (
    r"(?:[<◁](?!\s)[^\n>▷]{0,40}|\[[\w/]{0,20}\s*+"
    r"|`{1,3}\w{0,10}\s*+\[?\s*+\{?\s*+|(?:\[\s*+)?\{\s*+)\Z"
)
GROWTH = 50  # The text is read anew when it has grown by a fiftieth, which keeps the time linear.


class Hushed:
    """An `on_text` that holds back reasoning, and all that follows the start of a likely call."""

    def __init__(self, send: Callable[[str], None], tools: Sequence[ToolSpec]) -> None:
        self._send, self._names = send, [tool.name for tool in tools]
        python = "".join(rf"|\[?\b{re.escape(name)}(?:[(\[]|\Z)" for name in self._names)
        self._doubt = re.compile(f"{CALL}|{_NAMING}|{_JSON}|{_UNFINISHED}{python}")
        self._pieces: list[str] = []
        self._heard = self._read = 0  # Characters.
        self._sent = ""

    def __call__(self, piece: str) -> None:
        if not piece:  # The request is being made again.
            self._pieces, self._heard, self._read, self._sent = [], 0, 0, ""
            self._send("")
            return
        self._pieces.append(piece)
        self._heard += len(piece)
        if self._heard - self._read < self._read // GROWTH:
            return
        self._pieces, self._read = ["".join(self._pieces)], self._heard
        text = without_reasoning(self._pieces[0])
        if not any(name.startswith(text.strip()) for name in self._names):
            doubt = self._doubt.search(text, max(len(self._sent) - 80, 0))
            self._show(text[: doubt.start()] if doubt else text)

    def finish(self, text: str) -> None:
        """Bring the watchers to the mended text, if the model streamed at all."""
        if self._heard:
            self._show(text)

    def _show(self, text: str) -> None:
        if self._sent.startswith(text) and not self._sent[len(text) :].strip():
            return
        if not text.startswith(self._sent):
            self._send("")
            self._sent = ""
        if piece := text[len(self._sent) :]:
            self._send(piece)
        self._sent = text

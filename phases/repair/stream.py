"""A reply's text on its way to those who watch, less what a repair may take out."""

import re
from collections.abc import Callable, Sequence

from ...models import ToolSpec
from .reasoning import without_reasoning
from .written import MARK

_JSON = r"""(?:```\w*\s*)?\[?\s*\{\s*["']"""
# The last few characters, where they may yet grow into a tag, a fence or JSON.
_UNFINISHED = r"(?:[<◁][^\s>▷]{0,30}|\[[\w/]{0,20}|`{1,3}\w{0,10}\s*\[?\s*\{?\s*|\[?\s*\{\s*)\Z"


class Hushed:
    """An `on_text` that holds back reasoning, and all that follows the start of a likely call."""

    def __init__(self, send: Callable[[str], None], tools: Sequence[ToolSpec]) -> None:
        self._send, self._names = send, [tool.name for tool in tools]
        python = "".join(rf"|\[?\b{re.escape(name)}[(\[]" for name in self._names)
        self._doubt = re.compile(f"{MARK.pattern}|{_JSON}|{_UNFINISHED}{python}")
        self._heard = self._sent = ""

    def __call__(self, piece: str) -> None:
        if not piece:  # The request is being made again.
            self._heard = self._sent = ""
            self._send("")
            return
        self._heard += piece
        text = without_reasoning(self._heard)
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

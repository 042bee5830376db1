"""A model's reasoning, where a server has left it in the text."""

import re

from .marks import ANSWER, ANY_THOUGHT_END, THOUGHT, THOUGHT_END, first

_EITHER = f"{THOUGHT}|{THOUGHT_END}"


def without_reasoning(text: str) -> str:
    """Reasoning that is never closed runs to the end. One never opened began in the prompt."""
    kept, start = list[str](), 0
    while mark := first(_EITHER, text, start):
        if re.fullmatch(THOUGHT_END, mark[0]):
            kept, start = [], mark.end()
            continue
        kept.append(text[start : mark.start()])
        end = re.compile(ANY_THOUGHT_END).search(text, mark.end())
        start = end.end() if end else len(text)
    if not start:
        return text
    return re.sub(ANSWER, "", "".join([*kept, text[start:]]).strip()).strip()

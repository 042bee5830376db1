"""A model's reasoning, where a server has left it in the text."""

import re

_NAMES = "think|thinking|thought|reasoning|seed:think"
_OPEN = rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|channel\|>analysis|<\|START_THINKING\|>"
_CLOSE = rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<\|END_THINKING\|>"
# A tag just after a backtick is one that the answer is about.
_TAG = re.compile(rf"(?<!`)(?:(?P<open>{_OPEN})|{_CLOSE})", re.IGNORECASE)
# Granite puts the answer that follows its reasoning in a tag too.
_ANSWER = re.compile(r"\A<response>|</response>\Z")


def without_reasoning(text: str) -> str:
    """Reasoning that is never closed runs to the end. One never opened began in the prompt."""
    kept, start, inside = list[str](), 0, False
    for tag in _TAG.finditer(text):
        if not tag["open"]:
            kept, start = kept if inside else [], tag.end()
        elif not inside:
            kept.append(text[start : tag.start()])
        inside = bool(tag["open"])
    if not start and not inside:
        return text
    return _ANSWER.sub("", "".join([*kept, "" if inside else text[start:]]).strip()).strip()

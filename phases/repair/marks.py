"""The marks that chat templates put round calls and reasoning, and how to find them in a text.

They follow the templates in llama.cpp's `models/templates`. A mark inside Markdown code, or named
as a word of a sentence ("the <think> tag"), is what the answer is about, and does not count.
"""

import re
from functools import cache

CODE = r"```[\s\S]*?```|`[^`\n]*`"

# Such as <tool_call>, <|tool_call|>, <seed:tool_call>, <TOOLCALL> and <|tool_calls_section_begin|>.
_CALL = r"\W?(?:\w{1,12}[:|\uff5c])?(?i:(?:tool|function)[_▁]?calls?)"
CALL = (
    rf"<(?!/){_CALL}(?:[_▁:](?!end)[\w▁]{{1,20}}+(?<!end))?\W?>"
    r"|<\|(?:python_tag|START_ACTION|tools_prefix|content_invoke_tool_json|open\|>tools<\|sep)\|>"
    r"|\[TOOL_CALLS\]|\[TOOL_REQUEST\]|\bfunctools(?=\[)|\bto=functions\.|(?=<function=)"
)
CALL_END = (
    rf"</{_CALL}>|<\|(?:/tool_call|tool_call_end|eom_id|END_ACTION|tools_suffix|end_message)\|>"
    r"|\[END_TOOL_REQUEST\]"
)

_THINK = r"(?:\w{1,12}[:|])?(?i:think(?:ing)?)(?:[_:]\w{1,12})?"
_LOOSE = "reasoning|thought"  # An answer in XML may have these too, so they count only at its head.
THOUGHT = (
    rf"<{_THINK}>|\A\s*+<(?:{_LOOSE})>|\[THINK\]|◁think▷|<\|channel\|>analysis|<\|channel>thought"
    r"|<\|(?:START_THINKING|inner_prefix|think|content_thinking|open\|>think<\|sep)\|>"
    r"|\bto=self<\|message\|>"
)
THOUGHT_END = (
    rf"</{_THINK}>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|<channel\|>"
    r"|<\|(?:END_THINKING|inner_suffix|content|content_text|close\|>think<\|sep)\|>"
    r"|\bto=user<\|message\|>|\[BEGIN FINAL RESPONSE\]"
)
ANY_THOUGHT_END = rf"{THOUGHT_END}|</(?:{_LOOSE})>"
# Some put the answer that follows the reasoning between marks too.
ANSWER = (
    r"\A(?:<response>|<\|(?:START_RESPONSE|START_TEXT|open\|>response<\|sep)\|>)"
    r"|(?:</response>|<\|(?:END_RESPONSE|END_TEXT|close\|>response<\|sep)\|>"
    r"|\[END FINAL RESPONSE\])\Z"
)


def first(marks: str, text: str, start: int = 0) -> re.Match[str] | None:
    """The first of these marks that is used, and not quoted."""
    return next((m for m in _scanner(marks).finditer(text, start) if not m["quoted"]), None)


@cache
def _scanner(marks: str) -> re.Pattern[str]:
    return re.compile(rf"(?P<quoted>{CODE}|(?<=[\w,] )(?:{marks})(?=[ .,;:)]))|{marks}")

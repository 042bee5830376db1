"""What no longer fits in a request.

Tool traffic and the conversation may each fill the phase's `context`. Past that, the oldest part
is dropped down to half, so that the next requests start alike and providers can cache them.
"""

from ..fold.conversation import Conversation
from ..fold.transcript import Transcript, size


def to_drop(transcript: Transcript, context: int) -> list[int]:
    """The entries to leave out from now on. The first message and the last turn always stay."""
    entries, room = transcript.entries, transcript.room
    talk = [number for number, entry in entries.items() if entry.kind == "conversation"]
    said = sum([entries[number].size for number in talk])
    limit, total = min(context, room or context), transcript.size - (0 if room else said)
    if total <= limit and said <= context:
        return []
    last = max((n for n, entry in entries.items() if entry.kind == "turn"), default=talk[-1])
    old, drop = [n for n in entries if n < last and n != talk[0]], []
    if said > context:  # An old message goes together with the turns around it.
        while old and said > context // 2:
            entry = entries[(number := old.pop(0))]
            drop.append(number)
            said -= entry.size * (entry.kind == "conversation")
            total -= entry.size * bool(room or entry.kind != "conversation")
    if total > limit:  # If the server has refused a request, messages go too, after the turns.
        turns = [number for number in old if entries[number].kind != "conversation"]
        for number in turns + [n for n in talk[1:-1] if room and n not in drop]:
            if total > limit // 2:
                drop.append(number)
                total -= entries[number].size
    return drop


def to_skip(conversation: Conversation, context: int) -> int:
    """How many messages, after the first, a new visit leaves out. Those unanswered all stay."""
    messages, answered = conversation.messages, False
    for number in range(len(messages) - 1, 0, -1):
        context -= size(messages[number])
        answered |= messages[number].role == "assistant"
        if context < 0 and (answered or not conversation.unread) and number < len(messages) - 1:
            return number
    return 0


def clip(transcript: Transcript, drop: list[int], room: int) -> int | None:
    """The length to cut the longest messages to, when dropping has not made enough room."""
    kept = [m for n, entry in transcript.entries.items() if n not in drop for m in entry.messages]
    lengths = sorted([len(transcript.system), *(len(message.content) for message in kept)])
    for count, length in enumerate(lengths):
        share = room // (len(lengths) - count)
        if length > share:
            return max(share, 100)
        room -= length
    return None

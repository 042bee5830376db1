"""What no longer fits in a request.

Tool traffic and the conversation may each fill the phase's `context`. Past that, the oldest part
is dropped down to half, so that the next requests start alike and providers can cache them.
"""

from ..fold.conversation import Conversation
from ..fold.transcript import Transcript, size


def to_drop(transcript: Transcript, context: int, unread: int) -> list[int]:
    """The entries to leave out from now on.

    The first message and the last turn stay. So do the user's last message and any that are
    `unread`, unless the server has refused a request.
    """
    entries, room = transcript.entries, transcript.room
    talk = [number for number, entry in entries.items() if entry.kind == "conversation"]
    said = sum([entries[number].size for number in talk])
    limit, total = min(context, room or context), transcript.size - (0 if room else said)
    if total <= limit and said <= context:
        return []
    last = max((n for n, entry in entries.items() if entry.kind == "turn"), default=-1)
    fresh = [n for n in talk if entries[n].messages[0].role == "user"][-max(unread, 1) :][0]
    drop = []
    for number in [n for n in entries if n < fresh and n not in (talk[0], last) and said > context]:
        if said > context // 2:  # An old message goes together with the turns around it.
            entry = entries[number]
            drop.append(number)
            said -= entry.size * (entry.kind == "conversation")
            total -= entry.size * bool(room or entry.kind != "conversation")
    turns = [n for n, entry in entries.items() if entry.kind != "conversation" and n < last]
    for number in turns + talk[1:-1] * bool(room) if total > limit else ():
        if total > limit // 2 and number not in drop:
            drop.append(number)
            total -= entries[number].size
    return drop


def to_skip(conversation: Conversation, context: int) -> int:
    """How many messages, after the first, a new visit leaves out, by the same rule."""
    messages, fresh = conversation.messages, max(conversation.unread, 1)
    for number in range(len(messages) - 1, 0, -1):
        context -= size(messages[number])
        if context < 0 and fresh <= 0:
            return number
        fresh -= messages[number].role == "user"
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

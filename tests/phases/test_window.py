"""What is left out of a request, at the edges."""

import pytest

from phasegate.models import Call, Message
from phasegate.phases.decide import window
from phasegate.phases.fold.conversation import Conversation
from phasegate.phases.fold.transcript import Transcript, abridge

TEXT = "x" * 80  # A message of it has a size of 100.
KINDS = {"c": "conversation", "t": "turn", "n": "note"}


def transcript_of(kinds, room=None):
    transcript = Transcript(room=room)
    for kind in kinds:
        transcript.add(KINDS[kind], Message("user", TEXT))
    return transcript


@pytest.mark.parametrize(
    ("roles", "unread", "context", "skip"),
    [
        ("uauau", 0, 400, 0),
        ("uauau", 0, 399, 1),
        ("uauau", 0, 200, 2),
        ("uauau", 0, 10, 3),  # The user's last message stays, whatever its length.
        ("uauaa", 0, 10, 1),
        ("uauuu", 2, 10, 2),
        ("uauau", 2, 10, 1),
        ("uuuuu", 4, 10, 0),
    ],
)
def test_the_messages_that_a_new_visit_skips(roles, unread, context, skip):
    messages = [Message("user" if role == "u" else "assistant", TEXT) for role in roles]
    assert window.to_skip(Conversation(messages, unread=unread), context) == skip


@pytest.mark.parametrize(
    ("kinds", "context", "room", "drop"),
    [
        ("cttttccc", 400, None, []),
        ("cttnttc", 400, None, [1, 2, 3]),
        ("cttt", 10, None, [1, 2]),
        ("ctctctctc", 400, None, [1, 2, 3, 4, 5, 6]),
        ("cccccc", 500, None, [1, 2, 3, 4]),
        ("ccccccttttt", 400, None, [1, 2, 3, 4, 6, 7, 8]),
        ("cttcccccttt", 400, None, [1, 2, 3, 4, 5, 6]),
        ("ctctctc", 9999, 700, []),
        ("ctctctc", 9999, 699, [1, 3, 2, 4]),
        ("ctctctctc", 9999, 899, [1, 3, 5, 2, 4]),
        ("cccccttttt", 499, 9999, [1, 2, 3, 5, 6, 7, 8]),
    ],
)
def test_the_entries_that_are_dropped(kinds, context, room, drop):
    assert window.to_drop(transcript_of(kinds, room), context, 0) == drop


@pytest.mark.parametrize(
    ("room", "drop", "clip"), [(240, [], None), (239, [], 100), (160, [1], None)]
)
def test_messages_are_cut_only_if_they_still_do_not_fit(room, drop, clip):
    assert window.clip(transcript_of("ctc"), drop, room) == clip


def test_the_longest_message_gets_the_room_that_the_others_leave():
    transcript = transcript_of("cc")
    transcript.add("turn", Message("assistant", "x" * 1000))
    assert window.clip(transcript, [], 500) == 340


@pytest.mark.parametrize(("before", "after"), [(None, 500), (400, 200), (399, 399)])
def test_the_room_is_halved_down_to_200(before, after):
    transcript = transcript_of("c" * 10, before)
    assert (transcript.shrink(), transcript.room) == (before != after, after)


def test_a_recalled_result_stands_where_it_came_and_is_dropped_first():
    transcript = transcript_of("cc")
    pair = Message("assistant", calls=(Call("look", id="e"),)), Message("tool", TEXT, call_id="e")
    transcript.recall([(1, pair)])
    assert [(n, e.kind) for n, e in transcript.entries.items()][:2] == [
        (0, "conversation"),
        (-1, "turn"),
    ]


@pytest.mark.parametrize("extra", [0, 1])
def test_a_long_list_or_dict_is_abridged(extra):
    items, table = [*range(50)], {str(n): n for n in range(100)}
    assert abridge(items + [0] * extra) == items + ["… 1 more"] * extra
    more = {"last": 0} if extra else {}
    assert abridge(table | more) == table | ({"…": "1 more"} if extra else {})


@pytest.mark.parametrize(("unread", "drop"), [(1, [2, 3, 4, 5]), (3, [2, 3])])
def test_messages_after_the_last_turn_go_too_unless_they_are_unread(unread, drop):
    assert window.to_drop(transcript_of("ctccccc"), 100, unread) == drop
